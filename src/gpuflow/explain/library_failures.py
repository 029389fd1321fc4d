"""Finds failures to load any library in the check's table, however they are worded.

The pattern runs on normalized text. It starts with `lib` and is bounded, so a search is one quick pass.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..check.libraries import LIBRARIES
from .phrases import normalize

MISSING, DAMAGED, LACKS_SYMBOL = "missing", "damaged", "symbol"

_FOLLOWING = {
    MISSING: "cannot open shared|not found|is not found|was not found|cannot be found|could not be found|no such file"
    "|is missing|cannot be loaded|could not be loaded|failed to load|cannot found|cannot find",
    DAMAGED: "file too short|invalid ELF header|wrong ELF class",
    LACKS_SYMBOL: "undefined symbol|version lib",
}
_NEGATIONS = "cannot|could not|couldn't|can't|unable to|failed to|failure|error|error while|not able to"
_VERBS = "load|loading|open|opening|dlopen|find|finding|locate"
_FILLERS = "the|any of|dynamic|shared|native|required|library|libraries|object|file"
# NCCL probes for these plug-ins, and continues without them.
_PLUGINS = rb"(?!net|tuner|profiler|env|gin|ofi)"
_NOT_THE_DRIVER = rb"(?!(?<=libcuda)(?!so))"  # libcudaq.so, or a program's own libcuda_kernels.so


def _any_of(words: Iterable[str]) -> bytes:
    # Reversed, so that a word is tried before its prefixes.
    spellings = sorted({normalize(word.encode()) for word in words}, reverse=True)
    return b"(?:" + b"|".join(spellings) + b")"


_NAMES = {normalize(name.encode()): name for name in LIBRARIES}
_AFTER = b"|".join(b"(?P<%s>%s)" % (kind.encode(), _any_of(words.split("|"))) for kind, words in _FOLLOWING.items())
_BEFORE = re.compile(b"%s%s%s{0,4}$" % tuple(_any_of(words.split("|")) for words in (_NEGATIONS, _VERBS, _FILLERS)))
_BEFORE_BYTES = 60
# A look-behind must have a fixed width, so it cannot replace `_BEFORE`. This filter just avoids most searches for it.
_LAST_LETTERS = _any_of({word.replace(" ", "")[-3:] for word in f"{_VERBS}|{_FILLERS}".split("|")})
# The file name may have a suffix, as in libcudnn_ops_infer.so.8, or a wheel's libcublas-3b81d170.so.11.
_FILE = re.compile(
    rb"lib(?!rar)(?P<may_follow>(?<=%slib)(?<!openeddynamiclibrarylib))?(?P<name>%s)%s(?:(?!so).){0,24}so\d{0,12}(?!\d)"
    rb"(?:%s|(?(may_follow)|(?!)))" % (_LAST_LETTERS, _any_of(LIBRARIES), _PLUGINS + _NOT_THE_DRIVER, _AFTER)
)


class LibraryFailure(NamedTuple):
    span: tuple[int, int]
    library: str
    kind: str


def library_failures(normalized: bytes) -> Iterator[LibraryFailure]:
    for found in _FILE.finditer(normalized):
        kind = found.lastgroup if found.lastgroup in _FOLLOWING else None
        if kind or _BEFORE.search(normalized, max(0, found.start() - _BEFORE_BYTES), found.start()):
            yield LibraryFailure(found.span(), _NAMES[found["name"]], kind or MISSING)


def failure_of(libraries: Iterable[str], kind: str = MISSING) -> frozenset[tuple[str, str]]:
    """Build the value of a signature's `libraries` field."""
    return frozenset((library, kind) for library in libraries)
