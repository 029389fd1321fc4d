"""Chooses a task's environment from its spec and the hardware that it may run on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...catalog import GpuModel
from ...catalog.packages import BUILT_ON_TORCH
from ...check.compatibility import OLDEST_DRIVER, numbers
from ...check.facts import COMPANIONS
from ...dependencies.requirements import Line, Requirements, parse_line, project_name, requirement
from ...errors import PlanError
from ...site import Site
from ...spec import GpuSpec, derived
from ...spec.pins import CONDA_TORCH
from ..hardware import Hardware, describe
from ..notes import Notes
from . import conda, conflicts, frameworks, gpu_packages, partition, toolkits, unlisted_torch, wheels
from .images import includes_torch, read_tag
from .needs import Need
from .open_torch import TorchRequest
from .record import Choice, Environment
from .source_builds import with_source_builds
from .torch_builds import BuildConstraints, choose_build, index_url, usable_gpus

_ANY_TORCH = Line("torch", "torch", "torch")


def choose_environment(
    spec: GpuSpec, site: Site, hardware: Hardware, python: str, notes: Notes, has_more_packages: bool = False
) -> Choice:
    """`python` is the submitting machine's. `has_more_packages` means the task has packages outside the spec."""
    if not (spec.packages or spec.requirements):
        is_open = spec.torch == "latest" and has_more_packages
        torch_request = TorchRequest(is_open, _ANY_TORCH if is_open and not spec.cuda else None)
        return Choice(*_choose(spec, (), torch_request, site, hardware, notes), spec)
    original = spec
    spec, partitioned = partition.partition_requirements(spec, hardware, python, notes)
    try:
        needs = gpu_packages.needs_of(spec, partitioned.options, hardware, notes)
        spec = _with_required_torch(spec, needs)
        torch_request = _torch_request(original, spec, partitioned, has_more_packages)
        environment, usable = _choose(spec, needs, torch_request, site, hardware, notes)
    except PlanError as error:
        raise partition.with_origin(error, partitioned, spec.requirements or Requirements()) from None
    environment = partition.with_passed_on(environment, partitioned, notes)
    if spec.count:
        frameworks.warn_of_cpu_builds(environment, spec, hardware, notes)
        conflicts.warn_of_conflicts(environment, spec, notes)
        environment = with_source_builds(environment, spec, hardware, notes)
    return Choice(environment, usable, spec, needs)


def _with_required_torch(spec: GpuSpec, needs: Sequence[Need]) -> GpuSpec:
    """Add torch to the spec if a listed package requires a specific version of it."""
    if _needs_unknown_torch(needs) or not _lacks_torch(spec) or not any(need.brings_torch for need in needs):
        return spec
    return derived(spec, torch="latest", packages={"torch": "", **spec.packages})


def _needs_unknown_torch(needs: Sequence[Need]) -> bool:
    return any(need.caveat and need.line.name in BUILT_ON_TORCH for need in needs)


def _lacks_torch(spec: GpuSpec) -> bool:
    # Parsing the line also finds a torch that is listed by its URL.
    is_listed = any(parse_line(requirement(*package)).name == "torch" for package in spec.packages.items())
    return not (spec.torch or is_listed or (spec.image and includes_torch(spec.image)))


def _torch_request(
    original: GpuSpec, spec: GpuSpec, partitioned: partition.PartitionedRequirements, has_more_packages: bool
) -> TorchRequest:
    """How much freedom the installer gets in choosing torch. `original` is the spec before its files were read."""
    if spec.requirements and spec.requirements.is_lock:
        return TorchRequest()
    if not spec.torch:
        has_conda_torch = not {*CONDA_TORCH, *COMPANIONS}.isdisjoint(map(project_name, spec.conda))
        is_implied = spec.count and _lacks_torch(spec) and not (partitioned.names_build or has_conda_torch)
        return (
            TorchRequest(True, None if spec.cuda else _ANY_TORCH, partitioned.torch_users)
            if is_implied
            else TorchRequest()
        )
    if spec.torch != "latest":
        return TorchRequest(False, None if original.torch or partitioned.names_build else partitioned.file_torch)
    listed = [
        parse_line(requirement(*package)) for package in spec.packages.items() if project_name(package[0]) == "torch"
    ]
    if not (listed or partitioned.has_other_packages or has_more_packages):  # no other package can restrict the version
        return TorchRequest()
    return TorchRequest(
        True, None if spec.cuda or partitioned.names_build else next(iter(listed), _ANY_TORCH), partitioned.torch_users
    )


