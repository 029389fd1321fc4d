"""`fit`'s judgement on saved objects, and its client on servers that misbehave."""

import json
import socket
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from gpuflow.schedulers.kubernetes.fit.capacity import capacities
from gpuflow.schedulers.kubernetes.fit.cluster_state import ClusterState
from gpuflow.schedulers.kubernetes.fit.quota import check_quotas
from gpuflow.schedulers.kubernetes.fit.verdict import judge
from gpuflow.schedulers.kubernetes.fit.workload import Role, Workload, from_manifests
from tests.support.clusters import point_at

GPU = "nvidia.com/gpu"


def node(name, gpus=1, cpu=8, **labels):
    return {
        "metadata": {"name": name, "labels": labels},
        "status": {"allocatable": {GPU: gpus, "cpu": cpu, "pods": 99}},
    }


def pod(gpus=1, cpu=1, owner="Job", phase="Running", **spec):
    return {
        "metadata": {"ownerReferences": [{"kind": owner}]},
        "spec": {"containers": [{"resources": {"limits": {GPU: gpus, "cpu": cpu}}}], **spec},
        "status": {"phase": phase},
    }


def verdict(nodes, running, *roles, **seen):
    result = judge(
        ClusterState(
            Workload("job", tuple(Role(f"r{n}", *each) for n, each in enumerate(roles))),
            capacities(nodes, running),
            **seen,
        )
    )
    return result.fits_now, [each.code + " w" * (each.severity == "warning") for each in result.findings]


@pytest.mark.parametrize(
    ("tenant", "expected"),
    [
        (pod(0, 6, nodeName="a"), (False, ["gpus-busy w"])),
        (pod(0, 6, nodeName="a", owner="DaemonSet"), (False, ["insufficient-cpu-or-memory"])),
        (pod(1, 6, nodeName="a", phase="Succeeded"), (True, [])),
        (pod(1, 6, phase="Pending"), (True, [])),
    ],
)
def test_waiting_helps_only_against_pods_that_finish(tenant, expected):
    assert verdict([node("a")], [tenant], [pod(cpu=4)]) == expected


def test_the_choosiest_role_is_placed_first():
    nodes = [node("a", zone="x"), node("b")]
    assert verdict(nodes, [], [pod()], [pod(nodeSelector={"zone": "x"})]) == (True, [])
    assert verdict(nodes, [], [pod(), 2], [pod(nodeSelector={"zone": "x"})]) == (False, ["gang-does-not-fit"])


def test_a_fault_of_some_nodes_is_a_warning():
    nodes = [
        node("a", 4),
        node("b", 0, **{f"{GPU}.present": "true"}),
        node("c", 4, **{f"{GPU}.sharing-strategy": "mps"}),
    ]
    assert verdict(nodes, [], [pod(2)]) == (True, ["device-plugin-not-running w", "shared-gpu-request-over-one w"])


def test_what_is_not_seen_or_not_modelled_is_said():
    assert verdict([node("a")], [], [pod()], sees_all_pods=False) == (None, ["cluster-not-seen w"])
    assert verdict([node("a")], [], [pod(volumes=[{"persistentVolumeClaim": {}}])]) == (None, ["cluster-not-seen w"])


def test_a_slice_under_the_usual_key_is_warned_of_unless_it_is_asked_for():
    partition = {"cloud.google.com/gke-gpu-partition-size": "1g.5gb"}
    nodes = [node("whole"), node("sliced", 7, **partition)]
    assert verdict(nodes, [], [pod()]) == (True, ["wrong-gpu w"])
    assert verdict(nodes, [], [pod(nodeSelector=partition)]) == (True, [])


def test_a_resource_that_no_node_has_is_not_blamed_on_cpu_or_memory():
    asks = {"spec": {"containers": [{"resources": {"limits": {GPU: 1, "rdma/hca": 1}}}]}}
    assert verdict([node("a")], [], [asks]) == (False, ["resource-name-mismatch"])


def test_a_cordoned_node_is_not_one_to_tolerate():
    cordoned = {**node("a"), "spec": {"unschedulable": True}}
    (finding,) = judge(ClusterState(Workload("job", (Role("r", pod()),)), capacities([cordoned], []))).findings
    assert ("uncordoned" in finding.fix, "Add a toleration" in finding.fix) == (True, False)


TEMPLATE = {"spec": pod()["spec"]}


def workloads_of(kind, **spec):
    Path("job.json").write_text(json.dumps({"kind": kind, "spec": spec}))
    return from_manifests(Path("job.json").read_text(), "job.json")


