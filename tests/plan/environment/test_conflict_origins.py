"""An error names where a conflicting value came from, and does not blame the spec for a file or an image."""

import json
from pathlib import Path

import pytest

from gpuflow import ConflictError, GpuSpec, PlanError, Site, SpecError, resolve
from gpuflow.exports.formats import FORMATS
from gpuflow.plan import GpuRequest, Workload, make_plan
from gpuflow.plan.accelerators import Accelerator
from gpuflow.plan.environment.merging import merge_requirements, merge_versions

CUDA_IMAGE = "nvidia/cuda:12.4.1-base-ubuntu22.04"


def requirements_txt(*lines):
    Path("requirements.txt").write_text("\n".join(lines))
    return "requirements.txt"


def environment_yml(*dependencies):
    Path("environment.yml").write_text(json.dumps({"dependencies": dependencies}))
    return "environment.yml"


def pyproject_toml():
    Path("pyproject.toml").write_text('[project]\nname = "a"\nrequires-python = ">=3.11"\ndependencies = ["rich"]')
    return "pyproject.toml"


def test_a_python_that_the_project_excludes():
    with pytest.raises(PlanError, match=r"pyproject.toml is for Python 3.11 .* 3.9 was requested by `python`\."):
        resolve(GpuSpec(requirements=pyproject_toml(), python="3.9"))
    with pytest.raises(PlanError, match=r"3\.9 was requested by `python` or the conda packages"):
        resolve(GpuSpec(requirements=pyproject_toml(), conda=environment_yml("python=3.9")))


def test_a_python_that_the_packages_do_not_support():
    environment = resolve(GpuSpec(requirements=pyproject_toml())).environment
    with pytest.raises(ConflictError, match=r"`3.9` in your own settings, but the planned packages support only `3.11"):
        environment.python_to_install("3.9")


def test_a_python_from_an_environment_file():
    environment = resolve(GpuSpec(conda=environment_yml("python=3.11"))).environment
    with pytest.raises(ConflictError, match=r"but `3\.11` in `python` or the conda packages"):
        environment.python_to_install("3.9")


def test_a_torch_for_another_vendor_than_the_sites():
    spec = GpuSpec(requirements=requirements_txt("torch==2.6.0+cu124"))
    with pytest.raises(
        PlanError, match=r"requirements\.txt, the torch build is for nvidia GPUs, but the task gets amd"
    ):
        resolve(spec, Site(gpus=["MI300X"]))


def test_a_vendor_implied_by_an_environment_file():
    spec = GpuSpec(conda=environment_yml("cuda-version=12.4"))
    with pytest.raises(ConflictError, match=r"`amd.com/gpu`, but CUDA 12.4, from `cuda` or the conda packages, needs"):
        make_plan(spec, Site(), Workload(request=GpuRequest(1, "amd", "amd.com/gpu")))


def test_a_model_from_an_accelerator():
    with pytest.raises(PlanError, match=r"none of the requested models \(T4\)"):
        make_plan(GpuSpec("80GB+"), Site(), Workload(accelerator=Accelerator("nvidia-tesla-t4")))


def test_a_files_cuda_that_differs_from_the_images():
    with pytest.raises(PlanError, match=r"11\.8 was requested by `cuda` or requirements\.txt"):
        resolve(GpuSpec(image=CUDA_IMAGE, requirements=requirements_txt("torch==2.6.0+cu118")))
    with pytest.raises(PlanError, match=r"11\.8 was requested by `cuda` or the conda packages"):
        resolve(GpuSpec(image=CUDA_IMAGE, conda=environment_yml("cuda-version=11.8")))


@pytest.mark.parametrize(
    ("tag", "advice"),
    [
        ("2.6.0-cuda12.4-cudnn9-runtime", "With any CUDA and Python version, the newest build"),
        ("2.7.0-cuda12.6-cudnn9-runtime", r"2\.7\.0\+cu128 would run"),
    ],
)
def test_an_images_torch_that_cannot_run(tag, advice):
    with pytest.raises(PlanError, match=f"with the image `pytorch/pytorch:{tag}`, .*B200.*{advice}"):
        resolve(GpuSpec("B200", image=f"pytorch/pytorch:{tag}", torch="latest"))


def test_a_cuda_version_from_a_files_pin():
    with pytest.raises(PlanError, match=r"with requirements\.txt, .* Without the pin to CUDA 12\.6, gpuflow would"):
        resolve(GpuSpec("B200", requirements=requirements_txt("torch==2.7.0+cu126")))


def test_a_torch_url_in_a_file():
    spec = GpuSpec(torch="2.6.0", requirements=requirements_txt("torch @ https://a.invalid/torch.whl"))
    with pytest.raises(PlanError, match=r"with requirements\.txt, torch is listed by its URL, but `torch=2\.6\.0`"):
        resolve(spec)


def test_a_files_pin_that_differs_from_the_users():
    environment = resolve(GpuSpec(requirements=requirements_txt("numpy==2.1.0"))).environment
    with pytest.raises(ConflictError, match=r"`numpy==2\.1\.0` in the GPU spec or its dependency file"):
        merge_requirements(environment.requirements(), ["numpy==1.26.0"])
    with pytest.raises(ConflictError, match=r"`2\.1\.0` in the GPU spec or its dependency file"):
        merge_versions(environment.packages, {"numpy": "1.26.0"}, inherited={})


def test_a_file_that_a_format_cannot_express():
    with pytest.raises(PlanError, match="the environment has conda packages"):
        FORMATS["uv"](resolve(GpuSpec(conda=environment_yml("numpy"))).environment)
    with pytest.raises(PlanError, match="since no packages are listed"):
        FORMATS["uv"](resolve(GpuSpec(requirements=requirements_txt("# empty"))).environment)


@pytest.mark.parametrize(
    ("fields", "dependency", "message"),
    [
        ({"python": "3.12"}, "python=3.10", "as '3.10' by the conda package `python`"),
        ({"torch": "2.6.0"}, "pytorch=2.5.1", "as '2.5.1' by the conda package `pytorch`"),
        ({"request": "MI300X"}, "cuda-version=12.4", "the CUDA 12.4 that a pinned package needs is for nvidia"),
        ({"framework": "jax"}, "pytorch=2.5.1", "the packages list torch, but `framework` is jax"),
    ],
)
def test_a_field_that_contradicts_an_environment_file(fields, dependency, message):
    with pytest.raises(SpecError, match=message):
        GpuSpec(**fields, conda=environment_yml(dependency))
