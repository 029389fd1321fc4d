"""The framework is missing or incorrectly installed."""

from __future__ import annotations

import re

from ..cause import AT_FRAMEWORK_IMPORT, ERROR, NEVER, WARNING, Fault, cause
from ..compatibility import numbers
from ..facts import COMPANIONS, Framework
from ..gpu_builds import FIRST_JAXLIB_WITH_PLUGIN_CHECK
from .view import BACKENDS, VENDOR_NAMES, View

REBUILD = "Run once with `--force-rebuild-environments` if the step's cached environment may be stale."

_GPU_BUILDS = {
    "torch": "`gpuflow plan GPU --torch VERSION` names the build and its index.",
    "jax": "The CUDA build is `jax[cuda12]` or `jax[cuda13]`.",
    "tensorflow": "The CUDA build is `tensorflow[and-cuda]`, not `tensorflow-cpu`.",
    "onnxruntime": "The CUDA build is `onnxruntime-gpu`. Uninstall `onnxruntime` first: they share files.",
}
_OVERWRITTEN = "`onnxruntime` has overwritten `onnxruntime-gpu`. Uninstall both, and reinstall only the GPU package."
# The first releases that accept a torch built for a different CUDA minor version.
_ANY_MINOR_SINCE = {"torchvision": (0, 15), "torchaudio": (2, 11, 1)}


def installed_at(found: Framework) -> str:
    built_for = f", built for CUDA {found.cuda}" if found.cuda else ""
    return f"{found.name} {found.version}{built_for}, from {found.installer}: {found.path}"


def worst(faults: list[Fault]) -> Fault | None:
    return min(faults, key=lambda fault: fault.severity != ERROR, default=None)


@cause(
    "framework-missing",
    "The task's framework is not installed.",
    "Install it into the Python that runs the task, or remove it from the spec or the task's dependencies.",
    flyte="With `image=`, the spec only describes what the image contains. Use an image that has the framework, or "
    "omit `image=` so that gpuflow builds one.",
    metaflow="Run the flow with `--environment=pypi`, so that gpuflow can install it, or use an image that has it.",
    stops=NEVER,
)
def framework_missing(view: View) -> Fault | None:
    """The task's framework is not on this Python's import path."""
    name = view.expected.framework
    if not name or view.facts.frameworks is None or view.facts.framework(name):
        return None
    evidence = [f"searched the import path of {view.facts.host.python}"]
    return Fault(f"{name} is not installed.", evidence, severity=view.severity_for(name))


@cause(
    "cpu-only-build",
    "The installed framework cannot use this vendor's GPUs.",
    "Install a GPU build.",
    flyte="Name the framework in the spec, and let gpuflow build the image.",
    metaflow=f"Name the framework in the spec, not in `@pypi` or `@conda`. {REBUILD}",
    how_to_confirm="`nvidia-smi` works, but the build has no CUDA version (in torch, `torch.version.cuda` is None).",
    stops=AT_FRAMEWORK_IMPORT,
)
def cpu_only_build(view: View) -> Fault | None:
    """The framework's files show that it was built for the CPU or for another vendor's GPUs. `nvidia-smi` works, but
    the framework reports no GPU. This is also reported if onnxruntime's CPU wheel has overwritten its GPU wheel."""
    vendor, faults = view.expected.vendor, []
    for found in view.frameworks:
        if found.backend is None or vendor not in BACKENDS or found.backend == BACKENDS[vendor]:
            continue
        hint = _GPU_BUILDS.get(found.name, "") if vendor == "nvidia" or found.name == "torch" else ""
        if "onnxruntime-gpu" in found.parts:
            hint = _OVERWRITTEN
        elif found.installer == "conda":
            hint = "conda picks CPU builds on a machine without a GPU, unless CONDA_OVERRIDE_CUDA is set."
        # Before 2.6, torch supports Intel GPUs through an extension to the CPU build.
        severity = WARNING if vendor == "intel" and numbers(found.version) < (2, 6) else view.severity_for(found.name)
        message = f"{found.name} is a {found.backend.upper()} build, which cannot use {VENDOR_NAMES[vendor]} GPUs."
        faults.append(Fault(message, [installed_at(found)], hint, severity=severity, stops=view.stops_for(found.name)))
    return worst(faults)


