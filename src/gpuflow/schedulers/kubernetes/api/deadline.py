"""A deadline for a blocking call. A socket timeout is not enough, because it restarts with every byte received."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

Result = TypeVar("Result")


def call_with_timeout(seconds: float, call: Callable[[], Result]) -> Result:
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:  # noqa: BLE001  # raised again below
            outcome.set_exception(error)

    if seconds > 0:
        threading.Thread(target=run, daemon=True).start()  # an executor's thread would block the process's exit
    if not wait([outcome], max(0, seconds)).done:
        raise TimeoutError("the request did not finish in time")
    return outcome.result()
