"""Collecting a cluster's state, as far as the user's permissions allow. `verdict` evaluates it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from ....errors import ClusterError
from ..api.claims import Definitions, definitions
from ..api.client import FORBIDDEN, NODES, NOT_FOUND, RUNTIME_CLASSES, Cluster, RefusedError
from ..api.devices import DRA_APIS, devices_by_node
from ..api.kueue import KUEUE_APIS, flavor_labels
from ..api.scheduling import Object
from .capacity import NodeCapacity, capacities
from .workload import Role, Workload

_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class ClusterState(NamedTuple):
    """The cluster's state for one workload. None means that the user is not allowed to list that resource."""

    workload: Workload  # with its pods as admission would store them, if the dry run accepted them
    capacities: Sequence[NodeCapacity] | None
    sees_all_pods: bool = True
    runtime_classes: Mapping[str, Object] | None = None
    quotas: Sequence[Object] | None = ()
    events: Sequence[str] = ()  # the messages of the namespace's recent warnings
    rejections: Sequence[str] = ()  # the API server's reasons for rejecting the pods
    dry_run_error: str | None = None  # why no dry run could be made
    claims: Definitions = MappingProxyType({})  # defined in the manifest or in the namespace
    sees_claims: bool = False  # if True, a claim that is missing from `claims` does not exist
    sees_devices: bool = True
    queues: Mapping[str, Object] | None = None  # each LocalQueue's ClusterQueue, or {} if that cannot be read
    flavors: Mapping[str, Mapping[str, str]] = MappingProxyType({})  # the node labels of each Kueue flavor


class ClusterReader:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._dry_run_failure: str | None = None

    def of(self, workload: Workload, dry_run: bool = True) -> ClusterState:
        cluster = self._cluster
        namespace = cluster.namespace if cluster.has_explicit_namespace else workload.namespace or cluster.namespace
        roles, rejections, dry_run_error = [], [], self._dry_run_failure
        for role in workload.roles:
            try:
                roles.append(self._admitted(role, namespace) if dry_run and not self._dry_run_failure else role)
            except RefusedError as error:
                roles.append(role)
                # The manifest's namespace may not exist until the manifest is deployed.
                is_new_namespace = error.status == NOT_FOUND and namespace == workload.namespace
                if is_new_namespace or (error.status == FORBIDDEN and "cannot create resource" in str(error)):
                    dry_run_error = str(error)
                else:
                    rejections.append(str(error))
            except ClusterError as error:  # such as a webhook that is down. A verdict may still be possible.
                roles.append(role)
                dry_run_error = self._dry_run_failure = str(error)
        quotas = cluster.visible_items(cluster.path("resourcequotas", namespace=namespace)) if dry_run else ()
        events = cluster.visible_items(cluster.path("events", namespace=namespace), fieldSelector="type=Warning")
        has_claims = any(role.pod["spec"].get("resourceClaims") for role in roles)
        claims = self._claims(namespace) if has_claims else None
        node_capacities, sees_all_pods = self._capacities
        return ClusterState(
            workload=workload._replace(roles=tuple(roles)),
            capacities=node_capacities,
            sees_all_pods=sees_all_pods,
            runtime_classes=self._runtime_classes,
            quotas=quotas,
            events=list(dict.fromkeys(event.get("message") or "" for event in events or ())),
            rejections=rejections,
            dry_run_error=dry_run_error,
            claims={**(claims or {}), **workload.claims},
            sees_claims=claims is not None,
            sees_devices=self._slices is not None,
            queues=self._queues(namespace) if workload.queue else None,
            flavors=flavor_labels(cluster) if workload.queue else {},
        )

    def _claims(self, namespace: str) -> Definitions | None:
        found = []
        for kind in ("ResourceClaimTemplate", "ResourceClaim"):
            items = self._cluster.served_items(DRA_APIS, f"{kind.lower()}s", namespace)
            if items is None:
                return None
            found += [{**item, "kind": kind} for item in items]
        return definitions(found)

    def _queues(self, namespace: str) -> dict[str, Object] | None:
        local_queues = self._cluster.served_items(KUEUE_APIS, "localqueues", namespace)
        if local_queues is None:
            return None
        cluster_queues = {
            queue["metadata"]["name"]: queue for queue in self._cluster.served_items(KUEUE_APIS, "clusterqueues") or ()
        }
        return {
            queue["metadata"]["name"]: cluster_queues.get(queue["spec"].get("clusterQueue"), {})
            for queue in local_queues
        }

    @cached_property
    def _slices(self) -> list[dict[str, Any]] | None:
        return self._cluster.served_items(DRA_APIS, "resourceslices")

    def _admitted(self, role: Role, namespace: str) -> Role:
        """Dry-run the pod, because admission adds default requests, tolerations and a runtime class's selector."""
        pod = {**role.pod, "metadata": {**role.pod["metadata"], "generateName": "gpuflow-fit-"}}
        return role._replace(pod=self._cluster.admit(pod, namespace))

    @cached_property
    def _capacities(self) -> tuple[list[NodeCapacity] | None, bool]:
        cluster = self._cluster
        nodes = cluster.visible_items(NODES)
        if nodes is None:
            return None, False
        claims = cluster.served_items(DRA_APIS, "resourceclaims") if self._slices else []
        devices = devices_by_node(self._slices or (), claims or ())
        try:
            pods = cluster.items("/api/v1/pods", fieldSelector=_UNFINISHED)
            return capacities(nodes, pods, devices), claims is not None
        except RefusedError:
            namespace_pods = cluster.visible_items(cluster.path("pods"), fieldSelector=_UNFINISHED)
            return capacities(nodes, namespace_pods or (), devices), False

    @cached_property
    def _runtime_classes(self) -> dict[str, Object] | None:
        found = self._cluster.visible_items(RUNTIME_CLASSES)
        return None if found is None else {runtime_class["metadata"]["name"]: runtime_class for runtime_class in found}
