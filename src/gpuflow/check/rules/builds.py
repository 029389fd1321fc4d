"""The framework's build is incompatible with this GPU or this driver."""

from __future__ import annotations

import os
from typing import Callable

from ..cause import AT_FRAMEWORK_IMPORT, AT_GPU_IMPORT, NODE, TASK, WARNING, Fault, cause
from ..compatibility import (
    GPU_TOO_NEW,
    GPU_TOO_OLD,
    OLDEST_CAPABILITY,
    OLDEST_DRIVER,
    VIA_PTX,
    driver_runs,
    gfx_support,
    needs_jetson_build,
    numbers,
    support,
)
from ..facts import Framework, Gpu
from ..gpu_builds import GPU_BUILDS
from .frameworks import installed_at, worst
from .models import describe
from .view import View

_PLAN_HINT = "`gpuflow plan MODEL --torch latest --driver VERSION` names a compatible torch."
_NAME_GPUS_FIX = "Name the GPU in the spec or the site's `gpus`, and gpuflow picks a compatible torch."
_JETSON = "This is a Jetson GPU: use NVIDIA's torch for your JetPack."
_AMPERE = 80


def _torch_cuda(build: Framework) -> tuple[int, ...]:
    return numbers(build.cuda or "") if build.name == "torch" else ()


def _support(view: View, build: Framework, gpu: Gpu) -> str | None:
    if gpu.gfx:
        return None if view.env.get("HSA_OVERRIDE_GFX_VERSION") else gfx_support(build.architectures, gpu.gfx)
    if not gpu.capability:
        return None
    major = (numbers(build.cuda or "") or (0,))[0]
    verdict = support(build.architectures, gpu.capability, _torch_cuda(build))
    if verdict is None and gpu.capability < OLDEST_CAPABILITY.get(major, 0):
        return GPU_TOO_OLD
    # CUDA 10's PTX compiles on Ampere, but its cuDNN and TensorFlow's generated kernels do not run there.
    return GPU_TOO_NEW if verdict == VIA_PTX and 0 < major < 11 and gpu.capability >= _AMPERE else verdict


def _incompatible_build(
    view: View, fails: Callable[[Framework, Gpu], bool], message: str, alternative: str = ""
) -> Fault | None:
    """Return the most severe fault among the builds for which `fails` is true on some GPU.

    `alternative` ("an older" or "a newer") describes the build to recommend. It is not used for torch, because the
    causes' default fixes already cover torch.
    """
    faults = []
    for build in view.gpu_builds:
        failing = [gpu for gpu in view.gpus if fails(build, gpu)]
        if not failing:
            continue
        gpus = " or the ".join(map(describe, failing if view.facts.target else failing[:1]))
        code = " ".join(build.architectures)
        faults.append(
            Fault(
                message=message.format(build=f"{build.name} {build.version}", gpu=gpus),
                evidence=[installed_at(build), code and f"it is compiled for {code}"],
                hint=_JETSON if needs_jetson_build(failing[0].capability or 0, _torch_cuda(build)) else "",
                severity=WARNING if view.has_enough_without(failing) else view.severity_for(build.name),
                blame=view.blame_for(failing[0]),
                stops=view.stops_for(build.name),
                fix=_other_build_fix(build, failing[0], alternative) if alternative and build.name != "torch" else "",
            )
        )
    return worst(faults)


def _other_build_fix(build: Framework, gpu: Gpu, alternative: str) -> str:
    advice = (
        f"Use a build of {build.name} that has code for this GPU, most likely {alternative} one. Or use another GPU."
    )
    cuda_major = numbers(build.cuda or "")[:1]
    is_gpu_dropped = cuda_major and (gpu.capability or 0) < OLDEST_CAPABILITY.get(cuda_major[0], 0)
    return f"{advice} {_install_hint(build, cuda_major[0] - 1)}".strip() if is_gpu_dropped else advice


