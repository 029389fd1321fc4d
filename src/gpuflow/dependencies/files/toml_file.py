"""Helpers shared by the pyproject.toml and uv.lock readers."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ...errors import SpecError, did_you_mean
from ...formats.text import paste_hint
from ..requirements import project_name

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def parse(path: str, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise SpecError(f"{path} is not valid TOML: {error}.{paste_hint(text)}") from None


@contextmanager
def reporting_bad_structure(kind: str, path: str) -> Iterator[None]:
    try:
        yield
    except SpecError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise SpecError(
            f"{path} does not have the structure of {kind}: {error!r}. Check that uv can read it."
        ) from None


def require_extras(path: str, wanted: Collection[str], known: Collection[str]) -> None:
    for extra in wanted:
        if project_name(extra) not in map(project_name, known):
            raise SpecError(f"{path} has no extra `{extra}`. {did_you_mean(extra, known)}".strip())


def local_line(path: str, target: str, is_editable: bool = False, marker: str = "") -> str:
    """A pip line for `target`, rebased from the file's directory to the working directory. `-e` takes no marker."""
    location = os.path.normpath(os.path.join(os.path.dirname(path), target))
    location = location if location.startswith(("/", ".")) else f"./{location}"
    return f"-e {shlex.quote(location)}" if is_editable and not marker else location + marker


def git_url(repository: str, revision: str | None, source: Mapping[str, Any]) -> str:
    subdirectory = f"#subdirectory={source['subdirectory']}" if source.get("subdirectory") else ""
    return f"git+{repository.removeprefix('git+')}{f'@{revision}' if revision else ''}{subdirectory}"


def torch_in_extras_warning(path: str, extras: Collection[str]) -> str:
    name = os.path.basename(path)
    for_cuda = next((extra for extra in extras if re.search(r"cuda|cu\d|nvidia|gpu", extra)), None)
    example = f"`{name}[{for_cuda}]` for NVIDIA's GPUs" if for_cuda else f"`{name}[{[*extras][-1]}]`"
    return f"{name} lists torch under an extra ({', '.join(extras)}). Select one, as in {example}."
