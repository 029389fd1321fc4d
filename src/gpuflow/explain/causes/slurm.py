"""The causes that Kubernetes and Slurm share, reworded for Slurm."""

from ...check.cause import Cause

_SINFO = "`sinfo -o '%P %D %G %f'`"

# Code -> (summary, fix, how to confirm).
_WORDING = {
    "invalid-resource-name": (
        "The GPU is requested under a name or in a form that Slurm does not recognize.",
        "Write `--gres=gpu:COUNT` or `--gres=gpu:TYPE:COUNT`, with one type, and no variable.",
        f"The request is spelt differently from what {_SINFO} shows. Case matters.",
    ),
    "fractional-gpu": (
        "The number of GPUs is not a whole number.",
        "Ask for whole GPUs. For part of one, use a MIG type or `--gres=shard:N`, if the cluster has those.",
        "",
    ),
    "zero-gpu-request": ("The job asks for 0 GPUs.", "Leave the option out for a CPU job, or ask for at least 1.", ""),
    "gpu-request-dropped": (
        "The script has a GPU request that sbatch ignores.",
        "Start the line with `#SBATCH`, above the first command, and put all GRES into one `--gres`.",
        "`scontrol show job` has no GPU in `ReqTRES`.",
    ),
    "no-gpu-nodes": (
        "No node of the job's partition offers a GPU.",
        f"Set `--partition` to a partition that has GPUs. {_SINFO} lists them.",
        f"{_SINFO} shows no `gpu` for the partition.",
    ),
    "more-gpus-than-any-node": (
        "The job asks for more GPUs on one node than any node has, so waiting will never help.",
        "Ask for fewer GPUs, or spread the job over more nodes, because `--gres` is a count per node.",
        f"The request is above every GPU count in {_SINFO}. Run `gpuflow fit` to confirm.",
    ),
    "gpus-busy": (
        "The job will fit once other jobs finish.",
        "Wait, allow more GPU models, or give a shorter `--time`. `squeue --me --start` shows Slurm's estimate.",
        "A node has enough GPUs, but other jobs or steps are using them. Run `gpuflow fit` to confirm.",
    ),
    "selector-matches-no-node": (
        "No node of the job's partition has the GRES type or the features that the job asks for.",
        f"Ask for what {_SINFO} lists, matching its case. `gpuflow site detect` finds each model's names.",
        f"{_SINFO} does not list the name for that partition. Run `gpuflow fit` to confirm.",
    ),
    "insufficient-cpu-or-memory": (
        "The GPU nodes do not have enough CPUs or memory for the request.",
        "Ask for less with `--cpus-per-task` or `--mem`. `sinfo -o '%P %G %c %m'` shows what the nodes have.",
        "Run `gpuflow fit` to confirm.",
    ),
    "gang-does-not-fit": (
        "The job asks for more nodes than can run it.",
        "Ask for fewer nodes, or allow more GPU models.",
        "The job starts with `--nodes=1`.",
    ),
    "quota-exceeded": (
        "The job would exceed a GPU limit of its QOS or account.",
        "Ask for fewer GPUs, wait for your other jobs, or use another `--qos` or `--account`.",
        "`sacctmgr show qos` or `sacctmgr show association user=$USER` shows the limit.",
    ),
}


def worded_for_slurm(cause: Cause) -> Cause:
    if cause.code not in _WORDING:
        return cause
    summary, fix, how_to_confirm = _WORDING[cause.code]
    return cause._replace(summary=summary, fix=fix, fix_at={}, how_to_confirm=how_to_confirm)
