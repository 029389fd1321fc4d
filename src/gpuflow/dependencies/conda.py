"""Parsing conda match specs into a name and a version, which may end in `=build`.

A bare version such as `2.5` means the whole series, `2.5.*`.
"""

from __future__ import annotations

import itertools
import operator
import re
from collections.abc import Sequence

from ..check.compatibility import numbers

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "==": operator.eq}
_COMPARISONS |= {"!=": operator.ne}
_SPEC = re.compile(
    r"(?P<name>(?:[\w.:/@%+-]+::)?\w[\w.+-]*)\s*"
    r"(?P<version>[<>=!~][\w.*,|<>=!~+ ]*|(?<= )[\d*][\w.*,|<>=!+ ]*)?"
    r"(?:\[(?P<brackets>[\w.*,|<>=!~+:/'\" -]*)\])?"
)
_FILE = re.compile(r"[\w.:/@%+-]+\.(conda|tar\.bz2)(#[\w:]+)?")


def parse_match_spec(text: str) -> tuple[str, str] | None:
    """Return (name, version), or None if conda would reject the spec.

    A spec with more than a name, a version and a build is returned whole as the name.
    """
    if _FILE.fullmatch(text):
        return text, ""
    match = _SPEC.fullmatch(text)
    if match is None:
        return None
    pairs = re.findall(r"""(\w+)\s*=\s*(?:['"]([^'"]*)['"]|([^,\s]*))""", match["brackets"] or "")
    keys = {key: quoted or bare for key, quoted, bare in pairs}
    if keys.keys() - {"version", "build", "channel"}:
        return text, ""
    version, build = split_build(
        re.sub(r"(?<=[\w*]) +(?=[\w*])", "=", (match["version"] or "").strip()).replace(" ", "")
    )
    version, build = keys.get("version", version).replace(" ", ""), keys.get("build", build)
    version = re.sub(r"^=(?=[\d*])|^==(?=\*|\d+\.\d+\.\d)", "", version)
    if "|" in version:
        version = "|".join(map(as_series, version.split("|")))
    name = f"{keys['channel']}::{match['name']}" if "channel" in keys else match["name"]
    return name, f"{version or '*'}={build}" if build else "" if version == "*" else version


def has_conda_forge(channels: Sequence[str]) -> bool:
    """Whether conda-forge is searched. It is the default channel, and a mirror's URL usually contains its name."""
    return not channels or any("conda-forge" in channel for channel in channels)


def split_build(version: str) -> tuple[str, str]:
    """Split `2.3.1=cuda118*` into its version and its build string."""
    match = re.fullmatch(r"(.*[\w*])=([\w*.+]+)", version)
    return (match[1], match[2]) if match else (version, "")


def is_range(version: str) -> bool:
    return version.startswith(("<", ">", "!", "~")) or "|" in version or "," in version


def as_series(version: str) -> str:
    """Turn `2.5` into `2.5.*`, because conda reads it as exactly 2.5.0 when combined with a build or another clause."""
    return f"{version.lstrip('=')}.*" if re.fullmatch(r"=?\d+(\.\d+)?", version) else version


def both(first: str, second: str) -> str | None:
    """The intersection of two version constraints, or None if they contradict each other."""
    (one, build), (other, other_build) = split_build(first), split_build(second)
    pins = [version for version in (one, other) if version[:1].isdigit() and not is_range(version)]
    if build and other_build and build != other_build:
        return None
    if len(pins) > 1:
        exact, series = sorted(pins, key=len, reverse=True)
        if not allows(series, exact):
            return None
        version = exact
    elif one.strip("*") and other.strip("*") and one != other:
        pairs = itertools.product(one.split("|"), other.split("|"))
        version = "|".join(",".join(map(as_series, pair)) for pair in pairs)
    else:
        version = one if one.strip("*") else other
    return f"{version or '*'}={build or other_build}" if build or other_build else version


def allows(wanted: str, release: str) -> bool:
    """Whether `release` satisfies the constraint `wanted`. Only each version's leading numbers are compared."""
    return any(all(_satisfies(clause, release) for clause in option.split(",")) for option in wanted.split("|"))


def _satisfies(clause: str, release: str) -> bool:
    text = clause.strip().lstrip("<>=!~")
    sign, bound, actual = clause.strip().removesuffix(text), numbers(text), (*numbers(release), 0, 0, 0)
    padded = (*bound, 0, 0, 0)[:3]
    if sign == "~=":
        return actual[:3] >= padded and actual[: len(bound) - 1] == bound[:-1]
    if sign in _COMPARISONS and not (text.endswith("*") and sign in ("==", "!=")):
        return bool(_COMPARISONS[sign](actual[:3], padded))
    return (actual[: len(bound)] == bound) != (sign == "!=")
