"""The searchable line that a Python task logs when it ends. docs/platforms.md guarantees its format."""

from __future__ import annotations

import json
import re

from .report import Report
from .rules.view import View
from .usage import UNUSED


def summary_line(report: Report, task: str, outcome: str, idle_gpus: int = 0) -> str:
    """`outcome` is `succeeded`, `failed`, or `stopped` by the check."""
    gpus, usage = View(report.facts, report.expectation).gpus, report.usage
    peaks = [gpu.peak_mib for gpu in usage.gpus if gpu.peak_mib is not None] if usage else []
    loads = [gpu.mean_load for gpu in usage.gpus if gpu.mean_load is not None] if usage else []
    codes = [finding.code for finding in report.findings]
    causes = (*report.errors, *report.likely_causes) if outcome != "succeeded" else ()
    fields = {
        "schema": 1,
        "task": task,
        "outcome": outcome,
        "cause": causes[0].code if causes else None,
        "findings": ",".join(dict.fromkeys(codes)),
        "mode": report.mode,
        "requested": report.expectation.count,
        "gpus": len(gpus),
        "unused": idle_gpus if UNUSED in codes else 0,
        "model": ",".join(dict.fromkeys(gpu.name for gpu in gpus)),
        "seconds": usage.seconds if usage else None,
        "peak_mib": max(peaks, default=None),
        "mean_load": sum(loads) // len(loads) if loads else None,
        "host": report.facts.host.name,
    }
    return "gpuflow: summary " + " ".join(f"{key}={_value(value)}" for key, value in fields.items())


def _value(value: object) -> str:
    text = "-" if value in (None, "") else str(value)
    return text if re.fullmatch(r"[A-Za-z0-9_.,/:-]+", text) else json.dumps(text)


def outcome_of(error: BaseException | None) -> str:
    """`IgnoreOutputs` counts as success, because the secondary nodes of a distributed Flyte task end by raising it."""
    is_success = error is None or type(error).__name__ == "IgnoreOutputs"
    return "succeeded" if is_success or (isinstance(error, SystemExit) and not error.code) else "failed"
