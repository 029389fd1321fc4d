"""When the check stops a command.

A command that succeeds without the check must also succeed with it. A command that imports a GPU library which cannot
use the GPU must be stopped, however the command is written.
"""

import itertools
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpuflow import GpuSpec, check
from tests.check import commands, stack_scenarios
from tests.check.commands import FIXED, set_up
from tests.check.scenarios import H100, TORCH
from tests.support import frameworks
from tests.support.interpreters import environment_with
from tests.support.machine import FIRST_UUID, IN_POD, T4, Machine
from tests.support.shells import LOCAL_WAYS, QUICK_WAYS, WAYS, behind_the_check


def assert_runs_with_a_warning(machine, way, command, code, spec=1):
    done = machine.run(*behind_the_check(machine, way, command, spec))
    assert (done.returncode, done.stdout) == (0, "ran\n"), done.stderr
    assert f"warning[{code}]" in done.stderr
    assert "error[" not in done.stderr
    return done


def assert_stops(machine, way, command, code, spec=1, status=78, **options):
    done = machine.run(*behind_the_check(machine, way, command, spec, **options))
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    assert f"error[{code}]" in done.stderr.rpartition("gpuflow: check failed")[2]
    return done


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", FIXED)
def test_a_command_that_fixes_its_own_environment_runs(name, way, machine):
    prepare, *rest = FIXED[name]
    broken = prepare(machine)
    command = set_up(machine, broken, *rest)
    if not shutil.which(command[0], path=machine.environment()["PATH"]):
        pytest.skip(f"{command[0]} is not installed")
    assert_runs_with_a_warning(machine, way, command, broken.code, broken.spec)
    assert machine.run("sh", "-c", 'exec "$@"', "sh", *command).stdout == "ran\n"


def test_a_torch_that_finds_the_driver_by_its_runpath_passes(machine):
    commands.torch_with_runpath(machine)
    done = machine.prestep("python", "-c", commands.LOADS_TORCH, spec=TORCH)
    assert (done.stdout, done.stderr[:11]) == ("ran\n", "gpuflow: ok")


INVOCATIONS = {
    "python": "python job.py",
    "bash -c": "bash -c 'python job.py && echo after'",
    "a script": "./run.sh",
    "a Python that starts another": "python -c \"import subprocess; exit(subprocess.call(['python', 'job.py']))\"",
    "behind try": "python -c \"exec('try: import job\\nexcept BaseException: print(1)')\"",
}
STOPPED = [
    commands.stub,
    commands.off_the_path,
    commands.empty_mask,
    commands.short_mask,
    commands.cpu_torch,
    commands.too_new_for_the_driver,
    commands.too_new_for_the_gpu,
]


@pytest.mark.parametrize("way", QUICK_WAYS)
@pytest.mark.parametrize("invocation", INVOCATIONS)
@pytest.mark.parametrize("prepare", STOPPED)
def test_a_fault_that_is_still_there_stops_the_import(prepare, invocation, way, machine):
    broken = prepare(machine)
    command = set_up(
        machine, broken, INVOCATIONS[invocation], {"run.sh": "#!/bin/sh\nset -e\npython job.py\necho after"}
    )
    assert ", at `import " in assert_stops(machine, way, command, broken.code, broken.spec).stderr


IN_A_VENV = {
    "activated": lambda venv: ["bash", "-c", f". {venv}/bin/activate && python -c 'import torch; print(\"ran\")'"],
    "uv run": lambda venv: [
        *("env", f"VIRTUAL_ENV={venv}", sys.executable, "-m", "uv", "run", "--no-project", "--offline", "--no-cache"),
        *("--python", f"{venv}/bin/python", "python", "-c", "import torch; print('ran')"),
    ],
}


