"""Linting files and directories."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from ..check.cause import ERROR, Finding
from ..errors import InputError, TemplateError
from ..explain.redaction import redact
from ..formats.directories import files_in
from ..formats.text import decode, read_bytes
from ..site import Site
from .common.location import Location, SourceFile
from .common.scheduler import Scheduler
from .registry import SCHEDULERS

_IGNORE_COMMENT = re.compile(r"#\s*gpuflow:\s*ignore(?:\[([^\]]{0,400})\])?")
# A file in a directory that has none of these cannot matter, and is not parsed.
_RELEVANT = re.compile(r"gpu|sbatch|nvidia|cuda|resourceClaim|_nps\d|LD_LIBRARY_PATH", re.IGNORECASE)
# No rule reads such text, and the check's bundle is most of what `patch` and `render` write.
_BASE64 = re.compile(rb"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{200,}")
_MAX_BYTES = 64 << 20
_MAX_LINE = 160


class FileFinding(NamedTuple):
    file: str
    line: int
    finding: Finding
    text: str = ""  # of that line, without secrets

    def to_dict(self) -> dict[str, Any]:
        return {**self.finding.to_dict(), "file": self.file, "line": self.line, "text": self.text}


@dataclass
class Result:
    findings: list[FileFinding] = field(default_factory=list)
    files: int = 0
    unreadable: list[str] = field(default_factory=list)  # a message for each
    notes: list[str] = field(default_factory=list)  # what was skipped


def lint(paths: Sequence[str], site: Site, exclude: Sequence[str] = ()) -> Result:
    """Every finding in every file, errors first. One unreadable file does not hide the others' findings."""
    result = Result()
    files: dict[Scheduler, list[SourceFile]] = {scheduler: [] for scheduler in SCHEDULERS}

    def skip(file: SourceFile, error: InputError) -> None:
        is_expected = not file.was_named and (isinstance(error, TemplateError) or file.path.endswith(".json"))
        (result.notes if is_expected else result.unreadable).append(str(error))
        result.files -= 1

    has_python_source = False
    for path, was_named in files_in(paths, _is_wanted, exclude):
        if path.endswith(".py") and not (was_named and _is_batch_script(path)):
            has_python_source = True
            continue
        result.files += 1
        try:
            file = _read(path, was_named)
        except InputError as error:
            skip(SourceFile(path, b"", "", was_named), error)
            continue
        reader = next((scheduler for scheduler in SCHEDULERS if scheduler.reads(file)), None)
        if reader and (was_named or _RELEVANT.search(file.text)):
            files[reader].append(file)
    if has_python_source:
        result.notes.append("lint does not read Python source. `gpuflow plan` shows what a task's decorator asks for.")
    for scheduler, own in files.items():
        for file, locations, places in scheduler.lint(own, site, skip, result.notes) if own else ():
            result.findings += _file_findings(file.name, file.text, locations, places)
    result.findings.sort(key=lambda each: (each.finding.severity != ERROR, each.file, each.line))
    return result


def _is_wanted(path: str) -> bool:
    return path.endswith(".py") or any(scheduler.may_read(path) for scheduler in SCHEDULERS)


def _is_batch_script(path: str) -> bool:
    """sbatch reads its options from a Python script too."""
    try:
        return b"\n#SBATCH" in read_bytes(path, _MAX_BYTES)
    except InputError:
        return True  # so that the error is reported


def _read(path: str, was_named: bool) -> SourceFile:
    content = read_bytes(path, _MAX_BYTES, partial(_BASE64.sub, b"x"))
    if path == "-" and not content.strip():
        raise InputError("stdin is empty, so there is nothing to lint. Give a file or a directory, or pipe one in.")
    return SourceFile(path, content, decode(content), was_named)


def _file_findings(name: str, text: str, locations: Iterable[Location], places: Sequence[str]) -> list[FileFinding]:
    lines = text.split("\n")
    found = (FileFinding(name, location.line, location.cause.finding(location.fault, places)) for location in locations)
    shown = (each for each in dict.fromkeys(found) if not _is_ignored(each, lines))
    return [each._replace(text=_excerpt(lines[each.line - 1])) for each in shown]


def _excerpt(line: str) -> str:
    text = redact(line[: _MAX_LINE * 10]).strip()
    return f"{text[:_MAX_LINE]}..." if len(text) > _MAX_LINE else text


def _is_ignored(found: FileFinding, lines: list[str]) -> bool:
    """By a comment at the end of its line, or alone on the line above."""
    above = lines[found.line - 2] if found.line > 1 else ""
    comments = (_IGNORE_COMMENT.search(lines[found.line - 1]), _IGNORE_COMMENT.match(above.lstrip()))
    return any(
        match and (match[1] is None or found.finding.code in match[1].replace(",", " ").split()) for match in comments
    )
