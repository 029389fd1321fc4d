"""The record types of the catalog's tables. Sites use the same types to add GPUs and builds."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..check.compatibility import numbers
from ..credentials import masked_repr

VENDORS = ("nvidia", "amd", "intel")
ARCHES = ("x86_64", "aarch64")


@dataclass(frozen=True)
class GpuModel:
    """One GPU model in one memory size. Unknown fields are None or empty."""

    name: str
    capability: str | None = None  # NVIDIA, such as "8.6"
    memory_gb: float | None = None  # as advertised
    vendor: str = "nvidia"
    gfx: str | None = None  # AMD, such as "gfx942"
    device_names: tuple[str, ...] = ()  # as the driver reports it
    gke: tuple[str, ...] = ()  # its value in each platform's node label
    eks: str | None = None
    karpenter: str | None = None

    def __post_init__(self) -> None:
        for field in ("device_names", "gke"):
            value = getattr(self, field)
            object.__setattr__(self, field, (value,) if isinstance(value, str) else tuple(value))

    @cached_property
    def family(self) -> str:
        """The name without its size: `A100` for `A100-80GB`."""
        return re.sub(r"-\d+GB$", "", self.name)

    @property
    def sized_name(self) -> str:
        """The name with the memory size, such as `T4-16GB`."""
        return f"{self.family}-{self.memory_gb:g}GB" if self.memory_gb else self.name

    @cached_property
    def sm(self) -> int | None:
        """The capability in nvcc's notation: 86 for 8.6."""
        return capability_number(self.capability) if self.capability else None


@dataclass(frozen=True)
class Build:
    """One wheel of torch: a release, from one index, for one CPU architecture."""

    torch: str
    index: str  # also its local version: "cu124", "rocm6.2", "xpu" or "cpu"
    architectures: tuple[str, ...] | None = None  # "sm_80", "compute_90", "gfx942"; None if unknown
    arch: str = "x86_64"
    pythons: tuple[str, ...] | None = None  # None if unknown
    torchvision: str | None = None
    torchaudio: str | None = None
    index_url: str | None = None  # None for PyTorch's own index, or the site's mirror of it
    is_default: bool = False  # the build that a plain `pip install torch` installs
    doubt: str | None = None  # why the wheel may not exist

    __repr__ = masked_repr

    def __post_init__(self) -> None:
        for field in ("architectures", "pythons"):
            value = getattr(self, field)
            if value is not None:
                object.__setattr__(self, field, tuple(value.split() if isinstance(value, str) else value))

    @property
    def pin(self) -> str:
        return f"{self.torch}+{self.index}"

    @cached_property
    def backend(self) -> str:
        return "cuda" if re.match(r"cu\d", self.index) else self.index.rstrip("0123456789.")

    @cached_property
    def toolkit(self) -> tuple[int, ...]:
        """The version of CUDA or ROCm: (12, 4) for `cu124`."""
        if self.backend == "cuda":
            return int(self.index[2:-1]), int(self.index[-1])
        return numbers(self.index[len(self.backend) :])


@dataclass(frozen=True)
class Wheel:
    """A row of the release table: a `Build` without the fields that it shares with its release."""

    index: str
    arch: str
    sass: tuple[int, ...] | None = None  # None if unknown
    ptx: tuple[int, ...] = ()  # the PTX that it is known to contain
    pythons: tuple[str, str] | None = None  # first and last, if they differ from the release's
    doubt: str | None = None


@dataclass(frozen=True)
class Release:
    version: str
    pythons: tuple[str, str]  # first and last
    torchvision: str | None
    torchaudio: str | None
    defaults: dict[str, str]  # CPU architecture -> the index whose build PyPI has, where that is known
    wheels: tuple[Wheel, ...]
    complete: bool = True  # if not, an index that is not listed may still exist


class PackageRow(NamedTuple):
    """Consecutive versions of a package that need the same torch and CUDA versions."""

    torch: str  # a specifier; empty for any, or none
    cuda: int | None  # the major version
    versions: str  # separated by spaces, oldest first


def capability_number(capability: str) -> int:
    major, minor = (*numbers(capability), 0)[:2]
    return major * 10 + minor
