"""Applies the task's variables to the step's `@environment`."""

from __future__ import annotations

import os
import sys
from typing import Any

from gpuflow.adapter import TaskPlan

from . import internals


def apply(decorators: list[Any], task: TaskPlan, remote: Any | None) -> None:
    """Merge the plan's variables with the user's."""
    planned = task.plan.task_env()
    # The task plans again, so only a container whose flow fails at import needs the expectation variable.
    if not remote:
        planned = {name: value for name, value in planned.items() if name not in task.expectation_variable}
    existing = next((decorator for decorator in decorators if decorator.name == "environment"), None)
    in_pod = remote is not None and remote.name == "kubernetes"
    if existing:
        existing.external_init()  # resolves Config expressions
    merged = task.variables(
        existing.attributes["vars"] if existing else {}, in_pod=in_pod, image=remote and remote.attributes["image"]
    )
    if not (planned or merged or existing):
        return
    if remote:  # with any @environment, Metaflow drops this variable, which its spot monitor needs
        planned["METAFLOW_FLOW_FILENAME"] = os.path.basename(sys.argv[0])
    # Assign a new dict, because the default is shared by all steps.
    internals.ensure_decorator(decorators, "environment").attributes["vars"] = {**planned, **merged}
