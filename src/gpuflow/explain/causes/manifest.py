"""The causes that only a file can show. Their rules are in `lint`."""

from ...check.cause import WARNING, Cause

GPU_KEY_MISPLACED = Cause(
    "gpu-key-misplaced",
    "A GPU key stands anywhere but under `resources.limits` or `requests`, where the API server may drop it silently.",
    "Put it under the container's `resources.limits`, indented further than `limits:`.",
)
INVALID_RESOURCE_NAME = Cause(
    "invalid-resource-name",
    "The GPU is asked for under a name that nothing offers.",
    "Use the exact name, such as `nvidia.com/gpu`.",
    {"htcondor": "Write `request_gpus`."},
    how_to_confirm="The name in the message is not spelt as the nodes spell theirs.",
)
REQUESTS_NOT_EQUAL_LIMITS = Cause(
    "requests-not-equal-limits",
    "The GPU request differs from its limit, or has none.",
    "Give the same number under `limits`, or give only `limits`.",
)
FRACTIONAL_GPU = Cause(
    "fractional-gpu",
    "The number of GPUs is not a whole number.",
    "Ask for whole GPUs. For part of one, use a MIG slice or a shared resource key.",
    {"htcondor": "Ask for whole GPUs. A job with a fraction stays idle, and can hold up those behind it."},
)
ZERO_GPU_REQUEST = Cause(
    "zero-gpu-request",
    "A GPU key has the value 0, so the job gets no GPU.",
    "Leave the key out for a CPU job, or ask for at least 1.",
    severity=WARNING,
)
GPU_REQUEST_DROPPED = Cause(
    "gpu-request-dropped",
    "The job says which GPU it wants, and requests none.",
    "Add the GPU's key under the container's `resources.limits`.",
    {"htcondor": "Add `request_gpus = 1`."},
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
    "An MPI launcher that is no worker requests a GPU, which a worker then cannot have.",
    "Take the GPU off the launcher, or set `runLauncherAsWorker: true`.",
    severity=WARNING,
    how_to_confirm="The launcher's template has a GPU limit.",
)
NODES_NEVER_JOIN = Cause(
    "nodes-never-join",
    "torchrun is told of more nodes than it is started on, so it waits until its time limit.",
    "Make `--nnodes` the number of nodes that the job starts it on.",
)

CAUSES = tuple(value for value in list(globals().values()) if isinstance(value, Cause))
