"""The spec flags of `gpuflow check`.

A count, a framework and a mode need no planning, and importing the planner would take as long as the check itself.
`spec_flags` is therefore imported only when another flag is given.
"""

from __future__ import annotations

import json
import os
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..check.expectation import FRAMEWORKS, MODES, VARIABLE, Expectation
from ..check.facts import Target
from ..check.runner import inherited_expectation
from ..site.discovery import has_no_site

_COMMON_COUNTS = tuple(map(str, range(1, 9)))
_FLAGS_WITHOUT_PLANNING = ("--framework", "--check")


def add_flags(parser: ArgumentParser, unparsed: Sequence[str]) -> list[str]:
    """Add the flags needed to parse `unparsed`, and return their attribute names in the parsed options."""
    if all(word.partition("=")[0] in _FLAGS_WITHOUT_PLANNING for word in unparsed if word.startswith("-")):
        return [parser.add_argument(name).dest for name in _FLAGS_WITHOUT_PLANNING]
    from .spec_flags import FLAGS

    groups = {title: parser.add_argument_group(title) for title in dict.fromkeys(flag.group for flag in FLAGS)}
    return [
        groups[flag.group]
        .add_argument(flag.name, metavar=flag.metavar, help=flag.help, action="append" if flag.repeats else "store")
        .dest
        for flag in FLAGS
    ]


def expectation_from(request: str | None, flags: Mapping[str, Any]) -> Expectation:
    given = {name for name, value in flags.items() if value is not None}
    if request is None and given == {"check"} and flags["check"] in MODES:
        with suppress(KeyError, ValueError):
            job_expectation = inherited_expectation() or Expectation.from_dict(json.loads(os.environ[VARIABLE]))
            return job_expectation._replace(mode=flags["check"])
    has_only_simple_flags = given <= {"framework"} and flags.get("framework") in (None, *FRAMEWORKS)
    if has_only_simple_flags and request in (None, *_COMMON_COUNTS) and has_no_site():
        return Expectation(count=int(request) if request else None, framework=flags.get("framework"))
    from .spec_flags import planned_expectation

    return planned_expectation(request, flags)


def target_from(request: str, flags: Mapping[str, Any]) -> tuple[Expectation, Target]:
    from .spec_flags import planned_target

    return planned_target(request, flags)
