"""Sites, and the files that define them."""

import json
import os
import re
from pathlib import Path

import pytest

from gpuflow import GpuSpec, PlanError, Site, SiteError, resolve
from gpuflow.site.discovery import has_no_site

TWO_SITES = """
default_site = "prod"  # café
[sites.prod]
preset = "k3s"
driver = "550.54.15"
gpus = ["T4", "a100 80g"]
[sites.cloud]
preset = "gke"
"""


def test_the_argument_beats_the_variable_which_beats_the_file(monkeypatch):
    assert resolve(1).site == "generic"
    Path("gpuflow.toml").write_text(TWO_SITES)
    Path("a/b").mkdir(parents=True)
    Path("a/pyproject.toml").write_text("[project]\nname = 'not even looked at")
    os.chdir("a/b")
    assert resolve(1).site == "prod"
    monkeypatch.setenv("GPUFLOW_SITE", "cloud")
    assert [resolve(1, site).site for site in (None, "prod", "eks", Site("aks"))] == ["cloud", "prod", "eks", "aks"]


@pytest.mark.parametrize(
    "start", ["[tool.gpuflow.sites.lab]\n", '[tool."gpuflow".sites.lab]\n', "[tool]\ngpuflow.sites.lab."]
)
def test_pyproject_may_hold_the_sites_and_a_lone_site_is_the_default(start):
    Path("pyproject.toml").write_text(start + 'runtime_class = "nvidia-cdi"')
    assert resolve(1).placement.runtime_class == "nvidia-cdi"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    Path("gpuflow.toml").write_text(TWO_SITES, encoding=encoding, newline="\r\n")
    assert resolve("A100") == resolve("A100", Site("k3s", name="prod", driver="550.54.15", gpus=["T4", "A100-80GB"]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[sites.a]\nruntimeclass = 'x'", "unknown key `sites.a.runtimeclass`. Did you mean `runtime_class`"),
        ("[site.a]", "Did you mean `sites`"),
        ("preset = 'gke'", "put it under `[sites.NAME]`"),
        ("[[sites.a.tolerations]]\nefect = 'x'", "Did you mean `effect`"),
        ("[[sites.a.tolerations]]\neffect = 'NoSchedul'", "Did you mean `NoSchedule`"),
        ("[sites.a]\npreset = 'gek'", "`gek` is not a known preset"),
        ("[sites.a]\ngpus = ['H1000']", "Did you mean `H100`"),
        ("[sites.a]\ngpus = 'T4'", "valid list"),
        ("[sites.a]\ndriver = 550.54", "Put it in quotes"),
        ("[sites.a]\ndriver = '12.4'", "not its CUDA version"),
        ("[sites.a]\npod_labels = {a = 'b c'}", "'b c' is not a label value"),
        ("[sites.a]\ndriver_library_dir = '/x; rm'", "not an absolute directory"),
        ("[[sites.a.models]]\ncapability = '9.0'", "`sites.a.models.0.name` is missing"),
        ("default_site = 'prdo'\n[sites.prod]", "Did you mean `prod`"),
        ("[sites.a]\n[sites.b]", "several sites and no default"),
        ("schema = 2", "`schema` is 2"),
        ("[sites.a", "not valid TOML"),
        ("default_site = \u201cgke\u201d", "curly quotes"),
    ],
)
def test_a_bad_file_names_the_key_and_the_way_out(content, message):
    Path("gpuflow.toml").write_text(content)
    with pytest.raises(SiteError, match=f"gpuflow.toml.*{re.escape(message)}"):
        resolve(1)


def test_an_unknown_site_says_where_its_name_came_from(monkeypatch):
    monkeypatch.setenv("GPUFLOW_SITE", "k3")
    with pytest.raises(SiteError, match=r"`k3` \(from GPUFLOW_SITE\).*Did you mean `k3s`"):
        resolve(1)


def test_a_site_adds_a_gpu_and_a_build():
    Path("gpuflow.toml").write_text("""
        [sites.lab]
        preset = "gpu-operator"
        models = [{name = "R200", capability = "14.0", memory_gb = 288, device_names = ["NVIDIA R200"]}]
        builds = [{torch = "2.17.0", index = "cu140", architectures = ["sm_140"], index_url = "https://wheels.example/x"}]
    """)
    spec = GpuSpec("r200:2", torch="latest")
    plan = resolve(spec)
    assert plan.placement.node_selector == {"nvidia.com/gpu.product": "NVIDIA-R200"}
    assert (plan.environment.packages, plan.environment.index_url) == (
        {"torch": "2.17.0+cu140"},
        "https://wheels.example/x",
    )
    with pytest.raises(PlanError, match="defined by another site"):
        resolve(spec, "gke")


def test_a_site_round_trips_through_json():
    site = Site("aks", gpus="T4", tolerations=[{"key": "a", "toleration_seconds": 5}], label_values={"t4": "T4-x"})
    assert Site.from_dict(json.loads(json.dumps(site.to_dict()))) == site
    assert [toleration["key"] for toleration in site.tolerations] == ["sku", "a"]
    assert len({site, site}) == 1


@pytest.mark.parametrize(
    "fields", [{"gpus": [4090]}, {"models": [{"name": "X"}]}, {"tolerations": "gpu"}, {"pod_labels": ["a"]}]
)
def test_a_value_of_the_wrong_type_is_a_site_error(fields):
    with pytest.raises(SiteError, match="site `generic`"):
        Site(**fields)
    assert Site(**dict.fromkeys(fields)) == Site()


def test_a_project_that_only_depends_on_gpuflow_is_not_parsed():
    """The parser takes longer to import than the whole check."""
    Path("pyproject.toml").write_text('[tool.poetry.dependencies]\ngpuflow = { path = "../gpuflow" }')
    assert has_no_site()


@pytest.mark.parametrize(
    "keys", [{"preset": "karpenter"}, {"preset": "eks-auto"}, {"preset": "aks-auto"}, {"labels": "karpenter"}]
)
def test_under_karpenter_failed_nodes_cannot_be_avoided(keys):
    with pytest.raises(SiteError, match=r"`avoid_failed_nodes`.*Karpenter"):
        Site(**keys, avoid_failed_nodes=True)
