"""A report as plain text. A healthy run is one line."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Sequence

from .cause import TASK, Finding, plural
from .compatibility import dotted
from .usage import THROTTLED, UNUSED

if TYPE_CHECKING:
    from .report import Report


def render(report: Report, width: int | None = None) -> str:
    lines = [headline(report)]
    for finding in report.findings:
        lines += ["", *finding_lines(finding, width)]
    if outcome(report):
        lines += ["", *wrapped(outcome(report), width)]
    if report.usage:
        lines += ["", *wrapped(usage_line(report), width)]
    return "\n".join([*lines, "", after_exception(report, width)] if report.likely_causes else lines)


def headline(report: Report) -> str:
    from .rules import ERROR_CODES  # imported late, so that the driver probe starts first

    if report.mode == "off":
        return "gpuflow: check is off"
    where = _where(report)
    if report.errors:
        verdict = "check failed" if report.exit_code else "warning"
        return printable(f"gpuflow: {verdict}{where}: {', '.join(error.code for error in report.errors)}")
    # These would have been errors with more evidence, or at another moment of the job.
    serious = [finding.code for finding in report.findings if finding.code in {*ERROR_CODES, UNUSED, THROTTLED}]
    parts = [", ".join(serious), summary(report)]
    if len(report.findings) > len(serious):
        parts.append(plural(len(report.findings) - len(serious), "other warning" if serious else "warning"))
    if report.ignored:
        parts.append("ignored: " + ", ".join(report.ignored))
    if report.not_checked:
        parts.append("not checked: " + ", ".join(report.not_checked))
    checked_nothing = report.facts.target and not report.facts.frameworks
    is_unsure = report.facts.failures or "the GPUs" in report.not_checked or checked_nothing
    verdict = "warning" if serious or is_unsure or ERROR_CODES.intersection(report.ignored) else "ok"
    return printable(f"gpuflow: {verdict}{where}: " + "; ".join(filter(None, parts)))


def _where(report: Report) -> str:
    target = report.facts.target
    if target:
        models = " or ".join(gpu.name for gpu in target.gpus) or "any GPU"
        return f" for {models}" + (f" with driver {target.driver}" if target.driver else "")
    library = not report.usage and report.facts.moment and report.facts.moment.library
    return f"{_host(report)}, at `import {library}`" if library else _host(report)


def _host(report: Report) -> str:
    host = report.facts.host
    return (f" on {host.name}" if host.name else "") + ("" if host.rank is None else f" (rank {host.rank})")


def usage_line(report: Report) -> str:
    return printable(f"gpuflow: usage{_host(report)}: {report.usage.summary()}") if report.usage else ""


def after_body(report: Report, findings: Sequence[Finding]) -> str:
    """The usage line, followed by the findings that were added when the task's body ended."""
    blocks = [usage_line(report), *("\n".join(finding_lines(finding)) for finding in findings)]
    return "\n\n".join(filter(None, blocks))


def error_message(report: Report) -> str:
    """A short message for the exception. Orchestrators often repeat it, and the full report is already in the log."""
    return "\n".join(printable(f"error[{error.code}]: {error.message} Fix: {error.fix}") for error in report.errors)


def local_run_line(report: Report) -> str:
    """A local run gets only one line, because this machine may differ from the one that the task is meant for."""
    if not report.findings:
        return headline(report)
    first = report.findings[0]
    return printable(f"gpuflow: warning[{first.code}]: {first.message} Continuing, because this is a local run.")


def after_exception(report: Report, width: int | None = None) -> str:
    lines = [exception_headline(report)]
    for finding in report.likely_causes:
        lines += ["", *finding_lines(finding, width)]
    return "\n".join(lines)


def unknown_cause_line(report: Report, line: str) -> str:
    return printable(f"gpuflow: the task failed{_host(report)}. No known cause matches. Most relevant line: {line}")


def exception_headline(report: Report) -> str:
    first, *others = (finding.code for finding in report.likely_causes)
    less_likely = f" (less likely: {', '.join(others)})" if others else ""
    return printable(f"gpuflow: the task failed{_host(report)}. Likely cause: {first}{less_likely}")


def summary(report: Report) -> str:
    from .rules.view import View

    if report.expectation.count == 0:
        return "no GPU is needed"
    view = View(report.facts, report.expectation)
    frameworks = [f"{framework.name} {framework.version}" for framework in view.frameworks]
    if report.facts.target:
        return ", ".join(frameworks)
    names = [f"{gpu.name} ({dotted(gpu.capability)})" if gpu.capability else gpu.name for gpu in view.gpus]
    parts = [f"{names.count(name)} x {name}" for name in dict.fromkeys(names)]
    if view.driver_cuda:
        parts.append("driver for CUDA {}.{}".format(*view.driver_cuda))
    return ", ".join(parts + frameworks)


def outcome(report: Report) -> str:
    """Say whether the task continues, and why. Empty if there is no error, or if the task's body has already ended."""
    if report.usage or not (report.errors or report.provisional):
        return ""
    if report.ok:
        return _why_continuing(report)
    if not report.exit_code:
        return "Continuing, because the check is in `warn` mode."
    if any(error.blame == TASK for error in report.errors):
        blame = "This is a job configuration error, so retrying will not help."
    elif "kubernetes" in report.facts.host.places:
        blame = avoid_node_advice(report.facts.host.node)
    else:
        blame = "This is a node failure, so another node may work."
    return f"{blame} To run anyway, set GPUFLOW_IGNORE={','.join(error.code for error in report.errors)}"


def _why_continuing(report: Report) -> str:
    moment = report.facts.moment
    if moment is None:
        return "Continuing, because the check could not confirm the problem."
    if moment.library is None:
        return (
            "Continuing, because the job may fix this or not be affected. Deferred until a GPU library is imported: "
            f"{', '.join(report.provisional)}. To stop immediately, set GPUFLOW_CHECK=pedantic."
        )
    if moment.excuse or moment.has_own_mask:
        return f"Continuing, because {moment.excuse or 'the job itself chose which GPUs this process sees'}."
    return f"Continuing, because this does not prevent {moment.library} from using the GPU."


def avoid_node_advice(name: str) -> str:
    """Advice on avoiding a failed node. It is often the emptiest one, so a plain Job's retry is scheduled there."""
    node = f"the node {name}" if name else "the pod's node (see `kubectl get pod -o wide`)"
    return (
        f"This is a failure of {node}. A retry may land there again, so submit with the node affinity `matchFields: "
        f"[{{key: metadata.name, operator: NotIn, values: [{name or 'NODE'}]}}]`, or ask an administrator to run "
        f"`kubectl cordon {name or 'NODE'}`."
    )


def finding_lines(finding: Finding, width: int | None = None, prefix: str = "") -> list[str]:
    lines = wrapped(f"{prefix}{finding.severity}[{finding.code}]: {finding.message}", width, "", "  ")
    for evidence in finding.evidence:
        lines += wrapped(evidence, width, "  - ", "    ")
    return lines + wrapped(finding.fix, width, "  fix: ", "       ")


def wrapped(line: str, width: int | None, first: str = "", rest: str = "") -> list[str]:
    """`width` is set only for a terminal. Lines in logs are not wrapped, so that they can be searched."""
    if width is None:
        return [first + printable(line)]
    import textwrap

    return textwrap.wrap(
        printable(line),
        width,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def printable(line: str) -> str:
    """Escape control codes and invalid bytes, because paths and variables are untrusted text."""
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", lambda match: ascii(match.group())[1:-1], line
    )
