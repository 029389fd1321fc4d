"""Packages that are built against torch or CUDA, and frameworks whose plain wheel is for the CPU."""

import itertools
import re

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from gpuflow import GpuSpec, PlanError, Site, resolve
from gpuflow.catalog.packages import PACKAGES
from gpuflow.plan.environment.torch_builds import PYTORCH_INDEX

WHEEL = "flash_attn @ https://a.invalid/flash_attn-2.7.4+cu12torch2.5cxx11abiFALSE-cp311-cp311-linux_x86_64.whl"


def plan(packages, request="A100", driver="550.54.15", **fields):
    return resolve(GpuSpec(request, packages=packages, **fields), Site(driver=driver, labels="none"))


@pytest.mark.parametrize(
    ("packages", "fields", "planned"),
    [
        (["vllm==0.35.0"], {"torch": "2.14.0", "driver": None}, ["torch==2.14.0+cu130", "vllm==0.35.0"]),
        (["vllm==0.8.5"], {"torch": "latest"}, ["torch==2.6.0+cu124", "vllm==0.8.5"]),
        (["vllm==0.8.5"], {}, ["torch==2.6.0+cu124", "vllm==0.8.5"]),
        (["vllm==0.6.6+cu118"], {}, ["torch==2.5.1+cu118", "vllm==0.6.6+cu118"]),
        (["vllm"], {"torch": "2.6.0"}, ["torch==2.6.0+cu124", "vllm>=0.8.0,<=0.8.5.post1"]),
        (["vllm!=0.19.0"], {}, ["torch==2.10.0+cu128", "vllm>=0.17.0,<=0.19.1,!=0.19.0"]),
        (["vllm"], {"driver": "580"}, ["torch==2.14.0+cu130", "vllm>=0.33.0"]),
        (["torch", "xformers==0.0.28.post3"], {}, ["torch==2.5.1+cu124", "xformers==0.0.28.post3"]),
        (["xformers==0.0.28.post3"], {"cuda": "11.8"}, ["torch==2.5.1+cu118", "xformers==0.0.28.post3+cu118"]),
        (["torch>=2.1", "triton==2.1.0"], {}, ["torch==2.1.2+cu121", "triton==2.1.0"]),
        (["torch==1.13.1", "triton==2.0.0"], {}, ["torch==1.13.1+cu117", "triton==2.0.0"]),
        (["triton==2.1.0"], {}, ["triton==2.1.0"]),
        (["torchcodec==0.7.0"], {}, ["torch==2.8.0+cu128", "torchcodec==0.7.0"]),
        (["torch", WHEEL], {}, ["torch==2.5.1+cu124", WHEEL]),
        (["torch", "cupy-cuda11x"], {}, ["torch>=1.13.0,<=2.7.1", "cupy-cuda11x"]),
        (["onnxruntime-gpu"], {"torch": "2.6.0"}, ["torch==2.6.0+cu124", "onnxruntime-gpu<=1.26.0"]),
        (["onnxruntime-gpu"], {"driver": "470.199.02"}, ["onnxruntime-gpu<=1.18.1"]),
        (["onnxruntime-gpu"], {"driver": "580"}, ["onnxruntime-gpu"]),
        (["torchvision==0.29.2"], {"torch": "2.14.0"}, ["torch==2.14.0+cu126", "torchvision==0.29.2+cu126"]),
        (
            ["torchvision==0.29.2", "vllm==0.35.0"],
            {"driver": "580"},
            ["torch==2.14.0+cu130", "torchvision==0.29.2", "vllm==0.35.0"],
        ),
        (["vllm==0.35.0"], {"request": 0}, ["vllm==0.35.0"]),
        (["torch", "vllm==0.8.5"], {"request": 0}, ["torch==2.6.0+cpu", "vllm==0.8.5"]),
        (["xformers", "vllm==0.2.0"], {}, ["xformers", "vllm==0.2.0"]),
        (["sglang"], {"torch": "2.6.0"}, ["torch==2.6.0+cu124", "sglang"]),
        (["torchcodec"], {"image": "pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime"}, ["torchcodec"]),
        (["jax"], {}, ["jax[cuda12]"]),
        (["tensorflow==2.16.1"], {}, ["tensorflow[and-cuda]==2.16.1"]),
        (["jax"], {"request": 0}, ["jax"]),
    ],
)
def test_what_is_installed(packages, fields, planned):
    assert plan(packages, **fields).environment.requirements() == planned


