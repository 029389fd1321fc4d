"""On the `generic` preset, any selector of the user's replaces the guessed selection of a GPU model."""

import warnings

import pytest
from flytekit import PodTemplate
from kubernetes.client import V1PodSpec

from gpuflow_flyte import gpu_task
from tests.support.flyte import pod_of, serialize


def train() -> int:
    return 1


@pytest.mark.parametrize(
    ("selector", "codes"),
    [({"team": "ml"}, ["gpu-not-selected"]), ({"pool": "a100"}, []), ({"nvidia.com/gpu.product": "Tesla-T4"}, [])],
)
def test_there_is_a_warning_unless_the_selector_names_a_pool_or_a_model(selector, codes):
    template = PodTemplate(pod_spec=V1PodSpec(containers=[], node_selector=selector))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pod = pod_of(serialize(gpu_task("T4", site="generic", pod_template=template)(train), fast=True))
    assert pod["nodeSelector"] == selector
    assert "affinity" not in pod
    assert [warning.message.code for warning in caught if hasattr(warning.message, "code")] == codes
