"""The compilers that a package would find inside the task. None is ever run."""

from __future__ import annotations

import glob
import os
import re
import sys
import sysconfig
from typing import Iterable, Sequence

from ..facts import Toolchain
from .files import read_text
from .programs import which

# Relative to the parent of nvcc's `bin` directory. The second is conda's layout.
_VERSION_HEADERS = ("include/cuda.h", "targets/*/include/cuda.h")


def probe(packages: Sequence[str]) -> Toolchain:
    nvcc = _cuda_tool("nvcc")
    # Debian's default scheme points under /usr/local, so use posix_prefix, as Triton does.
    header = os.path.join(sysconfig.get_paths("posix_prefix")["include"], "Python.h")
    return Toolchain(
        packages=tuple(packages),
        nvcc=nvcc,
        nvcc_cuda=_toolkit_version(nvcc) if nvcc else None,
        ptxas=_cuda_tool("ptxas"),
        c_compiler=os.environ.get("CC") or which("gcc") or which("clang"),
        python_header=_first_file([header]),
    )


def _cuda_tool(name: str) -> str | None:
    """Search in the same order as `torch.utils.cpp_extension`, and then where XLA and FlashInfer also search."""
    homes = filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
    xla = re.findall(r"--xla_gpu_cuda_data_dir=(\S+)", os.environ.get("XLA_FLAGS", ""))
    wheels = (path for entry in sys.path for path in glob.glob(os.path.join(glob.escape(entry), "nvidia/*")))
    others = ("/usr/local/cuda", *xla, *wheels, sys.prefix, "/opt/cuda")
    return (
        _first_file(os.path.join(home, "bin", name) for home in homes)
        or which(name)
        or _first_file(os.path.join(home, "bin", name) for home in others)
    )


def _first_file(paths: Iterable[str]) -> str | None:
    return next(filter(os.path.isfile, paths), None)


def _toolkit_version(nvcc: str) -> str | None:
    home = os.path.dirname(os.path.dirname(os.path.realpath(nvcc)))
    headers = (path for pattern in _VERSION_HEADERS for path in glob.glob(os.path.join(glob.escape(home), pattern)))
    for path in headers:
        number = re.search(r"#define CUDA_VERSION (\d+)", read_text(path))
        if number:
            return f"{int(number[1]) // 1000}.{int(number[1]) % 1000 // 10}"
    listed = re.search(r'"cuda(?:_nvcc)?"\s*:[^}]*"version"\s*:\s*"(\d+\.\d+)', read_text(f"{home}/version.json"))
    return listed[1] if listed else None
