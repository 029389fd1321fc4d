"""The check's verdict."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from . import text
from .cause import ERROR, TASK, Finding
from .expectation import STOPPING_MODES, Expectation, Model
from .facts import Facts
from .records import SCHEMA, from_plain, require_schema, to_plain
from .usage import GpuUsage, Usage

EXIT_TASK_FAULT = 78  # EX_CONFIG in sysexits.h
EXIT_NODE_FAULT = 75  # EX_TEMPFAIL


class Report(NamedTuple):
    """What the check found, errors first, and the facts that it evaluated."""

    findings: tuple[Finding, ...]
    facts: Facts
    expectation: Expectation
    mode: str = "strict"
    not_checked: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()  # the codes that were found but suppressed by GPUFLOW_IGNORE
    provisional: tuple[str, ...] = ()  # the codes of errors that are warnings for now, because the job may fix them
    likely_causes: tuple[Finding, ...] = ()  # possible causes of an exception in the task's body, most likely first
    version: str | None = None  # the gpuflow version that made the report; None for a report from before 2.0.0
    usage: Usage | None = None  # set once the body of a Python task has ended

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == ERROR)

    @property
    def ok(self) -> bool:
        """Whether there are no errors, whatever the mode."""
        return not self.errors

    @property
    def exit_code(self) -> int:
        """0 if the task may continue, 78 for a job configuration error, and 75 for a node failure."""
        if self.ok or self.mode not in STOPPING_MODES:
            return 0
        return EXIT_TASK_FAULT if any(error.blame == TASK for error in self.errors) else EXIT_NODE_FAULT

    def raise_for_errors(self) -> None:
        """Raise `GpuCheckError` if the task should stop."""
        if self.exit_code:
            raise GpuCheckError(self)

    def to_text(self, width: int | None = None) -> str:
        return text.render(self, width)

    def to_html(self) -> str:
        from . import html  # each import counts towards the check's start-up time

        return html.render(self)

    def _repr_html_(self) -> str:  # for a notebook
        return self.to_html()

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "version": self.version,
            "ok": self.ok,
            "findings": [finding.to_dict() for finding in self.findings],
            "mode": self.mode,
            "not_checked": list(self.not_checked),
            "ignored": list(self.ignored),
            "provisional": list(self.provisional),
            "likely_causes": [finding.to_dict() for finding in self.likely_causes],
            "usage": to_plain(self.usage),
            "expectation": self.expectation.to_dict(),
            "facts": self.facts.to_dict(),
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    @classmethod
    def from_dict(cls, data: Any) -> Report:
        require_schema(data, "report")
        nested = {"findings": Finding, "likely_causes": Finding, "expectation": Expectation, "models": Model}
        report = from_plain(cls, data, {**nested, "usage": Usage, "gpus": GpuUsage})
        return report._replace(facts=Facts.from_dict(data["facts"]))


class GpuCheckError(RuntimeError):
    """The check found a fault that stops the task. `report` holds the details."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)  # so that it survives pickling
        self.report = report

    def __str__(self) -> str:
        return self.report.to_text()
