"""Rendering a job as a Slurm batch script."""

from __future__ import annotations

import math
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ...check.expectation import CHECKED_VARIABLE
from ...check.report import EXIT_NODE_FAULT, EXIT_TASK_FAULT
from ...delivery.shell_step import HOOK_STATUSES, mark_as_checked
from ...errors import PlanError
from ...formats.quantity import parse_quantity
from ...plan.notes import PlanWarning
from ..common.job import RETRIES, Job, rendezvous_warnings
from ..common.scheduler import Target
from .srun import split_srun
from .step import BAD_NODE, CHECK_ONLY, KNOWN_STATUS, step_script

REQUEUED = "gpuflow: requeuing"  # separates two attempts in the job's log

# The check is passed on stdin, because as an argument it would flood `ps` and the accounting database.
_MAIN = f"""\
main() {{
  check=$(cat) status=0
  unset {CHECKED_VARIABLE}  # may be inherited from a job that submitted this one
  # The check runs as a separate step on every node, and srun returns the highest status.
  said=$(SLURM_KILL_BAD_EXIT=0 step sh -s -- "$@" <<< "{CHECK_ONLY} $check") || status=$?
  case $status in
    {EXIT_TASK_FAULT}) exit {EXIT_TASK_FAULT} ;;
    {EXIT_NODE_FAULT}) leave "$(sed -n 's/.*{BAD_NODE}//p' <<< "$said" | paste -sd,)"; exit {EXIT_NODE_FAULT} ;;"""
# The import hook is set up in the command's step, because its container may have a different /tmp and PYTHONPATH.
# If srun does not pass the variable on, the command runs without the hook.
_IMPORT_HOOK_CASE = f"""\
    {HOOK_STATUSES}) # The check continues when the command imports a GPU library.
      export GPUFLOW_STEP="unset GPUFLOW_STEP; {KNOWN_STATUS}=$status; $check"
      START sh -c $'eval "${{GPUFLOW_STEP-}}"; exec "$@"' sh "$@" ;;"""
_REQUEUE = f"""\
# Requeue the job, with these nodes excluded.
leave() {{
  [ "${{SLURM_RESTART_COUNT:-0}}" -lt {RETRIES} ] || return 0
  id=$SLURM_JOB_ID  # for an array's last task, this ID would mean the whole array
  [ -z "${{SLURM_ARRAY_JOB_ID-}}" ] || id=${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID
  excluded=$(squeue --noheader --jobs="$id" --format=%x)
  bad=${{1:-$SLURM_JOB_NODELIST}}  # all nodes, if the check's output was redirected
  echo "{REQUEUED} job $id without $bad" >&2
  trap '' TERM  # the requeue signals this shell, and only a pending job can be updated
  scontrol requeue "$id" && scontrol update JobId="$id" ExcNodeList="${{excluded:+$excluded,}}$bad"
  scontrol update JobId="$id" Prefer= 2> /dev/null || true  # or it stays pending once no preferred node is left
}}

# The long line below is the check. Do not edit it.
main "$@" <<'CHECK'"""

_RENDEZVOUS = """\
# torchrun reads its options from these. Each job has its own port, since jobs share nodes.
export PET_NNODES=$SLURM_JOB_NUM_NODES PET_NPROC_PER_NODE={processes} PET_RDZV_BACKEND=c10d PET_RDZV_ID=$SLURM_JOB_ID
export PET_RDZV_ENDPOINT=$SLURMD_NODENAME:$((20000 + SLURM_JOB_ID % 10000))"""


# Slurm 22.05 to 23.02 do not pass the job's CPUs on to a step.
_CPUS_OPTION = '${SLURM_CPUS_PER_TASK:+--cpus-per-task="$SLURM_CPUS_PER_TASK"}'
_WRAPPERS = ("sh", "bash", "dash", "zsh", "env", "time", "timeout", "nohup", "nice", "stdbuf")
_SRUN_WORD = re.compile(r"(?<![\w.-])srun\s")
_SRUN_LINE = "^[ \t]*(exec +|time +|[A-Za-z0-9_]+=[^ ]* +)*([^ #]*/)?srun[ \t]"  # for both `re` and `grep -E`
_SCRIPT_NAME = re.compile(r"[^-].*\.(sh|bash|sbatch|slurm)")
_MAX_SCRIPT_BYTES = 1 << 20


class _Launch(NamedTuple):
    options: Sequence[str] = ()  # srun options, quoted
    prefix: Sequence[str] = ()  # the words in front of the command, quoted
    exports: Mapping[str, str] = {}


