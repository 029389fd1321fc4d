"""Reading Kueue's queues, and its reasons for keeping a job waiting."""

from __future__ import annotations

from .client import Cluster
from .scheduling import Object

ADMISSION_GATE = "kueue.x-k8s.io/admission"
KUEUE_APIS = ("kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1")


def flavor_labels(cluster: Cluster) -> dict[str, dict[str, str]]:
    """The `nodeLabels` of each ResourceFlavor. Empty if flavors cannot be listed."""
    flavors = cluster.served_items(KUEUE_APIS, "resourceflavors") or ()
    return {flavor["metadata"]["name"]: (flavor.get("spec") or {}).get("nodeLabels") or {} for flavor in flavors}


def waiting_reasons(cluster: Cluster, job: Object) -> list[str]:
    """Kueue records its reasons on a separate Workload object, not on the job."""
    selector = f"kueue.x-k8s.io/job-uid={job['metadata']['uid']}"
    return [
        condition.get("message") or condition.get("reason", "")
        for workload in cluster.served_items(KUEUE_APIS, "workloads", cluster.namespace, labelSelector=selector) or ()
        for condition in (workload.get("status") or {}).get("conditions") or ()
        if (condition["type"], condition["status"]) in (("QuotaReserved", "False"), ("Evicted", "True"))
    ]
