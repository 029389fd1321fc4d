"""The GPU libraries that the check and `explain` know, and the packages that ship them."""

from __future__ import annotations

import re
from typing import Iterable, NamedTuple

from .compatibility import numbers

TOOLKIT = "toolkit"  # what the frameworks link. The check resolves only these dependencies.
ADD_ON = "add-on"  # NVIDIA's other libraries
DRIVER, ROCM, TORCH = "driver", "rocm", "torch"


class KnownLibrary(NamedTuple):
    kind: str
    # For TOOLKIT, the middle of the wheel's name: nvidia-<this>-cu12. For ADD_ON, the package's name. For DRIVER, the
    # driver capability that makes the container runtime mount the library.
    package: str = ""
    symbols: str = ""  # the prefix of its function names


# Keyed by the name after `lib`. A file's name may add a suffix, as in libcudnn_ops.so.
LIBRARIES = {
    "cudart": KnownLibrary(TOOLKIT, "cuda-runtime", "cuda"),
    "cublas": KnownLibrary(TOOLKIT, "cublas", "cublas"),
    "cublasLt": KnownLibrary(TOOLKIT, "cublas"),
    "cudnn": KnownLibrary(TOOLKIT, "cudnn", "cudnn"),
    "cufft": KnownLibrary(TOOLKIT, "cufft", "cufft"),
    "cufile": KnownLibrary(TOOLKIT, "cufile"),
    "cupti": KnownLibrary(TOOLKIT, "cuda-cupti", "cupti"),
    "curand": KnownLibrary(TOOLKIT, "curand"),
    "cusolver": KnownLibrary(TOOLKIT, "cusolver", "cusolver"),
    "cusparse": KnownLibrary(TOOLKIT, "cusparse", "cusparse"),
    "cusparseLt": KnownLibrary(TOOLKIT, "cusparselt"),
    "nccl": KnownLibrary(TOOLKIT, "nccl", "nccl"),
    "nvJitLink": KnownLibrary(TOOLKIT, "nvjitlink", "__nvJitLink"),
    "nvrtc": KnownLibrary(TOOLKIT, "cuda-nvrtc", "nvrtc"),
    "nvshmem": KnownLibrary(TOOLKIT, "nvshmem", "nvshmem"),
    "nvToolsExt": KnownLibrary(TOOLKIT, "nvtx"),
    **{name: KnownLibrary(ADD_ON, f"nvidia-{name}-cu12") for name in ("npp", "nvjpeg", "nvfatbin", "nvcomp")},
    "nvvm": KnownLibrary(ADD_ON, "nvidia-cuda-nvcc-cu12"),
    "cutensor": KnownLibrary(ADD_ON, "cutensor-cu12"),
    **dict.fromkeys(("nvinfer", "nvonnxparser"), KnownLibrary(ADD_ON, "tensorrt")),
    **dict.fromkeys(("cuda", "nvidia-ptxjitcompiler", "nvidia-nvvm", "nvidia-opencl"), KnownLibrary(DRIVER, "compute")),
    "nvidia-ml": KnownLibrary(DRIVER, "utility"),
    **dict.fromkeys(("nvcuvid", "nvidia-encode", "nvidia-opticalflow"), KnownLibrary(DRIVER, "video")),
    **dict.fromkeys(
        ("nvoptix", "EGL_nvidia", "GLX_nvidia", "nvidia-gl", "nvidia-egl"), KnownLibrary(DRIVER, "graphics")
    ),
    **dict.fromkeys(("amdhip64", "hsa-runtime64", "MIOpen", "rccl", "rocblas", "hipblas"), KnownLibrary(ROCM)),
    **dict.fromkeys(("hiprtc", "hipfft", "hiprand", "hipsolver", "hipsparse", "roctx64"), KnownLibrary(ROCM)),
    **dict.fromkeys(("torch_cuda", "c10_cuda", "torch_hip", "c10_hip"), KnownLibrary(TORCH)),
}
# Only for the libraries that gain new functions between releases.
SYMBOL_PREFIXES = {
    f"lib{name}": LIBRARIES[name].symbols
    for name in ("cudart", "cublas", "cudnn", "cupti", "cusparse", "nccl", "nvJitLink", "nvrtc")
}
# From CUDA 13 on, the toolkit's wheels drop the `-cuNN` suffix. These are released separately, and keep it.
_ALWAYS_SUFFIXED = ("cudnn", "cusparselt", "nccl", "nvshmem")
FIRST_CUDA_WITH_WHEELS = 11
# A soname ends with the CUDA major, except for these. The exceptions come from NVIDIA's wheels and toolkits.
_SONAME_ENDINGS = {
    10: {},
    11: {"cudart": "11.0", "cufft": "10", "nvrtc": "11.2"},
    12: {"cufft": "11", "cusolver": "11"},
    13: {"cufft": "12", "cusolver": "12", "cusparse": "12"},
}
_SONAME_ENDINGS_OF_MINORS: dict[tuple[int, ...], dict[str, str]] = {
    (10, 1): {"cudart": "10.1"},
    (10, 2): {"cudart": "10.2"},
    (11, 0): {"cusolver": "10"},
}


def component(library: str) -> str | None:
    """The part of CUDA that a file name belongs to, or None. Driver libraries give None."""
    match = re.match(r"lib([A-Za-z]+)", library)
    known = LIBRARIES.get(match.group(1)) if match else None
    return known.package if known and known.kind == TOOLKIT else None


def wheel_for(library: str, cuda_major: int) -> str | None:
    return wheel_of_component(component(library), cuda_major)


def wheel_of_component(name: str | None, cuda_major: int) -> str | None:
    if name is None or cuda_major < FIRST_CUDA_WITH_WHEELS:
        return None
    return f"nvidia-{name}-cu{cuda_major}" if cuda_major < 13 or name in _ALWAYS_SUFFIXED else f"nvidia-{name}"


def conda_package_for(library: str, cuda_major: int) -> str | None:
    name = component(library)
    if name is None or name in ("cudnn", "cusparselt", "nccl"):
        return name
    if cuda_major < 12:
        return "cudatoolkit"
    conda_names = {"cuda-runtime": "cuda-cudart", "nvtx": "cuda-nvtx", "nvshmem": "libnvshmem3"}
    return conda_names.get(name, name if name.startswith("cuda-") else f"lib{name}")


def sonames(libraries: Iterable[str], cuda: str, cudnn: str = "") -> list[str]:
    """The file names of these libraries, such as `cufft`, and of cuDNN. Empty for an unknown CUDA version."""
    version = numbers(cuda)
    if not version or version[0] not in _SONAME_ENDINGS or version[:2] == (10, 0):
        return []
    endings = {**_SONAME_ENDINGS[version[0]], **_SONAME_ENDINGS_OF_MINORS.get(version[:2], {})}
    names = [f"lib{name}.so.{endings.get(name, version[0])}" for name in libraries]
    return names + [f"libcudnn.so.{major}" for major in numbers(cudnn)[:1]]
