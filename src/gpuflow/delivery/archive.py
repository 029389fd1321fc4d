"""Adds gpuflow's files to an orchestrator's code archive."""

from __future__ import annotations

import hashlib
import io
from pathlib import Path

from ..check.compatibility import numbers
from ..dependencies import pip
from ..errors import PlanError
from ..site.inputs import current_inputs
from ..site.snapshot import ROOT, SNAPSHOT_FILE, snapshot_source

LIBRARY_DIRECTORY = pip.SHIPPED_LIBRARY.replace(".", "/")
_START_OF_1981 = 347155200


def library_files() -> dict[str, Path]:
    """The modules of `packaging`, keyed by the paths where gpuflow looks for them inside a task."""
    directory = Path(pip.library().__file__).parent
    return {f"{LIBRARY_DIRECTORY}/{path.name}": path for path in sorted(directory.glob("*.py"))}


def snapshot_module(root: str | None = None) -> bytes:
    """The content of `SNAPSHOT_FILE`: a snapshot of the input files on the submitting machine.

    `root` is the directory that the code archive contains. It defaults to the running script's directory.
    """
    inputs = current_inputs()
    return snapshot_source({**inputs.snapshot(root), "switches": inputs.switches()}).encode()


class CodeArchive:
    """What gpuflow adds to an archive of the directory `root`: these packages, `packaging`, and a fresh snapshot."""

    def __init__(self, root: str, *packages: str) -> None:
        paths = sorted(path for package in packages for path in Path(ROOT, package).rglob("*.py"))
        self.files = {
            **{path.relative_to(ROOT).as_posix(): path.read_bytes() for path in paths},
            **{name: path.read_bytes() for name, path in library_files().items()},
            SNAPSHOT_FILE: snapshot_module(root),
        }

    def append_to(self, tar_path: str | Path) -> None:
        """Appending also replaces existing files, because `tar` extracts the last member with a given name."""
        import tarfile  # slow to import, and Metaflow's tasks never need it

        with tarfile.open(tar_path, "a") as archive:
            for name, content in self.files.items():
                member = tarfile.TarInfo(name)  # a fixed time and no owner keep the archive's version stable
                member.size, member.mtime = len(content), _START_OF_1981
                archive.addfile(member, io.BytesIO(content))

    def digest_with(self, digest: str) -> str:
        """Combine the archive's digest with these files, because SDKs skip the upload if they have seen the digest."""
        return hashlib.md5(b"".join([digest.encode(), *self.files.values()]), usedforsecurity=False).hexdigest()


def require_task_python(python: str | None, task: str) -> None:
    """Every task imports its module again at run time, so it must be able to import gpuflow too."""
    if (3,) < numbers(str(python or "").lstrip("=")) < (3, 10):
        raise PlanError(
            f"`{task}` would run on Python {python}, where it could not import gpuflow. Give it Python 3.10 or later."
        )
