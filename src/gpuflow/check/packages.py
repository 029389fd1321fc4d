"""The GPU libraries and framework extensions that the check knows about."""

from __future__ import annotations

import re
from typing import Iterable, NamedTuple

from .facts import COMPANIONS


class Compiled(NamedTuple):
    """The compiled libraries that a package always loads. The check skips any that load only on some machines."""

    libraries: str  # a pattern for their file names, without the extension
    directory: str = ""  # relative to the package's directory
    has_fallback: bool = False  # its callers use other kernels if it has no code for the GPU


EXTENSIONS = {
    "torchvision": Compiled("_C(_stable)?", has_fallback=True),
    "torchaudio": Compiled("libtorchaudio", "lib", has_fallback=True),
    "torchcodec": Compiled(r"libtorchcodec(_image|(_core|_decoder|_custom_ops)?\d)", has_fallback=True),
    "flash_attn": Compiled("flash_attn_2_cuda", "..", has_fallback=True),
    "xformers": Compiled("_C", has_fallback=True),
    "vllm": Compiled("_C(_stable_libtorch)?"),
    "bitsandbytes": Compiled(r"libbitsandbytes_cuda\d+", has_fallback=True),  # up to 0.44 it has a second library
    "mamba_ssm": Compiled("selective_scan_cuda", "..", has_fallback=True),
    "causal_conv1d": Compiled("causal_conv1d_cuda", "..", has_fallback=True),
    "torch_scatter": Compiled("_scatter_cuda"),
    "torch_sparse": Compiled("_spmm_cuda"),
    "torch_cluster": Compiled("_knn_cuda"),
    "mmcv": Compiled("_ext"),
    "detectron2": Compiled("_C"),
    "pytorch3d": Compiled("_C"),
}
# These compile kernels inside the task.
NEED_NVCC = ("deepspeed", "flashinfer", "sglang")
NEED_TRITON = ("vllm", "sglang", "unsloth", "liger_kernel", "mamba_ssm")
ONNXRUNTIME = "onnxruntime"


class GpuLibrary(NamedTuple):
    modules: str
    projects: str  # a pattern for the PyPI and conda-forge names of the library and of packages built on it
    is_ambiguous: bool = False  # a CPU wheel, or a project's own code, often has a module of that name


_ON_TORCH = "vllm|sglang|xformers|flash-attn|flashinfer-python|deepspeed|bitsandbytes|unsloth|mamba-ssm|causal-conv1d"
# The libraries that a job can use to compute on a GPU. The frameworks come first.
GPU_LIBRARIES = {
    "torch": GpuLibrary("torch", rf"torch(vision|audio|codec)?|pytorch(-gpu|-cpu)?|{_ON_TORCH}"),
    "tensorflow": GpuLibrary("tensorflow", r"(tensorflow|tf-nightly)(-gpu|-cpu|-rocm)?"),
    "jax": GpuLibrary("jax", r"jax(lib|-(cuda|rocm)\d+-\w+)?"),
    "cupy": GpuLibrary("cupy", r"(amd-)?cupy(-cuda\w+|-rocm[\d-]*)?"),
    "rapids": GpuLibrary("cudf cuml cugraph cuopt rmm", r"rapids|(cudf|cuml|cugraph|cuopt|rmm)(-cu\d+)?"),
    "onnxruntime": GpuLibrary("onnxruntime", r"onnxruntime-(gpu|rocm|migraphx|genai-cuda)", is_ambiguous=True),
    "xgboost": GpuLibrary("xgboost", r"(py-)?xgboost(-gpu|-cu\d+)?"),
    "lightgbm": GpuLibrary("lightgbm", "lightgbm"),
    "catboost": GpuLibrary("catboost", "catboost"),
    "llama.cpp": GpuLibrary("llama_cpp", r"llama-cpp(-python)?"),
    "ctranslate2": GpuLibrary("ctranslate2", "ctranslate2|faster-whisper"),
    "tensorrt": GpuLibrary("tensorrt", r"tensorrt(-cu\d+)?"),
    "paddle": GpuLibrary("paddle", "paddlepaddle-gpu", is_ambiguous=True),
    "faiss": GpuLibrary("faiss", r"faiss-gpu(-cuvs|-cu\d+)?", is_ambiguous=True),
    "numba-cuda": GpuLibrary("numba_cuda", "numba-cuda"),
    "pycuda": GpuLibrary("pycuda", "pycuda"),
    "warp": GpuLibrary("warp", "warp-lang", is_ambiguous=True),
    "taichi": GpuLibrary("taichi", "taichi"),
    "openmm": GpuLibrary("openmm", r"openmm(-cuda-\d+)?"),
}

_MODULE_OF = {"onnxruntime_gpu": ONNXRUNTIME, "mmcv_full": "mmcv", ONNXRUNTIME: None}


def checked_modules(projects: Iterable[str]) -> tuple[str, ...]:
    """The modules of these projects whose faults are errors when listed. Companions are in `Expectation.companions`."""
    names = (project.replace("-", "_") for project in projects)
    modules = {_MODULE_OF.get(name, name) for name in names}
    return tuple(name for name in (*EXTENSIONS, ONNXRUNTIME) if name in modules and name not in COMPANIONS)


def modules_of(libraries: Iterable[str | None]) -> list[str]:
    return [module for name in libraries if name in GPU_LIBRARIES for module in GPU_LIBRARIES[name].modules.split()]


def gpu_libraries(projects: Iterable[str]) -> set[str]:
    """The keys of `GPU_LIBRARIES` that these normalised project names match."""
    listed = "\n".join(projects)
    return {name for name, library in GPU_LIBRARIES.items() if re.search(rf"(?m)^({library.projects})$", listed)}
