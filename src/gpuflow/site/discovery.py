"""Finding site files. This module has few imports, so that the check starts quickly when there is no site."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from ..errors import SiteError

SITE_VARIABLE = "GPUFLOW_SITE"

_GPUFLOW_TABLE = rb"""tool["' ]*\.["' ]*gpuflow|\[tool\]"""


@cache
def shipped_snapshot() -> dict[str, Any] | None:
    """The snapshot of the submitting machine's files, if this copy of gpuflow was shipped into a task."""
    try:
        from .._snapshot_data import SNAPSHOT
    except ModuleNotFoundError:
        return None
    return dict(SNAPSHOT)


def site_files(start: str = ".") -> Iterator[tuple[str, bytes]]:
    """The path and content of each file that may define sites, the nearest first."""
    try:
        directory, child = os.path.abspath(start), None
    except OSError:  # the working directory was deleted
        return
    while directory != child:
        site_file, pyproject = (os.path.join(directory, name) for name in ("gpuflow.toml", "pyproject.toml"))
        if os.path.isfile(site_file):
            yield site_file, _content(site_file)
        if os.path.isfile(pyproject) and _may_define_sites(content := _content(pyproject)):
            yield pyproject, content
        directory, child = os.path.dirname(directory), directory


@lru_cache(maxsize=16)
def _may_define_sites(pyproject: bytes) -> bool:
    """A cheap test before parsing, because most projects have a pyproject.toml and the parser is slow to import."""
    return bool(re.search(_GPUFLOW_TABLE, pyproject.replace(b"\0", b"")))  # so that UTF-16 matches too


def _content(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        if path.endswith("pyproject.toml"):  # probably another user's, in a parent directory
            return b""
        raise SiteError(f"cannot read {path}: {error.strerror}.") from None


def has_no_site() -> bool:
    return not (os.environ.get(SITE_VARIABLE) or shipped_snapshot() or next(site_files(), None))
