"""Builds a task's pod.

The placement is applied last, to the message that the SDK has serialized. That way no override or template can drop
it, and a parent task does not need the kubernetes client.
"""

from __future__ import annotations

import copy
import dataclasses
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from flyte.models import SerializationContext
from flyteidl2.core import tasks_pb2
from google.protobuf.json_format import MessageToDict

from gpuflow import Plan, PlanError
from gpuflow.adapter import conflict, count_conflict, parse_quantity

from . import internals
from .container_task import GpuContainerTask

_PRIMARY_KEY = "primary_container_name"
_previewing = ContextVar("previewing", default=False)


def place(template: Any, task: Any, context: Any) -> None:
    """Edit the task's message in place."""
    planned, plan = task.planned.task, task.planned.task.plan
    if planned.error:
        raise PlanError(f"cannot plan `{task.name}`: {planned.error}")
    # The container loads the original task, so the pod has to turn off that task's check.
    disables_check = task.planned.is_overridden and not plan.has_check
    if not (planned.needs_pod or disables_check):
        return
    primary, pod = template.config.get(_PRIMARY_KEY, "primary"), _pod_of(template)
    _require_agreement(_container(pod, primary), task, plan)
    template_name = template.metadata.pod_template_name
    placement = planned.placement_in(pod, is_launch=not _previewing.get(), template_name=template_name)
    if disables_check:
        placement = dataclasses.replace(placement, env={**placement.env, **planned.expectation_variable})
    has_shm = template.extended_resources.HasField("shared_memory")  # the backend mounts it, with the spec's size
    if has_shm:
        placement = dataclasses.replace(placement, shm=None)
    if fields := planned.accelerator_for_pod(pod["spec"]):
        template.extended_resources.gpu_accelerator.CopyFrom(tasks_pb2.GPUAccelerator(**fields))
    pod = planned.place(pod, primary, placement, adds_shm=not (has_shm or template_name), may_inherit_shm=True)
    if isinstance(task, GpuContainerTask) and plan.has_check:
        container = _container(pod, primary)
        container["command"] = container.pop("args")
        planned.add_check(pod["spec"], primary, task.check_from)
    # The SDK leaves `data_config` out of a pod, and a container task would get no inputs.
    data_config = task.data_loading_config(context)
    template.k8s_pod.CopyFrom(tasks_pb2.K8sPod(pod_spec=pod["spec"], metadata=pod["metadata"], data_config=data_config))
    template.config[_PRIMARY_KEY] = primary
    if template.type == "actor":
        internals.rename_pool(template, task, context)


def _container(pod: dict[str, Any], name: str) -> Any:
    return next(container for container in pod["spec"]["containers"] if container["name"] == name)


def _pod_of(template: Any) -> dict[str, Any]:
    if template.HasField("k8s_pod"):
        return {"metadata": MessageToDict(template.k8s_pod.metadata), "spec": MessageToDict(template.k8s_pod.pod_spec)}
    container, name_of = template.container, tasks_pb2.Resources.ResourceName.Name
    sides = {"requests": container.resources.requests, "limits": container.resources.limits}
    fields = {
        "name": "primary",
        "image": container.image,
        "command": list(container.command),
        "args": list(container.args),
        "env": [{"name": pair.key, "value": pair.value} for pair in container.env],
        "resources": {
            side: {name_of(entry.name).lower().replace("_", "-"): entry.value for entry in entries}
            for side, entries in sides.items()
            if entries
        },
    }
    return {"metadata": {}, "spec": {"containers": [{name: value for name, value in fields.items() if value}]}}


def _require_agreement(container: dict[str, Any], task: Any, plan: Plan) -> None:
    for side in ("requests", "limits"):
        count = container.get("resources", {}).get(side, {}).get("gpu")
        if count is not None and parse_quantity(count) != plan.placement.gpu_count:
            raise count_conflict("the GPU in the pod template", f"gpu: {count}", plan.placement.gpu_request)
    built = task.planned.built
    user_containers = getattr(getattr(task.pod_template, "pod_spec", None), "containers", None) or []
    image = next(
        (user_container.image for user_container in user_containers if user_container.name == container["name"]), None
    )
    if image and (built.installs or built.image not in (None, image)):
        raise conflict(
            "the pod template's image, which takes precedence,", image, built.image or "one that gpuflow builds"
        )
    environment = task.parent_env() if task.parent_env else None
    if isinstance(task, GpuContainerTask) and environment and environment.resources and not task.resources:
        message = "The SDK ignores the `resources` of a container task's environment. Set them on the task."
        task.planned.task.warn("resources-ignored", message)


def preview_pod(task: Any) -> dict[str, Any]:
    """The pod that the SDK serializes for a task, as camelCase dicts. No image is built or looked up."""
    environment, task = task.parent_env, copy.copy(task)  # in flyte 2.6, the copy loses `parent_env`
    task.parent_env, task.parent_env_name = environment, task.parent_env_name or "preview"
    task.interface = dataclasses.replace(task.interface, inputs={})  # otherwise the SDK uploads the input defaults
    source, root = Path(task.source_file or "-").resolve(), Path.cwd()
    context = SerializationContext(version="preview", root_dir=root if source.is_relative_to(root) else source.parent)
    token = _previewing.set(True)
    try:
        return _pod_of(internals.serialize(task, context))
    finally:
        _previewing.reset(token)
