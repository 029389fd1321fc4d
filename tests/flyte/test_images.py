"""Tests `image_spec` through the Dockerfile that flytekit's builder writes."""

import copy
import re
import subprocess
from pathlib import Path

import pytest
from flytekit import ImageSpec
from flytekit.image_spec.default_builder import create_docker_context

from gpuflow import ConflictError, GpuflowWarning, GpuSpec, PlanError, Site
from gpuflow.catalog.torch_index import PYTORCH_INDEX
from gpuflow_flyte import image_spec


@pytest.fixture
def context(tmp_path_factory):
    def write(image):
        directory = tmp_path_factory.mktemp("context")
        create_docker_context(image, directory)
        return (directory / "Dockerfile").read_text(), (directory / "requirements_uv.txt").read_text().split("\n")

    return write


def test_wheels_are_pinned_and_the_index_shadows_nothing(context):
    image = image_spec(
        GpuSpec("V100", torch="2.6.0", packages=["torchvision", "numpy>=2"], python="3.12"),
        site=Site(image_registry="example.invalid/team"),
    )
    dockerfile, requirements = context(image)
    pages = [f"--find-links {PYTORCH_INDEX}/cu124/{name}/" for name in ("torch", "torchvision")]
    assert requirements[:5] == [*pages, "torch==2.6.0+cu124", "torchvision==0.21.0+cu124", "numpy>=2"]
    assert "uv pip install --requirement requirements_uv.txt" in dockerfile
    assert "python=3.12" in dockerfile
    assert (image.builder, image.registry) == ("default", "example.invalid/team")


def test_conda_constraints_reach_micromamba_whole_and_the_override_reaches_the_solve(context, tmp_path):
    image = image_spec(
        GpuSpec(torch="2.3.1", cuda="11.8", conda={"numpy": ">=1.26,<2"}), base=ImageSpec(conda_packages=["scipy>1"])
    )
    dockerfile, _ = context(image)
    line = re.search(r"micromamba create [^|\n]*", dockerfile.replace("\\\n", ""))[0]
    (tmp_path / "pytorch=2.3.1=cuda118-a-file-that-a-glob-would-match").touch()
    arguments = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {line}"], text=True, cwd=tmp_path).split("\n")
    assert {"pytorch=2.3.1=cuda118*", "numpy>=1.26,<2", "cuda-version=11.8", "scipy>1"} <= set(arguments)
    base, _ = context(image.base_image)
    assert "CONDA_OVERRIDE_CUDA=11.8" in base


def test_a_users_image_spec_is_merged_and_not_mutated(context):
    user_image = ImageSpec(
        name="app",
        packages=["torch==2.6.0", "rich"],
        apt_packages=["git"],
        pip_extra_index_url=["https://example.invalid/simple"],
    )
    before = copy.deepcopy(user_image)
    dockerfile, requirements = context(
        image_spec(GpuSpec(torch="2.6.0", packages=["numpy"], image="example.invalid/base:1"), base=user_image)
    )
    assert user_image == before
    assert requirements[:4] == [f"--find-links {PYTORCH_INDEX}/cu124/torch/", "torch==2.6.0+cu124", "numpy", "rich"]
    assert all(part in dockerfile for part in ("FROM example.invalid/base:1", "git", "example.invalid/simple"))


def test_merging_twice_changes_nothing():
    spec = GpuSpec(conda=["cupy", "numpy>=2"], packages=["torch==2.6.0"], cuda="12.4", image="example.invalid/base:1")
    assert image_spec(spec, base=image_spec(spec)) == image_spec(spec)


def test_python_moves_to_one_that_the_build_has():
    assert image_spec(GpuSpec(torch="1.13.0", cuda="11.7")).python_version in (None, "3.11")
    assert image_spec(GpuSpec("amd", torch="1.13.0")).python_version in (None, "3.10")
    assert image_spec(GpuSpec("GH200", torch="2.11.0")).platform == "linux/arm64"


@pytest.mark.parametrize(
    ("options", "sides"),
    [
        ({"packages": ["torch==2.5.1"]}, "torch==2.5.1.*torch==2.6.0\\+cu124"),
        ({"python_version": "3.8"}, "3.8.*3.9"),
        ({"builder": "envd"}, "envd.*default"),
        ({"requirements": "uv.lock"}, "--format uv"),
    ],
)
def test_a_conflict_names_both_sides(options, sides):
    with pytest.raises(ConflictError, match=sides):
        image_spec(GpuSpec(torch="2.6.0"), base=ImageSpec(**options))