class _Steps(NamedTuple):
    """The shell functions that launch the check and the command. `step` runs its arguments once on each node."""

    command: Sequence[str]
    step: str
    run: str | None = None  # the body of `run`, for a command that `step` cannot start


def _script(job: Job) -> str:
    if not job.command:
        raise PlanError("a batch script needs a command. Give it after `--`.")
    plan, launch = job.plan, _launch(job)
    gpuflow_env = {name: value for name, value in plan.task_env().items() if name not in plan.placement.env}
    steps = _steps(job, launch)
    start = "run" if steps.run else "step"
    cases = [
        _IMPORT_HOOK_CASE.replace("START", start),
        f'    *) {mark_as_checked(plan.expectation.needed)}; {start} "$@" ;;',
        "  esac",
        "}",
        "",
    ]
    blocks = [
        header(job),
        ["# Your own set-up, such as `module load`, goes here."],
        [f'set -- {_command(steps.command)} "$@"'],
        [_RENDEZVOUS.format(processes=max(1, plan.placement.gpu_count))],
        [
            *(f"export {name}={_quoted(value)}" for name, value in (gpuflow_env | dict(launch.exports)).items()),
            'export SLURM_KILL_BAD_EXIT="${SLURM_KILL_BAD_EXIT:-1}"  # if one rank fails, stop the others',
        ],
        [
            f'step() {{ {steps.step} "$@"; }}',
            *([f"run() {{ {steps.run}; }}"] if steps.run else []),
        ],
        [_MAIN, *cases, _REQUEUE, step_script(plan, job.check_from), "CHECK"] if plan.has_check else [f'{start} "$@"'],
    ]
    return "\n\n".join(map("\n".join, blocks)) + "\n"


def _steps(job: Job, launch: _Launch) -> _Steps:
    """Avoids nesting the user's srun in a step, where it would wait for the resources that the step holds."""

    def srun(*options: str, program: str = "srun") -> str:
        return " ".join([_quoted(program), "--export=ALL", _CPUS_OPTION, *launch.options, *options, *launch.prefix])

    first, *arguments = job.command
    if os.path.basename(first) == "srun" and not {":", "--multi-prog"}.intersection(arguments):
        user_srun = split_srun(arguments)
        # The check has to see the command's container, and all of the node's GPUs.
        container = [_quoted(option) for option in user_srun.options if re.match("--(no-)?container", option)]
        run = f'{srun(*map(_quoted, user_srun.options), program=first)} "$@"' if user_srun.options else None
        return _Steps(user_srun.program, srun(*container, program=first), run)
    image = job.plan.environment.image
    run_once = " ".join(["SLURM_EXPORT_ENV=ALL", *launch.prefix, '"$@"'])
    if _calls_srun(job.command):
        if image:
            raise PlanError(
                f"the command calls srun, which cannot run inside the image `{image}`. Write the command as "
                "`srun OPTIONS PROGRAM` with one program, or leave srun out."
            )
        return _Steps(job.command, srun(), run_once)
    if job.workers.count == 1:  # with `--overlap`, a nested srun shares the step's resources
        return _Steps(job.command, srun("--overlap"))
    scripts = [_quoted(word) for word in _possible_scripts(job.command) if _SCRIPT_NAME.fullmatch(word)]
    if scripts and not image:  # a script may exist only on the cluster, or change after rendering
        has_srun = f"grep -qsE {_quoted(_SRUN_LINE)} {' '.join(scripts)}"
        note = "echo 'gpuflow: the script calls srun, so it starts only on the first node' >&2"
        return _Steps(job.command, srun(), f'if {has_srun}; then {note}; {run_once}; else step "$@"; fi')
    return _Steps(job.command, srun())


def _is_wrapped(command: Sequence[str]) -> bool:
    return os.path.basename(command[0]) in ("srun", *_WRAPPERS)


def _possible_scripts(command: Sequence[str]) -> Sequence[str]:
    return command if _is_wrapped(command) else command[:1]


def _calls_srun(command: Sequence[str]) -> bool:
    """Whether the command calls srun, either directly or in a shell script that is readable on this machine."""
    if _is_wrapped(command) and _SRUN_WORD.search(" ".join(command)):
        return True
    for path in filter(os.path.isfile, _possible_scripts(command)):
        with suppress(OSError), open(path, "rb") as file:
            if any(re.match(_SRUN_LINE.encode(), line) for line in file.read(_MAX_SCRIPT_BYTES).splitlines()):
                return True
    return False


