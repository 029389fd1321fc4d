"""Editing the text of a YAML or JSON document in place, so that everything else stays as it was written.

A round trip through a YAML library would re-indent the file, and is too slow for the check's bundle.
"""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from ruamel.yaml import events

from ..errors import InputError
from .yaml_reader import from_events, is_json, load_part
from .yaml_writer import WIDTH, to_yaml

_LITERAL_BLOCK = re.compile(r"\|-\n( +)")  # with the indentation of its first line
_DASH = re.compile(r"(?m)^ *-(?!\S)")


@dataclass
class _Node:
    """A value's position in the text."""

    start: int
    end: int
    column: int
    kind: str  # "scalar", "alias", "flow" or "block"
    anchor: str | None = None
    text: str = ""
    is_in_block: bool = False
    indent: int = 0  # the column at which a continuation line may start
    children: list[_Node] = field(default_factory=list)  # a mapping's keys and values alternate


class _Edit(NamedTuple):
    start: int
    end: int
    text: str
    expands_alias: bool = False


def rewrite(text: str, current: Any, wanted: Any, where: str) -> str:
    """Edit `text`, whose only document is `current`, so that it parses as `wanted`.

    Editing an anchor also changes its aliases. Aliases are therefore handled last, one at a time, and are expanded
    only if they still differ.
    """
    for _ in range(text.count("*") + 3):
        if current == wanted:
            return text
        edits = list(_Differ(text).edits(from_events(text, _tree), current, wanted))
        edits = [edit for edit in edits if not edit.expands_alias] or edits[:1]
        # If two edits start at the same position, the inner value's edit comes first. This keeps that order.
        for edit in reversed(sorted(edits, key=lambda edit: edit.start)):  # noqa: C413
            text = text[: edit.start] + edit.text + text[edit.end :]
        try:
            (current,) = load_part(text, where, 1)
        except InputError:
            break
    raise InputError(
        f"{where}: this document cannot be edited in place. Expand its anchors and merge keys first, as "
        "`kubectl kustomize` does."
    )


def _tree(parsed: Iterator[Any]) -> _Node:
    stack = [_Node(0, 0, 0, "block")]
    for event in parsed:
        place = event.start_mark.index, event.end_mark.index, event.start_mark.column
        if isinstance(event, events.AliasEvent):
            stack[-1].children.append(_Node(*place, "alias"))
        elif isinstance(event, events.ScalarEvent):
            stack[-1].children.append(_Node(*place, "scalar", event.anchor, event.value))
        elif isinstance(event, events.CollectionStartEvent):
            stack.append(_Node(*place, "flow" if event.flow_style else "block", event.anchor))
            stack[-2].children.append(stack[-1])
        elif isinstance(event, events.CollectionEndEvent):
            done = stack.pop()
            # The parser ends a block at the next node, so the block would include that node's comments.
            ends = [child.end for child in done.children[-2:] if child.end > child.start]
            done.end = event.end_mark.index if done.kind == "flow" or not ends else ends[-1]
    return _set_indents(stack[0].children[0], 0)


def _set_indents(node: _Node, indent: int) -> _Node:
    node.indent = indent
    for child in node.children:
        child.is_in_block = node.kind == "block"
        _set_indents(child, node.children[0].column + 2 if node.kind == "block" else indent)
    return node


