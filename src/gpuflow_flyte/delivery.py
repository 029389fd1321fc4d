"""Verifies that a task's container will be able to import the user's module, which imports gpuflow."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from flytekit import ImageSpec, PythonFunctionTask
from flytekit.configuration import SerializationSettings
from flytekit.core.context_manager import FlyteEntities
from flytekit.core.python_auto_container import PICKLE_FILE_PATH

from gpuflow import PlanError
from gpuflow.adapter import Installer, TaskPlan, in_flyte_task, require_current_copy, require_task_python

from .internals import require_archive_hooks

_STOCK_IMAGE = "cr.flyte.org/flyteorg/flytekit"
_OLDEST_FLYTEKIT_MINOR = 15  # earlier releases lack names that the adapter imports
_USE_AN_ARCHIVE = "register it from a file with `--copy auto`, which ships gpuflow with the code"
_HOW_TO_FIX = f"List `gpuflow @ URL` in the spec's `packages` or install it in the image, or {_USE_AN_ARCHIVE}."


def require_gpuflow_in_task(task: Any, settings: SerializationSettings, planned: TaskPlan) -> None:
    if in_flyte_task():  # a dynamic workflow, which was checked when it was registered
        return
    for module_task in (task, *_python_tasks_of(task.task_function.__module__)):
        _require_importable(module_task)
    fast = settings.fast_serialization_settings if settings.should_fast_serialize() else None
    is_notebook = bool(fast and (fast.distribution_location or "").endswith(PICKLE_FILE_PATH))
    root = None if is_notebook else require_current_copy()
    if root and settings.source_root and not root.is_relative_to(Path(settings.source_root).resolve()):
        raise PlanError(f"the copy of gpuflow in {root} is outside the source root {settings.source_root}. Delete it.")
    if fast and not is_notebook:
        if not root:
            require_archive_hooks()
        return
    # Without an archive, flytekit copies the source root into the image, including any vendored gpuflow and its
    # snapshot. A notebook's task is pickled with its plan, so no module is imported again.
    needed = planned.needed_in_task(plans_in_task=_has_dynamic_workflow(), has_vendored_copy=bool(root))
    if needed and not is_notebook:
        raise PlanError(
            f"`{task.name}` needs {needed} at run time, which will not be in its container: {_USE_AN_ARCHIVE}, or run "
            "`gpuflow vendor` in the source root."
        )
    if not root:
        _require_gpuflow_in_image(task, settings, planned, "a notebook" if is_notebook else "this registration mode")


def _require_importable(task: Any) -> None:
    if not isinstance(image := task.container_image, ImageSpec):
        return
    require_task_python(image.python_version, task.name)
    for line in image.packages or []:
        pin = re.fullmatch(r"flytekit(?:\[.*\])?==1\.(\d+)\b.*", line.replace(" ", ""))
        if pin and int(pin[1]) < _OLDEST_FLYTEKIT_MINOR:
            raise PlanError(
                f"the image of `{task.name}` pins `{line}`, so the task could not import gpuflow. Use flytekit 1.16."
            )


def _require_gpuflow_in_image(task: Any, settings: SerializationSettings, planned: TaskPlan, origin: str) -> None:
    image = task.container_image
    if isinstance(image, ImageSpec):
        if "gpuflow" in map(Installer.project_name, image.packages or []):
            return
        lacks_gpuflow = not (image.requirements or image.commands or image.copy)
    else:
        default = settings.image_config.default_image
        lacks_gpuflow = (image or (default.full if default else "")).partition(":")[0] == _STOCK_IMAGE
    if lacks_gpuflow:
        raise PlanError(
            f"the image of `{task.name}` would lack gpuflow, and {origin} has no code archive to ship it in. "
            f"{_HOW_TO_FIX} `gpuflow vendor` also works, except for a notebook."
        )
    message = f"`{task.name}` needs gpuflow in its image, but gpuflow cannot tell whether it is there. {_HOW_TO_FIX}"
    planned.warn("gpuflow-may-be-missing", message)


def require_gpuflow_in_sibling_tasks(container_task: Any, settings: SerializationSettings, planned: TaskPlan) -> None:
    """A container task does not need gpuflow, but the Python tasks in its module do, because the module imports it."""
    for task in _python_tasks_of(container_task.instantiated_in):
        require_gpuflow_in_task(task, settings, planned)


def _python_tasks_of(module: str) -> list[Any]:
    tasks = [entity for entity in FlyteEntities.entities if isinstance(entity, PythonFunctionTask)]
    return [task for task in tasks if task.task_function.__module__ == module]


def _has_dynamic_workflow() -> bool:
    dynamic = PythonFunctionTask.ExecutionBehavior.DYNAMIC
    return any(getattr(entity, "execution_mode", None) == dynamic for entity in FlyteEntities.entities)
