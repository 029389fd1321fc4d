"""Readers (see `readers`) that put the library, package or version from a message into the fix."""

from __future__ import annotations

import re

from ..catalog.torch_index import PROJECTS, PYTORCH_INDEX
from ..check.compatibility import OLDEST_DRIVER
from ..check.libraries import (
    DRIVER,
    LIBRARIES,
    ROCM,
    TOOLKIT,
    conda_package_for,
    sonames,
    wheel_for,
    wheel_of_component,
)
from .signature import Reading

_FILE = re.compile(
    rf"lib({'|'.join(sorted(LIBRARIES, key=len, reverse=True))})[\w-]{{0,30}}\.so((?:\.\d{{1,4}}){{0,4}})"
)
_LOCAL_VERSION = re.compile(r"([A-Za-z][\w.-]{0,60}?)(?:\[[\w,-]{1,40}\])?(?:===?|\()(\d[\w.]{0,20})\+(\w[\w.]{0,40})")
_OTHER_BUILD = "Or, for the package that needs it, install the build for the CUDA version that you have."


def read_missing_library(text: str) -> Reading | None:
    found = _FILE.match(text)
    if not found:
        return None
    file, name, suffix = found[0], found[1], found[2].lstrip(".")
    kind, package, _ = LIBRARIES[name]
    if kind == DRIVER:
        return Reading(
            fix=f"{file} is part of the driver, and a container gets it only with the capability `{package}`. Set "
            f"NVIDIA_DRIVER_CAPABILITIES=compute,utility,{package} for the container. The node's driver must include "
            "that library, but a headless or server package may omit it. Outside a container, put its directory on "
            "LD_LIBRARY_PATH."
        )
    if kind == ROCM:
        return Reading(
            fix=f"{file} is part of ROCm. Install the ROCm release that the package was built for, and put "
            "/opt/rocm/lib on LD_LIBRARY_PATH. On NVIDIA GPUs, install the package's CUDA build."
        )
    source = _toolkit_source(file, name, suffix) if kind == TOOLKIT else _add_on_source(name, package, suffix)
    return Reading(fix=f"Install {source}, and put the directory of {file} on LD_LIBRARY_PATH. {_OTHER_BUILD}")


def _add_on_source(name: str, package: str, suffix: str) -> str:
    major = suffix.partition(".")[0]
    if name not in ("npp", "nvjpeg", "nvfatbin") or not major:  # only these share the toolkit's version number
        return f"`{package}`"
    wheel = wheel_of_component(name, int(major))
    return f"`{wheel}`" if wheel else f"the CUDA {major} toolkit"


def _toolkit_source(file: str, name: str, suffix: str) -> str:
    number = suffix.partition(".")[0]
    if name == "cudnn" and number and int(number) < 8:  # older than NVIDIA's wheels
        return f"cuDNN {number} (`cudnn={number}` with conda)"
    if name == "cudnn" and number:
        return f"cuDNN {number} (`nvidia-cudnn-cu12=={number}.*` with pip, or `cudnn={number}` with conda)"
    majors = [major for major in OLDEST_DRIVER if sonames([name], str(major))[0].split(".")[2] == number]
    if name in ("curand", "nccl", "cufile", "cusparseLt", "nvshmem", "nvToolsExt") or not number:
        majors = [12, 13]  # their file names do not indicate the toolkit's version
    wheels = " or ".join(f"`{wheel}`" for major in majors if (wheel := wheel_for(file, major)))
    if not wheels:
        return f"the CUDA toolkit that has {file}"
    toolkit = f"the CUDA {' or '.join(map(str, majors))} toolkit"
    return f"{wheels} with pip, `{conda_package_for(file, majors[-1])}` with conda, or {toolkit}"


def _local_requirement(text: str) -> re.Match[str] | None:
    """The requirement in an installer's error, if it has a local version such as `+cu124`."""
    rest = re.split(r"requirement|foundfor|versionof|candidatesfor|matches|dependson|Because", text[:200])
    return next(filter(None, map(_LOCAL_VERSION.match, rest)), None)


def read_local_version(text: str) -> Reading | tuple[()]:
    requirement = _local_requirement(text)
    if requirement is None:
        return ()
    # The text has no spaces, so the next word may be joined to the local version.
    name, version = requirement[1], requirement[2]
    known = re.match(r"cu\d{2,3}(?!torch)|rocm\d(\.\d){1,2}|cpu|xpu", requirement[3])
    if name.lower().replace("_", "-") in PROJECTS and known:
        index = f"nightly/{known[0]}" if ".dev" in version else known[0]
        return Reading(
            fix=f"{name} {version}+{known[0]} is only on PyTorch's index. Add `--extra-index-url {PYTORCH_INDEX}/"
            f"{index}`, or a source with that URL for uv or Poetry. If you already have, that index lacks this "
            "version for this Python or CPU. Run `gpuflow plan GPU --torch VERSION` to find one that exists."
        )
    if for_torch := re.match(r"pt(\d)(\d{1,2})(cu\d{2,3}|cpu)", requirement[3]):
        page = "https://data.pyg.org/whl/torch-{}.{}.0+{}.html".format(*for_torch.groups())
        return Reading(fix=f"{name} {version}+{for_torch[0]} is on PyG's wheel page. Add `--find-links {page}`.")
    if name == "jaxlib":
        page = "https://storage.googleapis.com/jax-releases/jax_cuda_releases.html"
        return Reading(fix=f"Add `--find-links {page}`, or install `jax[cuda12]`, which is on PyPI.")
    return Reading(
        fix=f"PyPI has no version of {name} with a `+`. Add the index or the wheel page that {name} publishes "
        f"(`--extra-index-url` or `--find-links`), or ask for plain {version}."
    )


def read_plain_version(text: str) -> tuple[()] | None:
    """Ignore a requirement with a local version, which has a separate signature."""
    return () if _local_requirement(text) else None


def read_driver_version(text: str) -> Reading | None:
    """torch prints the driver's CUDA version as a number, such as 11080 for 11.8."""
    found = re.search(r"foundversion(\d\d)0(\d)0", text[:200])
    if not found:
        return None
    return Reading(
        fix=f"The driver supports CUDA {found[1]}.{found[2]}. Install a build of torch for CUDA {found[1]}: "
        "`gpuflow plan GPU --torch latest --driver VERSION` shows the build and its index. Or upgrade the driver."
    )
