"""`gpuflow patch`, as text. `test_real_kubelet` runs what it prints."""

import difflib
import json
from pathlib import Path

import pytest

from gpuflow import GpuSpec, render
from gpuflow.delivery.prestep import unwrapped
from tests.support.manual import ROOT, blocks, run_in_shell
from tests.support.patching import GPU, K3S, ONE, expectation, load, pod
from tests.testbed import tools

CHART = f"""# Source: chart/templates/secret.yaml
apiVersion: v1
kind: Secret
metadata:   {{name: keys}}
stringData:
    pem: |
        --- not a document
---
# Source: chart/templates/job.yaml
apiVersion: batch/v1
kind: Job
metadata:
    name: train   # four spaces, and é
    namespace: research
spec:
    template:
        spec:
            restartPolicy: Never
            tolerations:
                -   key: spot   # ours
                    operator: Exists
            containers:
                # the trainer
                -   name: main
                    image: 'app:1'
                    command:
                        - python
                        - train.py   # the entry point
                    args: ["--data=$(DATA)", "$$HOME", "010", yes-please]
                    env:
                        - {{name: DATA, value: /data}}
                    resources:
                        limits:
                            {GPU}: 2

                -   name: sidecar
                    image: logs:1
...
---
"""


@pytest.mark.parametrize("check_from", ["inline", "configmap", "image"])
def test_it_only_adds_lines(check_from, patch, cli):
    text = patch(CHART, "--site", "k3s", "--check-from", check_from)
    changes = difflib.SequenceMatcher(None, CHART.splitlines(), text.splitlines(), autojunk=False).get_opcodes()
    assert {tag for tag, *_ in changes} == {"equal", "insert"}
    spec, before = (load(each)[-1]["spec"]["template"]["spec"] for each in (text, CHART))
    main, sidecar = spec["containers"]
    assert (spec["runtimeClassName"], [each["key"] for each in spec["tolerations"]]) == ("nvidia", ["spot", GPU])
    assert (main["command"][:2], unwrapped(main["command"])) == (["python", "-SBc"], ["python", "train.py"])
    assert (main["args"], sidecar) == (before["containers"][0]["args"], before["containers"][1])
    assert expectation(main)["count"] == 2
    assert cli("lint", "-", "--site", "k3s", input=text).exit_code == 0


def test_the_config_map_comes_once_for_each_namespace_and_before_its_pods(patch):
    objects = load(patch(f"{CHART}{pod()}---\n{pod()}"))
    assert [(each["kind"], each["metadata"].get("namespace")) for each in objects[1:]] == [
        ("ConfigMap", "research"),
        ("Job", "research"),
        ("ConfigMap", None),
        ("Pod", None),
        ("Pod", None),
    ]


def test_another_run_replaces_the_check_of_the_first(patch):
    first = patch(CHART, "--site", "k3s")
    assert load(patch(first, *K3S)) == load(patch(CHART, *K3S))
    assert "GPUFLOW" not in patch(first, "--site", "k3s", "--check", "off")


def test_an_entrypoint_is_kept_and_an_init_container_holds_the_check(patch):
    own = f"{ONE}, args: [--serve], envFrom: [{{secretRef: {{name: s}}}}], securityContext: {{runAsUser: 7}}"
    (patched,) = load(patch(pod(own, "  initContainers: [{name: fetch, image: b}]\n"), *K3S, "--assume-shell"))
    (main,), (fetch, check) = patched["spec"]["containers"], patched["spec"]["initContainers"]
    assert ("command" in main, main["args"], fetch) == (False, ["--serve"], {"name": "fetch", "image": "b"})
    assert all(check[key] == main[key] for key in ("image", "resources", "envFrom", "securityContext"))
    assert ("args" in check, expectation(check)["count"]) == (False, 1)


