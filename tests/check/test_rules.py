"""Every cause is reported when it is present, and no cause is reported when it is not."""

import json
import re

import pytest

from gpuflow import GpuSpec
from gpuflow.check import Expectation, Facts, Report, rules, run
from tests.check import scenarios, stack_scenarios
from tests.check.scenarios import CONDOR, TORCH, cu130
from tests.support import frameworks
from tests.support.machine import FIRST_UUID, IN_POD, T4, V100, codes

SCENARIOS = {**scenarios.FAULTS, **scenarios.HEALTHY, **stack_scenarios.FAULTS, **stack_scenarios.HEALTHY}
ONE_FOR_EACH_CAUSE = set({scenario.found: name for name, scenario in reversed(SCENARIOS.items())}.values())
RUNS = [
    *((name, "without_the_bundle") for name in SCENARIOS if name not in ONE_FOR_EACH_CAUSE),
    *(
        pytest.param(name, "bundled", marks=[] if name in ONE_FOR_EACH_CAUSE else pytest.mark.slow)
        for name in SCENARIOS
    ),
]


@pytest.mark.parametrize(("name", "route"), RUNS)
def test_scenario_gives_its_causes_and_no_others(name, route, machine):
    scenario = SCENARIOS[name]
    scenario.prepare(machine)
    report = machine.check(scenario.spec, scenario.site)
    assert (codes(report), report["exit"]) == (scenario.found.split(), scenario.exit)
    assert report["ok"] == (scenario.exit == 0)
    if scenario.found:
        assert scenario.says in json.dumps(report["findings"][0])
        assert report["findings"][0]["fix"]

    replayed = run(Expectation.from_dict(report["expectation"]), facts=Facts.from_dict(report["facts"]))
    assert replayed.to_dict()["findings"] == report["findings"]
    if route != "bundled":
        return

    # In pedantic mode, the pre-step stops a command for exactly the errors that a standalone check reports.
    bundled = machine.set(GPUFLOW_CHECK="pedantic").prestep(
        "python", "-c", "print('body')", spec=scenario.spec, site=scenario.site
    )
    assert bundled.stderr.split("\n")[1:] == f"{Report.from_dict(report).to_text()}\n".split("\n")[1:]
    assert re.findall(r"(?m)^(?:error|warning)\[(.*?)\]", bundled.stderr) == scenario.found.split()
    assert (bundled.returncode, bundled.stdout) == (scenario.exit, "" if scenario.exit else "body\n")
    if not scenario.found:
        verdict = "warning" if "the GPUs" in report["not_checked"] else "ok"
        assert re.fullmatch(rf"gpuflow: {verdict} on [^\n]+\n", bundled.stderr)


def test_every_cause_has_a_scenario():
    covered = {code for scenario in SCENARIOS.values() for code in scenario.found.split()}
    assert {cause.code for cause in rules.CAUSES} - covered == {"operation-failed"}  # see test_deep.py


@pytest.mark.parametrize(
    ("variables", "site", "advice"),
    [
        ({}, "generic", "a machine with a GPU"),
        (IN_POD, "generic", "resources.limits"),
        ({**IN_POD, "FLYTE_INTERNAL_EXECUTION_ID": "x"}, "generic", "gpu_task"),
        ({**IN_POD, "METAFLOW_CODE_URL": "x"}, "generic", "@gpu"),
        ({**IN_POD, "NVIDIA_VISIBLE_DEVICES": FIRST_UUID}, "gke", "gpu-driver-version"),
        ({"NVIDIA_VISIBLE_DEVICES": FIRST_UUID}, "gke", "container runtime"),
        ({"_CONDOR_SLOT": "1"}, "generic", "request_gpus"),
        ({"SLURM_JOB_ID": "1"}, "generic", "--gpus=1"),
        ({"OMPI_COMM_WORLD_RANK": "0"}, "generic", "mpirun"),
    ],
)
def test_the_fix_is_specific_to_the_platform(variables, site, advice, machine):
    assert advice in machine.set(**variables).check(site=site)["findings"][0]["fix"]


def test_the_fix_in_docker(machine):
    assert "--gpus all" in machine.file("/.dockerenv").check()["findings"][0]["fix"]


def test_case_4_names_both_settings_in_htcondors_bundle(machine):
    done = machine.driver().deny("/dev/nvidia0").set(**CONDOR).prestep("true", scheduler="htcondor")
    assert "-not-nested" in done.stderr
    assert "STARTER_HIDE_GPU_DEVICES = false" in done.stderr


def test_an_old_display_card_only_warns_if_enough_other_gpus_work(machine):
    report = cu130(machine, f"{V100};{T4}").check(TORCH)
    assert (codes(report, "warning"), report["exit"]) == (["gpu-too-old-for-build"], 0)


def test_the_report_lists_what_was_not_checked(machine):
    assert machine.amd(90402).check("MI300X")["not_checked"] == ["the user-mode driver and GPU memory"]
    assert machine.amd(90402, memory_gib=192).check("MI300X")["not_checked"] == ["the user-mode driver"]
    frameworks.jax(machine.driver(), "jax_cuda12_plugin")
    assert machine.check(GpuSpec(framework="jax"))["not_checked"] == ["jax's architectures and libraries"]


def test_a_rule_that_raises_gives_a_warning_and_the_others_still_run():
    facts = Facts.from_dict({"host": {"shm_bytes": "not a number"}, "nvidia": {"init": 34}})
    assert [finding.code for finding in run(facts=facts).findings] == ["stub-libcuda", "check-incomplete"]


def test_a_full_gpu_that_the_task_itself_has_open_only_warns(machine):
    machine.driver().health("used=97").set(**IN_POD)
    with (machine.root / "files/dev/nvidia0").open():
        assert codes(machine.check(), "warning") == ["gpu-occupied"]


@pytest.mark.slow
def test_nvml_that_hangs_delays_a_healthy_task_by_seconds_only(machine):
    report = machine.driver().health("hang").check()
    assert (codes(report), report["facts"]["nvidia"]["stopped_by"]) == ([], "SIGALRM")


@pytest.mark.parametrize(("mode", "contexts"), [("", 1), ("exclusive", 0)])
def test_a_context_is_made_only_to_confirm_an_ecc_count_and_never_in_exclusive_mode(mode, contexts, machine):
    report = machine.driver(T4, T4).health("", f"ecc {mode}").set(FAKE_CONTEXT=214).check(2)
    made = machine.root / "contexts"
    assert len(made.read_text() if made.exists() else "") == contexts
    assert report["exit"] == (75 if contexts else 0)


@pytest.mark.parametrize("result", [999, 100, "crash"])
def test_a_cuinit_that_fails_once_is_not_a_fault(result, machine):
    assert codes(machine.driver().set(FAKE_INIT=result, FAKE_TIMES=1).check()) == []


def test_the_check_waits_for_the_fabric_manager_only_before_a_job(machine):
    machine.driver().set(FAKE_INIT=802, FAKE_TIMES=5)
    assert codes(machine.check()) == ["fabric-manager-not-ready"]
    done = machine.prestep("echo", "ran")
    assert (done.stdout, done.stderr[:11]) == ("ran\n", "gpuflow: ok")


def test_a_count_from_the_command_line_is_not_known_to_be_the_pods_limit(machine):
    assert machine.driver().set(**IN_POD).cli("2", "--", "true").returncode == 78
