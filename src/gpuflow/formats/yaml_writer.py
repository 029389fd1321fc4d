"""Writing YAML that Kubernetes parses as intended and that is easy to review."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events

from .yaml_reader import YAML_1_1_WORDS, Unquoted

# The keys of the small mappings of a manifest, which read best on one line.
_ONE_LINE = (
    {"key", "operator", "values"},
    {"key", "operator", "effect"},
    {"containerName", "operator", "values"},
    {"fieldRef"},
    {"medium"},
)
WIDTH = 180  # where compact text is wrapped
_WIDE = 250
_MANY_ITEMS = 5


def to_yaml(value: Any, flow: bool = False, compact: bool = False) -> str:
    """`flow` writes everything in flow style. `compact` uses flow style for short parts, and wraps lines sooner.

    Events go straight to libyaml, which is fast enough for the check's bundle.
    """
    yaml, text = YAML(typ="safe"), io.StringIO()
    yaml.width = WIDTH if compact else _WIDE
    document = [
        events.DocumentStartEvent(explicit=False),
        *_events(value, flow, compact, is_top=True),
        events.DocumentEndEvent(explicit=False),
    ]
    yaml.emit([events.StreamStartEvent(), *document, events.StreamEndEvent()], text)
    return text.getvalue()


def _is_better_in_flow(value: Any) -> bool:
    text = repr(value)
    return "\\n" not in text and (len(text) < WIDTH or (isinstance(value, list) and len(value) > _MANY_ITEMS))


def _events(value: Any, flow: bool, compact: bool, is_top: bool = False) -> Iterator[events.Event]:
    flow = flow or (compact and not is_top and isinstance(value, (dict, list)) and _is_better_in_flow(value))
    if isinstance(value, dict):
        flow = flow or value.keys() in _ONE_LINE
        yield events.MappingStartEvent(None, None, implicit=True, flow_style=flow)
        yield from (event for pair in value.items() for part in pair for event in _events(part, flow, compact))
        yield events.MappingEndEvent()
    elif isinstance(value, list):
        is_one_expression = len(value) == 1 and isinstance(value[0], dict) and value[0].keys() == _ONE_LINE[0]
        flow = flow or (is_one_expression and not is_top)  # the editor splices a top-level list into another list
        yield events.SequenceStartEvent(None, None, implicit=True, flow_style=flow)
        yield from (event for item in value for event in _events(item, flow, compact))
        yield events.SequenceEndEvent()
    elif isinstance(value, str):
        yield events.ScalarEvent(None, None, (True, True), str(value), style=_style(value, flow))
    else:
        yield events.ScalarEvent(None, None, (True, True), "null" if value is None else str(value).lower())


def _style(text: str, flow: bool) -> str | None:
    """A scalar's quoting style. None leaves the choice to the emitter, which puts JSON in single quotes."""
    if isinstance(text, Unquoted) or re.fullmatch(r'\{"[ -~]*', text):
        return None
    is_word = re.fullmatch(r"(-{0,2}[A-Za-z/]|\d+[KMGT]i$)[\w./:@=+-]*", text, re.ASCII)
    if is_word and text.lower() not in YAML_1_1_WORDS:
        return None
    is_script = "\n" in text and re.fullmatch(r"[!-~][ -~\n]*[!-~]", text) and " \n" not in text
    return "|" if is_script and not flow else '"'
