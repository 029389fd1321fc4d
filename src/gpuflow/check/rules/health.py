"""NVML reports that a card is faulty or already in use."""

from __future__ import annotations

from ..cause import AT_GPU_IMPORT, AT_START, ERROR, NEVER, NODE, WARNING, Fault, cause, plural
from ..device_names import is_mig_slice
from ..facts import Gpu, GpuHealth
from .view import View

_PROHIBITED, _EXCLUSIVE_PROCESS = 2, 3  # nvmlComputeMode_t
_OUT_OF_MEMORY = 2  # CUresult; caused by another process, not by a faulty card
_BUSY_FRACTION, _FULL_FRACTION = 0.5, 0.9
_MIN_FREE_MIB = 4096  # the GPU may be shared, because a time slice can look like a whole GPU


def _health(view: View) -> list[tuple[Gpu, GpuHealth]]:
    """Pair each of the task's GPUs with its health record. NVML also lists the node's other GPUs."""
    by_uuid = {card.uuid: card for card in view.nvidia.health if card.uuid}
    return [(gpu, by_uuid[gpu.uuid]) for gpu in view.gpus if gpu.uuid in by_uuid]


def _damage(card: GpuHealth) -> str:
    if card.is_lost:
        return "has fallen off the bus"
    if card.remap_failed:
        return "has failed to remap a bad row of its memory"
    effect = f", and creating a CUDA context on it returns {card.context_result}" if card.context_result else ""
    return (
        f"has had {plural(card.uncorrected_errors, 'uncorrected ECC error')}{effect}" if card.uncorrected_errors else ""
    )


def _is_unusable(card: GpuHealth) -> bool:
    return bool(card.is_lost or card.remap_failed) or card.context_result not in (None, 0, _OUT_OF_MEMORY)


def _enough_left(view: View, unusable: int) -> bool:
    return len(view.gpus) - unusable >= min(view.expected.needed, len(view.gpus))


@cause(
    "gpu-hardware-fault",
    "The GPU has fallen off the bus, or has errors in its memory or its links.",
    "Run on another node. Have an administrator read the Xid lines in `dmesg`, then reset or replace the GPU.",
    blame=NODE,
    laptop="Read the Xid lines in `dmesg`, and reboot. If it recurs, check the card's power and seating.",
    how_to_confirm="`dmesg` on the node has Xid lines, or `nvidia-smi -q` shows a lost GPU or uncorrectable errors.",
    stops=AT_GPU_IMPORT,
)
def gpu_hardware_fault(view: View) -> Fault | None:
    """NVML reports a lost GPU, or one of the task's GPUs has a failed row remap or has had uncorrected ECC errors since
    the driver was loaded. This is only a warning if enough healthy GPUs remain. ECC errors are also only a warning,
    unless no CUDA context can be created on that card. Corrected errors, and errors from before the last reset, are
    ignored. After a Python task's body, this cause means that a GPU passed the check but [has failed
    since](usage.md#when-the-node-breaks)."""
    damaged = [f"{gpu.name} {gpu.uuid} {_damage(card)}" for gpu, card in _health(view) if _damage(card)]
    if damaged:
        unusable = sum(_is_unusable(card) for _, card in _health(view))
        severity = WARNING if _enough_left(view, unusable) else ERROR
        return Fault("One of this task's GPUs is faulty.", damaged, severity=severity, stops=view.stops_for_mask)
    lost = sum(card.is_lost for card in view.nvidia.health)
    if not lost:
        return None
    # Lost GPUs explain a shortage only if the task would have had enough with them.
    explains_shortage = (
        len(view.gpus) < view.expected.needed <= len(view.gpus) + lost and not view.is_masked_to_rank_share
    )
    evidence = [f"NVML returns GPU_IS_LOST for {lost} of {plural(len(view.nvidia.health), 'GPU')}"]
    severity = ERROR if explains_shortage and not (view.gpus and view.expected.partial) else WARNING
    stops = view.stops_for_mask if view.unmasked else AT_START
    return Fault("A GPU on this node has fallen off the bus.", evidence, severity=severity, stops=stops)


def _used_fraction(card: GpuHealth) -> float:
    return 1 - card.free_mib / card.total_mib if card.total_mib and card.free_mib is not None else 0


def _is_full(card: GpuHealth) -> bool:
    # If no process uses the GPU, the memory may be file cache, which the kernel keeps there on a GH200 or GB200.
    return bool(card.has_processes) and _used_fraction(card) >= _FULL_FRACTION and (card.free_mib or 0) < _MIN_FREE_MIB


def _is_locked(card: GpuHealth) -> bool:
    return card.compute_mode == _PROHIBITED or (card.compute_mode == _EXCLUSIVE_PROCESS and bool(card.has_processes))


@cause(
    "gpu-occupied",
    "Another process has exclusive use of the GPU, or uses most of its memory.",
    "Run on another node, or ask for the process that `nvidia-smi` shows on this node to be stopped.",
    blame=NODE,
    laptop="Stop the process that `nvidia-smi` shows, or choose a free GPU with CUDA_VISIBLE_DEVICES.",
    how_to_confirm="`nvidia-smi` on the node shows another process on the GPU before the job starts.",
    stops=NEVER,
)
def gpu_occupied(view: View) -> Fault | None:
    """Too few of the task's GPUs are free. A GPU is busy if over half of its memory is in use, or if its compute mode
    allows no more processes. This is an error only if three conditions hold: the task runs under a scheduler; the
    compute mode blocks the task, or less than 10% and less than 4 GiB of memory is free; and neither the job's other
    ranks nor another process of the same user could be using the GPU. Only the compute mode stops a job. MIG slices,
    shared GPUs and GPUs under MPS are not checked."""
    if view.shares_cards:
        return None
    cards = [(gpu, card) for gpu, card in _health(view) if not is_mig_slice(gpu.name)]
    busy = [(gpu, card) for gpu, card in cards if _is_locked(card) or _used_fraction(card) > _BUSY_FRACTION]
    if _enough_left(view, len(busy)):
        return None
    evidence = [
        f"{gpu.name} {gpu.uuid}: "
        + (
            "its compute mode allows no more processes"
            if _is_locked(card)
            else f"{card.free_mib} of {card.total_mib} MiB are free"
        )
        for gpu, card in busy
    ]
    unusable = sum(_is_locked(card) or _is_full(card) for _, card in busy)
    is_certain = view.is_scheduled and not (
        view.has_peers or view.nvidia.is_open_in_job or _enough_left(view, unusable)
    )
    severity = ERROR if is_certain else WARNING
    is_locked_out = view.stops_for_mask == AT_START and not _enough_left(
        view, sum(_is_locked(card) for _, card in busy)
    )
    stops = AT_START if is_locked_out else NEVER
    return Fault("The GPU is already in use before the task starts.", evidence, severity=severity, stops=stops)
