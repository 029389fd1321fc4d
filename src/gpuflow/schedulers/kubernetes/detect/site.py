"""A site's fields, from the nodes and runtime classes that a cluster has now."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ....catalog import GpuModel
from ....catalog.gpus import GPUS
from ....catalog.labels import name_of
from ....catalog.platforms import ARCH_LABEL, PLATFORM_LABELS
from ....catalog.resource_keys import DEFAULT_KEYS, vendor_of
from ....check.compatibility import numbers
from ....frozen import FrozenDict
from ....site import Site
from ...common.scheduler import Detected
from ..api import nodes
from ..api.claims import GPU_CLASSES
from ..api.devices import Device
from ..api.nodes import labels_of
from ..api.scheduling import Object, taint_text, tolerates
from .flavors import flavor_fields
from .label_scheme import GpuNode, label_fields
from .models import models_on

_DRIVER_LABELS = (
    ("nvidia.com/cuda.driver-version.full",),
    ("cloud.google.com/cuda.driver-version.full",),  # an annotation
    ("nvidia.com/cuda.driver.major", "nvidia.com/cuda.driver.minor", "nvidia.com/cuda.driver.rev"),
)
# Taints that come and go with a node's state.
_TRANSIENT_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.", "ToBeDeleted", "DeletionCandidate", "karpenter.sh/")
# Taints that are meant to keep GPU pods off a node too.
_BLOCKING_TAINTS = re.compile(
    r"health|reserv|mainten|drain|fail|\bfault|error|xid|broken|upgrad|not-?ready|startup", re.IGNORECASE
)


def detect_site(
    all_nodes: Sequence[Object],
    runtime_classes: Sequence[str] | None,
    devices: Mapping[str, Sequence[Device]] = FrozenDict(),
    flavors: Sequence[Mapping[str, str]] = (),
) -> Detected:
    """`devices` are the DRA devices, by node name. `flavors` are the node labels of each Kueue ResourceFlavor."""
    preset = Site(_preset(all_nodes))
    all_nodes = [{**node, "devices": devices.get(node["metadata"]["name"], ())} for node in all_nodes]
    gpu_nodes = [node for node in all_nodes if nodes.gpus_offered(node) or nodes.gpu_label(node) or node["devices"]]
    nvidia_nodes = [node for node in gpu_nodes if _is_nvidia(node)]
    notes = [] if gpu_nodes else ["No node has a GPU now. gpuflow cannot see a node pool that is scaled to zero."]
    models = [models_on({**labels_of(node), **_first_device(node)}) for node in gpu_nodes]
    # A ResourceSlice, unlike a label, can name several models on one node.
    distinct = {str(labels): labels for node in gpu_nodes for labels in map(Device.as_labels, node["devices"])}
    dra_models = list(map(models_on, distinct.values()))
    if dra_only := sum(bool(node["devices"]) and not nodes.gpus_offered(node) for node in gpu_nodes):
        notes.append(
            f"{dra_only} of {len(gpu_nodes)} GPU nodes offer their GPUs only through DRA. A pod needs a ResourceClaim "
            "to use them, but gpuflow does not write claims."
        )
    labelled_nodes = [
        GpuNode(labels_of(node), sizes) for node, sizes in zip(gpu_nodes, models, strict=True) if _is_nvidia(node)
    ]
    selection_fields = flavor_fields(flavors, labelled_nodes, notes) or label_fields(labelled_nodes, preset)
    if mig := _mig_strategy(nvidia_nodes):
        selection_fields |= (
            {"mig_strategy": mig} if mig != preset.mig_strategy or preset.preset == "gpu-operator" else {}
        )
    arches = {labels_of(node).get(ARCH_LABEL) for node in gpu_nodes}
    fields = {
        "runtime_class": _runtime_class(runtime_classes, preset, notes),
        "resource_keys": _resource_keys(gpu_nodes, models),
        **selection_fields,
        "tolerations": list(_tolerations(gpu_nodes, preset, notes)),
        "gpus": _gpus(gpu_nodes, models, dra_models, notes),
        "models": [_as_table(gpu) for gpu in _new_models(models + dra_models)],
        "driver": _lowest_driver(nvidia_nodes, notes),
        "arch": "aarch64" if arches == {"arm64"} else None,
    }
    notes += _only_under_other_keys(gpu_nodes, models, fields["resource_keys"])
    non_empty = {name: value for name, value in fields.items() if value not in (None, [], {})}
    return Detected({"preset": preset.preset, **non_empty}, notes)


def _first_device(node: Object) -> dict[str, str]:
    return node["devices"][0].as_labels() if node["devices"] else {}


def _is_nvidia(node: Object) -> bool:
    vendors = {*map(vendor_of, nodes.gpus_offered(node)), *(GPU_CLASSES[device.driver] for device in node["devices"])}
    return "nvidia" in vendors or (not vendors and not re.search("amd|intel", nodes.gpu_label(node) or ""))


def _preset(all_nodes: Sequence[Object]) -> str:
    labels = {f"{key}={value}" for node in all_nodes for key, value in labels_of(node).items()}
    found = (
        preset for preset, prefixes in PLATFORM_LABELS.items() if any(label.startswith(prefixes) for label in labels)
    )
    return next(found, "generic")


def _runtime_class(names: Sequence[str] | None, preset: Site, notes: list[str]) -> str | None:
    if names is None:
        notes.append("You are not allowed to list runtime classes, so the preset's `runtime_class` is kept.")
        return None
    if ("nvidia" in names) == bool(preset.runtime_class):
        return None
    return "" if preset.runtime_class else "nvidia"


def _resource_keys(gpu_nodes: Sequence[Object], models: list[list[GpuModel]]) -> dict[str, str]:
    """List a vendor's key if it is not the default, or if no detected model shows that the vendor is present."""
    offered = Counter(key for node in gpu_nodes for key in nodes.gpus_offered(node))
    detected_vendors = {gpu.vendor for sizes in models for gpu in sizes}
    keys = {}
    for vendor, default in DEFAULT_KEYS.items():
        if vendor_keys := [key for key, _ in offered.most_common() if vendor_of(key) == vendor]:
            keys[vendor] = default if default in vendor_keys else vendor_keys[0]
    return {
        vendor: key
        for vendor, key in keys.items()
        if key != DEFAULT_KEYS[vendor] or (vendor not in detected_vendors and (vendor != "nvidia" or len(keys) > 1))
    }


