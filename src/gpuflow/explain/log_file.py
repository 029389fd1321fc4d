"""Reads a log file, which may be compressed, damaged, or not a log at all."""

from __future__ import annotations

import codecs
import io
import zlib
from importlib import import_module
from typing import Any, BinaryIO, cast

from ..formats.text import encoding_of

# Keyed by magic bytes. Python may have been built without some of these modules.
_COMPRESSED = {b"\x1f\x8b": "gzip", b"\xfd7zXZ": "lzma", b"BZh": "bz2"}
_OTHER_ARCHIVES = {b"PK\x03\x04": "unzip -p", b"\x28\xb5\x2f\xfd": "zstd -dc", b"7z\xbc\xaf": "7z x -so"}
_BINARY_FORMATS = (b"\x89PNG", b"\xff\xd8\xff", b"%PDF", b"\x7fELF")
_CONTROL_CODES = bytes([*range(1, 7), *range(14, 27)])  # 7% of random bytes, but very rare in a log
_SAMPLE_BYTES, _ENCODING_BYTES = 1 << 12, 16


class LogFile(io.RawIOBase):
    """A stream of the file's decompressed bytes, up to any damage. Pass `as_utf8()` to `explain`."""

    def __init__(self, file: BinaryIO) -> None:
        self._stream = io.BufferedReader(cast("io.RawIOBase", file))
        self._errors: tuple[type[Exception], ...] = ()
        self._damage: Exception | None = None
        self._sample = b""
        name = next((name for start, name in _COMPRESSED.items() if self._stream.peek().startswith(start)), None)
        if name:
            module = import_module(name)
            self._stream = module.open(self._stream)
            self._errors = (EOFError, OSError, zlib.error, getattr(module, "LZMAError", EOFError))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)
        try:
            # `read` would lose what it had gathered before the damage.
            data = b"" if self._damage else self._stream.read1(len(view))
        except self._errors as error:
            self._damage, data = error, b""
        self._sample += data[: _SAMPLE_BYTES - len(self._sample)]
        view[: len(data)] = data
        return len(data)

    def as_utf8(self) -> BinaryIO:
        stream = io.BufferedReader(self)
        # A log that was rotated by truncation starts with NULs, which do not indicate its encoding.
        start = stream.peek()[:_ENCODING_BYTES]
        encoding = "utf_8" if start.startswith(bytes(4)) else encoding_of(start)
        if not encoding.startswith(("utf_16", "utf_32")):  # the signatures are ASCII, which other encodings preserve
            return stream
        return cast("BinaryIO", codecs.EncodedFile(stream, "utf_8", encoding, "replace"))

    @property
    def is_empty(self) -> bool:
        return not (self._sample or self._damage)

    def problem(self) -> str | None:
        """Why some or all of the file could not be read as a log, or None."""
        if self._damage:
            return f"it is damaged or cut short ({self._damage})"
        if command := next((tool for start, tool in _OTHER_ARCHIVES.items() if self._sample.startswith(start)), None):
            return f"it is an archive. Use `{command} FILE | gpuflow explain`"
        controls = len(self._sample) - len(self._sample.translate(None, _CONTROL_CODES))
        is_binary = controls * 25 > len(self._sample) and not self._sample.startswith((b"\xff\xfe", b"\xfe\xff"))
        return "it is not text" if is_binary or self._sample.startswith(_BINARY_FORMATS) else None