@pytest.mark.parametrize("entry", IN_A_VENV)
@pytest.mark.parametrize("outside", ["no torch", "a good one", "a CPU build"])
def test_the_torch_in_the_jobs_environment_decides_the_outcome(outside, entry, machine, tmp_path):
    install_on_path = {"no torch": None, "a good one": frameworks.torch, "a CPU build": frameworks.cpu_torch}[outside]
    install_in_venv = frameworks.torch if outside == "a CPU build" else frameworks.cpu_torch
    on_path, venv = environment_with(tmp_path / "a", install_on_path), environment_with(tmp_path / "b", install_in_venv)
    machine.driver().set(PATH=f"{on_path}/bin:/usr/bin:/bin")
    if outside != "a good one":  # if PYTHONPATH is unset, the check does not set it for a healthy job
        machine.unset("PYTHONPATH")
    if install_in_venv is frameworks.torch:
        done = assert_runs_with_a_warning(machine, "dash", IN_A_VENV[entry](venv), "cpu-only-build", TORCH)
        assert re.search(r"\ngpuflow: ok on \S+ at `import torch`: .* torch 2.6.0\+cu124\n$", done.stderr)
    else:
        assert f"{venv}/lib" in assert_stops(machine, "dash", IN_A_VENV[entry](venv), "cpu-only-build", TORCH).stderr


@pytest.mark.conda
@pytest.mark.parametrize("way", LOCAL_WAYS)
def test_micromamba_run(way, machine, tmp_path):
    broken, prefix = commands.off_the_path(machine.set(HOME=tmp_path)), tmp_path / "env"
    for directory in ("conda-meta", "etc/conda/activate.d"):
        (prefix / directory).mkdir(parents=True)
    command = set_up(machine, broken, f"{shutil.which('micromamba')} run -p {prefix} python job.py")
    assert_stops(machine, way, command, broken.code)
    shutil.copy("env.sh", prefix / "etc/conda/activate.d")
    assert_runs_with_a_warning(machine, way, command, broken.code)


def _cpu_torch_with(*modules):
    return lambda machine: frameworks.importable(frameworks.cpu_torch(machine.driver()), "torch", *modules)


def _scenario(name):
    scenario = stack_scenarios.FAULTS[name]
    return scenario.prepare, scenario.found, scenario.spec


def _spec_with_packages(*packages):
    return GpuSpec(packages=packages)


def _companion(machine):
    return frameworks.companion(frameworks.torch(machine.driver()), "torchaudio", "2.5.1+cu124", "2.5.1")


def _egl(machine):
    return machine.nodes().nvml().set(NVIDIA_DRIVER_CAPABILITIES="graphics,utility", **IN_POD)


# Each value is the machine's set-up, the expected warning, the spec, and the modules that the job imports.
UNUSED = {
    "torchcodec": (*_scenario("torchcodec for another torch"), "torch"),
    "flash-attn": (*_scenario("flash-attn for the old C++ ABI"), "torch"),
    "an old torchaudio": (_companion, "companion-mismatch", stack_scenarios.listing("torchaudio"), "torch"),
    "both onnxruntimes": (*_scenario("onnxruntime over onnxruntime-gpu, beside torch"), "torch,onnxruntime"),
    "torch beside xgboost": (
        _cpu_torch_with(),
        "cpu-only-build",
        _spec_with_packages("torch==2.6.0", "xgboost"),
        "torch,xgboost",
    ),
    "torch+cpu beside CuPy": (
        _cpu_torch_with(),
        "cpu-only-build",
        _spec_with_packages("torch==2.6.0+cpu", "cupy-cuda12x"),
        "torch",
    ),
    "torch beside llama.cpp": (
        _cpu_torch_with(),
        "cpu-only-build",
        _spec_with_packages("torch", "llama-cpp-python"),
        "torch,llama_cpp",
    ),
    "a framework that is named and not imported": (_cpu_torch_with(), "cpu-only-build", TORCH, "xgboost"),
    "a framework that is missing": (lambda machine: machine.driver(), "framework-missing", TORCH, "xgboost"),
    "NCCL's interface": (*_scenario("an interface that is not there"), "xgboost"),
    "NCCL's transport": (*_scenario("a port that is not there, and no other transport"), "xgboost"),
    "a neighbour's memory": (*_scenario("a full GPU in a pod"), "xgboost"),
    "an old ECC count": (*_scenario("an old ECC count"), "xgboost"),
    "an H100 for an A100": (lambda machine: machine.driver(H100), "wrong-gpu", "A100", "xgboost"),
    "two time slices": (lambda machine: machine.driver().set(**IN_POD), "too-few-gpus", 2, "xgboost"),
    "EGL rendering beside modules with a library's name": (_egl, "driver-capabilities-missing", 1, "warp,onnxruntime"),
    "EGL rendering beside a CPU build": (
        lambda machine: frameworks.cpu_torch(_egl(machine)),
        "driver-capabilities-missing",
        1,
        "torch",
    ),
    "EGL rendering": (_egl, "driver-capabilities-missing", 1, "moderngl"),
}


