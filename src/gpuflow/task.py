"""An orchestrator's task and its plan. All adapters share these steps between planning and the serialized pod."""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import astuple, dataclass, field, replace
from typing import Any

from .catalog import models_named
from .catalog.platforms import CHECK_SOURCES, QUEUE_LABEL
from .check.expectation import VARIABLE, Expectation
from .errors import ConflictError, GpuflowError, GpuflowWarning, PlanError, one_of
from .plan import Plan, Workload, make_plan
from .plan.accelerators import Accelerator
from .plan.notes import PlanWarning, not_ignored
from .plan.placement import Placement
from .schedulers.kubernetes.launch_warnings import launch_warnings
from .schedulers.kubernetes.pod import ALTERNATE_SHM_PATH, SHM_PATH, add_default_shm, apply_placement
from .schedulers.kubernetes.user_selection import defer_to_model_selector, defer_to_node_pool, has_user_node_selection
from .site import Site
from .site.inputs import CallSite, call_site, current_inputs, in_flyte_task
from .site.loader import load_site, site_at_import
from .spec import GpuSpec, SpecLike, as_spec, expand_alias


@dataclass
class TaskPlan:
    name: str  # for messages, such as "task `train`"
    spec: GpuSpec
    site: Site
    workload: Workload
    plan: Plan
    # Why the spec cannot be met. The plan then places and installs nothing, so it is only good for a local run. The
    # adapter raises this when the task is submitted, so that the module can still be imported and tested.
    error: GpuflowError | None = None
    origin: CallSite = field(default_factory=CallSite)
    held_warnings: list[str] | None = None  # if it is a list, warnings are collected there and not issued
    # Whether the user set a GPU count outside the spec, on this task or on the one that it is a variant of.
    # A DRA claim then does not replace the request.
    has_user_count: bool = False
    _warned: set[str] = field(default_factory=set)

    def __getstate__(self) -> dict[str, Any]:
        # Flyte 2 derives a deployment's version from a pickle of its tasks.
        return {**vars(self), "origin": CallSite(), "_warned": set()}

    @classmethod
    def unplanned(cls, name: str, error: GpuflowError) -> TaskPlan:
        """A placeholder for a container that cannot plan. The task can still run, as its pod has the expectation."""
        return replace(_plan(name, GpuSpec(0), Site(), Workload()), error=error)

    def changed(self, spec: SpecLike, workload: Workload) -> TaskPlan:
        """The same task, planned for different GPUs. Warnings that were already issued are not repeated."""
        other = _plan(self.name, as_spec(spec, self.site), self.site, workload)
        has_user_count = self.has_user_count or workload.requests_gpus
        return replace(other, origin=call_site(), has_user_count=has_user_count, _warned=set(self._warned))

    def renamed(self, name: str) -> TaskPlan:
        return replace(self, name=name, origin=call_site(), _warned=set(self._warned))

    def warn(self, code: str, text: str) -> None:
        self._issue([PlanWarning(code, text)])

    def issue_plan_warnings(self, skipped_codes: Collection[str] = ()) -> None:
        self._issue(self.plan.warnings, skipped_codes)

    def warn_about_process_count(self, config: Any) -> None:
        """Warn if a distributed task's process count differs from its GPU count. Some jobs do that on purpose."""
        count = self.plan.placement.gpu_count
        for name in ("slots", "nproc_per_node"):
            if count and isinstance(processes := getattr(config, name, None), int) and processes != count:
                outcome = (
                    "some GPUs may stay idle" if processes < count else "ranks would share a GPU, which NCCL refuses"
                )
                self.warn(
                    "process-count",
                    f"`{name}={processes}` differs from the GPU count, so {outcome}. Set `{name}={count}`.",
                )

    def _issue(self, texts: Iterable[str], skipped_codes: Collection[str] = ()) -> None:
        for text in not_ignored(texts, (*self.site.ignore, *skipped_codes)):
            if self.held_warnings is not None:
                self.held_warnings.append(text)
                continue
            is_new = text not in self._warned
            self._warned.add(text)
            # Every pod imports the user's modules, and so defines all of their tasks again.
            if is_new and not (self.origin.is_in_import and in_flyte_task()):
                warning = GpuflowWarning(f"{self.name}: {text}")
                warning.code = getattr(text, "code", None)
                warnings.warn_explicit(warning, GpuflowWarning, self.origin.path, self.origin.line, self.origin.module)

    def variables(
        self, user_variables: Mapping[str, Any] | None, *, in_pod: bool = True, image: str | None = None
    ) -> dict[str, Any]:
        """The user's variables, repaired where they would hide the driver."""
        merged = self.plan.merge_env(user_variables or {}, in_pod=in_pod, image=image)
        self._issue(merged.warnings)
        return merged.variables

    @property
    def needs_pod(self) -> bool:
        """False for a CPU task with no placement settings, which stays a plain container."""
        return any(astuple(self.plan.placement))

    @property
    def expectation_variable(self) -> dict[str, str]:
        return {VARIABLE: self.plan.expectation.to_json()}

    @property
    def wants_report(self) -> bool:
        """Whether there is a check. The pod's variable counts too, as a pod may have planned without the site file."""
        return self.plan.has_check or VARIABLE in os.environ

    @property
    def installs_for_spec(self) -> bool:
        """Whether the spec itself has something to install, apart from any changes to the user's packages."""
        spec = self.spec
        return bool(spec.packages or spec.conda or spec.requirements or (spec.torch and not spec.image))

    def accepts(self, accelerator: Accelerator) -> bool:
        """Whether the task, as planned, can run on this accelerator without failing its check."""
        current, site = self.workload.accelerator, self.site
        if accelerator == current:
            return True
        spec = expand_alias(self.spec, site)
        allowed = {gpu for name in spec.models for gpu in models_named(name, site.models)} or set(
            current.models(site) if current else ()
        )
        offered = set(accelerator.models(site))
        if (allowed and not (offered and offered <= allowed)) or (
            accelerator.partition and not self.plan.expectation.partial
        ):
            return False
        try:
            other = _plan(self.name, spec, site, replace(self.workload, accelerator=accelerator))
        except ConflictError:
            return False
        return not other.error and other.plan.environment == self.plan.environment

    def accelerator_for_pod(self, pod_spec: Mapping[str, Any]) -> Mapping[str, str]:
        """The plan's accelerator, unless the user's selectors choose its nodes. A MIG slice always needs it."""
        fields = self.plan.placement.accelerator
        return {} if has_user_node_selection(pod_spec) and "partition_size" not in fields else fields

    def needed_in_task(self, *, plans_in_task: bool, has_vendored_copy: bool = False) -> str | None:
        """A file or variable without which the task could not import the user's module, or would plan differently."""
        inputs = current_inputs()
        is_shipped = has_vendored_copy and not inputs.needed_files
        return None if is_shipped else inputs.needed_in_task(self.site, plans_in_task)

    def placement_in(self, pod: Mapping[str, Any], *, is_launch: bool, template_name: str = "") -> Placement:
        """The placement, adjusted for the user's selectors and labels in `pod`, and with the task's variables.

        It has no accelerator, because the adapter sends the result of `accelerator_for_pod` separately.
        """
        placement = self._defer_to_user_selectors(self.plan, pod["spec"])
        if len(placement.node_terms) > 1 and QUEUE_LABEL in ((pod.get("metadata") or {}).get("labels") or ()):
            queued = make_plan(expand_alias(self.spec, self.site), self.site, replace(self.workload, has_queue=True))
            placement = self._defer_to_user_selectors(queued, pod["spec"])
        if is_launch and not in_flyte_task():
            self._issue(
                launch_warnings(
                    self.plan.placement,
                    placement,
                    pod["spec"],
                    self.site,
                    is_flyte=self.workload.selects_by == "flyte",
                    has_user_count=self.has_user_count,
                    template_name=template_name,
                )
            )
        return replace(placement, accelerator={}, env={**self.plan.task_env(), **current_inputs().task_env})

    def _defer_to_user_selectors(self, plan: Plan, pod_spec: Mapping[str, Any]) -> Placement:
        return defer_to_node_pool(defer_to_model_selector(plan.placement, pod_spec), pod_spec, self.site)

    def place(
        self,
        pod: Mapping[str, Any],
        primary: str,
        placement: Placement,
        *,
        adds_shm: bool,
        may_inherit_shm: bool = False,
    ) -> dict[str, Any]:
        """`apply_placement`, for a pod as the orchestrator has serialized it.

        `adds_shm` is false if the user has chosen another source of /dev/shm. `may_inherit_shm` is true if the
        backend may add a mount that gpuflow cannot see, as Flyte does from its default PodTemplate.
        """
        pod = copy.deepcopy(pod)
        container = _container(pod, primary)
        for quantities in (container.get("resources") or {}).values():
            if isinstance(quantities, dict):
                quantities.pop("gpu", None)  # Flyte's backend would add it as NVIDIA's key, on top of the planned key
        if self.has_user_count and placement.resources:
            # The adapter has removed the user's count. Restore it, so that a DRA claim is not taken to replace it.
            resources = container["resources"] = container.get("resources") or {}
            counts = {key: str(count) for key, count in placement.resources.items()}
            resources["limits"] = {**counts, **(resources.get("limits") or {})}
        # GPUFLOW_* variables that the user set on the container override the ones from the submitting shell.
        user_set = {entry["name"] for entry in container.get("env") or [] if entry["name"].startswith("GPUFLOW_")}
        env = {name: value for name, value in placement.env.items() if name not in user_set}
        placed = apply_placement(pod, replace(placement, env=env), primary)
        if adds_shm:
            path = ALTERNATE_SHM_PATH if may_inherit_shm else SHM_PATH
            add_default_shm(placed["spec"], _container(placed, primary), self.plan.placement.gpu_count, path)
        return placed

    def check_source(self, given: str | None) -> str:
        """Where the check that runs before a command gets its code: `given`, or else the site's setting."""
        return self.site.check_from if given is None else one_of("value for `check_from`", given, CHECK_SOURCES)

    def add_check(self, pod_spec: dict[str, Any], primary: str, check_from: str) -> None:
        from .schedulers.kubernetes.pod_check import add_check  # slow to import; only container tasks need it

        self._issue(add_check(pod_spec, primary, self.plan, check_from))


