"""Reading and editing a step's decorators."""

from __future__ import annotations

import functools
import sys
from typing import Any

from metaflow import UserStepDecorator

from .access import private


def name_of(mutable_step: Any) -> str:
    return str(private(mutable_step, "_my_step.name"))


def decorators_of(mutable_step: Any) -> list[Any]:
    return private(mutable_step, "_my_step.decorators")  # type: ignore[no-any-return]


def add_step_decorator(mutable_step: Any, decorator_class: type) -> Any:
    mutable_step.add_decorator(functools.partial(private("decorators", "_base_step_decorator"), decorator_class))
    return next(decorator for decorator in decorators_of(mutable_step) if isinstance(decorator, decorator_class))


def _decorator_class(name: str) -> Any:
    return next(
        decorator_class for decorator_class in private("plugins", "STEP_DECORATORS") if decorator_class.name == name
    )


def defaults_of(name: str) -> dict[str, Any]:
    return dict(_decorator_class(name).defaults)


def ensure_decorator(decorators: list[Any], name: str) -> Any:
    """Find or add the step's decorator of this name. Adding it this late cannot displace the user's `--with`."""
    found = next((decorator for decorator in decorators if decorator.name == name), None)
    if found is None:
        found = _decorator_class(name)(statically_defined=True)
        decorators.append(found)
    found.external_init()
    return found


def set_attribute(decorator: Any, name: str, value: Any) -> None:
    decorator.attributes[name] = value
    for record in ("_attributes_with_user_values", "_user_defined_attributes"):  # stock, and the Netflix extension
        if hasattr(decorator, record):
            getattr(decorator, record).add(name)


def flow_attributes(flow: Any, name: str) -> dict[str, Any]:
    return next((dict(decorator.attributes) for decorator in private(flow, "_flow_decorators").get(name, ())), {})


def leave_out_of_package(decorator_module: str, *packages: str) -> None:
    """Stop Metaflow from packaging modules that `add_to_package` already ships.

    To ship a module itself, Metaflow reads the metadata of every installed distribution, even for a local run.
    """
    getattr(type(UserStepDecorator), "_import_modules", set()).discard(decorator_module)
    for name in packages:
        vars(sys.modules[name])["METAFLOW_PACKAGE_POLICY"] = "exclude"


def leave_out_of_merges(name: str) -> None:
    """Make `merge_artifacts` skip an artifact. It fails if branches differ, even in a name with an underscore."""
    private("flowspec", "INTERNAL_ARTIFACTS_SET").add(name)


def default_gpu_vendor() -> str:
    return str(private("metaflow_config", "KUBERNETES_GPU_VENDOR"))
