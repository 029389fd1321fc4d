"""Finding kustomize patches. Content is not enough, because a patch with an image looks like a complete object."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ...errors import InputError
from ...formats.text import read_text
from .api.manifests import load_objects

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def patch_files(paths: Iterable[str]) -> set[str]:
    """The absolute paths of the patches listed by kustomizations in the parent directories of `paths`.

    Searching the parents is enough, because kustomize reads patches only from a kustomization's directory or below.
    """
    directories = {parent for path in paths for parent in Path(os.path.abspath(path)).parents}
    files = (directory / name for directory in directories for name in KUSTOMIZATIONS)
    return {os.path.normpath(file.parent / patch) for file in files if os.path.isfile(file) for patch in _patches(file)}


def _patches(file: Path) -> Iterator[str]:
    with suppress(InputError):
        for kustomization in load_objects(read_text(str(file)), str(file)):
            for entries in map(kustomization.get, ("patches", "patchesStrategicMerge")):
                for entry in entries if isinstance(entries, list) else ():
                    yield str(entry.get("path") if isinstance(entry, dict) else entry)
