"""Starts and stops the sampler.

The sampler is a separate process, because the task's body could starve a thread, or fork while the thread is running.
"""

from __future__ import annotations

import marshal
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "sampler_script.py")
_ANSWER_SECONDS, _EXIT_SECONDS = 0.9, 0.05


class Period(NamedTuple):
    """The count, sum and maximum of the values that NVML reported during one period."""

    known: int
    total: int
    peak: int


class CardSamples(NamedTuple):
    samples: int
    memory: Sequence[Period]  # MiB
    load: Sequence[Period]  # percent
    total_mib: int | None
    min_mib: int | None
    had_processes: bool
    slowed_samples: int
    slowdowns: int  # NVML's bits for the reasons
    is_lost: bool
    xids: Sequence[int]


class Samples(NamedTuple):
    cards: Sequence[CardSamples] = ()
    is_complete: bool = False  # sampling continued until the body ended
    hung: bool = False  # an NVML call did not return


class Sampler:
    def __init__(self, uuids: Sequence[str]) -> None:
        self._socket, child_socket = socket.socketpair()
        with child_socket:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-B", _SCRIPT, str(os.getpid()), *uuids],
                stdin=child_socket.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # signals for the task's process group are not meant for it
            )

    def stop(self) -> Samples:
        try:
            with self._socket, self._socket.makefile("rb") as stream:
                # A write could raise SIGPIPE, and a close has no effect if a forked worker has a copy of the socket.
                self._socket.shutdown(socket.SHUT_WR)
                self._socket.settimeout(_ANSWER_SECONDS)
                answer = marshal.load(stream)
        except (OSError, EOFError, ValueError) as error:
            return Samples(hung=isinstance(error, TimeoutError))
        finally:
            self._process.kill()
            with suppress(subprocess.TimeoutExpired):  # a process that is stuck in the driver ignores SIGKILL
                self._process.wait(_EXIT_SECONDS)
        cards = [
            CardSamples(**card | {name: [Period(*period) for period in card[name]] for name in ("memory", "load")})
            for card in answer["cards"]
        ]
        return Samples(**answer | {"cards": cards})
