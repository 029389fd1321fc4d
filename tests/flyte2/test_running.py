"""Launches a task, then runs the real `a0` in a Python that has only flyte."""

import os
import subprocess
import sys
import tarfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from flyteidl2.core.execution_pb2 import ContainerError, ExecutionError

from tests.check.scenarios import case_1
from tests.support import frameworks
from tests.support.flyte2 import Backend
from tests.support.interpreters import python_with
from tests.support.machine import A100, T4, becomes
from tests.testbed import tools

SITE = '[sites.lab]\npreset = "k3s"\naliases = {large = "T4:2"}\n'
APP = """
import asyncio, os, flyte
from gpuflow_flyte.v2 import GpuEnvironment

if "BROKEN_IMPORT" in os.environ:
    import torch

gpus = GpuEnvironment(name="gpus", gpu="@large")
driver = flyte.TaskEnvironment(name="driver", depends_on=[gpus])

@gpus.task(retries=2)
async def train() -> str:
    if "FAILURE" in os.environ:
        raise RuntimeError(os.environ["FAILURE"])
    exec(os.environ.get("BODY", ""))
    return "trained"

@gpus.task
def score(number: int) -> str:
    return f"scored {number}"

@driver.task
async def main() -> str:
    async def too_many():
        try:
            return await train.override(gpu="T4:4")()
        except flyte.errors.RuntimeUserError as error:
            return error.code

    async def mapped():
        return " ".join([result async for result in flyte.map.aio(score, [1])])

    return ", ".join(await asyncio.gather(train.override(gpu=0)(), too_many(), mapped()))
"""


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    python = python_with(tmp_path_factory.mktemp("image"), "flyte")
    missing = "import importlib.util as u; assert not any(map(u.find_spec, ['gpuflow', 'kubernetes', 'flytekit']))"
    subprocess.run([python, "-c", missing], check=True)
    return python


