"""Parses Slurm's generic resources (GRES), as requested by a job or listed by a node: `gpu:a100:2,lscratch:10G`."""

from __future__ import annotations

import re
from typing import NamedTuple

SHARES = ("shard", "mps")  # GRES names for a share of a GPU
_COUNT = re.compile(r"(\d{1,18})([kmgtp]?)", re.IGNORECASE | re.ASCII)


class Gres(NamedTuple):
    name: str
    type: str | None
    count: int | None  # type: ignore[assignment]  # None if it is not a number
    text: str


def parse_gres(text: str) -> list[Gres]:
    """A node's list includes sockets and indices in parentheses, which may contain commas."""
    items = re.sub(r"\([^()]*\)|:no_consume", "", text).split(",")
    return [_parse_item(item) for item in items if item not in ("", "none")]


def gpus_by_type(text: str) -> dict[str | None, int]:
    counts: dict[str | None, int] = {}
    for gres in parse_gres(text):
        if gres.name == "gpu" and gres.count:
            counts[gres.type] = counts.get(gres.type, 0) + gres.count
    return counts


def _parse_item(text: str) -> Gres:
    name, *rest = re.split("[:=]", re.sub(r"^gres[:/]", "", text))
    if rest and (count := _COUNT.fullmatch(rest[-1])) and len(rest) <= 2:
        scale = 1024 ** " kmgtp".index(count[2].lower() or " ")
        return Gres(name, rest[0] if len(rest) > 1 else None, int(count[1]) * scale, text)
    return Gres(name, rest[0] if rest else None, None if len(rest) > 1 or rest == [""] else 1, text)
