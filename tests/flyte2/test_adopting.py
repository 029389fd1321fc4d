"""With a bare count, a `GpuEnvironment`'s task serializes as a plain one, except for what docs/adopting.md lists."""

import flyte
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kubernetes.client import V1Container, V1PodSpec, V1Toleration

from gpuflow_flyte.v2 import GpuEnvironment, preview_pod
from tests.flyte2.test_pods import serialized, train
from tests.support.adoption import comparable, without_additions


def template():
    containers = [V1Container(name="primary"), V1Container(name="proxy", image="proxy:1")]
    spec = V1PodSpec(containers=containers, node_selector={"pool": "a"}, tolerations=[V1Toleration(key="spot")])
    return flyte.PodTemplate(spec, labels={"team": "a"})


IMAGES = [
    "a:1",
    *(flyte.Image.from_debian_base().with_pip_packages(line) for line in ("torch", "torch==2.6.0", "peft")),
]
ENVIRONMENT_KEYWORDS = st.fixed_dictionaries(
    {"image": st.sampled_from(IMAGES)},
    optional={
        "env_vars": st.just({"A": "$(B)"}),
        "secrets": st.just("token"),
        "cache": st.just(flyte.Cache(behavior="override", version_override="1")),
        "interruptible": st.booleans(),
        "pod_template": st.one_of(st.just("platform"), st.builds(template)),
    },
)
TASK_KEYWORDS = st.fixed_dictionaries(
    {}, optional={"retries": st.integers(0, 3), "timeout": st.just(60), "report": st.booleans()}
)


@pytest.mark.filterwarnings("error::gpuflow.GpuflowWarning")
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    count=st.sampled_from([1, 2, 4]),
    model=st.sampled_from(["", "T4", "A100"]),
    shm=st.sampled_from([None, "auto", "2Gi"]),
    environment_keywords=ENVIRONMENT_KEYWORDS,
    task_keywords=TASK_KEYWORDS,
)
def test_adopting_adds_only_what_is_documented(count, model, shm, environment_keywords, task_keywords):
    resources = flyte.Resources(cpu=2, gpu=f"{model}:{count}" if model else count, shm=shm)
    environments = [
        kind(name="gpus", resources=resources, **environment_keywords)
        for kind in (flyte.TaskEnvironment, GpuEnvironment)
    ]
    tasks = [environment.task(**task_keywords)(train) for environment in environments]
    plain_pod, adopted_pod = map(preview_pod, tasks)
    assert comparable({**adopted_pod, "spec": without_additions(adopted_pod["spec"], "primary", count)}) == comparable(
        plain_pod
    )
    plain, adopted = map(serialized, tasks)
    for sent in (plain, adopted):
        for key in ("container", "k8sPod"):
            sent.pop(key, None)
        sent.get("config", {}).pop("primary_container_name", None)
        if "report" not in task_keywords:
            sent["metadata"].pop("generatesDeck", None)
    assert comparable(adopted) == comparable(plain)
