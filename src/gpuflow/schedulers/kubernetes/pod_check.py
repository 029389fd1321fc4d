"""Putting the check into a pod whose command is not a Python task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...catalog.shell_images import lacks_shell
from ...check.probes.host import NODE_VARIABLE
from ...delivery.prestep import MOUNT_PATH, can_run_check, config_map_name, in_container
from ...plan import Plan
from ...plan.notes import PlanWarning
from .pod import add_mount

CHECK_VOLUME = "gpuflow-check"
INIT_PREFIX = "gpuflow-check-"  # for the name of an init container that runs the check
NODE_NAME = {"name": NODE_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}


def add_check(pod_spec: dict[str, Any], name: str, plan: Plan, check_from: str) -> list[PlanWarning]:
    """Put the check in front of the named container's command, in place. Returns a warning if it cannot."""
    container = next(container for container in pod_spec["containers"] if container["name"] == name)
    warnings = missing_shell_warnings(plan, container.get("image"), container.get("command") or ())
    if plan.has_check and not warnings:
        container["command"] = in_container(plan, container["command"], check_from, shell=shell_for(container))
        if check_from == "configmap":
            mount_check(pod_spec, container)
    return warnings


def missing_shell_warnings(plan: Plan, image: str | None, command: Sequence[str]) -> list[PlanWarning]:
    """A container that calls a missing `sh` never starts, so it is better to leave it unchecked."""
    if not (plan.has_check and command and lacks_shell(image or "")) or can_run_check(command):
        return []
    text = (
        f"The job is not checked: the check needs `sh` to start `{command[0]}`, but the image `{image}` has no shell. "
        'Use an image with a shell, or set `check="off"` to silence this warning.'
    )
    return [PlanWarning("container-unchecked", text)]


def shell_for(container: Mapping[str, Any]) -> tuple[str, str]:
    """Use an absolute path if the pod may replace PATH, because the runtime searches it for the program."""
    may_set_path = container.get("envFrom") or any(entry["name"] == "PATH" for entry in container.get("env") or ())
    return "/bin/sh" if may_set_path else "sh", "-c"


def init_name(container: Mapping[str, Any]) -> str:
    """The name of the init container that runs this container's check."""
    return f"{INIT_PREFIX}{container.get('name', 'main')}"[:63].rstrip("-")


def mount_check(pod_spec: dict[str, Any], container: dict[str, Any], config_map: str | None = None) -> None:
    # Optional, since a missing ConfigMap would otherwise keep a healthy pod in ContainerCreating.
    volume = {"name": CHECK_VOLUME, "configMap": {"name": config_map or config_map_name(), "optional": True}}
    add_mount(pod_spec, container, volume, {"mountPath": MOUNT_PATH, "readOnly": True})
