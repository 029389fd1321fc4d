"""Detects package lists that look valid but fail to install or do not use the GPU.

These are only warnings, because the image or the installer's settings may supply what is missing.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from ...catalog.packages import BORROWED_LIBRARIES, FIRST_TORCH_WITH_CUDNN_9, PACKAGES, TENSORFLOW_WITHOUT_RUNPATH
from ...catalog.torch_index import PROJECTS, torch_index_name
from ...check.compatibility import numbers
from ...check.gpu_builds import FIRST_JAXLIB_WITH_PLUGIN_CHECK
from ...dependencies import pip
from ...dependencies.requirements import Line, Requirements, parse_line, requirement
from ...spec import GpuSpec
from ..notes import Notes, PlanWarning
from .needs import local_version
from .record import Environment


def warn_of_conflicts(environment: Environment, spec: GpuSpec, notes: Notes) -> None:
    lines, file = _by_name(environment.packages), spec.requirements
    notes.warnings += [*_jax_plugin(lines), *_tensorflow(lines), *_onnxruntime(lines, spec)]
    torch = environment.torch or _torch_version(lines.get("torch"))
    if torch and environment.cuda and not environment.conda:
        for line in filter(None, map(lines.get, BORROWED_LIBRARIES)):
            if conflict := library_conflict(line, torch, numbers(environment.cuda)[0]):
                notes.warn("package-mismatch", conflict)
    if file and not file.is_lock:
        notes.warnings += _missing_index_warnings(file)


@lru_cache(maxsize=64)  # a lock has hundreds of packages, and many tasks share it
def _by_name(packages: Mapping[str, str]) -> dict[str, Line]:
    return {line.name: line for line in (parse_line(requirement(*package)) for package in packages.items())}


def _torch_version(line: Line | None) -> str | None:
    if line and not (line.pinned or line.location) and pip.reaches(line.specifier, FIRST_TORCH_WITH_CUDNN_9):
        return f"{FIRST_TORCH_WITH_CUDNN_9} or newer"
    return line.pinned if line else None


def library_conflict(line: Line, torch: str, cuda: int) -> str | None:
    """A warning if the package cannot use the CUDA libraries installed with torch. Assumes its newest version."""
    builds = BORROWED_LIBRARIES.get(line.name, {})
    newest = max(
        (
            (numbers(first), major == cuda, major, cudnn)
            for major, by_version in builds.items()
            for first, cudnn in by_version.items()
            # For packages in PACKAGES, the planner has already matched the CUDA version.
            if pip.reaches(line.specifier, first) and (major == cuda or line.name not in PACKAGES)
        ),
        default=None,
    )
    if newest is None or line.location:
        return None
    since, _, major, needed = newest
    if major != cuda:
        return (
            f"`{line.text}` needs the libraries of CUDA {major}, but torch {torch} installs those of CUDA {cuda}. "
            f'Unless the image has them, set `cuda="{major}"` in the spec.'
        )
    torch_cudnn = 9 if numbers(torch)[:2] >= numbers(FIRST_TORCH_WITH_CUDNN_9) else 8
    if needed in (None, torch_cudnn):
        return None
    later = [first for first, cudnn in builds[cuda].items() if numbers(first) > since and cudnn in (None, torch_cudnn)]
    advice = [f"`{line.name}>={first}`" for first in later[:1]]
    advice.append(f"`torch{'>=' if needed == 9 else '<'}{FIRST_TORCH_WITH_CUDNN_9}`")
    return (
        f"`{line.text}` needs cuDNN {needed}, but torch {torch} installs cuDNN {torch_cudnn}. Unless the image "
        f"has cuDNN {needed}, use {' or '.join(advice)}."
    )


def _jax_plugin(lines: Mapping[str, Line]) -> Iterator[PlanWarning]:
    """Only JAX's `cuda` extra keeps the plug-in at the same version as jaxlib."""
    jax = lines.get("jax")
    if jax and "cuda" in jax.head:
        return
    jaxlib = next((line for line in (lines.get("jaxlib"), jax) if line and line.pinned), jax)
    for major in ("12", "13"):
        plugin = lines.get(f"jax-cuda{major}-plugin")
        if jaxlib and plugin and not (jaxlib.location or plugin.location) and _may_differ(jaxlib, plugin, jax):
            version = jaxlib.pinned or plugin.pinned
            yield PlanWarning(
                "package-mismatch",
                f"`{plugin.text}` may not match the jaxlib version that `{jaxlib.text}` installs, so JAX may not use "
                f"the GPU. List `jax[cuda{major}]=={version}` instead of both.",
            )


def _may_differ(jaxlib: Line, plugin: Line, jax: Line | None) -> bool:
    if not jaxlib.pinned:
        return bool(plugin.pinned and not jaxlib.specifier)
    if not plugin.pinned:
        return not plugin.specifier or not pip.allows(plugin.specifier, jaxlib.pinned)
    # Some old releases of JAX used the previous release of jaxlib.
    matches_jax = jax and plugin.pinned == jax.pinned and numbers(jaxlib.pinned) < FIRST_JAXLIB_WITH_PLUGIN_CHECK
    return numbers(plugin.pinned) != numbers(jaxlib.pinned) and not matches_jax


def _onnxruntime(lines: Mapping[str, Line], spec: GpuSpec) -> Iterator[PlanWarning]:
    for_gpu, is_framework = lines.get("onnxruntime-gpu"), spec.framework == "onnxruntime"
    if "onnxruntime" in lines and (for_gpu or is_framework):
        yield PlanWarning(
            "cpu-build", "`onnxruntime` is a CPU build, and overwrites the GPU build. List only `onnxruntime-gpu`."
        )
    elif is_framework and for_gpu and "cuda" not in for_gpu.head:
        has_cuda = spec.image or spec.conda or any(name.startswith(("torch", "nvidia-")) for name in lines)
        if not has_cuda:
            yield PlanWarning(
                "cpu-build",
                "This `onnxruntime-gpu` installs no CUDA libraries. From 1.21 on, `onnxruntime-gpu[cuda,cudnn]` does.",
            )


def _tensorflow(lines: Mapping[str, Line]) -> Iterator[PlanWarning]:
    line = lines.get("tensorflow")
    if not line or not ("cuda" in line.head or "nvidia-cudnn-cu12" in lines):
        return
    for broken, fixed in TENSORFLOW_WITHOUT_RUNPATH.items():
        if pip.allows(line.specifier, broken) and not pip.reaches(line.specifier, fixed):
            yield PlanWarning(
                "package-mismatch",
                f"TensorFlow {broken} cannot find its CUDA wheels, so it runs on the CPU. Use {fixed}, or put "
                "each wheel's `lib` directory on LD_LIBRARY_PATH.",
            )


@lru_cache(maxsize=64)
def _missing_index_warnings(file: Requirements) -> tuple[PlanWarning, ...]:
    """PyPI accepts no local versions, and PyTorch's indexes have only PyTorch's projects."""
    lines = [*map(parse_line, (*file.lines, *(text for _, text in file.marked_options)))]
    pages = [value for line in lines for name, value in line.options if re.search("index-url|find-links", name)]
    if not all(map(torch_index_name, pages)):
        return ()
    served = {*PROJECTS, *(name for _, name, _ in file.sources)}
    return tuple(
        PlanWarning(
            "build-may-not-exist",
            f"No index in {file.source} serves `{line.text}`, because PyPI has no versions with a `+`. Add the "
            "project's wheel page with `--find-links`.",
        )
        for line in lines
        if local_version(line) and not line.location and line.name not in served
    )
