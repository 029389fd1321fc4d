"""The framework's build does not fit this GPU or this driver."""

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

_ASK_THE_PLANNER = "`gpuflow plan MODEL --torch latest --driver VERSION` names a torch that runs."
_NAME_THE_GPUS = "Name the GPU in the spec or the site's `gpus`, and gpuflow picks a torch that runs on it."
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


def _unusable(view: View, fails: Callable[[Framework, Gpu], bool], message: str, other: str = "") -> Fault | None:
    """`other` is the build to use. It words the fix for all but torch, which the causes' own fixes speak of."""
    faults = []
    for build in view.gpu_builds:
        failing = [gpu for gpu in view.gpus if fails(build, gpu)]
        if not failing:
            continue
        gpus = " or the ".join(map(describe, failing if view.facts.target else failing[:1]))
        code = " ".join(build.architectures)
        faults.append(
            Fault(
                message.format(build=f"{build.name} {build.version}", gpu=gpus),
                [installed_at(build), code and f"it is compiled for {code}"],
                _JETSON if needs_jetson_build(failing[0].capability or 0, _torch_cuda(build)) else "",
                severity=WARNING if view.has_enough_without(failing) else view.severity_for(build.name),
                blame=view.blame_for(failing[0]),
                stops=view.stops_for(build.name),
                fix=_use_other(build, failing[0], other) if other and build.name != "torch" else "",
            )
        )
    return worst(faults)


def _use_other(build: Framework, gpu: Gpu, other: str) -> str:
    advice = f"Use a build of {build.name} that has code for this GPU, most likely {other} one. Or use another GPU."
    own = numbers(build.cuda or "")[:1]
    has_dropped = own and (gpu.capability or 0) < OLDEST_CAPABILITY.get(own[0], 0)
    return f"{advice} {_build_for(build, own[0] - 1)}".strip() if has_dropped else advice


def _build_for(build: Framework, major: int) -> str:
    """How to get this framework's build for a CUDA major, with the installer that it came from."""
    if build.installer == "conda":
        return f"With conda, ask for `cuda-version={major}`."
    known = GPU_BUILDS.get(build.name, {}).get(major)
    return f"{build.name}'s build for CUDA {major} is `{known.requirement}`." if known else ""


@cause(
    "gpu-too-old-for-build",
    "The build has dropped this GPU's generation.",
    f"Use an older build, or one for an older CUDA: a newer one will not help. {_ASK_THE_PLANNER}",
    flyte=_NAME_THE_GPUS,
    metaflow=_NAME_THE_GPUS,
    how_to_confirm="The GPU's capability is below all that the build lists (`torch.cuda.get_arch_list()`).",
    stops=AT_FRAMEWORK_IMPORT,
)
def gpu_too_old_for_build(view: View) -> Fault | None:
    """The GPU's capability is below all of the build's architectures. The node is blamed if the plan counted on
    other GPUs."""
    return _unusable(
        view,
        lambda build, gpu: _support(view, build, gpu) == GPU_TOO_OLD,
        "{build} is not compiled for a GPU as old as the {gpu}.",
        "an older",
    )


@cause(
    "gpu-too-new-for-build",
    "The build predates this GPU.",
    f"Use a newer build or image, for a newer CUDA. {_ASK_THE_PLANNER}",
    flyte=_NAME_THE_GPUS,
    metaflow=_NAME_THE_GPUS,
    how_to_confirm="The GPU's capability is above all that the build lists (`torch.cuda.get_arch_list()`).",
    stops=AT_FRAMEWORK_IMPORT,
)
def gpu_too_new_for_build(view: View) -> Fault | None:
    """The build has no machine code for the GPU's major, and no usable PTX. Code for 8.6 does run on 8.9. The
    node is blamed if the plan counted on other GPUs."""
    return _unusable(
        view,
        lambda build, gpu: _support(view, build, gpu) == GPU_TOO_NEW,
        "{build} predates the {gpu}, and none of its architectures runs on it.",
        "a newer",
    )


@cause(
    "ptx-newer-than-driver",
    "The GPU needs the build's PTX, and the driver is too old to compile it.",
    "Use a build with machine code for this GPU, or upgrade the driver to the build's CUDA version.",
    how_to_confirm="The CUDA version in `nvidia-smi` is below that of the toolkit that made the code.",
    stops=AT_FRAMEWORK_IMPORT,
)
def ptx_newer_than_driver(view: View) -> Fault | None:
    """Only PTX fits the GPU, and it comes from a newer CUDA minor than the driver's (error 222). Minor-version
    compatibility covers machine code alone."""
    driver = view.driver_cuda

    def fails(build: Framework, gpu: Gpu) -> bool:
        cuda = numbers(build.cuda or "")
        if not driver or not cuda or _support(view, build, gpu) != VIA_PTX:
            return False
        if view.facts.target and _compat_for(view, cuda[0]):
            return False
        return driver_runs(driver, cuda) and not driver_runs(driver, cuda, via_ptx=True)

    driver_name = "{}.{}".format(*driver or (0, 0))
    return _unusable(
        view,
        fails,
        f"{{build}} has only PTX for the {{gpu}}, too new for this CUDA {driver_name} driver.",
    )


