"""Patching one object: remove what an earlier run added, then patch each of its pods."""

from __future__ import annotations

import json
from typing import Any

from ....errors import ConflictError, InputError, PlanError, SpecError
from ....formats.yaml_reader import Map, copy_of
from ....plan.notes import PlanWarning, not_ignored
from ..api.manifests import gpu_lines_outside, pods_in, table, walk
from . import earlier, kinds
from .checks import CheckSource
from .config_maps import ConfigMaps
from .pods import PodPatcher

# `kubectl apply` keeps a copy of an object in an annotation, and annotations are limited to this size.
_MAX_APPLIED_BYTES = 256 << 10
_MANY_INLINE_CHECKS = 10


class ObjectPatcher:
    """`check_from` is None if neither the user nor the site sets it."""

    def __init__(self, pods: PodPatcher, config_maps: ConfigMaps, check_from: str | None) -> None:
        self._pods, self._config_maps, self._check_from = pods, config_maps, check_from
        self._site = pods.planner.site
        self._inline_checks = 0
        self.has_seen_gpus = False

    def patch(self, owner: Map, file: str) -> dict[str, Any] | None:
        """Patch the object in place. Return the ConfigMap that it needs, unless its namespace already has one."""
        pods, warnings = list(pods_in(owner)), self._pods.warnings
        outside = list(gpu_lines_outside(owner, [container for pod in pods for container in pod.containers]))
        warnings += [
            f"{file}:{line}: this GPU request is outside any container, so it is not patched." for line in outside
        ]
        has_gpus = any(map(self._pods.targets, pods))
        self.has_seen_gpus |= has_gpus or bool(outside)
        if not pods:
            return None
        if reason := kinds.why_unsupported(owner):
            if has_gpus:
                warnings.append(f"{file}:{owner.line}: {_title(owner)} is left alone, because {reason}.")
            return None
        check_from = self._check_from or ("configmap" if kinds.can_share_config_map(owner) else "inline")
        source = CheckSource(check_from, self._config_maps.name_for(owner) if check_from == "configmap" else None)
        size, checked_before = _size(owner), self._pods.checked
        self._repatch(owner, source, file)
        checked = self._pods.checked - checked_before
        if check_from == "inline":
            self._warn_about_size(owner, size, checked, file)
        return self._config_maps.add_for(owner, source.config_map) if checked and source.config_map else None

    def _repatch(self, owner: Map, source: CheckSource, file: str) -> None:
        metadata = owner.get("metadata") or {}
        if not isinstance(metadata, dict) or not isinstance(metadata.get("annotations") or {}, dict):
            raise InputError(f"{file}:{owner.line}: `metadata` and its `annotations` should be mappings.")
        env_order = _env_order(owner)
        earlier_run = earlier.remove_changes(owner)
        user_hashes, checked_before = set(earlier.entry_hashes(owner)), self._pods.checked
        for pod in list(pods_in(owner)):
            where = f"{file}:{pod.spec.line}"
            try:
                self._pods.patch(pod, source, where, earlier_run)
            except (ConflictError, PlanError, SpecError) as error:
                raise type(error)(f"{where}: {error}") from None
        for container, order in env_order:  # a value may refer to an earlier variable
            container.get("env", []).sort(key=lambda entry, order=order: order.get(entry["name"], len(order)))
        added = [digest for digest in earlier.entry_hashes(copy_of(owner)) if digest not in user_hashes]
        if added or self._pods.checked > checked_before:
            earlier.record(owner, self._site.name, added)
        if earlier_run.hashes - user_hashes - set(added):
            is_same_site = earlier_run.site == self._site.name
            change = "with other options" if is_same_site else f"for site `{earlier_run.site}`"
            new_site = "" if is_same_site else f" with those for site `{self._site.name}`"
            self._pods.warnings.append(
                f"{file}:{owner.line}: {_title(owner)} was patched before, {change}. This run replaces the earlier "
                f"changes{new_site}."
            )

    def _warn_about_size(self, owner: Map, size_before: int, checked: int, file: str) -> None:
        texts = []
        if _size(owner) > _MAX_APPLIED_BYTES >= size_before:
            texts.append(
                f"{file}:{owner.line}: with a check in each container, this object is too large for `kubectl apply`. "
                "Give `--check-from configmap`, or use `kubectl create` or `kubectl apply --server-side`."
            )
        if self._inline_checks < _MANY_INLINE_CHECKS <= self._inline_checks + checked:
            texts.append(
                f"{_MANY_INLINE_CHECKS} or more containers have the check inline, but a Helm release holds only about "
                "that many. For a chart, give `--check-from configmap`."
            )
        self._inline_checks += checked
        self._pods.warnings += not_ignored(
            (PlanWarning("inline-checks-too-large", text) for text in texts), self._site.ignore
        )


def _title(owner: Map) -> str:
    name = table(owner, "metadata").get("name")
    return f"the {owner.get('kind') or 'object without a `kind`'}" + (f" `{name}`" if name else "")


def _size(owner: Map) -> int:
    return len(json.dumps(owner, default=str))


def _env_order(owner: Map) -> list[tuple[Map, dict[Any, int]]]:
    """The current order of each container's variables, if the object was patched before."""
    if earlier.ANNOTATION not in table(owner, "metadata", "annotations"):
        return []
    return [
        (container, {entry["name"]: index for index, entry in enumerate(env)})
        for container, _ in walk(owner)
        if isinstance(env := container.get("env"), list)
        and all(isinstance(entry, dict) and isinstance(entry.get("name"), str) for entry in env)
    ]
