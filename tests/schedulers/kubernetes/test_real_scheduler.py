"""Every pod that gpuflow makes, before a real API server and a real scheduler."""

import itertools
import json
import os
import threading
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from gpuflow import GpuSpec, Site, render, resolve
from gpuflow.schedulers.kubernetes.pod import apply_placement
from tests.support import skips
from tests.support.arguments import AWKWARD
from tests.support.clusters import REQUESTS, add_mixed_nodes
from tests.support.metaflow import ApiServer, Flows, argo_pod
from tests.support.presets import KUBERNETES_PRESETS
from tests.support.s3 import serve_s3
from tests.testbed.cluster import PODS
from tests.testbed.sandbox import wait_until

pytestmark = pytest.mark.cluster

ROOT = Path(__file__).parents[3]
# Kubeflow's CustomResourceDefinitions are not part of this repository.
CRDS = Path(os.environ.get("GPUFLOW_TEST_CRDS", ROOT.parent / "shared/crds"))
FIELDS = {"image": "example.invalid/app:1", "shm": "1Gi", "env": {"A": "$(B)"}}


def body() -> None:
    pass


def rendered_pods(spec, site):
    manifests = {
        kind: YAML(typ="safe").load(render(kind, spec, ["train"], site=site))
        for kind in ("pod", "job", "deployment", "mpijob")
    }
    roles = manifests["mpijob"]["spec"]["mpiReplicaSpecs"]
    templates = {kind: manifests[kind]["spec"]["template"] for kind in ("job", "deployment")}
    return {
        "pod": manifests["pod"],
        **templates,
        "worker": roles["Worker"]["template"],
        "launcher": roles["Launcher"]["template"],
    }


def flyte_pods(spec, site):
    from flytekit import Resources, task

    from gpuflow_flyte import GpuContainerTask, gpu_task, pod_template, preview_pod

    own = {"site": site, "requests": Resources(cpu="1", mem="1Gi")}
    tasks = {
        "flyte": gpu_task(spec, **own)(body),
        "container": GpuContainerTask("bake", command=["bake"], gpu=spec, **own),
        "template": task(pod_template=pod_template(spec, site=site))(body),
    }
    return {name: preview_pod(each) for name, each in tasks.items()}


def flyte2_pods(spec, site):
    import flyte

    from gpuflow_flyte.v2 import GpuContainerTask, GpuEnvironment, preview_pod

    own = {"gpu": spec, "site": site, "resources": flyte.Resources(cpu=1, memory="1Gi")}
    tasks = {
        "flyte2": GpuEnvironment(name="gpus", **own).task(body),
        "flyte2-container": GpuContainerTask("bake", command=["bake"], **own),
    }
    return {name: preview_pod(each) for name, each in tasks.items()}


def write_branches(path, steps):
    source = (
        "from metaflow import *\nfrom gpuflow import GpuSpec\nfrom gpuflow_metaflow import gpu\nclass Flow(FlowSpec):\n"
    )
    source += f" @step\n def start(self):\n  self.next({', '.join(f'self.{step}' for step in steps)})\n"
    for step, (preset, request) in steps.items():
        source += f" @gpu(GpuSpec({request!r}, **{FIELDS}), site={preset!r}, on='kubernetes')\n"
        source += f" @step\n def {step}(self):\n  self.next(self.join)\n"
    source += " @step\n def join(self, inputs):\n  self.next(self.end)\n @step\n def end(self):\n  pass\nFlow()\n"
    path.write_text(source)


@pytest.fixture(scope="module")
def metaflow_pods(_control_plane, tmp_path_factory):
    """Argo's template for each preset and request, and a submitted Job for each preset.

    Each Job costs a Metaflow process, so the presets take the requests in turn.
    """
    steps = {f"branch{number}": pair for number, pair in enumerate(itertools.product(KUBERNETES_PRESETS, REQUESTS))}
    submitted_pairs = set(zip(KUBERNETES_PRESETS, itertools.cycle(REQUESTS)))
    submitted = {step: pair for step, pair in steps.items() if pair in submitted_pairs}
    directory = tmp_path_factory.mktemp("flow")
    write_branches(directory / "flow.py", submitted)
    with pytest.MonkeyPatch.context() as patch, serve_s3() as s3:
        patch.chdir(directory)
        for name, value in {
            "KUBECONFIG": directory / "kubeconfig",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
        }.items():
            patch.setenv(name, str(value))
        flows, all_submitted = Flows(directory / "home", s3), threading.Barrier(len(submitted))
        with ApiServer() as api:
            api.kubelet = lambda _: all_submitted.wait(300) + 1
            flows.command("--datastore=s3", "run", "--max-workers", len(submitted))
            api.shutdown()
        write_branches(directory / "flow.py", steps)
        templates = flows.argo()
    jobs = {job["metadata"]["annotations"]["metaflow/step_name"]: job["spec"]["template"] for job in api.submitted}
    pods = {pair: {"argo": argo_pod(templates[step])} for step, pair in steps.items()}
    for step, pair in submitted.items():
        pods[pair]["metaflow"] = jobs[step]
    return pods


