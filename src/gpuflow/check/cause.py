"""Causes and findings, shared by `check`, `lint`, `fit` and `explain`.

A *cause* is a kind of fault, with a stable code. Its *rule* looks for it and describes one occurrence as a
*fault*. The two together, worded for the place where the task runs, make a *finding*.
"""

from __future__ import annotations

from typing import Any, Callable, Iterable, Mapping, NamedTuple, Sequence

from .records import to_plain

ERROR, WARNING = "error", "warning"
TASK = "task"  # a job configuration error, so retrying will not help
NODE = "node"  # another node may work

# When an error stops a job. rules/stopping.py applies these.
AT_START = "at-start"  # no job can undo it
AT_GPU_IMPORT = "at-gpu-import"  # the job may undo it, so only if it is still there when a GPU library is imported
AT_FRAMEWORK_IMPORT = "at-framework-import"  # a fault of the task's framework, in the Python that imports it
NEVER = "never"  # the job may not use what is broken


class Finding(NamedTuple):
    """One occurrence of a cause. `severity` is `error` or `warning`, and `blame` is `task` or `node`."""

    code: str
    severity: str
    blame: str
    message: str
    evidence: tuple[str, ...] = ()
    fix: str = ""

    def to_dict(self) -> dict[str, Any]:
        return dict(to_plain(self))


class Fault(NamedTuple):
    message: str
    evidence: Sequence[str] = ()
    hint: str = ""  # advice for this occurrence, put before the cause's general fix
    severity: str | None = None  # None keeps the cause's own
    blame: str | None = None
    stops: str | None = None
    fix: str = ""  # in place of the cause's general fix, where that does not fit


class Cause(NamedTuple):
    code: str
    summary: str
    fix: str
    fix_at: Mapping[str, str] = {}  # by place; the task's most specific place wins
    severity: str = ERROR
    blame: str = TASK
    rule: Callable[..., Any] | None = None  # its docstring says what evidence it takes
    how_to_confirm: str = ""  # if other causes print the same errors: how a person can confirm this one
    stops: str = AT_START

    def finding(self, fault: Fault, places: Iterable[str] = ()) -> Finding:
        fix = fault.fix or next((self.fix_at[place] for place in places if self.fix_at.get(place)), self.fix)
        return Finding(
            code=self.code,
            severity=fault.severity or self.severity,
            blame=fault.blame or self.blame,
            message=fault.message,
            evidence=tuple(line for line in fault.evidence if line),
            fix=f"{fault.hint} {fix}".strip(),
        )


def cause(
    code: str,
    summary: str,
    fix: str,
    severity: str = ERROR,
    blame: str = TASK,
    how_to_confirm: str = "",
    stops: str = AT_START,
    **fix_at: str,
) -> Callable[[Callable[..., Any]], Cause]:
    """Declare a cause on top of its rule. Further keywords give the fix for a place: `slurm="..."`."""
    return lambda rule: Cause(code, summary, fix, fix_at, severity, blame, rule, how_to_confirm, stops)


def errors_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: finding.severity != ERROR))


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
