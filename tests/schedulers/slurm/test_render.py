"""What a batch script says. `test_real_slurm.py` runs them."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuflow import GpuflowError, GpuflowWarning, GpuSpec, PlanError, Site, render
from gpuflow.schedulers.slurm.sbatch import read_script

PYXIS = Site(slurm={"container_runtime": "pyxis"})


def options(text):
    script = read_script(text)
    assert (script.ignored, script.refusals) == ([], [])
    (request,) = script.requests
    return {name: option.value for name, option in request.items()}


def test_the_header_has_the_spec_and_the_sites_settings():
    site = Site(slurm={"partition": "gpu", "account": "lab", "qos": "long", "time": 30, "gres_types": {"L4": "l4"}})
    text = render("slurm", "L4:4", ["torchrun", "a.py"], site=site, name="train", workers=2, cpu="2500m", memory="1G")
    assert options(text) == {
        "job-name": "train",
        "nodes": "2",
        "ntasks-per-node": "1",
        "cpus-per-task": "3",
        "mem": "954M",
        "gres": "gpu:l4:4",
        "partition": "gpu",
        "account": "lab",
        "qos": "long",
        "time": "30",
        "requeue": "",
        "open-mode": "append",
    }
    assert "PET_NPROC_PER_NODE=4 " in text
    assert len(text.splitlines()) < 60


@given(st.lists(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"])), max_size=4))
def test_any_arguments_reach_srun_and_add_no_directive(arguments):
    command = ["printf", r"%s\0", "first", *arguments]
    text = render("slurm", GpuSpec(check="off"), command, site="slurm")
    assert set(options(text)) == {"job-name", "nodes", "ntasks-per-node", "gres"}
    printed = subprocess.check_output(["bash"], input=('srun() { shift 2; "$@"; }\n' + text).encode())
    assert printed.decode().split("\0")[1:-1] == arguments


@pytest.mark.parametrize("name", ["a\n#SBATCH --gres=gpu:0", "a b", "a#b"])
def test_a_name_cannot_add_a_directive(name):
    with pytest.raises(GpuflowError, match="name"):
        render("slurm", 1, ["true"], name=name)


@pytest.mark.parametrize(
    ("image", "written"),
    [
        ("nvcr.io/nvidia/pytorch:25.01-py3", "'nvcr.io#nvidia/pytorch:25.01-py3'"),
        ("pytorch/pytorch:latest", "pytorch/pytorch:latest"),
        ("app.sqsh", "./app.sqsh"),
        ("/images/app.sqsh", "/images/app.sqsh"),
    ],
)
def test_pyxis_gets_the_image_on_srun_and_enroot_is_asked_for_the_driver(image, written):
    text = render("slurm", GpuSpec(image=image), ["true"], site=PYXIS)
    assert re.search(rf"srun .* --container-image={re.escape(written)} ", text)
    assert "export NVIDIA_VISIBLE_DEVICES=all\nexport NVIDIA_DRIVER_CAPABILITIES=all\n" in text
    assert "container-image" not in options(text)
    assert '--container-name="gpuflow-$SLURM_JOB_ID"' in text  # so that each node imports the image once


@pytest.mark.parametrize(("count", "cpu", "warns"), [(8, None, True), (8, "32", False), (1, None, False)])
def test_several_gpus_on_slurms_one_cpu_get_a_warning(count, cpu, warns, cli):
    done = cli("render", "slurm", str(count), *(["--cpu", cpu] if cpu else []), "--", "torchrun", "a.py")
    assert (done.exit_code, "[one-cpu]" in done.stderr) == (0, warns)


@pytest.mark.parametrize(("spec", "flag"), [({}, " --nv"), ({"vendor": "amd"}, " --rocm"), ({"count": 0}, "")])
def test_apptainer_binds_the_vendors_driver(spec, flag):
    site = Site(slurm={"container_runtime": "apptainer"})
    text = render("slurm", GpuSpec(image="app:1", **spec), ["true"], site=site)
    assert f"apptainer exec{flag} --no-eval docker://app:1 " in text


def test_an_image_needs_a_runtime():
    with pytest.raises(PlanError, match=r"`app:1`.*slurm\.container_runtime"):
        render("slurm", GpuSpec(image="app:1"), ["true"], site="slurm")


@pytest.mark.parametrize(
    ("spec", "more", "warning"),
    [
        (GpuSpec(shm="8Gi", runtime_class="nvidia"), {}, "cannot express the runtime class `nvidia`, or a /dev/shm"),
        (1, {"site": "gke"}, "the settings of the preset `gke`"),
        (1, {"workers": 2}, "Use `torchrun` instead of `python`"),
    ],
)
def test_what_slurm_cannot_express_is_said_below_the_first_line(spec, more, warning):
    with pytest.warns(GpuflowWarning, match=warning):
        text = render("slurm", spec, ["python", "a.py"], **more)
    assert text.startswith("#!/bin/bash\n# ")
    assert options(text)["gres"] == "gpu:1"


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ("srun app -n 2", "app -n 2"),
        ("srun -n 2 --label --cpu-bind none -lu -o a.log app", "-n 2 --label --cpu-bind=none -lu -o a.log app"),
        ("srun -N1 -K --mpi=pmix --exclusive app --label", "-N1 -K --mpi=pmix --exclusive app --label"),
        ("srun --of-a-plugin -- app", "--of-a-plugin app"),
        ("srun -n1 a : -n1 b", "-n1 a : -n1 b"),
        ("env A=1 srun -n 2 app", "-n 2 app"),
        ("bash -c 'cd / && srun app'", "app"),
    ],
)
def test_the_users_srun_is_the_only_one(given, passed, tmp_path):
    (tmp_path / "srun").write_text('#!/bin/sh\necho "$*"')
    (tmp_path / "srun").chmod(0o755)
    text = render("slurm", GpuSpec(check="off"), shlex.split(given), site="slurm")
    printed = subprocess.check_output(["bash"], input=text, text=True, env={"PATH": f"{tmp_path}:/usr/bin:/bin"})
    assert printed.removeprefix("--export=ALL ") == f"{passed}\n"


def test_the_users_srun_options_come_before_the_container_and_the_check_gets_only_the_container():
    site = Site(slurm={"container_runtime": "apptainer"})
    text = render("slurm", GpuSpec(image="a.sif"), ["srun", "-n", "2", "app"], site=site)
    assert re.search(r"run\(\) { srun .* -n 2 apptainer exec --nv --no-eval a.sif ", text)
    text = render("slurm", 2, ["srun", "--container-image", "a.sqsh", "--gpus-per-task=1", "app"], site="slurm")
    assert re.search(r'step\(\) { srun .*} --container-image=a.sqsh "\$@"; }', text)


@pytest.mark.parametrize(
    ("command", "image", "said"),
    [
        ("srun -n 2", None, "no program"),
        ("srun --of-a-plugin app", None, "`--of-a-plugin=app`, or put `--`"),
        ("bash -c 'srun app'", "a.sqsh", "inside the image `a.sqsh`"),
    ],
)
def test_an_srun_that_cannot_be_the_step_is_refused(command, image, said):
    with pytest.raises(GpuflowError, match=said):
        render("slurm", GpuSpec(image=image), shlex.split(command), site=PYXIS)


@pytest.mark.parametrize("command", [["./launch.sh"], ["bash", "-e", "launch.sh", "--epochs", "3"]])
@pytest.mark.parametrize(
    ("line", "runs_once"),
    [("  srun python a.py", True), ("A=1 exec /usr/bin/srun a", True), ("# srun a", False), ("echo srun a", False)],
)
def test_a_script_that_calls_srun_is_not_started_by_one(command, line, runs_once):
    Path("launch.sh").write_text(f"#!/bin/bash\n{line}\n")
    assert ("run() { SLURM_EXPORT_ENV=ALL" in render("slurm", 1, command, workers=2)) == runs_once


@pytest.mark.parametrize("command", [["./launch.sh"], ["bash", "-e", "launch.sh", "--epochs", "3"]])
@pytest.mark.parametrize(
    ("line", "first_srun"),
    [("\tA=1 srun python a.py", "python a.py"), ("#/usr/bin/srun a", "--export=ALL"), ("echo srun a", "--export=ALL")],
)
def test_a_script_that_render_cannot_read_is_read_when_the_job_runs(command, line, first_srun):
    text = render("slurm", GpuSpec(check="off"), command, workers=2)
    for name, body in (("launch.sh", line), ("srun", 'echo "$*"')):
        Path(name).write_text(f"#!/bin/bash\n{body}\n")
        Path(name).chmod(0o755)
    env = {"PATH": f"{Path.cwd()}:/usr/bin:/bin", "SLURM_JOB_ID": "1"}
    assert subprocess.check_output(["bash"], input=text, text=True, env=env).startswith(first_srun)
