"""Renders job files that are submitted directly to a scheduler, without a Python orchestrator."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import NamedTuple

from ..check.text import wrapped
from ..credentials import without_credentials
from ..delivery.prestep import parse_check_from
from ..errors import GpuflowWarning, PlanError, SpecError, one_of
from ..plan import make_plan
from ..plan.notes import not_ignored
from ..site import Site
from ..site.loader import load_site
from ..spec import SpecLike, as_spec, expand_alias
from .common.job import Job, Workers, caveats
from .common.scheduler import Scheduler
from .common.settings import unsupported_setting_warnings
from .registry import targets


class Rendered(NamedTuple):
    text: str
    warnings: list[str]


def render(
    target: str,
    spec: SpecLike,
    command: Sequence[str] = (),
    *,
    site: Site | str | None = None,
    name: str = "gpu-job",
    workers: int = 1,
    cpu: str | None = None,
    memory: str | None = None,
    check_from: str | None = None,
    namespace: str | None = None,
) -> str:
    """Return a manifest, a submit file or a batch script that runs the check and then `command`.

    `gpuflow render --help` lists the values of `target`. The spec, `cpu` and `memory` apply to each worker.
    `check_from` is `inline`, `configmap` or `image`, and overrides the site's setting. A setting that the target
    cannot express causes a `GpuflowWarning`, which is repeated in a comment at the top of the text.
    """
    rendered = render_with_warnings(
        target,
        spec,
        command,
        site=site,
        name=name,
        workers=Workers(count=workers, cpu=cpu, memory=memory),
        check_from=check_from,
        namespace=namespace,
    )
    for warning in rendered.warnings:
        issued = GpuflowWarning(warning)
        issued.code = getattr(warning, "code", None)
        warnings.warn(issued, stacklevel=2)
    return rendered.text


def render_with_warnings(
    target: str,
    spec: SpecLike,
    command: Sequence[str],
    site: Site | str | None,
    name: str,
    workers: Workers,
    check_from: str | None,
    namespace: str | None,
) -> Rendered:
    target = one_of("target", target, targets())
    scheduler, kind = targets()[target]
    site = load_site(site)
    spec = expand_alias(as_spec(spec, site), site)
    plan = make_plan(spec, site, scheduler.workload())
    job = Job(
        spec=spec,
        site=site,
        plan=plan,
        command=command,
        name=name,
        workers=workers,
        check_from=_check_source(target, scheduler, check_from, site),
        namespace=namespace,
    )
    if kind.runs_command and plan.has_check and not command:
        raise SpecError(
            "the job has no command, but needs one because the check replaces the image's entrypoint. Give the command "
            "after `--`, or keep the entrypoint with `--check off`."
        )
    text = kind.write(job)
    target_warnings = (
        [*unsupported_setting_warnings(job, scheduler), *kind.warnings(job), *caveats(plan)]
        if kind.runs_command
        else []
    )
    notes = [*plan.warnings, *map(without_credentials, not_ignored(target_warnings, site.ignore))]
    comments = [line for note in notes for line in wrapped(note, 100, "# ", "#   ")]
    first, _, rest = text.partition("\n")
    return Rendered("\n".join([first, *comments, rest] if first.startswith("#!") else [*comments, text]), notes)


def _check_source(target: str, scheduler: Scheduler, explicit: str | None, site: Site) -> str:
    """One site file may serve several schedulers, so its `check_from` applies only if the target supports it."""
    supported = scheduler.check_sources
    if explicit is None:
        return site.check_from if site.check_from in supported else "inline"
    if (source := parse_check_from(explicit)) not in supported:
        raise PlanError(f"`{target}` cannot load the check from `{source}`. Use {' or '.join(supported)}.")
    return source
