"""Registers a task in each supported way, then runs its real command in a Python that has only flytekit."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from flyteidl.admin.task_pb2 import TaskSpec
from flyteidl.core.dynamic_job_pb2 import DynamicJobSpec
from flyteidl.core.literals_pb2 import LiteralMap
from flytekit.tools import fast_registration
from google.protobuf.json_format import MessageToDict

from gpuflow import PlanError
from gpuflow_flyte import gpu_task
from tests.support.flyte import container_of, pod_of, serialize
from tests.support.flyte_admin import result_in, run_task, serve_admin
from tests.support.interpreters import python_with
from tests.support.machine import SOURCE_ROOT, T4
from tests.support.marks import slow_except
from tests.testbed import tools

IMAGE = "example.invalid/app:1"
SITE = '[sites.lab]\npreset = "k3s"\nlabels = "gfd"\naliases = {large = "T4:2"}\n'
WORKFLOWS = """
from pathlib import Path
from flytekit import dynamic, task
from gpuflow import GpuSpec, resolve
from gpuflow_flyte import gpu_task, gpu_variant

HERE = Path(__file__).parent
SPEC = GpuSpec(conda=HERE / "environment.yml", requirements=HERE / "requirements.txt")
assert resolve(SPEC, "generic").environment.torch == "2.6.0+cu124"

@gpu_task("@large")
def train() -> str:
    return "trained with " + ",".join(SPEC.conda)

@task
def report() -> str:
    return "reported"

@dynamic
def choose(gpus: int) -> str:
    return gpu_variant(train, f"x{gpus}", gpus)()
"""
FILES = """
from pathlib import Path
from gpuflow import GpuSpec, SpecError
from gpuflow_flyte import gpu_task

HERE = Path(__file__).parent
GpuSpec(requirements={read!r})

def lines_of(path):
    try:
        return GpuSpec(requirements=path).requirements.lines[0]
    except SpecError as error:
        return "refused" if str(path) in str(error) else "unnamed"

@gpu_task(0)
def look() -> str:
    same = [{read!r}, HERE / "train/requirements.txt", Path({read!r}).resolve()]
    return " ".join(map(lines_of, [*same, {other!r}, HERE / "serve/requirements.txt", HERE / "requirements.txt"]))
