"""The `Signature` class, which links log messages to causes, and the syntax of its phrases.

A *phrase* is a message as its program prints it. Only letters and digits are compared, ignoring case, so quotes,
spaces and line wraps do not matter. `{a|b}` matches either alternative. There are three wildcards: `#` for a number,
`*` for a name, and `...` for up to a sentence or two. Phrases are not regular expressions, so matching never
backtracks.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

# Weights in the ranking, by how strong the evidence is.
GPUFLOW_REPORT = 200  # a finding that gpuflow printed, which is trusted as is
CERTAIN = 100  # the message identifies a fault
LIKELY = 40  # the message has a few common causes
POSSIBLE = 25  # the message is irrelevant about half the time
SYMPTOM = 10  # many faults lead to the message, so it is dropped if there is a CERTAIN match
SUPPORTING = 30  # the message is in healthy logs too, so it only adds weight to a cause found on another line


class Reading(NamedTuple):
    """What a reader concluded from the values in a message."""

    codes: tuple[str, ...] | None = None  # None keeps the signature's codes
    fixes: Mapping[str, str] = {}  # by code; replaces the cause's general fix
    fix: str = ""  # replaces the general fix of the first code


Reader = Callable[[str], Reading | tuple[str, ...] | None]


@dataclass(frozen=True, eq=False)
class Signature:
    weight: int
    codes: tuple[str, ...]  # the likeliest first
    phrases: tuple[str, ...]
    libraries: frozenset[tuple[str, str]] = frozenset()  # (library, kind) pairs from `library_failures` to match too
    not_followed_by: Sequence[str] = ()  # a match is ignored if one of these phrases directly follows it
    not_soon_after: Sequence[str] = ()  # a match is ignored if one of these phrases comes shortly before it
    cleared_by: Sequence[str] = ()  # a match is ignored if one of these phrases comes anywhere later in the log
    # Parses the text from the match onwards, and returns more specific codes or fixes, or no codes if it is harmless.
    reader: Reader | None = None
    reads_back: int = 0  # how many bytes before the match are also passed to `reader` and `captures`
    # Replaces the general fix of the first code. `{fix}` expands to that fix, worded for the job's platform.
    fix: str = ""
    # A regex for the text with spaces removed. `fix` can refer to its named groups, and is used only if it matches.
    captures: str = ""
    blame: str = ""  # for the first code
    is_no_gpu: bool = False  # a "no GPU" message, which many programs print before continuing on the CPU
    is_fallback: bool = False  # a fallback notice, which adds nothing if the real error was printed before it


def signature(weight: int, codes: str, *phrases: str, **options: Any) -> Signature:
    return Signature(weight, tuple(codes.split()), phrases, **options)
