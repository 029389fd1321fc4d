"""Finding a kind's API by any name that kubectl accepts: `job`, `deploy`, `pytorchjobs.kubeflow.org`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ....errors import ClusterError, InputError, did_you_mean
from .client import Cluster, api_path

_BUILT_IN = ("batch/v1", "apps/v1", "v1")


class Kind(NamedTuple):
    api: str
    resource: str


def find_kind(cluster: Cluster, given: str) -> Kind:
    name, _, group = given.lower().partition(".")
    known = []
    for api in _apis(cluster, group):
        for kind, names in kinds_in(cluster, api).items():
            if name in names:
                return kind
            known.append(names[0])
    raise InputError(f"the cluster has no kind `{given}`. {did_you_mean(name, known, max_listed=0)}".strip())


def kinds_in(cluster: Cluster, api: str) -> dict[Kind, list[str]]:
    """The namespaced kinds in an API version, each with its names in lower case."""
    return {
        Kind(api, resource["name"]): [resource["kind"].lower(), resource["name"], *resource.get("shortNames", ())]
        for resource in _resources(cluster, api)
        if resource.get("namespaced") and "/" not in resource["name"]
    }


def _resources(cluster: Cluster, api: str) -> list[dict[str, Any]]:
    if api in _BUILT_IN:
        return list(cluster.get(api_path(api)).get("resources", ()))
    with suppress(ClusterError):  # an aggregated API may be down
        return list(cluster.get(api_path(api)).get("resources", ()))
    return []


def _apis(cluster: Cluster, group: str) -> Iterator[str]:
    yield from () if group else _BUILT_IN
    for api_group in cluster.get("/apis").get("groups", ()):
        if not group or api_group["name"] == group:
            yield from (version["groupVersion"] for version in api_group["versions"])
