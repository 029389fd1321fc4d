"""The scheduler's filters, on plain dicts: resources, selectors and taints."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ....formats.quantity import parse_quantity

Object = Mapping[str, Any]
Amounts = dict[str, float]

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def amounts(quantities: Object | None) -> Amounts:
    return {key: parse_quantity(value) or 0 for key, value in (quantities or {}).items()}


def container_requests(container: Object) -> Amounts:
    resources = container.get("resources") or {}
    # A request defaults to the limit.
    return amounts({**(resources.get("limits") or {}), **(resources.get("requests") or {})})


def add(total: Amounts, more: Mapping[str, float], times: float = 1) -> Amounts:
    for key, amount in more.items():
        total[key] = round(total.get(key, 0) + amount * times, 6)
    return total


def pod_requests(spec: Object) -> Amounts:
    """A pod's effective requests: the sum over its containers, or the peak during init if that is larger."""
    running: Amounts = {}
    steps = []
    for container in spec.get("initContainers") or ():
        steps.append(add(container_requests(container), running))
        if container.get("restartPolicy") == "Always":  # a sidecar, which keeps running
            add(running, container_requests(container))
    for container in spec.get("containers") or ():
        add(running, container_requests(container))
    for step in steps:
        running |= {key: amount for key, amount in step.items() if amount > running.get(key, 0)}
    running |= amounts((spec.get("resources") or {}).get("requests"))
    return add(running, {**amounts(spec.get("overhead")), "pods": 1})


def insufficient_resources(wanted: Mapping[str, float], available: Mapping[str, float]) -> list[str]:
    return [key for key, amount in wanted.items() if amount > 0 and amount > available.get(key, 0)]


def tolerates(tolerations: Iterable[Object], taint: Object) -> bool:
    return any(
        (not toleration.get("key") or toleration["key"] == taint.get("key"))
        and (not toleration.get("effect") or toleration["effect"] == taint.get("effect"))
        and (toleration.get("operator") == "Exists" or str(toleration.get("value") or "") == (taint.get("value") or ""))
        for toleration in tolerations
    )


def untolerated(spec: Object, node: Object) -> list[Object]:
    node_spec = node.get("spec") or {}
    taints = [taint for taint in node_spec.get("taints") or () if taint["effect"] != "PreferNoSchedule"]
    if node_spec.get("unschedulable") and all(taint["key"] != _CORDON["key"] for taint in taints):
        taints.append(_CORDON)
    return [taint for taint in taints if not tolerates(spec.get("tolerations") or (), taint)]


def taint_text(taint: Object) -> str:
    return f"{taint.get('key')}{'=' + taint['value'] if taint.get('value') else ''}:{taint.get('effect') or '*'}"


def required_terms(spec: Object) -> list[Object]:
    affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    return list((affinity.get(REQUIRED) or {}).get("nodeSelectorTerms") or ())


def selected_values(spec: Object, keys: Sequence[str]) -> Iterator[list[tuple[str, str]]]:
    """Yield the pod's requirements on these labels as lists of (key, value). A node must match one pair per list."""
    yield from ([(key, str(value))] for key, value in (spec.get("nodeSelector") or {}).items() if key in keys)
    first_per_term: list[Object] = [
        next(
            (
                expression
                for expression in term.get("matchExpressions") or ()
                if expression["key"] in keys and expression["operator"] == "In"
            ),
            {},
        )
        for term in required_terms(spec)
    ]
    if first_per_term and all(first_per_term):
        yield [
            (expression["key"], str(value)) for expression in first_per_term for value in expression.get("values") or ()
        ]


def selects(spec: Object, node: Object) -> bool:
    labels, name = node["metadata"].get("labels") or {}, node["metadata"]["name"]
    if (spec.get("nodeName") or name) != name or any(
        labels.get(key) != value for key, value in (spec.get("nodeSelector") or {}).items()
    ):
        return False
    terms = required_terms(spec)
    return not terms or any(
        bool(term.get("matchExpressions") or term.get("matchFields"))
        and all(_matches(expression, labels) for expression in term.get("matchExpressions") or ())
        and all(_matches(expression, {"metadata.name": name}) for expression in term.get("matchFields") or ())
        for term in terms
    )


def _matches(expression: Object, labels: Mapping[str, str]) -> bool:
    value, operator, values = labels.get(expression["key"]), str(expression["operator"]), expression.get("values") or []
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    try:
        return int(value or "") > int(values[0]) if operator == "Gt" else int(value or "") < int(values[0])
    except (ValueError, IndexError):  # `Gt: 7.5` is accepted but matches nothing
        return False


def unmodelled_constraints(spec: Object) -> list[str]:
    """The pod's scheduling constraints that this module does not model."""
    affinity = spec.get("affinity") or {}
    constraints = {
        "affinity to other pods": any(
            (affinity.get(kind) or {}).get(REQUIRED) for kind in ("podAffinity", "podAntiAffinity")
        ),
        "topology spread": any(
            constraint.get("whenUnsatisfiable") == "DoNotSchedule"
            for constraint in spec.get("topologySpreadConstraints") or ()
        ),
        "volume claims": any("persistentVolumeClaim" in volume for volume in spec.get("volumes") or ()),
        "host ports": any(
            port.get("hostPort") for container in spec["containers"] for port in container.get("ports") or ()
        ),
        "claims for other devices": spec.get("resourceClaims"),
        "custom scheduler": spec.get("schedulerName") not in (None, "default-scheduler"),
        "scheduling gates": spec.get("schedulingGates"),
    }
    return [name for name, is_used in constraints.items() if is_used]
