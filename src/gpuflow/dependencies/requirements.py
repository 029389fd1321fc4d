"""Parsing requirement lines, and the record that represents any dependency file as a list of them."""

from __future__ import annotations

import getopt
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from ..errors import SpecError
from ..frozen import freeze, unpickle
from . import pip

_SHORT = {"-i": "--index-url", "-f": "--find-links", "-r": "--requirement", "-c": "--constraint", "-e": "--editable"}
_SHORT |= {"-C": "--config-settings", "--pypi-url": "--index-url"}
_PER_REQUIREMENT_OPTIONS = ("--hash", "--config-settings", "--global-option")
_WITH_VALUE = "extra-index-url no-binary only-binary trusted-host use-feature all-releases only-final pypi-url"
_LONG = [
    *(f"{name.lstrip('-')}=" for name in {*_SHORT.values(), *_PER_REQUIREMENT_OPTIONS, *_WITH_VALUE.split()}),
    *("no-index", "pre", "prefer-binary", "require-hashes"),
]
_HEAD = re.compile(r"[A-Za-z0-9][\w.-]*(?:\s*\[[^\]]*\])?")
_PLAIN_HASH = re.compile(r"(?<=\S) +--hash=(sha256:\w+)(?= |$)")
_URL = re.compile(r"(https?|ftp|file|(git|hg|svn|bzr)(\+\w+)?):", re.IGNORECASE)
_PATH = re.compile(r"\.|[^@;]*[/\\]|[^@;\s]*\.(whl|zip|tgz|tar(\.\w+)?)(\[.*\])?\s*(;|$)")


@dataclass(frozen=True)
class Requirements:
    """A dependency file, with the contents of the files that it includes."""

    lines: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    pythons: tuple[str, ...] = ()  # the Python versions that it allows; empty for any
    is_lock: bool = False  # no version in it can be changed on its own
    source: str = "`requirements`"  # for messages
    warnings: tuple[str, ...] = ()  # about parts of the file that `lines` cannot express
    marked_options: tuple[tuple[str, str], ...] = ()  # a marker and an option, such as an index for one architecture
    # A marker, a package, and the only index that the package may come from, as a `tool.uv.index` table.
    sources: tuple[tuple[str, str, Mapping[str, Any]], ...] = ()
    has_index_order: bool = False  # as with uv, a package comes from the first index that has its name

    __setstate__ = unpickle

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Requirements:
        return cls(**{name: freeze(data[name]) for name in data if name in cls.__dataclass_fields__})

    def __add__(self, other: Requirements) -> Requirements:
        return Requirements(
            lines=self.lines + other.lines,
            constraints=self.constraints + other.constraints,
            pythons=self.pythons or other.pythons,
            is_lock=self.is_lock or other.is_lock,
            source=f"{self.source} with {other.source}",
            warnings=self.warnings + other.warnings,
            marked_options=self.marked_options + other.marked_options,
            sources=self.sources + other.sources,
            has_index_order=self.has_index_order or other.has_index_order,
        )

    def __repr__(self) -> str:
        return f"<{len(self.lines)} lines of {self.source}>"


class Line(NamedTuple):
    text: str  # as written, without its hashes
    name: str = ""  # normalized; empty for an option, and for a URL or a path that contains no name
    head: str = ""  # the name and the extras as written; empty unless the line starts with them
    specifier: str = ""
    location: str = ""  # a URL or a path
    marker: str = ""
    hashes: tuple[str, ...] = ()
    options: tuple[tuple[str, str], ...] = ()  # by their long names

    @property
    def is_option(self) -> bool:
        return not (self.head or self.location)

    @property
    def is_local(self) -> bool:
        is_path = self.location and not _URL.match(self.location) and "${" not in self.location
        return bool(is_path) or "file:" in self.location[:9]

    @property
    def pinned(self) -> str | None:
        return pip.pinned_version(self.specifier) if self.specifier else None

    @property
    def without_marker(self) -> str:
        return re.split(r";\s|\s;" if self.location else ";", self.text)[0].strip() if self.marker else self.text


@lru_cache(maxsize=8192)
def project_name(text: str) -> str:
    """The normalized package name at the start of a pip or conda requirement."""
    name = re.split(r"[\s<>=!~;@\[(]", text.strip(), maxsplit=1)[0].rpartition("::")[2]
    return re.sub(r"[-_.]+", "-", name).lower()


