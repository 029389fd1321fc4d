"""What the cluster knows about one pod: its status, its events, its last words and its log."""

from __future__ import annotations

import io
from collections.abc import Iterator

from ....catalog.platforms import QUEUE_LABEL
from ....catalog.resource_keys import is_gpu_key
from ....check.cause import NODE
from ....check.text import leaving_node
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

_LOG_LINES = 20_000  # from its end
_CONSEQUENCES_OF_NO_REQUEST = ("gpu-not-requested", "no-gpu-found")
_PASSING_STATES = (None, "ContainerCreating", "PodInitializing", "CrashLoopBackOff")
_REPEATING_EVENTS = ("FailedScheduling", "BackOff", "Failed")  # they say what the status does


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
    is_ready = any(each["type"] == "Ready" and each["status"] == "True" for each in status.get("conditions", ()))
    return "running and ready" if status.get("phase") == "Running" and is_ready else ""


def add_pod(explanation: Explanation, reader: ClusterReader, cluster: Cluster, pod: Object) -> None:
    notes: list[str] = []
    node = pod["spec"].get("nodeName")
    if any(gate["name"] == ADMISSION_GATE for gate in pod["spec"].get("schedulingGates", ())):
        add_queue(explanation, cluster, pod, (pod["metadata"].get("labels") or {}).get(QUEUE_LABEL))
    judged = [] if node else why_pending(reader, Workload("the pod", (Role("pod", pod),)))
    events = _events(cluster, pod, bool(node or judged), notes)
    # The scheduler's own message is vaguer than a look at the nodes, and is stale once the pod has one.
    lines = [*_statuses(pod, with_conditions=not judged), *(each.get("message") or "" for each in events)]
    text = "\n".join(lines).encode() + b"".join(_logs(cluster, pod, notes))
    has_request = any(count for key, count in pod_requests(pod["spec"]).items() if is_gpu_key(key))
    needs_gpu = bool(has_request or pod["spec"].get("resourceClaims")) and pod["status"].get("phase") != "Succeeded"
    ranked_causes = [*judged, *diagnose(io.BytesIO(text), "kubernetes", numbered=False, needs_gpu=needs_gpu).causes]
    if not has_request and not pod["spec"].get("resourceClaims"):
        ranked_causes = [
            _without_request(each) if each.finding.code in _CONSEQUENCES_OF_NO_REQUEST else each
            for each in ranked_causes
        ]
        ranked_causes.sort(key=lambda each: each.finding.code not in _CONSEQUENCES_OF_NO_REQUEST)
    if node and not health_of(pod) and ranked_causes and not ranked_causes[0].how_to_confirm:
        notes += [leaving_node(node)] if ranked_causes[0].finding.blame == NODE else []
    explanation.add(ranked_causes, notes, () if health_of(pod) else _stated_reasons(pod, events, bool(judged)))


def _stated_reasons(pod: Object, events: list[Object], is_judged: bool) -> Iterator[str]:
    status = pod["status"]
    if status.get("reason"):  # Evicted, DeadlineExceeded
        yield f"{status['reason']}: {status.get('message', '')}"
    for each in status.get("conditions", ()):
        is_unplaced = (each["type"], each["status"]) == ("PodScheduled", "False") and not is_judged
        if is_unplaced or (each["type"], each["status"]) == ("DisruptionTarget", "True"):
            yield f"{each.get('reason')}: {each.get('message', '')}"
    for container in _container_statuses(pod):
        name, state = container["name"], container.get("state", {})
        ended = state.get("terminated") or container.get("lastState", {}).get("terminated", {})
        if ended.get("exitCode") and not container.get("ready"):
            reason = ended.get("reason", "Error")
            said = f": {ended.get('message', '')}" if reason in ("StartError", "ContainerCannotRun") else ""
            yield f"{reason}: the container `{name}` ended with exit code {ended['exitCode']}{said}"
        if state.get("waiting", {}).get("reason") not in _PASSING_STATES:
            yield f"{state['waiting']['reason']}: the container `{name}`: {state['waiting'].get('message', '')}"
    shown = (each for each in events if each.get("type") == "Warning" and each.get("reason") not in _REPEATING_EVENTS)
    yield from {each.get("reason"): f"{each.get('reason')}: {each.get('message', '')}" for each in shown}.values()


def _without_request(ranked_cause: RankedCause) -> RankedCause:
    evidence = (*ranked_cause.finding.evidence, "the pod has no GPU under `resources.limits`")
    fix = f"{GPU_REQUEST_DROPPED.fix} `gpuflow lint` finds a misplaced one."
    return ranked_cause._replace(finding=ranked_cause.finding._replace(evidence=evidence, fix=fix), how_to_confirm="")


def why_pending(reader: ClusterReader, workload: Workload) -> list[RankedCause]:
    verdict = judge(reader.of(workload, dry_run=False))
    return [RankedCause(each, None, "") for each in verdict.findings if each.code != CLUSTER_NOT_SEEN.code]


def _container_statuses(pod: Object) -> list[Object]:
    return [*pod["status"].get("initContainerStatuses", ()), *pod["status"].get("containerStatuses", ())]


def _statuses(pod: Object, with_conditions: bool) -> Iterator[str]:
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
        notes.append("The pod's events may not be listed.")
    has_started = any(status.get("ready") for status in pod["status"].get("containerStatuses", ()))
    stale = ("FailedScheduling", "NotTriggerScaleUp") if without_scheduler else ()
    return [each for each in events or () if each.get("reason") not in stale and not has_started]


def _logs(cluster: Cluster, pod: Object, notes: list[str]) -> Iterator[bytes]:
    for status in _container_statuses(pod):
        has_crashed = "terminated" in status.get("lastState", {}) and not status.get("ready")
        path, query = (
            cluster.path("pods", pod["metadata"]["name"], "log"),
            {"container": status["name"], "tailLines": _LOG_LINES},
        )
        for previous in ["false"] * ("waiting" not in status.get("state", {})) + ["true"] * has_crashed:
            try:
                yield b"\n" + cluster.request("GET", path, {**query, "previous": previous})
            except ClusterError as error:  # the node may be gone, and the status still tells much
                notes.append(f"The log of `{status['name']}` could not be read: {error}")
