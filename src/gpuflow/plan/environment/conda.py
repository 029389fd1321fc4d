"""Pins conda packages so that the solver cannot choose a CPU build.

On a machine without a GPU, the solver sees no `__cuda` and silently chooses CPU builds. With a CUDA build string the
solve fails instead, and with CONDA_OVERRIDE_CUDA it then succeeds with the right builds.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...catalog import Build
from ...catalog.packages import GENERATE_PTX
from ...check.compatibility import driver_runs, numbers
from ...check.packages import gpu_libraries
from ...dependencies.conda import allows, as_series, has_conda_forge, is_range, split_build
from ...dependencies.requirements import project_name
from ...errors import PlanError
from ...site import Site
from ...spec import GpuSpec
from ...spec.pins import CONDA_TOOLKITS, CONDA_TORCH, conda_toolkits
from ..hardware import Hardware, describe
from ..notes import Notes
from . import frameworks, gpu_packages, toolkits, unlisted_torch
from .needs import Need
from .record import Environment
from .torch_builds import BuildConstraints, Limit, follows_catalog, index_url

# conda-forge's packages whose GPU builds have a build string that starts with "cuda<major><minor>".
_WITH_CUDA_BUILDS = (*CONDA_TORCH, "torchvision", "torchaudio", "jaxlib", "tensorflow")
_FRAMEWORK_PACKAGES = {"jax": ("jax", "jaxlib"), **{name: (name,) for name in ("tensorflow", "cupy", "onnxruntime")}}


def has_torch(spec: GpuSpec) -> bool:
    """Whether torch comes from conda rather than from the pip section."""
    return bool(spec.conda and spec.torch) and "torch" not in map(project_name, spec.packages)


def choose(
    environment: Environment, spec: GpuSpec, needs: Sequence[Need], site: Site, hardware: Hardware, notes: Notes
) -> Environment:
    packages = _packages(spec)
    environment = replace(environment, conda=packages, conda_channels=spec.conda_channels or ("conda-forge",))
    if has_torch(spec):
        environment = replace(environment, torch=None if spec.torch == "latest" else spec.torch)
        if spec.count and hardware.vendor != "nvidia":
            raise PlanError(
                f"conda-forge has no known torch for {hardware.vendor} GPUs. List `torch` in `packages`, to get it "
                "from pip."
            )
    if spec.count == 0 or hardware.vendor != "nvidia":
        return environment

    # A torch wheel bundles its CUDA libraries, so the conda packages can keep the CUDA version that they pin.
    pinned_cuda = None if has_torch(spec) else next((version for _, version in conda_toolkits(packages)), None)
    known = pinned_cuda or spec.cuda or environment.cuda
    major = numbers(known)[0] if known else toolkits.default_major(hardware)
    with_cuda_builds: Sequence[str] = _WITH_CUDA_BUILDS
    if has_torch(spec):
        name = next(name for name in packages if project_name(name) in CONDA_TORCH)
        _refuse_cpu_torch(packages, name)
        if why := unlisted_torch.why_unlisted(spec, site, hardware, from_conda=True):
            unlisted_torch.warn_unlisted(why, spec, hardware, notes)
            if why == unlisted_torch.OLDER:
                with_cuda_builds = CONDA_TORCH  # old companions have no CUDA in their build strings
                major = major if known else 11 if numbers(spec.torch or "") >= (1, 7) or spec.torch == "latest" else 10
        else:
            build = _equivalent_wheel(spec, needs, site, hardware, packages[name], notes)
            major, packages[name] = build.toolkit[0], _torch_version(packages[name], build, needs)
            wheels = gpu_packages.constrain_versions(spec.packages, needs, build, major, notes)
            is_from_index = any(
                version.endswith(f"+{build.index}") for version in set(wheels.values()) - {*spec.packages.values()}
            )
            index = index_url(site, build.index) if is_from_index else None
            environment = replace(environment, packages=wheels, index_url=index)
    elif "cpuonly" in map(project_name, packages):
        with_cuda_builds = ("jaxlib", "tensorflow")
    cuda = pinned_cuda or spec.cuda or str(major)
    if newest := _newest_for_ptx(packages, cuda, hardware):
        bounded = _cap_toolkit_at_driver(packages, cuda, newest, notes)
        cuda, environment = bounded or cuda, replace(environment, cuda=bounded or environment.cuda)
    if spec.framework == "onnxruntime" and "onnxruntime" in packages and not split_build(packages["onnxruntime"])[1]:
        packages["onnxruntime"] = (
            f"{as_series(packages['onnxruntime']) or '*'}=*cuda*"  # `cuda` comes last in its builds
        )
    _pin_cuda_builds(packages, with_cuda_builds, spec, cuda, notes)
    # Only conda-forge is known to have the `cuda-version` package.
    if has_conda_forge(spec.conda_channels) and "cuda-version" not in map(project_name, packages):
        packages["cuda-version"] = cuda if "." in cuda else f"{major}.*"
    override = cuda if "." in cuda else toolkits.newest_of(major)
    notes.reasons.append(
        f"Pins conda's CUDA {cuda} builds and solves with CONDA_OVERRIDE_CUDA={override}, so that a machine "
        "without a GPU cannot pick a CPU build."
    )
    return replace(environment, conda=packages, conda_override_cuda=override, cuda=environment.cuda or cuda)


def _newest_for_ptx(packages: dict[str, str], cuda: str, hardware: Hardware) -> str | None:
    """The driver's CUDA version, if a package compiles PTX at run time and would get a toolkit newer than that."""
    driver = hardware.driver_cuda
    if not driver or set(GENERATE_PTX).isdisjoint(map(project_name, packages)) or numbers(cuda)[0] != driver[0]:
        return None
    toolkit = cuda if "." in cuda else toolkits.newest_of(driver[0])
    return None if driver_runs(driver, numbers(toolkit), via_ptx=True) else f"{driver[0]}.{driver[1]}"


