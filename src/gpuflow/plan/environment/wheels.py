"""The pins and the index that make pip install the right build of torch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ...catalog import Build, GpuModel, has_build
from ...catalog.drivers import TOOLKIT_DRIVERS
from ...catalog.packages import OTHER_COMPANIONS
from ...check.compatibility import VIA_PTX, numbers, support
from ...check.facts import COMPANIONS
from ...dependencies import pip
from ...dependencies.requirements import Line, entry, parse_line, project_name, requirement
from ...errors import PlanError
from ...site import Site
from ...spec import GpuSpec
from ...spec.pins import torch_indexes
from ..hardware import Hardware, describe
from ..notes import Notes
from . import gpu_packages, open_torch, toolkits
from .needs import Need, need_of
from .open_torch import TorchRequest
from .record import Choice, Environment
from .torch_builds import BuildConstraints, Limit, choose_build, find_build, index_url, runs_on, usable_gpus

# Before 2.6 the cpu index has no `+cpu` wheel for Arm. Its wheels on PyPI are for the CPU.
_FIRST_ARM_CPU_WHEEL = (2, 6)


def may_narrow(site: Site, hardware: Hardware) -> bool:
    has_labels = site.model_label is not None or (hardware.vendor == "nvidia" and site.labels != "none")
    return hardware.named_by == "site" and has_labels


def with_torch(
    environment: Environment,
    spec: GpuSpec,
    needs: Sequence[Need],
    torch_request: TorchRequest,
    site: Site,
    hardware: Hardware,
    notes: Notes,
) -> tuple[Environment, Sequence[GpuModel]]:
    lines = _torch_lines(spec)
    if "torch" in lines and lines["torch"].location:
        raise PlanError(
            f"torch is listed by its URL, but `torch={spec.torch}` would choose another build. Use "
            '`framework="torch"` instead of `torch=`.'
        )
    constraints = _constraints(spec, site, hardware)
    others = {name: version for name, version in spec.packages.items() if project_name(name) != "torch"}
    if constraints.for_cpu and hardware.arch == "aarch64" and () < numbers(constraints.torch) < _FIRST_ARM_CPU_WHEEL:
        version = choose_build(replace(constraints, hardware=replace(hardware, arch="x86_64")), site).torch
        notes.reasons.append(f"Installs torch {version} from the default index, whose Arm wheels are for the CPU.")
        return replace(environment, packages={"torch": version, **others}, torch=version), ()
    build = gpu_packages.choose_build_for(needs, constraints, site)
    if torch_request.is_open and build.doubt:  # if it is missing, a range would silently get PyPI's build
        certain = replace(constraints, limits=(*constraints.limits, Limit("", lambda build: not build.doubt)))
        with suppress(PlanError):
            build = gpu_packages.choose_build_for(needs, certain, site)
    usable = usable_gpus(build, hardware)
    # A lock's lines are installed instead of these pins, so notes about the pins would mislead.
    pin_notes = Notes() if constraints.is_locked else notes
    major = build.toolkit[0] if build.backend == "cuda" else None
    package_notes = Notes()
    others = gpu_packages.constrain_versions(others, needs, build, major, package_notes)
    # PTX is compiled by the driver, which has to be as new as the toolkit that made it.
    needs_ptx = hardware.named_by != "catalog" and any(
        gpu.sm and support(build.architectures or (), gpu.sm) == VIA_PTX for gpu in usable
    )
    environment = replace(
        environment,
        pythons=build.pythons or (),
        index_url=build.index_url or index_url(site, build.index),
        torch=build.pin,
        cuda="{}.{}".format(*build.toolkit) if build.backend == "cuda" else None,
        min_driver=TOOLKIT_DRIVERS.get((build.toolkit[0], build.toolkit[1])) if needs_ptx else None,
        architectures=build.architectures or (),
    )
    needs_index = any(version.endswith(f"+{build.index}") for version in others.values())
    if torch_request.user_line and not needs_index and build == open_torch.pypi_build(constraints, site):
        _explain(
            f"Leaves `{torch_request.user_line.text}` as it is, which installs {build.pin}",
            build,
            constraints,
            usable,
            notes,
        )
        _companions(build, lines, Notes())  # called only to raise on a mismatch
        packages = dict([entry(torch_request.user_line), *others.items()])
        torch, pythons = (None, ()) if torch_request.is_open else (build.pin, environment.pythons)
        environment = replace(environment, packages=packages, index_url=None, torch=torch, pythons=pythons)
    elif torch_request.is_open and len(fitting := _allowed_builds(build, lines, needs, constraints, site)) > 1:
        bounds = open_torch.as_range(fitting, lines, torch_request.required_by, constraints, site)
        choice = f"Lets the installer choose a torch from {fitting[-1].torch} to {build.pin}"
        _explain(choice, build, constraints, usable, notes)
        environment = replace(environment, packages={**bounds, **others, **bounds}, torch=None)
    else:
        _explain(f"Installs torch {build.pin}", build, constraints, usable, notes)
        pin = {lines["torch"].head if "torch" in lines else "torch": build.pin}
        environment = replace(environment, packages={**pin, **others, **_companions(build, lines, pin_notes)})
    pin_notes.reasons += package_notes.reasons
    pin_notes.warnings += package_notes.warnings
    return environment, usable


def installer_fits(choice: Choice, site: Site, hardware: Hardware, *, checks_torch: bool) -> bool:
    """Whether what plain `pip install` takes for the chosen packages runs on a GPU that the task may get."""
    written = [need_of(need.line) or need for need in choice.needs]
    if any(need.rows[0] != newest.rows[0] for need, newest in zip(choice.needs, written, strict=True)):
        return False
    if not (checks_torch and choice.environment.index_url):
        return True
    constraints = _constraints(choice.spec, site, hardware)
    fixed = [gpu_packages.limit(Need(need.line, need.rows[:1])) for need in written if need.brings_torch]
    default = open_torch.pypi_build(replace(constraints, limits=(*constraints.limits, *fixed)), site)
    if default is None or default.backend != "cuda" or hardware.vendor != "nvidia":
        return False
    exact = BuildConstraints(default.torch, hardware, index=default.index, may_narrow=hardware.named_by == "site")
    return find_build(exact, site) is not None


def _torch_lines(spec: GpuSpec) -> dict[str, Line]:
    listed = (parse_line(requirement(*package)) for package in spec.packages.items())
    return {line.name: line for line in listed if line.name in ("torch", *COMPANIONS)}


def _constraints(spec: GpuSpec, site: Site, hardware: Hardware) -> BuildConstraints:
    for_cpu, (version, _, local) = spec.count == 0, (spec.torch or "latest").partition("+")
    indexes = torch_indexes(spec.requirements.lines) if spec.requirements and hardware.vendor == "amd" else []
    if not local and len(indexes) == 1 and indexes[0].startswith("rocm") and has_build(version, indexes[0]):
        local = indexes[0]
    return BuildConstraints(
        version,
        hardware,
        None if for_cpu else spec.cuda,
        spec.python,
        for_cpu,
        may_narrow(site, hardware),
        limits=tuple(_limits(_torch_lines(spec), is_exact=version.count(".") == 2)),
        index=None if for_cpu else local or None,
        is_locked=bool(spec.requirements and spec.requirements.is_lock),
    )


def _allowed_builds(
    build: Build, lines: Mapping[str, Line], needs: Sequence[Need], constraints: BuildConstraints, site: Site
) -> list[Build]:
    """The builds that the installer may choose from. Only `build`, if another package's version determines torch's."""
    chosen = gpu_packages.with_chosen_rows(needs, build)
    is_fixed = any(row.torch.startswith("==") for need in chosen for row in need.rows)
    if is_fixed or build.doubt or any(lines[name].pinned for name in COMPANIONS if name in lines):
        return [build]
    limits = (*constraints.limits, *map(gpu_packages.limit, chosen))
    usable = usable_gpus(build, constraints.hardware)
    return open_torch.fitting_builds(build, usable, replace(constraints, limits=limits), site)


def _explain(
    choice: str, build: Build, constraints: BuildConstraints, usable: Sequence[GpuModel], notes: Notes
) -> None:
    hardware = constraints.hardware
    if constraints.for_cpu:
        why = "the task has no GPU"
    elif constraints.cuda:
        why = f"CUDA {constraints.cuda} was requested"
    elif constraints.index:
        why = "that build was requested"
    elif build.is_default:
        why = "it is the default build, and it fits"
    elif build.backend != "cuda":
        why = f"the GPUs are {hardware.vendor}"
    elif hardware.driver is None and build.toolkit[0] == 12:
        why = "it fits, and with the driver unknown CUDA 12 is the safer choice"
    else:
        why = "it is the lowest minor of the newest CUDA that fits the GPUs and the driver"
    notes.reasons.append(f"{choice}, since {why}.")
    named = hardware.named_by != "catalog"
    if build.architectures:
        covers = f", which covers the {describe(list(usable))}" if named else "; name the GPU to have that checked now"
        notes.reasons.append(f"That build is compiled for {' '.join(build.architectures)}{covers}.")
    if (
        constraints.torch == "latest"
        and not (constraints.cuda or hardware.driver)
        and build.backend == "cuda"
        and build.toolkit[0] > 12
    ):
        notes.warn(
            "driver-unknown",
            f"torch {build.pin} needs {toolkits.needed_driver(build.toolkit[0])}, but the site's driver is "
            'unknown. Set `driver` in the site, or `cuda="12"` in the spec.',
        )
    if build.doubt:
        notes.warn(
            "build-may-not-exist",
            f"torch {build.pin} may not exist: {build.doubt}. If it is missing, the installation fails with an error.",
        )
    unknown = [gpu for gpu in usable if named and runs_on(build, gpu, hardware.driver_cuda) is None]
    if unknown or (build.backend in ("cuda", "rocm") and not build.architectures):
        if unknown:
            question = f"whether torch {build.pin} runs on the {describe(unknown)}"
        else:
            question = f"which GPUs torch {build.pin} supports"
        notes.warn(
            "build-not-judged", f"It is unknown {question}. The check reads that from the wheel, inside the task."
        )


def _limits(lines: Mapping[str, Line], is_exact: bool) -> Iterator[Limit]:
    """The limits from torch's version range and, unless torch's version is exact, from its companions' versions."""
    if (torch := lines.get("torch")) and torch.specifier and not torch.pinned:
        yield Limit(f"torch {torch.specifier}", lambda build: pip.allows(torch.specifier, build.pin))
    for line in (lines[name] for name in COMPANIONS if name in lines and lines[name].specifier and not is_exact):
        yield Limit(f"{line.name} {line.specifier}", partial(_has_companion, line))


