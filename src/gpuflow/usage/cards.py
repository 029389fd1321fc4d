"""Selects the GPUs to sample, and summarises the samples of each."""

from __future__ import annotations

from typing import NamedTuple

from ..check import Report
from ..check.facts import Gpu, GpuHealth
from ..check.rules.view import View
from ..check.usage import GpuUsage
from .sampler import CardSamples

# Both are estimates. A CUDA context uses more than _CONTEXT_MIB, and the driver reserves less than _IDLE_MIB.
_CONTEXT_MIB = 64
_IDLE_MIB = 1536


def gpus_to_watch(first: Report) -> tuple[Gpu, ...]:
    """The GPUs visible to CUDA. If there are none, the machine's GPUs, but only if the task requested all of them."""
    view = View(first.facts, first.expectation)
    if view.gpus:
        return view.gpus
    listed = view.unmasked or tuple(Gpu("", uuid=card.uuid) for card in view.nvidia.health)
    return listed if len(listed) == first.expectation.needed else ()


def why_not_sampled(first: Report) -> str:
    view, gpus = View(first.facts, first.expectation), gpus_to_watch(first)
    if first.expectation.vendor != "nvidia":
        return "only NVIDIA GPUs are sampled"
    is_sliced = any(" MIG " in gpu.name for gpu in gpus) or len({gpu.uuid for gpu in gpus}) < len(gpus)
    if view.shares_cards or is_sliced:
        return "NVML does not report them for a MIG slice or a share of a GPU"
    return "" if all(gpu.uuid for gpu in gpus) else "the driver reports no GPU UUID"


class Card(NamedTuple):
    number: int
    gpu: Gpu
    before: GpuHealth  # at the time of the check
    sampled: CardSamples
    may_belong_to_job: bool  # a process that was using the GPU before the body may belong to this job

    @property
    def is_used_by_other_job(self) -> bool:
        return bool(self.before.has_processes) and not self.may_belong_to_job

    @property
    def label(self) -> str:
        return " ".join(filter(None, [f"GPU {self.number}", self.gpu.name and f"({self.gpu.name})"]))

    @property
    def peak_mib(self) -> int | None:
        return max((period.peak for period in self.sampled.memory if period.known), default=None)

    @property
    def used_before_mib(self) -> int | None:
        total, free = self.before.total_mib, self.before.free_mib
        return total - free if total and free is not None else None

    @property
    def is_idle(self) -> bool:
        """Whether load, memory and the process list all show that the GPU was unused.

        No single signal is enough: load misses short kernels, and memory growth misses a context created earlier.
        """
        sampled, peak = self.sampled, self.peak_mib
        is_known = all(
            sum(period.known for period in periods) == sampled.samples for periods in (sampled.memory, sampled.load)
        )
        if (
            not is_known
            or peak is None
            or sampled.min_mib is None
            or sampled.had_processes
            or self.is_used_by_other_job
        ):
            return False
        # The body may have created its context before the first sample, but not before the check.
        least = min(sampled.min_mib, self.used_before_mib or sampled.min_mib)
        return peak - least < _CONTEXT_MIB and peak < _IDLE_MIB and not any(period.peak for period in sampled.load)

    def usage(self) -> GpuUsage:
        load = self.sampled.load
        known = sum(period.known for period in load)
        return GpuUsage(
            name=self.gpu.name,
            uuid=self.gpu.uuid or "",
            total_mib=self.sampled.total_mib,
            peak_mib=self.peak_mib,
            mean_load=round(sum(period.total for period in load) / known) if known else None,
            memory_mib=tuple(period.peak if period.known else None for period in self.sampled.memory),
            load=tuple(round(period.total / period.known) if period.known else None for period in load),
        )


def cards_of(first: Report, samples: list[CardSamples]) -> list[Card]:
    view = View(first.facts, first.expectation)
    health = {card.uuid: card for card in view.nvidia.health}
    may_belong_to_job = bool(view.nvidia.is_open_in_job or view.has_peers)
    return [
        Card(
            number=number,
            gpu=gpu,
            before=health.get(gpu.uuid, GpuHealth()),
            sampled=sampled,
            may_belong_to_job=may_belong_to_job,
        )
        for number, (gpu, sampled) in enumerate(zip(gpus_to_watch(first), samples, strict=False))
    ]
