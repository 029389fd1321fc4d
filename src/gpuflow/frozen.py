"""Helpers for frozen dataclasses: a hashable dict for their fields, conversion to and from JSON, and unpickling."""

from __future__ import annotations

from dataclasses import MISSING, Field, fields
from typing import Any, NoReturn, TypeVar

Value = TypeVar("Value")


class FrozenDict(dict[str, Value]):
    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("this mapping is frozen: create a new spec or site instead")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


def thaw(value: Any) -> Any:
    """Convert dataclasses, mappings and tuples to plain JSON values."""
    if hasattr(value, "__dataclass_fields__"):
        value = {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, dict):
        return {key: thaw(item) for key, item in value.items()}
    return [thaw(item) for item in value] if isinstance(value, (tuple, list)) else value


def freeze(value: Any) -> Any:
    if isinstance(value, dict):
        if {*map(type, value.values())} <= {str}:  # a fast path for a lock file's hundreds of packages
            return FrozenDict(value)
        return FrozenDict({key: freeze(item) for key, item in value.items()})
    return tuple(map(freeze, value)) if isinstance(value, (tuple, list)) else value


def field_default(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else freeze(field.default_factory())


def unpickle(record: Any, state: dict[str, Any]) -> None:
    """`__setstate__` for a frozen dataclass. Fields that are missing from an older pickle get their defaults."""
    vars(record).update({field.name: field_default(field) for field in fields(record)}, **state)
