"""Which nodes a plan selects, on each platform's labels."""

import pytest

from gpuflow import ConflictError, GpuSpec, PlanError, Site, SpecError, resolve
from gpuflow.schedulers.kubernetes.pod import apply_placement
from tests.support.clusters import TYPE, selects
from tests.support.presets import KUBERNETES_PRESETS

PRODUCT, BY_HAND, GKE = "nvidia.com/gpu.product", "k8s.amazonaws.com/accelerator", "cloud.google.com/gke-accelerator"
SKU = "karpenter.azure.com/sku-gpu-name"


@pytest.mark.parametrize(
    ("request_", "site", "labels", "is_selected"),
    [
        ("H100", "eks", {TYPE: "p5.48xlarge"}, True),
        ("H100", "eks", {TYPE: "p5e.48xlarge"}, False),
        ("T4", "eks", {BY_HAND: "nvidia-tesla-t4", TYPE: "unknown"}, True),
        ("A100-80GB", "eks", {BY_HAND: "nvidia-tesla-a100", TYPE: "p4d.24xlarge"}, False),
        ("40GB+", "eks", {TYPE: "g6e.xlarge"}, True),
        ("40GB+", "eks", {TYPE: "g5.xlarge"}, False),
        ("L4", "eks", {TYPE: "g6f.large"}, False),
        ("T4", "aks", {TYPE: "Standard_NC4as_T4_v3"}, True),
        ("T4", "aks", {PRODUCT: "Tesla-T4"}, True),
        ("A10", "aks", {TYPE: "Standard_NV6ads_A10_v5"}, False),
        ("A10", "aks-auto", {SKU: "A10", TYPE: "Standard_NV6ads_A10_v5"}, False),
        ("A10", "aks-auto", {SKU: "A10", TYPE: "Standard_NV36ads_A10_v5"}, True),
        ("V100", "aks-auto", {TYPE: "Standard_NC6s_v3"}, True),
        ("H100", "generic", {TYPE: "p5.48xlarge"}, True),
        ("T4", "gpu-operator", {PRODUCT: "Tesla-T4-SHARED"}, True),
        ("T4:2", "gpu-operator", {PRODUCT: "Tesla-T4-SHARED"}, False),
        ("V100", "gpu-operator", {PRODUCT: "Tesla-V100-PCIE-16GB"}, True),
        ("GTX1080Ti", "gpu-operator", {PRODUCT: "NVIDIA-GeForce-GTX-1080-Ti"}, True),
        ("A10", "gpu-operator", {PRODUCT: "NVIDIA-A10-24Q"}, True),
        ("RTX-PRO-4500", "gpu-operator", {PRODUCT: "NVIDIA-RTX-PRO-4500-Blackwell-Server-Edition"}, True),
        (
            "A40",
            Site(model_label="gpu.nvidia.com/class", label_values={"A40": ["A40"]}),
            {"gpu.nvidia.com/class": "A40"},
            True,
        ),
    ],
    ids=str,
)
def test_a_node_is_selected_only_if_it_has_the_gpu(request_, site, labels, is_selected):
    assert selects(resolve(request_, site), labels) == is_selected


@pytest.mark.parametrize(
    ("request_", "site", "warns"),
    [
        ("T4", "k3s", True),
        ("24GB+", "k3s", True),
        ("RTX4090", "aks", True),
        ("1", "k3s", False),
        ("T4", Site("k3s", labels="gfd"), False),
        *(("T4", preset, False) for preset in KUBERNETES_PRESETS if preset != "k3s"),
    ],
    ids=str,
)
def test_a_label_that_the_platform_does_not_set_is_warned_of(request_, site, warns):
    assert any("[label-may-be-missing]" in warning for warning in resolve(request_, site).warnings) == warns


def test_the_operators_preset_keeps_its_mig_strategy_and_warns():
    plan = resolve("mig-1g.5gb", "gpu-operator")
    assert (plan.placement.gpu_key, "`single`" in plan.warnings[0]) == ("nvidia.com/mig-1g.5gb", True)
    assert resolve("mig-1g.5gb", Site("gpu-operator", mig_strategy="mixed")).warnings == ()


