"""Detects the import of a GPU library.

Every Python process in the job loads this module, so it imports only modules that Python has already loaded.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable

    # Called with the module's name and file, and whether this process is a fork. It may raise to prevent the import.
    # It may return a function, which is called after the import.
    OnImport = Callable[[str, str, bool], "Callable[[], None] | None"]

WATCH_VARIABLE = "GPUFLOW_WATCH"  # the top-level modules whose import has yet to be checked
PACKAGE = "_gpuflow_check"  # a separate name, so that it cannot conflict with a gpuflow that the job has installed
_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(os.path.abspath(globals().get("__file__", ""))))


def is_watched(name: str) -> bool:
    return name in os.environ.get(WATCH_VARIABLE, "").split(",")


class Finder:
    def __init__(self, on_import: "OnImport") -> None:
        self.on_import = on_import
        self.pid = os.getpid()
        self._finding: set[str] = set()  # prevents recursion, because other hooks also call every finder

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name in self._finding or not is_watched(name):
            return None
        self._finding.add(name)
        try:
            finders = (finder for finder in list(sys.meta_path) if hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._finding.discard(name)
        # `importlib.util.find_spec` also calls this without importing, so the check waits until the loader is called.
        if spec and spec.origin and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(self, spec)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, finder: Finder, spec: "Any") -> None:
        self._finder, self._spec, self._loader = finder, spec, spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: "ModuleType") -> None:
        spec, finder = self._spec, self._finder
        if spec.loader is self:
            spec.loader = module.__loader__ = self._loader
        finish = finder.on_import(spec.name, spec.origin, os.getpid() != finder.pid) if is_watched(spec.name) else None
        try:
            self._loader.exec_module(module)
        except KeyboardInterrupt:
            finish = None
            raise
        finally:
            if finish:
                finish()


def check_module(name: str) -> "Any":
    """Import a module from the copy of the check that contains this file, regardless of what the job has installed."""
    from importlib import import_module, util

    if PACKAGE not in sys.modules:
        spec: Any = util.spec_from_file_location(PACKAGE, os.path.join(_PACKAGE_DIRECTORY, "__init__.py"))
        sys.modules[PACKAGE] = util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[PACKAGE])
    return import_module(f"{PACKAGE}.{name}")


def _start_import_check(name: str, origin: str, is_fork: bool) -> "Callable[[], None] | None":
    try:
        return check_module("at_import").start_in_command(name, origin, is_fork)  # type: ignore[no-any-return]
    except Exception:  # noqa: BLE001  # an error here must not stop the job
        return None


def install() -> None:
    sys.meta_path.insert(0, Finder(_start_import_check))
