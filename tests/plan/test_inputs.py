"""A plan depends on its arguments alone, and its warnings have codes."""

import dataclasses
import pickle
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuflow import GpuflowWarning, GpuSpec, PlanError, Site, SiteError, render, resolve
from gpuflow.catalog.platforms import PRESETS
from gpuflow.plan import Workload, make_plan

REQUESTS = ["P100", "P100:16GB", "T4-16GB,L4", "A100", "A100:80GB", "A100,H100-80GB", "24GB", "24GB+", "mig-1g.5gb", 2]
specs = st.builds(
    GpuSpec,
    st.sampled_from(REQUESTS),
    packages=st.sampled_from([None, ["torch"], ["torch==2.6.0"], ["torch", "xgboost"], ["peft"]]),
)
sites = st.builds(
    Site,
    st.sampled_from(list(PRESETS)),
    labels=st.sampled_from([None, "gfd", "any", "eks", "flyte"]),
    mig_strategy=st.sampled_from([None, "mixed"]),
)


def outcome(spec, site):
    try:
        return resolve(spec, site)
    except PlanError as error:
        return str(error)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(specs, sites)
def test_a_round_trip_gives_an_equal_value_and_an_equal_plan(spec, site):
    copies = [
        (GpuSpec(**spec.to_dict()), Site.from_dict(site.to_dict())),
        (spec.replace(), dataclasses.replace(site)),
        pickle.loads(pickle.dumps((spec, site))),
    ]
    for other in copies:
        assert other == (spec, site)
        assert hash(other) == hash((spec, site))
        assert outcome(*other) == outcome(spec, site)


def test_values_that_plan_differently_are_not_equal():
    assert GpuSpec("P100:16GB") != GpuSpec("P100")
    assert Site("k3s") != Site("k3s", labels="gfd")
    assert Site("gke") == Site("gke", labels="gke")


def test_the_workloads_python_decides_markers():
    spec = GpuSpec(packages=["torch==2.6.0; python_version < '3.12'", "torch==2.7.0; python_version >= '3.12'"])
    planned = [make_plan(spec, Site(), Workload(python=python)).environment.torch for python in ("3.10", "3.13")]
    assert planned == ["2.6.0+cu124", "2.7.0+cu126"]


def test_a_site_silences_a_warning_by_the_code_that_it_ends_with(cli):
    spec = GpuSpec("T4", packages=["deepspeed", "torch==2.6.0"])
    first, second = resolve(spec, "k3s").warnings
    assert (first[-14:], second[-22:]) == ("[source-build]", "[label-may-be-missing]")
    assert resolve(spec, Site("k3s", ignore=["source-build"])).warnings == (second,)
    Path("gpuflow.toml").write_text('[sites.a]\npreset = "k3s"\nignore = ["label-may-be-missing", "not-installed"]')
    assert cli("plan", "T4").stderr == ""
    assert cli("render", "job", "T4", "--image", "a:1", "--packages", "rich", "--", "a").stderr == ""


def test_a_warning_object_has_its_code():
    with pytest.warns(GpuflowWarning) as caught:
        render("job", GpuSpec("T4", image="a:1"), ["a"], site="k3s")
    assert [warning.message.code for warning in caught] == ["label-may-be-missing"]


def test_a_misspelt_code_is_an_error():
    with pytest.raises(SiteError, match="Did you mean `source-build`"):
        Site(ignore=["source-built"])
