"""The closing line, and the warnings about a task's use of its GPUs."""

import re
from xml.etree import ElementTree

import pytest

from gpuflow import GpuSpec
from tests.support import frameworks
from tests.support.machine import T4, becomes

BUSY = "mib=13517 load=90"


def test_the_closing_line_and_the_report_have_each_gpus_figures(task, machine):
    machine.driver(T4, T4, T4).health("load=70", "load=1", "load=90").set(CUDA_VISIBLE_DEVICES="2,0")
    ended = task(becomes("mib=2048 load=70;load=1;" + BUSY), 2)
    assert re.fullmatch(
        r"gpuflow: usage on \S+: \d+\.\d s; GPU 0: peak 13.2 GiB of 15.6, mean load 90%; "
        r"GPU 1: peak 2.0 GiB of 15.6, mean load 70%",
        ended.closing_line,
    )
    assert [(gpu.peak_mib, gpu.mean_load) for gpu in ended.report.usage.gpus] == [(13517, 90), (2048, 70)]
    charts = [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", ended.report.to_html())]
    assert [chart.find("polyline").get("points").split()[-1] for chart in charts] == ["400,10", "400,30"]
    assert (ended.codes, "<script" in ended.report.to_html()) == ([], False)


def test_unused_gpus_are_named_and_the_task_succeeds(task, machine):
    machine.driver(*[T4] * 4).health("")
    ended = task(becomes(f";{BUSY};;"), GpuSpec(4, shm="1Gi"))
    assert (ended.raised, ended.codes) == ([], ["warning gpu-unused"])
    assert all(words in ended.log for words in ("did not use GPUs 0, 2, 3.", "It used 1 of 4 GPUs"))
    assert ended.report.to_text().startswith("gpuflow: warning")


@pytest.mark.parametrize(
    ("before", "during"),
    [
        pytest.param("", "mib=1000", id="short kernels"),
        pytest.param("", "load=1", id="little memory"),
        pytest.param("mib=4000", None, id="a model that was loaded before the check"),
        pytest.param("used=3", None, id="a context that was made before the check"),
        pytest.param("no-load", None, id="MIG"),
        pytest.param("no-memory", None, id="unified memory"),
        pytest.param("unsupported", None, id="no figures"),
        pytest.param("", "load=100 reasons=4", id="at the power cap"),
        pytest.param("", "load=100 xid=31", id="the program's own Xid"),
    ],
)
def test_a_gpu_is_unused_only_if_every_signal_agrees(before, during, task, machine):
    machine.driver().health(before)
    ended = task(becomes(during))
    assert (ended.codes, len(ended.report.usage.gpus)) == ([], 1)


def test_gpus_beyond_the_request_may_stay_idle(task, machine):
    machine.driver(T4, T4).health(BUSY, "")
    assert "warning gpu-unused" not in task().codes


@pytest.mark.parametrize(
    ("variables", "codes"),
    [
        ({"GPUFLOW_UNUSED_AFTER": ""}, []),
        ({"GPUFLOW_UNUSED_AFTER": "5m"}, ["warning check-incomplete"]),
        ({"GPUFLOW_IGNORE": "gpu-unused"}, []),
    ],
)
def test_a_short_task_or_an_ignored_code_gets_no_warning(variables, codes, task, machine):
    machine.driver().health("").set(**variables)
    assert task().codes == codes


def test_a_warning_of_the_check_is_named_as_the_cause(task, machine):
    frameworks.cpu_torch(machine.driver().health(""))
    unused = task().report.findings[0]
    assert "The likely cause is cpu-only-build" in unused.message
    assert "With `framework=` in the spec, the check would have stopped the task." in unused.fix


@pytest.mark.parametrize(
    ("hide", "cause"),
    [(lambda m: m.set(CUDA_VISIBLE_DEVICES=""), "visible-devices-wrong"), (lambda m: m.stub(), "stub-libcuda")],
)
def test_a_gpu_that_cuda_did_not_show_is_watched_too(hide, cause, task, machine):
    hide(machine.driver().health(""))
    assert f"did not use GPU 0. The likely cause is {cause}" in task().log


@pytest.mark.parametrize(
    ("health", "codes"),
    [
        ("load=99 reasons=64", ["warning gpu-throttled"]),
        ("mib=4000 reasons=32", []),
        ("used=30 load=99 reasons=64", []),
    ],
)
def test_heat_is_a_warning_if_it_slows_any_work(health, codes, task, machine):
    machine.driver().health(health)
    ended = task("wait_for_first_sample()")
    assert (ended.codes, "100% of the time, by heat" in ended.log) == (codes, bool(codes))


@pytest.mark.parametrize(
    ("set_up", "spec", "note"),
    [
        (lambda m: m.driver("NVIDIA A100-SXM4-40GB MIG 1g.5gb,80,4864").health(""), 1, "a MIG slice"),
        (lambda m: m.driver().health("").set(SLURM_SHARDS_ON_NODE=1), 1, "a share of a GPU"),
        (lambda m: m.driver(), 1, "NVML did not answer"),
        (lambda m: m.amd(90402), GpuSpec(vendor="amd"), "only NVIDIA GPUs"),
    ],
)
def test_without_figures_the_line_has_the_time_and_the_reason(set_up, spec, note, task, machine):
    set_up(machine)
    ended = task(spec=spec)
    assert (ended.report.usage.gpus, note in ended.closing_line) == ((), True)


def test_another_jobs_process_is_noted(task, machine):
    machine.driver().health("used=20")
    assert task().closing_line.endswith("these figures include another job's process")


@pytest.mark.parametrize(("rank", "ending"), [(0, "mean load 90%"), (1, "the node's first rank reports for all ranks")])
def test_ranks_that_see_the_same_gpus_report_once(rank, ending, task, machine):
    machine.driver(T4, T4).health(BUSY, BUSY).set(OMPI_COMM_WORLD_LOCAL_SIZE=2, OMPI_COMM_WORLD_LOCAL_RANK=rank)
    assert task(spec=2).closing_line.endswith(f"{ending}")


@pytest.mark.parametrize(
    ("before", "during", "advice"),
    [
        (";", "mib=15900 load=90;mib=15000 load=90", "Lower the batch size"),
        (";", "mib=15900 load=90;", "All the work is on one GPU"),
        ("used=70;", "used=99 load=90;mib=4000", "Another process holds"),
        ("mib=12000;", "mib=15900 load=90;mib=4000", "Another process holds"),
    ],
)
def test_the_samples_explain_why_memory_ran_out(before, during, advice, task, machine):
    machine.driver(T4, T4).health(before)
    error = "Out of memory allocating 8,000 bytes (allocated so far: 0 bytes)."
    ended = task(f"{becomes(during)}raise MemoryError({error!r})", 2)
    (cause,) = ended.report.likely_causes
    assert (ended.raised, cause.code, cause.fix.startswith(advice)) == (["MemoryError"], "gpu-out-of-memory", True)
