"""Runs `python -m tests.gpu` on a fake GPU, and replays the fixtures that it has saved on real GPUs."""

import json
import re
import subprocess
import sys

import pytest

from gpuflow import check
from tests.gpu.card import RECORDED, ROOT
from tests.support.machine import FIRST_UUID

NVIDIA_SMI = f"""#!/bin/sh
case $1 in
  *name*) echo 'Tesla T4, 7.5, {FIRST_UUID}, 550.54.15';;
  *) echo '{FIRST_UUID}, 16000, Default, 0';;
esac
"""
# A fake torch that computes nothing. It is enough for the tests that put no load on the GPU.
TORCH = """
class ones:
    def __init__(self, shape, device):
        if shape[0] > 1 << 18:
            raise RuntimeError("CUDA out of memory. Tried to allocate 1024.00 GiB")
    def sum(self): return 4
"""


def assert_replays_as_recorded(path):
    reports = [report for group in json.loads(path.read_text())["reports"].values() for report in group]
    assert reports
    for saved in map(check.Report.from_dict, reports):
        again = check.run(saved.expectation, facts=saved.facts)
        assert [error.code for error in again.errors] == [error.code for error in saved.errors], path


@pytest.mark.slow
def test_the_command_needs_nothing_installed_and_its_fixtures_replay(machine):
    bare = machine.root / "bare"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], check=True)
    (bare / "bin/nvidia-smi").write_text(NVIDIA_SMI)
    (bare / "bin/nvidia-smi").chmod(0o755)
    python = bare / "bin/python"
    machine.driver().health("").set(PATH=f"{bare}/bin:/usr/bin:/bin")

    done = machine.run(python, "-m", "tests.gpu", machine.root / "saved", cwd=ROOT)
    assert (done.returncode, len(re.findall(r"(?m)\bok$", done.stderr))) == (0, 5), done.stderr
    saved = machine.root / "saved/tesla-t4-550.54.15.json"
    assert not re.search(rf"{FIRST_UUID[:12]}|{bare}", saved.read_text())
    for path in (saved, *RECORDED.glob("*.json")):
        assert_replays_as_recorded(path)

    (machine.site_packages / "torch").mkdir()
    (machine.site_packages / "torch/__init__.py").write_text(TORCH)
    names = [word for name in ("hook", "runs_out") for word in ("-k", f"*Torch*{name}*")]
    done = machine.run(python, "-m", "unittest", "tests.gpu.test_frameworks", *names, cwd=ROOT)
    assert re.search(r"Ran 4 tests.*\s+OK\n$", done.stderr), done.stderr
