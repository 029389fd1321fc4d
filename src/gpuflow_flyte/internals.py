"""Wraps private flytekit functions, so that gpuflow is added to every code archive that flytekit packs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

import flytekit
from flytekit.tools import fast_registration, script_mode

from gpuflow import PlanError
from gpuflow.adapter import CodeArchive

_PACKAGES = ("gpuflow", "gpuflow_flyte")
_source_root = ContextVar("source_root", default=".")  # of the archive that flytekit is about to pack


def _compress_tarball(original: Callable[..., Any], source: str, output: str) -> Any:
    """For `register`, `package` and `run --copy`."""
    CodeArchive(_source_root.get(), *_PACKAGES).append_to(source)
    return original(source, output)


def _ls_files(original: Callable[..., Any], source_path: str, *args: Any, **kwargs: Any) -> Any:
    files, digest = original(source_path, *args, **kwargs)
    _source_root.set(str(source_path))
    return files, CodeArchive(str(source_path), *_PACKAGES).digest_with(digest)


def _compute_digest(original: Callable[..., Any], source: Any, *args: Any, **kwargs: Any) -> Any:
    """flytekit calls this instead of `ls_files` when no `--copy` is given."""
    if not isinstance(source, list):
        _source_root.set(str(source))
    return original(source, *args, **kwargs)


def _add_modules(original: Callable[..., Any], source: str, destination: str, modules: Any) -> None:
    """For `run --remote` and `FlyteRemote.register_script`. The destination is flytekit's temporary directory."""
    original(source, destination, modules)
    for name, content in CodeArchive(str(source), *_PACKAGES).files.items():
        path = Path(destination, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


# (module, function that packs an archive, function that it must call, gpuflow's wrapper for the latter)
_WRAPPED: tuple[tuple[ModuleType, str, str, Callable[..., Any]], ...] = (
    (fast_registration, "fast_package", "compress_tarball", _compress_tarball),
    (fast_registration, "fast_package", "ls_files", _ls_files),
    (fast_registration, "fast_package", "compute_digest", _compute_digest),
    (script_mode, "compress_scripts", "add_imported_modules_from_source", _add_modules),
)


@functools.cache
def ship_in_archives() -> None:
    for module, _, name, wrapper in _WRAPPED:
        if hasattr(module, name):
            setattr(module, name, functools.partial(wrapper, getattr(module, name)))


def require_archive_hooks() -> None:
    """Raise if this flytekit would pack an archive without calling the wrappers."""
    for module, packer, name, _ in _WRAPPED:
        code = getattr(getattr(module, packer, None), "__code__", None)
        if code is None or name not in code.co_names:
            raise PlanError(
                f"gpuflow cannot add itself to the code archive of flytekit {flytekit.__version__}, whose `{packer}` "
                f"does not call `{name}`. Upgrade gpuflow, or run `gpuflow vendor` in the source root."
            )
