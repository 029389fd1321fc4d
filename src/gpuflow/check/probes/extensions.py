"""Compares compiled extension packages with the installed torch, without importing them."""

from __future__ import annotations

import os
import re
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Iterable

from ..compatibility import numbers
from ..facts import Extension, Framework, Library
from ..packages import EXTENSIONS
from . import fatbin, installed, symbols
from .elf import Elf, ElfError
from .files import names_in
from .installed import Package
from .loader import Loader, runpath_closure

# Functions, and the type information, virtual tables and static variables of classes, as C++ mangles them.
_TORCH_SYMBOL = rb"_Z(T[ISVHW]|GV|Z)?NK?(3c10|2at|5torch|6caffe2)|aoti_torch_|torch_"
_TORCH_LIBRARY = r"lib(c10|torch|caffe2)(_\w+)?\.so"
_LARGEST_PROVIDERS = ("libtorch_cpu.so", "libc10.so")
_MAX_SYMBOLS_SHOWN = 3


def probe(modules: Iterable[str], torch: Framework, loader: Loader | None) -> tuple[Extension, ...]:
    directory = os.path.join(torch.path, "lib")
    names = [name for name in names_in(directory) if re.fullmatch(_TORCH_LIBRARY, name)]
    # Debian and some conda builds keep torch's libraries elsewhere. In that case no symbol can be reported as missing.
    is_complete = set(names) >= set(_LARGEST_PROVIDERS)
    providers = [os.path.join(directory, name) for name in dict.fromkeys((*_LARGEST_PROVIDERS, *names)) if is_complete]
    packages = ((module, installed.find(module)) for module in modules)
    return tuple(_read(module, package, torch, providers, loader) for module, package in packages if package)


def _read(module: str, package: Package, torch: Framework, providers: list[str], loader: Loader | None) -> Extension:
    name, version = package.distribution(rf"{module}(_full)?") or (module, "")
    found = Extension(module, version, package.directory, requires_torch=package.pin(name, "torch"))
    compiled = EXTENSIONS[module]
    # If a module has several files, Python imports the one whose suffix comes first in EXTENSION_SUFFIXES.
    by_stem = {
        path[: -len(suffix)]: path
        for suffix in reversed(EXTENSION_SUFFIXES)
        for path in package.files(compiled.directory, f"({compiled.libraries}){re.escape(suffix)}")
    }
    paths = list(by_stem.values())
    if module == "bitsandbytes":
        paths = _bitsandbytes_library(paths, package, torch)
    else:  # torchcodec has one set of libraries for each FFmpeg version, and all sets need the same symbols from torch
        paths = list({re.sub(r"\d\.so$", "", path): os.path.normpath(path) for path in paths}.values())
    absent = [Library(os.path.basename(path), module) for path in paths if not os.path.exists(path)]
    needed = loader.branch().load(paths, preloads=True) if loader else []
    dependencies = [path for path in runpath_closure(*paths) if path not in providers]
    imports = {name for path in paths if providers for name in symbols.imports(path, _TORCH_SYMBOL)}
    architectures = [name for path in paths for name in fatbin.architectures(path)]
    return found._replace(
        missing_symbols=symbols.undefined(imports, [*providers, *dependencies])[:_MAX_SYMBOLS_SHOWN],
        missing_libraries=(
            *absent,
            *(library for library in needed if library.path is None),
            *(_absent_from_torch(paths, [*providers, *dependencies]) if providers and torch.installer == "pip" else ()),
        ),
        architectures=tuple(dict.fromkeys(architectures)),
    )


def _absent_from_torch(paths: list[str], present: list[str]) -> list[Library]:
    """The torch libraries that these files need but that are missing, such as libc10_cuda.so in a CPU build."""
    absent: dict[str, Library] = {}
    for path in paths:
        try:
            with Elf(path) as elf:
                needed = set(elf.links().needed) - set(map(os.path.basename, present))
        except ElfError:
            continue
        absent.update(
            (name, Library(name, os.path.basename(path)))
            for name in sorted(needed)
            if re.fullmatch(_TORCH_LIBRARY, name)
        )
    return list(absent.values())


def _bitsandbytes_library(paths: list[str], package: Package, torch: Framework) -> list[str]:
    """The library that bitsandbytes would load, which may not exist.

    It ships one library for each CUDA version, and picks the nearest one within torch's CUDA major version.
    """
    cuda = "".join(map(str, numbers(torch.cuda or "")[:2]))
    if torch.backend != "cuda" or not cuda:
        return []
    override = os.environ.get("BNB_CUDA_VERSION")
    exact = os.path.join(package.directory, f"libbitsandbytes_cuda{override or cuda}.so")
    same_major = [] if override else [path for path in paths if f"_cuda{cuda[:2]}" in os.path.basename(path)]
    if not package.files("", r"libbitsandbytes.*\.so"):
        return []
    return [max((path for path in same_major if path <= exact), default=min(same_major, default=exact))]
