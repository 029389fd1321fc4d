"""Leaves the version of torch to the installer, because only the installer knows what the other packages need.

If the installer would choose the right build anyway, nothing changes. Otherwise it gets the range of versions that have
a suitable build, and `--find-links` pages from one of PyTorch's indexes. A build from there has a local version, so it
takes precedence over PyPI's build of the same release.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...catalog import Build, GpuModel
from ...catalog.torch_index import REQUIRED_BY
from ...check.facts import COMPANIONS
from ...dependencies.requirements import Line, entry
from ...site import Site
from .torch_builds import BuildConstraints, builds_by_release, meets, runs_on


class TorchRequest(NamedTuple):
    """How torch was requested, which decides how much the installer may choose."""

    is_open: bool = False  # any version that the requirement allows is acceptable
    user_line: Line | None = None  # the requirement for torch, if it may be left unchanged
    required_by: Sequence[str] = ()  # the listed packages that require torch


def pypi_build(constraints: BuildConstraints, site: Site) -> Build | None:
    """PyPI's build of the newest release that the lines allow. None if the catalog does not know which that is."""
    for builds in builds_by_release(constraints, site):
        default = next((build for build in builds if build.is_default), None)
        if meets(default or builds[0], constraints, "limits", "python"):
            return default
    return None


def fitting_builds(top: Build, usable: Sequence[GpuModel], constraints: BuildConstraints, site: Site) -> list[Build]:
    """The suitable builds, newest first, that an installer would choose for each release up to `top`.

    The installer is assumed to have the pages of `top`'s index. `usable` are the GPUs that the task may get.
    """
    hardware = constraints.hardware
    driver, any_or_all = hardware.driver_cuda, any if hardware.named_by == "catalog" else all
    fitting: list[Build] = []
    for builds in builds_by_release(constraints, site):
        if not fitting and top not in builds:
            continue
        listed = next((build for build in builds if (build.index, build.index_url) == (top.index, top.index_url)), None)
        default = next((build for build in builds if build.is_default), None)
        candidates = [listed, default] if listed and listed.doubt else [listed or default]
        if not fitting or all(
            build
            and meets(build, constraints)
            and (not usable or any_or_all(runs_on(build, gpu, driver) is not False for gpu in usable))
            for build in candidates
        ):
            fitting.append(listed or default or top)
    return fitting


def as_range(
    fitting: Sequence[Build],
    lines: Mapping[str, Line],
    required_by: Sequence[str],
    constraints: BuildConstraints,
    site: Site,
) -> dict[str, str]:
    """Version ranges for torch, and for the companions that are listed or that a listed package requires."""
    kept = [build.torch for build in fitting]
    all_versions = [builds[0].torch for builds in builds_by_release(replace(constraints, torch="latest"), site)]
    between = all_versions[all_versions.index(kept[0]) : all_versions.index(kept[-1])]
    gaps = [f"!={version}" for version in reversed(between) if version not in kept]
    packages = {
        lines["torch"].head if "torch" in lines else "torch": ",".join([f">={kept[-1]}", f"<={kept[0]}", *gaps])
    }
    companions = [name for name in COMPANIONS if name in lines or set(required_by).intersection(REQUIRED_BY[name])]
    for line in (lines.get(name, Line(name, name, name)) for name in companions):
        # A later companion accepts this torch too, but PyPI's build of it is for another CUDA.
        newest = getattr(fitting[0], line.name)
        bounds = ",".join(filter(None, [line.specifier, newest and f"<={newest}"]))
        packages[line.head] = entry(line)[1] if line.location else bounds
    return packages
