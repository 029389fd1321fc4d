"""Installs a torch that is unpinned, only implied, or already correct, with real uv and pip."""

import itertools
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from gpuflow import GpuSpec, Site, resolve
from gpuflow.catalog import builds, models_named
from gpuflow.plan.environment.torch_builds import runs_on
from gpuflow.plan.hardware import find_hardware
from tests.support.index import installed

A100 = ("A100", "--driver", "550.54.15")
CASES = {
    "open": (A100, "torch", ["torch-2.14.1+cu126"]),
    "beside a package that needs 2.8": (A100, "torch\nspeech", ["speech-1.0", "torch-2.8.0+cu126"]),
    "beside one that needs a torch from PyPI": (A100, "torch\nlegacy", ["legacy-1.0", "torch-2.4.1"]),
    "implied": (A100, "peft", ["peft-1.0", "torch-2.14.1+cu126"]),
    "implied on a V100": (["V100"], "peft\nspeech", ["peft-1.0", "speech-1.0", "torch-2.8.0+cu126"]),
    "implied, and the newest runs": (("A100", "--driver", "580"), "peft", ["peft-1.0", "torch-2.16.0"]),
    "a companion": (A100, "torchvision>=0.22", ["torch-2.14.1+cu126", "torchvision-0.29.1+cu126"]),
    "an implied companion": (A100, "timm", ["timm-1.0", "torch-2.14.1+cu126", "torchvision-0.29.1+cu126"]),
    "a pin that is right": (A100, "torch==2.4.1", ["torch-2.4.1"]),
    "a pin that is not": (A100, "torch==2.14.1", ["torch-2.14.1+cu126"]),
    "past the table": (("H100", "--torch", "latest"), "vllm==0.36.0", ["torch-2.14.1", "vllm-0.36.0"]),
}


def plan(cli, flags, lines, format_name):
    Path("own.txt").write_text(lines)
    done = cli("plan", *flags, "--requirements", "own.txt", "--format", format_name)
    assert done.exit_code == 0, done.output
    return done.stdout


def run(*arguments):
    subprocess.run([sys.executable, "-m", *arguments], check=True)


@pytest.mark.parametrize("installer", ["uv", pytest.param("pip", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("flags", "lines", "expected"), CASES.values(), ids=CASES)
def test_the_installer_takes_a_build_that_runs(installer, flags, lines, expected, recent_index, cli):
    Path("planned.txt").write_text(plan(cli, flags, lines, "requirements"))
    command = ["uv", "pip", "install", "--python", sys.executable] if installer == "uv" else ["pip", "install"]
    run(*command, "-q", "--target", "out", "-r", "planned.txt")
    assert installed("out") == expected


@pytest.mark.parametrize("case", ["beside a package that needs 2.8", "an implied companion"])
def test_a_uv_project_does_too(case, recent_index, cli, monkeypatch):
    flags, lines, expected = CASES[case]
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    Path("pyproject.toml").write_text(plan(cli, flags, lines, "uv"))
    run("uv", "sync", "-q", "--python", sys.executable)
    assert installed(".venv") == expected


@pytest.mark.parametrize("lines", ["torch==2.4.1", "torch==2.4.1\ntorchvision==0.19.1\nnumpy", "torch<2.9"])
def test_a_file_whose_default_build_is_right_comes_back_as_it_is(lines, cli):
    assert plan(cli, A100, lines, "requirements") == f"{lines}\n"


def test_latest_is_a_pin_unless_other_packages_may_need_another():
    alone, with_others = (
        resolve(GpuSpec("V100", torch="latest", packages=packages)).environment for packages in ([], ["speech"])
    )
    assert alone.requirements() == ["torch==2.14.1+cu126"]
    assert with_others.requirements() == ["torch>=1.13.0,<=2.14.1", "speech"]


def test_a_torch_beside_jax_has_its_cuda_and_leaves_jax_its_extra():
    environment = resolve(GpuSpec("A100", packages=["jax", "torchvision>=0.22"]), Site(driver="550")).environment
    assert environment.requirements() == ["torch>=2.7.0,<=2.14.1", "torchvision>=0.22,<=0.29.1", "jax[cuda12]"]


@pytest.mark.parametrize(
    "line", ["transformers[torch]", "ray[data, torch]", "Accelerate>=1", "peft; os_name == 'posix'"]
)
def test_what_implies_torch(line):
    assert "torch" in resolve(GpuSpec("V100", packages=[line])).environment.packages


@pytest.mark.parametrize(
    "fields",
    [
        {"packages": ["transformers", "torch-geometric"]},
        {"packages": ["peft; sys_platform == 'darwin'"]},
        {"packages": ["peft"], "count": 0},
        {"packages": ["peft"], "image": "nvcr.io/nvidia/pytorch:24.01-py3"},
        {"packages": ["peft"], "conda": ["pytorch=2.5"]},
        {"requirements": {"lines": ["--extra-index-url https://download.pytorch.org/whl/cu118", "peft"]}},
    ],
    ids=str,
)
def test_no_torch_is_added_where_the_user_has_none_or_has_chosen_it(fields):
    assert "torch" not in resolve(GpuSpec(models="V100", **fields)).environment.packages


def test_every_version_in_a_range_gets_a_build_that_runs():
    ranges = 0
    for model, driver in itertools.product(
        ["K80", "P100", "V100", "T4", "H100", "B200", "MI300X"], [None, "470", "550", "570"]
    ):
        spec, site = GpuSpec(model, packages=["peft"]), Site(driver=driver)
        environment = resolve(spec, site).environment
        if not environment.packages.get("torch", "").startswith(">"):
            continue
        ranges += 1
        index, cuda = environment.index_url.rpartition("/")[2], find_hardware(spec, site).driver_cuda
        for version in SpecifierSet(environment.packages["torch"]).filter({build.torch for build in builds("x86_64")}):
            offered = [build for build in builds("x86_64") if build.torch == version]
            taken = next((build for build in offered if build.index == index and not build.doubt), None)
            taken = taken or next(build for build in offered if build.is_default)
            assert taken.backend == ("rocm" if model == "MI300X" else "cuda")
            assert runs_on(taken, models_named(model)[0], cuda) is not False
            assert not cuda or taken.toolkit[0] <= cuda[0]
    assert ranges > 15


def test_a_range_does_not_widen_the_pythons_of_a_project(cli):
    assert 'requires-python = ">=3.10,' in plan(cli, A100, "torch", "uv")
    assert '"python=3.10"' in plan(cli, A100, "torch", "conda")


def test_a_constraint_on_an_implied_torch_counts(cli):
    Path("pins.txt").write_text("torch==2.14.1")
    assert "torch==2.14.1+cu126" in plan(cli, A100, "-c pins.txt\npeft", "requirements")
