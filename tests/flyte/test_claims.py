"""A pod template's DRA claims. Their definitions are in the cluster, so gpuflow sees only their names."""

import warnings

import flyte
import pytest
from flytekit import PodTemplate, Resources, task
from kubernetes.client import V1Container, V1PodSpec, V1ResourceRequirements

import gpuflow_flyte
from gpuflow import GpuflowWarning
from gpuflow_flyte import v2
from tests.support.flyte import container_of, serialize


def train() -> int:
    return 1


def pod_with_claim(name):
    container = V1Container(name="primary", resources=V1ResourceRequirements(claims=[{"name": name}]))
    return V1PodSpec(containers=[container], resource_claims=[{"name": name, "resourceClaimTemplateName": "one"}])


def flytekit_resources(claim, **keywords):
    task = gpuflow_flyte.gpu_task(pod_template=PodTemplate(pod_spec=pod_with_claim(claim)), **keywords)(train)
    return container_of(serialize(task, fast=True))["resources"]


def test_a_gpu_count_that_the_user_wrote_is_kept_beside_an_unknown_claim():
    assert flytekit_resources("scratch", requests=Resources(cpu="1", gpu="2"))["limits"]["nvidia.com/gpu"] == "2"


def test_flyte_2_also_keeps_it():
    template = flyte.PodTemplate(pod_with_claim("scratch"))
    task = v2.GpuEnvironment(name="gpus", resources=flyte.Resources(gpu=2), pod_template=template).task(train)
    assert v2.preview_pod(task)["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "2"


def test_variants_and_overrides_keep_it():
    keywords = {"pod_template": PodTemplate(pod_spec=pod_with_claim("scratch")), "limits": Resources(gpu="1")}
    python = gpuflow_flyte.gpu_task("T4", site="gke", **keywords)(train)
    container = gpuflow_flyte.GpuContainerTask("a", "a:1", ["a"], gpu="T4", site="gke", **keywords)
    pods = [gpuflow_flyte.preview_pod(gpuflow_flyte.gpu_variant(task, "big", "L4:2")) for task in (python, container)]
    template = flyte.PodTemplate(pod_with_claim("scratch"))
    environment = v2.GpuEnvironment(name="gpus", site="gke", resources=flyte.Resources(gpu=1), pod_template=template)
    pods.append(v2.preview_pod(environment.task(train).override(gpu="L4:2")))
    for pod in pods:
        assert pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "2"
        assert pod["spec"]["nodeSelector"] == {"cloud.google.com/gke-accelerator": "nvidia-l4"}


def test_pod_template_keeps_a_gpu_claim_when_the_task_has_resources():
    template = gpuflow_flyte.pod_template(1, base=PodTemplate(pod_spec=pod_with_claim("gpu")))
    resources = container_of(serialize(task(pod_template=template, requests=Resources(cpu="1"))(train)))["resources"]
    assert resources["claims"] == [{"name": "gpu"}]
    assert "nvidia.com/gpu" not in str(resources)


def test_an_unknown_claim_that_replaces_the_request_gives_a_warning():
    with pytest.warns(GpuflowWarning, match=r"claim `scratch`.*\[claim-assumed-gpu\]"):
        assert "limits" not in flytekit_resources("scratch")


@pytest.mark.parametrize(("claim", "has_key"), [("gpu", False), ("imex-channel", True)])
def test_a_claim_with_a_clear_name_gives_no_warning(claim, has_key):
    with warnings.catch_warnings():
        warnings.simplefilter("error", GpuflowWarning)
        assert ("limits" in flytekit_resources(claim)) == has_key
