"""Flyte's `accelerator=`, which names a GPU by the value of a node label."""

from __future__ import annotations

from typing import NamedTuple

from ..catalog import GpuModel, models_named
from ..catalog.gpus import GPUS
from ..catalog.resource_keys import DEFAULT_KEYS
from ..errors import conflict
from ..site import Site
from ..spec import GpuSpec, as_spec
from .placement import Placement


class Accelerator(NamedTuple):
    label: str
    partition: str | None = None  # a MIG profile
    vendor: str = "nvidia"

    def models(self, site: Site | None = None) -> list[GpuModel]:
        """The GPU models that the label can refer to. Empty for a custom label that gpuflow does not know."""
        site_models, values = (site.models, site.label_values) if site else ((), {})
        is_gke = site is not None and site.labels == "gke"  # on GKE, `nvidia-tesla-a100` is only the 40 GB card
        labelled = [
            gpu
            for gpu in (*site_models, *GPUS)
            if self.label in (*gpu.gke, None if is_gke else gpu.eks, *values.get(gpu.name, ()))
        ]
        # The suffix `-vws` marks GKE's workstation licence.
        return labelled or list(models_named(self.label.removesuffix("-vws"), site_models))

    def __str__(self) -> str:
        return f"accelerator={self.label}" + (f" ({self.partition})" if self.partition else "")


def with_accelerator(spec: GpuSpec, site: Site, accelerator: Accelerator | None) -> GpuSpec:
    """Narrow the spec to the accelerator's model. Raises `ConflictError` if the spec names a different one."""
    if accelerator is None:
        return spec
    if spec.mig and accelerator.partition not in (None, spec.mig):
        raise conflict("the MIG profile", accelerator, spec.mig)
    models = accelerator.models(site)
    if not models or not spec.count or spec.vendor not in (None, models[0].vendor):
        return spec
    if spec.models:
        if not any(gpu in models for name in spec.models for gpu in models_named(name, site.models)):
            raise conflict("the GPU model", accelerator, " or ".join(spec.models))
        return spec
    names = [gpu.family if set(models_named(gpu.family, site.models)) <= set(models) else gpu.name for gpu in models]
    return as_spec({**spec.to_dict(), "models": names, "prefer": None}, site)


def selects_within(accelerator: Accelerator, spec: GpuSpec, site: Site) -> bool:
    """Whether every GPU with the accelerator's label is one that the spec names."""
    named = {gpu for name in spec.models for gpu in models_named(name, site.models)}
    return bool(models := accelerator.models(site)) and named.issuperset(models)


def require_applicable(accelerator: Accelerator, placement: Placement) -> None:
    """Flyte's backend applies an accelerator only if the task requests its vendor's default resource key."""
    if placement.gpu_key != DEFAULT_KEYS[accelerator.vendor]:
        raise conflict("the GPU", accelerator, placement.gpu_key or "no GPU")
