"""Merges the user's environment variables with the plan's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...check.expectation import Expectation
from ...errors import conflict
from .library_path import LIBRARY_PATH, hidden_driver_warning, with_driver_dir

_PLAIN_PYTHON_IMAGE = r"(.*/)?python:[\w.-]+"


class MergedEnv(NamedTuple):
    variables: dict[str, Any]  # replaces the user's variables; the plan's are set separately
    warnings: list[str]


def merge_env(
    user_env: Mapping[str, Any], planned: Mapping[str, str], expected: Expectation, in_pod: bool, image: str | None
) -> MergedEnv:
    variables, driver_dir = dict(user_env), expected.driver_library_dir
    if LIBRARY_PATH in user_env and (in_pod or LIBRARY_PATH in planned):
        variables[LIBRARY_PATH] = with_driver_dir(str(user_env[LIBRARY_PATH]), driver_dir)
    elif driver_dir and in_pod and LIBRARY_PATH not in planned and re.fullmatch(_PLAIN_PYTHON_IMAGE, image or ""):
        # Only for plain Python images: any other image may set LD_LIBRARY_PATH, and this would replace its value.
        variables[LIBRARY_PATH] = driver_dir
    for name, value in planned.items():
        if str(variables.get(name, value)) != value:
            raise conflict(f"the variable {name}", variables[name], value)
    warning = hidden_driver_warning({**planned, **variables}.get(LIBRARY_PATH), expected)
    return MergedEnv(variables, [warning] if warning and in_pod else [])
