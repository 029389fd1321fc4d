"""`--deep`: the only probe that imports a framework. It does so in a child process."""

from __future__ import annotations

import os
import time

from ..expectation import Expectation
from ..facts import COMPANIONS, Facts, Failure, Operation
from ..hook._gpuflow_finder import WATCH_VARIABLE
from ..packages import ONNXRUNTIME
from . import child, operation_script

_SECONDS = 300.0  # a cold import, and perhaps compiling PTX
# TensorFlow and JAX would otherwise take nearly all of each GPU's memory.
_NO_PREALLOCATION = {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def add_to(facts: Facts, expected: Expectation) -> Facts:
    """Run a computation with the expected framework, or else with the first one that is built for a GPU."""
    gpu_builds = (found for found in facts.frameworks or () if found.backend != "cpu" and found.name not in COMPANIONS)
    framework = facts.framework(expected.framework) if expected.framework else next(gpu_builds, None)
    if framework is None or (framework.name == ONNXRUNTIME and not facts.nvidia):
        return facts._replace(operations=())
    try:
        arguments = (framework.name, expected.vendor, str(len(facts.nvidia.gpus) if facts.nvidia else 0))
        env = {**_NO_PREALLOCATION, **os.environ, WATCH_VARIABLE: ""}
        outcome = child.start(operation_script, arguments, env, flags=()).outcome(time.monotonic() + _SECONDS)
    except OSError as error:
        outcome = child.Outcome([], str(error))
    operations = tuple(Operation(framework.name, **message) for message in outcome.messages if "gpu" in message)
    failures = (
        [Failure("deep probe", f"{framework.name} ended with {outcome.stopped_by}")] if outcome.stopped_by else []
    )
    return facts._replace(operations=operations, failures=(*facts.failures, *failures))
