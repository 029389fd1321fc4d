"""Reading a node's GPU labels and resources."""

from __future__ import annotations

from collections.abc import Mapping

from ....catalog.instance_types import INSTANCE_TYPES
from ....catalog.platforms import (
    AMD_PRODUCT,
    GFD_MIG,
    GFD_SHARED,
    GKE_PARTITION,
    INSTANCE_TYPE,
    MODEL_LABELS,
    OTHER_MODEL_LABELS,
)
from ....catalog.resource_keys import is_gpu_key
from ....formats.quantity import parse_quantity
from .scheduling import Object

# Any of these labels shows that a node has a GPU, whether or not its device plugin runs.
_GPU_LABELS = (
    *MODEL_LABELS.values(),
    *OTHER_MODEL_LABELS,
    AMD_PRODUCT,
    "nvidia.com/gpu.present",
    "kubernetes.azure.com/accelerator",
    "feature.node.kubernetes.io/amd-gpu",
    "intel.feature.node.kubernetes.io/gpu",
)
_SHARING_LABELS = ("nvidia.com/gpu.sharing-strategy", "cloud.google.com/gke-gpu-sharing-strategy")


def labels_of(node: Object) -> Mapping[str, str]:
    return node["metadata"].get("labels") or {}


def allocatable(node: Object) -> Object:
    return (node.get("status") or {}).get("allocatable") or {}


def gpus_offered(node: Object) -> dict[str, int]:
    counts = {key: int(parse_quantity(value) or 0) for key, value in allocatable(node).items() if is_gpu_key(key)}
    return {key: count for key, count in counts.items() if count}


def gpu_label(node: Object) -> str | None:
    """`key=value` of a label that marks the node as a GPU node."""
    labels = labels_of(node)
    keys = (*_GPU_LABELS, *_type_if_gpu(labels))
    return next((f"{key}={labels[key]}" for key in keys if labels.get(key, "false") != "false"), None)


def model_label(node: Object) -> str | None:
    labels = labels_of(node)
    keys = (*MODEL_LABELS.values(), *OTHER_MODEL_LABELS, AMD_PRODUCT, *_type_if_gpu(labels))
    return next((labels[key] for key in keys if key in labels), None)


def _type_if_gpu(labels: Mapping[str, str]) -> list[str]:
    return [INSTANCE_TYPE] if labels.get(INSTANCE_TYPE) in INSTANCE_TYPES else []


def sharing(node: Object, key: str) -> str | None:
    """How the GPUs behind `key` are shared: `time-slicing`, `mps`, or GKE's `time-sharing`."""
    labels = labels_of(node)
    strategy = next((labels[label] for label in _SHARING_LABELS if labels.get(label, "none") != "none"), None)
    if not key.startswith("nvidia.com/") or f"{key}.shared" in gpus_offered(node):  # the plain key is then unshared
        return None
    is_marked = key.endswith(".shared") or labels.get(MODEL_LABELS["gfd"], "").endswith(GFD_SHARED)
    return strategy or ("time-slicing" if is_marked else None)


def mig_strategies(node: Object) -> set[str]:
    """The ways in which the node offers MIG slices, as values of a site's `mig_strategy`."""
    labels = labels_of(node)
    strategies = {
        "mixed": any("/mig-" in key for key in gpus_offered(node)),
        "gke": GKE_PARTITION in labels,
        "single": GFD_MIG in labels.get(MODEL_LABELS["gfd"], ""),
    }
    return {strategy for strategy, is_used in strategies.items() if is_used}


def offers_slices_as_gpus(node: Object) -> bool:
    """Whether MIG slices use the plain GPU resource key. Only the `mixed` strategy gives them separate keys."""
    return bool(mig_strategies(node) - {"mixed"})


def is_missing_handler(node: Object, handler: str) -> bool:
    """Only newer container runtimes report their handlers, so an empty list proves nothing."""
    reported = [entry.get("name") for entry in (node.get("status") or {}).get("runtimeHandlers") or ()]
    return bool(reported) and handler not in reported
