"""Warns about fields that are set but that the scheduler cannot express.

A newly added field causes this warning until the scheduler lists it in `Scheduler.settings`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...plan.notes import PlanWarning
from ...site import Site
from ...spec import GpuSpec
from .job import Job
from .scheduler import Scheduler

# The planner turns these into the environment and the check, on every scheduler.
_PLANNER_FIELDS = {
    *("cuda", "torch", "framework", "python", "packages", "conda", "conda_channels", "requirements", "check", "alias"),
    *("name", "gpus", "models", "builds", "driver", "wheel_mirror", "image_registry", "aliases", "ignore", "assumed"),
}
_CPU_JOB_FIELDS = ("shm", "env", "image", "namespace")
_DESCRIPTIONS = {
    "runtime_class": "the runtime class `{}`",
    "resource_key": "the resource key `{}`",
    "vendor": "the vendor `{}`",
    "prefer": "the preference for {}",
    "namespace": "the namespace `{}`",
    "queue": "the queue `{}`",
    "shm": "a /dev/shm of {}",
    "preset": "the settings of the preset `{}`",
}


def unsupported_setting_warnings(job: Job, scheduler: Scheduler) -> list[str]:
    names = [
        _DESCRIPTIONS.get(name, f"{owner} `{name}`").format(" or ".join(value) if name == "prefer" else value)
        for owner, name, value in _explicit_fields(job)
        if name not in scheduler.settings and (job.spec.count or name in _CPU_JOB_FIELDS)
    ]
    text = f"{scheduler.file_kind.capitalize()} cannot express {', or '.join(dict.fromkeys(names))}."
    return [PlanWarning("not-expressed", text)] if names else []


def _explicit_fields(job: Job) -> Iterator[tuple[str, str, Any]]:
    """Yield the owner, name and value of each field that is set to a non-default value."""
    spec, site = job.spec, job.site
    # A model implies its vendor, and NVIDIA is the default. The preset `slurm` sets nothing by itself.
    implied = {"vendor": spec.vendor if spec.models else "nvidia", "preset": "slurm"}
    for owner, record, defaults in (("the spec's", spec, GpuSpec()), ("the site's", site, Site())):
        for name in record.__dataclass_fields__:
            value = getattr(record, name)
            if (
                value
                and name not in _PLANNER_FIELDS
                and value not in (getattr(defaults, name, None), implied.get(name))
            ):
                yield owner, name, value
    if job.namespace:
        yield "the job's", "namespace", job.namespace
