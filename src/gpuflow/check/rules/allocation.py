"""The GPU works, but the task did not get the resources that it asked for."""

from __future__ import annotations

from ..cause import AT_GPU_IMPORT, AT_START, WARNING, Fault, cause, plural
from ..device_names import is_mig_slice
from .models import describe
from .view import View

_DEFAULT_SHM = 64 << 20


@cause(
    "several-mig-slices",
    "The job asks for several MIG slices, but a process can use only one, and NCCL does not work between them.",
    "Ask for one larger slice or for whole GPUs, or give each process its own slice in CUDA_VISIBLE_DEVICES.",
    severity=WARNING,
    how_to_confirm="`nvidia-smi -L` in the job lists MIG devices.",
)
def several_mig_slices(view: View) -> Fault | None:
    """The driver shows fewer GPUs than the task asked for, and they are MIG slices."""
    if not _has_too_few(view) or not _are_mig_slices(view):
        return None
    evidence = [*map(describe, view.gpus), *map(view.variable, view.masks)]
    message = f"The task asked for {view.expected.needed} GPUs but sees {plural(len(view.gpus), 'MIG slice')}."
    return Fault(message, evidence)


def _has_too_few(view: View) -> bool:
    return 0 < len(view.gpus) < view.expected.needed and not view.is_masked_to_rank_share


def _assigned_devices(view: View) -> list[str]:
    return view.env["NVIDIA_VISIBLE_DEVICES"].split(",") if view.assignment == "NVIDIA_VISIBLE_DEVICES" else []


def _are_mig_slices(view: View) -> bool:
    are_assigned_as_mig = all(device.startswith("MIG-") for device in _assigned_devices(view) or [""])
    return are_assigned_as_mig or any(is_mig_slice(gpu.name) for gpu in view.gpus)


@cause(
    "too-few-gpus",
    "The task sees fewer GPUs than it asked for.",
    "Ask for fewer GPUs, or run where there are more.",
    flyte="Flyte silently lowers a request to the platform's limit. Have an administrator raise "
    "`task_resources.limits.gpu`.",
    metaflow="Check that nothing else sets the step's `gpu=`, and that no admission policy lowers it.",
    htcondor="Check `request_gpus` in the submit file.",
    slurm="Check `--gpus-per-node`: `--gpus` is the total across the job's nodes.",
    kubernetes="Compare the pod's `resources.limits` with the request: a platform limit may have lowered it.",
    docker="Give the container more GPUs with `--gpus`.",
    how_to_confirm="`nvidia-smi -L` in the job lists fewer GPUs than it asked for.",
    stops=AT_GPU_IMPORT,
)
def too_few_gpus(view: View) -> Fault | None:
    """The driver works but shows too few GPUs. Ranks that each see only their share are fine if they have enough GPUs
    together. This is only a warning if the GPUs are time slices, because the driver shows one device per card. Time
    slicing is assumed in a pod whose GPU limit equals the requested count, unless more cards were assigned than the
    driver shows, or Flyte may have lowered the limit."""
    seen, needed = len(view.gpus), view.expected.needed
    if not _has_too_few(view) or _are_mig_slices(view):
        return None
    evidence = [*map(describe, view.gpus), *map(view.variable, view.masks)]
    hint = f"Without {view.masks[0]} it would see {len(view.unmasked)}." if view.masks and view.unmasked else ""
    message = f"The task asked for {needed} GPUs but sees {seen}."
    if _are_time_slices(view):
        hint = "The GPUs seem to be time slices, and a process sees only one device per card."
        return Fault(message, evidence, hint, severity=WARNING)
    return Fault(message, evidence, hint, stops=view.stops_for_mask if len(view.unmasked or ()) >= needed else AT_START)


def _are_time_slices(view: View) -> bool:
    assigned = _assigned_devices(view)
    if view.expected.partial:
        return True
    if len(set(assigned)) > len(view.gpus) or len(view.unmasked or ()) > len(view.gpus):
        return False
    if len(assigned) >= view.expected.needed:  # the same card was assigned several times
        return True
    is_pod_limit = view.facts.host.planned_count == view.expected.count and "kubernetes" in view.places
    has_extra_device_nodes = not assigned and view.expected.vendor == "nvidia" and len(view.gpu_nodes) > len(view.gpus)
    return is_pod_limit and not has_extra_device_nodes and not {"flyte", "slurm", "htcondor"}.intersection(view.places)