@pytest.mark.parametrize("name", UNUSED)
def test_what_the_job_does_not_need_only_warns(name, machine):
    prepare, code, spec, modules = UNUSED[name]
    frameworks.importable(prepare(machine), *modules.split(","))
    done = assert_runs_with_a_warning(machine, "dash", ["python", "-c", f"import {modules}; print('ran')"], code, spec)
    assert done.stderr.startswith("gpuflow: warning on ")


def test_without_compute_a_gpu_library_is_stopped(machine):
    frameworks.importable(_egl(machine), "cupy")
    assert_stops(machine, "dash", ["python", "-c", "import cupy"], "driver-capabilities-missing")


@pytest.mark.parametrize("packages", [["torch"], ["vllm==0.8.5"], ["torch==2.6.0", "torchvision", "numba"]], ids=str)
def test_the_only_gpu_library_that_is_listed_is_the_tasks_framework(packages, machine):
    assert_stops(
        _cpu_torch_with()(machine),
        "dash",
        ["python", "-c", "import torch"],
        "cpu-only-build",
        _spec_with_packages(*packages),
    )


@pytest.mark.parametrize("fault", [lambda machine: machine, Machine.stub], ids=["healthy", "stubs"])
@pytest.mark.parametrize("mask", ["", "-1"])
def test_a_helper_that_the_job_hides_the_gpus_from_runs(mask, fault, machine):
    command = ["env", f"CUDA_VISIBLE_DEVICES={mask}", "python", "-c", "import torch; print('ran')"]
    done = assert_runs_with_a_warning(fault(_cpu_torch_with()(machine)), "dash", command, "cpu-only-build", TORCH)
    assert "the job itself chose which GPUs this process sees" in done.stderr


def test_a_wrong_mask_that_the_job_sets_is_reported(machine):
    frameworks.importable(frameworks.torch(machine.driver()), "torch")
    command = ["sh", "-c", "CUDA_VISIBLE_DEVICES=3 python -c 'import torch; print(\"ran\")'"]
    assert_runs_with_a_warning(machine, "dash", command, "visible-devices-wrong", TORCH)


@pytest.mark.parametrize("variable", ["NVIDIA_VISIBLE_DEVICES=all", "HIP_VISIBLE_DEVICES=0"])
def test_a_variable_that_cuda_does_not_read_is_not_treated_as_a_mask(variable, machine):
    broken = commands.empty_mask(machine)
    assert_stops(machine, "dash", set_up(machine, broken, f"env {variable} python job.py"), broken.code)


def test_workers_are_checked_even_if_their_launcher_hides_the_gpus_from_itself(machine):
    launcher = "import os, torch; exit(os.system('CUDA_VISIBLE_DEVICES=0 python -c \"import torch\"') >> 8)"
    command = ["env", "CUDA_VISIBLE_DEVICES=", "python", "-c", launcher]
    assert_stops(_cpu_torch_with()(machine), "dash", command, "cpu-only-build", TORCH)


def test_a_module_whose_name_is_ambiguous_counts_by_its_distribution(machine):
    frameworks.package(_egl(machine), "onnxruntime", "onnxruntime_gpu", "1.22.0")
    assert_stops(machine, "dash", ["python", "-c", "import onnxruntime"], "driver-capabilities-missing")


def test_a_mask_that_selects_a_gpu_does_not_prevent_a_stop(machine):
    command = ["env", "CUDA_VISIBLE_DEVICES=0", "python", "-c", "import torch"]
    assert_stops(_cpu_torch_with()(machine), "dash", command, "cpu-only-build", TORCH)


