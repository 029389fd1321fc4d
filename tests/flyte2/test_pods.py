"""What the SDK serializes. Each setting that the SDK would silently drop has a test here."""

import dataclasses
import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import flyte
import flyte.extend
import flyte.extras
import pytest
from flyte.models import SerializationContext
from google.protobuf.json_format import MessageToDict
from kubernetes.client import V1Container, V1PodSpec, V1ResourceRequirements

from gpuflow import ConflictError, GpuflowWarning, GpuSpec, PlanError, Site, SpecError
from gpuflow_flyte.v2 import GpuContainerTask, GpuEnvironment, preview_pod
from tests.support import skips

SPEC = GpuSpec("T4:2", shm="2Gi", env={"A": "1"})


async def train() -> int:
    return 1


def task_of(gpu=SPEC, site="k3s", task=None, **keywords):
    return GpuEnvironment(name="gpus", gpu=gpu, site=site, **keywords).task(**task or {})(train)


def serialized(task):
    context = SerializationContext(version="1", root_dir=Path(__file__).parent)
    return MessageToDict(flyte.extras.serialize(task, context).task_template)


def container_of(task):
    return preview_pod(task)["spec"]["containers"][0]


def env_of(task):
    return {entry["name"]: entry["value"] for entry in container_of(task).get("env", [])}


def template(**container):
    return flyte.PodTemplate(V1PodSpec(containers=[V1Container(name="primary", **container)], priority_class_name="a"))


def assert_placed(task, count="2"):
    pod = preview_pod(task)["spec"]
    resources = pod["containers"][0]["resources"]
    assert [resources[side].get("nvidia.com/gpu") for side in ("requests", "limits")] == [count] * 2
    assert (pod["runtimeClassName"], list(pod["nodeSelector"].values())) == ("nvidia", ["Tesla-T4"])
    assert ([toleration["key"] for toleration in pod["tolerations"]], "gpu" in resources["requests"]) == (
        ["nvidia.com/gpu"],
        False,
    )
    assert pod["volumes"][-1]["emptyDir"] == {"medium": "Memory", "sizeLimit": "2Gi"}
    assert (env_of(task)["A"], json.loads(env_of(task)["GPUFLOW_EXPECT"])["count"]) == ("1", int(count))


@pytest.mark.parametrize(
    "make",
    [
        task_of,
        lambda: task_of().override(resources=flyte.Resources(memory="1Gi")),
        lambda: task_of().override(env_vars={"B": "2"}),
        lambda: task_of().override(pod_template=template()),
        lambda: task_of().override(pod_template="by-name"),
        lambda: task_of(task={"pod_template": template()}),
        lambda: task_of(pod_template="by-name", resources=flyte.Resources(cpu=1, gpu=2)),
        lambda: task_of(cache="auto"),
        lambda: task_of(reusable=flyte.ReusePolicy(replicas=2)),
        lambda: dataclasses.replace(task_of(), queue="a"),
        lambda: GpuEnvironment("a", gpu=SPEC, site="k3s").clone_with("b", resources=flyte.Resources(cpu=1)).task(train),
        lambda: GpuContainerTask("bake", "a:1", ["bake"], gpu=SPEC, site="k3s", pod_template=template()),
        lambda: GpuContainerTask("bake", "a:1", ["bake"], gpu=SPEC, site="k3s").override(env_vars={"B": "2"}),
    ],
)
def test_the_placement_survives(make):
    assert_placed(make())


def test_the_users_own_settings_survive_too():
    task = task_of(resources=flyte.Resources(cpu=4, memory=("1Gi", "2Gi"), disk="9Gi"), env_vars={"B": "2"})
    changed = task.override(env_vars={"C": "3"}, pod_template=template())
    assert container_of(changed)["resources"] == container_of(task)["resources"]
    assert container_of(task)["resources"]["limits"] == {"memory": "2Gi", "nvidia.com/gpu": "2"}
    assert container_of(task)["resources"]["requests"].keys() == {
        "cpu",
        "memory",
        "ephemeral-storage",
        "nvidia.com/gpu",
    }
    assert (env_of(changed).keys() >= {"A", "B", "C"}, preview_pod(changed)["spec"]["priorityClassName"]) == (True, "a")
    assert serialized(task.override(pod_template="by-name"))["metadata"]["podTemplateName"] == "by-name"


