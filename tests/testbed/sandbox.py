"""Keeping real servers away from the machine: their own network, their own cgroups, and a sure end."""

import contextlib
import ctypes
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

_CLONE_NEWNET = 0x40000000
_CGROUP_ROOT = Path("/sys/fs/cgroup")
HERE = Path(__file__).parent


def wait_until(condition, what, seconds=60):
    deadline, pause = time.monotonic() + seconds, 0.01
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(pause)
        pause = min(2 * pause, 0.2)
    return result


def require_namespaces(*kinds):
    probe = ["unshare", *(f"--{kind}" for kind in kinds), "--fork", "true"]
    if os.geteuid() or not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip(f"needs root, with the right to make these namespaces: {', '.join(kinds)}")


def require_cgroup_v1():
    if not os.access(_CGROUP_ROOT / "devices/cgroup.procs", os.W_OK):
        pytest.skip("needs a writable cgroup v1 hierarchy, which this kernel does not mount")


@contextlib.contextmanager
def private_network(ip):
    """Move this thread, and all that it starts, into a network with no way out. `ip` is iproute2's program."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as outside:
        assert libc.unshare(_CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            subprocess.run([*ip, "link", "set", "lo", "up"], check=True)
            yield
        finally:
            libc.setns(outside.fileno(), _CLONE_NEWNET)


@contextlib.contextmanager
def scratch_directory():
    """With a short path, since it will hold Unix sockets."""
    with tempfile.TemporaryDirectory(prefix="gf-", dir="/tmp") as directory:
        yield Path(directory)


@contextlib.contextmanager
def daemon(log, *command, **options):
    """A process that dies with this block, or with this process if that is killed."""
    with log.open("w") as output:
        command = ["setpriv", "--pdeathsig", "KILL", *map(str, command)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        yield process
    except BaseException:
        print(f"--- the end of {log.name}\n{log.read_text(errors='replace')[-3000:]}")
        raise
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def confined(log, script, *arguments, **options):
    """A script as the first process of new namespaces, in children of this process's own cgroups.

    So this process's limits hold for all that it starts, and ending it ends them all, with their mounts.
    """
    with _child_cgroups() as groups:
        enter = 'for group in $GROUPS_TO_JOIN; do echo $$ > "$group/cgroup.procs"; done; exec "$@"'
        unshare = [
            "unshare",
            "--mount",
            "--pid",
            "--uts",
            "--ipc",
            "--cgroup",
            "--fork",
            "--kill-child",
            "--mount-proc",
        ]
        env = {**options.pop("env"), "GROUPS_TO_JOIN": " ".join(map(str, groups))}
        with daemon(
            log, "sh", "-ec", enter, "sh", *unshare, "bash", HERE / script, *arguments, env=env, **options
        ) as process:
            yield process


@contextlib.contextmanager
def _child_cgroups():
    groups = []
    try:
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, path = line.split(":", 2)
            group = (
                _CGROUP_ROOT
                / (controller.removeprefix("name=") or "unified")
                / path.lstrip("/")
                / f"gpuflow-{os.getpid()}"
            )
            group.mkdir()
            groups.append(group)
            for setting in ("cpuset.cpus", "cpuset.mems") if controller == "cpuset" else ():
                (group / setting).write_text((group.parent / setting).read_text())
        yield groups
    finally:
        for group in groups:
            wait_until(lambda group=group: _remove(group), f"{group} to empty", 30)


def _remove(group):
    for directory, _, _ in os.walk(group, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(directory)
    return not group.exists()
