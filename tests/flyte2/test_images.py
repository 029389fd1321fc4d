"""Tests images through the commands in the Dockerfile that the SDK's builder writes."""

import asyncio
import functools
import os
import re
import subprocess
import sys
from pathlib import Path

import flyte
import pytest
from flyte._internal.imagebuild import docker_builder

from gpuflow import ConflictError, GpuflowWarning, GpuSpec, PlanError, Site
from gpuflow_flyte.v2 import GpuEnvironment, preview_pod

BASE = flyte.Image.from_debian_base((3, 12))


async def train() -> int:
    return 1


def image_of(spec, **keywords):
    return GpuEnvironment(name="gpus", gpu=spec, **keywords).image


def installs(image):
    """The arguments of each `uv pip install`, as shell text."""

    async def dockerfile():
        text = ""
        for layer in image._layers:
            text = await docker_builder._process_layer(layer, Path("context"), text)
        return text

    Path("context").mkdir(exist_ok=True)
    return re.findall(r"uv pip install --python \$UV_PYTHON (.*)", asyncio.run(dockerfile()))


@pytest.mark.parametrize(
    ("layers", "torch"),
    [
        ([["torch", "speech"]], "2.8.0+cu126"),
        ([["torch"], ["speech"]], "2.8.0+cu126"),
        ([["torch", "common<2"], ["common>=2"]], "2.14.1+cu126"),
        ([["peft"]], "2.14.1+cu126"),
        ([["torch<2.15"]], "2.14.1+cu126"),
    ],
    ids=str,
)
def test_an_open_torch_is_solved_together_with_the_packages_of_the_users_layers(layers, torch, recent_index):
    user_image = functools.reduce(lambda image, lines: image.with_pip_packages(*lines), layers, BASE)
    with pytest.warns(GpuflowWarning, match="packages-changed"):
        image = image_of("V100", image=user_image)
    for arguments in installs(image):
        command = f"{sys.executable} -m uv pip install -q --python {sys.executable} --target out {arguments}"
        subprocess.run(command, shell=True, check=True, env={**os.environ, "VIRTUAL_ENV": ""})
    assert [path.stem for path in Path("out").glob("torch-*.dist-info")] == [f"torch-{torch}"]


def test_the_planned_build_is_what_real_uv_leaves_after_the_users_layers(index):
    user_image = BASE.with_pip_packages("torchvision", "torch").with_pip_packages("common")
    image = image_of(GpuSpec("T4", torch="2.2.1", cuda="11.8", packages=["torchvision"]), image=user_image)
    for arguments in installs(image):
        command = f"{sys.executable} -m uv pip install -q --python {sys.executable} --target out {arguments}"
        subprocess.run(command, shell=True, check=True, env={**os.environ, "VIRTUAL_ENV": ""})
    found = sorted(path.stem for path in Path("out").glob("*.dist-info"))
    assert found == ["common-2.0", "torch-2.2.1+cu118", "torchvision-0.17.1+cu118"]
    assert len(user_image._layers) == 2


def test_it_is_built_for_the_planned_platform_alone_and_for_a_python_that_has_the_build():
    x86, arm = (image_of(GpuSpec(gpu, torch="2.10.0", cuda="12.8")) for gpu in ("A100", "GH200"))
    assert (x86.platform, arm.platform, x86.uri != arm.uri) == (("linux/amd64",), ("linux/arm64",), True)
    assert image_of(GpuSpec(torch="2.0.1")).python_version <= (3, 11)
    assert image_of(GpuSpec(torch="2.6.0"), site=Site(image_registry="a.invalid/team")).registry == "a.invalid/team"


def test_a_clone_plans_its_image_anew():
    first = GpuEnvironment(name="a", gpu=GpuSpec("A100", torch="2.7.1"))
    assert first.clone_with("b").image == first.image
    (arguments,) = installs(first.clone_with("c", gpu="B200").image)
    assert arguments.endswith("torch==2.7.1+cu128")


