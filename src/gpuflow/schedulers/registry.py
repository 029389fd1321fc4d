"""Lists the schedulers, and selects the one to use for a site, a file or this machine."""

from __future__ import annotations

from ..site import Site
from .common.scheduler import Scheduler, Target
from .htcondor.scheduler import HTCONDOR
from .kubernetes.scheduler import KUBERNETES
from .slurm.scheduler import SLURM

# A file is handled by the first scheduler that recognises it. Kubernetes is the fallback.
SCHEDULERS: tuple[Scheduler, ...] = (SLURM, HTCONDOR, KUBERNETES)


def targets() -> dict[str, tuple[Scheduler, Target]]:
    return {
        name: (scheduler, target) for scheduler in reversed(SCHEDULERS) for name, target in scheduler.targets().items()
    }


def scheduler_for_site(site: Site) -> Scheduler:
    return SLURM if site.preset == "slurm" else KUBERNETES


def scheduler_for_cluster(site: Site, context: str | None) -> Scheduler:
    """The scheduler that a command should query: chosen by the context, the site, or else this machine's setup."""
    if context:
        return KUBERNETES
    if site.preset != "generic":
        return scheduler_for_site(site)
    return next((scheduler for scheduler in reversed(SCHEDULERS) if scheduler.is_configured()), KUBERNETES)
