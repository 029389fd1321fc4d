"""Rendering a job as a Pod, a Job, a Deployment or an MPIJob."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ...catalog.platforms import ARCH_LABEL
from ...check.report import EXIT_NODE_FAULT, EXIT_TASK_FAULT
from ...delivery.prestep import config_map, in_container
from ...errors import PlanError
from ...formats.quantity import parse_quantity
from ...plan.notes import PlanWarning
from ...plan.placement import Placement
from ...plan.placement.library_path import LIBRARY_PATH
from ..common.job import RETRIES, Job
from ..common.scheduler import Target
from .pod import add_default_shm, add_queue, apply_placement, literal
from .pod_check import NODE_NAME, missing_shell_warnings, mount_check, shell_for

_CONTAINER = "main"
_NAME_LABEL = "app.kubernetes.io/name"


def workload(api_version: str, kind: str, body: dict[str, Any], job: Job, *dependencies: dict[str, Any]) -> str:
    """The workload's manifest, preceded by the objects that it depends on."""
    if not job.plan.environment.image:
        raise PlanError(
            f"a {kind.lower()} needs an image, and gpuflow never guesses one. Give `--image`, or `image=` in the spec."
        )
    metadata = {"name": job.name, **body.get("metadata", {})}
    manifest = {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": body["spec"]}
    if queue := job.plan.placement.queue:
        add_queue(manifest, queue)
    config_maps = [config_map()] if _mounts_check(job) else []
    return _yaml(job, *config_maps, *dependencies, manifest)


def pod_warnings(job: Job) -> list[str]:
    shm, memory = job.plan.placement.shm, job.workers.memory
    is_capped = shm and memory and (parse_quantity(shm) or 0) > (parse_quantity(memory) or 0)
    capped_warning = f"`shm` is {shm}, but the kubelet caps /dev/shm at the memory limit of {memory}. Raise `--memory`."
    return [*job.plan.merge_env({}).warnings, *_shell_warnings(job), *([capped_warning] if is_capped else [])]


def _target(api_version: str, kind: str, make_body: Callable[[Job], dict[str, Any]]) -> Target:
    return Target(lambda job: workload(api_version, kind, make_body(job), job), pod_warnings)


def _yaml(job: Job, *documents: dict[str, Any]) -> str:
    from ...formats.yaml_writer import to_yaml  # a task may `import *` from a copy of gpuflow that has no YAML library

    for document in documents if job.namespace else ():
        document["metadata"] = {"name": document["metadata"]["name"], "namespace": job.namespace} | document["metadata"]
    return "---\n".join(map(to_yaml, documents))


def _shell_warnings(job: Job) -> list[PlanWarning]:
    return missing_shell_warnings(job.plan, job.plan.environment.image, job.command)


def _has_check(job: Job) -> bool:
    return job.plan.has_check and not _shell_warnings(job)


def _mounts_check(job: Job) -> bool:
    return _has_check(job) and job.check_from == "configmap"


def _with_check(job: Job, command: Sequence[str]) -> list[str]:
    if not _has_check(job):
        return list(command)
    shell = shell_for({"env": [{"name": name} for name in job.spec.env]})
    return in_container(job.plan, command, job.check_from, shell=shell)


def _template(job: Job, command: Sequence[str], placement: Placement | None = None, **spec: Any) -> dict[str, Any]:
    """A worker's pod template. If `placement` is given, it replaces the plan's, and worker resources are omitted."""
    container: dict[str, Any] = {"name": _CONTAINER, "image": job.plan.environment.image}
    is_worker = placement is None
    if is_worker and (resources := job.workers.resources()):
        container["resources"] = resources
    placement = replace(placement or job.plan.placement, env=job.plan.task_env(), queue=None)
    pod = apply_placement(
        {"metadata": {"labels": {_NAME_LABEL: job.name}}, "spec": {**spec, "containers": [container]}},
        placement,
        _CONTAINER,
    )
    # The long command goes last, so that a reader sees the other fields first.
    container = pod["spec"].pop("containers")[0]
    add_default_shm(pod["spec"], container, placement.gpu_count)
    if is_worker and _mounts_check(job):
        mount_check(pod["spec"], container)
    if is_worker and command and _has_check(job):
        container["env"].append(NODE_NAME)
    pod["spec"]["containers"] = [{**container, **({"command": list(map(literal, command))} if command else {})}]
    return pod


def _pod(job: Job) -> dict[str, Any]:
    if job.workers.count != 1:
        raise PlanError(f"a pod cannot have {job.workers.count} workers. Render a job, a deployment or an mpijob.")
    return _template(job, _with_check(job, job.command), restartPolicy="Never")


def job_body(job: Job) -> dict[str, Any]:
    spec: dict[str, Any] = {"backoffLimit": RETRIES}
    if job.workers.count > 1:
        spec |= {"completionMode": "Indexed", "completions": job.workers.count, "parallelism": job.workers.count}
    if _has_check(job):
        actions = {"FailJob": EXIT_TASK_FAULT, "Count": EXIT_NODE_FAULT}
        rules = [
            {"action": action, "onExitCodes": {"containerName": _CONTAINER, "operator": "In", "values": [code]}}
            for action, code in actions.items()
        ]
        spec["podFailurePolicy"] = {"rules": rules}
    return {"spec": {**spec, "template": _template(job, _with_check(job, job.command), restartPolicy="Never")}}


def _deployment(job: Job) -> dict[str, Any]:
    spec: dict[str, Any] = {"replicas": job.workers.count, "selector": {"matchLabels": {_NAME_LABEL: job.name}}}
    if job.plan.placement.gpu_count:  # by default the new pod starts first, and may wait forever for a free GPU
        spec["strategy"] = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    return {"spec": {**spec, "template": _template(job, _with_check(job, job.command))}}


def _mpijob(job: Job) -> dict[str, Any]:
    if not job.command:
        raise PlanError("an mpijob needs a command for `mpirun` to start. Give it after `--`.")
    placement = job.plan.placement
    slots = max(1, placement.gpu_count)
    # Ranks start through ssh, which drops the worker's variables.
    forwarded = dict.fromkeys(("PATH", LIBRARY_PATH, *job.plan.task_env()))
    mpirun = [
        "mpirun",
        "--allow-run-as-root",
        "-np",
        str(job.workers.count * slots),
        "--bind-to",
        "none",
        "--map-by",
        "slot",
    ]
    mpirun += [part for name in forwarded for part in ("-x", name)]
    arch_selector = {key: value for key, value in placement.node_selector.items() if key == ARCH_LABEL}
    # The GPU nodes may be the only ones with that CPU architecture, so the launcher tolerates their taints.
    launcher_placement = Placement(
        node_selector=arch_selector, tolerations=placement.tolerations if arch_selector else ()
    )
    launcher = _template(job, [*mpirun, *_rank_command(job)], launcher_placement)
    launcher["spec"]["containers"][0]["terminationMessagePolicy"] = "FallbackToLogsOnError"
    roles = {
        # A worker has no command: the operator runs sshd in it.
        "Worker": {"replicas": job.workers.count, "template": _template(job, [])},
        "Launcher": {"replicas": 1, "restartPolicy": "Never", "template": launcher},
    }
    # A gang scheduler would by default wait for the launcher too, which is held back until the workers run.
    policy = {
        "cleanPodPolicy": "Running",
        "backoffLimit": RETRIES,
        "schedulingPolicy": {"minAvailable": job.workers.count},
    }
    # By default the launcher starts at once, and uses up its retries while the workers pull their image.
    return {
        "spec": {
            "slotsPerWorker": slots,
            "launcherCreationPolicy": "WaitForWorkersReady",
            "runPolicy": policy,
            "mpiReplicaSpecs": roles,
        }
    }


def _rank_command(job: Job) -> list[str]:
    """mpirun consumes `:` and MCA options even among a program's arguments, so those are passed inside a script."""
    if _has_check(job):
        shell, flag, script, name = _with_check(job, [])
        return [shell, flag, f"set -- {shlex.join(job.command)}\n{script}", name]
    if any(part in ("", ":") or part.endswith("mca") for part in job.command):
        return ["sh", "-c", f"exec {shlex.join(job.command)}"]
    return list(job.command)


POD = _target("v1", "Pod", _pod)
JOB = _target("batch/v1", "Job", job_body)
DEPLOYMENT = _target("apps/v1", "Deployment", _deployment)
MPI_JOB = _target("kubeflow.org/v2beta1", "MPIJob", _mpijob)
# For pods that gpuflow does not render, such as Flyte's.
CONFIG_MAP = Target(lambda job: _yaml(job, config_map()), runs_command=False)
