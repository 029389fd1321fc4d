"""Batch scripts on a real cluster, as an ordinary user, and `explain` on the resulting jobs."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gpuflow import GpuSpec, Site, render
from tests.support.arguments import AWKWARD, ECHO
from tests.support.frameworks import IMPORTS_CPU_TORCH
from tests.testbed import tools
from tests.testbed.sandbox import wait_until
from tests.testbed.slurm import inside

pytestmark = [pytest.mark.slurm, pytest.mark.filterwarnings("ignore::gpuflow.GpuflowWarning")]

TYPES = {"gres_types": {"T4": "t4", "A100-80GB": "a100"}}
SITE = Site("slurm", slurm={**TYPES, "partition": "gpu", "time": "10:00", "container_runtime": "apptainer"})
WHERE = ["sh", "-c", "echo ran on $SLURMD_NODENAME"]
ARGUMENTS = [*AWKWARD, "a\r\nb", "\n#SBATCH --gres=gpu:0\n", "~", "\u2018a\u2019", "CHECK", "\nCHECK\n", "!!", "\x01a"]
NODE_FAULT = 999
ALL_REDUCE = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
print(f"sum {total.item()} of {dist.get_world_size()}\\n", end="", flush=True)
dist.destroy_process_group()
"""


def script(spec, command, **options):
    return render("slurm", spec, command, site=SITE, **options)


def outcome(slurm, job):
    fields = slurm.wait(job)
    print(slurm.log(job))  # shown if the test fails
    return fields["JobState"], fields["ExitCode"], int(fields["Restarts"])


def explained(cli, job):
    result = json.loads(cli("explain", "--slurm-job", job, "--json").stdout)
    return [finding["code"] for finding in result["findings"]], result


@pytest.mark.parametrize(
    ("spec", "gpus"),
    [
        ("T4", "1 x Tesla T4"),
        ("A100", "1 x NVIDIA A100"),
        ("L4,A100", "1 x NVIDIA A100"),
        ("24GB+", "1 x NVIDIA A100"),
        (GpuSpec("T4,A100", prefer="A100"), "1 x NVIDIA A100"),
        (2, "1 x Tesla T4 (7.5), 1 x NVIDIA A100"),
    ],
)
def test_a_job_lands_on_the_gpu_that_it_asked_for(spec, gpus, slurm):
    job = slurm.submit(script(spec, WHERE))
    assert outcome(slurm, job) == ("COMPLETED", "0:0", 0)
    assert re.fullmatch(rf"gpuflow: ok on (n\d) \(rank 0\): {re.escape(gpus)}.*\nran on \1\n", slurm.log(job))


def test_two_nodes_each_run_the_check_and_the_command(slurm, cli):
    text = script("T4", ["sh", "-c", "echo $SLURMD_NODENAME $SLURM_CPUS_PER_TASK"], workers=2, cpu="2", memory="1Gi")
    job = slurm.submit(text, "--export=NONE")
    assert outcome(slurm, job) == ("COMPLETED", "0:0", 0)
    lines = sorted(line[:17] for line in slurm.log(job).splitlines())
    assert lines == ["gpuflow: ok on n1", "gpuflow: ok on n2", "n1 2", "n2 2"]
    assert "cpu=4,mem=2G" in slurm.job(job)["AllocTRES"]
    assert cli("explain", "--slurm-job", job).stdout == "The job is healthy: it has completed.\n"


@pytest.mark.parametrize("check", ["strict", "off"])
@pytest.mark.parametrize("colon", [[], [":"]], ids=["plain", "colon"])
def test_arguments_and_variables_arrive_exactly(check, colon, slurm):
    arguments = [argument for argument in ARGUMENTS if argument != ":"] + colon
    env = {f"V{number}": value for number, value in enumerate(arguments)}
    (slurm.jobs / "job.sbatch").write_text(script(GpuSpec(check=check, env=env), [*ECHO, *arguments]))
    job = slurm.submit(None, "job.sbatch", "from the call")
    assert outcome(slurm, job) == ("COMPLETED", "0:0", 0)
    echoed = json.loads(slurm.log(job).splitlines()[-1])
    assert (echoed["arguments"], echoed["env"]) == ([*arguments, "from the call"], env)
    assert slurm.job(job)["TresPerNode"] == "gres/gpu:1"


