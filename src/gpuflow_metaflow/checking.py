"""Runs the check before a step's body, and saves and retrieves its report."""

from __future__ import annotations

import atexit
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from metaflow import current
from metaflow.exception import METAFLOW_EXIT_DISALLOW_RETRY, MetaflowException

from gpuflow import Plan, check
from gpuflow.adapter import checked_task

from . import internals


class GpuCheckFailedError(MetaflowException):
    """The check stopped the step. The message is the report."""

    headline = "GPU check failed"
    _is_retried = True


def report_of(task: Any) -> check.Report | None:
    """The check's report for a `metaflow.Task`, failed or not. A later step, except a join, inherits it."""
    try:
        return check.Report.from_dict(task[internals.ARTIFACT].data)
    except KeyError:
        return None


def checked(
    step: Callable[..., Any], flow: Any, plan: Plan, datastore: Any, *, is_remote: bool, has_catch: bool
) -> Callable[..., Any]:
    @functools.wraps(step)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        save = functools.partial(internals.save_report, flow=flow, datastore=datastore)
        try:
            with checked_task(
                plan.expectation,
                on_cluster=is_remote,
                save=save,
                error_for=_error_for,
                writes_termination_message=True,
                task=current.pathspec,
            ):
                return step(*args, **kwargs)
        except GpuCheckFailedError as error:
            if not error._is_retried:
                _stop_retries(has_catch)
            raise

    return wrapper


def _error_for(report: check.Report, is_retried: bool) -> Exception:
    error = GpuCheckFailedError(report.to_text())
    error._is_retried = is_retried
    return error


def _stop_retries(has_catch: bool) -> None:
    if has_catch:  # it would swallow an exception, and the flow would succeed without this step
        sys.exit(METAFLOW_EXIT_DISALLOW_RETRY)
    # Only an exception is recorded for the client, and only this exit code stops the retries.
    atexit.register(_exit_without_retry)


def _exit_without_retry() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(METAFLOW_EXIT_DISALLOW_RETRY)
