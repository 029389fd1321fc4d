"""The planning pass: it decides the hardware, the environment, the placement and the check's expectation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..catalog import GpuModel
from ..check.expectation import Expectation
from ..check.packages import checked_modules
from ..credentials import without_credentials
from ..dependencies.requirements import project_name, requirement
from ..errors import PlanError
from ..site import Site
from ..spec import GpuSpec, as_spec, derived
from ..spec.pins import task_framework
from . import accelerators
from .environment.record import Choice, Environment
from .expectation import expect
from .hardware import Hardware, find_hardware
from .notes import Notes, not_ignored
from .placement import Placement, place
from .placement.node_selection import NodeSelection, select_nodes
from .record import Plan
from .workload import Workload, with_request

_ENVIRONMENT_FIELDS = ("cuda", "torch", "framework", "python", "packages", "conda", "requirements", "image")


def make_plan(spec: GpuSpec, site: Site, workload: Workload) -> Plan:
    """Plan a task. The result depends only on the arguments and the catalog."""
    notes = Notes()
    spec = accelerators.with_accelerator(with_request(spec, workload.request), site, workload.accelerator)
    if workload.selects_by != "flyte" and site.labels == "flyte":  # only Flyte's backend knows an accelerator's label
        site = replace(site, labels="none")
    hardware = find_hardware(spec, site)
    choice = _choose(spec, site, hardware, workload, notes)
    placement = _place(spec, site, workload, hardware, choice.usable, notes)
    expectation = expect(spec, site, workload, hardware, choice, placement, notes)
    reasons = tuple(map(without_credentials, notes.reasons))
    warnings = tuple(dict.fromkeys(not_ignored(notes.warnings, site.ignore)))
    return Plan(placement, choice.environment, expectation, reasons, warnings, site.name)


def _choose(spec: GpuSpec, site: Site, hardware: Hardware, workload: Workload, notes: Notes) -> Choice:
    if not (any(getattr(spec, name) for name in _ENVIRONMENT_FIELDS) or workload.has_packages):
        return Choice(Environment(arch=hardware.arch), hardware.gpus, spec)
    from .environment.user_packages import choose_with_user_packages  # slow to import, and often not needed

    return choose_with_user_packages(spec, site, hardware, workload, notes)


def _place(
    spec: GpuSpec, site: Site, workload: Workload, hardware: Hardware, usable: Sequence[GpuModel], notes: Notes
) -> Placement:
    if workload.place:
        return workload.place(spec, site, hardware, usable, notes)
    accelerator = workload.accelerator
    # The backend selects nodes by the accelerator's label, which may be the only one that the cluster has.
    is_selected = accelerator and (site.labels == "flyte" or accelerators.selects_within(accelerator, spec, site))
    if is_selected or workload.selects_by == "none" or not spec.count:
        selection = NodeSelection()
    else:
        selection = select_nodes(spec, site, hardware, usable, notes, bool(site.queue) or workload.has_queue)
    if workload.has_sidecar_gpu and not spec.count:  # the pod still needs the site's runtime class and tolerations
        return replace(place(derived(spec, count=1), site, hardware, selection, Notes()), resources={})
    placement = place(spec, site, hardware, selection, notes)
    if accelerator:
        accelerators.require_applicable(accelerator, placement)
    if workload.has_sidecar_gpu:
        notes.warn(
            "sidecar-gpu",
            f"A sidecar already requests a GPU, and the spec adds {spec.count} for the task itself. If only the "
            "sidecar needs one, remove the spec or set its count to 0.",
        )
    return placement


def expectation_here(spec: GpuSpec, site: Site) -> Expectation:
    """The expectation for a check on a machine that is already set up, so a spec that cannot be planned is accepted."""
    try:
        return make_plan(spec, site, Workload("none")).expectation
    except PlanError:  # the installed build may not be in the catalog
        cleared = dict.fromkeys(("packages", "requirements", "conda", "cuda"))
        unplanned = as_spec({**spec.to_dict(), "image": "here", **cleared}, site)
        bare_site = replace(site, gpus=(), driver=None, mig_strategy="single")
        expectation = make_plan(unplanned, bare_site, Workload("none")).expectation
        listed = [requirement(*entry) for entry in (*spec.packages.items(), *spec.conda.items())]
        lines = (*listed, *(spec.requirements.lines if spec.requirements else ()))
        framework, is_named = task_framework(spec, lines)
        packages = checked_modules(map(project_name, lines))
        return expectation._replace(cuda=spec.cuda, packages=packages, framework=framework, names_framework=is_named)
