"""Adding the placement and the check to each GPU container of a user's pod."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ....catalog.platforms import PRESETS, QUEUE_LABEL
from ....errors import ConflictError, InputError
from ....formats.yaml_reader import Map, copy_of
from ....plan import GpuRequest, Plan
from ....plan.notes import not_ignored
from ....plan.placement import Placement
from ...common.job import caveats
from ..api import claims
from ..api.manifests import Pod, table
from ..api.pod_shape import validate_pod_fields
from ..api.scheduling import required_terms
from ..pod import add_queue, apply_placement
from ..user_selection import defer_to_model_selector
from . import checks, kinds
from .earlier import EarlierRun, holder_path, value_at
from .specs import Planner, container_request, is_gpu_container

_POD_FIELDS = ("runtimeClassName", "nodeSelector", "affinity", "tolerations", "volumes", "initContainers")


@dataclass
class PodPatcher:
    """Patches pods in place."""

    planner: Planner
    definitions: claims.Definitions
    assumes_shell: bool
    has_sole_container: bool  # the input's only container gets the request, though it asks for no GPU
    warnings: list[str] = field(default_factory=list)
    checked: int = 0

    def targets(self, pod: Pod) -> list[Map]:
        pod_claims = claims.claims_of(pod.spec, self.definitions)
        return [
            container
            for container in pod.containers
            if is_gpu_container(container, pod_claims) or (self.has_sole_container and not _is_init(pod, container))
        ]

    def patch(self, pod: Pod, source: checks.CheckSource, where: str, earlier_run: EarlierRun) -> None:
        if not (targets := self.targets(pod)):
            return
        holder = value_at(pod.owner, holder_path(pod))
        spec = {
            name: copy.deepcopy(parent[name]) for parent in (holder, pod.spec) for name in _POD_FIELDS if name in parent
        }
        validate_pod_fields({**spec, "containers": targets}, where)
        if not isinstance(user_labels := pod.metadata.get("labels") or {}, dict):
            raise InputError(f"{where}: `metadata.labels` is {user_labels!r:.60}. It should be a mapping.")
        before = copy.deepcopy(spec)
        working_copy = {"metadata": {"labels": dict(user_labels)}, "spec": spec}
        for container in targets:
            is_init = _is_init(pod, container)
            plan = self._place(pod, working_copy, container)
            if plan.has_check and checks.variable(container, "GPUFLOW_CHECK") != "off":
                has_shell = self.assumes_shell or any(container is checked for checked in earlier_run.checked)
                method = checks.choose_method(pod.owner, container, is_init, self.planner.site, has_shell)
                self._warn(checks.warnings(container, plan, method), where)
                if not method.obstacle:
                    checks.add_check(pod.owner, spec, container, plan, method, source)
                    self.checked += 1
            if is_init:
                spec["initContainers"] = [
                    container if init.get("name") == container.get("name") else init for init in spec["initContainers"]
                ]
        may_have_old_placement = earlier_run.checked and earlier_run.site is None
        if may_have_old_placement and (others := ", ".join(dict.fromkeys(_other_placement(before, plan.placement)))):
            self.warnings.append(
                f"{where}: this pod already has a check, but no record of the placement added with it, so it keeps "
                f"{others}. Remove anything that was meant for another site."
            )
        self._store(pod, holder, {name: value for name, value in spec.items() if before.get(name) != value}, where)
        self._label(pod, working_copy["metadata"]["labels"], plan.placement.queue, where)

    def _warn(self, warnings: Iterable[str | None], where: str = "") -> None:
        kept = not_ignored(filter(None, warnings), self.planner.site.ignore)
        self.warnings += [f"{where}: {text}" if where else text for text in kept]

    def _place(self, pod: Pod, working_copy: dict[str, Any], container: Map) -> Plan:
        request: GpuRequest | None = container_request(container, claims.claims_of(pod.spec, self.definitions))
        has_queue = QUEUE_LABEL in (
            *table(_queued_object(pod), "metadata", "labels"),
            *working_copy["metadata"]["labels"],
        )
        # If the pod already picks a GPU model, take the warnings from a plan without gpuflow's unused selection.
        plan = self.planner.plan(request, selects_model=not request or request.key is not None)
        if defer_to_model_selector(plan.placement, working_copy["spec"]) is not plan.placement:
            self._warn(self.planner.plan(request, selects_model=False).warnings)
        else:
            plan = (
                self.planner.plan(request, has_queue=True) if has_queue and len(plan.placement.node_terms) > 1 else plan
            )
            self._warn(plan.warnings)
        self._warn(caveats(plan))
        placement = replace(plan.placement, queue=None)
        if kinds.is_knative(pod.owner) or "tolerations" in pod.varying:
            site = self.planner.site
            explicit = [
                toleration
                for toleration in site.tolerations
                if toleration not in PRESETS[site.preset].get("tolerations", ())
            ]
            placement = replace(placement, tolerations=explicit)
        # Keep the container's request as written, unless it has no limit.
        keeps_resources = request and (
            request.key is None or request.key in (container["resources"].get("limits") or ())
        )
        fields = {key: value for key, value in container.items() if not (keeps_resources and key == "resources")}
        single_container_pod = {
            **working_copy,
            "spec": {**working_copy["spec"], "containers": [{**fields, "name": "main"}]},
        }
        placed = apply_placement(single_container_pod, placement, "main")
        (edited,) = placed["spec"].pop("containers")
        container.update(
            {key: edited[key] for key in edited if key != "name" and not (keeps_resources and key == "resources")}
        )
        working_copy["spec"].update(placed["spec"])
        working_copy["metadata"] = placed["metadata"]
        return plan

    def _store(self, pod: Pod, holder: Map, changed: dict[str, Any], where: str) -> None:
        if varying := [name for name in pod.varying if name in changed]:
            raise ConflictError(
                f"the steps that call this template give it different `{varying[0]}`, and Argo would replace those "
                f"values with the one that the site needs. Set `{varying[0]}` on the template itself."
            )
        if flags := kinds.needed_flags(pod.owner, changed):
            self.warnings.append(
                f"{where}: Knative accepts this pod only if you enable {' and '.join(flags)} in its `config-features`."
            )
        if _is_argo(pod):
            if self.planner.site.avoid_failed_nodes:
                _avoid_failed_nodes(pod, holder)
            name, user_patch = changed.pop("runtimeClassName", None), pod.spec.get("podSpecPatch")
            if name and not user_patch:
                changed["podSpecPatch"] = json.dumps({"runtimeClassName": name})
            elif name and "runtimeClassName" not in str(user_patch):
                self.warnings.append(f"{where}: add `runtimeClassName: {name}` to this template's `podSpecPatch`.")
        holder.update(changed)

    def _label(self, pod: Pod, labels: dict[str, Any], queue: str | None, where: str) -> None:
        if labels != (pod.metadata.get("labels") or {}):
            if _is_argo(pod) or pod.path[-1:] == ("spec",):
                template = value_at(pod.owner, holder_path(pod) if _is_argo(pod) else pod.path[:-1])
                template["metadata"] = copy_of({**(template.get("metadata") or {}), "labels": labels})
            else:
                self.warnings.append(
                    f"{where}: this pod has no `metadata` section, so the site's labels are not added."
                )
        if queue and pod.owner.get("kind") != "DaemonSet":
            add_queue(_queued_object(pod), queue)


def _queued_object(pod: Pod) -> Map:
    """The object that Kueue suspends, which must carry the queue label."""
    if _is_argo(pod):
        template: Map = value_at(pod.owner, holder_path(pod))
        return template
    return (table(pod.owner, "spec", "jobTemplate") if pod.owner.get("kind") == "CronJob" else None) or pod.owner


def _is_argo(pod: Pod) -> bool:
    return "containers" not in pod.spec or pod.path[-1:] == ("containerSet",)


def _is_init(pod: Pod, container: Map) -> bool:
    listed = pod.spec.get("initContainers")
    return isinstance(listed, list) and any(container is init for init in listed)


def _other_placement(spec: dict[str, Any], placement: Placement) -> Iterator[str]:
    if spec.get("runtimeClassName") not in (None, placement.runtime_class):
        yield f"the runtime class `{spec['runtimeClassName']}`"
    keys = [*(spec.get("nodeSelector") or ())]
    keys += [expression["key"] for term in required_terms(spec) for expression in term.get("matchExpressions") or ()]
    planned = {*placement.node_selector, *(expression["key"] for term in placement.node_terms for expression in term)}
    yield from (f"its selection by `{key}`" for key in keys if key not in planned)


def _avoid_failed_nodes(pod: Pod, template: Map) -> None:
    """An inherited retry strategy is copied into the template, so that steps without a GPU are unaffected."""
    workflow = table(pod.owner, "spec", "workflowSpec") or table(pod.owner, "spec")
    explicit, defaults = (table(parent, "retryStrategy") for parent in (template, table(workflow, "templateDefaults")))
    inherited = defaults or table(workflow, "retryStrategy")
    if (explicit or inherited) and "affinity" not in (explicit or inherited):
        template["retryStrategy"] = {**copy.deepcopy(explicit or inherited), "affinity": {"nodeAntiAffinity": {}}}
