"""Many inputs, and their plans in a short form. To accept a deliberate change, run this module and review the diff."""

import hashlib
import itertools
import json
from pathlib import Path

from gpuflow import GpuflowError, GpuSpec, Site
from gpuflow.adapter import Workload, plan_task
from gpuflow.catalog.platforms import PRESETS

RECORD = Path(__file__).with_name("recorded.txt")
REQUESTS = ["0", "1", "T4:2", "A100", "H100,L4", "24GB+", "mig-1g.5gb", "A100:mig-1g.5gb", "MI300X", "GH200", "intel"]
TARGETS = [("1", None), ("V100", None), ("A100", "550.54.15"), ("T4", "470.199.02"), ("B200", "580"), ("MI300X", None)]
LISTS = [
    ["torch==2.6.0"],
    ["torch==2.14.1", "torchvision"],
    ["torch==2.4.1", "torchvision==0.19.1", "numpy"],
    ["torch==2.7.0+cu128"],
    ["torch==2.6.0+cpu", "xgboost"],
    ["torch==1.8.1"],
    ["torch==2.16.1"],
    ["torch==2.17.0"],
    ["torch"],
    ["torch>=2.4,<2.9", "torchaudio"],
    ["torchvision==0.20.1"],
    ["peft", "transformers"],
    ["vllm"],
    ["vllm==0.8.5"],
    ["vllm==0.99.0", "torch"],
    ["torch==2.6.0", "xformers", "flash-attn"],
    ["jax[cuda12]", "torchvision"],
    ["tensorflow"],
    ["cupy-cuda13x"],
    ["onnxruntime-gpu"],
]
FIELDS = [
    {"torch": "2.6.0"},
    {"torch": "latest"},
    {"torch": "2.8", "cuda": "12.8", "packages": ["torchvision"]},
    {"framework": "jax", "cuda": "12"},
    {"conda": ["pytorch=2.5", "numpy"]},
    {"conda": ["cupy"], "packages": ["torch==2.6.0"]},
    {"image": "nvidia/cuda:13.0.0-runtime-ubuntu24.04"},
    {"image": "pytorch/pytorch:2.3.1-cuda12.1-cudnn8-runtime", "torch": "2.3.1"},
]


def cases():
    """A request, the spec's other fields, the site's arguments, and the task's own packages."""
    for request, preset in itertools.product(REQUESTS, PRESETS):
        yield request, {}, {"preset": preset}, []
    for request, driver in TARGETS:
        site = {"preset": "gpu-operator", "driver": driver}
        yield from ((request, fields, site, []) for fields in FIELDS)
        for lines in LISTS:
            yield request, {"packages": lines}, site, []
            yield request, {"requirements": {"lines": lines}}, site, []
            yield request, {}, site, lines


def summary(request, fields, site, user_packages):
    try:
        task = plan_task("task", GpuSpec(request, **fields), Site(**site), Workload(pip=user_packages))
        plan, error = task.plan, task.error
    except GpuflowError as raised:
        error = raised
    if error:
        return type(error).__name__
    placement, environment = plan.placement, plan.environment
    where = [
        getattr(placement, name) for name in ("runtime_class", "node_selector", "node_terms", "tolerations", "sbatch")
    ]
    parts = [
        f"{placement.gpu_request} at {hashlib.sha256(json.dumps(where).encode()).hexdigest()[:6]}",
        " ".join([*environment.requirements(), *environment.conda_specs()]),
        (environment.index_url or "").rpartition("/")[2],
        f"expects {plan.expectation.framework} {plan.expectation.torch}",
        f"{len(plan.warnings)} warnings" if plan.warnings else "",
    ]
    return "; ".join(filter(None, parts))


def lines():
    for request, fields, site, user_packages in cases():
        given = " ".join(
            map(str, filter(None, [request, *site.values(), fields, user_packages and f"own {user_packages}"]))
        )
        yield f"{given.replace(chr(39), '')} -> {summary(request, fields, site, user_packages)}"


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in lines()))
