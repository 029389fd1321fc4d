"""A plan's inputs from the submitting machine: the site file, dependency files and the Python version."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import starmap
from types import FrameType
from typing import Any, NamedTuple

from ..check.compatibility import numbers
from ..check.runner import SWITCHES
from ..errors import GpuflowWarning, SpecError
from . import snapshot
from .discovery import SITE_VARIABLE, shipped_snapshot, site_files
from .site import Site, site_from_file

_RUNNING_PYTHON = "{}.{}".format(*sys.version_info)
_PYTHON_VARIABLE = "GPUFLOW_SUBMIT_PYTHON"
_LIBRARY_PACKAGES = (
    "gpuflow",
    "gpuflow_flyte",
    "gpuflow_metaflow",
    "flyte",
    "flytekit",
    "metaflow",
    "pydantic",
    "dataclasses",
)


def in_flyte_task() -> bool:
    return "FLYTE_INTERNAL_EXECUTION_ID" in os.environ or "_U_RUN_BASE" in os.environ  # the second is Flyte 2's


class CallSite(NamedTuple):
    """The line of the user's code that has called into gpuflow, perhaps through its orchestrator."""

    file: str | None = None  # the module's `__file__`; None in a notebook
    path: str = "<unknown>"  # as tracebacks show it
    line: int = 0
    module: str = "<unknown>"
    is_in_import: bool = False


def call_site() -> CallSite:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARY_PACKAGES:
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "")
    current_inputs().user_packages.add(module.partition(".")[0])
    outer: FrameType | None = frame
    while outer and not outer.f_code.co_filename.startswith("<frozen importlib"):
        outer = outer.f_back
    return CallSite(frame.f_globals.get("__file__"), frame.f_code.co_filename, frame.f_lineno, module, bool(outer))


class SiteFile(NamedTuple):
    sites: Mapping[str, Site] = {}
    default: str | None = None
    path: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"sites": {name: site.to_dict() for name, site in self.sites.items()}, "default": self.default}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], path: str) -> SiteFile:
        sites = {name: site_from_file(table) for name, table in data["sites"].items()}
        return cls(sites, data["default"], path if sites or data["default"] else None)


class Inputs:
    """Reads from the disk, and records what was read, so that a snapshot can carry it into a task."""

    is_snapshot = False

    def __init__(self, python: str = _RUNNING_PYTHON) -> None:
        self.python = os.environ.get(_PYTHON_VARIABLE) or python
        self.dependency_files: dict[str, dict[str, Any]] = {}  # by absolute path
        self._given_paths: dict[str, str] = {}  # path as given -> absolute path
        self.user_packages: set[str] = set()  # the top-level modules that have called into gpuflow
        self.needed_files: list[str] = []  # the files needed to import the user's module
        self._near: dict[str, SiteFile] = {}  # by the path of the file that defines a task
        self.needs_site_file = False  # the user's module cannot be imported without it
        self.task_env: dict[str, str] = {}  # variables that reproduce the plan in a task, even without a snapshot

    def site_files(self, defined_in: str | None = None) -> list[SiteFile]:
        """The nearest site file above the file that defines a task, then the nearest above the working directory."""
        found = [_nearest(".")]
        if defined_in:
            self._near[os.path.abspath(defined_in)] = near = _nearest(os.path.dirname(os.path.abspath(defined_in)))
            found.insert(0, near)
        return [file for file in found if file.path] or [SiteFile()]

    def dependency_file(self, path: str, *, is_conda: bool = False, is_needed: bool = True) -> dict[str, Any]:
        """Read an environment.yml into spec fields, or any other dependency file into `Requirements` fields."""
        from ..dependencies import files

        content = files.read_conda(path) if is_conda else files.read_requirements(path)
        self.dependency_files[os.path.abspath(path)] = content
        self._given_paths[path] = os.path.abspath(path)
        call_site()  # records the caller's package in `user_packages`
        if is_needed:
            self.needed_files.append(os.path.abspath(path))
        return content

    def switches(self) -> dict[str, str]:
        """The environment variables that control the check, as set in the submitting shell."""
        return {name: os.environ[name] for name in SWITCHES if os.environ.get(name)}

    def python_to_pin(self, supported: Sequence[str]) -> str | None:
        """None if the submitting machine's Python is supported, otherwise the nearest supported version."""
        # A vendored snapshot may record a different Python from the running one, which an unpinned image would get.
        for python in [self.python] if in_flyte_task() else [self.python, _RUNNING_PYTHON]:
            if python not in supported:
                self.task_env[_PYTHON_VARIABLE] = python
                return min(supported, key=lambda version: abs(numbers(version)[1] - numbers(python)[1]))
        return None

    def needed_in_task(self, site: Site, plans_in_task: bool) -> str | None:
        """A file or variable without which a task could not import the user's module, or would plan differently."""
        if self.needed_files:
            return self.needed_files[0]
        files = [*self._near.values(), *self.site_files()]
        file = next((file for file in files if site.name in file.sites), files[-1])
        is_chosen_outside = site.name in file.sites or bool(os.environ.get(SITE_VARIABLE))
        if self.needs_site_file or (is_chosen_outside and (plans_in_task or site.models)):
            return file.path or SITE_VARIABLE
        return None

    def snapshot(self, root: str | None, start: str = ".") -> dict[str, Any]:
        """All recorded inputs, for a code archive of `root` (by default, the running script's directory).

        The search for the default site file begins at `start`.
        """
        packages = self.user_packages - {"__main__"} | ({"__main__"} if root is None else set())
        root = os.path.dirname(os.path.abspath(sys.argv[0])) if root is None else root
        return {
            **_nearest(start).to_dict(),
            "layout": snapshot.layout(root, self._given_paths, packages),
            "chosen": os.environ.get(SITE_VARIABLE),
            "near": {snapshot.name_in(root, path): self._near[path].to_dict() for path in sorted(self._near)},
            "dependency_files": self._named_files(root),
            "python": self.python,
        }

    def _named_files(self, root: str) -> dict[str, Any]:
        return {snapshot.name_in(root, path): content for path, content in sorted(self.dependency_files.items())}


