"""Planning for a container, from its GPU request and the command-line options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ....catalog.resource_keys import vendor_of
from ....errors import ConflictError, SpecError
from ....formats.quantity import parse_quantity
from ....formats.yaml_reader import Map
from ....plan import GpuRequest, Plan, Workload, make_plan
from ....site import Site
from ....spec import GpuSpec
from ....spec.gpu_spec import derived
from ..api.claims import GPU_CLASSES, Claim, names_used
from ..api.manifests import gpus_of, table


def is_gpu_container(container: Map, claims: Sequence[Claim]) -> bool:
    return bool(gpus_of(container) or _gpu_claims(container, claims))


def _gpu_claims(container: Map, claims: Sequence[Claim]) -> list[Claim]:
    """An undefined claim counts only if "gpu" is in its name or source: the check stops a container without a GPU."""
    return [claim for claim in claims if claim.name in names_used(container) and claim.is_clearly_gpu]


def container_request(container: Map, claims: Sequence[Claim]) -> GpuRequest | None:
    gpus = gpus_of(container)
    if len(gpus) > 1:
        raise SpecError(
            f"the container asks for {' and '.join(gpus)}, but gpuflow supports one GPU resource per container. "
            "Keep one."
        )
    for key in gpus:
        given = table(container, "resources", "limits").get(key, table(container, "resources", "requests").get(key))
        count = parse_quantity(given)
        if (count is None and not any(mark in str(given) for mark in "{$")) or (count and (count % 1 or count < 0)):
            raise SpecError(f"`{key}: {given}` is not a whole number of GPUs. Give 1 or more.")
        return GpuRequest(count=int(count) if count else None, vendor=vendor_of(key), key=key)
    used = _gpu_claims(container, claims)
    requests = [choice for claim in used for choices in claim.requests() for choice in choices]
    classes = [choice.device_class for choice in requests if choice.device_class in GPU_CLASSES]
    count = requests[0].count if len(requests) == len(used) == 1 else None
    vendor = GPU_CLASSES[classes[0]] if classes else None
    return GpuRequest(count=count, vendor=vendor, is_slice="mig.nvidia.com" in classes or not classes) if used else None


class Planner:
    """`given` holds the request fields set explicitly on the command line, which `spec` cannot tell from defaults."""

    def __init__(self, spec: GpuSpec, given: Mapping[str, Any], site: Site) -> None:
        self._spec, self._given, self.site = spec, given, site
        self._plans: dict[tuple[GpuRequest | None, bool, bool], Plan] = {}
        self.has_request = bool(given)

    def plan(self, request: GpuRequest | None, selects_model: bool = True, has_queue: bool = False) -> Plan:
        if (key := (request, selects_model, has_queue)) not in self._plans:
            self._plans[key] = self._plan(*key)
        return self._plans[key]

    def _plan(self, request: GpuRequest | None, selects_model: bool, has_queue: bool) -> Plan:
        spec = self._spec
        if request and request.count:
            if "count" in self._given and request.count != spec.count:
                raise ConflictError(
                    f"the number of GPUs is {request.count} in the manifest (`{request.key or 'claims'}`), but "
                    f"{spec.count} on the command line. Change the manifest, or leave the count out."
                )
            spec = derived(spec, count=request.count)
        plan = make_plan(
            spec,
            self.site,
            Workload(selects_by="labels" if selects_model else "none", request=request, has_queue=has_queue),
        )
        is_filled_in_later = request and request.count is None and "count" not in self._given
        return replace(plan, expectation=plan.expectation._replace(count=None)) if is_filled_in_later else plan