@cause(
    "driver-too-old",
    "The driver is older than the build's CUDA major.",
    "Use a build for the driver's CUDA major (set the site's `driver`, and gpuflow picks one), or upgrade the driver.",
    htcondor="Use a build for the driver's CUDA major, or match newer drivers with `gpus_minimum_runtime`.",
    how_to_confirm="`nvidia-smi` works, and its CUDA version has a lower major than the build's.",
    stops=AT_FRAMEWORK_IMPORT,
)
def driver_too_old(view: View) -> Fault | None:
    """The loaded libcuda's CUDA major is below the build's, or below the spec's `cuda` where no build says. An
    older minor alone is no fault. The node is blamed if the site promised a newer driver."""
    driver, expected = view.driver_cuda, view.expected
    if not driver or not (view.gpus or view.facts.target):
        return None
    needs: list[tuple[str, Framework | None]] = [(build.cuda, build) for build in view.gpu_builds if build.cuda]
    if expected.cuda and not any(build.cuda and build.name == expected.framework for build in view.gpu_builds):
        needs.append((expected.cuda, None))
    majors = [(numbers(cuda)[0], build) for cuda, build in needs]
    return worst([_needs_newer_driver(view, driver, *need) for need in majors if not driver_runs(driver, [need[0]])])


def _needs_newer_driver(view: View, driver: tuple[int, int], major: int, build: Framework | None) -> Fault:
    """Without a build, it is the spec's `cuda` that needs it, which holds for any library."""
    who = f"{build.name} {build.version}" if build else "The spec"
    hints = (
        f"CUDA {major} needs driver {OLDEST_DRIVER[major]} or newer." if major in OLDEST_DRIVER else "",
        _build_for(build, driver[0]) if build else "",
        _use_compat(view, major),
    )
    target = view.facts.target
    whose = f"driver {target.driver}" if target else "the driver"
    # Whether the job will turn the compat library on cannot be seen from here.
    severity = WARNING if target and _compat_for(view, major) else view.severity_for(build.name) if build else None
    return Fault(
        f"{who} needs CUDA {major}, and {whose} goes up to {driver[0]}.{driver[1]}.",
        [installed_at(build) if build else "", "" if target else f"loaded {view.nvidia.library}"],
        " ".join(filter(None, hints)),
        severity,
        NODE if (view.expected.site_cuda_major or 0) >= major else TASK,
        view.stops_for(build.name) if build else AT_GPU_IMPORT,
    )


def _compat_for(view: View, major: int) -> str | None:
    """The directory of a forward-compatibility libcuda that runs this CUDA major."""
    if view.facts.target and view.facts.target.has_geforce:
        return None
    oldest = numbers(OLDEST_DRIVER.get(major) or OLDEST_DRIVER[max(OLDEST_DRIVER)])
    fitting = (path for path in view.facts.compat_libraries if numbers(path.rpartition(".so.")[2]) >= oldest)
    return next(map(os.path.dirname, fitting), None)


def _use_compat(view: View, major: int) -> str:
    directory = _compat_for(view, major)
    if directory is None:
        return ""
    advice = (
        f"A newer libcuda for data-centre GPUs is installed in {directory}. To use it, put that directory first on "
        "LD_LIBRARY_PATH."
    )
    on_ngc = " NGC's images do so in their entrypoint and when bash starts, so `bash -c` before the command works too."
    return f"{advice}{on_ngc * directory.endswith('lib.real')} Otherwise:"


@cause(
    "operation-failed",
    "With `--deep`, the framework failed to compute on a GPU, for no reason that the other rules know.",
    "Pipe the framework's full output to `gpuflow explain`.",
    stops=AT_FRAMEWORK_IMPORT,
)
def operation_failed(view: View) -> Fault | None:
    """A small matrix product raised an error or gave a wrong result. If it worked on another GPU, the node is
    blamed."""
    operations = view.facts.operations or ()
    failed = [operation for operation in operations if operation.error]
    if not failed:
        return None
    name = failed[0].framework
    evidence = [f"{'at start-up' if each.gpu is None else f'GPU {each.gpu}'}: {each.error}" for each in failed]
    blame = NODE if len(failed) < len(operations) else TASK
    return Fault(f"{name} could not compute on the GPU.", evidence, "", view.severity_for(name), blame)
