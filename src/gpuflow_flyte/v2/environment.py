"""`GpuEnvironment`: a `TaskEnvironment` whose tasks get a spec's GPUs."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import flyte

from gpuflow import ConflictError, Site, SpecError
from gpuflow.adapter import SpecLike, call_site

from . import internals, planning
from .tasks import with_plan


@dataclass(kw_only=True, repr=False)
class GpuEnvironment(flyte.TaskEnvironment):
    """A `flyte.TaskEnvironment` whose tasks get the GPUs of `gpu`, and check them before their bodies run.

    Without `gpu`, the tasks get the GPUs in `resources`, or else one GPU. After construction, `gpu` is a `GpuSpec`.
    A task's `override` also accepts `gpu=`.
    """

    gpu: Any = None
    site: Site | str | None = None

    def __new__(cls, *_: Any, **keywords: Any) -> GpuEnvironment:  # `Self` needs Python 3.11
        is_clustered = any(kind.__name__ == "ClusteredTaskEnvironment" for kind in cls.__mro__)
        if is_clustered or keywords.keys() & {"replicas", "nproc_per_node"}:
            raise ConflictError(
                "`GpuEnvironment` cannot replace a `ClusteredTaskEnvironment`, which starts each process "
                "through its own launcher. Keep that class, or use a `GpuEnvironment` with "
                "`plugin_config=Elastic(...)` from flyteplugins-pytorch."
            )
        return super().__new__(cls)  # type: ignore[no-any-return]

    def __post_init__(self) -> None:
        self._own_image = self.image  # type: ignore[has-type]
        self.planned, self.image = planning.plan_with_image(
            f"environment `{self.name}`",
            gpu=self.gpu,
            site=self.site,
            image=self._own_image,
            resources=self.resources,
            template=self.pod_template,
            runs_flyte=True,
        )
        self.gpu = self.planned.task.spec
        self.env_vars = self.planned.task.variables(self.env_vars) or None  # type: ignore[has-type]
        super().__post_init__()
        if path := call_site().file:
            internals.set_declaring_file(self, os.path.abspath(path))

    if not TYPE_CHECKING:  # so that type checkers keep the SDK's overloads

        def task(self, _func: Callable[..., Any] | None = None, **keywords: Any) -> Any:
            """Like `TaskEnvironment.task`, but `report` is on by default, because the check adds a tab to it."""
            keywords.setdefault("report", self.planned.task.wants_report)

            def decorate(function: Callable[..., Any]) -> Any:
                task = flyte.TaskEnvironment.task(self, function, **keywords)
                task = with_plan(task, self.planned._replace(task=self.planned.task.renamed(f"task `{task.name}`")))
                self.tasks[task.name] = task
                return task

            return decorate(_func) if _func else decorate

    def clone_with(
        self, name: str, *args: Any, gpu: SpecLike | None = None, site: Site | str | None = None, **keywords: Any
    ) -> GpuEnvironment:
        """Like `TaskEnvironment.clone_with`, but plans the image again.

        If `gpu` is a request or a count, the rest of the spec is kept.
        """
        keywords |= dict(zip(("image", "resources"), args, strict=False))
        args = (None, None, *args[2:]) if len(args) > 2 else ()
        image, base = keywords.pop("image", None), copy.copy(self)
        base.image, base.site = image or self._own_image, site or self.planned.task.site
        base.gpu, base.resources = planning.changed_request(
            self.planned.task.spec, self.resources, gpu, keywords.pop("resources", None)
        )
        return flyte.TaskEnvironment.clone_with(base, name, *args, **keywords)  # type: ignore[no-any-return]

    @classmethod
    def from_task(cls, name: str, *tasks: Any, **keywords: Any) -> Any:
        """Create an environment for `GpuContainerTask`s. Each task keeps its spec."""
        if plain := [task.name for task in tasks if not hasattr(task, "planned")]:
            raise SpecError(f"`{plain[0]}` would get no GPU from an environment. Make it a `GpuContainerTask`.")
        return flyte.TaskEnvironment.from_task(name, *tasks, **keywords)
