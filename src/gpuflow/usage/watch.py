"""Monitors the GPUs while a task's body runs. An error in this module never changes the task's result."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import NamedTuple

from ..check import Report
from ..check.cause import WARNING, Fault, Finding
from ..check.probes.host import first_number
from ..check.rules import CHECK_INCOMPLETE
from ..check.rules.view import View
from ..check.runner import UNUSED_AFTER_VARIABLE, ignored_codes, parse_seconds
from ..check.usage import Usage
from . import node_faults, rules
from .cards import Card, cards_of, gpus_to_watch, why_not_sampled
from .sampler import Sampler, Samples

_UNUSED_AFTER_SECONDS = 300.0  # as in Princeton's jobstats
_REPROBE_SECONDS, _HUNG_DRIVER_REPROBE_SECONDS = 1.7, 0.7
_LOCAL_RANK = ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "LOCAL_RANK", "SLURM_LOCALID")


class Outcome(NamedTuple):
    usage: Usage | None = None
    findings: tuple[Finding, ...] = ()
    ignored: tuple[str, ...] = ()
    cards: tuple[Card, ...] = ()


class Watch:
    def __init__(self, first: Report, probe_seconds: float = 0.0) -> None:
        # On a large node, a healthy `cuInit` takes seconds.
        self._reprobe_seconds = max(_REPROBE_SECONDS, probe_seconds)
        self._first, self._environment = first, dict(os.environ)
        self._pid, self._started = os.getpid(), time.monotonic()
        self._ignore = ignored_codes()
        self._sampler: Sampler | None = None
        self._has_gpus, self._why_not_sampled = False, ""
        with suppress(Exception):  # for example, if the container has reached its process limit
            self._start()

    def _start(self) -> None:
        view, gpus = View(self._first.facts, self._first.expectation), gpus_to_watch(self._first)
        is_follower = view.has_peers and first_number(_LOCAL_RANK) and not view.is_masked_to_rank_share
        self._has_gpus = bool(gpus)
        self._why_not_sampled = (
            "the node's first rank reports for all ranks" if is_follower else why_not_sampled(self._first)
        )
        if gpus and not self._why_not_sampled:
            self._sampler = Sampler([str(gpu.uuid) for gpu in gpus])

    def end(self, latest: Report, has_raised: bool) -> Outcome:
        """`latest` is the check's last report, which may come from a check at import time."""
        if os.getpid() == self._pid:  # otherwise this is a worker that the body forked
            with suppress(Exception):
                return self._outcome(latest, has_raised)
        return Outcome()

    def _outcome(self, latest: Report, has_raised: bool) -> Outcome:
        seconds = time.monotonic() - self._started
        samples = self._sampler.stop() if self._sampler else Samples()
        cards = cards_of(self._first, list(samples.cards))
        limit = _HUNG_DRIVER_REPROBE_SECONDS if samples.hung else self._reprobe_seconds
        now = node_faults.probe_again(self._first, self._environment, limit) if has_raised else None
        if fault := node_faults.node_fault(self._first, cards, now):
            findings = [fault if has_raised else fault._replace(severity=WARNING)]
        else:
            findings = self._warnings(latest, cards, seconds) if samples.is_complete else []
            findings += node_faults.unresponsive_driver_warnings(now)
        figures = tuple(card.usage() for card in cards) if any(card.sampled.samples for card in cards) else ()
        usage = Usage(round(seconds, 1), figures, self._note(samples, cards, bool(figures)))
        return Outcome(
            usage=usage if self._has_gpus else None,
            findings=tuple(finding for finding in findings if finding.code not in self._ignore),
            ignored=tuple(finding.code for finding in findings if finding.code in self._ignore),
            cards=tuple(cards) if samples.is_complete else (),
        )

    def _warnings(self, latest: Report, cards: list[Card], seconds: float) -> list[Finding]:
        given = self._environment.get(UNUSED_AFTER_VARIABLE)
        after = parse_seconds(given) if given else _UNUSED_AFTER_SECONDS
        run = rules.Run(
            report=latest, cards=cards, seconds=seconds, unused_after=_UNUSED_AFTER_SECONDS if after is None else after
        )
        findings = rules.evaluate(run, View(self._first.facts, self._first.expectation).places)
        if after is None:
            message = f"{UNUSED_AFTER_VARIABLE} is `{given}`, which is not a number of seconds."
            fix = f"Give a number, such as 600. The default of {_UNUSED_AFTER_SECONDS:.0f} was used."
            findings.append(CHECK_INCOMPLETE.finding(Fault(message))._replace(fix=fix))
        return findings

    def _note(self, samples: Samples, cards: list[Card], has_figures: bool) -> str:
        if not has_figures:
            return f"no figures, because {self._why_not_sampled or 'NVML did not answer'}"
        if not samples.is_complete:
            reason = "NVML stopped answering" if samples.hung else "the sampler exited before the task finished"
            return f"{reason}, so these figures may be incomplete"
        return "these figures include another job's process" if any(card.is_used_by_other_job for card in cards) else ""
