"""Kubernetes quantities, such as `500m` and `8Gi`."""

from __future__ import annotations

import re
from functools import lru_cache

_SUFFIXES = {
    **{suffix: 1000.0**power for suffix, power in zip("numkMGTPE", (-3, -2, -1, 1, 2, 3, 4, 5, 6), strict=True)},
    **{f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTPE", start=1)},
    "": 1.0,
}
_QUANTITY = re.compile(r"([+-]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][+-]?\d{1,2})?)([A-Za-z]{0,2})")


@lru_cache(maxsize=4096)
def _parse(text: str) -> float | None:
    match = _QUANTITY.fullmatch(text.strip())
    if match is None or match[2] not in _SUFFIXES:
        return None
    return round(float(match[1]) * _SUFFIXES[match[2]], 9)


def parse_quantity(value: object) -> float | None:
    """The numeric value of a quantity, or None if it is invalid."""
    return _parse(str(value))


def quantity_text(resource: str, amount: float) -> str:
    """Format an amount of a resource for display."""
    if not re.search("memory|storage|hugepages", resource):
        return f"{amount:.10g}"
    unit = "Gi" if amount >= _SUFFIXES["Gi"] else "Mi"
    return f"{round(amount / _SUFFIXES[unit], 1):.10g}{unit}"