"""
REMOTE = """
import os
from flytekit.configuration import Config, ImageConfig
from flytekit.remote import FlyteRemote
images = ImageConfig.auto(img_name="example.invalid/app:1")
remote = FlyteRemote(Config.auto(), "p", "d", interactive_mode_enabled={notebook})
"""
REGISTER_SCRIPT = REMOTE.format(notebook=False) + "remote.register_script(train, images, source_path=os.getcwd())"


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    python = python_with(tmp_path_factory.mktemp("image"), "flytekit")
    assert subprocess.run([python, "-c", "import gpuflow"], capture_output=True).returncode
    return python


@pytest.fixture
def admin(tmp_path, monkeypatch):
    Path("app").mkdir()
    # These files are next to the module, so a search upwards from the working directory would not find them.
    files = {
        "__init__.py": "",
        "workflows.py": WORKFLOWS,
        "gpuflow.toml": SITE,
        "environment.yml": "dependencies: [numpy]",
        "requirements.txt": "vllm==0.8.5",
    }
    for name, text in files.items():
        Path("app", name).write_text(text)
    (tmp_path / "bucket").mkdir()
    with serve_admin(tmp_path / "bucket") as (running, config):
        monkeypatch.setenv("FLYTECTL_CONFIG", str(config))
        yield running


def run(*command, succeeds=True, **variables):
    env = {**os.environ, "FLYTE_SDK_RICH_TRACEBACKS": "0", "PYTHONDONTWRITEBYTECODE": "1", **variables}
    done = subprocess.run(
        [Path(sys.executable).with_name(command[0]), *command[1:]], env=env, capture_output=True, text=True
    )
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return " ".join((done.stdout + done.stderr).split())


def register(*flags, **options):
    return run("pyflyte", "register", "--image", IMAGE, *flags, "app", **options)


WAYS = {
    "register": register,
    "register --copy auto": lambda: register("--copy", "auto"),
    "run --remote": lambda: run("pyflyte", "run", "--remote", "--image", IMAGE, "app/workflows.py", "train"),
    "run --copy all": lambda: run(
        "pyflyte", "run", "--remote", "--copy", "all", "--image", IMAGE, "app/workflows.py", "train"
    ),
    "FlyteRemote": lambda: run("python", "-c", f"from app.workflows import train\n{REGISTER_SCRIPT}"),
}


@pytest.mark.parametrize("way", slow_except(WAYS, "register"))
def test_the_archive_carries_gpuflow_and_the_tree_stays_as_it_is(way, admin, bare_python, machine):
    before = sorted(Path().rglob("*"))
    assert "GpuflowWarning" not in WAYS[way]()
    assert sorted(Path().rglob("*")) == before
    train = admin.tasks["app.workflows.train"]
    assert (pod_of(train)["runtimeClassName"], container_of(train)["resources"]["limits"]) == (
        "nvidia",
        {"nvidia.com/gpu": "2", "gpu": "2"},
    )
    assert result_in(run_task(train, bare_python, machine.driver(T4, T4))) == "trained with numpy"


@pytest.mark.slow
def test_package_fast(admin, bare_python, machine, tmp_path):
    run("pyflyte", "--pkgs", "app", "package", "--fast", "--image", IMAGE, "--output", tmp_path / "package.tgz")
    with tarfile.open(tmp_path / "package.tgz") as package:
        contents = {member.name: package.extractfile(member).read() for member in package}
    name = next(name for name in contents if name.startswith("fast"))
    (tmp_path / name).write_bytes(contents[name])
    train = next(TaskSpec.FromString(content) for name, content in contents.items() if name.endswith("train_1.pb"))
    outputs = run_task(MessageToDict(train.template), bare_python, machine.driver(T4, T4), archive=tmp_path / name)
    assert result_in(outputs) == "trained with numpy"


@pytest.mark.slow
def test_a_cpu_task_runs_and_a_dynamic_workflow_chooses_the_gpus_at_run_time(admin, bare_python, machine):
    register("--copy", "auto")
    assert result_in(run_task(admin.tasks["app.workflows.report"], bare_python, machine)) == "reported"
    inputs = LiteralMap(literals={"gpus": {"scalar": {"primitive": {"integer": 3}}}})
    outputs = run_task(admin.tasks["app.workflows.choose"], bare_python, machine, inputs)
    (child,) = map(MessageToDict, DynamicJobSpec.FromString((outputs / "futures.pb").read_bytes()).tasks)
    assert (pod_of(child)["runtimeClassName"], container_of(child)["resources"]["limits"]) == (
        "nvidia",
        {"nvidia.com/gpu": "3", "gpu": "3"},
    )
    assert result_in(run_task(child, bare_python, machine.driver(T4, T4, T4))) == "trained with numpy"


@pytest.mark.slow
@pytest.mark.parametrize("cwd", [".", "app/train"])
def test_a_task_gets_the_file_that_it_names_or_fails(cwd, admin, bare_python, machine, monkeypatch):
    for name in ("train", "serve"):
        Path("app", name).mkdir()
        Path("app", name, "requirements.txt").write_text(f"for-{name}")
    read = os.path.relpath("app/train/requirements.txt", cwd)
    Path("app/workflows.py").write_text(
        FILES.format(read=read, other=read.replace("requirements", "../serve/requirements"))
    )
    monkeypatch.chdir(cwd)
    run("pyflyte", "register", "--image", IMAGE, os.path.relpath("app", cwd))
    found = result_in(run_task(admin.tasks["app.workflows.look"], bare_python, machine)).split()
    assert found == ["for-train"] * 3 + ["refused"] * 3


@pytest.mark.slow
def test_the_version_changes_with_the_site_and_with_gpuflow_and_not_otherwise(admin, tmp_path):
    def version(**variables):
        register("--copy", "auto", **variables)
        return admin.tasks["app.workflows.train"]["id"]["version"]

    first = version()
    subprocess.run(["cp", "-r", SOURCE_ROOT / "gpuflow", SOURCE_ROOT / "gpuflow_flyte", tmp_path], check=True)
    assert version(PYTHONPATH=str(tmp_path)) == first
    with (tmp_path / "gpuflow/plan.py").open("a") as module:
        module.write("# another release\n")
    upgraded = version(PYTHONPATH=str(tmp_path))
    Path("app/gpuflow.toml").write_text(SITE + 'runtime_class = "cdi"')
    assert len({first, upgraded, version()}) == 3


@pytest.mark.slow
def test_a_task_in_main_loads(admin, bare_python, machine):
    source = WORKFLOWS.replace("HERE / ", 'HERE / "app" / ').replace("@large", "T4")
    Path("script.py").write_text(f"{source}\nif __name__ == '__main__':\n    exec({REGISTER_SCRIPT!r})")
    run("python", "script.py")
    assert result_in(run_task(admin.tasks["script.train"], bare_python, machine.driver())) == "trained with numpy"


@pytest.mark.slow
def test_without_an_archive_registering_fails_with_the_way_out(admin):
    assert "will not be in its container" in register("--copy", "none", "--version", "1", succeeds=False)
    Path("app/workflows.py").write_text("from gpuflow_flyte import gpu_task\n@gpu_task(1)\ndef train() -> None: ...")
    stock = run("pyflyte", "register", "--copy", "none", "--version", "1", "app", succeeds=False)
    assert ("would lack gpuflow" in stock, "`--copy auto`" in stock, admin.tasks) == (True, True, {})


@pytest.mark.slow
def test_a_notebooks_task_needs_gpuflow_in_its_image(admin, machine):
    cell = (
        "from gpuflow_flyte import gpu_task\n@gpu_task(1, container_image={})\ndef train() -> str: return 'trained'\n"
    )
    cell += REMOTE.format(notebook=True) + "remote.execute(train, {{}})"
    Path("cell.py").write_text(cell.format(None))
    assert "a notebook has no code archive" in run("python", "cell.py", succeeds=False)
    Path("cell.py").write_text(cell.format(repr(IMAGE)))
    assert "cannot tell whether it is there" in run("python", "cell.py")
    (train,) = admin.tasks.values()
    assert result_in(run_task(train, sys.executable, machine.driver())) == "trained"


def train() -> None: ...


def test_a_flytekit_that_would_not_call_the_wrappers_is_refused(monkeypatch):
    monkeypatch.setattr(fast_registration, "fast_package", lambda *_: None)
    with pytest.raises(PlanError, match="does not call `compress_tarball`"):
        serialize(gpu_task(1)(train), fast=True)


ELASTIC = """
import os
from flytekitplugins.kfpytorch import Elastic
from gpuflow_flyte import gpu_task, gpu_variant

@gpu_task(1, task_config=Elastic(nproc_per_node=1))
def train() -> str:
    return os.environ["WORLD_SIZE"]

large = gpu_variant(train, "large", 2, task_config=Elastic(nproc_per_node=2))

if __name__ == "__main__":
    print("world size", train())
"""


@pytest.mark.wheels  # Elastic needs torch
def test_elastic_runs_on_a_laptop_and_a_variant_runs_as_itself(admin, machine):
    Path("app/workflows.py").write_text(ELASTIC)
    local = machine.set(PYTHONPATH=tools.torch_cpu(), HOME=machine.root).run(sys.executable, "app/workflows.py")
    assert (local.stdout.strip().endswith("world size 1"), local.stderr.count("gpuflow: ")) == (True, 1), local.stderr
    register(PYTHONPATH=str(tools.torch_cpu()))
    assert result_in(run_task(admin.tasks["app.workflows.train.large"], sys.executable, machine.driver(T4, T4))) == "2"
