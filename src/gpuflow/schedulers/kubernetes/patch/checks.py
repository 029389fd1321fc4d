"""Adding the check to a user's container, where that can be done safely."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ....catalog.shell_images import has_bash, has_shell, lacks_shell
from ....check.expectation import VARIABLE
from ....check.probes.programs import is_python
from ....delivery.prestep import can_run_check, in_container
from ....formats.yaml_reader import Map
from ....plan import Plan
from ....plan.notes import PlanWarning
from ....plan.placement.library_path import LIBRARY_PATH, hidden_driver_warning, with_driver_dir
from ....site import Site
from ..pod import literal
from ..pod_check import CHECK_VOLUME, NODE_NAME, init_name, mount_check, shell_for
from . import kinds

# The fields that the check's init container copies from the container being checked.
_COPIED_FIELDS = (
    "image",
    "imagePullPolicy",
    "workingDir",
    "securityContext",
    "resources",
    "envFrom",
    "env",
    "volumeMounts",
)
_BASH = ("/bin/bash", "-pc")  # `-p` skips the image's BASH_ENV, which the command would not have run
_LONG_VALUE = 160


class CheckMethod(NamedTuple):
    """How a container gets the check."""

    is_init: bool = False  # the check runs in an init container, and the user's command is unchanged
    shell: tuple[str, str] = ("sh", "-c")
    obstacle: str = ""  # why the container gets no check


class CheckSource(NamedTuple):
    check_from: str
    config_map: str | None = None


def variable(container: Map, name: str) -> str | None:
    return next((str(entry.get("value") or "") for entry in container.get("env") or () if entry["name"] == name), None)


def choose_method(owner: Map, container: Map, is_init: bool, site: Site, assumes_shell: bool) -> CheckMethod:
    command, image = container.get("command") or [], str(container.get("image"))
    capabilities = variable(container, "NVIDIA_DRIVER_CAPABILITIES")
    if capabilities and not re.search(r"compute|all|[${]", capabilities):
        reason = f"its NVIDIA_DRIVER_CAPABILITIES={capabilities} leaves out `compute`, and the check is for CUDA"
        return CheckMethod(obstacle=reason)
    if not can_run_check(command) and not kinds.starts_with_bash(owner):
        if lacks_shell(image):
            return CheckMethod(obstacle="its image has no shell")
        if not (assumes_shell or has_shell(image)):
            program = f"`{command[0]}`" if command else "its image's entrypoint"
            return CheckMethod(
                obstacle=f"it starts with {program}, so the check would need `sh`, without which the pod would not "
                f"start. If `{image}` has `sh`, give `--assume-shell`"
            )
    reason = "it has no command" if not command else ""
    if command and kinds.rewrites_command(owner):
        reason = "its operator rewrites its command"
    elif command and not can_run_check(command) and _may_have_unusual_names(container):
        if has_bash(image):
            return CheckMethod(shell=_BASH)
        reason = "`sh` may drop some of its variables"
    if reason and (init_obstacle := _why_no_init_container(owner, container, is_init, site)):
        return CheckMethod(obstacle=f"{reason}, and {init_obstacle}")
    return CheckMethod(is_init=bool(reason), shell=shell_for(container))


def _may_have_unusual_names(container: Map) -> bool:
    """dash drops variables whose names are not identifiers, such as `hf-token`, but bash passes them on."""
    names = (str(entry["name"]) for entry in container.get("env") or ())
    return bool(container.get("envFrom")) or not all(name.isidentifier() and name.isascii() for name in names)


def _why_no_init_container(owner: Map, container: Map, is_init: bool, site: Site) -> str | None:
    obstacles = {
        "it has no image": "image" not in container,
        "it is an init container itself": is_init,
        "Knative rejects init containers by default": kinds.is_knative(owner),
        "GKE Autopilot rejects init containers with GPUs": site.preset == "gke-autopilot",
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)


def warnings(container: Map, plan: Plan, method: CheckMethod) -> Iterator[PlanWarning | None]:
    if method.obstacle:
        name = container.get("name", "main")
        yield PlanWarning("container-unchecked", f"the container `{name}` stays unchecked: {method.obstacle}.")
    yield _library_path_warning(container, plan, method)


def _library_path_warning(container: Map, plan: Plan, method: CheckMethod) -> PlanWarning | None:
    if not (path := variable(container, LIBRARY_PATH)):
        return None
    # A check that wraps the command adds the driver's directory itself.
    directory = plan.expectation.driver_library_dir if method.is_init or method.obstacle else None
    if with_driver_dir(path, directory) != path:
        text = f"{LIBRARY_PATH}={path} hides the driver in {directory}. Add that directory."
        return PlanWarning("library-path-hides-driver", text)
    return hidden_driver_warning(path, plan.expectation)


def add_check(
    owner: Map, spec: dict[str, Any], container: dict[str, Any], plan: Plan, method: CheckMethod, source: CheckSource
) -> None:
    command = container.get("command") or []
    if method.is_init:
        shared = {key: copy.deepcopy(container[key]) for key in _COPIED_FIELDS if key in container}
        container = {"name": init_name(container), **shared, "terminationMessagePolicy": "FallbackToLogsOnError"}
        spec["initContainers"] = [*(spec.get("initContainers") or ()), container]
        program = str(command[0]) if can_run_check(command) else method.shell[0]
        command = [program, "-c", "pass" if is_python(program) else "exit 0"]
    gpuflow_env: dict[Any, Any] = {name: _entry(name, value) for name, value in plan.task_env().items()}
    if not kinds.is_knative(owner):  # Knative rejects a `fieldRef` by default
        gpuflow_env[NODE_NAME["name"]] = NODE_NAME
    # The container's existing variables take precedence, except for an expectation left by an earlier run.
    env = [gpuflow_env[VARIABLE] if entry["name"] == VARIABLE else entry for entry in container.get("env") or ()]
    container["env"] = env + [gpuflow_env[name] for name in gpuflow_env if name not in [entry["name"] for entry in env]]
    if source.config_map:
        for parent, key in ((spec, "volumes"), (container, "volumeMounts")):
            parent[key] = [entry for entry in parent.get(key) or () if entry.get("name") != CHECK_VOLUME]
        mount_check(spec, container, source.config_map)
    container["command"] = in_container(
        plan,
        command,
        source.check_from,
        shell=method.shell,
        config_map=source.config_map,
        repairs_library_path=not method.is_init,  # the main container would not get the repair
    )


def _entry(name: str, value: str) -> dict[str, str]:
    if name == VARIABLE and len(value) > _LONG_VALUE:
        value = json.dumps(json.loads(value))  # with spaces, at which YAML can wrap it
    return {"name": name, "value": literal(value)}
