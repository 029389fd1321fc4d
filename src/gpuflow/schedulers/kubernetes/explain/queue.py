"""Why Kueue holds a job back."""

from __future__ import annotations

from ....check.cause import Fault
from ....explain.causes.cluster import GPUS_BUSY
from ....explain.diagnosis import RankedCause, explain_text
from ...common.explanation import Explanation
from ..api.client import Cluster
from ..api.kueue import waiting_reasons
from ..api.scheduling import Object


def add_queue(explanation: Explanation, cluster: Cluster, job: Object, queue: str | None) -> None:
    """Add Kueue's reasons for not admitting a job or a pod."""
    reasons = waiting_reasons(cluster, job)
    explanation.add(explain_text("\n".join(reasons)), reasons=[f"Kueue: {reason}" for reason in reasons])
    if not reasons:
        fault = Fault(f"The job waits for Kueue to admit it from the queue `{queue}`, but Kueue gives no reason.")
        finding = GPUS_BUSY.finding(fault)._replace(
            fix="Run `kubectl describe workloads` to see whether Kueue has the job."
        )
        explanation.add([RankedCause(finding, line=None, text="")])
