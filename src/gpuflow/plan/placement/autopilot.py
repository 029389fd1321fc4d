"""GKE Autopilot provisions a node for each pod, and rejects a GPU pod whose `nodeSelector` names no GPU model."""

from __future__ import annotations

from collections.abc import Sequence

from ...catalog import GpuModel, models_named
from ...catalog.platforms import GKE_COMPUTE_CLASS, MODEL_LABELS
from ...errors import PlanError
from ...site import Site
from ...spec import GpuSpec
from ..hardware import Hardware
from ..notes import Notes
from .node_affinity import Term, expression, label_values

_MIN_SM = 75  # Autopilot offers nothing older than the T4
_MAX_T4_COUNT = 4


def needs_selector(site: Site, hardware: Hardware) -> bool:
    is_pinned = site.node_selector.keys() & {GKE_COMPUTE_CLASS, MODEL_LABELS["gke"]}
    return site.preset == "gke-autopilot" and site.labels == "gke" and hardware.vendor == "nvidia" and not is_pinned


def select_one(spec: GpuSpec, site: Site, hardware: Hardware, usable: Sequence[GpuModel], notes: Notes) -> Term:
    """Select the preferred GPU, or else the first that the spec names, or else the smallest suitable one."""
    offered = [
        gpu
        for gpu in usable
        if label_values(gpu, "gke", site)
        and (gpu.sm or _MIN_SM) >= _MIN_SM
        and (gpu.name != "T4" or spec.count <= _MAX_T4_COUNT)
    ]
    if not offered:
        wanted = " or ".join(spec.models) or "GPU that the spec can use"
        raise PlanError(
            f"GKE Autopilot has no known node with {spec.count} x {wanted}. Ask for another GPU, or give the site a "
            f"`node_selector` on {GKE_COMPUTE_CLASS}."
        )
    if hardware.named_by != "spec":
        offered.sort(key=lambda gpu: gpu.memory_gb or float("inf"))
    preferred = [gpu for name in spec.prefer for gpu in models_named(name, site.models) if gpu in offered]
    chosen = (preferred or offered)[0]
    value = label_values(chosen, "gke", site)[0]
    notes.reasons.append(f"Selects only {value}, since GKE Autopilot allows one GPU model per pod.")
    if len(offered) > 1 and not preferred:
        notes.warn(
            "gpus-left-out",
            "The spec allows several GPU models, but GKE Autopilot needs exactly one, so the pod asks for the "
            f"{chosen.name}. To choose another, name it in the request or in `prefer=`.",
        )
    return [expression(MODEL_LABELS["gke"], "In", value)]
