"""Detects a GPU that passed the check but failed later. Faults that existed before the task are not reported."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from ..check import Report
from ..check.cause import Fault, Finding, plural
from ..check.facts import GpuHealth, Nvidia
from ..check.probes import nvidia
from ..check.rules import CHECK_INCOMPLETE, access, driver
from ..check.rules.health import gpu_hardware_fault
from ..check.rules.view import View
from .cards import Card

# Uncorrectable memory errors, link or bus failures, and unresponsive firmware, from nverror.h in NVIDIA's kernel
# modules. Xids such as 13, 31 and 43 are caused by the program. An Xid in this set triggers a retry, so the set is
# smaller than the one that `explain` recognises.
_NODE_XIDS = {48, 64, 74, 79, 95, 119, 120}
# cuInit results that a task cannot cause by exhausting memory or file descriptors, or by stopping its MPS daemon.
_NODE_RESULTS = {100, 101, 214, 802, 803, 999}
# Causes that have a better fix than replacing the GPU.
_FIXABLE_CAUSES = (access.device_access_denied, driver.driver_library_mismatch, driver.fabric_manager_not_ready)


def probe_again(first: Report, environment: Mapping[str, str], seconds: float) -> Nvidia | None:
    """Probe the driver with the first check's libcuda and environment, because the body may have changed either."""
    before = first.facts.nvidia
    if before and before.gpus:
        with suppress(Exception):  # the body may have run out of file descriptors; the samples remain usable
            return nvidia.again(before, environment, time.monotonic() + seconds)
    return None


def unresponsive_driver_warnings(now: Nvidia | None) -> list[Finding]:
    """Only warns, because a busy node can also be slow, and the task's resource limits can crash the probe."""
    if not (now and now.stopped_by) or now.gpus:
        return []
    message = "The driver responded before the task, but not after the task's exception. The node may be at fault."
    finding = CHECK_INCOMPLETE.finding(Fault(message, [f"{now.stopped_in} ended with {now.stopped_by}"]))
    return [finding._replace(fix="Run the task on another node, and have this one checked with `nvidia-smi`.")]


def node_fault(first: Report, cards: Sequence[Card], now: Nvidia | None) -> Finding | None:
    view = View(first.facts, first.expectation)
    evidence = list(dict.fromkeys([*_faults_in_samples(cards), *(_changes(view.nvidia, now) if now else ())]))
    if not evidence:
        return None
    finding = gpu_hardware_fault.finding(Fault("A GPU stopped working during the task.", evidence), view.places)
    later = View(first.facts._replace(nvidia=now), first.expectation)
    for cause in _FIXABLE_CAUSES if now else ():
        if cause.rule and (fault := cause.rule(later)):
            known = cause.finding(fault, view.places)
            return finding._replace(evidence=(*evidence, f"{known.code}: {known.message}"), fix=known.fix)
    return finding


def _faults_in_samples(cards: Sequence[Card]) -> Iterator[str]:
    for card in cards:
        if card.sampled.is_lost and not card.before.is_lost:
            yield f"{card.label} has fallen off the bus"
        yield from (f"{card.label} reported Xid {xid}" for xid in card.sampled.xids if xid in _NODE_XIDS)


def _changes(before: Nvidia, now: Nvidia) -> Iterator[str]:
    has_dropped_privileges = any(node.error == "EACCES" for node in now.nodes)
    if now.init in _NODE_RESULTS and not has_dropped_privileges:
        yield f"cuInit succeeded before the task, but returns {now.init} now"
    elif now.gpus and len(now.gpus) < len(before.gpus):
        yield f"CUDA showed {plural(len(before.gpus), 'GPU')} before the task, but shows {len(now.gpus)} now"
    earlier, later = ({card.uuid: card for card in probe.health} for probe in (before, now))
    if len(before.health) == len(now.health):  # a lost GPU may report no UUID, so match it by position
        later.update((old.uuid, new) for old, new in zip(before.health, now.health, strict=True) if not new.uuid)
    for number, gpu in enumerate(before.gpus):
        if gpu.uuid in earlier and gpu.uuid in later and (damage := _new_damage(earlier[gpu.uuid], later[gpu.uuid])):
            yield f"GPU {number} ({gpu.name}) {damage}"


def _new_damage(before: GpuHealth, now: GpuHealth) -> str:
    if now.is_lost and not before.is_lost:
        return "has fallen off the bus"
    if now.remap_failed and before.remap_failed is False:
        return "has failed to remap a bad row of its memory"
    errors = 0 if before.uncorrected_errors is None else (now.uncorrected_errors or 0) - before.uncorrected_errors
    return f"has had {plural(errors, 'uncorrected ECC error')} since the task began" if errors > 0 else ""
