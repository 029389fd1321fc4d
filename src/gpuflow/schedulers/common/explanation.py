"""The result of `gpuflow explain` for a pod, a workload or a Slurm job."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from ...explain.diagnosis import RankedCause
from ...explain.redaction import redact


@dataclass
class Explanation:
    causes: list[RankedCause] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what could not be read, and advice
    reasons: list[str] = field(default_factory=list)  # as stated by the scheduler, even if unrelated to the GPU
    health: str = ""  # a description of the state; set only if it is healthy

    def add(self, causes: Iterable[RankedCause] = (), notes: Iterable[str] = (), reasons: Iterable[str] = ()) -> None:
        for cause in causes:
            if all(cause.finding.code != known.finding.code for known in self.causes):
                self.causes.append(cause)
        self.notes = list(dict.fromkeys([*self.notes, *map(redact, notes)]))
        self.reasons = list(dict.fromkeys([*self.reasons, *(redact(" ".join(reason.split())) for reason in reasons)]))