def plan_task(
    name: str,
    spec: SpecLike | None,
    site: Site | str | None,
    workload: Workload,
    *,
    origin: CallSite | None = None,
    defined_in: str | None = None,
) -> TaskPlan:
    """Plan a task. Without a spec, the workload's existing GPU request is used.

    The search for the site file starts at `defined_in`. A caller that omits it has to plan again whenever a task
    imports the user's module, so the site file must then be available in the task.
    """
    site = load_site(site, defined_in) if defined_in else site_at_import(site)
    task = _plan(name, as_spec(workload.gpu_count if spec is None else spec, site), site, workload)
    return replace(task, origin=origin or call_site(), has_user_count=workload.requests_gpus)


def _plan(name: str, spec: GpuSpec, site: Site, workload: Workload) -> TaskPlan:
    try:
        return TaskPlan(name, spec, site, workload, plan=make_plan(expand_alias(spec, site), site, workload))
    except PlanError as error:
        expectation = Expectation(count=spec.count, vendor=spec.vendor or "nvidia", mode=spec.check)
        local = replace(make_plan(GpuSpec(0), Site(), Workload()), expectation=expectation)
        return TaskPlan(name, spec, site, workload, plan=local, error=error)


def _container(pod: Mapping[str, Any], name: str) -> Any:
    return next(container for container in pod["spec"]["containers"] if container["name"] == name)
