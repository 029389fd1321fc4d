"""`gpuflow check --for` checks the installed software against a GPU that this machine does not have."""

import json
import sys
from pathlib import Path

import pytest

from tests.check.stack_scenarios import cuda_onnxruntime, vllm, with_runtime_wheel
from tests.support import frameworks as fw
from tests.support.interpreters import environment_with
from tests.support.machine import codes


def cu130(machine):
    return fw.torch(machine, "2.9.0+cu130", "13.0", fw.CU130, cudart="libcudart.so.13")


def with_compat(machine, version):
    return machine.file(f"/usr/local/cuda/compat/libcuda.so.{version}")


def with_cpu_jax(machine):
    return fw.jax(fw.torch(machine))


def check_for(machine, arguments):
    done = machine.cli("--json", "--for", *arguments.split())
    return {**json.loads(done.stdout), "exit": done.returncode}


@pytest.mark.parametrize(
    ("prepare", "arguments", "found", "status"),
    [
        (cu130, "A100:8", "", 0),
        (cu130, "A100 --driver 580.65.06", "", 0),
        (cu130, "A100,V100", "gpu-too-old-for-build", 78),
        (fw.torch, "K80,A100,B200", "gpu-too-old-for-build gpu-too-new-for-build", 78),
        (cu130, "A100 --driver 550.54.15", "driver-too-old", 78),
        (cu130, "1 --driver 550.54.15", "driver-too-old", 78),
        (cu130, "24GB+", "", 0),
        (lambda m: with_compat(cu130(m), "580.65.06"), "A100 --driver 550.54.15", "driver-too-old", 0),
        (lambda m: with_compat(cu130(m), "570.86.10"), "A100 --driver 550.54.15", "driver-too-old", 78),
        (lambda m: with_compat(cu130(m), "580.65.06"), "RTX4090 --driver 550.54.15", "driver-too-old", 78),
        (fw.cpu_torch, "A100", "cpu-only-build", 78),
        (fw.torch, "MI300X", "cpu-only-build", 78),
        (lambda m: fw.torch(m, cuda=None, hip="6.3", code="gfx90a gfx942"), "MI300X", "", 0),
        (with_cpu_jax, "A100", "cpu-only-build", 78),
        (with_cpu_jax, "A100 --framework torch", "cpu-only-build", 0),
        (fw.torch, "A100 --framework jax", "framework-missing", 78),
        (lambda m: vllm(m, code="sm_80"), "T4,A100 --packages vllm==0.8.5", "extension-mismatch", 78),
        (cuda_onnxruntime, "T4", "cuda-library-missing", 78),
        (lambda m: with_runtime_wheel(cuda_onnxruntime(m, "1.20.0")), "T4", "cuda-library-missing", 0),
        (lambda m: fw.torch(m).set(FAKE_SHM=64 << 20, CUDA_VISIBLE_DEVICES="", SLURM_JOB_ID=1), "A100", "", 0),
    ],
)
def test_the_verdict(prepare, arguments, found, status, machine):
    report = check_for(prepare(machine), arguments)
    assert (codes(report), report["exit"]) == (found.split(), status)


def test_a_site_gives_the_models_and_the_driver(machine):
    Path("gpuflow.toml").write_text('[sites.old]\ngpus = ["V100", "P100", "A100"]\ndriver = "550.54.15"\n')
    report = check_for(cu130(machine), "2 --site old")
    assert (codes(report), report["exit"]) == (["gpu-too-old-for-build", "driver-too-old"], 78)
    assert "V100 (7.0) or the P100 (6.0)" in report["findings"][0]["message"]


def test_it_neither_calls_nor_reports_on_the_local_driver(machine):
    fw.torch(machine).driver().set(FAKE_INIT=803, FAKE_TIMES=9)
    assert machine.cli("--for", "A100,L4").stdout == (
        "gpuflow: ok for A100 or L4: torch 2.6.0+cu124; not checked: the machine itself, the driver's version\n"
    )
    report = check_for(machine, "A100 --driver 470.141.03")
    assert (report["facts"]["nvidia"], "loaded" in str(report["findings"])) == (None, False)
    assert not (machine.root / "inits").exists()


def test_installed_as_a_tool_it_checks_the_python_on_the_path(machine):
    environment = environment_with(machine.root / "job", fw.cpu_torch)
    machine.set(PATH=f"{environment}/bin:/usr/bin:/bin")
    done = machine.run(sys.executable, "-m", "gpuflow", "check", "--for", "A100")
    assert (done.returncode, done.stdout.splitlines()[0]) == (78, "gpuflow: check failed for A100: cpu-only-build")


def test_with_no_framework_it_does_not_say_ok(machine):
    done = machine.cli("--for", "A100")
    assert (done.returncode, done.stdout[:26], "any framework" in done.stdout) == (
        0,
        "gpuflow: warning for A100:",
        True,
    )


def test_its_report_can_be_evaluated_again(machine):
    Path("report.json").write_text(cu130(machine).cli("--for", "V100", "--json").stdout)
    again = machine.cli("--facts", "report.json")
    assert (again.returncode, again.stdout) == (78, machine.cli("--for", "V100").stdout)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("A100 -- true", "cannot be used with a request, a command"),
        ("A100 --deep", "--deep"),
        ("A100 T4", "cannot be used with a request"),
        ("A1000x", "not a known GPU"),
    ],
)
def test_bad_usage(arguments, expected_text, machine):
    done = machine.cli("--for", *arguments.split())
    assert (done.returncode, expected_text in done.stderr) == (2, True)
