"""Reading the dependencies of a pyproject.toml, with uv's sources and indexes."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...catalog import ARCHES
from ...catalog.torch_index import torch_index_name
from ...errors import SpecError
from ...formats.text import line_number, read_text
from ...frozen import FrozenDict
from .. import pip
from ..requirements import Line, Requirements, parse_line, project_name
from . import requirements_txt, toml_file


def read(path: str, extras: Sequence[str]) -> Requirements:
    text = read_text(path)
    return _from_tables(path, text, toml_file.parse(path, text), extras)


def read_script(path: str) -> Requirements:
    """A script's inline metadata (PEP 723) has a project's `dependencies`, `requires-python` and `tool.uv`."""
    text = read_text(path)
    comments = re.search(r"(?m)^# /// script\r?\n((?:#(?: .*)?\r?\n)*)# ///\r?$", text)
    if comments is None:
        raise SpecError(f"{path} has no `# /// script` block that lists its dependencies.")
    data = toml_file.parse(path, re.sub(r"(?m)^# ?", "", comments[1]))
    return _from_tables(path, text, {"project": {"dependencies": [], **data}, "tool": data.get("tool", {})}, ())


def _from_tables(path: str, text: str, data: Mapping[str, Any], extras: Sequence[str]) -> Requirements:
    with toml_file.reporting_bad_structure("a pyproject.toml", path):
        project, uv = data.get("project", {}), data.get("tool", {}).get("uv", {})
        optional = {project_name(name): lines for name, lines in project.get("optional-dependencies", {}).items()}
        toml_file.require_extras(path, extras, optional)
        wanted = list(map(project_name, extras))
        texts = [
            *_dependencies(path, data),
            *_extra_dependencies(wanted, optional, project_name(project.get("name", ""))),
        ]
        found = requirements_txt.from_lines(path, [(line_number(text, line), line) for line in texts])
        lines = [sourced for line in found.lines for sourced in _with_source(path, parse_line(line), uv, wanted)]
        indexed = [
            (source, line.name, _index_of(path, source, uv))
            for line in map(parse_line, found.lines)
            for source in _sources(line, uv, wanted)
            if "index" in source
        ]
        shared_indexes = [*map(parse_line, _indexes(path, uv))]
        extra_urls = [value for line in shared_indexes for name, value in line.options if name == "--extra-index-url"]
        return replace(
            found,
            lines=tuple(dict.fromkeys([*_indexes(path, uv), *lines])),
            constraints=(
                *found.constraints,
                *(parse_line(line).text for line in uv.get("constraint-dependencies", ())),
            ),
            pythons=tuple(pip.pythons_within(project["requires-python"]) if "requires-python" in project else ()),
            warnings=(*found.warnings, *_warnings(path, uv, optional, found, has_extras=bool(extras))),
            marked_options=tuple(
                (source["marker"], _index_line(index))
                for source, _, index in indexed
                if len(_arches(source)) == 1 and _selects_torch_build(index)
            ),
            sources=tuple(
                (source.get("marker", ""), name, index)
                for source, name, index in indexed
                # A default index needs no entry if it is the only index that is searched.
                if len(shared_indexes) != 1 or not index.get("default")
            ),
            has_index_order=not all(map(torch_index_name, extra_urls)),
        )


def _dependencies(path: str, data: Mapping[str, Any]) -> list[str]:
    project, tools = data.get("project", {}), data.get("tool", {})
    if "dependencies" in project:
        if not isinstance(project["dependencies"], list):
            raise SpecError(f'{path}: `dependencies` takes a list, such as ["torch==2.6.0"].')
        return project["dependencies"]
    files = tools.get("setuptools", {}).get("dynamic", {}).get("dependencies", {}).get("file")
    if files:
        return [f'-r "{name}"' for name in ([files] if isinstance(files, str) else files)]
    if "poetry" in tools:
        raise SpecError(
            f"{path} lists its dependencies in Poetry's syntax. Use the file that `poetry export` writes instead."
        )
    if not project or "dependencies" in project.get("dynamic", ()):
        raise SpecError(f"{path} has no `dependencies` under `[project]`. Use the file that lists them instead.")
    return []


def _extra_dependencies(wanted: list[str], optional: Mapping[str, list[str]], project: str) -> Iterator[str]:
    """Yield the requirements of the `wanted` extras. Extras of this project that they name are added to `wanted`."""
    for extra in wanted:
        for text in optional.get(extra, ()):
            if project_name(text) != project:
                yield text
            elif named := re.search(r"\[(.*?)\]", text):
                wanted += [name for name in map(project_name, named[1].split(",")) if name not in wanted]


def _indexes(path: str, uv: Mapping[str, Any]) -> Iterator[str]:
    for index in uv.get("index", ()):
        if not index.get("explicit"):
            yield _index_line(index)
    if "index-url" in uv:
        yield f"--index-url {uv['index-url']}"
    yield from (f"--extra-index-url {url}" for url in uv.get("extra-index-url", ()))
    for link in uv.get("find-links", ()):
        yield f"--find-links {link if '://' in link else shlex.quote(toml_file.local_line(path, link))}"


def _index_line(index: Mapping[str, Any]) -> str:
    option = (
        "find-links" if index.get("format") == "flat" else "index-url" if index.get("default") else "extra-index-url"
    )
    return f"--{option} {index['url']}"


def _sources(line: Line, uv: Mapping[str, Any], extras: Sequence[str]) -> list[Mapping[str, Any]]:
    """The package's entries in `tool.uv.sources` that apply on Linux with these extras."""
    sources: Any = next((value for name, value in uv.get("sources", {}).items() if project_name(name) == line.name), [])
    return [
        source
        for source in (sources if isinstance(sources, list) else [sources])
        if "group" not in source and source.get("extra") in (None, *extras) and _arches(source)
    ]


