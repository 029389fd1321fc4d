"""The messages of Kubernetes, its autoscalers and DRA, and of HTCondor."""

from ..readers import read_resource
from ..scheduler_readers import read_karpenter_request, read_nodes_without_gpus
from ..signature import CERTAIN, LIKELY, POSSIBLE, SUPPORTING, SYMPTOM, signature

GPU_KEY = "{nvidia.com/gpu|nvidia.com/mig|amd.com/gpu|gpu.intel.com}"
_TAINT = "{had untolerated taint|did not tolerate taint}"
# Newer schedulers do not name the taint, which may be the control plane's.
_UNNAMED_TAINT = "(s){1|2|3|4|5|6|7|8|9|preemption|no new claims}"
# As `kubectl describe` prints it for one pod, which may have waited for a while first.
SCHEDULED = ["{scheduler|volcano|Normal} Successfully assigned"]

SIGNATURES = (
    signature(
        CERTAIN,
        "gpu-key-misplaced",
        f"unknown field {{|...resources|...resourcesPerNode}} {GPU_KEY}",
        "unknown field ... containers[{0|1}].nvidia.com/gpu",
        f"{GPU_KEY}: field not declared in schema",
    ),
    signature(
        CERTAIN,
        "invalid-resource-name",
        "must be a standard resource {type or fully qualified|for containers}",
        "request_gpu is not a valid submit keyword",
        "resources.{limits|requests}[nvidia * Invalid value * prefix part",
    ),
    signature(
        CERTAIN,
        "requests-not-equal-limits",
        f"must be equal to {GPU_KEY}",
        "resources.requests: Invalid value: # must be equal to * limit",
        "Limit must be set for non overcommitable resources",
    ),
    signature(
        CERTAIN,
        "fractional-gpu",
        f"{GPU_KEY}]: Invalid value: ... must be an integer",
        "resources.{limits|requests}[nvidia.com/ * Invalid value: * must be an integer",
    ),
    signature(
        CERTAIN,
        "gpu-request-dropped",
        "cannot be specified if the pod does not request to use GPU",
        "the line '{gpus_minimum_|require_gpus} ... was unused by condor_submit",
    ),
    signature(
        LIKELY,
        "gpus-busy device-plugin-not-running more-gpus-than-any-node no-gpu-nodes resource-name-mismatch",
        "Insufficient {nvidia|nvida|amd.com/|gpu.intel.com}",
        reader=read_resource,
        cleared_by=SCHEDULED,
        fix="Compare the request with `kubectl describe nodes`, or run `gpuflow fit`. If no node offers GPUs, install "
        "or repair the driver and the device plugin, or let the GPU pool scale up. If no node has that many, ask for "
        "fewer. Otherwise other pods are using the GPUs: wait, or stop those pods.",
    ),
    signature(
        LIKELY,
        "resource-name-mismatch gpus-busy device-plugin-not-running",
        f"Resource {GPU_KEY} * was requested but not registered",
        cleared_by=SCHEDULED,
    ),
    signature(
        CERTAIN,
        "missing-toleration",
        f"{_TAINT} {{nvidia.com/gpu|amd.com/gpu|sku: gpu|gpu|dedicated: gpu}}",
        f"{{did not tolerate|node(s) had taint}} {GPU_KEY}",
        cleared_by=SCHEDULED,
    ),
    signature(
        LIKELY,
        "missing-toleration",
        _TAINT,
        not_followed_by=[
            "{node-role.kubernetes.io|node.kubernetes.io|node.cloudprovider|CriticalAddonsOnly}",
            _UNNAMED_TAINT,
        ],
        cleared_by=SCHEDULED,
    ),
    signature(POSSIBLE, "missing-toleration", f"had untolerated taint{_UNNAMED_TAINT}", cleared_by=SCHEDULED),
    # Before Kubernetes 1.24. Most often this is the control plane's taint.
    signature(SYMPTOM, "missing-toleration", "that the pod didn't tolerate", cleared_by=SCHEDULED),
    signature(
        LIKELY,
        "selector-matches-no-node no-gpu-nodes",
        "didn't match {Pod's node affinity|node selector}",
        "incompatible requirements, {label|key}",
        "nodepool requirements filtered out all available instance types",
        "Accelerator * is not supported for machine type",  # Vertex AI
        cleared_by=SCHEDULED,
    ),
    signature(
        CERTAIN,
        "selector-matches-no-node",
        "you must specify {either|} node selector 'cloud.google.com/gke-accelerator'",
        "autogke-{node-affinity-selector|gpu}-limitation",
    ),
    signature(
        LIKELY,
        "insufficient-cpu-or-memory",
        "{nodes are available|didn't trigger scale-up|nodes are unavailable} ... Insufficient "
        "{cpu|memory|ephemeral-storage}",
        f"Insufficient {{cpu|memory}} * Insufficient {GPU_KEY}",
        "is higher than the Autopilot maximum",
        reader=read_nodes_without_gpus,
        reads_back=200,
        cleared_by=SCHEDULED,
    ),
    signature(
        LIKELY,
        "no-gpu-nodes more-gpus-than-any-node selector-matches-no-node",
        "no nodes available to schedule pods",
        cleared_by=SCHEDULED,
    ),
    # Karpenter's nodeclaim.go
    signature(
        LIKELY,
        "no-gpu-nodes more-gpus-than-any-node selector-matches-no-node",
        "no instance type {satisfied resources|has enough resources|had enough resources|met the|met all}",
        "no instance type which {had enough resources|met the scheduling requirements}",
        reader=read_karpenter_request,
        cleared_by=SCHEDULED,
    ),
    # An offering is also withdrawn for a while after the cloud had no capacity for it.
    signature(
        LIKELY,
        "cloud-gpu-quota selector-matches-no-node",
        "no instance type has the required offering",
        "had enough resources, had a required offering",
        reader=read_karpenter_request,
        cleared_by=SCHEDULED,
    ),
    signature(SUPPORTING, "no-gpu-nodes more-gpus-than-any-node", "pod didn't trigger scale-up"),
    signature(SUPPORTING, "gpus-busy", "max node group size reached"),
    signature(
        LIKELY,
        "more-gpus-than-any-node selector-matches-no-node insufficient-cpu-or-memory",
        "MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT",
        "No machines matched the jobs's constraints",  # sic
        "requested GPUs > max configured",
    ),
    signature(
        CERTAIN, "pod-rejected", "{spec.resourceClaims|resources.claims}[#]: {Invalid value|Not found|Required value}"
    ),
    signature(
        CERTAIN,
        "device-plugin-not-running gpu-hardware-fault",
        "{cannot|can't} allocate unhealthy devices {* gpu|nvidia.com/}",
    ),
    signature(
        CERTAIN,
        "device-plugin-not-running",
        "{cannot|can't} allocate unregistered device {* gpu|nvidia.com/}",
        "Unknown Device Plugin {* gpu|nvidia.com/}",
        f"Node didn't have enough resource: {GPU_KEY} * capacity: 0",
    ),
    # GKE's plug-in waits like this until someone installs a driver.
    signature(
        POSSIBLE,
        "device-plugin-not-running",
        "GPU driver auto installation is disabled * Waiting for GPU driver libraries",
    ),
    # To choose among GPUs, NVIDIA's plug-in asks NVML about all of them, so one lost GPU fails every pod.
    signature(
        LIKELY,
        "gpu-hardware-fault driver-error device-access-denied",
        "device plugin GetPreferredAllocation rpc failed ... "
        "{nvml|unable to get device link information|Unable to retrieve list of available devices}",
    ),
    signature(
        LIKELY,
        "gpus-busy device-plugin-not-running gpu-hardware-fault",
        "requested number of devices unavailable for {* gpu|nvidia.com/}",
        "OutOfnvidia.com/gpu",
    ),
    signature(LIKELY, "gpus-busy device-plugin-not-running", "Requested more GPUs # than available"),
    signature(
        CERTAIN,
        "runtime-class-not-found",
        "pod rejected: RuntimeClass",
        'RuntimeClass "nvidia # not found',
        "runtimeclass.node.k8s.io * not found",
    ),
    signature(
        CERTAIN,
        "runtime-handler-not-configured",
        "{sandbox runtime|sandbox * runtime|Unknown desc =}: no runtime for * is configured",
        'no runtime for "nvidia * is configured',
        "failed to find runtime handler",
        'RuntimeHandler "nvidia * not supported',
        "{unknown or invalid runtime name:|Unknown runtime specified} nvidia",
    ),
    signature(
        CERTAIN,
        "shared-gpu-request-over-one",
        "maximum request size for shared resources is 1",
        "invalid request for sharing GPU",
    ),
    # The kubelet's DRA manager, and NVIDIA's driver. Pods of a ComputeDomain get these until all its nodes are ready.
    signature(
        CERTAIN,
        "dra-claim-not-prepared",
        "Failed {to|} prepare dynamic resources",
        "NodePrepareResources failed",
        "DRA driver * nvidia.com is not registered",
        "error preparing devices for claim",
        "requested device * is already allocated to different claim",
        "requested device * has conflicting configuration with already prepared claim",
        "error asserting ComputeDomain",
        "current node not ready in ComputeDomain",
        cleared_by=[
            "kubelet {Created container|Started container|Container created|Container started}",
            "Returning newly prepared devices for claim",
        ],
    ),
    # The scheduler's dynamicresources plug-in, which prints the same when the devices are just in use.
    signature(
        LIKELY,
        "dra-claim-not-prepared gpus-busy selector-matches-no-node",
        "cannot allocate all claims",
        "resourceclaim {in use|not available on the node}",
        cleared_by=SCHEDULED,
    ),
    signature(
        CERTAIN,
        "dra-claim-not-prepared",
        "request * device class * {nvidia|amd|intel}.com does not exist",
        "request gpu: device class * does not exist",
        "selector * CEL runtime error",
        "FailedResourceClaimCreation",
        "resourceclaim.resource.k8s.io * not found",
        "no matches for kind {ResourceClaim|DeviceClass|ComputeDomain}",
        "has subrequests, but the DRAPrioritizedList feature is disabled",
        "Dynamic Resource Allocation requirements that are not yet supported by Karpenter",
        "is not mapped in DRA configuration",  # Kueue
        cleared_by=SCHEDULED,
    ),
)
