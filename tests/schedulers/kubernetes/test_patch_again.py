"""`gpuflow patch` on what it has patched before."""

import json
from itertools import permutations
from pathlib import Path

import pytest

from gpuflow import GpuSpec, render
from tests.support.patching import ONE, load, pod

RUNS = [
    ("--site", "gke", "--gpu", "T4"),
    ("--site", "eks", "--gpu", "A100"),
    ("--site", "lab", "--env", "V=1"),
    ("--site", "generic", "--check", "off"),
]
OWN_AFFINITY = """  affinity:  # near the data
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions: [{key: zone, operator: In, values: [a]}]
  nodeSelector: {team: own}
"""
MANIFESTS = {
    "plain": pod(),
    "own selection": pod(spec=OWN_AFFINITY),
    "entrypoint": pod(ONE, image="vllm/vllm-openai"),
    "argo": f"""kind: CronWorkflow
metadata:
  name: w  # near the data
spec:
  workflowSpec:
    tolerations: [{{key: own}}]
    templates:
    - name: t
      container:
        image: i
        command: [python]
        {ONE}
""",
}


def objects(text):
    """A variable that was there already keeps its place, so their order may differ."""
    return json.loads(
        json.dumps(load(text)), object_hook=lambda each: {**each, "env": sorted(map(str, each.get("env", ())))}
    )


@pytest.fixture(autouse=True)
def _site():
    Path("gpuflow.toml").write_text(
        '[sites.lab]\npreset = "k3s"\nqueue = "q"\nnode_selector = {pool = "x"}\npod_labels = {a = "b"}'
    )


@pytest.mark.parametrize("text", MANIFESTS.values(), ids=MANIFESTS)
def test_another_site_replaces_the_earlier_placement(text, patch):
    patched = {flags: patch(text, *flags) for flags in RUNS}
    for first, second in permutations(RUNS, 2):
        again = patch(patched[first], *second)
        assert objects(again) == objects(patched[second])
        assert ("# near the data" in again) == ("# near the data" in text)


def test_it_says_so(patch):
    patch(patch(pod(), *RUNS[0]), *RUNS[1])
    assert "patched before, for site `gke`" in patch.said


def test_what_the_user_has_added_or_changed_since_stays(patch):
    edited = load(patch(pod(), *RUNS[2]))[-1]
    env = edited["spec"]["containers"][0]["env"]
    env.append({"name": "W", "value": "$(V)"})
    assert load(patch(json.dumps(edited), *RUNS[2]).partition("\n")[2])[0]["spec"]["containers"][0]["env"] == env
    edited["spec"]["nodeSelector"]["pool"] = "mine"
    (again,) = load(patch(json.dumps(edited), "--site", "gke", "--check", "off"))
    assert again["spec"]["nodeSelector"] == {"pool": "mine"}


def test_a_container_that_has_lost_its_gpu_loses_the_check(patch):
    text = patch(patch(pod(), "--site", "k3s").replace(ONE, "resources: {}"), "--site", "k3s")
    assert ("gpuflow" in text.lower(), "runtimeClassName" in text) == (False, False)


def test_a_placement_with_no_record_is_named(patch):
    text = render("job", GpuSpec("T4", image="i"), ["python"], site="gke")
    patch(text, "--site", "eks")
    assert "keeps its selection by `cloud.google.com/gke-accelerator`" in patch.said


def test_a_rendered_mpijob_keeps_the_config_map_of_its_ranks(patch):
    text = render("mpijob", GpuSpec(1, image="i"), ["python"], check_from="configmap")
    config_map, job = load(patch(text))
    assert config_map["metadata"]["name"] in str(job["spec"]["mpiReplicaSpecs"]["Worker"])


def test_a_changed_script_stays_a_readable_block(patch):
    text = "kind: Pod\nspec:\n  containers:\n  - name: a\n    image: ubuntu\n    command: [train]\n    " + ONE + "\n"
    again = patch(patch(text, "--site", "k3s"), "--site", "gke")
    assert "    - |-\n      # gpuflow's GPU check" in again
    assert objects(again) == objects(patch(text, "--site", "gke"))
