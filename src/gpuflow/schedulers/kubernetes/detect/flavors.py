"""Finding the model label that Kueue's ResourceFlavors use. With another label, Kueue may pick the wrong flavor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ....catalog.labels import models_for_label, name_of
from ....catalog.platforms import MODEL_LABELS
from .label_scheme import GpuNode


def flavor_fields(flavors: Sequence[Mapping[str, str]], nodes: Sequence[GpuNode], notes: list[str]) -> dict[str, Any]:
    """A site's label fields, from each flavor's `nodeLabels`. Empty unless the flavors have different GPU models."""
    models = {index: names for index, labels in enumerate(flavors) if (names := _models(labels, nodes))}
    if len({frozenset(names) for names in models.values()}) < 2:
        return {}
    shared_keys = [key for key in flavors[min(models)] if all(key in flavors[index] for index in models)]
    for key in sorted(shared_keys, key=lambda key: key not in MODEL_LABELS.values()):
        models_by_value = {flavors[index][key]: _models({key: flavors[index][key]}, nodes) for index in models}
        if all(len(names) == 1 for names in models_by_value.values()):
            values: dict[str, list[str]] = {}
            for value, (name,) in sorted(models_by_value.items()):
                values.setdefault(name, []).append(value)
            notes.append(f"Kueue's flavors distinguish GPU models by `{key}`, so jobs select by that label.")
            return {"labels": "none", "model_label": key, "label_values": values}
    notes.append(
        "Kueue's GPU flavors share no label that names the GPU model, so a job may be admitted under another model's "
        "quota and never start. Add the nodes' model label to each ResourceFlavor's `nodeLabels`."
    )
    return {}


def _models(labels: Mapping[str, str], nodes: Sequence[GpuNode]) -> set[str]:
    """The GPU models of the nodes with these labels. If there are none (a pool scaled to zero), use the labels."""
    found = [node.sizes for node in nodes if labels and labels.items() <= node.labels.items()]
    return {name_of(sizes) for sizes in found or [[*models_for_label(*label)] for label in labels.items()] if sizes}
