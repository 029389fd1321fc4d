"""The messages that GPU faults print, by the part of the stack that prints them."""

from . import (
    compilers,
    containers,
    cuda,
    extensions,
    frameworks,
    hardware,
    hosts,
    installers,
    libraries,
    memory,
    networking,
    quotas,
    schedulers,
    slurm,
)

_PARTS = (
    cuda,
    libraries,
    hosts,
    hardware,
    memory,
    networking,
    containers,
    frameworks,
    extensions,
    compilers,
    installers,
    schedulers,
    quotas,
    slurm,
)
SIGNATURES = tuple(signature for part in _PARTS for signature in part.SIGNATURES)

# Phrases that show where a job ran, most specific first. They select the wording of a fix.
PLACES = {
    "flyte": "{site-packages/flytekit|FlyteScopedUserException}",
    "metaflow": "{site-packages/metaflow|Validating your flow}",
    "htcondor": "{_CONDOR_AssignedGPUs|condor/execute/dir}",
    "slurm": "{slurmstepd: error|SLURM_JOB_NODELIST|SLURM_GPUS_ON_NODE|Batch job submission failed|"
    "srun: error: Unable|task #: Exited with exit code|Job submit/allocate failed|queued and waiting for resources|"
    "allocation failure: Invalid|JobState=PENDING|NODES NODELIST(REASON)|QOSMaxGRESPerUser|QOSMaxGRESPerJob|"
    "AssocMaxGRESPerJob|Requested node configuration is|Invalid generic resource (gres)}",
    "kubernetes": "{default-scheduler|nodes are available|failed to create containerd task}",
    "docker": "docker: Error response from daemon",
}
