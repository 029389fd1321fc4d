"""Text and JSON output. Text is wrapped and coloured only on a terminal."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Iterable
from typing import Any, TextIO

import click

from ..check.records import SCHEMA
from ..check.terminal import coloured
from ..check.text import printable, wrapped

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_MAX_WIDTH = 100


def width(stream: TextIO | None = None) -> int | None:
    return min(shutil.get_terminal_size().columns, _MAX_WIDTH) if (stream or sys.stdout).isatty() else None


def _colour() -> bool | None:
    return False if os.environ.get("NO_COLOR") else None


def show(lines: Iterable[str]) -> None:
    click.echo(coloured("\n".join(map(printable, lines))), color=_colour())


def show_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2))


def show_result(ok: bool, findings: list[dict[str, Any]], **more: Any) -> None:
    show_json({"schema": SCHEMA, "ok": ok, "findings": findings, **more})


def message(kind: str, content: str) -> None:
    """Print a message on stderr. Only its first line is wrapped, so that a caret below it stays aligned."""
    first, *rest = content.split("\n")
    text = "\n".join([*wrapped(f"{kind}: {first}", width(sys.stderr), "", "  "), *map(printable, rest)])
    label = click.style(f"{kind}:", fg=_COLOURS[kind], bold=True)
    click.echo(label + text.removeprefix(f"{kind}:"), err=True, color=_colour())
