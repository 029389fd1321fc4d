"""All of gpuflow's uses of the SDK's private API. With an incompatible release, launching a task fails."""

from __future__ import annotations

import functools
import gzip
import inspect
import shutil
from collections.abc import Callable
from contextvars import ContextVar
from importlib import import_module
from typing import Any

import flyte

from gpuflow import PlanError
from gpuflow.adapter import CodeArchive

_SERDE, _BUNDLE = "_internal.runtime.task_serde", "_code_bundle.bundle"
_PACKAGES = ("gpuflow", "gpuflow_flyte")
# A module, a function in it, and the wrapped function that it has to call.
_CALLS = (
    (_SERDE, "translate_task_to_wire", "get_proto_task"),
    (_BUNDLE, "build_code_bundle", "list_files_to_bundle"),
    (_BUNDLE, "build_code_bundle", "create_bundle"),
    (_BUNDLE, "build_code_bundle_from_relative_paths", "list_relative_files_to_bundle"),
    (_BUNDLE, "build_code_bundle_from_relative_paths", "create_bundle"),
)
_is_serializing = ContextVar("is_serializing", default=False)


def _incompatibility(what: str) -> PlanError:
    return PlanError(
        f"gpuflow is not compatible with flyte {flyte.__version__} ({what}), and will not launch a task that may lack "
        "its GPU. Upgrade gpuflow, or use a flyte from 2.6 to 2.12."
    )


def _private(module: str, name: str) -> Any:
    try:
        return getattr(import_module(f"flyte.{module}"), name)
    except (ImportError, AttributeError) as error:
        raise _incompatibility(str(error)) from None


def install(after_serializing: Callable[[Any, Any, Any, bool], None]) -> None:
    """Wrap the SDK's functions for serializing tasks and bundling code.

    `after_serializing(message, task, context, is_launch)` is called for each task, and edits the message in place.
    """

    def serialized(original: Callable[..., Any], task: Any, context: Any, task_context: Any = None) -> Any:
        token = _is_serializing.set(True)
        try:
            template = original(task, context, task_context)
        finally:
            _is_serializing.reset(token)
        after_serializing(template, task, context, task_context is not None or context.image_cache is not None)
        return template

    wrappers: dict[str, Callable[..., Any]] = {"get_proto_task": serialized, "create_bundle": _bundle_with_gpuflow}
    for module, name in {(module, name) for module, _, name in _CALLS}:
        wrapper = functools.partial(wrappers.get(name, _list_with_gpuflow), _private(module, name))
        setattr(import_module(f"flyte.{module}"), name, wrapper)


def require_wrappers() -> None:
    for module, caller, name in _CALLS:
        code = getattr(inspect.unwrap(_private(module, caller)), "__code__", None)
        if code is None or name not in code.co_names or not _is_wrapped(_private(module, name)):
            raise _incompatibility(f"`{caller}` does not call gpuflow's `{name}`")


def _is_wrapped(function: Any) -> bool:
    return getattr(getattr(inspect.unwrap(function), "func", None), "__module__", None) == __name__


def require_wrapped_serialization() -> None:
    """Raise unless gpuflow's wrapper is active. Call this from a hook that runs while the SDK serializes a task."""
    if not _is_serializing.get():
        raise _incompatibility("it serializes a task without `get_proto_task`")


def _source_root(original: Callable[..., Any], args: Any, kwargs: Any) -> str:
    return str(inspect.signature(original).bind(*args, **kwargs).arguments["source"])


def _list_with_gpuflow(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    require_wrappers()
    files, digest = original(*args, **kwargs)
    return files, CodeArchive(_source_root(original, args, kwargs), *_PACKAGES).digest_with(digest)


def _bundle_with_gpuflow(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    path, *sizes = original(*args, **kwargs)
    plain = path.with_name("with-gpuflow.tar")  # in the SDK's temporary directory
    with gzip.open(path) as source, plain.open("wb") as target:
        shutil.copyfileobj(source, target)
    CodeArchive(_source_root(original, args, kwargs), *_PACKAGES).append_to(plain)
    with plain.open("rb") as source, gzip.GzipFile(path, "wb", compresslevel=6, mtime=0) as target:
        shutil.copyfileobj(source, target)
    return path, *sizes


def serialize(task: Any, context: Any) -> Any:
    """The public `flyte.extras.serialize` cannot be called from the SDK's event loop."""
    return _private(_SERDE, "get_proto_task")(task, context)


def rename_pool(template: Any, task: Any, context: Any) -> None:
    """Recompute the name of a pool of reused containers. It is a hash of the pod, which gpuflow has changed."""
    template.ClearField("custom")
    _private(_SERDE, "add_reusable")(template, task.reusable, context.code_bundle, task.parent_env_name)


def set_declaring_file(environment: Any, path: str) -> None:
    """A relative `include=` is resolved from this file. By default, the SDK would use the subclass's file."""
    environment._declaring_file = path


def layers_of(image: flyte.Image) -> list[Any]:
    if not hasattr(image, "_layers"):
        raise _incompatibility("an Image has no `_layers`")
    return list(image._layers)


def with_layers(image: flyte.Image, layers: list[Any]) -> flyte.Image:
    changed = image.clone()
    object.__setattr__(changed, "_layers", tuple(layers))
    return changed
