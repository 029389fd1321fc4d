"""Observing each flytekit task that asks for a GPU. flytekit has no hook for that, so this wraps a method."""

from __future__ import annotations

import functools
import glob
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from flytekit.core.base_task import PythonTask
from flytekit.core.context_manager import ExecutionState

_GPU_DOMAINS = ("nvidia.com/", "amd.com/", "gpu.intel.com/")
_ROLES = ("worker", "master", "chief")  # Kubeflow names each pod after its role
_observing = threading.Lock()  # a body may call another task as a function


def install() -> None:
    original = PythonTask.dispatch_execute

    @functools.wraps(original)
    def dispatch_execute(task: Any, ctx: Any, *args: Any, **kwargs: Any) -> Any:
        observation = _observation(task, ctx)
        if observation is None or not _observing.acquire(blocking=False):
            return original(task, ctx, *args, **kwargs)
        # Wrap `execute`, so that the report sees the body's original exception and is ready in time for the Deck.
        instance_execute = vars(task).get("execute")

        def restore() -> None:
            vars(task).pop("execute", None)
            if instance_execute:
                vars(task)["execute"] = instance_execute

        def execute(**inputs: Any) -> Any:
            restore()  # the body may pickle its task, or call it
            with observation:
                return task.execute(**inputs)

        task.execute = execute
        try:
            return original(task, ctx, *args, **kwargs)
        finally:
            restore()
            _observing.release()

    PythonTask.dispatch_execute = dispatch_execute


def _observation(task: Any, ctx: Any) -> AbstractContextManager[None] | None:
    try:
        # `map_task` wraps the user's task.
        user_task = getattr(task, "python_function_task", None) or getattr(task, "run_task", task)
        on_cluster = ctx.execution_state.mode == ExecutionState.Mode.TASK_EXECUTION
        keys = list(_gpu_keys(user_task)) or (["gpu"] if on_cluster and _was_given_a_gpu() else [])
        if not keys or hasattr(user_task, "gpu_definition"):  # `gpu_task` has its own check
            return None
        from gpuflow.observed_task import ObservedTask, expectation_for

        # The backend chooses the resource key for a plain `gpu`, so infer it from the devices. The pod cannot see an
        # override of the count, so any count is accepted.
        default_key = (
            "amd.com/gpu" if os.path.exists("/dev/kfd") and not os.path.exists("/dev/nvidiactl") else "nvidia.com/gpu"
        )
        expectation = expectation_for({default_key if key == "gpu" else key: 1 for key in keys})
        if expectation is None:
            return None
        return ObservedTask(
            user_task.name, expectation._replace(count=None), on_cluster=on_cluster, save=_to_deck(task)
        )
    except Exception as error:  # noqa: BLE001  # observing never fails a task
        print(f"gpuflow: this task is not observed: {error!r}", file=sys.stderr)
        return None


def _gpu_keys(task: Any) -> Iterator[str]:
    """The GPU resource keys that the task's definition requests, excluding sidecars and other roles."""
    roles = (role for role in _ROLES if f"-{role}-" in os.environ.get("HOSTNAME", ""))
    owners = (getattr(task, "resources", None), *(getattr(task.task_config, role, None) for role in roles))
    for resources in (getattr(owner, name, None) for owner in owners for name in ("requests", "limits")):
        if str(getattr(resources, "gpu", None) or 0) != "0":
            yield "gpu"
    template = getattr(task, "pod_template", None)
    for container in getattr(getattr(template, "pod_spec", None), "containers", None) or ():
        if template and container.name == template.primary_container_name and container.resources:
            quantities = {**(container.resources.requests or {}), **(container.resources.limits or {})}
            keys = (key for key, count in quantities.items() if str(count) != "0")
            yield from (key for key in keys if key == "gpu" or key.startswith(_GPU_DOMAINS))


def _was_given_a_gpu() -> bool:
    """Whether the pod got a GPU through an override or a named PodTemplate.

    NVIDIA_VISIBLE_DEVICES=all proves nothing, because CUDA images set it. CDI sets the variable to `void`.
    """
    devices = os.environ.get("NVIDIA_VISIBLE_DEVICES", "")
    if devices in ("", "void"):
        return bool(glob.glob("/dev/nvidia[0-9]*")) or os.path.exists("/dev/kfd")
    return devices not in ("all", "none")


def _to_deck(task: Any) -> Callable[[Any], None]:
    def save(report: Any) -> None:
        if task.enable_deck:  # otherwise the backend shows no link to the Deck
            from flytekit import Deck

            Deck("GPU check", report.to_html())

    return save
