"""Checking a job against its Kueue queue. This finds what the job can never get; Kueue decides when it starts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ....catalog.resource_keys import is_gpu_key
from ....check.cause import WARNING, Fault, Finding
from ....explain.causes import cluster as causes
from ....formats.quantity import parse_quantity, quantity_text
from ...common.verdict import truncated
from ..api.scheduling import REQUIRED, Amounts, Object, add, pod_requests, required_terms, selects
from .cluster_state import ClusterState


def check_queue(state: ClusterState) -> Iterator[Finding]:
    workload, name = state.workload, state.workload.queue
    if name is None or state.queues is None:
        return
    if name not in state.queues:
        fault = Fault(
            f"The namespace has no LocalQueue `{name}`, so Kueue keeps the job suspended.",
            [f"the namespace's queues: {', '.join(truncated(list(state.queues))) or 'none'}"],
        )
        yield causes.POD_REJECTED.finding(fault)._replace(fix="Name a queue that `kubectl get localqueues` lists.")
        return
    spec = state.queues[name].get("spec") or {}
    yield from _check_flavors(state, spec)
    if spec.get("cohort") or spec.get("cohortName"):  # the queue can borrow quota from its cohort
        return
    # Each pod set gets one flavor, so the sum over all flavors is an upper bound for any job.
    quota: Amounts = {}
    for flavor in (flavor for group in spec.get("resourceGroups") or () for flavor in group["flavors"]):
        add(
            quota, {resource["name"]: parse_quantity(resource["nominalQuota"]) or 0 for resource in flavor["resources"]}
        )
    wanted: Amounts = {}
    for role in workload.roles:
        add(wanted, pod_requests(role.pod["spec"]), role.replicas if workload.is_gang else 1)
    if evidence := [
        f"{key}: the job asks for {quantity_text(key, wanted[key])}, but the queue has {quantity_text(key, limit)}"
        for key, limit in quota.items()
        if wanted.get(key, 0) > limit
    ]:
        yield causes.QUOTA_EXCEEDED.finding(Fault(f"The job exceeds the whole quota of the queue `{name}`.", evidence))


def _check_flavors(state: ClusterState, queue: Object) -> Iterator[Finding]:
    """Kueue adds the flavor's labels to the pod's selector. If no node matches then, the job waits but uses quota."""
    for spec in (role.pod["spec"] for role in state.workload.roles):
        keys = set(filter(is_gpu_key, pod_requests(spec)))
        flavors = (flavor for group in queue.get("resourceGroups") or () for flavor in group["flavors"])
        for name in (flavor["name"] for flavor in flavors if keys & {item["name"] for item in flavor["resources"]}):
            labels = state.flavors.get(name, {})
            nodes = [
                capacity.node for capacity in state.capacities or () if selects({"nodeSelector": labels}, capacity.node)
            ]
            if labels and nodes and _kueue_accepts(spec, labels) and not any(selects(spec, node) for node in nodes):
                fault = Fault(
                    f"Kueue may admit the job to the flavor `{name}`, but the job can never start on its nodes.",
                    [f"Kueue compares only that flavor's labels: {', '.join(labels)}"],
                    severity=WARNING,
                )
                fix = "Select the GPU by a label that the flavors use. Run `gpuflow site detect` to find it."
                yield causes.SELECTOR_MATCHES_NO_NODE.finding(fault)._replace(fix=fix)


def _kueue_accepts(spec: Object, labels: Mapping[str, str]) -> bool:
    """Kueue's `flavorSelector` ignores labels that the flavor does not have, and a term left empty matches."""
    node = {"metadata": {"name": "", "labels": labels}}
    kept = [
        [expression for expression in term.get("matchExpressions") or () if expression["key"] in labels]
        for term in required_terms(spec)
    ]
    terms = [{"matchExpressions": term} for term in kept] if all(kept) else []
    selector = {key: value for key, value in (spec.get("nodeSelector") or {}).items() if key in labels}
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}} if terms else None
    return selects({"nodeSelector": selector, "affinity": affinity}, node)
