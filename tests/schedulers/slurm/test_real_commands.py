"""`site detect`, `fit` and `lint` against a real Slurm cluster, verified by real submissions."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from gpuflow import render
from gpuflow.schedulers.slurm.sbatch import read_script
from tests.support.manual import PAGES, ROOT, assert_session, blocks
from tests.support.sbatch_headers import random_script

pytestmark = [pytest.mark.slurm, pytest.mark.filterwarnings("ignore::gpuflow.GpuflowWarning")]


def fit(cli, *arguments, options=None):
    text = options and f"#!/bin/sh\n#SBATCH {options}\nsleep 100\n"
    result = json.loads(cli("fit", "--json", *(arguments or ["-"]), input=text).stdout)
    return result["ok"], result["fits_now"], [finding["code"] for finding in result["findings"]]


def test_a_detected_site_selects_the_requested_gpu(slurm, cli):
    Path("gpuflow.toml").write_text(cli("site", "detect").stdout)
    assert json.loads(cli("site", "detect", "--json").stdout)["site"] == {
        "preset": "slurm",
        "gpus": ["A100", "T4"],
        "slurm": {"partition": "gpu", "gres_types": {"A100": "a100", "T4": "t4"}},
    }
    job = slurm.submit(render("slurm", "24GB+", ["true"]))
    assert (slurm.wait(job)["JobState"], "1 x NVIDIA A100" in slurm.log(job)) == ("COMPLETED", True)
    assert fit(cli, "T4", "--workers", "2") == (True, True, [])
    assert fit(cli, "T4:2") == (False, False, ["more-gpus-than-any-node"])


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ("--gres=gpu:a100:1 -N2 -t 1:00:00 -C ib|ib", "gang-does-not-fit"),
        ("--gres=gpu:a100:1 -N2 -t 1:00:00", None),
        ("--gpus=3 --prefer=ib", "gang-does-not-fit"),
        ("--gpus=5", "gang-does-not-fit"),
        ("--gres=gpu:1 --mem-per-cpu=3G -c4", "insufficient-cpu-or-memory"),
        ("--gres=gpu:1 --cpus-per-gpu=16", "insufficient-cpu-or-memory"),
        ("--gres=gpu:1 --prefer=ib", None),
        ("--gres=gpu:1 -N2 --prefer=ib", "gang-does-not-fit"),
        ("--gres=gpu:1 --prefer=nvlink", "selector-matches-no-node"),
        ("--gres=gpu:A100:1", "selector-matches-no-node"),
        ("--gres=gpu:1 -C nvlink", "selector-matches-no-node"),
        ("--gres=gpu:1 -p none", "selector-matches-no-node"),
        ("--gpus-per-node=3", "more-gpus-than-any-node"),
        ("--gres=gpu:1 --mem=9G", "insufficient-cpu-or-memory"),
        ("--gres=gpu:1 -c 99", "insufficient-cpu-or-memory"),
        ("--gres=gpu:1 -N3", "gang-does-not-fit"),
        ("--gres=gpu:a100:1 --gpus=1", "slurm-request-rejected"),
    ],
)
def test_fit_agrees_with_a_real_submission(options, code, slurm, cli):
    assert fit(cli, options=options) == (not code, not code, [code] if code else [])
    submitted = slurm.run("sbatch", *options.split(), "--wrap=true")
    assert (submitted.returncode == 0) == (code is None), submitted.stderr


def test_a_time_above_the_partition_limit_does_not_fit(slurm, cli):
    assert fit(cli, options="--gres=gpu:1 --time=1:00:01") == (False, False, ["slurm-request-rejected"])
    job = slurm.submit("#!/bin/sh\n#SBATCH --time=1:00:01\ntrue")
    assert slurm.wait(job, lambda fields: fields["Reason"] != "None")["Reason"] == "PartitionTimeLimit"


def test_with_its_nodes_drained_or_busy_a_job_has_to_wait(slurm, cli):
    slurm.admin("update", "NodeName=n[1-2]", "State=DRAIN", "Reason=test")
    assert fit(cli, options="--gres=gpu:t4:1") == (True, False, ["gpus-busy"])
    assert fit(cli, options="--gres=gpu:t4:2") == (False, False, ["more-gpus-than-any-node"])
    never = ("--gpus=5", "--gres=gpu:1 --mem-per-cpu=9G", "--gres=gpu:1 --time=5:00:00")
    assert [fit(cli, options=options)[0] for options in never] == [False] * 3
    job = slurm.submit("#!/bin/sh\n#SBATCH --gres=gpu:t4:1 -N2\nsleep 100")
    slurm.admin("update", "NodeName=n[1-2]", "State=RESUME")
    slurm.wait(job, lambda fields: fields["JobState"] == "RUNNING")
    assert fit(cli, options="--gres=gpu:t4:1") == (True, False, ["gpus-busy"])
    assert fit(cli, options="--gres=gpu:a100:1") == (True, True, [])


def test_with_its_partition_down_a_job_has_to_wait(slurm, cli):
    slurm.admin("update", "PartitionName=gpu", "State=DOWN")
    try:
        assert fit(cli, options="--gres=gpu:1") == (True, False, ["gpus-busy"])
    finally:
        slurm.admin("update", "PartitionName=gpu", "State=UP")


def test_a_script_whose_gpu_request_is_ignored_does_not_fit(slurm, cli):
    Path("a.sbatch").write_text("#!/bin/sh\nset -e\n#SBATCH --gres=gpu:1\n")
    assert fit(cli, "a.sbatch") == (False, False, ["gpu-request-dropped"])


def test_lint_agrees_with_sbatch_on_which_scripts_get_a_gpu(slurm, cli):
    outcomes = []
    for seed in range(150):
        text = random_script(random.Random(seed))
        (slurm.jobs / "seeded").write_bytes(text.encode())
        submitted = slurm.run("sbatch", "--parsable", "--begin=now+1hour", "seeded")  # a held job is not validated
        fields = slurm.job(submitted.stdout.strip()) if submitted.returncode == 0 else {}
        outcome = "refused" if not fields else "gpu" if "gres/gpu" in fields["ReqTRES"] else "no gpu"
        findings = json.loads(cli("lint", "--json", "-", input=text.encode()).stdout)["findings"]
        errors = [finding for finding in findings if finding["severity"] == "error"]
        reports_no_gpu = any("no GPU" in finding["message"] for finding in findings)
        assert (not errors and not reports_no_gpu) == (outcome == "gpu"), (text, submitted.stderr, findings)
        assert outcome == "refused" or read_script(text).asks_for_gpus == (outcome == "gpu"), text
        outcomes.append(outcome)
    assert min(map(outcomes.count, ("refused", "gpu", "no gpu"))) >= 20


def test_the_example_fits(slurm, cli):
    Path("train.sbatch").write_bytes(subprocess.check_output([sys.executable, ROOT / "examples/slurm_training.py"]))
    assert fit(cli, "train.sbatch") == (True, True, [])


def test_the_manuals_sessions(slurm):
    sessions = [text for page in PAGES for need, text in blocks(page) if need == "slurm"]
    assert sessions
    for text in sessions:
        assert_session(text)
