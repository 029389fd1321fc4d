"""A private package never comes from the public index, which has an unrelated `corp` at equal and higher versions.

These tests run each target's real install command, with real uv or pip.
"""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpuflow import GpuSpec, PlanError, resolve
from gpuflow.exports.formats import FORMATS
from tests.support import skips
from tests.support.index import installed, origin_of
from tests.testbed import tools

PROJECT = """
[project]
name = "app"
version = "0"
requires-python = ">=3.10"
dependencies = ["corp", "common", "torch==2.14.0"]
[tool.uv]
index = [
    {{ name = "corp", url = "{0}/private", explicit = {1} }},
    {{ name = "t", url = "{0}/whl/cu126", explicit = true }},
]
sources = {{ {2} torch = {{ index = "t" }} }}
"""
FLYTEKITS_UV = "uv==0.5.1"  # as in its Dockerfile
TORCH = "torch-2.14.0+cu126"


def shell(command, **options):
    env = {**os.environ, "VIRTUAL_ENV": "", "UV_PYTHON": sys.executable}
    subprocess.run(command, shell=True, check=True, env=env, **options)


def with_flytekit(spec, uv=f"{sys.executable} -m uv", **image_fields):
    flytekit = pytest.importorskip("flytekit", reason=skips.NO_FLYTEKIT)
    from flytekit.image_spec.default_builder import create_docker_context

    from gpuflow_flyte import image_spec

    create_docker_context(image_spec(spec, base=flytekit.ImageSpec(packages=["flytekit"], **image_fields)), Path())
    arguments = re.search(r"uv pip install (.*)", Path("Dockerfile").read_text())[1]
    shell(f"{uv} pip install -q --target out {arguments}")


@pytest.fixture(scope="module", autouse=True)
def _old_uv(request):
    """Installed before `index` hides the real index."""
    if any(item.path == request.path and item.get_closest_marker("wheels") for item in request.session.items):
        tools.wheel_alone(FLYTEKITS_UV)


def with_flytekits_own_uv(spec, **image_fields):
    with_flytekit(spec, tools.wheel_alone(FLYTEKITS_UV) / "bin/uv", **image_fields)


def with_flyte_2(spec, pip_extra_index_url=None):
    import flyte
    from flyte._internal.imagebuild import docker_builder

    from gpuflow_flyte.v2 import GpuEnvironment

    image = flyte.Image.from_debian_base((3, 12)).with_pip_packages("boto3", extra_index_urls=pip_extra_index_url)
    layer = GpuEnvironment(name="gpus", gpu=spec, image=image).image._layers[-1]
    Path("context").mkdir()
    dockerfile = asyncio.run(docker_builder._process_layer(layer, Path("context"), ""))
    if mount := re.search(r"target=requirements.txt,src=(\S+)", dockerfile):
        shutil.copy(Path("context", mount[1]), "context/requirements.txt")
    arguments = re.search(r"uv pip install (.*)", dockerfile)[1]
    shell(f"{sys.executable} -m uv pip install -q --target ../out {arguments}", cwd="context")


def with_uv_format(spec):
    Path("out").mkdir()
    Path("out/pyproject.toml").write_text(FORMATS["uv"](resolve(spec).environment))
    shell(f"{sys.executable} -m uv sync -q", cwd="out")


def with_pip(spec):
    Path("planned.txt").write_text(FORMATS["requirements"](resolve(spec).environment))
    shell(f"{sys.executable} -m pip install -q --target out -r planned.txt")


BUILDERS = [with_flytekit, pytest.param(with_flytekits_own_uv, marks=pytest.mark.wheels), with_flyte_2]


def assert_right_sources(common="simple"):
    assert (origin_of("corp", "out"), origin_of("common", "out")) == ("private", common)
    assert TORCH in installed("out")


def write_project(index, is_explicit=True):
    source = 'corp = { index = "corp" },' if is_explicit else ""
    Path("pyproject.toml").write_text(PROJECT.format(index, str(is_explicit).lower(), source))


