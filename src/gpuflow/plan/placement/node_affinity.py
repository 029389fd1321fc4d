"""Builds node affinity terms that select a GPU by each platform's node labels.

A *term* is a list of expressions that must all match. A node has to satisfy one of the terms.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...catalog import GpuModel, capability_number, models_named
from ...catalog.gpus import GPUS
from ...catalog.instance_types import AZURE, EC2
from ...catalog.labels import CLOUDS, default_label_values, sku_gpu_name
from ...catalog.platforms import (
    GFD_MAJOR,
    GFD_MEMORY,
    GFD_MINOR,
    GFD_SHARED,
    INSTANCE_TYPE,
    MEMORY_LABELS,
    MODEL_LABELS,
)
from ...check.compatibility import min_reported_mib
from ...site import Site
from ...spec import GpuSpec

Term = list[dict[str, Any]]

CUSTOM_SCHEME = "model_label"
_MAX_LABEL_LENGTH = 63  # Kubernetes' limit for a label value; the API server rejects a longer selector
# Karpenter gives fractions of an L4 the same name as a whole one.
_KARPENTER_FRACTIONAL = ("l4",)


def schemes_of(site: Site) -> list[str]:
    """The label schemes that may identify the GPU on the site's nodes."""
    # The `-auto` schemes apply only to their presets. Elsewhere, the instance type already selects those nodes.
    all_schemes = [scheme for scheme in MODEL_LABELS if not scheme.endswith("-auto") or scheme == site.preset]
    schemes_by_setting = {
        "none": [],
        "flyte": [],
        "any": [*all_schemes, "instance-type"],
        "eks": ["eks", "ec2"],
        "aks-auto": ["aks-auto", "azure"],
    }
    schemes = schemes_by_setting.get(str(site.labels), [str(site.labels)])
    if site.preset == "aks" and site.labels == "gfd":
        schemes.append("azure")
    if site.model_label not in (None, *(label_key(scheme, site) for scheme in schemes)):
        schemes.insert(0, CUSTOM_SCHEME)
    return schemes


def label_key(scheme: str, site: Site) -> str:
    return INSTANCE_TYPE if scheme in CLOUDS else MODEL_LABELS.get(scheme) or str(site.model_label)


def expression(key: str, operator: str, *values: object) -> dict[str, Any]:
    return {"key": key, "operator": operator, "values": [str(value) for value in values]}


def site_label_values(gpu: GpuModel, scheme: str, site: Site) -> Sequence[str]:
    """The model's entry in the site's `label_values`, if that setting applies to this scheme."""
    is_for_scheme = label_key(scheme, site) == site.model_label if site.model_label else scheme not in CLOUDS
    return (site.label_values.get(gpu.name) or site.label_values.get(gpu.family, ())) if is_for_scheme else ()


def label_values(gpu: GpuModel, scheme: str, site: Site, suffixes: Sequence[str] = ("",)) -> list[str]:
    """The label values that identify a model in a scheme. MIG or sharing may append `suffixes` to GFD's values."""
    if "" in suffixes and (site_values := site_label_values(gpu, scheme, site)):
        return list(site_values)
    if scheme != "gfd":
        return list(default_label_values(gpu, scheme))
    values = (value + suffix for suffix in suffixes for value in default_label_values(gpu, scheme))
    return [value for value in values if len(value) <= _MAX_LABEL_LENGTH]


def terms_for_models(gpus: Sequence[GpuModel], scheme: str, site: Site, suffixes: Sequence[str] = ("",)) -> list[Term]:
    """Terms that select these models. Empty if the scheme has no label value for any of them."""
    values = list(dict.fromkeys(value for gpu in gpus for value in label_values(gpu, scheme, site, suffixes)))
    memory = MEMORY_LABELS.get(scheme)
    sized = {value: bounds for value in values if memory and (bounds := _size_bounds(memory, value, gpus))}
    plain = [value for value in values if value not in sized]
    key = label_key(scheme, site)
    terms = [[expression(key, "In", *plain), *_exclude_look_alikes(plain, gpus, scheme)]] if plain else []
    return terms + [[expression(key, "In", value), *bounds] for value, bounds in sized.items()]


def _size_bounds(key: str, value: str, wanted: Sequence[GpuModel]) -> Term:
    sizes = [gpu.memory_gb for gpu in wanted if gpu.karpenter == value and gpu.memory_gb]
    others = [gpu.memory_gb for gpu in GPUS if gpu.karpenter == value and gpu.memory_gb]
    bounds = []
    if sizes and (value in _KARPENTER_FRACTIONAL or any(size < min(sizes) for size in others)):
        bounds.append(expression(key, "Gt", min_reported_mib(min(sizes))))
    if sizes and any(size > max(sizes) for size in others):
        bounds.append(expression(key, "Lt", int(max(sizes) * 1024) + 1))
    return bounds


def _exclude_look_alikes(values: Sequence[str], wanted: Sequence[GpuModel], scheme: str) -> Term:
    """The `eks` and `aks-auto` labels give several cards the same name, so exclude the others by instance type."""
    if scheme == "eks":
        alike = {name: instance for name, instance in EC2.items() if models_named(instance.model)[0].eks in values}
    elif scheme == "aks-auto":
        alike = {name: instance for name, instance in AZURE.items() if sku_gpu_name(name) in values}
    else:
        return []
    names = {gpu.name for gpu in wanted}
    unwanted = [name for name, instance in alike.items() if instance.model not in names or instance.gpus < 1]
    return [expression(INSTANCE_TYPE, "NotIn", *unwanted)] if unwanted else []


def terms_for_minimums(spec: GpuSpec) -> list[Term]:
    """GFD's labels are numeric, so these terms also match cards that are not in the catalog."""
    memory = [expression(GFD_MEMORY, "Gt", min_reported_mib(spec.min_memory))] if spec.min_memory else []
    if not spec.min_capability:
        return [memory]
    major, minor = divmod(capability_number(spec.min_capability), 10)
    if not minor:
        return [[*memory, expression(GFD_MAJOR, "Gt", major - 1)]]
    same_major = [expression(GFD_MAJOR, "In", major), expression(GFD_MINOR, "Gt", minor - 1)]
    return [[*memory, expression(GFD_MAJOR, "Gt", major)], [*memory, *same_major]]


def exclusion(unusable: Sequence[GpuModel], usable: Sequence[GpuModel], scheme: str, site: Site) -> Term:
    """Expressions that keep a pod off these models. A node without the labels still matches."""
    term = []
    if scheme == "gfd":
        usable_majors = {gpu.sm // 10 for gpu in usable if gpu.sm}
        majors = sorted({gpu.sm // 10 for gpu in unusable if gpu.sm} - usable_majors)
        term += [expression(GFD_MAJOR, "NotIn", *majors)] if majors else []
        unusable = [gpu for gpu in unusable if gpu.sm and gpu.sm // 10 in usable_majors]
    values = dict.fromkeys(value for gpu in unusable for value in label_values(gpu, scheme, site, ("", GFD_SHARED)))
    return term + ([expression(label_key(scheme, site), "NotIn", *values)] if values else [])
