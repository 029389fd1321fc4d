"""Evaluating the subset of CEL that claims use to choose a GPU: comparisons of device attributes and capacity.

That subset has the same syntax as Python, except for its three logical operators.
"""

from __future__ import annotations

import ast
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from ....formats.quantity import parse_quantity
from .devices import Device

_TO_PYTHON = {"&&": " and ", "||": " or ", "!": " not ", "\n": " "}
_TOKENS = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|&&|\|\||!(?!=)|\n""")
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
}


class UnsupportedSelectorError(Exception):
    """The selector uses CEL that this module does not support."""


class SelectorError(Exception):
    """The selector raises an error in the scheduler, which then does not place the pod on any node."""


def _version(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}", text):
        raise SelectorError(f"`{text}` is not a version with three parts and no leading zero")
    return tuple(map(int, text.split(".")))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "quantity": parse_quantity,
    "semver": _version,
    "compareTo": lambda left, right: (left > right) - (left < right),
    "isGreaterThan": operator.gt,
    "isLessThan": operator.lt,
    "matches": lambda text, pattern: bool(re.search(pattern, text)),
    "contains": str.__contains__,
    "startsWith": str.startswith,
    "endsWith": str.endswith,
    "lowerAscii": str.lower,
    "upperAscii": str.upper,
    "major": operator.itemgetter(0),
    "minor": operator.itemgetter(1),
}


def selects(expression: str, device: Device) -> bool:
    try:
        return _evaluate(_parse(expression), device) is True
    except (SyntaxError, TypeError, ValueError, IndexError, RecursionError, re.error) as error:
        raise UnsupportedSelectorError from error


@lru_cache(maxsize=64)
def _parse(expression: str) -> ast.expr:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python warns about escape sequences that it does not have
        return ast.parse(
            _TOKENS.sub(lambda token: _TO_PYTHON.get(token[0], token[0]), expression).strip(), mode="eval"
        ).body


def _evaluate(node: ast.expr, device: Device) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name("true" | "false" as word):
            return word == "true"
        case ast.List(items):
            return [_evaluate(item, device) for item in items]
        case ast.UnaryOp(ast.Not() | ast.USub() as sign, operand):
            return not _evaluate(operand, device) if isinstance(sign, ast.Not) else -_evaluate(operand, device)
        case ast.BoolOp(kind, operands):
            return _logical_operation(operands, device, deciding_value=isinstance(kind, ast.Or))
        case ast.Compare(left, [comparison], [right]) if type(comparison) in _COMPARISONS:
            return _compare(type(comparison), _evaluate(left, device), _evaluate(right, device))
    return _member(node, device)


def _member(node: ast.expr, device: Device) -> Any:
    match node:
        case ast.Attribute(ast.Name("device"), "driver"):
            return device.driver
        case ast.Subscript(ast.Attribute(ast.Name("device"), "attributes" | "capacity" as kind), ast.Constant(domain)):
            return getattr(device, kind) if domain == device.driver else {}
        case ast.Attribute(parent, str(name)) | ast.Subscript(parent, ast.Constant(str(name))):
            return _field(_evaluate(parent, device), name)
        case ast.Call(ast.Name("has"), [ast.Attribute(parent, name)]):
            return name in _evaluate(parent, device)
        case ast.Call(ast.Name(name), arguments) if name in _FUNCTIONS:
            return _FUNCTIONS[name](*(_evaluate(argument, device) for argument in arguments))
        case ast.Call(ast.Attribute(receiver, name), arguments) if name in _FUNCTIONS:
            return _FUNCTIONS[name](*(_evaluate(argument, device) for argument in (receiver, *arguments)))
    raise UnsupportedSelectorError


def _logical_operation(operands: list[ast.expr], device: Device, deciding_value: bool) -> bool:
    """Evaluate `&&` or `||`. In CEL, an operand that decides the result suppresses errors on either side of it."""
    error = None
    for operand in operands:
        try:
            if bool(_evaluate(operand, device)) == deciding_value:
                return deciding_value
        except SelectorError as raised:
            error = raised
    if error:
        raise error
    return not deciding_value


def _compare(kind: type[ast.cmpop], left: Any, right: Any) -> bool:
    if kind is not ast.In and isinstance(left, tuple) != isinstance(right, tuple):
        raise SelectorError("it compares a version with a value that is not wrapped in `semver()`")
    return bool(_COMPARISONS[kind](left, right))


def _field(parent: Any, name: str) -> Any:
    if not isinstance(parent, Mapping):
        raise UnsupportedSelectorError
    if name not in parent:
        raise SelectorError(f"a device has no `{name}`, but the selector reads it without checking `has()` first")
    return parent[name]
