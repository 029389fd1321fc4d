"""Reads a job's state and log paths from the controller, or from accounting if the controller has purged the job."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from ...errors import ClusterError, InputError
from .client import Slurm

_SACCT_COLUMNS = ("JobID", "JobIDRaw", "State", "Reason", "ExitCode", "NodeList", "WorkDir", "JobName", "User")
_COLUMNS_SINCE_24_05 = ("StdOut", "StdErr")
_SEPARATOR = "\x1f"
_PAIR = re.compile(r"(?:^|\s)([A-Z][\w:/]*)=(.*?)(?=\s[A-Z][\w:/]*=|$)")


class JobRecord(NamedTuple):
    id: str  # `12_3` for a task of an array
    state: str
    reason: str
    exit_code: str  # `STATUS:SIGNAL`
    nodes: str
    excluded: str
    logs: list[str]
    restarts: int
    has_no_gpu: bool  # always False in a record from accounting


def read_jobs(slurm: Slurm, job: str) -> list[JobRecord]:
    """Return the job's record, or one record per task if the job is an array."""
    if not re.fullmatch(r"[1-9]\d{0,9}([_+]\d{1,10})?", job, re.ASCII):
        raise InputError(f"`{job}` is not a valid job id. Write it like `1234`, or `1234_7` for a task of an array.")
    shown = slurm.run("scontrol", "show", "job", job)
    records = [_from_controller(block) for block in re.split(r"(?m)^(?=JobId=)", shown.output)[1:]]
    if records := records or _from_accounting(slurm, job):
        return records
    raise ClusterError(
        f"Slurm has no record of job {job}. Without accounting, it forgets a job minutes after the job ends. "
        f"Pass the log file instead: `gpuflow explain slurm-{job}.out`."
    )


def _from_controller(block: str) -> JobRecord:
    pairs = [pair for line in block.splitlines() for pair in _PAIR.findall(line.rstrip())]
    fields = {key: value for key, value in reversed(pairs) if value not in ("(null)", "None")}
    task = f"{fields['ArrayJobId']}_{fields.get('ArrayTaskId')}" if "ArrayJobId" in fields else fields["JobId"]
    return _record(fields | {"JobID": task, "JobIDRaw": fields["JobId"], "State": fields.get("JobState", "")})


def _from_accounting(slurm: Slurm, job: str) -> list[JobRecord]:
    for columns in ((*_SACCT_COLUMNS, *_COLUMNS_SINCE_24_05), _SACCT_COLUMNS):
        options = ("--noheader", "--allocations", "--parsable2", f"--delimiter={_SEPARATOR}")
        answer = slurm.run("sacct", f"--jobs={job}", f"--format={','.join(columns)}", *options)
        if answer.ok:
            rows = (dict(zip(columns, line.split(_SEPARATOR), strict=False)) for line in answer.output.split("\n"))
            return [_record({key: row[key] for key in row if row[key] != "None"}) for row in rows if "User" in row]
    return []


def _record(fields: dict[str, str]) -> JobRecord:
    array, _, task = fields["JobID"].partition("_")
    values = {"A": array, "a": task, "j": fields["JobIDRaw"], "J": fields["JobIDRaw"], "%": "%"}
    values |= {"x": fields.get("JobName", ""), "u": fields.get("User", ""), "n": "0", "t": "0"}
    values["N"] = fields.get("BatchHost") or re.sub(r"\[(\d+).*|,.*", r"\1", fields.get("NodeList", ""))
    resources = " ".join(value for key, value in fields.items() if "tres" in key.lower())

    def expanded(pattern: str) -> str:
        return re.sub(r"%(\d?)([AajJxuNnt%])", lambda match: values[match[2]].zfill(int(match[1] or 0)), pattern)

    patterns = (fields.get("StdErr"), fields.get("StdOut") or ("slurm-%A_%a.out" if task else "slurm-%j.out"))
    return JobRecord(
        id=fields["JobID"],
        state=fields["State"].partition(" ")[0],  # sacct adds who cancelled it
        reason=fields.get("Reason", ""),
        exit_code=fields.get("ExitCode", ""),
        nodes=fields.get("NodeList", ""),
        excluded=fields.get("ExcNodeList", ""),
        logs=list(
            dict.fromkeys(os.path.join(fields.get("WorkDir", ""), expanded(pattern)) for pattern in patterns if pattern)
        ),
        restarts=int(fields.get("Restarts", 0)),
        has_no_gpu="ReqTRES" in fields and not re.search("gpu|shard|mps", resources),
    )
