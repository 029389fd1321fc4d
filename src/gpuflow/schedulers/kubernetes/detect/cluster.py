"""Fetching the cluster objects that `detect_site` needs."""

from __future__ import annotations

from ....errors import ClusterError
from ...common.scheduler import Detected
from ..api.client import NODES, RUNTIME_CLASSES, Cluster
from ..api.devices import DRA_APIS, devices_by_node
from ..api.kueue import flavor_labels
from .site import detect_site


def detect_cluster(cluster: Cluster) -> Detected:
    nodes, classes = cluster.visible_items(NODES), cluster.visible_items(RUNTIME_CLASSES)
    if nodes is None:
        raise ClusterError(
            "you are not allowed to list the cluster's nodes. Ask an administrator to run this, or use a preset."
        )
    names = None if classes is None else [runtime_class["metadata"]["name"] for runtime_class in classes]
    devices = devices_by_node(cluster.served_items(DRA_APIS, "resourceslices") or ())
    return detect_site(nodes, names, devices, list(flavor_labels(cluster).values()))
