"""Explaining a workload of any kind from the pods that it owns, or explaining why it has no pods."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from ....catalog.platforms import QUEUE_LABEL
from ....check.cause import plural
from ....errors import InputError
from ....explain.diagnosis import explain_text
from ...common.explanation import Explanation
from ..api.client import Cluster, RefusedError
from ..api.discovery import Kind, find_kind, kinds_in
from ..api.manifests import load_objects
from ..api.scheduling import Object
from ..fit.cluster_state import ClusterReader
from ..fit.workload import workloads_of
from .pod import add_pod, explain_pod, health_of, why_pending
from .queue import add_queue

_MAX_PODS = 5
# Intermediate owners of a workload's pods. The event for a failed pod creation is recorded on them.
_CONTROLLERS = (("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet"), ("batch/v1", "Job"))
_SUCCESS = ("Complete", "Completed", "Succeeded")
_FAILURE = ("Failed", "ReplicaFailure")


def explain_workload(cluster: Cluster, reference: str) -> Explanation:
    kind_name, _, name = reference.partition("/")
    if not kind_name or not name:
        raise InputError(f"`{reference}` does not name a workload. Write KIND/NAME, such as `job/train`.")
    kind = find_kind(cluster, kind_name)
    if kind == Kind("v1", "pods"):
        return explain_pod(cluster, name)
    try:
        workload = cluster.get(cluster.path(kind.resource, name, api=kind.api))
        pods = list(cluster.items(cluster.path("pods")))
    except RefusedError as error:
        raise InputError(
            f"cannot read {reference} or its pods in the namespace `{cluster.namespace}`: {error}. Check `--namespace`."
        ) from None
    owners = _with_descendants(cluster, workload, pods)
    pods = [pod for pod in pods if _is_owned(pod, owners)]
    if _conditions(workload, _SUCCESS):
        return Explanation(health="finished successfully")
    explanation, reader = Explanation(), ClusterReader(cluster)
    unhealthy = sorted(
        (pod for pod in pods if not health_of(pod)), key=lambda pod: pod["metadata"]["creationTimestamp"]
    )
    for pod in unhealthy[: -_MAX_PODS - 1 : -1]:
        add_pod(explanation, reader, cluster, pod)
    if unhealthy:
        examined = ", ".join(pod["metadata"]["name"] for pod in unhealthy[-_MAX_PODS:])
        explanation.add(
            notes=[f"Not healthy: {len(unhealthy)} of its {plural(len(pods), 'pod')}. Examined: {examined}."]
        )
    reasons = list(_workload_reasons(cluster, workload, owners, pods))
    explanation.add(explain_text("\n".join(reasons)), reasons=reasons)
    if not pods:
        _add_no_pods_causes(explanation, reader, cluster, workload)
    elif not unhealthy and not reasons:
        explanation.health = " or ".join(dict.fromkeys(map(health_of, pods))) + f", with {plural(len(pods), 'pod')}"
    return explanation


def _is_owned(item: Object, owners: dict[str, Object]) -> bool:
    return any(owner["uid"] in owners for owner in item["metadata"].get("ownerReferences", ()))


def _with_descendants(cluster: Cluster, workload: Object, pods: Sequence[Object]) -> dict[str, Object]:
    """The workload and all of its descendants that can own pods, by uid."""
    objects: list[Object] = []
    listed = {(workload["apiVersion"], workload["kind"]), ("v1", "Node")}
    while kinds := {*_CONTROLLERS, *_owner_kinds([*pods, *objects])} - listed:
        listed |= kinds
        for api, name in kinds:
            for kind in (kind for kind, names in kinds_in(cluster, api).items() if names[0] == name.lower()):
                objects += cluster.visible_items(cluster.path(kind.resource, api=api)) or ()
    owners = {workload["metadata"]["uid"]: workload}
    while children := [item for item in objects if item["metadata"]["uid"] not in owners and _is_owned(item, owners)]:
        owners |= {child["metadata"]["uid"]: child for child in children}
    return owners


def _owner_kinds(items: list[Object]) -> set[tuple[str, str]]:
    return {
        (owner["apiVersion"], owner["kind"]) for item in items for owner in item["metadata"].get("ownerReferences", ())
    }


def _conditions(item: Object, types: tuple[str, ...]) -> list[Object]:
    conditions = (item.get("status") or {}).get("conditions") or ()
    return [
        condition for condition in conditions if condition.get("type") in types and condition.get("status") == "True"
    ]


def _workload_reasons(
    cluster: Cluster, workload: Object, owners: dict[str, Object], pods: Sequence[Object]
) -> Iterator[str]:
    yield from (
        f"{condition.get('reason')}: {condition.get('message', '')}" for condition in _conditions(workload, _FAILURE)
    )
    spec = workload.get("spec") or {}
    wanted = min(spec.get("replicas", spec.get("parallelism", 1)), spec.get("completions") or float("inf"))
    if len(pods) < wanted:  # otherwise these events describe a problem that is already resolved
        events = cluster.visible_items(cluster.path("events"), fieldSelector="type=Warning") or ()
        owner_events = [event for event in events if event["involvedObject"].get("uid") in owners]
        owner_events.sort(key=lambda event: event.get("lastTimestamp") or "")
        yield from {
            event.get("reason"): f"{event.get('reason')}: {event.get('message', '')}" for event in owner_events
        }.values()


def _add_no_pods_causes(explanation: Explanation, reader: ClusterReader, cluster: Cluster, workload: Object) -> None:
    spec, queue = workload.get("spec") or {}, (workload["metadata"].get("labels") or {}).get(QUEUE_LABEL)
    is_suspended = spec.get("suspend") or (spec.get("runPolicy") or {}).get("suspend")
    if is_suspended and queue:
        add_queue(explanation, cluster, workload, queue)
    elif is_suspended or spec.get("replicas") == 0:
        explanation.add(reasons=["The workload is suspended." if is_suspended else "The workload is scaled to zero."])
    explanation.add(notes=["The workload has no pods now."])
    if not _conditions(workload, ("Failed",)):
        (owner,) = load_objects(json.dumps({**workload, "status": None}, ensure_ascii=False), "the workload")
        for parsed in workloads_of(owner, set(), "the workload"):
            explanation.add(why_pending(reader, parsed._replace(queue=None)))
