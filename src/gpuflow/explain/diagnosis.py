"""Ranking the causes that a log's lines point to."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Collection
from typing import Any, BinaryIO, NamedTuple

from ..check.cause import Fault, Finding
from .causes import BY_CODE
from .causes.slurm import worded_for_slurm
from .ending import Ending, Line, is_fatal
from .general_shapes import shape_of
from .scan import Match, has_phrase, scan
from .signature import CERTAIN, LIKELY, OWN_REPORT, POSSIBLE, SUPPORTING, SYMPTOM

_DECAY = 0.7  # from each of a signature's causes to the next
_MAX_LINES = 3


class RankedCause(NamedTuple):
    finding: Finding
    line: int | None  # of the text that speaks most for it; None if that is no log's
    text: str
    how_to_confirm: str = ""  # empty if the text has no other cause

    def to_dict(self) -> dict[str, Any]:
        return {**self.finding.to_dict(), "line": self.line, "tell_apart": self.how_to_confirm}


class Diagnosis(NamedTuple):
    causes: list[RankedCause]  # the likeliest first
    likeliest_line: Line | None  # where there is no cause


def explain_text(text: str) -> list[RankedCause]:
    return explain(io.BytesIO(text.encode(errors="replace")))


def explain(stream: BinaryIO, place: str | None = None, numbered: bool = True) -> list[RankedCause]:
    return diagnose(stream, place, numbered).causes


def diagnose(
    stream: BinaryIO,
    place: str | None = None,
    numbered: bool = True,
    ruled_out: Collection[str] = (),
    needs_gpu: bool = True,
) -> Diagnosis:
    """Several lines that point to one cause add up.

    A cause that is `ruled_out` stays only if a line names it for certain. `needs_gpu` is false for a job that has
    succeeded or has asked for none, so that only an exception about the GPU can say that it lacked one.
    """
    matches, places, ending = scan(stream)
    matches = _telling(matches, ending, needs_gpu)
    if all(match.weight == SUPPORTING for match in matches):
        matches = _telling([*matches, *_by_general_shape(ending)], ending, needs_gpu)
    shown = {
        code
        for match in matches
        for code in match.codes
        if match.weight != SUPPORTING and (code not in ruled_out or match.names(code))
    }
    support: dict[str, list[tuple[float, Match]]] = defaultdict(list)
    for match in sorted(matches, key=lambda match: match.line):
        for rank, code in enumerate(match.codes):
            if code in shown:
                support[code].append((match.weight * _DECAY**rank, match))
    ranked = sorted(support, key=lambda code: -sum(score for score, _ in support[code]))
    causes = [_ranked_cause(code, support[code], [*places, *filter(None, [place])], numbered) for code in ranked]
    return Diagnosis(causes, None if causes else ending.likeliest())


def _telling(matches: list[Match], ending: Ending, needs_gpu: bool) -> list[Match]:
    """Without those that other lines of the log make meaningless."""
    if own := {match.codes[0] for match in matches if match.weight == OWN_REPORT}:
        return [
            each
            for each in matches
            if each.weight == OWN_REPORT or (each.weight == CERTAIN and own.isdisjoint(each.codes))
        ]
    no_gpu = [each for each in matches if each.is_no_gpu]
    has_crashed = any(is_fatal(each.text) for each in no_gpu)
    if no_gpu and not has_crashed and ending.did_without_gpu(max(each.line for each in no_gpu), needs_gpu):
        matches = [each for each in matches if not each.is_no_gpu]
    if any(match.weight >= CERTAIN for match in matches):
        matches = [match for match in matches if match.weight != SYMPTOM]
    first = min((each.line for each in matches if each.weight >= LIKELY), default=0)
    return [
        each._replace(weight=SUPPORTING) if each.is_fallback and each.line > first > 0 else each for each in matches
    ]


def _by_general_shape(ending: Ending) -> list[Match]:
    for line in reversed(ending.suspects):
        shape = shape_of(line.text)
        if shape and (line.is_failure or not shape.is_no_gpu) and not has_phrase(line.text):
            codes, text = tuple(shape.codes.split()), line.redacted().text
            return [Match(POSSIBLE, codes, line.number, text, {codes[0]: shape.fix}, is_no_gpu=shape.is_no_gpu)]
    return []


def _ranked_cause(code: str, support: list[tuple[float, Match]], places: list[str], numbered: bool) -> RankedCause:
    matches = [match for _, match in sorted(support, key=lambda pair: (pair[1].weight == SUPPORTING, -pair[0]))]
    lines: dict[int, str] = {}
    for match in matches:
        lines.setdefault(match.line, f"line {match.line}: {match.text}" if numbered else match.text)
    evidence = list(lines.values())[:_MAX_LINES]
    cause, best = BY_CODE[code], matches[0]
    if "slurm" in places and "kubernetes" not in places:
        cause = worded_for_slurm(cause)
    is_named = any(match.names(code) for match in matches)
    finding = cause.finding(Fault(cause.summary, evidence, blame=best.blame if code == best.codes[0] else None), places)
    # A line that names the cause has the say, also where a vaguer one has a fix of its own.
    deciding = [match for match in matches if match.names(code)] if is_named else matches
    fix = next(filter(None, (match.fixes.get(code) for match in deciding)), "{fix}").replace("{fix}", finding.fix)
    line = best.line if numbered else None
    return RankedCause(finding._replace(fix=fix), line, best.text, "" if is_named else cause.how_to_confirm)
