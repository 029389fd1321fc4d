import re
from pathlib import Path

import pytest

from gpuflow import GpuSpec, PlanError, Site, SpecError, resolve
from gpuflow.plan.environment.images import read_tag


def environment(request=1, site=None, **fields):
    return resolve(GpuSpec(request, **fields), Site(labels="none", **site or {})).environment


@pytest.mark.parametrize(
    ("request_", "fields", "site", "pin"),
    [
        ("A100", {"torch": "2.6.0"}, {}, "2.6.0+cu124"),  # the default
        (1, {"torch": "2.2.1", "cuda": "11.8"}, {}, "2.2.1+cu118"),
        (1, {"torch": "2.7", "cuda": "12"}, {}, "2.7.1+cu126"),
        ("K80", {"torch": "latest"}, {}, "2.7.1+cu118"),
        ("V100", {"torch": "latest"}, {"driver": "580"}, "2.14.1+cu126"),
        ("T4", {"torch": "latest"}, {"driver": "550.54.15"}, "2.14.1+cu126"),
        ("T4", {"torch": "latest"}, {}, "2.16.0+cu132"),
        ("T4", {"torch": "latest", "python": "3.10"}, {"driver": "580"}, "2.14.1+cu130"),
        ("T4", {"torch": "2.14"}, {}, "2.14.1+cu126"),  # with the driver unknown, CUDA 12
        ("B200", {"torch": "2.7.1"}, {}, "2.7.1+cu128"),
        ("B200", {"torch": "2.11"}, {"driver": "570"}, "2.11.0+cu128"),  # the lowest minor
        (1, {"torch": "2.7.1", "min_capability": "10.0"}, {}, "2.7.1+cu128"),
        (1, {"torch": "2.8.0"}, {"gpus": ["P100", "T4"]}, "2.8.0+cu126"),
        ("GH200", {"torch": "2.10"}, {}, "2.10.0+cu126"),
        ("MI300X", {"torch": "2.6.0"}, {}, "2.6.0+rocm6.1"),
        ("MI355X", {"torch": "latest"}, {}, "2.14.1+rocm7.2"),
        ("RX-9070-XT", {"torch": "2.7.0"}, {}, "2.7.0+rocm6.2.4"),
        ("MI300X", {"packages": ["torch==2.8.0+rocm6.4"]}, {}, "2.8.0+rocm6.4"),
        ("intel", {"torch": "2.8"}, {}, "2.8.0+xpu"),
        (0, {"torch": "2.6.0", "cuda": "12.4"}, {}, "2.6.0+cpu"),
    ],
)
def test_the_chosen_build(request_, fields, site, pin):
    chosen = environment(request_, site, **fields)
    assert (chosen.packages, chosen.index_url) == (
        {"torch": pin},
        f"https://download.pytorch.org/whl/{pin.split('+')[1]}",
    )


def test_the_plan_says_which_driver_and_gpus_the_build_needs():
    plan = resolve(GpuSpec(torch="2.16.0"))
    assert (plan.environment.min_driver, plan.environment.architectures[0]) == ("580", "sm_75")
    assert all(said in " ".join(plan.reasons) for said in ("needs driver 580", "sm_75 sm_80"))


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        (GpuSpec(torch="2.17", cuda="13.4"), "2.17.0+cu134 may not exist: it is newer than gpuflow's catalog"),
        (GpuSpec(torch="2.16.0", cuda="13.0"), "does not know all of this release's indexes"),
        (GpuSpec(torch="latest"), "needs driver 580 or newer, but the site's driver is unknown"),
        (GpuSpec(0, torch="2.16.0"), "2.16.0+cpu may not exist"),
        (GpuSpec(torch="2.15.0", cuda="13.4"), "only third parties"),
        (GpuSpec("B200", torch="2.13.0"), "not on its install page"),
        (GpuSpec("GH200", torch="2.9.1"), "unknown whether torch 2.9.1+cu126 runs on the GH200"),
        (GpuSpec(torch="2.13", packages=["torchaudio"]), "unknown whether the cu126 index has torchaudio"),
    ],
)
def test_what_is_unknown_is_said(spec, said):
    assert said in " ".join(resolve(spec).warnings)


