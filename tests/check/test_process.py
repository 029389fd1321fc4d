"""The check as a process: signals, exit statuses and standard streams."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import frameworks
from tests.support.processes import eventually, is_running
from tests.support.shells import LOCAL_WAYS, WAYS, behind_the_check

AS_PID_1 = ["unshare", "--pid", "--fork", "--kill-child"]
# Prints each signal that it gets, and ends on SIGTERM.
LISTENER = """
import os, signal
wanted = [signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGRTMIN + 1, signal.SIGTERM]
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
number = 0
while number != signal.SIGTERM:
    os.write(1, b"%d\\n" % number)
    number = signal.sigwait(wanted)
os._exit(42)
"""
LISTEN = ["env", sys.executable, "-c", LISTENER]


@pytest.fixture
def start(machine):
    started = []

    def popen(command, **options):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        # A test run in the background of a shell would pass on an ignored SIGINT.
        reset = ["env", "--default-signal"]
        started.append(subprocess.Popen([*reset, *command], env=machine.environment(), text=True, **streams))
        return started[-1]

    yield popen
    for process in started:
        process.kill()
        process.wait()


def descendants(pid):
    found = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += [
                process for child in map(int, path.read_text().split()) for process in (child, *descendants(child))
            ]
    return found


def hanging_probe(process):
    """Wait until the process's last descendant has loaded the driver, and return all the descendants."""

    def with_driver():
        with contextlib.suppress(OSError, IndexError):
            found = descendants(process.pid)
            return "libcuda" in Path(f"/proc/{found[-1]}/maps").read_text() and found

    return eventually(with_driver)


def require_pid_namespaces():
    if subprocess.run([*AS_PID_1, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make a PID namespace")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_during_the_check_ends_it_and_its_probe(number, way, machine, start):
    process = start(behind_the_check(machine.driver().set(FAKE_INIT="hang"), way, ["echo", "ran"]))
    children = hanging_probe(process)
    process.send_signal(number)
    assert process.communicate(timeout=10) == ("", "")
    assert (process.returncode in (-number, 128 + number), any(map(is_running, children))) == (True, False)


@pytest.mark.parametrize(("way", "check_from"), [*((way, "inline") for way in LOCAL_WAYS), ("dash", "image")])
def test_a_signal_also_ends_the_check_as_pid_1(way, check_from, machine, start):
    require_pid_namespaces()
    machine.driver().set(FAKE_INIT="hang")
    process = start([*AS_PID_1, *behind_the_check(machine, way, ["echo", "ran"], check_from=check_from)])
    os.kill(hanging_probe(process)[0], signal.SIGTERM)
    assert (process.communicate(timeout=10), process.returncode) == (("", ""), 143)


def test_killing_the_check_also_kills_its_probe(machine, start):
    process = start(behind_the_check(machine.driver().set(FAKE_INIT="hang"), "gpuflow check", ["true"]))
    (probe,) = hanging_probe(process)
    process.kill()
    assert eventually(lambda: not is_running(probe))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("as_pid_1", [False, True])
def test_a_command_with_the_hook_keeps_the_process_id_and_gets_each_signal_once(as_pid_1, way, machine, start):
    if as_pid_1:
        require_pid_namespaces()
    prefix = AS_PID_1 if as_pid_1 else []
    process = start([*prefix, "setsid", *behind_the_check(machine.driver().stub(), way, LISTEN)])
    assert process.stdout.readline() == "0\n"
    assert len(descendants(process.pid)) == (1 if as_pid_1 else 0)
    command = descendants(process.pid)[0] if as_pid_1 else process.pid
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGRTMIN + 1):
        os.killpg(command, number)
        assert process.stdout.readline() == f"{number:d}\n"
    os.killpg(command, signal.SIGTERM)
    assert (process.communicate(timeout=10)[0], process.returncode) == ("", 42)


def test_a_command_with_the_hook_can_be_suspended(machine, start):
    process = start(behind_the_check(machine.driver().stub(), "dash", LISTEN))
    process.stdout.readline()
    process.send_signal(signal.SIGSTOP)
    assert eventually(lambda: "State:\tT" in Path(f"/proc/{process.pid}/status").read_text())
    assert LISTENER in Path(f"/proc/{process.pid}/cmdline").read_text()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("has_hook", [False, True])
def test_the_command_starts_as_it_would_alone_except_for_gpuflows_variables(has_hook, way, machine):
    machine.driver().stub(first=has_hook)
    reader, writer = os.pipe()
    ignored = "^_=|^SHLVL=|^PWD=|^GPUFLOW_" + ("|^PYTHONPATH=" if has_hook else "")
    script = f"cat; env | grep -Ev '{ignored}' | sort; grep '^Sig[IB]' /proc/self/status; ls /proc/self/fd"
    command = ["sh", "-c", script]
    checked = behind_the_check(machine, way, command)
    alone, done = (machine.run("nohup", *argv, input="data\n", pass_fds=[reader]) for argv in (command, checked))
    os.close(reader)
    os.close(writer)
    assert (done.stdout, "stub-libcuda" in done.stderr) == (alone.stdout, has_hook)


@pytest.fixture(params=["full", "closed", "broken pipe"])
def bad_stderr(request):
    """A prefix for a command line, and options for running it."""
    reader, writer = os.pipe()
    os.close(reader)
    redirection = {"full": "2>/dev/full", "closed": "2>&-", "broken pipe": ""}[request.param]
    yield ["sh", "-c", f'exec "$@" {redirection}', "sh"], {"stderr": writer}
    os.close(writer)


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_an_unusable_stderr_changes_no_outcome(way, bad_stderr, machine):
    prefix, options = bad_stderr

    def outcome(*command, **wrap_options):
        done = machine.set(SHELLOPTS="errexit").run(
            *prefix, *behind_the_check(machine, way, command, **wrap_options), **options
        )
        return done.returncode, done.stdout

    machine.driver()
    assert outcome("echo", "ran") == outcome("echo", "ran", check_from="configmap") == (0, "ran\n")
    frameworks.importable(machine.stub(), "cupy")
    assert outcome("python", "-c", "import cupy; print('ran')") == (78, "")
    assert outcome("sh", "-c", "echo ran; exit 9") == (9, "ran\n")


@pytest.mark.slow
def test_a_pipe_that_nobody_reads_does_not_hold_the_command_up(machine):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, bytes(4096))
    os.set_blocking(writer, True)
    assert machine.driver().cli("--", "echo", "ran", stderr=writer).stdout == "ran\n"
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("check_from", ["inline", "configmap", "image"])
@pytest.mark.parametrize("fault", [{}, {"PYTHONHOME": "/nonexistent"}, {"CUDA_VISIBLE_DEVICES": ""}], ids=str)
def test_shell_options_stop_nothing_and_reach_the_command(fault, check_from, machine):
    machine.driver().set(SHELLOPTS="allexport:errexit:noclobber:noglob:nounset:pipefail", **fault)
    done = machine.run(*behind_the_check(machine, "bash", ["env", "printenv", "SHELLOPTS"], check_from=check_from))
    assert (done.returncode, {"errexit", "nounset"} <= set(done.stdout.strip().split(":"))) == (0, True), done.stderr


def test_a_report_that_cannot_be_saved_is_an_error_without_a_traceback(machine):
    with open("/dev/full", "w") as full:
        done = machine.driver().cli("--json", stdout=full)
    assert (done.returncode, done.stderr) == (2, "error: cannot write the report: No space left on device.\n")
