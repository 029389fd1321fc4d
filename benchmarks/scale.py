"""`explain`, `fit`, `lint` and `patch` on large inputs, each at a tenth of the size too.

Targets: a 200 MB log at 50 MB/s in under 100 MiB; 5,000 nodes and 50,000 pods in under 5 s; 1,000 manifests linted or
patched in under 10 s and 200 MiB; 5,000 Slurm nodes in under 2 s; and ten times the input in no more than
about ten times the time.
"""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

from measuring import describe_machine, run_once, table

from gpuflow import GpuSpec, render
from gpuflow.schedulers.kubernetes.fit.capacity import capacities
from gpuflow.schedulers.kubernetes.fit.cluster_state import ClusterState
from gpuflow.schedulers.kubernetes.fit.verdict import judge
from gpuflow.schedulers.kubernetes.fit.workload import Role, Workload
from gpuflow.schedulers.slurm.client import Answer
from gpuflow.schedulers.slurm.detect import detect_slurm_site
from gpuflow.schedulers.slurm.fit import evaluate_answer
from gpuflow.schedulers.slurm.nodes import parse_nodes
from gpuflow.schedulers.slurm.sbatch import read_script
from tests.support.random_clusters import random_node, random_pod, random_tenant

GPUFLOW = [sys.executable, "-m", "gpuflow"]
# No two lines are the same, and they are full of the words that the signatures have.
LINES = (
    "2026-01-02T03:04:{second:02}.123456Z step {step} loss {loss:.5f} on cuda:0, GPU memory {step} MiB, no error\n",
    "node:12:{step} [0] NCCL INFO Channel 00 : 0[1000] -> 1[2000] via SHM/direct/direct, cudaDriverVersion 12040\n",
    "2026-01-02 03:04:{second:02}.123: I dso_loader.cc:{step}] Successfully opened dynamic library libcudart.so.12\n",
    "\x1b[32mINFO\x1b[0m [rank0] the NVIDIA driver is available, and device {step} is not busy ({loss:.3f})\n",
)


def explain(directory: Path, megabytes: int) -> tuple[float, float]:
    chance, path = random.Random(0), directory / "job.log"
    with path.open("w") as log:
        while log.tell() < megabytes * 10**6:
            steps = (chance.randrange(10**6) for _ in range(1000))
            log.writelines(LINES[step % 4].format(second=step % 60, step=step, loss=chance.random()) for step in steps)
        log.write("RuntimeError: CUDA driver is a stub library\n")
    return min(run_once([*GPUFLOW, "explain", path]) for _ in range(3))


def lint(directory: Path, count: int) -> tuple[float, float]:
    spec = GpuSpec("A100:2", image="registry.example/app:1", shm="8Gi", env={f"V{n}": "value" for n in range(10)})
    for number in range(count):
        (directory / f"{number}.yaml").write_text(render("job", spec, ["train"], site="generic", name=f"job{number}"))
    return min(run_once([*GPUFLOW, "lint", directory]) for _ in range(3))


def patch(directory: Path, count: int, *flags: str) -> tuple[float, float]:
    spec = GpuSpec("2", image="registry.example/app:1", check="off", env={f"V{n}": "value" for n in range(10)})
    jobs = (render("job", spec, ["python"], site="generic", name=f"job{number}") for number in range(count))
    (path := directory / "jobs.yaml").write_text("---\n".join(jobs))
    return min(run_once([*GPUFLOW, "patch", path, "--site", "k3s", *flags]) for _ in range(3))


def fit(_: Path, count: int) -> tuple[float, float]:
    """From the objects as the API server sends them, to the verdict on a gang of 64."""
    chance, nodes = random.Random(0), []
    for number in range(count):
        node = random_node(chance)
        metadata = {"name": f"n{number}", "labels": node["labels"]}
        nodes.append(
            {"metadata": metadata, "spec": {"taints": node["taints"]}, "status": {"allocatable": node["resources"]}}
        )
    pods = [{"metadata": {}, **random_tenant(chance, f"n{number % count}")} for number in range(10 * count)]
    nodes, pods = json.loads(json.dumps([nodes, pods]))
    started = time.perf_counter()
    judge(ClusterState(Workload("job", (Role("worker", random_pod(random.Random(1)), 64),)), capacities(nodes, pods)))
    return time.perf_counter() - started, 0


def sinfo_listing(count: int) -> str:
    """Each node is in three partitions, and has a feature for its rack."""
    kinds = [("a100", "h100", "l40s", "v100")[number % 4] for number in range(count)]
    return "".join(
        f"n{number}|{partition}|gpu:{kind}:4(S:0-1)|gpu:{kind}:{number % 5}(IDX:0,2)|{kind},ib,rack{number // 20}|"
        "mixed|2-00:00:00|64|512000|up|\n"
        for number, kind in enumerate(kinds)
        for partition in ("gpu*", "preempt", kind)
    )


def detect_slurm(_: Path, count: int) -> tuple[float, float]:
    listing, started = sinfo_listing(count), time.perf_counter()
    detect_slurm_site(parse_nodes(listing), None)
    return time.perf_counter() - started, 0


def fit_slurm(_: Path, count: int) -> tuple[float, float]:
    refusal = Answer(False, "", ["allocation failure: Requested node configuration is not available"])
    (options,) = read_script("#SBATCH --nodes=64 --gres=gpu:h100:8 --constraint=ib&(h100|a100)").requests
    listing, started = sinfo_listing(count), time.perf_counter()
    evaluate_answer("job", options, parse_nodes(listing), refusal)
    return time.perf_counter() - started, 0


rows = []
for command, measure, size, what in (
    ("explain", explain, 200, "a log of 200 MB"),
    ("fit", fit, 5000, "5,000 nodes and 50,000 pods, already fetched"),
    ("fit", fit_slurm, 5000, "5,000 Slurm nodes, already fetched"),
    ("site detect", detect_slurm, 5000, "the same"),
    ("lint", lint, 1000, "1,000 Jobs as `render` prints them"),
    ("patch", patch, 1000, "1,000 Jobs in one stream"),
    (
        "patch",
        lambda *given: patch(*given, "--check-from", "inline"),
        1000,
        "the same, adding the inline check to each Job",
    ),
):
    with tempfile.TemporaryDirectory() as scratch:
        (small, _), (seconds, peak) = (measure(Path(scratch), each) for each in (size // 10, size))
    rows.append([f"`{command}`", what, f"{seconds:.1f}", f"{seconds / small:.1f}", f"{peak:.0f}" if peak else ""])
print(describe_machine(), end="\n\n")
table(["command", "input", "seconds", "relative to a tenth of the input", "peak MiB"], rows)
