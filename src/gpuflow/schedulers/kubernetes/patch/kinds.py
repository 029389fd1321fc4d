"""The kinds of object that can be patched, and what their operators do to the pods that they are given."""

from __future__ import annotations

from collections.abc import Iterable

from ....formats.yaml_reader import Map
from ..api.manifests import table

_RAY = ("RayCluster", "RayJob", "RayService", "RayCronJob")
_KATIB = ("Experiment", "Trial")
_SUPPORTED = (
    *("Pod", "Job", "CronJob", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"),
    *("JobSet", "LeaderWorkerSet"),
    *("PyTorchJob", "TFJob", "MPIJob", "JAXJob", "XGBoostJob", "PaddleJob"),
    *("Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate", "CronWorkflow"),
    *("Service", "InferenceService"),  # Knative's and KServe's
    *_RAY,
    *_KATIB,
)
_RUNTIMES = ("ServingRuntime", "ClusterServingRuntime", "TrainingRuntime", "ClusterTrainingRuntime")
_KNATIVE_FLAGS = {
    "affinity": "kubernetes.podspec-affinity",
    "nodeSelector": "kubernetes.podspec-nodeselector",
    "runtimeClassName": "kubernetes.podspec-runtimeclassname",
    "tolerations": "kubernetes.podspec-tolerations",
}
_KSERVE_MODE = "serving.kserve.io/deploymentMode"


def why_unsupported(owner: Map) -> str | None:
    kind = owner.get("kind")
    if kind in _RUNTIMES:
        return "its GPU count, image and command are only defaults, which each job that uses it may replace"
    return None if kind in _SUPPORTED else "gpuflow does not know how its operator changes its pods"


def rewrites_command(owner: Map) -> bool:
    """KubeRay, and Katib's metrics collector, join a container's command into a script with no quoting."""
    return owner.get("kind") in (*_RAY, *_KATIB)


def starts_with_bash(owner: Map) -> bool:
    return owner.get("kind") in _RAY


def is_knative(owner: Map) -> bool:
    """KServe runs on Knative unless an annotation selects another deployment mode."""
    if owner.get("kind") == "InferenceService":
        return table(owner, "metadata", "annotations").get(_KSERVE_MODE) not in ("RawDeployment", "Standard")
    return owner.get("kind") == "Service"


def needed_flags(owner: Map, fields: Iterable[str]) -> list[str]:
    """The feature flags without which Knative rejects these fields."""
    return [_KNATIVE_FLAGS[name] for name in fields if name in _KNATIVE_FLAGS and is_knative(owner)]


def can_share_config_map(owner: Map) -> bool:
    """Whether the object can mount the check from a shared ConfigMap.

    An object with `generateName` needs `kubectl create`, which fails if the ConfigMap already exists. A cluster-wide
    template can run in any namespace, including one without the ConfigMap.
    """
    return "generateName" not in table(owner, "metadata") and owner.get("kind") != "ClusterWorkflowTemplate"