@pytest.mark.parametrize(
    ("packages", "fields", "said"),
    [
        (
            ["vllm==0.35.0"],
            {"torch": "2.14.0"},
            "needs CUDA 13, which requires driver 580 or newer, but the site has 550",
        ),
        (["vllm==0.35.0"], {"request": "V100", "driver": None}, "V100 (7.0). The newest that fits is `vllm==0.19.1`"),
        (["vllm==0.40.0"], {}, "needs CUDA 13"),
        (
            ["vllm==0.9.2"],
            {"torch": "2.6.0"},
            "Use `vllm==0.8.5.post1`, which works with torch 2.6.0+cu124, or torch 2.7.0",
        ),
        (["vllm==0.8.5"], {"request": "B200", "driver": "580"}, "Use `vllm==0.35.0`"),
        (["vllm==0.8.5"], {"request": "P100"}, "needs capability 7.0"),
        (["vllm==0.8.5"], {"request": "MI300X"}, "the GPUs are amd"),
        (["vllm==0.8.5", "xformers==0.0.30"], {}, "with `vllm==0.8.5`"),
        (["torch-scatter==2.1.2+pt24cu121"], {"torch": "2.6.0"}, "needs torch 2.4.*"),
        (["https://a.invalid/vllm-0.35.0-cp38-abi3-linux_x86_64.whl"], {}, "needs CUDA 13"),
        (["vllm==0.6.3"], {"python": "3.13"}, "Python 3.12, since torch 2.4.0 has no build for 3.13"),
        (["torch==2.6.0", "triton>=3.3"], {}, "`triton>=3.3` needs"),
        (["jax[cuda13]"], {}, "Use its build for CUDA 12"),
        (["cupy-cuda12x"], {"driver": "470.199.02"}, "Use its build for CUDA 11"),
        (["cupy-cuda13x"], {"torch": "2.6.0", "driver": None}, "Use its build for CUDA 12, or torch"),
        (["cupy-cuda11x", "cudf-cu12"], {}, "Change one"),
        (["torchvision==0.29.2"], {"torch": "2.13.0"}, "does not work with"),
    ],
)
def test_a_contradiction_is_refused_with_what_would_work(packages, fields, said):
    with pytest.raises(PlanError, match=re.escape(said)):
        plan(packages, **fields)


@pytest.mark.parametrize(
    ("packages", "fields", "said"),
    [
        (["vllm==0.40.0"], {"driver": "580"}, ["newer than gpuflow's table"]),
        (["vllm"], {"torch": "2.16.0", "driver": "580"}, ["but another version may"]),
        (["torch==2.8.0", "nvidia-cudnn-cu11"], {}, ["is for CUDA 11, but the plan uses CUDA 12"]),
        (["flash-attn"], {"request": "T4"}, ["torch at build time", "nvcc", "sm_80"]),
        (["deepspeed"], {}, ["nvcc"]),
        (["jax==0.4.8"], {}, ["is a CPU build"]),
        (["jax", "torch==2.6.0"], {}, ["is a CPU build"]),
        (["tensorflow==2.10.1"], {}, ["runs on the CPU"]),
        (["peft"], {"image": "nvcr.io/nvidia/pytorch:25.01-py3"}, ["already contains torch"]),
    ],
)
def test_what_may_go_wrong_is_said(packages, fields, said):
    warnings = " ".join(plan(packages, **fields).warnings)
    assert [phrase for phrase in said if phrase not in warnings] == []


def test_the_check_expects_a_pinned_packages_torch_but_not_a_cuda_that_the_job_may_not_use():
    assert plan(["vllm==0.8.5"]).expectation.torch == "2.6.0+cu124"
    assert plan(["cupy-cuda12x"]).expectation == plan([]).expectation._replace(framework="cupy", names_framework=False)


def test_conda_installs_the_torch_that_a_listed_wheel_requires():
    assert plan(["xformers==0.0.28.post3"], conda=["pytorch"]).environment.conda["pytorch"] == "2.5.1=cuda12*"
    older = plan(["xformers==0.0.28.post3"], conda=["pytorch"], cuda="11.8").environment
    assert older.requirements_file() == [
        f"--find-links {PYTORCH_INDEX}/cu118/xformers/",
        "xformers==0.0.28.post3+cu118",
    ]


@pytest.mark.parametrize("name", ["vllm", "sglang", "torchcodec", "onnxruntime-gpu"])
def test_every_version_that_a_plan_leaves_open_fits_its_torch_and_its_driver(name):
    targets = itertools.product(["V100", "A100", "B200"], ["470.199.02", "550.54.15", "580"], [None, "2.6.0", "2.11.0"])
    planned = 0
    for request, driver, torch in targets:
        try:
            environment = plan([name], request, driver, torch=torch).environment
        except PlanError:
            continue
        wanted = Requirement(environment.requirements()[-1]).specifier
        if (
            not wanted
            and environment.torch
            and not any(SpecifierSet(row.torch).contains(environment.torch) for row in PACKAGES[name])
        ):
            continue  # left to a version outside the table, with a warning
        row = [row for row in PACKAGES[name] if any(map(wanted.contains, row.versions.split()))][-1]
        bounds = re.findall(r"[<>]=([\d.]+)", environment.packages.get("torch", ""))
        for version in [environment.torch] if environment.torch else bounds:
            assert SpecifierSet(row.torch).contains(version)
        assert row.cuda is None or (
            environment.cuda.startswith(str(row.cuda)) and driver >= {11: "4", 12: "52", 13: "58"}[row.cuda]
        )
        planned += 1
    assert planned > 3
