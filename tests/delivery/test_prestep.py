"""The pre-step as a shell runs it. tests/check/test_rules.py sends every scenario through it too."""

import json
import os
import shutil
from pathlib import Path

import pytest

from gpuflow import GpuSpec, resolve
from gpuflow.delivery.prestep import wrap_command
from tests.support.arguments import AWKWARD, ECHO
from tests.support.machine import FIRST_UUID, TASK_PYTHON
from tests.testbed import tools


@pytest.mark.parametrize("scheduler", ["kubernetes", "htcondor"])
def test_arguments_arrive_exactly(scheduler, machine):
    done = machine.driver().set(LC_ALL="C.UTF-8").prestep(*ECHO, *AWKWARD, scheduler=scheduler)
    assert json.loads(done.stdout)["arguments"] == AWKWARD


@pytest.mark.parametrize("scheduler", ["kubernetes", "htcondor"])
@pytest.mark.parametrize("check_from", ["inline", "configmap", "image"])
def test_the_script_is_small_and_nothing_would_expand_it(check_from, scheduler):
    script = wrap_command(resolve(1, "gke"), [], scheduler, check_from=check_from)[2]
    assert len(script.encode()) <= 96_000
    assert not any(mark in script for mark in ("$$", "$(", "{{"))


def test_it_keeps_stdin_and_sigpipe_and_writes_nothing(machine):
    done = machine.driver().prestep("sh", "-c", "cat; grep SigIgn /proc/self/status", input="data ")
    assert done.stdout.split()[0] == "data"
    assert not int(done.stdout.split()[-1], 16) & 1 << 12
    assert os.listdir() == []


def test_modules_in_the_working_directory_are_not_imported(machine):
    for name in ("json", "base64", "zlib", "re", "ctypes", "subprocess"):
        Path(f"{name}.py").write_text("raise SystemExit(78)")
    assert machine.driver().prestep("true").stderr.startswith("gpuflow: ok")


def test_a_python_that_dies_does_not_stop_the_task(machine):
    done = machine.set(PYTHONHOME="/nonexistent").prestep("echo", "ran")
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert "the check itself failed" in done.stderr


def test_the_commands_own_python_does_the_checking(machine, tmp_path):
    (tmp_path / "python3.99").symlink_to(TASK_PYTHON)
    done = machine.driver().prestep(str(tmp_path / "python3.99"), "-c", "", spec=GpuSpec(framework="jax"))
    assert f"searched the import path of {tmp_path}/python3.99" in done.stderr


@pytest.mark.parametrize(
    ("variables", "status", "message"),
    [
        ({"NVIDIA_VISIBLE_DEVICES": FIRST_UUID}, 78, "driver-not-injected"),
        ({"NVIDIA_VISIBLE_DEVICES": FIRST_UUID, "GPUFLOW_CHECK": "warn"}, 0, "driver-not-injected"),
        ({"NVIDIA_VISIBLE_DEVICES": FIRST_UUID, "GPUFLOW_IGNORE": "driver-not-injected"}, 0, "not checked"),
        ({"NVIDIA_VISIBLE_DEVICES": FIRST_UUID, "GPUFLOW_CHECK": "pedantic"}, 78, "driver-not-injected"),
        ({"NVIDIA_VISIBLE_DEVICES": "void"}, 0, "not checked"),
    ],
)
def test_without_python_the_shell_catches_the_commonest_fault(variables, status, message, machine, tmp_path):
    (tmp_path / "bin").mkdir()
    for program in ("sh", "true"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    done = machine.set(PATH=tmp_path / "bin", **variables).prestep("true")
    assert (done.returncode, message in done.stderr) == (status, True)
    assert machine.nodes().prestep("true").returncode == 0


def test_the_drivers_directory_is_appended_to_the_images_library_path(machine):
    image_path = machine.driver().env["LD_LIBRARY_PATH"]
    assert (
        machine.prestep("printenv", "LD_LIBRARY_PATH", site="gke").stdout == f"{image_path}:/usr/local/nvidia/lib64\n"
    )


@pytest.mark.parametrize("spec", [GpuSpec(check="off"), GpuSpec(0)])
def test_without_a_check_the_command_is_untouched(spec):
    assert wrap_command(resolve(spec), ["/app"]) == ["/app"]


@pytest.mark.conda
@pytest.mark.parametrize("version", ["2.7", "3.6"])
def test_a_python_that_is_too_old_for_the_check_still_starts_its_command(version, machine):
    old = tools.conda_environment(f"python{version}", f"python={version}") / "bin/python"
    done = machine.prestep(str(old), "-c", "print(1)")
    assert (done.returncode, done.stdout, "older than 3.7" in done.stderr) == (0, "1\n", True)
