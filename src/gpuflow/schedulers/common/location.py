"""A source file to examine, and a fault located at one of its lines."""

from __future__ import annotations

from typing import NamedTuple

from ...check.cause import Cause, Fault
from ...formats.text import decode, read_bytes


class Location(NamedTuple):
    line: int
    cause: Cause
    fault: Fault


def is_placeholder(value: object) -> bool:
    """Whether the value has yet to be filled in by a template engine, a shell or a person."""
    return not isinstance(value, (int, str)) or any(mark in str(value) for mark in "{$<%") or str(value).isupper()


def find_stubs_directory(library_path: str) -> str | None:
    return next((entry for entry in library_path.split(":") if entry.rstrip("/").endswith("/stubs")), None)


class SourceFile(NamedTuple):
    path: str  # `-` for stdin
    content: bytes
    text: str
    was_named: bool = True  # False if it was found in a directory

    @classmethod
    def read(cls, path: str) -> SourceFile:
        content = read_bytes(path)
        return cls(path, content, decode(content))

    @property
    def name(self) -> str:
        return "<stdin>" if self.path == "-" else self.path

    @property
    def is_data(self) -> bool:
        return self.path.lower().endswith((".yaml", ".yml", ".json"))
