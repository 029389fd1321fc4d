"""Rules on how a manifest asks for GPUs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ....catalog.resource_keys import intended_key, is_gpu_key
from ....check.cause import WARNING, Fault
from ....errors import InputError
from ....explain.causes import manifest as causes
from ....formats.quantity import parse_quantity
from ....formats.yaml_reader import Map
from ...common.location import Location, is_placeholder
from ..api.manifests import RESOURCE_TABLES, WORKLOADS, Pod, load_objects, pods_in, table, walk

_SECTIONS = ("limits", "requests")


def check_object(owner: Map, pods: list[Pod], is_patch: bool = False) -> Iterator[Location]:
    containers = {id(container.get("resources")): container for pod in pods for container in pod.containers}
    for mapping, path in walk(owner):
        if path and path[-1] in RESOURCE_TABLES:
            container = containers.get(id(mapping))
            if container is not None or mapping.keys() & _SECTIONS or path[-1] == "resourcesPerNode":
                yield from _check_table(mapping, None if is_patch else container, is_object="kind" in owner)
        if path and path[-1] in _SECTIONS and owner.get("kind") in WORKLOADS and not _in_container(path):
            yield from _misplaced(mapping, f"under `{'.'.join(map(str, path))}`, outside any container")
        yield from _duplicate_keys(mapping)
        if isinstance(mapping.get("podSpecPatch"), str):
            yield from _check_argo_patch(mapping["podSpecPatch"], mapping.lines["podSpecPatch"])
    for pod in pods:
        yield from _misplaced(pod.spec, "in the pod's spec")
        for container in pod.containers:
            for mapping, path in walk(container):
                is_valid_place = path[:1] == ("resources",) and (
                    len(path) == 1 or (len(path) == 2 and path[1] in _SECTIONS)
                )
                if not is_valid_place and not {"nodeSelector", "labels", "annotations", "env"} & set(path):
                    yield from _misplaced(
                        mapping, f"under `{'.'.join(map(str, path))}`" if path else "directly in the container"
                    )


def _check_argo_patch(text: str, line: int) -> Iterator[Location]:
    """Check a `podSpecPatch`, which is a partial pod spec in a JSON or YAML string."""
    with suppress(InputError):
        for patch in load_objects(re.sub(r"\{\{[^{}]*\}\}", "$PARAMETER", text), "podSpecPatch"):
            locations = check_object(patch, list(pods_in(patch)))
            yield from (
                location._replace(line=line) for location in locations if location.cause != causes.ZERO_GPU_REQUEST
            )


def _in_container(path: tuple[Any, ...]) -> bool:
    return any(str(key).lower().endswith("containers") for key in path)


def _duplicate_keys(mapping: Map) -> Iterator[Location]:
    """If a key appears twice, Helm and older clients silently keep the last value."""
    for key in mapping.replaced.keys() & {*_SECTIONS, *RESOURCE_TABLES}:
        if (lost := _gpu_keys(mapping.replaced[key])) and not _gpu_keys(mapping):
            message = f"`{key}` appears twice, and this one overrides the earlier one, which requests {lost[0]}."
            yield Location(mapping.lines[key], causes.GPU_REQUEST_DROPPED, Fault(message, hint="Merge the two."))


def _gpu_keys(value: Any) -> list[str]:
    return [key for mapping, _ in walk(value) for key in mapping if is_gpu_key(str(key))]


def _misplaced(mapping: Map, where: str, severity: str | None = None) -> Iterator[Location]:
    for key in mapping:
        if is_gpu_key(str(key)) or ("/" in str(key) and intended_key(str(key))):
            fault = Fault(f"`{key}` is {where}, so it does not request a GPU.", severity=severity)
            yield Location(mapping.lines[key], causes.GPU_KEY_MISPLACED, fault)


def _check_table(resources: Map, container: Map | None, is_object: bool) -> Iterator[Location]:
    # Unless the container is complete, a patch, a chart or an operator may still complete or translate the request.
    is_complete = container is not None and "image" in container and is_object
    yield from _misplaced(resources, "not under `limits` or `requests`", None if is_object else WARNING)
    for name in _SECTIONS:
        if isinstance(text := resources.get(name), str) and is_gpu_key(re.split("[:=]", text)[0].strip()):
            hint = "Write `key: count` on a separate line, with a plain space after the colon."
            fault = Fault(f"`{name}` is the string {text!r}, not a mapping.", hint=hint)
            yield Location(resources.lines[name], causes.GPU_KEY_MISPLACED, fault)
    limits, requests = (table(resources, section) for section in _SECTIONS)
    for key in dict.fromkeys((*limits, *requests)):
        section = limits if key in limits else requests
        if (intended := intended_key(str(key))) and (is_complete or "/" in key):
            fault = Fault(f"No node offers a resource called `{key}`.", hint=f"Did you mean `{intended}`?")
            yield Location(section.lines[key], causes.INVALID_RESOURCE_NAME, fault)
        elif is_gpu_key(str(key)):
            yield from _check_count(key, section, None if is_complete else WARNING)
            if key in requests:
                yield from _check_request_equals_limit(key, requests, limits, is_complete)


def _check_count(key: str, section: Map, severity: str | None) -> Iterator[Location]:
    count = parse_quantity(section[key])
    if count == 0 and severity is None:  # a patch may use 0 to remove the GPU
        yield Location(section.lines[key], causes.ZERO_GPU_REQUEST, Fault(f"`{key}` is 0."))
    elif section[key] is None and severity is None:  # in a patch, null removes the key
        yield Location(section.lines[key], causes.ZERO_GPU_REQUEST, Fault(f"`{key}` has no value, which counts as 0."))
    elif (count is None and not is_placeholder(section[key])) or (count is not None and (count < 0 or count % 1)):
        fault = Fault(f"`{key}: {section[key]}` is not a whole number of GPUs.", severity=severity)
        yield Location(section.lines[key], causes.FRACTIONAL_GPU, fault)


def _check_request_equals_limit(key: str, requests: Map, limits: Map, is_complete: bool) -> Iterator[Location]:
    requested: Any = parse_quantity(requests[key])
    if key not in limits and is_complete:
        yield Location(
            requests.lines[key], causes.REQUESTS_NOT_EQUAL_LIMITS, Fault(f"`{key}` has a request but no limit.")
        )
    elif (
        key in limits
        and None not in (requested, parse_quantity(limits[key]))
        and requested != parse_quantity(limits[key])
    ):
        fault = Fault(f"`{key}` has a request of {requests[key]} but a limit of {limits[key]}.")
        yield Location(requests.lines[key], causes.REQUESTS_NOT_EQUAL_LIMITS, fault)
