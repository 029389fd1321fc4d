"""The GPU check, which runs inside a task before the task's body.

This package is shipped into images that gpuflow does not control, sometimes under another top-level name. It must
therefore import only the standard library and itself, use relative imports, and run on Python 3.7.

    probes -> Facts;   rules(Facts, Expectation) -> Findings -> Report
"""

from .cause import Finding
from .expectation import Expectation
from .facts import Facts
from .report import GpuCheckError, Report
from .runner import run

__all__ = ["Expectation", "Facts", "Finding", "GpuCheckError", "Report", "run"]
