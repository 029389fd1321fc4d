"""Deferring to the user's node selectors: a pod that already selects its nodes gets no second selection."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...catalog import GpuModel
from ...catalog.labels import guess_models, models_for_label
from ...catalog.platforms import (
    GKE_COMPUTE_CLASS,
    INSTANCE_TYPE,
    MODEL_LABELS,
    NEUTRAL_LABELS,
    OTHER_MODEL_LABELS,
    POOL_LABELS,
)
from ...errors import conflict
from ...plan.placement import Placement
from ...site import Site
from .api.scheduling import required_terms, selected_values

_MODEL_KEYS = (*MODEL_LABELS.values(), *OTHER_MODEL_LABELS)


def defer_to_model_selector(placement: Placement, pod_spec: Mapping[str, Any]) -> Placement:
    """Remove the placement's model selection if the pod already selects only models that the plan allows.

    The plan's selection may use labels that the cluster lacks. Raises `ConflictError` if the pod selects only other
    models.
    """
    if not placement.models:
        return placement
    for alternatives in _model_selectors(pod_spec):
        unplanned = [pair for pair in alternatives if pair not in _exact_values(placement)]
        named = [_models(key, value) for key, value in unplanned]
        others = [gpu for gpus in named for gpu in gpus if gpu.name not in placement.models]
        if not others:
            return placement_without_selection(placement)
        is_known = all(named) and all(gpu.memory_gb for gpu in others)  # an unknown size may meet a minimum
        if is_known and unplanned == alternatives and len(others) == sum(map(len, named)):
            selected = [f"{key}={value}" for key, value in unplanned]
            raise conflict("the node selector", _first_few(selected), _first_few(placement.models))
    return placement


def _first_few(alternatives: Sequence[str]) -> str:
    return " or ".join(alternatives[:4]) + (" or others" if len(alternatives) > 4 else "")


def defer_to_node_pool(placement: Placement, pod_spec: Mapping[str, Any], site: Site) -> Placement:
    """Remove the placement's model selection if the user has pinned the pod to particular nodes.

    Those nodes may lack the model's label. The check still confirms the model.
    """
    if not placement.models or site.preset == "gke-autopilot":  # Autopilot requires the model's label
        return placement
    keys = {*(pod_spec.get("nodeSelector") or ()), *_required_keys(pod_spec)} - {*site.node_selector, *_MODEL_KEYS}
    # Any user selector overrides a guessed label, unless it is known to be unrelated to the GPU model.
    is_guess = site.labels == "any" and "labels" in site.assumed
    if not any(not re.search(NEUTRAL_LABELS, key) and (is_guess or re.search(POOL_LABELS, key)) for key in keys):
        return placement
    by_model = {*_MODEL_KEYS, INSTANCE_TYPE, site.model_label} - {*site.node_selector}
    selector = {key: value for key, value in placement.node_selector.items() if key not in by_model}
    return replace(placement, node_selector=selector, node_terms=())


def has_user_node_selection(pod_spec: Mapping[str, Any]) -> bool:
    """Whether the pod is pinned to a GPU model or a node pool."""
    keys = {*(pod_spec.get("nodeSelector") or ()), *_required_keys(pod_spec)}
    has_pool = any(re.search(POOL_LABELS, key) and not re.search(NEUTRAL_LABELS, key) for key in keys)
    return has_pool or any(_model_selectors(pod_spec))


def _required_keys(pod_spec: Mapping[str, Any]) -> set[str]:
    """The labels that every alternative of the pod's node affinity pins to some values."""
    terms = [
        {expression["key"] for expression in term.get("matchExpressions") or () if expression["operator"] == "In"}
        for term in required_terms(pod_spec)
    ]
    return set.intersection(*terms) if terms else set()


def placement_without_selection(placement: Placement) -> Placement:
    selector = {key: value for key, value in placement.node_selector.items() if key not in _MODEL_KEYS}
    return replace(placement, node_selector=selector, node_terms=())


def _model_selectors(pod_spec: Mapping[str, Any]) -> Iterator[list[tuple[str, str]]]:
    """Lists of (label, value) pairs. The pod's node must have one pair from each list."""
    for alternatives in selected_values(pod_spec, (*_MODEL_KEYS, GKE_COMPUTE_CLASS, INSTANCE_TYPE)):
        if all(
            _models(key, value) or key in _MODEL_KEYS or _is_custom_compute_class(key, value)
            for key, value in alternatives
        ):
            yield alternatives


def _is_custom_compute_class(key: str, value: str) -> bool:
    """GKE's built-in compute classes, which name no GPU, are capitalised."""
    return key == GKE_COMPUTE_CLASS and value.islower()


def _models(key: str, value: str) -> tuple[GpuModel, ...]:
    return models_for_label(key, value) or (guess_models(value) if key in _MODEL_KEYS else ())


def _exact_values(placement: Placement) -> set[tuple[str, str]]:
    """The (label, value) pairs that satisfy the placement without any other condition."""
    if not placement.node_terms:
        return set(placement.node_selector.items())
    alone = [term[0] for term in placement.node_terms if len(term) == 1 and term[0]["operator"] == "In"]
    return {(expression["key"], value) for expression in alone for value in expression["values"]}
