"""A user's own packages, Python and variables, merged with the plan's."""

import pytest

from gpuflow import ConflictError, GpuSpec, resolve
from gpuflow.plan.environment.merging import merge_requirements, merge_versions

PLANNED = ["torch==2.6.0+cu124", "numpy>=2"]


@pytest.mark.parametrize(
    ("user_value", "added"),
    [
        (["torch", "Torch == 2.6.0", "torch==2.6.*", "numpy>=2"], []),
        (["torch>=2", "numpy==2.1", "rich"], ["torch>=2", "numpy==2.1", "rich"]),
        (["torch<2; sys_platform == 'darwin'"], ["torch<2; sys_platform == 'darwin'"]),
    ],
)
def test_a_list_keeps_the_lines_that_add_something(user_value, added):
    assert merge_requirements(PLANNED, user_value) == PLANNED + added


@pytest.mark.parametrize("user_value", ["torch==2.5.1", "torch==2.6.0+cu118", "torch==2.6.0rc1"])
def test_a_second_pin_is_a_conflict(user_value):
    with pytest.raises(ConflictError, match="cu124"):
        merge_requirements(PLANNED, [user_value])


@pytest.mark.parametrize(
    ("planned", "user_value", "merged"),
    [("2.6.0+cu124", ">=2", "2.6.0+cu124"), (">=2", "<3", ">=2,<3"), (">=2", "2.1", "2.1"), ("", "1.0", "1.0")],
)
def test_a_mapping_keeps_the_narrower_version(planned, user_value, merged):
    assert merge_versions({"a": planned}, {"a": user_value, "b": "1"}, {}) == {"a": merged, "b": "1"}


def test_only_an_inherited_version_yields():
    assert merge_versions({"a": "2"}, {"a": "1"}, inherited={"a": "1"}) == {"a": "2"}
    with pytest.raises(ConflictError, match=r"`1`.*`2`"):
        merge_versions({"a": "2"}, {"a": "1"}, inherited={})


def test_the_users_python_wins_over_the_specs_and_that_over_an_inherited_one():
    pinned, free = (resolve(GpuSpec(torch="2.6.0", python=python)).environment for python in ("3.11", None))
    assert pinned.python_to_install("3.11.4") == "3.11.4"
    assert [environment.python_to_install(inherited="3.10") for environment in (pinned, free)] == ["3.11", "3.10"]
    with pytest.raises(ConflictError, match=r"3\.8.*3\.9"):
        free.python_to_install(inherited="3.8")


@pytest.mark.parametrize(
    ("user_value", "options", "path"),
    [
        ({"LD_LIBRARY_PATH": "/a"}, {}, "/a:/usr/local/nvidia/lib64"),
        ({"LD_LIBRARY_PATH": "/a"}, {"in_pod": False}, "/a"),
        ({}, {"image": "python:3.12"}, "/usr/local/nvidia/lib64"),
        ({}, {"image": "app:1"}, None),
    ],
)
def test_the_library_path_keeps_the_driver(user_value, options, path):
    merged = resolve(1, "gke").merge_env(user_value, **options)
    assert (merged.variables.get("LD_LIBRARY_PATH"), merged.warnings) == (path, [])


def test_a_variable_warns_or_conflicts_where_it_cannot_be_fixed():
    assert "hides the driver" in resolve(1).merge_env({"LD_LIBRARY_PATH": "/a"}).warnings[0]
    with pytest.raises(ConflictError, match="the variable A"):
        resolve(GpuSpec(env={"A": 1})).merge_env({"A": "2"})
