"""A plan, and its JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..check.expectation import VARIABLE, Expectation
from ..check.records import SCHEMA, require_schema
from ..errors import InputError
from ..frozen import thaw, unpickle
from ..site.inputs import current_inputs
from .environment import Environment
from .placement import Placement
from .placement.variables import MergedEnv, merge_env


@dataclass(frozen=True)
class Plan:
    """Where a task runs, what is installed for it, what its check expects to find, and why."""

    placement: Placement
    environment: Environment
    expectation: Expectation
    reasons: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # what the plan could not know; each ends with its code in brackets
    site: str = "generic"

    __setstate__ = unpickle

    @property
    def has_check(self) -> bool:
        return self.expectation.count != 0 and self.expectation.mode != "off"

    def task_env(self) -> dict[str, str]:
        """The task's environment variables: the spec's, the expectation, and this shell's settings for the check."""
        if not self.has_check:
            return dict(self.placement.env)
        return {**self.placement.env, VARIABLE: self.expectation.to_json(), **current_inputs().switches()}

    def merge_env(self, own: Mapping[str, Any], *, in_pod: bool = True, image: str | None = None) -> MergedEnv:
        """Return the user's `variables`, adjusted so that they do not hide the driver, and `warnings` if they may.

        If `image` is a plain Python image, the driver's directory is added too. Raises `ConflictError` if a variable
        contradicts the spec's.
        """
        return merge_env(own, self.placement.env, self.expectation, in_pod, image)

    def to_dict(self) -> dict[str, Any]:
        plain = {"expectation": self.expectation.to_dict(), "warnings": [*map(str, self.warnings)]}
        return {"schema": SCHEMA, **thaw(self), **plain}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def _repr_html_(self) -> str:
        from .text import plan_html

        return plan_html(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Plan:
        try:
            require_schema(data, "plan")
            return cls(
                placement=Placement(**_known_fields(Placement, data["placement"])),
                environment=Environment(**_known_fields(Environment, data["environment"])),
                expectation=Expectation.from_dict(data["expectation"]),
                reasons=tuple(data["reasons"]),
                warnings=tuple(data["warnings"]),
                site=data["site"],
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"this is not a plan in the format of `gpuflow plan --json`: {error}") from None


def _known_fields(kind: Any, data: Mapping[str, Any]) -> dict[str, Any]:
    """Keep only the keys that are fields of `kind`, because a later gpuflow may have added others."""
    return {name: data[name] for name in data if name in kind.__dataclass_fields__}
