"""Comparing a library from LD_LIBRARY_PATH with the wheel's copy, which it shadows."""

from __future__ import annotations

import os

from ..facts import Library
from .elf import Elf, ElfError, Symbols

_MAX_SYMBOLS_SHOWN = 3


def compare(library: Library, wheel_copy: str, dependent: str) -> Library:
    path = str(library.path)
    if os.path.samefile(path, wheel_copy):
        return library
    library = library._replace(hides=wheel_copy)
    try:
        # A wheel's file has no version number. Within one soname, symbols are only added, so missing ones mean older.
        only_in_wheel = _symbols(wheel_copy).defined - _symbols(path).defined
        missing = sorted(only_in_wheel & _symbols(dependent).undefined) if only_in_wheel else []
    except ElfError:
        return library
    return library._replace(
        is_older=bool(only_in_wheel), missing_symbols=tuple(map(os.fsdecode, missing[:_MAX_SYMBOLS_SHOWN]))
    )


def _symbols(path: str) -> Symbols:
    with Elf(path) as elf:
        return elf.symbols()
