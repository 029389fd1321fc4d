"""A task's existing settings count as part of its spec: its accelerator, torch, builder and site file."""

import json
import runpy
from pathlib import Path

import pytest
from flytekit import ImageSpec, Resources, task
from flytekit.extras.accelerators import A100, A100_80GB, L4_VWS, T4, V100, GPUAccelerator

from gpuflow import ConflictError, GpuflowWarning, GpuSpec, PlanError, Site
from gpuflow_flyte import GpuContainerTask, gpu_task, image_spec, preview_pod
from tests.support.flyte import env_of, pod_of, serialize


def train() -> int:
    return 1


def expectation(task):
    return json.loads(env_of(serialize(task, fast=True))["GPUFLOW_EXPECT"])


@pytest.mark.parametrize(
    ("accelerator", "names"),
    [
        (T4, ["T4"]),
        (A100, ["A100"]),
        (A100_80GB, ["A100-80GB"]),
        (GPUAccelerator("nvidia-h100"), ["H100"]),
        (GPUAccelerator("our-own"), []),
    ],
)
def test_an_accelerator_gives_the_model_and_the_backend_selects_the_nodes(accelerator, names):
    task = gpu_task(2, site="eks", accelerator=accelerator)(train)
    assert [model["name"] for model in expectation(task).get("models", [])] == names
    serialized = serialize(task, fast=True)
    assert serialized["extendedResources"]["gpuAccelerator"]["device"] == accelerator.to_flyte_idl().device
    assert pod_of(serialized).keys().isdisjoint({"nodeSelector", "affinity"})


def test_the_build_is_chosen_for_the_accelerator():
    assert expectation(gpu_task(GpuSpec(torch="2.14.0"), accelerator=V100)(train))["torch"] == "2.14.0+cu126"


@pytest.mark.parametrize(("spec", "accelerator"), [("T4", T4), ("L4,T4", T4), ("A100", A100_80GB), ("A100-80GB", A100)])
def test_an_accelerator_that_agrees_with_the_spec_is_accepted(spec, accelerator):
    for made in (
        gpu_task(spec, accelerator=accelerator)(train),
        GpuContainerTask("a", "a:1", ["a"], gpu=spec, accelerator=accelerator),
    ):
        assert "gpuAccelerator" in serialize(made, fast=True)["extendedResources"]


def test_the_pod_never_asks_for_two_values_of_the_accelerators_label():
    assert "nodeSelector" not in pod_of(serialize(gpu_task("L4", site="gke", accelerator=L4_VWS)(train), fast=True))
    with pytest.raises(ConflictError, match="A100-80GB"):
        gpu_task("A100-80GB", site="gke", accelerator=A100)(train)


@pytest.mark.parametrize(
    ("image", "phrase"),
    [(ImageSpec(python_version="3.9"), "Python 3.9"), (ImageSpec(packages=["flytekit==1.13.3"]), "flytekit==1.13.3")],
)
def test_an_image_that_could_not_import_gpuflow_is_refused_for_any_task_of_the_module(image, phrase):
    checked = gpu_task(1)(train)
    assert serialize(checked, fast=True)
    task(container_image=image)(train)
    with pytest.raises(PlanError, match=f"{phrase}.*could not import gpuflow"):
        serialize(checked, fast=True)


def test_the_first_mistakes_of_a_port_show_the_right_form():
    with pytest.raises(ConflictError, match='"T4:8"'):
        gpu_task("T4", requests=Resources(gpu="8"))(train)
    with pytest.raises(TypeError, match=r"GpuSpec\(\.\.\., torch="):
        gpu_task("T4", torch="2.6.0")


def test_a_partition_is_not_taken_for_a_card_that_is_too_small(machine):
    task = gpu_task(1, accelerator=A100.partition_1g_5gb)(train)
    machine.driver("NVIDIA A100-SXM4-40GB MIG 1g.5gb,80,4864").set(GPUFLOW_EXPECT=json.dumps(expectation(task)))
    assert machine.cli().stdout.startswith("gpuflow: ok")


