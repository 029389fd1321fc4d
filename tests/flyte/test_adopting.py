"""With a bare count, `gpu_task` serializes as `task` does, except for what docs/adopting.md lists."""

import copy
import datetime

import pytest
from flytekit import Cache, ImageSpec, PodTemplate, Resources, Secret, task
from flytekit.extras.accelerators import A100, T4
from hypothesis import given, settings
from hypothesis import strategies as st
from kubernetes.client import V1Container, V1EnvVar, V1PodSpec, V1Toleration

from gpuflow_flyte import gpu_task
from tests.support.adoption import comparable, without_additions
from tests.support.flyte import serialize

TEMPLATE = PodTemplate(
    primary_container_name="main",
    labels={"team": "a"},
    annotations={"a": "b"},
    pod_spec=V1PodSpec(
        containers=[
            V1Container(name="main", env=[V1EnvVar(name="B", value="2")]),
            V1Container(name="proxy", image="proxy:1"),
        ],
        node_selector={"pool": "a"},
        tolerations=[V1Toleration(key="spot", operator="Exists")],
        priority_class_name="high",
    ),
)
KEYWORDS = st.fixed_dictionaries(
    {},
    optional={
        "retries": st.integers(0, 3),
        "timeout": st.just(datetime.timedelta(hours=1)),
        "interruptible": st.booleans(),
        "cache": st.just(Cache(version="1")),
        "environment": st.just({"A": "$(B)", "LD_LIBRARY_PATH": "/usr/local/nvidia/lib64:/opt"}),
        "accelerator": st.sampled_from([T4, A100]),
        "shared_memory": st.sampled_from([True, "2Gi"]),
        "secret_requests": st.just([Secret(group="a", key="b")]),
        "pod_template": st.just(TEMPLATE),
        "pod_template_name": st.just("platform"),
        "enable_deck": st.booleans(),
        "container_image": st.sampled_from(
            [
                "a:1",
                *(
                    ImageSpec(name="a", registry="r.example", packages=[line])
                    for line in ("torch", "torch==2.6.0", "peft")
                ),
            ]
        ),
    },
)


def train(size: int) -> int:
    return size


def as_pod(sent):
    if "k8sPod" in sent:
        return sent["k8sPod"], sent["config"].pop("primary_container_name")
    container = sent["container"]
    resources = {
        side: {entry["name"].lower(): entry["value"] for entry in entries}
        for side, entries in container["resources"].items()
    }
    env = [{"name": entry["key"], "value": entry["value"]} for entry in container.get("env", ())]
    return {
        "podSpec": {"containers": [{**container, "name": "primary", "resources": resources, "env": env}]}
    }, "primary"


@pytest.mark.filterwarnings("error::gpuflow.GpuflowWarning")
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    count=st.integers(1, 4),
    side=st.sampled_from(["requests", "limits"]),
    has_spec=st.booleans(),
    user_keywords=KEYWORDS,
)
def test_adopting_adds_only_what_is_documented(count, side, has_spec, user_keywords):
    keywords = {**user_keywords, side: Resources(cpu="2", gpu=str(count))}
    plain = serialize(task(train, **copy.deepcopy(keywords)), fast=True)
    adopted = serialize(gpu_task(count if has_spec else None, **keywords)(train), fast=True)
    (plain_pod, _), (adopted_pod, primary) = as_pod(plain), as_pod(adopted)
    assert comparable(
        {**adopted_pod, "podSpec": without_additions(adopted_pod["podSpec"], primary, count)}
    ) == comparable(plain_pod)
    for sent in (plain, adopted):
        for key in ("container", "k8sPod", "all"):
            sent.pop(key, None)
        if "enable_deck" not in user_keywords:
            sent["metadata"].pop("generatesDeck", None)
    assert comparable(adopted) == comparable(plain)
