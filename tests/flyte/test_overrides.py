"""A task's flytekit settings act as its spec, and a node's overrides take precedence."""

import dataclasses
import json
import warnings

import pytest
from flytekit import ImageSpec, PodTemplate, PythonFunctionTask, Resources, map_task, task, workflow
from flytekit.extend import TaskPlugins
from flytekit.extras import accelerators
from flytekit.extras.accelerators import A10G, A100, A100_80GB, L4, T4, V100, GPUAccelerator
from google.protobuf.json_format import MessageToDict
from kubernetes.client import V1Container, V1PodSpec, V1ResourceRequirements

from gpuflow import ConflictError, GpuflowWarning, GpuSpec, PlanError, Site
from gpuflow.check import Expectation
from gpuflow_flyte import GpuContainerTask, gpu_task, gpu_variant, preview_pod
from tests.support.flyte import container_of, env_of, pod_of, serialize

pytestmark = pytest.mark.filterwarnings("ignore::gpuflow.GpuflowWarning")
TORCH_IMAGE = ImageSpec(name="a", registry="registry.example", packages=["torch==2.6.0"])


def train() -> int:
    return 1


def double(x: int) -> int:
    return 2 * x


def with_gpus(name, count="1", key="nvidia.com/gpu", **fields):
    return V1Container(name=name, resources=V1ResourceRequirements(limits={key: count}), **fields)


def template(*containers, **fields):
    return PodTemplate(pod_spec=V1PodSpec(containers=list(containers), **fields))


def limits(made):
    pod = preview_pod(made)["spec"]
    containers = (*pod["containers"], *pod.get("initContainers", ()))
    return [container.get("resources", {}).get("limits", {}) for container in containers]


def expectation_of(sent):
    return Expectation.from_dict(json.loads(env_of(sent)["GPUFLOW_EXPECT"]))


def codes_of(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action()
    return [warning.message.code for warning in caught if warning.category is GpuflowWarning]


def task_named(sent, name):
    (found,) = (entity for entity in sent["all"] if "type" in entity and entity["id"]["name"] == name)
    return found


def overridden(made, *overrides):
    """The task that the node runs."""

    @workflow
    def flow() -> None:
        node = made()
        for override in overrides:
            node.with_overrides(**override)

    sent = serialize(flow, fast=True)
    name = sent["nodes"][0]["taskNode"]["referenceId"]["name"]
    return task_named(sent, name)


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({}, {"nvidia.com/gpu": "1"}),
        ({"requests": Resources(gpu="2")}, {"nvidia.com/gpu": "2"}),
        ({"limits": Resources(gpu=3)}, {"nvidia.com/gpu": "3"}),
        ({"resources": Resources(gpu=("2", "2"))}, {"nvidia.com/gpu": "2"}),
        ({"requests": Resources(gpu="0")}, {}),
        ({"pod_template": template(with_gpus("primary", "2", "amd.com/gpu"))}, {"amd.com/gpu": "2"}),
    ],
)
def test_without_a_spec_the_count_is_the_tasks_own(keywords, expected):
    assert limits(gpu_task(**keywords)(train)) == [expected]
    assert limits(GpuContainerTask("a", "a:1", ["a"], **keywords)) == [expected]


def test_a_variant_with_a_spec_does_not_inherit_the_count():
    original = gpu_task(requests=Resources(gpu="2"), accelerator=T4)(train)
    assert limits(gpu_variant(original, "large", "A100:4")) == [{"nvidia.com/gpu": "4"}]


def test_a_plain_tasks_preview_shows_its_gpus():
    assert limits(task(train, limits=Resources(gpu="2"))) == [{"nvidia.com/gpu": "2"}]


@pytest.mark.parametrize(("request_", "keys"), [(2, {"gpu", "nvidia.com/gpu"}), ("amd:2", {"amd.com/gpu"})])
def test_registration_sees_the_key_that_it_compares_with_the_platforms_limit(request_, keys):
    resources = container_of(serialize(gpu_task(request_)(train), fast=True, renames_gpu=False))["resources"]
    assert resources == dict.fromkeys(("limits", "requests"), dict.fromkeys(keys, "2"))


@pytest.mark.parametrize("is_init", [True, False])
def test_a_gpu_on_a_sidecar_stays_one_gpu(is_init):
    server = with_gpus("server", image="a:1", restart_policy="Always" if is_init else None)
    user_template = template(init_containers=[server]) if is_init else template(V1Container(name="primary"), server)
    for spec in (None, 0):
        made = gpu_task(spec, site="k3s", pod_template=user_template, accelerator=A10G)(train)
        assert preview_pod(made)["spec"]["runtimeClassName"] == "nvidia"
        assert [limit for limit in limits(made) if limit] == [{"nvidia.com/gpu": "1"}]
        assert serialize(made, fast=True)["extendedResources"]["gpuAccelerator"]["device"] == "nvidia-a10g"
    assert codes_of(lambda: gpu_task(1, pod_template=user_template, accelerator=A10G)(train)) == ["sidecar-gpu"]