@pytest.mark.parametrize("preset", KUBERNETES_PRESETS)
def test_every_pod_is_valid_and_lands_on_the_right_node(preset, cluster, metaflow_pods):
    add_mixed_nodes(cluster, preset)
    cluster.wait_for_scheduler()
    expected = {}
    for request, node in REQUESTS.items():
        spec = GpuSpec(request, **FIELDS)
        for target, pod in {
            **rendered_pods(spec, preset),
            **flyte_pods(spec, preset),
            **flyte2_pods(spec, preset),
            **metaflow_pods[preset, request],
        }.items():
            cluster.add_pod(f"{target}-{node}", pod)
            expected[f"{target}-{node}"] = "cpu" if target == "launcher" else node
    assert {name: cluster.verdict(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("spec", "node"),
    [
        (GpuSpec("24GB+"), "big"),
        (GpuSpec(min_capability="8.6"), "big"),
        (GpuSpec(torch="2.6.0"), "small"),
        (GpuSpec("V100"), None),
    ],
    ids=str,
)
def test_minimums_and_the_builds_limits_steer_the_pod(spec, node, cluster):
    for name, mib, major, minor in (("small", 15360, 7, 5), ("big", 183359, 10, 0)):
        labels = {
            "nvidia.com/gpu.memory": mib,
            "nvidia.com/gpu.compute.major": major,
            "nvidia.com/gpu.compute.minor": minor,
        }
        cluster.add_node(name, {"nvidia.com/gpu": 8}, {key: str(value) for key, value in labels.items()})
    cluster.wait_for_scheduler()
    pod = apply_placement({"spec": {"containers": [{"name": "c", "image": "i"}]}}, resolve(spec, "aks").placement, "c")
    for number in range(3):  # were both nodes allowed, the scheduler would spread these
        cluster.add_pod(f"p{number}", pod)
    assert {cluster.verdict(f"p{number}") for number in range(3)} == {node}


def test_preferred_models_fill_in_their_order(cluster):
    for name in ("nvidia-tesla-t4", "nvidia-l4", "nvidia-h100-80gb"):
        cluster.add_node(name, {"nvidia.com/gpu": 2}, {"cloud.google.com/gke-accelerator": name})
    cluster.wait_for_scheduler()
    nodes = []
    for number in range(6):
        spec = GpuSpec(image="i", check="off", prefer="H100,L4")
        cluster.create(render("pod", spec, ["train"], site="gke", name=f"p{number}"))
        nodes.append(cluster.verdict(f"p{number}"))
    assert nodes == ["nvidia-h100-80gb"] * 2 + ["nvidia-l4"] * 2 + ["nvidia-tesla-t4"] * 2


def test_a_slice_by_its_product_label_is_a_valid_pod(cluster):
    site = Site("generic", labels="gfd", mig_strategy="single")
    assert "created" in cluster.create(render("pod", GpuSpec("mig-1g.5gb", image="i"), ["train"], site=site))


@pytest.mark.parametrize("kind", ["pod", "job", "deployment"])
def test_kubectl_reads_the_yaml_as_it_was_meant(kind, cluster):
    text = render(
        kind, GpuSpec("A100", **FIELDS), ["echo", *AWKWARD], workers=1 if kind == "pod" else 2, cpu="2", memory="4Gi"
    )
    stored = json.loads(cluster.create(text, "--dry-run=server", "-o", "json"))["spec"]
    ours = YAML(typ="safe").load(text)["spec"]
    commands = [spec.get("template", {"spec": spec})["spec"]["containers"][0]["command"] for spec in (stored, ours)]
    assert commands[0] == commands[1]


def test_the_jobs_pods_are_made_and_scheduled(cluster):
    add_mixed_nodes(cluster, "k3s")
    cluster.wait_for_scheduler()
    cluster.create(render("job", GpuSpec("T4", **FIELDS), ["train"], site="k3s", workers=2))
    cluster.kubectl("wait", "job/gpu-job", "--for=jsonpath={.status.active}=2")
    assert [cluster.verdict(pod["metadata"]["name"]) for pod in cluster.request("GET", PODS)["items"]] == ["t4", "t4"]


def test_the_mpijob_passes_kubeflows_schema(cluster):
    if not (CRDS / "mpijob.yaml").exists():
        pytest.skip(skips.NO_MPI_CRD)
    cluster.kubectl("apply", "--server-side", "-f", CRDS / "mpijob.yaml")
    wait_until(lambda: cluster.answers("/apis/kubeflow.org/v2beta1/mpijobs"), "the definition to be served")
    wait_until(lambda: "mpijobs" in cluster.kubectl("api-resources", "--api-group=kubeflow.org"), "its discovery")
    assert "created" in cluster.create(
        render("mpijob", GpuSpec("RTX3060", **FIELDS), ["train"], workers=3), "--dry-run=server"
    )
