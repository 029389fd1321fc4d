"""Matching one pod against every node, and finding the root causes when no node can ever run it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ....catalog.resource_keys import is_gpu_key, vendor_of
from ....check.cause import WARNING, Fault, Finding, plural
from ....explain.causes import cluster as causes
from ....formats.quantity import quantity_text
from ...common.verdict import truncated
from ..api import nodes
from ..api.scheduling import (
    Object,
    insufficient_resources,
    pod_requests,
    required_terms,
    selects,
    taint_text,
    untolerated,
)
from .capacity import NodeCapacity

_SCALED_TO_ZERO = "gpuflow cannot see a node pool that is scaled to zero"


class Candidate(NamedTuple):
    capacity: NodeCapacity
    is_selected: bool
    taints: list[str]  # the node's taints that the pod does not tolerate
    exceeds_total: list[str]  # the resources that the node has too little of, even when idle
    exceeds_free: list[str]

    @property
    def is_possible(self) -> bool:
        return self.is_selected and not self.taints and not self.exceeds_total


class NodeSearch:
    """A pod's search for a node."""

    def __init__(self, spec: Object, capacities: Iterable[NodeCapacity], other_gpu_keys: Sequence[str] = ()) -> None:
        self.spec, self.wanted = spec, pod_requests(spec)
        self.gpus = {
            key: count for key, count in self.wanted.items() if count and (is_gpu_key(key) or key in other_gpu_keys)
        }
        self.candidates = [
            Candidate(
                capacity=capacity,
                is_selected=selects(spec, capacity.node),
                taints=list(map(taint_text, untolerated(spec, capacity.node))),
                exceeds_total=insufficient_resources(self.wanted, capacity.total),
                exceeds_free=insufficient_resources(self.wanted, capacity.free),
            )
            for capacity in capacities
        ]
        self.possible = [candidate for candidate in self.candidates if candidate.is_possible]

    def offers_gpus(self, candidate: Candidate) -> bool:
        return all(candidate.capacity.total.get(key, 0) > 0 for key in self.gpus)

    def blocking_causes(self) -> Iterator[Finding]:
        """Apply each filter to the nodes that passed the earlier ones. A filter that rejects every node is reported
        and then skipped, so that independent causes in later filters are reported too."""
        offering = list(filter(self.offers_gpus, self.candidates))
        selected = [candidate for candidate in self.candidates if candidate.is_selected]
        pool = [candidate for candidate in offering if candidate.is_selected]
        if not pool:
            if findings := list(self._why_not_offered(selected if offering else self.candidates)):
                yield from findings
                return
            if not offering:
                yield self._no_gpu_nodes()
                return
            yield self._selector_mismatch(offering)
            pool = offering
        filters: list[tuple[Callable[[Candidate], object], Callable[[list[Candidate]], Finding]]] = [
            (lambda candidate: self.gpus.keys() & candidate.exceeds_total, self._too_many_gpus),
            (lambda candidate: set(candidate.exceeds_total) - self.gpus.keys(), self._too_large),
            (lambda candidate: candidate.taints, self._tainted),
        ]
        for fails, make_finding in filters:
            if remaining := [candidate for candidate in pool if not fails(candidate)]:
                pool = remaining
            else:
                yield make_finding(pool)

    def nodes_without_plugin(
        self, candidates: Iterable[Candidate], severity: str | None = WARNING
    ) -> Iterator[Finding]:
        """Report nodes that have a GPU label but offer no GPUs."""
        without_gpus = [
            f"{candidate.capacity.name} has the label {label}"
            for candidate in candidates
            if self.gpus and (label := nodes.gpu_label(candidate.capacity.node)) and not self.offers_gpus(candidate)
            if not nodes.gpus_offered(candidate.capacity.node) and not candidate.capacity.devices
        ]
        if without_gpus:
            message = f"No GPU is offered by {plural(len(without_gpus), 'node')} with a GPU label."
            yield causes.DEVICE_PLUGIN_NOT_RUNNING.finding(Fault(message, truncated(without_gpus), severity=severity))

    def _why_not_offered(self, candidates: list[Candidate]) -> Iterator[Finding]:
        yield from self.nodes_without_plugin(candidates, severity=None)
        vendors = {vendor_of(key) for key in self.gpus}
        offered = Counter(
            key
            for candidate in candidates
            for key in nodes.gpus_offered(candidate.capacity.node)
            if key not in self.gpus
        )
        offered.update(
            name
            for candidate in candidates
            for name in {
                f"{device.device_class} (by a DRA claim)"
                for device in candidate.capacity.devices
                if device.device_class not in self.gpus
            }
        )
        # If unselected nodes offer the requested key, another vendor's GPUs here only mean that the selector is wrong.
        if self.gpus and offered and (candidates is self.candidates or vendors & set(map(vendor_of, offered))):
            evidence = [f"{key} is offered by {plural(count, 'node')}" for key, count in offered.most_common()]
            message = f"No node that the pod may use offers {' and '.join(self.gpus)}."
            yield causes.RESOURCE_NAME_MISMATCH.finding(Fault(message, truncated(evidence)))

    def _no_gpu_nodes(self) -> Finding:
        evidence = [f"the cluster has {plural(len(self.candidates), 'node')}", _SCALED_TO_ZERO]
        return causes.NO_GPU_NODES.finding(
            Fault(f"No node offers {' and '.join(self.gpus) or 'capacity'} now.", evidence)
        )

    def _selector_mismatch(self, offering: list[Candidate]) -> Finding:
        wanted: dict[str, list[str]] = {key: [value] for key, value in (self.spec.get("nodeSelector") or {}).items()}
        for term in required_terms(self.spec):
            for expression in term.get("matchExpressions") or ():
                values = " or ".join(expression.get("values") or ())
                text = values if expression["operator"] == "In" else f"{expression['operator']} {values}".strip()
                wanted.setdefault(expression["key"], []).append(text)
        evidence = []
        for key, texts in wanted.items():
            present = sorted({nodes.labels_of(candidate.capacity.node).get(key) or "" for candidate in offering} - {""})
            actual = (
                f"the nodes have {', '.join(truncated(present))}" if present else "none of the nodes has that label"
            )
            evidence.append(f"{key}: the pod selects {' or '.join(dict.fromkeys(texts))}, but {actual}")
        evidence.append(_SCALED_TO_ZERO)
        message = f"The pod's selector or affinity matches none of {self._describe_nodes(offering)}."
        return causes.SELECTOR_MATCHES_NO_NODE.finding(Fault(message, evidence))

    def _too_many_gpus(self, pool: list[Candidate]) -> Finding:
        message = f"The pod asks for more GPUs than any of {self._describe_nodes(pool)} has."
        return causes.MORE_GPUS_THAN_ANY_NODE.finding(Fault(message, self._shortfalls(pool, self.gpus)))

    def _too_large(self, pool: list[Candidate]) -> Finding:
        keys = dict.fromkeys(key for candidate in pool for key in candidate.exceeds_total if key not in self.gpus)
        if all("/" in key and not any(candidate.capacity.total.get(key) for candidate in pool) for key in keys):
            message = f"None of {self._describe_nodes(pool)} offers {' and '.join(keys)}."
            return causes.RESOURCE_NAME_MISMATCH.finding(Fault(message))
        message = f"None of {self._describe_nodes(pool)} has enough {' and '.join(keys)}, even when idle."
        return causes.INSUFFICIENT_CPU_OR_MEMORY.finding(Fault(message, self._shortfalls(pool, keys)))

    def _tainted(self, pool: list[Candidate]) -> Finding:
        taints = Counter(taint for candidate in pool for taint in candidate.taints)
        evidence = [f"{taint} is on {plural(count, 'node')}" for taint, count in taints.most_common()]
        is_node_condition = [taint.startswith("node.kubernetes.io/") for taint in taints]
        fix = "Do not tolerate a node.kubernetes.io taint. Have the node uncordoned or repaired instead."
        message = f"The pod does not tolerate the taints of {self._describe_nodes(pool)}."
        finding = causes.MISSING_TOLERATION.finding(Fault(message, truncated(evidence)))
        if not any(is_node_condition):
            return finding
        return finding._replace(fix=fix if all(is_node_condition) else f"{finding.fix} {fix}")

    def _shortfalls(self, pool: list[Candidate], keys: Iterable[str]) -> list[str]:
        return [
            f"{key}: the pod asks for {quantity_text(key, self.wanted[key])}, but the most on one node is "
            + quantity_text(key, max(candidate.capacity.total.get(key, 0) for candidate in pool))
            for key in keys
        ]

    def _describe_nodes(self, pool: list[Candidate]) -> str:
        return "the " + plural(len(pool), "eligible GPU node" if self.gpus else "eligible node")