def test_no_label_value_is_too_long_for_the_api_server():
    placement = resolve("mig-1g.5gb", Site("gpu-operator", mig_strategy="single")).placement
    assert (
        40
        < max(len(value) for term in placement.node_terms for expression in term for value in expression["values"])
        <= 63
    )


@pytest.mark.parametrize(
    ("spec", "value", "warns"),
    [
        (GpuSpec(1), "nvidia-tesla-t4", True),
        (GpuSpec("A100:2"), "nvidia-tesla-a100", True),
        (GpuSpec("H100"), "nvidia-h100-80gb", False),
        (GpuSpec(8), "nvidia-l4", True),
        (GpuSpec("T4,L4", prefer="L4"), "nvidia-l4", False),
    ],
    ids=str,
)
def test_autopilot_always_gets_a_node_selector(spec, value, warns):
    plan = resolve(spec, "gke-autopilot")
    assert (plan.placement.node_selector, plan.placement.node_terms, bool(plan.warnings)) == ({GKE: value}, (), warns)


def test_autopilot_refuses_what_it_has_no_node_for():
    with pytest.raises(PlanError, match="no known node with 8 x T4"):
        resolve("T4:8", "gke-autopilot")


def test_a_model_label_needs_its_values():
    with pytest.raises(PlanError, match="label_values"):
        resolve("T4", Site(model_label="example.com/card"))


def test_a_preference_orders_models_and_rules_out_none():
    placement = resolve(GpuSpec(1, prefer="H100,A100,L4"), "gke").placement
    order = [
        (term["weight"], term["preference"]["matchExpressions"][0]["values"][0]) for term in placement.preferred_terms
    ]
    assert order == [(100, "nvidia-h100-80gb"), (10, "nvidia-tesla-a100"), (1, "nvidia-l4")]
    assert (placement.node_selector, placement.node_terms) == ({}, ())


def test_a_preference_that_cannot_work_is_reported():
    assert "has no effect" in resolve(GpuSpec(1, prefer="H100"), Site("gke", gpus=["T4"])).warnings[0]
    with pytest.raises(SpecError, match="`prefer` names the H100"):
        GpuSpec("T4,L4", prefer="H100")


def placed(request, **spec):
    pod = {"spec": {"containers": [{"name": "c"}], **spec}}
    return apply_placement(pod, resolve(request, "generic").placement, "c")["spec"]


@pytest.mark.parametrize(
    "selector",
    [{GKE: "nvidia-a100-80gb"}, {TYPE: "p4d.24xlarge"}, {"gpu.nvidia.com/class": "A100_PCIE_40GB"}, {PRODUCT: "Other"}],
)
def test_a_pods_own_model_selector_is_not_doubled(selector):
    spec = placed("A100", nodeSelector=selector)
    assert (spec["nodeSelector"], "affinity" in spec) == (selector, False)


def test_a_pods_other_selectors_are_joined_and_another_model_is_a_conflict():
    assert "affinity" in placed("A100", nodeSelector={"zone": "a"})
    with pytest.raises(ConflictError, match=r"nvidia-l4.*A100"):
        placed("A100", nodeSelector={GKE: "nvidia-l4"})


@pytest.mark.parametrize("claims", [[{"name": "gpu"}], []], ids=["named", "dropped"])
def test_no_gpu_key_is_added_beside_a_claim(claims):
    container = {"name": "c", "resources": {"claims": claims}}
    spec = placed("A100", containers=[container], resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "a"}])
    assert (spec["containers"][0]["resources"], "affinity" in spec) == ({"claims": [{"name": "gpu"}]}, False)


@pytest.mark.parametrize("name", ["compute-domain-channel", "fpga", "tpu-0"])
def test_a_claim_for_another_device_does_not_replace_the_key(name):
    claim = {"name": name, "resourceClaimTemplateName": "a"}
    assert placed("4", resourceClaims=[claim])["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "4"}


def test_azures_other_h100_is_not_left_out_silently():
    assert "`H100,H100-NVL`" in resolve("H100", "aks").warnings[0]
    assert resolve("H100,H100-NVL", "aks").warnings == ()
