"""Rendering a multi-node torchrun job: an indexed Job, and a headless Service through which its pods find rank 0."""

from __future__ import annotations

from typing import Any

from ..common.job import RETRIES, Job, rendezvous_warnings
from ..common.scheduler import Target
from .pod import add_shm
from .render import job_body, pod_warnings, workload

_PORT = 29500
_INDEX = "metadata.annotations['batch.kubernetes.io/job-completion-index']"


def _manifests(job: Job) -> str:
    workers, spec = job.workers.count, job_body(job)["spec"]
    template = spec.pop("template")
    pod, container = template["spec"], template["spec"]["containers"][0]
    command = container.pop("command", None)
    # torchrun reads each of its options from PET_<NAME>, unless the command line gives it.
    options = {
        "PET_NNODES": workers,
        "PET_NPROC_PER_NODE": max(1, job.plan.placement.gpu_count),
        "PET_MASTER_ADDR": f"{job.name}-0.{job.name}",
        "PET_MASTER_PORT": _PORT,
    }
    env = [{"name": name, "value": str(value)} for name, value in options.items()]
    rank: dict[str, Any] = {"name": "PET_NODE_RANK", "valueFrom": {"fieldRef": {"fieldPath": _INDEX}}}
    container["env"] = [
        *container.get("env", ()),
        *(entry for entry in (*env, rank) if entry["name"] not in job.spec.env),
    ]
    if not job.plan.placement.shm and job.plan.placement.gpu_count <= 1:  # for the data loaders
        add_shm(pod, container, None)
    container |= {"command": command} if command else {}
    template["spec"] = {"subdomain": job.name, **{key: pod[key] for key in sorted(pod, key="containers".__eq__)}}
    # When one rank fails, every pod fails, and each failure counts towards `backoffLimit`.
    spec |= {
        "backoffLimit": RETRIES * workers,
        "completionMode": "Indexed",
        "completions": workers,
        "parallelism": workers,
    }
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": job.name},
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": {"batch.kubernetes.io/job-name": job.name},
        },
    }
    return workload("batch/v1", "Job", {"spec": {**spec, "template": template}}, job, service)


TORCHRUN = Target(_manifests, lambda job: pod_warnings(job) + rendezvous_warnings(job))