@pytest.mark.parametrize(
    "text",
    [
        "kind: Deployment\nspec: {template: {spec: SPEC}}",
        "kind: CronJob\nspec: {jobTemplate: {spec: {template: {spec: SPEC}}}}",
        "kind: TFJob\nspec: {tfReplicaSpecs: {Chief: {template: {spec: SPEC}}, Worker: {template: {spec: SPEC}}}}",
        "kind: JobSet\nspec: {replicatedJobs: [{template: {spec: {template: {spec: SPEC}}}}]}",
        "kind: RayCluster\nspec: {workerGroupSpecs: [{template: {spec: SPEC}}]}",
        "kind: List\nitems: [{kind: Pod, spec: SPEC}]",
    ],
    ids=lambda text: text.split()[1],
)
def test_pods_are_found_in_each_known_kind(text, patch):
    patched = patch(text.replace("SPEC", f"{{containers: [{{name: a, image: i, command: [python], {ONE}}}]}}"), *K3S)
    assert patched.count("runtimeClassName") == patched.count("GPUFLOW_EXPECT") == text.count("SPEC")


def test_an_argo_template_gets_what_argo_has_fields_for(patch):
    step = f"{{retryStrategy: {{limit: 2}}, container: {{image: i, command: [python], {ONE}}}}}"
    text = f"kind: Workflow\nspec:\n  templates:\n  - {step}\n"
    (template,) = load(patch(text, *K3S))[0]["spec"]["templates"]
    assert json.loads(template["podSpecPatch"]) == {"runtimeClassName": "nvidia"}
    assert template["retryStrategy"] == {"limit": 2}


@pytest.mark.parametrize("inherited", ["retryStrategy: {limit: 2}", "templateDefaults: {retryStrategy: {limit: 2}}"])
def test_only_a_site_that_asks_keeps_a_gpu_steps_retries_off_failed_nodes(inherited, patch):
    gpu_step = f"container: {{image: i, {ONE}}}"
    templates = f"[{{{gpu_step}}}, {{retryStrategy: {{limit: 5}}, {gpu_step}}}, {{container: {{image: i}}}}]"
    text = f"kind: Workflow\nspec:\n  {inherited}\n  templates: {templates}\n"
    assert "nodeAntiAffinity" not in patch(text, *K3S)
    Path("gpuflow.toml").write_text("[sites.pool]\navoid_failed_nodes = true")
    patched = patch(text)
    avoids = {"affinity": {"nodeAntiAffinity": {}}}
    strategies = [template.get("retryStrategy") for template in load(patched)[0]["spec"]["templates"]]
    assert strategies == [{"limit": 2, **avoids}, {"limit": 5, **avoids}, None]
    assert f"  {inherited}\n" in patched
    assert patch(patched) == patched


@pytest.mark.parametrize(("site", "terms"), [("gke", 1), ("aks", 2)])
def test_a_pods_own_affinity_is_narrowed_in_place(site, terms, patch):
    own = """  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions:
          - key: zone  # near the data
            operator: In
            values:
            - a
"""
    text = patch(pod(spec=own), "--gpu", "T4,A100", "--site", site, "--check-from", "image")
    (required,) = load(text)[0]["spec"]["affinity"]["nodeAffinity"].values()
    assert [len(term["matchExpressions"]) for term in required["nodeSelectorTerms"]] == [2] * terms
    assert "- key: zone  # near the data" in text


def test_a_command_that_katib_will_rewrite_is_kept(patch):
    (patched,) = load(patch(pod().replace("kind: Pod", "kind: Experiment"), *K3S))
    assert (patched["spec"]["containers"][0]["command"], len(patched["spec"]["initContainers"])) == (
        ["python", "train.py"],
        1,
    )


@pytest.mark.parametrize("kind", ["ServingRuntime", "ClusterTrainingRuntime", "NeverHeardOf"])
def test_another_kind_is_named_and_left_alone(kind, patch):
    text = pod().replace("kind: Pod", f"kind: {kind}")
    assert (patch(text, *K3S), f"the {kind} `p` is left alone" in patch.said) == (text, True)


@pytest.mark.parametrize(("mode", "is_knative"), [("", True), ("Serverless", True), ("RawDeployment", False)])
def test_kserve_gets_nothing_that_knative_refuses_by_default(mode, is_knative, patch):
    containers = f"[{{name: a, image: i, command: [python], {ONE}}}, {{name: b, image: vllm/vllm-openai, {ONE}}}]"
    annotations = f"{{serving.kserve.io/deploymentMode: {mode}}}" if mode else "{}"
    text = f"kind: InferenceService\nmetadata: {{annotations: {annotations}}}\nspec:\n  predictor:\n"
    text = patch(f"{text}    containers: {containers}\n")
    assert [field in text for field in ("fieldRef", "tolerations", "initContainers")] == [not is_knative] * 3
    assert ("GPUFLOW_EXPECT" in text, "`b` stays unchecked" in patch.said) == (True, is_knative)


