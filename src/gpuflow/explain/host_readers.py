"""Readers (see `readers`) for messages from the driver, NCCL and NGC images."""

from __future__ import annotations

import re

# From nverror.h in NVIDIA's open kernel modules. The other Xids are application faults (13, 31, 43), the cleanup after
# them (45), corrected errors (92, 121), or too vague to use.
_MEMORY_XIDS = (48, 63, 64, 94, 95, 140)
_BUS_AND_LINK_XIDS = (74, 79, 136, *range(144, 151))
_FIRMWARE_XIDS = (62, 119, 120, 143)
HARDWARE_XIDS = (*_MEMORY_XIDS, *_BUS_AND_LINK_XIDS, *_FIRMWARE_XIDS)

_BEFORE_TURING = r"(?:Tesla|Quadro|GRID)G?[KMPV]\d|GTX(?:[679]\d0|10\d0)|(?i:TITAN[XV])"


def read_xids(text: str) -> tuple[str, ...] | None:
    """Keep only hardware Xids, except NVLink Xids that are marked as non-fatal."""
    found = re.findall(r"Xid(?:\([^)]{1,40}\):|=)(\d{1,3})(?=(.{0,30}))", text)
    xids = {int(number) for number, rest in found if "Nonfatal" not in rest}.intersection(HARDWARE_XIDS)
    if xids and xids.issubset(_FIRMWARE_XIDS):
        return ("gpu-hardware-fault", "driver-unresponsive", "driver-error")
    return None if xids else ()


def read_unsupported_gpu(text: str) -> tuple[str, ...] | None:
    """The banner says "not yet supported" even for GPUs before Turing, although no image in use predates them."""
    is_old = re.search(_BEFORE_TURING, text.partition("GPU,which")[0])
    return ("gpu-too-old-for-build", "gpu-too-new-for-build") if is_old else None


def read_nvls_binding(text: str) -> tuple[str, ...] | None:
    """NCCL 2.27 and 2.28 continue without NVLS unless it is forced on."""
    return () if "ProceedingwithoutNVLS" in text[:300] else None
