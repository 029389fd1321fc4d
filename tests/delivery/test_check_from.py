"""Loading the check from a ConfigMap or from the image.

tests/schedulers/kubernetes/test_real_kubelet.py runs the same cases under a real kubelet.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from gpuflow import GpuSpec, PlanError, Site, SiteError, SpecError, render, resolve
from gpuflow.delivery.prestep import MOUNT_PATH, wrap_command
from tests.support import frameworks
from tests.support.arguments import AWKWARD, ECHO
from tests.support.interpreters import python_with
from tests.support.machine import FIRST_UUID

SPEC = GpuSpec("T4:2", image="example.invalid/app:1")
TRAIN = ["python", "train.py"]


def documents(*arguments, **options):
    return list(YAML(typ="safe").load_all(render(*arguments, **options)))


@pytest.fixture
def run(machine, tmp_path):
    """Run a command as the kubelet would, with the ConfigMap's files in a temporary directory."""
    mount = tmp_path / "mount"
    mount.mkdir()

    def start(check_from, *command, spec=1, site="generic", has_config_map=True, **options):
        for name, text in documents("configmap", 1)[0]["data"].items() if has_config_map else ():
            (mount / name).write_text(text)
        plan = resolve(spec, site)
        shell, flag, script, *rest = wrap_command(plan, command, check_from=check_from)
        return machine.set(**plan.task_env()).run(shell, flag, script.replace(MOUNT_PATH, str(mount)), *rest, **options)

    return start


# `generic` lists the model in every platform's labels.
@pytest.mark.parametrize(("site", "max_bytes"), [("generic", 3300), ("gke", 3000), ("gpu-operator", 3000)])
@pytest.mark.parametrize("check_from", ["configmap", "image"])
def test_the_job_is_short_enough_to_review(check_from, site, max_bytes):
    if check_from == "image":  # the job also contains the code that starts the check
        max_bytes += 2000
    job = render("job", SPEC.replace("A100:2"), TRAIN, site=site, check_from=check_from).split("---\n")[-1]
    assert (len(job.encode()) < max_bytes, max(map(len, job.splitlines())) < 300) == (True, True)


@pytest.mark.skipif(not shutil.which("envsubst"), reason="gettext is not installed")
@pytest.mark.parametrize("check_from", ["inline", "configmap", "image"])
@pytest.mark.parametrize("target", ["job", "mpijob"])
def test_envsubst_changes_only_the_users_own_variables(target, check_from):
    text = render(target, SPEC, [*TRAIN, "--run=${RUN}"], site="gke", check_from=check_from)
    env = {**os.environ, "RUN": "7", "LD_LIBRARY_PATH": "/ci/lib", "GPUFLOW_CHECK": "off"}
    assert subprocess.check_output("envsubst", input=text, text=True, env=env) == text.replace("${RUN}", "7")


@pytest.mark.parametrize("check_from", ["inline", "configmap", "image"])
@pytest.mark.parametrize("command", [TRAIN, ["bash", "-c", "train"], ["train"]])
def test_flux_finds_nothing_to_substitute(command, check_from):
    """Flux's parser (fluxcd/pkg, envsubst) expands `${` and `$$`, but leaves `$NAME` alone."""
    text = render("job", SPEC, command, site="gke", check_from=check_from)
    assert ("${" in text, "$$" in text) == (False, False)


def test_one_config_map_serves_every_job_and_is_mounted_as_optional():
    config_map, job = documents("job", SPEC, TRAIN, check_from="configmap")
    other = GpuSpec("amd", image="b:1", check="warn")
    assert documents("pod", other, ["b"], site="gke", check_from="configmap")[0] == config_map
    assert documents("configmap", 1) == [config_map]
    volume = job["spec"]["template"]["spec"]["volumes"][-1]
    assert volume["configMap"] == {"name": config_map["metadata"]["name"], "optional": True}


def test_an_mpijob_mounts_it_where_the_ranks_run():
    roles = documents("mpijob", SPEC, TRAIN, check_from="configmap")[1]["spec"]["mpiReplicaSpecs"]
    assert [role for role in roles if "configMap" in str(roles[role]["template"]["spec"].get("volumes"))] == ["Worker"]