def _choose(
    spec: GpuSpec, needs: Sequence[Need], torch_request: TorchRequest, site: Site, hardware: Hardware, notes: Notes
) -> tuple[Environment, Sequence[GpuModel]]:
    environment = Environment(
        image=spec.image,
        arch=hardware.arch,
        python=spec.python,
        packages=spec.packages,
        cuda=spec.cuda if spec.count else None,
    )
    usable: Sequence[GpuModel] = hardware.gpus
    if spec.image and spec.count:
        environment = replace(environment, cuda=_image_cuda(spec, hardware, notes) or spec.cuda)
    if spec.image and not (spec.packages or spec.conda or spec.requirements):
        environment, usable = _prebuilt_image(environment, spec, site, hardware, notes)
    else:
        if not conda.has_torch(spec):
            environment, usable = _wheels(environment, spec, needs, torch_request, site, hardware, notes)
        if spec.image and includes_torch(spec.image):
            notes.warn(
                "image-torch-hidden",
                f"The image `{spec.image}` already contains torch, but Flyte and Metaflow install packages into a new "
                "environment, which hides it. To keep it, add the packages in a Dockerfile, and set only `image`.",
            )
        if spec.conda:
            environment = conda.choose(environment, spec, needs, site, hardware, notes)
    if environment.cuda:
        if spec.cuda or needs:
            if not (spec.image and read_tag(spec.image).cuda):  # an image may ship its own driver library
                toolkits.require_driver(spec.cuda or environment.cuda, hardware, "the task")
            usable = _supported_by_toolkit(spec.cuda or environment.cuda, hardware, usable)
        if spec.cuda:
            _warn_of_newer_gpus(spec, hardware, usable, notes)
        major = numbers(environment.cuda)[0]
        environment = replace(environment, min_driver=environment.min_driver or OLDEST_DRIVER.get(major))
        if environment.min_driver:
            site_driver = f"the site has {hardware.driver}" if hardware.driver else "the site's driver is unknown"
            notes.reasons.append(
                f"CUDA {environment.cuda} needs driver {environment.min_driver} or newer; {site_driver}."
            )
    return environment, usable


def _wheels(
    environment: Environment,
    spec: GpuSpec,
    needs: Sequence[Need],
    torch_request: TorchRequest,
    site: Site,
    hardware: Hardware,
    notes: Notes,
) -> tuple[Environment, Sequence[GpuModel]]:
    if spec.torch:
        why = unlisted_torch.why_unlisted(spec, site, hardware, from_conda=False)
        if why is None:
            return wheels.with_torch(environment, spec, needs, torch_request, site, hardware, notes)
        unlisted_torch.warn_unlisted(why, spec, hardware, notes)
        environment = unlisted_torch.as_wheel(environment, spec, site)
    if any(project_name(name) == "torch" and version.endswith("+cpu") for name, version in spec.packages.items()):
        environment = replace(environment, index_url=index_url(site, "cpu"))  # another library uses the GPU
    is_implied = torch_request.required_by and not (spec.torch or _needs_unknown_torch(needs))
    needs = [need for need in needs if not need.brings_torch]  # there is no torch build to check them against
    usable: Sequence[GpuModel] = hardware.gpus
    if is_implied and (bounded := _with_implied_torch(environment, spec, needs, torch_request, site, hardware, notes)):
        environment, usable = bounded
    elif major := gpu_packages.choose_major(needs, spec.cuda, hardware):
        packages = gpu_packages.constrain_versions(environment.packages, needs, None, major, notes)
        environment = replace(environment, packages=packages, cuda=spec.cuda or str(major))
    if not spec.torch and (not spec.conda or frameworks.listed_framework(spec)):
        environment = frameworks.with_framework(environment, spec, hardware, notes)
    return environment, usable


def _with_implied_torch(
    environment: Environment,
    spec: GpuSpec,
    needs: Sequence[Need],
    torch_request: TorchRequest,
    site: Site,
    hardware: Hardware,
    notes: Notes,
) -> tuple[Environment, Sequence[GpuModel]] | None:
    """Choose a build for a torch that is only a dependency, or return None to leave the choice to the installer.

    It is not an error if no build fits, because the task may not use that torch.
    """
    torch_notes = Notes()
    try:
        bounded, usable = wheels.with_torch(
            environment, derived(spec, torch="latest"), needs, torch_request, site, hardware, torch_notes
        )
    except PlanError as error:
        notes.warn(
            "torch-may-not-run", f"{torch_request.required_by[0]} installs a torch that cannot use the GPU: {error}"
        )
        return None
    if bounded.index_url is None:
        notes.warnings += [warning for warning in torch_notes.warnings if warning.code == "driver-unknown"]
        return None
    notes.reasons += [f"Chooses torch, since {torch_request.required_by[0]} requires it.", *torch_notes.reasons]
    notes.warnings += torch_notes.warnings
    return bounded, usable


