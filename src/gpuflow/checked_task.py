"""The check around a Python task's body. Adapters share it, and only specify where reports and errors go."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from .check import Expectation, Report, following, text
from .check.cause import ERROR, errors_first
from .check.expectation import VARIABLE
from .check.facts import Moment
from .check.hook._gpuflow_finder import WATCH_VARIABLE, Finder, is_watched
from .check.output import print_in_task, print_report, write_termination_message
from .check.packages import GPU_LIBRARIES, modules_of
from .check.probes.files import initial_variable
from .check.report import EXIT_TASK_FAULT
from .check.runner import look
from .check.summary_line import outcome_of, summary_line
from .explain.failed_task import explain_failure
from .usage.watch import Outcome, Watch


@contextmanager
def checked_task(
    planned: Expectation,
    *,
    on_cluster: bool,
    save: Callable[[Report], object],
    error_for: Callable[[Report, bool], Exception],
    writes_termination_message: bool = False,
    is_final: Callable[[Exception], bool] = lambda _: False,
    task: str = "",
) -> Iterator[None]:
    """Check the GPUs, then run the `with` block as the task's body.

    Each report is printed, and the latest is passed to `save`. To stop the task, either before its body or when it
    imports a GPU library, this raises `error_for(report, retry_may_help)`.

    When the body ends, the GPU usage and the likely causes of any exception are added to the report. The exception
    propagates unchanged, unless a GPU has failed and `is_final` says that the orchestrator would not retry that
    exception. On a cluster, the last line printed is a summary that names `task`.
    """
    adapter = _Adapter(
        save=save,
        error_for=error_for,
        writes_termination_message=writes_termination_message,
        task=task,
        on_cluster=on_cluster,
        pid=os.getpid(),
    )
    # Prefer the pod's variable, which the submitting machine planned. This process may not have had the site file.
    expectation = None if on_cluster and VARIABLE in os.environ else planned
    started = time.monotonic()
    first = look(expectation, moment=Moment(is_in_task=True), local=not on_cluster)
    check_seconds = time.monotonic() - started
    if first.mode == "off" or first.expectation.count == 0:
        yield
        return
    print_report(first, local=not on_cluster)
    adapter.record(first)
    if first.exit_code:
        adapter.summarize(first, "stopped")
        raise adapter.stop_error_for(first)
    imports, watch = _ImportHook(first, adapter.stop_error_for), Watch(first, check_seconds)
    try:
        with imports.installed(on_cluster):
            yield
    except Exception as error:
        if stop := imports.find_stop(error):
            stop_error, stop_report = stop
            watch.end(imports.latest, has_raised=False)
            adapter.record(stop_report)
            adapter.summarize(stop_report, "stopped")
            if stop_error is error:
                raise
            raise stop_error from None
        report = adapter.close(first, finalize_report(imports.latest, watch, error), error)
        if report.exit_code and is_final(error):
            raise adapter.stop_error_for(report) from error
        raise
    except BaseException as error:  # such as `sys.exit`, or a cancelled task
        adapter.close(first, finalize_report(imports.latest, watch), error)
        raise
    adapter.close(first, finalize_report(imports.latest, watch), None)


class FinalReport(NamedTuple):
    report: Report
    idle_gpus: int


class _Adapter(NamedTuple):
    save: Callable[[Report], object]
    error_for: Callable[[Report, bool], Exception]
    writes_termination_message: bool
    task: str
    on_cluster: bool
    pid: int

    def stop_error_for(self, report: Report) -> Exception:
        return self.error_for(report, report.exit_code != EXIT_TASK_FAULT)

    def record(self, report: Report) -> None:
        self.save(report)
        if report.exit_code and self.writes_termination_message:
            write_termination_message(report.to_text())

    def summarize(self, report: Report, outcome: str, idle_gpus: int = 0) -> None:
        if self.on_cluster and os.getpid() == self.pid:  # a worker forked by the body can also get here
            with suppress(Exception):
                print_in_task(summary_line(report, self.task, outcome, idle_gpus))

    def close(self, first: Report, end: FinalReport, error: BaseException | None) -> Report:
        self.summarize(end.report, outcome_of(error), end.idle_gpus)
        if end.report is not first:
            with suppress(Exception):  # a failure to save must not replace the body's result
                self.record(end.report)
        return end.report


def finalize_report(report: Report, watch: Watch, error: Exception | None = None) -> FinalReport:
    """Print the usage, the new findings and the likely causes of `error`, and add them to the report."""
    outcome = watch.end(report, has_raised=error is not None)
    if outcome != Outcome():
        findings = errors_first((*outcome.findings, *report.findings))
        report = report._replace(findings=findings, ignored=(*report.ignored, *outcome.ignored), usage=outcome.usage)
        print_in_task(text.after_body(report, outcome.findings))
    if error is not None and not any(finding.severity == ERROR for finding in outcome.findings):
        report = explain_failure(error, report, outcome.cards) or report
    return FinalReport(report, sum(card.is_idle for card in outcome.cards))


class _ImportHook:
    """The import hook, both for this process and for the Python processes that the body starts."""

    def __init__(self, first: Report, error_for: Callable[[Report], Exception]) -> None:
        self.latest = first
        self._error_for = error_for
        self._stops: list[tuple[Exception, Report]] = []

    @contextmanager
    def installed(self, on_cluster: bool) -> Iterator[None]:
        first = self.latest
        wants_hook = on_cluster or os.environ.get("GPUFLOW_CHECK")  # else a local run prints one line
        left_open = following.left_open(first) if wants_hook else following.NOTHING
        if left_open == following.OTHER_PYTHON and _first_check_applies(first.expectation):
            left_open = following.NOTHING
        finder = Finder(self._on_import)
        # On a cluster, a device mask that has changed since the process started was set by the task's modules.
        masks = following.masks(first.expectation.vendor, initial_variable if on_cluster else os.environ.get)
        with _temporary_variables(following.variables(first.expectation, left_open, masks)):
            if left_open != following.NOTHING:
                sys.meta_path.insert(0, finder)
            try:
                for name in modules_of(GPU_LIBRARIES) if left_open != following.NOTHING else ():
                    if is_watched(name) and (origin := _imported_file(name)):
                        self._on_import(name, origin, False)
                yield
            finally:
                with suppress(ValueError):
                    sys.meta_path.remove(finder)

    def _on_import(self, module: str, origin: str, is_fork: bool) -> None:
        """Check before the import runs, because a body that catches the error could not import torch a second time."""
        report = None
        with suppress(Exception):  # a bug in gpuflow must not stop the task
            from .check.at_import import ImportCheck, is_gpu_library

            report = ImportCheck(module, origin, is_fork).report() if is_gpu_library(module, origin) else None
        if report is None:
            return
        print_report(report, local=False)
        if not report.exit_code:
            self.latest = report
            return
        self._stops.append((self._error_for(report), report))
        raise self._stops[-1][0]

    def find_stop(self, error: BaseException | None) -> tuple[Exception, Report] | None:
        """The error that gpuflow raised to stop the task, and its report, if it is `error` or one of its causes.

        Lazy importers wrap gpuflow's error with `raise ... from`, which would change whether the task is retried.
        """
        causes: list[BaseException] = []
        while error is not None and not any(error is cause for cause in causes):
            causes.append(error)
            error = error.__cause__
        return next((stop for stop in self._stops if any(stop[0] is cause for cause in causes)), None)


def _imported_file(module: str) -> str | None:
    """A module's file, if it is already imported. Normal attribute access would make a lazy module load."""
    with suppress(KeyError, AttributeError):
        return object.__getattribute__(sys.modules[module], "__dict__").get("__file__")  # type: ignore[no-any-return]
    return None


def _first_check_applies(expected: Expectation) -> bool:
    """Whether the first check still applies: the framework is already imported, and the library path is unchanged."""
    from .check.at_import import has_changed_library_path

    return any(map(_imported_file, modules_of([expected.framework]))) and not has_changed_library_path()


@contextmanager
def _temporary_variables(values: Mapping[str, str]) -> Iterator[None]:
    """Set variables temporarily, as the process may run more tasks. A value that the body changes is kept."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if name == WATCH_VARIABLE or os.environ.get(name) == values[name]:
                os.environ.pop(name, None)
                if value is not None:
                    os.environ[name] = value
