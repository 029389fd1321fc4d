"""Decides whether an error stops the job at this point. An error that does not is printed as a warning."""

from __future__ import annotations

from ..cause import AT_FRAMEWORK_IMPORT, AT_GPU_IMPORT, AT_START, NEVER
from ..error_codes import NO_DEVICE
from ..facts import Moment
from ..packages import modules_of
from .view import View


def stops_now(stops: str, view: View, mode: str) -> bool:
    moment = view.facts.moment
    if moment is None:  # a standalone check: no job runs afterwards that could fix the error
        return True
    if moment.library is not None:
        return _stops_import(stops, view, moment)
    # A Python task's body runs in this interpreter, so a framework that the spec names has to work here.
    is_required_here = stops == AT_FRAMEWORK_IMPORT and moment.is_in_task and view.expected.names_framework
    return stops == AT_START or is_required_here or mode == "pedantic"


def _stops_import(stops: str, view: View, moment: Moment) -> bool:
    if stops == NEVER or moment.excuse or hides_gpus(view):
        return False
    is_framework = moment.library in modules_of([view.expected.framework])
    if stops == AT_FRAMEWORK_IMPORT:
        return is_framework
    imported = view.facts.framework(moment.library)
    if imported and imported.backend == "cpu" and not is_framework:  # a CPU-only helper needs no GPU
        return False
    if not view.gpus:
        return is_framework or moment.had_access_fault
    # If the job changed the mask, it is dividing its GPUs among processes on purpose.
    return stops == AT_GPU_IMPORT and moment.had_access_fault and not moment.has_own_mask


def hides_gpus(view: View) -> bool:
    """Whether the job itself hides every GPU from this process, as it might for a helper that needs no GPU."""
    moment = view.facts.moment
    if not (moment and moment.has_own_mask) or view.gpus:
        return False
    has_empty_mask = any(view.env[mask].strip() in ("", "-1") for mask in view.masks)
    return has_empty_mask or view.facts.drm is not None or view.nvidia.init in (0, NO_DEVICE)
