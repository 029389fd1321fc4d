"""Reading untrusted YAML and JSON, with line numbers and with limits on size and depth.

Values are built directly from the parser's events, so nothing recurses, no tag runs code, and an alias bomb is
detected before anything traverses it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from ..errors import InputError
from .text import paste_hint

MAX_DEPTH = 100
MAX_VALUES = 1_000_000  # in one file, with its aliases expanded

_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
# Kubernetes reads YAML 1.1, in which these words are not strings.
YAML_1_1_WORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_NOT_SPACE = re.compile(r"\S")

Built = TypeVar("Built")


class Unquoted(str):
    """A scalar that Kubernetes may read as a number or a boolean, such as `0755` or `on`."""

    __slots__ = ()


class Map(dict[Any, Any]):
    """A mapping that knows the line of each key."""

    line = 1

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[Any, int] = {}
        self.replaced: dict[Any, Any] = {}  # the earlier value of each key that is given twice
        self.merged: set[Any] = set()  # the keys from `<<`, which may be overridden without counting as duplicates


@dataclass
class _OpenCollection:
    """A mapping or a list that is still being read."""

    value: Any
    anchor: str | None
    values_before: int
    key: tuple[Any, int] | None = None


def copy_of(value: Any) -> Any:
    """A deep copy in which every mapping is a `Map`. Aliased values are duplicated, so each can be edited alone."""
    if isinstance(value, dict):
        copied = Map()
        vars(copied).update(getattr(value, "__dict__", ()))
        copied.update({key: copy_of(item) for key, item in value.items()})
        return copied
    return list(map(copy_of, value)) if isinstance(value, list) else value


def load_documents(text: str, name: str) -> list[Any]:
    """The documents that are not empty."""
    parts = split_documents(text) if is_json(text) else [(1, text)]
    return [document for line, part in parts for document in load_part(part, name, line)]


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)*\{\s*"', text))


def split_documents(text: str) -> list[tuple[int, str]]:
    """Each document's first line number and text. JSON objects may be concatenated, as `jq` prints them."""
    starts = [match.start() for match in re.finditer(r"(?m)^(%.*\n)*---(?!\S)", text)]
    if is_json(text) and not starts:
        with suppress(ValueError, RecursionError):
            while match := _NOT_SPACE.search(text, _json_end(text, starts[-1]) if starts else 0):
                starts.append(match.start())
        starts = starts[1:]
    parts, line = [], 1
    for start, end in pairwise([0, *starts, len(text)]):
        parts.append((line, text[start:end]))
        line += text.count("\n", start, end)
    return parts


def _json_end(text: str, start: int) -> int:
    return json.JSONDecoder().raw_decode(text, start)[1]


def load_part(text: str, name: str, first_line: int) -> list[Any]:
    """`load_documents`, for a part of a file."""
    try:
        return from_events(text, lambda parsed: _Builder(name, first_line).build(parsed))
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = first_line + (mark.line if mark else 0)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        hint = " Indent with spaces, not tabs." if "\\t" in problem else paste_hint(text)
        raise InputError(f"{name}:{line}: this is not valid YAML: {problem}.{hint}") from None


def from_events(text: str, build: Callable[[Iterator[Any]], Built]) -> Built:
    if text.lstrip().startswith(("{", "[")):
        text = text.replace("\t", " ")  # JSON may be indented with tabs, and its strings never contain raw tabs
    # Both parsers are needed. The C parser is an old libyaml, which rejects `[--url=http://x]` and JSON's escaped
    # emoji. The pure Python parser is over ten times slower.
    with suppress(YAMLError):
        return build(YAML(typ="safe").parse(text))
    return build(YAML(typ="safe", pure=True).parse(text))


class _Builder:
    def __init__(self, name: str, first_line: int) -> None:
        self._name, self._first_line = name, first_line
        self._documents: list[Any] = []
        self._open: list[_OpenCollection] = []
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # name -> (value, number of values in it, depth)
        self._values = 0

    def build(self, parsed: Iterator[Any]) -> list[Any]:
        for event in parsed:
            line = event.start_mark.line + self._first_line
            if isinstance(event, events.ScalarEvent):
                value = _scalar(event)
                if event.anchor:
                    self._anchors[event.anchor] = (value, 1, 0)
                self._add(value, line)
            elif isinstance(event, events.CollectionStartEvent):
                self._start(Map() if isinstance(event, events.MappingStartEvent) else [], event.anchor, line)
            elif isinstance(event, events.CollectionEndEvent):
                self._end(line)
            elif isinstance(event, events.AliasEvent):
                self._alias(event.anchor, line)
        return self._documents

    def _start(self, value: Any, anchor: str | None, line: int) -> None:
        if isinstance(value, Map):
            value.line = line
        self._require_depth(len(self._open) + 1, line)
        self._open.append(_OpenCollection(value, anchor, self._values))

    def _end(self, line: int) -> None:
        done = self._open.pop()
        if done.anchor:
            self._anchors[done.anchor] = (
                done.value,
                self._values - done.values_before + 1,
                _depth(done.value),
            )
        self._add(done.value, getattr(done.value, "line", line))

    def _alias(self, anchor: str, line: int) -> None:
        if anchor not in self._anchors:
            raise InputError(f"{self._name}:{line}: the alias *{anchor} must come after the end of its anchor's value.")
        value, count, depth = self._anchors[anchor]
        self._require_depth(len(self._open) + depth, line)
        self._values += count - 1
        self._add(value, line)

    def _require_depth(self, depth: int, line: int) -> None:
        if depth > MAX_DEPTH:
            raise InputError(f"{self._name}:{line}: the document is nested more than {MAX_DEPTH} levels deep.")

    def _add(self, value: Any, line: int) -> None:
        self._values += 1
        if self._values > MAX_VALUES:
            raise InputError(f"{self._name}:{line}: the file has over {MAX_VALUES:,} values with its aliases expanded.")
        if not self._open:
            self._documents += [] if value is None else [value]
            return
        parent = self._open[-1]
        if isinstance(parent.value, list):
            parent.value.append(value)
        elif parent.key is None:
            parent.key = (repr(value) if isinstance(value, (dict, list)) else value, line)
        else:
            _set(parent.value, *parent.key, value)
            parent.key = None


def _set(mapping: Map, key: Any, line: int, value: Any) -> None:
    if key != "<<":
        if key in mapping and key not in mapping.merged:
            mapping.replaced.setdefault(key, mapping[key])
        mapping[key], mapping.lines[key] = value, line
        return
    for merged in value if isinstance(value, list) else [value]:
        for name in merged if isinstance(merged, Map) else ():
            if name not in mapping:
                mapping[name], mapping.lines[name] = merged[name], merged.lines[name]
                mapping.merged.add(name)


def _depth(value: Any) -> int:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if children is None else 1 + max(map(_depth, children), default=0)


def _scalar(event: events.ScalarEvent) -> Any:
    """Convert integers, booleans and null. A decimal stays text, so that 3.10 is not read as 3.1."""
    text: str = event.value
    if event.style:
        return text
    if len(text) <= 5 and text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    if text[0] in "0123456789+-.":
        return int(text) if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", text) else Unquoted(text)
    return Unquoted(text) if len(text) <= 3 and text.lower() in YAML_1_1_WORDS else text
