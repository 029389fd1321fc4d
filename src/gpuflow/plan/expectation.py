"""What a task's check expects to find."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import starmap

from ..catalog import GpuModel, capability_number
from ..catalog.platforms import GKE_PRESETS
from ..catalog.resource_keys import is_whole_gpu, vendor_of
from ..check.expectation import STOPPING_MODES, Expectation, Model
from ..check.facts import COMPANIONS
from ..check.packages import checked_modules
from ..dependencies.requirements import project_name, requirement
from ..formats.quantity import parse_quantity
from ..site import Site
from ..spec import GpuSpec
from ..spec.pins import task_framework
from .environment.record import Choice
from .hardware import Hardware
from .notes import Notes
from .placement import Placement
from .workload import Workload


def expect(
    spec: GpuSpec,
    site: Site,
    workload: Workload,
    hardware: Hardware,
    choice: Choice,
    placement: Placement,
    notes: Notes,
) -> Expectation:
    key, environment = placement.gpu_key, choice.environment
    if key is None:
        return Expectation(count=0)
    mode = spec.check
    if spec.resource_key and not vendor_of(key) and not spec.vendor and mode in STOPPING_MODES:
        mode = "warn"
        notes.warn(
            "unknown-vendor", f"The vendor behind `{key}` is unknown, so the check only warns. Name it with `vendor=`."
        )
    listed = set(map(project_name, (*choice.spec.packages, *choice.spec.conda)))
    lines = (*_requirements(environment.packages), *environment.conda_specs(), *choice.user_lines)
    framework, names_framework = task_framework(spec, lines)
    return Expectation(
        count=spec.count,
        vendor=hardware.vendor,
        models=_models(spec, hardware.gpus) if spec.models else (),
        min_memory_gb=spec.min_memory,
        min_capability=capability_number(spec.min_capability) if spec.min_capability else None,
        partial=_is_partial(spec, workload, key),
        torch=environment.torch or choice.user_torch,
        cuda=choice.spec.cuda,
        companions=tuple(name for name in COMPANIONS if name in listed),
        shm_bytes=int(parse_quantity(spec.shm) or 0) or None,
        mode=mode,
        site_cuda_major=hardware.driver_cuda[0] if hardware.driver_cuda else None,
        site_capabilities=tuple(sorted({gpu.sm for gpu in choice.usable if gpu.sm and hardware.named_by == "site"})),
        driver_library_dir=site.driver_library_dir if hardware.vendor == "nvidia" else None,
        platform="gke" if site.preset in GKE_PRESETS else None,
        packages=_judged_modules((*choice.spec.packages, *lines)),
        framework=framework,
        names_framework=names_framework,
    )


# These two are cached, since a lock has hundreds of packages and many tasks share it.
@lru_cache(maxsize=64)
def _requirements(packages: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(starmap(requirement, packages.items()))


@lru_cache(maxsize=64)
def _judged_modules(lines: tuple[str, ...]) -> tuple[str, ...]:
    return checked_modules(map(project_name, lines))


def _is_partial(spec: GpuSpec, workload: Workload, key: str) -> bool:
    if workload.request and workload.request.is_slice is not None:
        return workload.request.is_slice
    return bool(spec.mig or not is_whole_gpu(key) or (workload.accelerator and workload.accelerator.partition))


def _models(spec: GpuSpec, gpus: Sequence[GpuModel]) -> tuple[Model, ...]:
    """The expected models. A name includes a memory size only if the user wrote one, so the check demands no more."""
    models: dict[str, Model] = {}
    for gpu in gpus:
        name = next((name for name in (gpu.sized_name, gpu.name) if name in spec._written_models), gpu.family)
        if name not in models or (gpu.memory_gb or 0) < (models[name].memory_gb or 0):
            models[name] = Model(name, gpu.family, gpu.sm, gpu.gfx, gpu.memory_gb)
    return tuple(models.values())
