"""Steps in real isolated environments, with Python from conda-forge and wheels from a loopback index."""

import json
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.metaflow import env_of, write_flow, write_plain_flow
from tests.support.summaries import summaries
from tests.testbed import tools

pytestmark = pytest.mark.conda

EXAMPLES = Path(__file__).parents[2] / "examples"
BODY = """\
import importlib.util, sys, torch
assert not importlib.util.find_spec("pydantic")
print("got", torch.__version__, "in", sys.prefix)"""
PROJECT = """
project.dependencies = ["corp"]
tool.uv.index = [{{ name = "corp", url = "{}/private", explicit = true }}]
tool.uv.sources.corp.index = "corp"
"""
# Metaflow sends pip's answers through its own patcher only when the submitting machine is not Linux.
AS_A_MAC = """\
import platform, metaflow.plugins.pypi.pip as pip
platform.machine = lambda: "arm64"
pip.conda_platform = lambda: "osx-arm64"
"""


@pytest.fixture(autouse=True)
def _micromamba(flows, index, tmp_path):
    # From 2.9 on, micromamba lists packages in a form that Metaflow's @pypi cannot read.
    program = tools.conda_environment("micromamba-2.0", "micromamba=2.0.8") / "bin/micromamba"
    flows.env.update(
        METAFLOW_PATH_TO_MICROMAMBA=str(program),
        MAMBA_ROOT_PREFIX=str(tmp_path / "mamba"),
        CONDA_PKGS_DIRS=str(tools.CACHE / "mamba/pkgs"),
        CONDA_CHANNELS="conda-forge",
    )
    # Metaflow reads the index from `pip config`, and starts pip in a mode that ignores the variables.
    config = tmp_path / "pip.conf"
    config.write_text(f"[global]\nindex-url = {index}/simple\n")
    flows.env["PIP_CONFIG_FILE"] = str(config)


def version_and_prefix(done):
    assert done.returncode == 0, done.output
    return re.search(r"got (\S+) in (\S+)", done.stdout).groups()


def manifest():
    """The URLs of the wheels that Metaflow has resolved, for any environment."""
    return re.findall(r"[^/\"]+\.whl", next(Path(".metaflow").rglob("conda.manifest")).read_text().replace("%2B", "+"))


def test_the_step_gets_the_planned_build_and_a_new_environment_when_cuda_changes(flows):
    seen = []
    for cuda in ("11.8", "12.1"):
        write_flow('@pypi(packages={"common": ""})', f'@gpu(GpuSpec(torch="2.2.1", cuda="{cuda}"))', body=BODY)
        seen.append(version_and_prefix(flows.command("--environment=pypi", "run")))
    assert [version for version, _ in seen] == ["2.2.1+cu118", "2.2.1+cu121"]
    assert len({prefix for _, prefix in seen} | {sys.prefix}) == 3
    assert "common-1.0-py3-none-any.whl" not in manifest()


def test_a_step_gets_its_requirements_file(flows, index):
    lines = [f"--find-links {index}/simple/vllm/", "vllm==0.4.1", "common==2.0; os_name == 'posix'", "-e ."]
    Path("requirements.txt").write_text("\n".join(lines))
    body = f"import common, vllm\n{BODY}"
    write_flow('@gpu(GpuSpec(requirements="requirements.txt"))', body=body)
    done = flows.command("--environment=pypi", "run")
    assert (version_and_prefix(done)[0], "cannot install the local path `-e .`" in done.stderr) == ("2.2.1+cu121", True)


def test_case_1_with_pypi_base_and_with_kubernetes(flows, api):
    Path("flow.py").write_text((EXAMPLES / "case1_metaflow.py").read_text())
    done = flows.command("--environment=pypi", "--datastore=s3", "run", "--with", "kubernetes")
    assert api.submitted, done.output
    spec = api.submitted[0]["spec"]["template"]["spec"]
    assert (
        spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"],
        spec["volumes"][0]["emptyDir"]["sizeLimit"],
    ) == ("1", "6000Mi")
    assert environment_in(spec["containers"][0])["torch"] == "2.2.1+cu118"


def environment_in(container):
    """The wheels of the environment that a pod is told to build."""
    identifier = re.search(r"bootstrap \W*\w+\W* (\w{15})", " ".join(container["command"]))[1]
    resolved = json.loads(next(Path(".metaflow").rglob("conda.manifest")).read_text())[identifier]["linux-64"]
    return dict(wheel["url"].replace("%2B", "+").rpartition("/")[2].split("-")[:2] for wheel in resolved["pypi"])


def test_from_a_mac_a_remote_step_gets_the_planned_build_and_a_local_step_gets_the_default(flows):
    write_flow(
        '@gpu(GpuSpec(torch="2.2.1", cuda="11.8"))',
        flow_decorators='@pypi_base(packages={"torch": "2.9.0"})',
        body=BODY,
    )
    Path("flow.py").write_text(AS_A_MAC + Path("flow.py").read_text())
    templates = flows.argo("--environment=pypi")
    assert [environment_in(templates[step]["container"])["torch"] for step in ("train", "end")] == [
        "2.2.1+cu118",
        "2.9.0",
    ]
    assert "GPUFLOW" not in "".join(env_of(templates["end"]["container"]))
    assert version_and_prefix(flows.command("--environment=pypi", "run"))[0] == "2.2.1"


