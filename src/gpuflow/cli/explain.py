"""`gpuflow explain`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

import click

from ..check.text import finding_lines, wrapped
from ..errors import InputError
from ..explain.diagnosis import Diagnosis, RankedCause, diagnose
from ..explain.ending import Line
from ..explain.log_file import LogFile
from . import output
from .entries import show_entry
from .options import cluster_options, json_option, namespace_option

_MAX_CAUSES = 5


@click.command("explain")
@click.argument("path", metavar="[FILE|CODE]", required=False)
@click.option("--pod", metavar="NAME", help="Read this pod's status, events and log instead.")
@click.option("--workload", metavar="KIND/NAME", help="Read this workload and its pods instead.")
@click.option("--slurm-job", metavar="ID", help="Read this Slurm job's state, reason and log instead.")
@namespace_option
@cluster_options
@json_option
def command(
    path: str | None, pod: str | None, workload: str | None, slurm_job: str | None, as_json: bool, **cluster: Any
) -> None:
    """Name the likely causes of a failure, from its log.

    Reads stdin by default, and exits with 1 if no cause is found. Given the code of a cause or a warning, it
    describes that code instead.

    \b
    Examples:
      gpuflow explain train.err
      python train.py 2>&1 | gpuflow explain
      gpuflow explain driver-not-injected
      gpuflow explain --pod train-x7k2p -n research
      gpuflow explain --workload job/train
      gpuflow explain --slurm-job 1234
    """
    given = [value for value in (path, pod, workload, slurm_job) if value is not None]
    if len(given) > 1:
        raise click.UsageError("Give only one of a file, --pod, --workload and --slurm-job.")
    if not given and sys.stdin.isatty():
        raise click.UsageError("Give a file, --pod, --workload or --slurm-job, or pipe a log in.")
    if path and _is_code(path):
        show_entry(path, as_json)
        return
    reasons: list[str] = []
    health = source = ""
    line: Line | None = None
    subject = "pod" if pod is not None else "workload" if workload is not None else "job"
    if path is not None or not given:
        (ranked_causes, line), notes = _explain_file(path or "-")
    else:
        from ..schedulers.common.scheduler import Access  # imports the planner, which a log does not need
        from ..schedulers.registry import SCHEDULERS

        scheduler = next(scheduler for scheduler in SCHEDULERS if subject in scheduler.subjects)
        found, source = scheduler.explain(subject, given[0], Access(**cluster)), scheduler.name
        ranked_causes, notes, reasons, health = found.causes, found.notes, found.reasons, found.health
    if as_json:
        findings = [cause.to_dict() for cause in ranked_causes]
        likeliest = {"line": line.number, "text": line.text} if line else None
        details: dict[str, Any] = {"notes": notes, "reasons": reasons, "healthy": bool(health)}
        output.show_result(not ranked_causes, findings, **details, likeliest_line=likeliest)
    else:
        healthy = [f"The {subject} is healthy: {health}."] if health else []
        reason_lines = [line for reason in reasons for line in wrapped(reason, output.width(), "  - ", "    ")]
        parts = [healthy, list(_lines(ranked_causes)), [f"{source} says:", *reason_lines] if reason_lines else []]
        lines = [line for part in filter(None, parts) for line in ("", *part)][1:]
        output.show(lines or _without_cause(line))
    for note in notes:
        output.message("note", note)
    sys.exit(0 if ranked_causes else 1)


def _is_code(argument: str) -> bool:
    """Whether the argument looks like a code. An existing file of that name takes precedence."""
    return bool(re.fullmatch(r"[a-z]+(-[a-z]+)+", argument)) and not os.path.lexists(argument)


def _without_cause(line: Line | None) -> list[str]:
    advice = "Run `gpuflow check` inside the job to find faults that a log does not show."
    if line is None:
        return [f"No known cause. {advice}"]
    quoted = wrapped(f"line {line.number}: {line.text}", output.width(), "  - ", "    ")
    return ["No known cause. The most relevant line is:", *quoted, advice]


def _explain_file(path: str) -> tuple[Diagnosis, list[str]]:
    name = "the input" if path == "-" else path
    try:
        with click.open_file(path, "rb") as file:
            log = LogFile(cast("BinaryIO", file))
            diagnosis = diagnose(log.as_utf8())
    except (OSError, ImportError) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None
    problem = log.problem()
    if problem and not diagnosis.causes:
        raise InputError(f"cannot read {name}: {problem}.")
    if log.is_empty:
        return diagnosis, [f"Nothing was read: {name} is empty. Most errors go to stderr, so pipe with `2>&1`."]
    return diagnosis, [f"Not all of {name} could be read: {problem}."] if problem else []


def _lines(ranked_causes: list[RankedCause]) -> Iterator[str]:
    width = output.width()
    for rank, ranked_cause in enumerate(ranked_causes[:_MAX_CAUSES], 1):
        if rank > 1:
            yield ""
        yield from finding_lines(ranked_cause.finding, width, f"{rank}. " if len(ranked_causes) > 1 else "")
        if ranked_cause.how_to_confirm:
            yield from wrapped(ranked_cause.how_to_confirm, width, "  confirm: ", "           ")
    if rest := ranked_causes[_MAX_CAUSES:]:
        yield from ("", *wrapped(f"Less likely: {', '.join(cause.finding.code for cause in rest)}.", width))
    if any(ranked_cause.how_to_confirm for ranked_cause in ranked_causes):
        advice = (
            "These lines have several possible causes. To find the right one, use the `confirm` lines or run "
            "`gpuflow check` in the job."
        )
        yield from ("", *wrapped(advice, width))
