"""Rules on a GPU container's variables, wherever they are defined."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ....check.cause import WARNING, Fault
from ....check.rules import access, allocation, driver, injection
from ....formats.yaml_reader import Map
from ....plan.placement.library_path import LIBRARY_PATH, with_driver_dir
from ...common.location import Location, find_stubs_directory, is_placeholder
from ..api.manifests import table, tables

ConfigMaps = Callable[[object], Map]  # maps a ConfigMap's name to its data; empty if it is not in the input


class Variable(NamedTuple):
    value: str | None  # None if it comes from outside the input
    line: int
    origin: str = ""


def variables_of(container: Map, config_maps: ConfigMaps) -> dict[str, Variable]:
    found = {}
    for source in tables(container, "envFrom"):
        name = table(source, "configMapRef").get("name")
        for key, value in config_maps(name).items():
            found[f"{source.get('prefix') or ''}{key}"] = Variable(
                str(value), source.line, f"from the ConfigMap `{name}`"
            )
    for entry in tables(container, "env"):
        reference = table(entry, "valueFrom", "configMapKeyRef")
        if "valueFrom" in entry:
            value = config_maps(reference.get("name")).get(str(reference.get("key")))
            origin = f"from the ConfigMap `{reference['name']}`" if "name" in reference else ""
            found[str(entry.get("name"))] = Variable(None if value is None else str(value), entry.line, origin)
        else:
            value = entry.get("value")
            found[str(entry.get("name"))] = Variable(
                "" if value is None else str(value), entry.lines.get("value", entry.line)
            )
    return found


def check_library_path(variables: dict[str, Variable], driver_dir: str | None) -> Iterator[Location]:
    path = variables.get(LIBRARY_PATH)
    if path is None or path.value is None:
        return
    evidence = [f"{LIBRARY_PATH}={path.value} {path.origin}".strip()]
    if stubs := find_stubs_directory(path.value):
        message = f"{stubs} is on {LIBRARY_PATH}. A stub libcuda.so.1 there may be loaded instead of the driver."
        yield Location(path.line, driver.stub_libcuda, Fault(message, evidence, severity=WARNING))
    if with_driver_dir(path.value, driver_dir) != path.value:
        message = f"This replaces the image's {LIBRARY_PATH}, but leaves out the driver's directory, {driver_dir}."
        yield Location(path.line, injection.driver_not_on_library_path, Fault(message, evidence, severity=WARNING))


def check_nvidia(variables: dict[str, Variable], count: float, is_privileged: bool) -> Iterator[Location]:
    known = {
        name: (variable.value, variable.line) for name, variable in variables.items() if variable.value is not None
    }
    capabilities, line = known.get("NVIDIA_DRIVER_CAPABILITIES", ("", 0))
    listed = {name.strip() for name in capabilities.split(",")}
    if capabilities and not is_placeholder(capabilities) and not listed & {"compute", "all"}:
        fault = Fault(
            f"NVIDIA_DRIVER_CAPABILITIES={capabilities} lacks `compute`, so the container gets no CUDA.",
            severity=WARNING if listed & {"graphics", "video", "display"} else None,  # these need no CUDA
        )
        yield Location(line, injection.driver_capabilities_missing, fault)
    devices, line = known.get("NVIDIA_VISIBLE_DEVICES", ("", 0))
    if devices == "all":
        fault = Fault("NVIDIA_VISIBLE_DEVICES=all replaces the allocation with every GPU on the node.")
        yield Location(line, allocation.more_gpus_than_requested, fault)
    elif devices == "none":
        fault = Fault(
            "NVIDIA_VISIBLE_DEVICES=none hides the allocated GPU, unless the node uses CDI.", severity=WARNING
        )
        yield Location(line, access.visible_devices_wrong, fault)
    if "CUDA_VISIBLE_DEVICES" in known:
        yield from _check_mask(*known["CUDA_VISIBLE_DEVICES"], count, sees_all=is_privileged or devices == "all")


def _check_mask(mask: str, line: int, count: float, sees_all: bool) -> Iterator[Location]:
    entries = [entry.strip() for entry in mask.split(",")]
    is_absent = [entry == "-1" or (entry.isdecimal() and not sees_all and float(entry) >= count) for entry in entries]
    if not mask.strip() or is_absent[0]:
        message = f"CUDA_VISIBLE_DEVICES={mask!r} hides all of the container's GPUs, which are numbered from 0."
        yield Location(line, access.visible_devices_wrong, Fault(message))
    elif any(is_absent):  # the driver keeps the entries before the first bad one
        message = f"CUDA_VISIBLE_DEVICES={mask} names more GPUs than the container's {count:g}."
        yield Location(line, access.visible_devices_wrong, Fault(message, severity=WARNING))