SOLVE = """
from metaflow.plugins.pypi.conda_environment import CondaEnvironment
def solve_only(self, echo, only_steps=None):
    step = next(step for step in self.flow if step.name == "train")
    wanted = self.get_environment(step)["conda"]
    print(*(pkg["url"] for pkg in self.solvers["conda"].solve("x", wanted["packages"], wanted["python"], "linux-64")))
    raise SystemExit(0)
CondaEnvironment.init_environment = solve_only  # the download would be several gigabytes
"""


def test_with_conda_base_metaflows_solver_picks_the_cuda_build(flows):
    write_flow(
        '@gpu(GpuSpec(torch="2.3.1", cuda="11.8", conda={"numpy": "1.26", "tqdm": ""}))',
        flow_decorators='@conda_base(python="3.11.9")',
    )
    Path("flow.py").write_text(SOLVE + Path("flow.py").read_text())
    done = flows.compile("--environment=conda")
    assert all(
        part in done.stdout for part in ("/pytorch-2.3.1-cuda118", "/numpy-1.26.", "/tqdm-", "/python-3.11.9")
    ), done.output


@pytest.mark.parametrize(
    ("decorators", "message"),
    [
        (['@pypi(packages={"torch": "2.1.0"})', '@gpu(GpuSpec(torch="2.2.1"))'], "`2.1.0`.*`2.2.1.cu121`"),
        (['@pypi(packages={"torch": ">=2.7"})', '@gpu(GpuSpec(torch="2.2.1"))'], "`>=2.7`.*`2.2.1.cu121`"),
        (['@conda(packages={"tqdm": ">=4"})', '@gpu(GpuSpec(torch="2.2.1"))'], "GpuSpec.conda="),
        (['@pypi(python="3.13.0")', '@gpu(GpuSpec(torch="2.2.1"))'], "`3.13.0`.*3.12"),
        (['@gpu(GpuSpec(conda=["numpy"], packages=["rich"]))'], "cannot mix"),
    ],
)
def test_a_conflict_gives_one_message_without_a_traceback(decorators, message, flows):
    write_flow(*decorators)
    done = flows.command("--environment=pypi", "run")
    assert (done.returncode, bool(re.search(message, done.output)), "Traceback" in done.output) == (1, True, False), (
        done.output
    )


def test_a_package_source_that_metaflow_cannot_honour_is_refused(flows, index):
    files = {
        "hashed.txt": (f"corp==1.0 --hash=sha256:{'a' * 64}", "cannot verify the lock's hashes.*--environment=uv"),
        "variable.txt": ("--extra-index-url https://${TOKEN}@a.invalid/simple\ncorp", "does not expand the variable"),
        "password.txt": ("--extra-index-url https://me:hunter2@a.invalid/simple\ncorp", "has a password"),
        "pyproject.toml": (PROJECT.format(index), "cannot restrict `corp`.*--environment=uv"),
    }
    for name, (text, message) in files.items():
        Path(name).write_text(text)
        write_flow(f"@gpu(GpuSpec(requirements={name!r}))")
        done = flows.command("--environment=pypi", "run")
        assert done.returncode == 1
        assert re.search(message, " ".join(done.output.split())), done.output
        assert "hunter2" not in done.output


def test_a_steps_channels_must_match_the_channels_of_the_run(flows):
    write_flow('@gpu(GpuSpec(conda=["tqdm"], conda_channels=["conda-forge", "nodefaults"]))')
    Path("flow.py").write_text(SOLVE + Path("flow.py").read_text())
    refused = flows.compile("--environment=conda")
    assert "export CONDA_CHANNELS=conda-forge,nodefaults" in refused.output
    assert "/tqdm-" in flows.compile("--environment=conda", CONDA_CHANNELS="conda-forge,nodefaults").stdout


def test_the_netflix_extension_gets_the_planned_build(flows):
    if not find_spec("metaflow_extensions"):
        pytest.skip("the extension is not installed; `nox -s conda` adds it for a second run")
    write_flow('@gpu(GpuSpec(torch="2.2.1", cuda="11.8", python="3.11"))', body=BODY)
    done = flows.command(
        "--environment=conda",
        "run",
        METAFLOW_DATASTORE_SYSROOT_LOCAL=Path.cwd(),
        METAFLOW_CONDA_DEPENDENCY_RESOLVER="micromamba",
    )
    assert version_and_prefix(done)[0] == "2.2.1+cu118"


WANTED_PLATFORMS = """
from metaflow.plugins.pypi.conda_environment import CondaEnvironment
def show_only(self, echo, only_steps=None):
    print(*self.get_environment(next(step for step in self.flow if step.name == "train"))["conda"]["platforms"])
    raise SystemExit(0)
CondaEnvironment.init_environment = show_only
"""


def test_a_step_for_arm_nodes_is_resolved_for_arm(flows):
    write_flow('@gpu(GpuSpec("GH200", conda=["numpy"]), on="kubernetes")')
    Path("flow.py").write_text(WANTED_PLATFORMS + Path("flow.py").read_text())
    done = flows.compile("--environment=conda")
    assert done.stdout.splitlines()[-1] == "linux-aarch64", done.output


def test_observing_keeps_the_environment_and_runs_in_an_older_python(flows, machine):
    write_plain_flow("@conda(python='3.9')", "@resources(gpu=1)", body="import sys; print('got 3.9 in', sys.prefix)")
    plain = flows.command("--environment=conda", "run")
    observed = flows.command("--environment=conda", "run", "--with", "gpuflow", **machine.driver().env)
    assert version_and_prefix(observed) == version_and_prefix(plain)
    assert [line["gpus"] for line in summaries(observed.output)] == ["1"], observed.output