def requirement(name: str, version: str, equals: str = "==") -> str:
    """Format a name and a version as a requirement for pip, or for conda with `equals="="`."""
    if version[:1].isdigit() or version.startswith("*"):
        return f"{name}{equals}{version}"
    return f"{name} {version}" if version.startswith(("@", ";")) else name + version


def entry(line: Line) -> tuple[str, str]:
    """The inverse of `requirement`. A line with more than a name and a version is returned whole as the name."""
    rest = line.text.removeprefix(line.head).strip()
    if not line.head or line.options or rest.startswith("("):
        return line.text, ""
    return line.head, re.sub(r"^==\s*(?=\d[^,;]*$)", "", rest)


@lru_cache(maxsize=8192)
def parse_line(text: str) -> Line:
    """Raises `SpecError` for a line that pip would reject."""
    try:
        return _parse(text.strip())
    except (ValueError, getopt.GetoptError) as error:
        raise SpecError(f"`{text.strip()}` is not a valid pip requirement: {str(error).splitlines()[0]}.") from None


def _parse(text: str) -> Line:
    if re.search(r"[\0\r\n]", text):
        raise ValueError("it contains a line break or a NUL")
    # A lock file can have a hundred hashes on a line, so extract them without shlex, which is slow.
    if (plain := _PLAIN_HASH.findall(text)) and not text.startswith("-"):
        line = _parse(_PLAIN_HASH.sub("", text))
        return line._replace(hashes=(*plain, *line.hashes))
    wanted, tail = re.fullmatch(r"(.*?)((?:^|\s)-.*)?", text).groups("")  # type: ignore[union-attr]
    pairs, paths = getopt.gnu_getopt(shlex.split(tail), "i:f:r:c:e:C:", _LONG) if tail else ([], [])
    options = tuple((_SHORT.get(name, name), value) for name, value in pairs)
    if editable := dict(options).get("--editable"):
        return _parse_url_or_path(" ".join([editable, *paths]))._replace(text=text, options=options)
    hashes = tuple(value for name, value in options if name == "--hash")
    if any(not re.match(r"sha(256|384|512):", digest) for digest in hashes):
        raise ValueError("write a hash as `--hash=sha256:DIGEST`")
    if not wanted:
        if not options:
            raise ValueError("it names no package")
        return Line(text, options=options)
    if re.match(r"[^@:/]*\$\{", wanted):  # only the installer knows the variable's value
        return Line(text, location=wanted)
    line = _parse_url_or_path(wanted) if _URL.match(wanted) or _PATH.match(wanted) else _parse_named(wanted)
    pip.marker_matches(line.marker, "x86_64", "3.12")  # some comparisons fail only when they are evaluated
    return line._replace(
        text=re.sub(r"\s+--hash[= ]\s*\S+", "", text),
        hashes=hashes,
        options=tuple(option for option in options if option[0] != "--hash"),
    )


def _parse_named(text: str) -> Line:
    if re.search(r"(?<![=<>!~])=(?!=)", re.split("[;@]", text)[0]):
        raise ValueError("use `==` before a version, because `=` is conda's syntax")
    parsed = pip.library("requirements").Requirement(text)
    head = _HEAD.match(text)[0]  # type: ignore[index]
    return Line(
        text,
        name=project_name(head),
        head=head,
        specifier=str(parsed.specifier),
        location=parsed.url or "",
        marker=str(parsed.marker or ""),
    )


def _parse_url_or_path(text: str) -> Line:
    location, _, marker = (part.strip() for part in text.partition("; " if _URL.match(text) else ";"))
    if _URL.match(location) and " " in location:
        raise ValueError("a URL cannot contain spaces")
    name = egg[1] if (egg := re.search(r"[#&]egg=([\w.-]+)", location)) else wheel_name_and_version(location)[0]
    return Line(
        text, project_name(name), location=location, marker=marker and str(pip.library("markers").Marker(marker))
    )


def wheel_name_and_version(location: str) -> tuple[str, str]:
    """Both are empty if the location is not a wheel."""
    with suppress(ValueError):
        name, version, *_ = pip.library("utils").parse_wheel_filename(
            unquote(re.split("[#?]", location)[0]).rpartition("/")[2]
        )
        return str(name), str(version)
    return "", ""
