"""The causes that only a log can show."""

from ...check.cause import NODE, Cause

CAUSES = (
    Cause(
        "gpu-out-of-memory",
        "The program needs more memory than the GPU has free.",
        "Lower the batch size or the sequence length, or use mixed precision, gradient checkpointing or a smaller "
        "model. Otherwise spread the model over more GPUs, or ask for a larger one with the spec's `min_memory`.",
        how_to_confirm="`nvidia-smi` shows the job's own process filling the GPU, with no other process on it.",
    ),
    Cause(
        "visible-devices-uuid-not-parsed",
        "A program reads CUDA_VISIBLE_DEVICES as integers, but the scheduler put a `GPU-` or `MIG-` id there.",
        "Upgrade the program, or have it use device numbers from 0 and leave the variable alone. Do not overwrite "
        "the variable with `0`, except in a container that sees only its own GPU, because GPU 0 may be another job's.",
        how_to_confirm="CUDA_VISIBLE_DEVICES starts with `GPU-` or `MIG-`.",
    ),
    Cause(
        "memlock-too-low",
        "InfiniBand cannot register memory, because the limit on locked memory is too low.",
        "Raise it with `ulimit -l unlimited`, or in /etc/security/limits.conf.",
        fix_at={
            "slurm": "Have an administrator set LimitMEMLOCK=infinity for slurmd, and keep Slurm from propagating it.",
            "kubernetes": "Add the IPC_LOCK capability, or have containerd run with LimitMEMLOCK=infinity.",
            "docker": "Start the container with `--ulimit memlock=-1`.",
        },
        blame=NODE,
        how_to_confirm="`ulimit -l` in the job is not `unlimited`.",
    ),
    Cause(
        "no-wheel-for-platform",
        "The installer finds no wheel for this CPU architecture, C library or Python.",
        "Use a combination of Python and package version that has a wheel. The package's files on the index show "
        "which do. Build the image for linux/amd64 (`--platform`), on a base with glibc 2.28 or later. On Arm, use a "
        "version and an index that have aarch64 wheels.",
        how_to_confirm="The index has no file of the package for this `uname -m`, `ldd --version` or Python.",
    ),
    Cause(
        "wheel-index-missing",
        "A requirement has a local version, such as `+cu124`, but the installer was not given the index that has it.",
        "Add the index that publishes this build. PyPI has no version with a `+`.",
        how_to_confirm="The versions that the installer lists have no `+`.",
    ),
    Cause(
        "gpu-lacks-feature",
        "The program uses bf16, FP8, FlashAttention or a quantization scheme that this GPU's generation lacks.",
        "Set the spec's `min_capability` (8.0 for bf16 and FlashAttention 2, 8.9 for FP8), or turn the feature off.",
        how_to_confirm="The message names a capability above the GPU's, and the program runs in float16.",
    ),
    Cause(
        "nvls-multicast-broken",
        "NCCL cannot set up NVLink SHARP (NVLS) multicast on this node.",
        "Set NCCL_NVLS_ENABLE=0 to continue at a slightly lower speed. Have an administrator reset the GPUs and then "
        "restart the fabric manager.",
        blame=NODE,
        how_to_confirm="It works with NCCL_NVLS_ENABLE=0.",
    ),
    Cause(
        "cdi-spec-missing",
        "The container runtime has no CDI specification for the GPU, or a stale one, so the container never starts.",
        "Have an administrator run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml` on the node, and again "
        "after each driver upgrade.",
        blame=NODE,
        how_to_confirm="`nvidia-ctk cdi list` on the node does not list the device, or its file names another driver "
        "version.",
    ),
    Cause(
        "dra-claim-not-prepared",
        "The pod's ResourceClaim is not allocated, or the node's DRA driver cannot prepare it.",
        "Read `kubectl describe resourceclaim`, and the log of the DRA driver's kubelet plugin on the node.",
        blame=NODE,
        how_to_confirm="The pod has `resourceClaims`, and `kubectl get resourceclaims` shows one that is pending.",
    ),
    Cause(
        "slurm-request-rejected",
        "Slurm refuses the GPU request: no partition, node or step can provide it.",
        "Compare `--gres`, `--gpus` and `--partition` with `sinfo -o '%P %G %f'`. A step can ask only for GPUs that "
        "its job has.",
        how_to_confirm="`sbatch --test-only` with the same options fails too.",
    ),
)
