"""Tests `gpu_task` through what flytekit serializes."""

import asyncio
import copy
import hashlib
import inspect
import json
import pickle
import sys
from pathlib import Path

import pytest
from flytekit import Cache, ImageSpec, PodTemplate, Resources, map_task, task, workflow
from flytekit.configuration import SerializationSettings
from flytekit.core.resources import ResourceSpec
from flytekit.extras.accelerators import T4
from kubernetes.client import V1Container, V1EnvVar, V1PodSpec, V1ResourceRequirements, V1Toleration

from gpuflow import ConflictError, GpuflowWarning, GpuSpec, PlanError, Site, SpecError
from gpuflow_flyte import GpuTaskError, gpu_task, gpu_variant, pod_template, preview_pod
from tests.support import skips
from tests.support.flyte import container_of, env_of, pod_of, serialize

KEYS = {
    "2": "nvidia.com/gpu",
    "mig-1g.5gb:2": "nvidia.com/mig-1g.5gb",
    "nvidia.com/gpu.shared:2": "nvidia.com/gpu.shared",
    "amd:2": "amd.com/gpu",
    "intel:2": "gpu.intel.com/i915",
}


def double(x: int) -> int:
    return 2 * x


async def double_later(x: int) -> int:
    return 2 * x


def template(*containers, **fields):
    return PodTemplate(pod_spec=V1PodSpec(containers=list(containers), **fields))


def with_gpus(name, count="1", key="nvidia.com/gpu"):
    return V1Container(name=name, resources=V1ResourceRequirements(limits={key: count}))


@pytest.mark.parametrize("request_", KEYS)
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"requests": Resources(cpu="2")},
        {"limits": Resources(cpu="2")},
        {"resources": Resources(cpu=("2", "4"))},
        {"requests": Resources(cpu="2"), "pod_template": template()},
    ],
    ids=["none", "requests", "limits", "resources", "template"],
)
def test_any_key_is_on_both_sides_beside_the_users_resources(request_, keywords):
    resources = container_of(serialize(gpu_task(request_, **keywords)(double)))["resources"]
    assert resources["requests"][KEYS[request_]] == resources["limits"][KEYS[request_]] == "2"
    assert (resources["requests"].get("cpu") or resources["limits"].get("cpu")) == ("2" if keywords else None)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("function", [double, double_later])
def test_the_pod_has_the_whole_placement(function, fast, monkeypatch):
    monkeypatch.setenv("GPUFLOW_IGNORE", "wrong-gpu")
    spec, site = (
        GpuSpec("T4:2", shm="2Gi", env={"A": "1"}, image="example.invalid/app:1"),
        Site("k3s", pod_labels={"queue": "gpu"}),
    )
    serialized = serialize(gpu_task(spec, site=site, retries=2, environment={"B": "2"})(function), fast)
    pod, container, env = pod_of(serialized), container_of(serialized), env_of(serialized)
    assert (pod["runtimeClassName"], pod["nodeSelector"]) == ("nvidia", {"nvidia.com/gpu.product": "Tesla-T4"})
    assert (pod["tolerations"][0]["key"], pod["volumes"][0]["emptyDir"]["sizeLimit"]) == ("nvidia.com/gpu", "2Gi")
    assert (container["image"], container["terminationMessagePolicy"]) == (
        "example.invalid/app:1",
        "FallbackToLogsOnError",
    )
    assert container["args"][0] == ("pyflyte-fast-execute" if fast else "pyflyte-execute")
    assert container["args"][-1] == function.__name__
    assert (env["A"], env["B"], env["GPUFLOW_IGNORE"]) == ("1", "2", "wrong-gpu")
    assert json.loads(env["GPUFLOW_EXPECT"])["models"][0]["name"] == "T4"
    assert (serialized["k8sPod"]["metadata"]["labels"], serialized["metadata"]["retries"]) == (
        {"queue": "gpu"},
        {"retries": 2},
    )


def test_a_cpu_task_is_what_flytekit_would_make_alone():
    assert serialize(gpu_task(GpuSpec(0, runtime_class="nvidia"), site="k3s")(double)) == serialize(task(double))


@pytest.mark.skipif(
    "default_resources" not in SerializationSettings.__dataclass_fields__,
    reason=skips.OLD_FLYTEKIT,
)
def test_default_resources_do_not_wipe_or_double_the_gpu():
    defaults = ResourceSpec(Resources(cpu="3", gpu="1"), Resources(gpu="1"))
    for keywords in ({}, {"pod_template": template()}):
        resources = container_of(serialize(gpu_task("amd", **keywords)(double), default_resources=defaults))[
            "resources"
        ]
        assert resources == {"requests": {"cpu": "3", "amd.com/gpu": "1"}, "limits": {"amd.com/gpu": "1"}}


