"""Makes this package available as files, so that another Python can run it."""

from __future__ import annotations

import os
import stat
import sys
import zlib
from contextlib import suppress
from functools import lru_cache
from typing import Mapping

_TEMP_DIRECTORIES = ("/tmp", "/var/tmp", "/dev/shm")  # /dev/shm is writable even if a pod's root is read-only
_UNMAPPED_UID = 65534
_WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH


@lru_cache(maxsize=None)
def hook_directory() -> str | None:
    """The package's `hook` directory. None if the package was loaded from memory and cannot be written anywhere."""
    package = sys.modules[__package__]
    sources = getattr(package.__loader__, "sources", None)  # only the bundle's loader has this
    root = _write_sources(sources) if sources else os.path.dirname(os.path.abspath(package.__file__ or ""))
    directory = os.path.join(root or "", "hook")
    is_usable = root and os.pathsep not in directory and os.path.isfile(os.path.join(directory, "sitecustomize.py"))
    return directory if is_usable else None


def _write_sources(sources: Mapping[str, str]) -> str | None:
    """No process remains to delete the files afterwards, so all of a user's jobs on a node share one copy."""
    packages = {name.rpartition(".")[0] for name in sources}
    files = {
        os.path.join(*(f"{name}.__init__" if name in packages else name).split(".")[1:]) + ".py": source.encode()
        for name, source in sources.items()
    }
    name = f"gpuflow-{os.geteuid()}-{zlib.crc32(b''.join(files.values())):08x}"
    for parent in filter(os.path.isabs, (os.environ.get("TMPDIR", ""), *_TEMP_DIRECTORIES)):
        with suppress(OSError):
            status = os.stat(parent)
            is_safe_from_others = status.st_mode & stat.S_ISVTX or not status.st_mode & _WRITABLE_BY_OTHERS
            # In a user namespace, as under Apptainer, root's directories appear to belong to the user `nobody`.
            owners = [0, os.geteuid()]
            if parent in _TEMP_DIRECTORIES:
                owners.append(_UNMAPPED_UID)
            if is_safe_from_others and status.st_uid in owners and os.pathsep not in parent:
                return _write_files(os.path.abspath(os.path.join(parent, name)), files)
    return None


def _write_files(directory: str, files: Mapping[str, bytes]) -> str:
    _make_private(directory)
    for subdirectory in sorted({os.path.dirname(name) for name in files} - {""}):  # parents first
        _make_private(os.path.join(directory, subdirectory))
    for name, content in files.items():
        path = os.path.join(directory, name)
        if not os.path.exists(path):  # a temp-file cleaner may have deleted single files
            partial = f"{path}.{os.urandom(8).hex()}"  # several ranks may write at once
            with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), "wb") as file:
                file.write(content)
            os.replace(partial, path)
    return directory


def _make_private(directory: str) -> None:
    """Anyone who can write there can run code in the job. It stays readable, because the job may switch users."""
    with suppress(FileExistsError):
        os.mkdir(directory, 0o755)
    status = os.lstat(directory)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & _WRITABLE_BY_OTHERS:
        raise PermissionError(directory)
