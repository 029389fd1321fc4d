"""The check's report for a Python task that ends before its check, as when its module fails at `import torch`.

Orchestrators catch that error themselves, so the report can only be printed when the process exits. Like the check,
this runs on Python 3.7.
"""

from __future__ import annotations

import os
import sys

_FLYTE_ENTRY_POINTS = ("flytekit.bin.entrypoint", "flyte._bin.runtime")
_TIMEOUT_SECONDS = 120


def print_if_unchecked() -> None:
    if not _is_task_process():
        return
    import json
    import subprocess

    from . import check
    from .check.output import has_printed_report, write_stderr

    if has_printed_report():
        return
    # Use a new process, because this one can no longer start threads and may have a partly imported framework.
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    try:
        command = [sys.executable, "-m", check.__name__, "--json"]
        done = subprocess.run(command, env=env, capture_output=True, timeout=_TIMEOUT_SECONDS, check=False)
        report = check.Report.from_dict(json.loads(done.stdout))
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return
    if report.mode != "off" and report.expectation.count != 0:
        write_stderr(f"gpuflow: the task ended before its GPU check. The check's report:\n{report.to_text()}")


def _is_task_process() -> bool:
    """False for the task's workers, and for the other programs that an orchestrator runs in the container."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.current_process().name != "MainProcess":
        return False
    is_step = "METAFLOW_CODE_URL" in os.environ and "step" in sys.argv and "--run-id" in sys.argv
    return is_step or any(name in sys.modules for name in _FLYTE_ENTRY_POINTS)
