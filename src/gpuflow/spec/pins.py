"""Extracting the torch, Python and CUDA versions from a spec's package lists, which the choice of a build needs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ..catalog import has_build
from ..catalog.packages import REQUIRE_TORCH
from ..catalog.torch_index import torch_index_name
from ..check.expectation import FRAMEWORKS
from ..check.facts import COMPANIONS
from ..check.packages import gpu_libraries
from ..dependencies import conda
from ..dependencies.requirements import Line, parse_line, project_name, requirement
from ..errors import SpecError
from ..frozen import FrozenDict
from . import fields

if TYPE_CHECKING:
    from .gpu_spec import GpuSpec

CONDA_TORCH = ("pytorch", "pytorch-gpu")
# In order of precedence.
CONDA_TOOLKITS = ("pytorch-cuda", "cudatoolkit", "cuda-version", "cuda-toolkit", "cuda")
_PARSERS = {"torch": fields.torch_version, "python": fields.python_version, "cuda": fields.cuda_version}


def extract_pins(values: dict[str, Any], other_lines: Sequence[str] = (), other_projects: Iterable[str] = ()) -> None:
    """Copy the torch, Python and CUDA versions from the package lists into the spec's fields of those names.

    An entry stays in its list only if it carries more than the version. If another GPU library is listed, the torch
    entry always stays, to record that torch is just a dependency and may not be the task's framework.
    """
    has_conda = bool(values.get("conda"))
    projects = [*map(project_name, (*values.get("packages", ()), *values.get("conda", ()))), *other_projects]
    has_other_gpu_library = bool(gpu_libraries(projects) - {"torch"}) and values.get("framework") != "torch"
    if has_other_gpu_library and values.get("count") != 0 and _keep_cpu_torch_as_package(values, other_lines):
        if has_conda:
            values["conda"] = _extract_conda_pins(
                values, torch_is_from_pip=True, torch_sets_cuda=False, keeps_torch=True
            )
        return
    lines = {name: parse_line(requirement(name, version)) for name, version in values.get("packages", {}).items()}
    if "packages" in values:
        keeps_torch = has_conda or has_other_gpu_library
        kept = {name: values["packages"][name] for name in lines if _extract_pip_pin(values, lines[name], keeps_torch)}
        values["packages"] = FrozenDict(kept)
    is_from_pip = any(line.name == "torch" for line in lines.values())
    torch_sets_cuda = _extract_local_version(values)
    if "torch" in map(project_name, other_lines):  # the planner reads it from the dependency file
        is_from_pip = torch_sets_cuda = True
    if "torch" in values and (is_from_pip or not has_conda):
        torch_sets_cuda |= _extract_wheel_cuda(values, list(lines.values()), other_lines, torch_sets_cuda)
    if has_conda:
        values["conda"] = _extract_conda_pins(values, is_from_pip, torch_sets_cuda, has_other_gpu_library)


def only_lists_torch(values: Mapping[str, Any]) -> bool:
    """Whether a spec's fields list torch along with another GPU library, but name no framework."""
    listed = [*map(project_name, (*values.get("packages", ()), *values.get("conda", ())))]
    of_file = map(project_name, values["requirements"].lines if values.get("requirements") else ())
    is_listed = not {"torch", *CONDA_TORCH}.isdisjoint(listed)
    return is_listed and not values.get("framework") and bool(gpu_libraries([*listed, *of_file]) - {"torch"})


def _keep_cpu_torch_as_package(values: dict[str, Any], options: Sequence[str]) -> bool:
    """Return whether a CPU build of torch is requested. It is then an ordinary package, and no build is chosen."""
    if values.get("torch", "").endswith("+cpu"):
        others = {
            name: version for name, version in values.get("packages", {}).items() if project_name(name) != "torch"
        }
        values["packages"] = FrozenDict({"torch": values.pop("torch"), **others})
    lines = [requirement(*entry) for name in ("packages", "conda") for entry in values.get(name, {}).items()]
    torch = [line for line in lines if project_name(line) in ("torch", *CONDA_TORCH)]
    has_cpu_index = torch_indexes(options) == ["cpu"] and "+" not in "".join(torch)
    return bool("torch" not in values and torch and (has_cpu_index or any(map(is_cpu_pin, lines))))


