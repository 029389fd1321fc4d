"""pip's versions, specifiers and markers, as the `packaging` library reads them.

The library is imported on first use, since most specs list no packages. Results are cached, because a plan repeats
the same queries for every build.
"""

from __future__ import annotations

import re
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

# The submitting machine's `packaging` is shipped to a task under this name, so that the task computes the same plan
# and its own `packaging` is not shadowed.
SHIPPED_LIBRARY = "gpuflow._packaging"

_SYSTEMS = {"linux": "Linux", "darwin": "Darwin"}


@cache
def library(module: str = "") -> Any:
    package = SHIPPED_LIBRARY if find_spec(SHIPPED_LIBRARY) else "packaging"
    return import_module(f"{package}.{module}" if module else package)


@lru_cache(maxsize=4096)
def version(text: str) -> Any:
    """Raises `ValueError` if the version is invalid."""
    return library("version").Version(text)


@lru_cache(maxsize=1024)
def _specifiers(text: str) -> Any:
    return library("specifiers").SpecifierSet(text)


@lru_cache(maxsize=16384)
def allows(specifier: str, candidate: str) -> bool:
    return not specifier or bool(_specifiers(specifier).contains(version(candidate), prereleases=True))


@lru_cache(maxsize=1024)
def pinned_version(specifier: str) -> str | None:
    """The exact version that a specifier pins, if any, padded to three components: `==2.5` is 2.5.0."""
    for clause in _specifiers(specifier):
        if clause.operator in ("==", "===") and "*" not in clause.version:
            try:
                pinned = version(clause.version)
            except ValueError:  # `===` accepts any text
                return None
            base = pinned.base_version
            return f"{base}{'.0' * (3 - len(pinned.release))}{str(pinned).removeprefix(base)}"
    return None


@lru_cache(maxsize=4096)
def marker_matches(marker: str, arch: str, python: str, platform: str = "linux") -> bool:
    full = python if python.count(".") > 1 else f"{python}.99"  # an installer takes the newest patch
    target = {
        "sys_platform": platform,
        "platform_system": _SYSTEMS[platform],
        "os_name": "posix",
        "platform_machine": arch,
        "platform_release": "6.0",
        "platform_version": "",
        "python_version": full.rpartition(".")[0],
        "python_full_version": full,
        "implementation_version": full,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "extra": "",
    }
    return not marker or bool(_marker(marker).evaluate(target))


@lru_cache(maxsize=1024)
def _marker(text: str) -> Any:
    return library("markers").Marker(text)


def pythons_within(requires_python: str) -> list[str]:
    """The minor versions that a project's `requires-python` allows."""
    minors = (f"3.{minor}" for minor in range(7, 16))
    return [minor for minor in minors if any(allows(requires_python, f"{minor}.{patch}") for patch in range(30))]


def reaches(specifier: str, first: str) -> bool:
    """Whether the specifier allows version `first` or a later one."""
    named = re.findall(r"\d+(?:\.\d+)*", specifier)
    return any(allows(f"{specifier},>={first}", candidate) for candidate in (first, "9999", *named)) if named else True