@pytest.mark.parametrize(
    ("start", "workers", "lines"),
    [
        (["srun"], 2, ["ran on n1", "ran on n2"]),
        (["srun", "--label", "-N", "1", "-n", "1", "--nodelist", "n2"], 2, ["0: ran on n2"]),
        (["bash", "-c", 'srun "$@"', "bash"], 2, ["ran on n1", "ran on n2"]),
        (["sh", "launch.sh"], 1, ["ran on n1"]),
        (["sh", "launch.sh"], 2, ["ran on n1", "ran on n2"]),
    ],
    ids=["plain", "options", "in a shell", "in a script", "in a script that is only on the cluster"],
)
def test_a_command_that_starts_srun_itself_runs_once(start, workers, lines, slurm):
    (slurm.jobs / "launch.sh").write_text('srun "$@"')
    job = slurm.submit(script("T4", [*start, *WHERE], workers=workers))
    assert outcome(slurm, job) == ("COMPLETED", "0:0", 0)
    assert sorted(line for line in slurm.log(job).splitlines() if "ran on" in line) == lines
    assert slurm.log(job).count("gpuflow: ok") == workers


def test_a_script_that_render_can_read_runs_once_on_several_nodes(slurm):
    for directory in (Path(), slurm.jobs):
        (directory / "launch.sh").write_text('set -e\nsrun "$@"')
    job = slurm.submit(script("T4", ["sh", "launch.sh", *WHERE], workers=2))
    assert outcome(slurm, job) == ("COMPLETED", "0:0", 0)
    assert sorted(line for line in slurm.log(job).splitlines() if "ran on" in line) == ["ran on n1", "ran on n2"]


def test_a_tasks_fault_stops_the_job_once(slurm, cli):
    job = slurm.submit(script(GpuSpec(torch="2.6.0", check="pedantic"), ["python3", "-c", "print('ran')"], workers=2))
    assert outcome(slurm, job) == ("FAILED", "78:0", 0)
    assert (slurm.log(job).count("error[framework-missing]"), "ran\n" in slurm.log(job)) == (2, False)
    codes, result = explained(cli, job)
    assert (codes, result["reasons"]) == (
        ["framework-missing"],
        [f"Job {job} is FAILED, reason NonZeroExitCode, exit code 78:0, on n[1-2]."],
    )


def test_a_nodes_fault_moves_the_job_to_the_other_node(slurm, cli):
    slurm.set_driver("n1", NODE_FAULT)
    job = slurm.submit(script(1, ["sh", "-c", "echo ran on $SLURMD_NODENAME; exit 3"]), "--prefer=ib")
    assert outcome(slurm, job) == ("FAILED", "3:0", 1)
    assert re.search(r"(?s)check failed on n1.*without n1\n.*gpuflow: ok on n2.*\nran on n2\n", slurm.log(job))
    assert explained(cli, job)[0] == []  # the first node's fault is not why it failed


def test_in_an_array_only_the_tasks_on_the_bad_node_move(slurm):
    slurm.set_driver("n2", NODE_FAULT)
    array = slurm.submit(script(2, ["sh", "-c", "sleep 2; echo ran on $SLURMD_NODENAME"]), "--array=1-2")
    tasks = [f"{array}_{number}" for number in (1, 2)]
    assert [outcome(slurm, task) for task in tasks] == [("COMPLETED", "0:0", 0), ("COMPLETED", "0:0", 1)]
    assert [re.findall(r"ran on (\w+)", slurm.log(task)) for task in tasks] == [["n1"], ["n1"]]


def test_with_every_node_bad_the_job_waits_and_explain_says_why(slurm, cli):
    for node in ("n1", "n2"):
        slurm.set_driver(node, NODE_FAULT)
    job = slurm.submit(script(1, WHERE))
    fields = slurm.wait(job, lambda fields: fields["Reason"] == "BadConstraints")
    assert (fields["ExcNodeList"].count("n"), fields["Restarts"]) in ((1, "2"), (2, "2"))
    codes, result = explained(cli, job)
    assert (codes[0], "ExcNodeList=" in result["findings"][-1]["fix"]) == ("driver-error", True)


