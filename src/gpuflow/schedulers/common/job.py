"""A job to render: its plan, its command, its name and its workers."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import SpecError
from ...formats.quantity import parse_quantity
from ...plan import Plan
from ...plan.notes import PlanWarning
from ...site import Site
from ...site.inputs import current_inputs
from ...spec import GpuSpec

RETRIES = 3  # after a node fault

# A DNS label has 63 characters, and an MPIJob appends "-worker-" and a number.
_MAX_NAME = 50


@dataclass(frozen=True)
class Workers:
    """The number of workers, and the CPU and memory that each one needs."""

    count: int = 1
    cpu: str | None = None
    memory: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.count, int) or self.count < 1:
            raise SpecError(f"`{self.count}` is not a number of workers. Give 1 or more.")
        if self.cpu is not None and not (parse_quantity(self.cpu) or 0) > 0:
            raise SpecError(f"`{self.cpu}` is not a number of CPUs. Write it like `4` or `500m`.")
        if self.memory is not None and (parse_quantity(self.memory) or 0) < 1 << 20:
            raise SpecError(f"`{self.memory}` is not an amount of memory. Write it like `16Gi` or `512Mi`.")

    def resources(self) -> dict[str, dict[str, str]]:
        """A container's `resources` field. It has no CPU limit, which would only throttle the data loaders."""
        requests = {name: str(value) for name, value in (("cpu", self.cpu), ("memory", self.memory)) if value}
        sections = {"requests": requests, "limits": {"memory": str(self.memory)} if self.memory else {}}
        return {section: values for section, values in sections.items() if values}


@dataclass(frozen=True)
class Job:
    spec: GpuSpec
    site: Site
    plan: Plan
    command: Sequence[str]
    name: str
    workers: Workers
    check_from: str = "inline"
    namespace: str | None = None

    def __post_init__(self) -> None:
        is_list = isinstance(self.command, (list, tuple))
        if not is_list or not all(
            isinstance(part, str) and not re.search("[\0\ud800-\udfff]", part) for part in self.command
        ):
            raise SpecError(
                f'{self.command!r} is not a command. Give a list of UTF-8 strings, such as ["python", "train.py"].'
            )
        if not re.fullmatch(rf"[a-z]([a-z0-9-]{{0,{_MAX_NAME - 2}}}[a-z0-9])?", self.name):
            raise SpecError(
                f"`{self.name}` is not a valid job name. Use up to {_MAX_NAME} characters from a-z, 0-9 and `-`, "
                "starting with a letter."
            )
        if self.namespace is not None and not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", str(self.namespace)):
            raise SpecError(
                f"`{self.namespace}` is not a valid namespace. Use up to 63 characters from a-z, 0-9 and `-`."
            )


def rendezvous_warnings(job: Job) -> list[str]:
    """Warnings for a job that is given torchrun's rendezvous variables, through which it finds the other nodes."""
    line, warnings = " ".join(job.command), []
    is_python = job.command and re.fullmatch(r"python[\d.]*", os.path.basename(job.command[0]))
    if is_python and not re.search(r"torchrun|torch\.distributed\.", line):
        warnings.append("Only torchrun reads this job's rendezvous variables. Use `torchrun` instead of `python`.")
    if job.workers.count > 1 and "--standalone" in job.command:
        warnings.append("With `--standalone`, each worker trains alone. Remove that option.")
    return warnings


def caveats(plan: Plan) -> list[str]:
    """Warn about packages that the job file does not install, and variables that it inherits from the user's shell."""
    environment = plan.environment
    notes: list[str] = []
    if environment.installs or environment.python:
        wanted = [
            *environment.requirements(),
            *environment.conda_specs(),
            *([f"Python {environment.python}"] if environment.python else []),
        ]
        notes.append(
            PlanWarning(
                "not-installed",
                f"Nothing in this file installs {', '.join(wanted)}. Add what is missing to the job's environment: "
                "`gpuflow plan --format` prints the list for pip, uv or conda.",
            )
        )
    if plan.has_check and (switches := current_inputs().switches()):
        listed = ", ".join(f"{name}={value}" for name, value in switches.items())
        notes.append(
            f"The job inherits {listed} from the environment in which it was rendered. "
            "If that is unintended, unset it and render again."
        )
    return notes