@pytest.mark.parametrize(("request_", "key"), [("amd:2", "amd.com/gpu"), ("mig-1g.5gb:2", "nvidia.com/mig-1g.5gb")])
def test_any_resource_key(request_, key):
    assert container_of(task_of(request_))["resources"] == {"requests": {key: "2"}, "limits": {key: "2"}}


def test_a_cpu_task_stays_a_plain_container_without_a_report():
    message = serialized(task_of(0))
    assert ("container" in message, message["metadata"]["generatesDeck"]) == (True, False)


def test_an_existing_environment_changes_only_its_class_and_its_model_survives_an_override():
    environment = GpuEnvironment("a", resources=flyte.Resources(gpu="A100:2", shm="1Gi"), site="gke")
    smaller = flyte.Resources(memory="1Gi")
    for task in (
        environment.task(train).override(resources=smaller),
        environment.clone_with("b", resources=smaller).task(train),
    ):
        extended = serialized(task)["extendedResources"]
        assert (extended["gpuAccelerator"]["device"], extended["sharedMemory"]["sizeLimit"]) == (
            "nvidia-tesla-a100",
            "1Gi",
        )
        assert container_of(task)["resources"]["requests"] == {"memory": "1Gi", "nvidia.com/gpu": "2"}
        assert json.loads(env_of(task)["GPUFLOW_EXPECT"])["models"][0]["name"] == "A100"
    assert "gpuAccelerator" not in serialized(environment.task(train).override(gpu="T4"))["extendedResources"]


def test_an_override_chooses_the_gpu_within_the_image():
    assert_placed(task_of().override(gpu="T4:4"), "4")
    assert_placed(GpuContainerTask("bake", "a:1", ["bake"], gpu=SPEC, site="k3s").override(gpu="T4:4"), "4")
    on_blackwell = task_of(GpuSpec("B200", torch="2.7.1")).override(gpu="A100")  # which alone would get cu126
    assert json.loads(env_of(on_blackwell)["GPUFLOW_EXPECT"])["torch"] == "2.7.1+cu128"
    for other in ("B200", GpuSpec("A100", torch="2.6.0")):
        with pytest.raises(ConflictError, match=r"has torch==2\.7\.1\+cu126.*clone_with"):
            task_of(GpuSpec("A100", torch="2.7.1")).override(gpu=other)


@pytest.mark.parametrize(
    ("make", "pattern"),
    [
        (lambda: task_of(resources=flyte.Resources(gpu=1)), "gpu=1"),
        (lambda: task_of(resources=flyte.Resources(gpu="A100:2")), "the GPU model"),
        (lambda: task_of(resources=flyte.Resources(gpu=flyte.AMD_GPU("MI300X"))), "vendor is `amd`"),
        (lambda: task_of(resources=flyte.Resources(gpu=flyte.TPU("V5P"))), "TPU"),
        (lambda: task_of(resources=flyte.Resources(gpu=0)), "gpu=0"),
        (lambda: task_of(resources=flyte.Resources(shm="1Gi")), "/dev/shm"),
        (lambda: task_of().override(gpu=2, resources=flyte.Resources(gpu=4)), "gpu=4"),
        (lambda: task_of().override(env_vars={"A": "2"}), "the variable A"),
        (lambda: task_of(reusable=flyte.ReusePolicy(replicas=1)).override(gpu=1), 'reusable="off"'),
        (lambda: task_of(GpuSpec(torch="2.6.0"), pod_template=template(image="a:1")), "the pod template's image"),
        (
            lambda: task_of(
                pod_template=template(resources=V1ResourceRequirements(limits={"nvidia.com/mig-1g.5gb": "1"}))
            ),
            "mig",
        ),
    ],
)
def test_a_contradiction_names_both_sides(make, pattern):
    with pytest.raises(ConflictError, match=pattern):
        preview_pod(make())