def _has_companion(line: Line, build: Build) -> bool:
    return _companion_version(line, build) is not None


def _companion_version(line: Line, build: Build) -> str | None:
    """A version of the companion that the line allows and that works with this build of torch."""
    matching: str | None = getattr(build, line.name)
    exact = (line.pinned or "").partition("+")[0]
    if exact and (not matching or pip.allows(f"=={exact}", matching)):
        return exact
    if exact:
        pairs = OTHER_COMPANIONS[line.name]
        return (
            exact
            if any(pip.allows(companion, exact) and pip.allows(torch, build.torch) for companion, torch in pairs)
            else None
        )
    return matching if matching and pip.allows(line.specifier, matching) else None


def _companions(build: Build, lines: Mapping[str, Line], notes: Notes) -> dict[str, str]:
    """Pins for the listed companions. A companion from another index would be built for another CUDA."""
    pins = {}
    for line in (line for name, line in lines.items() if name in COMPANIONS and not line.location):
        matching, version = getattr(build, line.name), _companion_version(line, build)
        if version is None and matching:
            raise PlanError(
                f"{line.name} {line.pinned or line.specifier} does not work with torch {build.torch}, but {matching} "
                "does. Remove its version."
            )
        if version is None:
            notes.reasons.append(f"Lets the installer choose the {line.name} that matches torch {build.torch}.")
            continue
        # A companion released after this torch is not on its index, but PyPI's build works with any CUDA 13.x.
        if matching not in (None, version) and build.backend == "cuda" and build.toolkit[0] == 13:
            pins[line.head] = version
            continue
        pins[line.head] = pin = f"{version}+{build.index}"
        notes.reasons.append(f"Installs {line.name} {pin} from the same index, since it matches that torch.")
        if build.arch != "x86_64" or numbers(build.torch) >= (2, 12):
            notes.warn("build-may-not-exist", f"It is unknown whether the {build.index} index has {line.name} {pin}.")
    return pins
