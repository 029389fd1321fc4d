"""Setting LD_LIBRARY_PATH in a pod replaces the image's value, which some platforms rely on to find the driver."""

from __future__ import annotations

from ...check.expectation import Expectation
from ..notes import PlanWarning

LIBRARY_PATH = "LD_LIBRARY_PATH"


def with_driver_dir(library_path: str, directory: str | None) -> str:
    if not directory or directory.rstrip("/") in (entry.rstrip("/") for entry in library_path.split(":")):
        return library_path
    return f"{library_path}:{directory}" if library_path else directory


def hidden_driver_warning(library_path: str | None, expected: Expectation) -> PlanWarning | None:
    """Warn if the pod's value may hide the driver, and the site has no `driver_library_dir` to repair it with."""
    needs_driver = expected.count != 0 and expected.vendor == "nvidia"
    if library_path is None or not needs_driver or expected.driver_library_dir or "/nvidia/" in str(library_path):
        return None
    return PlanWarning(
        "library-path-hides-driver",
        f"{LIBRARY_PATH}={library_path} replaces the image's value, and hides the driver on clusters that mount it "
        "at /usr/local/nvidia/lib64. Add that directory, or set the site's `driver_library_dir`.",
    )
