"""The GPUs that DRA drivers publish in ResourceSlices."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ....catalog.platforms import GFD_MAJOR, GFD_MEMORY, GFD_MINOR, MODEL_LABELS
from ....check.compatibility import numbers
from ....formats.quantity import parse_quantity
from .claims import GPU_CLASSES
from .scheduling import Object

DRA_APIS = ("resource.k8s.io/v1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1")
_NVIDIA_CLASSES = {"gpu": "gpu.nvidia.com", "mig": "mig.nvidia.com"}  # by the attribute `type`


class Device(NamedTuple):
    driver: str
    attributes: Mapping[str, Any]  # a version is a tuple
    capacity: Mapping[str, float]
    is_free: bool = True

    @property
    def device_class(self) -> str | None:
        """The DeviceClass that the driver installs for this type of device."""
        if self.driver == _NVIDIA_CLASSES["gpu"]:
            return _NVIDIA_CLASSES.get(self.attributes.get("type", "gpu"))
        return self.driver

    def as_labels(self) -> dict[str, str]:
        """The node labels that GPU Feature Discovery would set for this device."""
        major, minor = (*self.attributes.get("cudaComputeCapability", ()), "", "")[:2]
        is_whole = self.attributes.get("type") != "mig"
        labels = {
            MODEL_LABELS["gfd"]: str(self.attributes.get("productName", "")).replace(" ", "-"),
            GFD_MEMORY: is_whole and int(self.capacity.get("memory", 0) / 2**20),
            GFD_MAJOR: major,
            GFD_MINOR: str(minor),
        }
        return {key: str(value) for key, value in labels.items() if value}


def devices_by_node(slices: Iterable[Object], claims: Iterable[Object] = ()) -> dict[str, list[Device]]:
    allocations = ((claim.get("status") or {}).get("allocation") or {} for claim in claims)
    allocated = {
        (result["driver"], result["pool"], result["device"])
        for allocation in allocations
        for result in (allocation.get("devices") or {}).get("results") or ()
        if not result.get("adminAccess")
    }
    specs = [resource_slice["spec"] for resource_slice in slices if resource_slice["spec"]["driver"] in GPU_CLASSES]
    newest: dict[tuple[str, str], int] = defaultdict(int)
    for spec in specs:
        pool = spec["driver"], spec["pool"]["name"]
        newest[pool] = max(newest[pool], spec["pool"].get("generation", 0))
    found: dict[str, list[Device]] = defaultdict(list)
    for spec in specs:
        pool = spec["driver"], spec["pool"]["name"]
        if spec["pool"].get("generation", 0) != newest[pool]:
            continue
        for entry in spec.get("devices") or ():
            device = _device(spec["driver"], entry.get("basic") or entry, (*pool, entry["name"]) not in allocated)
            if (node := spec.get("nodeName") or entry.get("nodeName")) and device.device_class:
                found[node].append(device)
    return dict(found)


def _device(driver: str, entry: Object, is_free: bool) -> Device:
    attributes = {
        name.removeprefix(f"{driver}/"): numbers(value) if kind == "version" else value
        for name, typed in (entry.get("attributes") or {}).items()
        for kind, value in typed.items()
    }
    capacity = {
        name.removeprefix(f"{driver}/"): parse_quantity(amount.get("value")) or 0
        for name, amount in (entry.get("capacity") or {}).items()
    }
    return Device(driver, attributes, capacity, is_free)
