"""A compiled package is incompatible with the installed torch or with the GPU."""

from __future__ import annotations

from typing import Iterator

from ..cause import NEVER, WARNING, Fault, cause
from ..compatibility import GPU_TOO_NEW, GPU_TOO_OLD, numbers, support
from ..facts import COMPANIONS, Extension, Framework
from ..packages import EXTENSIONS
from .frameworks import installed_at, worst
from .models import describe
from .view import View


@cause(
    "extension-mismatch",
    "A compiled package, such as flash-attn or vllm, is built for a different torch, CUDA or GPU.",
    "Install the package's build for this torch and CUDA, or the torch that it was built for. Rebuild a source "
    "package after installing torch, with `--no-build-isolation --no-cache-dir`.",
    how_to_confirm="`import torch` alone works, and the package was installed or built before this torch was.",
    stops=NEVER,
)
def extension_mismatch(view: View) -> Fault | None:
    """The package's main library needs a symbol that torch does not provide, needs a CUDA library that is missing, or
    has no code for the GPU. This is an error only if the spec or its dependency files list the package. It is only a
    warning if the package merely pins a different torch version, or if it has no code for the GPU but other kernels can
    be used instead, as with flash-attn."""
    torch = view.facts.framework("torch")
    extensions = [extension for extension in torch.extensions if extension.name not in COMPANIONS] if torch else []
    return worst([fault for extension in extensions if torch for fault in _faults(view, extension, torch)])


def _faults(view: View, extension: Extension, torch: Framework) -> Iterator[Fault]:
    name, severity = f"{extension.name} {extension.version}".rstrip(), view.severity_for(extension.name)
    locations = [f"{name}: {extension.path}", installed_at(torch)]
    if extension.missing_symbols:
        evidence = [f"it needs {symbol}, which torch lacks" for symbol in extension.missing_symbols]
        message = f"{name} is built for a torch other than {torch.version}."
        yield Fault(message, [*evidence, *locations], severity=severity)
    for library in extension.missing_libraries:
        state = "is truncated" if library.truncated else "is missing"
        hint = f"It is in {library.elsewhere}, which is not on LD_LIBRARY_PATH." if library.elsewhere else ""
        evidence = [f"{library.name} is needed by {library.needed_by}", *locations]
        if "BNB_CUDA_VERSION" in view.env and extension.name == "bitsandbytes":
            evidence.append(view.variable("BNB_CUDA_VERSION"))
        yield Fault(f"{name} needs {library.name}, which {state}.", evidence, hint, severity=severity)
    failing = [
        gpu
        for gpu in view.gpus
        if gpu.capability and support(extension.architectures, gpu.capability) in (GPU_TOO_OLD, GPU_TOO_NEW)
    ]
    if failing:
        has_fallback = extension.name not in EXTENSIONS or EXTENSIONS[extension.name].has_fallback
        is_harmless = has_fallback or view.has_enough_without(failing)
        yield Fault(
            f"{name} has no code for the {describe(failing[0])}.",
            [f"it is compiled for {' '.join(extension.architectures)}", locations[0]],
            severity=WARNING if is_harmless else severity,
            blame=view.blame_for(failing[0]),
        )
    if (
        extension.requires_torch
        and torch.version
        and numbers(extension.requires_torch)[:2] != numbers(torch.version)[:2]
    ):
        yield Fault(
            f"{name} requires torch {extension.requires_torch}, but {torch.version} is installed.",
            locations,
            severity=WARNING,
        )
