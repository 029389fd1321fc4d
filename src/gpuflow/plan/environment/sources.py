"""Keeps each package tied to its index, for installers that accept only the lines of a requirements file.

A line cannot name its index. A `--find-links` page adds that index's files, but the default index may still offer an
unrelated package with the same name. A page is therefore enough only if the line's hashes or local version rule that
out.
"""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...catalog.torch_index import PROJECTS, torch_index_name
from ...dependencies.requirements import Line, parse_line
from ...errors import PlanError
from .needs import local_version
from .torch_pages import projects_from

if TYPE_CHECKING:
    from .record import Environment


@dataclass(frozen=True)
class InstallerRules:
    name: str  # for messages
    uv_advice: str  # advice on how to let uv install the project instead
    is_uv: bool = False  # uv takes a name from the first index that has it; pip takes the highest version of any
    verifies_hashes: bool = True


PIP = InstallerRules("A file for pip", "Install the project with `uv sync`, or use `--format uv`.")


def find_links(environment: Environment, installer: InstallerRules) -> list[str]:
    """The options that fetch each package from its index. Raises `PlanError` if one could come from another index."""
    if environment.has_index_order and not installer.is_uv:
        raise PlanError(
            f"{installer.name} cannot keep uv's order of indexes: pip would prefer an unrelated package on the "
            f"public index to a private one if its version is higher. {installer.uv_advice}"
        )
    if environment.hashes and not installer.verifies_hashes:
        raise PlanError(
            f"{installer.name} cannot verify the lock's hashes, so it could install different files. "
            f"{installer.uv_advice} Or give a requirements file without hashes."
        )
    pages = torch_pages(environment)
    for text in environment.requirements() if environment.sources else ():
        line = parse_line(text)
        if line.location or (index := environment.sources.get(line.name)) is None:
            continue
        if not (environment.hashes.get(text) or _is_safe_from_pypi(line, index, environment)):
            raise PlanError(
                f"{installer.name} cannot restrict `{line.name}` to its index {index['url']}, so it could install an "
                f"unrelated package with that name from another index. {installer.uv_advice}"
            )
        pages[line.name] = index["url"] if index.get("format") == "flat" else _page(index["url"], line.name)
    return [f"--find-links {url if '://' in url else shlex.quote(url)}" for url in dict.fromkeys(pages.values())]


def torch_pages(environment: Environment) -> dict[str, str]:
    """Each project's page on the planned index."""
    if not (url := environment.index_url):
        return {}
    lines = [*map(parse_line, environment.requirements())]
    return {name: _page(url, name) for name in projects_from(url, lines, environment.arch)}


def _page(index_url: str, project: str) -> str:
    return f"{index_url.rstrip('/')}/{project}/"


def _is_safe_from_pypi(line: Line, index: Mapping[str, Any], environment: Environment) -> bool:
    """Whether PyPI cannot serve an impostor: it accepts no local versions, and PyTorch owns its project names there."""
    if line.name == "torch":  # a lock also has the plain build, for other platforms
        return bool(local_version(line) or (line.marker and "+" in (environment.torch or "")))
    return bool(local_version(line) or (line.name in PROJECTS and torch_index_name(index["url"])))