def shm_mounts(sent):
    return [
        mount["name"]
        for mount in container_of(sent).get("volumeMounts", ())
        if mount["mountPath"].startswith("/dev/shm")
    ]


@pytest.mark.parametrize(
    ("count", "keywords", "mounts"),
    [(2, {}, 1), (1, {}, 0), (2, {"shared_memory": "2Gi"}, 0), (2, {"pod_template_name": "platform"}, 0)],
)
def test_several_gpus_get_shared_memory_unless_it_may_be_there(count, keywords, mounts):
    assert len(shm_mounts(serialize(gpu_task(count, **keywords)(train), fast=True))) == mounts


def test_an_overrides_shared_memory_is_the_only_one():
    assert shm_mounts(overridden(gpu_task(2)(train), {"shared_memory": "2Gi"})) == []


@pytest.mark.parametrize(
    "make",
    [
        lambda: gpu_task(1, container_image=TORCH_IMAGE)(train),
        lambda: gpu_task(GpuSpec(image="a:1", torch="2.6.0"))(train),
        lambda: GpuContainerTask("a", TORCH_IMAGE, ["a"]),
    ],
)
def test_another_image_drops_what_was_expected_of_the_old_one(make):
    made = make()
    assert expectation_of(overridden(made)).torch == "2.6.0"
    sent = overridden(made, {"container_image": "registry.example/tensorrt:1"})
    expected = expectation_of(sent)
    assert (expected.count, expected.torch, expected.framework) == (1, None, None)
    assert container_of(sent)["image"] == "registry.example/tensorrt:1"


def test_a_variant_is_loaded_as_the_original_function():
    made = gpu_task(1, container_image=TORCH_IMAGE)(train)
    assert container_of(overridden(made, {"container_image": "a:1"}))["args"] == container_of(overridden(made))["args"]


@pytest.mark.parametrize(
    "override", [{"container_image": "a:2"}, {"accelerator": T4}, {"limits": Resources(gpu="1", cpu="2")}]
)
def test_an_override_that_changes_no_plan_keeps_the_task(override):
    made = gpu_task(1, container_image="a:1", accelerator=T4)(train)
    assert overridden(made, override)["id"]["name"] == made.name


def test_an_overrides_count_and_accelerator_win():
    made = gpu_task(1, requests=Resources(gpu="1"), accelerator=T4)(train)
    sent = overridden(made, {"limits": Resources(gpu="4")})
    assert container_of(sent)["resources"]["limits"] == {"nvidia.com/gpu": "4"}
    assert (expectation_of(sent).count, expectation_of(sent).models[0].name) == (4, "T4")
    both = expectation_of(overridden(made, {"limits": Resources(gpu="2")}, {"accelerator": V100}))
    assert (both.count, [model.name for model in both.models]) == (2, ["V100"])
    none = overridden(made, {"requests": Resources(gpu="0")})
    assert "k8sPod" not in none
    assert '"count":0' in next(entry["value"] for entry in none["container"]["env"] if entry["key"] == "GPUFLOW_EXPECT")


def test_a_mapped_task_follows_its_override():
    made = gpu_task(2, container_image=TORCH_IMAGE)(double)
    large = gpu_variant(made, "large", 4)

    @workflow
    def flow() -> None:
        map_task(made)(x=[1])
        map_task(made)(x=[1]).with_overrides(container_image="a:1", shared_memory="2Gi")
        map_task(large)(x=[1])

    sent = serialize(flow, fast=True)
    names = [node["arrayNode"]["node"]["taskNode"]["referenceId"]["name"] for node in sent["nodes"]]
    tasks = [task_named(sent, name) for name in names]
    assert [(expectation_of(mapped).torch, len(shm_mounts(mapped))) for mapped in tasks] == [
        ("2.6.0", 1),
        (None, 0),
        ("2.6.0", 1),
    ]
    assert [expectation_of(mapped).count for mapped in tasks] == [2, 2, 4]


def test_another_size_of_the_same_model_is_planned_again():
    sent = overridden(gpu_task("A100-80GB", site="gke")(train), {"accelerator": A100})
    assert "nodeSelector" not in pod_of(sent)
    assert [model.name for model in expectation_of(sent).models] == ["A100-40GB"]


def test_an_override_that_cannot_be_planned_says_why():
    with pytest.raises(PlanError, match="has no L4"):
        overridden(gpu_task("T4", site=Site(gpus=["T4"]))(train), {"accelerator": L4})


