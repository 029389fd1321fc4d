import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from gpuflow.dependencies.conda import allows, both, parse_match_spec
from gpuflow.dependencies.requirements import requirement
from tests.testbed import tools

VERSION = st.lists(st.integers(0, 3), min_size=2, max_size=3).map(lambda parts: ".".join(map(str, parts)))
CLAUSE = st.builds("{}{}".format, st.sampled_from([">=", "<=", ">", "<", "~=", "==", "!="]), VERSION) | st.builds(
    "{}{}.*".format, st.sampled_from(["==", "!="]), VERSION
)
RANGE = st.lists(CLAUSE, min_size=1, max_size=3).map(",".join)
SPELLINGS = {
    "numpy >=1.26, <2": ("numpy", ">=1.26,<2"),
    "numpy==1.26": ("numpy", "==1.26"),
    "numpy==1.26.4": ("numpy", "1.26.4"),
    "numpy 1.26.4 *py311*": ("numpy", "1.26.4=*py311*"),
    "numpy=1.25|1.26": ("numpy", "1.25.*|1.26.*"),
    "numpy[version='>=1.26,<2', build=*py311*]": ("numpy", ">=1.26,<2=*py311*"),
    "numpy[channel=conda-forge]": ("conda-forge::numpy", ""),
    "numpy[subdir=linux-64]": ("numpy[subdir=linux-64]", ""),
}


@given(VERSION, RANGE)
def test_plain_ranges_mean_what_they_mean_to_pip(release, wanted):
    assert allows(wanted, release) == SpecifierSet(wanted).contains(release)


@given(VERSION, st.lists(st.lists(RANGE, min_size=1, max_size=2).map("|".join), min_size=2, max_size=2))
def test_a_package_that_is_listed_twice_must_satisfy_both_constraints(release, ranges):
    assert allows(both(*ranges), release) == all(allows(constraint, release) for constraint in ranges)


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        *SPELLINGS.items(),
        ("x264=1!164.3095=h166bdaf_2", ("x264", "1!164.3095=h166bdaf_2")),
        ("nvidia/label/cuda-11.8.0::cuda-toolkit", ("nvidia/label/cuda-11.8.0::cuda-toolkit", "")),
        ("numpy=1; rm -rf ~", None),
    ],
)
def test_a_match_spec(text, parsed):
    assert parse_match_spec(text) == parsed


@pytest.mark.conda
@pytest.mark.parametrize("text", [text for text in SPELLINGS if "subdir" not in text])
def test_micromamba_solves_what_gpuflow_writes_as_it_solves_what_was_written(text):
    def solved(spec):
        command = [tools.micromamba(), "create", "--dry-run", "--json", "--no-deps", "-y", "-r", tools.CACHE / "mamba"]
        printed = subprocess.check_output([*command, "-n", "unused", "-c", "conda-forge", spec])
        return [(package["version"], package["build"]) for package in json.loads(printed)["actions"]["LINK"]]

    # In `=1.25|1.26` conda reads the second version as exactly 1.26.0, which nobody intends.
    assert solved(requirement(*parse_match_spec(text), "=")) == solved(text.replace("|1.26", "|1.26.*"))
