"""Messages about Kubernetes, its autoscalers and queues, the clouds, Slurm and HTCondor."""

_NONE_FREE = "0/3 nodes are available: 3 Insufficient {}. preemption: 0/3 nodes are available"
_SBATCH = "sbatch: error: {}\nsbatch: error: Batch job submission failed: {}"
_POLICY = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
_NO_CONFIGURATION = "Requested node configuration is not available"
_STEP_WAITS = "srun: Job 7 step creation temporarily disabled, retrying (Requested nodes are busy)"
_SRUN_ENDS = "\nsrun: error: n1: tasks 1-3: Exited with exit code 1"
_KUEUE = "couldn't assign flavors to pod set main: "
_KUEUE_WAITS = _KUEUE + "insufficient unused quota for nvidia.com/gpu in flavor a100, 2 more needed"
_KARPENTER = 'no instance type {}, requirements=kubernetes.io/arch In [amd64], resources={{"cpu":"9",{}"pods":"4"}}'
_RAY = "Error: No available node types can fulfill resource request {}. Add suitable node types to this cluster"
_TUNE = "You asked for 8.0 CPUs and {} GPUs per trial, but the cluster only has 4.0 CPUs and {} GPUs available."
_SKY = "ResourcesUnavailableError: Failed to acquire resources in all zones in us-east-1 for {{AWS({})}}."
_UNPREPARED = (
    "Warning FailedPrepareDynamicResources 9s kubelet Failed to prepare dynamic resources: NodePrepareResources failed "
    "for ResourceClaim a: error asserting ComputeDomain Ready: current node not ready in ComputeDomain"
)

