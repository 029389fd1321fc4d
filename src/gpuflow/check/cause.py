"""Causes and findings, shared by `check`, `lint`, `fit` and `explain`.

A *cause* is a kind of fault, with a stable code. Its *rule* detects it, and describes each occurrence as a *fault*.
A *finding* combines the cause and the fault with the fix for the place where the task runs, such as Slurm.
"""

from __future__ import annotations

from typing import Any, Callable, Iterable, Mapping, NamedTuple, Sequence

from .records import to_plain

ERROR, WARNING = "error", "warning"
TASK = "task"  # a job configuration error, so retrying will not help
NODE = "node"  # another node may work

# When an error stops a job. rules/stopping.py applies these.
AT_START = "at-start"  # the job cannot fix it
AT_GPU_IMPORT = "at-gpu-import"  # the job may fix it, so stop only if it remains when a GPU library is imported
AT_FRAMEWORK_IMPORT = "at-framework-import"  # a fault in the task's framework: stop the process that imports it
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
    severity: str | None = None  # None means the cause's default
    blame: str | None = None
    stops: str | None = None
    fix: str = ""  # replaces the cause's general fix when that does not apply


class Cause(NamedTuple):
    code: str
    summary: str
    fix: str
    fix_at: Mapping[str, str] = {}  # by place; the task's most specific place wins
    severity: str = ERROR
    blame: str = TASK
    rule: Callable[..., Any] | None = None  # its docstring describes the evidence that it requires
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
    """A decorator that turns a rule into a cause. Extra keywords give the fix for a place: `slurm="..."`."""
    return lambda rule: Cause(
        code=code,
        summary=summary,
        fix=fix,
        fix_at=fix_at,
        severity=severity,
        blame=blame,
        rule=rule,
        how_to_confirm=how_to_confirm,
        stops=stops,
    )


def errors_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: finding.severity != ERROR))


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
