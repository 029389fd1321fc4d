"""A planned environment as a pyproject.toml for uv. Other platforms, such as a Mac, get plain builds."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from ..catalog.packages import PACKAGES, SOURCE_ONLY
from ..catalog.torch_index import torch_index_name
from ..dependencies.requirements import Line, parse_line
from ..errors import PlanError
from ..plan.environment.needs import local_version, need_of
from ..plan.environment.record import Environment
from ..plan.environment.sources import torch_pages
from ..plan.environment.torch_pages import is_build_from

_PLAIN = r"\[(cuda\d+|and-cuda)\]|,(cuda\d+|and-cuda)(?=\])"
_LISTS = {"--find-links": "find-links", "--trusted-host": "allow-insecure-host"}
_FLAGS: dict[str, dict[str, Any]] = {"--pre": {"prerelease": "allow"}, "--no-index": {"no-index": True}}


def uv_project(environment: Environment) -> str:
    on_target = f"sys_platform == 'linux' and platform_machine == '{environment.arch}'"
    elsewhere = f"sys_platform != 'linux' or platform_machine != '{environment.arch}'"
    dependencies: list[str] = []
    sources: dict[str, Any] = {}
    indexes: list[dict[str, Any]] = []
    lines_with_options = []
    for line in map(parse_line, environment.requirements()):
        if not line.head:
            name, source = _source_of(line)
            extras = re.search(r"(\[[\w, .-]+\])(&|$)", line.location)
            dependencies.append(name + (extras[1] if extras else "") + (f" ; {line.marker}" if line.marker else ""))
            sources[name] = source
            continue
        if line.options:
            lines_with_options.append(line.text)
            line = parse_line(line.text.partition(" -")[0])  # noqa: PLW2901
        dependencies += _for_each_platform(line, on_target, elsewhere)
        if (index := environment.sources.get(line.name)) and not line.location:
            marker = {"marker": on_target} if torch_index_name(index["url"]) else {}
            sources[line.name] = _inline(index=_add_index(index, indexes), **marker)
        elif environment.index_url and is_build_from(environment.index_url, line):
            index = {"name": "pytorch", "url": environment.index_url, "explicit": True}
            sources[line.name] = _inline(index=_add_index(index, indexes), marker=on_target)
    project = {
        "name": "gpu-task",
        "version": "0",
        "requires-python": _requires_python(environment),
        "dependencies": tomlkit.item(dependencies).multiline(True),
    }
    settings, left_out = _settings(environment, sources, indexes)
    comments = "".join(f"# uv has no setting for pip's `{option}`.\n" for option in left_out)
    comments += "".join(f"# The options of `{line}` are left out.\n" for line in lines_with_options)
    if environment.hashes:
        comments += "# The hashes are left out, because `uv lock` records its own.\n"
    if any("${" in index["url"] for index in settings.get("index", ())):
        comments += "# uv does not expand `${NAME}` here. Remove it, and set UV_INDEX_<name>_USERNAME and _PASSWORD.\n"
    return comments + tomlkit.dumps({"project": project, **({"tool": {"uv": settings}} if settings else {})})


def _add_index(index: Mapping[str, Any], indexes: list[dict[str, Any]]) -> str:
    """Add the index if it is new, and return its name. The user's name is kept, as uv finds credentials by it."""
    known = next((existing for existing in indexes if existing["url"] == index["url"]), None)
    if known is None:
        is_free = index.get("name") and all(existing["name"] != index["name"] for existing in indexes)
        known = {"name": "", **index} | {"name": index["name"] if is_free else f"index-{len(indexes) + 1}"}
        indexes.append(known)
    return str(known["name"])


def _requires_python(environment: Environment) -> str:
    if environment.python:
        return f"=={environment.python}.*"
    if environment.pythons:
        return f">={environment.pythons[0]},<3.{int(environment.pythons[-1][2:]) + 1}"
    return ">=3.10"