@pytest.fixture
def backend(tmp_path, bare_python, machine, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("gpuflow.toml").write_text(SITE)
    Path("app.py").write_text(APP)
    with Backend(tmp_path / "store", bare_python, machine) as running:
        yield running


@pytest.mark.slow
def test_a_cpu_parent_launches_gpu_children_with_the_launchers_site_and_switches(backend, machine):
    machine.driver(T4, T4)
    parent = backend.run("main", env={**os.environ, "GPUFLOW_IGNORE": "shm-too-small"})
    assert (parent.result, parent.pod) == ("trained, GpuTaskError, scored 1", None)
    assert sorted(path.name for path in Path().iterdir() if path.name != "__pycache__") == ["app.py", "gpuflow.toml"]
    by_count = {
        attempt.pod["containers"][0].get("resources", {}).get("limits", {}).get("nvidia.com/gpu"): attempt
        for attempt in backend.attempts
        if attempt.pod
    }
    assert {count: attempt.pod.get("runtimeClassName") for count, attempt in by_count.items()} == {
        None: None,
        "2": "nvidia",
        "4": "nvidia",
    }
    assert {"name": "GPUFLOW_IGNORE", "value": "shm-too-small"} in by_count["2"].pod["containers"][0]["env"]
    assert ("gpuflow:" in by_count[None].log, "gpuflow: ok" in by_count["2"].log) == (False, True)
    assert "2 x Tesla T4" in (by_count["2"].directory / "report.html").read_text()


def test_a_tasks_fault_is_final_and_a_nodes_spends_its_retries_and_both_leave_a_report(backend, machine):
    _, template = backend.launch("train")
    no_driver = backend.a0(template)
    machine.driver(T4, T4).set(FAKE_INIT=999)
    bad_node = backend.a0(template)
    assert [(attempt.error.code, attempt.error.kind, attempt.error.origin) for attempt in (no_driver, bad_node)] == [
        ("GpuTaskError", ContainerError.NON_RECOVERABLE, ExecutionError.USER),
        ("GpuNodeError", ContainerError.RECOVERABLE, ExecutionError.USER),
    ]
    report = (bad_node.directory / "report.html").read_text()
    assert all("driver-error" in text for text in (report, bad_node.error.message))
    assert "error[driver-error]" in bad_node.error.message.splitlines()[0]
    assert bad_node.log.count("gpuflow: check failed") == 1
    assert ("GPU check" in report, template.metadata.retries.retries) == (True, 2)


@pytest.mark.slow
def test_a_fault_at_the_bodys_import_is_final_and_leaves_a_report(backend, machine):
    _, template = backend.launch("train")
    frameworks.importable(machine.driver(T4, T4).set(CUDA_VISIBLE_DEVICES="", BODY="import cupy"), "cupy")
    failed = backend.a0(template)
    assert (failed.error.code, failed.error.kind) == ("GpuTaskError", ContainerError.NON_RECOVERABLE)
    assert "check failed" in (failed.directory / "report.html").read_text()
    machine.set(BODY="os.environ['CUDA_VISIBLE_DEVICES'] = '0,1'; import cupy")
    assert backend.a0(template).result == "trained"


@pytest.mark.slow
def test_a_bodys_exception_is_explained_and_a_failed_import_still_gets_the_report(backend, machine):
    _, template = backend.launch("train")
    machine.driver(T4, T4).set(FAILURE="FlashAttention only supports Ampere GPUs or newer.")
    failed = backend.a0(template)
    assert (failed.error.code, failed.error.kind) == ("RuntimeError", ContainerError.RECOVERABLE)
    report = (failed.directory / "report.html").read_text()
    assert all("Likely cause: gpu-lacks-feature" in text for text in (report, failed.log))
    assert "ended before" not in failed.log

    case_1(machine).set(BROKEN_IMPORT=1)
    (machine.site_packages / "torch/__init__.py").write_text("raise ImportError('libcudart.so.11.0')")
    assert "[cuda-library-missing]: torch needs libcudart.so.11.0" in backend.a0(template).log


@pytest.mark.slow
def test_the_tab_has_the_usage_and_a_broken_gpu_hides_no_error_of_flytes_own(backend, machine):
    _, template = backend.launch("train")
    machine.driver(T4, T4).health("mib=2048 load=80", "").set(GPUFLOW_UNUSED_AFTER=0)
    passed = backend.a0(template)
    report = (passed.directory / "report.html").read_text()
    assert (passed.result, report.count("<polyline"), "did not use GPU 1" in report) == ("trained", 2, True)
    machine.set(BODY=f"{becomes(init=999)}raise flyte.errors.RuntimeSystemError('GPUFaultSystemError', 'Xid 79')")
    failed = backend.a0(template)
    assert (failed.error.code, failed.error.origin) == ("GPUFaultSystemError", ExecutionError.SYSTEM)
    assert "gpu-hardware-fault" in (failed.directory / "report.html").read_text()


@pytest.mark.slow
def test_the_example_tries_again_on_a_larger_gpu(backend, machine):
    example = (Path(__file__).parents[2] / "examples/flyte2_larger_gpu.py").read_text()
    fills_a_t4 = """
    if "T4" in os.environ["GPUFLOW_EXPECT"]:
        raise type("OutOfMemoryError", (RuntimeError,), {})("CUDA out of memory. Tried to allocate 20.00 GiB")
    return f"trained"""
    Path("app.py").write_text("import os\n" + example.replace('\n    return f"trained', fills_a_t4))
    frameworks.torch(machine.driver(A100))
    assert backend.run("train_where_it_fits").result == "trained with batches of 64"
    small, large, _ = backend.attempts
    assert ("Likely cause: gpu-out-of-memory" in small.log, "A100" in str(large.pod)) == (True, True)


@pytest.mark.slow
def test_the_version_changes_with_the_site_and_not_otherwise(backend):
    def version():
        template = backend.launch("main")[1]
        with tarfile.open(template.metadata.code_bundle_uri) as bundle:
            assert "gpuflow/_snapshot_data.py" in bundle.getnames()
        return template.id.version, Path(template.metadata.code_bundle_uri).name

    first = version()
    assert version() == first
    Path("gpuflow.toml").write_text(SITE.replace("k3s", "gke"))
    assert not set(version()) & set(first)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "options", "phrase"),
    [
        ("", 'copy_style="none", version="1"', "will not be in its container"),
        ("", "interactive_mode=True", "would lack gpuflow, and a notebook has no code bundle"),
        (
            'other = gpus.clone_with("x", gpu="@absent"); other.task(train.func); driver.depends_on.append(other)',
            "",
            "no alias `@absent`",
        ),
        (
            "import flyte._code_bundle.bundle as b; b.create_bundle = b.create_bundle.args[0]",
            "",
            "not compatible with flyte",
        ),
    ],
    ids=["no bundle", "notebook", "unmet child", "a wrapper without effect"],
)
def test_what_would_fail_in_a_container_fails_at_launch(change, options, phrase, backend):
    Path("app.py").write_text(f"{APP}\n{change}")
    done, template = backend.launch("main", options)
    assert (template, phrase in " ".join((done.stdout + done.stderr).split())) == (None, True), done.stdout


