"""Declare a task's GPU requirements in one place.

    from gpuflow import GpuSpec, resolve

    plan = resolve(GpuSpec("A100:2", torch="2.6.0"), site="gke")

Names are imported lazily, so that `gpuflow.check` starts quickly and runs on Python 3.7.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any, List

from . import moved_classes

if TYPE_CHECKING:
    from .catalog import Build, GpuModel
    from .errors import ConflictError, GpuflowError, GpuflowWarning, PlanError, SiteError, SpecError
    from .plan import Plan
    from .schedulers.planning import resolve
    from .schedulers.render import render
    from .site import Site
    from .spec import GpuSpec

    __version__: str

__all__ = [
    "Build",
    "ConflictError",
    "GpuModel",
    "GpuSpec",
    "GpuflowError",
    "GpuflowWarning",
    "Plan",
    "PlanError",
    "Site",
    "SiteError",
    "SpecError",
    "render",
    "resolve",
]

_MODULES = {
    "Build": "catalog",
    "GpuModel": "catalog",
    "GpuSpec": "spec",
    "Plan": "plan",
    "Site": "site",
    "render": "schedulers.render",
    "resolve": "schedulers.planning",
}


def __getattr__(name: str) -> Any:
    if name == "METAFLOW_PACKAGE_POLICY":
        # Makes Metaflow ship gpuflow for a flow that imports it but has no `@gpu` to do so. A vendored copy is
        # excluded, because Metaflow crashes on a copy that shadows the installed package.
        return "exclude" if import_module(".delivery.vendoring", __name__).vendored_root() else "include"
    if name == "__version__":
        return import_module(".check.version", __name__).VERSION
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES.get(name, 'errors')}", __name__), name)


def __dir__() -> List[str]:
    return sorted({*globals(), *__all__, "__version__"})


moved_classes.install()

if "GPUFLOW_EXPECT" in os.environ:  # in a task's container
    import atexit

    from .exit_report import print_if_unchecked

    atexit.register(print_if_unchecked)
