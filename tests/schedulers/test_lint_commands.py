"""The rules on a job's commands, which are the same on every scheduler."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

SHM = "volumeMounts: [{name: s, mountPath: /dev/shm}]"


def pod(command, gpus="nvidia.com/gpu: 2"):
    container = (
        f"{{name: a, image: i, command: [sh, -c, {json.dumps(command)}], resources: {{limits: {{{gpus}}}}}, {SHM}}}"
    )
    return f"kind: Pod\nspec: {{containers: [{container}]}}\n"


def script(command, options="--gres=gpu:2"):
    return f"#!/bin/bash\n#SBATCH {options}\n{command}\n"


def submit_file(command):
    return f'executable = /usr/bin/env\narguments = "{command}"\nrequest_gpus = 2\nqueue\n'


@pytest.fixture
def lint(cli):
    def run(text):
        run.findings = json.loads(cli("lint", "-", "--json", input=text).stdout)["findings"]
        return [f"{each['severity']} {each['code']}" for each in run.findings]

    return run


TOO_MANY = ["warning ranks-exceed-gpus"]


@pytest.mark.parametrize("write", [pod, script, submit_file])
@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("torchrun --nproc-per-node N a.py", TOO_MANY),
        ("python -m torch.distributed.run --standalone --nproc_per_node=N a.py", TOO_MANY),
        ("accelerate launch --multi_gpu --num_processes N a.py", TOO_MANY),
        ("deepspeed --master_port 1 --num_gpus=N a.py", TOO_MANY),
        ("mpirun --allow-run-as-root -np N a", TOO_MANY),
        ("GPUS=N; torchrun --nproc_per_node=${GPUS} a.py", TOO_MANY),
        ("vllm serve m --tensor-parallel-size N", ["error too-few-gpus"]),
        ("python -m sglang.launch_server --tp N", ["error too-few-gpus"]),
        ("ray start --head --num-gpus=N", ["warning too-few-gpus"]),
    ],
)
def test_a_launcher_that_is_told_of_too_many_gpus(command, found, write, lint):
    assert [
        lint(write(command.replace("N ", f"{n} ").replace("=N", f"={n}").replace(" N", f" {n}"))) for n in (4, 2)
    ] == [
        found,
        [],
    ]


@pytest.mark.parametrize("write", [pod, script])
@pytest.mark.parametrize(
    "command",
    [
        "accelerate launch --num_processes 4 --num_machines 2 a.py",
        "accelerate launch --cpu --num_processes 4 a.py",
        "accelerate launch a.py --num_processes 4",
        "deepspeed a.py --num_gpus 8",
        "N=4; N=$(nvidia-smi -L | wc -l); torchrun --nproc_per_node=$N a.py",
        "N=4; for N in 1 2; do torchrun --nproc_per_node=$N a.py; done",
        "# torchrun --nproc_per_node=4 a.py",
        "ray start --address=h; vllm serve m -tp 8",
        "apptainer exec --nv a.sif python",
        "apptainer exec $OPTIONS a.sif python",
        "export APPTAINER_NV=1; apptainer exec a.sif python",
    ],
)
def test_no_finding_where_the_job_may_be_sound(command, write, lint):
    assert lint(write(command)) == []


def test_the_fix_names_the_launchers_option_and_the_request(lint):
    lint(script("torchrun --nproc_per_node=4 a.py"))
    assert [word in lint.findings[0]["fix"] for word in ("--nproc_per_node", "--gres", "ntasks")] == [True, True, False]


NEVER = ["error nodes-never-join"]


@pytest.mark.parametrize(
    ("options", "command", "found"),
    [
        ("-N2", "torchrun --nnodes=2 a.py", NEVER),
        ("-N2", "torchrun --nnodes $SLURM_NNODES a.py", NEVER),
        ("-N2", "srun torchrun --nnodes=4 a.py", NEVER),
        ("-N1", "torchrun --nnodes=2 --node_rank=0 a.py", ["warning nodes-never-join"]),
        ("-N2", "srun torchrun --nnodes=2 a.py", []),
        ("-N2", "srun torchrun --nnodes=1:4 a.py", []),
        ("-N2 --ntasks-per-node=2", "srun torchrun --nnodes=4 a.py", []),
        ("-N2-4", "srun torchrun --nnodes=4 a.py", []),
        ("-N2", 'RUN="torchrun --nnodes=2 a.py"\nsrun $RUN', []),
        ("-N2", "for n in a b; do ssh $n torchrun --nnodes=2 a.py & done", []),
        ("-N2", "srun -N1 torchrun --nnodes=2 a.py &\ntorchrun --nnodes=2 a.py", []),
        ("--array=0-1", "torchrun --nnodes=2 a.py", []),
    ],
)
def test_torchrun_that_waits_for_nodes(options, command, found, lint):
    assert lint(script(command, f"{options} --gres=gpu:2")) == found


@pytest.mark.parametrize(("workers", "found"), [(1, NEVER), (2, [])])
def test_and_in_a_pytorch_job(workers, found, lint):
    spec = pod("torchrun --nnodes=3 a.py").partition("spec: ")[2].strip()
    roles = f"{{Master: {{template: {{spec: {spec}}}}}, Worker: {{replicas: {workers}, template: {{spec: {spec}}}}}}}"
    assert lint(f"kind: PyTorchJob\nspec: {{pytorchReplicaSpecs: {roles}}}") == found


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (script("module load cuda/12\npython a.py", "-p gpu"), ["warning gpu-request-dropped"]),
        (script("module load cuda/12\nsrun torchrun a.py", "-t 5"), ["warning gpu-request-dropped"]),
        (script("module load cuda/12\nmake", "-p cpu"), []),
        (script("module load cuda/12\ntorchrun a.py", "-p gpu --exclusive"), []),
        (script("singularity -q run --bind /d a.sif"), ["warning driver-not-injected"]),
        (script("apptainer exec a.sif prepare", "-t 5"), []),
        ("executable = a\nqueue\nrequest_gpus = 1\n", ["error gpu-request-dropped"]),
        ("executable = a\nrequest_gpus = 1\nqueue\nrequest_gpus = 2\n", ["warning gpu-request-dropped"]),
        ("executable = a\nqueue\nrequest_gpus = 1\nqueue\n", []),
        (pod("train", "nvidia.com/mig-3g.40gb: 2"), ["warning several-mig-slices"]),
        (script("train", "--gres=gpu:3g.40gb:2"), ["warning several-mig-slices"]),
        (pod("CUDA_VISIBLE_DEVICES=$A a & b", "nvidia.com/mig-3g.40gb: 2"), []),
    ],
)
def test_a_gpu_that_does_not_reach_the_program(text, found, lint):
    assert lint(text) == found


def test_a_claim_for_all_gpus_has_no_count(lint):
    request = "{name: g, exactly: {deviceClassName: gpu.nvidia.com, allocationMode: All}}"
    claim = f"kind: ResourceClaim\nmetadata: {{name: c}}\nspec: {{devices: {{requests: [{request}]}}}}\n---\n"
    container = "{name: a, image: i, command: [torchrun, --nproc_per_node=16], resources: {claims: [{name: gpu}]}}"
    spec = f"{{resourceClaims: [{{name: gpu, resourceClaimName: c}}], containers: [{container}]}}"
    assert lint(f"{claim}kind: Pod\nspec: {spec}") == []


def test_an_argo_step_may_use_its_workflows_claim(lint):
    steps = "[{container: {image: i, resources: {claims: [{name: gpu}]}}}, {container: {image: i}}]"
    assert (
        lint(f"kind: Workflow\nspec: {{resourceClaims: [{{name: gpu, resourceClaimName: c}}], templates: {steps}}}")
        == []
    )


def test_at_a_terminal_it_lints_the_directory():
    Path("a.sbatch").write_text(script("vllm serve m -tp 4"))
    ends = pty.openpty()
    done = subprocess.run([sys.executable, "-m", "gpuflow", "lint"], stdin=ends[1], capture_output=True, text=True)
    for end in ends:
        os.close(end)
    assert (done.returncode, done.stdout.startswith("a.sbatch:3: error")) == (1, True)


def test_it_never_calls_nothing_sound(cli):
    Path("flow.py").write_text("gpu = 1")
    empty, directory, source = cli("lint", input="\n"), cli("lint", "."), cli("lint", "flow.py")
    assert (empty.exit_code, "stdin is empty" in empty.stderr) == (2, True)
    assert not any("No GPU faults" in done.stdout for done in (empty, directory, source))
    assert all("does not read Python source" in done.stderr for done in (directory, source))


def test_a_directory_without_python_source_gets_no_note_about_it(cli):
    Path("a.sbatch").write_text("#!/bin/bash\n#SBATCH --gres=gpu:1\n")
    done = cli("lint", ".")
    assert (done.stdout, done.stderr) == ("No GPU faults in 1 file.\n", "")
