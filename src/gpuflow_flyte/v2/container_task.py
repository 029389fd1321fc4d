"""`GpuContainerTask`: runs the GPU check and then any command, in any image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flyte
import flyte.extras

from gpuflow import Site, SpecError
from gpuflow.adapter import SpecLike

from . import internals, planning


class GpuContainerTask(flyte.extras.ContainerTask):
    """A `flyte.extras.ContainerTask` that gets the GPUs of `gpu`, and checks them before `command` runs.

    The check replaces the image's entrypoint. The image needs `sh`, and the full check also needs Python 3.7 or
    later. Other keywords are passed to `ContainerTask`.
    """

    def __init__(
        self,
        name: str,
        image: str | flyte.Image | None = None,
        command: Sequence[str] | None = None,
        *,
        gpu: SpecLike | None = None,
        site: Site | str | None = None,
        check_from: str | None = None,
        **keywords: Any,
    ) -> None:
        planned, image = planning.plan_with_image(
            f"task `{name}`",
            gpu=gpu,
            site=site,
            image=image,
            resources=keywords.get("resources"),
            template=keywords.get("pod_template"),
            runs_flyte=False,
        )
        if image is None and not planned.task.error:
            raise SpecError(f"the container task `{name}` has no image. Set `image=` on the task or in its spec.")
        if isinstance(command, str) or (planned.task.plan.has_check and not command):
            raise SpecError(
                f"the container task `{name}` needs `command=` as a list, because the check replaces the image's "
                'entrypoint and must know what to run next. To keep the entrypoint, put `check="off"` in the spec.'
            )
        self.check_from = planned.task.check_source(check_from)
        self._define(planned, {"name": name, "image": image or "unplanned", "command": list(command or []), **keywords})

    def _define(self, planned: planning.Planned, keywords: dict[str, Any]) -> None:
        self.planned, self._keywords = planned, keywords
        super().__init__(**{**keywords, "env_vars": planned.task.variables(keywords.get("env_vars")) or None})

    def override(self, *, gpu: SpecLike | None = None, **keywords: Any) -> GpuContainerTask:
        """The same task with another GPU or other settings. `ContainerTask` has no working `override`."""
        if fixed := keywords.keys() & {"name", "image", "inputs", "outputs"}:
            raise SpecError(f"`{fixed.pop()}` cannot be overridden. Make a second `GpuContainerTask`.")
        spec, resources = planning.changed_request(
            self.planned.task.spec, self.resources, gpu, keywords.get("resources")
        )
        env_vars = {**(self.env_vars or {}), **(keywords.get("env_vars") or {})}
        changed = object.__new__(type(self))
        changed.check_from = self.check_from
        changed._define(
            planning.overridden(self.planned, spec, resources),
            {**self._keywords, **keywords, "resources": resources, "env_vars": env_vars},
        )
        changed.parent_env, changed.parent_env_name = self.parent_env, self.parent_env_name
        return changed

    def container_args(self, serialize_context: Any) -> Any:
        internals.require_wrapped_serialization()
        return super().container_args(serialize_context)

    async def execute(self, **inputs: Any) -> Any:
        if self.planned.task.plan.placement.gpu_count:
            self.planned.task.warn("local-run", "In a local run, the container gets no GPU and no check.")
        return await super().execute(**inputs)
