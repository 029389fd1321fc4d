"""Merges the user's packages with the plan's.

Installers take packages in two forms: a list of requirements, in which a package may appear twice, and a mapping with
one version for each name.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence

from ...dependencies import conda, pip
from ...dependencies.requirements import Line, parse_line, project_name, requirement
from ...errors import ConflictError, SpecError

_ANY = ("", "*", "=*")


def merge_requirements(planned: Sequence[str], user_lines: Sequence[str], *, is_conda: bool = False) -> list[str]:
    """The plan's lines, then the user's lines that add something. The installer applies both a range and a pin."""
    by_name = {project_name(line): line for line in planned}
    merged = list(planned)
    for line in user_lines:
        ours = by_name.get(project_name(line), "")
        agrees = (_conda_pins_agree if is_conda else _pip_pins_agree)(line, ours) if ours else None
        if agrees is False:
            raise _package_conflict("a package", line, ours)
        is_covered = (agrees and "[" not in line) or (ours and re.fullmatch(r"[\w.-]+", line))
        if line not in merged and not is_covered:
            merged.append(line)
    return merged


def _package_conflict(what: str, user_value: str, planned: str) -> ConflictError:
    return ConflictError(
        f"{what} is `{user_value}` in your own settings, but `{planned}` in the GPU spec or its dependency file. "
        "Keep one."
    )


def try_parse_line(text: str) -> Line | None:
    """Parse one of the user's lines, or return None if gpuflow cannot. Their installer may still understand it."""
    try:
        return parse_line(text)
    except SpecError:
        return None


def _pip_pins_agree(user_line: str, planned: str) -> bool | None:
    """Whether the two pins agree. None unless both lines are pins."""
    theirs, ours = try_parse_line(user_line), try_parse_line(planned)
    if (
        not (theirs and ours and ours.pinned and re.fullmatch("==[^,]*", theirs.specifier))
        or theirs.marker
        or ours.marker
    ):
        return None
    return pip.allows(theirs.specifier, ours.pinned)


def _conda_pins_agree(user_line: str, planned: str) -> bool | None:
    theirs, ours = (
        conda.split_build((conda.parse_match_spec(line) or ("", ""))[1])[0] for line in (user_line, planned)
    )
    are_pins = all(version.lstrip("=")[:1].isdigit() and not conda.is_range(version) for version in (theirs, ours))
    return conda.allows(theirs, ours.lstrip("=")) if are_pins else None


def merge_versions(
    planned: Mapping[str, str],
    user_versions: Mapping[str, str],
    inherited: Mapping[str, str],
    *,
    is_conda: bool = False,
) -> dict[str, str]:
    """Merge into one version for each name. The plan overrides a version that is `inherited` from the whole flow."""
    allows: Callable[[str, str], bool] = _conda_allows if is_conda else _pip_allows
    by_name = {project_name(name): version for name, version in planned.items() if ";" not in name}
    merged = dict(planned)
    for name, version in user_versions.items():
        ours, is_inherited = by_name.get(project_name(name)), inherited.get(name) == version
        release, build = conda.split_build(ours or "")
        if ours is None or ours in _ANY:
            merged[name] = version
        elif conda.is_range(ours) and conda.is_range(version):
            both = dict.fromkeys([*ours.split(","), *version.split(",")])
            merged[name] = ours if is_inherited or build else ",".join(both)
        elif conda.is_range(ours) and not build and (not version or allows(release, version)):
            merged[name] = version or ours
        elif not is_inherited and version and version != ours and not allows(version, ours):
            raise _package_conflict(f"the version of {name}", version, ours.lstrip("="))
    return merged


def _pip_allows(wanted: str, version: str) -> bool:
    try:
        return pip.allows(requirement("", wanted), version.removesuffix(".*"))
    except ValueError:  # a URL, or a range in place of a version
        return False


def _conda_allows(wanted: str, version: str) -> bool:
    release = conda.split_build(version.lstrip("="))[0]
    return release == "*" or conda.allows(conda.split_build(wanted)[0], release)
