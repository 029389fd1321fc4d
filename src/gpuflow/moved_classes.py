"""Loading pickles that refer to a class by the module it was in before it moved. This must run on Python 3.7."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Old module -> (class name, current module).
_MOVED = {
    "gpuflow.placement": ("Placement", "gpuflow.plan.placement"),
    "gpuflow.placement.placement": ("Placement", "gpuflow.plan.placement"),
    "gpuflow.environment": ("Environment", "gpuflow.plan.environment"),
    "gpuflow.environment.record": ("Environment", "gpuflow.plan.environment"),
    "gpuflow.formats.requirements": ("Requirements", "gpuflow.dependencies.requirements"),
}


class _Finder:
    """Recreates each old module on import, with only the moved class in it."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name, current = _MOVED[module.__name__]
        setattr(module, name, getattr(import_module(current), name))


def install() -> None:
    sys.meta_path.append(_Finder())
