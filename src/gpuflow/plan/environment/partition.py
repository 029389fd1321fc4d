"""Partitions a spec's pip requirements into those that the planner needs and those that are passed on unchanged."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from ...catalog import builds, has_build
from ...catalog.packages import BUILT_ON_TORCH
from ...catalog.torch_index import torch_index_name
from ...check.compatibility import numbers
from ...check.facts import COMPANIONS
from ...dependencies import pip
from ...dependencies.requirements import (
    Line,
    Requirements,
    entry,
    parse_line,
    project_name,
    requirement,
    wheel_name_and_version,
)
from ...errors import PlanError, SpecError
from ...frozen import FrozenDict
from ...spec import GpuSpec, derived
from ...spec.package_lists import merged_lines
from ...spec.pins import extract_pins, torch_indexes, vendor_of_build
from ..hardware import Hardware
from ..notes import Notes, PlanWarning
from .needs import implies_torch, is_cuda_library, is_for_planner, local_version
from .record import Environment
from .user_indexes import with_user_indexes

_PYTHONS = tuple(f"3.{minor}" for minor in range(7, 16))
_SPEC_FIELDS = ("count", "framework", "torch", "cuda", "python")
_FIRST_ARM_CUDA_DEFAULT = (2, 11)  # before it, PyPI's torch for Arm is a CPU build


class PartitionedRequirements(NamedTuple):
    fields: Mapping[str, Any]  # the spec's fields, updated with what its requirements imply
    passed_on: Mapping[str, str]  # the packages that go to the installer unchanged
    replaced: frozenset[str]  # planned packages whose original line, such as a lock's, is in `passed_on`
    options: tuple[str, ...]
    constraints: tuple[str, ...]  # constraints on packages that are not listed
    hashes: Mapping[str, tuple[str, ...]]
    pythons: tuple[str, ...]
    locked_torch: str | None
    needs_no_index: bool  # torch is locked to PyPI's build, or listed by its URL
    sources: Mapping[str, Mapping[str, Any]]
    explicit_indexes: frozenset[str]  # the URLs of indexes that serve only the packages in `sources`
    has_index_order: bool
    file_torch: Line | None  # the file's line for torch
    names_build: bool  # a PyTorch index or a local version selects the build
    torch_users: tuple[str, ...]  # the packages that require torch and leave its version open
    has_other_packages: bool  # other than torch and its companions
    reasons: tuple[str, ...]
    warnings: tuple[str, ...]


def partition_requirements(
    spec: GpuSpec, hardware: Hardware, submitting_python: str, notes: Notes
) -> tuple[GpuSpec, PartitionedRequirements]:
    file = spec.requirements or Requirements()
    if spec.python and file.pythons and ".".join(spec.python.split(".")[:2]) not in file.pythons:
        origin = "`python` or the conda packages" if spec.conda else "`python`"
        raise PlanError(
            f"{file.source} is for Python {file.pythons[0]} to {file.pythons[-1]}, but {spec.python} was requested by "
            f"{origin}. Change one of them."
        )
    python = spec.python or _nearest_python(submitting_python, file.pythons)
    spec_fields = tuple((name, getattr(spec, name)) for name in _SPEC_FIELDS if getattr(spec, name) is not None)
    partitioned = _partition(
        tuple(spec.packages.items()), tuple(spec.conda.items()), spec_fields, file, hardware.arch, python
    )
    notes.reasons += partitioned.reasons
    notes.warnings += [PlanWarning("dependency-not-judged", text) for text in partitioned.warnings]
    spec = derived(spec, **partitioned.fields)
    vendor = vendor_of_build(spec.torch or "") or ("nvidia" if spec.cuda else None)
    if spec.count and vendor not in (None, hardware.vendor) and spec.requirements:
        error = PlanError(
            f"the torch build is for {vendor} GPUs, but the task gets {hardware.vendor} GPUs. Use another build, or "
            f"request {vendor} GPUs."
        )
        raise with_origin(error, partitioned, file)
    return spec, partitioned


def _nearest_python(python: str, allowed: Sequence[str]) -> str:
    return min(allowed or [python], key=lambda candidate: abs(numbers(candidate)[1] - numbers(python)[1]))


@lru_cache(maxsize=64)
def _partition(
    packages: tuple[tuple[str, str], ...],
    conda: tuple[tuple[str, str], ...],
    spec_fields: tuple[tuple[str, Any], ...],
    file: Requirements,
    arch: str,
    python: str,
) -> PartitionedRequirements:
    options = [text for marker, text in file.marked_options if pip.marker_matches(marker, arch, python)]
    options += [text for text in file.lines if parse_line(text).is_option]
    values = {**dict(spec_fields), "conda": FrozenDict(conda)}
    spec_lines = [parse_line(requirement(*package)) for package in packages]
    file_lines, constraints = _with_constraints(file, spec_lines, has_torch="torch" in values and not conda)
    relevant = [line for line in (*spec_lines, *file_lines) if is_for_planner(line)]
    skipped = [line for line in relevant if line.marker and not pip.marker_matches(line.marker, arch, python)]

    # The planner gets the spec's lines, and those lines of the file that it may have to change.
    planned = [*spec_lines, *(line for line in file_lines if is_for_planner(line) or _is_library(line, file))]
    passed_on = [line for line in file_lines if file.is_lock or line not in planned]
    planned = [parse_line(line.without_marker) if line in relevant else line for line in planned if line not in skipped]
    torch = next((line for line in planned if line.name == "torch"), None)
    fixed_torch = _fixed_torch(torch, file.is_lock, file_lines, arch) if torch and values.get("count") else None
    replaced = {line.name for line in file_lines if file.is_lock and line in relevant}
    if torch and fixed_torch:
        planned = [*(line for line in planned if line.name != "torch"), parse_line(f"torch=={fixed_torch}")]
        if not file.is_lock:
            passed_on.append(torch)
        replaced.add("torch")
    locked_torch = fixed_torch if file.is_lock else None
    has_local_version = any(local_version(line) for line in planned if line.name in ("torch", *COMPANIONS))
    try:
        values["packages"] = merged_lines(planned)
        extract_pins(values, () if fixed_torch else options, [line.name for line in file_lines])
    except SpecError as error:
        if locked_torch:
            raise _lock_error(error, file, locked_torch) from None
        raise SpecError(f"{file.source}: {error}" if file.lines else str(error)) from None
    return PartitionedRequirements(
        fields={name: value for name, value in values.items() if name != "count"},
        passed_on=merged_lines(passed_on),
        replaced=frozenset(replaced),
        options=tuple(options),
        constraints=constraints,
        hashes=FrozenDict({requirement(*entry(line)): line.hashes for line in file_lines if line.hashes}),
        pythons=_equivalent_pythons([line.marker for line in relevant], arch, python, file.pythons),
        locked_torch=locked_torch,
        needs_no_index=bool(torch and "torch" in replaced and "+" not in torch.specifier),
        sources=_sources(file, arch, python),
        explicit_indexes=frozenset(index["url"] for _, _, index in file.sources if index.get("explicit")),
        has_index_order=file.has_index_order,
        file_torch=torch if torch and "torch" not in (line.name for line in spec_lines) else None,
        names_build=bool(
            torch_indexes(options) or has_local_version or "torch" in (name for _, name, _ in file.sources)
        ),
        torch_users=tuple(
            line.name
            for line in (*spec_lines, *file_lines)
            if (implies_torch(line) or line.name in COMPANIONS)
            and (not line.marker or pip.marker_matches(line.marker, arch, python))
        ),
        has_other_packages=any(line.name not in ("torch", *COMPANIONS) for line in (*spec_lines, *file_lines)),
        reasons=tuple(_reasons(file, dict(spec_fields), values, skipped)),
        warnings=(
            *file.warnings,
            *_local_paths([*spec_lines, *file_lines]),
            *_ignored_options([*spec_lines, *file_lines]),
        ),
    )


def _with_constraints(
    file: Requirements, spec_lines: Sequence[Line], has_torch: bool
) -> tuple[list[Line], tuple[str, ...]]:
    """Return the file's requirements plus its constraints on listed packages, and the remaining constraints."""
    lines = [line for line in map(parse_line, file.lines) if not line.is_option]
    listed = {line.name for line in (*spec_lines, *lines)}
    if has_torch or listed & {*BUILT_ON_TORCH, *COMPANIONS} or any(map(implies_torch, (*spec_lines, *lines))):
        listed.add("torch")
    constraints = [*map(parse_line, file.constraints)]
    lines += [line for line in constraints if line.name in listed]
    return lines, tuple(line.text for line in constraints if line.name not in listed)


