"""`GPUFLOW_AUTO=warn`, on tasks that know nothing of gpuflow, through flytekit's real entry points."""

import sys
from pathlib import Path

import pytest
from flyteidl.core.errors_pb2 import ContainerError, ErrorDocument
from flyteidl.core.literals_pb2 import LiteralMap

from tests.support.machine import FIRST_UUID
from tests.support.summaries import summaries

TASKS = """
import os
from flytekit import PodTemplate, Resources, map_task, task
from kubernetes.client import V1Container, V1PodSpec, V1ResourceRequirements

GPU = Resources(gpu="1")

def body():
    exec(os.environ.get("BODY", ""))
    return 42

def template(name):
    limits = V1ResourceRequirements(limits={"nvidia.com/gpu": "1"})
    return PodTemplate(pod_spec=V1PodSpec(containers=[V1Container(name=name, resources=limits)]))

@task(requests=GPU, enable_deck=True)
def plain() -> int: return body()

@task(limits=GPU)
async def asynchronous() -> int: return body()

@task(requests=GPU)
def element(number: int) -> int: return body()

@task(pod_template=template("primary"))
def in_template() -> int: return body()

@task(pod_template=template("sidecar"))
def beside_a_sidecar() -> int: return body()

@task
def on_cpu() -> int: return body()

if "-0-" in os.environ.get("HOSTNAME", ""):
    from flytekitplugins.kfpytorch import PyTorch, Worker

    @task(task_config=PyTorch(worker=Worker(replicas=2, limits=GPU)))
    def with_roles() -> int: return body()

if "DECORATED" in os.environ:
    from gpuflow_flyte import gpu_task

    @gpu_task(1)
    def decorated() -> int: return body()
"""
DEFAULT_RESOLVER = "flytekit.core.python_auto_container.default_task_resolver"
PROGRAMS = Path(sys.executable).parent


@pytest.fixture
def execute(machine):
    Path("tasks.py").write_text(TASKS)
    identity = {f"FLYTE_INTERNAL_EXECUTION_{part}": "x" for part in ("ID", "PROJECT", "DOMAIN")}
    machine.set(**identity, GPUFLOW_AUTO="warn", HOME=Path.cwd(), PYTHONPATH=Path.cwd())

    def run(name):
        inputs, program, resolver = LiteralMap(), "pyflyte-execute", [DEFAULT_RESOLVER, "--"]
        if name == "element":
            inputs.literals["number"].collection.literals.add().scalar.primitive.integer = 1
            machine.set(BATCH_JOB_ARRAY_INDEX_VAR_NAME="INDEX", INDEX=0)
            mapper = "flytekit.core.array_node_map_task.ArrayNodeMapTaskResolver"
            program, resolver = "pyflyte-map-execute", [mapper, "--", "vars", "", "resolver", DEFAULT_RESOLVER]
        Path("inputs.pb").write_bytes(inputs.SerializeToString())
        paths = ["--inputs", "inputs.pb", "--output-prefix", "out", "--raw-output-data-prefix", "raw"]
        done = machine.run(
            PROGRAMS / program, *paths, "--resolver", *resolver, "task-module", "tasks", "task-name", name
        )
        return done.stderr

    return run


def has_succeeded():
    outputs = next(Path("out").rglob("outputs.pb"), None)
    return bool(outputs) and LiteralMap.FromString(outputs.read_bytes()).literals["o0"].scalar.primitive.integer == 42


@pytest.mark.parametrize(
    "name",
    ["plain", *(pytest.param(name, marks=pytest.mark.slow) for name in ("asynchronous", "element", "in_template"))],
)
def test_a_fault_is_reported_and_stops_nothing(name, execute, machine):
    machine.stub().set(GPUFLOW_CHECK="strict")
    log = execute(name)
    assert has_succeeded(), log
    (line,) = summaries(log)
    assert [line[key] for key in ("task", "outcome", "findings")] == [f"tasks.{name}", "succeeded", "stub-libcuda"]
    assert Path("out/deck.html").exists() == (name == "plain")
    assert name != "plain" or "stub-libcuda" in Path("out/deck.html").read_text()


@pytest.mark.slow
def test_a_failure_gets_its_usage_and_its_cause_and_stays_as_it_was(execute, machine):
    machine.driver().health("mib=900 load=50").set(
        BODY="raise ValueError('CUDA out of memory. Tried to allocate 2 GiB')"
    )
    log = execute("asynchronous")
    (line,) = summaries(log)
    assert (line["outcome"], line["cause"], "gpuflow: usage" in log) == ("failed", "gpu-out-of-memory", True)
    error = ErrorDocument.FromString(Path("out/error.pb").read_bytes()).error
    assert (error.kind, "ValueError" in error.message) == (ContainerError.NON_RECOVERABLE, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "variables", "lines"),
    [
        ("on_cpu", {"NVIDIA_VISIBLE_DEVICES": "all", "BODY": "import sys; assert 'gpuflow' not in sys.modules"}, 0),
        ("beside_a_sidecar", {"NVIDIA_VISIBLE_DEVICES": "none"}, 0),
        ("with_roles", {"NVIDIA_VISIBLE_DEVICES": "none", "HOSTNAME": "run-n0-0-master-0"}, 0),
        ("with_roles", {"NVIDIA_VISIBLE_DEVICES": "all", "HOSTNAME": "run-n0-0-worker-1"}, 1),
        ("plain", {"BODY": "import cloudpickle; cloudpickle.dumps(plain); os.environ['BODY'] = ''; plain()"}, 1),
        ("plain", {"GPUFLOW_AUTO": ""}, 0),
        ("plain", {"GPUFLOW_CHECK": "off"}, 0),
        ("on_cpu", {"NVIDIA_VISIBLE_DEVICES": FIRST_UUID}, 1),
        ("decorated", {"DECORATED": 1}, 1),
    ],
    ids=[
        "no GPU",
        "a sidecar's",
        "master",
        "worker",
        "pickled and called",
        "not switched on",
        "switched off",
        "by an override",
        "checked once",
    ],
)
def test_which_tasks_are_observed(name, variables, lines, execute, machine):
    machine.driver().set(**variables)
    log = execute(name)
    assert (has_succeeded(), len(summaries(log)), log.count("gpuflow: ok")) == (True, lines, lines), log


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "variable", "phrase"),
    [
        ("gpuflow/__init__.py", "warn", "this task is not observed"),
        ("other/file", "strict", "Set it to `warn` or `off`"),
    ],
    ids=["an older gpuflow in the code archive", "a wrong value"],
)
def test_a_fault_of_the_hook_breaks_nothing(file, variable, phrase, execute, machine):
    Path(file).parent.mkdir()
    Path(file).touch()
    machine.set(GPUFLOW_AUTO=variable)
    assert (phrase in execute("plain"), has_succeeded()) == (True, True)
