"""Builds a task's pod.

flytekit replaces a container's resources whenever the task sets any, and it supports only one GPU key. The placement
is therefore applied last, to the pod that flytekit has already serialized. This also avoids the kubernetes client,
which a task's image may not have.
"""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from flytekit import ImageSpec, PodTemplate
from flytekit.configuration import Image, ImageConfig, SerializationSettings
from flytekit.models.task import K8sObjectMetadata, K8sPod, Resources
from flytekit.tools.translator import get_serializable

from gpuflow import Site
from gpuflow.adapter import SpecLike, TaskPlan

PRIMARY = "primary"
_NVIDIA_KEY = "nvidia.com/gpu"
previewing = ContextVar("previewing", default=False)

_RESOURCE_NAMES = {
    Resources.ResourceName.CPU: "cpu",
    Resources.ResourceName.MEMORY: "memory",
    Resources.ResourceName.EPHEMERAL_STORAGE: "ephemeral-storage",
    Resources.ResourceName.GPU: "gpu",
}


def primary_name(task: Any) -> str:
    """The primary container's name. The Pod plug-in keeps it in `task_config` instead of `pod_template`."""
    return str(getattr(task.pod_template or getattr(task, "task_config", None), "primary_container_name", PRIMARY))


def gpu_pod(
    task: Any,
    planned: TaskPlan,
    settings: SerializationSettings,
    get_base_pod: Callable[[Any], K8sPod | None],
    on_workers_only: bool = False,
) -> K8sPod:
    """`get_base_pod` is flytekit's `get_k8s_pod`, which returns None for a task without a template."""
    pod, primary = get_base_pod(settings) or _plain_pod(task._get_container(settings)), primary_name(task)
    template_name = task.metadata.pod_template_name or ""
    user_pod = {"metadata": {"labels": pod.metadata.labels}, "spec": pod.pod_spec}
    placement = planned.placement_in(user_pod, is_launch=not previewing.get(), template_name=template_name)
    if on_workers_only:
        placement = dataclasses.replace(placement, resources={})
    extended = task.get_extended_resources(settings)
    may_have_shm = template_name or (extended and extended.HasField("shared_memory"))
    placed = planned.place(user_pod, primary, placement, adds_shm=not may_have_shm, may_inherit_shm=True)
    if placement.native_vendor == "nvidia":
        _add_flyte_gpu_key(
            next(container for container in placed["spec"]["containers"] if container["name"] == primary)
        )
    metadata = K8sObjectMetadata(labels=placed["metadata"]["labels"], annotations=pod.metadata.annotations)
    return K8sPod(metadata=metadata, pod_spec=placed["spec"], data_config=pod.data_config)


def _add_flyte_gpu_key(container: dict[str, Any]) -> None:
    """Registration compares only `gpu` with the platform's limit. The backend then renames it to NVIDIA's key."""
    for side in container["resources"].values():
        if isinstance(side, dict) and _NVIDIA_KEY in side:
            side["gpu"] = side[_NVIDIA_KEY]


def _plain_pod(container: Any) -> K8sPod:
    sides = {"requests": container.resources.requests, "limits": container.resources.limits}
    fields = {
        "name": PRIMARY,
        "image": container.image,
        "command": container.command,
        "args": container.args,
        "env": [{"name": name, "value": value} for name, value in container.env.items()],
        "resources": {
            side: {_RESOURCE_NAMES[entry.name]: entry.value for entry in entries if entry.name in _RESOURCE_NAMES}
            for side, entries in sides.items()
            if entries
        },
    }
    spec = {"containers": [{name: value for name, value in fields.items() if value}]}
    return K8sPod(metadata=K8sObjectMetadata(), pod_spec=spec, data_config=container.data_loading_config)


def pod_template(spec: SpecLike, *, site: Site | str | None = None, base: PodTemplate | None = None) -> PodTemplate:
    """A copy of `base` with the spec's placement merged in, for a task that gpuflow does not define.

    It adds no check and no image. The task keeps the template's GPUs when it sets `requests`, `limits` or
    `resources`, unless those give a GPU count too.
    """
    from .template import make_template

    return make_template(spec, site, base)


def preview_pod(task: Any) -> dict[str, Any]:
    """The pod that flytekit serializes for a task, as camelCase dicts. No image is built or looked up.

    Flyte's resource key `gpu` is shown as `nvidia.com/gpu`, because the backend renames it to that.
    """
    image = getattr(task, "container_image", None) or getattr(task, "_image", None)
    known = [Image(image.id, image.name, "not-built-yet")] if isinstance(image, ImageSpec) else []
    images = ImageConfig(default_image=ImageConfig.auto_default_image().default_image, images=known)
    token = previewing.set(True)
    try:
        template = get_serializable(
            OrderedDict(), SerializationSettings(images, "project", "domain", "version"), task
        ).template
    finally:
        previewing.reset(token)
    pod = template.k8s_pod or _plain_pod(template.container)
    for container in pod.pod_spec["containers"]:
        for side in (container.get("resources") or {}).values():
            if isinstance(side, dict) and "gpu" in side:
                side[_NVIDIA_KEY] = side.pop("gpu")
    metadata = {"labels": pod.metadata.labels, "annotations": pod.metadata.annotations}
    return {"metadata": {key: value for key, value in metadata.items() if value}, "spec": pod.pod_spec}
