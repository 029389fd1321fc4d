"""Reads the last lines of a log to find how the run ended, and which line most likely explains why."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from .chunks import Chunk
from .redaction import masked, shown

_MAX_LINES, _LINE_BYTES, _MAX_QUOTED_BYTES = 300, 4096, 400
_CLOSING_LINES = 3

_GPU_WORDS = re.compile(r"(?i)cuda|gpu|nvidia|nvml|nccl|cudnn|cublas|rocm|\bhip|xla|triton|tensorrt|\bsm_\d")
_EXCEPTION = re.compile(r"(\wError|Exception)\b(:|$)")
_FATAL = re.compile(r"\bCUDA error:|error while loading shared libraries")
_FAILURE = re.compile(r"(?i)\b(error|exception|fatal|panic|abort(ed|ing)?|exiting|fail(s|ed|ure)?|NCCL WARN)\b")
_BELOW_ERROR_LEVEL = re.compile(r"(?i:\b(info|debug|warning)\b|\wWarning:|\bno errors?\b)|(^|: )[IW]\d* ")
# A launcher's summary of its children's failures, and the advice that torch prints after every CUDA error.
_SECONDARY_ERROR = re.compile(
    r"ChildFailedError|ProcessExitedException|CalledProcessError|distributed[./]elastic|errors might be asynchronously"
    r"|Engine core initialization failed|error_file|exited with exit code|^\s*raise |^\s*File \""
    r"|(command|process) (failed|exited) with (return|exit) (code|status)",
    re.IGNORECASE,
)
_SUCCESS = re.compile(
    r"(?i)\b(done|finished|completed?|succeeded|passed)\b|\bsuccess(fully)?\W*$|exit(ed with)? ?(code|status)\W{0,3}0\b"
    r"|\bepoch:? (\d+)/\5\b|\b(\d+)/\6 \[=+\]"
)
_NO_SUCCESS = re.compile(r"(?i)\b(not|never)\b|n't\b|(exit(ed with)?|return) ?(code|status)\W{0,3}[1-9]")
_CONTINUES = re.compile(r"(?i)\b(skipp(ed|ing)|using|used|fall(ing|s)? back)\b")
_CPU_REQUESTED = re.compile(
    rb"(?i)--(device|accelerator)[ =]cpu\b|--(cpu|no[-_]cuda|no[-_]gpu)(?![\w-])"
    rb"|(use_gpu|use_cuda)\W{1,3}false|JAX_PLATFORMS=cpu"
)


class Line(NamedTuple):
    number: int
    text: str
    source: bytes = b""  # masking is slow, so it is done only for a line that is quoted

    def redacted(self) -> Line:
        return Line(self.number, _display_text(masked(self.source)))

    @property
    def is_success(self) -> bool:
        return bool(_SUCCESS.search(self.text)) and not _NO_SUCCESS.search(self.text)

    @property
    def is_exception(self) -> bool:
        return bool(_EXCEPTION.search(self.text))

    @property
    def is_about_gpus(self) -> bool:
        return bool(_GPU_WORDS.search(self.text))

    @property
    def is_failure(self) -> bool:
        return self.is_exception or bool(_FAILURE.search(self.text) and not _BELOW_ERROR_LEVEL.search(self.text))


def is_fatal(text: str) -> bool:
    return bool(_EXCEPTION.search(text) or _FATAL.search(text))


def _display_text(text: bytes) -> str:
    return " ".join(shown(text[:_MAX_QUOTED_BYTES]).split())


class Ending:
    def __init__(self, start: bytes, last_chunks: Sequence[Chunk]) -> None:
        self._start, self._last_chunks = start, last_chunks

    @cached_property
    def lines(self) -> list[Line]:
        by_number: dict[int, bytes] = {}
        for chunk in self._last_chunks:  # skip the partial first line, which may have a secret without its name
            by_number.update(enumerate(chunk.text.split(b"\n")[1:], chunk.first_line + 1))
        numbered = list(by_number.items())[-_MAX_LINES:]
        parts = (
            (number, part) for number, line in numbered for part in line.split(b"\r")[-_MAX_LINES:] if part.strip()
        )
        return [Line(number, _display_text(part), part[:_LINE_BYTES]) for number, part in list(parts)[-_MAX_LINES:]]

    @cached_property
    def failures(self) -> list[Line]:
        return [line for line in self.lines if line.is_failure and not _SECONDARY_ERROR.search(line.text)]

    @property
    def suspects(self) -> list[Line]:
        """The failure lines, plus the last line unless it looks harmless: many programs just print why and exit."""
        last = [
            line
            for line in self.lines[-1:]
            if not (line.is_success or _BELOW_ERROR_LEVEL.search(line.text) or _CONTINUES.search(line.text))
        ]
        return sorted({*self.failures, *last})

    def likeliest(self) -> Line | None:
        """The best failure line to quote: prefer exceptions, then lines that mention the GPU, then later lines."""
        ranked = [(line.is_exception, line.is_about_gpus, line) for line in self.failures]
        return max(ranked)[2].redacted() if ranked else None

    def continued_without_gpu(self, since: int, needs_gpu: bool) -> bool:
        """Whether the run continued after line `since`: it finished, failed for another reason, or needed no GPU."""
        later = [line for line in self.failures if line.number > since]
        exceptions = [line for line in later if line.is_exception]
        if exceptions:
            return not any(line.is_about_gpus or self._is_raised_by_gpu_code(line) for line in exceptions)
        closing = [line for line in self.lines[-_CLOSING_LINES:] if line.number > since]
        has_finished = any(line.is_success for line in closing) and set(closing).isdisjoint(later)
        return has_finished or not needs_gpu or bool(_CPU_REQUESTED.search(self._start))

    def _is_raised_by_gpu_code(self, exception: Line) -> bool:
        """Whether the traceback's last source line mentions the GPU, as in `gpus[0]`. Carets may follow that line."""
        before = (line for line in self.lines if 0 < exception.number - line.number <= 2)
        return any(line.is_about_gpus and line.source.startswith(b"    ") for line in before)
