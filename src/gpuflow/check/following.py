"""Decides what must be checked again when the job imports a GPU library, and sets up the import hook to do it."""

from __future__ import annotations

import json
import os
import time
from typing import Callable, Mapping, NamedTuple

from .cause import AT_FRAMEWORK_IMPORT, AT_GPU_IMPORT
from .expectation import CHECKED_VARIABLE, VARIABLE, Expectation
from .facts import Failure
from .hook._gpuflow_finder import WATCH_VARIABLE
from .packages import GPU_LIBRARIES, modules_of
from .report import Report
from .runner import reevaluate

# What remains to be checked ("left open"). These are also the exit statuses that the check gives the pre-step's shell.
NOTHING = 0
OTHER_PYTHON = 4  # the framework works in this Python, but the job may import it in another
FRAMEWORK = 5  # the framework is missing from this Python, or cannot use the GPU
ACCESS = 6  # CUDA is unreachable, for a reason that the job may fix

START_VARIABLE = "GPUFLOW_START"
_MASKS = {
    "nvidia": ("CUDA_VISIBLE_DEVICES",),
    "amd": ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
}


class Start(NamedTuple):
    """The job's state when it started, which the import hook reads from `GPUFLOW_START`."""

    left_open: int
    expectation: Mapping[str, object]
    host: str
    time: float
    masks: list[str | None]
    hook_directory: str | None

    @classmethod
    def from_environment(cls) -> Start:
        return cls(**json.loads(os.environ[START_VARIABLE]))


def masks(vendor: str, value_of: Callable[[str], str | None] = os.environ.get) -> list[str | None]:
    """The values of the variables that can hide this vendor's GPUs from a process."""
    return list(map(value_of, (*_MASKS.get(vendor, ()), "JAX_PLATFORMS")))


def left_open(report: Report) -> int:
    if report.mode == "off" or report.expectation.count == 0 or report.exit_code:
        return NOTHING
    pending_stops = set()
    if report.provisional:
        from .rules import judge

        stops = judge(report.facts, report.expectation, report.mode).provisional
        pending_stops = {stops[code] for code in report.provisional}
    framework = report.expectation.framework
    if AT_GPU_IMPORT in pending_stops:
        return ACCESS
    if not framework:
        return NOTHING
    return FRAMEWORK if AT_FRAMEWORK_IMPORT in pending_stops or not report.facts.framework(framework) else OTHER_PYTHON


def prepare_hook(report: Report) -> tuple[Report, int]:
    """Return the report and what the hook must check. If the hook cannot be written, the report gains a warning."""
    left = left_open(report)
    if not _needs_hook(left):
        return report, NOTHING
    from .on_disk import hook_directory

    if hook_directory():
        return report, left
    if left != OTHER_PYTHON:
        reason = "imports are not checked, because it needs a directory that only this user can write to. Set TMPDIR."
        report = reevaluate(report, failure=Failure("the import hook", reason))
    return report, NOTHING


def _needs_hook(left: int) -> bool:
    """Setting PYTHONPATH would override a default such as `${PYTHONPATH:-src}`, so avoid it for a healthy job."""
    return left > OTHER_PYTHON or (left == OTHER_PYTHON and bool(os.environ.get("PYTHONPATH")))


def variables(expectation: Expectation, left: int, first_masks: list[str | None] | None = None) -> dict[str, str]:
    """The environment variables to set for the job."""
    result = {CHECKED_VARIABLE: str(expectation.count)} if expectation.count and VARIABLE in os.environ else {}
    if left == NOTHING:
        return result
    from .on_disk import hook_directory

    path = os.environ.get("PYTHONPATH")
    directory = _outer_hook(path or "")
    if directory is None and _needs_hook(left):
        directory = hook_directory()
        if directory:  # sitecustomize.py explains the trailing separator
            result["PYTHONPATH"] = directory + (os.pathsep + path if path else os.sep)
    start = Start(
        left_open=left,
        expectation=expectation.to_dict(),
        host=os.uname().nodename,
        time=time.time(),
        masks=first_masks or masks(expectation.vendor),
        hook_directory=directory,
    )
    watched = modules_of(GPU_LIBRARIES if left == ACCESS else [expectation.framework])
    return {**result, START_VARIABLE: json.dumps(start._asdict()), WATCH_VARIABLE: ",".join(watched)}


def _outer_hook(path: str) -> str | None:
    """If this check runs inside a job that was already checked, return that job's hook directory for reuse."""
    try:
        directory = Start.from_environment().hook_directory
    except (KeyError, TypeError, ValueError):
        return None
    is_on_path = directory in [entry.rstrip(os.sep) for entry in path.split(os.pathsep)]
    return directory if directory and is_on_path and os.path.isdir(directory) else None
