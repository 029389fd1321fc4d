"""Real `pyflyte package`, then real `pyflyte-execute`, in a Python with no gpuflow."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from importlib import metadata
from pathlib import Path

import pytest
from flyteidl.admin.task_pb2 import TaskSpec
from flyteidl.core.dynamic_job_pb2 import DynamicJobSpec
from flyteidl.core.errors_pb2 import ContainerError, ErrorDocument
from flyteidl.core.literals_pb2 import LiteralMap
from google.protobuf.json_format import MessageToDict

from gpuflow import GpuSpec
from gpuflow_flyte import gpu_task, preview_pod
from tests.check.scenarios import case_1
from tests.support import frameworks
from tests.support.flyte import container_of, env_of, pod_of
from tests.support.interpreters import python_with
from tests.support.machine import SOURCE_ROOT, T4, becomes

EXAMPLES = Path(__file__).parents[2] / "examples"
SITE = '[sites.lab]\npreset = "k3s"\nmodels = [{name = "T4X", capability = "7.5", device_names = ["Tesla T4"]}]\n'
WORKFLOWS = """
import os
from flytekit import dynamic, task
from flytekit.exceptions.user import FlyteRecoverableException
from gpuflow import GpuSpec, check
from gpuflow_flyte import GpuContainerTask, gpu_task, gpu_variant

UNUSED = GpuSpec(conda="environment.yml", torch="2.6")
bake = GpuContainerTask("bake", "example.invalid/bake:1", ["bake"], gpu="T4X")

if "BROKEN_IMPORT" in os.environ:
    import torch

@gpu_task("T4,T4X", retries=1)
def train() -> int:
    if "FAILURE" in os.environ:
        raise FlyteRecoverableException(os.environ["FAILURE"])
    exec(os.environ.get("BODY", ""))
    return 42

big = gpu_variant(train, "big", 2)
on_cpu = gpu_variant(train, "cpu", 0)

@gpu_task(1)
def look_deep() -> str:
    return check.run(deep=True).to_json()

@task
def report() -> int:
    return 1

@dynamic
def fan_out() -> int:
    bake()
    return train()
"""


def run(*command, cwd, **variables):
    programs = Path(sys.executable).parent
    return subprocess.run(
        [programs / command[0], *command[1:]], cwd=cwd, env={**os.environ, **variables}, capture_output=True, text=True
    )


def package(directory, module="workflows", copy="auto", **variables):
    return run(
        "pyflyte",
        "--pkgs",
        module,
        "package",
        "--copy",
        copy,
        "--force",
        "--image",
        "example.invalid/app:1",
        cwd=directory,
        **variables,
    )


def make_project(directory):
    (directory / "workflows.py").write_text(WORKFLOWS)
    (directory / "gpuflow.toml").write_text(SITE)
    (directory / "environment.yml").write_text("dependencies: [numpy]")
    return directory


@pytest.fixture(scope="module")
def packaged(request, tmp_path_factory):
    """The registered tasks by name, the source as the container gets it, and the container's Python."""
    project, unpacked = make_project(tmp_path_factory.mktemp("project")), tmp_path_factory.mktemp("unpacked")
    if getattr(request, "param", None) == "vendored":
        assert run("gpuflow", "vendor", cwd=project).returncode == 0
    done = package(project)
    assert done.returncode == 0, done.stdout + done.stderr
    subprocess.run(["tar", "xf", project / "flyte-package.tgz", "-C", unpacked], check=True)
    (unpacked / "code").mkdir()
    subprocess.run(["tar", "xf", next(unpacked.glob("fast*.tar.gz")), "-C", unpacked / "code"], check=True)
    templates = [MessageToDict(TaskSpec.FromString(path.read_bytes()).template) for path in unpacked.glob("*_1.pb")]
    python = python_with(tmp_path_factory.mktemp("image"), "flytekit")
    for absent in ("gpuflow", "kubernetes", "ruamel.yaml"):
        assert subprocess.run([python, "-c", f"import {absent}"], capture_output=True).returncode
    return {template["id"]["name"]: template for template in templates}, unpacked / "code", python


