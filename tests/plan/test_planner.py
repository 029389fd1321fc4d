"""Placements and expectations."""

import json
from pathlib import Path

import pytest

from gpuflow import GpuSpec, Plan, PlanError, Site, resolve
from gpuflow.plan.placement import Placement
from tests.support.presets import KUBERNETES_PRESETS


def terms(plan):
    return [
        {(expression["key"], expression["operator"]): list(expression["values"]) for expression in term}
        for term in plan.placement.node_terms
    ]


@pytest.mark.parametrize(
    ("preset", "runtime_class", "selector"),
    [
        ("gke", None, {"cloud.google.com/gke-accelerator": "nvidia-tesla-t4"}),
        ("gke-autopilot", None, {"cloud.google.com/gke-accelerator": "nvidia-tesla-t4"}),
        ("eks-auto", None, {"eks.amazonaws.com/instance-gpu-name": "t4"}),
        ("karpenter", None, {"karpenter.k8s.aws/instance-gpu-name": "t4"}),
        ("k3s", "nvidia", {"nvidia.com/gpu.product": "Tesla-T4"}),
        ("gpu-operator", "nvidia", {"nvidia.com/gpu.product": "Tesla-T4"}),
    ],
)
def test_a_preset_selects_one_value_with_a_node_selector(preset, runtime_class, selector):
    placement = resolve("T4:2", preset).placement
    assert (placement.resources, placement.runtime_class) == ({"nvidia.com/gpu": 2}, runtime_class)
    assert (placement.node_selector, placement.node_terms) == (selector, ())
    assert {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"} in placement.tolerations


def test_generic_tries_every_scheme_and_says_so():
    plan = resolve("T4")
    assert (len(terms(plan)), plan.placement.runtime_class) == (5, None)
    assert any("any known label scheme" in reason for reason in plan.reasons)


@pytest.mark.parametrize("preset", KUBERNETES_PRESETS)
def test_a_cpu_task_gets_nothing_of_the_gpu(preset):
    plan = resolve(GpuSpec("T4", runtime_class="nvidia", cuda="12.4").replace(count=0), preset)
    assert (plan.placement, plan.task_env(), plan.has_check) == (Placement(), {}, False)


def test_the_spec_wins_over_the_site():
    site = Site("k3s", resource_keys={"nvidia": "nvidia.com/gpu.shared"})
    assert resolve(1, site).placement.resources == {"nvidia.com/gpu.shared": 1}
    assert resolve(1, site).expectation.partial
    placement = resolve(GpuSpec("nvidia.com/gpu", runtime_class=""), site).placement
    assert (placement.resources, placement.runtime_class) == ({"nvidia.com/gpu": 1}, None)


def test_other_vendors_get_their_own_key_and_not_nvidias_runtime():
    plan = resolve("MI300X:8", "k3s")
    assert (plan.placement.resources, plan.placement.runtime_class) == ({"amd.com/gpu": 8}, None)
    assert "No node label selects MI300X" in plan.warnings[0]
    assert resolve(1, Site(gpus=["MI250"])).placement.resources == {"amd.com/gpu": 1}
    assert resolve("intel").placement.resources == {"gpu.intel.com/i915": 1}


def test_a_key_of_an_unknown_vendor_never_stops_the_task():
    assert resolve("habana.ai/gaudi").expectation.mode == "warn"
    assert resolve("nvidia:volcano.sh/vgpu-number").expectation.mode == "strict"


@pytest.mark.parametrize(
    ("site", "key", "selector"),
    [
        (Site("k3s"), "nvidia.com/mig-1g.10gb", {"nvidia.com/gpu.product": "NVIDIA-H100-NVL"}),
        (
            Site("k3s", mig_strategy="single"),
            "nvidia.com/gpu",
            {"nvidia.com/gpu.product": "NVIDIA-H100-NVL-MIG-1g.10gb"},
        ),
        (Site("gke", labels="none"), "nvidia.com/gpu", {"cloud.google.com/gke-gpu-partition-size": "1g.10gb"}),
    ],
)
def test_mig_is_asked_for_in_the_sites_way(site, key, selector):
    placement = resolve("H100-NVL:mig-1g.10gb:2", site).placement
    assert (placement.resources, placement.node_selector) == ({key: 2}, selector)


def test_karpenter_tells_sizes_apart_by_memory():
    memory = "karpenter.k8s.aws/instance-gpu-memory"
    assert 40960 < int(terms(resolve("A100-80GB", "karpenter"))[0][memory, "Gt"][0]) < 81920
    assert 40960 < int(terms(resolve("A100-40GB", "karpenter"))[0][memory, "Lt"][0]) < 81920
    assert 11444 < int(terms(resolve("L4", "karpenter"))[0][memory, "Gt"][0]) < 22888
    assert terms(resolve("A100", "karpenter")) == []


def test_minimums_use_numbers_where_the_labels_have_them():
    assert terms(resolve(GpuSpec("24GB+", min_capability="8.6"), "k3s")) == [
        {("nvidia.com/gpu.memory", "Gt"): ["20889"], ("nvidia.com/gpu.compute.major", "Gt"): ["8"]},
        {
            ("nvidia.com/gpu.memory", "Gt"): ["20889"],
            ("nvidia.com/gpu.compute.major", "In"): ["8"],
            ("nvidia.com/gpu.compute.minor", "Gt"): ["5"],
        },
    ]
    site = Site("gke", gpus=["T4", "L4"])
    assert resolve("24GB+", site).placement.node_selector == {"cloud.google.com/gke-accelerator": "nvidia-l4"}


def test_the_build_keeps_the_task_off_gpus_that_it_cannot_use():
    spec = GpuSpec(torch="2.16.0")
    assert terms(resolve(spec, Site("k3s", gpus=["V100", "T4"]))) == [
        {("nvidia.com/gpu.product", "In"): ["Tesla-T4", "Tesla-T4-SHARED"]}
    ]
    (excluded,) = terms(resolve(spec, "gke"))[0].values()
    assert "nvidia-tesla-v100" in excluded
    assert "nvidia-tesla-t4" not in excluded
    with pytest.raises(PlanError, match="no build for the V100"):
        resolve(spec, Site(labels="none", gpus=["V100", "T4"]))


def test_what_the_catalog_lacks_is_not_dropped_silently():
    assert "No known node label selects the A10G" in resolve("L4,A10G", "gke").warnings[0]
    assert "Selects L4 by the site's `gke` node labels." in resolve("L4,A10G", "gke").reasons
    assert resolve("16GB+:2", Site("k3s", gpus=["A30", "P4"])).placement.node_selector == {
        "nvidia.com/gpu.product": "NVIDIA-A30"
    }


def test_grace_systems_are_arm():
    plan = resolve(GpuSpec("GH200", torch="2.11.0"), "k3s")
    assert (plan.environment.arch, plan.placement.node_selector) == ("aarch64", {"kubernetes.io/arch": "arm64"})


@pytest.mark.parametrize(
    ("spec", "site", "message"),
    [
        ("H100", Site(gpus=["T4"]), "has no H100. Ask for one of its GPUs .T4."),
        ("80GB+", Site(gpus=["T4"]), "none of the GPUs of site .* 80 GB or more"),
        *((f"{model}:mig-1g.5gb", "generic", "with MIG") for model in ("T4", "L4", "RTX3060", "RTX5090")),
        (GpuSpec(conda=["pytorch", "cpuonly"]), "generic", "`cpuonly` asks conda for the CPU build"),
        (GpuSpec(conda=["pytorch=2.6.0=cpu_mkl*"]), "generic", "asks conda for the CPU build"),
        ("nvidia.com/gpu:mig-1g.5gb", "generic", "is a whole GPU"),
        ("RTX4090", "gke", "no known value for RTX4090.*label_values"),
    ],
)
def test_what_cannot_be_met_is_refused(spec, site, message):
    with pytest.raises(PlanError, match=message):
        resolve(spec, site)


def test_a_library_path_that_would_hide_the_driver_is_repaired():
    assert resolve(GpuSpec(env={"LD_LIBRARY_PATH": "/tmp"}), "gke").placement.env == {
        "LD_LIBRARY_PATH": "/tmp:/usr/local/nvidia/lib64"
    }


def test_the_submitting_shells_switches_reach_the_task_but_not_the_plan(monkeypatch):
    before = resolve("T4")
    monkeypatch.setenv("GPUFLOW_IGNORE", "wrong-gpu")
    assert resolve("T4") == before
    assert before.task_env()["GPUFLOW_IGNORE"] == "wrong-gpu"


def test_a_plan_survives_json():
    plan = resolve(GpuSpec("A100:2", torch="2.6.0", shm="1Gi", packages=["torchvision"]))
    assert Plan.from_dict(json.loads(plan.to_json())) == plan
    assert len({plan, plan}) == 1
    later = plan.to_dict()
    later["placement"]["new"] = later["environment"]["new"] = 1
    assert Plan.from_dict(later) == plan


def test_a_minimum_memory_excludes_slices_that_have_the_default_key():
    site = Site("k3s", gpus=["A100-80GB"], mig_strategy="single")
    assert terms(resolve("24GB+", site)) == [{("nvidia.com/gpu.memory", "Gt"): ["20889"]}]


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        (GpuSpec("H100", cuda="11.2"), "CUDA 11.2 predates the H100"),
        (GpuSpec("H100", cuda="11.8"), None),
        (GpuSpec(packages=["torchvision"]), "needs driver 580 or newer, but the site's driver is unknown"),
        (GpuSpec("B200", packages=["torchvision==0.20.1"]), "torchvision installs a torch that cannot use the GPU"),
    ],
)
def test_what_may_not_run_is_warned_of(spec, said):
    assert [said in warning for warning in resolve(spec).warnings] == ([True] if said else [])


