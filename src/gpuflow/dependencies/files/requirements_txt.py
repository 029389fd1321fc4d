"""Reading pip's requirements files."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator

from ...errors import InputError, SpecError
from ...formats.text import paste_hint, read_text
from ..requirements import Line, Requirements, parse_line

_MAX_FILES = 200


def read(path: str) -> Requirements:
    return from_lines(path, logical_lines(read_text(path)))


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield (first line number, text) for each logical line, with continuations joined and comments removed."""
    first, parts = 0, list[str]()
    for number, line in enumerate([*text.splitlines(), ""], 1):
        is_comment = line.lstrip().startswith("#")
        first = first if parts else number
        parts.append(" " if is_comment else line.strip("\\") if line.endswith("\\") else line)
        if is_comment or not line.endswith("\\"):
            if joined := re.sub(r"(^|\s)#.*", "", "".join(parts)).strip():
                yield first, joined
            parts = []


def from_lines(path: str, lines: Iterable[tuple[int, str]]) -> Requirements:
    reader = _Reader()
    reader.add(path, lines, (), are_constraints=False)
    parsed = [parse_line(line) for line in reader.lines]
    # `pip freeze` and `pip-compile` pin the CUDA libraries of one build, so torch cannot change without them.
    pinned = {line.name for line in parsed if line.pinned}
    is_frozen = "torch" in pinned and any(name.startswith("nvidia-cuda-runtime") for name in pinned)
    return Requirements(
        tuple(dict.fromkeys(reader.lines)),
        tuple(dict.fromkeys(reader.constraints)),
        is_lock=is_frozen or any(line.hashes for line in parsed),
        source=os.path.basename(path),
        warnings=tuple(reader.warnings),
    )


class _Reader:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.constraints: list[str] = []
        self.warnings: list[str] = []
        self._files = 0

    def add(
        self, path: str, lines: Iterable[tuple[int, str]], including: tuple[str, ...], are_constraints: bool
    ) -> None:
        for number, text in lines:
            place = f"{path}:{number}"
            try:
                line = parse_line(text)
            except SpecError as error:
                raise SpecError(f"{place}: {error}{paste_hint(text)}") from None
            if not line.is_option:
                (self.constraints if are_constraints else self.lines).append(text)
            elif dict(line.options).keys() & {"--requirement", "--constraint"}:
                self._include(line, place, (*including, path), are_constraints)
            elif len(line.options) > 1:
                self.lines += [f"{name} {shlex.quote(value)}" if value else name for name, value in line.options]
            else:
                self.lines.append(text)

    def _include(self, line: Line, place: str, including: tuple[str, ...], within_constraints: bool) -> None:
        option, name = next(pair for pair in line.options if pair[0] in ("--requirement", "--constraint"))
        if "://" in name or "${" in name:
            self.lines.append(line.text)
            self.warnings.append(
                f"`{line.text}` is passed to the installer unread, so any torch in that file is not checked."
            )
            return
        path = os.path.normpath(os.path.join(os.path.dirname(including[-1]), name))
        if os.path.realpath(path) in map(os.path.realpath, including):
            raise SpecError(
                f"{place}: the files include each other: {' -> '.join([*including, path])}. Remove this line."
            )
        self._files += 1
        if self._files > _MAX_FILES:
            raise SpecError(f"{place}: more than {_MAX_FILES} files are included. Merge them.")
        try:
            text = read_text(os.path.join(".", path) if path == "-" else path)
        except InputError as error:
            raise SpecError(
                f"{place}: {error} A path after `{line.text[:2]}` is relative to the including file's directory."
            ) from None
        if option == "--constraint" and not within_constraints:
            self.lines.append(f"-c {shlex.quote(path)}")
        self.add(path, logical_lines(text), including, are_constraints=option == "--constraint")
