"""Reading a user's text file."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Callable
from contextlib import nullcontext

from charset_normalizer import CharsetMatch, from_bytes

from ..errors import InputError

MAX_BYTES = 8 << 20

_PASTED = (
    (["```"], "The text has a Markdown fence: remove those lines."),
    ("\u00a0", "The text has no-break spaces: use plain ones."),
    ("\u201c\u201d\u2018\u2019", "The text has curly quotes: use straight ones."),
)


def read_text(path: str, max_bytes: int = MAX_BYTES) -> str:
    return decode(read_bytes(path, max_bytes))


def read_bytes(path: str, max_bytes: int = MAX_BYTES, shorten: Callable[[bytes], bytes] = bytes) -> bytes:
    """Read a file, or stdin for `-`. `shorten` is applied to each large block, and the size limit to the result."""
    content = bytearray()
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            while len(content) <= max_bytes and (block := file.read(1 << 20)):
                content += shorten(block)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    if len(content) > max_bytes:
        raise InputError(f"{path} is larger than {max_bytes >> 20} MiB. Split it into smaller files.")
    return bytes(content)


def decode(content: bytes) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or Windows-1252, and normalize line endings."""
    return re.sub(r"\r\n?", "\n", str(_detect_encoding(content)))


def encode_like(original: bytes, text: str) -> bytes:
    """Encode `text` with the encoding, byte order mark and line endings of `original`."""
    match = _detect_encoding(original)
    encoding = {"utf_8": "utf_8_sig"}.get(match.encoding, match.encoding) if match.bom else match.encoding
    return text.replace("\n", "\r\n" if "\r\n" in str(match) else "\n").encode(encoding)


def encoding_of(start: bytes) -> str:
    """Detect the encoding from the first bytes of a stream that is too large to decode at once."""
    return str(_detect_encoding(start).encoding)


def _detect_encoding(content: bytes) -> CharsetMatch:
    encodings = [json.detect_encoding(content).removesuffix("-sig"), "cp1252", "latin_1"]
    # Use the first encoding that fits. The library's heuristics are for prose, and misread some UTF-8 manifests as
    # cp1252.
    match = from_bytes(
        content, cp_isolation=encodings, preemptive_behaviour=False, threshold=math.inf, steps=1, chunk_size=1
    ).best()
    assert match is not None  # any bytes are valid Latin-1
    return match


def paste_hint(text: str) -> str:
    """A hint for text that failed to parse, if it has characters pasted from a web page or a word processor."""
    return next((f" {hint}" for marks, hint in _PASTED if any(mark in text for mark in marks)), "")


def line_number(text: str, part: str) -> int:
    """The number of the first line that contains `part`, for parsers that do not record positions."""
    return text.count("\n", 0, max(text.find(part), 0)) + 1
