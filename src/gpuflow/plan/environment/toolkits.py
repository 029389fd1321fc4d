"""What a CUDA version requires of the GPU and the driver, regardless of the framework."""

from __future__ import annotations

from collections.abc import Sequence

from ...catalog.drivers import TOOLKIT_DRIVERS
from ...check.compatibility import OLDEST_CAPABILITY, OLDEST_DRIVER, driver_runs, numbers
from ...errors import PlanError
from ..hardware import Hardware, describe
from ..notes import Notes

# The first toolkit for Ampere, Hopper and Blackwell (NVIDIA's toolkit, driver and architecture matrix).
_FIRST_TOOLKIT = {80: (11, 0), 90: (11, 8), 100: (12, 8)}


def has_dropped(toolkit: Sequence[int], capability: int) -> bool:
    return capability < OLDEST_CAPABILITY.get(toolkit[0], max(OLDEST_CAPABILITY.values()))


def predates(toolkit: Sequence[int], capability: int) -> bool:
    first = max((version for least, version in _FIRST_TOOLKIT.items() if least <= capability), default=(0, 0))
    return tuple(toolkit[:2]) < first[: len(toolkit)]


def toolkit_supports(toolkit: Sequence[int], capability: int) -> bool:
    return not has_dropped(toolkit, capability) and not predates(toolkit, capability)


def require_driver(cuda: str, hardware: Hardware, subject: str) -> None:
    major, driver = numbers(cuda)[0], hardware.driver_cuda
    if driver and not driver_runs(driver, [major]):
        raise PlanError(
            f"{subject} needs CUDA {major}, which requires {needed_driver(major)}, but the site has "
            f"{hardware.driver}. Use CUDA {driver[0]} or older."
        )


def check_image_driver(image: str, cuda: str, hardware: Hardware, notes: Notes) -> None:
    """NVIDIA's images require a driver for their exact CUDA minor version or later, or else a data-centre GPU.

    On a data-centre GPU they can use a newer driver library that they ship, even across major versions (forward
    compatibility). Only the container toolkit's legacy mode enforces the requirement.
    """
    driver = hardware.driver_cuda
    if not driver or numbers(cuda) <= driver:
        return
    named = hardware.gpus if hardware.named_by != "catalog" else ()
    geforce = [gpu for gpu in named if any("GeForce" in name for name in gpu.device_names)]
    major = numbers(cuda)[0]
    if driver_runs(driver, [major]):
        if geforce:
            notes.warn(
                "image-cuda-and-driver",
                f"The image `{image}` has CUDA {cuda}, but driver {hardware.driver} is for {driver[0]}.{driver[1]}. On "
                f"the {describe(geforce)}, NVIDIA's container runtime may refuse to start it. Use an older image.",
            )
    elif geforce and len(geforce) == len(named):
        require_driver(cuda, hardware, f"the image `{image}`")
    else:
        notes.warn(
            "image-cuda-and-driver",
            f"The image `{image}` has CUDA {cuda}, which needs {needed_driver(major)}, but the site has "
            f"{hardware.driver}. It runs only on a data-centre GPU, through NVIDIA's forward compatibility package.",
        )


def needed_driver(major: int) -> str:
    return f"driver {OLDEST_DRIVER[major]} or newer" if major in OLDEST_DRIVER else f"a driver for CUDA {major}"


def default_major(hardware: Hardware) -> int:
    """CUDA 12 runs on the most GPUs and drivers."""
    too_new = hardware.driver_cuda is not None and hardware.driver_cuda[0] < 12
    dropped = hardware.named_by != "catalog" and any(gpu.sm and has_dropped([12], gpu.sm) for gpu in hardware.gpus)
    return 11 if too_new or dropped else 12


def newest_of(major: int) -> str:
    return "{}.{}".format(*max((cuda for cuda in TOOLKIT_DRIVERS if cuda[0] == major), default=(major, 0)))
