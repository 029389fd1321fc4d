"""Finding the files that a command is given, directly or in directories, and replacing them safely."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from ..errors import InputError


def files_in(
    paths: Sequence[str], is_wanted: Callable[[str], bool], exclude: Sequence[str] = ()
) -> Iterator[tuple[str, bool]]:
    """Yield each file and whether it was named explicitly. `is_wanted` filters the files found in directories."""
    for path in (path for path in dict.fromkeys(paths) if path == "-" or not _is_excluded(path, exclude)):
        if not os.path.isdir(path):
            yield path, True
        for directory, subdirectories, names in os.walk(path):
            subdirectories[:] = sorted(
                name for name in subdirectories if not name.startswith(".") and name != "node_modules"
            )
            inside = (os.path.normpath(os.path.join(directory, name)) for name in sorted(names))
            yield from (
                (file, False)
                for file in inside
                if os.path.isfile(file) and not _is_excluded(file, exclude) and is_wanted(file)
            )


def _is_excluded(path: str, patterns: Sequence[str]) -> bool:
    """A pattern may match any consecutive path components, so a directory's name excludes everything in it."""
    whole = f"/{os.path.normpath(path).strip('/')}/"
    globs = (os.path.normpath(pattern).strip("/") for pattern in patterns)
    return any(fnmatchcase(whole, f"*/{form}/*") for glob in globs for form in (glob, glob.replace("**/", "")))


def replace_files(contents: Mapping[str, bytes]) -> None:
    """Write temporary files first and then rename them all, so that a full disk or a signal truncates no file."""
    staged: dict[Path, Path] = {}
    try:
        for name, content in contents.items():
            target = Path(name).resolve()
            if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
                raise OSError(errno.EACCES, "it is read-only or not a regular file")
            with target.with_name(f".gpuflow-{os.getpid()}-{len(staged)}").open("xb") as file:
                staged[target] = Path(file.name)
                if target.exists():
                    shutil.copymode(target, file.name)
                    with suppress(PermissionError, AttributeError):  # this needs root, and Windows has no chown
                        os.chown(file.name, target.stat().st_uid, target.stat().st_gid)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for target, written in staged.items():
            name = str(target)  # for the error message
            written.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {name}: {error.strerror}.") from None
    finally:
        for written in staged.values():
            written.unlink(missing_ok=True)
