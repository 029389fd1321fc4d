"""Whether the loader can bind a library's symbols, using the same GNU hash tables as the loader.

torch's libraries have tens of megabytes of symbols, so only the entries that are asked for are read.
"""

from __future__ import annotations

import os
import re
import struct
from typing import Iterable

from .elf import DT_GNU_HASH, DT_STRTAB, DT_SYMTAB, STB_WEAK, SYMBOL, Elf, ElfError

_HASH_HEADER = struct.Struct("<4I")  # buckets, the first symbol in the table, words of the Bloom filter, its shift
_WORD = struct.Struct("<I")
_BLOOM_WORD_BYTES = 8
_PREFIX_BYTES = 24
_MAX_CHAIN = 1000


def imports(path: str, pattern: bytes) -> list[str]:
    """The symbols that a file requires in order to load and whose names start with `pattern`. Empty if unknown."""
    matches = re.compile(pattern).match
    try:
        with Elf(path) as elf:
            # The linker puts a file's undefined symbols before the hashed ones.
            table = elf.read(elf.table_offset(DT_SYMTAB), _HashTable(elf).first_symbol * SYMBOL.size)
            strings = elf.table_offset(DT_STRTAB)
            offsets = [strings + row[0] for row in SYMBOL.iter_unpack(table) if not row[3] and row[1] >> 4 != STB_WEAK]
            return [elf.string(at) for at in offsets if matches(elf.read(at, _PREFIX_BYTES))]
    except ElfError:
        return []


def undefined(names: Iterable[str], providers: Iterable[str]) -> tuple[str, ...]:
    """The symbols that no provider defines. Empty if a provider is unreadable, because it may define any of them."""
    wanted = {name: _gnu_hash(name) for name in names}
    try:
        for path in providers:
            if wanted:
                with Elf(path) as elf:
                    table = _HashTable(elf)
                    wanted = {name: value for name, value in wanted.items() if not table.has(value)}
    except ElfError:
        return ()
    return tuple(sorted(wanted))


def _gnu_hash(name: str) -> int:
    value = 5381
    for byte in os.fsencode(name):
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


class _HashTable:
    def __init__(self, elf: Elf) -> None:
        start = elf.table_offset(DT_GNU_HASH)
        self._elf = elf
        self._bucket_count, self.first_symbol, bloom_words, _ = _HASH_HEADER.unpack(elf.read(start, _HASH_HEADER.size))
        self._buckets_at = start + _HASH_HEADER.size + bloom_words * _BLOOM_WORD_BYTES
        self._chains_at = self._buckets_at + (self._bucket_count - self.first_symbol) * _WORD.size

    def has(self, value: int) -> bool:
        """Only hashes are compared. A collision can hide a missing symbol, but cannot cause a false report."""
        first = self._word(self._buckets_at, value % self._bucket_count) if self._bucket_count else 0
        if not first:
            return False
        for index in range(first, first + _MAX_CHAIN):
            entry = self._word(self._chains_at, index)
            if entry | 1 == value | 1:
                return True
            if entry & 1:  # the end of its chain
                return False
        raise ElfError("unterminated hash chain")

    def _word(self, table: int, index: int) -> int:
        return int.from_bytes(self._elf.read(table + index * _WORD.size, _WORD.size), "little")
