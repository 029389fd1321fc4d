"""A task's Flyte settings act as its spec, and overrides take precedence."""

import json
import warnings
from pathlib import Path

import flyte
import pytest
from flyte import Resources
from kubernetes.client import V1Container, V1PodSpec, V1ResourceRequirements

from gpuflow import ConflictError, GpuflowWarning, GpuSpec, Site
from gpuflow.check import Expectation
from gpuflow_flyte.v2 import GpuContainerTask, GpuEnvironment, preview_pod
from tests.flyte2.test_pods import container_of, env_of, serialized, task_of, train
from tests.support import skips

pytestmark = pytest.mark.filterwarnings("ignore::gpuflow.GpuflowWarning")
OLD_DRIVER = Site(driver="550.54.15")


def request_of(task):
    """The pod's GPUs, the accelerator, and what the check expects."""
    limits = {
        key: value for key, value in container_of(task).get("resources", {}).get("limits", {}).items() if "gpu" in key
    }
    expected = Expectation.from_dict(json.loads(env_of(task).get("GPUFLOW_EXPECT", '{"schema": 1, "count": 0}')))
    device = serialized(task).get("extendedResources", {}).get("gpuAccelerator", {}).get("device")
    return limits, device, expected.count, [model.name for model in expected.models]


def changed(how, definition, **change):
    keywords = {"site": "generic", "image": "a:1", **definition}
    if how == "container":
        task = GpuContainerTask("a", command=["a"], **keywords)
        flyte.TaskEnvironment.from_task("gpus", task)
        return task.override(**change)
    environment = GpuEnvironment(name="gpus", **keywords)
    if how == "clone":
        return environment.clone_with("other", **change).task(train)
    return environment.task(train).override(**change)


T4, A100 = {"resources": Resources(cpu=2, gpu="T4:1")}, {"resources": Resources(gpu="A100:4")}
TWO_A100 = ({"nvidia.com/gpu": "2"}, "nvidia-tesla-a100", 2, ["A100"])
NONE = ({}, None, 0, [])


@pytest.mark.parametrize("how", ["override", "clone", "container"])
@pytest.mark.parametrize(
    ("definition", "change", "expected"),
    [
        (T4, {"resources": Resources(gpu="A100:2")}, TWO_A100),
        ({"gpu": "T4"}, {"resources": Resources(gpu="A100:2")}, TWO_A100),
        ({"gpu": 0}, {"resources": Resources(gpu="A100:2")}, TWO_A100),
        (A100, {"gpu": 2}, TWO_A100),
        (A100, {"gpu": "2"}, TWO_A100),
        ({"gpu": "A100:4"}, {"gpu": 2}, ({"nvidia.com/gpu": "2"}, None, 2, ["A100"])),
        ({"gpu": "A100:4"}, {"resources": Resources(gpu=2)}, ({"nvidia.com/gpu": "2"}, None, 2, ["A100"])),
        (A100, {"resources": Resources(gpu=2)}, ({"nvidia.com/gpu": "2"}, None, 2, [])),
        (A100, {"gpu": "L4"}, ({"nvidia.com/gpu": "1"}, None, 1, ["L4"])),
        (A100, {"resources": Resources(gpu=0)}, NONE),
        (A100, {"gpu": 0}, NONE),
        (T4, {"resources": Resources(gpu="MI300X:1")}, ({"amd.com/gpu": "1"}, "MI300X", 1, ["MI300X"])),
    ],
)
def test_an_override_wins(how, definition, change, expected):
    assert request_of(changed(how, definition, **change)) == expected


def test_a_count_of_0_in_resources_is_no_gpu():
    task = task_of(None, resources=Resources(cpu=1, gpu=0))
    try:
        task.resources.get_device()
    except ValueError:
        pytest.skip(skips.OLD_FLYTE)
    assert request_of(task) == NONE


