"""The ConfigMaps from which the patched pods get the check: one for each namespace of the input."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from ....delivery.prestep import CONFIG_MAP_PREFIX, config_map, config_map_name
from ....formats.yaml_reader import Map
from ..api.manifests import table, walk

_GPUFLOW_NAME = re.compile(rf"{CONFIG_MAP_PREFIX}(?:([a-z0-9-]+)-)?[0-9a-f]{{10}}")


class ConfigMaps:
    def __init__(self, objects: Iterable[Map]) -> None:
        self._names: dict[str | None, str] = {}
        for owner in objects:
            match = _GPUFLOW_NAME.fullmatch(check_config_map_name(owner) or "")
            if match and match[0] == config_map_name(match[1] or ""):
                self._names.setdefault(namespace_of(owner), match[0])

    def name_for(self, owner: Map) -> str:
        """The ConfigMap is named after the namespace's first workload, so that two Helm releases do not both own it."""
        metadata = table(owner, "metadata")
        name = str(metadata.get("name") or metadata.get("generateName") or "").lower()
        return self._names.get(namespace_of(owner)) or config_map_name("-".join(re.findall("[a-z0-9]+", name[:100])))

    def add_for(self, owner: Map, name: str) -> dict[str, Any] | None:
        """A new ConfigMap, unless the namespace has one already."""
        if (namespace := namespace_of(owner)) in self._names:
            return None
        self._names[namespace] = name
        added = config_map(name)
        added["metadata"] |= {"namespace": namespace} if namespace else {}
        return added


def namespace_of(owner: Map) -> str | None:
    namespace = table(owner, "metadata").get("namespace")
    return str(namespace) if namespace else None


def check_config_map_name(owner: Map) -> str | None:
    """The object's name if it is one of gpuflow's check ConfigMaps, and otherwise None."""
    name = str(table(owner, "metadata").get("name"))
    return name if owner.get("kind") == "ConfigMap" and _GPUFLOW_NAME.fullmatch(name) else None


def mounted_by(owner: Map) -> set[tuple[str | None, str]]:
    names = (str(source.get("name")) for source, path in walk(owner) if path[-1:] == ("configMap",))
    return {(namespace_of(owner), name) for name in names if _GPUFLOW_NAME.fullmatch(name)}
