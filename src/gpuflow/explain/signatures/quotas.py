"""Messages about quotas, queues and capacity, from Kubernetes, its batch schedulers, Ray and cloud providers."""

from ..scheduler_readers import read_ray_totals, read_skypilot_request
from ..signature import CERTAIN, LIKELY, SYMPTOM, signature
from .schedulers import GPU_KEY, SCHEDULED

_ADMITTED = [*SCHEDULED, "Quota reserved in ClusterQueue"]
# SkyPilot tries one zone after another.
_LAUNCHED = [*SCHEDULED, "Cluster launched:"]

SIGNATURES = (
    signature(
        CERTAIN,
        "quota-exceeded",
        "forbidden: exceeded quota",
        f"exceeded quota ... requested ... requests.{GPU_KEY}",
        "exceeded quota ... deviceclass.resource.k8s.io/devices",
    ),
    signature(
        CERTAIN,
        "quota-requires-cpu-memory",
        "failed quota: ... must specify {limits|requests|memory|cpu for|cpu,memory}",
        "must specify {limits|requests}.{cpu|memory}",
    ),
    signature(
        CERTAIN,
        "quota-exceeded",
        # Kueue's flavorassigner.go
        "insufficient quota for {nvidia.com/|amd.com/gpu|gpu}",
        # Volcano's plug-ins
        "queue resource quota insufficient",
        f"resource quota insufficient, requested: ... {GPU_KEY}",
        # KAI, which is also Run:ai's scheduler
        "Workload requested # GPUs, but * quota is",
        "GPUs allocated and workload requested",
        cleared_by=_ADMITTED,
    ),
    signature(
        CERTAIN,
        "quota-exceeded",
        "resource * unavailable in ClusterQueue",
        cleared_by=_ADMITTED,
        fix="The ClusterQueue has no quota at all for a resource that the pod requests. Have an administrator add it "
        "to `coveredResources`, or use another queue.",
    ),
    # Karpenter's scheduler.go and nodepool.go
    signature(
        CERTAIN,
        "quota-exceeded",
        "all available instance types exceed {limits for|provisioner limits}",
        "node limits have been exhausted for nodepool",
        "gpu resource usage of # exceeds limit",
        f"resource usage exceeds limit * {GPU_KEY}",
        cleared_by=_ADMITTED,
        fix="Have an administrator raise the NodePool's `limits`, or wait for its other nodes to be freed.",
    ),
    signature(
        LIKELY,
        "gpus-busy quota-exceeded",
        "insufficient unused quota for {nvidia.com/|amd.com/gpu|gpu}",
        cleared_by=_ADMITTED,
    ),
    # Kueue gives a reason for each flavor, and these may be about flavors without GPUs.
    signature(LIKELY, "selector-matches-no-node", "flavor * doesn't match node affinity", cleared_by=_ADMITTED),
    signature(
        LIKELY,
        "missing-toleration",
        "couldn't assign flavors to pod set ... untolerated taint",
        cleared_by=_ADMITTED,
    ),
    signature(
        CERTAIN,
        "gang-does-not-fit",
        "tasks in gang unschedulable",
        "pod group is not ready, # {Pending|Bound|Running}",
        "PodGroup ... gets rejected due to",
        "allows to fit only # out of",
        "topology * doesn't allow to fit",
        "Resources were found for # pods ... for gang scheduling",
        cleared_by=_ADMITTED,
    ),
    signature(
        SYMPTOM,
        "gang-does-not-fit quota-exceeded",
        "Not enough valid tasks for gang-scheduling",
        "cannot find enough sibling pods",
        cleared_by=SCHEDULED,
    ),
    # KAI's fit errors, Volcano's shared GPUs, and HAMi's reasons
    signature(
        LIKELY,
        "gpus-busy more-gpus-than-any-node device-plugin-not-running",
        "didn't have enough {resources|resource}: GPU",
        "didn't have enough of mig profile",
        "not enough gpu fitted on this node",
        "{CardInsufficientMemory|CardInsufficientCore|CardTimeSlicingExhausted|NodeInsufficientDevice}",
        cleared_by=[*SCHEDULED, "FilteringSucceed"],
    ),
    signature(
        CERTAIN, "more-gpus-than-any-node", "Max GPU resources available in a single node in", cleared_by=SCHEDULED
    ),
    signature(
        LIKELY,
        "no-gpu-nodes device-plugin-not-running resource-name-mismatch",
        "No node in the * node-pool has GPU resources",
        "Could not detect {GPU/TPU resources|GPUs in SSH Node Pool}",  # SkyPilot
        cleared_by=SCHEDULED,
    ),
    signature(
        LIKELY,
        "resource-name-mismatch",
        "device-plugin GPU requests cannot be scheduled on DRA-only nodes",
        "MIG job cannot be scheduled on non-MIG node",
        "can run on a node with MigStrategy='single'",
        "cant run on a node with MigStrategy='mixed'",  # sic
        cleared_by=SCHEDULED,
    ),
    # Ray's autoscaler and Train, and vLLM's wait for its workers. Jobs without GPUs get the same messages.
    signature(
        LIKELY,
        "no-gpu-nodes too-few-gpus more-gpus-than-any-node",
        "No available node types can fulfill {resource request|cluster constraint} * GPU",
        "No available node types can fulfill placement group requests ... GPU",
    ),
    signature(
        LIKELY,
        "too-few-gpus gpus-busy gang-does-not-fit",
        "Cannot provide a placement group {of *|requiring #} GPU",
        "resources requested by the placement group: * GPU",
        "resource request cannot be scheduled right now: * GPU",
        "Required resources for this actor or task: * GPU",
        fix="Add GPUs to the Ray cluster, or ask for fewer: fewer actors, or a smaller `num_gpus` or parallel size. "
        "`ray status` shows what is using the GPUs.",
    ),
    signature(
        LIKELY,
        "too-few-gpus more-gpus-than-any-node",
        "You asked for # CPUs and # GPUs # but the cluster only has",
        reader=read_ray_totals,
    ),
    # SkyPilot's optimizer.py, cloud_vm_ray_backend.py and provision/kubernetes
    signature(
        LIKELY,
        "cloud-gpu-quota gpus-busy",
        "Failed to provision all possible launchable resources",
        "Failed to acquire resources",
        reader=read_skypilot_request,
        cleared_by=_LAUNCHED,
    ),
    signature(
        LIKELY,
        "selector-matches-no-node more-gpus-than-any-node no-gpu-nodes",
        "does not contain any instances satisfying the request",
        "No resource satisfying",
        reader=read_skypilot_request,
        cleared_by=_LAUNCHED,
    ),
    signature(
        LIKELY,
        "selector-matches-no-node no-gpu-nodes",
        "Please ensure at least one node in the cluster has",
        "Could not detect GPU labels in",
        cleared_by=_LAUNCHED,
    ),
    signature(LIKELY, "more-gpus-than-any-node", "No GPU nodes found with # or more GPUs", cleared_by=_LAUNCHED),
    signature(
        CERTAIN,
        "cloud-gpu-quota",
        # Google Cloud, GKE and Vertex AI
        "_GPUS' exceeded. Limit",
        "{GPUS_ALL_REGIONS|GPUS_PER_GPU_FAMILY} exceeded",
        "GCE {quota exceeded|out of resources}",
        "scale.up.error.{quota.exceeded|out.of.resources}",
        "quota metrics exceed quota limits",
        "ZONE_RESOURCE_POOL_EXHAUSTED",
        "does not have enough resources available to fulfill the request",
        "Resources are insufficient in region",
        # EC2, and so EKS and AWS Batch; SageMaker
        "{VcpuLimitExceeded|MaxSpotInstanceCountExceeded|InsufficientInstanceCapacity}",
        "{UnfulfillableCapacity|ReservationCapacityExceeded}",
        "more vCPU capacity than your current vCPU limit",
        "We currently do not have sufficient {g|p} * capacity",
        "The account-level service limit",
        "Unable to provision requested ML compute capacity",
        # Azure and AKS, whose GPU sizes begin with N
        "ZonalAllocationFailed",
        "You do not have enough quota for the following VM sizes",
        "results in exceeding approved ... Cores quota",
        "Insufficient vcpu quota requested * for family Standard_N",
        "{vCPU quota for|SKU is unavailable for instance type|resources with selected VM size} Standard_N",
        "Found no quota for * instances in region",  # SkyPilot
        cleared_by=_LAUNCHED,
    ),
)