@cause(
    "unexpected-build",
    "The installed torch is not the one that was planned.",
    "Install the planned torch, including its local version, or correct the pin in the spec or dependency file.",
    severity=WARNING,
    metaflow=REBUILD,
    how_to_confirm="`pip list` shows a different torch from the one that the job was written for.",
)
def unexpected_build(view: View) -> Fault | None:
    """The version or the local version (`+cu124`) differs from the planned one. The installed build may still work."""
    found, planned = view.facts.framework("torch"), view.expected.torch
    if not found or not planned or not found.version or found.version == planned:
        return None
    release = numbers(planned)
    local, installed_local = planned.partition("+")[2], found.version.partition("+")[2]
    if found.cuda:  # conda's builds and NVIDIA's have no such local version
        installed_local = "cu" + "".join(found.cuda.split(".")[:2])
    if numbers(found.version)[: len(release)] == release and (not local or installed_local in (local, "")):
        return None
    return Fault(f"The plan has torch {planned}, but {found.version} is installed.", [installed_at(found)])


def _mismatch(companion: Framework, torch: Framework) -> str | None:
    """Why a companion package cannot load with this torch, or None if it can."""
    if companion.requires_torch and numbers(companion.requires_torch)[:2] != numbers(torch.version)[:2]:
        return f"is built for torch {companion.requires_torch}"
    if companion.cuda and torch.cuda:
        depth = 1 if numbers(companion.version) >= _ANY_MINOR_SINCE[companion.name] else 2
        if numbers(companion.cuda)[:depth] != numbers(torch.cuda)[:depth]:
            return f"is built for CUDA {companion.cuda}"
    symbols = next(
        (extension.missing_symbols for extension in torch.extensions if extension.name == companion.name), ()
    )
    return f"is built for a torch that has {symbols[0]}" if symbols else None


def companions_of_torch(view: View) -> list[tuple[Framework, str | None]]:
    torch = view.facts.framework("torch")
    companions = filter(None, map(view.facts.framework, COMPANIONS))
    return [(found, _mismatch(found, torch)) for found in companions] if torch and torch.version else []


@cause(
    "companion-mismatch",
    "torchvision or torchaudio is built for a different torch or CUDA, or JAX's plug-in for a different jaxlib.",
    "Install it from the same index as torch. If you list it without a version in the spec's `packages`, gpuflow "
    "picks the matching one.",
    how_to_confirm="`import torch` alone works, but `pip list` shows torchvision or torchaudio for a different "
    "torch or CUDA.",
    stops=NEVER,
)
def companion_mismatch(view: View) -> Fault | None:
    """torchvision or torchaudio pins a different torch version, is built for a different CUDA version, or needs a
    symbol that the installed torch does not provide. `import torch` works, but importing the companion package fails.
    This is an error only if the spec or its dependency files list the package. JAX's CUDA plug-in must have the same
    version as jaxlib, or jaxlib does not use its kernels."""
    torch = view.facts.framework("torch")
    faults = [
        Fault(
            f"{found.name} {mismatch}, but torch is {torch.version}.",
            [installed_at(found), installed_at(torch)],
            severity=view.severity_for(found.name),
        )
        for found, mismatch in companions_of_torch(view)
        if torch and mismatch
    ]
    return worst([*faults, *_jax_plugin_mismatch(view)])


def _jax_plugin_mismatch(view: View) -> list[Fault]:
    jax = view.facts.framework("jax")
    if jax is None or jax.backend != "cuda" or jax.installer != "pip":
        return []
    jaxlib = jax.parts.get("jaxlib", "")
    majors = dict.fromkeys(re.findall(r"jax-(cuda\d+)-", " ".join(jax.parts)))
    faults = []
    for cuda in majors:
        plugin, runtime = f"jax-{cuda}-plugin", f"jax-{cuda}-pjrt"
        absent = next((name for name in (plugin, runtime) if name not in jax.parts), None)
        if absent:
            message = f"{absent} is not installed, but JAX needs both packages of its plug-in."
        elif numbers(jax.parts[plugin]) != numbers(jaxlib) >= FIRST_JAXLIB_WITH_PLUGIN_CHECK:
            message = f"{plugin} is {jax.parts[plugin]}, but jaxlib is {jaxlib}, so JAX does not use the plug-in."
        else:
            return []  # one working plug-in is enough
        fix = f"Install `jax[{cuda}]=={jax.version}`, which includes the matching plug-in."
        faults.append(
            Fault(message, [installed_at(jax)], severity=WARNING if absent else view.severity_for("jax"), fix=fix)
        )
    return faults