def _arches(source: Mapping[str, Any]) -> list[str]:
    return [arch for arch in ARCHES if pip.marker_matches(source.get("marker", ""), arch, "3.12")]


def _index_of(path: str, source: Mapping[str, Any], uv: Mapping[str, Any]) -> Mapping[str, Any]:
    index = next((table for table in uv.get("index", ()) if table.get("name") == source["index"]), None)
    if index is None:
        raise SpecError(f"{path}: no `[[tool.uv.index]]` has the name `{source['index']}`. Define it.")
    return FrozenDict({key: index[key] for key in ("name", "url", "format", "explicit", "default") if key in index})


def _selects_torch_build(index: Mapping[str, Any]) -> bool:
    """Whether this is an explicit PyTorch index. The planner reads the torch build from its line, then drops it."""
    return bool(index.get("explicit") and torch_index_name(index["url"]))


def _with_source(path: str, line: Line, uv: Mapping[str, Any], extras: Sequence[str]) -> Iterator[str]:
    sources = _sources(line, uv, extras)
    indexes = [_index_of(path, source, uv) for source in sources if "index" in source and len(_arches(source)) > 1]
    yield from map(_index_line, filter(_selects_torch_build, indexes))
    direct = [source for source in sources if "index" not in source]
    if not direct:
        yield line.text
    for arch in set(ARCHES).difference(*map(_arches, direct)) if direct else ():
        yield line.without_marker + _marker(line.marker, f"platform_machine == '{arch}'")
    for source in direct:
        marker = _marker(line.marker, source.get("marker", ""))
        if "git" in source:
            revision = source.get("rev") or source.get("tag") or source.get("branch")
            yield f"{line.head} @ {toml_file.git_url(source['git'], revision, source)}{marker}"
        elif "url" in source:
            yield f"{line.head} @ {source['url']}{marker}"
        else:
            target = source.get("path") or _member(path, line.name, uv)
            extras_suffix = "".join(line.head.partition("[")[1:])
            yield toml_file.local_line(
                path, target + extras_suffix, source.get("editable", "path" not in source), marker
            )


def _marker(*markers: str) -> str:
    return f" ; {' and '.join(f'({marker})' for marker in markers if marker)}" if any(markers) else ""


def _member(path: str, name: str, uv: Mapping[str, Any]) -> str:
    """The directory of a member of the workspace."""
    root = Path(path).parent
    for pattern in uv.get("workspace", {}).get("members", ()):
        for file in sorted(root.glob(f"{pattern}/pyproject.toml")):
            if (
                project_name(toml_file.parse(str(file), read_text(str(file))).get("project", {}).get("name", ""))
                == name
            ):
                return str(file.parent.relative_to(root))
    raise SpecError(f"{path}: the workspace has no member named `{name}`. Use the workspace's uv.lock instead.")


def _warnings(
    path: str, uv: Mapping[str, Any], optional: Mapping[str, list[str]], found: Requirements, has_extras: bool
) -> Iterator[str]:
    with_torch = [extra for extra, lines in optional.items() if "torch" in map(project_name, lines)]
    has_sources = any(
        isinstance(source, dict) and "extra" in source for source in uv.get("sources", {}).get("torch", ())
    )
    if with_torch and not has_extras and (has_sources or "torch" not in map(project_name, found.lines)):
        yield toml_file.torch_in_extras_warning(path, with_torch)
    if uv.get("override-dependencies"):
        yield f"The `override-dependencies` of {os.path.basename(path)} are ignored. Use the project's uv.lock instead."