def write_lock(index):
    write_project(index)
    shell(f"{sys.executable} -m uv lock -q")


@pytest.mark.parametrize("install", BUILDERS)
def test_an_images_own_extra_index(install, index):
    spec = GpuSpec("T4", torch="2.14.0", cuda="12.6", packages=["corp", "common"])
    install(spec, pip_extra_index_url=[f"{index}/private"])
    assert_right_sources(common="private")


@pytest.mark.parametrize("install", [*BUILDERS, with_uv_format])
def test_an_extra_index_in_a_requirements_file(install, index):
    Path("own.txt").write_text(f"--extra-index-url {index}/private\ncorp\ncommon\ntorch==2.14.0+cu126")
    install(GpuSpec("T4", requirements="own.txt"))
    assert_right_sources(common="private")


@pytest.mark.parametrize("install", [*BUILDERS, with_uv_format, with_pip])
def test_a_lock_keeps_each_source(install, index):
    write_lock(index)
    install(GpuSpec("T4", requirements="uv.lock"))
    assert_right_sources()


@pytest.mark.parametrize("install", [*BUILDERS, with_pip])
def test_a_lock_keeps_its_hashes(install, index):
    write_lock(index)
    lock = Path("uv.lock").read_text()
    Path("uv.lock").write_text(re.sub(r'(/corp-1.0[^"]*", hash = "sha256:)\w{8}', r"\g<1>00000000", lock))
    with pytest.raises(subprocess.CalledProcessError):
        install(GpuSpec("T4", requirements="uv.lock"))


@pytest.mark.parametrize("install", [with_flytekit, with_flyte_2, with_pip])
@pytest.mark.parametrize("file", ["pyproject.toml", "uv.lock"])
def test_a_source_that_no_hash_secures_is_refused(file, install, index):
    write_lock(index)
    Path("uv.lock").write_text(re.sub(r', hash = "\S+"', "", Path("uv.lock").read_text()))
    with pytest.raises(PlanError, match=r"cannot restrict `corp` to its index \S+/private, .*uv"):
        install(GpuSpec("T4", requirements=file))


def test_the_uv_format_keeps_an_explicit_index_by_its_name(index):
    write_project(index)
    with_uv_format(GpuSpec("T4", requirements="pyproject.toml"))
    assert_right_sources()
    assert 'corp = {index = "corp"}' in Path("out/pyproject.toml").read_text()


@pytest.mark.parametrize("install", [*BUILDERS, with_uv_format])
def test_a_projects_order_of_indexes_holds_with_uv(install, index):
    write_project(index, is_explicit=False)
    install(GpuSpec("T4", requirements="pyproject.toml"))
    assert_right_sources(common="private")


@pytest.mark.parametrize("name", ["requirements", "conda"])
def test_a_projects_order_of_indexes_is_refused_for_pip(name, index, cli):
    write_project(index, is_explicit=False)
    done = cli("plan", "T4", "--requirements", "pyproject.toml", "--format", name)
    assert (done.exit_code, done.stdout) == (1, "")
    assert "cannot keep uv's order of indexes" in done.stderr


@pytest.mark.parametrize("install", [*BUILDERS, with_uv_format, with_pip])
@pytest.mark.parametrize(
    ("fields", "planned"),
    [
        ({"request": "MI300X", "torch": "2.6.0+rocm6.1"}, {"torch-2.6.0+rocm6.1", "pytorch_triton_rocm-3.2.0"}),
        ({"torch": "2.2.1", "cuda": "11.8", "packages": ["timm"]}, {"torch-2.2.1+cu118", "torchvision-0.17.1+cu118"}),
    ],
    ids=["rocm", "timm"],
)
def test_what_goes_with_torch_comes_from_its_index_unlisted(fields, planned, install, index):
    if install is with_uv_format and sys.version_info >= (3, 13):
        pytest.skip(skips.NO_OLD_TORCH)
    install(GpuSpec(**{**fields, "packages": [*fields.get("packages", ()), "common"]}))
    assert set(installed("out")) >= {*planned, "common-2.0"}
