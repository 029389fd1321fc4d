"""Signs that torch will load a different CUDA library from the one that it was built against."""

from __future__ import annotations

import os
from typing import Sequence

from ..compatibility import numbers
from ..facts import Library
from ..libraries import SYMBOL_PREFIXES, component
from . import symbols
from .installed import Package
from .loader import Loader

_DEPENDENTS = ("libtorch_cuda.so", "libc10_cuda.so", "libtorch_cpu.so", "libcusparse.so")
_MAX_SYMBOLS_SHOWN = 3


def inspect(libraries: Sequence[Library], loader: Loader, torch: Package, cuda: str) -> list[Library]:
    prefixes = "|".join(SYMBOL_PREFIXES.values()).encode()
    dependents = [path for path in loader.files if os.path.basename(path).startswith(_DEPENDENTS)]
    # TORCH_USE_RTLD_GLOBAL makes torch bind its symbols only when they are first called.
    imports = (
        {}
        if os.environ.get("TORCH_USE_RTLD_GLOBAL")
        else {path: symbols.imports(path, prefixes) for path in dependents}
    )
    return [
        _flag_missing_symbols(_flag_wrong_wheel(library, torch, cuda), imports, loader) if library.path else library
        for library in libraries
    ]


def _flag_missing_symbols(library: Library, imports: dict[str, list[str]], loader: Loader) -> Library:
    prefix = SYMBOL_PREFIXES.get(library.name.partition(".")[0])
    for dependent, names in imports.items():
        # If only another NVIDIA library needs the shadowed one, torch may recover by preloading the wheels.
        if prefix and not (library.hides and component(os.path.basename(dependent))):
            needed = [name for name in names if name.startswith(prefix)]
            missing = symbols.undefined(needed, [*loader.copies_of(library), *loader.files])
            if missing:
                return library._replace(
                    needed_by=os.path.basename(dependent), missing_symbols=missing[:_MAX_SYMBOLS_SHOWN]
                )
    return library


def _flag_wrong_wheel(library: Library, torch: Package, cuda: str) -> Library:
    """Flag a wheel that is too old or overwritten. cuDNN, NCCL and a few others use one directory for all CUDAs."""
    stem = f"nvidia_{component(library.name)}_cu"
    wheel = f"{stem}{cuda.partition('.')[0]}"
    other_wheel = next((name for name in torch.distributions if name.startswith(stem) and name != wheel), None)
    if wheel not in torch.distributions or f"{os.sep}nvidia{os.sep}" not in str(library.path):
        return library
    if other_wheel and torch.differs_from_record(wheel, str(library.path)):
        return library._replace(overwritten_by=other_wheel.replace("_", "-"))
    # Within a major version, only cuDNN's version is checked at run time.
    pin = torch.pin("torch", wheel.replace("_", "-")) if library.name.startswith("libcudnn.") else None
    version = (torch.distribution(wheel) or ("", ""))[1]
    if pin and numbers(version)[:2] < numbers(pin)[:2]:
        return library._replace(older_than_pin=f"{wheel.replace('_', '-')} is {version}, but torch asks for {pin}")
    return library


def flag_old_cudnn(libraries: Sequence[Library], package: Package, cuda: str, minimum: str) -> list[Library]:
    """XLA rejects a cuDNN with a lower minor version than it was built with, and torch may have pinned one."""
    wheel = f"nvidia_cudnn_cu{cuda.partition('.')[0]}"
    version = package.version(wheel)
    is_older = version and numbers(version)[:2] < numbers(minimum)[:2]
    message = f"{wheel.replace('_', '-')} is {version}, but the framework asks for {minimum}"
    return [
        library._replace(older_than_pin=message) if is_older and "/nvidia/cudnn/" in (library.path or "") else library
        for library in libraries
    ]
