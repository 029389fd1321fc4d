"""What the cluster knows about one pod: its status, its events, its termination messages and its logs."""

from __future__ import annotations

import io
from collections.abc import Iterator

from ....catalog.platforms import QUEUE_LABEL
from ....catalog.resource_keys import is_gpu_key
from ....check.cause import NODE
from ....check.text import avoid_node_advice
from ....errors import ClusterError, InputError
from ....explain.causes.cluster import CLUSTER_NOT_SEEN
from ....explain.causes.manifest import GPU_REQUEST_DROPPED
from ....explain.diagnosis import RankedCause, diagnose
from ...common.explanation import Explanation
from ..api.client import Cluster, RefusedError
from ..api.kueue import ADMISSION_GATE
from ..api.scheduling import Object, pod_requests
from ..fit.cluster_state import ClusterReader
from ..fit.verdict import judge
from ..fit.workload import Role, Workload
from .queue import add_queue

_LOG_LINES = 20_000  # counted from the end of the log
_CONSEQUENCES_OF_NO_REQUEST = ("gpu-not-requested", "no-gpu-found")
_TRANSIENT_STATES = (None, "ContainerCreating", "PodInitializing", "CrashLoopBackOff")
_REDUNDANT_EVENTS = ("FailedScheduling", "BackOff", "Failed")  # these repeat the pod's status


def explain_pod(cluster: Cluster, name: str) -> Explanation:
    try:
        pod = cluster.get(cluster.path("pods", name))
    except RefusedError as error:
        raise InputError(
            f"cannot read the pod in the namespace `{cluster.namespace}`: {error}. Check `--namespace`."
        ) from None
    explanation = Explanation(health=health_of(pod))
    add_pod(explanation, ClusterReader(cluster), cluster, pod)
    return explanation


def health_of(pod: Object) -> str:
    status = pod["status"]
    if status.get("phase") == "Succeeded":
        return "finished successfully"
    is_ready = any(
        condition["type"] == "Ready" and condition["status"] == "True" for condition in status.get("conditions", ())
    )
    return "running and ready" if status.get("phase") == "Running" and is_ready else ""


def add_pod(explanation: Explanation, reader: ClusterReader, cluster: Cluster, pod: Object) -> None:
    notes: list[str] = []
    node = pod["spec"].get("nodeName")
    if any(gate["name"] == ADMISSION_GATE for gate in pod["spec"].get("schedulingGates", ())):
        add_queue(explanation, cluster, pod, (pod["metadata"].get("labels") or {}).get(QUEUE_LABEL))
    pending_causes = [] if node else why_pending(reader, Workload("the pod", (Role("pod", pod),)))
    events = _events(cluster, pod, bool(node or pending_causes), notes)
    # The scheduler's message is less precise than checking the nodes, and is stale once the pod has a node.
    lines = [
        *_status_messages(pod, with_conditions=not pending_causes),
        *(event.get("message") or "" for event in events),
    ]
    text = "\n".join(lines).encode() + b"".join(_logs(cluster, pod, notes))
    has_request = any(count for key, count in pod_requests(pod["spec"]).items() if is_gpu_key(key))
    needs_gpu = bool(has_request or pod["spec"].get("resourceClaims")) and pod["status"].get("phase") != "Succeeded"
    ranked_causes = [
        *pending_causes,
        *diagnose(io.BytesIO(text), "kubernetes", numbered=False, needs_gpu=needs_gpu).causes,
    ]
    if not has_request and not pod["spec"].get("resourceClaims"):
        ranked_causes = [
            _without_request(cause) if cause.finding.code in _CONSEQUENCES_OF_NO_REQUEST else cause
            for cause in ranked_causes
        ]
        ranked_causes.sort(key=lambda cause: cause.finding.code not in _CONSEQUENCES_OF_NO_REQUEST)
    if node and not health_of(pod) and ranked_causes and not ranked_causes[0].how_to_confirm:
        notes += [avoid_node_advice(node)] if ranked_causes[0].finding.blame == NODE else []
    explanation.add(
        ranked_causes, notes, () if health_of(pod) else _reported_reasons(pod, events, bool(pending_causes))
    )


