"""`gpuflow explain CODE`: describes one cause or warning."""

from __future__ import annotations

import inspect

from ..catalog.warning_codes import WARNING_CODES
from ..check.records import SCHEMA
from ..check.text import wrapped
from ..errors import InputError, did_you_mean
from ..explain.causes import BY_CODE
from . import output


def show_entry(code: str, as_json: bool) -> None:
    entry = _entry(code)
    if as_json:
        output.show_json({"schema": SCHEMA, "code": code, **entry})
        return
    width, summary = output.width(), entry.pop("summary")
    lines = wrapped(f"{entry.pop('severity')}[{code}]: {summary}", width, "", "  ")
    for label, text in entry.items():
        lines += wrapped(text, width, f"  {label.replace('_', ' ')}: ", "    ")
    output.show(lines)


def _entry(code: str) -> dict[str, str]:
    if code in WARNING_CODES and code not in BY_CODE:
        return {"severity": "warning", "summary": WARNING_CODES[code], "to_silence": "Add it to the site's `ignore`."}
    if code not in BY_CODE:
        suggestion = did_you_mean(code, [*BY_CODE, *WARNING_CODES])
        raise InputError(f"`{code}` is neither a file nor the code of a cause or a warning. {suggestion}".strip())
    cause = BY_CODE[code]
    entry = {
        "severity": cause.severity,
        "summary": cause.summary,
        "blame": cause.blame,
        "evidence": " ".join((inspect.getdoc(cause.rule) or "").split()) if cause.rule else "",
        "confirm": cause.how_to_confirm,
        "fix": cause.fix,
        **{f"fix_on_{place}": fix for place, fix in cause.fix_at.items()},
    }
    return {label: text for label, text in entry.items() if text}
