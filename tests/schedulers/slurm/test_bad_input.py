"""A machine on which Slurm's commands are missing or do not answer."""

import os
from pathlib import Path

import pytest

COMMANDS = [["site", "detect", "--slurm"], ["fit", "1", "--site", "slurm"], ["explain", "--slurm-job", "1"]]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize(
    ("behaviour", "message"),
    [
        (None, "is not on PATH"),
        ("/bin/sleep 600", "did not finish in 0.5 s"),  # a site's wrapper, whose child holds the pipes
        ("echo 'slurm_load_partitions: Unable to contact slurm controller' >&2; exit 1", "does not answer"),
    ],
    ids=["missing", "hangs", "refused"],
)
def test_an_unusable_slurm_command_gives_one_error(command, behaviour, message, cli, monkeypatch):
    for name in ("sinfo", "sbatch", "scontrol", "sacct") if behaviour else ():
        Path(name).write_text(f"#!/bin/sh\n{behaviour}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", os.getcwd())
    done = cli(*command, "--timeout", "0.5")
    assert (done.exit_code, done.stderr.count("error:"), message in " ".join(done.stderr.split())) == (1, 1, True)


@pytest.mark.parametrize("job", ["train", "1;2", "--all", "", "0"])
def test_a_job_id_must_be_a_number(job, cli):
    done = cli("explain", f"--slurm-job={job}")
    assert (done.exit_code, "is not a valid job id" in done.stderr) == (2, True)


def test_a_slurm_log_is_explained_in_slurm_terms(cli):
    output = cli("explain", input="sbatch: error: Requested node configuration is not available\n").stdout
    assert ("sinfo" in output, "kubectl" in output, " pod" in output) == (True, False, False)
