"""Finds which signatures match a log, and where."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import BinaryIO, NamedTuple

from .causes import BY_CODE
from .chunks import Chunk, chunks
from .ending import Ending
from .library_failures import LibraryFailure, library_failures
from .phrases import Index, Pattern, normalize, patterns
from .redaction import masked, shown
from .signature import CERTAIN, GPUFLOW_REPORT, Reading, Signature
from .signatures import PLACES, SIGNATURES

_CONTEXT_BYTES, _MAX_QUOTED_BYTES = 100, 400  # how much of a long line is quoted: before the match, and in all
_SECRET_REACH = 4096  # bytes on each side of a match in which secrets are looked for
_READER_BYTES = 1200  # bytes for a signature's reader
_MAX_READINGS = 8  # give up on a signature after this many harmless matches, because locating each is slow
# A match this close to a chunk's end is left for the next chunk, which includes the text that follows it.
_LOOKAHEAD = 400  # letters and digits
_LOOKBEHIND = 60  # letters and digits
_SIGNATURES_CLEARED_BY = {
    phrase: [cleared for cleared in SIGNATURES if phrase in cleared.cleared_by]
    for signature in SIGNATURES
    for phrase in signature.cleared_by
}
_LIBRARY_SIGNATURES = [signature for signature in SIGNATURES if signature.libraries]
# The look-behind skips the source of gpuflow's pre-step script, which `kubectl describe` prints for healthy pods too.
_GPUFLOW_FINDING = re.compile(rb"error\[(?<![=\"]'gpuflow: error\[)([a-z-]{1,40})\]")


class Match(NamedTuple):
    weight: int
    codes: tuple[str, ...]
    line: int
    text: str
    fixes: Mapping[str, str] = {}
    blame: str = ""  # for the first code
    is_no_gpu: bool = False
    is_fallback: bool = False

    def identifies(self, code: str) -> bool:
        """Whether this match is certain, and `code` is its only cause."""
        return self.codes == (code,) and self.weight >= CERTAIN


class Scan(NamedTuple):
    matches: list[Match]  # the first match of each signature
    places: list[str]  # where the job seems to have run
    ending: Ending


@cache
def _compiled() -> tuple[Index, dict[Pattern, list[Signature | str]]]:
    """The index, and what each pattern means: a signature, or a marker phrase from `cleared_by` or `PLACES`."""
    meanings: dict[Pattern, list[Signature | str]] = {}
    markers = {*_SIGNATURES_CLEARED_BY, *PLACES.values()}
    pairs: list[tuple[str, Signature | str]] = [
        (phrase, signature) for signature in SIGNATURES for phrase in signature.phrases
    ]
    for phrase, meaning in (*pairs, *zip(markers, markers, strict=True)):
        for pattern in patterns(phrase):
            meanings.setdefault(pattern, []).append(meaning)
    return Index(meanings), meanings


def scan(stream: BinaryIO) -> Scan:
    index, meanings = _compiled()
    found: dict[Signature | str, Match] = {}
    reported: dict[str, Match] = {}
    readings = Counter[Signature | str]()
    beginning, last_two = b"", deque[Chunk](maxlen=2)
    for chunk in chunks(stream):
        beginning = beginning or chunk.text
        last_two.append(chunk)
        normalized = normalize(chunk.text)
        candidates = [(pattern, meaning) for pattern in index.candidates(normalized) for meaning in meanings[pattern]]
        cleared = _cleared(candidates, normalized)
        found = {meaning: match for meaning, match in found.items() if meaning not in cleared}
        failures = list(library_failures(normalized))
        occurrences = [
            *((pattern.spans(normalized, cleared.get(meaning, 0)), meaning) for pattern, meaning in candidates),
            *(
                (_library_spans(signature, failures, cleared.get(signature, 0)), signature)
                for signature in _LIBRARY_SIGNATURES
            ),
        ]
        spans = [
            (span, meaning)
            for meaning_spans, meaning in occurrences
            if meaning not in found
            for span in _first_spans(meaning_spans, meaning, normalized, chunk.is_last)
        ]
        for (start, end), meaning in sorted(spans, key=lambda pair: pair[0]):
            if meaning not in found:
                match = _match(
                    meaning, chunk, _original_offset(chunk.text, start + 1) - 1, _original_offset(chunk.text, end)
                )
                readings[meaning] += 1
                if match.codes or isinstance(meaning, str) or readings[meaning] >= _MAX_READINGS:
                    found[meaning] = match
        for code, span in _gpuflow_findings(chunk.text):
            if code not in reported:
                line, text = _located(chunk, *span)
                reported[code] = Match(weight=GPUFLOW_REPORT, codes=(code,), line=line, text=text)
    matches = [match for match in found.values() if match.codes]
    places = [place for place, phrase in PLACES.items() if phrase in found]
    return Scan([*reported.values(), *matches], places, Ending(beginning, tuple(last_two)))


def has_phrase(line: str) -> bool:
    """Whether the line contains a known phrase, even where its signature considers it harmless."""
    normalized = normalize(line.encode())
    phrases = _compiled()[0].candidates(normalized)
    return any(any(pattern.spans(normalized)) for pattern in phrases) or any(library_failures(normalized))


def _library_spans(signature: Signature, failures: list[LibraryFailure], start: int) -> Iterator[tuple[int, int]]:
    return (span for span, library, kind in failures if (library, kind) in signature.libraries and span[0] >= start)


def _cleared(candidates: list[tuple[Pattern, Signature | str]], normalized: bytes) -> dict[Signature | str, int]:
    """The signatures whose `cleared_by` phrase is in this chunk, each with the offset of its last occurrence."""
    cleared: dict[Signature | str, int] = {}
    for pattern, phrase in candidates:
        if (
            isinstance(phrase, str)
            and phrase in _SIGNATURES_CLEARED_BY
            and (start := normalized.rfind(pattern.literals[0])) >= 0
        ):
            cleared |= {
                signature: max(start, cleared.get(signature, 0)) for signature in _SIGNATURES_CLEARED_BY[phrase]
            }
    return cleared


def _is_harmless(signature: Signature, normalized: bytes, start: int, end: int) -> bool:
    return normalized.startswith(_normalized(*signature.not_followed_by), end) or any(
        word in normalized[max(0, start - _LOOKBEHIND) : start] for word in _normalized(*signature.not_soon_after)
    )


def _first_spans(
    spans: Iterable[tuple[int, int]], meaning: Signature | str, normalized: bytes, is_last: bool
) -> list[tuple[int, int]]:
    if isinstance(meaning, str):
        return list(islice(spans, 1))
    relevant = (span for span in spans if not _is_harmless(meaning, normalized, *span))
    looks_ahead = meaning.not_followed_by or meaning.reader or meaning.captures
    limit = len(normalized) - (_LOOKAHEAD if looks_ahead and not is_last else 0)
    return [span for span in islice(relevant, _MAX_READINGS if meaning.reader else 1) if span[1] <= limit]


@cache
def _normalized(*phrases: str) -> tuple[bytes, ...]:
    return tuple(pattern.literals[0] for phrase in phrases for pattern in patterns(phrase))


def _gpuflow_findings(text: bytes) -> Iterator[tuple[str, tuple[int, int]]]:
    return ((code, match.span()) for match in _GPUFLOW_FINDING.finditer(text) if (code := match[1].decode()) in BY_CODE)


def _original_offset(text: bytes, count: int) -> int:
    """The length of the shortest prefix of the text that has `count` letters and digits."""
    return bisect_left(range(len(text)), count, key=lambda length: len(normalize(text[:length])))


def _match(meaning: Signature | str, chunk: Chunk, start: int, end: int) -> Match:
    if isinstance(meaning, str):
        return Match(weight=0, codes=(), line=0, text="")
    unspaced = re.sub(rb"[^!-{]", b"", chunk.text[max(0, start - meaning.reads_back) : start + _READER_BYTES]).decode()
    read = meaning.reader and meaning.reader(unspaced)
    if not isinstance(read, Reading):
        read = Reading(read)
    codes = meaning.codes if read.codes is None else read.codes
    fixes = {meaning.codes[0]: _format_fix(meaning, unspaced)}
    if codes and read.fix:
        fixes[codes[0]] = read.fix
    line, text = _located(chunk, start, end)
    return Match(
        weight=meaning.weight,
        codes=codes,
        line=line,
        text=text,
        fixes={**fixes, **read.fixes},
        blame=meaning.blame,
        is_no_gpu=meaning.is_no_gpu,
        is_fallback=meaning.is_fallback,
    )


def _format_fix(signature: Signature, unspaced: str) -> str:
    if not signature.captures:
        return signature.fix
    captured = re.search(signature.captures, unspaced)
    return signature.fix.format(fix="{fix}", **captured.groupdict()) if captured else ""


def _located(chunk: Chunk, start: int, end: int) -> tuple[int, str]:
    """The line's number, and its text around the match."""
    # Mask before truncating, because the cut may fall between a secret and its name.
    offset = max(0, start - _SECRET_REACH)
    nearby = masked(chunk.text[offset : end + _SECRET_REACH])
    before = re.split(rb"[\r\n]", nearby[: start - offset][-_CONTEXT_BYTES:])[-1]
    after = re.split(rb"[\r\n]", nearby[end - offset :][:_MAX_QUOTED_BYTES])[0]
    whole = before + nearby[start - offset : end - offset] + after
    text = " ".join(shown(whole[:_MAX_QUOTED_BYTES]).split())
    line = chunk.first_line + chunk.text.count(b"\n", 0, start)
    prefix = "..." if len(before) == _CONTEXT_BYTES else ""
    suffix = "..." if len(whole) > _MAX_QUOTED_BYTES else ""
    return line, prefix + text + suffix
