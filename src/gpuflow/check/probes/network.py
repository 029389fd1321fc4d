"""Whether the job spans several nodes, and the interfaces that NCCL could use. No socket is opened."""

from __future__ import annotations

import os

from ..facts import Network
from . import host
from .files import names_in, read_text

_NODE_COUNTS = (
    "GROUP_WORLD_SIZE",
    "PET_NNODES",
    "MF_PARALLEL_NUM_NODES",
    "SLURM_STEP_NUM_NODES",
    "SLURM_JOB_NUM_NODES",
)
_RENDEZVOUS = ("MASTER_ADDR", "PET_MASTER_ADDR", "PET_RDZV_ENDPOINT")
_RDMA_DEVICES = "/sys/class/infiniband"


def probe() -> Network:
    ports = (
        (device, port) for device in names_in(_RDMA_DEVICES) for port in names_in(f"{_RDMA_DEVICES}/{device}/ports")
    )
    return Network(
        spans_nodes=_spans_nodes(),
        has_process_group=any(map(os.environ.get, _RENDEZVOUS)),
        # /sys/class/net is not used, because it may belong to another network namespace.
        interfaces=tuple(line.partition(":")[0].strip() for line in read_text("/proc/net/dev").splitlines()[2:]),
        active_ports=tuple(
            f"{device}:{port}"
            for device, port in ports
            if "ACTIVE" in read_text(f"{_RDMA_DEVICES}/{device}/ports/{port}/state")
        ),
    )


def _spans_nodes() -> bool:
    nodes = host.first_number(_NODE_COUNTS)
    if nodes is not None:
        return nodes > 1
    world = host.first_number(["WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"]) or 1
    # PyTorchJob gives each pod a rank, but no local rank.
    is_one_rank_per_pod = "KUBERNETES_SERVICE_HOST" in os.environ and "LOCAL_RANK" not in os.environ
    return world > (host.local_ranks() or (1 if is_one_rank_per_pod else world))
