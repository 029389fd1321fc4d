"""Rendering a job as a submit file."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Sequence

from ...check.compatibility import NATIVE, VIA_PTX, dotted, min_reported_mib, numbers, support
from ...check.expectation import Model
from ...check.report import EXIT_NODE_FAULT, EXIT_TASK_FAULT
from ...delivery.prestep import wrap_command
from ...errors import PlanError
from ...formats.quantity import parse_quantity
from ...plan import Plan
from ...spec import GpuSpec
from ..common.job import RETRIES, Job
from ..common.scheduler import Target

_JOB_ID_MACROS = re.compile(r"(?<!\$)(\$\((?i:Process|ProcId|Cluster|ClusterId)\))")
_MAX_DESCRIPTION = 80
_CAPABILITY_LIMIT = 200
_CAPABILITIES = [number for number in range(30, _CAPABILITY_LIMIT) if number != 101]  # 10.1 is the old name of 11.0


def _submit_file(job: Job) -> str:
    sections = [_resources(job), _gpus(job.plan, job.spec), _outcomes(job), _program(job)]
    blocks = ["\n".join(f"{key} = {value}" for key, value in section.items() if value) for section in sections]
    return "\n\n".join([*filter(None, blocks), f"queue {job.workers.count}\n"])


def _resources(job: Job) -> dict[str, object]:
    image = job.plan.environment.image
    if image and "://" not in image and not image.startswith("/") and not image.endswith(".sif"):
        image = f"docker://{image}"
    return {
        "universe": "container" if image else "vanilla",
        "container_image": image,
        "batch_name": job.name,
        "request_cpus": math.ceil(parse_quantity(job.workers.cpu) or 0),
        "request_memory": job.workers.memory and f"{math.ceil((parse_quantity(job.workers.memory) or 0) / 2**20)}MB",
    }


def _gpus(plan: Plan, spec: GpuSpec) -> dict[str, object]:
    expected, environment = plan.expectation, plan.environment
    if not expected.count:
        return {}
    ranges = list(_capability_ranges(environment.architectures))
    min_capability = max(expected.min_capability or 0, ranges[0][0] if ranges else 0)
    models = " || ".join(_model_expression(model, is_slice=expected.partial) for model in expected.models)
    # The build's architectures have an upper bound too, and may have gaps.
    architectures = " || ".join(
        f"(Capability >= {dotted(start)} && Capability < {dotted(end)})" for start, end in ranges
    )
    profile = f'regexp("MIG {re.sub("[.+]", ".", spec.mig)}", DeviceName)' if spec.mig else ""
    memory = expected.min_memory_gb and min_reported_mib(expected.min_memory_gb)
    # condor_submit drops a `gpus_minimum_*` whose attribute `require_gpus` mentions, so those are repeated there.
    minimums = [
        f"Capability >= {dotted(expected.min_capability)}" if architectures and expected.min_capability else "",
        f"GlobalMemoryMb >= {memory}" if memory and "GlobalMemoryMb" in models else "",
    ]
    terms = [f"({term})" if " || " in term else term for term in (models, profile, architectures, *minimums) if term]
    cuda = numbers(environment.cuda or "")
    return {
        "request_gpus": expected.count,
        "gpus_minimum_capability": min_capability and dotted(min_capability),
        "gpus_minimum_memory": memory and f"{memory}MB",
        "gpus_minimum_runtime": cuda and f"{cuda[0]}.0",  # any driver of this CUDA major can run the build
        "require_gpus": " && ".join(terms),
    }


def _capability_ranges(architectures: Sequence[str]) -> Iterator[tuple[int, int]]:
    start = None
    for capability in (*_CAPABILITIES, None):
        runs = capability is not None and support(architectures, capability) in (NATIVE, VIA_PTX)
        if runs and start is None:
            start = capability
        elif not runs and start is not None:
            yield start, capability or _CAPABILITY_LIMIT
            start = None


def _model_expression(model: Model, is_slice: bool) -> str:
    """A ClassAd test for the model. RTX3060 must match "NVIDIA GeForce RTX 3060", but A10 must not match A10G."""
    name = "[ -]?".join(re.findall(r"[A-Za-z]+|\d+", model.family))
    name_matches = f'regexp("(^|[ -]){name}($|[ -])", DeviceName, "i")'
    if model.name == model.family or not model.memory_gb or is_slice:
        return name_matches
    return f"({name_matches} && GlobalMemoryMb >= {min_reported_mib(model.memory_gb)})"


def _outcomes(job: Job) -> dict[str, object]:
    stem = f"{job.name}.$(Cluster).$(Process)"
    files = {"log": f"{job.name}.$(Cluster).log", "output": f"{stem}.out", "error": f"{stem}.err"}
    requirements = ['TARGET.Arch == "aarch64"'] if job.plan.environment.arch == "aarch64" else []
    if not job.plan.has_check:
        return {**files, "requirements": " && ".join(requirements)}
    node_fault = f"ExitCode =?= {EXIT_NODE_FAULT}"
    blame = f'ifThenElse({node_fault}, "the GPUs of {RETRIES + 1} machines in turn", "the job")'
    # The most recent machine is number 0.
    other_machine = " && ".join(f"TARGET.Machine =!= MY.MachineAttrMachine{number}" for number in range(RETRIES))
    requirements.append(f"(MY.ExitCode =!= {EXIT_NODE_FAULT} || ({other_machine}))")
    return {
        **files,
        "on_exit_hold": f"ExitCode =?= {EXIT_TASK_FAULT} || ({node_fault} && NumJobStarts > {RETRIES})",
        "on_exit_hold_reason": f'strcat("gpuflow found a fault in ", {blame}, ". Its cause and fix are in {stem}.err")',
        "on_exit_hold_subcode": "ExitCode",
        "on_exit_remove": f"ExitCode =!= {EXIT_NODE_FAULT}",
        "job_machine_attrs": "Machine",
        "job_machine_attrs_history_length": RETRIES + 1,
        "requirements": " && ".join(requirements),
    }


def _program(job: Job) -> dict[str, object]:
    if not job.command:
        raise PlanError("a submit file needs a command. Give it after `--`.")
    command, transfer = _with_transferred_program(job.command)
    program, *arguments = wrap_command(job.plan, command, "htcondor", check_from=job.check_from)
    if job.plan.has_check:
        program = "/bin/sh"
    elif not re.fullmatch(r"/[\w./+-]+", program):  # HTCondor does not search PATH
        program, arguments = "/usr/bin/env", [program, *arguments]
    env = [f"{name}={_quote_word(value)}" for name, value in job.plan.task_env().items()]
    return {
        **transfer,
        # condor_q shows this in place of the executable and its arguments, which contain the check.
        "description": job.plan.has_check and _description(job.command),
        "environment": env and _quote_list(env),
        "executable": program,
        "transfer_executable": "false",
        "arguments": arguments and _quote_list(list(map(_quote_argument, arguments))),
    }


def _with_transferred_program(command: Sequence[str]) -> tuple[list[str], dict[str, object]]:
    """A program with a relative path is on the submitting machine. A bare name is looked up on PATH."""
    program, *arguments = command
    if "/" not in program or program.startswith("/"):
        return list(command), {}
    path = os.path.normpath(program)
    if not re.fullmatch(r"[\w./+=@-]+", path):
        raise PlanError(
            f"HTCondor cannot transfer the program `{program}` because of its name. "
            "Rename it using only letters, digits and `._-`."
        )
    transfer: dict[str, object] = {"transfer_input_files": path}
    if path.startswith("../"):  # force a copy into the job's directory, even on a shared file system
        return [f"./{os.path.basename(path)}", *arguments], {**transfer, "should_transfer_files": "YES"}
    return list(command), {**transfer, "preserve_relative_paths": "/" in path and "true"}


def _description(command: Sequence[str]) -> str:
    pieces = _JOB_ID_MACROS.split(" ".join(command)[:_MAX_DESCRIPTION])
    pieces[::2] = (re.sub(r"[^\w ./=,:+@-]", "_", piece, flags=re.ASCII) for piece in pieces[::2])
    return "".join(pieces).strip()


def _quote_argument(text: str) -> str:
    """Quote like `_quote_word`, but leave `$(Cluster)`, `$(Process)` and their aliases for condor_submit to expand."""
    pieces = _JOB_ID_MACROS.split(text)
    if len(pieces) > 1:
        pieces[::2] = (_quote_word(piece) if piece else "" for piece in pieces[::2])
    return "".join(pieces) if len(pieces) > 1 else _quote_word(text)


def _quote_word(text: str) -> str:
    if re.search(r"[\n\r]", text):
        raise PlanError(
            f"a submit file cannot contain the line break in {text!r:.60}. Pass that text to the job in a file."
        )
    if re.fullmatch(r"[\w./=,:+-]+", text, re.ASCII):
        return text
    # The schedd reads `$` in pairs and expands `$$(X)`. It expands `$$(DOLLARDOLLAR)` to a literal `$$`.
    text = re.sub(r"\$\$\(?", lambda pair: pair[0].replace("(", "(DOLLARDOLLAR)("), text)
    # condor_submit expands `$(X)` and `$ENV(X)`, unless a quote follows the `$`.
    pieces = text.split("$") if re.search(r"\$(\w*\(|\$)", text) else [text]
    return "$".join("'" + piece.replace("'", "''") + "'" for piece in pieces)


def _quote_list(words: Sequence[str]) -> str:
    """HTCondor's quoted syntax: single quotes group a word, and either kind of quote is escaped by doubling it."""
    return '"' + " ".join(words).replace('"', '""') + '"'


SUBMIT_FILE = Target(_submit_file)
