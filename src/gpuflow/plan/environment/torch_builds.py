"""Chooses the build of torch that will run on the target, and explains why if there is none."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from ...catalog import Build, GpuModel, builds, releases
from ...catalog.torch_index import PYTORCH_INDEX
from ...check.compatibility import NATIVE, OLDEST_DRIVER, VIA_PTX, driver_runs, gfx_support, numbers, support
from ...check.rules.view import BACKENDS
from ...errors import PlanError
from ...site import Site
from ..hardware import Hardware, describe
from .toolkits import needed_driver, toolkit_supports

_support = lru_cache(maxsize=4096)(support)  # most builds have the same architectures


class Limit(NamedTuple):
    """A restriction that a listed package places on the build of torch."""

    text: str
    allows: Callable[[Build], bool]


@dataclass(frozen=True)
class BuildConstraints:
    """What the build has to satisfy."""

    torch: str
    hardware: Hardware
    cuda: str | None = None
    python: str | None = None
    for_cpu: bool = False
    may_narrow: bool = False  # whether node labels can keep the task off some of the site's GPUs
    limits: tuple[Limit, ...] = ()
    index: str | None = None  # from a local version, such as `+rocm6.3`
    is_locked: bool = False  # a lock or an image fixes the build, so do not advise removing a pin

    @property
    def backend(self) -> str:
        return "cpu" if self.for_cpu else BACKENDS[self.hardware.vendor]

    @cached_property
    def filters(self) -> dict[str, Callable[[Build], bool]]:
        """The constraints other than the GPUs, in the order in which an error reports them."""
        cuda, driver, backend = numbers(self.cuda or ""), self.hardware.driver_cuda, self.backend
        python = ".".join((self.python or "").split(".")[:2])
        return {
            "backend": lambda build: build.backend == backend and self.index in (None, build.index),
            "limits": lambda build: all(limit.allows(build) for limit in self.limits),
            "python": lambda build: not python or build.pythons is None or python in build.pythons,
            "cuda": lambda build: not cuda or build.toolkit[: len(cuda)] == cuda,
            "driver": lambda build: build.backend != "cuda" or not driver or driver_runs(driver, build.toolkit),
        }


def runs_on(build: Build, gpu: GpuModel, driver_cuda: Sequence[int] | None) -> bool | None:
    """Whether the build runs on the GPU. None if the catalog does not have enough data."""
    if build.backend == "rocm":
        verdict = gfx_support(build.architectures or (), gpu.gfx) if gpu.gfx else None
        return None if verdict is None else verdict == NATIVE
    if build.backend != "cuda" or gpu.sm is None:
        return None
    verdict = _support(build.architectures or (), gpu.sm, build.toolkit)
    if verdict is None:
        return None if toolkit_supports(build.toolkit, gpu.sm) else False
    if verdict == VIA_PTX:
        return driver_cuda is None or driver_runs(driver_cuda, build.toolkit, via_ptx=True)
    return verdict == NATIVE


def usable_gpus(build: Build, hardware: Hardware) -> list[GpuModel]:
    return [gpu for gpu in hardware.gpus if runs_on(build, gpu, hardware.driver_cuda) is not False]


def index_url(site: Site, index: str) -> str:
    return f"{(site.wheel_mirror or PYTORCH_INDEX).rstrip('/')}/{index}"


def find_build(constraints: BuildConstraints, site: Site) -> Build | None:
    known = _known_builds(constraints, site)
    return _best_build(constraints, known) or _assumed_build(constraints, known)


def choose_build(constraints: BuildConstraints, site: Site) -> Build:
    build = find_build(constraints, site)
    if build is None:
        raise PlanError(_no_build_message(constraints, _known_builds(constraints, site)))
    return build


def builds_by_release(constraints: BuildConstraints, site: Site) -> list[list[Build]]:
    """The builds of each requested release, newest release first."""
    return _by_release(constraints.torch, _known_builds(constraints, site))


def meets(build: Build, constraints: BuildConstraints, *names: str) -> bool:
    """Whether the build meets the named constraints. The default is all constraints except the GPUs."""
    filters = constraints.filters
    return all(filters[name](build) for name in names or filters)


def follows_catalog(torch: str, hardware: Hardware) -> bool:
    """Whether a release that is not in the catalog is assumed to have the same builds as one that is.

    A patch release has the same builds as its minor release. A new minor release may not, so it is left to the
    installer, unless PyPI's build is certain to be wrong.
    """
    return _model_release(torch, hardware) is not None


def _model_release(torch: str, hardware: Hardware) -> str | None:
    version = numbers(torch)
    if not version:
        return None
    newest = releases()[-1].version
    if version > numbers(newest) and hardware.vendor != "nvidia":
        same_backend = [build for build in builds(hardware.arch) if build.backend == BACKENDS[hardware.vendor]]
        return same_backend[-1].torch if same_backend else None
    if version[:2] < (numbers(newest)[0], numbers(newest)[1] - 1):  # too old to get further patch releases
        return None
    series = [release.version for release in releases() if numbers(release.version)[:2] == version[:2]]
    return series[-1] if series and version > numbers(series[-1]) else None


def _known_builds(constraints: BuildConstraints, site: Site) -> Sequence[Build]:
    arch, torch = constraints.hardware.arch, constraints.torch
    added = {build.pin: build for build in site.builds if build.arch == arch}
    is_added = any(_is_wanted(build.torch, torch) for build in added.values())
    if not is_added and (like := _model_release(torch, constraints.hardware)):
        caveat = f"it is newer than gpuflow's catalog, and is assumed to have the builds of {like}"
        version = torch if torch.count(".") == 2 else f"{torch}.0"
        for build in (build for build in builds(arch) if build.torch == like):
            assumed = replace(build, torch=version, torchvision=None, torchaudio=None, doubt=caveat)
            added[assumed.pin] = assumed
    return [*(build for build in builds(arch) if build.pin not in added), *added.values()] if added else builds(arch)


def _by_release(torch: str, known: Sequence[Build]) -> list[list[Build]]:
    is_catalog = known and known is builds(known[0].arch)
    return _catalog_by_release(torch, known[0].arch) if is_catalog else _grouped(torch, known)


@lru_cache(maxsize=64)
def _catalog_by_release(torch: str, arch: str) -> list[list[Build]]:
    return _grouped(torch, builds(arch))


def _grouped(torch: str, known: Sequence[Build]) -> list[list[Build]]:
    by_release: dict[str, list[Build]] = {}
    for build in known:
        by_release.setdefault(build.torch, []).append(build)
    wanted = sorted((version for version in by_release if _is_wanted(version, torch)), key=numbers, reverse=True)
    return [by_release[version] for version in wanted]


def _is_wanted(version: str, wanted: str) -> bool:
    return wanted in ("latest", version) or version.startswith(f"{wanted}.")


def _best_build(constraints: BuildConstraints, known: Sequence[Build]) -> Build | None:
    """Prefer the newest release with a build known to run, then one that may run, then one for only some GPUs."""
    wanted = _by_release(constraints.torch, known)
    filters = constraints.filters.values()
    hardware = constraints.hardware

    def covers(build: Build, any_or_all: Callable[..., bool]) -> bool:
        return not hardware.gpus or any_or_all(runs_on(build, gpu, driver) is not False for gpu in hardware.gpus)

    driver = hardware.driver_cuda
    quantifier = any if hardware.named_by == "catalog" else all
    tiers: list[Callable[[Build], bool]] = [
        lambda build: bool(build.architectures or build.backend in ("cpu", "xpu")) and covers(build, quantifier),
        lambda build: covers(build, quantifier),
        lambda build: constraints.may_narrow and covers(build, any),
    ]
    for tier in tiers:
        for release in wanted:
            candidates = release
            for predicate in (*filters, tier):
                candidates = candidates and list(filter(predicate, candidates))
            if candidates:
                if tier is tiers[-1]:
                    most = max(len(usable_gpus(build, hardware)) for build in candidates)
                    candidates = [build for build in candidates if len(usable_gpus(build, hardware)) == most]
                return _preferred(candidates, driver_is_known=driver is not None)
    return None


def _preferred(candidates: list[Build], driver_is_known: bool) -> Build:
    if not driver_is_known and candidates[0].backend == "cuda" and any(build.toolkit[0] == 12 for build in candidates):
        # CUDA 13 needs driver 580, which many sites lack.
        candidates = [build for build in candidates if build.toolkit[0] <= 12]
    # A lower minor version works with older drivers, and a newer major version has newer libraries.
    return min(
        candidates, key=lambda build: (not build.is_default, [-major for major in build.toolkit[:1]], build.toolkit)
    )


def _assumed_build(constraints: BuildConstraints, known: Sequence[Build]) -> Build | None:
    """A build that the catalog neither lists nor rules out, if the constraints identify exactly one."""
    cuda = numbers(constraints.cuda or "")
    if constraints.torch == "latest" or not (constraints.for_cpu or len(cuda) == 2):
        return None
    index = "cpu" if constraints.for_cpu else "cu{}{}".format(*cuda)
    release = next((listed for listed in reversed(releases()) if _is_wanted(listed.version, constraints.torch)), None)
    siblings = [build for build in known if _is_wanted(build.torch, constraints.torch)]
    if any(build.index == index for build in siblings):
        return None
    if release is None and numbers(constraints.torch) > numbers(releases()[-1].version):
        version = constraints.torch if constraints.torch.count(".") == 2 else f"{constraints.torch}.0"
        build = Build(version, index, arch=constraints.hardware.arch, doubt="it is newer than gpuflow's catalog")
    elif (
        release
        and siblings
        and not release.complete
        and (
            constraints.for_cpu
            or any(sibling.backend == "cuda" and sibling.toolkit[0] == cuda[0] for sibling in siblings)
        )
    ):
        caveat = "gpuflow's catalog does not know all of this release's indexes"
        build = replace(siblings[-1], index=index, architectures=None, is_default=False, doubt=caveat)
    else:
        return None
    return _best_build(constraints, [build])


def _no_build_message(constraints: BuildConstraints, known: Sequence[Build]) -> str:
    candidates = [build for build in known if _is_wanted(build.torch, constraints.torch)]
    versions = [release.version for release in releases()]
    if not candidates and not any(_is_wanted(version, constraints.torch) for version in versions):
        return _unknown_release(constraints, versions)
    name = "torch" if constraints.torch == "latest" else f"torch {constraints.torch}"
    for constraint, predicate in constraints.filters.items():
        if not any(map(predicate, candidates)):
            unmet = _unmet_constraint(constraint, constraints, candidates)
            return f"{name} has no {unmet} {_suggestion(constraints, known)}"
        candidates = list(filter(predicate, candidates))
    hardware = constraints.hardware
    unsupported = [
        gpu for gpu in hardware.gpus if all(runs_on(build, gpu, hardware.driver_cuda) is False for build in candidates)
    ]
    gpus = (
        "any GPU that meets the spec"
        if hardware.named_by == "catalog"
        else f"the {describe(unsupported or list(hardware.gpus))}"
    )
    limits = [
        f"CUDA {constraints.cuda}" if constraints.cuda else "",
        f"driver {hardware.driver}" if hardware.driver_cuda else "",
    ]
    within = f" with {' and '.join(filter(None, limits))}" if any(limits) else ""
    kind = "build" if unsupported else "single build"
    return f"{name} has no {kind} for {gpus}{within}. {_suggestion(constraints, known)}"


def _unknown_release(constraints: BuildConstraints, versions: list[str]) -> str:
    if numbers(constraints.torch) > numbers(versions[-1]):
        return f"torch {constraints.torch} for CUDA {constraints.cuda} cannot run on this driver or these GPUs."
    series = [version for version in versions if numbers(version)[:2] == numbers(constraints.torch)[:2]]
    nearest = " or ".join(series) or f"one from {versions[0]} to {versions[-1]}"
    return f"gpuflow's catalog has no torch {constraints.torch}. Use {nearest}, or add it to the site's `builds`."


def _unmet_constraint(constraint: str, constraints: BuildConstraints, candidates: list[Build]) -> str:
    if constraint == "backend":
        return f"known {constraints.backend.upper().replace('ROCM', 'ROCm')} build for {constraints.hardware.arch}."
    if constraint == "limits":
        return f"release that works with {' and '.join(limit.text for limit in constraints.limits)}."
    if constraint == "python":
        pythons = sorted({python for build in candidates for python in build.pythons or ()}, key=numbers)
        return f"build for Python {constraints.python}, only for {pythons[0]} to {pythons[-1]}."
    toolkits = sorted({build.toolkit for build in candidates})
    if constraint == "cuda":
        available = ", ".join("{}.{}".format(*toolkit) for toolkit in toolkits)
        return f"build for CUDA {constraints.cuda}, only for {available}."
    major = toolkits[0][0]
    needed = OLDEST_DRIVER.get(major, "a newer one")
    return f"build for driver {constraints.hardware.driver}, because CUDA {major} needs {needed}."


def _suggestion(constraints: BuildConstraints, known: Sequence[Build]) -> str:
    """Suggest what would work: the same release with one constraint dropped, or else another release."""
    if constraints.cuda and (build := _best_build(replace(constraints, cuda=None), known)):
        if constraints.is_locked:
            return f"{build.pin} would run."
        # The pin may come from a package, an index or an environment.yml, so the message does not name `cuda`.
        return f"Without the pin to CUDA {constraints.cuda}, gpuflow would choose {build.pin}."
    if constraints.index and (build := _best_build(replace(constraints, index=None), known)):
        return f"Without `+{constraints.index}`, gpuflow would choose {build.pin}."
    strict = replace(constraints, torch="latest", may_narrow=False, index=None)
    if build := _best_build(strict, known):
        return f"The newest build that fits is {build.pin}."
    if build := _best_build(replace(strict, cuda=None, python=None), known):
        return f"With any CUDA and Python version, the newest build that runs is {build.pin}."
    if build := _best_build(replace(strict, cuda=None, limits=()), known):
        return f"Without those version limits, the newest build that runs is {build.pin}."
    if constraints.hardware.driver and (
        build := _best_build(replace(constraints, hardware=replace(constraints.hardware, driver=None)), known)
    ):
        return f"With {needed_driver(build.toolkit[0])}, {build.pin} would run."
    return "No release in gpuflow's catalog fits. Name fewer GPUs, or add a build to the site's `builds`."