def _image_cuda(spec: GpuSpec, hardware: Hardware, notes: Notes) -> str | None:
    """The CUDA version in the image's tag, after checking it against the requested version and the driver."""
    assert spec.image is not None
    cuda = read_tag(spec.image).cuda
    if cuda is None:
        return None
    if hardware.vendor != "nvidia":
        raise PlanError(f"the image `{spec.image}` is for CUDA, but the GPUs are {hardware.vendor}. Use another image.")
    if spec.cuda and any(tag != wanted for tag, wanted in zip(numbers(cuda), numbers(spec.cuda), strict=False)):
        raise PlanError(
            f"the image `{spec.image}` has CUDA {cuda}, but {spec.cuda} was requested by {_cuda_origin(spec)}. "
            "Change one of them."
        )
    toolkits.check_image_driver(spec.image, cuda, hardware, notes)
    unfit = [gpu for gpu in hardware.gpus if gpu.sm and not toolkits.toolkit_supports(numbers(cuda), gpu.sm)]
    if unfit and hardware.named_by != "catalog":
        notes.warn("cuda-unfit-for-gpu", f"The image's CUDA {cuda} cannot compile for the {describe(unfit)}.")
    return cuda


def _cuda_origin(spec: GpuSpec) -> str:
    """Where `spec.cuda` may have come from. The spec does not record whether it was taken from a package's pin."""
    origins = ["`cuda`"]
    if spec.conda:
        origins.append("the conda packages")
    if spec.requirements:
        origins.append(spec.requirements.source)
    return " or ".join(origins) if len(origins) > 1 else "the spec"


def _prebuilt_image(
    environment: Environment, spec: GpuSpec, site: Site, hardware: Hardware, notes: Notes
) -> tuple[Environment, Sequence[GpuModel]]:
    """Use an image without installing anything. `torch` then only states which version the image should contain."""
    assert spec.image is not None
    tag = read_tag(spec.image)
    claimed = None if spec.torch == "latest" else spec.torch
    if tag.torch and claimed and numbers(tag.torch)[: len(numbers(claimed))] != numbers(claimed):
        raise PlanError(
            f"the image `{spec.image}` has torch {tag.torch}, but {claimed} was requested. Change the image or `torch`."
        )
    checked = f"; the check confirms that it has torch {claimed or ''}".rstrip() if spec.torch and spec.count else ""
    notes.reasons.append(f"Uses the image `{spec.image}` as it is, and installs nothing{checked}.")
    environment = replace(environment, torch=claimed)
    if not (spec.torch and tag.torch and tag.cuda and spec.count):
        return environment, hardware.gpus
    constraints = BuildConstraints(
        tag.torch, hardware, tag.cuda, may_narrow=wheels.may_narrow(site, hardware), is_locked=True
    )
    try:
        choose_build(replace(constraints, hardware=replace(hardware, gpus=())), site)
    except PlanError:  # the build is not in the catalog, so it is left to the check
        return environment, hardware.gpus
    try:
        build = choose_build(constraints, site)
    except PlanError as error:
        raise PlanError(f"with the image `{spec.image}`, {error}") from None
    return replace(environment, architectures=build.architectures or ()), usable_gpus(build, hardware)


def _supported_by_toolkit(cuda: str, hardware: Hardware, usable: Sequence[GpuModel]) -> list[GpuModel]:
    dropped = [gpu for gpu in usable if gpu.sm and toolkits.has_dropped(numbers(cuda), gpu.sm)]
    if dropped and (hardware.named_by == "spec" or len(dropped) == len(usable)):
        raise PlanError(
            f"CUDA {cuda} no longer supports the {describe(dropped)}. Use CUDA {toolkits.default_major(hardware)}."
        )
    return [gpu for gpu in usable if gpu not in dropped]


def _warn_of_newer_gpus(spec: GpuSpec, hardware: Hardware, usable: Sequence[GpuModel], notes: Notes) -> None:
    """Only a warning, because PTX may still run on a newer GPU. A torch build or an image tag is checked elsewhere."""
    if spec.torch or hardware.named_by == "catalog" or (spec.image and read_tag(spec.image).cuda):
        return
    if newer := [gpu for gpu in usable if gpu.sm and toolkits.predates(numbers(spec.cuda or ""), gpu.sm)]:
        notes.warn(
            "cuda-unfit-for-gpu",
            f"CUDA {spec.cuda} predates the {describe(newer)}, so its libraries may not run there.",
        )
