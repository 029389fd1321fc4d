"""A unified diff of a file that was edited part by part."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Any


class _PartwiseMatcher(SequenceMatcher[str]):
    """Compares each part separately, because a whole file takes quadratic time if many documents look alike."""

    def __init__(self, parts: Iterable[tuple[str, str]]) -> None:
        super().__init__()
        self.old: list[str] = []
        self.new: list[str] = []
        self._codes: list[Any] = []
        for part in parts:
            old, new = (text.split("\n")[:-1] for text in part)
            old_offset, new_offset = len(self.old), len(self.new)
            for tag, first, last, start, end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
                code = (tag, old_offset + first, old_offset + last, new_offset + start, new_offset + end)
                if tag == "equal" and self._codes and self._codes[-1][0] == tag:
                    before = self._codes.pop()
                    code = (tag, before[1], old_offset + last, before[3], new_offset + end)
                self._codes.append(code)
            self.old += old
            self.new += new

    def get_opcodes(self) -> list[Any]:
        return self._codes


def unified_diff(name: str, parts: Iterable[tuple[str, str]]) -> Iterator[str]:
    """`parts` holds each part's old and new text, in whole lines."""
    matcher = _PartwiseMatcher(parts)
    for number, hunk in enumerate(matcher.get_grouped_opcodes()):
        if number == 0:
            yield from (f"--- {name}", f"+++ {name}")
        (_, first, _, start, _), (_, _, last, _, end) = hunk[0], hunk[-1]
        yield f"@@ -{first + 1},{last - first} +{start + 1},{end - start} @@"
        for tag, first, last, start, end in hunk:
            yield from ((" " if tag == "equal" else "-") + line for line in matcher.old[first:last])
            yield from (f"+{line}" for line in matcher.new[start:end] if tag != "equal")