@pytest.mark.parametrize(
    ("request_", "fields", "site", "message"),
    [
        (
            "V100",
            {"torch": "2.16.0"},
            {},
            "torch 2.16.0 has no build for the V100 (7.0). The newest build that fits is 2.14.1+cu126.",
        ),
        ("B200", {"torch": "2.6"}, {}, "no build for the B200 (10.0). The newest build that fits is 2.16.0+cu132."),
        (
            1,
            {"torch": "2.16.0"},
            {"driver": "550"},
            "driver 550, because CUDA 13 needs 580. The newest build that fits is 2.14.1+cu126.",
        ),
        (
            1,
            {"torch": "2.6.0", "cuda": "12.1"},
            {},
            "only for 11.8, 12.4, 12.6. Without the pin to CUDA 12.1, gpuflow would choose 2.6.0+cu124.",
        ),
        (1, {"torch": "2.16.0", "cuda": "12.6"}, {}, "no build for CUDA 12.6"),
        (1, {"torch": "2.2.1", "python": "3.13"}, {}, "Python 3.13, only for 3.8 to 3.12"),
        ("P100,B200", {"torch": "2.8.0"}, {}, "no single build for the P100 (6.0) and B200 (10.0)"),
        ("B200", {"torch": "2.8.0"}, {"driver": "470"}, "With driver 525.60.13 or newer, 2.8.0+cu128 would run."),
        ("RX-9070-XT", {"torch": "2.6.0"}, {}, "no build for the RX-9070-XT (gfx1201)"),
        ("intel", {"torch": "2.4.0"}, {}, "no known XPU build"),
        ("V100", {"torch": "2.16.1"}, {}, "torch 2.16.1 has no build for the V100"),
        ("V100", {"torch": "2.17", "cuda": "13.2"}, {}, "cannot run on this driver or these GPUs"),
        (1, {"torch": "2.6.3"}, {}, "has no torch 2.6.3. Use 2.6.0"),
        (1, {"torch": "2.6.0", "packages": ["torchvision==0.20.1"]}, {}, "0.21.0 does"),
        (1, {"torch": "2.6.0", "packages": ["torch>=2.7"]}, {}, "no release that works with torch >=2.7"),
        (1, {"framework": "jax", "cuda": "12", "packages": ["jax[cuda13]"]}, {}, "is for CUDA 13"),
        ("V100", {"cuda": "13"}, {}, "CUDA 13 no longer supports the V100 (7.0). Use CUDA 12."),
        (1, {"cuda": "13.0"}, {"driver": "550"}, "driver 580 or newer, but the site has 550"),
        (1, {"framework": "jax", "cuda": "11.8"}, {}, "Use CUDA 12 or 13"),
        (
            1,
            {"image": "nvidia/cuda:12.4.1-base-ubuntu22.04", "cuda": "11.8"},
            {},
            "has CUDA 12.4, but 11.8 was requested by the spec",
        ),
        (
            "RTX4090",
            {"image": "nvidia/cuda:13.0.0-base-ubuntu24.04"},
            {"driver": "550"},
            "driver 580 or newer, but the site has 550",
        ),
        ("amd", {"image": "nvidia/cuda:12.4.1-base-ubuntu22.04"}, {}, "is for CUDA"),
        (1, {"image": "pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime", "torch": "2.5"}, {}, "has torch 2.6.0"),
        (
            "B200",
            {"image": "pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime", "torch": "2.6"},
            {},
            "no build for the B200",
        ),
    ],
)
def test_a_refusal_names_the_constraint_and_what_would_work(request_, fields, site, message):
    with pytest.raises(PlanError, match=re.escape(message)):
        environment(request_, site, **fields)


def test_companions_come_from_the_same_index_on_the_sites_mirror():
    chosen = environment(
        1,
        {"wheel_mirror": "https://example.invalid/whl/"},
        torch="2.2.1",
        cuda="11.8",
        packages=["torchvision", "torchaudio>=2", "rich"],
    )
    assert chosen.requirements() == [
        "torch==2.2.1+cu118",
        "torchvision==0.17.1+cu118",
        "torchaudio==2.2.1+cu118",
        "rich",
    ]
    assert chosen.index_url == "https://example.invalid/whl/cu118"
    assert (chosen.plain().requirements()[:2], chosen.plain().index_url) == (
        ["torch==2.2.1", "torchvision==0.17.1"],
        None,
    )


@pytest.mark.parametrize(
    ("fields", "requirements"),
    [
        ({"framework": "jax", "cuda": "12.4"}, ["jax[cuda12]"]),
        ({"framework": "jax", "cuda": "13", "packages": ["jax==0.8.0"]}, ["jax[cuda13]==0.8.0"]),
        ({"framework": "jax", "packages": ["jax"]}, ["jax[cuda12]"]),
        ({"framework": "jax", "cuda": "12", "packages": ["jax[cuda12-local]"]}, ["jax[cuda12-local]"]),
        ({"framework": "tensorflow", "cuda": "12"}, ["tensorflow[and-cuda]>=2.15"]),
        ({"framework": "tensorflow", "cuda": "11.8"}, ["tensorflow[and-cuda]==2.14.*"]),
        ({"framework": "jax", "cuda": "12", "packages": ["jax[k8s]"]}, ["jax[k8s,cuda12]"]),
        ({"framework": "cupy", "cuda": "12", "packages": ["cupy-cuda12x==13.3.0"]}, ["cupy-cuda12x==13.3.0"]),
        ({"packages": ["torch", "torchvision==0.21.0"]}, ["torch", "torchvision==0.21.0"]),
        ({"packages": ["torch>=2.1,<2.5"]}, ["torch>=2.1,<2.5"]),
        ({"torch": "2.5", "packages": ["torch==2.5.0"]}, ["torch==2.5.0+cu124"]),
        ({"request": 0, "packages": ["torch==2.6.0+cpu"]}, ["torch==2.6.0+cpu"]),
        ({"framework": "jax"}, []),
        ({"framework": "jax", "cuda": "12", "image": "app:1"}, []),
        ({"torch": "1.9.0", "image": "app:1"}, []),
        ({"torch": "2.6.0", "image": "app:1", "packages": ["rich"]}, ["torch==2.6.0+cu124", "rich"]),
    ],
)
def test_what_is_installed(fields, requirements):
    chosen = resolve(GpuSpec(**fields)).environment
    assert (chosen.requirements(), chosen.image) == (requirements, fields.get("image"))


