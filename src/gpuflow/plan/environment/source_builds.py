"""Packages that PyPI has only as source. gpuflow knows no wheels for them, but says what a build needs."""

from __future__ import annotations

from dataclasses import replace

from ...catalog.packages import COMPILED_AT_RUN_TIME, SOURCE_ONLY
from ...check.compatibility import dotted
from ...dependencies import pip
from ...dependencies.requirements import parse_line, requirement
from ...spec import GpuSpec
from ..hardware import Hardware, describe
from ..notes import Notes
from .needs import local_version
from .record import Environment

_NVCC = "which only an image such as `nvidia/cuda:*-devel` has"


def with_source_builds(environment: Environment, spec: GpuSpec, hardware: Hardware, notes: Notes) -> Environment:
    has_find_links = any(option.startswith(("-f", "--find-links")) for option in environment.pip_options)
    compiler = f"nvcc, {_NVCC}" if hardware.vendor == "nvidia" else "the vendor's compiler"
    built = []
    for line in (parse_line(requirement(*package)) for package in spec.packages.items()):
        if line.name in COMPILED_AT_RUN_TIME:
            notes.warn("source-build", f"{line.name} compiles its kernels inside the task. That needs {compiler}.")
        if line.name not in SOURCE_ONLY:
            continue
        is_wheel = local_version(line) or ".whl" in line.location or (has_find_links and line.name.startswith("torch-"))
        if not is_wheel:
            built.append(line.name)
            notes.warn(
                "source-build",
                f"{line.name} is built from source. That needs torch at build time (install it afterwards, with "
                f"`--no-build-isolation`), and {compiler}.",
            )
        min_sm = SOURCE_ONLY[line.name]
        is_version_1 = line.pinned and pip.allows("<2", line.pinned)  # flash-attn 1 also ran on Turing
        too_old = [gpu for gpu in hardware.gpus if gpu.sm and gpu.sm < min_sm and not is_version_1]
        if too_old and hardware.named_by != "catalog":
            notes.warn(
                "package-unfit-for-gpu",
                f"{line.name} needs capability {dotted(min_sm)} (sm_{min_sm}), so it cannot run on the "
                f"{describe(too_old)}.",
            )
        elif too_old:
            notes.warn(
                "package-unfit-for-gpu",
                f'{line.name} needs sm_{min_sm}. Set `min_capability="{dotted(min_sm)}"` in the spec.',
            )
    return replace(environment, built_after_torch=built) if built else environment
