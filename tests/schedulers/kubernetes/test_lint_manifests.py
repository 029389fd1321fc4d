"""`gpuflow lint` on manifests. A `# <-` comment marks the line of each finding that is expected."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuflow import GpuSpec, Site, render
from gpuflow.catalog.platforms import PRESETS
from gpuflow.schedulers.lint import lint

CASE_2 = Path(__file__).parents[3] / "examples/case2_broken.yaml"
ONE = "resources: {limits: {nvidia.com/gpu: 1}}"


def pod(container, spec=""):
    lines = [f"  {line}" for line in spec.splitlines()] + ["  containers:", "  - name: c", "    image: app:1"]
    return "\n".join(["kind: Pod", "spec:", *lines, *(f"    {line}" for line in container.splitlines()), ""])


def variable(name, value):
    return f"{ONE}\nenv: [{{name: {name}, value: '{value}'}}]"


def mpijob(ranks, launcher=""):
    return f"""kind: MPIJob
spec:
  mpiReplicaSpecs:
    Worker: {{replicas: 2, template: {{spec: {{containers: [{{image: i, {ONE}}}]}}}}}}
    Launcher:
      template:
        spec:
          containers:
          - image: i
            command: [mpirun, -np, "{ranks}", train]{"  # <- ranks-exceed-gpus" * (ranks > 2)}
            {launcher}