def test_the_requeues_are_bounded(slurm):
    slurm.set_driver("n1", NODE_FAULT)
    job = slurm.submit(script(1, WHERE), "--nodelist=n1", env={"SLURM_RESTART_COUNT": "3"})
    assert (*outcome(slurm, job), "requeuing" in slurm.log(job)) == ("FAILED", "75:0", 0, False)


@pytest.mark.parametrize(("repair", "status"), [("unset CUDA_VISIBLE_DEVICES", 0), (":", 78)])
def test_a_bad_mask_stops_the_import_of_a_gpu_library_unless_the_job_repairs_it(repair, status, slurm):
    (slurm.jobs / "cupy.py").touch()
    spec = GpuSpec(env={"CUDA_VISIBLE_DEVICES": ""})
    job = slurm.submit(script(spec, ["sh", "-c", f"{repair}; python3 -c 'import cupy'"]))
    assert outcome(slurm, job)[1:] == (f"{status}:0", 0)
    assert slurm.log(job).count("Deferred until a GPU library is imported") == 1
    assert ("error[visible-devices-wrong]" in slurm.log(job)) == bool(status)


@pytest.mark.parametrize(
    ("start", "workers", "in_container"), [([], 2, False), (["srun", "--label"], 1, False), ([], 1, True)], ids=str
)
def test_the_import_hook_runs_in_the_commands_step(start, workers, in_container, slurm, cli):
    # A bare root file system lacks the script with which an image of Apptainer's sets the library path.
    image = {"image": str(inside(tools.debian_13())), "env": {"LD_LIBRARY_PATH": "/mine"}}
    spec = GpuSpec(framework="torch", **(image if in_container else {}))
    path = {"PATH": f"/usr/bin:/usr/sbin:{inside(tools.apptainer()).parent}"}
    job = slurm.submit(script(spec, [*start, "sh", "-c", IMPORTS_CPU_TORCH], workers=workers), env=path)
    assert (outcome(slurm, job)[0], "ran\n" in slurm.log(job)) == ("FAILED", False)
    assert explained(cli, job)[0] == ["cpu-only-build"]


def test_a_hooked_command_gets_its_arguments_even_if_srun_limits_exported_variables(slurm):
    for start in ([], ["srun", "--export=PATH"]):
        job = slurm.submit(script(GpuSpec(framework="torch"), [*start, *ECHO, *ARGUMENTS[:3]]))
        assert outcome(slurm, job) == ("COMPLETED", "0:0", 0)
        assert json.loads(slurm.log(job).splitlines()[-1])["arguments"] == ARGUMENTS[:3]


def test_an_edited_script_still_runs_and_moves(slurm):
    slurm.set_driver("n1", NODE_FAULT)
    text = script(1, WHERE, cpu="2").replace("\nset -- ", "\nset -euo pipefail\nset -- ")
    text = text.replace("--cpus-per-task=2", "--cpus-per-gpu=2").replace("srun --export", "srun -o %t.log --export")
    assert outcome(slurm, slurm.submit(text, "--prefer=ib")) == ("COMPLETED", "0:0", 1)


def test_plain_torchrun_all_reduces_over_both_nodes(slurm):
    version = f"3.{sys.version_info[1]}"
    python = inside(tools.conda_environment(f"python{version}", f"python={version}")) / "bin/python"
    (slurm.jobs / "train.py").write_text(ALL_REDUCE)
    spec = GpuSpec(env={"PYTHONPATH": str(inside(tools.torch_cpu()))}, check="warn")
    job = slurm.submit(script(spec, [str(python), "-m", "torch.distributed.run", "train.py"], workers=2))
    assert (outcome(slurm, job), slurm.log(job).count("sum 3 of 2")) == (("COMPLETED", "0:0", 0), 2)


