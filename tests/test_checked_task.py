"""The one function that every adapter runs around a task's body, in a real process on the fake driver."""

import json
import sys
import textwrap
from pathlib import Path

import pytest

from gpuflow import GpuSpec, resolve
from tests.check import commands
from tests.check.scenarios import TORCH
from tests.support import frameworks
from tests.support.interpreters import environment_with
from tests.support.machine import IN_POD

LISTED = GpuSpec(requirements={"lines": ["torch==2.6.0"]})
ADAPTER = """
import json, os, subprocess, sys
from gpuflow import check
from gpuflow.adapter import checked_task

class Stopped(Exception): ...
{top}
stop = lambda report, is_retried: Stopped(report)
saved, steps, before = [], [], (dict(os.environ), list(sys.meta_path))
try:
    with checked_task(check.Expectation(), on_cluster={on_cluster}, save=saved.append, error_for=stop):
        steps.append("body")
{body}
        steps.append("end")
except Exception as error:
    steps.append(type(error).__name__)
changed = {{name for name, _ in os.environ.items() ^ before[0].items()}}
assert changed <= {{"CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"}} and sys.meta_path == before[1]
print(json.dumps([steps, [[finding.severity, finding.code] for finding in saved[-1].findings]]))
"""


def run(machine, body="", spec=1, top="", on_cluster=True):
    """How far the task got, and the findings of its last saved report."""
    Path("task.py").write_text(ADAPTER.format(top=top, body=textwrap.indent(body, " " * 8), on_cluster=on_cluster))
    done = machine.set(**resolve(spec).task_env(), **IN_POD).run(sys.executable, "task.py")
    assert done.returncode == 0, done.stderr
    steps, findings = json.loads(done.stdout.splitlines()[-1])
    return " ".join(steps), [" ".join(finding) for finding in findings]


@pytest.fixture
def cpu_torch(machine):
    frameworks.cpu_torch(machine.driver())
    (machine.site_packages / "torch/__init__.py").write_text("open('imported', 'w')")
    return machine


@pytest.fixture
def masked(machine):
    return frameworks.importable(frameworks.torch(machine.driver()), "torch", "cupy").set(CUDA_VISIBLE_DEVICES="")


def test_a_named_and_installed_framework_is_checked_before_the_body(cpu_torch):
    assert run(cpu_torch, spec=TORCH) == ("Stopped", ["error cpu-only-build"])


def test_a_framework_that_is_only_listed_is_checked_before_its_import_runs(cpu_torch):
    assert run(cpu_torch, spec=LISTED) == ("body end", ["warning cpu-only-build"])
    assert run(cpu_torch, "import torch", LISTED) == ("body Stopped", ["error cpu-only-build"])
    assert not Path("imported").exists()


@pytest.mark.parametrize(("library", "spec"), [("torch", LISTED), ("cupy", 1)])
def test_a_library_that_is_already_imported_is_checked_before_the_body(library, spec, masked):
    assert run(masked, spec=spec, top=f"import {library}") == ("Stopped", ["error visible-devices-wrong"])


@pytest.mark.parametrize("spec", [1, TORCH], ids=["no framework", "named"])
def test_a_body_may_set_the_mask_before_its_import(spec, masked):
    assert run(masked, "import torch", spec) == ("body Stopped", ["error visible-devices-wrong"])
    assert run(masked, "os.environ['CUDA_VISIBLE_DEVICES'] = '0'; import torch", spec) == ("body end", [])


def test_a_mask_set_by_the_tasks_module_only_warns(masked):
    top = "os.environ['CUDA_VISIBLE_DEVICES'] = ''; import torch"
    assert run(masked.unset("CUDA_VISIBLE_DEVICES"), spec=TORCH, top=top) == (
        "body end",
        ["warning visible-devices-wrong"],
    )


def test_a_child_python_is_checked_with_the_library_path_that_the_body_sets(machine):
    broken = commands.stub(machine)
    commands.set_up(machine, broken, "")
    start = "steps.append(str(subprocess.call([sys.executable, 'job.py'])))"
    assert run(machine, start)[0] == "body 78 end"
    assert run(machine, f"os.environ['LD_LIBRARY_PATH'] = {broken.value!r}\n{start}")[0] == "body 0 end"


def test_another_pythons_torch_is_checked_even_if_the_tasks_torch_works(machine, tmp_path):
    frameworks.torch(machine.driver())
    other = environment_with(tmp_path / "other", frameworks.cpu_torch)
    start = f"steps.append(str(subprocess.call(['{other}/bin/python', '-c', 'import torch'], cwd=site_packages)))"
    top = f"site_packages = {str(next(other.glob('lib/*/site-packages')))!r}"
    assert run(machine, start, TORCH, top)[0] == "body 78 end"


def test_a_library_path_that_is_set_too_late_for_this_process_gets_a_warning(machine):
    broken = commands.stub(frameworks.importable(frameworks.torch(machine), "torch"))
    top = f"os.environ['LD_LIBRARY_PATH'] = {broken.value!r}"
    assert run(machine, "import torch", TORCH, top) == ("body end", ["warning stub-libcuda"])


@pytest.mark.parametrize(
    ("install", "outcome"), [(frameworks.torch, "body end"), (frameworks.cpu_torch, "body Stopped")]
)
def test_a_body_may_install_its_framework(install, outcome, machine):
    frameworks.importable(install(machine.driver()), "torch").site_packages.rename("installed")
    assert run(machine, "sys.path.append('installed'); import torch", TORCH)[0] == outcome


def test_a_body_that_catches_the_error_has_succeeded_and_may_try_again(masked):
    body = """
try:
    import torch
except Exception:
    steps.append("caught")
os.environ["CUDA_VISIBLE_DEVICES"] = "0"
import torch
"""
    assert run(masked, body, TORCH) == ("body caught end", [])


@pytest.mark.parametrize(("handler", "raised"), [("raise RuntimeError from error", "Stopped"), ("{}[1]", "KeyError")])
def test_a_wrapped_stop_error_is_unwrapped_and_other_errors_propagate(handler, raised, masked):
    assert run(masked, f"try:\n    import cupy\nexcept Exception as error:\n    {handler}")[0] == f"body {raised}"


def test_a_check_in_the_body_does_not_inherit_the_count(machine):
    body = "os.environ['CUDA_VISIBLE_DEVICES'] = '0'; check.run().raise_for_errors()"
    assert run(machine.driver(commands.T4, commands.T4), body, 2) == ("body end", [])


def test_a_local_run_has_no_import_hook(masked):
    assert run(masked, "import torch", TORCH, on_cluster=False) == ("body end", ["warning visible-devices-wrong"])
