"""Why a Slurm job waits or has failed, from its state, its reason and its log."""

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
# The start of a reason -> its cause, and a fix if the cause's own does not suit. Signatures have those about limits.
_REASONS = {
    "Resources": ("gpus-busy", ""),
    "Priority": ("gpus-busy", ""),
    "Nodes_required_for_job_are_DOWN": ("gpus-busy", "Wait. `sinfo --list-reasons` says why nodes are out of service."),
    "ReqNodeNotAvail": ("gpus-busy", "Wait, or give a `--time` that ends before the next maintenance."),
    "BadConstraints": ("selector-matches-no-node", ""),
    "PartitionTimeLimit": ("slurm-request-rejected", "Give a shorter `--time`, or another partition."),
    "PartitionNodeLimit": ("gang-does-not-fit", ""),
    "PartitionDown": ("gpus-busy", "Wait, or give another `--partition`."),
    "PartitionConfig": ("slurm-request-rejected", ""),
}
_ADVICE = {
    "OUT_OF_MEMORY": "That is the node's memory, not the GPU's: raise `--mem`.",
    "TIMEOUT": "It reached its time limit: raise `--time`.",
    "NODE_FAIL": "Its node failed: submit it again.",
}


def explain_slurm_job(slurm: Slurm, job: str) -> Explanation:
    records, found = read_jobs(slurm, job), Explanation()
    unhealthy = [each for each in records if each.state not in _HEALTHY]
    # The tasks of an array that have failed come first.
    shown = sorted(unhealthy, key=lambda each: each.state in _WAITING) or records
    for record in shown[:_MAX_TASKS]:
        if record.state != "COMPLETED" and (record.restarts or record.state not in _WAITING):  # or it has no log yet
            _add_logs(record, found)
        if record.state not in _HEALTHY:
            _add_state(record, found)
    if shown[_MAX_TASKS:]:
        found.add(notes=[f"Only {_MAX_TASKS} of {len(shown)} tasks were read. Name another as `{shown[-1].id}`."])
    if not unhealthy and not found.causes:
        states = ", ".join(
            f"{count} {state.lower()}" for state, count in Counter(each.state for each in records).items()
        )
        found.health = f"{plural(len(records), 'task')}, {states}" if records[1:] else _HEALTHY[records[0].state]
    return found


def _add_state(record: JobRecord, found: Explanation) -> None:
    is_waiting = record.state in _WAITING
    details = [
        f"reason {record.reason}" if record.reason else "",
        f"exit code {record.exit_code}" if not is_waiting and record.exit_code != "0:0" else "",
        f"on {record.nodes}" if record.nodes and not is_waiting else "",
        f"with {record.excluded} excluded" if record.excluded else "",
    ]
    said = ", ".join([f"Job {record.id} is {record.state}", *filter(None, details)]) + "."
    found.add(reasons=[f"{said} {_ADVICE.get(record.state, '')}"])
    if not is_waiting:
        return
    found.add(explain(io.BytesIO(f"JobState=PENDING Reason={record.reason}".encode()), numbered=False))
    for code, usual in (value for start, value in _REASONS.items() if record.reason.startswith(start)):
        release = f"Too few nodes may be left. Once they work: `scontrol update JobId={record.id} ExcNodeList=`."
        fix = release if record.excluded and code != "gpus-busy" else usual
        cause = worded_for_slurm(BY_CODE[code])
        finding = cause.finding(Fault(cause.summary, [f"Reason={record.reason}"]))
        found.add([RankedCause(finding._replace(fix=fix or finding.fix), None, record.reason)])


def _add_logs(record: JobRecord, found: Explanation) -> None:
    for path in record.logs:
        if not os.path.isfile(path):
            has_run = record.state not in _WAITING and record.nodes and path != os.devnull
            found.add(
                notes=[f"The log {path} is not here. Give it to `gpuflow explain` where it is."] if has_run else []
            )
            continue
        try:
            with open(path, "rb") as file:
                start = 0 if record.state in _WAITING else _last_try(file)
                file.seek(start)
                ranked = diagnose(file, "slurm", numbered=not start, needs_gpu=not record.has_no_gpu).causes
            certain = [each for each in ranked if record.has_no_gpu and each.finding.code == "gpu-not-requested"]
            found.add([each._replace(how_to_confirm="") for each in certain] or ranked)
        except OSError as error:
            found.add(notes=[f"The log {path} cannot be read: {error.strerror}."])


def _last_try(file: io.BufferedReader) -> int:
    """What went wrong on a node that the job has left is not why it fails now."""
    if not file.peek(1):
        return 0
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        mark = content.rfind(REQUEUED.encode())
        # The check reports on each try, so without a report after it the requeue did not happen.
        return max(0, content.find(b"gpuflow: ", mark + 1)) if mark >= 0 else 0