def test_a_users_template_is_merged_and_not_mutated():
    user_template = template(
        V1Container(name="main", env=[V1EnvVar(name="A", value="1")]),
        V1Container(name="side", image="s:1"),
        tolerations=[V1Toleration(key="spot")],
    )
    user_template.primary_container_name, user_template.labels = "main", {"team": "x"}
    before = copy.deepcopy(user_template)
    serialized = serialize(gpu_task(1, site="k3s", pod_template=user_template, limits=Resources(gpu=1))(double))
    assert user_template == before
    assert container_of(serialized)["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    assert pod_of(serialized)["containers"][1] == {"name": "side", "image": "s:1"}
    assert [toleration["key"] for toleration in pod_of(serialized)["tolerations"]] == ["spot", "nvidia.com/gpu"]
    assert (env_of(serialized)["A"], serialized["k8sPod"]["metadata"]["labels"]) == ("1", {"team": "x"})


@pytest.mark.parametrize(
    ("spec", "keywords", "sides"),
    [
        (4, {"limits": Resources(gpu="1")}, "gpu=1.*nvidia.com/gpu: 4"),
        ("amd", {"requests": Resources(gpu="1")}, "gpu=1.*amd.com/gpu: 1"),
        (0, {"resources": Resources(gpu="1")}, "gpu=1.*no GPU"),
        (2, {"pod_template": template(with_gpus("primary"))}, "nvidia.com/gpu: 1.*nvidia.com/gpu: 2"),
        (1, {"pod_template": template(with_gpus("trainer"))}, "`trainer`.*`primary`"),
        (GpuSpec(runtime_class="nvidia"), {"pod_template": template(runtime_class_name="kata")}, "kata.*nvidia"),
        (GpuSpec(image="a:1"), {"pod_template": template(V1Container(name="primary", image="b:1"))}, "b:1.*a:1"),
        (GpuSpec(image="a:1"), {"container_image": "b:1"}, "b:1.*a:1"),
        (GpuSpec(torch="2.6"), {"container_image": "b:1"}, "prebuilt image `b:1`"),
        (GpuSpec(shm="1Gi"), {"shared_memory": "2Gi"}, "2Gi.*1Gi"),
        (GpuSpec(env={"A": "1"}), {"environment": {"A": "2"}}, "A is `2`.*`1`"),
        ("amd", {"accelerator": T4}, "accelerator.*amd.com/gpu"),
        ("A100", {"accelerator": T4}, "accelerator.*A100"),
    ],
)
def test_a_conflict_names_both_sides_where_the_task_is_defined(spec, keywords, sides):
    with pytest.raises(ConflictError, match=sides):
        gpu_task(spec, **keywords)(double)


def test_misuse_is_an_error():
    with pytest.raises(TypeError, match="Did you mean `limits`"):
        gpu_task(1, limit=Resources())
    with pytest.raises(TypeError, match="takes flytekit's Resources"):
        gpu_task(1, requests={"cpu": "1"})(double)
    with pytest.raises(SpecError, match="parentheses"):
        gpu_task(double)
    with pytest.raises(SpecError, match="Remove `@task`"):
        gpu_task(1)(task(double))


@pytest.mark.parametrize("fast", [False, True])
def test_map_task_keeps_the_pod_and_the_light_mode_of_execution(fast):
    mapped = map_task(gpu_task("amd:2", requests=Resources(cpu="1"))(double))

    @workflow
    def sweep() -> list[int]:
        return mapped(x=[1, 2])

    serialized = serialize(sweep, fast)
    container = container_of(next(entity for entity in serialized["all"] if "k8sPod" in entity))
    assert container["resources"]["limits"] == {"amd.com/gpu": "2"}
    assert "pyflyte-map-execute" in container["args"]
    assert serialized["nodes"][0]["arrayNode"].get("executionMode", "MINIMAL_STATE") == "MINIMAL_STATE"


def test_the_check_never_changes_a_cache_key(monkeypatch):
    class Everything:
        def get_version(self, salt, params):
            return hashlib.sha256(
                repr((inspect.getsource(params.func), params.container_image, params.pod_template)).encode()
            ).hexdigest()

    def version(decorator):
        return serialize(decorator(double))["metadata"]["discoveryVersion"]

    cache = Cache(policies=Everything())
    plain = version(task(cache=cache))
    monkeypatch.setenv("GPUFLOW_CHECK", "warn")
    assert version(gpu_task("T4", cache=cache)) == version(gpu_task(GpuSpec(2, check="off"), cache=cache)) == plain


def test_harmless_overrides_keep_the_pod():
    train = gpu_task(GpuSpec("amd", shm="1Gi"))(double)

    @workflow
    def flow() -> int:
        return train(x=1).with_overrides(limits=Resources(mem="8Gi")).with_overrides(retries=2)

    serialized = serialize(flow)
    assert serialized["nodes"][0]["taskNode"]["overrides"].keys() == {"resources"}
    assert container_of(serialized["all"][0])["resources"]["limits"] == {"amd.com/gpu": "1"}


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize(
    "override",
    [{"pod_template": template()}, {"limits": Resources(gpu="4")}, {"shared_memory": "2Gi"}, {"accelerator": T4}],
    ids=lambda override: next(iter(override)),
)
def test_an_override_that_would_lose_the_gpu_fails_loudly(override, mapped):
    train = gpu_task(GpuSpec("A100:mig-1g.5gb", shm="1Gi"))(double)

    @workflow
    def flow() -> None:
        (map_task(train)(x=[1]) if mapped else train(x=1)).with_overrides(**override)

    with pytest.raises(ConflictError, match="gpu_variant"):
        serialize(flow)


def test_a_second_override_does_not_erase_the_first():
    train = gpu_task(1)(double)

    @workflow
    def flow() -> int:
        return train(x=1).with_overrides(accelerator=T4, shared_memory="1Gi").with_overrides(retries=2)

    assert serialize(flow)["nodes"][0]["taskNode"]["overrides"]["extendedResources"].keys() == {
        "gpuAccelerator",
        "sharedMemory",
    }


def test_the_users_image_spec_still_knows_its_container():
    user_image = ImageSpec(packages=["pandas", "gpuflow @ git+https://example.invalid/gpuflow"])
    assert (
        env_of(serialize(gpu_task(GpuSpec(torch="2.6.0"), container_image=user_image)(double)))["_F_IMG_ID"]
        == user_image.id
    )


def test_other_tasks_keep_their_overrides():
    gpu_task(1)(double_later)
    plain = task(double)

    @workflow
    def flow() -> int:
        return plain(x=1).with_overrides(pod_template=template(priority_class_name="high"))

    assert "podTemplate" in serialize(flow)["nodes"][0]["taskNode"]["overrides"]


def test_a_variant_does_what_an_override_cannot():
    train = gpu_task(1, site="k3s", retries=2)(double)
    big = serialize(gpu_variant(train, "big", 4, pod_template=template(priority_class_name="high")))
    assert big["id"]["name"] == f"{train.name}.big"
    assert (pod_of(big)["priorityClassName"], pod_of(big)["runtimeClassName"], big["metadata"]["retries"]) == (
        "high",
        "nvidia",
        {"retries": 2},
    )
    assert container_of(big)["resources"]["limits"] == {"nvidia.com/gpu": "4"}
    assert container_of(big)["args"] == container_of(serialize(train))["args"]


def test_pod_template_serves_a_plain_task():
    spec = GpuSpec("A100:2", shm="1Gi")
    base = template(V1Container(name="primary", resources=V1ResourceRequirements(requests={"cpu": "2"})))
    before = copy.deepcopy(base)
    made = pod_template(spec, site="k3s", base=base)
    expected_pod = pod_of(serialize(gpu_task(spec, site="k3s", requests=Resources(cpu="2"))(double)))
    expected_pod["containers"][0]["command"] = []
    assert pod_of(serialize(task(pod_template=made)(double))) == expected_pod
    assert (base, bool(made.version_hash())) == (before, True)
    assert "runtimeClassName" not in pod_of(serialize(task(pod_template=pod_template(0, site="k3s"))(double)))


@pytest.mark.parametrize(
    ("spec", "key"),
    [("A100:2", "nvidia.com/gpu"), ("MI300X:2", "amd.com/gpu"), ("habana.ai/gaudi:2", "habana.ai/gaudi")],
)
@pytest.mark.parametrize("keyword", ["requests", "limits", "resources"])
@pytest.mark.filterwarnings("ignore::gpuflow.GpuflowWarning")
def test_pod_template_keeps_its_gpus_when_the_task_has_resources(spec, key, keyword):
    made = pickle.loads(pickle.dumps(pod_template(spec, site="k3s")))
    resources = container_of(serialize(task(pod_template=made, **{keyword: Resources(cpu="1")})(double)))["resources"]
    assert resources["limits"][key] == resources["requests"][key] == "2"
    assert resources["limits" if keyword == "limits" else "requests"]["cpu"] == "1"


@pytest.mark.parametrize("count", ["4", "0"])
def test_a_tasks_gpu_count_overrides_that_of_pod_template(count):
    plain = task(pod_template=pod_template(2, site="k3s"), limits=Resources(gpu=count))(double)
    resources = container_of(serialize(plain))["resources"]
    assert [str(value) for value in resources["limits"].values()] == [count]
    assert not resources.get("requests")


def test_pod_template_keeps_a_gpu_that_its_base_gave_under_flytes_key():
    base = template(V1Container(name="primary", resources=V1ResourceRequirements(limits={"gpu": "1"})))
    plain = task(pod_template=pod_template(1, site="k3s", base=base), requests=Resources(cpu="2"))(double)
    assert container_of(serialize(plain))["resources"]["limits"] == {"nvidia.com/gpu": "1"}


def test_an_image_that_would_lack_gpuflow_is_refused_and_can_still_be_previewed():
    train = gpu_task(GpuSpec(torch="2.6.0"))(double)
    with pytest.raises(PlanError, match="gpuflow vendor"):
        serialize(train)
    assert preview_pod(train)["spec"]["containers"][0]["image"] == "flytekit:not-built-yet"
    listed = GpuSpec(torch="2.6.0", packages=["gpuflow @ git+https://example.invalid/gpuflow"])
    assert container_of(serialize(gpu_task(listed)(double)))["image"].startswith("flytekit:")


def test_a_local_run_only_warns_unless_told_to_be_strict(monkeypatch):
    train, later = gpu_task(128)(double), gpu_task(128)(double_later)
    assert train(x=2) == 4
    assert map_task(train)(x=[1]) == [2]
    assert asyncio.run(later(x=2)) == 4
    monkeypatch.setenv("GPUFLOW_CHECK", "strict")
    for call in (lambda: train(x=2), lambda: map_task(train)(x=[1]), lambda: asyncio.run(later(x=2))):
        with pytest.raises(GpuTaskError, match=r"error\[[a-z-]+\]: .* Fix: "):
            call()


def test_a_local_run_prints_one_line_for_the_whole_process(machine):
    Path("local.py").write_text(
        "from gpuflow import GpuSpec\n"
        "from gpuflow_flyte import gpu_task\n"
        "@gpu_task(1)\n"
        "def small() -> None: ...\n"
        "@gpu_task(GpuSpec('A100:8', framework='jax'))\n"
        "def large() -> None: ...\n"
        "small(), large(), small()\n"
    )
    brief = machine.set(HOME=Path.cwd()).file("/.dockerenv").run(sys.executable, "local.py").stderr
    assert (
        brief == "gpuflow: warning[no-gpu-found]: No NVIDIA GPU was found. Continuing, because this is a local run.\n"
    )
    assert machine.set(GPUFLOW_CHECK="warn").run(sys.executable, "local.py").stderr.count("--gpus all") == 3


def test_a_library_path_that_would_hide_the_driver_is_repaired_or_warned_of():
    user_env = {"LD_LIBRARY_PATH": "/tmp"}
    repaired = gpu_task(1, site="gke", environment=user_env)(double)
    assert (env_of(serialize(repaired))["LD_LIBRARY_PATH"], user_env) == (
        "/tmp:/usr/local/nvidia/lib64",
        {"LD_LIBRARY_PATH": "/tmp"},
    )
    with pytest.warns(GpuflowWarning, match="hides the driver"):
        gpu_task(1, environment=user_env)(double)


def test_a_python_version_alone_is_installed_or_warned_of():
    assert gpu_task(GpuSpec(python="3.10"))(double).container_image.python_version == "3.10"
    with pytest.warns(GpuflowWarning, match="nothing installs Python 3.10"):
        gpu_task(GpuSpec(python="3.10"), container_image="app:1")(double)


def test_the_tasks_own_switch_wins_over_the_submitting_shells(monkeypatch):
    monkeypatch.setenv("GPUFLOW_CHECK", "off")
    assert env_of(serialize(gpu_task(1, environment={"GPUFLOW_CHECK": "warn"})(double)))["GPUFLOW_CHECK"] == "warn"
