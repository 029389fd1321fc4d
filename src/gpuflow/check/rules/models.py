"""The GPU works, and is not the one that the task asked for."""

from __future__ import annotations

from typing import Callable

from .. import device_names
from ..cause import AT_GPU_IMPORT, NODE, WARNING, Fault, cause
from ..compatibility import dotted, least_mib
from ..expectation import Model
from ..facts import Gpu
from .view import View

_TWO_DIES = ("MI250", "MI250X")  # each die is a GPU of its own, with half of the card's memory


def describe(gpu: Gpu) -> str:
    details = [
        dotted(gpu.capability) if gpu.capability else "",
        f"{gpu.memory_mib} MiB" if gpu.memory_mib else "",
    ]
    return f"{gpu.name} ({', '.join(filter(None, details))})" if any(details) else gpu.name


def _has_memory(view: View, gpu: Gpu, memory_gb: float | None) -> bool:
    if view.expected.partial or not memory_gb or not gpu.memory_mib:
        return True
    dies = 2 if any(model.family in _TWO_DIES and model.gfx == gpu.gfx for model in view.expected.models) else 1
    return gpu.memory_mib * dies >= least_mib(memory_gb) or device_names.slice_size_gb(gpu.name) >= memory_gb


def _is_named(gpu: Gpu, model: Model) -> bool:
    """AMD's kernel driver gives no name, so there the target has to do."""
    return device_names.is_of_family(gpu.name, model.family) if gpu.capability else gpu.gfx in (None, model.gfx)


def _matches_model(view: View, gpu: Gpu, model: Model) -> bool:
    pairs = ((gpu.capability, model.capability), (gpu.gfx, model.gfx))
    same_chip = all(seen == wanted for seen, wanted in pairs if seen and wanted)
    # Without its name, only the size tells a card from others of the same chip.
    any_size = model.name == model.family and _is_named(gpu, model)
    return same_chip and (any_size or _has_memory(view, gpu, model.memory_gb))


def _is_no_worse(view: View, gpu: Gpu, model: Model) -> bool:
    if gpu.gfx and model.gfx:  # comparable only within one line of products, such as gfx90a and gfx942
        is_as_new = gpu.gfx[:-2] == model.gfx[:-2] and gpu.gfx >= model.gfx
    else:
        is_as_new = bool(gpu.capability and model.capability and gpu.capability >= model.capability)
    return is_as_new and _has_memory(view, gpu, model.memory_gb)


def _is_whole_card(view: View, gpu: Gpu, model: Model) -> bool:
    """Whether it is that model itself, and neither a part of one nor its namesake for laptops."""
    if not (_is_named(gpu, model) and _matches_model(view, gpu, model)) or device_names.is_laptop_chip(gpu.name):
        return False
    may_be_part = gpu.gfx or device_names.is_vgpu(gpu.name) or device_names.is_mig_slice(gpu.name)
    return not may_be_part or _has_memory(view, gpu, device_names.card_size_gb(gpu.name) or model.memory_gb)


def _satisfies(view: View, gpu: Gpu, matches: Callable[[View, Gpu, Model], bool]) -> bool:
    expected = view.expected
    return (
        (not gpu.capability or gpu.capability >= (expected.min_capability or 0))
        and _has_memory(view, gpu, expected.min_memory_gb)
        and (not expected.models or any(matches(view, gpu, model) for model in expected.models))
    )


def _what_it_is(view: View, gpu: Gpu) -> str:
    if not any(_is_named(gpu, model) for model in view.expected.models):
        return "something else"
    kinds = {
        "a laptop chip of that name": device_names.is_laptop_chip(gpu.name),
        "a MIG slice of one": device_names.is_mig_slice(gpu.name),
        "a vGPU share of one": device_names.is_vgpu(gpu.name),
        "a partition, or a smaller card of the same chip": gpu.gfx,
    }
    return next((kind for kind, holds in kinds.items() if holds), "something else")


@cause(
    "wrong-gpu",
    "The GPU is not the model, size or generation that the task asked for.",
    "Run on a machine with the GPU that the spec names, or widen the spec.",
    blame=NODE,
    htcondor="Constrain the match with `require_gpus` or `gpus_minimum_memory`.",
    slurm="Name the type: `--gres=gpu:TYPE:N`.",
    batch="On AWS Batch the queue decides the hardware: choose one with this GPU.",
    kubernetes="Check that the site's `labels` scheme is the one on the cluster's nodes (`gpuflow site detect`).",
    how_to_confirm="`nvidia-smi -L` in the job names another model than it asked for.",
    stops=AT_GPU_IMPORT,
)
def wrong_gpu(view: View) -> Fault | None:
    """Too few of the GPUs have the wanted capability and memory. Memory counts as it is sold, so an L4, which reports
    22 GiB, has 24 GB. A model that is named without a size matches any size of it, and a vGPU share, a MIG slice or a
    laptop chip of that name is then a warning. So is another model, if neither its capability nor its memory is
    lower."""
    expected = view.expected
    enough = min(expected.needed, len(view.gpus))
    others = [gpu for gpu in view.gpus if not _satisfies(view, gpu, _is_whole_card)]
    if len(view.gpus) - len(others) >= enough:
        return None
    wanted = [
        " or ".join(model.name for model in expected.models),
        f"{expected.min_memory_gb:g} GB or more" if expected.min_memory_gb else "",
        f"capability {dotted(expected.min_capability)} or higher" if expected.min_capability else "",
    ]
    message = f"The task asked for {', '.join(filter(None, wanted))}, and got {_what_it_is(view, others[0])}."
    usable = [gpu for gpu in view.gpus if _satisfies(view, gpu, _matches_model) or _satisfies(view, gpu, _is_no_worse)]
    severity = WARNING if len(usable) >= enough else None
    return Fault(message, list(map(describe, view.gpus)), severity=severity, stops=view.stops_for_mask)