def test_a_requirements_file_reaches_the_builder_as_lines_and_never_as_shell_words(context):
    option = "--extra-index-url https://${TOKEN}@a.invalid/simple?a&b"
    lines = [option, "torch==2.6.0", "-e git+https://a.invalid/tok.git", "-e .", "-c pins.txt", "flash-attn>=2"]
    Path("requirements.txt").write_text("\n".join(lines))
    Path("pins.txt").write_text("urllib3<2")
    with pytest.warns(GpuflowWarning) as caught:
        dockerfile, requirements = context(image_spec(GpuSpec("A100", requirements="requirements.txt")))
    assert requirements[:3] == [option, "torch==2.6.0", "git+https://a.invalid/tok.git"]
    assert "flash-attn>=2" not in requirements
    build = re.search(r"(printf .*) \| uv pip install .*--no-build-isolation -r -", dockerfile)
    assert dockerfile.index("requirements_uv.txt") < build.start()
    assert subprocess.check_output(["sh", "-c", build[1]], text=True).splitlines() == [option, "flash-attn>=2"]
    messages = " ".join(str(warning.message) for warning in caught)
    assert all(phrase in messages for phrase in ("cannot install the local path `-e .`", "not applied: urllib3<2"))


def test_an_image_specs_own_requirements_file_is_judged(context):
    user_image = ImageSpec(requirements="requirements.txt")
    Path("requirements.txt").write_text("torch==2.7.0\nrich")
    assert image_spec("A100", base=user_image).packages is None
    with pytest.warns(GpuflowWarning, match="default build"):
        requirements = context(image_spec("B200", base=user_image))[1]
    assert requirements[:4] == [
        "torch==2.7.0",
        "rich",
        f"--find-links {PYTORCH_INDEX}/cu128/torch/",
        "torch==2.7.0+cu128",
    ]
    with pytest.raises(ConflictError, match=r"requirements\.txt"):
        image_spec(GpuSpec(torch="2.6.0"), base=user_image)
    Path("requirements.txt").write_text(f"torch==2.7.0 --hash=sha256:{'a' * 64}")
    with pytest.raises(PlanError, match=r"locks torch 2\.7\.0\+cu126"):
        image_spec("B200", base=user_image)


@pytest.mark.parametrize("channels", [["corp"], ["corp", "conda-forge"], ["pytorch", "nodefaults"]])
def test_channels_that_the_builder_would_put_behind_conda_forge_are_refused(channels):
    with pytest.raises(PlanError, match=f"cannot keep the channels {', '.join(channels)}"):
        image_spec(GpuSpec(conda=["numpy"], conda_channels=channels))


def test_channels_after_conda_forge_are_kept(context):
    dockerfile, _ = context(image_spec(GpuSpec(conda=["numpy"], conda_channels=["conda-forge", "corp", "nodefaults"])))
    assert "-c conda-forge -c corp -c nodefaults" in dockerfile


@pytest.mark.filterwarnings("ignore::gpuflow.GpuflowWarning")
@pytest.mark.parametrize(
    ("spec", "site"),
    [
        ({"torch": "2.6.0"}, {"wheel_mirror": "https://me:hunter2@a.invalid/whl"}),
        ({"conda": ["numpy"], "conda_channels": ["conda-forge", "https://a.invalid/t/hunter2/corp"]}, {}),
        ({"torch": "2.6.0", "packages": ["flash-attn @ git+https://hunter2@a.invalid/f.git"]}, {}),
    ],
)
def test_a_password_that_would_be_in_the_images_history_is_refused(spec, site):
    with pytest.raises(PlanError, match=r"\*\*\*.* has a password or a token") as raised:
        image_spec(GpuSpec(**spec), site=Site(**site))
    assert "hunter2" not in str(raised.value)


def test_a_password_in_a_requirements_file_stays_out_of_the_dockerfile(context):
    Path("requirements.txt").write_text("--extra-index-url https://me:hunter2@a.invalid/simple\ncorp")
    dockerfile, requirements = context(image_spec(GpuSpec(requirements="requirements.txt")))
    assert "hunter2" not in dockerfile
    assert "hunter2" in requirements[0]  # the file is mounted only for the install command
