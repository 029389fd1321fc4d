"""Whether a build's architectures run on a GPU and a driver. The planner and the check share this logic.

A capability is an integer: 8.6 is 86, and 12.0 is 120. Architectures use nvcc's names, such as `sm_86`.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Sequence

NATIVE = "native"
VIA_PTX = "ptx"
GPU_TOO_OLD = "gpu-too-old"
GPU_TOO_NEW = "gpu-too-new"

# The oldest GPU that each CUDA major compiles for (NVIDIA's toolkit, driver and architecture matrix).
OLDEST_CAPABILITY = {10: 30, 11: 35, 12: 50, 13: 75}
# The oldest driver that runs each CUDA major (NVIDIA's minor-version compatibility guide).
OLDEST_DRIVER = {10: "410.48", 11: "450.80.02", 12: "525.60.13", 13: "580"}

# Thor was 10.1 until CUDA 13 renamed it.
_RENAMED = {101: 110}
# Jetson GPUs need machine code built for their exact capability. Each value is the first CUDA version in which they no
# longer do. This table and `_RENAMED` follow `DEVICE_REQUIREMENT` in torch.cuda.
_JETSON = {53: (99,), 62: (99,), 72: (13, 2), 87: (13, 2)}

# The GPUs that each generic ROCm target runs on (LLVM's AMDGPUUsage).
_GENERIC_GFX = {
    "gfx9-generic": r"gfx90[02469c]",
    "gfx9-4-generic": r"gfx9[45].",
    "gfx10-1-generic": r"gfx101.",
    "gfx10-3-generic": r"gfx103.",
    "gfx11-generic": r"gfx11[05].",
    "gfx12-generic": r"gfx120.",
}

# A device reports less memory than its name says: an L4 with 24 GB shows about 22 GiB. Cards come in these sizes, or
# slightly smaller ones, such as 94 or 141.
_SIZES_GB = (3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 64, 72, 80, 96, 128, 144, 192, 256, 288)
_MIN_FRACTION_OF_STANDARD_SIZE = 0.85
_MIN_FRACTION_OF_ANY_SIZE = 0.98  # for a card of an unusual size


@lru_cache(maxsize=1024)
def numbers(version: str) -> tuple[int, ...]:
    """The leading numbers of a version: "2.6.0+cu124" gives (2, 6, 0)."""
    match = re.match(r"\d+(\.\d+)*", version)
    return tuple(int(part) for part in match.group().split(".")) if match else ()


def dotted(capability: int) -> str:
    return f"{capability // 10}.{capability % 10}"


def min_reported_mib(memory_gb: float) -> int:
    """The least memory reported by a GPU sold with at least `memory_gb`. For 90 GB, that is a 94 GB card."""
    size = next((size for size in _SIZES_GB if size >= memory_gb), memory_gb)
    return int(min(size * _MIN_FRACTION_OF_STANDARD_SIZE, memory_gb * _MIN_FRACTION_OF_ANY_SIZE) * 1024)


@lru_cache(maxsize=256)
def _targets(architectures: tuple[str, ...]) -> list[tuple[str, int, str]]:
    matches = (re.fullmatch(r"(sm|compute)_(\d+)([af]?)", name) for name in architectures)
    return [(match[1], _RENAMED.get(int(match[2]), int(match[2])), match[3]) for match in matches if match]


def support(architectures: Sequence[str], capability: int, torch_cuda: Sequence[int] = ()) -> str | None:
    """How code for `architectures` runs on a GPU, or why it does not. None if no architecture is CUDA's.

    Machine code (`sm_`) runs on the same major with an equal or higher minor, and PTX (`compute_`) on
    anything newer. The suffix `a` restricts either kind to that exact capability, and `f` to its major version.
    If `torch_cuda`, the CUDA version of a torch build, is given, torch's stricter rule for Jetson GPUs applies.
    """
    targets = _targets(tuple(architectures))
    if not targets:
        return None
    capability = _RENAMED.get(capability, capability)
    needs_exact_code = needs_jetson_build(capability, torch_cuda)
    usable = set()
    for kind, target, suffix in targets:
        is_jetson = needs_exact_code or (torch_cuda and target in _JETSON)
        if suffix == "a" or (is_jetson and kind == "sm"):
            runs = target == capability
        elif suffix == "f" or kind == "sm":
            runs = target // 10 == capability // 10 and target <= capability
        else:
            runs = target <= capability
        if runs:
            usable.add(kind)
    if usable:
        return NATIVE if "sm" in usable else VIA_PTX
    return GPU_TOO_OLD if all(capability < target for _, target, _ in targets) else GPU_TOO_NEW


def needs_jetson_build(capability: int, torch_cuda: Sequence[int]) -> bool:
    return bool(torch_cuda) and tuple(torch_cuda) < _JETSON.get(capability, ())


def gfx_support(architectures: Sequence[str], gfx: str) -> str | None:
    """Like `support`, for an AMD GPU. A suffix such as `:xnack-` names a GPU mode, which is assumed to match."""
    targets = [name.partition(":")[0] for name in architectures if name.startswith(("gfx", "amdgcn"))]
    if any(re.fullmatch(_GENERIC_GFX.get(target, target), gfx) for target in targets):
        return NATIVE
    # Give no verdict on unknown targets: SPIR-V is compiled at run time, and a later ROCm may add generic targets.
    if not targets or not all(target in _GENERIC_GFX or re.fullmatch(r"gfx[0-9a-f]+", target) for target in targets):
        return None
    return GPU_TOO_OLD if all(_gfx_order(gfx) < _gfx_order(target) for target in targets) else GPU_TOO_NEW


def _gfx_order(target: str) -> int:
    """`gfx10-3-generic` starts at gfx1030."""
    major, *minor = target[3:].split("-")[:-1] or [""]
    return int(f"{major}{''.join(minor) or 0}0" if major else target[3:], 16)


def driver_runs(driver_cuda: Sequence[int], build_cuda: Sequence[int], via_ptx: bool = False) -> bool:
    """Machine code needs a driver for its CUDA major or later. PTX needs a driver at least as new as its toolkit."""
    depth = 2 if via_ptx else 1
    return tuple(driver_cuda[:depth]) >= tuple(build_cuda[:depth])
