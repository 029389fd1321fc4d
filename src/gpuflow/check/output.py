"""Writes reports to stderr and to the pod's termination log. A failed write never stops the task."""

from __future__ import annotations

import os
import select
import sys
from contextlib import suppress

from . import text
from .report import Report

_TERMINATION_LOG = "/dev/termination-log"
_TERMINATION_LOG_BYTES = 4096  # the kubelet keeps only the end of a longer message, but the cause is at the start
_GPUFLOW_PREFIX = b"gpuflow: check failed"
_STALLED_SECONDS = 5.0

_printed: set[str] = set()


def write_stderr(message: str) -> None:
    """Write unbuffered, so no flush can fail at exit. Up to 4 KB is one write, so ranks do not interleave."""
    data = message.encode("utf-8", "replace") + b"\n"
    with suppress(OSError):
        while data and sys.stderr and select.select([], [2], [], _STALLED_SECONDS)[1]:
            data = data[os.write(2, data[: select.PIPE_BUF]) :]


def print_report(report: Report, local: bool) -> None:
    """Print a Python task's report. A `local` run prints one line, once per process, unless `GPUFLOW_CHECK` is set."""
    is_brief = local and not os.environ.get("GPUFLOW_CHECK")
    message = text.local_run_line(report) if is_brief else report.to_text()
    if not (is_brief and message in _printed):
        _printed.add(message)
        print_in_task(message)


def print_in_task(message: str) -> None:
    """Print through `sys.stderr`, which an orchestrator or a notebook may have replaced."""
    if sys.stderr and message:
        with suppress(OSError, ValueError):
            print(message, file=sys.stderr, flush=True)


def has_printed_report() -> bool:
    return bool(_printed)


def write_termination_message(message: str) -> None:
    """Set the message that `kubectl describe` and consoles show. Any message from the command is kept after it."""
    # "r+" does not create the file, so nothing is written unless the kubelet has mounted it.
    with suppress(OSError), open(_TERMINATION_LOG, "r+b") as log:
        existing = log.read(_TERMINATION_LOG_BYTES)
        parts = [message.encode("utf-8", "replace"), b"" if existing.startswith(_GPUFLOW_PREFIX) else existing]
        log.seek(0)
        log.write(b"\n\n".join(filter(None, parts))[:_TERMINATION_LOG_BYTES])
        log.truncate()


def clear_termination_message() -> None:
    with suppress(OSError), open(_TERMINATION_LOG, "r+b") as log:
        if log.read(len(_GPUFLOW_PREFIX)) == _GPUFLOW_PREFIX:
            log.truncate(0)
