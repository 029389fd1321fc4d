"""The hardware that a task may run on, according to its spec and its site."""

from __future__ import annotations

from dataclasses import dataclass

from ..catalog import GpuModel, capability_number, driver_cuda, models_named
from ..catalog.gpus import ARM_ONLY, DEFAULT_GPUS
from ..check.compatibility import dotted
from ..errors import PlanError
from ..site import Site
from ..spec import GpuSpec


@dataclass(frozen=True)
class Hardware:
    vendor: str
    gpus: tuple[GpuModel, ...]
    # Where `gpus` came from: the "spec", or else the "site". If neither names any, it is the "catalog", and `gpus` are
    # all models that meet the spec's minimums. The task may then run on any of them, or on a model not in the catalog.
    named_by: str
    arch: str
    driver: str | None

    @property
    def driver_cuda(self) -> tuple[int, int] | None:
        return driver_cuda(self.driver) if self.driver and self.vendor == "nvidia" else None


def describe(gpus: tuple[GpuModel, ...] | list[GpuModel]) -> str:
    """Format GPUs for a message, such as `V100 (7.0) and T4 (7.5)`."""
    names = list(
        dict.fromkeys(f"{gpu.family} ({dotted(gpu.sm) if gpu.sm else gpu.gfx or 'unknown code'})" for gpu in gpus)
    )
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def site_gpus(site: Site) -> tuple[GpuModel, ...]:
    return tuple(dict.fromkeys(model for name in site.gpus for model in models_named(name, site.models)))


def find_hardware(spec: GpuSpec, site: Site) -> Hardware:
    offered = site_gpus(site)
    vendors = {gpu.vendor for gpu in offered} | set(site.resource_keys)
    vendor = spec.vendor or (vendors.pop() if len(vendors) == 1 else "nvidia")
    if vendor in site.resource_keys:  # so the site has this vendor's GPUs, whether or not it lists them
        offered = tuple(gpu for gpu in offered if gpu.vendor == vendor)
    if spec.count == 0:
        return Hardware(vendor, gpus=(), named_by="spec", arch=site.arch or "x86_64", driver=None)
    if spec.models:
        gpus, named_by = _spec_gpus(spec, site, offered), "spec"
    elif offered:
        gpus, named_by = offered, "site"
    else:
        gpus, named_by = (*site.models, *DEFAULT_GPUS), "catalog"
    fitting = tuple(gpu for gpu in gpus if gpu.vendor == vendor and _meets_minimums(gpu, spec, named_by != "catalog"))
    if not fitting and (named_by != "catalog" or vendor != "intel"):
        among = {
            "spec": "the requested models",  # by the spec, or by Flyte's `accelerator=`
            "site": f"the GPUs of site `{site.name}`",
            "catalog": "the known GPUs",
        }
        names = "" if named_by == "catalog" else f" ({', '.join(gpu.name for gpu in gpus)})"
        alternative = "choose another model" if named_by == "spec" else "add a suitable GPU to the site"
        raise PlanError(
            f"none of {among[named_by]}{names} is {_describe_request(spec, vendor)}. Ask for less, or {alternative}."
        )
    on_arm = named_by != "catalog" and all(gpu.family in ARM_ONLY for gpu in fitting)
    arch = site.arch or ("aarch64" if on_arm else "x86_64")
    return Hardware(vendor, gpus=fitting, named_by=named_by, arch=arch, driver=site.driver)


def _spec_gpus(spec: GpuSpec, site: Site, offered: tuple[GpuModel, ...]) -> tuple[GpuModel, ...]:
    for name in spec.models:
        if not models_named(name, site.models):
            raise PlanError(
                f"the GPU `{name}` is defined by another site, but site `{site.name}` does not list it under `models`."
            )
    named = tuple(dict.fromkeys(model for name in spec.models for model in models_named(name, site.models)))
    present = tuple(model for model in named if model in offered)
    if offered and not present:
        raise PlanError(
            f"site `{site.name}` has no {' or '.join(spec.models)}. Ask for one of its GPUs "
            f"({', '.join(site.gpus)}), or add this one to its `gpus`."
        )
    return present or named


def _meets_minimums(gpu: GpuModel, spec: GpuSpec, is_named: bool) -> bool:
    """A named GPU whose memory size is not in the catalog passes, because the check measures it later."""
    has_memory = not spec.min_memory or (gpu.memory_gb >= spec.min_memory if gpu.memory_gb else is_named)
    is_capable = gpu.sm is None or gpu.sm >= capability_number(spec.min_capability or "0")
    return has_memory and is_capable and not (spec.mig and _lacks_mig(gpu))


def _lacks_mig(gpu: GpuModel) -> bool:
    """MIG needs capability 8.0 (A100, A30) or 9.0 and up, and no GeForce supports it (NVIDIA's MIG user guide)."""
    return bool(gpu.sm and gpu.sm < 90 and gpu.sm != 80) or any("GeForce" in name for name in gpu.device_names)


def _describe_request(spec: GpuSpec, vendor: str) -> str:
    needs = [
        f"{spec.min_memory:g} GB or more" if spec.min_memory else "",
        f"capability {spec.min_capability} or higher" if spec.min_capability else "",
        "MIG" if spec.mig else "",
    ]
    return f"an {vendor} GPU" + (f" with {' and '.join(filter(None, needs))}" if any(needs) else "")