def test_knative_gets_a_toleration_that_the_site_asks_for(patch):
    Path("gpuflow.toml").write_text('[sites.lab]\ntolerations = [{key = "team", operator = "Exists"}]')
    spec = load(patch(pod().replace("v1\nkind: Pod", "serving.knative.dev/v1\nkind: Service")))[-1]["spec"]
    assert ([each["key"] for each in spec["tolerations"]], "podspec-tolerations" in patch.said) == (["team"], True)


def workflow(*callers):
    step = f"{{name: train, container: {{image: i, command: [python], {ONE}}}}}"
    listed = "".join(f"  - {each}\n" for each in (*callers, step))
    return f"kind: Workflow\nspec:\n  nodeSelector: {{pool: any}}\n  templates:\n{listed}"


@pytest.mark.parametrize("calls", ["steps: [[{template: train}]]", "dag: {tasks: [{template: train}]}"])
def test_an_argo_step_keeps_what_it_inherits_from_its_caller(calls, patch):
    text = workflow(f"{{name: main, nodeSelector: {{pool: research}}, tolerations: [{{key: own}}], {calls}}}")
    step = load(patch(text, "--site", "gke", "--gpu", "T4"))[-1]["spec"]["templates"][-1]
    assert step["nodeSelector"] == {"pool": "research", "cloud.google.com/gke-accelerator": "nvidia-tesla-t4"}
    assert [each["key"] for each in step["tolerations"]] == ["own", GPU]


@pytest.mark.parametrize("body", ["container: C", "containerSet: {containers: [C]}"])
def test_so_does_an_inline_template(body, patch):
    inline = body.replace(": C", ": @").replace("[C]", "[@]").replace("@", f"{{image: i, command: [python], {ONE}}}")
    steps = f"[[{{inline: {{{inline}}}}}]]"
    text = f"kind: Workflow\nspec:\n  templates:\n  - {{tolerations: [{{key: own}}], steps: {steps}}}\n"
    ((step,),) = load(patch(text))[-1]["spec"]["templates"][0]["steps"]
    assert [each["key"] for each in step["inline"]["tolerations"]] == ["own", GPU]


def test_callers_that_differ_are_not_overruled(patch, cli):
    fields = "nodeSelector: {pool: N}, tolerations: [{key: N}], steps: [[{template: train}]]"
    text = workflow(*(f"{{name: {name}, {fields.replace('N', name)}}}" for name in "ab"))
    assert load(patch(text))[-1]["spec"]["templates"][-1].keys() == {"name", "container", "volumes"}
    done = cli("patch", "--site", "gke", "--gpu", "T4", input=text)
    assert (done.exit_code, "different `nodeSelector`" in " ".join(done.stderr.split())) == (2, True)


def test_a_workloads_own_queue_gets_a_selection_by_one_label(patch, cli):
    text = pod().replace("{name: p}", "{name: p, labels: {kueue.x-k8s.io/queue-name: own}}")
    assert str(load(patch(text, "--site", "eks", "--gpu", "A100"))[-1]["spec"]["affinity"]).count("'key'") == 1
    assert "Kueue" in cli("patch", "--gpu", "A100", input=text).stderr


def test_knatives_feature_flags_are_named(patch):
    text = patch(pod().replace("v1\nkind: Pod", "serving.knative.dev/v1\nkind: Service"), *K3S)
    assert ("fieldRef" in text, "kubernetes.podspec-runtimeclassname" in patch.said) == (False, True)


def test_an_object_that_outgrows_kubectl_apply_is_named(patch):
    patch(
        pod() + "".join(f"  - {{name: c{n}, image: i, command: [python], {ONE}}}\n" for n in range(4)),
        "--check-from",
        "inline",
    )
    assert "--check-from configmap" in patch.said


def test_a_stream_that_outgrows_a_helm_release_is_named(patch):
    patch("---\n".join([pod()] * 10), "--check-from", "inline")
    assert "a Helm release holds" in patch.said