def test_a_prebuilt_image_is_used_as_it_is_or_as_a_base():
    assert image_of(GpuSpec(torch="2.6.0", image="a.invalid/app:1")) == "a.invalid/app:1"
    based = image_of(GpuSpec(torch="2.6.0", image="a.invalid/app:1", packages=["rich"]))
    assert (based.base_image, installs(based)[0]) == ("a.invalid/app:1", f"flyte=={flyte.__version__}")


def test_the_users_own_pins_are_judged():
    user_image = BASE.with_pip_packages("torch==2.7.0", index_url="https://mirror.invalid/simple")
    assert image_of("A100", image=user_image) is user_image
    with pytest.warns(GpuflowWarning, match="default build"):
        last = installs(image_of("B200", image=user_image))[-1]
    assert re.fullmatch(
        r"--index-url https://mirror.invalid/simple --find-links \S+/cu128/torch/ torch==2.7.0\+cu128", last
    )
    Path("requirements.txt").write_text("torch==2.3.1")
    task = GpuEnvironment(name="a", gpu="B200", image=BASE.with_requirements("requirements.txt")).task(train)
    with pytest.raises(PlanError, match=r"\(`torch==2\.3\.1`\)"):
        preview_pod(task)


@pytest.mark.filterwarnings("ignore::gpuflow.GpuflowWarning")
def test_a_requirements_file_stays_text_and_a_source_package_comes_after_torch():
    Path("requirements.txt").write_text(
        "-f 'https://a.invalid/a;b'\ntorch==2.6.0\nflash-attn>=2\nrich; os_name=='posix'"
    )
    first, second = installs(image_of(GpuSpec("A100", requirements="requirements.txt")))
    assert ("--find-links 'https://a.invalid/a;b'" in first, "flash" in first) == (True, False)
    assert second.endswith("--no-build-isolation torch==2.6.0 'flash-attn>=2'")


@pytest.mark.parametrize(
    ("spec", "user_image", "kind", "pattern"),
    [
        (GpuSpec(conda=["numpy"]), "auto", PlanError, "cannot build conda environments.*`packages`"),
        (GpuSpec(torch="2.6.0"), "a.invalid/app:1", ConflictError, "is not extendable"),
        (GpuSpec(torch="2.6.0"), flyte.Image.from_base("a:1"), ConflictError, "is not extendable"),
        (GpuSpec(image="a:1"), "b:1", ConflictError, "`b:1`.*`a:1`"),
        (GpuSpec(torch="2.6.0"), BASE.with_pip_packages("torch==2.5.1"), ConflictError, r"2\.5\.1.*2\.6\.0"),
        (GpuSpec(torch="2.2.1"), flyte.Image.from_debian_base((3, 13)), ConflictError, r"Python is `3\.13`"),
    ],
)
def test_what_cannot_be_built_gets_the_way_out(spec, user_image, kind, pattern):
    with pytest.raises(kind, match=pattern):
        image_of(spec, image=user_image)


def test_a_password_is_refused_and_a_variable_reaches_uv_beside_the_users_secret():
    Path("requirements.txt").write_text("--extra-index-url https://me:hunter2@a.invalid/simple\ncorp")
    mirror = Site(wheel_mirror="https://me:hunter2@a.invalid/whl")
    for spec, site in ((GpuSpec(torch="2.6.0"), mirror), (GpuSpec(requirements="requirements.txt"), None)):
        with pytest.raises(PlanError, match=r"\*\*\*@a.invalid.* has a password.*`secret_mounts=`"):
            image_of(spec, site=site)
    secret = flyte.Secret("mirror", as_env_var="PASSWORD")
    user_image = BASE.with_pip_packages("rich", secret_mounts=secret)
    site = Site(wheel_mirror="https://me:${PASSWORD}@a.invalid/whl")
    layer = image_of(GpuSpec(torch="2.6.0"), site=site, image=user_image)._layers[-1]
    assert layer.secret_mounts == (secret,)
    assert (
        layer.file.read_text() == "--find-links https://me:${PASSWORD}@a.invalid/whl/cu124/torch/\ntorch==2.6.0+cu124\n"
    )
