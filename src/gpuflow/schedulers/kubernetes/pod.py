"""Applying a placement to a pod. Every target and adapter goes through here."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from typing import Any

from ...catalog.platforms import QUEUE_LABEL
from ...catalog.resource_keys import is_gpu_key
from ...errors import ConflictError, conflict
from ...formats.quantity import parse_quantity
from ...frozen import thaw
from ...plan.placement import Placement
from .api import claims
from .api.scheduling import PREFERRED, REQUIRED
from .user_selection import defer_to_model_selector, placement_without_selection

SHM_PATH = "/dev/shm"
# Kubernetes rejects two mounts at the same path, but compares paths as text. With this spelling it accepts both,
# and the container runtime mounts one over the other.
ALTERNATE_SHM_PATH = "/dev/shm/"
_SHM_VOLUME = "gpuflow-shm"


def apply_placement(pod: Mapping[str, Any], placement: Placement, container: str) -> dict[str, Any]:
    """A copy of `pod` (its `metadata` and `spec`, as camelCase dicts) with the placement merged in.

    The GPUs, variables and shared memory go to the named container. The pod's existing settings are kept. If one
    contradicts the placement, a `ConflictError` names both values. Applying twice changes nothing.
    """
    _require_pod_compatible(placement)
    pod = copy.deepcopy(dict(pod))
    spec = pod["spec"]
    target = {entry.get("name"): entry for entry in spec["containers"]}[container]
    if placement.gpu_count and _uses_gpu_claim(spec, target):  # the claim says which GPU, and how many
        placement = placement_without_selection(placement)
    else:
        placement = defer_to_model_selector(placement, spec)
        _add_resources(target, placement)
    _add_env(target, placement.env)
    if placement.shm:
        add_shm(spec, target, placement.shm)
    if placement.gpu_count:
        # Without this, consoles show an empty message if the container fails before the check can write one.
        target["terminationMessagePolicy"] = target.get("terminationMessagePolicy") or "FallbackToLogsOnError"
    if placement.runtime_class:
        _merge(spec, {"runtimeClassName": placement.runtime_class}, "")
    if placement.node_selector:
        _merge(_ensure_mapping(spec, "nodeSelector"), placement.node_selector, "the node selector ")
    if placement.pod_labels:
        _merge(_ensure_mapping(_ensure_mapping(pod, "metadata"), "labels"), placement.pod_labels, "the label ")
    if placement.node_terms:
        _add_terms(spec, thaw(placement.node_terms))
    if placement.preferred_terms:
        _extend(
            _ensure_mapping(_ensure_mapping(spec, "affinity"), "nodeAffinity"),
            PREFERRED,
            thaw(placement.preferred_terms),
        )
    if placement.tolerations:
        _extend(spec, "tolerations", thaw(placement.tolerations))
    if placement.queue:
        add_queue(pod, placement.queue)
    return pod


def _require_pod_compatible(placement: Placement) -> None:
    """Reject a plan whose choice of a GPU model a pod cannot express."""
    if "gres" in placement.sbatch:
        raise ConflictError("this plan is for a Slurm site, but a pod needs a Kubernetes site. Use another site.")
    if placement.accelerator:
        raise ConflictError(
            "this plan selects its GPU through Flyte's accelerator, which a pod cannot express. Use a site whose "
            "`labels` names a node label scheme."
        )


def add_queue(workload: dict[str, Any], queue: str) -> None:
    """A site's queue is a default, so a queue that the workload already names is kept."""
    _ensure_mapping(_ensure_mapping(workload, "metadata"), "labels").setdefault(QUEUE_LABEL, queue)


def add_mount(
    pod_spec: dict[str, Any], container: dict[str, Any], volume: dict[str, Any], mount: dict[str, Any]
) -> None:
    container["volumeMounts"] = [*(container.get("volumeMounts") or []), {"name": volume["name"], **mount}]
    _extend(pod_spec, "volumes", [volume])


def literal(text: str) -> str:
    """Text as it must be written for the kubelet, which expands `$(NAME)` and halves `$$`."""
    return text.replace("$", "$$") if re.search(r"\$[$(]", text) else text


def _ensure_mapping(parent: dict[str, Any], key: str) -> dict[str, Any]:
    parent[key] = table = parent.get(key) or {}
    return table


def _extend(parent: dict[str, Any], key: str, items: list[Any]) -> None:
    existing = parent.get(key) or []
    parent[key] = existing + [item for item in items if item not in existing]


