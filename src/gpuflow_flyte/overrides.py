"""Keeps a task's plan consistent with a workflow node's overrides.

A task cannot see the nodes that use it, so this module wraps flytekit's `Node.with_overrides`. Only nodes of GPU tasks
are affected. If an override changes what the check should expect, the node gets a variant of the task. An override
that would drop the GPU is rejected.
"""

from __future__ import annotations

import copy
import functools
import hashlib
import inspect
from collections.abc import Mapping
from typing import Any

from flytekit import ContainerTask, FlyteContextManager
from flytekit.core.array_node_map_task import ArrayNodeMapTask
from flytekit.core.class_based_resolver import ClassStorageTaskResolver
from flytekit.core.node import Node

from gpuflow import ConflictError, GpuSpec
from gpuflow.adapter import TaskPlan, in_flyte_task

from .distributed import has_launcher
from .keywords import accelerator_of, gpu_count, without_gpu

_RESOURCE_KEYWORDS = ("requests", "limits", "resources")
_HOW_TO_FIX = "Make a second task with `gpu_variant(task, name, ...)` instead."


@functools.cache
def guard_overrides() -> None:
    original = Node.with_overrides
    signature = inspect.signature(original)

    @functools.wraps(original)
    def with_overrides(node: Node, *args: Any, **kwargs: Any) -> Any:
        task = node.flyte_entity
        task = getattr(task, "python_function_task", None) or getattr(task, "run_task", None) or task  # under map_task
        planned = getattr(task, "gpu_planned", None)
        if not isinstance(planned, TaskPlan) or planned.error:
            return original(node, *args, **kwargs)
        given = signature.bind(node, *args, **kwargs).arguments
        if not (planned.plan.placement.gpu_count or any(gpu_count(given.get(name)) for name in _RESOURCE_KEYWORDS)):
            return original(node, *args, **kwargs)
        try:
            _apply_overrides(node, task, {name: value for name, value in given.items() if value is not None})
        except ConflictError as error:
            raise ConflictError(
                f"`{task.name}`.with_overrides: {str(error).partition(' Keep one.')[0]} {_HOW_TO_FIX}"
            ) from None
        earlier = node._extended_resources
        result = original(node, *args, **kwargs)
        if earlier is not None:  # flytekit forgets an earlier override's accelerator and shared memory
            earlier.MergeFrom(node._extended_resources or type(earlier)())
            node._extended_resources = earlier
        return result

    Node.with_overrides = with_overrides
    ArrayNodeMapTask.name = property(_mapped_task_name)


def _apply_overrides(node: Node, task: Any, overrides: Mapping[str, Any]) -> None:
    _require_safe(overrides, task)
    spec, keywords = _changes(overrides, task)
    if spec != task.gpu_planned.spec or keywords:
        variant = _variant(task, spec, keywords)
        node._flyte_entity = variant if node.flyte_entity is task else _mapped(node.flyte_entity, variant)
        task = variant
    if not task.gpu_planned.error:
        for name in (name for name in _RESOURCE_KEYWORDS if name in overrides):
            without_gpu(overrides[name], task.gpu_planned.plan, f"`{name}=`")


def _mapped(mapped: Any, variant: Any) -> Any:
    """The same `map_task`, over the variant."""
    if not isinstance(mapped, ArrayNodeMapTask):
        raise ConflictError("gpuflow cannot replan this kind of mapped task.")
    other = copy.copy(mapped)
    other._run_task = variant
    return other


def _mapped_task_name(mapped: Any) -> str:
    """Append the variant's name. flytekit names a mapped task after its function, so two variants would collide."""
    variant_name = getattr(getattr(mapped._run_task, "gpu_definition", None), "variant_name", "")
    return f"{mapped._name}.{variant_name}" if variant_name else str(mapped._name)


def _require_safe(overrides: Mapping[str, Any], task: Any) -> None:
    planned: TaskPlan = task.gpu_planned
    placement = planned.plan.placement
    for name in (name for name in _RESOURCE_KEYWORDS if gpu_count(overrides.get(name)) is not None):
        if has_launcher(task.task_config):
            raise ConflictError(f"the GPU in `{name}=` would go to the MPI launcher too.")
    problems = {
        "pod_template": "would replace the pod that holds the GPU, the runtime class and the check's expectation",
        "task_config": "would drop the workers' GPUs" if has_launcher(overrides.get("task_config")) else "",
        "container_image": "would drop the planned packages" if planned.installs_for_spec else "",
        "shared_memory": "would mount /dev/shm a second time" if placement.shm else "",
        "accelerator": "" if _allows_flyte_gpu_key(planned) else f"would be ignored for `{placement.gpu_key}`",
    }
    for name, problem in problems.items():
        if problem and name in overrides:
            raise ConflictError(f"`{name}=` {problem}.")


def _allows_flyte_gpu_key(planned: TaskPlan) -> bool:
    return planned.plan.placement.native_vendor == "nvidia" or not planned.plan.placement.gpu_count


def _changes(overrides: Mapping[str, Any], task: Any) -> tuple[GpuSpec, dict[str, Any]]:
    """The spec and the keywords of the task as the node runs it. Omits keywords that do not affect the plan."""
    planned: TaskPlan = task.gpu_planned
    spec, placement, expected = planned.spec, planned.plan.placement, planned.plan.expectation
    keywords: dict[str, Any] = {}
    accelerator = accelerator_of(overrides.get("accelerator"))
    if accelerator and not (placement.gpu_count and planned.accepts(accelerator)):
        spec, keywords["accelerator"] = spec.replace(placement.gpu_count), overrides["accelerator"]
    counts = [count for name in _RESOURCE_KEYWORDS if (count := gpu_count(overrides.get(name))) is not None]
    if counts and counts[-1] != placement.gpu_count and _allows_flyte_gpu_key(planned):
        spec = spec.replace(count=counts[-1])
        keywords |= {} if counts[-1] else {"accelerator": None}
    describes_image = expected.torch or expected.packages or expected.framework != spec.framework or spec.image
    if "container_image" in overrides and describes_image:
        spec = spec.replace(image=None, torch=None, cuda=None) if spec.image else spec
        keywords["image" if isinstance(task, ContainerTask) else "container_image"] = overrides["container_image"]
    if "shared_memory" in overrides and max([placement.gpu_count, *counts]) > 1:  # the pod has a /dev/shm already
        keywords["shared_memory"] = overrides["shared_memory"]
    return spec, keywords


def _variant(task: Any, spec: GpuSpec, keywords: dict[str, Any]) -> Any:
    """Create one variant for each distinct override, with a name that is the same in every process."""
    described = {**keywords, "accelerator": str(accelerator_of(keywords.get("accelerator")))}
    digest = hashlib.sha256(repr((task.name, spec, sorted(described.items()))).encode()).hexdigest()[:8]
    variants = vars(task).setdefault("_gpu_overridden", {})
    if digest not in variants:
        context = FlyteContextManager.current_context().new_builder()
        # flytekit would treat a task created while a workflow compiles as if it were defined inside that workflow.
        if not isinstance(getattr(task, "task_resolver", None), ClassStorageTaskResolver):
            context = context.with_compilation_state(None)
        with FlyteContextManager.with_context(context):
            variants[digest] = task.gpu_variant(f"override-{digest}", spec, **keywords)
        if in_flyte_task() and not keywords.keys() & {"image", "container_image"}:  # no other image has been built
            attribute = "_image" if isinstance(task, ContainerTask) else "_container_image"
            setattr(variants[digest], attribute, getattr(task, attribute))
    return variants[digest]
