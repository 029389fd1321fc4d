"""The import hook runs in the user's processes. Each test here covers a way in which it could break a healthy job."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from gpuflow.check import hook
from tests.check.scenarios import TORCH
from tests.support import frameworks
from tests.support.interpreters import environment_with
from tests.support.shells import QUICK_WAYS, behind_the_check
from tests.testbed import tools

IMPORTS = "import torch; print('ran')"


@pytest.fixture
def broken(machine):
    """A machine whose torch is a CPU build, so the hook stops a plain `import torch`."""
    return frameworks.importable(frameworks.cpu_torch(machine.driver()), "torch")


def python(machine, script, *before, way="dash"):
    Path("job.py").write_text(script)
    return machine.run(*behind_the_check(machine, way, [*before, "python", "job.py"], TORCH))


def shell(machine, script):
    return machine.prestep("sh", "-c", script, spec=TORCH)


def assert_only_warns(done, reason):
    assert (done.returncode, done.stdout) == (0, "ran\n"), done.stderr
    assert reason in done.stderr.partition("at `import torch`: cpu-only-build")[2]


def test_a_healthy_job_keeps_an_unset_pythonpath(machine, tmp_path):
    venv = environment_with(tmp_path / "venv", frameworks.torch)
    machine.driver().set(PATH=f"{venv}/bin:/usr/bin:/bin").unset("PYTHONPATH")
    assert shell(machine, "echo ${PYTHONPATH:-src}").stdout == "src\n"


@pytest.mark.parametrize("before", [None, "", "/a", ":/a"])
@pytest.mark.parametrize("change", ["$PYTHONPATH", "$PYTHONPATH:/x", "/x:$PYTHONPATH"])
def test_the_job_has_the_path_that_it_would_have_alone(change, before, machine):
    Path("scripts").mkdir()
    Path("scripts/job.py").write_text("import sys; print(sys.path)")
    machine.driver().unset("PYTHONPATH").env["PYTHONPATH"] = before
    script = f"PYTHONPATH={change} python scripts/job.py"
    assert shell(machine, script).stdout == machine.run("sh", "-c", script).stdout
    assert "/hook" in shell(machine, "echo $PYTHONPATH").stdout


def test_on_another_host_it_only_warns(broken):
    if broken.run("unshare", "--uts", "true").returncode:
        pytest.skip("needs the right to make a UTS namespace")
    done = python(broken, f"import socket; socket.sethostname('other')\n{IMPORTS}", "unshare", "--uts")
    assert_only_warns(done, "another host")


@pytest.mark.parametrize(("minutes", "status"), [(9, 78), (11, 0)])
def test_after_ten_minutes_it_only_warns(minutes, status, broken):
    done = python(broken, f"import time; now = time.time(); time.time = lambda: now + {minutes} * 60\n{IMPORTS}")
    assert done.returncode == status
    assert ("more than ten minutes ago" in done.stderr) == (status == 0)


@pytest.mark.parametrize("installer", ["pip wheel --no-index -w dist", "uv build --wheel --offline --no-cache"])
def test_in_a_package_build_it_only_warns(installer, broken):
    Path("pyproject.toml").write_text('[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]')
    Path("backend.py").write_text("def build_wheel(*_, **__):\n import torch\n open('imported', 'w')\n exit(3)")
    python_option = f"--python {sys.executable}" if "uv" in installer else ""
    shell(broken, f"{sys.executable} -m {installer} {python_option} --no-build-isolation .")
    assert Path("imported").exists()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_in_a_pools_worker_it_only_warns(method, broken):
    script = f"""
import multiprocessing
def work():
    import torch
    return "ran"
if __name__ == "__main__":
    with multiprocessing.get_context({method!r}).Pool(1) as pool:
        print(pool.apply_async(work).get(60))