def _merge(existing: dict[str, Any], planned: Mapping[str, str], what: str) -> None:
    for key, value in planned.items():
        if existing.get(key) not in (None, value):
            raise conflict(f"{what}{key}", existing[key], value)
        existing[key] = value


def _uses_gpu_claim(spec: dict[str, Any], container: dict[str, Any]) -> bool:
    """Whether the container has its GPU from a claim. flytekit drops a container's `claims`, so they are put back."""
    resources = container.get("resources") or {}
    if any(map(is_gpu_key, resources.get("limits") or ())):
        return False
    for_gpus = [claim for claim in claims.claims_of(spec) if claim.is_gpu]
    if dropped := claims.unused(spec, for_gpus):
        _extend(_ensure_mapping(container, "resources"), "claims", [{"name": claim.name} for claim in dropped])
    return any(claim.name in claims.names_used(container) for claim in for_gpus)


def _add_resources(container: dict[str, Any], placement: Placement) -> None:
    resources = placement.resources
    for side in ("limits", "requests"):
        for key, value in ((container.get("resources") or {}).get(side) or {}).items():
            if (is_gpu_key(key) or key in resources) and parse_quantity(value) != resources.get(key, 0):
                raise conflict(f"the GPU in `{side}`", f"{key}: {value}", placement.gpu_request)
        if resources:
            # Set both requests and limits: Flyte copies only its `gpu` key between them, and silently lowers a
            # limit that has no request.
            _ensure_mapping(_ensure_mapping(container, "resources"), side).update(
                {key: str(count) for key, count in resources.items()}
            )


def _add_env(container: dict[str, Any], env: Mapping[str, str]) -> None:
    existing = {entry["name"]: entry for entry in container.get("env") or []}
    for name, value in env.items():
        if name not in existing:
            container["env"] = [*(container.get("env") or []), {"name": name, "value": literal(value)}]
        elif "valueFrom" in existing[name] or (existing[name].get("value") or "") not in (value, literal(value)):
            raise conflict(
                f"the variable {name}", existing[name].get("valueFrom") or existing[name].get("value"), value
            )


def add_default_shm(spec: dict[str, Any], container: dict[str, Any], gpu_count: int, path: str = SHM_PATH) -> None:
    """With several GPUs, NCCL needs more than a container's default of 64 MB."""
    if gpu_count > 1 and all(
        mount["mountPath"].rstrip("/") != SHM_PATH for mount in container.get("volumeMounts") or ()
    ):
        add_shm(spec, container, None, path)


def add_shm(spec: dict[str, Any], container: dict[str, Any], size: str | None, path: str = SHM_PATH) -> None:
    """Without a size, it may take up to the pod's memory limit."""
    mounts, volumes = container.get("volumeMounts") or [], spec.get("volumes") or []
    mounted = next((mount["name"] for mount in mounts if mount["mountPath"].rstrip("/") == SHM_PATH), None)
    if mounted is None:
        shm = {"name": _SHM_VOLUME, "emptyDir": {"medium": "Memory", **({"sizeLimit": size} if size else {})}}
        add_mount(spec, container, shm, {"mountPath": path})
        return
    volume: dict[str, Any] = next((volume for volume in volumes if volume["name"] == mounted), {})
    empty_dir = volume.get("emptyDir") or {}
    if empty_dir.get("medium") == "Memory" and not empty_dir.get("sizeLimit"):
        empty_dir["sizeLimit"] = size
    elif parse_quantity(empty_dir.get("sizeLimit")) != parse_quantity(size):
        raise conflict(SHM_PATH, empty_dir.get("sizeLimit") or f"the volume {mounted}", size)


def _add_terms(spec: dict[str, Any], planned: list[list[dict[str, Any]]]) -> None:
    """Terms are alternatives, so requiring both the pod's terms and the plan's means pairing each with each."""
    required = _ensure_mapping(_ensure_mapping(_ensure_mapping(spec, "affinity"), "nodeAffinity"), REQUIRED)
    terms = []
    for existing in required.get("nodeSelectorTerms") or [{}]:
        expressions = existing.get("matchExpressions") or []
        if any(all(expression in expressions for expression in term) for term in planned):
            terms.append(existing)
        else:
            terms += [{**existing, "matchExpressions": copy.deepcopy(expressions + term)} for term in planned]
    required["nodeSelectorTerms"] = terms
