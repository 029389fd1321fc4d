"""Copies gpuflow into a user's source root, and checks whether that copy is still current."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

from ..credentials import has_credentials
from ..errors import GpuflowError, PlanError
from ..site import discovery, snapshot
from ..site.inputs import Inputs, current_inputs
from .archive import LIBRARY_DIRECTORY, library_files, snapshot_module

_PACKAGES = ("gpuflow", "gpuflow_flyte")
_MARKER = ".gpuflow-vendored"
_MARKER_TEXT = "`gpuflow vendor` wrote this directory, and will replace it. Do not edit it.\n"
_YAML = (".yml", ".yaml")
_FILE_NAME = re.compile(
    r"""["']([^"'\n]+\.ya?ml|[^"'\n]*(?:requirements[^"'\n]*|pyproject\.toml|uv\.lock)(?:\[[\w, -]*\])?)["']"""
    r"""|requirements\s*=\s*["']([^"'\n]+)["']"""
)
_HERE = Path(snapshot.ROOT).resolve()


class VendoredCopy(NamedTuple):
    folder: str  # a key of `vendor --json`
    sites: list[str]
    conda_files: list[str]


def vendor(root: Path) -> VendoredCopy:
    root = root.resolve()
    if current_inputs().is_snapshot:
        raise PlanError(
            f"this gpuflow is itself a copy, in {_HERE}. Run the installed `gpuflow vendor`, not `python -m gpuflow`."
        )
    for name in _PACKAGES:
        if os.path.lexists(root / name) and not (root / name / _MARKER).is_file():
            raise PlanError(
                f"{root / name} exists, but `gpuflow vendor` did not write it. Move it away, or choose another "
                "directory."
            )
    data = _snapshot_of(root)
    _require_no_credentials(data)
    try:
        # Build in a staging directory and then move it, so that a failure leaves the old copy intact.
        with tempfile.TemporaryDirectory(dir=root, prefix=".gpuflow-") as staging:
            for name in _PACKAGES:
                shutil.copytree(_HERE / name, Path(staging, name), ignore=shutil.ignore_patterns("__pycache__"))
                Path(staging, name, _MARKER).write_text(_MARKER_TEXT)
            for name, source in library_files().items():
                Path(staging, name).parent.mkdir(exist_ok=True)
                shutil.copyfile(source, Path(staging, name))
            Path(staging, snapshot.SNAPSHOT_FILE).write_text(snapshot.snapshot_source(data), encoding="utf-8")
            for name in _PACKAGES:
                if (root / name).exists():
                    (root / name).rename(Path(staging, f"old-{name}"))
                Path(staging, name).rename(root / name)
    except OSError as error:
        raise PlanError(f"cannot write into {root}: {error}") from None
    return VendoredCopy(
        str(root), list(data["sites"]), [name for name in data["dependency_files"] if name.endswith(_YAML)]
    )


def _snapshot_of(root: Path) -> dict[str, Any]:
    inputs = Inputs()
    for path in _named_files(root):
        with suppress(GpuflowError):  # the name may not refer to a dependency file
            inputs.dependency_file(path, is_conda=path.endswith(_YAML))
    data = inputs.snapshot(str(root), start=str(root))
    del data["layout"]  # it contains this machine's paths, and a vendored copy can work out its own location
    return {**data, "vendored": True, "checksum": snapshot.site_file_checksum(str(root))}


def _require_no_credentials(data: dict[str, Any]) -> None:
    """The copy is committed with the project, but its snapshot may include files that are kept out of git."""
    sites = {f"site `{name}`": site for name, site in data["sites"].items()}
    for origin, content in (sites | data["dependency_files"]).items():
        if text := next(filter(has_credentials, _strings(content)), None):
            raise PlanError(
                f"{origin} has a password or a token, which `gpuflow vendor` would write into the source tree: "
                f"`{text}`. In a URL, replace it with `${{NAME}}`, or move it to ~/.netrc. If it is an environment "
                "variable, pass it to the task as a secret."
            )


def _strings(value: Any) -> Iterator[str]:
    """Each string in a JSON value, with its key if it has one."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from [f"{key!r}: {item!r}"] if isinstance(item, str) else _strings(item)
    elif isinstance(value, list):
        yield from (text for item in value for text in _strings(item))
    else:
        yield str(value)


def _named_files(root: Path) -> Iterator[str]:
    """The dependency files named in modules that use gpuflow. Others are skipped, because they may contain tokens."""
    for module in _python_files(root):
        with suppress(OSError):
            source = module.read_text(encoding="utf-8", errors="replace")
            for name in map("".join, _FILE_NAME.findall(source)) if "gpuflow" in source else ():
                paths = (Path(os.path.normpath(base / name)) for base in (module.parent, root))
                yield from (str(path) for path in paths if path.is_relative_to(root))


def _python_files(root: Path) -> Iterator[Path]:
    for directory, subdirectories, names in os.walk(root):
        is_skipped = "pyvenv.cfg" in names or "conda-meta" in subdirectories or _MARKER in names
        subdirectories[:] = [
            name for name in subdirectories if not (is_skipped or re.match(r"\.|node_modules|__", name))
        ]
        yield from (Path(directory, name) for name in names if name.endswith(".py") and not is_skipped)


def vendored_root() -> Path | None:
    """The source root that the running gpuflow was copied into, if it is such a copy."""
    return _HERE if (_HERE / _PACKAGES[0] / _MARKER).is_file() else None


@cache
def require_current_copy() -> Path | None:
    """Raise if the running gpuflow is a stale vendored copy, before it is submitted. Return `vendored_root()`."""
    if vendored_root() and (reason := _why_stale()):
        raise PlanError(f"the copy of gpuflow in {_HERE} is stale: {reason}. Run `gpuflow vendor` there again.")
    return vendored_root()


def files_for_flow(*packages: Path) -> Iterator[tuple[str, str]]:
    """Yield the local path and the name in Metaflow's code package of each file of gpuflow and of `packages`."""
    is_shipped = current_inputs().is_snapshot and not vendored_root()  # a shipped snapshot is already current
    for package in (_HERE / "gpuflow", *packages):
        for path in sorted(package.rglob("*.py")):
            name = path.relative_to(package.parent).as_posix()
            if is_shipped or name != snapshot.SNAPSHOT_FILE:
                yield str(path), name
    if not current_inputs().is_snapshot:
        yield from ((str(path), name) for name, path in library_files().items())
    if not is_shipped:
        yield _snapshot_file()[1], snapshot.SNAPSHOT_FILE


@cache
def _snapshot_file() -> tuple[tempfile.TemporaryDirectory[str], str]:
    """The directory is returned too, so that the cache keeps it alive."""
    directory = tempfile.TemporaryDirectory(prefix="gpuflow-")
    path = Path(directory.name, "snapshot.py")
    path.write_bytes(snapshot_module())
    return directory, str(path)


def _why_stale() -> str | None:
    """How the running copy differs from the one that `gpuflow vendor` would write now."""
    elsewhere = [entry for entry in sys.path if Path(entry).resolve() != _HERE]
    installed = PathFinder.find_spec(_PACKAGES[0], elsewhere)
    if installed and installed.origin and _digest(Path(installed.origin).parent.parent) != _digest(_HERE):
        return "its code differs from the installed gpuflow"
    try:
        current = _snapshot_of(_HERE)
    except ImportError:  # gpuflow is not installed, and the vendored copy does not include the parsers
        return None
    vendored = discovery.shipped_snapshot() or {}
    changes = {
        "sites": "the site file has changed",
        "default": "another site is now the default",
        "chosen": "another site is now the default",
        "dependency_files": "a conda file or a requirements file has changed",
    }
    return next((change for key, change in changes.items() if current[key] != vendored.get(key)), None)


def _digest(parent: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for name in _PACKAGES for path in (parent / name).rglob("*.py")):
        relative = path.relative_to(parent).as_posix()
        if relative != snapshot.SNAPSHOT_FILE and not relative.startswith(LIBRARY_DIRECTORY):
            digest.update(relative.encode() + path.read_bytes().replace(b"\r\n", b"\n"))  # git may convert line ends
    return digest.hexdigest()
