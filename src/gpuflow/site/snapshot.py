"""A snapshot of the submitting machine's files, shipped into a task.

A task imports the user's module again, but has no site file, no dependency files and no parsers for them. An adapter
therefore ships their parsed contents as the module `gpuflow._snapshot_data`. If that module exists, it is the only
source of inputs, and because `resolve` is pure, the task computes the same plan.
"""

from __future__ import annotations

import os
import sys
import zlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from .discovery import site_files

SNAPSHOT_FILE = "gpuflow/_snapshot_data.py"
# The directory that contains the running gpuflow package.
ROOT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


def snapshot_source(data: Mapping[str, Any]) -> str:
    from pprint import pformat

    header = '"""A snapshot of the files on the submitting machine. Written by gpuflow; do not edit."""'
    return f"{header}\n\nSNAPSHOT = {pformat(data, sort_dicts=False)}\n"


def site_file_checksum(directory: str) -> int | None:
    """Checksum the nearest site file, to detect edits without a parser. Ignores line endings, which git may convert."""
    return next((zlib.crc32(content.replace(b"\r", b"")) for _, content in site_files(directory)), None)


def name_in(root: str, path: str | os.PathLike[str]) -> str:
    """The name under which a snapshot of `root` stores a file."""
    name = _joined(".", os.path.relpath(path, root))
    if not name.startswith(".."):
        return name
    resolved = _joined(".", os.path.relpath(os.path.realpath(path), os.path.realpath(root)))
    return name if resolved.startswith("..") else resolved  # `path` or `root` goes through a symlink


def layout(root: str, paths: Mapping[str, str], packages: Collection[str]) -> dict[str, Any]:
    """The information that a task needs to map a path to a file in the snapshot.

    `root` is the top of the code archive. `paths` maps each path that was read, as given, to its absolute path.
    `packages` are the user's top-level packages, which may be in a different place in the task.
    """
    directories = {name: directory for name in sorted(packages) if (directory := _directory_of(name))}
    relative = {name_in(".", path): name_in(root, path) for path in sorted(paths.values())}
    relative |= {
        _joined(".", given): name_in(root, paths[given]) for given in sorted(paths) if not os.path.isabs(given)
    }
    return {
        "root": os.path.abspath(root) if any(map(os.path.isabs, paths)) else None,
        "packages": {name: name_in(root, directory) for name, directory in directories.items()},
        "relative": relative,
        # A task starts in the root, where `Path.cwd() / name` looks like a file in the root, unless it is listed here.
        "not_in_root": [name for name in relative if not os.path.exists(os.path.join(root, name))],
    }


def find(saved: Mapping[str, Any], path: str | os.PathLike[str], names: Collection[str]) -> str | None:
    """The entry of `names` for the file at `path`, given that files have different locations in a task."""
    return next((name for name in _names_of(saved, os.fspath(path)) if name in names), None)


def _names_of(saved: Mapping[str, Any], path: str) -> Iterator[str]:
    if saved.get("vendored"):  # the vendored copy is in the source root, wherever that is
        yield from [name_in(ROOT, path), *([] if os.path.exists(path) else [_joined(".", path)])]
        return
    saved_layout = saved["layout"]
    # Directory on this machine -> its name in the snapshot.
    anchors = {ROOT: "."} | {_directory_of(package): name for package, name in saved_layout["packages"].items()}
    if "__main__" in saved_layout["packages"]:
        # The archive is unpacked around the flow's file, but gpuflow is unpacked elsewhere.
        anchors = {
            directory: name
            for directory, name in anchors.items()
            if directory != ROOT or directory == _directory_of("__main__")
        }
    anchors |= {saved_layout["root"]: "."}
    known = {directory: name for directory, name in anchors.items() if directory}
    # A task starts in or outside the root of its code. In both cases, resolve a relative path as at submission.
    cwd = next(_from_anchors(known, "."), ".")
    if not os.path.isabs(path) and (cwd == "." or cwd.startswith("..")):
        yield saved_layout["relative"].get(_joined(".", path), "")
        return
    yield from _from_anchors(known, path)
    if cwd == "." and name_in(".", path) in saved_layout["not_in_root"]:
        yield saved_layout["relative"][name_in(".", path)]


def _from_anchors(anchors: Mapping[str, str], path: str) -> Iterator[str]:
    """Yield the path's snapshot name via the innermost anchor that contains it, or via every anchor if none does."""
    containing = [directory for directory in anchors if not name_in(directory, path).startswith("..")]
    for directory in [max(containing, key=len)] if containing else anchors:
        yield _joined(anchors[directory], name_in(directory, path))


def _directory_of(package: str) -> str | None:
    file = getattr(sys.modules.get(package), "__file__", None)
    return os.path.dirname(os.path.abspath(file)) if file else None


def _joined(directory: str, path: str) -> str:
    return os.path.normpath(os.path.join(directory, path)).replace(os.sep, "/")