"""
    assert_only_warns(python(broken.unset("TMPDIR"), script), "worker process")


@pytest.mark.parametrize("variable", ["GPUFLOW_CHECK=off", "GPUFLOW_CHECK=warn", "GPUFLOW_IGNORE=cpu-only-build"])
def test_a_variable_exempts_one_command(variable, broken):
    done = shell(broken, f'{variable} python -c "{IMPORTS}"; python -c "{IMPORTS}"')
    assert (done.returncode, done.stdout) == (78, "ran\n")


def test_the_children_of_a_process_that_passed_skip_the_check(machine):
    frameworks.importable(frameworks.torch(machine.driver()), "torch").set(FAKE_TIMES=0)
    done = python(machine, f"import subprocess, torch; subprocess.check_call(['python', '-c', {IMPORTS!r}])")
    assert (done.stdout, done.stderr.count("\n")) == ("ran\n", 1)
    assert len((machine.root / "inits").read_text()) == 2  # the initial check, and the parent's import


def test_the_framework_is_still_checked_after_another_library_passes(broken):
    frameworks.importable(broken.set(CUDA_VISIBLE_DEVICES=""), "xgboost")
    done = python(broken, f"import xgboost; print('first')\n{IMPORTS}", "env", "CUDA_VISIBLE_DEVICES=0")
    assert (done.returncode, done.stdout) == (78, "first\n")


@pytest.mark.parametrize("way", QUICK_WAYS)
def test_the_jobs_own_sitecustomize_runs_once_and_keeps_its_name(way, broken):
    (broken.site_packages / "sitecustomize.py").write_text("runs = globals().get('runs', 0) + 1")
    done = python(broken, f"import sitecustomize; print(sitecustomize.runs)\n{IMPORTS}", way=way)
    assert (done.returncode, done.stdout) == (78, "1\n")


def test_a_broken_or_missing_sitecustomize_behaves_as_it_does_without_the_hook(broken):
    script = "import sys; print('sitecustomize' in sys.modules)"
    assert python(broken, script).stdout == broken.run("python", "job.py").stdout
    (broken.site_packages / "sitecustomize.py").write_text("import absent")
    assert python(broken, script).stderr.endswith(broken.run("python", "job.py").stderr)


def test_with_two_hook_directories_there_is_one_finder_and_the_jobs_sitecustomize_runs(broken):
    (broken.site_packages / "sitecustomize.py").write_text("runs = 1")
    script = "import sitecustomize, sys\n"
    script += "print(sitecustomize.runs, str(sys.meta_path).count('gpuflow_finder'), '/hook' in str(sys.path))\n"
    Path("job.py").write_text(script + IMPORTS)
    done = shell(broken, f"PYTHONPATH={os.path.dirname(hook.__file__)}:$PYTHONPATH python job.py")
    assert (done.returncode, done.stdout) == (78, "1 1 False\n")


def test_a_nested_check_uses_the_hook_that_is_there(broken):
    inner = f"{sys.executable} -m gpuflow.check -- sh -c 'echo $PYTHONPATH; python -c \"import torch\"'"
    done = shell(broken, inner)
    assert (done.returncode, done.stdout.count("/hook")) == (78, 1)


def test_find_spec_does_not_count_as_an_import(broken):
    script = """
import importlib.util, pkgutil
spec = importlib.util.find_spec("torch")
print(spec.origin.endswith("torch/__init__.py"), spec.loader.is_package("torch"), flush=True)
"""
    done = python(broken, script + IMPORTS)
    assert (done.returncode, done.stdout) == (78, "True True\n")


def test_the_framework_is_left_as_it_would_be_alone(machine):
    frameworks.torch(machine.driver(), init="def f(): ...")
    script = "import torch; print(type(torch.__loader__), type(torch.__spec__.loader), torch.f.__name__, dir(torch))"
    assert python(machine, script).stdout == machine.run("python", "job.py").stdout


def test_the_frameworks_import_error_is_kept_if_the_check_finds_nothing(machine):
    done = python(frameworks.torch(machine.driver(), init="raise ImportError('numpy')"), IMPORTS)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "ImportError: numpy")


def test_an_import_that_fails_gets_its_cause(machine):
    frameworks.torch(machine.driver(), init="raise ImportError('libcudart.so.12')")
    shutil.rmtree(machine.site_packages / "nvidia/cuda_runtime")
    done = python(machine, IMPORTS)
    assert (done.returncode, "error[cuda-library-missing]" in done.stderr) == (78, True)


def test_another_hook_that_asks_every_finder(broken):
    script = """
