"""A pod template's DRA claims. Their definitions are in the cluster, so gpuflow sees only their names."""

import warnings

import flyte
import pytest
from flytekit import PodTemplate, Resources
from kubernetes.client import V1Container, V1PodSpec

import gpuflow_flyte
from gpuflow import GpuflowWarning
from gpuflow_flyte import v2
from tests.support.flyte import container_of, serialize


def train() -> int:
    return 1


def pod_with_claim(name):
    container = V1Container(name="primary", resources={"claims": [{"name": name}]})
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


def test_an_unknown_claim_that_replaces_the_request_gives_a_warning():
    with pytest.warns(GpuflowWarning, match=r"claim `scratch`.*\[claim-assumed-gpu\]"):
        assert "limits" not in flytekit_resources("scratch")


@pytest.mark.parametrize(("claim", "has_key"), [("gpu", False), ("imex-channel", True)])
def test_a_claim_with_a_clear_name_gives_no_warning(claim, has_key):
    with warnings.catch_warnings():
        warnings.simplefilter("error", GpuflowWarning)
        assert ("limits" in flytekit_resources(claim)) == has_key