def test_a_spec_that_the_site_cannot_meet_waits_for_serialization():
    task = task_of("A100", Site(gpus=["T4"]))
    with pytest.raises(PlanError, match="has no A100"):
        preview_pod(task)


def test_the_cache_version_is_the_sdks_own():
    tasks = [flyte.TaskEnvironment("gpus", cache="auto").task(train), task_of(GpuSpec(4, torch="2.6.0"), cache="auto")]
    salted = task_of(GpuSpec(torch="2.6.0"), cache=flyte.Cache("auto", salt="2.6.0"))
    plain, planned, other = (serialized(task)["metadata"]["discoveryVersion"] for task in (*tasks, salted))
    assert plain == planned != other


def test_pools_of_reused_containers_differ_with_their_gpus():
    pools = [serialized(task_of(gpu, reusable=flyte.ReusePolicy(replicas=2)))["custom"] for gpu in ("T4", "T4", "A100")]
    assert pools[0]["version"] == pools[1]["version"] != pools[2]["version"]


def test_a_container_task_keeps_its_data_and_has_the_check_in_front_of_its_command(machine):
    inputs = {"scene": str | None}  # flyte 2.6 gives each input the default None
    task = GpuContainerTask("bake", "a:1", ["echo"], arguments=["a b"], inputs=inputs, pod_template=template())
    environment = GpuEnvironment.from_task("bakery", task)
    assert serialized(task)["k8sPod"]["dataConfig"]["inputPath"] == "/var/inputs"
    command = container_of(task)["command"]
    assert machine.set(**env_of(task)).run(*command).returncode == 78
    assert machine.driver().run(*command).stdout == "a b\n"
    environment.resources = flyte.Resources(cpu=4)
    with pytest.warns(GpuflowWarning, match="ignores the `resources` of a container task's environment"):
        preview_pod(task)


def test_a_container_task_that_cannot_work_is_refused():
    with pytest.raises(SpecError, match="needs `command=`"):
        GpuContainerTask("bake", "a:1")
    with pytest.raises(SpecError, match="would get no GPU"):
        GpuEnvironment.from_task("a", flyte.extras.ContainerTask("bake", "a:1", ["bake"]))


@dataclasses.dataclass
class Ranks:
    nproc_per_node: int


@dataclasses.dataclass(kw_only=True)
class RanksTask(flyte.extend.AsyncFunctionTaskTemplate):
    task_type: str = "ranks"


def test_a_plug_ins_task_keeps_its_class_and_another_count_of_processes_is_a_warning():
    flyte.extend.TaskPluginRegistry.register(Ranks, RanksTask)
    with pytest.warns(GpuflowWarning, match="`nproc_per_node=1`.*idle"):
        task = task_of(plugin_config=Ranks(1))
    assert (isinstance(task, RanksTask), serialized(task)["type"]) == (True, "ranks")
    assert_placed(task.override(plugin_config=Ranks(2)))


def test_a_relative_include_starts_at_the_users_file():
    assert GpuEnvironment("a")._declaring_file == __file__


def test_an_sdk_that_serializes_without_the_wrapper_is_refused(monkeypatch):
    from flyte._internal.runtime import task_serde

    monkeypatch.setattr(task_serde, "get_proto_task", task_serde.get_proto_task.args[0])
    with pytest.raises(PlanError, match="not compatible with flyte"):
        preview_pod(task_of())


@pytest.mark.skipif(not find_spec("flytekit"), reason=skips.NO_FLYTEKIT)
def test_it_imports_no_flytekit_and_shares_a_process_with_its_adapter():
    script = """
import sys, gpuflow_flyte.v2 as new
assert "flytekit" not in sys.modules
import gpuflow_flyte as old
for adapter in (old, new):
    pod = adapter.preview_pod(adapter.GpuContainerTask("a", "a:1", ["a"], gpu=2))
    print(pod["spec"]["containers"][0]["resources"]["limits"])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "{'nvidia.com/gpu': '2'}\n" * 2
