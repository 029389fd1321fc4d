"""Selects a GPU model through Flyte's accelerator, which the Flyte backend turns into a node label and toleration."""

from __future__ import annotations

from collections.abc import Sequence

from ...catalog import GpuModel, models_named
from ...catalog.platforms import FLYTE_ACCELERATORS
from ...errors import PlanError
from ...site import Site
from ...spec import GpuSpec
from ..hardware import Hardware
from ..notes import Notes


def select_one(spec: GpuSpec, site: Site, hardware: Hardware, usable: Sequence[GpuModel], notes: Notes) -> str | None:
    """Choose the task's single accelerator: the preferred GPU, or else the first that the spec or the site names."""
    if hardware.named_by == "catalog":  # the cluster may not have a model picked from the catalog
        usable = ()
    preferred = [gpu for name in spec.prefer for gpu in models_named(name, site.models) if gpu in usable]
    chosen = next((gpu for gpu in (*preferred, *usable) if _device(gpu, site)), None)
    if chosen is None and spec.mig and site.mig_strategy == "gke":
        raise PlanError(f"Flyte needs a GPU model to select a MIG slice. Name the model, as in `A100:mig-{spec.mig}`.")
    if chosen is None:
        return None
    notes.reasons.append(f"Selects the {chosen.name} through Flyte's accelerator `{_device(chosen, site)}`.")
    if not preferred and any(gpu.family != chosen.family for gpu in usable):
        notes.warn(
            "gpus-left-out",
            "The spec allows several GPU models, but a Flyte task has only one accelerator, so it asks for the "
            f"{chosen.name}. To choose another, name it in the request or in `prefer=`.",
        )
    return _device(chosen, site)


def _device(gpu: GpuModel, site: Site) -> str | None:
    site_values = site.label_values.get(gpu.name) or site.label_values.get(gpu.family, ())
    return next(filter(None, (*site_values, FLYTE_ACCELERATORS.get(gpu.name), *gpu.gke, gpu.eks)), None)