@pytest.mark.parametrize(
    ("kind", "spec", "replicas", "is_gang"),
    [
        ("Job", {"parallelism": 8, "completions": 2, "template": TEMPLATE}, [2], False),
        ("Job", {"parallelism": 2, "completions": 2, "completionMode": "Indexed", "template": TEMPLATE}, [2], True),
        ("Job", {"parallelism": 2, "completions": 90, "completionMode": "Indexed", "template": TEMPLATE}, [2], False),
        ("RayCluster", {"workerGroupSpecs": [{"replicas": 2, "numOfHosts": 4, "template": TEMPLATE}]}, [8], True),
        ("PyTorchJob", {"elasticPolicy": {}, "Worker": {"replicas": 3, "template": TEMPLATE}}, [3], False),
        (
            "LeaderWorkerSet",
            {
                "replicas": 2,
                "leaderWorkerTemplate": {"size": 4, "leaderTemplate": TEMPLATE, "workerTemplate": TEMPLATE},
            },
            [2, 6],
            True,
        ),
    ],
)
def test_how_many_pods_run_at_once(kind, spec, replicas, is_gang):
    (workload,) = workloads_of(kind, **spec)
    assert ([role.replicas for role in workload.roles], workload.is_gang) == (replicas, is_gang)


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        (
            "RayCluster",
            {"head": {"template": {"spec": pod(0)["spec"]}}, "groups": [{"replicas": 0, "template": TEMPLATE}]},
        ),
        ("InferenceService", {"predictor": {"model": {"resources": {"limits": {GPU: 1}}}}}),
        ("Workflow", {"templates": [{"container": {"image": "i"}, "podSpecPatch": json.dumps(TEMPLATE["spec"])}]}),
    ],
)
def test_gpus_that_belong_to_no_judged_pod_leave_the_verdict_open(kind, spec):
    (workload,) = workloads_of(kind, **spec)
    result = judge(ClusterState(workload, capacities([node("cpu", 0)], [])))
    assert (result.fits_now, "job.json:1" in result.findings[0].evidence[0]) == (None, True)


def test_an_argo_template_takes_its_workflows_selector_unless_it_has_one():
    step = {"container": {"image": "i"}}
    workloads = workloads_of(
        "Workflow", nodeSelector={"a": "1"}, templates=[step, {**step, "nodeSelector": {"b": "2"}}]
    )
    assert [each.roles[0].pod["spec"]["nodeSelector"] for each in workloads] == [{"a": "1"}, {"b": "2"}]


@pytest.mark.parametrize("command", [["fit", "1"], ["site", "detect"], ["explain", "--pod", "p"]])
def test_a_silent_server_times_out_and_a_missing_kubeconfig_is_named(command, cli):
    done = cli(*command)
    assert (done.exit_code, "there is no such file" in done.stderr) == (2, True)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        point_at(silent.getsockname()[1])
        done = cli(*command, "--timeout", "0.2")
    assert (done.exit_code, "no answer from http://127.0.0.1" in done.stderr) == (1, True)
    assert cli(*command, "--context", "other").exit_code == 2


def test_a_web_server_is_not_taken_for_a_cluster(cli):
    Path("api/v1").mkdir(parents=True)
    Path("api/v1/nodes").write_text("<html>")
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        point_at(server.server_port)
        done = cli("site", "detect")
        server.shutdown()
    assert (done.exit_code, "does not answer like an API server" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "text", "said"),
    [
        (["-"], "kind: Service", "contains no pod"),
        (
            ["-"],
            "spec: {nodeSelector: {a: true}, containers: [{image: i}]}",
            "`nodeSelector.a` is True. Put it in quotes",
        ),
        (["-", "--workers", "2"], "", "do not apply to a file"),
        (["1", "--timeout", "nan"], "", "not between 0 and 3600 seconds"),
        (["absent.yaml"], "", "cannot read absent.yaml"),
        (["1", "--workers", "0"], "", "not a number of workers"),
    ],
)
def test_bad_input_is_refused_before_the_cluster_is_asked(arguments, text, said, cli):
    done = cli("fit", *arguments, input=text)
    assert (done.exit_code, said in done.stderr) == (2, True)


@pytest.mark.parametrize(("restart_policy", "codes"), [("Always", ["quota-exceeded"]), (None, [])])
def test_a_quota_on_limits_counts_a_sidecar_but_not_a_smaller_init_container(restart_policy, codes):
    container = {"name": "a", "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "2"}}}
    spec = {"containers": [container], "initContainers": [{**container, "restartPolicy": restart_policy}]}
    quota = {"metadata": {"name": "q"}, "spec": {"hard": {"limits.cpu": "6"}}}
    findings = check_quotas([quota], [Role("worker", {"spec": spec}, 2)], is_gang=True)
    assert [finding.code for finding in findings] == codes
