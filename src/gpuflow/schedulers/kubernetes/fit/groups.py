"""Grouping nodes with the same GPUs and the same verdict into the rows of a short table."""

from __future__ import annotations

from collections import Counter, defaultdict

from ...common.verdict import FITS, Group
from ..api import nodes
from .candidates import Candidate, NodeSearch
from .capacity import NodeCapacity


def group_nodes(role: str, search: NodeSearch) -> list[Group]:
    """Groups where the pod fits come first, and groups without GPUs come last."""
    grouped: dict[tuple[str | None, tuple[tuple[str, int], ...], str], list[Candidate]] = defaultdict(list)
    for candidate in search.candidates:
        node, devices = candidate.capacity.node, candidate.capacity.devices
        offers = (*nodes.gpus_offered(node).items(), *Counter(str(device.device_class) for device in devices).items())
        model = devices[0].attributes.get("productName") if devices else nodes.model_label(node)
        grouped[model, offers, _verdict(search, candidate)].append(candidate)
    groups = [
        Group(
            role=role,
            model=model,
            offers=dict(offers),
            verdict=verdict,
            nodes=[member.capacity.name for member in members],
            free_gpus=sum(_free_gpus(member.capacity) for member in members),
        )
        for (model, offers, verdict), members in grouped.items()
    ]
    return sorted(groups, key=lambda group: (group.verdict != FITS, not group.offers, -len(group.nodes)))


def _free_gpus(capacity: NodeCapacity) -> int:
    by_key = sum(max(0, int(capacity.free[key])) for key in nodes.gpus_offered(capacity.node))
    return by_key + sum(device.is_free for device in capacity.devices)


def _verdict(search: NodeSearch, candidate: Candidate) -> str:
    if not search.offers_gpus(candidate):
        return f"no {' and '.join(search.gpus)}"
    reasons = [] if candidate.is_selected else ["not selected"]
    reasons += [f"taint {taint}" for taint in candidate.taints]
    reasons += ["too few GPUs" if key in search.gpus else f"too little {key}" for key in candidate.exceeds_total]
    if not reasons and candidate.exceeds_free:
        return f"busy: {', '.join(candidate.exceeds_free)}"
    return ", ".join(reasons) or FITS
