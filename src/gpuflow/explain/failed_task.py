"""The likely causes of an exception in a Python task's body."""

from __future__ import annotations

import io
import traceback
from collections.abc import Sequence
from contextlib import suppress

from ..check import Report, text
from ..check.cause import WARNING
from ..check.output import print_in_task
from ..usage.cards import Card

_MAX_CAUSES = 3


def explain_failure(error: BaseException, report: Report, cards: Sequence[Card]) -> Report | None:
    """Print the likely causes, and return the report with them added, or None if no cause is known. Never raises."""
    with suppress(Exception):  # the task's own exception is the one that matters
        from .diagnosis import diagnose  # a task that succeeds need not import the signatures
        from .out_of_memory import with_samples
        from .ruling_out import ruled_out

        lines = "".join(traceback.format_exception(error)).encode(errors="replace")
        place = next(iter(report.facts.host.places), None)
        ranked, line = diagnose(io.BytesIO(lines), place, numbered=False, ruled_out=ruled_out(report))
        # Causes that the check warned about come first, because it has independent evidence for them.
        warned = {finding.code: finding for finding in report.findings}
        findings = sorted((cause.finding for cause in ranked), key=lambda finding: finding.code not in warned)
        findings = with_samples(findings, cards, report.expectation.needed)
        # Report them as warnings, so that `gpuflow explain` does not mistake these guesses for the check's verdict.
        causes = tuple(
            warned.get(finding.code, finding)._replace(severity=WARNING) for finding in findings[:_MAX_CAUSES]
        )
        if causes:
            report = report._replace(likely_causes=causes)
            print_in_task(text.after_exception(report))
            return report
        if line and line.is_about_gpus:  # stay silent about exceptions that are unrelated to GPUs
            print_in_task(text.unknown_cause_line(report, line.text))
    return None