def header(job: Job) -> list[str]:
    return ["#!/bin/bash", *(f"#SBATCH {option}" for option in _options(job))]


def _options(job: Job) -> Iterator[str]:
    workers = job.workers
    options = {
        "job-name": job.name,
        "nodes": workers.count,
        "ntasks-per-node": 1,
        **job.plan.placement.sbatch,
        "cpus-per-task": math.ceil(parse_quantity(workers.cpu) or 0),
        "mem": workers.memory and f"{math.ceil((parse_quantity(workers.memory) or 0) / 2**20)}M",
    }
    yield from (f"--{name}={value}" for name, value in options.items() if value)
    if job.plan.has_check:
        yield from ("--requeue", "--open-mode=append")  # append, so that a retry keeps the earlier report


def _command(command: Sequence[str]) -> str:
    """Uses `sh -c` where needed: srun splits at a lone `:`, and `env` reads a first word with `=` as an assignment."""
    if ":" in command or "=" in command[0]:
        command = ["sh", "-c", f'exec {shlex.join(command)} "$@"', "sh"]
    return " ".join(map(_quoted, command))


def _quoted(text: str) -> str:
    """Quote on one line, because sbatch rejects carriage returns. `$'...'` also makes shellcheck read `$` as text."""
    if not re.search(r"[\x00-\x1f\x7f$`\\~\u2018-\u201f]", text):
        return shlex.quote(text)
    escaped = re.sub(r"[\\']", r"\\\g<0>", text)
    return "$'" + re.sub(r"[\x00-\x1f\x7f]", lambda match: f"\\x{ord(match[0]):02x}", escaped) + "'"


def _launch(job: Job) -> _Launch:
    """The spec's variables are set only in the step, because a custom PATH could hide srun from the script."""
    image, variables = job.plan.environment.image, job.plan.placement.env
    env = ["env", *(f"{name}={_quoted(value)}" for name, value in variables.items())] if variables else []
    if not image:
        return _Launch(prefix=env)
    runtime = job.site.slurm.get("container_runtime")
    vendor = job.plan.expectation.vendor if job.plan.placement.gpu_count else None
    is_file = image.startswith(("/", "./", "../")) or image.endswith((".sif", ".sqsh", ".squashfs"))
    if runtime is None:
        raise PlanError(
            f"site `{job.site.name}` has no container runtime to run the image `{image}`. Set its "
            "`slurm.container_runtime` to `apptainer`, `singularity` or `pyxis`."
        )
    if runtime == "pyxis":
        # Enroot injects the driver only if asked, and Slurm's device mask and cgroup then choose the GPUs.
        enroot_variables = ("NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES") if vendor == "nvidia" else ()
        enroot_uri = re.sub(r"^([^/]*[.:][^/]*|localhost)/", r"\1#", image.removeprefix("docker://"))
        name = image if image.startswith(("/", ".")) else f"./{image}" if is_file else enroot_uri
        flags = [f"--container-image={_quoted(name)}", '--container-mounts="$PWD:$PWD"', '--container-workdir="$PWD"']
        if job.plan.has_check:  # a named container is imported once per node, for both the check and the command
            flags.append('--container-name="gpuflow-$SLURM_JOB_ID"')
        return _Launch(options=flags, prefix=env, exports={key: variables.get(key, "all") for key in enroot_variables})
    flags = [runtime, "exec", *{"nvidia": ["--nv"], "amd": ["--rocm"]}.get(str(vendor), ()), "--no-eval"]
    name = image if is_file or "://" in image else f"docker://{image}"
    # With this prefix, a variable overrides the image's value, and LD_LIBRARY_PATH keeps the driver's directory.
    exports = {f"{runtime.upper()}ENV_{key}": value for key, value in variables.items()}
    return _Launch(prefix=[*flags, _quoted(name)], exports=exports)


def _warnings(job: Job) -> list[str]:
    warnings, count = rendezvous_warnings(job) if job.workers.count > 1 else [], job.plan.placement.gpu_count
    if count > 1 and not job.workers.cpu:  # only warn: a guessed count could be below the partition's default
        text = (
            f"Unless the partition sets default CPUs per GPU, Slurm gives the job one CPU for its {count} GPUs. "
            f"Give `--cpu`, such as {4 * count}."
        )
        warnings.append(PlanWarning("one-cpu", text))
    return warnings


BATCH_SCRIPT = Target(_script, _warnings)
