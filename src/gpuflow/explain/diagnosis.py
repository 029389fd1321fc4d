"""Ranks the causes that a log's lines point to."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Collection
from typing import Any, BinaryIO, NamedTuple

from ..check.cause import Fault, Finding
from .causes import BY_CODE
from .causes.slurm import worded_for_slurm
from .ending import Ending, Line, is_fatal
from .generic_patterns import find_generic_pattern
from .scan import Match, has_phrase, scan
from .signature import CERTAIN, GPUFLOW_REPORT, LIKELY, POSSIBLE, SUPPORTING, SYMPTOM

_DECAY = 0.7  # each of a signature's causes gets this fraction of the previous one's weight
_MAX_LINES = 3


class RankedCause(NamedTuple):
    finding: Finding
    line: int | None  # the line number of the strongest evidence; None if that is not from a log
    text: str
    how_to_confirm: str = ""  # empty if the text can have no other cause

    def to_dict(self) -> dict[str, Any]:
        return {**self.finding.to_dict(), "line": self.line, "tell_apart": self.how_to_confirm}


class Diagnosis(NamedTuple):
    causes: list[RankedCause]  # the likeliest first
    likeliest_line: Line | None  # set only if no cause was found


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
    """Rank the likely causes. The weights of lines that point to the same cause add up.

    A cause in `ruled_out` is kept only if a line identifies it for certain. Pass `needs_gpu=False` for a job that
    succeeded or requested no GPU. A missing GPU is then reported only if there is an exception about the GPU.
    """
    matches, places, ending = scan(stream)
    matches = _relevant_matches(matches, ending, needs_gpu)
    if all(match.weight == SUPPORTING for match in matches):
        matches = _relevant_matches([*matches, *_generic_matches(ending)], ending, needs_gpu)
    candidates = {
        code
        for match in matches
        for code in match.codes
        if match.weight != SUPPORTING and (code not in ruled_out or match.identifies(code))
    }
    support: dict[str, list[tuple[float, Match]]] = defaultdict(list)
    for match in sorted(matches, key=lambda match: match.line):
        for rank, code in enumerate(match.codes):
            if code in candidates:
                support[code].append((match.weight * _DECAY**rank, match))
    ranked = sorted(support, key=lambda code: -sum(score for score, _ in support[code]))
    causes = [_ranked_cause(code, support[code], [*places, *filter(None, [place])], numbered) for code in ranked]
    return Diagnosis(causes, None if causes else ending.likeliest())


def _relevant_matches(matches: list[Match], ending: Ending, needs_gpu: bool) -> list[Match]:
    """Drop or downgrade the matches that other lines of the log make irrelevant."""
    if reported := {match.codes[0] for match in matches if match.weight == GPUFLOW_REPORT}:
        return [
            match
            for match in matches
            if match.weight == GPUFLOW_REPORT or (match.weight == CERTAIN and reported.isdisjoint(match.codes))
        ]
    no_gpu = [match for match in matches if match.is_no_gpu]
    has_crashed = any(is_fatal(match.text) for match in no_gpu)
    if no_gpu and not has_crashed and ending.continued_without_gpu(max(match.line for match in no_gpu), needs_gpu):
        matches = [match for match in matches if not match.is_no_gpu]
    if any(match.weight >= CERTAIN for match in matches):
        matches = [match for match in matches if match.weight != SYMPTOM]
    first = min((match.line for match in matches if match.weight >= LIKELY), default=0)
    return [
        match._replace(weight=SUPPORTING) if match.is_fallback and match.line > first > 0 else match
        for match in matches
    ]


def _generic_matches(ending: Ending) -> list[Match]:
    for line in reversed(ending.suspects):
        generic = find_generic_pattern(line.text)
        if generic and (line.is_failure or not generic.is_no_gpu) and not has_phrase(line.text):
            codes, text = tuple(generic.codes.split()), line.redacted().text
            return [
                Match(
                    weight=POSSIBLE,
                    codes=codes,
                    line=line.number,
                    text=text,
                    fixes={codes[0]: generic.fix},
                    is_no_gpu=generic.is_no_gpu,
                )
            ]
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
    is_certain = any(match.identifies(code) for match in matches)
    finding = cause.finding(Fault(cause.summary, evidence, blame=best.blame if code == best.codes[0] else None), places)
    # A line that identifies the cause for certain decides the fix, even if a vaguer line has a specific fix.
    deciding = [match for match in matches if match.identifies(code)] if is_certain else matches
    fix = next(filter(None, (match.fixes.get(code) for match in deciding)), "{fix}").replace("{fix}", finding.fix)
    line = best.line if numbered else None
    return RankedCause(
        finding=finding._replace(fix=fix),
        line=line,
        text=best.text,
        how_to_confirm="" if is_certain else cause.how_to_confirm,
    )
