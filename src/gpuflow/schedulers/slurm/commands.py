"""Converts a batch script's commands to a `JobRecord`, and applies the Slurm-specific lint rules to them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping

from ...check.cause import WARNING, Fault
from ...check.rules import access
from ...explain.causes import manifest as causes
from ..common.job_record import Command, JobRecord, check_job
from ..common.launchers import read_launch, without_comments
from ..common.location import Location
from .request import Request, read_request
from .sbatch import Option, Word

_MASK = re.compile(r"""^\s*(export\s+)?CUDA_VISIBLE_DEVICES=["']?(\d[\d,]*)["']?(?=\s|;|$)\s*(\w?)""")
_STARTS_TASKS = re.compile(r"(?<![\w/.-])(srun|mpirun|mpiexec)\s")
_EXPLICIT_TASK_COUNT = re.compile(r"\s(-[nN]|--n(p|tasks|odes)\b|--tasks-per|-+map-by)")
_TASKS = re.compile(r"(?<![\w/.-])srun\s+(?:-\S+\s+)*?(?:-n\s*|--ntasks[=\s])(\d{1,6})\b")
_REACHES_NODES = re.compile(r"\b(srun|mpirun|mpiexec|ssh|pdsh|clush|ibrun|sbatch)\b")
_LOADS_CUDA = re.compile(r"(?i)\b(module\s+(load|add)|ml)\s.*\b(cuda|cudnn|rocm)|\bnvidia-smi\b|\s--nv\s")
_NO_REQUEST = causes.GPU_REQUEST_DROPPED._replace(fix="Add `#SBATCH --gres=gpu:1`, with the number of GPUs per node.")


def check_commands(options: Mapping[str, Option], commands: list[Word]) -> Iterator[Location]:
    request = read_request(options)
    texts = [Word(line, without_comments(text)) for line, text in commands]
    gpus = _gpus_per_node(options, request)
    if "exclusive" not in options:
        yield from _check_masks(texts, gpus)
    # Without `--nodes`, Slurm allocates as many nodes as the tasks or the GPUs need.
    nodes = request.nodes or int(not options.keys() & {"nodes", "ntasks", "gpus", "nodelist"})
    counts = (option.value for name, option in options.items() if name in ("nodes", "ntasks", "ntasks-per-node"))
    is_exact = not options.keys() & {"array", "ntasks-per-gpu"} and all(map(str.isdecimal, counts))
    is_single_node = is_exact and not any(_REACHES_NODES.search(text) for _, text in texts)
    is_mig = request.gpus and all(re.search(r"\dg\.\d+gb", gpu_type or "") for gpu_type in request.gpus)
    mig_line = next(option.line for option in options.values() if option.gpus()) if is_mig and request.tasks < 2 else 0
    yield from check_job(
        JobRecord(
            commands=[_command(word, request, nodes if is_exact else 0, is_single_node) for word in texts],
            gpus=gpus,
            nodes=nodes,
            request="`--gres`",
            variables=dict.fromkeys(("SLURM_NNODES", "SLURM_JOB_NUM_NODES"), str(nodes or "")),
            mig_line=mig_line,
        )
    )


def _gpus_per_node(options: Mapping[str, Option], request: Request) -> int:
    if "exclusive" in options:  # the job gets all the GPUs on its nodes, so the count is unknown
        return 0
    is_known = request.nodes or options.keys() & {"gres", "gpus-per-node"}
    is_known = is_known and (request.tasks or "gpus-per-task" not in options)
    return (sum(request.gpus.values()) if is_known else 0) or request.total_gpus  # the total is an upper bound


def _command(word: Word, request: Request, nodes: int, is_single_node: bool) -> Command:
    line, text = word
    if request.nodes and (stated := _TASKS.search(text)):
        return Command(line, text, copies=math.ceil(int(stated[1]) / request.nodes))
    if _STARTS_TASKS.search(text) and not _EXPLICIT_TASK_COUNT.search(text):
        return Command(line, text, copies=request.tasks or 1, nodes=nodes)
    return Command(line, text, nodes=int(is_single_node and nodes > 0))


def _check_masks(commands: list[Word], gpus: int) -> Iterator[Location]:
    for line, text in commands:
        mask = _MASK.match(text)
        # When set for a single command, the variable may just select a subset of the job's GPUs.
        is_subset = mask and mask[3] and not mask[1] and max(map(int, re.findall(r"\d{1,4}", mask[2]))) < (gpus or 99)
        if mask and not is_subset:
            message = "The script overwrites CUDA_VISIBLE_DEVICES, which Slurm sets to the job's GPUs."
            yield Location(line, access.visible_devices_wrong, Fault(message, severity=WARNING))


def check_missing_request(options: Mapping[str, Option], commands: list[Word]) -> Iterator[Location]:
    """Check a script that has no GPU request. Only warns, because the sbatch command line or the site may add one."""
    texts = [without_comments(text) for _, text in commands]
    partition = options.get("partition")
    launchers = {read_launch(text).launcher for text in texts} - {"", "mpirun", "Ray"}
    signs = {
        f"selects the partition `{partition and partition.value}`": partition and "gpu" in partition.value.lower(),
        "uses CUDA": any(map(_LOADS_CUDA.search, texts)),
        f"runs {min(launchers, default='')}": launchers,
    }
    seen = [sign for sign, applies in signs.items() if applies]
    if len(seen) > 1 and not options.keys() & {"exclusive", "constraint"}:
        fault = Fault(f"The script {', '.join(seen[:-1])} and {seen[-1]}, but asks for no GPU.", severity=WARNING)
        yield Location((partition or commands[0]).line, _NO_REQUEST, fault)
