import math

import pytest

from gpuflow.schedulers.slurm.request import has_features, minutes, read_request
from gpuflow.schedulers.slurm.sbatch import read_script


@pytest.mark.parametrize(
    ("options", "gpus"),
    [
        ("--gres=gpu,lscratch:10G", {None: 1}),
        ("--gres=gpu:t4:1,gpu:a100:2", {"t4": 1, "a100": 2}),
        ("-N2 --gpus=3", {None: 2}),
        ("--gpus=16", {None: 1}),
        ("-N2 -n8 --gpus-per-task=a100:1", {"a100": 4}),
    ],
)
def test_gpus_are_counted_for_each_node(options, gpus):
    assert read_request(read_script(f"#SBATCH {options}").requests[0]).gpus == gpus


@pytest.mark.parametrize(
    ("constraint", "matches"),
    [("a&b", True), ("a&c", False), ("c|b", True), ("a|b&c", False), ("a|(b&c)", True), ("[c*2&d*2]", True)],
)
def test_constraints_are_evaluated_from_left_to_right(constraint, matches):
    assert has_features(["a", "b"], constraint) == matches


def test_each_form_of_a_time():
    times = {"30": 30, "30:01": 31, "4:00:00": 240, "2-12": 3600, "1-0:30": 1470, "0": math.inf, "4h": None}
    assert {text: minutes(text) for text in times} == times