def test_a_pin_that_cannot_run_fails_when_the_task_is_serialized_and_not_before():
    task = gpu_task("B200", container_image=ImageSpec(packages=["torch==2.3.1"]))(train)
    assert task() == 1
    with pytest.raises(PlanError, match=r"own packages \(`torch==2\.3\.1`.*B200"):
        serialize(task, fast=True)


def test_a_pin_that_works_leaves_the_image_alone_and_the_check_expects_it():
    user_image = ImageSpec(packages=["torch==2.3.1"])
    task = gpu_task("T4", container_image=user_image)(train)
    assert (task.container_image is user_image, expectation(task)["framework"], expectation(task)["torch"]) == (
        True,
        "torch",
        "2.3.1",
    )


def test_a_pin_whose_default_build_cannot_run_gets_one_that_can():
    user_image = ImageSpec(packages=["torch==2.7.0", "pandas"])
    with pytest.warns(GpuflowWarning, match="`torch==2.7.0`, the default build cannot run"):
        images = (
            gpu_task("B200", container_image=user_image)(train).container_image,
            image_spec("B200", base=user_image),
        )
    for image in images:
        page = "--find-links https://download.pytorch.org/whl/cu128/torch/"
        assert image.packages == [page, "torch==2.7.0+cu128", "pandas"]


def test_another_builder_is_kept():
    image = image_spec(GpuSpec(torch="2.3.1", conda=["numpy"]), base=ImageSpec(builder="union"))
    assert (image.builder, image.base_image.builder) == ("union", "union")


def test_one_module_serves_two_sites_through_an_alias(monkeypatch):
    Path("gpuflow.toml").write_text('[sites.dev]\naliases = {large = "T4"}\n[sites.prod]\naliases = {large = "A100:4"}')
    for site, count, model in (("dev", 1, "T4"), ("prod", 4, "A100")):
        monkeypatch.setenv("GPUFLOW_SITE", site)
        expected = expectation(gpu_task("@large")(train))
        assert (expected["count"], expected["models"][0]["name"]) == (count, model)


@pytest.mark.parametrize("spec", ["A100", "@large", GpuSpec("T4", torch="2.6.0", cuda="10.2")], ids=str)
def test_a_spec_that_the_site_cannot_meet_waits_for_serialization(spec):
    site = Site(gpus=["T4"])
    task = gpu_task(spec, site=site)(train)
    assert task() == 1
    for made in (task, GpuContainerTask("bake", command=["bake"], gpu=spec, site=site)):
        with pytest.raises(PlanError, match="cannot plan"):
            serialize(made, fast=True)


def test_the_site_file_is_found_from_the_module_and_then_from_the_working_directory():
    Path("team").mkdir()
    Path("gpuflow.toml").write_text('[sites.other]\nruntime_class = "other"')
    Path("team/gpuflow.toml").write_text('[sites.lab]\npreset = "k3s"\nmodels = [{name = "X9", device_names = ["X9"]}]')
    Path("team/tasks.py").write_text(
        "from gpuflow import GpuSpec\n"
        "from gpuflow_flyte import *\n"
        "def train() -> None: ...\n"
        "TASKS = [gpu_task(GpuSpec('X9'))(train), GpuContainerTask('a', 'a:1', ['a']), gpu_task(site='other')(train)]\n"
        "CLASSES = [task.gpu_planned.plan.placement.runtime_class for task in TASKS]\n"
    )
    assert runpy.run_path("team/tasks.py", run_name="tasks")["CLASSES"] == ["nvidia", "nvidia", "other"]


def test_a_claim_replaces_the_key_though_flytekit_drops_it_from_the_container():
    from flytekit import PodTemplate
    from kubernetes.client import V1Container, V1PodSpec

    container = V1Container(name="primary", resources={"claims": [{"name": "gpu"}]})
    spec = V1PodSpec(containers=[container], resource_claims=[{"name": "gpu", "resourceClaimTemplateName": "one"}])
    claimed = gpu_task(1, pod_template=PodTemplate(pod_spec=spec), requests=Resources(cpu="1"))(train)
    (primary,) = preview_pod(claimed)["spec"]["containers"]
    assert (primary["resources"]["claims"], "nvidia.com/gpu" in str(primary["resources"])) == ([{"name": "gpu"}], False)
