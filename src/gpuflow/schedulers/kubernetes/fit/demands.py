"""The DRA devices that a pod needs, derived from its claims or from a plan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ....catalog import model_for_device
from ....catalog.labels import guess_models
from ....check.compatibility import NATIVE, VIA_PTX, min_reported_mib, numbers, support
from ....check.expectation import Model
from ....plan import Plan
from ..api import device_selectors
from ..api.claims import GPU_CLASSES, Claim
from ..api.devices import Device


class Demand(NamedTuple):
    device_class: str
    count: int  # type: ignore[assignment]
    wanted: str  # a description for messages. Demands with the same description draw on the same devices.
    accepts: Callable[[Device], bool]
    match_attributes: tuple[str, ...] = ()  # attributes that must be equal on all of its devices

    def available(self, devices: Sequence[Device]) -> int:
        matching = (device for device in devices if device.device_class == self.device_class and self.accepts(device))
        groups = Counter(tuple(map(device.attributes.get, self.match_attributes)) for device in matching)
        return max((count for values, count in groups.items() if None not in values), default=0)


def from_claim(claim: Claim) -> list[Demand] | str:
    """Return the claim's demands, or the reason why it cannot be evaluated."""
    if claim.devices is None:
        return "its definition is not in the input and could not be read from the cluster"
    requests = claim.requests()
    constraints = [constraint for constraint in claim.devices.get("constraints") or () if isinstance(constraint, dict)]
    if any(
        len(choices) > 1 or choices[0].count is None or choices[0].device_class not in GPU_CLASSES
        for choices in requests
    ):
        return "it has alternatives, requests all devices, or uses a device class that no GPU driver installs"
    if constraints and (len(requests) > 1 or not all("matchAttribute" in constraint for constraint in constraints)):
        return "it has constraints between its requests"
    match_attributes = tuple(str(constraint["matchAttribute"]).rpartition("/")[2] for constraint in constraints)
    return [
        Demand(
            device_class=request.device_class,
            count=request.count or 1,
            wanted=" && ".join(request.selectors),
            accepts=_all_of(request.selectors),
            match_attributes=match_attributes,
        )
        for (request,) in requests
    ]


def _all_of(selectors: Sequence[str]) -> Callable[[Device], bool]:
    return lambda device: all(device_selectors.selects(selector, device) for selector in selectors)


def from_plan(plan: Plan, mig: str | None) -> Demand:
    expected = plan.expectation
    device_class = "mig.nvidia.com" if mig else f"gpu.{expected.vendor}.com"
    wanted = [
        " or ".join(model.name for model in expected.models),
        f"the profile {mig}" if mig else "",
        f"{expected.min_memory_gb:g} GB or more" if expected.min_memory_gb else "",
        f"capability {expected.min_capability / 10} or higher" if expected.min_capability else "",
        f"a GPU and driver for CUDA {plan.environment.cuda}" if plan.environment.cuda else "",
    ]
    return Demand(
        device_class=device_class,
        count=plan.placement.gpu_count,
        wanted=", ".join(filter(None, wanted)),
        accepts=lambda device: all(_requirement_checks(device, plan, mig)),
    )


def _requirement_checks(device: Device, plan: Plan, mig: str | None) -> Iterator[bool]:
    expected, environment, attributes = plan.expectation, plan.environment, device.attributes
    mib, version = device.capacity.get("memory", 0) / 2**20, attributes.get("cudaComputeCapability")
    capability = version[0] * 10 + version[1] if version else 0
    yield not mig or attributes.get("profile") == mig
    yield not expected.models or any(_is_model(device, model, 0 if mig else mib) for model in expected.models)
    yield mib >= min_reported_mib(expected.min_memory_gb or 0)
    yield capability >= (expected.min_capability or 0)
    if capability and environment.architectures:
        yield support(environment.architectures, capability) in (NATIVE, VIA_PTX)
    if environment.cuda and "cudaDriverVersion" in attributes:
        yield attributes["cudaDriverVersion"][0] >= numbers(environment.cuda)[0]


def _is_model(device: Device, model: Model, mib: float) -> bool:
    product = str(device.attributes.get("productName", ""))
    known = model_for_device(product) or guess_models(product)
    if not any(gpu.family == model.family for gpu in known):
        return not known and model.family.replace("-", " ").lower() in product.replace("-", " ").lower()
    if model.name == model.family or not model.memory_gb:
        return True
    return min_reported_mib(model.memory_gb) <= mib <= model.memory_gb * 1100 if mib else known[0].name == model.name