def test_a_request_does_not_go_to_a_helper_while_the_gpus_are_elsewhere(patch):
    text = f"kind: InferenceService\nspec: {{model: {{{ONE}}}}}\n---\n{pod('command: [python]')}"
    assert patch(text, "--gpu", "T4") == text


def test_json_stays_json(patch):
    text = patch(json.dumps(load(CHART)[1], indent=2), *K3S)
    assert [json.loads(text)] == load(patch(CHART, *K3S))[1:]


def test_an_edit_of_an_anchor_does_not_reach_its_other_uses(patch):
    text = f"""kind: Pod
spec:
  containers:
  - name: gpu
    image: i
    command: &command [python]
    env: &env
    - {{name: A, value: b}}
    {ONE}
  - {{name: cpu, image: i, command: *command, env: *env}}
"""
    gpu, cpu = load(patch(text, *K3S))[0]["spec"]["containers"]
    assert (cpu, expectation(gpu)["count"]) == (load(text)[0]["spec"]["containers"][1], 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_however_it_is_saved(encoding, patch, cli):
    Path("a.yaml").write_bytes(CHART.replace("\n", "\r\n").encode(encoding))
    assert cli("patch", "a.yaml", *K3S).stdout == patch(CHART, *K3S)


def test_a_request_adds_the_model_and_keeps_the_containers_count(patch):
    spec = load(patch(CHART, "--gpu", "L4", "--site", "gke"))[-1]["spec"]["template"]["spec"]
    expected = expectation(spec["containers"][0])
    assert spec["nodeSelector"] == {"cloud.google.com/gke-accelerator": "nvidia-l4"}
    assert (expected["count"], expected["models"][0]["name"]) == (2, "L4")


def test_a_request_goes_to_the_only_container(patch):
    (container,) = load(patch(pod("command: [python]"), "--gpu", "2"))[-1]["spec"]["containers"]
    assert container["resources"]["limits"] == {GPU: "2"}


def test_a_claim_gets_the_check_and_no_key(patch):
    claims = "  resourceClaims: [{name: gpu, resourceClaimTemplateName: t}]\n"
    (container,) = load(patch(pod("resources: {claims: [{name: gpu}]}, command: [python]", claims), *K3S))[0]["spec"][
        "containers"
    ]
    assert (container["resources"], expectation(container).get("count")) == ({"claims": [{"name": "gpu"}]}, None)


def test_a_sites_queue_goes_on_the_job_and_yields_to_its_own(patch):
    Path("gpuflow.toml").write_text('[sites.lab]\nqueue = "team"')
    job = load(patch(CHART))[-1]
    assert (job["metadata"]["labels"], "metadata" in job["spec"]["template"]) == (
        {"kueue.x-k8s.io/queue-name": "team"},
        False,
    )
    assert "team" not in patch(pod().replace("{name: p}", "{name: p, labels: {kueue.x-k8s.io/queue-name: own}}"))


@pytest.mark.parametrize("target", ["job", "torchrun"])
def test_a_rendered_job_is_not_checked_twice(target, patch):
    text = render(target, GpuSpec(2, image="app:1"), ["train"], site="k3s")
    assert patch(text, "--site", "k3s", "--check-from", "inline").count("_gf_bundle=") == text.count("_gf_bundle=") > 0


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "nothing is changed"),
        (pod("command: [python]"), "nothing is changed"),
        (pod(f"resources: {{{GPU}: 1}}"), "Run `gpuflow lint` to see the fix"),
        (f"kind: Other\nspec: {{model: {{{ONE}}}}}\n", "outside any container, so it is not patched"),
    ],
)
def test_what_is_left_alone_is_said(text, said, patch):
    assert (patch(text), said in patch.said) == (text, True)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (pod(ONE, image="gcr.example/distroless/cc"), "has no shell"),
        (pod(ONE, image="k8s.example/pause:3.9"), "has no shell"),
        (pod(f"{ONE}, env: [{{name: NVIDIA_DRIVER_CAPABILITIES, value: graphics}}]"), "leaves out `compute`"),
    ],
)
def test_a_container_that_the_check_would_break_gets_only_the_placement(text, why, patch):
    text = patch(text, *K3S)
    assert ("runtimeClassName" in text, "GPUFLOW" in text, why in patch.said) == (True, False, True)


