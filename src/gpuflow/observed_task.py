"""The check around a task that has no gpuflow decorator. It only reports, and changes nothing about the task.

Unlike `checked_task`, it sets no variable, hooks no import and raises nothing. Like the check, it runs on Python 3.7.
"""

from __future__ import annotations

import os
import signal
import sys
import traceback
from contextlib import contextmanager
from typing import Any, Callable, Iterator, Mapping

from .check import Expectation, Report
from .check.output import print_in_task, print_report
from .check.runner import look
from .check.summary_line import outcome_of, summary_line

_HAS_CORE = sys.version_info >= (3, 10)  # needed to report usage and to explain an exception
_PLAIN_KEYS = {"nvidia.com/gpu": "nvidia", "amd.com/gpu": "amd"}  # the catalog needs Python 3.10


def expectation_for(resources: Mapping[str, Any]) -> Expectation | None:
    """The expectation for a container's Kubernetes resources, or None if they include no GPU."""
    for key, count in resources.items():
        if key in _PLAIN_KEYS and int(count):
            return Expectation(count=int(count), vendor=_PLAIN_KEYS[key])
        if "/" in key:
            from .catalog.resource_keys import is_gpu_key, is_whole_gpu, vendor_of

            if is_gpu_key(key) and int(count):
                return Expectation(count=int(count), vendor=vendor_of(key) or "nvidia", partial=not is_whole_gpu(key))
    return None


class ObservedTask:
    """A `with` block around the task's body. It is a class because `contextmanager` modifies the body's exception."""

    def __init__(
        self, task: str, expectation: Expectation, *, on_cluster: bool, save: Callable[[Report], object]
    ) -> None:
        self._task, self._expectation, self._on_cluster, self._save = task, expectation, on_cluster, save
        self._report: Report | None = None
        self._watch: Any = None
        self._pid = os.getpid()

    def __enter__(self) -> None:
        with _log_errors():
            report = look(self._expectation, only_warns=True)
            if report.mode == "off":
                return
            self._report = report
            print_report(report, local=not self._on_cluster)
            if _HAS_CORE:
                from .usage.watch import Watch

                self._watch = Watch(report)
            self._save(report)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._report is None or os.getpid() != self._pid:  # a worker that the body forked
            return
        with _log_errors():
            report, idle_gpus = self._report, 0
            if self._watch:
                from .checked_task import finalize_report

                report, idle_gpus = finalize_report(
                    report, self._watch, error if isinstance(error, Exception) else None
                )
            print_in_task(summary_line(report, self._task, outcome_of(error), idle_gpus))
            if report is not self._report:
                self._save(report)


@contextmanager
def _log_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # observing never fails a task
        if _is_from_signal_handler(error):
            raise
        print_in_task(f"gpuflow: observing the task failed, but the task is not affected: {error!r}")


def _is_from_signal_handler(error: Exception) -> bool:
    """An exception from a signal handler, such as Metaflow's `@timeout`, is meant for the task and must propagate."""
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in range(1, signal.NSIG)}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))
