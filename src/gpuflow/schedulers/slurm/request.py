"""The resources that a batch script requests on each node."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .sbatch import Option

_MIB = {"k": 1 / 1024, "": 1, "m": 1, "g": 1024, "t": 1024**2}


class Request(NamedTuple):
    """A field is 0 or empty if the script does not specify it, or uses a syntax that is not parsed here."""

    nodes: int
    gpus: Mapping[str | None, int]  # on each node, by type
    tasks: int  # on each node
    cpus: int
    memory_mib: int
    partitions: Sequence[str]
    constraint: str
    total_gpus: int  # the value of `--gpus`, which covers all nodes


def read_request(options: Mapping[str, Option]) -> Request:
    def text(name: str) -> str:
        return options[name].value if name in options else ""

    def number(name: str) -> int:
        match = re.fullmatch(r"(\d{1,9})(-\d+)?", text(name))
        return int(match[1]) if match else 0

    def mib(name: str) -> int:
        match = re.fullmatch(r"(\d{1,9})([kmgt]?)b?", text(name).lower())
        return math.ceil(int(match[1]) * _MIB[match[2]]) if match else 0

    nodes = number("nodes")
    tasks = number("ntasks-per-node") or (math.ceil(number("ntasks") / nodes) if nodes else 0)
    # `--gpus` is a total for the job. Without `--nodes`, Slurm allocates as many nodes as it needs.
    scales = {"gres": 1, "gpus-per-node": 1, "gpus-per-task": tasks, "gpus": 1 / nodes if nodes else 0}
    gpus: dict[str | None, int] = {}
    for name in (name for name in scales if name in options):
        for gres in options[name].gpus():
            if gres.name == "gpu" and gres.count:
                gpus[gres.type] = max(gpus.get(gres.type, 1), math.ceil(gres.count * scales[name]))
    count = sum(gpus.values())
    cpus = max(tasks, 1) * number("cpus-per-task") or count * number("cpus-per-gpu")
    memory = mib("mem") or mib("mem-per-cpu") * max(cpus, tasks, 1) or mib("mem-per-gpu") * count
    return Request(
        nodes=nodes,
        gpus=gpus,
        tasks=tasks,
        cpus=cpus,
        memory_mib=memory,
        partitions=list(filter(None, text("partition").split(","))),
        constraint=text("constraint"),
        total_gpus=sum(gres.count or 0 for gres in options["gpus"].gpus()) if "gpus" in options else 0,
    )


def has_features(features: Sequence[str], constraint: str) -> bool:
    """Whether a node's features satisfy a constraint. Slurm evaluates `&` and `|` from left to right.

    A constraint with counts or square brackets applies to the job's nodes as a group, so it is assumed to be satisfied.
    """
    if not constraint or re.search(r"[\[*]", constraint):
        return True

    def evaluate(flat: str) -> bool:
        result = False
        for operator, name in re.findall(r"([|&,]?)([^|&,]+)", flat):
            present = name in (*features, "\1")
            result = (result and present) if operator in ("&", ",") else (result or present)
        return result

    return evaluate(re.sub(r"\(([^()]*)\)", lambda group: "\1" if evaluate(group[1]) else "\0", constraint))


def minutes(time: str) -> float | None:
    """Parse a time limit: `30`, `30:00`, `4:00:00`, `2-12`, `2-12:30` or `2-12:30:00`. 0 means no limit."""
    if time.lower() in ("infinite", "unlimited", "-1"):
        return math.inf
    match = re.fullmatch(r"(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})", time)
    if not match:
        return None
    parts = [int(part) for part in match[2].split(":")]
    units = (60, 1, 1 / 60) if match[1] or len(parts) == 3 else (1, 1 / 60)
    total = int(match[1] or 0) * 1440 + sum(part * unit for part, unit in zip(parts, units, strict=False))
    return math.ceil(total) or math.inf
