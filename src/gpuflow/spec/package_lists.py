"""Parsing a spec's package lists into mappings from names to versions."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from ..dependencies import conda, pip
from ..dependencies.requirements import Line, Requirements, entry, parse_line, project_name, requirement
from ..errors import SpecError
from ..frozen import FrozenDict
from ..site.inputs import current_inputs
from .fields import as_text

_FILE = r"[^@;\s]+\.(txt|in|toml|yml)|(.*/)?(uv|poetry)\.lock"


def pip_packages(value: object) -> FrozenDict[str]:
    """Parse `packages`. A bare version is an exact pin, and "" allows any version."""
    lines = []
    for text in _lines("packages", value, "==", "`numpy==2.1.0`, or `name @ URL`"):
        if re.fullmatch(_FILE, text):
            raise SpecError(
                f"`{text}` is a file, but `packages` takes packages. Use `requirements=` or `--requirements`."
            )
        lines.append(parse_line(text))
        if lines[-1].is_option or lines[-1].hashes:
            raise SpecError(f"`{text}` is not a requirement for `packages`. Put pip's options into `requirements`.")
    return merged_lines(lines)


def merged_lines(lines: Iterable[Line]) -> FrozenDict[str]:
    """Merge the lines for each package into one, unless they have markers or URLs."""
    found: dict[str, Line] = {}
    for line in lines:
        key = line.name if line.head and not (line.marker or line.location or line.options) else line.text
        found[key] = _merge_lines(found[key], line) if key in found and found[key].text != line.text else line
    packages: dict[str, str] = {}
    for line in sorted(found.values(), key=lambda line: bool(line.marker and line.name in found)):
        name, version = entry(line)
        packages |= {line.text: ""} if name in packages else {name: version}
    return FrozenDict(packages)


def _merge_lines(one: Line, other: Line) -> Line:
    pins = [line for line in (one, other) if line.pinned]
    specifier = ",".join(dict.fromkeys(filter(None, f"{one.specifier},{other.specifier}".split(","))))
    kept = [line.specifier for line in pins if pip.allows(specifier, line.pinned)]
    if pins and not kept:
        raise SpecError(f"{one.name} is listed twice, as `{one.text}` and as `{other.text}`. Keep one.")
    extras = dict.fromkeys(re.findall(r"[\w.-]+", " ".join(line.head.partition("[")[2] for line in (one, other))))
    head = one.head.partition("[")[0].strip() + (f"[{','.join(extras)}]" if extras else "")
    return parse_line(head + (kept[0] if kept else specifier))


def conda_packages(value: object) -> FrozenDict[str]:
    """Parse `conda`. A version may end in `=build`."""
    found: dict[str, str] = {}
    for text in _lines("conda", value, "=", "`numpy=2.1`"):
        parsed = conda.parse_match_spec(text)
        if parsed is None:
            raise SpecError(f"`{text}` is not a requirement for `conda`. Write it like `numpy=2.1`.")
        name, version = parsed
        merged = conda.both(found.get(name, ""), version) if name in found else version
        if merged is None:
            raise SpecError(f"`conda` lists {project_name(name)} twice, as `{found[name]}` and `{version}`. Keep one.")
        found[name] = merged
    return FrozenDict(found)


def requirements(value: object) -> Requirements:
    """Parse `requirements`: a path, or the mapping that `to_dict` returned."""
    if isinstance(value, Requirements):
        return value
    if isinstance(value, (str, os.PathLike)):
        value = current_inputs().dependency_file(os.fspath(value))
    if isinstance(value, Mapping) and "lines" in value:
        return Requirements.from_dict(value)
    raise SpecError(f"requirements={value!r} is not a path. List individual packages in `packages`.")


def _lines(field: str, value: object, equals: str, example: str) -> list[str]:
    if isinstance(value, Mapping):
        return [requirement(str(name).strip(), _version(name, version), equals) for name, version in value.items()]
    if isinstance(value, (list, tuple, str)):
        return [str(line).strip() for line in ([value] if isinstance(value, str) else value)]
    raise SpecError(f"{field}={value!r} is neither a list nor a mapping. Write each like {example}.")


def _version(name: str, version: object) -> str:
    if isinstance(version, float):
        as_text(name, version)
    return "" if version in (None, "*") else str(version).strip()