@pytest.fixture
def execute(packaged, machine, tmp_path):
    """Runs one task as the backend and the kubelet would, and returns its output directory."""
    templates, code, python = packaged

    def start(name):
        template = templates[f"workflows.{name}"]
        container = container_of(template) if "k8sPod" in template else template["container"]
        env = (
            env_of(template)
            if "k8sPod" in template
            else {entry["key"]: entry["value"] for entry in container.get("env", [])}
        )
        (tmp_path / "inputs.pb").write_bytes(LiteralMap().SerializeToString())
        paths = {
            "{{.input}}": "inputs.pb",
            "{{.outputPrefix}}": "out",
            "{{.rawOutputDataPrefix}}": "raw",
            "{{.checkpointOutputPrefix}}": "checkpoint",
            "{{.prevCheckpointPrefix}}": "previous",
        }
        arguments = [
            str(tmp_path / paths[argument]) if argument in paths else argument
            for argument in container["args"][container["args"].index("pyflyte-execute") + 1 :]
        ]
        identity = {
            f"FLYTE_INTERNAL_{kind}_{part}": "x"
            for kind in ("EXECUTION", "TASK")
            for part in ("ID", "PROJECT", "DOMAIN", "NAME", "VERSION")
        }
        machine.set(**env, **identity, HOME=tmp_path, PYTHONPATH=f"{code}:{machine.site_packages}")
        done = machine.run(
            python, "-c", "from flytekit.bin.entrypoint import execute_task_cmd as main; main()", *arguments, cwd=code
        )
        assert (tmp_path / "out").exists(), done.stderr
        (tmp_path / "out/log").write_text(done.stderr)
        return tmp_path / "out"

    return start


def code_for(name):
    """The oldest flytekit has one code for all of a user's errors."""
    return "USER:RuntimeError" if metadata.version("flytekit") == "1.16.0" else f"USER:{name}"


def error_in(outputs):
    return ErrorDocument.FromString((outputs / "error.pb").read_bytes()).error


@pytest.mark.slow
@pytest.mark.parametrize("packaged", ["vendored"], indirect=True)
def test_a_vendored_copy_runs_too(execute, machine, packaged):
    machine.stub()
    assert "stub-libcuda" in error_in(execute("train")).message


def test_a_healthy_task_runs_and_has_a_deck(execute, machine):
    machine.driver().health("mib=2048 load=80")
    outputs = execute("train")
    assert LiteralMap.FromString((outputs / "outputs.pb").read_bytes()).literals["o0"].scalar.primitive.integer == 42
    deck, log = ((outputs / name).read_text() for name in ("deck.html", "log"))
    assert all(words in deck for words in ("1 x Tesla T4", "peak 2.0 GiB", "<polyline"))
    assert re.findall(r"gpuflow: (\w+)", log) == ["ok", "usage", "summary"]


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (becomes(init=999), ContainerError.RECOVERABLE),
        pytest.param("", ContainerError.NON_RECOVERABLE, marks=pytest.mark.slow),
    ],
    ids=["broken", "sound"],
)
def test_a_bodys_exception_is_retried_only_if_the_gpu_broke(change, kind, execute, machine):
    machine.driver().set(BODY=f"{change}raise RuntimeError('CUDA error: unspecified launch failure')")
    outputs = execute("train")
    error = error_in(outputs)
    assert (error.kind, "RuntimeError: CUDA error: unspecified" in error.message) == (kind, True)
    assert {"gpu-hardware-fault" in text for text in (error.message, (outputs / "deck.html").read_text())} == {
        bool(change)
    }


@pytest.mark.slow
def test_a_node_that_ignores_its_outputs_has_succeeded_whatever_its_gpu_does_then(execute, machine, tmp_path):
    body = f"{becomes(init=999)}from flytekit.core.base_task import IgnoreOutputs; raise IgnoreOutputs"
    machine.driver().set(BODY=body)
    (tmp_path / "out").mkdir()
    assert not (execute("train") / "error.pb").exists()


def test_a_fault_at_the_bodys_import_is_the_tasks_error_and_its_deck(execute, machine):
    frameworks.importable(machine.driver().set(CUDA_VISIBLE_DEVICES="", BODY="import cupy"), "cupy")
    outputs = execute("train")
    error = error_in(outputs)
    assert (error.kind, error.code) == (ContainerError.NON_RECOVERABLE, code_for("GpuTaskError"))
    assert re.search(r"\A.{0,80}error\[visible-devices-wrong\]", error.message, re.DOTALL), error.message
    assert (outputs / "log").read_text().count("at `import cupy`: visible-devices-wrong") == 1
    assert "check failed" in (outputs / "deck.html").read_text()


