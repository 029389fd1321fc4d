"""A report as one self-contained HTML page, for Flyte's Decks and `--html`."""

from __future__ import annotations

import html
import json
from typing import TYPE_CHECKING

from . import chart, text
from .cause import Finding
from .usage import duration

if TYPE_CHECKING:
    from .report import Report

# Every selector is scoped, because a Deck embeds this page in another page.
_STYLE = """
.gpuflow { --text: #1f2328; --page: #fff; --faint: #59636e; --rule: #d1d9e0; --code: #0000000f; --warning: #fff8e5;
           --error: #fff1f0; --memory: #9ecbff; --load: #bc4c00 }
@media (prefers-color-scheme: dark) {
  .gpuflow { --text: #e6edf3; --page: #0d1117; --faint: #9198a1; --rule: #3d444d; --code: #ffffff1f; --warning: #272115;
             --error: #2d1517; --memory: #1f4f8f; --load: #ffa657 }
}
.gpuflow { font: 15px/1.5 system-ui, sans-serif; color: var(--text); background: var(--page); max-width: 56rem;
           margin: 0 auto; padding: 1rem; overflow-wrap: anywhere; text-align: left }
.gpuflow h1 { font-size: 1.25rem; margin: 0 0 1rem; color: inherit }
.gpuflow h2 { font-size: 1rem; margin: 0; color: inherit }
.gpuflow section { border-left: 4px solid #bf8700; background: var(--warning); padding: .75rem 1rem; margin: 1rem 0 }
.gpuflow section.error { border-color: #cf222e; background: var(--error) }
.gpuflow p, .gpuflow ul { margin: .5rem 0 }
.gpuflow code, .gpuflow pre, .gpuflow li { font: 13px/1.5 ui-monospace, monospace }
.gpuflow code { background: var(--code); padding: 0 .25em; border-radius: 3px }
.gpuflow pre { white-space: pre-wrap }
.gpuflow .charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(19rem, 1fr)); gap: .75rem 2rem;
                   margin-bottom: 1rem }
.gpuflow figure, .gpuflow .legend { margin: 0; font-size: 13px }
.gpuflow .legend { margin: .5rem 0 }
.gpuflow .legend i { display: inline-block; width: 1.2em; margin: 0 .4em; vertical-align: middle }
.gpuflow i.memory { height: .8em; background: var(--memory) }
.gpuflow i.load { height: 2px; background: var(--load) }
.gpuflow .plot { display: grid; grid-template-columns: auto 1fr; gap: 0 .4em; margin-top: .25rem }
.gpuflow .axis { display: flex; flex-direction: column; justify-content: space-between; text-align: right;
                 font-size: 11px; color: var(--faint) }
.gpuflow .axis.time { flex-direction: row; grid-column: 2 }
.gpuflow svg { width: 100%; height: 72px; overflow: visible; outline: 1px solid var(--rule) }
.gpuflow svg .memory { fill: var(--memory) }
.gpuflow svg .load { fill: none; stroke: var(--load); stroke-width: 1.5; vector-effect: non-scaling-stroke }
"""


def render(report: Report) -> str:
    parts = []
    if report.likely_causes:
        parts += [f"<h1>{_prose(text.exception_headline(report))}</h1>", *map(_section, report.likely_causes)]
    parts += [f"<h1>{_prose(text.headline(report))}</h1>", *map(_section, report.findings)]
    if text.outcome(report):
        parts.append(f"<p>{_prose(text.outcome(report))}</p>")
    if report.usage:
        note = f"<p>Note: {_prose(report.usage.note)}.</p>" if report.usage.note else ""
        parts += [f"<h2>Usage over {duration(report.usage.seconds)}</h2>", note, chart.render(report.usage)]
    for title, record in (("Expected", report.expectation), ("Facts", report.facts)):
        data = html.escape(json.dumps(record.to_dict(), indent=2))
        parts.append(f"<details><summary>{title}</summary><pre>{data}</pre></details>")
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8"><title>GPU check</title>'
        '<meta name="color-scheme" content="light dark">'
        f'<style>{_STYLE}</style></head><body><div class="gpuflow">{"".join(parts)}</div></body></html>'
    )


def _section(finding: Finding) -> str:
    evidence = "".join(f"<li>{_prose(line)}</li>" for line in finding.evidence)
    return (
        f'<section class="{html.escape(finding.severity)}">'
        f"<h2>{_prose(finding.severity)}: {_prose(finding.code)}</h2><p>{_prose(finding.message)}</p>"
        f"<ul>{evidence}</ul><p><strong>Fix:</strong> {_prose(finding.fix)}</p></section>"
    )


def _prose(line: str) -> str:
    """Escape text, and format anything between backticks as code."""
    pieces = html.escape(text.printable(line)).split("`")
    return "".join(f"<code>{piece}</code>" if index % 2 else piece for index, piece in enumerate(pieces))
