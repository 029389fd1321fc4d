"""A field that a scheduler cannot express causes a warning, with no code specific to that field."""

import dataclasses
import warnings

import pytest

from gpuflow import GpuflowWarning, GpuSpec, Site, render
from gpuflow.schedulers.registry import SCHEDULERS


def not_expressed_warnings(target, site):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", GpuflowWarning)
        render(target, GpuSpec(image="a:1" if target == "job" else None), ["a"], site=site)
    return " ".join(str(warning.message) for warning in caught if warning.message.code == "not-expressed")


@pytest.mark.parametrize("target", ["job", "slurm", "htcondor"])
def test_a_new_field_warns_on_every_scheduler(target):
    later = dataclasses.make_dataclass("Later", [("priority", str, "")], bases=(Site,), frozen=True)
    assert not_expressed_warnings(target, later()) == ""
    assert "the site's `priority`" in not_expressed_warnings(target, later(priority="high"))


@pytest.mark.parametrize(
    ("target", "site", "expected"),
    [
        ("slurm", Site(queue="a"), "the queue `a`"),
        ("slurm", Site(node_selector={"a": "b"}), "the site's `node_selector`"),
        ("htcondor", Site(resource_keys={"nvidia": "nvidia.com/gpu.shared"}), "the site's `resource_keys`"),
        ("job", Site(slurm={"partition": "a"}), "the site's `slurm`"),
    ],
)
def test_another_schedulers_setting_is_named(target, site, expected):
    assert expected in not_expressed_warnings(target, site)


@pytest.mark.parametrize("scheduler", SCHEDULERS, ids=lambda scheduler: scheduler.name)
def test_a_scheduler_lists_only_fields_that_exist(scheduler):
    assert scheduler.settings - {*GpuSpec.__dataclass_fields__, *Site.__dataclass_fields__, "namespace"} == set()
