"""Where the task runs: its scheduler, its rank, its variables and its interpreter."""

from __future__ import annotations

import os
import re
import sys
from typing import Sequence

from ..expectation import VARIABLE
from ..facts import Host
from .programs import is_this_python, python_of

NODE_VARIABLE = "GPUFLOW_NODE"

# The only variables that reach a report. Never add one that could contain a secret.
VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "NVIDIA_VISIBLE_DEVICES",
    "NVIDIA_DRIVER_CAPABILITIES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "HSA_OVERRIDE_GFX_VERSION",
    "LD_LIBRARY_PATH",
    "_CONDOR_AssignedGPUs",
    "SLURM_JOB_GPUS",
    "SLURM_STEP_GPUS",
    "SLURM_GPUS_ON_NODE",
    "SLURM_STEP_ID",
    "SLURM_SHARDS_ON_NODE",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "NCCL_SOCKET_IFNAME",
    "NCCL_IB_HCA",
    "NCCL_IB_DISABLE",
    "NCCL_NET",
    "CUDA_MPS_PIPE_DIRECTORY",
    "CUDA_HOME",
    "BNB_CUDA_VERSION",
    "JAX_PLATFORMS",
    "JAX_PLATFORM_NAME",
)

# Variables whose presence identifies the platform. The most specific platform comes first.
_PLACES = {
    "flyte": ("FLYTE_INTERNAL_EXECUTION_ID",),
    "metaflow": ("METAFLOW_CODE_URL", "METAFLOW_KUBERNETES_WORKLOAD"),
    "batch": ("AWS_BATCH_JOB_ID",),
    "apptainer": ("APPTAINER_CONTAINER", "SINGULARITY_CONTAINER"),
    "htcondor": ("_CONDOR_SLOT", "_CONDOR_JOB_AD", "_CONDOR_AssignedGPUs"),
    "slurm": ("SLURM_JOB_ID",),
    "mpi": ("OMPI_COMM_WORLD_RANK", "PMI_RANK"),
    "kubernetes": ("KUBERNETES_SERVICE_HOST",),
}
_RANK = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK", "SLURM_PROCID")
_LOCAL_RANKS = (
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "PMI_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "PALS_LOCAL_SIZE",
    "HOROVOD_LOCAL_SIZE",
    "LOCAL_WORLD_SIZE",
)


def probe(command: Sequence[str]) -> Host:
    return Host(
        name=os.uname().nodename if hasattr(os, "uname") else "",
        system=sys.platform,
        places=_places(),
        env={name: os.environ[name] for name in VARIABLES if name in os.environ},
        uid=os.getuid() if hasattr(os, "getuid") else None,
        shm_bytes=_shm_bytes(),
        python=sys.executable or "",
        is_task_interpreter=not command or is_this_python(python_of(command)),
        rank=first_number(_RANK),
        local_ranks=local_ranks(),
        node=os.environ.get(NODE_VARIABLE, ""),
        planned_count=_planned_count(),
    )


def _planned_count() -> int | None:
    count = re.search(r'"count": *(\d+)', os.environ.get(VARIABLE, ""))
    return int(count[1]) if count else None


def local_ranks() -> int | None:
    world, tasks = first_number(["WORLD_SIZE"]), first_number(["SLURM_NTASKS"])
    by_slurm = world in (None, tasks)  # else one of Slurm's tasks has started the ranks itself
    counted = first_number(_LOCAL_RANKS) or (_slurm_tasks_here() if by_slurm else None)
    return counted or (1 if (world or tasks) == 1 else None)


def _slurm_tasks_here() -> int | None:
    """From a list such as `2(x3),1`. A batch script is always a single process, regardless of that list."""
    env = os.environ
    if "SLURM_JOB_GPUS" in env and "SLURM_STEP_ID" not in env and "SLURM_STEP_GPUS" not in env:
        return 1 if "SLURM_TASKS_PER_NODE" in env else None
    node = first_number(["SLURM_NODEID"]) or 0
    listed = env.get("SLURM_STEP_TASKS_PER_NODE") or env.get("SLURM_TASKS_PER_NODE", "")
    for tasks, repeats in re.findall(r"([0-9]+)(?:\(x([0-9]+)\))?", listed):
        node -= int(repeats or 1)
        if node < 0:
            return int(tasks)
    return None


def first_number(names: Sequence[str]) -> int | None:
    return next((int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()), None)


def _places() -> tuple[str, ...]:
    places = [place for place, names in _PLACES.items() if any(name in os.environ for name in names)]
    # An MPI rank starts through ssh, which drops the pod's variables.
    if "kubernetes" not in places and os.path.exists("/dev/termination-log"):
        places.append("kubernetes")
    if "kubernetes" not in places and any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv"))):
        places.append("docker")
    return tuple(places) or ("laptop",)


def _shm_bytes() -> int | None:
    try:
        usage = os.statvfs("/dev/shm")
    except (OSError, AttributeError):
        return None
    return usage.f_blocks * usage.f_frsize or None  # 0 means no limit