@pytest.mark.parametrize(
    ("fields", "framework", "is_named"),
    [
        ({"torch": "2.6.0", "packages": ["xgboost"]}, "torch", True),
        ({"torch": "2.6.0", "packages": ["torch", "xgboost"]}, "torch", True),
        ({"framework": "jax", "packages": ["cupy-cuda12x"]}, "jax", True),
        ({"packages": ["vllm==0.8.5", "numba"]}, "torch", False),
        ({"packages": ["jax[cuda12]", "flax"]}, "jax", False),
        ({"packages": ["cudf-cu12"]}, "rapids", False),
        ({"conda": ["cupy"]}, "cupy", False),
        ({"packages": ["torch==2.6.0", "xgboost"]}, None, True),
        ({"conda": ["pytorch=2.6", "cupy"]}, None, True),
        ({"packages": ["xgboost"]}, None, True),
        ({"packages": ["tensorflow-cpu"]}, None, True),
        ({"packages": ["jax[cpu]"]}, None, True),
    ],
    ids=str,
)
def test_the_tasks_framework_is_the_named_one_or_the_only_gpu_library(fields, framework, is_named):
    spec = GpuSpec(**fields)
    expected = resolve(spec).expectation
    assert (expected.framework, expected.names_framework) == (framework, is_named)
    assert resolve(GpuSpec(**spec.to_dict())).expectation == expected


@pytest.mark.parametrize(
    ("fields", "installed"),
    [
        ({"packages": ["torch==2.6.0+cpu", "cupy-cuda12x"]}, "torch==2.6.0+cpu"),
        ({"torch": "2.6.0+cpu", "packages": ["xgboost"]}, "torch==2.6.0+cpu"),
        ({"requirements": "requirements.txt"}, "torch==2.6.0"),
        ({"conda": ["pytorch", "cpuonly", "xgboost"]}, ""),
        ({"conda": ["pytorch=2.6.0=cpu_mkl*", "cupy"]}, "2.6.0=cpu_mkl*"),
    ],
    ids=str,
)
def test_a_cpu_torch_beside_another_gpu_library_is_installed_as_it_is_listed(fields, installed):
    index = "https://download.pytorch.org/whl/cpu"
    Path("requirements.txt").write_text(f"--extra-index-url {index}\ntorch==2.6.0\nllama-cpp-python")
    plan = resolve(GpuSpec(**fields))
    environment = plan.environment
    assert (plan.expectation.framework, environment.torch) == (None, None)
    if environment.conda:
        assert environment.conda["pytorch"] == installed
    else:
        assert installed in environment.requirements()
        assert index in str([environment.index_url, *environment.pip_options])