def test_a_cpu_task_that_is_given_a_gpu_gets_the_sites_settings_and_the_check():
    sent = overridden(gpu_task(0, site="k3s")(train), {"limits": Resources(gpu="1"), "accelerator": T4})
    assert (pod_of(sent)["runtimeClassName"], expectation_of(sent).count) == ("nvidia", 1)


def test_inside_a_dynamic_workflow_a_variant_keeps_the_image_that_was_built(monkeypatch):
    made = gpu_task("T4", container_image=ImageSpec(name="a", registry="registry.example", packages=["peft"]))(train)
    monkeypatch.setenv("FLYTE_INTERNAL_EXECUTION_ID", "a")
    assert container_of(overridden(made, {"accelerator": V100}))["image"] == container_of(overridden(made))["image"]


def test_an_implied_torch_leaves_an_envd_image_alone():
    image = ImageSpec(packages=["peft"], builder="envd")
    assert gpu_task("V100", container_image=image)(train).container_image is image


def test_a_pool_gets_no_accelerator_either():
    made = gpu_task("A100", site=Site(labels="flyte"), pod_template=template(node_selector={"pool": "a"}))(train)
    assert "extendedResources" not in serialize(made, fast=True)


@pytest.mark.parametrize("task_type", ["aws-batch", "slurm_fn", "spark"])
def test_a_task_type_that_would_lose_the_gpu_is_refused_where_it_is_defined(task_type):
    config = dataclasses.make_dataclass("Config", [])

    class PlugInTask(PythonFunctionTask):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, task_type=task_type, **keywords)

    TaskPlugins.register_pythontask_plugin(config, PlugInTask)
    with pytest.raises(ConflictError, match=f"type `{task_type}`.*`@task`"):
        gpu_task(1, task_config=config())(train)
    assert gpu_task(0, task_config=config())(train).task_type == task_type


@pytest.mark.parametrize(
    ("request_", "accelerator"),
    [
        ("T4", T4),
        ("L4", L4),
        ("A10G", A10G),
        ("A100", A100),
        ("A100:80GB", A100_80GB),
        ("H100", getattr(accelerators, "H100", GPUAccelerator("nvidia-h100"))),  # flytekit 1.16.0 lacks it
        ("A100:mig-1g.5gb", A100.partition_1g_5gb),
    ],
)
def test_a_site_may_select_through_flytes_accelerator(request_, accelerator):
    sent = serialize(gpu_task(request_, site=Site(labels="flyte"))(train), fast=True)
    assert sent["extendedResources"] == {"gpuAccelerator": MessageToDict(accelerator.to_flyte_idl())}
    assert {"affinity", "nodeSelector"}.isdisjoint(pod_of(sent))
    assert container_of(sent)["resources"]["limits"] == {"nvidia.com/gpu": "1"}


@pytest.mark.parametrize(
    ("site", "selector", "selects"),
    [
        ("generic", {"example.com/tier": "big"}, False),
        ("generic", {"topology.kubernetes.io/zone": "a"}, True),
        ("gke", {"cloud.google.com/gke-nodepool": "big"}, False),
        ("gke", {"team": "a"}, True),
        ("karpenter", {"karpenter.sh/nodepool": "gpu"}, True),
        ("karpenter", {"karpenter.k8s.aws/instance-gpu-manufacturer": "nvidia"}, True),
        ("generic", {"nvidia.com/gpu": "true"}, True),
    ],
)
def test_a_pool_of_the_users_gets_no_second_selector(site, selector, selects):
    sent = serialize(gpu_task("T4", site=site, pod_template=template(node_selector=selector))(train), fast=True)
    assert ("affinity" in pod_of(sent) or pod_of(sent)["nodeSelector"] != selector) == selects
    assert expectation_of(sent).models[0].name == "T4"


@pytest.mark.parametrize(
    ("keywords", "codes"),
    [
        ({}, ["guessed-labels"]),
        ({"site": Site(ignore=["guessed-labels"])}, []),
        ({"site": Site(labels="any")}, []),
        ({"accelerator": T4}, []),
        ({"pod_template": template(node_selector={"pool": "a"})}, []),
        ({"site": "gke", "pod_template_name": "a"}, []),
        ({"site": "eks", "pod_template_name": "a"}, ["affinity-with-template"]),
    ],
)
def test_a_doubtful_affinity_warns_once_at_launch(keywords, codes):
    made = []
    assert codes_of(lambda: made.append(gpu_task("T4", **keywords)(train))) == []
    assert codes_of(lambda: preview_pod(made[0])) == []
    assert codes_of(lambda: [serialize(made[0], fast=True) for _ in range(2)]) == codes
