"""`gpuflow fit`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..check.cause import plural
from ..check.text import finding_lines, printable
from ..plan import make_plan
from ..schedulers.common.job import Job, Workers
from ..schedulers.common.location import SourceFile
from ..schedulers.common.scheduler import Access
from ..schedulers.common.verdict import Group, Verdict
from ..schedulers.registry import SCHEDULERS, scheduler_for_cluster
from . import output
from .options import WithSpec, cluster_options, json_option, namespace_option, spec_options, worker_options
from .spec_flags import site_from, spec_from

_MAX_ROWS = 10
_SUFFIXES = (".yaml", ".yml", ".json", ".sbatch", ".slurm", ".sh")
_HEADLINES = {True: "fits now", False: "fits, but has to wait", None: "fits, as far as can be seen"}


@click.command("fit", cls=WithSpec)
@click.argument("request_or_file", metavar="GPU|FILE", required=False)
@worker_options
@namespace_option
@cluster_options
@json_option
@spec_options
def command(
    request_or_file: str | None, namespace: str | None, context: str | None, timeout: float, as_json: bool, **flags: Any
) -> None:
    """Say whether a job will be scheduled on your cluster.

    Only reads from the cluster and makes dry runs. FILE is a manifest, a batch script, or - for stdin. Exits with 1
    if the job does not fit or the cluster cannot be reached.

    \b
    Examples:
      gpuflow fit A100:8 --workers 2
      gpuflow fit mpijob.yaml -n research
      gpuflow fit train.sbatch
    """
    verdicts = _verdicts(request_or_file, flags, context, namespace, timeout)
    ok = all(verdict.ok for verdict in verdicts)
    if as_json:
        answers = {verdict.fits_now for verdict in verdicts}
        output.show_result(
            ok,
            [{**finding.to_dict(), "workload": verdict.name} for verdict in verdicts for finding in verdict.findings],
            fits_now=False if False in answers else None if None in answers else True,
            not_judged=[verdict.name for verdict in verdicts if not verdict.is_evaluated],
            groups=[{**group._asdict(), "workload": verdict.name} for verdict in verdicts for group in verdict.groups],
        )
    else:
        output.show([line for verdict in verdicts for line in ("", *_lines(verdict))][1:])
    sys.exit(0 if ok else 1)


def _verdicts(
    request_or_file: str | None, flags: dict[str, Any], context: str | None, namespace: str | None, timeout: float
) -> list[Verdict]:
    """Validates the input before contacting the cluster."""
    workers = Workers(count=flags.pop("workers"), cpu=flags.pop("cpu"), memory=flags.pop("memory"))
    access = Access(timeout, context, namespace)
    if request_or_file and (
        request_or_file == "-" or os.path.isfile(request_or_file) or request_or_file.lower().endswith(_SUFFIXES)
    ):
        if workers != Workers() or any(value not in (None, ()) for value in flags.values()):
            raise click.UsageError(f"Request options do not apply to a file. Remove them, or edit {request_or_file}.")
        file = SourceFile.read(request_or_file)
        return next(scheduler for scheduler in SCHEDULERS if scheduler.reads(file)).fit_file(file, access)
    site = site_from(flags)
    spec, scheduler = spec_from(request_or_file, flags, site), scheduler_for_cluster(site, context)
    plan = make_plan(spec, site, scheduler.workload())
    for warning in plan.warnings:
        output.message("warning", warning)
    return scheduler.fit_job(Job(spec, site, plan, command=(), name="gpuflow-fit", workers=workers), access)


def _headline(verdict: Verdict) -> str:
    if not verdict.ok:
        return f"{verdict.name} does not fit."
    if not verdict.is_evaluated:
        return f"{verdict.name}: its GPU request was not judged, so it may not fit."
    return f"{verdict.name} {_HEADLINES[verdict.fits_now]}."


def _lines(verdict: Verdict) -> Iterator[str]:
    yield printable(_headline(verdict))
    if verdict.groups:
        yield from ("", *_table(verdict.groups))
    for finding in verdict.findings:
        yield from ("", *finding_lines(finding, output.width()))


def _table(groups: list[Group]) -> list[str]:
    has_roles = len({group.role for group in groups}) > 1
    table = Table(box=None, pad_edge=False)
    for title in (["role"] if has_roles else []) + ["nodes", "GPUs on each", "free", "verdict"]:
        table.add_column(title, overflow="fold")
    for group in groups[:_MAX_ROWS]:
        offers = ", ".join(f"{count} x {key}" for key, count in group.offers.items()) or "none"
        cells = [
            group.nodes[0] + (f" +{len(group.nodes) - 1}" if len(group.nodes) > 1 else ""),
            offers + (f" ({group.model})" if group.model else ""),
            str(group.free_gpus) if group.offers else "",
            group.verdict,
        ]
        if has_roles:
            cells.insert(0, group.role)
        table.add_row(*(Text(printable(cell)) for cell in cells))
    console = Console(width=output.width() or 200, color_system=None)
    with console.capture() as captured:
        console.print(table)
    more = (
        [f"and {plural(len(groups) - _MAX_ROWS, 'more group')}, which --json lists"] if len(groups) > _MAX_ROWS else []
    )
    return [line.rstrip() for line in captured.get().splitlines()] + more