"""


CASES = [
    pod(ONE),
    pod("resources:\n  limits:\n  nvidia.com/gpu: 1  # <- gpu-key-misplaced"),
    pod("resources:\n  limits:  # <- gpu-key-misplaced\n    nvidia.com/gpu:1"),
    pod("limits:\n  amd.com/gpu: 1  # <- gpu-key-misplaced"),
    pod("", "resources: {limits: {nvidia.com/gpu: 1}}  # <- gpu-key-misplaced"),
    pod(ONE, "nodeSelector: {nvidia.com/gpu: 'true'}"),
    *(
        pod(f"resources: {{limits: {{{key}: 1}}}}  # <- invalid-resource-name")
        for key in ("gpu", "nvidia.com/gpus", "NVIDIA.com/gpu", "nvdia.com/gpu")
    ),
    pod("resources: {requests: {nvidia.com/gpu: 1}}  # <- requests-not-equal-limits"),
    pod("resources:\n  limits: {amd.com/gpu: 1}\n  requests: {amd.com/gpu: 2}  # <- requests-not-equal-limits"),
    pod("resources: {limits: {nvidia.com/gpu: 1}, requests: {nvidia.com/gpu: '1000m'}}"),
    pod("resources: {limits: {nvidia.com/gpu: 0.5}}  # <- fractional-gpu"),
    pod("resources: {limits: {nvidia.com/gpu: '${GPUS}'}}"),
    pod("resources: {limits: {nvidia.com/gpu: 0}}  # <- zero-gpu-request w"),
    pod("", "nodeSelector: {cloud.google.com/gke-accelerator: nvidia-l4}  # <- gpu-request-dropped"),
    pod("", "nodeSelector: {cloud.google.com/gke-accelerator: nvidia-l4}").replace("Pod", "DaemonSet"),
    pod(variable("LD_LIBRARY_PATH", "/usr/local/cuda/lib64/stubs") + "  # <- stub-libcuda w"),
    pod(
        variable("LD_LIBRARY_PATH", "/tmp") + "  # <- driver-not-on-library-path w",
        "nodeSelector: {cloud.google.com/gke-accelerator: nvidia-l4}",
    ),
    pod(variable("NVIDIA_DRIVER_CAPABILITIES", "utility") + "  # <- driver-capabilities-missing"),
    pod(variable("NVIDIA_DRIVER_CAPABILITIES", "compute,utility")),
    pod(variable("CUDA_VISIBLE_DEVICES", "") + "  # <- visible-devices-wrong"),
    pod(variable("CUDA_VISIBLE_DEVICES", "1") + "  # <- visible-devices-wrong"),
    pod(variable("CUDA_VISIBLE_DEVICES", "0")),
    pod(f"{ONE}\nsecurityContext: {{privileged: true}}  # <- more-gpus-than-requested w"),
    pod("resources: {limits: {nvidia.com/gpu: 2}}").replace("Pod", "RayCluster"),
    pod("args: [http://a?b]"),
    pod("resources: {limits: {nvidia.com/gpu: 2}}  # <- shm-too-small w"),
    pod(ONE, "nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}").replace(
        "app:1", "nvidia/cuda:10.2-base  # <- gpu-too-new-for-build w"
    ),
    mpijob(2),
    mpijob(2).replace('-np, "2", train', '--allow-run-as-root, train, -n, "100"'),
    mpijob(4).replace("-np,", "--mca, btl, self, -x, PATH, --tag-output, -np,"),
    pod("resources:\n  limits: {nvidia.com/gpu: 1}\n  limits: {cpu: 1}  # <- gpu-request-dropped"),
    pod(f"{ONE}\nresources: {{limits: {{cpu: 1}}}}  # <- gpu-request-dropped"),
    pod(f"resources: {{limits: {{cpu: 1}}}}\n{ONE}"),
    f"base: &base {{{ONE}}}\n" + pod("<<: *base\nresources: {}").replace("Pod", "Other"),
    pod("", "limits: {nvidia.com/gpu: 1}  # <- gpu-key-misplaced"),
    f"kind: StatefulSet\nspec:\n  {ONE}  # <- gpu-key-misplaced\n  template: {{spec: {{containers: [{{image: i}}]}}}}",
    pod("resources:\n  limits: nvidia.com/gpu=1  # <- gpu-key-misplaced"),
    pod("resources:\n  limits:\n    nvidia.com/gpu:  # <- zero-gpu-request w"),
    mpijob(4),
    mpijob(2, f"{ONE}  # <- launcher-holds-gpu w"),
    "kind: TrainJob\nspec:\n  trainer:\n    resourcesPerNode:\n      nvidia.com/gpu: 1  # <- gpu-key-misplaced",
    "kind: Workflow\nspec:\n  templates:\n  - container:\n      image: i\n      nvidia.com/gpu: 1  # <- "
    "gpu-key-misplaced",
    "kind: List\nitems:\n- kind: Pod\n  spec: {containers: [{image: i, resources: {amd.com/gpu: 1}}]}  # <- "
    "gpu-key-misplaced",
    "kind: ResourceQuota\nspec: {hard: {requests.nvidia.com/gpu: 4}}\n---\nkind: Node\nstatus: {capacity: "
    "{nvidia.com/gpu: 0}}",
    "---\n---\nbase: &gpu {nvidia.com/gpu: 0.5}  # <- fractional-gpu\n"
    + pod("resources: {limits: {<<: *gpu}}")
    + "---\n",
    pod("resources: {limits: {nvidia.com/gpu: 0}}  # gpuflow: ignore[zero-gpu-request]"),
    pod("# gpuflow: ignore\nresources: {limits: {nvidia.com/gpu: 0}}"),
    pod("# gpuflow: ignore[fractional-gpu]\nresources: {limits: {nvidia.com/gpu: 0}}  # <- zero-gpu-request w"),
]


def found(cli, *arguments, **options):
    done = cli("lint", "--json", *arguments, **options)
    result = json.loads(done.stdout)
    assert (done.exit_code, result["unreadable"]) == (0 if result["ok"] else 1, [])
    return [(each["line"], each["code"] + " w" * (each["severity"] == "warning")) for each in result["findings"]]


def marked(text):
    return [
        (number, match[1]) for number, line in enumerate(text.split("\n"), 1) if (match := re.search("# <- (.*)", line))
    ]


@pytest.mark.parametrize("text", CASES, ids=lambda text: str([code for _, code in marked(text)]))
def test_each_finding_at_its_line(text, cli):
    assert found(cli, "-", input=text) == marked(text)


def test_the_site_adds_its_runtime_class_and_taints(cli):
    assert found(cli, "-", "--site", "k3s", input=pod(ONE)) == [(3, "driver-not-injected")]
    assert found(cli, "-", "--site", "aks", input=pod(ONE)) == [(3, "missing-toleration w")]


def test_an_argo_template_has_its_workflows_tolerations(cli):
    workflow = f"kind: Workflow\nspec:\n  templates: [{{container: {{image: i, {ONE}}}}}]\n"
    assert found(cli, "-", "--site", "aks", input=workflow) == [(3, "missing-toleration w")]
    assert found(cli, "-", "--site", "aks", input=workflow + "  tolerations: [{key: sku, operator: Exists}]") == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_case_2_however_it_is_saved(encoding, cli):
    Path("a.yaml").write_bytes((CASE_2.read_text() + "# é\n").replace("\n", "\r\n").encode(encoding))
    assert found(cli, "a.yaml") == [(29, "gpu-key-misplaced"), (24, "stub-libcuda w")]
    assert "a.yaml:29: error[gpu-key-misplaced]" in cli("lint", "a.yaml").stdout


def test_a_config_map_counts_from_another_file_and_its_absence_is_noted(cli):
    for name, text in zip(("map.yaml", "app.yaml"), CASE_2.read_text().split("---\n"), strict=True):
        Path(name).write_text(text)
    assert [code for _, code in found(cli, ".")] == ["gpu-key-misplaced", "stub-libcuda w"]
    assert "`cuopt-config`, which is not in the input" in cli("lint", "app.yaml").stderr


def test_json_with_tabs_and_escapes(cli):
    manifest = {
        "note": "😀",
        "spec": {"containers": [{"image": "i", "resources": {"limits": {"nvidia.com/gpu": 0.5}}}]},
    }
    assert found(cli, "-", input=json.dumps({"kind": "Pod", **manifest}, indent="\t")) == [(10, "fractional-gpu")]


@pytest.mark.parametrize("site", PRESETS)
@pytest.mark.parametrize("target", ["pod", "job", "deployment", "mpijob", "torchrun", "htcondor"])
@pytest.mark.filterwarnings("ignore::gpuflow.GpuflowWarning")
def test_what_gpuflow_renders_is_clean(target, site, cli):
    text = render(target, GpuSpec("T4:2", image="app:1"), ["train"], site=site)
    assert found(cli, "-", "--site", site, "--strict", input=text) == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("kind: Pod\n{{- if .Values.gpu }}\nspec: {}\n{{- end }}", "helm template"),
        ("kind: Pod\nspec:\n  image: {{ .Values.image }}", "helm template"),
        ("kind: Pod\nspec:\n\tcontainers: []", "bad.yaml:3: this is not valid YAML"),
        ("kind: Pod\nspec:\n\tcontainers: []", "not tabs"),
        ("a: " + "[" * 5000, "more than 100 levels"),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "1,000,000 values"),
        ("kind:\u00a0Pod\nspec: {}", "no-break spaces"),
        ("```yaml\nkind: Pod\n```", "Markdown fence"),
        ("a: &a [*a]", "must come after the end of its anchor's value"),
        ("#" * (65 << 20), "larger than 64 MiB"),
        ("\0\1\2", "not valid YAML"),
    ],
    ids=range(11),
)
def test_an_unreadable_file_is_named_and_hides_no_other(text, said, cli):
    Path("bad.yaml").write_text(text)
    done = cli("lint", "bad.yaml", CASE_2)
    assert (done.exit_code, said in done.stderr, "gpu-key-misplaced" in done.stdout) == (2, True, True)


def test_a_directory_may_hold_charts_and_other_files(cli):
    Path("chart.yaml").write_text("{{- if .Values.gpu }}")
    Path("tsconfig.json").write_text("{// not JSON")
    Path("job.yml").write_text(pod(ONE))
    done = cli("lint", ".")
    assert (done.exit_code, "chart.yaml is an unrendered template" in done.stderr) == (0, True)
    assert cli("lint", "absent.yaml").exit_code == 2


WORDS = st.sampled_from(
    [
        *("kind", "spec", "containers", "container", "image", "resources", "limits", "requests", "nvidia.com/gpu"),
        *("env", "envFrom", "name", "value", "valueFrom", "nodeSelector", "nvidia.com/gpu.product", "tolerations"),
        *("volumes", "volumeMounts", "replicas", "MPIJob", "Launcher", "Worker", "command", "key", "gpu", "0.5"),
        *("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "securityContext", "privileged"),
    ]
)
VALUES = st.recursive(
    WORDS | st.integers(-1, 3) | st.none() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
)
FIELDS = st.dictionaries(WORDS, VALUES, max_size=4)


@given(FIELDS, FIELDS)
def test_values_of_any_type_in_any_place_give_findings_on_real_lines(tmp_path_factory, spec, container):
    container = {"image": "i", "resources": {"limits": {"nvidia.com/gpu": 2}}, **container}
    text = json.dumps({"kind": "Pod", "spec": {"containers": [container], **spec}}, indent=1)
    path = tmp_path_factory.getbasetemp() / "random.json"
    path.write_text(text)
    result = lint([str(path)], Site("aks"))
    assert not result.unreadable
    assert all(1 <= each.line <= len(text.splitlines()) for each in result.findings)