def test_an_amd_device_in_resources_is_the_spec():
    task = task_of(None, resources=Resources(gpu="MI300X:1"))
    assert request_of(task) == ({"amd.com/gpu": "1"}, "MI300X", 1, ["MI300X"])
    assert "affinity" not in preview_pod(task)["spec"]


def test_a_uv_scripts_pin_is_judged():
    Path("job.py").write_text('# /// script\n# dependencies = [\n#   "flyte",\n#   "torch==2.14.1",\n# ]\n# ///\n')
    with pytest.warns(GpuflowWarning, match=r"environment `gpus`: .*2\.14\.1\+cu126"):
        task = task_of("T4", OLD_DRIVER, image=flyte.Image.from_uv_script("job.py", name="job"))
    assert task.image._layers[-1].packages == ("torch==2.14.1+cu126",)


def test_an_open_torch_is_left_to_the_check_on_other_gpus():
    task = task_of("A100", "generic", image=flyte.Image.from_debian_base().with_pip_packages("torch"))
    with pytest.warns(GpuflowWarning, match="built for other GPUs"):
        assert request_of(task.override(resources=Resources(gpu="V100:1")))[1] == "nvidia-tesla-v100"
    older = task_of(GpuSpec("V100", packages=["torch"]), "generic")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*built for other GPUs")
        assert request_of(older.override(gpu="A100"))[3] == ["A100"]
    with pytest.warns(GpuflowWarning, match="built for other GPUs"):
        older.override(gpu="B200")
    with pytest.raises(ConflictError, match="cannot change the image"):
        task_of(GpuSpec(0, packages=["torch"]), "generic").override(gpu="A100")


def test_a_pod_templates_gpus_are_the_spec():
    def limits(primary, **others):
        gpus = V1ResourceRequirements(limits={"nvidia.com/gpu": "2"})
        containers = [V1Container(name="primary", resources=gpus if primary else None)]
        containers += [V1Container(name=name, image=image, resources=gpus) for name, image in others.items()]
        task = task_of(None, pod_template=flyte.PodTemplate(V1PodSpec(containers=containers)))
        return [container.get("resources", {}).get("limits") for container in preview_pod(task)["spec"]["containers"]]

    assert limits(True) == [{"nvidia.com/gpu": "2"}]
    assert limits(False, server="a:1") == [None, {"nvidia.com/gpu": "2"}]


def test_resources_win_also_by_position_and_for_shared_memory():
    environment = GpuEnvironment(name="gpus", gpu=GpuSpec("T4", shm="1Gi"), image="a:1")
    task = environment.clone_with("other", "a:2", Resources(gpu="A100:2", shm="8Gi")).task(train)
    assert (request_of(task), container_of(task)["image"]) == (TWO_A100, "a:2")
    assert serialized(task)["extendedResources"]["sharedMemory"]["sizeLimit"] == "8Gi"


def test_a_clustered_environment_is_refused_clearly():
    with pytest.raises(ConflictError, match=r"ClusteredTaskEnvironment.*Elastic"):
        GpuEnvironment(name="gpus", gpu=2, replicas=2, nproc_per_node=2)


def test_a_site_may_select_through_the_accelerator():
    task = task_of("T4:2", Site(labels="flyte"))
    assert request_of(task) == ({"nvidia.com/gpu": "2"}, "nvidia-tesla-t4", 2, ["T4"])
    assert {"affinity", "nodeSelector"}.isdisjoint(preview_pod(task)["spec"])


def test_guessed_labels_warn_once_at_launch_and_not_in_a_parent(monkeypatch):
    task, in_parent = task_of("T4", "generic"), task_of("T4", "generic")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        preview_pod(task)
        assert not caught
        serialized(task)
        serialized(task)
        monkeypatch.setenv("_U_RUN_BASE", "a")
        serialized(in_parent)
    (warning,) = (record for record in caught if record.category is GpuflowWarning)
    assert (warning.message.code, warning.filename) == ("guessed-labels", task_of.__code__.co_filename)
    assert str(warning.message).startswith("task `gpus.train`: ")