FIRST = [
    ("dra-claim-not-prepared", "requested device gpu-3 is already allocated to different claim 0a1b"),
    ("gpus-busy", "ValueError: Current node has no GPU available. current_node_resource={'CPU': 8.0}"),
    ("pod-rejected", 'The Pod "a" is invalid: spec.containers[0].resources.claims[0]: Not found: "gpu"'),
    ("gpu-key-misplaced", 'Warning: unknown field "spec.template.spec.containers[0].resources.nvidia.com/gpu"'),
    ("invalid-resource-name", _NONE_FREE.format("nvidia.com/gpus")),
    ("invalid-resource-name", "WARNING: request_gpu is not a valid submit keyword, did you mean request_gpus?"),
    ("requests-not-equal-limits", "Required value: Limit must be set for non overcommitable resources"),
    ("fractional-gpu", 'resources.limits[nvidia.com/gpu]: Invalid value: "500m": must be an integer'),
    ("gpu-request-dropped", "the line 'gpus_minimum_capability = 9.0' was unused by condor_submit. Is it a typo?"),
    ("no-gpu-nodes", 'incompatible with nodepool "a", no instance type satisfied resources {"nvidia.com/gpu":"1"}'),
    ("device-plugin-not-running", "no healthy devices present; cannot allocate unhealthy devices nvidia.com/gpu"),
    ("resource-name-mismatch", _NONE_FREE.format("nvidia.com/mig-1g.5gb")),
    ("more-gpus-than-any-node", "CANCELED: MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT"),
    ("gpus-busy", "0/3 nodes are available: 3 Insufficient nvidia.com/gpu.\nStatus: Pending"),
    ("selector-matches-no-node", "0/3 nodes are available: 3 node(s) didn't match Pod's node affinity/selector."),
    ("missing-toleration", "1 Insufficient nvidia.com/gpu, 2 node(s) had untolerated taint {nvidia.com/gpu: present}"),
    (
        "insufficient-cpu-or-memory",
        "0/2 nodes are available: 1 Insufficient memory, 1 node(s) had untolerated taint "
        "{node.kubernetes.io/not-ready: }",
    ),
    ("runtime-class-not-found", 'pods "a" is forbidden: pod rejected: RuntimeClass "nope" not found'),
    ("runtime-handler-not-configured", 'failed to get sandbox runtime: no runtime for "nvidia-cdi" is configured'),
    ("quota-exceeded", 'pods "q" is forbidden: exceeded quota: gpu, requested: requests.nvidia.com/gpu=2'),
    ("quota-requires-cpu-memory", "failed quota: team: must specify limits.cpu for: main"),
    ("cloud-gpu-quota", "Quota 'NVIDIA_A100_GPUS' exceeded.  Limit: 0.0 in region us-central1."),
    ("shared-gpu-request-over-one", "invalid request: maximum request size for shared resources is 1; found 2"),
    ("gang-does-not-fit", "2/4 tasks in gang unschedulable: pod group is not ready"),
    # Slurm
    ("slurm-request-rejected", f"srun: error: Unable to allocate resources: {_NO_CONFIGURATION}"),
    ("slurm-request-rejected", "Unable to create step for job 7: Invalid generic resource (gres) specification"),
    ("slurm-request-rejected", "sbatch: error: Batch job submission failed: Invalid feature specification"),
    ("slurm-request-rejected", "sbatch: error: Failed to validate job spec, --gpus < -N"),
    ("slurm-request-rejected", _SBATCH.format("Jobs in this partition must ask for a GPU", "Unspecified error")),
    ("slurm-request-rejected", _SBATCH.format("QOSMinGRES", _POLICY)),
    ("quota-exceeded", _SBATCH.format("QOSMaxGRESPerJob", _POLICY)),
    ("quota-exceeded", f"salloc: error: Job submit/allocate failed: {_POLICY}"),
    ("quota-exceeded", "JobState=PENDING Reason=QOSGrpGRES Dependency=(null)"),
    ("gpus-busy", _STEP_WAITS),
    ("driver-error", "Reason=gres/gpu count reported lower than configured (3 < 4)"),
    ("gpu-bound-per-task", "slurmstepd: error: Not enough gres to bind 2 per task"),
    ("gpu-bound-per-task", "GTL_DEBUG: [1] cuIpcOpenMemHandle: invalid argument, CUDA_ERROR_INVALID_VALUE"),
    ("gpu-bound-per-task", "transport/p2p.cc:275 NCCL WARN Cuda failure 101 'invalid device ordinal'" + _SRUN_ENDS),
    ("gpu-bound-per-task", "You requested gpu: [0, 1]\n But your machine only has: [0]" + _SRUN_ENDS),
    ("gpu-bound-per-task", "#SBATCH --gpus-per-task=1\nn1: Test CUDA failure common.cu:9 'invalid device ordinal'"),
    ("too-few-gpus", "You requested gpu: [0, 1, 2]\n But your machine only has: [0, 1]"),
    ("ranks-exceed-gpus", "Invalid number of GPUs: 8 requested but only 4 were found."),
    # The kubelet's devices, and DRA
    ("device-plugin-not-running", "Allocate failed due to can't allocate unregistered device nvidia.com/gpu"),
    (
        "device-plugin-not-running",
        "GPU driver auto installation is disabled.\nWaiting for GPU driver libraries to be available.",
    ),
    ("gpus-busy", "requested number of devices unavailable for nvidia.com/gpu. Requested: 1, Available: 0"),
    (
        "gpu-hardware-fault",
        "Allocate failed due to device plugin GetPreferredAllocation rpc failed with err: rpc error: code = Unknown "
        "desc = error getting list of preferred allocation devices: unable to get device link information",
    ),
    ("dra-claim-not-prepared", f"Scheduled 1m default-scheduler Successfully assigned a/b to c\n{_UNPREPARED}"),
    ("dra-claim-not-prepared", "0/4 nodes are available: 4 cannot allocate all claims. still not schedulable"),
    ("dra-claim-not-prepared", "0/4 nodes are available: request a: device class gpu.nvidia.com does not exist."),
    ("dra-claim-not-prepared", "claim a/b: selector #0: CEL runtime error: no such key: memory"),
    # Queues and autoscalers
    ("quota-exceeded", _KUEUE + "resource nvidia.com/gpu unavailable in ClusterQueue"),
    ("gpus-busy", _KUEUE_WAITS),
    ("selector-matches-no-node", _KUEUE + "flavor a100 doesn't match node affinity"),
    ("missing-toleration", _KUEUE + "untolerated taint {spot true NoSchedule <nil>} in flavor a100"),
    ("gang-does-not-fit", _KUEUE + 'topology "racks" doesn\'t allow to fit any of 4 pod(s)'),
    (
        "quota-exceeded",
        _NONE_FREE.format("nvidia.com/gpu") + "\nall available instance types exceed limits for nodepool",
    ),
    ("no-gpu-nodes", _KARPENTER.format("has enough resources", '"nvidia.com/gpu":"1",')),
    ("cloud-gpu-quota", _KARPENTER.format("has the required offering", '"nvidia.com/gpu":"1",')),
    ("selector-matches-no-node", "GKE Warden rejected the request: [denied by autogke-gpu-limitation]"),
    ("quota-exceeded", "Non-preemptible workload is over quota. Workload requested 4 GPUs, but team quota is 2 GPUs"),
    ("gpus-busy", "no nodes with enough resources were found: 3 node(s) didn't have enough resources: GPUs."),
    ("more-gpus-than-any-node", "Max GPU resources available in a single node in the default node-pool is topped at 4"),
    ("no-gpu-nodes", "No node in the default node-pool has GPU resources"),
    ("resource-name-mismatch", "device-plugin GPU requests cannot be scheduled on DRA-only nodes"),
    ("no-gpu-nodes", _RAY.format("{'CPU': 1.0, 'GPU': 1.0}")),
    ("too-few-gpus", "ValueError: Cannot provide a placement group requiring 4 GPUs"),
    ("too-few-gpus", _TUNE.format(2.0, 1.0)),
    ("no-gpu-nodes", _TUNE.format(1.0, 0)),
    # The clouds
    ("cloud-gpu-quota", _SKY.format("{'H100': 8}")),
    ("gpus-busy", "Failed to acquire resources (GPUs) in context lab for {Kubernetes({'L4': 1})}."),
    ("selector-matches-no-node", "Catalog does not contain any instances satisfying the request: 1x GCP({'L4': 3})."),
    ("selector-matches-no-node", "Could not detect GPU labels in Kubernetes cluster."),
    ("more-gpus-than-any-node", "No GPU nodes found with 8 or more GPUs."),
    ("cloud-gpu-quota", "CapacityError: Unable to provision requested ML compute capacity."),
    ("cloud-gpu-quota", "Insufficient vcpu quota requested 24, remaining 0 for family standardNCADSA100v4Family"),
]