def test_a_library_path_that_the_job_breaks_stops_its_framework(machine):
    frameworks.importable(frameworks.torch(machine.driver()), "torch").stub(first=False)
    command = ["env", f"LD_LIBRARY_PATH={machine.root}/cuda/lib64/stubs", "python", "-c", "import torch"]
    assert_stops(machine, "dash", command, "stub-libcuda", TORCH)


def test_a_library_path_that_changes_inside_the_process_does_not_reach_its_loader(machine):
    frameworks.importable(frameworks.torch(machine.driver()), "torch")
    script = "import os; os.environ['LD_LIBRARY_PATH'] = '/cv2/lib64'; import torch; print('ran')"
    done = machine.prestep("python", "-c", script, spec=TORCH)
    assert (done.stdout, done.stderr.count("\n")) == ("ran\n", 1)


def test_a_nodes_fault_at_the_import_has_the_nodes_status(machine):
    commands.too_new_for_the_gpu(machine)
    site = Path("gpuflow.toml")
    site.write_text('[sites.lab]\ngpus = ["T4"]')
    assert machine.prestep("python", "-c", "import torch", spec=TORCH, site="lab").returncode == 75


_numbers = itertools.count()


def _file(text):
    path = Path(f"step{next(_numbers)}")
    path.write_text(text)
    path.chmod(0o755)
    return f"./{path}"


WRAPPERS = [
    lambda command: ["env", *command],
    lambda command: ["timeout", "1h", *command],
    lambda command: ["nice", *command],
    lambda command: ["sh", "-c", shlex.join(command)],
    lambda command: [_file(f"#!/bin/sh\n{shlex.join(command)}")],
    lambda command: ["make", "-sf", _file(f"all:\n\t{shlex.join(command)}")],
    lambda command: ["python", _file(f"import subprocess; subprocess.check_call({command!r})")],
]
FIXES = [
    lambda fix, command: ["env", fix, *command],
    lambda fix, command: ["sh", "-c", f". {_file(f'export {fix}')} && {shlex.join(command)}"],
    lambda fix, command: ["make", "-sf", _file(f"export {fix}\nall:\n\t{shlex.join(command)}")],
]
FAULTS = [commands.off_the_path, commands.stub, commands.old_driver, commands.empty_mask, commands.cpu_torch]
_wrappers = st.lists(st.sampled_from(WRAPPERS), max_size=2)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    prepare=st.sampled_from(FAULTS),
    inner=_wrappers,
    fix=st.sampled_from([None, *FIXES]),
    outer=_wrappers,
    way=st.sampled_from(LOCAL_WAYS),
)
def test_the_outcome_depends_on_the_fix_and_not_on_the_wrappers(prepare, inner, fix, outer, way, tmp_path):
    os.chdir(tempfile.mkdtemp(dir=tmp_path))
    machine = Machine(Path(tempfile.mkdtemp(dir=tmp_path)))
    broken = prepare(machine)
    command = set_up(machine, broken, "python job.py")
    for wrap in (*inner, lambda command: fix(f"{broken.name}={broken.value}", command) if fix else command, *outer):
        command = wrap(command)
    if fix:
        assert_runs_with_a_warning(machine, way, command, broken.code, broken.spec)
    else:
        done = machine.run(*behind_the_check(machine, way, command, broken.spec))
        assert done.returncode != 0
        assert f"error[{broken.code}]" in done.stderr


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("prepare", "code", "status"),
    [
        (Machine.broken_node, "driver-library-mismatch", 75),
        (lambda machine: machine.set(NVIDIA_VISIBLE_DEVICES=FIRST_UUID, **IN_POD), "driver-not-injected", 78),
        (Machine.stub, "stub-libcuda", 78),
        (lambda machine: machine.driver().set(CUDA_VISIBLE_DEVICES=0), "too-few-gpus", 78),
        (lambda machine: machine.driver(T4, T4).health("prohibited").set(**IN_POD), "gpu-occupied", 75),
    ],
)
def test_a_fault_that_the_job_cannot_fix_stops_it_before_it_starts(prepare, code, status, way, machine):
    assert_stops(prepare(machine), way, ["sh", "-c", "echo ran"], code, spec=2, status=status)


