"""Warnings about how a task uses its GPUs. They never fail a task."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..check import Report
from ..check.cause import AT_FRAMEWORK_IMPORT, AT_GPU_IMPORT, NODE, WARNING, Fault, Finding, cause, plural
from ..check.expectation import STOPPING_MODES
from ..check.rules import CAUSES as CHECK_CAUSES
from ..check.rules.health import gpu_hardware_fault
from ..check.usage import THROTTLED, UNUSED, describe_gpu_usage, duration
from .cards import Card

# Faults that prevent a framework from using a GPU that is present.
_EXPLAINS_UNUSED = {known.code for known in CHECK_CAUSES if known.stops in (AT_GPU_IMPORT, AT_FRAMEWORK_IMPORT)} - {
    gpu_hardware_fault.code
}
_SLOWDOWNS = {0x20 | 0x40: "heat", 0x80: "the power brake", 0x8: "a hardware slowdown"}  # bits from nvml.h
_SLOWED_FRACTION, _MIN_SLOWED_SAMPLES = 0.1, 2


class Run(NamedTuple):
    """A task body that was sampled until it ended."""

    report: Report  # the check's latest report
    cards: Sequence[Card]
    seconds: float
    unused_after: float


@cause(
    UNUSED,
    "The task holds a GPU that it does not use.",
    "Check that the program puts its model and data on the GPU. If the task needs no GPU, do not request one.",
    severity=WARNING,
)
def gpu_unused(run: Run) -> Fault | None:
    """A Python task ran for `GPUFLOW_UNUSED_AFTER` seconds, but used fewer GPUs than it requested. A GPU counts as
    unused only if every sample shows no load, no process, and no more memory in use than the driver reserves."""
    idle = [card for card in run.cards if card.is_idle and card.sampled.samples * 2 >= run.seconds]
    used = len(run.cards) - len(idle)
    if run.seconds < run.unused_after or not idle or used >= run.report.expectation.needed:
        return None
    numbers = ", ".join(str(card.number) for card in idle)
    names = f"GPU {numbers}" if len(idle) == 1 else f"GPUs {numbers}"
    message = f"The task ran for {duration(run.seconds)} and did not use {names}."
    evidence = [f"{card.label}: {describe_gpu_usage(card.usage())}" for card in idle]
    if used:
        hint = (
            f"It used {used} of {plural(len(run.cards), 'GPU')}. Request only that many, or start one process per GPU, "
            "as torchrun does."
        )
        return Fault(message, evidence, hint)
    reason = next((finding for finding in run.report.findings if finding.code in _EXPLAINS_UNUSED), None)
    if reason is None:
        return Fault(message, evidence)
    hint = f"{reason.fix} {_how_to_stop(run.report)}".strip()
    return Fault(f"{message} The likely cause is {reason.code}: {reason.message}", evidence, hint)


def _how_to_stop(report: Report) -> str:
    expected = report.expectation
    needed = [] if expected.framework and expected.names_framework else ["`framework=`"]
    needed += [] if report.mode in STOPPING_MODES else ['`check="strict"`']
    return f"With {' and '.join(needed)} in the spec, the check would have stopped the task." if needed else ""


@cause(
    THROTTLED,
    "Heat or a hardware slowdown has lowered the GPU's clock.",
    "The results are not affected. Have an administrator check the node's cooling and power supply.",
    severity=WARNING,
    blame=NODE,
    laptop="The results are not affected. Check the card's cooling and power supply.",
)
def gpu_throttled(run: Run) -> Fault | None:
    """NVML reports a thermal or hardware slowdown of a busy GPU in two or more samples of a Python task, and in over a
    tenth of them. Running at the power cap is normal. A GPU that is shared with another job is skipped."""
    evidence = [
        f"{card.label}: slowed for {card.sampled.slowed_samples / card.sampled.samples:.0%} of the time, by "
        + next(reason for bits, reason in _SLOWDOWNS.items() if bits & card.sampled.slowdowns)
        for card in run.cards
        if not card.is_used_by_other_job
        and card.sampled.slowed_samples >= _MIN_SLOWED_SAMPLES
        and card.sampled.slowed_samples > card.sampled.samples * _SLOWED_FRACTION
    ]
    return Fault(f"{plural(len(evidence), 'GPU')} ran at a reduced clock.", evidence) if evidence else None


CAUSES = (gpu_unused, gpu_throttled)


def evaluate(run: Run, places: Sequence[str]) -> list[Finding]:
    faults = ((known, known.rule(run)) for known in CAUSES if known.rule)
    return [known.finding(fault, places) for known, fault in faults if fault]
