"""Finding a framework's GPU libraries as glibc's loader would, without loading any."""

from __future__ import annotations

import os
import struct
import sys
from collections import deque
from contextlib import suppress
from copy import copy
from typing import Iterable, Iterator, NamedTuple

from ..facts import Library
from ..libraries import component
from . import shadowing
from .elf import Elf, ElfError, Links, TruncatedError
from .files import library_path, names_in, read_bytes

LIBRARY_PATH = "LD_LIBRARY_PATH"
PRELOADED = "the framework's preloading"
LOADED = "already loaded"

_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_MAX_FILES = 500


class _File(NamedTuple):
    path: str
    links: Links
    inherited_rpath: tuple[str, ...]


class Loader:
    """Simulates the loader in one process: each name is resolved once, and later requests get the same result."""

    def __init__(
        self, mapped: Iterable[str] = (), falls_back_on_wheels: bool = True, extra_directories: Iterable[str] = ()
    ) -> None:
        """If the loader finds nothing, torch searches NVIDIA's wheels. A framework may search `extra_directories`."""
        self.files: list[str] = []  # every file whose dependencies were followed
        self._seen: set[str] = set()
        self._truncated: dict[str, str] = {}  # by name
        self._machine: int | None = None
        self._python_rpath: tuple[str, ...] = ()
        python = self._open(os.path.realpath(sys.executable or ""), ())
        if python and python.links.runpath is None:
            self._python_rpath = _directories(python.links.rpath, python.path)  # conda's covers the environment
        self._cache = read_bytes("/etc/ld.so.cache", 16 << 20)
        self._wheel_directories = list(_wheel_directories())
        self._fallbacks = [*(self._wheel_directories if falls_back_on_wheels else ()), *extra_directories]
        self._loaded = [path for path in mapped if component(os.path.basename(path))]  # these need no search

    def load(self, roots: Iterable[str], preloads: bool = False) -> list[Library]:
        """The GPU libraries that these files depend on. With `preloads`, NVIDIA's wheels are searched first."""
        opened = {os.path.basename(root): self._open(root, self._python_rpath) for root in roots}
        queue = deque(filter(None, opened.values()))
        libraries = [
            Library(name, "its import", truncated=self._truncated[name])
            for name, file in opened.items()
            if not file and name in self._truncated
        ]
        return libraries + self._follow(queue, preloads)

    def open_from(self, caller: str, names: Iterable[str], preloads: bool = False) -> list[Library]:
        """The libraries that a file opens by name at run time, and their dependencies."""
        file = self._open(caller, self._python_rpath) or _File(caller, Links(), self._python_rpath)
        return self._follow(deque([file._replace(links=file.links._replace(needed=tuple(names)))]), preloads)

    def _follow(self, queue: deque[_File], preloads: bool) -> list[Library]:
        libraries = []
        while queue and len(self._seen) < _MAX_FILES:
            file = queue.popleft()
            self.files.append(file.path)
            for name in file.links.needed:
                library, found = self._resolve(name, file, preloads)
                if library:
                    libraries.append(library)
                    # Once a framework has had to fall back on the wheels, it loads all of them first.
                    preloads = preloads or library.found_via == PRELOADED
                if found:
                    # A wheel's renamed copy, such as libcudart-9335f6a2.so.12, also satisfies its original soname.
                    self._seen.add(found.links.soname or name)
                    queue.append(found)
        return libraries

    def branch(self) -> Loader:
        """A copy for a package that is imported after torch, so that every package reports its missing libraries."""
        branch = copy(self)
        branch.files, branch._seen = list(self.files), set(self._seen)
        return branch

    def copies_of(self, library: Library) -> list[str]:
        """Every file that may provide this library's symbols at run time."""
        path = str(library.path)
        # CUDA 12 and 13 share some names, and a file preloaded under another name does not replace the real one.
        is_certain = library.found_via in (LIBRARY_PATH, LOADED) and os.path.basename(path).startswith(library.name)
        others = () if is_certain else (os.path.join(directory, library.name) for directory in self._wheel_directories)
        return [path, *filter(os.path.isfile, others), *self._loaded]

    def _resolve(self, name: str, dependent: _File, preloads: bool) -> tuple[Library | None, _File | None]:
        if name in self._seen or "/" in name:
            return None, None
        self._seen.add(name)
        rpath = dependent.inherited_rpath
        if dependent.links.runpath is None:
            rpath = (*_directories(dependent.links.rpath, dependent.path), *rpath)
        needed_by = os.path.basename(dependent.path)
        if not component(name):  # not a GPU library, so it is followed only if the framework ships it
            found = self._open(os.path.join(_bundled_library_directory(dependent.path), name), rpath)
            truncated = None if found else self._truncated.get(name)
            return Library(name, needed_by, truncated=truncated) if truncated else None, found
        for via, path in self._candidates(name, dependent, rpath, preloads):
            found = self._open(path, rpath)
            if found:
                library = Library(name, needed_by, path=os.path.normpath(path), found_via=via)
                wheel_copy = self._find_in(name, self._wheel_directories) if via in (LIBRARY_PATH, LOADED) else None
                return (shadowing.compare(library, wheel_copy, dependent.path) if wheel_copy else library), found
        truncated = self._truncated.get(name)
        elsewhere = self._find_in(name, (*self._wheel_directories, *_toolkit_directories()))
        directory = elsewhere and os.path.dirname(elsewhere)
        return Library(name, needed_by, elsewhere=directory, truncated=truncated), None

    def _candidates(
        self, name: str, dependent: _File, rpath: Iterable[str], preloads: bool
    ) -> Iterator[tuple[str, str]]:
        def inside(via: str, directories: Iterable[str]) -> Iterator[tuple[str, str]]:
            return ((via, os.path.join(directory, name)) for directory in directories)

        stem = name.partition(".so")[0]
        for path in self._loaded:  # libcudart.so.12.4.127 satisfies libcudart.so.12
            if os.path.basename(path).startswith(name) or os.path.basename(path) == f"{stem}.so":
                yield LOADED, path
        yield from inside(PRELOADED, self._wheel_directories if preloads else ())
        yield from inside("RPATH", rpath if dependent.links.runpath is None else ())
        yield from inside(LIBRARY_PATH, library_path())
        yield from inside("RUNPATH", _directories(dependent.links.runpath, dependent.path))
        yield from (("ld.so.cache", path) for path in _cached(self._cache, name))
        multiarch = f"{os.uname().machine}-linux-gnu"
        yield from inside(
            "default",
            (f"/lib/{multiarch}", f"/usr/lib/{multiarch}", "/lib64", "/usr/lib64", "/lib", "/usr/lib"),
        )
        yield from inside(PRELOADED, self._fallbacks)

    def _find_in(self, name: str, directories: Iterable[str]) -> str | None:
        return next(
            (path for path in (os.path.join(directory, name) for directory in directories) if self._open(path, ())),
            None,
        )

    def _open(self, path: str, inherited_rpath: tuple[str, ...]) -> _File | None:
        """A candidate counts only if it is an ELF file for the same machine as Python."""
        try:
            with Elf(path) as elf:
                self._machine = self._machine or elf.machine
                return _File(path, elf.links(), inherited_rpath) if elf.machine == self._machine else None
        except TruncatedError:
            self._truncated.setdefault(os.path.basename(path), os.path.normpath(path))
            return None
        except ElfError:
            return None