import sys
class Tracer:
    def find_spec(self, name, path=None, target=None):
        others = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        return next(filter(None, others), None)
sys.meta_path.insert(0, Tracer())
"""
    done = python(broken, script + IMPORTS)
    assert (done.returncode, done.stderr.count("check failed")) == (78, 1)


def test_a_framework_found_only_by_a_custom_finder_is_checked(broken):
    Path("source").mkdir()
    shutil.move(broken.site_packages / "torch", "source")
    script = """
import importlib.machinery, sys
class Editable:
    def find_spec(self, name, path=None, target=None):
        return importlib.machinery.PathFinder.find_spec(name, ["source"])
sys.meta_path.append(Editable())
"""
    assert python(broken, script + IMPORTS).returncode == 78


@pytest.mark.parametrize(
    "breakage",
    [
        "sys.executable = ''",
        "sys.executable = None",
        "sys.executable = '/bin/sleep'",
        "sys.executable = '/absent/python'",
        "sys.executable = os.path.abspath('python3')",
        "os.environ['GPUFLOW_START'] = '{'",
        "os.environ.clear()",
        "sys.modules['subprocess'] = None",
    ],
)
def test_the_job_continues_after_an_error_in_the_hook(breakage, broken):
    Path("python3").write_text("#!/bin/sh\necho rubbish >&$5")
    Path("python3").chmod(0o755)
    done = python(broken, f"import os, sys; {breakage}\n{IMPORTS}")
    assert (done.returncode, done.stdout) == (0, "ran\n"), done.stderr


def test_an_import_that_could_not_be_checked_is_reported(broken):
    done = python(broken, f"import sys; sys.executable = ''\n{IMPORTS}")
    assert re.search(r"(?s)gpuflow: warning, at `import torch`.*got no answer", done.stderr)


@pytest.mark.slow
def test_a_python_that_never_answers_times_out(broken):
    Path("python3").write_text("#!/bin/sh\nexec sleep 100")
    Path("python3").chmod(0o755)
    script = f"import os, sys; sys.executable = os.path.abspath('python3')\n{IMPORTS}"
    assert python(broken, script, "env", "GPUFLOW_CHECK_TIMEOUT=0.1").stdout == "ran\n"


@pytest.mark.parametrize(
    "change",
    [
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
        "os.close(0); os.close(1); sys.stdout = None",
        "open('random.py', 'w').write('raise SystemExit'); open('ctypes.py', 'w').write('raise SystemExit')",
        "sys.path.append(__import__('pathlib').Path('src'))",
        "os.chdir('/')",
    ],
)
def test_the_verdict_arrives_whatever_the_job_has_done_to_its_process(change, broken):
    done = python(broken, f"import os, signal, sys; {change}\n{IMPORTS}")
    assert (done.returncode, "error[cpu-only-build]" in done.stderr) == (78, True), done.stderr


def test_an_import_in_a_thread_stops_the_process(broken):
    script = (
        "import threading; thread = threading.Thread(target=__import__, args=['torch']); thread.start(); thread.join()"
    )
    assert python(broken, script).returncode == 78


def test_a_python_that_imports_no_gpu_library_loads_one_more_module(broken):
    script = "import sys; print(*sys.modules)"
    loaded = set(python(broken, script).stdout.split())
    assert loaded - set(broken.run("python", "job.py").stdout.split()) == {"_gpuflow_finder"}


@pytest.mark.conda
@pytest.mark.parametrize("version", ["2.7", "3.6"])
def test_an_old_python_of_the_job_runs_as_it_did(version, broken):
    old = tools.conda_environment(f"python{version}", f"python={version}") / "bin/python"
    (broken.site_packages / "sitecustomize.py").write_text("runs = 1")
    done = shell(broken, f"{old} -c 'import sitecustomize, torch; print(sitecustomize.runs)'")
    assert (done.returncode, done.stdout, done.stderr.count("Error")) == (0, "1\n", 0)


def hook_directory(machine):
    return Path(shell(machine, "echo $PYTHONPATH").stdout.split(":")[0])


def test_the_inline_hook_is_written_once_where_only_this_user_can_write(broken):
    directory = hook_directory(broken)
    (directory / "sitecustomize.py").unlink()  # as a temp-file cleaner would
    assert hook_directory(broken) == directory
    assert [path.name for path in (broken.root / "tmp").iterdir()] == [directory.parent.name]
    assert not any(path.stat().st_mode & 0o022 for path in (broken.root / "tmp").rglob("*"))
    assert python(broken, IMPORTS).returncode == 78


@pytest.mark.parametrize("squat", ["writable", "link", "another user's", "in an open parent"])
def test_a_directory_that_others_could_have_filled_is_not_used(squat, broken, tmp_path):
    if squat == "another user's" and os.geteuid():
        pytest.skip("needs root, to give a directory away")
    copy = hook_directory(broken).parent
    if squat == "link":
        copy.symlink_to(copy.rename(tmp_path / "theirs"))
    elif squat == "another user's":
        os.chown(copy, 54321, 54321)
    else:
        (copy if squat == "writable" else copy.parent).chmod(0o777)
    assert hook_directory(broken).parent.parent == Path("/tmp")


def test_without_any_directory_the_first_report_says_so(broken):
    if broken.run("unshare", "--mount", "true").returncode:
        pytest.skip("needs a mount namespace")
    read_only = """
        for copy in /tmp/gpuflow-$(id -u)-*/; do [ ! -d $copy ] || mount -t tmpfs -o ro,mode=755 none $copy; done
        for dir in /tmp /var/tmp /dev/shm; do mount --rbind $dir $dir; mount -o remount,bind,ro $dir; done
        exec "$@"
    """
    command = behind_the_check(broken, "dash", ["python", "-c", IMPORTS], TORCH)
    done = broken.unset("TMPDIR").run("unshare", "--mount", "sh", "-ec", read_only, "sh", *command)
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert "warning[cpu-only-build]" in done.stderr
    assert "imports are not checked, because it needs a directory" in done.stderr


@pytest.mark.parametrize("command", ["python -I", "PYTHONPATH=src python"])
def test_if_the_job_bypasses_the_hook_the_first_report_still_has_the_fault(command, machine, tmp_path):
    venv = environment_with(tmp_path / "venv", frameworks.cpu_torch)
    done = shell(machine.driver().set(PATH=f"{venv}/bin:/usr/bin:/bin"), f'{command} -c "{IMPORTS}"')
    assert done.stdout == "ran\n"
    assert re.search(r"(?s)warning\[cpu-only-build\].*Deferred until a GPU library is imported", done.stderr)


def test_awkward_text_in_the_jobs_variables_stays_text(broken):
    text = "/a b/'$(touch x)`touch x`\"\\\n\udcff"
    broken.set(PYTHONPATH=f"{broken.site_packages}:{text}", ROCR_VISIBLE_DEVICES=text)
    done = python(broken, "import json, os; print(json.dumps(os.environ['PYTHONPATH']), flush=True); import torch")
    assert (done.returncode, json.loads(done.stdout).endswith(f":{text}"), os.path.exists("x")) == (78, True, False)


def test_output_printed_while_python_starts_is_not_run_as_a_command(broken):
    (broken.site_packages / "sitecustomize.py").write_text("print('touch x', flush=True)")
    assert (python(broken, IMPORTS).returncode, os.path.exists("x")) == (78, False)
