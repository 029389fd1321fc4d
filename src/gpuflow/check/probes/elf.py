"""Just enough of little-endian ELF64 to follow the loader. Only the parts asked for are read from disk.

A file may be truncated or hostile: every size is checked, and every failure raises `ElfError`.
"""

from __future__ import annotations

import os
import struct
from itertools import takewhile
from typing import Iterator, NamedTuple

from .files import open_regular

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_DYNAMIC = struct.Struct("<qQ")
SYMBOL = struct.Struct("<IBBHQQ")
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NULL, _DT_NEEDED, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 0, 1, 14, 15, 29
DT_STRTAB, DT_SYMTAB, DT_GNU_HASH = 5, 6, 0x6FFFFEF5
_SHT_DYNSYM, STB_WEAK = 11, 2

_MAX_TABLE_BYTES = 32 << 20
_MAX_DYNAMIC_ENTRIES = 2048
_BLOCK_BYTES = 4096
_MAX_STRING_BYTES = 1 << 16


class ElfError(ValueError):
    pass


class TruncatedError(ElfError):
    """The file ends before the parts that the loader maps, as after an interrupted copy or on a full disk."""


class Links(NamedTuple):
    needed: tuple[str, ...] = ()
    rpath: str | None = None
    runpath: str | None = None
    soname: str | None = None


class Symbols(NamedTuple):
    defined: frozenset[bytes]
    undefined: frozenset[bytes]


class Elf:
    def __init__(self, path: str) -> None:
        try:
            self._descriptor = open_regular(path)
        except (OSError, ValueError) as error:
            raise ElfError(str(error)) from error
        try:
            self._read_header()
        except BaseException:
            os.close(self._descriptor)
            raise

    def _read_header(self) -> None:
        self._blocks: dict[int, bytes] = {}
        self._size = os.fstat(self._descriptor).st_size
        start = self.read(0, min(_HEADER.size, self._size))
        if not _MAGIC.startswith(start[: len(_MAGIC)]):
            raise ElfError("not a little-endian ELF64 file")
        if len(start) < _HEADER.size:
            raise TruncatedError
        header = _HEADER.unpack(start)
        self.machine: int = header[2]
        self._sections_at, self._section_count, self._names_section = header[6], header[12], header[13]
        if header[5] + header[10] * _SEGMENT.size > self._size:
            raise TruncatedError
        self._segments = list(self._table(_SEGMENT, header[5], header[10]))
        if any(
            kind == _PT_LOAD and size and at + size > self._size for kind, _, at, _, _, size, _, _ in self._segments
        ):
            raise TruncatedError

    def __enter__(self) -> Elf:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def read(self, offset: int, size: int) -> bytes:
        if not (0 <= size <= _MAX_TABLE_BYTES and 0 <= offset <= self._size - size):
            raise ElfError("a table is outside the file")
        # Blocks are cached, because symbol lookups make thousands of small reads that are close together.
        number, start = divmod(offset, _BLOCK_BYTES)
        if start + size > _BLOCK_BYTES:
            return self._read(offset, size)
        if number not in self._blocks:
            self._blocks[number] = self._read(offset - start, min(_BLOCK_BYTES, self._size - offset + start))
        return self._blocks[number][start : start + size]

    def _read(self, offset: int, size: int) -> bytes:
        try:
            data = os.pread(self._descriptor, size, offset)
        except OSError as error:
            raise ElfError(str(error)) from error
        if len(data) != size:
            raise ElfError("the file is truncated")
        return data

    def links(self) -> Links:
        entries = self._dynamic()
        if not entries:
            return Links()
        strings = self.table_offset(DT_STRTAB)
        tags = (_DT_RPATH, _DT_RUNPATH, _DT_SONAME)
        named = {tag: self.string(strings + at) for tag, at in dict(entries).items() if tag in tags}
        needed = tuple(self.string(strings + at) for tag, at in entries if tag == _DT_NEEDED)
        return Links(needed, *map(named.get, tags))

    def table_offset(self, tag: int) -> int:
        """The dynamic section gives a table's address in memory, and the segment that maps it gives the offset."""
        address = dict(self._dynamic()).get(tag, -1)
        for kind, _, offset, start, _, size, _, _ in self._segments:
            if kind == _PT_LOAD and start <= address < start + size:
                return offset + address - start
        raise ElfError(f"no table with the tag {tag}")

    def section(self, name: str) -> tuple[int, int]:
        """A section's offset and size."""
        sections = self._sections()
        if self._names_section < len(sections):
            names = self.read(*sections[self._names_section][4:6])
            for section in sections:
                if names.startswith(name.encode() + b"\0", section[0]):
                    return section[4], section[5]
        raise ElfError(f"no section {name}")

    def symbols(self) -> Symbols:
        sections = self._sections()
        table = next((section for section in sections if section[1] == _SHT_DYNSYM), None)
        if table is None or table[6] >= len(sections):
            raise ElfError("no dynamic symbols")
        names = self.read(*sections[table[6]][4:6])
        defined, undefined = set(), set()
        for at, info, _, section, _, _ in self._table(SYMBOL, table[4], table[5] // SYMBOL.size):
            name = names[at : at + 256].partition(b"\0")[0]  # CUDA's names are short; the limit is for corrupt files
            if section:
                defined.add(name)
            elif name and info >> 4 != STB_WEAK:
                undefined.add(name)
        return Symbols(frozenset(defined), frozenset(undefined))

    def _dynamic(self) -> list[tuple[int, int]]:
        segment = next((segment for segment in self._segments if segment[0] == _PT_DYNAMIC), None)
        rows = (
            self._table(_DYNAMIC, segment[2], min(segment[5] // _DYNAMIC.size, _MAX_DYNAMIC_ENTRIES)) if segment else ()
        )
        return [(tag, value) for tag, value in takewhile(lambda row: row[0] != _DT_NULL, rows)]

    def _sections(self) -> list[tuple[int, ...]]:
        return list(self._table(_SECTION, self._sections_at, self._section_count))

    def _table(self, row: struct.Struct, offset: int, count: int) -> Iterator[tuple[int, ...]]:
        return row.iter_unpack(self.read(offset, count * row.size))

    def string(self, offset: int) -> str:
        for limit in (256, _MAX_STRING_BYTES):
            text, end, _ = self.read(offset, min(limit, self._size - offset)).partition(b"\0")
            if end:
                return os.fsdecode(text)
        raise ElfError("unterminated string")
