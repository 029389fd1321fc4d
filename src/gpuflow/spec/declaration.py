"""How a field of a spec is declared. The parser, the default and the command-line flag all come from here."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from ..frozen import FrozenDict


class Declaration(NamedTuple):
    parse: Callable[..., Any]
    metavar: str
    help: str
    repeats: bool = False  # a mapping, whose flag is given once for each entry
    in_request: bool = False  # a request such as `A100:2` can set it
    takes_models: bool = False  # `parse` also gets the GPUs that sites add to the catalog


def declare(parse: Callable[..., Any], metavar: str, help_text: str, *, default: Any = None, **traits: bool) -> Any:
    declaration = Declaration(parse, metavar, help_text, **traits)
    initial: dict[str, Any] = {"default_factory": FrozenDict} if declaration.repeats else {"default": default}
    return dataclasses.field(**initial, metadata={"gpuflow": declaration})


def declarations(kind: Any) -> dict[str, Declaration]:
    return {field.name: field.metadata["gpuflow"] for field in dataclasses.fields(kind)}
