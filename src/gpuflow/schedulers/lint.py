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
# A file found in a directory is parsed only if it matches this pattern.
_RELEVANT = re.compile(r"gpu|sbatch|nvidia|cuda|resourceClaim|_nps\d|LD_LIBRARY_PATH", re.IGNORECASE)
# Long base64 runs are dropped: no rule reads them, and the check's bundle is most of what `patch` and `render` write.
_BASE64 = re.compile(rb"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{200,}")
_MAX_BYTES = 64 << 20
_MAX_LINE = 160


class FileFinding(NamedTuple):
    file: str
    line: int
    finding: Finding
    text: str = ""  # the source line, with secrets redacted

    def to_dict(self) -> dict[str, Any]:
        return {**self.finding.to_dict(), "file": self.file, "line": self.line, "text": self.text}


@dataclass
class Result:
    findings: list[FileFinding] = field(default_factory=list)
    files: int = 0
    unreadable: list[str] = field(default_factory=list)  # one error message per file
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
        result.notes.append(
            "lint does not read Python source. Use `gpuflow plan` to see the plan for a task's request."
        )
    for scheduler, scheduler_files in files.items():
        for file, locations, places in (
            scheduler.lint(scheduler_files, site, skip, result.notes) if scheduler_files else ()
        ):
            result.findings += _file_findings(file.name, file.text, locations, places)
    result.findings.sort(key=lambda found: (found.finding.severity != ERROR, found.file, found.line))
    return result


def _is_wanted(path: str) -> bool:
    return path.endswith(".py") or any(scheduler.may_read(path) for scheduler in SCHEDULERS)


def _is_batch_script(path: str) -> bool:
    """sbatch also reads `#SBATCH` options from Python scripts."""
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
    findings = (
        FileFinding(name, location.line, location.cause.finding(location.fault, places)) for location in locations
    )
    shown = (found for found in dict.fromkeys(findings) if not _is_ignored(found, lines))
    return [found._replace(text=_excerpt(lines[found.line - 1])) for found in shown]


def _excerpt(line: str) -> str:
    text = redact(line[: _MAX_LINE * 10]).strip()
    return f"{text[:_MAX_LINE]}..." if len(text) > _MAX_LINE else text


def _is_ignored(found: FileFinding, lines: list[str]) -> bool:
    """Whether an ignore comment is at the end of the finding's line, or alone on the line above."""
    above = lines[found.line - 2] if found.line > 1 else ""
    comments = (_IGNORE_COMMENT.search(lines[found.line - 1]), _IGNORE_COMMENT.match(above.lstrip()))
    return any(
        match and (match[1] is None or found.finding.code in match[1].replace(",", " ").split()) for match in comments
    )