HARMLESS = [
    _SBATCH.format("QOSMaxWallDurationPerJobLimit", _POLICY),
    _SBATCH.format("AssocMaxSubmitJobLimit", _POLICY),
    _SBATCH.format("QOSMaxMemoryPerUser", _POLICY),
    _SBATCH.format("Memory specification can not be satisfied", _NO_CONFIGURATION),
    _SBATCH.format("You must name an account", "Unspecified error"),
    f"{_STEP_WAITS}\nsrun: Step created for StepId=7.1",
    "#SBATCH --gpus-per-task=1\nslurmstepd: error: *** JOB 7 ON n1 CANCELLED DUE TO TIME LIMIT ***" + _SRUN_ENDS,
    f"{_UNPREPARED}\nNormal Started 2s kubelet Started container main",
    "4 cannot allocate all claims.\nScheduled 1m default-scheduler Successfully assigned a/b to c",
    "no healthy devices present; cannot allocate unhealthy devices example.com/cdrom, which is unexpected",
    f"{_KUEUE_WAITS}\nQuota reserved in ClusterQueue team, wait time since queued was 60s",
    _KUEUE + "insufficient unused quota for cpu in flavor gpu-nodes, 2 more needed",
    _KARPENTER.format("has enough resources", ""),
    "no nodes with enough resources were found: 3 node(s) didn't have enough resources: CPU cores.",
    _RAY.format("{'CPU': 64.0}"),
    _TUNE.format(1.0, 1.0),
    _SKY.format("cpus=4"),
    _SKY.format("{'H100': 8}") + "\nCluster launched: train.",
    "Insufficient vcpu quota requested 8, remaining 2 for family standardDSv3Family for region eastus.",
    "2m Warning FailedScheduling pod/a-1 0/3 nodes are available: 3 Insufficient nvidia.com/gpu.\n"
    "1m Normal Scheduled pod/a-1 Successfully assigned default/a-1 to n1",
    "FailedScaleUp 5m cluster-autoscaler GCE out of resources\nScheduled 1m volcano Successfully assigned a/b to c",
    "FailedScheduling 3 Insufficient nvidia.com/gpu\nScheduled 1m default-scheduler Successfully assigned a/b to c",
]
