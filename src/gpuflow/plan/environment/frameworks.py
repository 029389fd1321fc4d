"""Frameworks other than torch. Their default wheels are CPU builds; a GPU build has an extra or another name."""

from __future__ import annotations

import re
from dataclasses import replace

from ...check.compatibility import numbers
from ...check.gpu_builds import GPU_BUILDS
from ...dependencies import pip
from ...dependencies.requirements import parse_line, project_name, requirement
from ...errors import PlanError
from ...spec import GpuSpec
from ..hardware import Hardware
from ..notes import Notes
from . import toolkits
from .record import Environment

# Patterns in an environment's packages which show that a framework has its GPU libraries.
_HAS_GPU_BUILD = {
    "jax": r"jax\[.*(cuda|rocm)|jax[-_](cuda|rocm)|jaxlib\b.*(cuda|rocm|@)",
    "tensorflow": r"tensorflow\[.*cuda|tensorflow[-_]rocm|nvidia[-_]cudnn|\bcudnn\b",
}


def listed_framework(spec: GpuSpec, framework: str | None = None) -> str | None:
    """The entry of `packages` that is the spec's framework."""
    pattern = rf"{framework or spec.framework}(-cuda\d+x|-gpu)?"
    return next((name for name in spec.packages if re.fullmatch(pattern, project_name(name))), None)


def with_framework(environment: Environment, spec: GpuSpec, hardware: Hardware, notes: Notes) -> Environment:
    is_for_cuda = spec.count and hardware.vendor == "nvidia" and not (spec.requirements and spec.requirements.is_lock)
    if is_for_cuda and spec.framework in GPU_BUILDS and (spec.cuda or listed_framework(spec)):
        environment = _with_gpu_build(environment, spec, spec.framework, hardware, notes)
    elif spec.framework and spec.count and not listed_framework(spec):
        notes.reasons.append(f"Does not install {spec.framework}; the check confirms that the task has it.")
    for framework in _HAS_GPU_BUILD if is_for_cuda and not spec.conda else ():
        major = _major(environment, hardware)
        is_plain = listed_framework(spec, framework) == framework and major in GPU_BUILDS[framework]
        if is_plain and framework != spec.framework and _lacks_gpu_build(framework, environment):
            environment = _with_gpu_build(environment, spec, framework, hardware, notes)
    return environment


def _major(environment: Environment, hardware: Hardware) -> int:
    return numbers(environment.cuda)[0] if environment.cuda else toolkits.default_major(hardware)


def _with_gpu_build(
    environment: Environment, spec: GpuSpec, framework: str, hardware: Hardware, notes: Notes
) -> Environment:
    listed, by_major, major = listed_framework(spec, framework), GPU_BUILDS[framework], _major(environment, hardware)
    if re.search("cuda|-gpu|onnxruntime", listed or ""):  # onnxruntime's version determines its CUDA version
        return environment
    if major not in by_major:
        known = " or ".join(map(str, by_major))
        raise PlanError(f"{framework} has no known wheels for CUDA {major}. Use CUDA {known}, or an image that has it.")
    name, versions, first = by_major[major]
    line = parse_line(requirement(listed, spec.packages[listed])) if listed else None
    if line and not (line.location or pip.reaches(line.specifier, first)):
        return environment
    if listed and "[" in listed and "[" in name:
        name = f"{listed[:-1]},{name.partition('[')[2]}"
    packages = {other: version for other, version in environment.packages.items() if other != listed}
    packages[name] = spec.packages.get(listed or "") or versions
    notes.reasons.append(f"Installs {name}, since that is {framework}'s build for CUDA {major}.")
    return replace(environment, packages=packages, cuda=str(major))


def _lacks_gpu_build(framework: str, environment: Environment) -> bool:
    if framework == "tensorflow" and environment.image:  # its wheel can use the image's CUDA
        return False
    return not re.search(
        _HAS_GPU_BUILD[framework], "\n".join([*environment.requirements(), *environment.conda]).lower()
    )


def warn_of_cpu_builds(environment: Environment, spec: GpuSpec, hardware: Hardware, notes: Notes) -> None:
    listed = set(map(project_name, spec.packages))
    if "tensorflow-cpu" in listed:
        notes.warn("cpu-build", "`tensorflow-cpu` is a CPU build, so it will not use the GPU.")
    if hardware.vendor != "nvidia":
        for name in (name for name in _HAS_GPU_BUILD if name in listed and _lacks_gpu_build(name, environment)):
            notes.warn("cpu-build", f"This `{name}` is a CPU build. List its build for {hardware.vendor} GPUs.")
        return
    if "jax" in listed and _lacks_gpu_build("jax", environment) and "jaxlib" not in map(project_name, spec.conda):
        notes.warn("cpu-build", "This `jax` is a CPU build. For the GPU it needs an extra, such as `jax[cuda12]`.")
    if "tensorflow" in listed and _lacks_gpu_build("tensorflow", environment):
        notes.warn(
            "cpu-build",
            "This `tensorflow` installs no CUDA libraries, so it runs on the CPU unless the image has them. From 2.15 "
            "on, `tensorflow[and-cuda]` installs them.",
        )
