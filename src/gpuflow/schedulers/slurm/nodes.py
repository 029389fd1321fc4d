"""Reads a cluster's nodes from `sinfo --Format`. The JSON output needs plug-ins and changes between releases."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from ...errors import ClusterError
from .client import Slurm
from .gres import gpus_by_type

_FIELDS = ("NodeList", "Partition", "Gres", "GresUsed", "Features", "StateLong", "Time", "CPUs", "Memory", "Available")
_UNAVAILABLE = re.compile(r"drain|down|fail|maint|inval|unknown|future|\*")


class Partition(NamedTuple):
    name: str
    is_default: bool
    time_limit: str
    state: str


class Node(NamedTuple):
    name: str
    partitions: list[Partition]
    gpus: Mapping[str | None, int]  # by type
    used: Mapping[str | None, int]
    features: tuple[str, ...]
    state: str
    cpus: int
    memory_mib: int

    @property
    def is_up(self) -> bool:
        return not _UNAVAILABLE.search(self.state)


def read_nodes(slurm: Slurm, *options: str) -> list[Node]:
    columns = ",".join(f"{name}:|" for name in _FIELDS)  # a suffix without a width prevents truncation
    return parse_nodes(slurm.read("sinfo", "--noheader", "--Node", f"--Format={columns}", *options))


def parse_nodes(listing: str) -> list[Node]:
    """A node has a row for each of its partitions."""
    nodes: dict[str, Node] = {}
    by_type = lru_cache(maxsize=None)(gpus_by_type)
    rows = [[cell.strip() for cell in line.split("|")] for line in listing.splitlines()]
    for name, partition, gres, used, features, state, time, cpus, memory, available, _ in (
        row for row in rows if len(row) == len(_FIELDS) + 1 and row[0]
    ):
        if name not in nodes:
            listed = () if features == "(null)" else tuple(features.split(","))
            nodes[name] = Node(
                name=name,
                partitions=[],
                gpus=by_type(gres),
                used=by_type(used),
                features=listed,
                state=state,
                cpus=_number(cpus),
                memory_mib=_number(memory),
            )
        nodes[name].partitions.append(
            Partition(name=partition.rstrip("*"), is_default=partition.endswith("*"), time_limit=time, state=available)
        )
    if listing.strip() and not nodes:
        raise ClusterError(f"`sinfo` did not print a list of nodes. Its output was: {listing.strip()[:200]}")
    return list(nodes.values())


def _number(text: str) -> int:
    return int(re.sub(r"\D.*", "", text) or 0)