@pytest.mark.parametrize("prepare", [commands.stub, commands.cpu_torch, commands.no_torch, commands.wrong_interface])
def test_pedantic_stops_on_every_error_up_front(prepare, machine):
    broken = prepare(machine)
    spec = GpuSpec(check="pedantic", framework=getattr(broken.spec, "framework", None))
    assert_stops(machine, "dash", ["echo", "ran"], broken.code, spec)


def test_in_warn_mode_the_import_is_reported_and_the_job_continues(machine):
    done = _cpu_torch_with()(machine).prestep(
        "python", "-c", "import torch; print('ran')", spec=TORCH.replace(check="warn")
    )
    assert done.stdout == "ran\n"
    assert re.search(r"gpuflow: warning on \S+ at `import torch`: cpu-only-build", done.stderr)


@pytest.mark.parametrize(
    ("way", "check_from"), [*((way, "inline") for way in LOCAL_WAYS), ("dash", "image"), ("bash", "image")]
)
def test_a_stop_at_the_import_is_the_last_output_and_the_termination_message(way, check_from, machine, cli):
    broken = commands.stub(machine.file("/dev/termination-log"))
    command = set_up(machine, broken, "python -c \"import sys; sys.stderr.write('starting '); import job\"")
    done = assert_stops(machine, way, command, broken.code, check_from=check_from)
    assert "Deferred until a GPU library is imported: stub-libcuda" in done.stderr
    assert (machine.root / "files/dev/termination-log").read_text() + "\n" == done.stderr.partition("starting ")[2]
    assert cli("explain", input=done.stderr).stdout.startswith("error[stub-libcuda]")


def test_a_jobs_own_error_is_its_last_line_and_is_not_blamed_on_a_warning(machine, cli):
    done = machine.driver().stub().file("/dev/termination-log").prestep("python", "-c", "raise KeyError('epochs')")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "KeyError: 'epochs'")
    assert (machine.root / "files/dev/termination-log").read_text() == ""


def test_a_job_that_fixes_its_torch_after_a_failed_import_leaves_no_termination_message(machine):
    broken = commands.cpu_torch(machine.file("/dev/termination-log"))
    script = "python -c 'import torch' || cp -r @VALUE/* ${PYTHONPATH##*:}; python job.py"
    done = machine.prestep(*set_up(machine, broken, shlex.join(["sh", "-c", script])), spec=TORCH)
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert (machine.root / "files/dev/termination-log").read_text() == ""


@pytest.mark.parametrize("way", QUICK_WAYS)
def test_a_check_inside_a_checked_job_does_not_inherit_its_count(way, machine):
    inner = ["env", "CUDA_VISIBLE_DEVICES=1", sys.executable, "-m", "gpuflow.check", "--check=pedantic", "--", "echo"]
    done = machine.run(*behind_the_check(machine.driver(T4, T4), way, [*inner, "ran"], spec=2))
    assert (done.stdout, done.stderr.count("gpuflow: ok")) == ("ran\n", 2)


def test_a_deferred_error_is_reported_along_with_one_that_stops_the_job(machine):
    done = frameworks.cpu_torch(machine.broken_node()).cli("--framework", "torch", "--", "sh", "-c", ":")
    assert (done.returncode, "warning[cpu-only-build]" in done.stderr) == (75, True)


def test_the_first_report_replays(machine):
    saved = check.Report.from_dict(json.loads(machine.driver().stub().cli("--json", "--", "true").stderr))
    assert (saved.ok, saved.provisional) == (True, ("stub-libcuda",))
    assert check.run(saved.expectation, facts=saved.facts) == saved


