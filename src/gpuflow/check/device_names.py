"""Parses the device names that NVIDIA's driver reports.

The names are from `g_nv_name_released.h` in NVIDIA/open-gpu-kernel-modules, which starts with Turing.
"""

from __future__ import annotations

import re

# Patterns for device names that do not spell out their model, each with the text to substitute.
_BOARDS = {
    r"PG50[03]-\d+|V100S": "V100",
    r"PG50[69]-\d+": "A100",
    r"T4G": "T4",
    r"H100L-": "H100 NVL ",
    r"SFF Ada": "Ada",
}
_VGPU = r"-\d+[ABCQ](ME)?$"  # the number is its memory in GB
_VGPU_BOARD = r"([A-Z]\d{3}|H20)[CDLMSX]+\b"  # A100DX is an A100, but an L40S is not an L40
_LAPTOP = r"Laptop|Max-Q Design|Embedded"
# Card sizes in GB that a vGPU's name implies: `D` means the larger of the model's two sizes.
_CARD_SIZES = {r"A[18]00DX?-": 80, r"V100DX?-": 32}


def is_mig_slice(name: str) -> bool:
    return " MIG " in name


def slice_size_gb(name: str) -> int:
    """The memory of a MIG slice, or 0 for a whole card."""
    match = re.search(r" MIG .*?(\d+)gb", name)
    return int(match[1]) if match else 0


def is_vgpu(name: str) -> bool:
    return bool(re.search(_VGPU, name))


def is_laptop_chip(name: str) -> bool:
    return bool(re.search(_LAPTOP, name))


def card_size_gb(name: str) -> int | None:
    """The memory of the whole card, for a model that comes in two sizes."""
    match = re.search(r"A[18]00.*?(\d\d)GB", name)
    return int(match[1]) if match else next((gb for part, gb in _CARD_SIZES.items() if re.search(part, name)), None)


def is_of_family(name: str, family: str) -> bool:
    spellings = [name, *(re.sub(board, model, name) for board, model in _BOARDS.items())]
    if is_vgpu(name):
        spellings.append(re.sub(_VGPU_BOARD, r"\1", name))
    text = "\n".join(spellings).lower()
    key = re.sub(r"[^a-z0-9]", "", family.lower())
    # Short names must match a whole word: an A10 is not an A10G.
    words = re.findall(r"[a-z]+\d*[a-z]*|\d+", text)
    return key in words or (len(key) > 4 and key in re.sub(r"[^a-z0-9\n]", "", text))
