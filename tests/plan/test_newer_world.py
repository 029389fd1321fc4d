"""Versions newer than the catalog can be planned, with a warning."""

import pytest

from gpuflow import GpuSpec, PlanError, Site, resolve
from gpuflow.catalog import releases

MAJOR, MINOR, PATCH = map(int, releases()[-1].version.split("."))
NEXT_PATCH, NEXT_MINOR = f"{MAJOR}.{MINOR}.{PATCH + 1}", f"{MAJOR}.{MINOR + 1}.0"
FORMS = {
    "field": lambda version: {"torch": version},
    "with a companion": lambda version: {"torch": version, "packages": ["torchvision"]},
    "file": lambda version: {"requirements": {"lines": [f"torch=={version}", "torchvision"]}},
    "range": lambda version: {"packages": [f"torch>={version}"]},
    "conda": lambda version: {"conda": [f"pytorch={version}"]},
    "major": lambda version: {"torch": version, "cuda": "13"},
}


def codes(plan):
    return [warning.code for warning in plan.warnings]


@pytest.mark.parametrize("request_", ["H100", "1"])
@pytest.mark.parametrize("version", [NEXT_PATCH, NEXT_MINOR])
@pytest.mark.parametrize("form", FORMS)
def test_the_next_torch_plans_with_a_warning(form, version, request_):
    plan = resolve(GpuSpec(request_, **FORMS[form](version)), Site(driver="600"))
    assert version in " ".join([*plan.environment.requirements(), *plan.environment.conda_specs()])
    assert any("newer than gpuflow's catalog" in warning for warning in plan.warnings)


@pytest.mark.parametrize(("request_", "local"), [("MI300X", "+rocm"), ("intel", "+xpu"), (0, "+cpu")])
@pytest.mark.parametrize("version", [NEXT_PATCH, NEXT_MINOR])
def test_it_is_never_pypis_cuda_build_for_another_vendor(version, request_, local):
    plan = resolve(GpuSpec(request_, torch=version))
    assert plan.environment.requirements()[0].startswith(f"torch=={version}{local}")
    assert "build-may-not-exist" in codes(plan)


def test_a_new_minor_is_unlikely_to_bring_back_an_old_gpu():
    assert "torch-may-not-run" in codes(resolve(GpuSpec("V100", torch=NEXT_MINOR)))


def test_a_patch_that_an_old_minor_never_had_is_a_mistake():
    with pytest.raises(PlanError, match=r"no torch 2\.6\.1\. Use 2\.6\.0"):
        resolve(GpuSpec(torch="2.6.1"))


@pytest.mark.parametrize("fields", [{}, {"cuda": "13"}, {"packages": ["rich"]}], ids=str)
def test_a_data_centre_gpu_may_run_a_newer_cuda_through_the_images_own_driver(fields):
    spec = GpuSpec("A100", image="nvidia/cuda:13.0.0-base-ubuntu24.04", **fields)
    assert codes(resolve(spec, Site(driver="535"))) == ["image-cuda-and-driver"]


@pytest.mark.parametrize(
    ("request_", "driver", "warns"), [("RTX4090", "550", True), ("RTX4090", "570", False), ("A100", "550", False)]
)
def test_a_geforce_may_be_refused_an_image_of_a_newer_minor(request_, driver, warns):
    plan = resolve(GpuSpec(request_, image="nvidia/cuda:12.8.1-base-ubuntu24.04"), Site(driver=driver))
    assert codes(plan) == (["image-cuda-and-driver"] if warns else [])
