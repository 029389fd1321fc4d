"""Runs the GPU check before a Python task's body."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

import flyte
import flyte.errors
import flyte.report

from gpuflow import check
from gpuflow.adapter import checked_task, error_message

_TAB = "GPU check"


class GpuTaskError(flyte.errors.NonRecoverableError):
    """The check found a job configuration error. Flyte does not retry it.

    A parent task gets a `flyte.errors.RuntimeUserError` whose `code` is this name.
    """

    report: check.Report

    def __init__(self, message: str) -> None:
        super().__init__(message, code="GpuTaskError")


# Not a system error, because the backend would relaunch the pod indefinitely.
class GpuNodeError(flyte.errors.RuntimeUserError):
    """The check found a fault in the node. Flyte retries the task, up to its `retries`."""

    report: check.Report

    def __init__(self, message: str) -> None:
        super().__init__("GpuNodeError", message)


async def run_checked(
    body: Callable[[], Awaitable[Any]], expectation: check.Expectation, has_report: bool, name: str
) -> Any:
    context = flyte.ctx()
    unsaved: list[check.Report] = []
    on_cluster = bool(context and context.mode == "remote")

    async def save() -> None:
        if has_report and unsaved:
            await _add_tab(unsaved[-1])
        unsaved.clear()

    try:
        async with AsyncExitStack() as stack:
            checked = checked_task(
                expectation, on_cluster=on_cluster, save=unsaved.append, error_for=_error_for, task=name
            )
            # Enter and exit in a thread, because both may block on the driver and other tasks share this event loop.
            await asyncio.to_thread(checked.__enter__)
            stack.push_async_exit(lambda *raised: asyncio.to_thread(checked.__exit__, *raised))
            await save()
            return await body()
    finally:
        await save()


def _error_for(report: check.Report, is_retried: bool) -> Exception:
    error = (GpuNodeError if is_retried else GpuTaskError)(error_message(report))
    error.report = report
    return error


async def _add_tab(report: check.Report) -> None:
    try:
        flyte.report.get_tab(_TAB).replace(report.to_html())
        await flyte.report.flush.aio()  # by itself, the SDK writes a report only after a success
    except Exception as error:  # noqa: BLE001  # the log has the report already
        print(f"gpuflow: the report could not be saved: {error}", file=sys.stderr)
