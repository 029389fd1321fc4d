"""`GpuContainerTask`: runs the GPU check and then any command, in any image."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Sequence
from typing import Any

from flytekit import Cache, ContainerTask, ImageSpec, TaskMetadata
from flytekit.configuration import SerializationSettings
from flytekit.core.resources import construct_extended_resources
from flytekit.models.task import K8sPod

from gpuflow import ConflictError, PlanError, Site, SpecError
from gpuflow.adapter import SpecLike, plan_task

from . import delivery, pods
from .images import image_for
from .keywords import read_workload, reconcile, require_known, without_gpus
from .overrides import guard_overrides

# `ContainerTask` silently ignores these keywords, as it does misspelled ones. `GpuContainerTask` applies them.
_METADATA_KEYWORDS = ("retries", "timeout", "interruptible", "cache", "cache_version", "cache_serialize")
_EXTENDED_KEYWORDS = ("accelerator", "shared_memory")
_KEYWORDS = {
    *inspect.signature(ContainerTask.__init__).parameters,
    *_METADATA_KEYWORDS,
    *_EXTENDED_KEYWORDS,
    "environment",
    "docs",
} - {"self", "kwargs"}
_INLINE_CHECKS_WARNING_AT = 10
_inline_tasks: set[str] = set()  # the names of the tasks serialized so far with an inline check


class GpuContainerTask(ContainerTask):
    """A `ContainerTask` that gets the GPUs of `gpu`, and checks them before `command` runs.

    The image needs `sh`, and the full check also needs Python 3.7 or later. The image needs gpuflow only with
    `check_from="image"`. Other keywords are passed to `ContainerTask`.
    """

    def __init__(
        self,
        name: str,
        image: str | ImageSpec | None = None,
        command: Sequence[str] | None = None,
        *,
        gpu: SpecLike | None = None,
        site: Site | str | None = None,
        check_from: str | None = None,
        **keywords: Any,
    ) -> None:
        require_known(keywords, _KEYWORDS, "GpuContainerTask")
        self.gpu_definition = {
            "name": name,
            "image": image,
            "command": command,
            "gpu": gpu,
            "site": site,
            "check_from": check_from,
            **keywords,
        }
        planned = self.gpu_planned = plan_task(f"task `{name}`", gpu, site, read_workload(keywords, image))
        plan, self._check_from = planned.plan, planned.check_source(check_from)
        if planned.error:
            image = image or "unplanned"  # it is never serialized
        else:
            keywords, image = reconcile(keywords, planned), image_for(planned, image)
        if image is None:
            raise SpecError(f"the container task `{name}` has no image. Set `image=` on the task or in its spec.")
        if isinstance(command, str) or (plan.has_check and not command):
            raise SpecError(
                f"the container task `{name}` needs `command=` as a list, because the check replaces the image's "
                'entrypoint and must know what to run next. To keep the entrypoint, put `check="off"` in the spec.'
            )
        self._extended = {keyword: keywords.pop(keyword, None) for keyword in _EXTENDED_KEYWORDS}
        metadata = _metadata(keywords)
        super().__init__(
            name,
            image,
            list(command or []),
            metadata=metadata,
            pod_template_name=keywords.pop("pod_template_name", None) or metadata.pod_template_name,
            **keywords,
        )
        guard_overrides()

    def gpu_variant(self, name: str, spec: SpecLike | None = None, **keywords: Any) -> GpuContainerTask:
        inherited = self.gpu_definition if spec is None else {**without_gpus(self.gpu_definition, spec), "gpu": spec}
        variant = GpuContainerTask(**{**inherited, "name": f"{self.name}.{name}", **keywords})
        variant.gpu_planned.has_user_count |= self.gpu_planned.has_user_count
        return variant

    def get_container(self, settings: SerializationSettings) -> Any:
        planned = self.gpu_planned
        if planned.error:
            raise PlanError(f"cannot plan `{self.name}`: {planned.error}")
        if not pods.previewing.get():
            delivery.require_gpuflow_in_sibling_tasks(self, settings, planned)
        return None if planned.needs_pod else super().get_container(settings)

    def get_k8s_pod(self, settings: SerializationSettings) -> K8sPod | None:
        if not self.gpu_planned.needs_pod:
            return super().get_k8s_pod(settings)
        pod = pods.gpu_pod(self, self.gpu_planned, settings, super().get_k8s_pod)
        if self._check_from == "inline" and self.gpu_planned.plan.has_check and not pods.previewing.get():
            self._count_inline_check()
        self.gpu_planned.add_check(pod.pod_spec, pods.primary_name(self), self._check_from)
        return pod

    def _count_inline_check(self) -> None:
        is_new = self.name not in _inline_tasks
        _inline_tasks.add(self.name)
        if is_new and len(_inline_tasks) == _INLINE_CHECKS_WARNING_AT:
            self.gpu_planned.warn(
                "inline-checks-too-large",
                f"{_INLINE_CHECKS_WARNING_AT} container tasks now have the check in their command, at about 95 KB "
                "each, but a workflow's tasks must fit in about 1.5 MB. "
                'Set `check_from="configmap"` or "image" on them.',
            )

    def get_config(self, settings: SerializationSettings) -> Any:
        if self.gpu_planned.needs_pod:
            return {"primary_container_name": pods.primary_name(self)}
        return super().get_config(settings)

    def get_extended_resources(self, settings: SerializationSettings) -> Any:
        return construct_extended_resources(**self._extended)

    def execute(self, **inputs: Any) -> Any:
        if self.gpu_planned.plan.placement.gpu_count:
            message = "In a local run, the container gets no GPU and no check, and flytekit ignores its exit code."
            self.gpu_planned.warn("local-run", message)
        return super().execute(**inputs)


def _metadata(keywords: dict[str, Any]) -> TaskMetadata:
    """Pop the metadata keywords into a new `TaskMetadata`, because flytekit mutates the object that it is given."""
    metadata, defaults = keywords.pop("metadata", None) or TaskMetadata(), TaskMetadata()
    given = {name: keywords.pop(name) for name in _METADATA_KEYWORDS if name in keywords}
    if isinstance(cache := given.get("cache"), Cache):
        if cache.version is None:
            raise SpecError("a container task has no function for a cache policy to read. Use `Cache(version=...)`.")
        given |= {
            "cache": True,
            "cache_version": cache.version,
            "cache_serialize": cache.serialize,
            "cache_ignore_input_vars": cache.get_ignored_inputs(),
        }
    for name, value in given.items():
        if getattr(metadata, name) not in (getattr(defaults, name), value):
            raise ConflictError(
                f"`{name}` is {value!r} as a keyword and {getattr(metadata, name)!r} in `metadata=`. Keep one."
            )
    return dataclasses.replace(metadata, **given)
