"""A CUDA library that the framework needs is missing, shadowed or too old."""

from __future__ import annotations

import os
from typing import Sequence

from ..cause import AT_FRAMEWORK_IMPORT, WARNING, Fault, cause
from ..compatibility import numbers
from ..facts import Framework, Library
from ..gpu_builds import GPU_BUILDS
from ..libraries import conda_package_for, wheel_for
from ..packages import ONNXRUNTIME
from .frameworks import REBUILD, companions_of_torch, installed_at, worst
from .view import View

_FIRST_WITH_PRELOAD_DLLS = (1, 21)
_FIRST_CUPY_WITH_WHEELS = (14,)
_FIRST_TENSORFLOW_WITH_NVML = (2, 22)


@cause(
    "cuda-library-missing",
    "A CUDA library that the framework needs cannot be found.",
    "Reinstall the framework together with its dependencies, for Linux.",
    metaflow=f"An environment that was resolved on a Mac, or cached, may be missing NVIDIA's wheels. {REBUILD}",
    flyte="Rebuild the image, with the framework named in the spec.",
    how_to_confirm="No file of that name is in the environment or the CUDA toolkit.",
    stops=AT_FRAMEWORK_IMPORT,
)
def cuda_library_missing(view: View) -> Fault | None:
    """A library is not in any directory that the loader or the framework searches, or its file is empty or truncated.
    The driver is not involved, so `nvidia-smi` works. This is only a warning if the job could still load the library
    first, through another framework or onnxruntime's `preload_dlls()`."""
    builds = view.gpu_builds + [companion for companion, mismatch in companions_of_torch(view) if not mismatch]
    faults = [*(_missing_libraries(view, found) for found in builds), _tensorflow_without_nvml(view)]
    return worst([fault for fault in faults if fault])


def _tensorflow_without_nvml(view: View) -> Fault | None:
    found, nvidia = view.facts.framework("tensorflow"), view.nvidia
    if found is None or found not in view.gpu_builds or numbers(found.version) < _FIRST_TENSORFLOW_WITH_NVML:
        return None
    if not nvidia.library or not view.gpus or nvidia.nvml_init is not None or nvidia.stopped_in:
        return None
    return Fault(
        "The driver's libnvidia-ml.so.1 does not load, and tensorflow finds no GPU without it.",
        [installed_at(found), view.variable("NVIDIA_DRIVER_CAPABILITIES")],
        severity=WARNING,  # not an error, because this has been observed only with a fake driver
        fix="Install the driver's utilities. In a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility.",
    )


def _missing_libraries(view: View, found: Framework) -> Fault | None:
    missing = [library for library in found.libraries if library.path is None]
    if not missing:
        return None
    severity, stops = view.severity_for(found.name), view.stops_for(found.name)
    truncated = [library.truncated for library in missing if library.truncated]
    if truncated:
        message = f"{found.name} needs {os.path.basename(truncated[0])}, whose file is truncated."
        hint = "An install or a copy was interrupted, or the disk was full."
        return Fault(message, [*truncated, installed_at(found)], hint, severity=severity, stops=stops)
    evidence = [f"{library.name} is needed by {library.needed_by}" for library in missing]
    evidence += [installed_at(found), view.variable("LD_LIBRARY_PATH")]
    more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
    message = f"{found.name} needs {missing[0].name}{more}, which the loader cannot find."
    directories = ":".join(dict.fromkeys(library.elsewhere for library in missing if library.elsewhere))
    add_to_path = directories and f"Add {directories} to LD_LIBRARY_PATH."
    preload_advice = _preload_advice(view, found, missing)
    if preload_advice:
        return Fault(
            message, evidence, severity=WARNING, fix=f"It works only if the job {preload_advice}. {add_to_path}"
        )
    absent = [library for library in missing if not library.elsewhere]
    if not absent:  # the job may extend LD_LIBRARY_PATH itself, so with `--for` this is only a warning
        return Fault(
            message, evidence, severity=WARNING if view.facts.target else severity, stops=stops, fix=add_to_path
        )
    hint = f"{add_to_path} {_install_hint(found, absent)}".strip()
    return Fault(message, evidence, hint, severity=severity, stops=stops)


def _can_preload(found: Framework) -> bool:
    return found.name == ONNXRUNTIME and numbers(found.version) >= _FIRST_WITH_PRELOAD_DLLS


def _preload_advice(view: View, found: Framework, missing: Sequence[Library]) -> str | None:
    """Describe what the job can do, after the import, to load the missing libraries before the framework needs them."""
    if found.name == "torch":  # torch needs them during the import
        return None
    are_in_wheels = all("/nvidia/" in (library.elsewhere or "") for library in missing)
    if _can_preload(found) and are_in_wheels:
        return "calls `onnxruntime.preload_dlls()` before it creates a session"
    if found.name == "cupy" and are_in_wheels:  # CuPy opens NVRTC only for its first kernel
        return "first loads that file, as torch and RAPIDS do"
    for other in view.gpu_builds:
        loaded = {library.name for library in other.libraries if library.path}
        if all(library.name in loaded for library in missing):
            return f"first {'imports' if other.name == 'torch' else 'uses'} {other.name}, which loads the same files"
    return None


