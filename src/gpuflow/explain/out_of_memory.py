"""Why a GPU's memory ran out: the task filled it, all ranks use one GPU, or another process holds it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..check import Finding
from ..check.usage import describe_gpu_usage, gib
from ..usage.cards import Card
from .signature import Reading

CODE, _OCCUPIED = "gpu-out-of-memory", "gpu-occupied"
ONE_GPU_FIX = (
    "All the work is on one GPU. Give each rank its own GPU, with "
    "`torch.cuda.set_device(int(os.environ['LOCAL_RANK']))` before its first use of CUDA, and load checkpoints with "
    "`map_location='cpu'`. A single process has to spread its model over the GPUs itself."
)
NEIGHBOUR_FIX = (
    "Another process holds much of this GPU's memory. Run `nvidia-smi` on the node to find it, and stop it if it is "
    "left over from an earlier run. Otherwise ask for a GPU that is not shared, or run on another node."
)
_OTHER_FRAMEWORK_FIX = (
    "Most of this GPU's memory is not allocated by torch. JAX or TensorFlow in the same process takes most of a GPU's "
    "memory, unless XLA_PYTHON_CLIENT_PREALLOCATE=false or TF_FORCE_GPU_ALLOW_GROWTH=true is set. If the process uses "
    "neither framework, look for another process with `nvidia-smi` on the node."
)
_SIZE = r"(\d{1,6}(?:\.\d\d)?)(bytes|[KMG]iB)"
_LATER_RANK_ON_GPU_0 = re.compile(rf"\[rank[1-9]\d*\][^\[]{{0,80}}Triedtoallocate{_SIZE}[.(]GPU0(has|;)")
_GIB = {"bytes": 2.0**-30, "KiB": 2.0**-20, "MiB": 2.0**-10, "GiB": 1.0}
_DESKTOP_GIB = 3  # how much a desktop display may use, which is a large share of a small GPU
_MAX_RANK_RATIO = 1.25  # ranks run the same program, so their memory use differs by at most this factor
_CONTEXTS_SHARE = 0.1
_NEIGHBOURS_SHARE = 0.25


def _gib(text: str, *patterns: str) -> float | None:
    """The size in GiB from the first pattern that matches. `%` marks the position of the size in a pattern."""
    found = (re.search(pattern.replace("%", _SIZE), text) for pattern in patterns)
    return next((float(match[1]) * _GIB[match[2]] for match in found if match), None)


def read_torch_memory_error(log: str) -> Reading | None:
    """Parse torch's out-of-memory error, which lists the GPU's processes. None if the task itself filled the GPU."""
    text = "".join(log.split("Triedtoallocate")[1:2])  # only the first error, so that ranks' figures are not mixed
    total = _gib(text, "totalcapaci?tyof%", ";%totalcapacity")  # torch 2.1 misspells it
    free = _gib(text, "ofwhich%isfree", ";%free")
    this_process = _gib(text, "thisprocesshas%", "%reservedintotal")
    if this_process is None:
        allocated, cached = _gib(text, "%isallocatedbyPyTorch"), _gib(text, "%isreservedbyPyTorch")
        this_process = None if allocated is None or cached is None else allocated + cached
    if total is None or free is None or this_process is None or (_gib(text, "^%") or 0) > total - this_process:
        return None  # in the last case, the request would not have fitted even with no other process on the GPU
    held = sorted(float(number) * _GIB[unit] for number, unit in re.findall(f"has{_SIZE}memoryinuse", text))
    others = total - free - this_process
    # In a container, torch cannot identify its own process in the list, but a single entry should be that process.
    if len(held) == 1 and "thisprocesshas" not in text:
        return Reading((CODE,), {CODE: _OTHER_FRAMEWORK_FIX}) if others > max(total / 2, _DESKTOP_GIB) else None
    are_ranks = _LATER_RANK_ON_GPU_0.search(log) or (len(held) > 1 and _are_ranks(held, this_process, total))
    if are_ranks and re.search(r"GPU0(has|;)", text) and others > total * _CONTEXTS_SHARE:
        return Reading((CODE,), {CODE: ONE_GPU_FIX})
    if others > max(total / 2, _DESKTOP_GIB):
        return Reading((_OCCUPIED, CODE), {CODE: NEIGHBOUR_FIX})
    return Reading((CODE, _OCCUPIED), {CODE: NEIGHBOUR_FIX}) if others > max(total / 4, _DESKTOP_GIB) else None


def _are_ranks(held: list[float], this_process: float, total: float) -> bool:
    """Whether the processes look like the ranks of one job.

    Two processes must use similar amounts of memory. If there are more, none may use both much more than this process
    and over half of the GPU.
    """
    if len(held) == 2:
        return held[1] <= held[0] * _MAX_RANK_RATIO
    return held[-1] <= max(this_process * _MAX_RANK_RATIO, total / 2)


def with_samples(causes: Sequence[Finding], cards: Sequence[Card], needed: int) -> list[Finding]:
    """Refine the out-of-memory cause with GPU samples, which say more than a message and work for any framework."""
    found = next((cause for cause in causes if cause.code == CODE), None)
    if found is None or not cards:
        return list(causes)
    # Judge by memory use alone, because in a container NVML may not list the processes of other containers.
    occupied = [card for card in cards if not card.may_belong_to_job and _share_before(card) > _NEIGHBOURS_SHARE]
    idle = [card for card in cards if card.is_idle]
    # The fullest GPU is the likeliest to have run out. On a shared machine, the others may belong to other jobs.
    fullest = max(cards, key=lambda card: card.peak_mib or 0)
    if fullest in occupied:
        held = gib(fullest.used_before_mib or 0)
        fix, evidence = NEIGHBOUR_FIX, f"another process held {held} GiB of {fullest.label} before the task began"
    elif needed > 1 and idle and len(idle) == len(cards) - 1:
        fix, evidence = ONE_GPU_FIX, f"only {fullest.label} was used, of the task's {len(cards)} GPUs"
        causes = [cause for cause in causes if cause.code != _OCCUPIED]
    else:
        fix, evidence = found.fix, f"{fullest.label}: {describe_gpu_usage(fullest.usage())}"
    refined = found._replace(fix=fix, evidence=(*found.evidence, evidence))
    return [refined if cause is found else cause for cause in causes]


def _share_before(card: Card) -> float:
    return (card.used_before_mib or 0) / (card.before.total_mib or 1)
