"""Runs the check, and reads the environment variables that configure it."""

from __future__ import annotations

import json
import os
from typing import Sequence

from . import probes
from .expectation import CHECKED_VARIABLE, MODES, VARIABLE, Expectation
from .facts import Facts, Failure, Moment, Target
from .report import Report
from .version import VERSION

UNUSED_AFTER_VARIABLE = "GPUFLOW_UNUSED_AFTER"
# Adapters copy these from the submitting machine into the task.
SWITCHES = ("GPUFLOW_CHECK", "GPUFLOW_IGNORE", "GPUFLOW_CHECK_TIMEOUT", UNUSED_AFTER_VARIABLE)

# Without persistence mode, cuInit takes a second or two for each GPU of the node.
_DEFAULT_SECONDS = 30.0
_MAX_SECONDS = 3600.0


def run(
    expectation: Expectation | None = None,
    *,
    deep: bool = False,
    facts: Facts | None = None,
    local: bool = False,
    command: Sequence[str] = (),
) -> Report:
    """Check this machine and this Python. An internal error in gpuflow becomes a warning.

    `expectation` defaults to `GPUFLOW_EXPECT`, and then to one NVIDIA GPU. `deep` also runs a framework operation on
    each GPU. If `facts` are given, they are evaluated instead of this machine. A `local` run of a flow only warns,
    unless `GPUFLOW_CHECK` says otherwise. If a `command` will run next, only faults that it cannot fix are errors.
    """
    moment = Moment() if command else None
    return look(
        expectation or inherited_expectation(), deep=deep, facts=facts, local=local, command=command, moment=moment
    )


def look(
    expectation: Expectation | None,
    *,
    moment: Moment | None = None,
    deep: bool = False,
    facts: Facts | None = None,
    local: bool = False,
    command: Sequence[str] = (),
    mapped: Sequence[str] | None = None,
    target: Target | None = None,
    only_warns: bool = False,
) -> Report:
    """Like `run`, at a given `moment` of a job.

    If the job is a different process, `mapped` lists the libraries that it has loaded.
    """
    problems: list[Failure] = []
    if expectation is None:
        expectation = expectation_from_environment(problems)
    mode = _mode(expectation, local, problems)
    mode = "warn" if only_warns and mode != "off" else mode  # this overrides GPUFLOW_CHECK
    if mode == "off" or expectation.count == 0:
        return Report((), Facts(), expectation, mode, version=VERSION)
    if facts is None:
        request = probes.Request(
            expected=expectation,
            seconds=time_limit(problems),
            deep=deep,
            waits=bool(moment and not local),
            command=command,
            mapped=mapped,
            target=target,
        )
        facts = probes.gather(request, meanwhile=_import_rules)._replace(moment=moment)
    return _evaluate(facts, problems, expectation, mode)


def reevaluate(report: Report, failure: Failure | None = None, excuse: str = "") -> Report:
    moment = report.facts.moment
    facts = report.facts._replace(moment=moment._replace(excuse=excuse)) if moment and excuse else report.facts
    return _evaluate(facts, [failure] if failure else [], report.expectation, report.mode)


def _import_rules() -> None:
    from . import rules  # noqa: F401


def _evaluate(facts: Facts, problems: Sequence[Failure], expectation: Expectation, mode: str) -> Report:
    from . import rules

    facts = facts._replace(failures=(*facts.failures, *problems))
    findings, provisional = rules.judge(facts, expectation, mode)
    ignore = ignored_codes()
    return Report(
        findings=tuple(finding for finding in findings if finding.code not in ignore),
        facts=facts,
        expectation=expectation,
        mode=mode,
        not_checked=rules.not_checked(facts, expectation),
        ignored=tuple(finding.code for finding in findings if finding.code in ignore),
        provisional=tuple(code for code in provisional if code not in ignore),
        version=VERSION,
    )


def ignored_codes() -> list[str]:
    return os.environ.get("GPUFLOW_IGNORE", "").replace(",", " ").split()


def expectation_from_environment(problems: list[Failure]) -> Expectation:
    try:
        return Expectation.from_dict(json.loads(os.environ.get(VARIABLE) or "{}"))
    except (ValueError, RecursionError) as error:
        problems.append(Failure(VARIABLE, f"the value is invalid, so the check only warns: {error}"))
        return Expectation(mode="warn")


def inherited_expectation() -> Expectation | None:
    """Inside a checked job, return its expectation without the count, because the job may have divided its GPUs."""
    expectation = expectation_from_environment([])
    is_inherited = expectation.count and str(expectation.count) == os.environ.get(CHECKED_VARIABLE)
    return expectation._replace(count=None) if is_inherited else None


def _mode(expectation: Expectation, local: bool, problems: list[Failure]) -> str:
    setting = os.environ.get("GPUFLOW_CHECK", "").strip().lower()
    if setting in MODES:
        return setting
    if setting:
        # An unknown value, such as `false`, was probably meant to turn the check off.
        problems.append(
            Failure("GPUFLOW_CHECK", f"`{setting}` is not strict, pedantic, warn or off, so the check only warns")
        )
    return "warn" if (setting or local) and expectation.mode != "off" else expectation.mode


def time_limit(problems: list[Failure]) -> float:
    setting = os.environ.get("GPUFLOW_CHECK_TIMEOUT")
    if not setting:
        return _DEFAULT_SECONDS
    seconds = parse_seconds(setting)
    if seconds:
        return min(seconds, _MAX_SECONDS)
    problems.append(Failure("GPUFLOW_CHECK_TIMEOUT", f"`{setting}` is not a number of seconds above 0"))
    return _DEFAULT_SECONDS


def parse_seconds(value: str) -> float | None:
    return float(value) if value.strip().replace(".", "", 1).isdecimal() else None