@pytest.mark.slow
def test_a_local_run_only_warns_and_a_deployments_pickle_is_the_same_each_time(backend):
    script = (
        "import app, cloudpickle, flyte, hashlib\n"
        "print(hashlib.md5(cloudpickle.dumps(app.gpus)).hexdigest())\n"
        "flyte.init(); print(flyte.run(app.main).outputs()[0])"
    )
    runs = [subprocess.run([sys.executable, "-c", script], capture_output=True, text=True) for _ in range(2)]
    first, second = (run.stdout.splitlines() for run in runs)
    assert (first[0], first[-1]) == (second[0], "trained, trained, scored 1"), runs[0].stderr
    assert "warning[no-gpu-found]" in runs[0].stderr


@pytest.mark.slow
def test_the_example_runs_locally_and_gives_one_container_task_a_gpu(backend):
    Path("app.py").write_text((Path(__file__).parents[2] / "examples/flyte2_training.py").read_text())
    assert subprocess.check_output([sys.executable, "app.py"], text=True).endswith("slope: 3.0\n")
    script = (
        "import app; from gpuflow_flyte.v2 import preview_pod\n"
        "print(*(preview_pod(task)['spec'].get('runtimeClassName') for task in (app.bake, app.publish)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "nvidia None\n"
    assert backend.launch("training")[1]


ELASTIC = """
import os
from flyteplugins.pytorch import Elastic
from gpuflow_flyte.v2 import GpuEnvironment

gpus = GpuEnvironment(name="gpus", gpu=2, plugin_config=Elastic(nnodes=1, nproc_per_node=2))

@gpus.task
def train() -> str:
    return os.environ["WORLD_SIZE"]
"""


@pytest.mark.wheels
def test_an_elastic_task_is_checked_once_before_its_workers(backend, machine):
    assert find_spec("flyteplugins.pytorch")
    Path("app.py").write_text(ELASTIC)
    path = str(tools.torch_cpu())
    _, template = backend.launch("train", env={**os.environ, "PYTHONPATH": path})
    backend.python = sys.executable
    machine.driver(T4, T4).set(PYTHONPATH=path, GPUFLOW_IGNORE="cpu-only-build")
    healthy = backend.a0(template)
    assert (healthy.result, healthy.log.count("2 x Tesla T4")) == ("2", 1)
    machine.driver(T4)
    assert backend.a0(template).error.kind == ContainerError.NON_RECOVERABLE


@pytest.mark.slow
def test_the_recheck_after_an_exception_does_not_block_the_event_loop(backend, machine):
    _, template = backend.launch("train")
    later = "asyncio.get_running_loop().call_later(0.05, os.write, 2, b'other work'); "
    machine.driver(T4, T4).set(BODY=f"{becomes(init='hang')}{later}raise ValueError")
    assert "other work" in backend.a0(template).log.partition("gpuflow: usage")[0]
