"""Converts records to plain JSON values and back.

The check's records are named tuples, because importing dataclasses would double its start-up time.
"""

from __future__ import annotations

from typing import Any, Mapping, TypeVar

SCHEMA = 1

Record = TypeVar("Record")


def to_plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return [to_plain(item) for item in value]
    return value


def from_plain(kind: type[Record], data: Any, nested: Mapping[str, type]) -> Record:
    """Build a record. `nested` gives the type of each field name that holds records.

    Unknown keys are skipped, so that data from a later gpuflow still opens.
    """
    if not isinstance(data, Mapping):
        raise ValueError(f"expected an object for {kind.__name__}, got: {data!r:.60}")
    names = kind._fields  # type: ignore[attr-defined]
    values = {name: _field(nested.get(name), data[name], nested) for name in names if name in data}
    try:
        return kind(**values)
    except TypeError:
        missing = [name for name in names if name not in data and name not in kind._field_defaults]  # type: ignore[attr-defined]
        raise ValueError(f"{kind.__name__} is missing fields: {', '.join(missing)}") from None


def _field(kind: type | None, value: Any, nested: Mapping[str, type]) -> Any:
    if isinstance(value, list):
        return tuple(_field(kind, item, nested) for item in value)
    return value if kind is None or value is None else from_plain(kind, value, nested)


def require_schema(data: Any, what: str) -> None:
    if not isinstance(data, Mapping):
        raise ValueError(f"expected a JSON object for the {what}, got: {data!r:.60}")
    if data.get("schema", SCHEMA) != SCHEMA:
        raise ValueError(f"the {what} has schema {data['schema']!r}, but this gpuflow reads {SCHEMA}: upgrade gpuflow")
