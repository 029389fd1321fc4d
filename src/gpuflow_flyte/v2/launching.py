"""Validates tasks at launch. A parent serializes its children inside its container, which is too late to fail."""

from __future__ import annotations

import dataclasses
from typing import Any

import flyte

from gpuflow import GpuflowError, PlanError
from gpuflow.adapter import Installer, in_flyte_task, require_current_copy

from . import internals, pods
from .images import workload_of

_HOW_TO_FIX = "List `gpuflow @ URL` among its packages, or launch from a file with the default `copy_style`."


def finish(template: Any, task: Any, context: Any, is_launch: bool) -> None:
    """Called for each task that the SDK serializes. Applies the placement, and at launch validates related tasks."""
    if hasattr(task, "planned"):
        pods.place(template, task, context)
    if not is_launch or in_flyte_task():
        return
    tasks = _with_dependencies(task)
    planned = [related for related in tasks if hasattr(related, "planned")]
    if not planned:
        return
    internals.require_wrappers()
    require_current_copy()
    for child in planned:
        _require_serializable(child, context)
    if not (context.code_bundle and context.code_bundle.tgz):
        _require_gpuflow_without_bundle(tasks, planned, is_pickled=bool(context.code_bundle))


def _with_dependencies(task: Any) -> list[Any]:
    environments = [task.parent_env()] if task.parent_env and task.parent_env() else []
    for environment in environments:
        environments += [
            dependency
            for dependency in environment.depends_on
            if all(dependency is not known for known in environments)
        ]
    return [task, *(related for environment in environments for related in getattr(environment, "tasks", {}).values())]


def _require_serializable(task: Any, context: Any) -> None:
    try:
        internals.serialize(task, dataclasses.replace(context, image_cache=None))
    except GpuflowError:
        raise
    except Exception:  # noqa: BLE001  # the SDK raises these errors itself if the task is ever called
        return


def _require_gpuflow_without_bundle(tasks: list[Any], planned: list[Any], is_pickled: bool) -> None:
    # `with_code_bundle` copies a vendored gpuflow and its snapshot into the image.
    if require_current_copy() and not is_pickled:
        return
    origin = "a notebook" if is_pickled else '`copy_style="none"`'
    python_tasks = [task for task in tasks if hasattr(task, "func")]
    # A pickled task contains its plan, so no module is imported again.
    for task in planned if python_tasks and not is_pickled else ():
        if needed := task.planned.task.needed_in_task(plans_in_task=True):
            raise PlanError(
                f"with {origin}, the task needs {needed} at run time, which will not be in its container. "
                "Use another `copy_style`."
            )
    for task in python_tasks:
        if "gpuflow" in map(Installer.project_name, workload_of(task.image).pip):
            continue
        if _is_known_to_lack_gpuflow(task.image):
            raise PlanError(
                f"the image of `{task.name}` would lack gpuflow, and {origin} has no code bundle to ship it in. "
                f"{_HOW_TO_FIX}"
            )
        message = (
            f"`{task.name}` needs gpuflow in its image, but gpuflow cannot tell whether it is there. {_HOW_TO_FIX}"
        )
        getattr(task, "planned", planned[0].planned).task.warn("gpuflow-may-be-missing", message)


def _is_known_to_lack_gpuflow(image: flyte.Image) -> bool:
    """True for the SDK's default base image, if its layers only add package lists, variables and the user's code."""
    kinds = {type(layer).__name__ for layer in internals.layers_of(image)}
    is_stock = (image.base_image or "").partition(":")[0] == flyte.Image.from_debian_base().base_image.partition(":")[0]
    return is_stock and kinds <= {"PipPackages", "AptPackages", "Env", "WorkDir", "CodeBundleLayer"}
