"""Adds a plan and the GPU check to a Python task of any of the SDK's task classes."""

from __future__ import annotations

import dataclasses
import functools
from functools import partial
from typing import Any

from gpuflow import ConflictError
from gpuflow.adapter import SpecLike

from . import internals, planning
from .checking import run_checked

_TYPES_THAT_LOSE_THE_GPU = ("spark", "databricks")  # their backend copies neither resources nor the runtime class


class GpuTask:
    """A mixin for the task's class, which depends on the task's plug-in."""

    planned: planning.Planned
    plain_class: type

    async def execute(self, *args: Any, **kwargs: Any) -> Any:
        # Wrap `execute` and not the function, because `Elastic` runs the function in each worker.
        body = partial(super().execute, *args, **kwargs)  # type: ignore[misc]
        return await run_checked(body, self.planned.task.plan.expectation, self.report, self.name)  # type: ignore[attr-defined]

    def override(self, *, gpu: SpecLike | None = None, **keywords: Any) -> Any:
        plain = _copy_as(self.plain_class, self)
        is_reused = (keywords.get("reusable") or plain.reusable) not in (None, "off")
        if gpu is not None and is_reused:
            raise ConflictError('a reused container keeps its GPU. Pass `reusable="off"` along with `gpu=`.')
        changed = plain.override(**keywords)
        spec, changed.resources = planning.changed_request(
            self.planned.task.spec, plain.resources, gpu, keywords.get("resources")
        )
        planned = planning.overridden(self.planned, spec, changed.resources)
        changed.env_vars = planned.task.variables({**(plain.env_vars or {}), **(changed.env_vars or {})}) or None
        return with_plan(changed, planned)

    def container_args(self, serialize_context: Any) -> Any:
        internals.require_wrapped_serialization()
        return super().container_args(serialize_context)  # type: ignore[misc]

    def __reduce__(self) -> tuple[Any, ...]:
        # A class that is pickled by value gets a random id, and so would each deployment's version.
        return _blank, (self.plain_class,), self.__getstate__()  # type: ignore[attr-defined,unused-ignore]


def with_plan(task: Any, planned: planning.Planned) -> Any:
    if planned.task.needs_pod and task.task_type in _TYPES_THAT_LOSE_THE_GPU:
        raise ConflictError(
            f"`{task.name}` has the task type `{task.task_type}`, whose backend would drop the pod's GPU. Use "
            "`flyte.TaskEnvironment`, and request the GPU as that plug-in documents."
        )
    planned.task.warn_about_process_count(task.plugin_config)
    task = _copy_as(_gpu_class(task.__class__), task)
    task.planned = planned
    return task


def _copy_as(kind: type, task: Any) -> Any:
    other: Any = object.__new__(kind)
    vars(other).update(vars(task))
    return other


@functools.cache
def _gpu_class(plain: type) -> type:
    """The plan is a field, so that `dataclasses.replace` keeps it."""
    field = ("planned", planning.Planned, dataclasses.field(default=None, repr=False))
    return dataclasses.make_dataclass(
        f"Gpu{plain.__name__}", [field], bases=(GpuTask, plain), namespace={"plain_class": plain}, kw_only=True
    )


def _blank(plain: type) -> Any:
    return object.__new__(_gpu_class(plain))
