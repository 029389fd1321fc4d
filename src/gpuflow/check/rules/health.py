"""NVML says that a card is broken, or in use."""

from __future__ import annotations

from ..cause import AT_GPU_IMPORT, AT_START, ERROR, NEVER, NODE, WARNING, Fault, cause, plural
from ..device_names import is_mig_slice
from ..facts import Gpu, GpuHealth
from .view import View

_PROHIBITED, _EXCLUSIVE_PROCESS = 2, 3  # nvmlComputeMode_t
_OUT_OF_MEMORY = 2  # CUresult; a neighbour's doing, not the card's
_MOSTLY_TAKEN, _ALL_BUT_TAKEN = 0.5, 0.9
_ROOM_FOR_A_SMALL_JOB_MIB = 4096  # a time-sliced GPU can pass for a whole one


def _health(view: View) -> list[tuple[Gpu, GpuHealth]]:
    """Of the task's own GPUs. NVML lists the node's others too."""
    by_uuid = {card.uuid: card for card in view.nvidia.health if card.uuid}
    return [(gpu, by_uuid[gpu.uuid]) for gpu in view.gpus if gpu.uuid in by_uuid]


def _damage(card: GpuHealth) -> str:
    if card.is_lost:
        return "has fallen off the bus"
    if card.remap_failed:
        return "has failed to remap a bad row of its memory"
    effect = f", and making a context on it returns {card.context_result}" if card.context_result else ""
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
    """NVML reports a failed row remap, or uncorrected ECC errors since the driver was loaded, on one of the task's
    GPUs; or a lost GPU. It is a warning if enough sound GPUs are left. So is an ECC count, unless no CUDA context can
    be made on that card. Corrected errors and those from before the last reset are no fault. After a Python task's
    body, it is a GPU that passed the check and [has broken since](usage.md#when-the-node-breaks)."""
    damaged = [f"{gpu.name} {gpu.uuid} {_damage(card)}" for gpu, card in _health(view) if _damage(card)]
    if damaged:
        unusable = sum(_is_unusable(card) for _, card in _health(view))
        severity = WARNING if _enough_left(view, unusable) else ERROR
        return Fault("A GPU of this task is faulty.", damaged, severity=severity, stops=view.stops_for_mask)
    lost = sum(card.is_lost for card in view.nvidia.health)
    if not lost:
        return None
    # The lost ones explain a shortage only if there would be enough with them.
    is_short = len(view.gpus) < view.expected.needed <= len(view.gpus) + lost and not view.has_own_share
    evidence = [f"NVML returns GPU_IS_LOST for {lost} of {plural(len(view.nvidia.health), 'GPU')}"]
    severity = ERROR if is_short and not (view.gpus and view.expected.partial) else WARNING
    stops = view.stops_for_mask if view.unmasked else AT_START
    return Fault("A GPU of this node has fallen off the bus.", evidence, severity=severity, stops=stops)


def _taken(card: GpuHealth) -> float:
    return 1 - card.free_mib / card.total_mib if card.total_mib and card.free_mib is not None else 0


def _is_full(card: GpuHealth) -> bool:
    # Without a process, it may be the file cache that the kernel keeps in the memory of a GH200 or a GB200.
    return (
        bool(card.has_processes) and _taken(card) >= _ALL_BUT_TAKEN and (card.free_mib or 0) < _ROOM_FOR_A_SMALL_JOB_MIB
    )


def _is_locked(card: GpuHealth) -> bool:
    return card.compute_mode == _PROHIBITED or (card.compute_mode == _EXCLUSIVE_PROCESS and bool(card.has_processes))


@cause(
    "gpu-occupied",
    "Another process holds the GPU, or most of its memory.",
    "Run on another node, or have the process that `nvidia-smi` shows on this one ended.",
    blame=NODE,
    laptop="End the process that `nvidia-smi` shows, or choose a free GPU with CUDA_VISIBLE_DEVICES.",
    how_to_confirm="`nvidia-smi` on the node shows another process on the GPU before the job starts.",
    stops=NEVER,
)
def gpu_occupied(view: View) -> Fault | None:
    """Too few of the task's GPUs are free: over half of the memory is taken, or the compute mode admits no further
    process. It is an error only under a scheduler, with under 10% and under 4 GiB free or the mode in the way, and
    if neither the job's other ranks nor any process of its user may be the holder. Only the mode stops a job. MIG
    slices, shared GPUs and MPS are not judged."""
    if view.shares_cards:
        return None
    cards = [(gpu, card) for gpu, card in _health(view) if not is_mig_slice(gpu.name)]
    busy = [(gpu, card) for gpu, card in cards if _is_locked(card) or _taken(card) > _MOSTLY_TAKEN]
    if _enough_left(view, len(busy)):
        return None
    evidence = [
        f"{gpu.name} {gpu.uuid}: "
        + (
            "its compute mode admits no further process"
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
    is_shut_out = view.stops_for_mask == AT_START and not _enough_left(view, sum(_is_locked(card) for _, card in busy))
    stops = AT_START if is_shut_out else NEVER
    return Fault("The GPU is in use before the task starts.", evidence, "", severity, stops=stops)
