from pathlib import Path

import pytest

from gpuflow import GpuSpec, Site
from gpuflow.adapter import Workload, plan_task

INDEX = "https://mirror.example.invalid/whl/cu128"
EXPECTED, IGNORED, REFUSED = "expected", "ignored", "refused"


@pytest.mark.parametrize(
    ("spec", "site", "workload", "outcome"),
    [
        ("T4", Site(), Workload(pip=["Torch == 2.3.1"]), EXPECTED),
        (1, Site(), Workload(pip=["torch==2.3.*"]), EXPECTED),
        (GpuSpec(cuda="12.4"), Site(), Workload(pip=["torch==2.2.1"]), EXPECTED),
        (1, Site(gpus=["T4", "B200"], labels="none"), Workload(pip=["torch==2.3.1"]), EXPECTED),
        ("B200", Site(), Workload(pip=["torch==2.7.0"], pip_options=INDEX), EXPECTED),
        ("T4", Site(), Workload(pip=["torch==1.8.1+cu111"]), EXPECTED),
        ("B200", Site(), Workload(pip=["torch==9.0.0"]), EXPECTED),
        ("T4", Site(), Workload(conda=["pytorch::pytorch=2.3.1"]), EXPECTED),
        ("B200", Site(), Workload(pip=["torch==2.3.1+cpu"]), IGNORED),
        ("B200", Site(), Workload(pip=["torch==2.3.1"], pip_options="https://a.invalid/whl/cpu"), IGNORED),
        ("B200", Site(), Workload(conda=["pytorch=2.3.1", "cpuonly"]), IGNORED),
        ("B200", Site(), Workload(pip=["torch==2.3.1; sys_platform == 'darwin'", "torchmetrics==1.0"]), IGNORED),
        ("B200", Site(), Workload(pip=["torch>=2"]), IGNORED),
        (GpuSpec("B200", framework="cupy", image="a:1"), Site(), Workload(pip=["torch==2.3.1"]), IGNORED),
        (0, Site(), Workload(pip=["torch==2.3.1"]), IGNORED),
        ("B200", Site(), Workload(pip=["torch==2.3.1"]), REFUSED),
        ("B200", Site(), Workload(pip=["torch==2.7.0+cu126"]), REFUSED),
        ("B200", Site(), Workload(conda=["pytorch==2.3.1"]), REFUSED),
        ("T4", Site(driver="470.199.02"), Workload(pip=["torch==2.3.1+cu121"]), REFUSED),
        ("B200", Site(), Workload(pip=["torch==2.7"]), "2.7.0+cu128"),
        ("V100", Site(), Workload(pip=["torch==2.14.0"]), "2.14.0+cu126"),
        ("T4", Site(driver="470.199.02"), Workload(pip=["torch==2.3.1"]), "2.3.1+cu118"),
        ("V100", Site(), Workload(pip=["torch>=2"]), ">=2.0.0,<=2.14.1"),
        ("T4", Site(driver="550"), Workload(pip=["vllm"]), "2.10.0+cu128"),
        ("T4", Site(driver="550"), Workload(pip=["vllm==0.35.0"]), REFUSED),
        ("T4", Site(driver="470.199.02"), Workload(pip=["cupy-cuda12x"]), REFUSED),
        ("T4", Site(), Workload(pip=["torch==2.8.0", "cupy-cuda11x", "not a line"]), EXPECTED),
        ("B200", Site(), Workload(pip=["torch==2.3.1", "cupy-cuda13x"]), EXPECTED),
        (GpuSpec(torch="2.14.0"), Site(), Workload(pip=["vllm==0.35.0"]), "2.14.0+cu130"),
        ("MI300X", Site(), Workload(pip=["torch==2.6.0"]), "2.6.0+rocm6.1"),
    ],
)
def test_a_tasks_own_torch(spec, site, workload, outcome):
    task = plan_task("task", spec, site, workload)
    plan, error = task.plan, task.error
    expectation = EXPECTED if plan.expectation.torch else IGNORED
    assert (REFUSED if error else plan.environment.packages.get("torch", expectation)) == outcome


def test_an_open_version_is_bounded_only_where_the_newest_cannot_run():
    planned = [
        plan_task("task", "T4", Site(driver=driver), Workload(pip=["onnxruntime-gpu"])).plan
        for driver in ("550", "580", None)
    ]
    assert [plan.environment.requirements() for plan in planned] == [["onnxruntime-gpu<=1.26.0"], [], []]


def test_a_file_that_cannot_be_read_is_a_warning():
    task = plan_task("task", 1, Site(), Workload(requirements=Workload.read_file("absent.txt")))
    assert task.error is None
    assert "not checked: cannot read absent.txt" in task.plan.warnings[0]


def test_listed_packages_reach_the_check_from_every_source():
    Path("spec.txt").write_text("torch==2.6.0\nFlash_Attn==2.7.4\nnumpy\nxformers; sys_platform == 'win32'\n")
    Path("own.txt").write_text("torch-scatter\nonnxruntime\n")
    workload = Workload(
        pip=["bitsandbytes", "vllm; sys_platform == 'darwin'"],
        conda=["conda-forge::detectron2"],
        requirements=Workload.read_file("own.txt"),
    )
    planned = plan_task("task", GpuSpec(requirements="spec.txt", packages=["mmcv-full"]), Site(), workload).plan
    assert set(planned.expectation.packages) == {"flash_attn", "mmcv", "bitsandbytes", "detectron2", "torch_scatter"}


@pytest.mark.parametrize(
    ("workload", "framework"),
    [
        (Workload(pip=["torch>=2"]), "torch"),
        (Workload(conda=["pytorch=2.3.1"]), "torch"),
        (Workload(pip=["jax[cuda12]"]), "jax"),
        (Workload(pip=["torch==2.6.0", "xgboost"]), None),
        (Workload(pip=["torch==2.6.0+cpu"]), None),
        (Workload(pip=["torch==2.3.1"], pip_options="https://a.invalid/whl/cpu"), None),
    ],
)
def test_the_only_gpu_library_among_a_tasks_own_packages_is_its_framework(workload, framework):
    assert plan_task("task", "T4", Site(), workload).plan.expectation.framework == framework
