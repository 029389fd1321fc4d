"""Tasks with several replicas. All replicas share one pod template, so MPI's GPUs go in the workers' resources."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from flytekit import Resources

from gpuflow import ConflictError, Plan, PlanError
from gpuflow.adapter import TaskPlan, parse_quantity

from .keywords import without_gpu

_SIDES = ("requests", "limits")
# Flyte's backend ignores the plug-in's `slots`, so the hostfile gives each worker one slot, and Open MPI would refuse
# to start more ranks. The first variable is for Open MPI 4, and the second for Open MPI 5.
_OVERSUBSCRIBE = {"OMPI_MCA_rmaps_base_oversubscribe": "1", "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}


def has_launcher(task_config: Any) -> bool:
    """True for the MPI plug-in's `MPIJob` and `HorovodJob`. PyTorch's master trains too, and needs a GPU."""
    return hasattr(task_config, "launcher") and hasattr(task_config, "worker")


def worker_resources(config: Any) -> list[Resources]:
    return [resources for role, _, resources in _replica_resources(config) if role in ("master", "worker")]


def reconcile(keywords: Mapping[str, Any], planned: TaskPlan) -> dict[str, Any]:
    """The keywords to change for the task's `task_config`."""
    plan = planned.plan
    config, count = keywords.get("task_config"), plan.placement.gpu_count
    changes: dict[str, Any] = {}
    if count and has_launcher(config):
        config = changes["task_config"] = _with_gpus_on_workers(config, keywords, plan)
        if config.slots > 1:
            changes["environment"] = {**_OVERSUBSCRIBE, **(keywords.get("environment") or {})}
    else:
        # A replica's resources override the task's, so they must not contradict the plan.
        for role, side, resources in _replica_resources(config):
            if role in ("master", "worker"):
                without_gpu(resources, plan, f"the {role}'s `{side}=`")
    if count:
        _warn_of_mismatches(config, keywords.get("task_config"), planned)
    return changes


def _with_gpus_on_workers(config: Any, keywords: Mapping[str, Any], plan: Plan) -> Any:
    key, count = plan.placement.gpu_key, plan.placement.gpu_count
    if plan.placement.native_vendor != "nvidia":
        raise PlanError(
            f"Flyte can give MPI workers only nvidia.com/gpu, and `{key}` would go to the launcher too. "
            "Use `gpuflow render mpijob` for it."
        )
    if any(role == "launcher" and parse_quantity(resources.gpu) for role, _, resources in _replica_resources(config)):
        raise ConflictError(
            "the MPI launcher asks for a GPU, but gpuflow gives GPUs only to the workers. Remove the GPU from the "
            "`Launcher`."
        )
    sides = {}
    for side in _SIDES:
        worker = without_gpu(getattr(config.worker, side) or Resources(), plan, f"the worker's `{side}=`")
        # Copy the task's resources, because a worker that sets any resource gets the platform's defaults for the rest.
        sides[side] = Resources(**{**_amounts(_task_resources(keywords, side)), **_amounts(worker), "gpu": str(count)})
    # `-np` is workers times slots. The plug-in's default of 1 would leave all GPUs but one idle.
    slots = count if config.slots == 1 else config.slots
    return dataclasses.replace(config, worker=dataclasses.replace(config.worker, **sides), slots=slots)


def _task_resources(keywords: Mapping[str, Any], side: str) -> Resources:
    """The task's requests or limits. In `resources=`, a pair is (request, limit) and a single value is a request."""
    if keywords.get("resources") is None:
        return keywords.get(side) or Resources()
    pairs = {
        name: value if isinstance(value, (list, tuple)) else (value, None)
        for name, value in _amounts(keywords["resources"]).items()
    }
    return Resources(**{name: pair[_SIDES.index(side)] for name, pair in pairs.items()})


def _amounts(resources: Resources) -> dict[str, Any]:
    return {name: value for name, value in dataclasses.asdict(resources).items() if value is not None}


def _replica_resources(config: Any) -> Iterator[tuple[str, str, Resources]]:
    for role, value in vars(config).items() if dataclasses.is_dataclass(config) else ():
        for replica in value if isinstance(value, list) else [value]:
            for side in _SIDES:
                if isinstance(resources := getattr(replica, side, None), Resources):
                    yield role, side, resources


def _warn_of_mismatches(config: Any, user_config: Any, planned: TaskPlan) -> None:
    """Warn of process and GPU counts that differ from the plan. They are not errors, because some jobs want them."""
    count = planned.plan.placement.gpu_count
    if has_launcher(config) and config.slots != user_config.slots:
        planned.warn(
            "process-count",
            f"The MPI job gets a rank for each GPU. Set `slots={count}` to confirm this. For one rank per worker, set "
            "the task's `task_config.slots = 1` after defining it.",
        )
    planned.warn_about_process_count(config)
    for role, side, resources in _replica_resources(config):
        if role != "launcher" and resources.gpu is not None and parse_quantity(resources.gpu) != count:
            planned.warn(
                "replica-gpus",
                f"The `{side}=` of `{role}` has gpu={resources.gpu}, which overrides the task's GPU count of {count} "
                "for those replicas.",
            )
    if hasattr(config, "worker_node_config"):
        planned.warn(
            "replica-gpus",
            "Flyte gives a Ray task's GPUs to the head and the job's submitter too, and the check runs only on the "
            "head. For GPUs on the workers alone, use `@task`, and give its `WorkerNodeConfig` the "
            '`pod_template(spec, base=PodTemplate(primary_container_name="ray-worker"))`.',
        )
