import copy
import dataclasses

import pytest
from flytekit import PodTemplate, Resources
from flytekitplugins.kfmpi import Launcher, MPIJob, Worker
from flytekitplugins.kfpytorch import Elastic, PyTorch
from flytekitplugins.kfpytorch import Worker as TorchWorker

from gpuflow import ConflictError, GpuflowWarning, GpuSpec, PlanError
from gpuflow_flyte import gpu_task, pod_template
from tests.support.flyte import container_of, env_of, pod_of, serialize
from tests.testbed import tools
from tests.testbed.pool import pool

pytestmark = pytest.mark.filterwarnings("ignore:Configuring shared memory", "ignore:The MPI job gets a rank")


def train() -> None:
    pass


def mpi(**worker):
    return MPIJob(launcher=Launcher(replicas=1), worker=Worker(replicas=3, **worker))


def test_mpi_puts_gpus_on_workers_only_with_a_rank_for_each():
    config = mpi(requests=Resources(cpu="4"))
    before = copy.deepcopy(config)
    serialized = serialize(gpu_task(2, site="k3s", task_config=config)(train))
    custom, container = serialized["custom"], container_of(serialized)
    gpus = {"name": "GPU", "value": "2"}
    assert custom["workerReplicas"]["resources"] == {
        "requests": [{"name": "CPU", "value": "4"}, gpus],
        "limits": [gpus],
    }
    assert "gpu" not in repr((custom["launcherReplicas"], container.get("resources"))).lower()
    assert (custom["slots"], container["args"][container["args"].index("-np") + 1]) == (2, "6")
    assert (pod_of(serialized)["runtimeClassName"], "GPUFLOW_EXPECT" in env_of(serialized), config) == (
        "nvidia",
        True,
        before,
    )


@pytest.mark.htcondor
def test_a_real_mpirun_starts_a_rank_for_each_gpu_on_the_backends_one_slot():
    serialized = serialize(gpu_task(2, task_config=mpi())(train))
    arguments = container_of(serialized)["args"]
    command = [*arguments[: arguments.index("-np") + 2], "--hostfile", "hostfile", "echo", "rank"]
    with pool() as machine:
        (machine.jobs / "hostfile").write_text("localhost slots=1\n")
        assert "not enough slots" in machine.run(*command).stderr
        assert machine.run(*command, env=env_of(serialized)).stdout.split() == ["rank"] * 6


@pytest.mark.parametrize(
    "keywords",
    [
        {"requests": Resources(cpu="2", mem="8Gi"), "limits": Resources(mem="9Gi")},
        {"resources": Resources(cpu="2", mem=("8Gi", "9Gi"))},
    ],
)
def test_mpi_workers_inherit_the_tasks_cpu_and_memory_unless_they_set_them(keywords):
    custom = serialize(gpu_task(1, task_config=mpi(requests=Resources(cpu="4")), **keywords)(train))["custom"]
    sides = {
        side: {entry["name"]: entry["value"] for entry in entries}
        for side, entries in custom["workerReplicas"]["resources"].items()
    }
    assert sides == {"requests": {"CPU": "4", "MEMORY": "8Gi", "GPU": "1"}, "limits": {"MEMORY": "9Gi", "GPU": "1"}}


def test_a_count_of_processes_or_gpus_that_differs_from_the_specs_is_a_warning():
    with pytest.warns(GpuflowWarning, match="`slots=3`.*share a GPU"):
        gpu_task(2, task_config=MPIJob(Launcher(replicas=1), Worker(replicas=1), slots=3))(train)


def test_ray_states_its_limit_and_its_workers_own_gpus():
    @dataclasses.dataclass
    class RayJobConfig:  # mimics the Ray plug-in's config, because the real one needs all of Ray
        worker_node_config: list

    with pytest.warns(GpuflowWarning) as caught:
        gpu_task(2, task_config=RayJobConfig([TorchWorker(limits=Resources(gpu="1"))]))(train)
    assert [any(phrase in str(warning.message) for warning in caught) for phrase in ("has gpu=1", "the head")] == [
        True,
        True,
    ]


def test_mpi_refuses_what_flyte_would_give_to_the_launcher():
    with pytest.raises(PlanError, match="would go to the launcher"):
        gpu_task("amd", task_config=mpi())(train)
    with pytest.raises(ConflictError, match=r"gpu=1.*gpu: 2"):
        gpu_task(2, task_config=mpi(limits=Resources(gpu="1")))(train)
    with pytest.raises(ConflictError, match="launcher"):
        gpu_task(1, task_config=MPIJob(Launcher(replicas=1, limits=Resources(gpu="1")), Worker(replicas=1)))(train)


def test_pytorch_gives_every_replica_the_gpus_and_one_shm():
    shared = PodTemplate()
    for _ in range(2):  # the plug-in edits its template, and refuses one that it has edited before
        serialized = serialize(
            gpu_task(GpuSpec(2, shm="4Gi"), task_config=PyTorch(worker=TorchWorker(replicas=2)), pod_template=shared)(
                train
            )
        )
    assert (serialized["type"], container_of(serialized)["resources"]["limits"]) == ("pytorch", {"nvidia.com/gpu": "2"})
    assert [volume["emptyDir"] for volume in pod_of(serialized)["volumes"]] == [
        {"medium": "Memory", "sizeLimit": "4Gi"}
    ]
    with pytest.raises(ConflictError, match="worker"):
        gpu_task(2, task_config=PyTorch(worker=TorchWorker(replicas=2, limits=Resources(gpu="1"))))(train)


@pytest.mark.wheels  # Elastic needs torch where the task is defined
def test_elastic_gives_every_replica_the_gpus(monkeypatch):
    monkeypatch.syspath_prepend(tools.torch_cpu())
    serialized = serialize(gpu_task(2, site="k3s", task_config=Elastic(nnodes=2, nproc_per_node=2))(train))
    assert (serialized["type"], container_of(serialized)["resources"]["limits"]) == ("pytorch", {"nvidia.com/gpu": "2"})
    assert pod_of(serialized)["runtimeClassName"] == "nvidia"
    with pytest.warns(GpuflowWarning, match="`nproc_per_node=1`.*idle"):
        gpu_task(4, task_config=Elastic())(train)


def test_the_launcher_gets_no_gpu_from_a_pod_template_of_gpuflows():
    keywords = {"pod_template": pod_template(1, site="k3s"), "requests": Resources(cpu="2"), "task_config": mpi()}
    serialized = serialize(gpu_task(1, site="k3s", **keywords)(train))
    assert "gpu" not in str(container_of(serialized)["resources"])
    assert {"name": "GPU", "value": "1"} in serialized["custom"]["workerReplicas"]["resources"]["limits"]
