"""The sampler never gets in the task's way, and never outlives it."""

import os
import random
import signal
import subprocess
from pathlib import Path

import pytest

from gpuflow import GpuSpec
from gpuflow.usage.sampler_script import MAX_PERIODS, History
from tests.support.machine import becomes
from tests.support.processes import eventually, is_running


@pytest.mark.parametrize("health", ["", pytest.param("hang", marks=pytest.mark.slow)])
def test_the_sampler_exits_if_the_task_is_killed_but_its_worker_survives(health, write_task, machine):
    machine.driver().health("")
    body = f"""{becomes(health)}wait_for_first_sample(); time.sleep({1.2 if health else 0}); pid = sampler()
if worker := os.fork():
    print(pid, worker, flush=True)
time.sleep(60)"""
    with subprocess.Popen(write_task(body), env=machine.environment(), stdout=subprocess.PIPE) as process:
        sampler, worker = map(int, process.stdout.readline().split())
        assert "libcuda" not in Path(f"/proc/{sampler}/maps").read_text()
        process.kill()
    try:
        assert eventually(lambda: not is_running(sampler))
    finally:
        os.kill(worker, signal.SIGKILL)


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(becomes("hang"), id="the driver hangs"),
        pytest.param(becomes("crash"), id="it crashes"),
        pytest.param("os.kill(sampler(), 19); ", id="it is frozen"),
        pytest.param(
            "import signal; signal.signal(13, signal.SIG_DFL); os.kill(sampler(), 9); os.wait(); ", id="killed"
        ),
    ],
)
@pytest.mark.parametrize("raised", [[], pytest.param(["KeyError"], marks=pytest.mark.slow)])
def test_a_sampler_failure_changes_no_result_and_gives_no_finding(fault, raised, task, machine):
    machine.driver().health("")
    ended = task(f"wait_for_first_sample(); {fault}" + ("{}[1]" if raised else ""))
    assert (ended.raised, ended.codes, "NVML" in ended.report.usage.note) == (raised, [], True)


def test_a_forked_worker_that_exits_does_not_stop_the_sampler(task, machine):
    machine.driver().health("")
    ended = task(f"if not os.fork(): sys.exit()\nos.wait(); {becomes('mib=2048')}")
    assert (ended.log.count("gpuflow: usage"), ended.report.usage.gpus[0].peak_mib) == (1, 2048)


@pytest.mark.slow
def test_a_body_that_waits_until_no_child_is_left_ends(task, machine):
    machine.driver().health("")
    body = "import signal; signal.alarm(30)\nif not os.fork(): time.sleep(2.5); os._exit(0)\nwhile True: os.wait()"
    ended = task(body)
    assert (ended.raised, ended.codes, len(ended.report.usage.gpus[0].load) > 3) == (["ChildProcessError"], [], True)


def test_a_task_that_ends_leaves_no_process_or_descriptor(write_task, machine):
    machine.driver().health("")
    command = write_task("pass")
    before = "import os; opened = os.listdir('/proc/self/fd')\n"
    after = "assert os.listdir('/proc/self/fd') == opened\nos.wait()"
    Path("task.py").write_text(before + Path("task.py").read_text() + after)
    assert machine.run(*command).stderr.splitlines()[-1].startswith("ChildProcessError")


def test_no_sampler_starts_if_the_check_is_off(task, machine):
    machine.driver().health("")
    ended = task("os.wait()", GpuSpec(check="off"))
    assert ended == (["ChildProcessError"], None, "")


@pytest.mark.parametrize("count", [1, MAX_PERIODS, MAX_PERIODS + 1, 50_001])
def test_a_history_stays_bounded_and_keeps_the_peak_and_the_mean(count):
    rng, history = random.Random(count), History()
    values = [7, *(rng.choice([None, rng.randrange(10**6)]) for _ in range(count - 1))]
    for value in values:
        history.add(value)
    known, totals, peaks = zip(*history.periods(), strict=True)
    values = [value for value in values if value is not None]
    assert min(count, MAX_PERIODS // 2) <= len(known) <= MAX_PERIODS
    assert (sum(known), sum(totals), max(peaks)) == (len(values), sum(values), max(values))