def runpath_closure(*roots: str) -> dict[str, tuple[str, ...]]:
    """Map these files, and all libraries reachable by RPATH or RUNPATH, to their RPATH or RUNPATH directories."""
    found: dict[str, tuple[str, ...]] = {}
    queue = deque(roots)
    while queue and len(found) < _MAX_FILES:
        path = queue.popleft()
        if path not in found:
            with suppress(ElfError), Elf(path) as elf:
                links = elf.links()
                found[path] = _directories(links.runpath or links.rpath, path)
                queue += (
                    os.path.normpath(os.path.join(directory, name))
                    for directory in found[path]
                    for name in links.needed
                )
    return found


def _bundled_library_directory(path: str) -> str:
    """The libraries of torch/_C.so are in torch/lib. Those of any other file are in the same directory as it."""
    directory = os.path.dirname(path)
    return os.path.join(directory, "lib") if os.path.basename(directory) == "torch" else directory


def _directories(search_path: str | None, owner: str) -> tuple[str, ...]:
    # conda links its libraries into site-packages, so $ORIGIN is tried with the link and with its target.
    origins = dict.fromkeys((os.path.dirname(owner), os.path.dirname(os.path.realpath(owner)))) if search_path else ()
    entries = dict.fromkeys((search_path or "").split(":"))  # TensorFlow's has many duplicates
    return tuple(
        entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for origin in origins for entry in entries
    )


def _cached(cache: bytes, name: str) -> Iterator[str]:
    start = cache.find(_CACHE_MAGIC)
    if start < 0 or len(cache) < start + 48:
        return
    (count,) = struct.unpack_from("<I", cache, start + 20)
    count = min(count, (len(cache) - start - 48) // 24)
    key = name.encode() + b"\0"
    for _, name_at, path_at in struct.iter_unpack("<iII12x", cache[start + 48 : start + 48 + 24 * count]):
        if cache.startswith(key, start + name_at):
            yield os.fsdecode(cache[start + path_at : start + path_at + 4096].partition(b"\0")[0])


def _wheel_directories() -> Iterator[str]:
    """torch and JAX look for NVIDIA's wheels in every entry of sys.path."""
    for entry in filter(None, sys.path):
        yield from (os.path.join(entry, "nvidia", name, "lib") for name in names_in(os.path.join(entry, "nvidia")))
        if os.path.isdir(os.path.join(entry, "cusparselt")):
            yield os.path.join(entry, "cusparselt", "lib")


def _toolkit_directories() -> Iterator[str]:
    for name in names_in("/usr/local"):
        if name.startswith("cuda"):
            yield from (f"/usr/local/{name}/lib64", f"/usr/local/{name}/extras/CUPTI/lib64")
    yield from (os.path.join(sys.prefix, "lib"), "/opt/conda/lib", "/opt/cuda/lib64")