def _install_hint(build: Framework, major: int) -> str:
    """Explain how to get this framework's build for a CUDA major version, using the same installer as before."""
    if build.installer == "conda":
        return f"With conda, ask for `cuda-version={major}`."
    known = GPU_BUILDS.get(build.name, {}).get(major)
    return f"{build.name}'s build for CUDA {major} is `{known.requirement}`." if known else ""


@cause(
    "gpu-too-old-for-build",
    "The build no longer supports this GPU's generation.",
    f"Use an older build, or one for an older CUDA: a newer one will not help. {_PLAN_HINT}",
    flyte=_NAME_GPUS_FIX,
    metaflow=_NAME_GPUS_FIX,
    how_to_confirm="The GPU's capability is below every architecture in the build (`torch.cuda.get_arch_list()`).",
    stops=AT_FRAMEWORK_IMPORT,
)
def gpu_too_old_for_build(view: View) -> Fault | None:
    """The GPU's compute capability is lower than every architecture in the build. The node is blamed if the plan
    expected a different GPU."""
    return _incompatible_build(
        view,
        lambda build, gpu: _support(view, build, gpu) == GPU_TOO_OLD,
        "{build} is not compiled for a GPU as old as the {gpu}.",
        "an older",
    )


@cause(
    "gpu-too-new-for-build",
    "The build predates this GPU.",
    f"Use a newer build or image, for a newer CUDA. {_PLAN_HINT}",
    flyte=_NAME_GPUS_FIX,
    metaflow=_NAME_GPUS_FIX,
    how_to_confirm="The GPU's capability is above every architecture in the build (`torch.cuda.get_arch_list()`).",
    stops=AT_FRAMEWORK_IMPORT,
)
def gpu_too_new_for_build(view: View) -> Fault | None:
    """The build has no machine code for the GPU's major compute capability, and no usable PTX. (Code for 8.6 does run
    on 8.9.) The node is blamed if the plan expected a different GPU."""
    return _incompatible_build(
        view,
        lambda build, gpu: _support(view, build, gpu) == GPU_TOO_NEW,
        "{build} predates the {gpu}, and none of its architectures runs on it.",
        "a newer",
    )


@cause(
    "ptx-newer-than-driver",
    "The GPU needs the build's PTX, but the driver is too old to compile it.",
    "Use a build with machine code for this GPU, or upgrade the driver to the build's CUDA version.",
    how_to_confirm="The CUDA version in `nvidia-smi` is lower than the one that the code was compiled with.",
    stops=AT_FRAMEWORK_IMPORT,
)
def ptx_newer_than_driver(view: View) -> Fault | None:
    """Only the build's PTX can run on the GPU, but it comes from a newer CUDA minor version than the driver supports
    (error 222). Minor-version compatibility covers only machine code."""
    driver = view.driver_cuda

    def fails(build: Framework, gpu: Gpu) -> bool:
        cuda = numbers(build.cuda or "")
        if not driver or not cuda or _support(view, build, gpu) != VIA_PTX:
            return False
        if view.facts.target and _compat_directory(view, cuda[0]):
            return False
        return driver_runs(driver, cuda) and not driver_runs(driver, cuda, via_ptx=True)

    driver_name = "{}.{}".format(*driver or (0, 0))
    return _incompatible_build(
        view,
        fails,
        f"{{build}} has only PTX for the {{gpu}}, and that PTX is too new for this CUDA {driver_name} driver.",
    )