class SnapshotInputs(Inputs):
    """Reads from the snapshot that came with this copy of gpuflow."""

    is_snapshot = True

    def __init__(self, saved: Mapping[str, Any]) -> None:
        super().__init__(saved["python"])
        self._saved = saved

    def site_files(self, defined_in: str | None = None) -> list[SiteFile]:
        saved = self._saved
        # Not an error: a task's image may contain an older site file than the submitting machine.
        if saved.get("vendored") and snapshot.site_file_checksum(snapshot.ROOT) not in (None, saved["checksum"]):
            message = (
                f"The site file has changed since gpuflow was copied into {snapshot.ROOT}, but this plan uses the old "
                "version. Run `gpuflow vendor` there again."
            )
            warnings.warn(message, GpuflowWarning, stacklevel=1)
        name = snapshot.find(saved, os.path.abspath(defined_in), saved["near"]) if defined_in else None
        # A module that only the task imports has no entry.
        tables = [saved["near"][name], saved] if name else [saved, *saved["near"].values()]
        path = "gpuflow's copy of the site file"
        if saved.get("vendored"):
            path += " (`gpuflow vendor` updates it)"
        files = [file for table in tables if (file := SiteFile.from_dict(table, path)).path] or [SiteFile()]
        return [file._replace(default=saved["chosen"] or file.default) for file in files]

    def dependency_file(self, path: str, *, is_conda: bool = False, is_needed: bool = True) -> dict[str, Any]:
        if name := snapshot.find(self._saved, path, self._saved["dependency_files"]):
            return dict(self._saved["dependency_files"][name])
        if self._saved.get("vendored") and os.path.exists(path):  # `vendor` cannot detect computed paths
            with suppress(ImportError):
                return super().dependency_file(path, is_conda=is_conda, is_needed=is_needed)
        raise SpecError(
            f"`{path}` is not among the dependency files that came with this copy of gpuflow. Create the spec at the "
            "top level of a module, and register it again."
        )

    def switches(self) -> dict[str, str]:
        return {**self._saved.get("switches", {}), **super().switches()}

    def snapshot(self, root: str | None, start: str = ".") -> dict[str, Any]:
        files = {**self._saved["dependency_files"], **self._named_files(snapshot.ROOT)}
        return {**self._saved, "dependency_files": files}


@cache
def current_inputs() -> Inputs:
    saved = shipped_snapshot()
    return Inputs() if saved is None else SnapshotInputs(saved)


def _nearest(start: str) -> SiteFile:
    return next(filter(None, starmap(_parse, site_files(start))), SiteFile())


@cache
def _parse(path: str, content: bytes) -> SiteFile | None:
    from . import site_file

    parsed = site_file.parse(path, content)
    return parsed and SiteFile(*parsed, path)
