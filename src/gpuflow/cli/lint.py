"""`gpuflow lint`."""

from __future__ import annotations

import sys

import click

from ..check.cause import ERROR, plural
from ..check.text import finding_lines
from ..schedulers.lint import FileFinding, lint
from ..site.loader import load_site
from . import output
from .options import json_option


@click.command("lint")
@click.argument("paths", metavar="[FILE]...", nargs=-1)
@click.option("--site", metavar="NAME", help="A site from gpuflow.toml, or a preset.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--exclude", metavar="GLOB", multiple=True, help="Skip matching files or directories. Repeatable.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "github"]),
    default="text",
    help="`github` annotates a pull request.",
)
@json_option
def command(
    paths: tuple[str, ...], site: str | None, strict: bool, exclude: tuple[str, ...], output_format: str, as_json: bool
) -> None:
    """Find GPU faults in manifests, submit files and batch scripts.

    FILE may be a directory, or - for stdin. The default is stdin if it is piped, and otherwise the current directory.
    Python source is not linted. To silence a finding, put `# gpuflow: ignore[CODE]` on its line or the line above.
    Exits with 1 if there are errors, and with 2 if a file cannot be read.

    \b
    Examples:
      gpuflow lint deploy/ train.sub train.sbatch
      helm template ./chart | gpuflow lint -
      gpuflow lint . --strict --exclude vendor --format github
    """
    result = lint(paths or ["." if sys.stdin.isatty() else "-"], load_site(site), exclude)
    errors = sum(found.finding.severity == ERROR for found in result.findings)
    fails = bool(result.findings if strict else errors)
    if as_json or output_format == "json":
        findings = [found.to_dict() for found in result.findings]
        output.show_result(
            not fails and not result.unreadable,
            findings,
            files=result.files,
            unreadable=result.unreadable,
            notes=result.notes,
        )
    else:
        lines = [
            line for found in result.findings for line in (_annotation if output_format == "github" else _text)(found)
        ]
        counts = f"{plural(errors, 'error')} and {plural(len(result.findings) - errors, 'warning')}"
        summary = f"{counts if result.findings else 'No GPU faults'} in {plural(result.files, 'file')}."
        output.show([*lines, summary if result.files else "No manifest, submit file or batch script was read."])
    for kind, messages in (("note", result.notes), ("error", result.unreadable)):
        for message in messages:
            output.message(kind, message)
    sys.exit(2 if result.unreadable else 1 if fails else 0)


def _text(found: FileFinding) -> list[str]:
    lines = finding_lines(found.finding, output.width(), f"{found.file}:{found.line}: ")
    details_start = next(number for number, line in enumerate(lines) if line.startswith(("  - ", "  fix: ")))
    return [*lines[:details_start], f"  {found.line} | {found.text}", *lines[details_start:], ""]


def _annotation(found: FileFinding) -> list[str]:
    """The finding as a GitHub Actions workflow command."""
    finding = found.finding
    message = "\n".join((finding.message, *finding.evidence, f"Fix: {finding.fix}"))
    file, text = _escaped(found.file, "%\r\n:,"), _escaped(message, "%\r\n")
    return [f"::{finding.severity} file={file},line={found.line},title={finding.code}::{text}"]


def _escaped(text: str, special: str) -> str:
    return text.translate({ord(character): f"%{ord(character):02X}" for character in special})
