"""Handles a torch that is not in the catalog, such as an old, nightly or vendor build. It is installed as given."""

from __future__ import annotations

import re
from dataclasses import replace

from ...catalog import builds, has_build, releases
from ...check.compatibility import numbers
from ...dependencies import conda, pip
from ...dependencies.requirements import parse_line, project_name, requirement
from ...site import Site
from ...spec import GpuSpec
from ...spec.pins import CONDA_TORCH, torch_indexes
from ..hardware import Hardware, describe
from ..notes import Notes
from . import toolkits
from .record import Environment
from .torch_builds import BuildConstraints, find_build, follows_catalog, index_url

OLDER, NEWER = "older than gpuflow's catalog", "newer than gpuflow's catalog"
_OLD_RELEASES = [f"1.{minor}.{patch}" for minor in range(13) for patch in range(3)]
_INDEX_BUILD = r"cu\d+|rocm[\d.]+|xpu|cpu"


def why_unlisted(spec: GpuSpec, site: Site, hardware: Hardware, from_conda: bool) -> str | None:
    assert spec.torch is not None
    version, _, local = spec.torch.partition("+")
    if spec.torch == "latest":
        return _why_no_release(spec, from_conda)
    if ".dev" in version:
        return "a nightly build"
    if not re.fullmatch(r"[\d.]+", version) or (local and not re.fullmatch(_INDEX_BUILD, local)):
        return "a vendor's build or a pre-release"
    if any(f"{build.torch}.".startswith(f"{version}.") for build in site.builds):
        return None
    if numbers(version)[:2] < numbers(releases()[0].version)[:2]:
        return OLDER
    if local and not any(build.pin == spec.torch for build in builds(hardware.arch)):
        return "a build that is not in gpuflow's catalog"
    if numbers(version) <= numbers(releases()[-1].version) or follows_catalog(version, hardware):
        return None
    names_index = not spec.count or (not from_conda and "." in (spec.cuda or ""))
    return None if names_index else NEWER


def _why_no_release(spec: GpuSpec, from_conda: bool) -> str | None:
    """Like `why_unlisted`, for a range of versions."""
    if from_conda:
        if (
            spec.cuda
            and "." in spec.cuda
            and numbers(spec.cuda) < min(build.toolkit for build in builds("x86_64") if build.backend == "cuda")
        ):
            return OLDER
        ranges = [
            conda.split_build(version)[0] for name, version in spec.conda.items() if project_name(name) in CONDA_TORCH
        ]
    else:
        indexes = torch_indexes(spec.requirements.lines) if spec.requirements else []
        if indexes and not spec.cuda and not any(has_build("latest", index) for index in indexes):
            return f"from the index `{indexes[0]}`, which is not in gpuflow's catalog"
        ranges = [
            parse_line(requirement(name, version)).specifier
            for name, version in spec.packages.items()
            if project_name(name) == "torch"
        ]
    allows = conda.allows if from_conda else pip.allows
    for wanted in filter(None, ranges):
        if not any(allows(wanted, release.version) for release in reversed(releases())):
            if any(allows(wanted, version) for version in _OLD_RELEASES):
                return OLDER
            named = re.findall(r"\d+(?:\.\d+)*", wanted)
            return NEWER if any(numbers(version) >= numbers(releases()[-1].version) for version in named) else None
    return None


def warn_unlisted(why: str, spec: GpuSpec, hardware: Hardware, notes: Notes) -> None:
    name = "The requested torch" if spec.torch == "latest" else f"torch {spec.torch}"
    notes.warn(
        "build-not-judged",
        f"{name} is {why}, so it is installed as requested. Only the check can confirm whether it runs on the GPU.",
    )
    if why == NEWER and spec.count and not find_build(BuildConstraints(releases()[-1].version, hardware), Site()):
        notes.warn(
            "torch-may-not-run",
            f"torch {releases()[-1].version} has no build for this GPU and driver, so a newer one is unlikely to run.",
        )
    named = hardware.gpus if spec.cuda and hardware.named_by != "catalog" else ()
    if newer := [gpu for gpu in named if gpu.sm and toolkits.predates(numbers(spec.cuda or ""), gpu.sm)]:
        notes.warn(
            "cuda-unfit-for-gpu",
            f"CUDA {spec.cuda} predates the {describe(newer)}, so this torch is unlikely to run there.",
        )


def as_wheel(environment: Environment, spec: GpuSpec, site: Site) -> Environment:
    assert spec.torch is not None
    if spec.torch == "latest":
        is_listed = "torch" in map(project_name, spec.packages)
        return environment if is_listed else replace(environment, packages={"torch": "", **spec.packages})
    version, _, local = spec.torch.partition("+")
    is_release = bool(re.fullmatch(r"\d+\.\d+\.\d+(\.dev\d+)?", version))
    if not local and is_release and "." in (spec.cuda or "") and spec.count:
        local = f"cu{(spec.cuda or '').replace('.', '')}"
    pin = f"{version}+{local}" if local else f"{version}.*" if version.count(".") == 1 else version
    channel = "nightly/" if ".dev" in version else ""
    index = f"{channel}{local}" if is_release and re.fullmatch(_INDEX_BUILD, local) else None
    others = {name: specifier for name, specifier in spec.packages.items() if project_name(name) != "torch"}
    return replace(
        environment,
        packages={"torch": pin, **others},
        index_url=index and index_url(site, index),
        torch=pin.removesuffix(".*"),
    )
