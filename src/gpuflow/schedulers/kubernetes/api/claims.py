"""GPUs through Dynamic Resource Allocation: a pod lists claims, and a container names those that it uses."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .scheduling import Object

# The vendor for each device class. A ResourceSlice's driver has the same name.
GPU_CLASSES = {"gpu.nvidia.com": "nvidia", "mig.nvidia.com": "nvidia", "gpu.amd.com": "amd", "gpu.intel.com": "intel"}
_SOURCES = {"resourceClaimTemplateName": "ResourceClaimTemplate", "resourceClaimName": "ResourceClaim"}
# A claim for one of these does not replace a GPU request: NVLink domains, network cards, CPUs and other accelerators.
_OTHER_DEVICES = re.compile(
    r"imex|channel|domain|nvlink|rdma|roce|net|sriov|infiniband|mlx|fpga|nvme"
    r"|(^|[^a-z])(nics?|efa|ib|[cdt]pus?|qat|cd|vf)([^a-z]|$)"
)

Definitions = Mapping[tuple[str, str], Object]  # the `devices` of claims and templates, by kind and name


class DeviceRequest(NamedTuple):
    device_class: str
    count: int | None  # type: ignore[assignment]  # None for all of a node's devices
    selectors: tuple[str, ...]  # in CEL


class Claim(NamedTuple):
    """An entry of a pod's `resourceClaims`."""

    name: str
    source: tuple[str, str] | None  # the kind and name of the object that defines it
    devices: Object | None  # None if that object is not in the input

    @property
    def is_gpu(self) -> bool:
        """Whether it provides a GPU. If its definition is unknown, assume so unless its name suggests otherwise."""
        if self.devices is not None:
            return any(choice.device_class in GPU_CLASSES for choices in self.requests() for choice in choices)
        return not _OTHER_DEVICES.search(f"{self.name} {self.source[1] if self.source else ''}".lower())

    @property
    def is_clearly_gpu(self) -> bool:
        """Whether its definition or its name says that it provides a GPU."""
        return self.is_gpu and (self.devices is not None or "gpu" in f"{self.name} {self.source}".lower())

    def requests(self) -> list[list[DeviceRequest]]:
        """For each request, its alternatives."""
        return [
            [
                _request(choice)
                for choice in _mappings_at(request, "firstAvailable") or [request.get("exactly") or request]
            ]
            for request in _mappings_at(self.devices, "requests")
        ]


def _mappings_at(parent: Any, key: str) -> list[Object]:
    items = parent.get(key) if isinstance(parent, Mapping) else None
    return [item for item in items if isinstance(item, Mapping)] if isinstance(items, list) else []


def _nested(parent: Any, *keys: str) -> Any:
    for key in keys:
        parent = parent.get(key) if isinstance(parent, Mapping) else None
    return parent


def _request(given: Any) -> DeviceRequest:
    count = _nested(given, "count")
    return DeviceRequest(
        str(_nested(given, "deviceClassName")),
        None if _nested(given, "allocationMode") == "All" else count if isinstance(count, int) and count > 0 else 1,
        tuple(str(_nested(selector, "cel", "expression")) for selector in _mappings_at(given, "selectors")),
    )


def definitions(objects: Iterable[Object]) -> dict[tuple[str, str], Object]:
    found = {}
    for manifest in objects:
        if (kind := manifest.get("kind")) in _SOURCES.values():
            devices = _nested(manifest, "spec", "spec", "devices") or _nested(manifest, "spec", "devices")
            name = str(_nested(manifest, "metadata", "name"))
            found[str(kind), name] = devices if isinstance(devices, Mapping) else {}
    return found


def claims_of(pod_spec: Object, known: Definitions | None = None) -> list[Claim]:
    claims = []
    for entry in _mappings_at(pod_spec, "resourceClaims"):
        source = next(((kind, str(entry[key])) for key, kind in _SOURCES.items() if entry.get(key)), None)
        claims.append(Claim(str(entry.get("name")), source, (known or {}).get(source) if source else None))
    return claims


def names_used(container: Object) -> list[str]:
    return [str(claim.get("name")) for claim in _mappings_at(container.get("resources"), "claims")]


def unused(pod_spec: Object, claims: Iterable[Claim]) -> list[Claim]:
    containers = [*_mappings_at(pod_spec, "containers"), *_mappings_at(pod_spec, "initContainers")]
    containers += [pod_spec[key] for key in ("container", "script") if isinstance(pod_spec.get(key), dict)]  # Argo's
    used = {name for container in containers for name in names_used(container)}
    return [claim for claim in claims if claim.name not in used]
