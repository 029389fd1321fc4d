"""Runs the check in another Python, because a framework must be checked by the Python that will import it."""

from __future__ import annotations

import json
import sys
import time
from contextlib import suppress
from itertools import takewhile
from typing import Any, Callable, Mapping, Sequence

from .expectation import Expectation
from .facts import Facts, Failure, Moment, Target
from .probes import child, programs
from .records import to_plain
from .report import Report
from .runner import look, reevaluate, time_limit

_START_SECONDS = 10.0  # added to the probes' time limit
_DEEP_SECONDS = 300.0


def check_for_command(expectation: Expectation | None, command: Sequence[str], deep: bool = False) -> Report:
    """Run a job's initial check, with the command's Python or else the one on PATH."""
    request = {"moment": Moment(), "command": list(command), "deep": deep}
    return _first_report(programs.pythons_for(command), expectation, request)


def check_as_tool(expectation: Expectation | None, deep: bool, target: Target | None) -> Report:
    """Check with the Python on PATH, unless only the current Python has a framework."""
    pythons = programs.pythons_for(())
    is_other_python = bool(pythons) and not programs.is_this_python(pythons[0])
    return _first_report(
        pythons, expectation, {"deep": deep, "target": target}, is_other_python and _has_framework(expectation)
    )


def _first_report(
    pythons: Sequence[str], expectation: Expectation | None, request: Mapping[str, Any], needs_framework: bool = False
) -> Report:
    unresponsive = []
    for python in takewhile(lambda python: not programs.is_this_python(python), pythons):
        report = start_check(python, expectation, {**request, "needs_framework": needs_framework})()
        if report and report.facts.host.python:
            return report
        if report:  # that Python has no framework to check
            break
        unresponsive.append(python)
    report = look(expectation, **request)
    if unresponsive and len(unresponsive) == len(pythons) and report.facts.host.python:
        # The job will use a different Python, so the packages installed in this one are irrelevant.
        failure = Failure(unresponsive[0], "the check could not run in this Python, so no framework was checked")
        return reevaluate(report._replace(facts=report.facts._replace(frameworks=None, toolchain=None)), failure)
    return report


def start_check(
    python: str,
    expectation: Expectation | None,
    request: Mapping[str, Any],
    flags: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
) -> Callable[[], Report | None]:
    """Start the check in `python`. The returned function waits for the report, and returns None if none arrives."""
    from . import other_python_script
    from .on_disk import hook_directory

    deadline = time.monotonic() + time_limit([]) + _START_SECONDS + (_DEEP_SECONDS if request.get("deep") else 0)
    directory = hook_directory()
    text = json.dumps(
        {**request, "expectation": expectation and expectation.to_dict(), "target": to_plain(request.get("target"))}
    )
    try:
        process = child.start(other_python_script, [directory, text], env, flags, python) if directory else None
    except OSError:
        process = None

    def report() -> Report | None:
        with suppress(IndexError, KeyError, TypeError, ValueError):
            return Report.from_dict(json.loads(process.outcome(deadline).messages[-1]["report"])) if process else None
        return None

    return report


def answer(request: dict[str, Any]) -> Report:
    """Handle a request from `start_check`. This runs in the other Python."""
    expectation_data, moment = request.pop("expectation"), request.pop("moment", None)
    expectation = expectation_data and Expectation.from_dict(expectation_data)
    # Append, so that a file such as `json.py` in the job's path cannot shadow the standard library.
    sys.path += request.pop("path", ())
    sys.prefix = request.pop("prefix", sys.prefix)
    if request.pop("needs_framework", False) and not _has_framework(expectation):
        return Report((), Facts(), Expectation())
    target = Facts.from_dict({"target": request.pop("target", None)}).target
    return look(expectation, moment=moment and Moment(*moment), target=target, **request)


def _has_framework(expectation: Expectation | None) -> bool:
    from .expectation import FRAMEWORKS
    from .packages import modules_of
    from .probes.installed import locate

    names = [expectation.framework] if expectation and expectation.framework else FRAMEWORKS
    return any(map(locate, modules_of(names)))
