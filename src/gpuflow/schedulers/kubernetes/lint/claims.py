"""Rules on a pod's DRA claims."""

from __future__ import annotations

from collections.abc import Iterator

from ....check.cause import WARNING, Fault
from ....explain.causes import manifest as causes
from ...common.location import Location
from ..api.claims import Claim, Definitions, claims_of, unused
from ..api.manifests import Pod, table, tables

_DROPPED = causes.GPU_REQUEST_DROPPED._replace(
    fix="List the claim under the pod's `resourceClaims`, and give its name under the container's `resources.claims`."
)


def check_claims(pod: Pod, known: Definitions) -> Iterator[Location]:
    claims = claims_of(pod.spec, known)
    entries = {str(entry.get("name")): entry for entry in tables(pod.spec, "resourceClaims")}
    for claim in (claim for claim in claims if claim.is_gpu and claim.source is None):
        is_old = "source" in entries[claim.name]
        fault = Fault(
            f"The claim `{claim.name}` refers to neither a ResourceClaimTemplate nor a ResourceClaim.",
            hint="Move the fields under `source:` up next to `name`, because Kubernetes 1.31 removed `source`."
            if is_old
            else "Give it a `resourceClaimTemplateName` or a `resourceClaimName`.",
        )
        yield Location(entries[claim.name].line, _DROPPED._replace(fix=""), fault)
    for claim in (claim for claim in unused(pod.spec, claims) if claim.is_gpu and claim.source):
        message = f"No container uses the claim `{claim.name}`, so the pod reserves a GPU that no container gets."
        fault = Fault(message, severity=WARNING if claim.devices is None else None)
        yield Location(entries[claim.name].line, _DROPPED, fault)
    for container in pod.containers:
        for entry in tables(table(container, "resources"), "claims"):
            name = str(entry.get("name"))
            if name not in entries and Claim(name, None, None).is_gpu:
                fault = Fault(f"The container uses the claim `{name}`, but it is not in the pod's `resourceClaims`.")
                yield Location(entry.line, _DROPPED, fault)
