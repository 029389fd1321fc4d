"""What `gpuflow plan --format` prints, given as it is to real pip, uv and micromamba."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpuflow import GpuSpec
from gpuflow.dependencies.requirements import parse_line
from tests.support import skips
from tests.support.index import installed
from tests.testbed import tools

FLAGS = ("T4", "--torch", "2.2.1", "--cuda", "11.8", "--packages", "torchvision", "--packages", "common")
PLANNED = ["common-2.0", "torch-2.2.1+cu118", "torchvision-0.17.1+cu118"]


def python(*arguments):
    subprocess.run([sys.executable, "-m", *arguments], check=True, env={**os.environ, "VIRTUAL_ENV": ""})


def test_an_extra_index_alone_installs_the_wrong_torch(index):
    python("pip", "install", "-q", "--target", "out", "--extra-index-url", f"{index}/whl/cu118", "torch")
    assert installed("out") == ["torch-2.14.0"]


def test_pip_installs_the_planned_build(index, cli):
    Path("requirements.txt").write_text(cli("plan", *FLAGS, "--format", "requirements").stdout)
    python("pip", "install", "-q", "--target", "out", "-r", "requirements.txt")
    assert installed("out") == PLANNED


def test_uv_pip_installs_the_planned_build(index, cli):
    Path("requirements.txt").write_text(cli("plan", *FLAGS, "--format", "requirements").stdout)
    python("uv", "pip", "install", "-q", "--python", sys.executable, "--target", "out", "-r", "requirements.txt")
    assert installed("out") == PLANNED


@pytest.mark.skipif(sys.version_info >= (3, 13), reason=skips.NO_OLD_TORCH)
def test_uv_sync_installs_the_planned_build_and_no_old_copies(index, cli):
    Path("pyproject.toml").write_text(cli("plan", *FLAGS, "--format", "uv").stdout)
    python("uv", "sync", "-q", "--python", sys.executable)
    assert installed(".venv") == PLANNED


@pytest.mark.parametrize("installer", [["pip"], ["uv", "pip"]], ids=["pip", "uv"])
@pytest.mark.parametrize(
    ("user_lines", "flags", "planned"),
    [
        (
            "-r base.txt\n-c pins.txt\ntorchvision\ncommon",
            ["T4", "--driver", "470.199.02"],
            ["common-1.5", *PLANNED[1:]],
        ),
        ("vllm==0.35.0", ["T4"], ["torch-2.14.0+cu130", "vllm-0.35.0"]),
        ("vllm\n-r base.txt", ["T4"], ["torch-2.2.1", "vllm-0.4.1"]),
    ],
    ids=["includes", "pinned", "unpinned"],
)
def test_the_plan_for_a_requirements_file_installs_the_planned_build(installer, user_lines, flags, planned, index, cli):
    for name, text in {"own.txt": user_lines, "base.txt": "torch>=2.2,<2.2.2", "pins.txt": "common<2"}.items():
        Path(name).write_text(text)
    Path("planned.txt").write_text(cli("plan", *flags, "--requirements", "own.txt", "--format", "requirements").stdout)
    options = ["--python", sys.executable] if "uv" in installer else []
    python(*installer, "install", "-q", *options, "--target", "out", "-r", "planned.txt")
    assert installed("out") == planned


def test_uv_gives_a_mac_the_plain_builds(index, cli):
    flags = ("T4", "--torch", "2.14.0", "--packages", "vllm", "--packages", "common")
    Path("pyproject.toml").write_text(cli("plan", *flags, "--format", "uv").stdout)
    python("uv", "sync", "-q", "--python", sys.executable, "--python-platform", "aarch64-apple-darwin")
    assert installed(".venv") == ["common-2.0", "torch-2.14.0"]
    python("uv", "sync", "-q", "--python", sys.executable)
    assert installed(".venv") == ["common-2.0", "torch-2.14.0+cu130", "vllm-0.35.0"]


PROJECT = """
[project]
name = "app"
version = "0"
requires-python = ">=3.10"
dependencies = ["common", "boto3; sys_platform == 'win32'"]
optional-dependencies = {{ old = ["torch==2.14.0"], new = ["torch==2.14.0", "vllm"] }}
[dependency-groups]
dev = ["requests"]
[tool.uv]
conflicts = [[{{ extra = "old" }}, {{ extra = "new" }}]]
index = [
    {{ name = "a", url = "{0}/whl/cu126", explicit = true }},
    {{ name = "b", url = "{0}/whl/cu130", explicit = true }},
]
sources.torch = [{{ index = "a", extra = "old" }}, {{ index = "b", extra = "new" }}]
"""


def hashed_pins(path):
    lines = [line for line in map(parse_line, GpuSpec(requirements=path).requirements.lines) if not line.is_option]
    return {(line.name, line.pinned, *line.hashes) for line in lines if "win32" not in line.marker}


@pytest.mark.parametrize("extra", ["old", "new"])
def test_the_plan_for_a_real_uv_lock_installs_what_uv_sync_does(extra, index, cli):
    Path("pyproject.toml").write_text(PROJECT.format(index))
    python("uv", "sync", "-q", "--python", sys.executable, "--no-dev", "--extra", extra)
    flags = ("--requirements", f"uv.lock[{extra}]", "--format", "requirements")
    Path("planned.txt").write_text(cli("plan", "T4", *flags).stdout)
    python("pip", "install", "-q", "--require-hashes", "--target", "out", "-r", "planned.txt")
    export = ["export", "--frozen", "--no-default-groups", "--no-emit-project", "--extra", extra, "-qo", "exported.txt"]
    python("uv", *export)
    assert hashed_pins("planned.txt") == hashed_pins("exported.txt")
    assert installed("out") == installed(".venv") != []
    on_volta = cli("plan", "V100", *flags)
    assert (on_volta.exit_code, "uv.lock locks torch 2.14.0+cu130" in on_volta.stderr) == (
        (1, True) if extra == "new" else (0, False)
    )


@pytest.mark.parametrize(
    ("flags", "said"), [(["--conda", "numpy"], "only `--format conda`"), (["--image", "a:1"], "nothing to install")]
)
def test_a_format_never_drops_part_of_the_spec(flags, said, cli):
    done = cli("plan", "--format", "requirements", *flags)
    assert (done.exit_code, said in done.stderr) == (1, True)


def solve(file, **variables):
    """The builds that a dry run would link, by name. Empty if it cannot be solved."""
    command = [
        tools.micromamba(),
        "create",
        "--dry-run",
        "--json",
        "-y",
        "-r",
        tools.CACHE / "mamba",
        "-p",
        Path("env").resolve(),
        "-f",
        file,
    ]
    done = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, "CONDA_OVERRIDE_CUDA": "", **variables}
    )
    return (
        {}
        if done.returncode
        else {package["name"]: package["build"] for package in json.loads(done.stdout)["actions"]["LINK"]}
    )


@pytest.mark.conda
def test_a_private_channel_is_the_only_one_searched(cli):
    package = {"name": "tqdm", "version": "1.0", "build": "private", "build_number": 0, "subdir": "noarch"}
    Path("corp/noarch").mkdir(parents=True)
    Path("corp/noarch/repodata.json").write_text(json.dumps({"packages": {"tqdm-1.0-private.tar.bz2": package}}))
    Path("own.yml").write_text(f"channels: [{Path('corp').resolve().as_uri()}, nodefaults]\ndependencies: [tqdm]")
    Path("environment.yml").write_text(cli("plan", "T4", "--conda", "own.yml", "--format", "conda").stdout)
    assert solve("environment.yml") == {"tqdm": "private"}


@pytest.mark.conda
def test_without_gpuflow_a_solve_with_no_gpu_takes_the_cpu_build():
    Path("environment.yml").write_text("channels: [conda-forge]\ndependencies: [pytorch=2.3.1, cuda-version=11.8]")
    assert solve("environment.yml")["pytorch"].startswith("cpu")


@pytest.mark.conda
@pytest.mark.parametrize(
    ("flags", "package", "build"),
    [
        ("--torch 2.3.1 --cuda 11.8", "pytorch", "cuda118"),
        ("--torch 2.5 --cuda 12.6", "pytorch", "cuda12"),
        ("V100 --torch latest --python 3.11", "pytorch", "cuda12"),
        ("--framework jax --cuda 12", "jaxlib", "cuda12"),
    ],
)
def test_a_solve_with_no_gpu_takes_the_cuda_build_or_fails(flags, package, build, cli):
    arguments = ("plan", *flags.split(), "--conda", "numpy")
    Path("environment.yml").write_text(cli(*arguments, "--format", "conda").stdout)
    override = json.loads(cli(*arguments, "--json").stdout)["environment"]["conda_override_cuda"]
    assert solve("environment.yml", CONDA_OVERRIDE_CUDA=override)[package].startswith(build)
    assert solve("environment.yml") == {}
