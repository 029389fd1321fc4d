"""Reconciles flytekit's keywords with the plan when a task is defined."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from flyteidl.core import tasks_pb2
from flytekit import PodTemplate, Resources
from flytekit.extras.accelerators import BaseAccelerator

from gpuflow import ConflictError, GpuSpec, Plan
from gpuflow.adapter import (
    Accelerator,
    GpuRequest,
    SpecLike,
    TaskPlan,
    Workload,
    apply_placement,
    conflict,
    count_conflict,
    did_you_mean,
    parse_quantity,
)

from .images import workload_of

_RESOURCE_KEYWORDS = ("requests", "limits", "resources")


def require_known(keywords: Mapping[str, Any], known: Collection[str], owner: str) -> None:
    for name in keywords:
        if name not in known:
            is_field = name in GpuSpec.__dataclass_fields__
            hint = f"It is a field of the spec: `GpuSpec(..., {name}=...)`." if is_field else did_you_mean(name, known)
            raise TypeError(f"{owner} has no keyword `{name}`. {hint}".strip())


def read_workload(keywords: Mapping[str, Any], image: object, replicas: Iterable[Resources] = ()) -> Workload:
    """Build a `Workload` from the task's keywords. `replicas` are the resources of a distributed task's workers."""
    for name, kind in {**dict.fromkeys(_RESOURCE_KEYWORDS, Resources), "pod_template": PodTemplate}.items():
        if keywords.get(name) is not None and not isinstance(keywords[name], kind):
            raise TypeError(f"`{name}=` takes flytekit's {kind.__name__}, not {keywords[name]!r}.")
    counts = map(gpu_count, [*(keywords.get(name) for name in _RESOURCE_KEYWORDS), *replicas])
    request = next((GpuRequest(count) for count in counts if count is not None), None)
    accelerator = accelerator_of(keywords.get("accelerator"))
    workload = dataclasses.replace(workload_of(image), request=request, accelerator=accelerator)
    template = keywords.get("pod_template")
    return workload.with_pod(as_dict(template.pod_spec), template.primary_container_name) if template else workload


def gpu_count(resources: Resources | None) -> int | None:
    """In `resources=`, a pair is a request and a limit."""
    given = getattr(resources, "gpu", None)
    count = parse_quantity(given[-1] if isinstance(given, (list, tuple)) else given)
    return None if count is None else int(count)


def without_gpus(keywords: Mapping[str, Any], spec: SpecLike) -> dict[str, Any]:
    """The keywords that a variant inherits. Drops the GPU count, and the accelerator if `spec` may name a model."""
    names_model = spec.models or spec.alias if isinstance(spec, GpuSpec) else not str(spec).isdigit()
    keywords = {name: value for name, value in keywords.items() if not (names_model and name == "accelerator")}
    given = {name: keywords[name] for name in _RESOURCE_KEYWORDS if isinstance(keywords.get(name), Resources)}
    return {**keywords, **{name: dataclasses.replace(resources, gpu=None) for name, resources in given.items()}}


def reconcile(keywords: Mapping[str, Any], planned: TaskPlan) -> dict[str, Any]:
    """A copy of the keywords without their GPU request. Raises `ConflictError` if they contradict the plan."""
    planned.issue_plan_warnings()
    reconciled, plan = dict(keywords), planned.plan
    for name in _RESOURCE_KEYWORDS:
        if reconciled.get(name) is not None:
            reconciled[name] = without_gpu(reconciled[name], plan, f"`{name}=`")
    if reconciled.get("shared_memory") and plan.placement.shm:
        raise conflict("/dev/shm", reconciled["shared_memory"], plan.placement.shm)
    if reconciled.get("pod_template") is not None:
        reconciled["pod_template"] = copy.deepcopy(reconciled["pod_template"])  # the PyTorch plug-in mutates it
        _require_compatible(reconciled["pod_template"], plan)
        for container in reconciled["pod_template"].pod_spec.containers or ():
            if hasattr(container, "_gpus"):  # it is from `pod_template`, but this plan decides where the GPUs go
                container._gpus = ()
    pod_spec = as_dict(reconciled["pod_template"].pod_spec) if reconciled.get("pod_template") else {}
    if fields := planned.accelerator_for_pod(pod_spec):
        reconciled["accelerator"] = _PlannedAccelerator(fields)
    variables = planned.variables(reconciled.get("environment"))
    return {**reconciled, "environment": variables} if variables else reconciled


class _PlannedAccelerator(BaseAccelerator):
    def __init__(self, fields: Mapping[str, str]) -> None:
        self._fields = dict(fields)

    def to_flyte_idl(self) -> Any:
        return tasks_pb2.GPUAccelerator(**self._fields)


def accelerator_of(given: Any) -> Accelerator | None:
    if given is None:
        return None
    if not isinstance(given, BaseAccelerator):
        raise TypeError(f"`accelerator=` takes one of flytekit.extras.accelerators, not {given!r}.")
    message = given.to_flyte_idl()
    return Accelerator(message.device, message.partition_size or None)


def without_gpu(resources: Resources, plan: Plan, where: str) -> Resources:
    """`Resources(gpu=)` always maps to the backend's single GPU key, so it is allowed only if it matches the plan."""
    given = resources.gpu if isinstance(resources.gpu, (list, tuple)) else [resources.gpu]
    planned = plan.placement.gpu_count if plan.placement.native_vendor == "nvidia" else 0
    if any(value is not None and parse_quantity(value) != planned for value in given):
        raise count_conflict(f"the GPU in {where}", f"gpu={resources.gpu}", plan.placement.gpu_request)
    return dataclasses.replace(resources, gpu=None)


def as_dict(pod_spec: Any) -> dict[str, Any]:
    """A V1PodSpec as camelCase dicts. An image that is still an `ImageSpec` becomes a placeholder."""
    from kubernetes.client import ApiClient

    pod_spec = copy.deepcopy(pod_spec)
    for container in pod_spec.containers or []:
        if container.image is not None and not isinstance(container.image, str):
            container.image = "(an ImageSpec)"
    return dict(ApiClient().sanitize_for_serialization(pod_spec))


def _require_compatible(template: Any, plan: Plan) -> None:
    primary, spec = template.primary_container_name, as_dict(template.pod_spec)
    containers = spec.get("containers") or []
    if primary not in (container["name"] for container in containers):
        for container in containers:
            if plan.placement.gpu_count and GpuRequest.of_container(container):
                raise ConflictError(
                    f"the pod template gives a GPU to the container `{container['name']}`, but the task runs in "
                    f"`{primary}`. Rename the container, or set the template's `primary_container_name`."
                )
        containers = [*containers, {"name": primary}]
    image = next(container.get("image") for container in containers if container["name"] == primary)
    environment = plan.environment
    if image and (environment.installs or environment.image not in (None, image)):
        raise conflict(
            "the pod template's image, which takes precedence,", image, environment.image or "one that gpuflow builds"
        )
    apply_placement(
        {"metadata": {"labels": template.labels}, "spec": {**spec, "containers": containers}},
        dataclasses.replace(plan.placement, accelerator={}),
        primary,
    )
