"""Look-ups on the catalog's tables."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

from ..check.compatibility import OLDEST_DRIVER, numbers
from ..errors import SpecError, did_you_mean
from .drivers import TOOLKIT_DRIVERS
from .gpus import GPUS
from .records import Build, GpuModel, Release

# Returns the models that sites define. It reads a file, so it is called only for a name that is not in the catalog.
ExtraModels = Callable[[], Sequence[GpuModel]]

_BRANDS = r"^(nvidia|amd|tesla|geforce|quadro|jetson|agx|radeon|instinct)+(?=.)"
_FORM_FACTORS = r"(?i)(sxm\d?|pcie|hbm\de?)(?![a-z\d])"


@lru_cache(maxsize=1024)
def name_key(name: str) -> str:
    """Normalize a GPU name for comparison, ignoring case, separators and brands."""
    return re.sub(_BRANDS, "", re.sub(r"[-_ ()]", "", name.lower()))


def models_named(name: str, extra: Sequence[GpuModel] = ()) -> tuple[GpuModel, ...]:
    """The models that a name covers: `A100` gives both sizes, and `a100_80g` one. `extra` takes precedence.

    The device name that the driver reports is accepted too. A form factor is ignored: `H100-SXM` is any H100.
    """
    plain = name_key(re.sub(_FORM_FACTORS, "", name))
    keys = (name_key(name), plain, re.sub(r"^(?=a\d000)", "rtx", plain))  # people call the RTX A6000 an A6000
    indexes = (_index(extra), _catalog_index())
    return next((index[key] for key in keys for index in indexes if key in index), None) or model_for_device(name)


def find_models(name: str, extra_models: ExtraModels) -> tuple[GpuModel, ...]:
    return _catalog_index().get(name_key(name)) or models_named(name, extra_models())


def model_name(name: str, extra_models: ExtraModels = tuple) -> str:
    """A model's name as the catalog spells it, or the family's name if `name` covers several sizes."""
    found = find_models(name, extra_models)
    if found:
        return found[0].family if len(found) > 1 else found[0].name
    if not name:
        raise SpecError("a GPU model name is empty. Write alternatives as `L4,A10G`.")
    known = [spelling for model in (*GPUS, *extra_models()) for spelling in (model.family, model.name)]
    if counted := re.fullmatch(r"(\d+) ?x ?(\w+)|(\w+?) ?x ?(\d+)", name):
        model, count = counted[2] or counted[3], counted[1] or counted[4]
        if models_named(model):
            raise SpecError(f"`{name}` is not a known GPU. Did you mean `{model}:{count}`?")
    hint = did_you_mean(name, known)
    raise SpecError(f"`{name}` is not a known GPU. {hint} A site can add one under `models`.".replace("  ", " "))


@cache
def _catalog_index() -> dict[str, tuple[GpuModel, ...]]:
    return _index(GPUS)


def _index(models: Sequence[GpuModel]) -> dict[str, tuple[GpuModel, ...]]:
    index: dict[str, tuple[GpuModel, ...]] = {}
    for model in models:
        family = name_key(model.family)
        sized = [f"{family}{model.memory_gb:g}{unit}" for unit in ("g", "gb")] if model.memory_gb else []
        for key in {family, name_key(model.name), *sized}:
            index[key] = (*index.get(key, ()), model)
    return index


@lru_cache(maxsize=1024)
def model_for_device(device_name: str) -> tuple[GpuModel, ...]:
    """The models with this device name, as reported by the driver or by a node label derived from it."""
    key = name_key(device_name)
    return tuple(model for model in GPUS if key in map(name_key, model.device_names))


@lru_cache(maxsize=64)
def driver_cuda(driver: str) -> tuple[int, int]:
    """The newest CUDA that a driver supports in full."""
    version = numbers(driver)
    # A bare branch, such as 550, means that branch's current release.
    depth = 1 if len(version) == 1 else 3
    minimum_drivers = TOOLKIT_DRIVERS | {(major, 0): first for major, first in OLDEST_DRIVER.items()}
    return max((cuda for cuda, first in minimum_drivers.items() if numbers(first)[:depth] <= version), default=(9, 0))


def releases() -> tuple[Release, ...]:
    from .torch import RELEASES  # large, and needed only for a spec that names torch

    return RELEASES


def has_build(torch: str, index: str) -> bool:
    """Whether the index has a release matching `torch` (`2.6.0`, `2.6` or `latest`). Index `cu12` means any 12.x."""
    return any(
        (torch == "latest" or f"{release.version}.".startswith(f"{torch}.")) and index in (wheel.index, wheel.index[:4])
        for release in releases()
        for wheel in release.wheels
    )


@cache
def builds(arch: str) -> tuple[Build, ...]:
    """Every known build for a CPU architecture, the oldest release first."""
    from .torch import ROCM_TARGETS

    found = []
    for release in releases():
        for wheel in (wheel for wheel in release.wheels if wheel.arch == arch):
            code = [f"sm_{sm}" for sm in wheel.sass or ()] + [f"compute_{sm}" for sm in wheel.ptx]
            code += (ROCM_TARGETS.get(f"{release.version}+{wheel.index}") or ROCM_TARGETS.get(wheel.index, "")).split()
            first, last = (numbers(python)[1] for python in wheel.pythons or release.pythons)
            found.append(
                Build(
                    torch=release.version,
                    index=wheel.index,
                    architectures=tuple(code) or None,
                    arch=arch,
                    pythons=tuple(f"3.{minor}" for minor in range(first, last + 1)),
                    torchvision=release.torchvision,
                    torchaudio=release.torchaudio,
                    is_default=release.defaults.get(arch) == wheel.index,
                    doubt=wheel.doubt,
                )
            )
    return tuple(found)
