"""The entry point of the pre-step, which is the check that runs before a command."""

from __future__ import annotations

import os
from typing import NoReturn, Sequence

from . import following
from .other_python import check_for_command
from .output import write_stderr, write_termination_message
from .process import exit_on_signals
from .runner import expectation_from_environment, inherited_expectation

# With these flags, the check runs as a child of the pre-step's shell, and the shell starts the command. The job's image
# may have a different release of gpuflow, so the flags and the exit statuses must not change.
PRESTEP_FLAG = "--prestep"  # run the initial check; exit with the report's status, or with what remains to be checked
FOLLOW_FLAG = "--follow"  # given that status, print the job's variables as a shell command
FOLLOW_DESCRIPTOR = 3  # not stdout, because a package in the image may print there while Python starts


def main(arguments: Sequence[str]) -> NoReturn:
    exit_on_signals()
    if arguments[0] == FOLLOW_FLAG:
        _print_variables(int(arguments[1]))
    report, left_open = following.prepare_hook(check_for_command(inherited_expectation(), arguments[2:]))
    if report.mode != "off":
        write_stderr(report.to_text())
    if report.exit_code:
        write_termination_message(report.to_text())
    os._exit(report.exit_code or left_open)  # do not wait for the image's exit handlers or for a stuck probe


def _print_variables(left_open: int) -> NoReturn:
    import shlex

    variables = following.variables(inherited_expectation() or expectation_from_environment([]), left_open)
    assignments = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
    with open(FOLLOW_DESCRIPTOR, "wb") as shell:
        shell.write(os.fsencode(f"export {assignments}"))
    os._exit(0)