def _sources(file: Requirements, arch: str, python: str) -> Mapping[str, Mapping[str, Any]]:
    """The index of each package. A private package for another platform keeps its index, as its line is passed on."""
    private = {name: index for _, name, index in file.sources if not torch_index_name(index["url"])}
    here = {name: index for marker, name, index in file.sources if pip.marker_matches(marker, arch, python)}
    return FrozenDict(private | here)


def _is_library(line: Line, file: Requirements) -> bool:
    return is_cuda_library(line) and not (file.is_lock or line.marker)


def _reasons(
    file: Requirements, given: Mapping[str, Any], found: Mapping[str, Any], skipped: Sequence[Line]
) -> Iterator[str]:
    labels = {"torch": "torch", "cuda": "CUDA"}
    taken = [f"{labels[name]} {found[name]}" for name in labels if found.get(name) not in (given.get(name), "latest")]
    if taken and file.lines:
        yield f"Takes {' and '.join(taken)} from {file.source}."
    if file.is_lock:
        yield f"Installs the versions of {file.source} as they are locked."
    else:
        yield from (f"Leaves out `{line.text}`, because its marker does not match the target." for line in skipped)


def _ignored_options(lines: Sequence[Line]) -> Iterator[str]:
    for line in lines:
        for name in {name for name, _ in line.options} & {"--index-url", "--extra-index-url", "--find-links"}:
            yield f"pip ignores the `{name}` of `{line.text}`. Put it on a line of its own."


