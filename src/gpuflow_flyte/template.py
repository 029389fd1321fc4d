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
from gpuflow.adapter import SpecLike, apply_placement, plan_task

from .keywords import as_dict, read_workload, reconcile

_SIDES = ("limits", "requests")


class GpuContainer(V1Container):
    """A container that keeps its GPUs when flytekit replaces its resources with those of the task."""

    _gpus: tuple[tuple[str, str], ...] = ()  # the planned resources

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "resources" and value is not None and self._gpus:
            value = _model(V1ResourceRequirements, self._with_gpus(value))
        super().__setattr__(name, value)

    def _with_gpus(self, replacement: Any) -> dict[str, Any]:
        old, new = ApiClient().sanitize_for_serialization([self.resources or {}, replacement])
        if any("gpu" in (new.get(side) or ()) for side in _SIDES):
            return dict(new)  # the task's GPU count overrides the template's, even if it is 0
        if old.get("claims") and not any(key in (old.get("limits") or ()) for key, _ in self._gpus):
            return {**new, "claims": old["claims"]}
        return {**new, **{side: {**(new.get(side) or {}), **dict(self._gpus)} for side in _SIDES}}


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
    models = []
    for fields in placed["spec"]["containers"]:
        is_primary = fields["name"] == primary
        model = _model(GpuContainer if is_primary else V1Container, {**fields, "image": images.get(fields["name"])})
        if is_primary:
            model._gpus = tuple((key, str(count)) for key, count in planned.plan.placement.resources.items())
        models.append(model)
    pod = _model(V1PodSpec, {**placed["spec"], "containers": models})
    return dataclasses.replace(base, pod_spec=pod, labels=placed["metadata"]["labels"])


def _model(kind: Any, fields: Mapping[str, Any]) -> Any:
    names = {camel: snake for snake, camel in kind.attribute_map.items()}
    return kind(**{names[key]: value for key, value in fields.items()})
