"""Combines the indexes in the user's dependency file with the index that the plan chose for torch."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...catalog.torch_index import PROJECTS, PYTORCH_INDEX, torch_index_name
from ...dependencies.requirements import Line, parse_line
from ...spec.pins import torch_index
from .record import Environment
from .torch_pages import is_build_from, projects_from


def with_user_indexes(
    environment: Environment,
    options: Sequence[str],
    sources: Mapping[str, Mapping[str, Any]],
    explicit: Collection[str],
) -> Environment:
    """Keep the user's options as written, except for a PyTorch index that `--find-links` pages can replace."""
    planned = index_url = environment.index_url
    if not (options or sources):
        return environment
    lines = [*map(parse_line, environment.requirements())]
    kept = []
    for text in options:
        url, name = torch_index(parse_line(text)) or ("", "")
        is_planned = bool(planned and name and planned.endswith(f"/{name}"))
        is_known = url.startswith(PYTORCH_INDEX) or url.rstrip("/") == planned  # so it has no private packages
        if is_planned and not is_known:  # the user's mirror of that index
            index_url = url
        if url not in explicit and not (
            is_planned and is_known and _pages_can_replace(text, options, lines, environment)
        ):
            kept.append(text)
    # If the plan chose a package's build, the planned index replaces any other PyTorch index for it.
    chosen = {line.name for line in lines if index_url and is_build_from(index_url, line)}
    sources = {
        name: index for name, index in sources.items() if not (name in chosen and torch_index_name(index["url"]))
    }
    return replace(environment, index_url=index_url, pip_options=kept, sources=sources)


def _pages_can_replace(option: str, options: Sequence[str], lines: Sequence[Line], environment: Environment) -> bool:
    # Without its `--index-url`, a file with private packages would be open to the public index.
    is_default = parse_line(option).options[0][0] == "--index-url"
    if is_default and any("://" in text or text.startswith(("-f", "--find")) for text in options if text != option):
        return False
    with_pages = projects_from(environment.index_url or "", lines, environment.arch)
    return all(line.name in with_pages or line.location for line in lines if line.name in PROJECTS)
