"""gpuflow's errors. Each message names the offending value and says how to fix it."""

from __future__ import annotations

import re
from collections.abc import Iterable

from .credentials import without_credentials


class GpuflowError(Exception):
    """The base class of the errors that gpuflow raises about its input."""

    def __str__(self) -> str:
        return _escape_control_characters(without_credentials(super().__str__()))


class SpecError(GpuflowError, ValueError):
    """A request or a field of a spec is invalid."""


class SiteError(GpuflowError, ValueError):
    """A site is unknown, or its definition is invalid."""


class PlanError(GpuflowError):
    """The spec is valid, but cannot be satisfied on this site or target."""


class ConflictError(GpuflowError, ValueError):
    """The spec and the user's own settings for the orchestrator contradict each other."""


class InputError(GpuflowError, ValueError):
    """A file or a stream cannot be read."""


class TemplateError(InputError):
    """The file is a template, which has to be rendered first."""


class ClusterError(GpuflowError):
    """The cluster cannot be reached, or denies the user access."""


class GpuflowWarning(UserWarning):
    """The job was created, but it depends on something that gpuflow cannot know or express."""

    code: str | None = None  # list it in a site's `ignore` to silence the warning

    def __str__(self) -> str:
        return _escape_control_characters(without_credentials(super().__str__()))


def _escape_control_characters(message: str) -> str:
    """Escape control characters: messages quote files and servers, and any traceback may print them to a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], message)


def conflict(what: str, existing: object, planned: object) -> ConflictError:
    return ConflictError(
        f"{what} is `{existing}` in your own settings and `{planned}` in the GPU spec or its site. Keep one."
    )


def count_conflict(what: str, existing: object, planned: object) -> ConflictError:
    """Also shows how to give the spec a count, because deleting the user's count would leave the default of 1."""
    return ConflictError(f'{conflict(what, existing, planned)} Give the spec a count like this: "T4:8".')


def did_you_mean(word: str, choices: Iterable[str], max_listed: int = 12) -> str:
    """A sentence that suggests the closest choices, or lists them all if there are few. Otherwise an empty string."""
    from difflib import get_close_matches

    by_lower = {choice.lower(): choice for choice in choices}
    near = get_close_matches(word.lower(), by_lower, n=2, cutoff=0.66)
    if near:
        return "Did you mean " + " or ".join(f"`{by_lower[choice]}`" for choice in near) + "?"
    return f"Choose from: {', '.join(by_lower.values())}." if 0 < len(by_lower) <= max_listed else ""


def one_of(field: str, value: object, choices: Iterable[str]) -> str:
    text = str(value).strip().lower()
    if text not in choices:
        raise SpecError(f"`{value}` is not a known {field}. {did_you_mean(text, choices)}")
    return text


def require_match(value: object, pattern: str, what: str, example: str) -> re.Match[str]:
    match = re.fullmatch(pattern, str(value).strip(), re.ASCII)
    if match is None:
        raise SpecError(f"`{value}` is not {what}. Write it like {example}.")
    return match


def missing_extra(extra: str, package: str) -> str:
    # Do not suggest `pip install gpuflow`: it is on no index, so that would find nothing or an unrelated package.
    return (
        f"this needs {package}, which the `{extra}` extra installs: run `pip install '.[{extra}]'` in gpuflow's clone"
    )
