"""The messages of Slurm, and of programs that fail because it binds GPUs to tasks."""

from ..scheduler_readers import read_lightning_devices
from ..signature import CERTAIN, LIKELY, POSSIBLE, SUPPORTING, signature

# How sbatch, srun, salloc and `--test-only` introduce the controller's answer.
_REFUSED = "{job submission failed|Unable to allocate resources|submit/allocate failed|allocation failure}"
# Prefixes for reasons that are too short to search for alone: in a refusal, in `scontrol show job`, and in `squeue`.
_AS_REASON = "{error:|Reason=|PD 0:00 1|PD 0:00 2|PD 0:00 4}"

SIGNATURES = (
    # Slurm's slurm_errno.c
    signature(
        LIKELY,
        "slurm-request-rejected invalid-resource-name no-gpu-nodes",
        "Invalid generic resource (gres) specification",
        "Invalid Trackable RESource (TRES) specification",
    ),
    signature(
        LIKELY,
        "slurm-request-rejected more-gpus-than-any-node selector-matches-no-node",
        "Requested node configuration is not available",
        not_soon_after=["can not be satisfied"],  # printed for memory, CPUs and disk
    ),
    signature(
        LIKELY,
        "slurm-request-rejected selector-matches-no-node",
        "Invalid {|preferred} feature specification",
        "invalid partition specified: # gpu",
    ),
    signature(
        LIKELY,
        "gpus-busy slurm-request-rejected",  # a step also waits for GPUs that another step of its job holds
        "Requested nodes are busy",
        cleared_by=["Step created for {job|StepId}"],
    ),
    # Slurm's slurm_errno.c, slurm_opt.c and gres.c
    signature(
        CERTAIN,
        "slurm-request-rejected",
        "Duplicate generic resource (gres) specification",
        "Invalid GRES specification (with and without type identification)",
        "Requested GRES option unsupported by configured SelectType plugin",
        "Insufficient GRES available in allocation",
        "Failed to validate job spec * {--gpus|--gres|--cpus-per-gpu|--ntasks-per-gpu}",
        "Failed to ensure --gpus >=",
        "--gpus-per-socket option requires --sockets-per-node",
        "--ntasks-per-tres needs either a GRES GPU specification",
        "is mutually exclusive with --ntasks-per-gpu",
        "--cpus-per-gpu {is|are} mutually exclusive",
        "--gpus-per-node and --gres=gpu are mutually exclusive",
        "Inconsistent values set {to --|by environment variables SLURM_}ntasks-per-gpu",
        "You can not have --tres-per-task=gres/gpu",
        "Invalid {--gpu-bind argument|--gpu-freq argument|--gres-flags specification|--gres-flags combo}",
        "option '--gpu * is ambiguous; possibilities: '--gpu",
        "{sbatch|srun|salloc}: unrecognized option '--{gpu|gres}",
    ),
    # A site's job_submit plug-in prints its own refusal, and then Slurm adds a generic error.
    signature(
        LIKELY,
        "slurm-request-rejected",
        f"error: ... {{gpu|gres}} ... {_REFUSED}: {{Unspecified error|Access/permission denied}}",
        "sbatch: error: GPU {jobs|type|resource|number}",
    ),
    # Slurm's job_state_reason.c. The reason comes first, and may be about time, CPUs, memory or a count of jobs.
    signature(
        LIKELY,
        "quota-exceeded slurm-request-rejected",
        "Job violates accounting/QOS policy",
        not_soon_after=[
            "{Job|Jobs|User|Account|Cpu|Mem|Node|Wall|Minutes}Limit",
            "{Mem|Memory|Cpu|Node|Billing}Per",
            "{CpuNotSatisfied|QOSMinMemory|GrpBilling|QOSMinGRES|SubmitJobsPer}",
        ],
    ),
    signature(
        CERTAIN,
        "quota-exceeded slurm-request-rejected",
        "{QOS|Assoc}MaxGRES{PerJob|PerNode|MinutesPerJob}",
        "{QOSMaxGRESPerUser|MaxGRESPerAccount|MaxGRESRunMinsPer}",
        f"{_AS_REASON} {{QOS|Assoc}}GrpGRES",
        cleared_by=["has been allocated resources"],
    ),
    signature(CERTAIN, "slurm-request-rejected gpu-not-requested", f"{_AS_REASON} QOSMinGRES"),
    # Why slurmctld drains a node, in gres.c
    signature(
        LIKELY,
        "driver-error gpu-hardware-fault no-gpu-found",
        "gres/gpu count {reported lower than configured|too low}",
    ),
    signature(
        LIKELY,
        "gpu-bound-per-task ranks-exceed-gpus slurm-request-rejected",
        "Not enough {|shared} gres to bind # per task",
        "does not specify any devices within the allocation",
    ),
    # Cray MPICH and NCCL map a peer's GPU, which the task's cgroup hides.
    signature(
        LIKELY,
        "gpu-bound-per-task",
        "GTL_DEBUG: # {cuIpcOpenMemHandle|hsa_amd_ipc_memory_attach}",
        "Cuda failure 101 'invalid device ordinal'",
        "transport/{p2p|shm}.cc:# NCCL WARN Cuda failure 'invalid device ordinal'",
    ),
    # nccl-tests and Lightning pick the device by local rank.
    signature(POSSIBLE, "gpu-bound-per-task", "Test CUDA failure * 'invalid device ordinal'"),
    signature(POSSIBLE, "gpu-bound-per-task", "But your machine only has", reader=read_lightning_devices),
    signature(
        LIKELY,
        "ranks-exceed-gpus gpu-bound-per-task too-few-gpus",
        "Invalid number of GPUs: # requested but only # were found",
        "in Lightning, but the number of tasks per node configured in SLURM",
    ),
    # `--gpus-per-task` implies a binding.
    signature(
        SUPPORTING,
        "gpu-bound-per-task",
        "{SBATCH --|SLURM_|srun --}gpus-per-task",
        "{SBATCH --|SLURM_}gpu-bind={closest|single|per_task|map_gpu|mask_gpu}",
        "tres-bind=gres/gpu:{per_task|single|closest}",
    ),
    signature(SUPPORTING, "gpu-bound-per-task", "srun: error: * task * Exited with exit code"),
)