def _for_each_platform(line: Line, on_target: str, elsewhere: str) -> Iterator[str]:
    plain_head = re.sub(_PLAIN, "", line.head)
    is_gpu_build = line.name.startswith("torch") and re.fullmatch(r"cu\d+|rocm[\d.]+|xpu|cpu", local_version(line))
    is_for_gpus = need_of(line) or line.name in (*PACKAGES, *SOURCE_ONLY)
    if not (is_gpu_build or is_for_gpus or plain_head != line.head) or "sys_platform" in line.marker:
        yield line.text
        return
    user_marker = f" and ({line.marker})" if line.marker else ""
    yield f"{line.without_marker} ; {on_target}{user_marker}"
    others = f"({elsewhere}){user_marker}" if user_marker else elsewhere
    if is_gpu_build and line.pinned:
        # `==` would also match the GPU build from the index on other platforms.
        yield f"{line.head}==={line.pinned.partition('+')[0]} ; {others}"
    elif plain_head != line.head:
        yield f"{plain_head}{line.specifier} ; {others}"


def _source_of(line: Line) -> tuple[str, Any]:
    """The name and uv source of a path or URL. If the line has no name, one is derived from the location."""
    address, _, fragment = line.location.partition("#")
    if line.is_local:
        path = re.sub(r"^file:(//)?|\[.*\]$", "", address)
        name = line.name or _local_name(Path(path))
        return name, _inline(path=path, **({"editable": True} if line.options else {}))
    git = re.fullmatch(r"git\+(\w+://[^/]+/[^@]+?)(?:@(.+))?", address)
    if not (git or line.name):
        raise PlanError(f"uv needs the name of `{line.text}`. Write the line as `NAME @ URL`.")
    if not git:
        return line.name, _inline(url=address)
    subdirectory = re.search(r"subdirectory=([^&]+)", fragment)
    keys = {"git": git[1], "rev": git[2], "subdirectory": subdirectory and subdirectory[1]}
    return line.name or git[1].rstrip("/").rpartition("/")[2].removesuffix(".git"), _inline(
        **{key: value for key, value in keys.items() if value}
    )


def _local_name(path: Path) -> str:
    with suppress(OSError, KeyError, ValueError):
        return str(tomlkit.parse((path / "pyproject.toml").read_bytes()).unwrap()["project"]["name"])
    return re.sub(r"-\d.*\.(tar\.\w+|zip)$", "", path.resolve().name)


def _inline(**keys: Any) -> Any:
    table = tomlkit.inline_table()
    table.update(keys)
    return table


def _settings(
    environment: Environment, sources: dict[str, Any], named: list[dict[str, Any]]
) -> tuple[dict[str, Any], list[str]]:
    """The table `tool.uv`, and pip's options that it cannot express."""
    indexes = [index for index in named if index.get("explicit") or index.get("format")]
    general = {index["url"]: index for index in named if index not in indexes}
    # A source applies only to a direct dependency, so torch's dependencies get `find-links` pages.
    pages = [url for name, url in torch_pages(environment).items() if name not in sources]
    settings: dict[str, Any] = {"find-links": pages} if pages else {}
    left_out = []
    for text in environment.pip_options:
        name, value = parse_line(text).options[0]
        if name.endswith("index-url"):
            indexes.append(general.pop(value, {"url": value}) | ({"default": True} if name == "--index-url" else {}))
        elif name in _LISTS:
            settings.setdefault(_LISTS[name], []).append(value)
        elif name in _FLAGS:
            settings |= _FLAGS[name]
        elif not (name == "--constraint" and "://" not in value):
            left_out.append(text)
    lists = {
        "constraint-dependencies": list(environment.constraints),
        "no-build-isolation-package": list(environment.built_after_torch),
        "sources": sources,
        "index": [*indexes, *general.values()],
    }
    return settings | {key: value for key, value in lists.items() if value}, left_out
