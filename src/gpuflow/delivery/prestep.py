"""Wraps any command so that the check runs first.

If the command is a Python or a shell, that same program runs the check. Any other command needs `sh`. The check comes
from one of three sources: a bundle in the command itself, a bundle in a mounted ConfigMap, or a gpuflow that is
installed in the image.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from functools import cache
from typing import Any

from ..catalog.platforms import CHECK_SOURCES
from ..check.probes.programs import is_python
from ..errors import one_of
from ..plan import Plan
from . import python_step, shell_step
from .bundle import bundle, payload, split_into_chunks

MOUNT_PATH = "/opt/gpuflow-check"
CONFIG_MAP_PREFIX = "gpuflow-check-"
_BUNDLE_FILE = "bundle"
_SHELLS = ("sh", "bash", "dash", "ash")
_NAME = "gpuflow"  # the shell's `$0`


def wrap_command(
    plan: Plan, command: Sequence[str], scheduler: str = "kubernetes", *, check_from: str = "inline"
) -> list[str]:
    """Wrap `command` so that the check runs first. The check reads its expectation from `plan.task_env()`.

    `scheduler` is `kubernetes` or `htcondor`. `check_from` is `inline`, `image` or `configmap`. With `configmap`, the
    pod must mount the ConfigMap.
    """
    scheduler, source = one_of("scheduler", scheduler, ("kubernetes", "htcondor")), parse_check_from(check_from)
    if not plan.has_check:
        return list(command)
    if scheduler == "htcondor":  # a submit file cannot contain a multi-line Python program
        lines = shell_step.lines(plan.expectation, source, shell_step.HTCONDOR, plan.expectation.driver_library_dir)
        return ["sh", "-c", " ".join(lines), _NAME, *command]
    return in_container(plan, command, source)


def in_container(
    plan: Plan,
    command: Sequence[str],
    source: str,
    *,
    shell: Sequence[str] = ("sh", "-c"),
    config_map: str | None = None,
    repairs_library_path: bool = True,
) -> list[str]:
    """Wrap a container's command. `shell` is used only if the command is neither a Python nor a shell."""
    expected = plan.expectation
    driver_dir = expected.driver_library_dir if repairs_library_path else None
    missing = f"the ConfigMap {config_map or config_map_name()} is missing" if source == "configmap" else ""
    if command and is_python(str(command[0])):
        script = python_step.script(expected, source, driver_dir, MOUNT_PATH, _BUNDLE_FILE, missing)
        return [command[0], python_step.FLAGS, script, *command]
    script = shell_step.script(expected, source, driver_dir, MOUNT_PATH, _BUNDLE_FILE, missing)
    return [*([command[0], "-c"] if can_run_check(command) else shell), script, _NAME, *command]


def can_run_check(command: Sequence[Any]) -> bool:
    """Whether the command's own program can run the check, so that the image needs nothing more."""
    return bool(command) and (is_python(str(command[0])) or os.path.basename(str(command[0])) in _SHELLS)


def unwrapped(command: Sequence[Any]) -> list[Any]:
    """The original command, without the wrapper that any gpuflow release added."""
    flags, script, name = [*map(str, command[1:4]), "", "", ""][:3]
    if flags == python_step.FLAGS and "gpuflow" in script:
        return list(command[3:])
    is_wrapped = flags in ("-c", "-pc") and name == _NAME and ("GPUFLOW_CHECK" in script or "_gf_" in script)
    return list(command[4:] if is_wrapped else command)


def parse_check_from(value: object) -> str:
    return one_of("value for `check_from`", value, CHECK_SOURCES)


def config_map(name: str | None = None) -> dict[str, Any]:
    """The ConfigMap for `check_from="configmap"`. All jobs in a namespace can share it."""
    data = {**_scripts(), _BUNDLE_FILE: "\n".join(split_into_chunks(bundle()))}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name or config_map_name()}, "data": data}


def config_map_name(workload: str = "") -> str:
    prefix = f"{CONFIG_MAP_PREFIX}{workload}-" if workload else CONFIG_MAP_PREFIX
    return prefix + _content_hash()


def _scripts() -> dict[str, str]:
    return {shell_step.SCRIPT_FILE: shell_step.mounted_script(), python_step.LAUNCHER_FILE: python_step.launcher()}


@cache
def _content_hash() -> str:
    # Hash the uncompressed payload, because the compressed bytes differ between builds of zlib.
    return hashlib.sha256("".join(_scripts().values()).encode() + payload()).hexdigest()[:10]