def _install_hint(found: Framework, absent: Sequence[Library]) -> str:
    major = (numbers(found.cuda or "") or (0,))[0]
    is_conda = found.installer == "conda"
    names = ((conda_package_for if is_conda else wheel_for)(library.name, major) for library in absent)
    packages = " ".join(dict.fromkeys(filter(None, names)))
    if is_conda and packages:
        return f"Install {packages} with conda."
    if found.name not in GPU_BUILDS and packages:
        return f"Install {packages}."
    toolkit = f"the CUDA {found.cuda} toolkit"
    if found.name != "cupy":
        toolkit += " and its cuDNN"
    build, version = GPU_BUILDS.get(found.name, {}).get(major), numbers(found.version)
    name = build.name if build and version >= numbers(build.first) else ""
    if found.name == "cupy" and version >= _FIRST_CUPY_WITH_WHEELS:
        name += "[ctk]"
    if "[" not in name:  # this release does not look in NVIDIA's wheels
        return f"Install {toolkit}."
    preload = ", and call `onnxruntime.preload_dlls()`" if _can_preload(found) else ""
    return f"Install `{name}=={found.version}`, which includes {packages}{preload}. Or use an image with {toolkit}."


@cause(
    "library-shadowed",
    "LD_LIBRARY_PATH or LD_PRELOAD puts an older CUDA library before the wheel's copy.",
    "Remove the CUDA toolkit's directory from LD_LIBRARY_PATH, because the wheels include these libraries. Keep the "
    "driver's directory.",
    severity=WARNING,
    slurm="Do not `module load` a CUDA toolkit for this job, because the wheels include these libraries.",
    how_to_confirm="The job works with LD_LIBRARY_PATH unset.",
    stops=AT_FRAMEWORK_IMPORT,
)
def library_shadowed(view: View) -> Fault | None:
    """The copy that would load is missing symbols that the wheel's copy has. This is an error only if one of those
    symbols is needed."""
    faults = []
    for found in view.gpu_builds:
        for library in (library for library in found.libraries if library.is_older):
            evidence = [f"{library.path} would load", f"the wheel's copy is {library.hides}"]
            evidence += [
                f"{library.needed_by} needs {symbol}, which this copy lacks" for symbol in library.missing_symbols
            ]
            is_fatal = library.missing_symbols and not (_can_preload(found) or view.facts.target)
            severity = view.severity_for(found.name) if is_fatal else WARNING
            message = f"An older {library.name} shadows the one that {found.name} came with."
            is_on_path = library.found_via == "LD_LIBRARY_PATH"
            hint = "" if is_on_path else f"Remove it from LD_PRELOAD, or import {found.name} first."
            faults.append(Fault(message, evidence, hint, severity=severity, stops=view.stops_for(found.name)))
    return worst(faults)


@cause(
    "cuda-library-too-old",
    "cuDNN, NCCL or another CUDA library is older than the framework needs, or is for another CUDA major version.",
    "Reinstall the framework with its dependencies (`--force-reinstall`), after any package that pins other "
    "versions of NVIDIA's wheels. Keep `nvidia-*` wheels for only one CUDA major version.",
    how_to_confirm="The job fails with LD_LIBRARY_PATH unset too, and `pip list` shows older `nvidia-*` wheels than "
    "the framework requires, or both -cu12 and -cu13.",
    stops=AT_FRAMEWORK_IMPORT,
)
def cuda_library_too_old(view: View) -> Fault | None:
    """A library that torch will load is missing a symbol that torch needs, so `import torch` fails. This is only a
    warning if cuDNN is merely older than the version that the framework requires, or if a wheel for a different CUDA
    major version has overwritten the file."""
    faults = []
    for found in view.gpu_builds:
        for library in (library for library in found.libraries if not library.is_older):
            overwritten = library.overwritten_by and f"{library.overwritten_by} has overwritten it"
            evidence = [
                f"{library.needed_by} needs {symbol}, which this copy lacks" for symbol in library.missing_symbols
            ]
            evidence += filter(None, [overwritten, library.older_than_pin])
            if evidence:
                severity = view.severity_for(found.name) if library.missing_symbols else WARNING
                message = f"{library.name} is not the one that {found.name} was built against."
                evidence = [f"{library.path} would load", *evidence, installed_at(found)]
                faults.append(Fault(message, evidence, severity=severity))
    return worst(faults)