@pytest.mark.parametrize("flag", ["--nv", ""])
def test_apptainer_brings_the_driver_into_an_image_that_has_none(flag, slurm):
    spec = GpuSpec("A100", image=str(inside(tools.debian_13())), env={"V": "$(id) `id`", "LD_LIBRARY_PATH": "/mine"})
    path = {"PATH": f"/usr/bin:/usr/sbin:{inside(tools.apptainer()).parent}"}
    job = slurm.submit(script(spec, [*ECHO, "$HOME"]).replace(" --nv", f" {flag}"), env=path)
    assert outcome(slurm, job)[1] == ("0:0" if flag else "78:0")
    if flag:
        assert json.loads(slurm.log(job).splitlines()[-1]) == {"arguments": ["$HOME"], "env": {"V": "$(id) `id`"}}
    assert ("1 x NVIDIA A100" if flag else "`--nv`") in slurm.log(job)


@pytest.mark.parametrize("runtime", [None, "apptainer", "pyxis"])
@pytest.mark.parametrize("check", ["strict", "off"])
def test_it_passes_shellcheck_and_lint(runtime, check, cli):
    site = Site("slurm", slurm={**TYPES, "container_runtime": runtime})
    spec = GpuSpec("T4", image=runtime and "registry.example/app:1", env={"A": "$b `c`"}, check=check)
    awkward = ["echo", *(argument for argument in ARGUMENTS if argument != ":")]
    for command in (["torchrun", "train.py"], awkward, ["a", ":", "b"], ["srun", "--label", "a"]):
        text = render("slurm", spec, command, site=site, workers=2, cpu="4")
        done = subprocess.run([tools.shellcheck(), "-"], input=text, capture_output=True, encoding="utf-8")
        assert (done.returncode, done.stdout) == (0, "")
        assert cli("lint", "--strict", "-", input=text).exit_code == 0


def test_explain_names_why_a_job_is_pending(slurm, cli):
    slurm.wait(slurm.submit(script(2, ["sleep", "100"], workers=2)), lambda fields: fields["JobState"] == "RUNNING")
    waiting, too_long = slurm.submit(script(1, WHERE)), slurm.submit(script(1, WHERE), "--time=2:00:00")
    slurm.wait(waiting, lambda fields: fields["Reason"] == "Resources")
    slurm.wait(too_long, lambda fields: fields["Reason"] == "PartitionTimeLimit")
    assert [explained(cli, job)[0] for job in (waiting, too_long)] == [["gpus-busy"], ["slurm-request-rejected"]]
    assert "Slurm says:\n  - Job " in cli("explain", "--slurm-job", waiting).stdout


def test_explain_knows_that_a_job_had_no_gpu_and_reads_no_other_jobs_log(slurm, cli):
    fails = "#!/bin/sh\n#SBATCH -o %N.log\necho 'RuntimeError: No CUDA GPUs are available'; exit 1"
    without, with_one = slurm.submit(fails), slurm.submit(fails, "--gres=gpu:1", "-o", "same.log")
    slurm.wait(without), slurm.wait(with_one)
    assert (explained(cli, without)[0], len(explained(cli, with_one)[0]) > 1) == (["gpu-not-requested"], True)
    assert explained(cli, slurm.submit(fails, "--hold", "-o", "same.log"))[0] == []


def test_explain_reads_a_job_that_only_accounting_remembers(slurm, cli):
    fails = (
        "#!/bin/sh\n#SBATCH -J 'my run' -o %x.%j.out -e 'a b.%j.err'\necho 'CUDA driver is a stub library' >&2; exit 1"
    )
    job = slurm.submit(fails)
    slurm.wait(job)
    wait_until(lambda: "FAILED" in slurm.run("sacct", "-j", job).stdout, "the database")
    remembered = explained(cli, job)
    assert remembered[0] == ["stub-libcuda"]
    config = slurm.directory / "config/slurm.conf"
    usual = config.read_text()
    config.write_text(usual.replace("MinJobAge=300", "MinJobAge=2"))
    try:
        slurm.admin("reconfigure")
        wait_until(lambda: "Invalid job id" in slurm.run("scontrol", "show", "job", job).stderr, "its purge", 150)
    finally:
        config.write_text(usual)
        slurm.admin("reconfigure")
    assert explained(cli, job)[1]["findings"] == remembered[1]["findings"]
    unknown = cli("explain", "--slurm-job", "99999")
    assert (unknown.exit_code, "has no record of job 99999" in unknown.stderr) == (1, True)