def test_a_switch_from_the_callers_environment_is_reported(patch, monkeypatch):
    monkeypatch.setenv("GPUFLOW_IGNORE", "wrong-gpu")
    assert ("wrong-gpu" in patch(pod(), *K3S), "GPUFLOW_IGNORE=wrong-gpu from" in patch.said) == (True, True)


@pytest.mark.parametrize(
    ("text", "flags", "status", "said"),
    [
        ("a: [", [], 2, "not valid YAML"),
        ("just words", [], 2, "not a Kubernetes manifest"),
        ("kind: Pod\nspec:\n  image: {{ .Values.image }}", [], 2, "helm template"),
        (pod(ONE.replace("1", "0.5")), [], 2, "not a whole number"),
        (pod(f"{ONE}, env: A=b"), [], 2, "env"),
        (pod().replace("{name: p}", "{labels: abc}"), [], 2, "`metadata.labels`"),
        (pod(f"{ONE}, command: train"), [], 2, "command"),
        (pod(spec="  runtimeClassName: kata\n"), ["--site", "k3s"], 2, "`kata`"),
        (pod(), ["--gpu", "T4:4"], 2, "the number of GPUs"),
        (pod(), ["--gpu", "amd"], 2, "vendor"),
        (pod(), ["--gpu", "RTX4090", "--site", "gke"], 1, "no known value"),
    ],
)
def test_bad_input_anywhere_prints_nothing(text, flags, status, said, cli):
    done = cli("patch", *flags, input=f"kind: Service\n---\n{text}")
    assert (done.exit_code, done.stdout, said in done.stderr) == (status, "", True), done.stderr


def test_a_request_with_several_candidates_is_refused(cli):
    done = cli("patch", "--gpu", "1", input=pod("command: [python]", "  - {name: b, image: i}\n"))
    assert (done.exit_code, done.stdout, "`a`, `b`" in done.stderr) == (2, "", True)


@pytest.mark.conda
@pytest.mark.parametrize("major", [3, 4])
def test_as_helms_post_renderer(major, tmp_path):
    Path("chart/templates").mkdir(parents=True)
    Path("chart/Chart.yaml").write_text("{apiVersion: v2, name: chart, version: 1.0.0}")
    Path("chart/templates/pod.yaml").write_text(pod().replace("name: p", "name: {{ .Release.Name }}"))
    Path("plugins/gpuflow").mkdir(parents=True)
    (plugin,) = [text for _, text in blocks(ROOT / "docs/patch.md") if "postrenderer/v1" in text]
    if major == 4:
        Path("plugins/gpuflow/plugin.yaml").write_text(plugin)
    said = run_in_shell(
        f"HOME={tmp_path} HELM_PLUGINS=$PWD/plugins {tools.helm(major)} template app chart --post-renderer gpuflow "
        "--post-renderer-args patch --post-renderer-args --site=k3s --post-renderer-args --check-from=configmap"
    )
    objects = {each["kind"]: each for each in load(said)}
    assert (objects.keys(), objects["Pod"]["spec"]["runtimeClassName"]) == ({"ConfigMap", "Pod"}, "nvidia")


@pytest.mark.conda
@pytest.mark.parametrize("check_from", ["inline", "configmap"])
def test_argos_linter_accepts_a_patched_workflow(check_from, patch):
    templates = f"""  - name: main
    nodeSelector: {{pool: a}}
    steps: [[{{name: a, template: a}}, {{name: b, template: b}}]]
  - {{name: a, retryStrategy: {{limit: 2}}, script: {{image: i, command: [python], source: pass, {ONE}}}}}
  - {{name: b, container: {{image: vllm/vllm-openai, {ONE}}}}}
"""
    head = "apiVersion: argoproj.io/v1alpha1\nkind: Workflow\nmetadata: {name: w}\nspec:\n  entrypoint: main\n"
    text = patch(f"{head}  templates:\n{templates}", "--site", "k3s", "--gpu", "T4", "--check-from", check_from)
    Path("workflow.yaml").write_text(text.rpartition("---\n")[2])
    assert "no linting errors" in run_in_shell(f"{tools.argo()} lint --offline workflow.yaml")
