"""The causes that the check's facts rule out, for an exception in the task that was checked."""

from __future__ import annotations

import os

from ..check import Report
from ..check.compatibility import OLDEST_CAPABILITY, OLDEST_DRIVER
from ..check.following import masks
from ..check.rules.view import View

# A GPU answered in this very container, and the recheck after the exception would have reported losing it.
_IF_A_GPU_ANSWERS = (
    *("gpu-not-requested", "no-gpu-found", "driver-not-injected", "driver-capabilities-missing", "assigned-gpu-hidden"),
    *("device-permission", "device-access-denied", "nvidia-uvm-missing", "driver-error", "driver-unresponsive"),
    *("cdi-spec-missing", "runtime-handler-not-configured", "device-plugin-not-running"),
)
_ADA = 89


def ruled_out(report: Report) -> set[str]:
    """The variables are read again, since the body may have set them."""
    view = View(report.facts, report.expectation)
    if not view.gpus or report.facts.failures:
        return set()
    capabilities = [gpu.capability or 0 for gpu in view.gpus]
    library_path = " ".join(os.environ.get(name, "") for name in ("LD_LIBRARY_PATH", "LD_PRELOAD"))
    is_impossible = {
        "visible-devices-wrong": all(value is None for value in masks(report.expectation.vendor)),
        "gpu-bound-per-task": "slurm" not in view.places,
        "stub-libcuda": "stubs" not in library_path,
        "library-shadowed": not library_path.strip(),
        "cpu-only-build": bool(view.frameworks) and view.gpu_builds == view.frameworks,
        "driver-too-old": (view.driver_cuda or (0,))[0] >= max(OLDEST_DRIVER),
        # No build still in use is too old for a GPU that CUDA has since dropped, and no build has dropped Ada yet.
        "gpu-too-new-for-build": all(0 < number < max(OLDEST_CAPABILITY.values()) for number in capabilities),
        "gpu-too-old-for-build": min(capabilities) >= _ADA,
    }
    codes = {*_IF_A_GPU_ANSWERS, *(code for code, holds in is_impossible.items() if holds)}
    return codes - {finding.code for finding in report.findings}
