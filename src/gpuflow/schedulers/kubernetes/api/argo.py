"""Field inheritance in Argo templates. A field replaces the inherited value entirely (see Argo's workflowpod.go)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from ....formats.yaml_reader import Map

_FROM_CALLER = ("nodeSelector", "tolerations", "affinity")  # a `steps` or `dag` template passes these on
_INHERITED = (*_FROM_CALLER, "podSpecPatch")


class Template(NamedTuple):
    spec: Map  # including inherited fields
    varying: tuple[str, ...]  # inherited fields whose value depends on the caller


class Workflow:
    def __init__(self, spec: Map) -> None:
        self._spec = spec
        self._callers: dict[str, list[Map]] = defaultdict(list)
        self._callers[str(spec.get("entrypoint"))].append(Map())
        for template in _mappings(spec.get("templates")):
            dag = template.get("dag")
            for step in _mappings([template.get("steps"), dag.get("tasks") if isinstance(dag, Map) else None]):
                self._callers[str(step.get("template"))].append(template)

    def template(self, declared: Map, enclosing: Map | None) -> Template:
        """Resolve a template's inherited fields. For an inline template, `enclosing` is its parent template."""
        callers = [enclosing] if enclosing else self._callers.get(str(declared.get("name", "?"))) or [Map()]
        first, *others = (self._called_by(declared, caller) for caller in callers)
        return Template(
            first, tuple(key for key in _FROM_CALLER if any(other.get(key) != first.get(key) for other in others))
        )

    def _called_by(self, declared: Map, caller: Map) -> Map:
        merged = Map()
        merged.line = declared.line
        defaults = next(_mappings(self._spec.get("templateDefaults")), Map())
        # A workflow's claims reach every step, so don't report them as unused in a step that uses no claims.
        inherited = (*_INHERITED, "resourceClaims") if "'claims':" in repr(declared) else _INHERITED
        for source, keys in (
            (self._spec, inherited),
            (caller, _FROM_CALLER),
            (defaults, inherited),
            (declared, declared),
        ):
            for key in (key for key in keys if source.get(key) or (source is declared and key not in merged)):
                merged[key], merged.lines[key] = source[key], source.lines.get(key, source.line)
        return merged


def _mappings(value: Any) -> Iterator[Map]:
    if isinstance(value, Map):
        yield value
    elif isinstance(value, list):
        yield from (mapping for item in value for mapping in _mappings(item))