@pytest.mark.parametrize(
    ("image", "cuda"),
    [
        ("nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04", "12.4"),
        ("nvcr.io/nvidia/cuda:11.8.0-base-ubi8@sha256:0a", "11.8"),
        ("pytorch/pytorch:2.6.0-cuda12.6-cudnn9-devel", "12.6"),
        ("rapidsai/base:25.10-cuda13-py3.12", "13"),
        ("localhost:5000/app:v2-cu118", "11.8"),
        ("tensorflow/tensorflow:2.3.0-gpu", "10.1"),
        ("nvcr.io/nvidia/pytorch:24.12-py3", None),
        ("team/cuda12-tools:12.1", None),
        ("app:barracuda12", None),
        ("nvidia/cuda", None),
    ],
)
def test_the_cuda_version_in_a_tag(image, cuda):
    assert read_tag(image).cuda == cuda


ENVIRONMENT_YML = """\
name: train  # café
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.10
  - pytorch=2.3.1
  - numpy >=1.26,<2
  - cuda-version=11.8
  - pip:
      - rich==13.7.0
variables: {SEED: 1}
"""


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")]
)
def test_an_environment_file_is_its_fields(encoding, newline):
    Path("environment.yml").write_text(ENVIRONMENT_YML, encoding=encoding, newline=newline)
    fields = {"torch": "2.3.1", "cuda": "11.8", "python": "3.10", "packages": ["rich==13.7.0"], "env": {"SEED": "1"}}
    assert GpuSpec(conda="environment.yml") == GpuSpec(
        conda={"numpy": ">=1.26,<2"}, conda_channels="conda-forge,nodefaults", **fields
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name: x", "needs one document with a list"),
        ("dependencies:\n\t- numpy", "environment.yml:2.*tabs"),
        ("dependencies:\n  - numpy: 2", "is not a dependency"),
        ("dependencies:\n  - pip:\n    - -r requirements.txt", "environment.yml:3: cannot read requirements.txt"),
    ],
)
def test_a_bad_environment_file(content, message):
    Path("environment.yml").write_text(content)
    with pytest.raises(SpecError, match=message):
        GpuSpec(conda="environment.yml")


def test_conda_gets_a_build_string_a_cuda_version_and_the_override():
    chosen = environment(torch="2.3.1", cuda="11.8", conda=["torchvision", "numpy=1.26"])
    assert chosen.conda_specs() == [
        "pytorch=2.3.1=cuda118*",
        "torchvision=*=cuda118*",
        "numpy=1.26",
        "cuda-version=11.8",
    ]
    assert (chosen.conda_override_cuda, chosen.packages) == ("11.8", {})
    assert chosen.plain().conda_specs() == ["pytorch=2.3.1", "torchvision", "numpy=1.26"]
    assert environment("V100", conda=["pytorch"]).conda["pytorch"] == "<=2.14.1=cuda12*"
    assert environment(0, torch="2.6", conda=["numpy"]).conda_specs() == ["pytorch=2.6.*", "numpy"]


def test_conda_entries_that_say_more_than_a_version_are_kept():
    explicit_build = environment(conda=["pytorch::pytorch=2.1.0=py3.10_cuda11.8_cudnn8.7.0_0", "cudatoolkit=11.8"])
    assert explicit_build.conda_specs() == [
        "pytorch::pytorch=2.1.0=py3.10_cuda11.8_cudnn8.7.0_0",
        "cudatoolkit=11.8",
        "cuda-version=11.8",
    ]
    assert environment(conda=["pytorch>=2.1,<2.4"]).conda["pytorch"] == ">=2.1,<2.4=cuda12*"


def test_a_framework_in_the_pip_section_stays_a_wheel():
    Path("environment.yml").write_text(
        "dependencies: [numpy, {pip: [--extra-index-url https://example.invalid/whl/cu118, torch==2.6.0]}]"
    )
    spec = GpuSpec(conda="environment.yml")
    chosen = resolve(spec).environment
    assert (chosen.requirements(), chosen.conda_specs(), spec.replace()) == (
        ["torch==2.6.0+cu118"],
        ["numpy", "cuda-version=11.8"],
        spec,
    )
    assert list(environment(framework="jax", conda=["numpy"], packages=["jax[cuda12]"]).conda) == [
        "numpy",
        "cuda-version",
    ]
