"""Package lists that look valid but fail to install or do not use the GPU."""

from pathlib import Path

import pytest

from gpuflow import GpuSpec, PlanError, Site, resolve

FEED = "--extra-index-url https://feeds.invalid/_packaging/onnxruntime-cuda-12/pypi/simple/"
CU121 = "--extra-index-url https://download.pytorch.org/whl/cu121"


def plan(lines, driver="550.54.15"):
    Path("requirements.txt").write_text(lines.replace("; ", "\n"))
    return resolve(GpuSpec("A100", requirements="requirements.txt"), Site(driver=driver, labels="gfd"))


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("torch==2.3.1; onnxruntime-gpu", "needs cuDNN 9, but torch 2.3.1+cu121 installs cuDNN 8"),
        ("torch==2.3.1; onnxruntime-gpu==1.20.0", "use `torch>=2.4`"),
        ("torch==2.5.1; onnxruntime-gpu==1.18.1", "needs cuDNN 8"),
        (f"{FEED}; {CU121}; torch==2.3.1; onnxruntime-gpu==1.18.1", "needs cuDNN 9"),
        ("torch==2.5.1; ctranslate2==4.4.0", "use `ctranslate2>=4.5` or `torch<2.4`"),
        ("torch; ctranslate2<4.5", "torch 2.4 or newer installs cuDNN 9"),
        ("torch==2.3.1; ctranslate2==4.5.0", "use `ctranslate2>=4.6.3` or `torch>=2.4`"),
        ("torch==2.5.1; ctranslate2==3.24.0", "the libraries of CUDA 11"),
        ("jax==0.4.38; jaxlib==0.4.38; jax-cuda12-plugin==0.5.0", "`jax[cuda12]==0.4.38`"),
        ("jax==0.6.2; jax-cuda12-plugin", "`jax[cuda12]==0.6.2`"),
        ("jax; jax-cuda12-plugin==0.6.2", "`jax[cuda12]==0.6.2`"),
        ("tensorflow[and-cuda]==2.16.1", "Use 2.16.2"),
        ("tensorflow==2.16.1", "Use 2.16.2"),
        ("tensorflow[and-cuda]<2.16.2", "Use 2.16.2"),
        ("jax==0.6.2; jax-cuda12-plugin<0.6", "`jax[cuda12]==0.6.2`"),
        ("onnxruntime; onnxruntime-gpu", "overwrites the GPU build"),
        ("torch==2.1.0; torch-cluster==1.6.3+pt21cu118", "No index in requirements.txt serves"),
        (f"{CU121}; torch==2.4.0; torch-scatter==2.1.2+pt24cu121", "`torch-scatter==2.1.2+pt24cu121`"),
    ],
)
def test_the_conflict_is_named(lines, said):
    (warning,) = plan(lines).warnings
    assert said in warning


@pytest.mark.parametrize(
    "lines",
    [
        "torch==2.5.1; onnxruntime-gpu",
        "torch==2.3.1; onnxruntime-gpu==1.18.0",
        f"{FEED}; {CU121}; torch==2.3.1; onnxruntime-gpu==1.18.0",
        "torch==2.3.1; ctranslate2",
        "torch==2.3.1; ctranslate2==4.4.0",
        "ctranslate2==4.4.0",
        "jax==0.4.35; jaxlib==0.4.34; jax-cuda12-plugin==0.4.34",
        "jax[cuda12]==0.6.2; jax-cuda12-plugin",
        "jax; jax-cuda12-plugin",
        "jax==0.4.35; jaxlib==0.4.34; jax-cuda12-plugin==0.4.35",
        f"{FEED}; {CU121}; torch==2.3.1; onnxruntime-gpu<1.18.1",
        "tensorflow[and-cuda]==2.16.2",
        "--find-links https://wheels.invalid/; torch==2.1.0; torch-cluster==1.6.3+pt21cu118",
        f"{CU121}; torch==2.4.0+cu121; torchvision==0.19.0+cu121",
    ],
)
def test_a_sound_list_gets_no_warning(lines):
    assert not plan(lines).warnings


def test_an_error_advises_no_version_for_another_cudnn():
    with pytest.raises(PlanError, match=r"Use torch 2\.\d+\.\d\+cu118\.$"):
        plan(f"{CU121}; torch==2.3.1; onnxruntime-gpu==1.18.0")


@pytest.mark.parametrize(
    ("conda", "driver", "planned", "warns"),
    [
        (["openmm", "cudatoolkit=11.6"], "470.141.03", ["openmm", "cudatoolkit=11.4", "cuda-version=11.4"], True),
        (["openmm", "cudatoolkit=11.2"], "470.141.03", ["openmm", "cudatoolkit=11.2", "cuda-version=11.2"], False),
        (["openmm"], "550.54.15", ["openmm", "cuda-version=12.4"], False),
        (["openmm"], "580.65.06", ["openmm", "cuda-version=12.*"], False),
        (["openmm", "cupy"], "550.54.15", ["openmm", "cupy", "cuda-version=12.*"], True),
        (["openmm", "cuda-nvrtc=12.6"], "550.54.15", ["openmm", "cuda-nvrtc=12.6", "cuda-version=12.*"], True),
        (["cupy"], "550.54.15", ["cupy", "cuda-version=12.*"], False),
    ],
)
def test_a_package_that_makes_ptx_gets_no_newer_toolkit_than_the_driver(conda, driver, planned, warns):
    result = resolve(GpuSpec("V100", conda=conda), Site(driver=driver, labels="gfd"))
    assert (result.environment.conda_specs(), bool(result.warnings)) == (planned, warns)


@pytest.mark.parametrize(
    ("fields", "planned"),
    [
        ({}, []),
        ({"cuda": "12"}, ["onnxruntime-gpu[cuda,cudnn]>=1.21,<1.27"]),
        ({"packages": ["onnxruntime-gpu"], "image": "app:1"}, ["onnxruntime-gpu<=1.26.0"]),
        ({"conda": ["numpy"]}, ["onnxruntime=*=*cuda*", "numpy", "cuda-version=12.*"]),
    ],
)
def test_onnxruntime_as_the_framework(fields, planned):
    result = resolve(GpuSpec("T4", framework="onnxruntime", **fields), Site(driver="550.54.15", labels="gfd"))
    environment = result.environment
    assert (environment.requirements() + environment.conda_specs(), result.warnings) == (planned, ())
    assert result.expectation.framework == "onnxruntime"


@pytest.mark.parametrize("package", ["onnxruntime", "onnxruntime-gpu"])
def test_an_onnxruntime_that_would_run_on_the_cpu(package):
    (warning,) = resolve(GpuSpec(framework="onnxruntime", packages=[package]), Site(driver="550.54.15")).warnings
    assert warning.code == "cpu-build"


def test_the_extra_for_cuda_is_suggested():
    extras = "\n".join(f'{name} = ["torch==2.8.0"]' for name in ("cpu", "cuda", "rocm"))
    Path("pyproject.toml").write_text(f'[project]\nname = "a"\n[project.optional-dependencies]\n{extras}')
    (warning,) = resolve(GpuSpec(requirements="pyproject.toml")).warnings
    assert "`pyproject.toml[cuda]`" in warning
