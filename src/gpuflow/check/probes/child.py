"""Running a script in a fresh Python, with a time limit.

The script gets a file descriptor number as its first argument, and writes dictionaries to it with
`marshal`. Its stdout and stderr are discarded, because NVIDIA's stub libraries print banners there.
"""

from __future__ import annotations

import io
import marshal
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from types import ModuleType
from typing import Any, Mapping, NamedTuple, Sequence

TIMEOUT = "timeout"

_running: set[subprocess.Popen[bytes]] = set()


class Outcome(NamedTuple):
    messages: list[dict[str, Any]]
    stopped_by: str | None  # None after a clean exit; else "timeout", a signal's name, or "exit N"


class Child(NamedTuple):
    process: subprocess.Popen[bytes]
    results: io.FileIO

    def outcome(self, deadline: float) -> Outcome:
        with self.results:
            messages, closed = _read(self.results, deadline)
        if messages and messages[-1].get("done"):
            _reap(self.process)
            return Outcome(messages, None)
        if not closed:
            self.process.kill()
            _reap(self.process)
            return Outcome(messages, TIMEOUT)
        code = _reap(self.process)
        return Outcome(messages, signal.Signals(-code).name if code and code < 0 else f"exit {code}")


def start(
    script: ModuleType,
    arguments: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
    flags: Sequence[str] = ("-I", "-S"),
    python: str | None = None,
) -> Child:
    # The source is sent through stdin, because the script is not a file when the check runs from its bundle.
    source = script.__loader__.get_source(script.__name__)  # type: ignore[union-attr]
    reader, writer = _pipe()
    results = io.FileIO(reader)
    try:
        process = subprocess.Popen(
            [python or sys.executable, *flags, "-B", "-", str(writer), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[writer],
            env=env,
        )
    except BaseException:
        results.close()
        raise
    finally:
        os.close(writer)
    _running.add(process)
    assert process.stdin is not None
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(source.encode())
    return Child(process, results)


def kill_all() -> None:
    """Kill the children when the check is terminated. A child started later finds stdin closed, and runs nothing."""
    for process in list(_running):
        process.kill()
        _reap(process)


def _pipe() -> tuple[int, int]:
    """A pipe that avoids descriptors 0 to 2, which `os.pipe` would reuse if the task has closed them."""
    import fcntl

    ends = os.pipe()
    reader, writer = (fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3) for end in ends)
    for end in ends:
        os.close(end)
    return reader, writer


def _read(results: io.FileIO, deadline: float) -> tuple[list[dict[str, Any]], bool]:
    """The messages that arrive before the deadline, and whether the child has closed the pipe."""
    poller = select.poll()
    poller.register(results, select.POLLIN)
    data = b""
    while poller.poll(max(0.0, deadline - time.monotonic()) * 1000):
        chunk = results.read(1 << 16)
        if not chunk:
            return _decode(data), True
        data += chunk
    return _decode(data), False


def _decode(data: bytes) -> list[dict[str, Any]]:
    stream, messages = io.BytesIO(data), []
    with suppress(EOFError, ValueError):
        while True:
            messages.append(marshal.load(stream))
    return messages


def _reap(process: subprocess.Popen[bytes]) -> int | None:
    """A process stuck in the kernel driver ignores even SIGKILL, so wait only briefly."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(1)
    _running.discard(process)
    return process.returncode