@pytest.mark.slow
def test_a_bodys_exception_is_explained_and_stays_as_it_is(execute, machine):
    machine.driver().set(FAILURE="FlashAttention only supports Ampere GPUs or newer.")
    outputs = execute("train")
    error = error_in(outputs)
    assert (error.kind, "Ampere" in error.message, "gpu-lacks" in error.message) == (
        ContainerError.RECOVERABLE,
        True,
        False,
    )
    assert all("Likely cause: gpu-lacks-feature" in (outputs / name).read_text() for name in ("log", "deck.html"))


@pytest.mark.slow
def test_case_1_a_failed_import_of_torch_at_the_top_of_the_module_still_gets_the_report(execute, machine):
    case_1(machine).set(BROKEN_IMPORT=1)
    (machine.site_packages / "torch/__init__.py").write_text("raise ImportError('libcudart.so.11.0')")
    outputs = execute("train")
    assert "libcudart.so.11.0" in error_in(outputs).message
    assert "[cuda-library-missing]: torch needs libcudart.so.11.0" in (outputs / "log").read_text()


def test_the_tasks_fault_is_not_recoverable_and_has_a_deck(execute, machine):
    machine.stub()
    outputs = execute("train")
    error = error_in(outputs)
    assert (error.kind, "GpuTaskError" in error.message) == (ContainerError.NON_RECOVERABLE, True)
    assert error.code == code_for("GpuTaskError")
    assert "stub-libcuda" in error.message
    assert re.match(r"(Trace:\s+)?[\w.]*GpuTaskError: error\[stub-libcuda\]", error.message), error.message
    assert (outputs / "log").read_text().count("cuInit returned 34") == 1  # only the full report has the evidence
    assert "stub-libcuda" in (outputs / "deck.html").read_text()


@pytest.mark.slow
def test_the_nodes_fault_is_recoverable(execute, machine):
    machine.driver().set(FAKE_INIT=999)
    error = error_in(execute("train"))
    assert (error.kind, "GpuNodeError" in error.message) == (ContainerError.RECOVERABLE, True)
    assert error.code == code_for("GpuNodeError")


@pytest.mark.slow
def test_a_variant_is_checked_against_its_own_spec(execute, machine):
    machine.driver(T4)
    assert "too-few-gpus" in error_in(execute("train.big")).message


@pytest.mark.slow
def test_a_deep_check_works_in_a_task_shipped_with_copy_auto(execute, machine, packaged):
    frameworks.torch(machine.driver(T4, T4), init=frameworks.COMPUTING_TORCH).set(FAULT="cuda:1")
    result = LiteralMap.FromString((execute("look_deep") / "outputs.pb").read_bytes()).literals["o0"]
    operations = json.loads(result.scalar.primitive.string_value)["facts"]["operations"]
    assert [(operation["gpu"], bool(operation["error"])) for operation in operations] == [(0, False), (1, True)]
    shipped, source_files = (
        {path.relative_to(root) for path in root.glob("gpuflow/**/*.py")} for root in (packaged[1], SOURCE_ROOT)
    )
    assert source_files - shipped == set()


@pytest.mark.slow
def test_a_cpu_variant_is_not_checked(execute):
    assert (execute("train.cpu") / "outputs.pb").exists()


@pytest.mark.slow
def test_a_named_site_of_a_container_task_needs_the_copy_for_the_python_tasks_beside_it():
    Path("gpuflow.toml").write_text("[sites.prod]")
    source = "bake = GpuContainerTask('bake', 'a:1', ['bake'], site='prod')\n@task\ndef report() -> None: ...\n"
    Path("workflows.py").write_text(WORKFLOWS.partition("UNUSED")[0] + source)
    done = package(".", copy="none")
    assert (done.returncode, "will not be in its container" in " ".join((done.stdout + done.stderr).split())) == (
        1,
        True,
    )


@pytest.mark.slow
def test_a_cpu_task_of_the_same_module_runs(execute):
    assert (execute("report") / "outputs.pb").exists()


@pytest.mark.slow
def test_a_dynamic_workflow_makes_the_registered_pods(execute, packaged):
    job = DynamicJobSpec.FromString((execute("fan_out") / "futures.pb").read_bytes())
    made = {task.id.name: MessageToDict(task) for task in job.tasks}
    assert pod_of(made["bake"])["containers"][0]["command"] == pod_of(packaged[0]["bake"])["containers"][0]["command"]
    for name in ("workflows.train", "bake"):
        dynamic_pod, registered_pod = pod_of(made[name]), pod_of(packaged[0][name])
        assert {**dynamic_pod, "containers": None} == {**registered_pod, "containers": None}
        assert (dynamic_pod["runtimeClassName"], dynamic_pod["containers"][0]["resources"]["limits"]) == (
            "nvidia",
            {"nvidia.com/gpu": "1", "gpu": "1"},
        )