def is_cpu_pin(line: str) -> bool:
    """Whether a pip or conda requirement asks for the CPU build of a framework."""
    name = project_name(line)
    is_framework = name in ("torch", *CONDA_TORCH, "pytorch-cpu", "jax", "jaxlib", "tensorflow", "tensorflow-cpu")
    return name == "cpuonly" or (is_framework and bool(re.search(r"[-+=\[ *]cpu|%2Bcpu", line.partition(";")[0])))


def task_framework(spec: GpuSpec, lines: Iterable[str]) -> tuple[str | None, bool]:
    """The framework whose faults stop the task, and whether the spec names it. `lines` are the task's requirements."""
    is_torch_listed = {"torch", *CONDA_TORCH}.intersection(map(project_name, (*spec.packages, *spec.conda)))
    if spec.framework or (spec.torch and not is_torch_listed):
        return spec.framework or "torch", True
    framework = _only_framework(tuple(lines))
    return framework, framework is None


@lru_cache(maxsize=64)  # a lock has hundreds of lines
def _only_framework(lines: tuple[str, ...]) -> str | None:
    libraries = gpu_libraries("torch" if name in REQUIRE_TORCH else name for name in map(project_name, lines))
    is_implied = len(libraries) == 1 and libraries <= set(FRAMEWORKS) and not any(map(is_cpu_pin, lines))
    return libraries.pop() if is_implied else None


def vendor_of_build(torch: str) -> str:
    local = torch.partition("+")[2]
    return "amd" if local.startswith("rocm") else "intel" if local == "xpu" else ""


def torch_index(line: Line) -> tuple[str, str] | None:
    """The URL and the name, such as `cu124` or `nightly/cu128`, if the line sets a PyTorch index or a mirror."""
    url = next((value for name, value in line.options if name.endswith("index-url")), "")
    name = torch_index_name(url)
    return (url, name) if name else None


def torch_indexes(pip_options: Sequence[str]) -> list[str]:
    found = (torch_index(parse_line(text)) for text in pip_options if text.startswith("-"))
    return [*dict.fromkeys(index[1] for index in found if index)]


def _extract_pip_pin(values: dict[str, Any], line: Line, keeps_torch: bool) -> bool:
    """Copy a torch line's version to `torch`, and return whether the line stays in `packages`.

    A line with a marker is left to the planner, which knows the target platform.
    """
    if line.name != "torch" or line.location or line.marker:
        return True
    series = re.fullmatch(r"==(\d+\.\d+)\.\*", line.specifier)
    _refine(values, "torch", line.pinned or (series[1] if series else "latest"), f"`{line.text}`")
    is_open = not (line.pinned or series) or "," in line.specifier
    return is_open or keeps_torch or "[" in line.head  # with conda, the entry records that torch comes from pip


def _extract_local_version(values: dict[str, Any]) -> bool:
    """Move a local version such as `+cu124` from `torch` to `cuda`. Return whether that set the CUDA version."""
    version, _, local = values.get("torch", "").partition("+")
    if local == "cpu" and values.get("count") != 0:
        raise SpecError(f"torch {values['torch']} is the CPU build, but the task needs a GPU. Remove `+cpu`.")
    is_cuda = bool(re.fullmatch(r"cu1\d\d", local))
    if is_cuda:
        _refine(values, "cuda", local, f"torch {values['torch']}")
    if (is_cuda or local == "cpu") and re.fullmatch(r"[\d.]+", version):
        values["torch"] = version
    return is_cuda