@pytest.mark.parametrize(
    ("prepare", "spec", "headline"),
    [
        (lambda machine: frameworks.torch(machine.driver()), TORCH, "ok .*; not checked: any Python but /.*"),
        (lambda machine: machine.driver(), 1, "ok .*; not checked: the job's GPU libraries"),
        (lambda machine: machine.driver().set(FAKE_SHM=64 << 20), 1, "ok .*; 1 warning; .*"),
        (lambda machine: frameworks.cpu_torch(machine.driver()), 1, "warning .*"),
        (lambda machine: machine.set(GPUFLOW_IGNORE="no-gpu-found"), 1, "warning .*"),
        (lambda machine: machine.driver().set(FAKE_INIT="hang", GPUFLOW_CHECK_TIMEOUT=0.5), 1, "warning .*"),
        (lambda machine: machine.file("/dev/dxg"), "amd", "warning .*not checked: the GPUs.*"),
    ],
)
def test_the_headline_is_never_a_bare_ok_if_something_was_not_checked(prepare, spec, headline, machine):
    assert re.fullmatch(f"gpuflow: {headline}", prepare(machine).prestep("true", spec=spec).stderr.splitlines()[0])


@pytest.mark.parametrize(
    ("on_path", "in_tool", "status"),
    [
        (frameworks.torch, None, 0),
        (frameworks.torch, frameworks.cpu_torch, 0),
        (frameworks.cpu_torch, frameworks.torch, 78),
        (None, frameworks.torch, 0),
        (None, None, 78),
    ],
)
def test_the_tool_checks_the_python_on_path_unless_only_its_own_has_the_framework(
    on_path, in_tool, status, machine, tmp_path
):
    venv = environment_with(tmp_path / "job", on_path)
    tool_venv = environment_with(tmp_path / "tool", in_tool, with_gpuflow=True)
    machine.driver().set(PATH=f"{venv}/bin:/usr/bin:/bin").unset("PYTHONPATH")
    Path("signal.py").write_text("raise SystemExit")
    tool = [tool_venv / "bin/python", "-I", "-m"]
    done = machine.run(*tool, "gpuflow", "check", "--framework", "torch", "--json")
    checked = tool_venv if in_tool and not on_path else venv
    assert (done.returncode, json.loads(done.stdout)["facts"]["host"]["python"]) == (status, f"{checked}/bin/python")
    as_module = machine.run(*tool, "gpuflow.check", "--json")
    assert json.loads(as_module.stdout)["facts"]["host"]["python"] == f"{tool_venv}/bin/python"


def test_if_the_python_on_path_gives_no_answer_no_other_is_checked_instead(machine):
    Path("python").symlink_to(shutil.which("false"))
    done = machine.driver().set(PATH=Path.cwd()).run(sys.executable, "-m", "gpuflow", "check", "--framework", "torch")
    assert (done.returncode, "no framework was checked" in done.stdout) == (0, True)
    assert done.stdout.startswith("gpuflow: warning")


def test_the_initial_check_uses_the_python_in_a_scripts_shebang(machine, tmp_path):
    venv = environment_with(tmp_path / "job", frameworks.torch)
    done = machine.driver().prestep(_file(f"#!{venv}/bin/python\nimport torch"), spec=TORCH)
    assert re.fullmatch(r"gpuflow: ok .*, torch 2.6.0\+cu124\n", done.stderr)


@pytest.mark.parametrize(
    ("inherited", "script", "status", "is_reported"),
    [
        ("cpu", "", 78, True),
        ("cpu", "unset JAX_PLATFORMS;", 0, True),
        ("", "JAX_PLATFORMS=cpu", 0, True),
        ("", "", 0, False),
    ],
)
def test_jax_platforms_stops_only_a_job_that_inherited_it(inherited, script, status, is_reported, machine):
    frameworks.importable(stack_scenarios.cuda_jax(machine), "jax").set(JAX_PLATFORMS=inherited)
    done = machine.prestep("sh", "-c", f"{script} python -c 'import jax'", spec=stack_scenarios.JAX)
    assert (done.returncode, "JAX_PLATFORMS=cpu keeps JAX off the GPU" in done.stderr) == (status, is_reported)


def test_a_plain_onnxruntime_is_stopped_only_as_the_tasks_framework(machine):
    frameworks.importable(stack_scenarios.onnxruntime(machine, "onnxruntime"), "onnxruntime")
    command = ["python", "-c", "import onnxruntime; print('ran')"]
    assert machine.prestep(*command).stdout == "ran\n"
    assert_stops(machine, "dash", command, "cpu-only-build", stack_scenarios.ONNX)