@pytest.mark.parametrize("spec", [SPEC.replace(check="off"), SPEC.replace(count=0)])
def test_a_job_without_a_check_gets_no_config_map(spec):
    assert render("job", spec, TRAIN, check_from="configmap") == render("job", spec, TRAIN)


def test_the_site_chooses_and_the_flag_overrides_it(cli):
    Path("gpuflow.toml").write_text('[sites.lab]\ncheck_from = "configmap"')

    def printed(target, *flags):
        return cli("render", target, "--image", "a", *flags, "--", "a").stdout

    assert ["kind: ConfigMap" in printed("job"), "ConfigMap" in printed("job", "--check-from", "image")] == [
        True,
        False,
    ]
    assert printed("htcondor") == printed("htcondor", "--check-from", "inline")
    assert cli("lint", "-", input=printed("job")).stdout == "No GPU faults in 1 file.\n"


def test_bad_values():
    with pytest.raises(PlanError, match="Use inline or image"):
        render("htcondor", 1, TRAIN, check_from="configmap")
    with pytest.raises(SpecError, match="Did you mean `configmap`"):
        render("job", SPEC, TRAIN, check_from="config-map")
    with pytest.raises(SiteError, match="Did you mean `image`"):
        Site(check_from="images")


@pytest.mark.parametrize("check_from", ["configmap", "image"])
def test_a_healthy_job_gets_its_arguments_stdin_and_driver_path(check_from, run, machine):
    image_path = machine.driver().set(LC_ALL="C.UTF-8").env["LD_LIBRARY_PATH"]
    Path("argparse.py").write_text("raise SystemExit(78)")
    done = run(check_from, *ECHO, *AWKWARD)
    assert (done.stderr.startswith("gpuflow: ok"), json.loads(done.stdout)["arguments"]) == (True, AWKWARD)
    done = run(check_from, "sh", "-c", "cat; printenv LD_LIBRARY_PATH; exit 3", site="gke", input="data ")
    assert (done.returncode, done.stdout) == (3, f"data {image_path}:/usr/local/nvidia/lib64\n")


@pytest.mark.parametrize("check_from", ["configmap", "image"])
def test_a_fault_gives_the_inline_checks_report(check_from, run, machine):
    frameworks.cpu_torch(machine.driver())
    Path("train.py").write_text("import torch")
    inline, done = (run(source, *TRAIN, spec=GpuSpec(framework="torch")) for source in ("inline", check_from))
    assert (done.returncode, done.stderr, "cpu-only-build" in done.stderr) == (78, inline.stderr, True)


@pytest.mark.parametrize("check_from", ["inline", "configmap", "image"])
def test_the_shell_starts_the_command_as_it_would_without_the_check(check_from, run, machine):
    Path("no-shebang").write_text("echo ${LC_CTYPE-unset}")
    Path("no-shebang").chmod(0o755)
    machine.driver()
    assert run(check_from, "./no-shebang").stdout == "unset\n"


def test_without_the_config_map_the_command_runs_after_a_warning(run):
    done = run("configmap", "echo", "ran", has_config_map=False)
    name = documents("configmap", 1)[0]["metadata"]["name"]
    assert (done.returncode, done.stdout, f"the ConfigMap {name} is missing" in done.stderr) == (0, "ran\n", True)


def test_the_image_may_have_gpuflow_as_a_separate_tool_or_not_at_all(run, machine, tmp_path):
    programs = python_with(tmp_path / "bare").parent
    machine.set(PATH=f"{programs}:/usr/bin:/bin")
    done = run("image", "echo", "ran")
    assert (done.returncode, done.stdout, "gpuflow is missing" in done.stderr) == (0, "ran\n", True)
    (programs / "gpuflow").symlink_to(Path(sys.executable).with_name("gpuflow"))
    assert run("image", "echo", "ran").returncode == 78


@pytest.mark.parametrize(("spec", "status"), [(1, 78), (GpuSpec(check="warn"), 0), ("amd", 0)])
@pytest.mark.parametrize("check_from", ["inline", "configmap"])
def test_without_python_the_shell_knows_the_jobs_vendor_and_mode(check_from, spec, status, run, machine, tmp_path):
    (tmp_path / "bin").mkdir()
    for program in ("sh", "true"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    machine.set(PATH=tmp_path / "bin", NVIDIA_VISIBLE_DEVICES=FIRST_UUID)
    assert run(check_from, "true", spec=spec).returncode == status
