"""Editing the pods that Metaflow makes.

`@kubernetes` has no runtime class and no affinity. So the three methods that make a pod are wrapped: for a
Job, for a JobSet, and for an Argo template. A wrapper edits only pods that carry gpuflow's annotation.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from typing import Any

from metaflow.exception import METAFLOW_EXIT_DISALLOW_RETRY

from gpuflow.adapter import Placement, TaskPlan

from .access import incompatibility, private

ANNOTATION = "gpuflow.dev/step"

_ARGO_POD_FIELDS = ("nodeSelector", "tolerations", "affinity", "volumes")
_placements: dict[str, tuple[TaskPlan, Placement]] = {}


def place_pods_of(step_name: str, task: TaskPlan, placement: Placement) -> None:
    _placements[step_name] = task, placement
    _wrap_once()


@functools.cache
def _wrap_once() -> None:
    _wrap("plugins.kubernetes.kubernetes_job", "KubernetesJob", "create_job_spec", _edit_job)
    _wrap("plugins.kubernetes.kubernetes_jobsets", "JobSetSpec", "dump", _edit_jobset_role)
    _wrap("plugins.argo.argo_workflows", "Template", "to_json", _edit_argo_template)
    _stop_retries_on_kubernetes()


def _wrap(module: str, owner: str, method: str, edit: Callable[[Any], None]) -> None:
    original = private(module, f"{owner}.{method}")

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        try:
            edit(result)
        except (KeyError, IndexError, AttributeError, TypeError) as error:
            raise incompatibility(f"{owner}.{method} returned an unexpected structure: {error!r}") from error
        return result

    setattr(private(module, owner), method, wrapper)


def _step_name(pod: dict[str, Any]) -> Any:
    return ((pod.get("metadata") or {}).get("annotations") or {}).get(ANNOTATION)


def _placed(pod: dict[str, Any]) -> dict[str, Any] | None:
    if (step_name := _step_name(pod)) is None:
        return None
    (task, placement), container = _placements[step_name], pod["spec"]["containers"][0]
    # The spec's variables are added again below, escaped so that the kubelet does not expand them.
    container["env"] = [entry for entry in container["env"] if entry["name"] not in placement.env]
    return task.place(pod, container["name"], placement, adds_shm=True)


def _edit_job(job_spec: Any) -> None:
    from kubernetes.client import ApiClient

    if placed := _placed(ApiClient().sanitize_for_serialization(job_spec.template)):
        job_spec.template = placed


def _edit_jobset_role(role: dict[str, Any]) -> None:
    job_spec = role["template"]["spec"]
    job_spec["template"] = _placed(job_spec["template"]) or job_spec["template"]


def _edit_argo_template(template: dict[str, Any]) -> None:
    if "container" not in template:
        return
    spec = {name: template[name] for name in _ARGO_POD_FIELDS if template.get(name)}
    # Metaflow requires `toleration_seconds` in snake case, but passes it on to Argo unchanged.
    spec["tolerations"] = [
        {key.replace("_s", "S"): value for key, value in toleration.items()}
        for toleration in spec.get("tolerations", [])
    ]
    container = {"name": "main", **template["container"]}
    placed = _placed({"metadata": template.get("metadata"), "spec": {**spec, "containers": [container]}})
    if placed is None:
        return
    spec = placed["spec"]
    template.update({name: spec[name] for name in _ARGO_POD_FIELDS if spec.get(name)})
    template.update(metadata=placed["metadata"], container=spec["containers"][0])
    if "runtimeClassName" in spec:
        patch = json.loads(template.get("podSpecPatch", "{}"))
        template["podSpecPatch"] = json.dumps({**patch, "runtimeClassName": spec["runtimeClassName"]})
    if "retryStrategy" in template:
        template["retryStrategy"]["expression"] = f'lastRetry.exitCode != "{METAFLOW_EXIT_DISALLOW_RETRY}"'
        if _placements[_step_name(template)][1].avoid_failed_nodes:
            template["retryStrategy"]["affinity"] = {"nodeAntiAffinity": {}}


def _stop_retries_on_kubernetes() -> None:
    """Metaflow honours its own "do not retry" exit code for local tasks only."""
    module = "plugins.kubernetes.kubernetes"
    original, failed, killed = (
        private(module, name) for name in ("Kubernetes.wait", "KubernetesException", "KubernetesKilledException")
    )

    @functools.wraps(original)
    def wait(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except failed as error:
            if f"(exit code {METAFLOW_EXIT_DISALLOW_RETRY})" in str(error):
                raise killed("The task failed in a way that a retry cannot fix. Its log is above.") from None
            raise

    private(module, "Kubernetes").wait = wait
