"""The pods that a job would create, from a spec or from a manifest."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

from ....catalog.platforms import QUEUE_LABEL
from ....check.cause import Finding
from ....errors import InputError
from ....formats.yaml_reader import Map
from ....plan import Plan
from ...common.job import Workers
from ..api.claims import Definitions, definitions
from ..api.manifests import Pod, gpu_lines_outside, load_objects, pods_in, table, tables
from ..api.pod_shape import validate_pod_fields
from ..lint.resources import check_object
from ..pod import apply_placement
from ..user_selection import placement_without_selection
from . import demands
from .demands import Demand

_PLACEHOLDER_IMAGE = "registry.k8s.io/pause:3.10"  # a dry run does not pull the image
# Pods of these kinds do not wait for each other.
_INDEPENDENT_KINDS = ("Deployment", "ReplicaSet", "StatefulSet", "Job", "CronJob")
_SEQUENTIAL_KINDS = ("Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate", "CronWorkflow")
# Pod fields that name an object which the same manifest may define, so it need not exist in the cluster yet.
_REFERENCES = {
    "serviceAccountName": "ServiceAccount",
    "priorityClassName": "PriorityClass",
    "runtimeClassName": "RuntimeClass",
}


class Role(NamedTuple):
    """A set of identical pods."""

    name: str
    pod: Mapping[str, Any]
    replicas: int = 1
    demands: tuple[Demand, ...] = ()  # for DRA devices, in addition to the pod's claims


class Workload(NamedTuple):
    name: str
    roles: tuple[Role, ...]
    is_gang: bool = True  # its pods must all run at the same time
    namespace: str | None = None
    findings: tuple[Finding, ...] = ()  # faults in how its file asks for GPUs
    unevaluated: tuple[str, ...] = ()  # a message for each GPU request that no role represents
    claims: Definitions = MappingProxyType({})  # the claims that its file defines
    queue: str | None = None  # the name of its Kueue LocalQueue
    is_suspended: bool = False


def from_plan(plan: Plan, workers: Workers) -> Workload:
    container = {
        "name": "main",
        "image": plan.environment.image or _PLACEHOLDER_IMAGE,
        "resources": workers.resources(),
    }
    pod = apply_placement({"metadata": {}, "spec": {"containers": [container]}}, plan.placement, "main")
    return Workload("The job", (Role("worker", pod, workers.count),), queue=plan.placement.queue)


def as_claim(plan: Plan, workers: Workers, mig: str | None) -> Workload:
    """The same job, with an equivalent DRA claim instead of the GPU resource request."""
    placement = replace(placement_without_selection(plan.placement), resources={})
    workload = from_plan(replace(plan, placement=placement), workers)
    roles = (workload.roles[0]._replace(demands=(demands.from_plan(plan, mig),)),)
    return workload._replace(name="The job, with a DRA claim,", roles=roles)


def from_manifests(text: str, name: str) -> list[Workload]:
    objects = load_objects(text, name)
    defined = {(str(item.get("kind")), str(table(item, "metadata").get("name"))) for item in objects}
    claims = definitions(objects)
    workloads = [
        workload._replace(claims=claims) for owner in objects for workload in workloads_of(owner, defined, name)
    ]
    if not workloads:
        raise InputError(
            f"{name} contains no pod to schedule. Pass a manifest such as a Pod, Job or MPIJob, or a GPU request."
        )
    return workloads


def workloads_of(owner: Map, defined: set[tuple[str, str]], file: str) -> Iterator[Workload]:
    kind, metadata, pods = owner.get("kind"), table(owner, "metadata"), list(pods_in(owner))
    name = f"{kind or 'pod'} {metadata.get('name') or metadata.get('generateName') or ''}".strip()
    # A DaemonSet runs a pod on each matching node, and it is not an error if no node matches.
    running = [pod for pod in pods if pod.replicas > 0 and kind != "DaemonSet"]
    roles = [Role(_role_name(pod), _as_pod(pod, defined, file), pod.replicas) for pod in running]
    findings = tuple(
        location.cause.finding(location.fault._replace(evidence=[f"{file}:{location.line}"]))
        for location in check_object(owner, pods)
    )
    namespace = str(metadata["namespace"]) if metadata.get("namespace") else None
    containers = [container for pod in running for container in pod.containers]
    unevaluated = tuple(
        f"the GPUs at {file}:{line} are not in a pod that gpuflow can evaluate"
        for line in gpu_lines_outside(owner, containers)
    )
    if kind in _SEQUENTIAL_KINDS:
        for index, role in enumerate(roles):
            yield Workload(
                name=f"{name}, {role.name}",
                roles=(role._replace(replicas=1),),
                is_gang=False,
                namespace=namespace,
                findings=findings if index == 0 else (),
                unevaluated=unevaluated if index == 0 else (),
            )
    elif roles:
        job = table(owner, "spec", "jobTemplate") or owner
        queue = table(job, "metadata", "labels").get(QUEUE_LABEL)
        is_suspended = True in (table(job, "spec").get("suspend"), table(job, "spec", "runPolicy").get("suspend"))
        yield Workload(
            name=name,
            roles=tuple(roles),
            is_gang=_is_gang(owner),
            namespace=namespace,
            findings=findings,
            unevaluated=unevaluated,
            queue=queue and str(queue),
            is_suspended=is_suspended,
        )
    if unevaluated and not roles:
        yield Workload(name, roles=(), is_gang=False, namespace=namespace, findings=findings, unevaluated=unevaluated)


def _is_gang(owner: Map) -> bool:
    spec = table(owner, "spec")
    if owner.get("kind") not in _INDEPENDENT_KINDS:
        return "elasticPolicy" not in spec
    # With more completions than pods, an indexed Job is a work queue, not a gang.
    return spec.get("completionMode") == "Indexed" and spec.get("completions") == spec.get("parallelism")


def _role_name(pod: Pod) -> str:
    role = next((key for key in pod.path if isinstance(key, str) and key[:1].isupper()), None)
    return str(role or pod.spec.get("name") or pod.containers[0].get("name") or "pod")


def _as_pod(pod: Pod, defined: set[tuple[str, str]], file: str) -> dict[str, Any]:
    """Turn a template into a complete pod, omitting references to what its controller or its manifest would create."""
    spec = {key: value for key, value in pod.spec.items() if (_REFERENCES.get(key), str(value)) not in defined}
    if "containers" not in spec:  # an Argo template
        spec = {key: spec[key] for key in ("nodeSelector", "tolerations", "affinity") if key in spec}
        spec["containers"] = [{"resources": pod.containers[0].get("resources")}]
    validate_pod_fields(spec, f"{file}:{pod.spec.line}")
    if pod.owner.get("kind") != "Pod":
        volumes = [volume.get("name") for volume in tables(spec, "volumes")]
        for field in {"containers", "initContainers"} & spec.keys():
            spec[field] = [
                _complete_container(container, f"{field.lower()}-{index}", volumes)
                for index, container in enumerate(spec[field] or ())
            ]
        spec.pop("restartPolicy", None)  # operators accept values that are not valid in a pod
    return {
        "metadata": {key: pod.metadata[key] for key in ("labels", "annotations") if key in pod.metadata},
        "spec": spec,
    }


def _complete_container(container: Mapping[str, Any], name: str, volumes: list[Any]) -> dict[str, Any]:
    mounts = [mount for mount in tables(container, "volumeMounts") if mount.get("name") in volumes]
    return {"name": name, "image": _PLACEHOLDER_IMAGE, **container, "volumeMounts": mounts}
