"""Each node's capacity, in total and free."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..api.devices import Device
from ..api.nodes import allocatable
from ..api.scheduling import Amounts, Object, add, amounts, pod_requests

_PERMANENT_POD_OWNERS = ("DaemonSet", "Node")  # a node owns its static pods


class NodeCapacity(NamedTuple):
    node: Object
    total: Amounts  # free when only DaemonSet and static pods remain
    free: Amounts  # now
    devices: Sequence[Device] = ()  # the GPUs that it offers through DRA

    @property
    def name(self) -> str:
        return str(self.node["metadata"]["name"])


def capacities(
    nodes: Iterable[Object], pods: Iterable[Object], devices: Mapping[str, Sequence[Device]] | None = None
) -> list[NodeCapacity]:
    """`pods` is iterated once and not stored, so it may be a stream."""
    permanent: dict[str, Amounts] = defaultdict(dict)
    used: dict[str, Amounts] = defaultdict(dict)
    for pod in pods:
        name = pod["spec"].get("nodeName")
        if name and (pod.get("status") or {}).get("phase") not in ("Succeeded", "Failed"):
            requests = pod_requests(pod["spec"])
            add(used[name], requests)
            if any(
                owner.get("kind") in _PERMANENT_POD_OWNERS for owner in pod["metadata"].get("ownerReferences") or ()
            ):
                add(permanent[name], requests)
    found = []
    for node in nodes:
        name, offered = node["metadata"]["name"], amounts(allocatable(node))
        total, free = add(dict(offered), permanent[name], -1), add(offered, used[name], -1)
        found.append(NodeCapacity(node, total=total, free=free, devices=(devices or {}).get(name, ())))
    return found
