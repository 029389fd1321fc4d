"""Runs the GPU check before a Python task's body."""

from __future__ import annotations

from typing import Any

from flytekit import Deck, FlyteContextManager
from flytekit.core.base_task import IgnoreOutputs
from flytekit.core.context_manager import ExecutionState
from flytekit.exceptions.user import FlyteRecoverableException, FlyteUserException

from gpuflow import check
from gpuflow.adapter import checked_task, error_message

_DECK = "GPU check"
# flytekit starts a task's error with its traceback, which here would show only gpuflow's frames.
_NO_TRACEBACK = property(lambda _: None, lambda *_: None)


class GpuTaskError(FlyteUserException):
    """The check found a job configuration error. Flyte does not retry it."""

    _ERROR_CODE = "USER:GpuTaskError"
    __traceback__ = _NO_TRACEBACK
    __str__ = BaseException.__str__  # without flytekit's prefix
    report: check.Report


class GpuNodeError(FlyteRecoverableException):
    """The check found a fault in the node. Flyte retries the task, up to its `retries`."""

    _ERROR_CODE = "USER:GpuNodeError"
    __traceback__ = _NO_TRACEBACK
    __str__ = BaseException.__str__  # without flytekit's prefix
    report: check.Report


def add_check(task: Any, expectation: check.Expectation) -> None:
    """Wrap the task's `execute` so that the check runs first.

    `pre_execute` would not work, because `map_task` skips it. Wrapping the function would not work either: flytekit
    would attribute a task in `__main__` to this module, and `Elastic` would run the check in each worker, where a
    local run looks like a run on the cluster.
    """
    execute = task.execute

    def checked_execute(**inputs: Any) -> Any:
        with checked_task(
            expectation,
            on_cluster=_is_on_cluster(),
            save=_save,
            error_for=_error_for,
            is_final=_is_final,
            task=task.name,
        ):
            return execute(**inputs)

    task.execute = checked_execute


def _is_on_cluster() -> bool:
    state = FlyteContextManager.current_context().execution_state
    return state is not None and state.mode in (
        ExecutionState.Mode.TASK_EXECUTION,
        ExecutionState.Mode.DYNAMIC_TASK_EXECUTION,
    )


def _is_final(error: Exception) -> bool:
    """Whether the error fails the task with no retry. A distributed task's other nodes succeed with `IgnoreOutputs`."""
    return not isinstance(error, (FlyteRecoverableException, IgnoreOutputs))


def _save(report: check.Report) -> None:
    Deck(_DECK, report.to_html())  # replaces any earlier Deck with the same name


def _error_for(report: check.Report, is_retried: bool) -> Exception:
    error = (GpuNodeError if is_retried else GpuTaskError)(error_message(report))
    error.report = report
    return error
