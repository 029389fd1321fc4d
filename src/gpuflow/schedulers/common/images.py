"""The lint rule for a job's image."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...catalog import GpuModel, driver_cuda
from ...check.cause import WARNING, Fault
from ...check.compatibility import driver_runs, numbers
from ...check.rules import builds
from ...explain.causes import BY_CODE
from ...plan.environment.images import read_tag
from ...plan.environment.toolkits import has_dropped, needed_driver, predates
from ...plan.hardware import describe
from ...site import Site
from .location import Location


def check_image(image: str, line: int, gpus: Sequence[GpuModel], site: Site) -> Iterator[Location]:
    """Only warns, because a tag does not reveal PTX, a forward-compatibility package, or software installed later."""
    cuda = read_tag(image).cuda
    if not cuda:
        return
    if too_new := [gpu for gpu in gpus if gpu.sm and predates(numbers(cuda), gpu.sm)]:
        fault = Fault(f"The image's CUDA {cuda} predates the {describe(too_new)}.", severity=WARNING)
        yield Location(line, builds.gpu_too_new_for_build, fault)
    major = numbers(cuda)[0]
    if too_old := [gpu for gpu in gpus if gpu.sm and major > 10 and has_dropped(numbers(cuda), gpu.sm)]:
        fault = Fault(f"The image's CUDA {cuda} no longer supports the {describe(too_old)}.", severity=WARNING)
        yield Location(line, BY_CODE["gpu-too-old-for-build"], fault)
    if site.driver and not driver_runs(driver_cuda(site.driver), [major]):
        message = f"The image's CUDA {cuda} needs {needed_driver(major)}, but site `{site.name}` has {site.driver}."
        yield Location(line, BY_CODE["driver-too-old"], Fault(message, severity=WARNING))
