"""The GPU works, but is not the model that the task asked for."""

from __future__ import annotations

from typing import Callable

from .. import device_names
from ..cause import AT_GPU_IMPORT, NODE, WARNING, Fault, cause
from ..compatibility import dotted, min_reported_mib
from ..expectation import Model
from ..facts import Gpu
from .view import View

_TWO_DIES = ("MI250", "MI250X")  # each die appears as a separate GPU, with half of the card's memory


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
    return gpu.memory_mib * dies >= min_reported_mib(memory_gb) or device_names.slice_size_gb(gpu.name) >= memory_gb


def _matches_name(gpu: Gpu, model: Model) -> bool:
    """Whether the GPU has the model's name. AMD's kernel driver reports no name, so the gfx target is compared."""
    return device_names.is_of_family(gpu.name, model.family) if gpu.capability else gpu.gfx in (None, model.gfx)


def _matches_model(view: View, gpu: Gpu, model: Model) -> bool:
    pairs = ((gpu.capability, model.capability), (gpu.gfx, model.gfx))
    same_chip = all(seen == wanted for seen, wanted in pairs if seen and wanted)
    # If the name does not match, only the memory size distinguishes cards that have the same chip.
    any_size = model.name == model.family and _matches_name(gpu, model)
    return same_chip and (any_size or _has_memory(view, gpu, model.memory_gb))


def _is_at_least(view: View, gpu: Gpu, model: Model) -> bool:
    if gpu.gfx and model.gfx:  # comparable only within one product line, such as gfx90a and gfx942
        is_as_new = gpu.gfx[:-2] == model.gfx[:-2] and gpu.gfx >= model.gfx
    else:
        is_as_new = bool(gpu.capability and model.capability and gpu.capability >= model.capability)
    return is_as_new and _has_memory(view, gpu, model.memory_gb)


def _is_whole_card(view: View, gpu: Gpu, model: Model) -> bool:
    """Whether the GPU is a whole card of this model, and not a part of one or a laptop chip with the same name."""
    if not (_matches_name(gpu, model) and _matches_model(view, gpu, model)) or device_names.is_laptop_chip(gpu.name):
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


def _describe_mismatch(view: View, gpu: Gpu) -> str:
    if not any(_matches_name(gpu, model) for model in view.expected.models):
        return "a different GPU"
    kinds = {
        "a laptop chip with that name": device_names.is_laptop_chip(gpu.name),
        "a MIG slice of one": device_names.is_mig_slice(gpu.name),
        "a vGPU share of one": device_names.is_vgpu(gpu.name),
        "a partition, or a smaller card with the same chip": gpu.gfx,
    }
    return next((kind for kind, applies in kinds.items() if applies), "a different GPU")


@cause(
    "wrong-gpu",
    "The GPU is not the model, size or generation that the task asked for.",
    "Run on a machine with the requested GPU, or allow more GPUs in the spec.",
    blame=NODE,
    htcondor="Constrain the match with `require_gpus` or `gpus_minimum_memory`.",
    slurm="Name the type: `--gres=gpu:TYPE:N`.",
    batch="On AWS Batch the queue determines the hardware, so choose a queue with this GPU.",
    kubernetes="Check that the site's `labels` scheme matches the cluster's nodes (`gpuflow site detect`).",
    how_to_confirm="`nvidia-smi -L` in the job shows a different model from the requested one.",
    stops=AT_GPU_IMPORT,
)
def wrong_gpu(view: View) -> Fault | None:
    """Too few of the GPUs have the requested compute capability and memory. Memory is compared by advertised size, so
    an L4, which reports 22 GiB, counts as 24 GB. A model that is requested without a size matches all of its sizes, and
    a vGPU share, a MIG slice or a laptop chip with that name is then only a warning. A different model is also only a
    warning if its capability and memory are both at least as high."""
    expected = view.expected
    enough = min(expected.needed, len(view.gpus))
    mismatched = [gpu for gpu in view.gpus if not _satisfies(view, gpu, _is_whole_card)]
    if len(view.gpus) - len(mismatched) >= enough:
        return None
    wanted = [
        " or ".join(model.name for model in expected.models),
        f"{expected.min_memory_gb:g} GB or more" if expected.min_memory_gb else "",
        f"capability {dotted(expected.min_capability)} or higher" if expected.min_capability else "",
    ]
    message = (
        f"The task asked for {', '.join(filter(None, wanted))}, but got {_describe_mismatch(view, mismatched[0])}."
    )
    usable = [gpu for gpu in view.gpus if _satisfies(view, gpu, _matches_model) or _satisfies(view, gpu, _is_at_least)]
    severity = WARNING if len(usable) >= enough else None
    return Fault(message, list(map(describe, view.gpus)), severity=severity, stops=view.stops_for_mask)
