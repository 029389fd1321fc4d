"""A scheduler-independent view of a job, and the lint rules that compare its commands with its resource request."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ...check.cause import WARNING, Fault, plural
from ...check.rules.allocation import ranks_exceed_gpus, several_mig_slices, too_few_gpus
from ...check.rules.injection import driver_not_injected
from ...explain.causes import manifest as causes
from ...frozen import FrozenDict
from .launchers import Launch, expand_variables, model_gpus, numeric_variables, read_launch, without_comments
from .location import Location

TOO_FEW = too_few_gpus._replace(
    fix="Request as many GPUs as the command uses, or configure it to use fewer.", fix_at={}
)
_TOO_MANY = ranks_exceed_gpus._replace(fix="", fix_at={})
_NO_DRIVER = driver_not_injected._replace(fix="Put `--nv` after `exec` or `run`, or `--rocm` for AMD GPUs.", fix_at={})
_BRANCHES = re.compile(r"\b(?:then|esac)\b|\|\|")  # a flag may be in a branch that never runs
_OTHER_NODES = re.compile(r"\bray\b|RAY_ADDRESS|--nnodes|--node[_-]rank|--headless|multi-node|mpirun")
_CONTAINER = re.compile(r"(?<![\w.-])(apptainer|singularity)\s+(?:-\S+\s+)*(?:exec|run|shell)\s+(?!\W*\$|instance:)")
_MOUNTS_DRIVER = re.compile(r"--nv|--rocm|(APPTAINER|SINGULARITY)_(NV|ROCM)")


class Command(NamedTuple):
    line: int
    text: str
    copies: int = 1  # on each node where it runs
    nodes: int = 0  # the number of nodes on which it runs


class JobRecord(NamedTuple):
    """A number that the file does not specify is 0."""

    commands: Sequence[Command]
    gpus: int  # on each node
    nodes: int
    request: str  # this scheduler's syntax for requesting GPUs, quoted in fixes
    variables: Mapping[str, str] = FrozenDict()  # the job's environment; an unknown value is empty
    image: str = ""
    mig_line: int = 0  # the line of the GPU request, if it requests MIG slices


def check_job(job: JobRecord) -> Iterator[Location]:
    texts = [without_comments(command.text) for command in job.commands]
    script, numbers = "\n".join([*texts, *job.variables]), numeric_variables(texts, job.variables)
    severity = WARNING if _BRANCHES.search(script) else None
    is_self_contained, mounts_driver = not _OTHER_NODES.search(script), _MOUNTS_DRIVER.search(script)
    for command, raw_text in zip(job.commands, texts, strict=True):
        text = expand_variables(raw_text, numbers)
        launch = read_launch(text)
        yield from _check_processes(job, command, launch)
        yield from _check_rendezvous(job, command, launch, severity)
        if is_self_contained and 0 < job.gpus * job.nodes < (needed := model_gpus(text, job.image)):
            message = f"The model is split over {needed} GPUs, but the job has {plural(job.gpus * job.nodes, 'GPU')}."
            yield Location(command.line, TOO_FEW, Fault(message, severity=severity))
        if job.gpus and not mounts_driver and (match := _CONTAINER.search(text)):
            # Only a warning, because a site can enable `--nv` for all jobs with `always use nv`.
            fault = Fault(f"Without `--nv`, `{match[1]}` does not mount the GPU driver in the container.")
            yield Location(command.line, _NO_DRIVER, fault._replace(severity=WARNING))
    if job.mig_line and job.gpus > 1 and "CUDA_VISIBLE_DEVICES" not in script:
        fault = Fault(f"The job asks for {job.gpus} MIG slices, but a process can use only one.")
        yield Location(job.mig_line, several_mig_slices, fault)


def _check_processes(job: JobRecord, command: Command, launch: Launch) -> Iterator[Location]:
    if not job.gpus:
        return
    if launch.offered > job.gpus:  # only a warning: users overstate the count on purpose, to share a GPU
        message = f"Ray is started with {plural(launch.offered, 'GPU')}, but the job requests {job.gpus}."
        yield Location(command.line, TOO_FEW, Fault(message, severity=WARNING))
    nodes = launch.nodes or job.nodes
    per_launcher = launch.processes or (math.ceil(launch.total / nodes) if nodes else 0)
    copies = 1 if launch.launcher == "mpirun" else command.copies
    if (processes := copies * max(per_launcher, 1)) <= job.gpus:
        return
    fault = Fault(f"The command starts {processes} processes on a node with {plural(job.gpus, 'GPU')}.")
    if copies == 1:
        hint = f"Lower `{launch.option}` to one process per GPU, or request more GPUs with {job.request}."
        yield Location(command.line, _TOO_MANY, fault._replace(hint=hint))
    elif per_launcher:
        hint = f"With {launch.launcher}, set `--ntasks-per-node=1`."
        yield Location(command.line, _TOO_MANY, fault._replace(hint=hint))
    else:
        yield Location(command.line, ranks_exceed_gpus, fault)


def _check_rendezvous(job: JobRecord, command: Command, launch: Launch, severity: str | None) -> Iterator[Location]:
    started = command.nodes * command.copies
    if launch.launcher == "torchrun" and 0 < started < launch.nodes:
        message = f"torchrun waits for {launch.nodes} nodes, but the job starts it on {started}."
        hint = "Prefix the command with `srun` to start it on every node." if command.nodes < job.nodes else ""
        # A single-node job may be one of several jobs that join the same rendezvous.
        fault = Fault(message, hint=hint, severity=WARNING if job.nodes == 1 or not job.gpus else severity)
        yield Location(command.line, causes.NODES_NEVER_JOIN, fault)
