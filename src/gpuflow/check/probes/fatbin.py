"""The GPUs that a CUDA library has code for, from the headers in its `.nv_fatbin` section.

NVIDIA does not document the layout. The tests compare the result with the known contents of real wheels.
"""

from __future__ import annotations

import struct
from typing import Iterator

from .elf import Elf, ElfError

_MAGIC = 0xBA55ED50
_CONTAINER = struct.Struct("<IHHQ")  # magic, version, size of this header, size of the entries
_ENTRY = struct.Struct("<HHIQ12xI")  # kind, version, size of this header, size of the code, capability
_KINDS = {1: "compute", 2: "sm"}
_ALIGNMENT = 8
_MAX_HEADERS = 20_000


def architectures(path: str) -> tuple[str, ...]:
    """Empty if unknown. `sm_90a` is reported as `sm_90`, which runs on at least the same GPUs."""
    try:
        with Elf(path) as elf:
            found = {(_KINDS[kind], capability) for kind, capability in _entries(elf) if kind in _KINDS}
    except ElfError:
        return ()
    return tuple(
        f"{kind}_{capability}" for kind, capability in sorted(found, key=lambda target: (target[0] != "sm", target))
    )


def _entries(elf: Elf) -> Iterator[tuple[int, int]]:
    at, size = elf.section(".nv_fatbin")
    section_end, container_end = at + size, at
    for _ in range(_MAX_HEADERS):
        if at < container_end:
            kind, _, header_size, code_size, capability = _ENTRY.unpack(elf.read(at, _ENTRY.size))
            yield kind, capability
            at += header_size + code_size
        elif at + _CONTAINER.size > section_end:
            return
        else:
            magic, _, header_size, entries_size = _CONTAINER.unpack(elf.read(at, _CONTAINER.size))
            if magic not in (_MAGIC, 0):
                raise ElfError("not a fat binary")
            at += header_size if magic else _ALIGNMENT  # zeros are padding
            container_end = at + entries_size if magic else at
    raise ElfError("too many headers")
