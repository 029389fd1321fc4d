"""Explains why a Slurm job is pending or has failed, using its state, its reason and its log."""

from __future__ import annotations

import io
import mmap
import os
from collections import Counter

from ...check.cause import Fault, plural
from ...explain.causes import BY_CODE
from ...explain.causes.slurm import worded_for_slurm
from ...explain.diagnosis import RankedCause, diagnose, explain
from ..common.explanation import Explanation
from .client import Slurm
from .jobs import JobRecord, read_jobs
from .render import REQUEUED

_HEALTHY = {"COMPLETED": "it has completed", "RUNNING": "it is running", "COMPLETING": "it is ending"}
_WAITING = ("PENDING", "REQUEUED", "REQUEUE_HOLD")
_MAX_TASKS = 5  # of an array
# Maps the prefix of a Slurm reason to a cause code, and to a fix if the cause's default fix does not apply.
# Reasons about limits are matched by the log signatures instead.
_REASONS = {
    "Resources": ("gpus-busy", ""),
    "Priority": ("gpus-busy", ""),
    "Nodes_required_for_job_are_DOWN": (
        "gpus-busy",
        "Wait. `sinfo --list-reasons` shows why nodes are out of service.",
    ),
    "ReqNodeNotAvail": ("gpus-busy", "Wait, or set a `--time` that ends before the next maintenance."),
    "BadConstraints": ("selector-matches-no-node", ""),
    "PartitionTimeLimit": ("slurm-request-rejected", "Use a shorter `--time`, or another partition."),
    "PartitionNodeLimit": ("gang-does-not-fit", ""),
    "PartitionDown": ("gpus-busy", "Wait, or use another `--partition`."),
    "PartitionConfig": ("slurm-request-rejected", ""),
}
_ADVICE = {
    "OUT_OF_MEMORY": "It ran out of host memory, not GPU memory: raise `--mem`.",
    "TIMEOUT": "It reached its time limit: raise `--time`.",
    "NODE_FAIL": "Its node failed: submit the job again.",
}


def explain_slurm_job(slurm: Slurm, job: str) -> Explanation:
    records, explanation = read_jobs(slurm, job), Explanation()
    unhealthy = [record for record in records if record.state not in _HEALTHY]
    # In an array, failed tasks come before pending ones.
    shown = sorted(unhealthy, key=lambda record: record.state in _WAITING) or records
    for record in shown[:_MAX_TASKS]:
        if record.state != "COMPLETED" and (record.restarts or record.state not in _WAITING):  # else it has no log yet
            _add_logs(record, explanation)
        if record.state not in _HEALTHY:
            _add_state(record, explanation)
    if len(shown) > _MAX_TASKS:
        note = f"Only {_MAX_TASKS} of {len(shown)} tasks were read. For another, give its id, such as `{shown[-1].id}`."
        explanation.add(notes=[note])
    if not unhealthy and not explanation.causes:
        states = ", ".join(
            f"{count} {state.lower()}" for state, count in Counter(record.state for record in records).items()
        )
        explanation.health = (
            f"{plural(len(records), 'task')}, {states}" if len(records) > 1 else _HEALTHY[records[0].state]
        )
    return explanation


def _add_state(record: JobRecord, explanation: Explanation) -> None:
    is_waiting = record.state in _WAITING
    details = [
        f"reason {record.reason}" if record.reason else "",
        f"exit code {record.exit_code}" if not is_waiting and record.exit_code != "0:0" else "",
        f"on {record.nodes}" if record.nodes and not is_waiting else "",
        f"with {record.excluded} excluded" if record.excluded else "",
    ]
    summary = ", ".join([f"Job {record.id} is {record.state}", *filter(None, details)]) + "."
    explanation.add(reasons=[f"{summary} {_ADVICE.get(record.state, '')}"])
    if not is_waiting:
        return
    explanation.add(explain(io.BytesIO(f"JobState=PENDING Reason={record.reason}".encode()), numbered=False))
    for code, reason_fix in (value for start, value in _REASONS.items() if record.reason.startswith(start)):
        release = (
            "Too few nodes may be left. Once the excluded nodes work again, run "
            f"`scontrol update JobId={record.id} ExcNodeList=`."
        )
        fix = release if record.excluded and code != "gpus-busy" else reason_fix
        cause = worded_for_slurm(BY_CODE[code])
        finding = cause.finding(Fault(cause.summary, [f"Reason={record.reason}"]))
        explanation.add([RankedCause(finding._replace(fix=fix or finding.fix), None, record.reason)])


def _add_logs(record: JobRecord, explanation: Explanation) -> None:
    for path in record.logs:
        if not os.path.isfile(path):
            has_run = record.state not in _WAITING and record.nodes and path != os.devnull
            if has_run:
                note = f"The log {path} is not on this machine. Run `gpuflow explain` on it where it is stored."
                explanation.add(notes=[note])
            continue
        try:
            with open(path, "rb") as file:
                start = 0 if record.state in _WAITING else _last_attempt_offset(file)
                file.seek(start)
                ranked = diagnose(file, "slurm", numbered=not start, needs_gpu=not record.has_no_gpu).causes
            certain = [cause for cause in ranked if record.has_no_gpu and cause.finding.code == "gpu-not-requested"]
            explanation.add([cause._replace(how_to_confirm="") for cause in certain] or ranked)
        except OSError as error:
            explanation.add(notes=[f"The log {path} cannot be read: {error.strerror}."])


def _last_attempt_offset(file: io.BufferedReader) -> int:
    """Where the last attempt starts in the log. Errors from before a requeue do not explain the current failure."""
    if not file.peek(1):
        return 0
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        mark = content.rfind(REQUEUED.encode())
        # The check prints a report on every attempt, so if no report follows the mark, the requeue did not happen.
        return max(0, content.find(b"gpuflow: ", mark + 1)) if mark >= 0 else 0
