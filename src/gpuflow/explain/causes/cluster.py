"""The causes that keep a pod from being scheduled or started."""

from ...check.cause import NODE, WARNING, Cause

NO_GPU_NODES = Cause(
    "no-gpu-nodes",
    "No node offers a GPU now.",
    "Add GPU nodes, with the vendor's device plugin. If a GPU pool is scaled to zero, the autoscaler may still add "
    "one.",
    how_to_confirm="No node has a GPU label or resource. Run `gpuflow fit` to confirm.",
)
DEVICE_PLUGIN_NOT_RUNNING = Cause(
    "device-plugin-not-running",
    "A node is labelled as a GPU node but offers no GPU resource.",
    "Have an administrator read the logs of the device plugin's pod and the driver installer on that node.",
    blame=NODE,
    how_to_confirm="`kubectl describe node` shows GPU labels but no allocatable GPU. Run `gpuflow fit` to confirm.",
)
RESOURCE_NAME_MISMATCH = Cause(
    "resource-name-mismatch",
    "The nodes offer their GPUs under another resource name, such as `.shared` or `mig-*`.",
    "Ask for a resource name that the nodes offer: set `resource_key=` in the spec, or `resource_keys` in the site.",
    how_to_confirm="`kubectl describe node` shows GPUs under another name. Run `gpuflow fit` to confirm.",
)
MORE_GPUS_THAN_ANY_NODE = Cause(
    "more-gpus-than-any-node",
    "One pod asks for more GPUs than any node has, so waiting will never help.",
    "Ask for fewer GPUs, or spread the job over several workers.",
    how_to_confirm="The request is above each node's allocatable GPUs. Run `gpuflow fit` to confirm.",
)
GPUS_BUSY = Cause(
    "gpus-busy",
    "The job will fit once other jobs finish.",
    "Wait, or allow more GPU models.",
    severity=WARNING,
    blame=NODE,
    how_to_confirm="A node has enough GPUs, but other jobs are using them. Run `gpuflow fit` to confirm.",
)
SELECTOR_MATCHES_NO_NODE = Cause(
    "selector-matches-no-node",
    "No GPU node has the labels that the pod selects.",
    "Ask for a model that the cluster has, using the cluster's label scheme. `gpuflow site detect` finds both.",
    how_to_confirm="No GPU node has the labels. If one does, the message is about the other nodes.",
)
MISSING_TOLERATION = Cause(
    "missing-toleration",
    "The GPU nodes have a taint that the pod does not tolerate.",
    "Add a toleration for it, to the pod or to the site's `tolerations`.",
    how_to_confirm="The taint is on the GPU nodes, not on others. Run `gpuflow fit` to see which taint it is.",
)
INSUFFICIENT_CPU_OR_MEMORY = Cause(
    "insufficient-cpu-or-memory",
    "The GPU nodes do not have enough CPU, memory or disk for the request.",
    "Request less CPU, memory or disk. A node's allocatable amount is below its nominal size.",
    how_to_confirm="The nodes that are short of the resource are the GPU nodes. Run `gpuflow fit` to confirm.",
)
RUNTIME_CLASS_NOT_FOUND = Cause(
    "runtime-class-not-found",
    "The pod names a RuntimeClass that the cluster does not have. A Job is accepted, but then only emits FailedCreate "
    "events.",
    'Use one that `kubectl get runtimeclass` lists, or none (`runtime_class=""`).',
)
RUNTIME_HANDLER_NOT_CONFIGURED = Cause(
    "runtime-handler-not-configured",
    "The RuntimeClass exists, but the node's container runtime has no such handler.",
    "Have an administrator install the NVIDIA Container Toolkit on the node, run `nvidia-ctk runtime configure` and "
    "restart the runtime.",
    blame=NODE,
    how_to_confirm="The node's containerd or Docker settings have no `nvidia` runtime.",
)
QUOTA_EXCEEDED = Cause(
    "quota-exceeded",
    "The job would exceed the namespace's ResourceQuota.",
    "Ask for less, wait for the namespace's other jobs, or have the quota raised.",
    how_to_confirm="The limit is set in the cluster, on the namespace, queue or account.",
)
QUOTA_REQUIRES_CPU_MEMORY = Cause(
    "quota-requires-cpu-memory",
    "The namespace's quota requires every container to specify its CPU or memory.",
    "Give each container the requests and limits that the message names.",
)
CLOUD_GPU_QUOTA = Cause(
    "cloud-gpu-quota",
    "The cloud account has no quota, or the zone has no capacity, for another GPU node.",
    "Ask the provider for more quota of this GPU in this region, or use another model or zone.",
    blame=NODE,
    how_to_confirm="The provider's console shows the quota for this GPU and region as used up, or as 0.",
)
SHARED_GPU_REQUEST_OVER_ONE = Cause(
    "shared-gpu-request-over-one",
    "The node shares its GPUs by time-slicing or MPS, where a request above 1 is refused or gives no extra capacity.",
    "Ask for 1, or use nodes whose GPUs are not shared.",
)
GANG_DOES_NOT_FIT = Cause(
    "gang-does-not-fit",
    "The workers cannot all be placed at once, and those that start wait for the rest.",
    "Use fewer workers, or fewer GPUs per worker. Do not request GPUs for the launcher.",
    how_to_confirm="The job starts with a single worker. Run `gpuflow fit --workers` to confirm.",
)
POD_REJECTED = Cause(
    "pod-rejected",
    "The API server rejects the pod, for a reason that has no more specific code.",
    "Fix the problem that the server's message describes.",
)
CLUSTER_NOT_SEEN = Cause(
    "cluster-not-seen",
    "`fit` is not allowed to read part of the cluster, or does not model part of the pod, so its verdict is partial.",
    "For a full verdict, ask for permission to list nodes and all pods, and to create pods in the namespace.",
    severity=WARNING,
    blame=NODE,
)

CAUSES = tuple(value for value in list(globals().values()) if isinstance(value, Cause))
