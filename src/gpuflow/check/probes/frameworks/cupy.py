"""CuPy, and RAPIDS on top of it. CuPy compiles nearly every kernel when it first runs, so it needs NVRTC."""

from __future__ import annotations

import os
import re
import sys
from typing import Sequence

from ...facts import Framework, Library
from ...libraries import sonames
from ..installed import Package
from ..loader import Loader


def read(package: Package, mapped: Sequence[str]) -> list[Framework]:
    module = os.path.basename(package.directory)
    if module != "cupy":
        name, version = package.distribution(rf"{module}(_cu\d+)?") or ("", "")
        return [
            _with_cuda_version(
                Framework("rapids", version, package.directory, package.installer(module)), name, package
            )
        ]
    name, version = package.distribution(r"(amd_)?cupy(_cuda\w+|_rocm\w*)?") or ("", "")
    found = Framework("cupy", version, package.directory, package.installer("cupy", "cupy-core"))
    if "rocm" in name or "amd" in name:
        return [found._replace(backend="rocm")]
    found = _with_cuda_version(found, name, package)
    is_for_any_minor = re.fullmatch(r"cupy_cuda\d\dx", name)
    return [found._replace(libraries=tuple(_nvrtc(package, str(found.cuda), mapped))) if is_for_any_minor else found]


def _with_cuda_version(found: Framework, distribution: str, package: Package) -> Framework:
    """A wheel has its CUDA major version in its name. A conda package uses its environment's CUDA version."""
    in_name = re.search(r"_cu(?:da)?(\d\d)", distribution)
    if in_name:
        return found._replace(backend="cuda", cuda=in_name.group(1), installer="pip")
    toolkit = package.conda.get("cuda-version") or package.conda.get("cudatoolkit")
    if found.installer == "conda" and toolkit:
        return found._replace(backend="cuda", cuda=".".join(toolkit[0].split(".")[:2]))
    return found


def _nvrtc(package: Package, major: str, mapped: Sequence[str]) -> list[Library]:
    """CuPy 14 and later use cuda-pathfinder, which searches more places than the loader, for CUDA 12 or 13."""
    has_pathfinder = "pathfinder" in package.text("_environment.py")
    variables = ("CONDA_PREFIX", "CUDA_PATH", "CUDA_HOME") if has_pathfinder else ()
    homes = filter(None, (sys.prefix, *map(os.environ.get, variables)))
    directories = [os.path.join(home, name) for home in homes for name in ("lib64", "lib")]
    attempts = [
        Loader(mapped, falls_back_on_wheels=has_pathfinder, extra_directories=directories).open_from(
            package.directory, sonames(["nvrtc"], candidate), preloads=has_pathfinder
        )
        for candidate in dict.fromkeys((major, "12", "13") if has_pathfinder else (major,))
    ]
    return next((found for found in attempts if found and found[0].path), attempts[0])
