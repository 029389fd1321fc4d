"""`resolve`, which plans a task for the scheduler that the site uses."""

from __future__ import annotations

from dataclasses import replace

from ..plan import Plan, make_plan
from ..site import Site
from ..site.loader import load_site
from ..spec import SpecLike, as_spec, expand_alias
from .registry import scheduler_for_site


def resolve(spec: SpecLike, site: Site | str | None = None) -> Plan:
    """Plan a task, offline. Equal specs and sites give equal plans.

    Raises `PlanError` if the spec cannot be satisfied on that site.
    """
    site = load_site(site)
    workload = scheduler_for_site(site).workload()
    workload = replace(workload, selects_by="flyte") if site.labels == "flyte" else workload
    return make_plan(expand_alias(as_spec(spec, site), site), site, workload)
