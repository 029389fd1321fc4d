"""Finds any of several hundred phrases in one fast pass over a text."""

from __future__ import annotations

import itertools
import re
import string
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_GAPS = {"#": 10, "*": 40, "...": 220}  # the most letters and digits that each wildcard skips
_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_NEITHER_LETTER_NOR_DIGIT = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())

_WORD = 8
# Wherever a literal of this length lies in a text, it covers one of the text's aligned 8-byte words.
_MIN_INDEXED_LENGTH = 2 * _WORD - 1


def normalize(text: bytes) -> bytes:
    """Keep only the letters and digits, in lower case."""
    return text.translate(_LOWER, _NEITHER_LETTER_NOR_DIGIT)


class Pattern(NamedTuple):
    """One of a phrase's alternatives: normalized literals, and the longest gap before each but the first."""

    literals: tuple[bytes, ...]
    gaps: tuple[int, ...]

    def spans(self, normalized: bytes, start: int = 0) -> Iterator[tuple[int, int]]:
        first, *rest = self.literals
        start = normalized.find(first, start) if all(literal in normalized for literal in rest) else -1
        while start >= 0:
            end = start + len(first)
            for gap, literal in zip(self.gaps, rest, strict=True):
                end = normalized.find(literal, end, end + gap + len(literal))
                if end < 0:
                    break
                end += len(literal)
            else:
                yield start, end
            start = normalized.find(first, start + len(first))


def patterns(phrase: str) -> list[Pattern]:
    choices = [piece.split("|") for piece in re.split("[{}]", phrase)]
    found = []
    for pieces in itertools.product(*choices):
        parts = re.split(r"(#|\*|\.\.\.)", "".join(pieces))
        literals = tuple(normalize(part.encode()) for part in parts[::2])
        found.append(Pattern(literals, tuple(_GAPS[wildcard] for wildcard in parts[1::2])))
    return list(dict.fromkeys(found))


class Index:
    """Finds which patterns a text may contain, at the cost of one set look-up per eight bytes of text."""

    def __init__(self, known: Iterable[Pattern]) -> None:
        self._by_literal: dict[bytes, list[Pattern]] = defaultdict(list)  # keyed by each pattern's longest literal
        for pattern in known:
            self._by_literal[max(pattern.literals, key=len)].append(pattern)
        # Literals too short to index. Each costs a separate search of the text.
        self.short_literals = {literal for literal in self._by_literal if len(literal) < _MIN_INDEXED_LENGTH}
        # A literal may lie at any of eight offsets, and covers different aligned words at each.
        self._by_word: dict[int, list[tuple[frozenset[int], bytes]]] = defaultdict(list)
        self._words: set[int] = set()
        for literal in self._by_literal.keys() - self.short_literals:
            for offset in range(_WORD):
                covered = _words(literal[offset:])
                self._by_word[covered[-1]].append((frozenset(covered), literal))
                self._words.update(covered)

    def candidates(self, normalized: bytes) -> list[Pattern]:
        present = self._words.intersection(_words(normalized))
        entries = (entry for word in present for entry in self._by_word.get(word, ()))
        literals = self.short_literals | {literal for covered, literal in entries if covered <= present}
        return [pattern for literal in literals if literal in normalized for pattern in self._by_literal[literal]]


def _words(text: bytes) -> array[int]:
    return array("Q", text[: len(text) - len(text) % _WORD])
