"""`pod_template`: a spec's placement for a task that gpuflow does not define.

This module needs the kubernetes client, which a task's image may lack, so it is imported only when it is used.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from flytekit import PodTemplate
from kubernetes.client import ApiClient, V1Container, V1PodSpec, V1ResourceRequirements

from gpuflow import Site
from gpuflow.adapter import GpuRequest, SpecLike, apply_placement, plan_task

from .keywords import as_dict, read_workload, reconcile


class GpuContainer(V1Container):
    """A container that keeps its GPUs when flytekit replaces its resources with those of the task."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "resources" and value is not None and (current := getattr(self, name, None)):
            value = _model(V1ResourceRequirements, _with_gpus_of(current, value))
        super().__setattr__(name, value)


def _with_gpus_of(current: Any, replacement: Any) -> dict[str, Any]:
    old, new = ApiClient().sanitize_for_serialization([current, replacement])
    if GpuRequest.of_container({"resources": new}):  # the task's GPU count overrides the template's
        return dict(new)
    if (request := GpuRequest.of_container({"resources": old})) and request.key:
        for side in ("limits", "requests"):
            new[side] = {**(new.get(side) or {}), request.key: str(request.count)}
    return {"claims": old.get("claims"), **new}


def make_template(spec: SpecLike, site: Site | str | None, base: PodTemplate | None) -> PodTemplate:
    keywords = {"pod_template": base or PodTemplate()}
    # A template cannot hold an accelerator.
    workload = dataclasses.replace(read_workload(keywords, None), selects_by="labels")
    planned = plan_task("pod template", spec, site, workload)
    if planned.error:
        raise planned.error
    base = reconcile(keywords, planned)["pod_template"]
    primary, pod_spec = base.primary_container_name, as_dict(base.pod_spec)
    containers = pod_spec["containers"] = pod_spec.get("containers") or []
    if primary not in (container["name"] for container in containers):
        containers.append({"name": primary})
    user_pod = {"metadata": {"labels": base.labels}, "spec": pod_spec}
    placed = apply_placement(user_pod, planned.placement_in(user_pod, is_launch=True), primary)

    # flytekit needs model objects for the pod and its containers. Below them, every client accepts camelCase dicts.
    images = {container.name: container.image for container in base.pod_spec.containers or []}
    models = [
        _model(
            GpuContainer if fields["name"] == primary else V1Container, {**fields, "image": images.get(fields["name"])}
        )
        for fields in placed["spec"]["containers"]
    ]
    pod = _model(V1PodSpec, {**placed["spec"], "containers": models})
    return dataclasses.replace(base, pod_spec=pod, labels=placed["metadata"]["labels"])


def _model(kind: Any, fields: Mapping[str, Any]) -> Any:
    names = {camel: snake for snake, camel in kind.attribute_map.items()}
    return kind(**{names[key]: value for key, value in fields.items()})
