"""Checking a job against its namespace's quotas. A dry run tests only one pod, but this counts all of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ....check.cause import WARNING, Fault, Finding
from ....explain.causes import cluster as causes
from ....formats.quantity import quantity_text
from ..api.claims import GPU_CLASSES
from ..api.scheduling import Amounts, Object, add, amounts, pod_requests
from .workload import Role

_MUST_BE_SET = ("cpu", "memory")  # if a quota covers these, every container must set them


def check_quotas(quotas: Sequence[Object], roles: Sequence[Role], is_gang: bool) -> Iterator[Finding]:
    for quota in quotas:
        if quota["spec"].get("scopes") or quota["spec"].get("scopeSelector"):  # only the dry run checks these
            continue
        yield from _missing_requests(quota, roles)
        if pod_excess := next(filter(None, (_excess(quota, [role._replace(replicas=1)]) for role in roles)), None):
            yield _exceeded(quota, "The pod", pod_excess, None)
        elif job_excess := _excess(quota, roles):
            yield _exceeded(quota, "The job, with all its pods,", job_excess, None if is_gang else WARNING)


def _quota_usage(spec: Object) -> Amounts:
    """The pod's usage, by quota key. A quota on `limits.nvidia.com/gpu` is accepted but not enforced."""
    requests = pod_requests(spec)
    charged = {f"requests.{key}": amount for key, amount in requests.items()}
    charged |= {key: requests.get(key, 0) for key in (*_MUST_BE_SET, "pods")}
    charged |= {f"{key}.deviceclass.resource.k8s.io/devices": requests.get(key, 0) for key in GPU_CLASSES}
    limits = _pod_limits(spec)
    return charged | {f"limits.{key}": limits.get(key, 0) for key in _MUST_BE_SET}


def _pod_limits(spec: Object) -> Amounts:
    """Limits add up over containers, sidecars and init containers by the same rule as requests."""

    def limits_as_requests(owner: Object) -> Object:
        return {**owner, "resources": {"requests": (owner.get("resources") or {}).get("limits")}}

    containers = {key: [*map(limits_as_requests, spec.get(key) or ())] for key in ("containers", "initContainers")}
    return pod_requests({**limits_as_requests(spec), **containers})


def _excess(quota: Object, roles: Sequence[Role]) -> list[str]:
    wanted: Amounts = {}
    for role in roles:
        add(wanted, _quota_usage(role.pod["spec"]), role.replicas)
    used = amounts((quota.get("status") or {}).get("used"))
    return [
        "{}: {} requested, but {} of {} already in use".format(
            key, *(quantity_text(key, amount) for amount in (wanted[key], used.get(key, 0), hard))
        )
        for key, hard in amounts(quota["spec"].get("hard")).items()
        if wanted.get(key) and round(wanted[key] + used.get(key, 0), 6) > hard
    ]


def _exceeded(quota: Object, subject: str, evidence: list[str], severity: str | None) -> Finding:
    message = f"{subject} exceeds the quota `{quota['metadata']['name']}`."
    return causes.QUOTA_EXCEEDED.finding(Fault(message, evidence, severity=severity))


def _missing_requests(quota: Object, roles: Sequence[Role]) -> Iterator[Finding]:
    """Only affects pods that no dry run admitted. It is a warning, because a LimitRange may supply the values."""
    missing: dict[str, None] = {}
    for key in quota["spec"].get("hard") or {}:
        prefix, _, resource = key.rpartition(".")
        sections = ("limits",) if prefix == "limits" else ("requests", "limits")
        for role in roles if resource in _MUST_BE_SET else ():
            for container in (*role.pod["spec"]["containers"], *(role.pod["spec"].get("initContainers") or ())):
                resources = container.get("resources") or {}
                if not role.pod["spec"].get("resources") and not any(
                    resource in (resources.get(section) or {}) for section in sections
                ):
                    missing[key] = None
    if missing:
        message = f"The quota `{quota['metadata']['name']}` requires every container to set {', '.join(missing)}."
        evidence = ["the pod does not set them, but a LimitRange may supply defaults"]
        yield causes.QUOTA_REQUIRES_CPU_MEMORY.finding(Fault(message, evidence, severity=WARNING))