class _Differ:
    def __init__(self, text: str) -> None:
        self._text = text
        self._is_json = is_json(text)

    def edits(self, node: _Node, old: Any, new: Any, key: _Node | None = None) -> Iterator[_Edit]:
        if old == new:
            return
        is_written_out = node.kind in ("flow", "block") and old and new
        if is_written_out and isinstance(old, dict) and isinstance(new, dict) and self._can_remove(node, old, new):
            yield from self._mapping(node, old, new)
        elif is_written_out and isinstance(old, list) and isinstance(new, list):
            yield from self._sequence(node, old, new, key)
        else:
            yield self._replace(node, new, key)

    def _can_remove(self, node: _Node, old: dict[Any, Any], new: dict[Any, Any]) -> bool:
        """Whether every removed key is written in this mapping, and is not its first key, which may share a line."""
        written = [key.text for key in node.children[2::2]]
        return all(str(name) in written for name in old.keys() - new.keys())

    def _replace(self, node: _Node, new: Any, key: _Node | None) -> _Edit:
        text = (f"&{node.anchor} " if node.anchor else "") + self._flow(new, node)
        start, end = node.start, len(self._text[: node.end].rstrip())
        block = _LITERAL_BLOCK.match(self._text, start)
        if block and node.kind == "scalar" and to_yaml([new]).startswith("- |-\n"):
            text = "|-\n" + textwrap.indent(new, block[1])  # a script is readable only as a block
        if key and (node.kind == "block" or node.start == node.end):
            start, text = self._text.index(":", key.end) + 1, f" {text}"
            end = start if node.start == node.end else end
        return _Edit(start, end, text, node.kind == "alias")

    def _mapping(self, node: _Node, old: dict[Any, Any], new: dict[Any, Any]) -> Iterator[_Edit]:
        entries = {key.text: (key, value) for key, value in zip(node.children[::2], node.children[1::2], strict=True)}
        removed_keys = {str(name) for name in old.keys() - new.keys()}
        for before, key, value in zip(node.children[1::2], node.children[2::2], node.children[3::2], strict=False):
            if key.text in removed_keys and node.kind == "flow":
                yield _Edit(before.end, value.end, "")
            elif key.text in removed_keys:
                last = value if value.end > value.start else key
                yield _Edit(self._text.rfind("\n", 0, key.start) + 1, self._line_after(last), "")
        added, overridden = {}, {}
        for name, value in new.items():
            if name not in old:
                added[name] = value
            elif str(name) in entries:
                yield from self.edits(entries[str(name)][1], old[name], value, entries[str(name)][0])
            elif old[name] != value:  # the key comes from a `<<` merge
                overridden[name] = value
        for new_entries in filter(None, (added, overridden)):
            # A later edit to an anchor may still supply the key through a `<<` merge.
            is_deferred = new_entries is overridden or "<<" in entries
            if node.kind == "flow":
                end = self._end_of_flow(node)
                yield _Edit(end, end, f",{self._items(new_entries, node)}", is_deferred)
            else:
                edit = self._lines(self._line_after(node), new_entries, node.children[0].column)
                yield edit._replace(expands_alias=is_deferred)

    def _sequence(self, node: _Node, old: list[Any], new: list[Any], key: _Node | None) -> Iterator[_Edit]:
        changes = list(_changes(old, new))
        removes = any(last > first and not paired for first, last, _, paired in changes)
        if (node.kind == "flow" and removes) or (node.kind == "block" and key is None and len(old) != len(new)):
            yield self._replace(node, new, key)
            return
        if key and self._is_better_as_block(node, key, changes):
            lines = textwrap.indent(to_yaml(new, compact=True), " " * key.column)
            yield _Edit(self._text.index(":", key.end) + 1, self._line_after(node), f"\n{lines}")
            return
        items = node.children
        for first, last, added, paired in changes:
            if paired:
                yield from self.edits(items[first], old[first], added[0])
            elif node.kind == "flow" and first < len(old):
                yield _Edit(items[first].start, items[first].start, f"{self._items(added, node).lstrip(' ')}, ")
            elif node.kind == "flow":
                yield _Edit(items[-1].end, items[-1].end, f",{self._items(added, node)}")
            elif dash := _DASH.search(self._text, key.end if key else 0):
                start = self._line_after(items[first - 1]) if first else dash.start()
                edit = self._lines(start, added, len(dash[0]) - 1) if added else _Edit(start, start, "")
                yield edit._replace(end=self._line_after(items[last - 1])) if last > first else edit

    def _is_better_as_block(self, node: _Node, key: _Node, changes: list[Any]) -> bool:
        """A script is readable only in a block. A list with comments or anchors is kept as it is."""
        gets_script = any(isinstance(item, str) and "\n" in item for _, _, added, _ in changes for item in added)
        starts_line = not self._text[self._text.rfind("\n", 0, key.start) + 1 : key.start].strip("- ")
        is_plain = not re.search(r"(?<![^\s\[,])[#&*!]", self._text[key.end : self._line_after(node)])
        return node.kind == "flow" and key.is_in_block and gets_script and starts_line and is_plain

    def _end_of_flow(self, node: _Node) -> int:
        value = node.children[-1]
        return value.end if value.end > value.start else len(self._text[: node.end - 1].rstrip(" \n,"))

    def _line_after(self, node: _Node) -> int:
        return self._text.find("\n", node.end - 1) + 1 or len(self._text)

    def _lines(self, at: int, value: Any, column: int) -> _Edit:
        return _Edit(at, at, textwrap.indent(to_yaml(value, compact=True), " " * column))

    def _flow(self, value: Any, node: _Node) -> str:
        if self._is_json:
            return json.dumps(value, ensure_ascii=False)
        return to_yaml([value], flow=True, compact=True).strip()[1:-1].replace("\n", "\n" + " " * node.indent)

    def _items(self, collection: Any, node: _Node) -> str:
        """Format entries for insertion into a flow collection. Long ones start a new line, except in one-line JSON."""
        text = self._flow(collection, node)[1:-1]
        is_short = len(text) < WIDTH // 3 or (self._is_json and self._text.count("\n") < 2)
        return f" {text}" if is_short else "\n" + " " * (node.indent + 2) + text


def _changes(old: list[Any], new: list[Any]) -> Iterator[tuple[int, int, list[Any], bool]]:
    """Yield (start, end, replacement, paired) for ranges of `old`. `paired` means one item maps to one new item."""
    matcher = SequenceMatcher(None, [*map(_identity, old)], [*map(_identity, new)], autojunk=False)
    for tag, first, last, start, end in matcher.get_opcodes():
        if tag == "equal" or (tag == "replace" and last - first == end - start):
            yield from ((first + n, first + n + 1, [new[start + n]], True) for n in range(last - first))
        else:
            yield first, last, new[start:end], False


def _identity(item: Any) -> str:
    """What identifies an item across edits: its name, or the first expression of a node selector term."""
    if not isinstance(item, dict):
        return repr(item)
    expressions = item.get("matchExpressions")
    return repr(item.get("name", expressions[:1] if isinstance(expressions, list) else item))
