"""Removing what an earlier run added, so that each run starts from the user's original manifest.

The check is recognised by the names that it uses. Placement entries look like the user's, so an annotation lists a
short hash of each entry that was added. An entry that the user has since edited no longer matches, and is kept.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterator
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from ....check.expectation import VARIABLE
from ....delivery.prestep import unwrapped
from ....formats.yaml_reader import Map
from ..api.manifests import Pod, pods_in, table, tables, walk
from ..api.scheduling import PREFERRED, REQUIRED
from ..pod_check import CHECK_VOLUME, NODE_NAME, init_name

ANNOTATION = "gpuflow/placement"
_CHECK_VARIABLES = (VARIABLE, NODE_NAME["name"])
_TERMS = ("affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
_COLLECTIONS = (("nodeSelector",), ("tolerations",), ("affinity", "nodeAffinity", PREFERRED), ("retryStrategy",))

_Path = tuple[Any, ...]


class EarlierRun(NamedTuple):
    site: str | None  # None if the object has no annotation
    hashes: frozenset[str]
    checked: list[Map]  # the containers that had the check, so their images can run it


def remove_changes(owner: Map) -> EarlierRun:
    checked = [container for pod in list(pods_in(owner)) for container in _remove_check(pod)]
    annotation = table(owner, "metadata", "annotations").get(ANNOTATION)
    if annotation is None:
        return EarlierRun(None, frozenset(), checked)
    site, _, listed = str(annotation).rpartition(":")
    hashes = frozenset(listed.split())
    added = [path for digest, path in _entries(owner) if digest in hashes]
    for path in [*reversed(added), ("metadata", "annotations", ANNOTATION)]:
        _delete(owner, path)
    for mapping, _ in walk(owner) if added else ():
        # Each of the user's terms was combined with each of gpuflow's, so removing gpuflow's leaves duplicates.
        if terms := tables(mapping, _TERMS[-1]):
            mapping[_TERMS[-1]] = [term for index, term in enumerate(terms) if term not in terms[:index]]
    return EarlierRun(site, hashes, checked)


def entry_hashes(owner: Map) -> list[str]:
    return list(dict.fromkeys(digest for digest, _ in _entries(owner)))


def record(owner: Map, site: str, hashes: Collection[str]) -> None:
    metadata = owner["metadata"] = owner.get("metadata") or {}
    metadata["annotations"] = {
        **(metadata.get("annotations") or {}),
        ANNOTATION: " ".join([f"{site}:", *sorted(hashes)]),
    }


def _remove_check(pod: Pod) -> list[Map]:
    names = {init_name(container): container for container in pod.containers}
    holder = value_at(pod.owner, holder_path(pod))
    checked = [names[init["name"]] for init in _remove(holder, "initContainers", names)]
    for container in pod.containers:
        command = container.get("command")
        if isinstance(command, list) and (user_command := unwrapped(command)) != command:
            container["command"] = user_command
            checked.append(container)
            _remove(container, "env", _CHECK_VARIABLES)
            _remove(container, "volumeMounts", [CHECK_VOLUME])
    # Keep the volume if it is still mounted, as it is for the ranks in the workers of a rendered MPIJob.
    others = (container for container in pod.containers if str(container.get("name")) not in names)
    if all(mount.get("name") != CHECK_VOLUME for container in others for mount in tables(container, "volumeMounts")):
        _remove(holder, "volumes", [CHECK_VOLUME])
    return checked


def _remove(parent: Map, key: str, names: Collection[object]) -> list[Map]:
    removed = [item for item in tables(parent, key) if str(item.get("name")) in names]
    if removed:
        parent[key] = [item for item in parent[key] if item not in removed]
        if not parent[key]:
            del parent[key]
    return removed


def holder_path(pod: Pod) -> _Path:
    """The path to the mapping that holds the pod-level fields."""
    return pod.path[:-1] if pod.path[-1:] == ("containerSet",) else pod.path


def value_at(parent: Any, path: _Path) -> Any:
    return reduce(getitem, path, parent)


def _entries(owner: Map) -> Iterator[tuple[str, _Path]]:
    """The hash and path of every entry that a placement could have added. Items of a list are in document order."""
    for mapping, path in walk(owner):
        if path[-2:] == ("metadata", "labels"):
            yield from (_entry(owner, (*path, key)) for key in mapping)
    for pod in pods_in(owner):
        base = holder_path(pod)
        holder = value_at(owner, base)
        yield from (_entry(owner, (*base, key)) for key in ("runtimeClassName", "podSpecPatch") if key in holder)
        terms = range(len(tables(table(holder, *_TERMS[:-1]), _TERMS[-1])))
        collections = [(*base, *path) for path in (*_COLLECTIONS, *((*_TERMS, n, "matchExpressions") for n in terms))]
        collections += [
            (*pod.path, *path, "env")
            for mapping, path in walk(pod.spec)
            if any(mapping is container for container in pod.containers)
        ]
        for path in collections:
            yield from (_entry(owner, (*path, key)) for key in _keys(owner, path))


def _keys(owner: Map, path: _Path) -> list[Any]:
    try:
        found = value_at(owner, path)
    except (LookupError, TypeError):
        return []
    return list(found) if isinstance(found, dict) else list(range(len(found))) if isinstance(found, list) else []


def _entry(owner: Map, path: _Path) -> tuple[str, _Path]:
    """A list item is hashed by name, because its index changes when the user adds another item."""
    value: Any = owner
    names = []
    for key in path:
        is_item, value = isinstance(value, list), value[key]
        names.append(value.get("name", value.get("groupName")) if is_item and isinstance(value, dict) else key)
    text = json.dumps([names, value], default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:6], path


def _delete(owner: Map, path: _Path) -> None:
    """Delete the entry, and every parent that this leaves empty."""
    parent = value_at(owner, path[:-1])
    del parent[path[-1]]
    if not parent and len(path) > 1:
        _delete(owner, path[:-1])
