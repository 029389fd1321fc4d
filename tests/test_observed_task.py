"""`ObservedTask`, which the flytekit and Metaflow hooks for observing mode run around a task's body."""

import re
import textwrap

import pytest

from gpuflow.observed_task import expectation_for
from tests.support.machine import SOURCE_ROOT, TASK_PYTHON
from tests.support.manual import ROOT
from tests.support.summaries import summaries

SCRIPT = """
import dataclasses, os, sys
sys.path.append({root!r})
from gpuflow.observed_task import ObservedTask, expectation_for

@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    code: int

before = dict(os.environ), list(sys.meta_path)
with ObservedTask('a "task"', expectation_for({{"nvidia.com/gpu": "1"}}), on_cluster=True, save={save}):
    assert before == (dict(os.environ), sys.meta_path)
{body}
"""


def observed(machine, body="pass", save="id"):
    script = SCRIPT.format(root=str(SOURCE_ROOT), save=save, body=textwrap.indent(body, "    "))
    return machine.run(TASK_PYTHON, "-c", script)


@pytest.mark.parametrize(
    ("body", "status", "outcome", "last"),
    [
        ("pass", 0, "succeeded", "gpuflow: summary"),
        ("sys.exit(0)", 0, "succeeded", "gpuflow: summary"),
        ("sys.exit(3)", 3, "failed", "gpuflow: summary"),
        ("raise Frozen(1)", 1, "failed", "Frozen"),
        ("os.fork() and os.wait()", 0, "succeeded", "gpuflow: summary"),
    ],
)
def test_the_bodys_outcome_is_unchanged_and_one_summary_line_is_printed(body, status, outcome, last, machine):
    done = observed(machine.driver(), body)
    (line,) = summaries(done.stderr)
    assert (done.returncode, line["outcome"], line["task"]) == (status, outcome, 'a "task"')
    assert last in done.stderr.splitlines()[-1]


def test_a_report_that_cannot_be_saved_does_not_fail_the_task(machine):
    done = observed(machine.driver(), "print('ran')", save="lambda report: 1 / 0")
    assert (done.returncode, done.stdout, len(summaries(done.stderr))) == (0, "ran\n", 1)


def test_the_summary_line_has_the_documented_fields_in_order(machine):
    page = (ROOT / "docs/platforms.md").read_text()
    (line,), (example,) = summaries(observed(machine.driver()).stderr), summaries(page.partition("| field")[0])
    assert list(line) == list(example) == re.findall(r"(?m)^\| `(\w+)` \|", page)


def test_only_gpus_count_among_the_resources():
    assert expectation_for({"cpu": "2", "nvidia.com/gpu": 0, "vpc.amazonaws.com/efa": 1, "nvidia.com/mlx5": 1}) is None
    assert expectation_for({"nvidia.com/mig-1g.5gb": "2"})[:2] == (2, "nvidia")
    assert expectation_for({"nvidia.com/gpu.shared": 1}).partial
