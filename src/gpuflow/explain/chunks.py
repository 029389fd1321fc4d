"""Splits a UTF-8 log into chunks of bounded size, without colours, escapes and line prefixes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO, NamedTuple

from .false_matches import without_false_matches

_CHUNK_BYTES = 1 << 18
_OVERLAP = 1 << 12  # longer than any phrase, including line prefixes if it is wrapped

# Each substitution runs only on a chunk that contains its marker. Line numbers must match the file's, so no
# substitution removes a line break, and an escaped line break becomes a carriage return.
_ESCAPES = ((b"\\\\n", b"\r"), (b"\\n", b"\r"), (b"\\r", b" "), (b"\\t", b" "), (b'\\"', b'"'), (b"\\u001b", b"\x1b"))
_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_USUAL_COLOURS = 6
_NOISE = (
    (b"\\", re.compile(rb"\\u[0-9a-fA-F]{4}")),
    (b"\x1b", _COLOUR),
    (b'{"log":', re.compile(rb'\{"log": ?"|", ?"stream": ?"std[^\n}]{0,80}\}')),  # Docker's log files
)
# Prefixes that log collectors add to each line, which end up in the middle of a wrapped message.
_PREFIXES = (
    (b"\n[pod/", rb"\[pod/[^\]\n]{1,200}\] "),
    (b"", rb"[0-9\[][-0-9/:.,TZ+ \]]{6,38}[ \t]"),  # a time stamp
    (b"\nstd", rb"std(?:out|err) [FP] "),  # containerd
    (b" (pid ", rb"\[[0-9][^\]\n]{1,100} \(pid [0-9]{1,9}\)\] "),  # Metaflow
    (b"\n[rank", rb"\[rank[0-9]{1,9}\]:(?! \S{1,40} CUDA out of memory)"),  # kept there, to detect ranks on one GPU
)


class Chunk(NamedTuple):
    text: bytes
    first_line: int
    is_last: bool


def chunks(stream: BinaryIO) -> Iterator[Chunk]:
    """Consecutive chunks overlap, so that every message is whole in at least one of them."""
    blocks = iter(partial(stream.read, _CHUNK_BYTES), b"")
    carried, line = b"\n", 0
    block = next(blocks, None)
    while block is not None:
        raw, block = carried + block, next(blocks, None)
        yield Chunk(_cleaned(raw), line, block is None)
        carried = raw[-_OVERLAP:]
        line += raw.count(b"\n", 0, len(raw) - len(carried))


def _cleaned(text: bytes) -> bytes:
    is_long = len(text) >= _CHUNK_BYTES  # a long log has its prefix on every line
    if b"\\" in text:
        for escape, character in _ESCAPES:
            text = text.replace(escape, character)
    for _ in range(_USUAL_COLOURS):  # a log uses few distinct colours, and splitting is faster than a regex
        if b"\x1b" in text and (colour := _COLOUR.search(text)):
            text = b"".join(text.split(colour[0]))
    for marker, pattern in _NOISE:
        if marker[:1] in text and marker in text:
            text = pattern.sub(b"", text)
    for marker, prefix in _PREFIXES:
        if marker in (text[:_OVERLAP] if is_long else text):
            text = b"\n".join(re.split(b"\n" + prefix, text))
    return without_false_matches(text)
