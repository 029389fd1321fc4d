"""Process handling for the check: exiting on a signal, and replacing the process with the command."""

from __future__ import annotations

import errno
import os
import signal
from contextlib import suppress
from typing import NoReturn, Sequence

from .output import write_stderr
from .probes import child
from .probes.files import initial_variable
from .text import printable

_TERMINATING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_EXIT_NOT_EXECUTABLE, _EXIT_NOT_FOUND = 126, 127


def exit_on_signals() -> None:
    """As a container's PID 1, a process never receives a signal for which it has no handler."""

    def stop(number: int, _: object) -> None:
        child.kill_all()
        exit_by_signal(number)

    for number in _TERMINATING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # an ignored signal stays ignored, as `nohup` needs
            signal.signal(number, stop)


def exit_by_signal(number: int) -> NoReturn:
    with suppress(OSError):  # SIGKILL has no handler to reset
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os.kill(os.getpid(), number)
    os._exit(128 + number)  # PID 1 cannot kill itself


def exec_command(command: Sequence[str]) -> NoReturn:
    """Replace this process with the command, as a shell would."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
        signal.signal(number, signal.SIG_DFL)
    _restore_locale()
    try:
        try:
            os.execvp(command[0], list(command))
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            os.execv("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *command])  # a script without a `#!` line
    except (OSError, ValueError) as error:
        write_stderr(printable(f"error: cannot run `{command[0]}`: {getattr(error, 'strerror', error)}."))
        os._exit(_EXIT_NOT_FOUND if isinstance(error, FileNotFoundError) else _EXIT_NOT_EXECUTABLE)


def _restore_locale() -> None:
    """Undo the LC_CTYPE that Python sets at start-up in the C locale (PEP 538), so the command does not inherit it."""
    if os.environ.get("LC_CTYPE", "").lower() in ("c.utf-8", "c.utf8"):
        initial = initial_variable("LC_CTYPE")
        if initial is None:
            del os.environ["LC_CTYPE"]
        else:
            os.environ["LC_CTYPE"] = initial
