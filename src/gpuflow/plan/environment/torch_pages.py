"""Decides which projects come from PyTorch's index.

As an extra index it would be searched for every package, and uv would then use its outdated copies of common ones. The
installer therefore gets a `--find-links` page for each project that must come from there, and resolves the rest as
usual.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ...catalog import builds
from ...catalog.torch_index import (
    PROJECTS,
    PYTORCH_INDEX,
    REQUIRED_BY,
    ROCM_SDK,
    ROCM_SDK_SINCE,
    TRITON,
    TRITON_RENAMED,
)
from ...check.compatibility import numbers
from ...check.facts import COMPANIONS
from ...dependencies.requirements import Line
from .needs import local_version


def projects_from(index_url: str, lines: Sequence[Line], arch: str) -> list[str]:
    """The projects that may be needed from this index. The list is minimal, because uv fails on a missing page."""
    named = [line for line in lines if line.head and not line.location]
    torch = next((line for line in named if line.name == "torch" and is_build_from(index_url, line)), None)
    projects = [line.name for line in named if is_build_from(index_url, line) or (torch and line.name in COMPANIONS)]
    if torch:
        projects += _required_companions(index_url, torch, {line.name for line in lines}, arch)
        projects += _torch_dependencies(index_url, torch)
    return [*dict.fromkeys(projects)]


def is_build_from(index_url: str, line: Line) -> bool:
    """Whether the line pins a local version that only this index can have, or is an unpinned torch or companion."""
    local = "" if line.location else local_version(line)
    is_torch = line.name in ("torch", *COMPANIONS)  # a site's custom build may be at any URL
    if is_torch and not (line.pinned or line.location or line.marker):
        return True
    return bool(local) and (is_torch or (line.name in PROJECTS and index_url.rstrip("/").endswith(f"/{local}")))


def _required_companions(index_url: str, torch: Line, listed: set[str], arch: str) -> Iterator[str]:
    """The companions that another package may require. PyPI's builds fail to import with a torch for another CUDA."""
    if any(build.is_default and build.pin == torch.pinned for build in builds(arch)):
        return
    # A mirror may lack a project, and torchaudio has no builds for the indexes that came after torch 2.11.
    versions, local = _versions(index_url, torch)
    has_torchaudio = any(numbers(version) < (2, 12) for version in versions) or local.startswith("cu12")
    is_complete = index_url.startswith(PYTORCH_INDEX)
    for name in COMPANIONS if has_torchaudio else ("torchvision",):
        if listed - {"torch", *COMPANIONS} if is_complete else listed.intersection(REQUIRED_BY[name]):
            yield name


def _versions(index_url: str, torch: Line) -> tuple[list[str], str]:
    """Return torch's pinned version or the bounds of its range, and the build's local version."""
    if torch.pinned:
        version, _, local = torch.pinned.partition("+")
        return [version], local
    return re.findall(r"[<>]=([\d.]+)", torch.specifier), index_url.rstrip("/").rpartition("/")[2]


def _torch_dependencies(index_url: str, torch: Line) -> Iterator[str]:
    versions, local = _versions(index_url, torch)
    is_nightly = ".dev" in "".join(versions) and local.startswith("cu")
    kind = "nightly" if is_nightly else local.rstrip("0123456789.")
    for version in sorted(map(numbers, versions)):
        if kind in TRITON and version >= (2,):
            yield TRITON[kind][version >= TRITON_RENAMED]
    if kind == "rocm" and numbers(local.removeprefix("rocm")) >= ROCM_SDK_SINCE:
        yield from ROCM_SDK
