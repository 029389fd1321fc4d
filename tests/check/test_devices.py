"""Requests for every model and memory size, checked against many real device names."""

from functools import cache
from pathlib import Path

import pytest

from gpuflow import GpuSpec, resolve
from gpuflow.catalog import capability_number, model_for_device
from gpuflow.catalog.gpus import GPUS
from gpuflow.check import Expectation, Facts, run
from gpuflow.check.facts import Gpu, Nvidia

ROWS = [line.split("\t") for line in Path(__file__).with_name("devices.tsv").read_text().splitlines() if line[0] != "#"]
DEVICES = {
    Gpu(name, capability_number(dotted), memory_mib=int(mib)): fits.split(",") for name, dotted, mib, fits in ROWS
}


@cache
def expectation(request):
    return resolve(GpuSpec(request)).expectation


def severity(gpu, expected):
    findings = run(expected, facts=Facts(nvidia=Nvidia((gpu,), init=0))).findings
    assert {finding.code for finding in findings} <= {"wrong-gpu"}
    return findings[0].severity if findings else None


def test_a_device_passes_as_its_own_model_and_as_no_other():
    for gpu, fits in DEVICES.items():
        assert [name for name in fits if name != "-" and severity(gpu, expectation(name))] == [], gpu
        families = {model.family for model in GPUS if model.sm == gpu.capability}
        assert {name for name in families if not severity(gpu, expectation(name))} == families & set(fits), gpu


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("NVIDIA L4-3Q", "L4"),
        ("GRID A100D-4C", "A100"),
        ("GRID A100D-40C", "A100"),
        ("NVIDIA A100-SXM4-80GB MIG 3g.40gb", "A100"),
        ("NVIDIA A30 MIG 1g.6gb", "A30"),
        ("NVIDIA H100L-1-12C", "H100"),
        ("NVIDIA RTX Pro 6000 Blackwell DC-1-12Q", "RTX-PRO-6000"),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", "RTX4090"),
    ],
)
def test_a_part_of_the_card_or_its_laptop_chip_is_a_warning(name, model):
    assert severity(next(gpu for gpu in DEVICES if gpu.name == name), expectation(model)) == "warning"


def test_a_card_passes_every_minimum_that_the_plan_would_choose_it_for():
    advertised = {
        gpu: max((model.memory_gb or 0 for model in model_for_device(gpu.name)), default=0) for gpu in DEVICES
    }
    assert sum(map(bool, advertised.values())) > 50
    for gpu, size in advertised.items():
        minimums = range(max(size - 16, 1), size + 1)
        assert [minimum for minimum in minimums if severity(gpu, Expectation(min_memory_gb=minimum))] == [], gpu


@pytest.mark.parametrize(("mib", "too_much"), [(81920, 83), (81559, 90), (143771, 150), (40960, 42), (24564, 25)])
def test_a_card_fails_a_minimum_above_its_memory(mib, too_much):
    assert severity(Gpu("GPU", capability=90, memory_mib=mib), Expectation(min_memory_gb=too_much)) == "error"
