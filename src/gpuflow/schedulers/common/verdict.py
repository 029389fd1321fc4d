"""Whether a job will be scheduled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...check.cause import ERROR, Finding

FITS = "fits"
_MAX_LISTED = 6


class Group(NamedTuple):
    """Nodes that are equivalent for a job. Each group is one row of the summary table."""

    role: str
    model: str | None  # as named by the node label
    offers: dict[str, int]  # on each node
    verdict: str
    nodes: list[str]
    free_gpus: int  # summed over the nodes


class Verdict(NamedTuple):
    name: str
    findings: tuple[Finding, ...]
    groups: list[Group]
    fits_now: bool | None  # None if there is not enough information
    is_evaluated: bool = True  # False if a GPU request could not be evaluated

    @property
    def ok(self) -> bool:
        return all(finding.severity != ERROR for finding in self.findings)


def truncated(items: Sequence[str]) -> list[str]:
    if len(items) <= _MAX_LISTED:
        return list(items)
    return [*items[:_MAX_LISTED], f"and {len(items) - _MAX_LISTED} more"]
