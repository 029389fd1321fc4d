"""Applies the placement to the step's `@kubernetes` or `@batch`."""

from __future__ import annotations

import dataclasses
import math
import sys
from typing import Any

from gpuflow import PlanError
from gpuflow.adapter import GpuRequest, TaskPlan, apply_placement, conflict, count_conflict, parse_quantity

from . import internals

NAMES = ("kubernetes", "batch")
_NATIVE_VENDORS = ("nvidia", "amd")  # the only vendors that `gpu=` can request


def find(decorators: list[Any]) -> Any | None:
    return next((decorator for decorator in decorators if decorator.name in NAMES), None)


def user_request(decorators: list[Any]) -> GpuRequest | None:
    """The GPU request in `@resources`, `@kubernetes` or `@batch`. As in Metaflow, `@resources` wins."""
    remote = find(decorators)
    sources = [*(decorator for decorator in decorators if decorator.name == "resources"), *filter(None, [remote])]
    for decorator in sources:
        decorator.external_init()  # resolves Config expressions
    attributes = remote.attributes if remote else {}
    if extended := GpuRequest.of_container({"resources": {"limits": attributes.get("extended_resources")}}):
        return extended
    # "nvidia" is Metaflow's default, so it does not count as a choice. The deployment's vendor is read directly,
    # because Argo attaches `@kubernetes` only after the step is planned.
    vendor_name = (attributes.get("gpu_vendor") or internals.default_gpu_vendor()).lower()
    vendor = None if vendor_name == "nvidia" or (remote and remote.name == "batch") else vendor_name
    counts = [_explicit_value(decorator, "gpu") for decorator in sources]
    count = next((count for count in map(parse_quantity, counts) if count is not None), None)
    return GpuRequest(None if count is None else int(count), vendor)


def apply(decorators: list[Any], task: TaskPlan, step_name: str) -> None:
    """Edit the decorators in place. Replacing one would lose a `--with`."""
    plan, remote = task.plan, find(decorators)
    count = plan.placement.gpu_count
    shm_mib = math.ceil((parse_quantity(plan.placement.shm) or 0) / 2**20)
    resources = [decorator for decorator in decorators if decorator.name == "resources"]
    for decorator in filter(None, (remote, *resources)):
        decorator.external_init()  # fills in the deployment's defaults, and resolves Config expressions
        _require_no_conflict(decorator, "gpu", count)
        if shm_mib:
            _require_no_conflict(decorator, "shared_memory", shm_mib)
        if decorator is not remote and count:
            # @resources overwrites @kubernetes, and would request a whole GPU in addition to a MIG slice.
            decorator.attributes["gpu"] = None
    if remote is None:
        return
    if plan.environment.image:
        _set_image(remote, plan.environment.image)
    if shm_mib:
        remote.attributes["shared_memory"] = shm_mib
    if plan.environment.arch == "aarch64":
        remote.target_platform = "linux-aarch64"  # @pypi and @conda resolve packages for this platform
    if count and remote.name == "batch":
        _apply_to_batch(remote, task)
    elif count:
        _apply_to_kubernetes(remote, task, step_name)


def _default_attributes(decorator: Any, **attributes: Any) -> dict[str, Any]:
    """The attributes that a new decorator of this kind gets in this deployment."""
    fresh = type(decorator)(attributes=attributes)
    fresh.external_init()
    return dict(fresh.attributes)


def _explicit_value(decorator: Any, name: str) -> Any:
    """The attribute's value, or None if it has its default."""
    given = decorator.attributes.get(name)
    is_unset = given in (None, _default_attributes(decorator).get(name)) or (
        decorator.name == "batch" and not parse_quantity(given)
    )
    return None if is_unset else given


def _require_no_conflict(decorator: Any, name: str, planned: int) -> None:
    if (given := _explicit_value(decorator, name)) is not None and parse_quantity(given) != planned:
        raise (count_conflict if name == "gpu" else conflict)(
            f"`{name}`", f"@{decorator.name}({name}={given})", planned
        )


def _set_image(remote: Any, image: str) -> None:
    given = remote.attributes["image"]
    if given == _default_attributes(remote)["image"]:
        remote.attributes["image"] = _default_attributes(remote, image=image)["image"]  # with the deployment's registry
    elif given != image and not given.endswith(f"/{image}"):
        raise conflict("the image", f"@{remote.name}(image={given})", image)


def _apply_to_batch(batch: Any, task: TaskPlan) -> None:
    plan = task.plan
    key, count = plan.placement.gpu_key, plan.placement.gpu_count
    expected = plan.expectation
    if plan.placement.native_vendor != "nvidia" or expected.partial:
        raise PlanError(
            f"AWS Batch offers only whole NVIDIA GPUs, not `{key}` or a slice of it. Run this step on Kubernetes."
        )
    batch.attributes["gpu"] = str(count)
    if expected.models or expected.min_memory_gb or expected.min_capability or plan.placement.preferred_terms:
        task.warn(
            "gpu-not-selected",
            "On AWS Batch the queue decides the GPU model. The check stops the step if it gets the wrong model.",
        )


def _apply_to_kubernetes(kubernetes: Any, task: TaskPlan, step_name: str) -> None:
    attributes, planned = kubernetes.attributes, task.plan.placement
    if {"airflow", "create"} <= set(sys.argv):
        raise PlanError("Metaflow's Airflow compiler would drop some GPU settings. Deploy to Argo Workflows instead.")
    # Build a pod from the user's attributes, so that conflicts are reported now and not when the step is launched.
    container = {"name": "step", "resources": {"limits": attributes.get("extended_resources")}}
    pod = {
        "metadata": {"labels": attributes["labels"]},
        "spec": {"containers": [container], "nodeSelector": attributes["node_selector"]},
    }
    placed = apply_placement(pod, planned, "step")
    # Other resource keys come from the placement, because Argo would mangle them in `extended_resources`.
    is_native = planned.native_vendor in _NATIVE_VENDORS
    attributes["gpu"] = planned.gpu_count if is_native else None
    attributes["gpu_vendor"] = planned.native_vendor if is_native else attributes["gpu_vendor"]
    if planned.queue:  # these labels go on the Job or JobSet too, where Kueue reads them
        attributes["labels"] = placed["metadata"]["labels"]
    attributes["annotations"] = {**attributes["annotations"], internals.ANNOTATION: step_name}
    # A selector that the deployment gives to every step is not this step's choice of nodes.
    common = (_default_attributes(kubernetes)["node_selector"] or {}).items()
    selector = dict((attributes["node_selector"] or {}).items() - common)
    placement = task.placement_in({**pod, "spec": {"nodeSelector": selector}}, is_launch=True)
    internals.place_pods_of(step_name, task, dataclasses.replace(placement, shm=None, env=planned.env))
