"""`fit`, `site detect` and `explain --pod` before a real API server, and against a real scheduler."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from gpuflow import GpuSpec, render
from gpuflow.site.loader import load_site
from tests.support.clusters import GPU_TAINT, REQUESTS, add_mixed_nodes
from tests.support.manual import PAGES, assert_session, blocks
from tests.support.presets import KUBERNETES_PRESETS
from tests.support.random_clusters import random_node, random_pod, random_tenant
from tests.testbed.cluster import NODES, PODS
from tests.testbed.sandbox import wait_until

pytestmark = pytest.mark.cluster

GPU, PRODUCT = "nvidia.com/gpu", "nvidia.com/gpu.product"
QUOTAS = "/api/v1/namespaces/default/resourcequotas"
IMAGE = "example.invalid/app:1"
EXAMPLES = Path(__file__).parents[4] / "examples"


def pod(gpus=1, **spec):
    container = {"name": "c", "image": IMAGE, "resources": {"limits": {GPU: gpus}}}
    return {"kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [container], **spec}}


@pytest.fixture
def fit(cli):
    def run(*arguments, manifest=None):
        text = manifest if manifest is None or isinstance(manifest, str) else json.dumps(manifest)
        done = cli("fit", "--json", *(["-"] if text else []), *arguments, input=text)
        result = json.loads(done.stdout or pytest.fail(done.stderr))
        assert done.exit_code == (0 if result["ok"] else 1)
        result["codes"] = [each["code"] + " w" * (each["severity"] == "warning") for each in result["findings"]]
        return result

    return run


def add_quota(cluster, **hard):
    cluster.request("POST", QUOTAS, {"metadata": {"name": "team"}, "spec": {"hard": hard}})
    wait_until(lambda: cluster.request("GET", f"{QUOTAS}/team")["status"].get("used"), "the quota to be counted")


def test_fit_agrees_with_the_scheduler_on_seeded_random_clusters(cluster, fit):
    outcomes = []
    for seed in range(240):
        chance = random.Random(seed)
        names = [f"n{seed}-{number}" for number in range(chance.randint(1, 5))]
        for name in names:
            cluster.add_node(name, **random_node(chance))
            if chance.random() < 0.4:
                cluster.add_pod(f"tenant-{name}", random_tenant(chance, name))
        cluster.wait_for_scheduler()
        manifest = random_pod(chance)
        result = fit(manifest=manifest)
        cluster.add_pod(f"p{seed}", manifest)
        node = cluster.verdict(f"p{seed}")
        assert result["fits_now"] == bool(node), (seed, result)
        assert not node or any(node in group["nodes"] for group in result["groups"] if group["verdict"] == "fits"), seed
        assert node or result["findings"], seed
        outcomes += ["bound"] if node else result["codes"]
        cluster.delete_pods()
        cluster.request("DELETE", NODES)
    assert outcomes.count("bound") > 40
    assert len(set(outcomes)) >= 8  # so the seeds reach every filter


@pytest.mark.parametrize(
    ("nodes", "arguments", "codes", "said"),
    [
        ([{}], ["1"], ["no-gpu-nodes"], "scaled to zero"),
        ([{"labels": {PRODUCT: "Tesla-T4"}}], ["1"], ["device-plugin-not-running"], "n0 has the label"),
        ([{"resources": {f"{GPU}.shared": 4}}], ["1"], ["resource-name-mismatch"], f"{GPU}.shared is offered"),
        ([{"resources": {GPU: 4}}] * 2, ["8"], ["more-gpus-than-any-node"], "the most on one node is 4"),
        ([{"resources": {GPU: 1}, "labels": {PRODUCT: "Tesla-T4"}}], ["L4"], ["selector-matches-no-node"], "Tesla-T4"),
        (
            [{"resources": {GPU: 1, "memory": "8Gi"}, "taints": [{"key": "team", "effect": "NoSchedule"}]}, {}],
            ["2", "--memory", "16Gi"],
            ["more-gpus-than-any-node", "insufficient-cpu-or-memory", "missing-toleration"],
            "team:NoSchedule is on 1 node",
        ),
        (
            [{"resources": {GPU: 1}}],
            ["1", "--runtime-class", "nvidia"],
            ["runtime-class-not-found"],
            "runtime classes: none",
        ),
        (
            [{"resources": {GPU: 8}, "labels": {f"{GPU}.sharing-strategy": "mps"}}],
            ["2"],
            ["shared-gpu-request-over-one"],
            "n0",
        ),
        ([{"resources": {GPU: 3}}] * 2, ["2", "--workers", "3"], ["gang-does-not-fit"], "room for 2 of 3 pods"),
        ([{"resources": {GPU: 4}, "taints": [GPU_TAINT]}] * 2, ["2", "--workers", "4"], [], '"free_gpus": 8'),
        ([{"resources": {"example.com/card": 1}}], ["example.com/card:2"], ["more-gpus-than-any-node"], "is 1"),
    ],
)
def test_each_cause_on_the_nodes(nodes, arguments, codes, said, cluster, fit):
    for number, node in enumerate(nodes):
        cluster.add_node(f"n{number}", **node)
    result = fit(*arguments)
    assert (result["codes"], said in json.dumps(result)) == (codes, True)
    assert not cluster.request("GET", PODS)["items"]


def test_busy_gpus_are_a_warning_and_the_table_says_so(cluster, fit, cli):
    cluster.add_node("gpu", {GPU: 2}, {PRODUCT: "Tesla-T4"})
    cluster.add_node("cpu")
    cluster.add_pod("tenant", pod(nodeName="gpu"))
    result = fit("2")
    assert (result["ok"], result["fits_now"], result["codes"]) == (True, False, ["gpus-busy w"])
    assert [" ".join(line.split()) for line in cli("fit", "2").stdout.splitlines()[:5]] == [
        "The job fits, but has to wait.",
        "",
        "nodes GPUs on each free verdict",
        f"gpu 2 x {GPU} (Tesla-T4) 1 busy: {GPU}",
        f"cpu none no {GPU}",
    ]


def test_quotas(cluster, fit):
    cluster.add_node("gpu", {GPU: 8})
    add_quota(cluster, **{f"requests.{GPU}": "2", "requests.cpu": "10", f"limits.{GPU}": "1"})
    assert fit("2", "--cpu", "1")["codes"] == []
    assert fit("3", "--cpu", "1")["codes"] == ["quota-exceeded"]
    assert fit("1", "--cpu", "1", "--workers", "3")["codes"] == ["quota-exceeded"]
    assert fit("3")["codes"] == ["quota-exceeded", "quota-requires-cpu-memory"]


def test_a_missing_handler_and_the_clouds_quota(cluster, fit):
    cluster.add_node("gpu", {GPU: 1})
    cluster.add_runtime_class("nvidia")
    cluster.request("PATCH", f"{NODES}/gpu/status", {"status": {"runtimeHandlers": [{"name": "runc"}]}})
    event = {"type": "Warning", "message": "Node scale up in zones a failed: GCE quota exceeded."}
    events = "/api/v1/namespaces/default/events"
    cluster.request("POST", events, {**event, "metadata": {"name": "e"}, "involvedObject": {"namespace": "default"}})
    assert fit("1", "--runtime-class", "nvidia")["codes"] == ["runtime-handler-not-configured"]
    assert fit("2")["codes"] == ["more-gpus-than-any-node", "cloud-gpu-quota w"]


def test_case_2_a_misplaced_key_does_not_pass_as_a_cpu_pod(cluster, fit):
    cluster.add_node("cpu")
    assert fit(EXAMPLES / "case2_broken.yaml")["codes"] == ["gpu-key-misplaced"]


def test_case_5_the_gang_fits_until_the_launcher_takes_a_gpu(cluster, fit):
    for number in range(3):
        cluster.add_node(f"n{number}", {GPU: 1}, {PRODUCT: "NVIDIA-GeForce-RTX-3060"})
    cluster.add_runtime_class("nvidia")
    assert fit(manifest=subprocess.check_output([sys.executable, EXAMPLES / "case5_mpijob.py"], text=True))["fits_now"]
    roles = {"Launcher": {"template": pod()}, "Worker": {"replicas": 3, "template": pod()}}
    assert fit(manifest={"kind": "MPIJob", "spec": {"mpiReplicaSpecs": roles}})["codes"] == ["gang-does-not-fit"]


def test_what_a_controller_or_the_file_supplies_is_no_fault(cluster, fit):
    cluster.add_node("gpu", {GPU: 1})
    template = pod(serviceAccountName="own")
    template["spec"]["containers"][0]["volumeMounts"] = [{"name": "claimed", "mountPath": "/data"}]
    stateful = {"kind": "StatefulSet", "spec": {"replicas": 2, "template": template}}
    account = {"kind": "ServiceAccount", "metadata": {"name": "own"}}
    assert fit(manifest=[stateful, account])["codes"] == ["gang-does-not-fit w"]
    assert fit(manifest=stateful)["codes"] == ["pod-rejected", "gang-does-not-fit w"]


def test_with_few_rights_it_says_what_it_could_not_see(cluster, fit, cli):
    cluster.write_kubeconfig(Path(os.environ["KUBECONFIG"]), user="limited")
    result = fit("1")
    assert (result["codes"], result["fits_now"]) == (["cluster-not-seen w"], None)
    assert all(said in str(result) for said in ("not allowed to list nodes", "no dry run"))
    done = cli("site", "detect")
    assert (done.exit_code, done.stdout, "not allowed to list" in done.stderr) == (1, "", True)


def test_lists_are_read_to_their_last_page(cluster, fit):
    for number in range(510):
        cluster.request("POST", NODES, {"metadata": {"name": f"cpu{number}"}})
    cluster.add_node("last", {GPU: 1})
    assert fit("1")["fits_now"]


@pytest.mark.parametrize("preset", KUBERNETES_PRESETS)
def test_detect_then_render_gives_a_pod_that_schedules(preset, cluster, cli):
    add_mixed_nodes(cluster, preset)
    Path("gpuflow.toml").write_text(cli("site", "detect").stdout)
    site = load_site()
    has_gfd = preset in ("k3s", "gpu-operator", "generic")
    assert (site.preset, site.driver) == (preset, "535.183.01" if has_gfd else None)
    cluster.wait_for_scheduler()
    for request, node in REQUESTS.items():
        cluster.create(render("pod", GpuSpec(request, image=IMAGE), ["train"], name=node))
    assert [cluster.verdict(node) for node in REQUESTS.values()] == list(REQUESTS.values())


def test_explain_names_the_taint_that_keeps_a_pod_pending(cluster, cli):
    cluster.add_node("gpu", {GPU: 1}, taints=[GPU_TAINT])
    cluster.add_node("cpu")
    cluster.wait_for_scheduler()
    cluster.add_pod("p", pod())
    assert cluster.verdict("p") is None
    (finding,) = json.loads(cli("explain", "--pod", "p", "--json").stdout)["findings"]
    assert (finding["code"], finding["evidence"]) == ("missing-toleration", [f"{GPU}=present:NoSchedule is on 1 node"])
    described = json.loads(cli("explain", "--json", input=cluster.kubectl("describe", "pod", "p")).stdout)
    assert "missing-toleration" in [each["code"] for each in described["findings"][:3]]
    missing = cli("explain", "--pod", "../../nodes")
    assert (missing.exit_code, "cannot read the pod" in missing.stderr) == (2, True)


def test_the_manuals_sessions(cluster):
    add_mixed_nodes(cluster, "k3s", gpus=4)
    sessions = [text for page in PAGES for language, text in blocks(page) if language == "cluster"]
    assert sessions
    for text in sessions:
        assert_session(text)


def test_a_namespace_that_does_not_exist(cluster, fit):
    cluster.add_node("gpu", {GPU: 1})
    assert fit("1", "-n", "typo")["codes"] == ["pod-rejected"]
    named = fit(manifest={**pod(), "metadata": {"name": "p", "namespace": "to-come"}})
    assert (named["codes"], named["fits_now"]) == (["cluster-not-seen w"], None)