def _reported_reasons(pod: Object, events: list[Object], has_pending_causes: bool) -> Iterator[str]:
    status = pod["status"]
    if status.get("reason"):  # Evicted, DeadlineExceeded
        yield f"{status['reason']}: {status.get('message', '')}"
    for condition in status.get("conditions", ()):
        is_unscheduled = (condition["type"], condition["status"]) == (
            "PodScheduled",
            "False",
        ) and not has_pending_causes
        if is_unscheduled or (condition["type"], condition["status"]) == ("DisruptionTarget", "True"):
            yield f"{condition.get('reason')}: {condition.get('message', '')}"
    for container in _container_statuses(pod):
        name, state = container["name"], container.get("state", {})
        ended = state.get("terminated") or container.get("lastState", {}).get("terminated", {})
        if ended.get("exitCode") and not container.get("ready"):
            reason = ended.get("reason", "Error")
            detail = f": {ended.get('message', '')}" if reason in ("StartError", "ContainerCannotRun") else ""
            yield f"{reason}: the container `{name}` ended with exit code {ended['exitCode']}{detail}"
        if state.get("waiting", {}).get("reason") not in _TRANSIENT_STATES:
            yield f"{state['waiting']['reason']}: the container `{name}`: {state['waiting'].get('message', '')}"
    shown = (
        event for event in events if event.get("type") == "Warning" and event.get("reason") not in _REDUNDANT_EVENTS
    )
    yield from {event.get("reason"): f"{event.get('reason')}: {event.get('message', '')}" for event in shown}.values()


def _without_request(ranked_cause: RankedCause) -> RankedCause:
    evidence = (*ranked_cause.finding.evidence, "the pod has no GPU under `resources.limits`")
    fix = f"{GPU_REQUEST_DROPPED.fix} `gpuflow lint` finds a misplaced request."
    return ranked_cause._replace(finding=ranked_cause.finding._replace(evidence=evidence, fix=fix), how_to_confirm="")


def why_pending(reader: ClusterReader, workload: Workload) -> list[RankedCause]:
    verdict = judge(reader.of(workload, dry_run=False))
    return [
        RankedCause(finding, line=None, text="")
        for finding in verdict.findings
        if finding.code != CLUSTER_NOT_SEEN.code
    ]


def _container_statuses(pod: Object) -> list[Object]:
    return [*pod["status"].get("initContainerStatuses", ()), *pod["status"].get("containerStatuses", ())]


def _status_messages(pod: Object, with_conditions: bool) -> Iterator[str]:
    states = [pod["status"], *(pod["status"].get("conditions", ()) if with_conditions else ())]
    for status in _container_statuses(pod):
        states += [
            *status.get("state", {}).values(),
            *({} if status.get("ready") else status.get("lastState", {})).values(),
        ]
    return (state["message"] for state in states if state.get("message"))


def _events(cluster: Cluster, pod: Object, without_scheduler: bool, notes: list[str]) -> list[Object]:
    events = cluster.visible_items(cluster.path("events"), fieldSelector=f"involvedObject.uid={pod['metadata']['uid']}")
    if events is None:
        notes.append("You are not allowed to list the pod's events.")
    has_started = any(status.get("ready") for status in pod["status"].get("containerStatuses", ()))
    stale = ("FailedScheduling", "NotTriggerScaleUp") if without_scheduler else ()
    return [event for event in events or () if event.get("reason") not in stale and not has_started]


def _logs(cluster: Cluster, pod: Object, notes: list[str]) -> Iterator[bytes]:
    for status in _container_statuses(pod):
        has_crashed = "terminated" in status.get("lastState", {}) and not status.get("ready")
        path = cluster.path("pods", pod["metadata"]["name"], "log")
        query = {"container": status["name"], "tailLines": _LOG_LINES}
        previous_values = [] if "waiting" in status.get("state", {}) else ["false"]
        if has_crashed:
            previous_values.append("true")
        for previous in previous_values:
            try:
                yield b"\n" + cluster.request("GET", path, {**query, "previous": previous})
            except ClusterError as error:  # the node may be gone, but the pod's status is still useful
                notes.append(f"The log of `{status['name']}` could not be read: {error}")
