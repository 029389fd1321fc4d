"""A package compiles kernels inside the task, but a compiler is missing or incompatible.

These are only warnings, because the kernels may already be built, or may never be called.
"""

from __future__ import annotations

from ..cause import WARNING, Fault, cause
from ..compatibility import numbers
from ..facts import Toolchain
from ..packages import NEED_NVCC, NEED_TRITON
from .frameworks import installed_at
from .view import View

_DEVEL_IMAGE = "Base the image on `nvidia/cuda:*-devel`, with the framework's CUDA version."


def _toolchain(view: View) -> Toolchain:
    return view.facts.toolchain or Toolchain()


def _packages_needing_nvcc(view: View) -> list[str]:
    torch = view.facts.framework("torch")
    is_cuda = view.expected.vendor == "nvidia" and torch and torch.backend == "cuda"
    return [name for name in _toolchain(view).packages if name in NEED_NVCC] if is_cuda else []


@cause(
    "cuda-toolkit-missing",
    "A package compiles CUDA code inside the task, but finds no CUDA toolkit.",
    f"{_DEVEL_IMAGE} Or install that toolkit, and set CUDA_HOME to it. For JAX, `jax[cuda12]` includes the compiler.",
    severity=WARNING,
    slurm="Load the CUDA module for the framework's CUDA version in the job, or set CUDA_HOME to that toolkit.",
    how_to_confirm="`nvcc --version` fails in the job, and CUDA_HOME has no bin/nvcc.",
)
def cuda_toolkit_missing(view: View) -> Fault | None:
    """DeepSpeed, FlashInfer or SGLang is installed without `nvcc`, or JAX for CUDA is installed without `ptxas`. The
    check searches CUDA_HOME, PATH, /usr/local/cuda and the installed wheels."""
    toolchain, packages = _toolchain(view), _packages_needing_nvcc(view)
    evidence = [view.variable("CUDA_HOME")]
    if packages and not toolchain.nvcc:
        return Fault(f"There is no nvcc, which {packages[0]} needs to compile its kernels.", evidence)
    has_jax = any(found.name == "jax" and found.installer == "pip" for found in view.gpu_builds)
    if has_jax and "jax" in toolchain.packages and not toolchain.ptxas:
        return Fault("There is no ptxas, which JAX needs to compile its kernels.", evidence)
    return None


@cause(
    "toolkit-mismatch",
    "The CUDA toolkit's compiler is incompatible with torch's CUDA version, the GPU or the host compiler.",
    "Set CUDA_HOME to a toolkit with torch's CUDA version, and use a GCC that this toolkit supports.",
    severity=WARNING,
    slurm="Load the CUDA module for torch's CUDA version, and a GCC that it supports.",
    how_to_confirm="`nvcc --version` differs from `torch.version.cuda`, or that CUDA does not support this gcc.",
)
def toolkit_mismatch(view: View) -> Fault | None:
    """A package that needs `nvcc` is installed, but nvcc's CUDA major version differs from torch's. A different minor
    version is allowed."""
    toolchain, packages, torch = _toolchain(view), _packages_needing_nvcc(view), view.facts.framework("torch")
    if not (packages and toolchain.nvcc_cuda and torch and torch.cuda):
        return None
    if numbers(toolchain.nvcc_cuda)[:1] == numbers(torch.cuda)[:1]:
        return None
    message = f"{packages[0]} would compile with CUDA {toolchain.nvcc_cuda}, but torch is built for {torch.cuda}."
    return Fault(message, [f"nvcc is {toolchain.nvcc}", installed_at(torch)])


@cause(
    "jit-compiler-missing",
    "Triton or `torch.compile` builds a module inside the task, but finds no C compiler or no Python headers.",
    "Install `gcc`, `g++` and this Python's headers (`build-essential` and `python3-dev` on Debian), or set CC.",
    severity=WARNING,
    slurm="Load a GCC module in the job, and use a Python that includes headers, such as conda's or uv's.",
    how_to_confirm="`gcc --version` fails in the job, or this Python's include directory has no Python.h.",
)
def jit_compiler_missing(view: View) -> Fault | None:
    """A package that runs Triton kernels, such as vLLM, is installed, but there is no C compiler (CC, `gcc` or `clang`)
    or no `Python.h`. Triton alone is not reported, because every CUDA build of torch installs it."""
    toolchain = _toolchain(view)
    packages = [name for name in toolchain.packages if name in NEED_TRITON]
    missing = [
        name
        for name, found in (("C compiler", toolchain.c_compiler), ("Python.h", toolchain.python_header))
        if not found
    ]
    if not packages or not missing or not view.gpu_builds:
        return None
    return Fault(f"There is no {' and no '.join(missing)}, which {packages[0]} needs for its Triton kernels.")
