"""`gpu_task`: like flytekit's `task`, but it also requests a GPU and checks that the GPU works."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, ParamSpec, TypeVar, cast

import flytekit
from flytekit.configuration import SerializationSettings
from flytekit.models.task import K8sPod

from gpuflow import ConflictError, GpuflowError, PlanError, Site, SiteError, SpecError
from gpuflow.adapter import SpecLike, TaskPlan, in_flyte_task, plan_task
from gpuflow.check import Expectation

from . import delivery, distributed, pods
from .checking import add_check
from .container_task import GpuContainerTask
from .images import image_for
from .keywords import read_workload, reconcile, require_known, without_gpus
from .overrides import guard_overrides
from .variants import in_container_keywords, variant_resolver

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .task_keywords import TaskKeywords

P = ParamSpec("P")
Result = TypeVar("Result")
Task = TypeVar("Task")

_KEYWORDS = {
    *inspect.signature(flytekit.task).parameters,
    "cache_version",
    "cache_serialize",
    "cache_ignore_input_vars",
} - {"_task_function", "kwargs"}
# Task types whose backend uses the task's whole pod. The AWS Batch and Slurm backends need a plain container, and the
# Spark backend copies neither the resources nor the runtime class.
_POD_TASK_TYPES = ("python-task", "sidecar", "pytorch", "tensorflow", "mpi", "ray")


class _Definition(NamedTuple):
    function: Callable[..., Any]
    spec: SpecLike | None
    site: Site | str | None
    keywords: dict[str, Any]
    variant_name: str = ""

    def in_container(self, variant_keywords: dict[str, Any]) -> Any:
        """The task as its container runs it. It needs no plan, because the pod carries the expectation."""
        keywords = {**in_container_keywords(self.keywords), **variant_keywords}
        return _task(self.function, keywords, Expectation(count=0), with_deck="GPUFLOW_EXPECT" in os.environ)


def gpu_task(
    spec: SpecLike | None = None, *, site: Site | str | None = None, **keywords: Unpack[TaskKeywords]
) -> Callable[[Callable[P, Result]], Callable[P, Result]]:
    """Make a Flyte task that gets the spec's GPUs, and checks them before its body runs.

    Without a spec, the task gets the GPUs that its other keywords ask for, or else one GPU. Other keywords are
    passed to `flytekit.task`.
    """
    if callable(spec):
        raise SpecError('`@gpu_task` needs parentheses: `@gpu_task(1)` or `@gpu_task("A100:2")`.')
    require_known(keywords, _KEYWORDS, "gpu_task")

    def decorate(function: Callable[P, Result]) -> Callable[P, Result]:
        if isinstance(function, flytekit.PythonFunctionTask):
            raise SpecError(f"`@gpu_task` replaces `@task` on `{function.name}`. Remove `@task`.")
        return cast("Callable[P, Result]", _define(_Definition(function, spec, site, dict(keywords))))

    return decorate


def _define(definition: _Definition) -> Any:
    function, spec, site, keywords, variant_name = definition
    defined_in = getattr(inspect.unwrap(function), "__globals__", {}).get("__file__") or "."
    name = f"task `{'.'.join(filter(None, (function.__name__, variant_name)))}`"
    try:
        replicas = distributed.worker_resources(keywords.get("task_config"))
        workload = read_workload(keywords, keywords.get("container_image"), replicas)
        planned = plan_task(name, spec, site, workload, defined_in=defined_in)
        task = (_unplanned_task if planned.error else _planned_task)(function, planned, keywords)
    except GpuflowError as error:
        if not in_flyte_task():
            raise
        planned = TaskPlan.unplanned(name, error)
        task = _unplanned_task(function, planned, keywords)
    task.gpu_definition, task.gpu_planned = definition, planned
    return task


def _planned_task(function: Callable[..., Any], planned: TaskPlan, given: dict[str, Any]) -> Any:
    plan, keywords = planned.plan, reconcile(given, planned)
    keywords["container_image"] = image_for(planned, keywords.get("container_image"))
    if (
        isinstance(user_image := given.get("container_image"), flytekit.ImageSpec)
        and user_image != keywords["container_image"]
    ):
        # The user's `image.is_container()` compares this variable with the id of their original `ImageSpec`.
        keywords["environment"] = {"_F_IMG_ID": user_image.id, **(keywords.get("environment") or {})}
    on_workers_only = plan.placement.gpu_count > 0 and distributed.has_launcher(keywords.get("task_config"))
    keywords |= distributed.reconcile(keywords, planned)
    # Wrap the task even if it has no check, because a variant that has one runs this same task in its container.
    task = _task(function, keywords, plan.expectation, with_deck=plan.has_check)
    has_pod = planned.needs_pod
    if has_pod and task.task_type not in _POD_TASK_TYPES:
        raise ConflictError(
            f"`{task.name}` has the task type `{task.task_type}`, whose backend may drop the pod's GPU. "
            f"`gpu_task` supports {', '.join(_POD_TASK_TYPES)}. Use flytekit's `@task`, and request the GPU as that "
            "plug-in documents."
        )
    task.gpu_variant = functools.partial(gpu_variant, task)
    guard_overrides()
    get_base_pod, get_base_config, get_base_container = task.get_k8s_pod, task.get_config, task.get_container

    def get_k8s_pod(settings: SerializationSettings) -> K8sPod:
        return pods.gpu_pod(task, planned, settings, get_base_pod, on_workers_only)

    def get_container(settings: SerializationSettings) -> Any:
        if not pods.previewing.get():  # flytekit calls this first, so it fails before an image is built
            delivery.require_gpuflow_in_task(task, settings, planned)
        return None if has_pod else get_base_container(settings)

    # Patch the instance instead of subclassing, because the plug-in for `task_config` decides the class, and because
    # `map_task` runs a subclass in a slower execution mode.
    task.get_container = get_container
    if has_pod:
        task.get_k8s_pod = get_k8s_pod
        task.get_config = lambda settings: {
            **(get_base_config(settings) or {}),
            "primary_container_name": pods.primary_name(task),
        }
    return task


def _task(function: Callable[..., Any], keywords: dict[str, Any], expectation: Expectation, with_deck: bool) -> Any:
    if with_deck and keywords.get("enable_deck") is None and keywords.get("disable_deck") is None:
        keywords = {"deck_fields": (), **keywords, "enable_deck": True}  # the report's Deck, and no others
    task = flytekit.task(**keywords)(function)
    add_check(task, expectation)
    return task


def _unplanned_task(function: Callable[..., Any], planned: TaskPlan, keywords: dict[str, Any]) -> Any:
    """A task that can run, but raises the planning error when it is serialized."""

    def refuse(_: SerializationSettings) -> NoReturn:
        kind = PlanError if isinstance(planned.error, PlanError) else SiteError
        raise kind(f"cannot plan `{task.name}`: {planned.error}")

    task = _task(function, keywords, planned.plan.expectation, with_deck=planned.wants_report)
    task.get_container = refuse
    return task


def gpu_variant(task: Task, name: str, spec: SpecLike | None = None, **keywords: Any) -> Task:
    """A second task with the same body, and another spec or other keywords, such as `pod_template=`.

    It does what `with_overrides` cannot do safely. Call it at the top level of a module, or inside a dynamic
    workflow. The new task is registered as `<task>.<name>`.
    """
    if isinstance(task, GpuContainerTask):
        return cast("Task", task.gpu_variant(name, spec, **keywords))
    definition = getattr(task, "gpu_definition", None)
    if definition is None:
        raise SpecError(f"{task!r} is not a task from `gpu_task` or `GpuContainerTask`.")
    site = keywords.pop("site", definition.site)
    require_known(keywords, _KEYWORDS, "gpu_variant")
    variant_keywords = {**getattr(task, "gpu_own_keywords", {}), **in_container_keywords(keywords)}
    keywords = {**(definition.keywords if spec is None else without_gpus(definition.keywords, spec)), **keywords}
    if variant_keywords and not keywords.get("task_resolver"):
        keywords["task_resolver"] = variant_resolver
    variant = _define(_Definition(definition.function, definition.spec if spec is None else spec, site, keywords, name))
    variant.gpu_own_keywords = variant_keywords
    variant.gpu_planned.has_user_count |= task.gpu_planned.has_user_count  # type: ignore[attr-defined]
    # Without an expectation in the pod, the container would use the original task's.
    if not ((planned := variant.gpu_planned).error or planned.plan.has_check):
        variant._environment = {**(variant.environment or {}), **planned.expectation_variable}
    variant._name = f"{variant.name}.{name}"
    return cast("Task", variant)
