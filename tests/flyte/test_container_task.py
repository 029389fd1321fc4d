import pytest
from flytekit import Cache, ContainerTask, PodTemplate, Resources, TaskMetadata, kwtypes, workflow

from gpuflow import ConflictError, GpuflowWarning, GpuSpec, Site, SpecError, render
from gpuflow_flyte import GpuContainerTask, container_task, gpu_variant
from tests.support.flyte import container_of, env_of, pod_of, serialize

ARGUMENTS = ["{{.inputs.x}}", "--n={{.inputs.x}}", "two words", "", "it's", "$(X)", "é"]


def bake(gpu=1, **keywords):
    return GpuContainerTask(
        **{
            "name": "bake",
            "image": "example.invalid/bake:1",
            "command": ["bake"],
            "gpu": gpu,
            "site": "k3s",
            **keywords,
        }
    )


@pytest.mark.parametrize("own", [{}, {"pod_template": PodTemplate()}], ids=["plain", "template"])
def test_case_3_a_gpu_task_has_the_limit_and_the_runtime_class(own):
    serialized = serialize(bake(requests=Resources(cpu="2"), input_data_dir="/in", output_data_dir="/out", **own))
    assert container_of(serialized)["resources"] == {
        "requests": {"cpu": "2", "nvidia.com/gpu": "1"},
        "limits": {"nvidia.com/gpu": "1"},
    }
    assert pod_of(serialized)["runtimeClassName"] == "nvidia"
    assert serialized["k8sPod"]["dataConfig"] == {"enabled": True, "inputPath": "/in", "outputPath": "/out"}


def test_case_3_a_cpu_task_has_neither():
    assert serialize(bake(0)) == serialize(ContainerTask("bake", "example.invalid/bake:1", ["bake"]))


def test_the_serialized_command_checks_and_then_runs_with_every_argument_intact(machine):
    serialized = serialize(bake(command=["printf", "%s\\n"], arguments=ARGUMENTS, inputs=kwtypes(x=int)), fast=True)
    command = [*container_of(serialized)["command"], *container_of(serialized)["args"]]
    assert sum(len(part.encode()) for part in command) <= 96_000
    assert machine.set(**env_of(serialized)).run(*command).returncode == 78
    assert machine.driver().run(*command).stdout.split("\n")[:-1] == ARGUMENTS


def test_the_check_can_come_from_a_config_map_or_the_image():
    task = bake(GpuSpec(shm="1Gi"), site=Site(check_from="configmap"))
    serialize(task)
    mounted = serialize(task)  # a second time, as for a second workflow
    assert [volume["name"] for volume in pod_of(mounted)["volumes"]] == ["gpuflow-shm", "gpuflow-check"]
    assert pod_of(mounted)["volumes"][1]["configMap"]["name"] in render("configmap", 1)
    installed = serialize(gpu_variant(task, "installed", 1, check_from="image"))
    assert "volumes" not in pod_of(installed)
    assert all(len(container_of(each)["command"][2]) < 1000 for each in (mounted, installed))


def test_check_off_leaves_the_command_alone():
    assert container_of(serialize(bake(GpuSpec(check="off"))))["command"] == ["bake"]
    assert "command" not in container_of(serialize(bake(GpuSpec(check="off"), command=None)))


def test_keywords_that_flytekit_ignores_work():
    metadata = TaskMetadata(interruptible=True, pod_template_name="base")
    serialized = serialize(bake(retries=3, timeout=60, shared_memory="1Gi", metadata=metadata, environment={"A": "1"}))
    assert {
        "retries": {"retries": 3},
        "timeout": "60s",
        "interruptible": True,
        "podTemplateName": "base",
    }.items() <= serialized["metadata"].items()
    assert (serialized["extendedResources"]["sharedMemory"]["sizeLimit"], env_of(serialized)["A"]) == ("1Gi", "1")
    assert metadata == TaskMetadata(interruptible=True, pod_template_name="base")


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"limit": Resources(gpu="1")}, TypeError, "Did you mean `limits`"),
        ({"check_from": "config"}, SpecError, "Did you mean `configmap`"),
        ({"image": None}, SpecError, "no image"),
        ({"command": None}, SpecError, "entrypoint"),
        ({"command": "bake --now"}, SpecError, "as a list"),
        ({"retries": 1, "metadata": TaskMetadata(retries=2)}, ConflictError, "1 as a keyword and 2"),
    ],
)
def test_mistakes_are_errors(keywords, error, message):
    with pytest.raises(error, match=message):
        bake(**keywords)


def test_a_cache_object_works():
    assert serialize(bake(cache=Cache(version="7")))["metadata"]["discoveryVersion"] == "7"


def test_a_template_override_fails_loudly_and_a_variant_works():
    task = bake()

    @workflow
    def flow() -> None:
        task().with_overrides(pod_template=PodTemplate())

    with pytest.raises(ConflictError, match="gpu_variant"):
        serialize(flow)
    assert container_of(serialize(gpu_variant(task, "big", 4)))["resources"]["limits"] == {"nvidia.com/gpu": "4"}


@pytest.mark.parametrize(("check_from", "warned"), [("inline", ["inline-checks-too-large"]), ("configmap", [])])
def test_the_tenth_inline_check_warns_once(check_from, warned, monkeypatch, recwarn):
    monkeypatch.setattr(container_task, "_inline_tasks", set())  # as in a new process

    def codes_after(*numbers):
        for number in numbers:
            serialize(bake(name=f"bake{number}", check_from=check_from))
        return [each.message.code for each in recwarn if getattr(each.message, "code", "").startswith("inline")]

    assert (codes_after(*range(9), 0), codes_after(9, 9, 10)) == ([], warned)


def test_an_image_without_a_shell_keeps_its_command_unless_that_can_run_the_check():
    image = "gcr.io/distroless/cc-debian12"
    with pytest.warns(GpuflowWarning, match="not checked.*`bake`.*has no shell"):
        unchecked = serialize(bake(image=image, check_from="configmap"))
    assert container_of(unchecked)["command"] == ["bake"]
    assert container_of(unchecked)["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    assert "volumes" not in pod_of(unchecked)
    assert "gpuflow" in container_of(serialize(bake(image=image, command=["python3", "bake.py"])))["command"][2]
