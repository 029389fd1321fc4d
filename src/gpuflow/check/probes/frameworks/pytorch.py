"""torch, torchvision and torchaudio, read from their files."""

from __future__ import annotations

import os
import re
from typing import Iterator, Sequence

from ...facts import Framework
from ...packages import EXTENSIONS
from .. import installed, library_versions
from ..elf import Elf, ElfError
from ..installed import Package, quoted
from ..loader import Loader

_GFX_TARGET = rb"gfx(?:[0-9a-f]{3,4}|\d{1,2}(?:-\d)?-generic)(?::[a-z-]{1,20}[+-]){0,4}|amdgcnspirv"
_TARGET = rb"(?:(?:sm|compute)_\d{2,3}[af]?|" + _GFX_TARGET + rb")"
_TARGET_LIST = _TARGET + rb"(?:[ ;,]" + _TARGET + rb"){0,63}(?=\0)"
_CHUNK_BYTES, _OVERLAP_BYTES = 1 << 19, 1 << 10

_COMPANION_ROOTS = {
    "torchvision": ("", r"_C[\w.-]*\.so"),
    "torchaudio": ("lib", r"libtorchaudio(\.abi3)?\.so"),
}


def read(package: Package, mapped: Sequence[str]) -> list[Framework]:
    torch = _identify(package)
    if torch.backend in ("cuda", "rocm"):
        bindings = os.path.join(package.directory, "lib", "libtorch_python.so")
        torch = torch._replace(architectures=architectures(bindings, torch.backend))
    loader = Loader(mapped) if torch.backend == "cuda" else None
    if loader:
        libraries = loader.load(package.files("lib", r"libtorch_global_deps\.so"))
        # The releases that read /proc/self/maps then preload the libraries in NVIDIA's wheels by path.
        preloads = "/proc/self/maps" in package.text("__init__.py")
        libraries += loader.load(package.files("", r"_C\..*so"), preloads)
        torch = torch._replace(libraries=tuple(library_versions.inspect(libraries, loader, package, torch.cuda or "")))
    companions = list(filter(None, (_companion(name, loader) for name in _COMPANION_ROOTS)))
    modules = list(filter(installed.locate, EXTENSIONS))
    if modules:
        from .. import extensions  # each import counts towards the check's start-up time

        torch = torch._replace(extensions=extensions.probe(modules, torch, loader))
    return [torch, *companions]


def _identify(package: Package) -> Framework:
    source = package.text("version.py")
    version, cuda = quoted(source, "__version__") or "", quoted(source, "cuda")
    backend = None
    if quoted(source, "hip"):
        backend = "rocm"
    elif cuda:
        backend = "cuda"
    elif quoted(source, "xpu") or re.search(r"\+(xpu|cxx11\.abi)", version):
        backend = "xpu"
    elif re.search(r"^cuda\b[^=\n]*=\s*None", source, re.MULTILINE):
        backend = "cpu"
    return Framework("torch", version, package.directory, package.installer("pytorch"), backend=backend, cuda=cuda)


def architectures(bindings: str, backend: str) -> tuple[str, ...]:
    """What `torch._C._cuda_getArchFlags()` returns: a string constant in the bindings' read-only data."""
    prefixes = (b"gfx", b"amdgcnspirv") if backend == "rocm" else (b"sm_",)
    hits = []
    try:
        with Elf(bindings) as elf:
            start, size = elf.section(".rodata")
            for offset in range(start, start + size, _CHUNK_BYTES):
                chunk = elf.read(offset, min(_CHUNK_BYTES + _OVERLAP_BYTES, start + size - offset))
                hits += [hit for prefix in prefixes for hit in _target_lists(chunk, prefix)]
    except ElfError:
        return ()
    longest: list[str] = max(hits, key=len, default=[])
    # If every match is a single name, the real one cannot be distinguished from unrelated strings, so keep them all.
    return tuple(longest if len(longest) > 1 else dict.fromkeys(hit[0] for hit in hits))


def _target_lists(chunk: bytes, prefix: bytes) -> Iterator[list[str]]:
    pattern, at = re.compile(_TARGET_LIST), chunk.find(prefix)
    while at >= 0:
        # The pattern is anchored only at its end, because in some releases other text directly precedes the list.
        match = pattern.match(chunk, at)
        if match:
            yield re.split("[ ;,]", match.group().decode())
        at = chunk.find(prefix, match.end() if match else at + 1)


def _companion(name: str, loader: Loader | None) -> Framework | None:
    package = installed.find(name)
    if package is None:
        return None
    version = quoted(package.text("version.py"), "__version__") or ""
    local = re.search(r"\+(cpu|rocm|xpu|cu(\d+)(\d))", version)
    cuda = f"{local.group(2)}.{local.group(3)}" if local and local.group(2) else None
    return Framework(
        name=name,
        version=version,
        path=package.directory,
        installer=package.installer(name),
        backend="cuda" if cuda else local.group(1) if local else None,
        cuda=cuda,
        libraries=tuple(loader.branch().load(package.files(*_COMPANION_ROOTS[name]), preloads=True)) if loader else (),
        requires_torch=package.pin(name, "torch"),
    )