def _cap_toolkit_at_driver(packages: dict[str, str], cuda: str, newest: str, notes: Notes) -> str | None:
    """Lower the toolkit pins in `packages` to `newest` and return it, or None if other packages may need their CUDA."""
    ptx_package = next(name for name in map(project_name, packages) if name in GENERATE_PTX)
    why = f"{ptx_package} compiles PTX at run time, and the site's driver accepts PTX only up to CUDA {newest}"
    others = {*map(project_name, packages)} - {*GENERATE_PTX, *CONDA_TOOLKITS}
    if gpu_libraries(others) or any(name.startswith(("cuda", "cudnn", "libcu", "nccl")) for name in others):
        notes.warn("package-mismatch", f'{why}. Choose builds for that version, and set `cuda="{newest}"`.')
        return None
    if "." in cuda:
        notes.warn("packages-changed", f"{why}, so the plan uses {newest} instead of {cuda}.")
    else:
        notes.reasons.append(f"Uses CUDA {newest}, since {why}.")
    packages.update({name: newest for name in packages if project_name(name) in CONDA_TOOLKITS})
    return newest


def _pin_cuda_builds(packages: dict[str, str], names: Sequence[str], spec: GpuSpec, cuda: str, notes: Notes) -> None:
    major = numbers(cuda)[0]
    # From CUDA 12 on, one conda-forge build covers every minor version, so `cuda-version` selects the minor.
    wanted = "cuda118*" if cuda == "11.8" else f"cuda{major}*"
    has_other_builds = "pytorch" in spec.conda_channels or not has_conda_forge(spec.conda_channels)
    if has_other_builds or any(name.startswith(("pytorch::", "pytorch-cuda")) for name in packages):
        wanted = f"*cu*{major}*"  # PyTorch's own channel writes py3.11_cuda12.1_cudnn8 and py311_cu121
    for name, given in packages.items():
        version, build = split_build(given)
        if project_name(name) in names and "[" not in name:
            if not build:
                packages[name] = f"{as_series(version) or '*'}={wanted}"
            elif "cpu" in build:
                notes.warn(
                    "cpu-build",
                    f"`{name}={given}` is a CPU build, so it will not use the GPU. Remove its build string.",
                )


def _refuse_cpu_torch(packages: dict[str, str], torch: str) -> None:
    build = split_build(packages[torch])[1]
    if cpu_request := "cpuonly" if "cpuonly" in map(project_name, packages) else build if "cpu" in build else None:
        raise PlanError(f"`{cpu_request}` asks conda for the CPU build of torch, but the task needs a GPU. Remove it.")


def _packages(spec: GpuSpec) -> dict[str, str]:
    """The spec's conda packages, plus its framework if that is not already listed."""
    listed = set(map(project_name, spec.conda))
    added = {}
    if has_torch(spec) and not listed.intersection(CONDA_TORCH):
        version = "" if spec.torch == "latest" else str(spec.torch)
        added["pytorch"] = f"{version}.*" if version.count(".") == 1 else version
    if not frameworks.listed_framework(spec):
        added |= {name: "" for name in _FRAMEWORK_PACKAGES.get(spec.framework or "", ()) if name not in listed}
    return {**added, **spec.conda}


def _equivalent_wheel(
    spec: GpuSpec, needs: Sequence[Need], site: Site, hardware: Hardware, version: str, notes: Notes
) -> Build:
    """The wheel that corresponds to conda's build of torch, because the catalog lists only wheels."""
    assert spec.torch is not None
    named = hardware.gpus if hardware.named_by == "spec" and spec.cuda else ()
    # From CUDA 12 on, a build may be for a later minor than `cuda-version` says.
    if newer := [
        gpu
        for gpu in named
        if gpu.sm and numbers(spec.cuda or "") < (12,) and toolkits.predates(numbers(spec.cuda or ""), gpu.sm)
    ]:
        raise PlanError(f"torch has no build for the {describe(newer)} with CUDA {spec.cuda}. Use CUDA 12.")
    cuda = spec.cuda and spec.cuda.partition(".")[0]
    wanted = split_build(version)[0]
    limits = (Limit(f"pytorch {wanted}", lambda build: allows(wanted, build.torch)),) if is_range(wanted) else ()
    constraints = BuildConstraints(spec.torch, hardware, cuda, spec.python, limits=limits)
    build = gpu_packages.choose_build_for([need for need in needs if need.line.name != "triton"], constraints, site)
    if follows_catalog(spec.torch, hardware):
        notes.warn("build-may-not-exist", f"torch {build.torch} may not exist: {build.doubt}.")
    notes.reasons.append(
        f"Uses CUDA {build.toolkit[0]} for torch, like the wheel {build.pin}. gpuflow does not know which builds "
        "conda-forge has or which GPUs they support, so the solver and the check have to confirm this."
    )
    return build


def _torch_version(given: str, build: Build, needs: Sequence[Need]) -> str:
    """The conda version of torch. It is exact if a wheel requires one, because pip would otherwise replace it."""
    if any(need.brings_torch for need in needs):
        return "=".join(filter(None, (build.torch, split_build(given)[1])))
    return given or f"<={build.torch}"
