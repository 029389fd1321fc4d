"""Removes text that looks like a failure but is not one. Line breaks are kept."""

from __future__ import annotations

import re

_RAISE = re.compile(rb"""raise [A-Za-z][\w.]{0,60}\(f?(?:"[^"\r\n]{0,400}|'[^'\r\n]{0,400})""")
_FRAME = re.compile(rb"line \d{1,7}, in \S{1,100}\s{1,40}\Z")
_FRAME_BYTES = 160
# `kubectl get events` lists the events of many pods together. A pod that was later assigned is no longer waiting.
_ASSIGNED = re.compile(rb"Successfully assigned [\w-]{1,63}/([\w.-]{1,253})")
_EVENT = re.compile(rb" pod/([\w.-]{1,253}) [^\r\n]*")
_WAITING = (b"FailedScheduling", b"FailedScaleUp", b"NotTriggerScaleUp", b"Unschedulable")
_REASON_BYTES = 60


def without_false_matches(text: bytes) -> bytes:
    if b"raise " in text:
        text = _RAISE.sub(_keep_if_executed, text)
    if b"Successfully assigned " in text and (assigned := set(_ASSIGNED.findall(text))):
        text = _EVENT.sub(lambda event: b"" if event[1] in assigned and _is_waiting(event) else event[0], text)
    return text


def _keep_if_executed(source: re.Match[bytes]) -> bytes:
    """Keep a `raise` line only if it ran.

    Python's traceback shows only the line that ran, but IPython, rich and pytest also show the lines around it.
    """
    return source[0] if _FRAME.search(source.string, max(0, source.start() - _FRAME_BYTES), source.start()) else b""


def _is_waiting(event: re.Match[bytes]) -> bool:
    return event.string[max(0, event.start() - _REASON_BYTES) : event.start()].rstrip().endswith(_WAITING)
