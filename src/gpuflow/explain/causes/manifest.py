"""The causes that only a file can show. Their rules are in `lint`."""

from ...check.cause import WARNING, Cause

GPU_KEY_MISPLACED = Cause(
    "gpu-key-misplaced",
    "A GPU key is not under `resources.limits` or `requests`, so the API server may silently drop it.",
    "Put it under the container's `resources.limits`, indented further than `limits:`.",
)
INVALID_RESOURCE_NAME = Cause(
    "invalid-resource-name",
    "The GPU is requested under a resource name that no node offers.",
    "Use the exact name, such as `nvidia.com/gpu`.",
    fix_at={"htcondor": "Write `request_gpus`."},
    how_to_confirm="The name in the message is spelt differently from the nodes' resource name.",
)
REQUESTS_NOT_EQUAL_LIMITS = Cause(
    "requests-not-equal-limits",
    "The GPU request differs from its limit, or has no limit.",
    "Give the same number under `limits`, or give only `limits`.",
)
FRACTIONAL_GPU = Cause(
    "fractional-gpu",
    "The number of GPUs is not a whole number.",
    "Ask for whole GPUs. For part of one, use a MIG slice or a shared resource key.",
    fix_at={"htcondor": "Ask for whole GPUs. A job with a fraction stays idle, and can hold up the jobs behind it."},
)
ZERO_GPU_REQUEST = Cause(
    "zero-gpu-request",
    "A GPU key has the value 0, so the job gets no GPU.",
    "Leave the key out for a CPU job, or ask for at least 1.",
    severity=WARNING,
)
GPU_REQUEST_DROPPED = Cause(
    "gpu-request-dropped",
    "The job says which GPU it wants, but does not request a GPU.",
    "Add the GPU's key under the container's `resources.limits`.",
    fix_at={"htcondor": "Add `request_gpus = 1`."},
    how_to_confirm="The pod as it was submitted has no GPU under `resources.limits`.",
)
GPU_MEMORY_WITHOUT_UNIT = Cause(
    "gpu-memory-without-unit",
    "`gpus_minimum_memory` is a small bare number, which HTCondor reads as megabytes.",
    "Add the unit, as in `40GB`.",
    severity=WARNING,
)
LAUNCHER_HOLDS_GPU = Cause(
    "launcher-holds-gpu",
    "An MPI launcher that is not a worker requests a GPU, which is then unavailable to the workers.",
    "Remove the GPU from the launcher, or set `runLauncherAsWorker: true`.",
    severity=WARNING,
    how_to_confirm="The launcher's template has a GPU limit.",
)
NODES_NEVER_JOIN = Cause(
    "nodes-never-join",
    "torchrun expects more nodes than it is started on, so it waits until it times out.",
    "Set `--nnodes` to the number of nodes that the job starts torchrun on.",
)

CAUSES = tuple(value for value in list(globals().values()) if isinstance(value, Cause))
