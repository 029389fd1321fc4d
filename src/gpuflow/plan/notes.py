"""The reasons for each decision, and warnings about what the plan could not know. No logic reads their text."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from ..catalog.warning_codes import WARNING_CODES
from ..credentials import without_credentials


class PlanWarning(str):
    """A warning's text, which ends with its code in brackets. It is a `str` because users see warnings as strings."""

    __slots__ = ("code",)
    code: str

    def __new__(cls, code: str, text: str) -> PlanWarning:  # `Self` needs Python 3.11
        assert code in WARNING_CODES, code
        warning = super().__new__(cls, f"{without_credentials(text)} [{code}]")
        warning.code = code
        return warning

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


@dataclass
class Notes:
    reasons: list[str] = field(default_factory=list)
    warnings: list[PlanWarning] = field(default_factory=list)

    def warn(self, code: str, text: str) -> None:
        self.warnings.append(PlanWarning(code, text))


def not_ignored(warnings: Iterable[str], codes: Collection[str]) -> list[str]:
    return [warning for warning in warnings if getattr(warning, "code", None) not in codes]
