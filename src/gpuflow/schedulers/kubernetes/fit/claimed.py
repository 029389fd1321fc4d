"""Modelling DRA claims for GPUs as extra node resources, so that the usual filters and gang packing apply to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from ....check.cause import Fault, Finding
from ....explain.causes import BY_CODE
from ....explain.causes import cluster as causes
from ...common.verdict import truncated
from ..api.claims import GPU_CLASSES, claims_of
from ..api.device_selectors import SelectorError, UnsupportedSelectorError
from . import demands
from .capacity import NodeCapacity
from .cluster_state import ClusterState
from .demands import Demand
from .workload import Role

_CLAIM_NOT_PREPARED = BY_CODE["dra-claim-not-prepared"]


def with_claims_as_resources(state: ClusterState) -> tuple[ClusterState, list[str]]:
    """Return the converted state, and the names of the resources that represent claims."""
    converter = _ClaimConverter(state)
    roles = tuple(map(converter.convert_role, state.workload.roles))
    workload = state.workload._replace(
        roles=roles,
        findings=(*state.workload.findings, *converter.findings),
        unevaluated=(*state.workload.unevaluated, *converter.unevaluated),
    )
    return state._replace(workload=workload, capacities=converter.capacities), list(converter.keys.values())


class _ClaimConverter:
    def __init__(self, state: ClusterState) -> None:
        self._state, self.capacities = state, state.capacities
        self.keys: dict[tuple[str, str], str] = {}
        self.findings: list[Finding] = []
        self.unevaluated: list[str] = []

    def convert_role(self, role: Role) -> Role:
        spec = role.pod["spec"]
        claims = claims_of(spec, self._state.claims)
        wanted: Counter[str] = Counter()
        for name, demand in self._demands(role):
            if key := self._resource_key(name, demand):
                wanted[key] += demand.count
        others = [{"name": claim.name} for claim in claims if not claim.is_gpu]
        # A claim belongs to the whole pod, not to a container, so it is counted as pod overhead.
        extra = {"overhead": {**(spec.get("overhead") or {}), **wanted}}
        return role._replace(pod={**role.pod, "spec": {**spec, "resourceClaims": others, **extra}})

    def _demands(self, role: Role) -> Iterator[tuple[str, Demand]]:
        yield from (("the claim", demand) for demand in role.demands)
        for claim in claims_of(role.pod["spec"], self._state.claims):
            if not (claim.is_gpu and claim.source):
                continue
            kind, name = claim.source
            found = demands.from_claim(claim)
            if claim.devices is None and self._state.sees_claims:
                fault = Fault(f"The namespace has no {kind} `{name}`.", blame="task")
                self.findings.append(
                    _CLAIM_NOT_PREPARED.finding(fault)._replace(fix="Create it, or correct the name in the pod.")
                )
            elif kind == "ResourceClaim":
                self.unevaluated.append(f"the claim `{claim.name}` was not evaluated, because pods can share it")
            elif isinstance(found, str):
                self.unevaluated.append(f"the claim `{claim.name}` was not evaluated, because {found}")
            else:
                yield from ((f"the claim `{claim.name}`", demand) for demand in found)

    def _resource_key(self, name: str, demand: Demand) -> str | None:
        identity = demand.device_class, f"{demand.wanted}{demand.match_attributes}"
        if identity in self.keys:
            return self.keys[identity]
        if self.capacities is None or not self._state.sees_devices:
            self.unevaluated.append(f"{name} was not evaluated, because ResourceSlices could not be listed")
            return None
        siblings = sum(device_class == demand.device_class for device_class, _ in self.keys)
        key = demand.device_class + (f" ({siblings + 1})" if siblings else "")
        try:
            counted = [_with_claim_resource(capacity, key, demand) for capacity in self.capacities]
        except UnsupportedSelectorError:
            self.unevaluated.append(f"{name} was not evaluated, because gpuflow does not support its selector's CEL")
            return None
        except SelectorError as error:
            fault = Fault(
                f"The scheduler cannot evaluate the selector of {name}: {error}.", [demand.wanted], blame="task"
            )
            self.findings.append(_CLAIM_NOT_PREPARED.finding(fault)._replace(fix="Correct the selector."))
            return None
        if not any(capacity.total[key] for capacity in counted) and (present := _product_names(counted, demand)):
            evidence = [f"the claim asks for {demand.wanted}", f"the devices are {', '.join(truncated(present))}"]
            fault = Fault(f"No device of {demand.device_class} matches {name}.", evidence)
            self.findings.append(causes.SELECTOR_MATCHES_NO_NODE.finding(fault))
            return None
        if siblings:
            self.unevaluated.append(
                f"{name} was evaluated separately from another claim that may need the same devices"
            )
        self.capacities, self.keys[identity] = counted, key
        return key


def _with_claim_resource(capacity: NodeCapacity, key: str, demand: Demand) -> NodeCapacity:
    total = demand.available(capacity.devices)
    free = demand.available([device for device in capacity.devices if device.is_free])
    return capacity._replace(total={**capacity.total, key: total}, free={**capacity.free, key: free})


def _product_names(capacities: Sequence[NodeCapacity], demand: Demand) -> list[str]:
    devices = (
        device for capacity in capacities for device in capacity.devices if device.device_class == demand.device_class
    )
    return sorted({str(device.attributes.get("productName", GPU_CLASSES[device.driver])) for device in devices})
