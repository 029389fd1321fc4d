"""The torch and CUDA versions that each package needs, from the catalog or from the package's name and version."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ...catalog.packages import (
    BUILT_ON_TORCH,
    COMPILED_AT_RUN_TIME,
    ON_PYTORCH_INDEXES,
    PACKAGES,
    REQUIRE_TORCH,
    SOURCE_ONLY,
)
from ...catalog.records import PackageRow
from ...check.facts import COMPANIONS
from ...dependencies import pip
from ...dependencies.requirements import Line, wheel_name_and_version

# As in `cupy-cuda12x`, `jax[cuda13]`, `+pt24cu121` and `+cu12torch2.6`.
_CUDA = re.compile(r"(?:(?<![a-z])cu|(?<![a-z])cuda)(1\d)\d?(?!\d)")
_TORCH = re.compile(r"pt([12])(\d\d?)(?!\d)|torch(\d)\.(\d+)")
_ALWAYS_PLANNED = {
    *("torch", "jax", "jaxlib", "tensorflow", "tensorflow-cpu"),
    *(*COMPANIONS, *PACKAGES, *SOURCE_ONLY, *COMPILED_AT_RUN_TIME),
}


class Need(NamedTuple):
    line: Line
    rows: tuple[PackageRow, ...]  # the alternatives, newest first, with only the versions that the line allows
    fallbacks: tuple[PackageRow, ...] = ()  # what may also work if none of `rows` is available
    caveat: str = ""  # a warning, if the table does not cover this version
    has_feed: bool = False  # the rows include builds from an index other than PyPI

    @property
    def brings_torch(self) -> bool:
        return self.line.name != "triton" and any(row.torch for row in self.rows)

    def rows_for(self, torch: str | None, cuda: int | None) -> list[PackageRow]:
        """The rows that fit these versions. None means that torch or CUDA is not planned, and matches any row."""
        if self.line.name == "triton" and torch and torch.startswith("1."):  # torch requires it from 2.0 on
            return list(self.rows)
        return [
            row
            for row in self.rows
            if (cuda is None or row.cuda in (None, cuda)) and (torch is None or pip.allows(row.torch, torch))
        ]


def is_for_planner(line: Line) -> bool:
    return line.name in _ALWAYS_PLANNED or (need_of(line) is not None and not is_cuda_library(line))


def implies_torch(line: Line) -> bool:
    """Whether it requires torch and leaves the version open, as peft and `transformers[torch]` do."""
    return line.name in REQUIRE_TORCH or bool(re.search(r"[\[, ]torch *[\],]", line.head))


def is_cuda_library(line: Line) -> bool:
    """Whether it is one of NVIDIA's library wheels. Environments often contain leftover ones that nothing loads."""
    return line.name.startswith("nvidia-")


def local_version(line: Line) -> str:
    """The local version, such as `cu124`, of the line's pin or of the wheel that it names."""
    return (wheel_name_and_version(line.location)[1] if line.location else line.pinned or "").partition("+")[2]


@lru_cache(maxsize=4096)
def need_of(line: Line) -> Need | None:
    if line.name in ("torch", *COMPANIONS):
        return None
    local = local_version(line)
    cuda, torch = _CUDA.search(f"{local} {line.head.lower()}"), _TORCH.search(local)
    major = int(cuda[1]) if cuda else None
    if torch:
        return Need(line, (PackageRow("=={}.{}.*".format(*filter(None, torch.groups())), major, ""),))
    wheel = wheel_name_and_version(line.location)[1]
    is_known = line.name in PACKAGES and (wheel or not line.location)
    listed = _from_table(line, wheel or line.pinned) if is_known else None
    if listed and local:  # a different build from PyPI's
        return listed._replace(rows=tuple(row._replace(cuda=major) for row in listed.rows), fallbacks=())
    return listed or (Need(line, (PackageRow("", major, ""),)) if major else None)


def from_feed(need: Need, options: Sequence[str]) -> Need:
    """Add the builds on Microsoft's onnxruntime feeds, which have PyPI's version numbers but a different CUDA."""
    feed = re.search(r"/onnxruntime-cuda-(1\d)\b", " ".join(options))
    if not (feed and need.line.name == "onnxruntime-gpu" and not pip.allows(need.line.specifier, "9999")):
        return need
    rows = dict.fromkeys((*(row._replace(cuda=int(feed[1])) for row in need.rows), *need.rows))
    return need._replace(rows=tuple(rows), has_feed=True)


def _from_table(line: Line, pin: str | None) -> Need | None:
    table = PACKAGES[line.name]
    wanted = f"=={pin.partition('+')[0]}" if pin else line.specifier
    rows = tuple(
        row._replace(versions=" ".join(allowed))
        for row in reversed(table)
        if (allowed := [version for version in row.versions.split() if pip.allows(wanted, version)])
    )
    last, newest = table[-1], table[-1].versions.split()[-1]
    is_open = pip.allows(wanted, "9999")
    if line.name == "triton" and not (wanted and rows):  # the installer takes the one that torch requires
        return None
    if not rows:
        asked = re.search(r"\d+(\.\d+)*", wanted)
        if not is_open and not (asked and pip.version(asked[0]) > pip.version(newest)):
            caveat = f"`{line.text}` is not in gpuflow's table, so the torch and CUDA that it needs are unknown."
            return Need(line, (PackageRow("", None, ""),), caveat=caveat)
        caveat = f"`{line.text}` is newer than gpuflow's table, which ends at {newest}. "
        caveat += f"It is assumed to need CUDA {last.cuda} too. " if last.cuda else ""
        caveat += "The torch version that it needs is unknown." if line.name in BUILT_ON_TORCH else ""
        return Need(line, (PackageRow("", last.cuda, ""),), caveat=caveat.strip())
    fallbacks = [row._replace(cuda=None) for row in rows] if line.name in ON_PYTORCH_INDEXES else []
    if is_open and last.torch.startswith("=="):
        fallbacks.append(PackageRow(f">{last.torch[2:]}", last.cuda, ""))
    if line.name in BUILT_ON_TORCH and pip.allows(wanted, "0.0.0"):
        fallbacks.append(PackageRow(f"<{table[0].torch[2:].removesuffix('.*')}", table[0].cuda, ""))
    return Need(line, rows, tuple(fallbacks))