@pytest.mark.slow
def test_without_an_archive_or_with_a_stale_copy_packaging_fails():
    project = make_project(Path.cwd())

    def complaint(**variables):
        done = package(project, **variables)
        assert done.returncode
        return " ".join((done.stdout + done.stderr).split())

    assert "will not be in its container" in complaint(copy="none")
    run("gpuflow", "vendor", cwd=project)
    (project / "gpuflow.toml").write_text(SITE + 'runtime_class = "other"')
    assert "the site file has changed" in complaint()
    run("gpuflow", "vendor", cwd=project)
    with (project / "gpuflow/plan.py").open("a") as module:
        module.write("# an older release\n")
    assert "differs from the installed gpuflow" in complaint()


@pytest.mark.slow
@pytest.mark.parametrize(("module", "gpus"), [("case3_flyte_containers", [None, "1"]), ("flyte_training", [None, "1"])])
def test_the_examples_package(module, gpus):
    shutil.copy(EXAMPLES / f"{module}.py", ".")
    done = package(".", module)
    assert done.returncode == 0, done.stdout + done.stderr
    with tarfile.open("flyte-package.tgz") as archive:
        templates = [
            MessageToDict(TaskSpec.FromString(archive.extractfile(member).read()).template)
            for member in archive
            if member.name.endswith("_1.pb")
        ]
    assert (
        sorted(
            (
                container_of(template)["resources"]["limits"]["nvidia.com/gpu"] if "k8sPod" in template else None
                for template in templates
            ),
            key=bool,
        )
        == gpus
    )


@pytest.mark.slow
def test_the_training_example_runs_locally():
    done = run("python", EXAMPLES / "flyte_training.py", cwd=".")
    assert (done.returncode, "slope: 3.00" in done.stdout, "gpuflow: " in done.stderr) == (0, True, True)


# Builds that have a wheel for only one of the two Pythons. A site may define builds for any version.
RUNNING, OTHER = "{}.{}".format(*sys.version_info), "3.9"
BUILD_FOR = '[sites.lab]\nbuilds = [{{torch = "9.0.0", index = "cu126", pythons = ["{}"]}}]'
IMAGE = "import gpuflow, gpuflow_flyte; image = gpuflow_flyte.image_spec(gpuflow.GpuSpec(torch='9.0.0'))"


def vendor_under(python):
    """The copy as `gpuflow vendor` writes it under another Python. Only that entry of the snapshot differs."""
    run("gpuflow", "vendor", cwd=".")
    path = Path("gpuflow/_snapshot_data.py")
    before, found, after = path.read_text().partition(f"'python': '{RUNNING}'")
    assert found
    path.write_text(f"{before}'python': '{python}'{after}")


def pinned_python(**variables):
    return run("python", "-c", f"{IMAGE}; print(image.python_version)", cwd=".", **variables).stdout.strip()


@pytest.mark.slow
@pytest.mark.parametrize(("supported", "pinned"), [(RUNNING, RUNNING), (OTHER, "None")])
def test_a_task_plans_its_image_for_the_submitting_machines_python(supported, pinned):
    Path("gpuflow.toml").write_text(BUILD_FOR.format(supported))
    vendor_under(OTHER)
    assert pinned_python(FLYTE_INTERNAL_EXECUTION_ID="a") == pinned


@pytest.mark.slow
def test_a_copy_from_another_python_still_plans_an_image_that_can_be_built_here():
    Path("gpuflow.toml").write_text(BUILD_FOR.format(OTHER))
    vendor_under(OTHER)
    assert pinned_python() == OTHER


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gpuflow.GpuflowWarning")
def test_without_a_copy_the_pod_tells_the_task_which_python_submitted_it():
    Path("gpuflow.toml").write_text(BUILD_FOR.format(OTHER))
    task = gpu_task(GpuSpec(torch="9.0.0"))(pinned_here)
    assert {"name": "GPUFLOW_SUBMIT_PYTHON", "value": RUNNING} in preview_pod(task)["spec"]["containers"][0]["env"]
    Path("gpuflow.toml").write_text(BUILD_FOR.format(RUNNING))
    assert [pinned_python(), pinned_python(GPUFLOW_SUBMIT_PYTHON=OTHER)] == ["None", RUNNING]


def pinned_here() -> None: ...