def _only_under_other_keys(gpu_nodes: Sequence[Object], models: list[list[GpuModel]], keys: Any) -> Iterator[str]:
    """Note each model that is offered only under other resource keys, because a plain request would never run."""
    offered: dict[GpuModel, set[str]] = {}
    for node, sizes in zip(gpu_nodes, models, strict=True):
        for gpu in sizes:
            offered.setdefault(gpu, set()).update(nodes.gpus_offered(node))
    for gpu, offered_keys in offered.items():
        if offered_keys and keys.get(gpu.vendor, DEFAULT_KEYS[gpu.vendor]) not in offered_keys:
            names = ", ".join(sorted(offered_keys))
            yield f"The {gpu.name} is offered only as {names}, so a request for it must name the resource."


def _mig_strategy(nvidia_nodes: Sequence[Object]) -> str | None:
    strategies = {strategy for node in nvidia_nodes for strategy in nodes.mig_strategies(node)}
    return next((strategy for strategy in ("mixed", "gke", "single") if strategy in strategies), None)


def _tolerations(gpu_nodes: Sequence[Object], preset: Site, notes: list[str]) -> Iterator[dict[str, str]]:
    """Tolerate taints that only mark GPU nodes. A taint on just some of them may reserve those for someone else."""
    taints = [taint for node in gpu_nodes for taint in (node.get("spec") or {}).get("taints") or ()]
    counts = Counter(map(taint_text, taints))
    known = [
        *preset.tolerations,
        *({"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in DEFAULT_KEYS.values()),
    ]
    for text, taint in {taint_text(taint): taint for taint in taints}.items():
        if (
            taint["effect"] == "PreferNoSchedule"
            or taint["key"].startswith(_TRANSIENT_TAINTS)
            or tolerates(known, taint)
        ):
            continue
        marks_gpus = counts[text] == len(gpu_nodes) or re.search("gpu|nvidia|accelerator", text, re.IGNORECASE)
        if marks_gpus and taint["effect"] == "NoSchedule" and not _BLOCKING_TAINTS.search(text):
            value = {"operator": "Equal", "value": taint["value"]} if taint.get("value") else {"operator": "Exists"}
            yield {"key": taint["key"], **value, "effect": taint["effect"]}
        else:
            notes.append(f"The taint {text} is on {counts[text]} of {len(gpu_nodes)} GPU nodes, but is not tolerated.")


def _gpus(
    gpu_nodes: Sequence[Object], models: list[list[GpuModel]], dra_models: list[list[GpuModel]], notes: list[str]
) -> list[str]:
    """The site's `gpus`, or an empty list if any NVIDIA node's model is unknown.

    With an incomplete list, plans would reject the missing model, and choose builds that it cannot run.
    """
    names = sorted({name_of(sizes) for sizes in models + dra_models if sizes})
    unnamed = [node for node, sizes in zip(gpu_nodes, models, strict=True) if not sizes and _is_nvidia(node)]
    if unnamed:
        others = f" The other nodes have: {', '.join(names)}." if names else ""
        notes.append(
            f"No label names a known GPU on {unnamed[0]['metadata']['name']}, so fill in `gpus` yourself.{others}"
        )
    return [] if unnamed else names


def _new_models(models: list[list[GpuModel]]) -> list[GpuModel]:
    return list({sizes[0].name: sizes[0] for sizes in models if sizes and sizes[0] not in GPUS}.values())


def _as_table(gpu: GpuModel) -> dict[str, Any]:
    table = {name: getattr(gpu, name) for name in ("name", "capability", "memory_gb")}
    return {name: value for name, value in {**table, "device_names": list(gpu.device_names)}.items() if value}


def _lowest_driver(nvidia_nodes: Sequence[Object], notes: list[str]) -> str | None:
    versions = []
    for node in nvidia_nodes:
        labels = {**(node["metadata"].get("annotations") or {}), **labels_of(node)}
        from_labels = (".".join(filter(None, map(labels.get, keys))) for keys in _DRIVER_LABELS)
        from_devices = (".".join(map(str, device.attributes.get("driverVersion", ()))) for device in node["devices"])
        versions += [
            version for version in (*from_labels, *from_devices) if re.fullmatch(r"\d{3,4}(\.\d+){0,2}", version)
        ][:1]
    if len(versions) < len(nvidia_nodes):
        missing = len(nvidia_nodes) - len(versions)
        notes.append(
            f"No label gives the driver version on {missing} of {len(nvidia_nodes)} NVIDIA nodes. "
            "Run `nvidia-smi` there to see it."
        )
    return min(versions, key=numbers, default=None)
