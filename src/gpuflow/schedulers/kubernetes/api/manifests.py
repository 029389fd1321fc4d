"""Finding pods in manifests of any kind. The manifests are not validated, so any value may have the wrong type."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ....catalog.resource_keys import is_gpu_key
from ....errors import InputError, TemplateError
from ....formats.quantity import parse_quantity
from ....formats.yaml_reader import Map, load_documents
from . import argo

_HELM = re.compile(r"\{\{-?[^{}\n]{0,80}?(\.(Values|Release|Chart|Capabilities)\b|\b(include|template|define) \")")
_EMPTY = Map()


# Kinds whose pods are complete as they are written. For other kinds, an operator may add to the pods.
WORKLOADS = ("Pod", "Job", "CronJob", "Deployment", "StatefulSet", "ReplicaSet", "JobSet", "PyTorchJob", "MPIJob")
RESOURCE_TABLES = ("resources", "resourcesPerNode")


class Pod(NamedTuple):
    """A pod spec, or an Argo template, which has the same fields and one `container`."""

    spec: Map
    metadata: Map
    containers: list[Map]  # with its init containers
    owner: Map  # the object that contains it
    path: tuple[Any, ...]  # the keys that lead from the owner to it
    replicas: int
    varying: tuple[str, ...] = ()  # the fields that an Argo template inherits differently from different callers


def table(parent: Any, *keys: str) -> Map:
    """The mapping under these keys, or an empty one."""
    for key in keys:
        parent = parent.get(key) if isinstance(parent, dict) else None
    return parent if isinstance(parent, Map) else _EMPTY


def tables(parent: Any, key: str) -> list[Map]:
    items = parent.get(key) if isinstance(parent, dict) else None
    return [item for item in items if isinstance(item, Map)] if isinstance(items, list) else []


def load_objects(text: str, name: str) -> list[Map]:
    """A file's objects, with each List replaced by its items."""
    return [item for document in read_manifest(text, name, load_documents) for item in objects_in(document)]


def read_manifest(text: str, name: str, load: Callable[[str, str], list[Any]]) -> list[Any]:
    """Parse the documents with `load`. Raise TemplateError if the text is an unrendered template."""
    try:
        documents = load(text, name)
    except InputError:
        if _HELM.search(text) or re.search(r"(?m)^[ \t]*(\{\{|\{%)", text):
            raise _template_error(name, "helm template CHART") from None
        if _is_shell_template(text, name):
            raise _template_error(name, f"envsubst < {name}") from None
        raise
    # `key: {{ .Values.x }}` is valid YAML too: a mapping whose key is a mapping.
    if _HELM.search(text) and any(_is_unrendered(key) for found, _ in walk(documents) for key in found):
        raise _template_error(name, "helm template CHART")
    return documents


def _template_error(name: str, command: str) -> TemplateError:
    return TemplateError(f"{name} is an unrendered template. Pipe in the output of `{command}` instead.")


def _is_shell_template(text: str, name: str) -> bool:
    """`{name: ${NAME}}` is YAML only once its variables are filled in."""
    filled = re.sub(r"\$\{[^{}\n]*\}", "x", re.sub(r"(?m)^[ \t]*\$\{?\w+\}?[ \t]*$", "", text))
    try:
        return filled != text and bool(load_documents(filled, name))
    except InputError:
        return False


def _is_unrendered(key: object) -> bool:
    return isinstance(key, str) and key.startswith("{'")


def objects_in(value: Any) -> Iterator[Map]:
    if isinstance(value, Map) and str(value.get("kind")).endswith("List") and isinstance(value.get("items"), list):
        value = value["items"]
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item)
    elif isinstance(value, Map) and value.get("kind") != "CustomResourceDefinition":
        yield value


def walk(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[Map, tuple[Any, ...]]]:
    """Every mapping within a value, with the keys and indices that lead to it."""
    if isinstance(value, Map):
        yield value, path
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        if isinstance(item, (dict, list)) and key not in ("status", "managedFields"):
            yield from walk(item, (*path, key))


def pods_in(owner: Map) -> Iterator[Pod]:
    workflows: dict[int, argo.Workflow] = {}
    for spec, path in walk(owner):
        containers = tables(spec, "containers") + [
            spec[key] for key in ("container", "script") if "image" in table(spec, key)
        ]
        if not containers:
            continue
        ancestors = [owner]
        for key in path[:-1]:
            ancestors.append(ancestors[-1][key])
        replicas = math.prod(
            _copies(ancestor, key) for ancestor, key in zip(ancestors, path, strict=False) if isinstance(ancestor, dict)
        )
        metadata = table(ancestors[-1], "metadata") or table(spec, "metadata")
        merged, varying = _inherited([*ancestors, spec], path, workflows)
        yield Pod(
            spec=merged,
            metadata=metadata,
            containers=containers + tables(spec, "initContainers"),
            owner=owner,
            path=path,
            replicas=replicas,
            varying=varying,
        )


def _copies(parent: dict[Any, Any], key: object) -> int:
    """How many copies of the template under `key` run at once."""

    def number(name: str, default: int = 1) -> int:
        return parent[name] if isinstance(parent.get(name), int) else default

    if key == "workerTemplate":  # a LeaderWorkerSet's size counts its leader
        return number("size") - (1 if "leaderTemplate" in parent else 0)
    at_once = min(number("parallelism"), number("completions", number("parallelism")))
    return number("replicas", at_once) * number("numOfHosts")  # `numOfHosts` is a KubeRay field


def _inherited(chain: list[Any], path: tuple[Any, ...], workflows: dict[int, argo.Workflow]) -> argo.Template:
    """`chain` leads from the owner to a pod spec, along `path`. Only an Argo template inherits anything."""
    template_depth = len(path) - 1 if path[-1:] == ("containerSet",) else len(path)
    start = path.index("templates") if "templates" in path else None
    if start is None or not (template_depth == start + 2 or path[template_depth - 1] == "inline"):
        return argo.Template(chain[-1], ())
    if id(chain[start]) not in workflows:
        workflows[id(chain[start])] = argo.Workflow(chain[start])
    merged, varying = workflows[id(chain[start])].template(
        chain[template_depth], chain[start + 2] if template_depth > start + 2 else None
    )
    if template_depth < len(path):
        merged.update(chain[-1])
        merged.lines |= chain[-1].lines
    return argo.Template(merged, varying)


def gpus_of(container: Map) -> dict[str, float]:
    return gpus_in(table(container, "resources"))


def gpus_in(resources: Map) -> dict[str, float]:
    """The GPU keys and their counts. A count that is not a number, such as a placeholder, is taken as 1."""
    quantities = {**table(resources, "requests"), **table(resources, "limits")}
    counts = {key: parse_quantity(value) for key, value in quantities.items() if is_gpu_key(str(key))}
    return {key: 1 if count is None else count for key, count in counts.items() if count != 0}


def gpu_lines_outside(owner: Map, containers: list[Map]) -> Iterator[int]:
    """Lines that request GPUs outside `containers`: in a field that an operator turns into a pod, or in a patch."""
    known = {id(container.get("resources")) for container in containers}
    for found, path in walk(owner):
        if path and path[-1] in RESOURCE_TABLES and id(found) not in known and gpus_in(found):
            yield found.line
        if "gpu" in str(found.get("podSpecPatch")):
            yield found.lines["podSpecPatch"]
