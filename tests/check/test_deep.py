"""`--deep` imports the framework in a child process. In these tests, a fake torch does the GPU's arithmetic."""

import json

import pytest

from tests.support import frameworks
from tests.support.machine import T4, codes


@pytest.mark.parametrize(
    ("fault", "found", "status", "expected_text"),
    [
        ("none", [], 0, '"gpu": 1'),
        ("import", ["operation-failed"], 78, "at start-up: OSError: no libcudnn"),
        ("cuda:1", ["operation-failed"], 75, "GPU 1: RuntimeError"),
        ("sum", ["operation-failed"], 78, "computed 7.0"),
        ("crash", ["check-incomplete"], 0, "SIGABRT"),
    ],
)
def test_an_operation_runs_on_each_gpu(fault, found, status, expected_text, machine):
    frameworks.torch(machine.driver(T4, T4), init=frameworks.COMPUTING_TORCH).set(FAULT=fault)
    done = machine.cli("2", "--framework", "torch", "--deep", "--json")
    assert (codes(json.loads(done.stdout)), done.returncode) == (found, status)
    assert expected_text in done.stdout


def test_a_known_cause_hides_the_failed_operation(machine):
    frameworks.torch(machine.stub(), init=frameworks.COMPUTING_TORCH).set(FAULT="import")
    assert codes(json.loads(machine.cli("--framework", "torch", "--deep", "--json").stdout)) == ["stub-libcuda"]


def test_with_no_framework_it_says_that_nothing_ran(machine):
    assert "not checked: an operation on the GPU" in machine.driver().cli("--deep").stdout
