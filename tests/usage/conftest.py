import json
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from gpuflow import check, resolve
from tests.support.machine import IN_POD

TASK = """
import json, os, sys, time
from gpuflow import check
from gpuflow.adapter import checked_task

class NodeError(Exception): ...

def sampler():
    (pid,) = open(f"/proc/self/task/{{os.getpid()}}/children").read().split()
    return int(pid)

def wait_for_first_sample():
    while "libnvidia-ml" not in open(f"/proc/{{sampler()}}/maps").read():
        time.sleep(0.01)
    time.sleep(0.2)

saved, raised, node_error = [], [], lambda *_: NodeError()
planned = check.Expectation.from_dict({planned})
try:
    with checked_task(planned, on_cluster=True, save=saved.append, error_for=node_error, is_final=lambda _: True):
{body}
except Exception as error:
    raised = [type(exception).__name__ for exception in (error, error.__cause__) if exception]
print(json.dumps([raised, saved[-1].to_dict() if saved else None]))
"""


class Ended(NamedTuple):
    raised: list  # the class names of the exception and its cause
    report: check.Report | None
    log: str

    @property
    def closing_line(self):
        *_, line, summary = self.log.splitlines()
        assert summary.startswith("gpuflow: summary ")
        return line

    @property
    def codes(self):
        return [f"{finding.severity} {finding.code}" for finding in self.report.findings]


@pytest.fixture
def write_task(machine):
    def write(body, spec=1):
        planned = resolve(spec).expectation.to_dict()
        Path("task.py").write_text(TASK.format(body=textwrap.indent(body, " " * 8), planned=planned))
        machine.set(**{"GPUFLOW_UNUSED_AFTER": 0, **machine.env}, **resolve(spec).task_env(), **IN_POD)
        return sys.executable, "task.py"

    return write


@pytest.fixture
def task(machine, write_task):
    """Runs a body inside the function that every adapter uses, in a real process on the fake driver."""

    def run(body="pass", spec=1):
        done = machine.run(*write_task(body, spec))
        assert done.returncode == 0, done.stderr
        raised, report = json.loads(done.stdout.splitlines()[-1])
        return Ended(raised, report and check.Report.from_dict(report), done.stderr)

    return run
