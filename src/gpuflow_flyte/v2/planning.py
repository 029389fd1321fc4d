"""Plans a task from its spec and its Flyte settings, and plans it again for each override."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import flyte

from gpuflow import ConflictError, GpuflowError, GpuSpec, Site
from gpuflow.adapter import (
    Accelerator,
    Environment,
    GpuRequest,
    SpecLike,
    TaskPlan,
    Workload,
    conflict,
    count_conflict,
    in_flyte_task,
    parse_quantity,
    plan_task,
)

from .images import image_for, workload_of

_VENDORS = {"GPU": "nvidia", "AMD_GPU": "amd"}  # keyed by the SDK's device class
_IMAGE_FIELDS = ("torch", "cuda", "python", "packages", "requirements", "image")


class Planned(NamedTuple):
    task: TaskPlan
    built: Environment  # what the task's image contains, which an override cannot change
    is_overridden: bool = False


def plan_with_image(
    name: str,
    gpu: SpecLike | None,
    site: Site | str | None,
    image: Any,
    resources: Any,
    template: Any,
    *,
    runs_flyte: bool,
) -> tuple[Planned, Any]:
    try:
        workload = _with_resources(workload_of(image), resources)
        if pod_spec := getattr(template, "pod_spec", None):
            workload = workload.with_pod(_containers_of(pod_spec), template.primary_container_name)
        task = plan_task(name, gpu, site, workload)
        _require_agreement(task, resources)
        task.issue_plan_warnings()
        image = image if task.error else image_for(task, image, runs_flyte=runs_flyte)
    except GpuflowError as error:
        if not in_flyte_task():
            raise
        task = TaskPlan.unplanned(name, error)
    return Planned(task, task.plan.environment), image


def _containers_of(pod_spec: Any) -> dict[str, Any]:
    """The fields of a V1PodSpec that determine its GPUs, as camelCase dicts."""

    def plain(container: Any) -> dict[str, Any]:
        resources = container.resources.to_dict() if hasattr(container.resources, "to_dict") else container.resources
        return {
            "name": container.name,
            "resources": resources,
            "restartPolicy": getattr(container, "restart_policy", None),
        }

    return {
        "containers": [*map(plain, pod_spec.containers or ())],
        "initContainers": [*map(plain, pod_spec.init_containers or ())],
    }


def _device_of(resources: flyte.Resources | None) -> flyte.Device | None:
    return resources.get_device() if resources and resources.gpu else None  # flyte 2.6 raises for a count of 0


def _with_resources(workload: Workload, resources: flyte.Resources | None) -> Workload:
    device = _device_of(resources)
    if device is None:
        is_zero = resources is not None and resources.gpu == 0
        return dataclasses.replace(workload, request=GpuRequest(0) if is_zero else None, accelerator=None)
    if device.device_class not in _VENDORS:
        raise ConflictError(
            f"`resources` asks for a {device.device_class} device, which is not a GPU that gpuflow can check. Use "
            "the SDK's classes instead of gpuflow's for this task."
        )
    vendor = _VENDORS[device.device_class]
    request = GpuRequest(device.quantity, None if vendor == "nvidia" else vendor)  # a bare count names no vendor
    accelerator = Accelerator(device.device, device.partition, vendor) if device.device else None
    return dataclasses.replace(workload, request=request, accelerator=accelerator)


def _require_agreement(task: TaskPlan, resources: flyte.Resources | None) -> None:
    """When there is a spec, `resources` may supply the GPU model, but its count and /dev/shm must match the spec."""
    if task.error or resources is None:
        return
    request, placement = task.workload.request, task.plan.placement
    if resources.gpu is not None and request and request.count != placement.gpu_count:
        raise count_conflict("the GPU in `resources`", f"gpu={resources.gpu!r}", placement.gpu_request)
    if resources.shm and placement.shm and parse_quantity(resources.shm) != parse_quantity(placement.shm):
        raise conflict("/dev/shm", resources.shm, placement.shm)


def changed_request(
    spec: GpuSpec, old: flyte.Resources | None, gpu: SpecLike | None, new: flyte.Resources | None
) -> tuple[SpecLike, flyte.Resources | None]:
    """The spec and the resources after an override or a clone that gives `gpu` and `new`.

    The SDK replaces `resources` as a whole, which would drop the GPU and /dev/shm.
    """
    changed: SpecLike = spec
    device = old.gpu if old else None
    if isinstance(gpu, (str, int)) and str(gpu).strip().isdigit():  # a count keeps the model
        changed, named = spec.replace(count=gpu), _device_of(old)
        device = dataclasses.replace(named, quantity=int(gpu)) if named and named.device and int(gpu) else None
    elif gpu is not None:
        changed, device = spec.replace(gpu) if isinstance(gpu, (str, int)) else gpu, None
    if new is not None and new.gpu is not None:
        device, named = new.gpu, _device_of(new)
        if gpu is None:
            count, device = (named.quantity, device) if named else (0, None)
            changed = spec.replace(count) if named and named.device else spec.replace(count=count)
    if new is not None and new.shm and gpu is None and isinstance(changed, GpuSpec):
        changed = changed.replace(shm=None)
    if old is None:
        return changed, new
    return changed, dataclasses.replace(new or old, gpu=device, shm=(new or old).shm or old.shm)


def overridden(planned: Planned, spec: SpecLike, resources: flyte.Resources | None) -> Planned:
    """Plan the task again for an override. The task keeps its image."""
    before, built = planned.task, planned.built
    workload = _with_resources(before.workload, resources)
    if workload.request is None and spec == before.spec:  # a key from the pod template stays
        workload = dataclasses.replace(workload, request=before.workload.request)
    task = before.changed(spec, workload)
    _require_agreement(task, resources)
    needed = task.plan.environment
    if task.spec.count != 0 and not task.error and _contents(needed) != _contents(built):
        task = _in_built_image(task, before, built)
    task.issue_plan_warnings(skipped_codes=["packages-changed"])
    return Planned(task, built, is_overridden=True)


def _in_built_image(task: TaskPlan, before: TaskPlan, built: Environment) -> TaskPlan:
    """Handle an override whose GPUs would get a different image. The image already built may work on them too."""
    spec, needed = task.spec, task.plan.environment
    has_same_image_fields = needed.arch == built.arch and all(
        getattr(spec, name) == getattr(before.spec, name) for name in _IMAGE_FIELDS
    )
    is_unpinned = not (built.torch or before.plan.expectation.torch)  # only the installer knows which torch it chose
    if has_same_image_fields and is_unpinned and (before.spec.count or not built.index_url):
        if not (needed.index_url == built.index_url or _torch_range_supports_gpus(task, built)):
            task.warn(
                "torch-may-not-run",
                f"The task's image was built for other GPUs, but the override's GPUs need {_described(needed)}. If the "
                "check stops the task, make a second environment with `clone_with(name, gpu=...)`.",
            )
        return task
    if built.torch and built.installs and (needed.torch or needed.index_url or not needed.installs):
        torch = built.torch if spec.torch in (None, "latest") else spec.torch
        task = before.changed(spec.replace(cuda=built.cuda, torch=torch), task.workload)
    if task.error or _contents(task.plan.environment) != _contents(built):
        raise ConflictError(
            f"an override cannot change the image, which has {_described(built)}, but this override needs "
            f"{_described(needed)}. Make a second environment with `clone_with(name, gpu=...)`."
        )
    return dataclasses.replace(task, spec=spec)


def _torch_range_supports_gpus(task: TaskPlan, built: Environment) -> bool:
    """Whether torch has a build for the task's GPUs with the CUDA version that the image's torch range targets."""
    if not (built.index_url and built.cuda and task.plan.expectation.vendor == "nvidia"):
        return False
    workload = dataclasses.replace(task.workload, pip=(), requirements=Workload.read_file(None))
    return not task.changed(task.spec.replace(torch="latest", cuda=built.cuda), workload).error


def _contents(environment: Environment) -> tuple[Any, ...]:
    return environment.image, environment.arch, environment.python, sorted(environment.requirements())


def _described(environment: Environment) -> str:
    parts = [environment.image, *environment.requirements()[:3], environment.arch]
    return ", ".join(filter(None, parts))
