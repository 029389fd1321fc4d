"""Reading conda's environment.yml."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...errors import InputError, SpecError
from ...formats.text import line_number, read_text
from ...formats.yaml_reader import load_documents
from ..conda import parse_match_spec
from ..requirements import Requirements, parse_line
from . import requirements_txt

_FOR_LINUX = {"sel(linux)": True, "sel(unix)": True, "sel(osx)": False, "sel(win)": False}  # mamba's selectors


def read(path: str) -> dict[str, Any]:
    """Return the spec field `conda`, plus `conda_channels`, `packages`, `requirements` and `env` if not empty."""
    try:
        text = read_text(path)
        documents = load_documents(text, path)
    except InputError as error:
        raise SpecError(f"{error} `conda=` takes a mapping of packages, or the path of an environment.yml.") from None
    content = documents[0] if len(documents) == 1 else None
    if (
        not isinstance(content, dict)
        or not isinstance(content.get("dependencies"), list)
        or not content["dependencies"]
    ):
        raise SpecError(f"{path} is not an environment.yml: it needs one document with a list under `dependencies:`.")
    conda, pip = [], []
    for entry in _for_linux(content["dependencies"]):
        if isinstance(entry, dict) and list(entry) == ["pip"] and isinstance(entry["pip"] or [], list):
            pip += [str(line) for line in _for_linux(entry["pip"] or [])]
        elif isinstance(entry, str) and parse_match_spec(entry.strip()):
            conda.append(entry.strip())
        else:
            number = line_number(text, str(next(iter(entry), "") if isinstance(entry, (dict, list)) else entry))
            raise SpecError(f"{path}:{number}: {entry!r} is not a dependency. Write it like `- numpy=2.1`.")
    channels, variables = content.get("channels") or [], content.get("variables") or {}
    if not isinstance(channels, list) or not isinstance(variables, dict):
        raise SpecError(f"{path}: `channels:` takes a list, and `variables:` a mapping.")
    found = {
        "conda": conda or ["pip"],
        "conda_channels": [str(channel) for channel in channels],
        **_pip_section(path, text, pip),
        "env": {
            str(name): "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in variables.items()
        },
    }
    return {field: value for field, value in found.items() if value}


def _for_linux(entries: list[Any]) -> Iterator[Any]:
    for entry in entries:
        if isinstance(entry, dict) and entry and entry.keys() <= _FOR_LINUX.keys():
            yield from (value for selector, value in entry.items() if _FOR_LINUX[selector])
        elif entry is not None:
            yield entry


def _pip_section(path: str, text: str, entries: list[str]) -> dict[str, Any]:
    """Read the `pip:` section as a requirements file in the same directory as the environment.yml, as conda does."""
    lines = [(line_number(text, entry), line) for entry in entries for _, line in requirements_txt.logical_lines(entry)]
    found = requirements_txt.from_lines(path, lines)
    packages = [] if found.is_lock else [line for line in found.lines if not parse_line(line).is_option]
    rest = replace(found, lines=tuple(line for line in found.lines if line not in packages))
    return {"packages": packages, "requirements": None if rest == Requirements(source=rest.source) else rest}