def _equivalent_pythons(markers: Sequence[str], arch: str, python: str, allowed: Sequence[str]) -> tuple[str, ...]:
    """The Python versions for which the markers evaluate as they do for `python`. Empty means any version."""
    equivalent = tuple(
        candidate
        for candidate in allowed or _PYTHONS
        if all(
            pip.marker_matches(marker, arch, candidate) == pip.marker_matches(marker, arch, python)
            for marker in markers
            if marker
        )
    )
    return () if equivalent == _PYTHONS else equivalent


def _fixed_torch(torch: Line, is_lock: bool, lines: Sequence[Line], arch: str) -> str | None:
    """The build that a lock or a wheel's URL installs, with its local version where that is known."""
    if torch.location:
        version = wheel_name_and_version(torch.location)[1]
        return version if re.search(r"\+(cu1|rocm|xpu|cpu)", version) else None
    pin = torch.pinned if is_lock else None
    if pin is None or "+" in pin:
        return pin
    if arch == "aarch64" and numbers(pin) < _FIRST_ARM_CUDA_DEFAULT:
        return f"{pin}+cpu"
    runtimes = [numbers(line.pinned or "") for line in lines if line.name.startswith("nvidia-cuda-runtime")]
    pinned = [index for runtime in runtimes if len(runtime) > 1 and has_build(pin, index := "cu{}{}".format(*runtime))]
    default = [build.index for build in builds("x86_64") if build.torch == pin and build.is_default]
    indexes = [index for index in default if index in pinned] or pinned or default
    return f"{pin}+{indexes[0]}" if indexes else pin


def _local_paths(lines: Sequence[Line]) -> Iterator[str]:
    if local := [f"`{line.text}`" for line in lines if line.is_local]:
        names = ", ".join(local[:5]) + (f" and {len(local) - 5} more" if len(local) > 5 else "")
        are = "are local paths" if len(local) > 1 else "is a local path"
        yield f"{names} {are}. The installer has to run on a machine that has those files."


def _lock_error(error: Exception, file: Requirements, torch: str) -> PlanError:
    why = "that is a CPU build, but the task needs a GPU." if torch.endswith("+cpu") else error
    return PlanError(
        f"{file.source} locks torch {torch}: {why} gpuflow does not override a lock, so change the project and lock "
        "again. `gpuflow plan --format uv` prints the pin and the index for a build."
    )


def with_origin(error: PlanError, partitioned: PartitionedRequirements, file: Requirements) -> PlanError:
    if partitioned.locked_torch:
        return _lock_error(error, file, partitioned.locked_torch)
    return PlanError(f"with {file.source}, {error}") if file.lines else error


def with_passed_on(environment: Environment, partitioned: PartitionedRequirements, notes: Notes) -> Environment:
    """Add the passed-on packages, options and constraints to the planned environment."""
    packages = {
        name: version
        for name, version in environment.packages.items()
        if project_name(name) not in partitioned.replaced
    }
    if partitioned.hashes and packages:
        notes.warn(
            "dependency-not-judged",
            f"pip will refuse {', '.join(packages)}, because the other lines have hashes. Add it to the lock.",
        )
    repeated = {name: partitioned.passed_on[name] for name in packages.keys() & partitioned.passed_on.keys()}
    packages = {**packages, **partitioned.passed_on, **{name: packages[name] for name in repeated}}
    packages |= {
        requirement(name, version): ""
        for name, version in sorted(repeated.items())
        if version not in ("", packages[name])
    }
    pythons = [
        python
        for python in environment.pythons or partitioned.pythons
        if python in (partitioned.pythons or environment.pythons)
    ]
    if environment.pythons and not pythons:
        raise PlanError(
            f"torch {environment.torch} exists for Python {environment.pythons[0]} to {environment.pythons[-1]}, but "
            f"the dependencies ask for {partitioned.pythons[0]} to {partitioned.pythons[-1]}. Change one of them."
        )
    merged = replace(
        environment,
        packages=packages,
        index_url=None if partitioned.needs_no_index else environment.index_url,
        pythons=pythons,
        constraints=partitioned.constraints,
        hashes=partitioned.hashes,
        has_index_order=partitioned.has_index_order,
    )
    return with_user_indexes(merged, partitioned.options, partitioned.sources, partitioned.explicit_indexes)
