"""The labels by which plans can select a cluster's GPU nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ....catalog import GpuModel
from ....catalog.labels import CLOUDS, default_label_values, name_of
from ....catalog.platforms import GFD_MIG, INSTANCE_TYPE, MODEL_LABELS, OPTIONAL_LABELS, OTHER_MODEL_LABELS
from ....plan.placement.node_affinity import label_key, schemes_of
from ....site import Site


class GpuNode(NamedTuple):
    labels: Mapping[str, str]
    sizes: list[GpuModel]  # the memory sizes that its GPU model may have


def label_fields(nvidia_nodes: Sequence[GpuNode], preset: Site) -> dict[str, Any]:
    """A site's `labels`, `model_label` and `label_values`. In a tie the preset's scheme wins, because the
    platform's autoscaler understands it. A cluster that mixes schemes gets `any`."""
    if not nvidia_nodes:
        return {}
    sites = [replace(preset, labels=scheme) for scheme in (preset.labels, *MODEL_LABELS) if scheme != "any"]
    sites.append(replace(preset, labels="any"))
    site = max(sites, key=lambda candidate: sum(_selectable(nvidia_nodes, candidate)))
    if not any(selectable := _selectable(nvidia_nodes, site)):
        site = replace(preset, labels="none")
    unselectable = [node for node, is_selectable in zip(nvidia_nodes, selectable, strict=True) if not is_selectable]
    other_key = next((key for key in OTHER_MODEL_LABELS if any(key in node.labels for node in unselectable)), None)
    if other_key:
        values = _values(nvidia_nodes, [other_key], only_unusual=False)
        return {"model_label": other_key, "label_values": values} | ({"labels": site.labels} if any(selectable) else {})
    keys = [MODEL_LABELS[scheme] for scheme in schemes_of(site) if scheme in MODEL_LABELS]
    # If the preset's label is optional, setting `labels` explicitly confirms that the nodes have it.
    confirms_label = preset.preset in OPTIONAL_LABELS and any(
        key in node.labels for node in nvidia_nodes for key in keys
    )
    explicit = {"labels": site.labels} if confirms_label or site.labels != preset.labels else {}
    return {**explicit, "label_values": _values(nvidia_nodes, keys, only_unusual=True)}


def _selectable(nodes: Sequence[GpuNode], site: Site) -> list[bool]:
    schemes = schemes_of(site)
    keys = {label_key(scheme, site) for scheme in schemes if scheme not in CLOUDS}
    types = {
        name for scheme in schemes for name, instance_type in CLOUDS.get(scheme, {}).items() if instance_type.gpus >= 1
    }
    return [not keys.isdisjoint(node.labels) or node.labels.get(INSTANCE_TYPE) in types for node in nodes]


def _values(nodes: Sequence[GpuNode], keys: Sequence[str], only_unusual: bool) -> dict[str, list[str]]:
    schemes = {key: scheme for scheme, key in MODEL_LABELS.items()}
    seen: dict[str, set[str]] = {}
    unusual = set()
    for labels, sizes in nodes:
        for key in (key for key in keys if sizes and key in labels and GFD_MIG not in labels[key]):
            seen.setdefault(name_of(sizes), set()).add(labels[key])
            if not only_unusual or not any(labels[key] in default_label_values(gpu, schemes[key]) for gpu in sizes):
                unusual.add(name_of(sizes))
    return {name: sorted(seen[name]) for name in sorted(unusual)}
