"""Which GPU a node has, from whatever labels it carries."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ....catalog import GpuModel
from ....catalog.labels import base_product_name, guess_models, models_for_label
from ....catalog.platforms import (
    AMD_PRODUCT,
    GFD_MAJOR,
    GFD_MEMORY,
    GFD_MIG,
    GFD_MINOR,
    INSTANCE_TYPE,
    MEMORY_LABELS,
    MODEL_LABELS,
    OTHER_MODEL_LABELS,
)
from ....check.compatibility import min_reported_mib

_GFD = MODEL_LABELS["gfd"]
# The labels that can name the model, most specific first.
_MODEL_KEYS = dict.fromkeys((_GFD, INSTANCE_TYPE, *MODEL_LABELS.values(), *OTHER_MODEL_LABELS, AMD_PRODUCT))


def models_on(labels: Mapping[str, str]) -> list[GpuModel]:
    """Return one model, several sizes of one model if the labels do not give the size, or nothing.

    The model may be one that is not in the catalog.
    """
    for key in (key for key in _MODEL_KEYS if key in labels):
        found = models_for_label(key, labels[key])
        if not found and key != INSTANCE_TYPE:
            found = guess_models(labels[key], _capability(labels))
        if found:
            return _filter_by_memory(list(found), labels) if len(found) > 1 else list(found)
    return _new_model(labels)


def _memory_mib(labels: Mapping[str, str]) -> int | None:
    keys = () if GFD_MIG in labels.get(_GFD, "") else (GFD_MEMORY, *MEMORY_LABELS.values())
    value = next((labels[key] for key in keys if key in labels), "")
    return int(value) if value.isdecimal() else None


def _filter_by_memory(found: list[GpuModel], labels: Mapping[str, str]) -> list[GpuModel]:
    mib = _memory_mib(labels) or 0
    return [
        gpu for gpu in found if gpu.memory_gb and min_reported_mib(gpu.memory_gb) <= mib <= gpu.memory_gb * 1100
    ] or found


def _capability(labels: Mapping[str, str]) -> str | None:
    capability = f"{labels.get(GFD_MAJOR)}.{labels.get(GFD_MINOR)}"
    return capability if re.fullmatch(r"\d{1,2}\.\d", capability) else None


def _new_model(labels: Mapping[str, str]) -> list[GpuModel]:
    product = base_product_name(labels.get(_GFD, ""))
    name = re.sub(r"^(NVIDIA-|Tesla-|GeForce-)+", "", product).replace(".", "-")
    if not re.match("[A-Za-z]", name) or not _capability(labels):
        return []
    mib = _memory_mib(labels)
    return [GpuModel(name, _capability(labels), mib and -(-mib // 1024), device_names=(product.replace("-", " "),))]