def _extract_wheel_cuda(values: dict[str, Any], lines: Sequence[Line], options: Sequence[str], is_known: bool) -> bool:
    """Set `cuda` from a companion's local version, or from the only PyTorch index if it has this torch.

    Return whether a CUDA version was found.
    """
    local_versions = [
        (line.pinned or "").partition("+")[2] for line in lines if line.name in COMPANIONS and not line.marker
    ]
    indexes = torch_indexes(options)
    if len(indexes) == 1 and not is_known and "+" not in values["torch"] and has_build(values["torch"], indexes[0]):
        if indexes == ["cpu"] and values.get("count") != 0:
            raise SpecError(
                "the `cpu` index gives the CPU build of torch, but the task needs a GPU. Remove that index."
            )
        local_versions += indexes
    found = [local for local in local_versions if re.fullmatch(r"cu1\d\d", local)]
    for local in found:
        _refine(values, "cuda", local, f"the `{local}` index or local version")
    return bool(found)


def _extract_conda_pins(
    values: dict[str, Any], torch_is_from_pip: bool, torch_sets_cuda: bool, keeps_torch: bool
) -> FrozenDict[str]:
    kept = {}
    for name, given in values["conda"].items():
        (version, build), project = conda.split_build(given), project_name(name)
        origin = f"the conda package `{name}`"
        if project in CONDA_TORCH and not torch_is_from_pip:
            exact = f"{version[2:]}.0" if re.fullmatch(r"==\d+\.\d+", version) else _exact_version(version)
            _refine(values, "torch", exact if exact and "." in exact else "latest", origin)
            # conda-forge's builds from CUDA 12 on work with every minor. PyTorch's build strings have a dot.
            if cuda := re.search(r"cuda(1\d\.\d)|cuda(11)(\d)|cuda(1\d)", build):
                _refine(values, "cuda", ".".join(filter(None, cuda.groups())), origin)
                torch_sets_cuda = True
            if name == "pytorch" and not (build or keeps_torch) and (not version or "." in (exact or "")):
                continue
        elif project == "python" and re.match(r"3\.\d", _exact_version(version) or ""):
            _refine(values, "python", _exact_version(version) or "", origin)
            if name == "python" and not build:
                continue
        kept[name] = given
    for name, cuda_version in () if torch_sets_cuda else conda_toolkits(kept):
        # The other toolkit packages are compilers, whose version need not be the task's CUDA version.
        if project_name(name) not in CONDA_TOOLKITS[:3] and "cuda" in values:
            break
        # A wheel brings its own CUDA, so conda's version is only a preference.
        if not torch_is_from_pip or has_build(values.get("torch", "latest"), "cu" + cuda_version.replace(".", "")):
            _refine(values, "cuda", cuda_version, f"the conda package `{name}`")
            is_added_again = name == "cuda-version" and conda.has_conda_forge(values.get("conda_channels", ()))
            if is_added_again and not conda.split_build(kept[name])[1]:
                del kept[name]
        break
    return FrozenDict(kept or {"pip": ""})  # an empty mapping would mean "not conda"


def conda_toolkits(packages: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The entries that pin a CUDA version, and that version."""
    for toolkit in CONDA_TOOLKITS:
        for name in [name for name in packages if project_name(name) == toolkit]:
            with suppress(SpecError):
                label = re.search(r"/label/cuda-([\d.]+)::", name)
                yield (
                    name,
                    fields.cuda_version(label[1] if label else _exact_version(conda.split_build(packages[name])[0])),
                )


def _exact_version(version: str) -> str | None:
    match = re.fullmatch(r"(?:==)?(\d+(?:\.\d+){0,2})(\.?\*)?", version)
    return match[1] if match else None


def _refine(values: dict[str, Any], field: str, given: str, origin: str) -> None:
    """Set a version field. If it already has a compatible value, such as 2.6 for 2.6.0, keep the more precise one."""
    new, old = _PARSERS[field](given), values.get(field, "latest")
    if old == "latest" or new.startswith((f"{old}.", f"{old}+")):
        values[field] = new
    elif new not in ("latest", old) and not old.startswith((f"{new}.", f"{new}+")):
        raise SpecError(f"`{field}` is given twice: as {old!r}, and as {new!r} by {origin}. Keep one.")