@cause(
    "more-gpus-than-requested",
    "The task sees GPUs that belong to other jobs.",
    "Use only the assigned GPUs, and have an administrator turn on device isolation.",
    severity=WARNING,
    slurm="Ask for GPUs with `--gpus`, and do not overwrite CUDA_VISIBLE_DEVICES.",
    kubernetes="Do not run the container as privileged, or with NVIDIA_VISIBLE_DEVICES=all.",
    how_to_confirm="`nvidia-smi -L` in the job lists more GPUs than it asked for.",
)
def more_gpus_than_requested(view: View) -> Fault | None:
    """A scheduled job sees more GPUs than it asked for, which means that device isolation is bypassed."""
    count = view.expected.count
    if count is None or not view.is_scheduled or len(view.gpus) <= count:
        return None
    evidence = [view.variable(name) for name in ("NVIDIA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")]
    return Fault(f"The task asked for {plural(count, 'GPU')} but sees {len(view.gpus)}.", evidence)


@cause(
    "ranks-exceed-gpus",
    "A node runs more ranks than it has GPUs.",
    "Start one rank per GPU.",
    severity=WARNING,
    mpi="Set the slots of each worker to its number of GPUs, and `-np` to workers times GPUs.",
    slurm="Set `--ntasks-per-node` to the number of GPUs on a node.",
    how_to_confirm="The first rank works, and the failing local rank is at least the number of GPUs.",
)
def ranks_exceed_gpus(view: View) -> Fault | None:
    """The launcher reports more local ranks than the node has GPUs, so at least two ranks share a GPU. It is fine for
    each rank to see only its own GPU."""
    ranks = view.facts.host.local_ranks or 0
    on_node = view.gpus_on_node
    if not view.gpus or ranks <= on_node:
        return None
    return Fault(f"{ranks} ranks on this node share {plural(on_node, 'GPU')}.", list(map(view.variable, view.masks)))


@cause(
    "gpu-bound-per-task",
    "Slurm shows each task only its own GPU, but the program picks its device by local rank.",
    "Use `--gpus-per-node`, not `--gpus-per-task` or `--gpu-bind`, so that each task sees all of the node's "
    "GPUs. Or have every task use device 0.",
    severity=WARNING,
    how_to_confirm="`srun nvidia-smi -L` with the job's options shows one GPU to each task.",
)
def gpu_bound_per_task(view: View) -> Fault | None:
    """A task in a Slurm step sees fewer GPUs than the job has on the node, and LOCAL_RANK is not the index of a GPU
    that it sees. Binding GPUs to tasks is not a fault in itself."""
    rank, seen = view.env.get("LOCAL_RANK", ""), len(view.gpus)
    if "SLURM_STEP_ID" not in view.env or not rank.isdecimal() or not 0 < seen <= int(rank) < view.gpus_on_node:
        return None
    evidence = [*map(view.variable, view.masks), f"the job has {view.gpus_on_node} GPUs on this node"]
    return Fault(f"LOCAL_RANK is {rank}, but this task sees only {plural(seen, 'GPU')}.", evidence)


@cause(
    "shm-too-small",
    "/dev/shm is too small for data loaders and NCCL.",
    "Mount a larger tmpfs at /dev/shm: `--shm-size` for Docker, or an emptyDir with `medium: Memory` in a pod.",
    severity=WARNING,
    batch='Set `shm` in the spec, such as `shm="8Gi"`.',
    kubernetes='Set `shm` in the spec, such as `shm="8Gi"`, and a higher memory limit, because the kubelet caps '
    "/dev/shm at the pod's limit.",
    docker="Start the container with a larger size, such as `--shm-size=8g`.",
    how_to_confirm="`df -h /dev/shm` in the job shows 64M, or is full.",
)
def shm_too_small(view: View) -> Fault | None:
    """`/dev/shm` is smaller than the spec's `shm`, or has only the 64 MB that containers get by default."""
    size, wanted = view.facts.host.shm_bytes, view.expected.shm_bytes
    if size is None or not (size < wanted * 0.99 if wanted else size <= _DEFAULT_SHM):
        return None
    reason = f"the spec asks for {wanted >> 20} MiB" if wanted else "that is the default for containers"
    return Fault(f"/dev/shm has only {size >> 20} MiB; {reason}.")