@cause(
    "driver-too-old",
    "The driver is too old for the build's CUDA major version.",
    "Use a build for the driver's CUDA major version (gpuflow picks one if you set the site's `driver`), or upgrade "
    "the driver.",
    htcondor="Use a build for the driver's CUDA major version, or require a newer driver with `gpus_minimum_runtime`.",
    how_to_confirm="`nvidia-smi` works, but shows a lower CUDA major version than the build's.",
    stops=AT_FRAMEWORK_IMPORT,
)
def driver_too_old(view: View) -> Fault | None:
    """The loaded libcuda supports a lower CUDA major version than the build needs. If the build's CUDA version is
    unknown, the spec's `cuda` is used instead. An older minor version alone is not a fault. The node is blamed if the
    site declares a newer driver."""
    driver, expected = view.driver_cuda, view.expected
    if not driver or not (view.gpus or view.facts.target):
        return None
    needs: list[tuple[str, Framework | None]] = [(build.cuda, build) for build in view.gpu_builds if build.cuda]
    if expected.cuda and not any(build.cuda and build.name == expected.framework for build in view.gpu_builds):
        needs.append((expected.cuda, None))
    majors = [(numbers(cuda)[0], build) for cuda, build in needs]
    return worst([_needs_newer_driver(view, driver, *need) for need in majors if not driver_runs(driver, [need[0]])])


def _needs_newer_driver(view: View, driver: tuple[int, int], major: int, build: Framework | None) -> Fault:
    """If `build` is None, the requirement comes from the spec's `cuda`, and so applies to every GPU library."""
    subject = f"{build.name} {build.version}" if build else "The task"
    hints = (
        f"CUDA {major} needs driver {OLDEST_DRIVER[major]} or newer." if major in OLDEST_DRIVER else "",
        _install_hint(build, driver[0]) if build else "",
        _compat_hint(view, major),
    )
    target = view.facts.target
    driver_name = f"driver {target.driver}" if target else "the driver"
    # With `--for`, the check cannot know whether the job will enable the compat library.
    severity = (
        WARNING if target and _compat_directory(view, major) else view.severity_for(build.name) if build else None
    )
    return Fault(
        message=f"{subject} needs CUDA {major}, but {driver_name} supports only up to {driver[0]}.{driver[1]}.",
        evidence=[installed_at(build) if build else "", "" if target else f"loaded {view.nvidia.library}"],
        hint=" ".join(filter(None, hints)),
        severity=severity,
        blame=NODE if (view.expected.site_cuda_major or 0) >= major else TASK,
        stops=view.stops_for(build.name) if build else AT_GPU_IMPORT,
    )


def _compat_directory(view: View, major: int) -> str | None:
    """The directory of a forward-compatibility libcuda that supports this CUDA major version, if there is one."""
    if view.facts.target and view.facts.target.has_geforce:
        return None
    oldest = numbers(OLDEST_DRIVER.get(major) or OLDEST_DRIVER[max(OLDEST_DRIVER)])
    compatible = (path for path in view.facts.compat_libraries if numbers(path.rpartition(".so.")[2]) >= oldest)
    return next(map(os.path.dirname, compatible), None)


def _compat_hint(view: View, major: int) -> str:
    directory = _compat_directory(view, major)
    if directory is None:
        return ""
    advice = (
        f"A newer libcuda for data-centre GPUs is installed in {directory}. To use it, put that directory first on "
        "LD_LIBRARY_PATH."
    )
    if directory.endswith("lib.real"):
        advice += " NGC images do this in their entrypoint and when bash starts, so running under `bash -c` also works."
    return f"{advice} Otherwise:"


@cause(
    "operation-failed",
    "With `--deep`, the framework failed to compute on a GPU, and no other rule explains why.",
    "Pipe the framework's full output to `gpuflow explain`.",
    stops=AT_FRAMEWORK_IMPORT,
)
def operation_failed(view: View) -> Fault | None:
    """A small matrix multiplication raised an error or gave a wrong result. The node is blamed if it worked on another
    GPU."""
    operations = view.facts.operations or ()
    failed = [operation for operation in operations if operation.error]
    if not failed:
        return None
    name = failed[0].framework
    evidence = [
        f"{'at start-up' if failure.gpu is None else f'GPU {failure.gpu}'}: {failure.error}" for failure in failed
    ]
    blame = NODE if len(failed) < len(operations) else TASK
    return Fault(f"{name} could not compute on the GPU.", evidence, severity=view.severity_for(name), blame=blame)
