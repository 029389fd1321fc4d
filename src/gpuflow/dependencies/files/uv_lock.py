"""Reading a uv.lock as the lines of `uv export --no-default-groups --no-emit-project`, and each package's index."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

from ...catalog.torch_index import PROJECTS, PYTORCH_INDEX, torch_index_name
from ...errors import SpecError
from ...formats.text import read_text
from ...frozen import FrozenDict
from .. import pip
from ..requirements import Requirements, project_name
from . import toml_file

Package = Mapping[str, Any]

# darwin is included for local runs on a Mac.
_PLATFORMS = {
    ("linux", "x86_64"): "sys_platform == 'linux' and platform_machine == 'x86_64'",
    ("linux", "aarch64"): "sys_platform == 'linux' and platform_machine == 'aarch64'",
    ("darwin", "arm64"): "sys_platform == 'darwin'",
}
# File lists are 90% of a lock, and the TOML parser is slow. They are blanked before parsing, which keeps line numbers.
_FILE_LINE = re.compile(r'(?m)^(?:    \{ url = "|sdist = \{).*')
_PUBLIC_INDEX = re.compile(r"https://pypi\.\w+/simple/?")  # left to the installer, which may have a mirror of it


def read(path: str, extras: Sequence[str]) -> Requirements:
    text = read_text(path)
    data = toml_file.parse(path, _FILE_LINE.sub("", text))
    with toml_file.reporting_bad_structure("a uv.lock", path):
        packages: list[dict[str, Any]] = data["package"]
        for package, table in zip(packages, re.split(r"(?m)^\[\[package\]\]", text)[1:], strict=True):
            package["hashes"] = sorted(set(re.findall(r'hash = "(sha\d+:\w+)"', table)))
        roots = [
            package
            for package in packages
            if "." in (package["source"].get("editable"), package["source"].get("virtual"))
        ]
        if not roots:
            raise SpecError(
                f"{path} is for a workspace with no root project. Use the output of `uv export --package NAME` instead."
            )
        root = roots[0]
        optional = root.get("optional-dependencies", {})
        toml_file.require_extras(path, extras, optional)
        pythons = pip.pythons_within(data.get("requires-python", ""))
        targets = _targets_by_package(packages, root, tuple(map(project_name, extras)), pythons)
        used = [
            package
            for package in packages
            if id(package) in targets and package is not root and "virtual" not in package["source"]
        ]
        markers = [_marker(frozenset(targets[id(package)]), tuple(pythons)) for package in used]
        default = _default_index(used, packages)
        sources = tuple(
            (marker, package["name"], index)
            for package, marker in zip(used, markers, strict=True)
            if (index := _explicit_index(package, default))
        )
        lines = [f"--index-url {default}"] if default else []
        # The planner reads the torch build from these lines, but does not pass them to the installer.
        lines += dict.fromkeys(
            f"--extra-index-url {index['url']}" for _, _, index in sources if torch_index_name(index["url"])
        )
        lines += [_line(path, package, marker) for package, marker in zip(used, markers, strict=True)]
        with_torch = [name for name, edges in optional.items() if any(edge["name"] == "torch" for edge in edges)]
        warnings = [toml_file.torch_in_extras_warning(path, with_torch)] if with_torch and not extras else []
        return Requirements(
            lines=tuple(lines),
            pythons=tuple(pythons),
            is_lock=True,
            source=os.path.basename(path),
            warnings=tuple(warnings),
            sources=sources,
        )


def _default_index(used: Sequence[Package], packages: Sequence[Package]) -> str | None:
    """Pick a default index, which a lock does not record. Any works, because other packages name their index."""
    urls = [package["source"].get("registry", "") for package in used]
    named = {edge.get("index") for package in packages for edge in package.get("metadata", {}).get("requires-dist", ())}
    counts = Counter(url for url in urls if url not in named and not _is_flat(url) and not torch_index_name(url))
    return None if not counts or any(map(_PUBLIC_INDEX.fullmatch, urls)) else counts.most_common(1)[0][0]


def _is_flat(url: str) -> bool:
    return "://" not in url or url.endswith(".html")


def _explicit_index(package: Package, default: str | None) -> Mapping[str, Any] | None:
    url = package["source"].get("registry")
    if url in (None, default) or _PUBLIC_INDEX.fullmatch(url):
        return None
    if url.startswith(PYTORCH_INDEX) and package["name"] not in PROJECTS and "+" not in package["version"]:
        return None  # a copy of PyPI's files
    return FrozenDict({"url": url, "explicit": True, **({"format": "flat"} if _is_flat(url) else {})})


def _targets_by_package(
    packages: Sequence[Package], root: Package, extras: tuple[str, ...], pythons: Sequence[str]
) -> dict[int, set[tuple[str, str, str]]]:
    """Map `id(package)` to the (platform, architecture, Python) targets on which the project needs that package."""
    by_name: dict[str, list[Package]] = {}
    for package in packages:
        by_name.setdefault(package["name"], []).append(package)
    everywhere = frozenset((*platform, python) for platform in _PLATFORMS for python in pythons)
    chosen = {f"extra-{len(root['name'])}-{root['name']}-{extra}" for extra in extras}  # how uv names them in markers

    @cache
    def targets_matching(marker: str) -> frozenset[tuple[str, str, str]]:
        # A marker may test several extras, but `packaging` evaluates only one, so replace those tests with constants.
        plain = re.sub(
            r"extra ([=!])= '([^']*)'",
            lambda match: "os_name != ''" if (match[2] in chosen) == (match[1] == "=") else "os_name == ''",
            marker,
        )
        return frozenset(target for target in everywhere if pip.marker_matches(plain, target[1], target[2], target[0]))

    reached: dict[tuple[int, str | None], set[tuple[str, str, str]]] = {}
    pending = [(root, extra, everywhere) for extra in (None, *extras)]
    while pending:
        package, extra, targets = pending.pop()
        known = reached.setdefault((id(package), extra), set())
        new = targets - known
        known |= new
        for edge in _edges(package, extra) if new else ():
            if onward := new & targets_matching(edge.get("marker", "")):
                pending += [(_target_of(edge, by_name), name, onward) for name in (None, *edge.get("extra", ()))]
    return {key: targets for (key, extra), targets in reached.items() if extra is None}


def _edges(package: Package, extra: str | None) -> Iterable[Mapping[str, Any]]:
    return package.get("optional-dependencies", {}).get(extra, ()) if extra else package.get("dependencies", ())  # type: ignore[no-any-return]


def _target_of(edge: Mapping[str, Any], by_name: Mapping[str, list[Package]]) -> Package:
    """An edge has a version and a source only where the name is not enough."""
    keys = [key for key in ("version", "source") if key in edge]
    candidates = {tuple(str(package.get(key)) for key in keys): package for package in by_name[edge["name"]]}
    return candidates[tuple(str(edge[key]) for key in keys)]


@cache
def _marker(targets: frozenset[tuple[str, str, str]], pythons: tuple[str, ...]) -> str:
    pythons_by_marker = {
        marker: [python for python in pythons if (*platform, python) in targets]
        for platform, marker in _PLATFORMS.items()
    }
    x86, arm, mac = pythons_by_marker.values()
    if x86 == arm:
        pythons_by_marker = (
            {"": x86} if x86 == mac else {"sys_platform == 'linux'": x86, _PLATFORMS["darwin", "arm64"]: mac}
        )
    terms = [
        " and ".join(filter(None, (marker, *_python_terms(selected, pythons))))
        for marker, selected in pythons_by_marker.items()
        if selected
    ]
    return " or ".join(terms)


def _python_terms(selected: Sequence[str], pythons: Sequence[str]) -> Iterator[str]:
    first, last = pythons.index(selected[0]), pythons.index(selected[-1])
    if first:
        yield f"python_version >= '{selected[0]}'"
    if last < len(pythons) - 1:
        yield f"python_version <= '{selected[-1]}'"
    yield from (f"python_version != '{python}'" for python in pythons[first:last] if python not in selected)


def _line(path: str, package: Package, marker: str) -> str:
    name, source = package["name"], package["source"]
    if "registry" in source:
        line = f"{name}=={package['version']}"
    elif "git" in source:
        address, _, commit = source["git"].partition("#")
        repository, _, query = address.partition("?")
        line = f"{name} @ {toml_file.git_url(repository, commit, dict(parse_qsl(query)))}"
    elif "url" in source:
        line = f"{name} @ {source['url']}"
    else:
        target = source.get("editable") or source.get("directory") or source["path"]
        return toml_file.local_line(path, target, "editable" in source, marker and f" ; {marker}")
    return " --hash=".join([f"{line} ; {marker}" if marker else line, *package["hashes"]])
