"""The tables, and the script that extends them."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from gpuflow.catalog import driver_cuda, model_for_device, models_named, packages
from gpuflow.catalog import torch as table
from gpuflow.catalog.gpus import GPUS
from gpuflow.check.compatibility import numbers
from tests.support import frameworks
from tests.testbed import tools

SCRIPT = Path(__file__).parents[2] / "tools/add_torch_release.py"


def test_every_gpu_is_found_by_each_of_its_names():
    for gpu in GPUS:
        assert models_named(gpu.name) == (gpu,)
        assert all(gpu in model_for_device(name) for name in gpu.device_names)
        assert gpu.capability or gpu.gfx


def test_releases_are_in_order_and_each_default_is_one_of_their_wheels():
    assert sorted(table.RELEASES, key=lambda release: numbers(release.version)) == list(table.RELEASES)
    for release in table.RELEASES:
        assert set(release.defaults.items()) <= {(wheel.arch, wheel.index) for wheel in release.wheels}


@pytest.mark.parametrize(
    ("driver", "cuda"),
    [
        ("550.54.15", (12, 4)),
        ("550", (12, 4)),
        ("575.57.08", (12, 9)),
        ("595.45.04", (13, 2)),
        ("580.1", (13, 0)),
        ("525.50", (11, 8)),
    ],
)
def test_a_drivers_cuda_version(driver, cuda):
    assert driver_cuda(driver) == cuda


def add(site_packages, version, *flags):
    """The table after the script has read a wheel that has only the two files it needs from torch."""
    wheel = f"torch-{version}-cp312-cp312-manylinux_2_28_x86_64.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name in ("torch/version.py", "torch/lib/libtorch_python.so"):
            archive.write(site_packages / name, name)
    subprocess.run([sys.executable, SCRIPT, wheel, "--output", "table.py", *flags], check=True)
    return Path("table.py").read_text()


def test_the_script_adds_a_release_and_leaves_the_rest_as_it_is(machine):
    frameworks.torch(machine, "2.99.0+cu140", "14.0", "sm_90 sm_100a sm_140 compute_140")
    text = add(machine.site_packages, "2.99.0", "--default", "--torchvision", "0.99.0")
    added = """\
    Release("2.99.0", ("3.12", "3.12"), "0.99.0", None, {X86: "cu140"}, (
        Wheel("cu140", X86, (90, 140), ptx=(140,)),
    ), complete=False),
"""
    assert added in text
    assert text.replace(added, "") == Path(table.__file__).read_text()


def test_the_script_adds_a_rocm_indexs_targets(machine):
    frameworks.torch(machine, "2.16.0+rocm99.0", None, "gfx942;gfx1250", hip="99.0")
    text = add(machine.site_packages, "2.16.0")
    assert '    "rocm99.0": "gfx942 gfx1250",\n}' in text
    assert 'Wheel("rocm99.0", X86),' in text


@pytest.mark.wheels
def test_the_script_reads_a_real_wheel_as_the_catalog_has_it():
    assert add(tools.torch_cuda(), tools.TORCH_CUDA) == Path(table.__file__).read_text()


def test_the_script_adds_a_packages_versions_from_wheels_and_leaves_the_rest_as_it_is():
    metadata = "Metadata-Version: 2.1\nName: vllm\nVersion: {}\nRequires-Dist: torch=={}\n"
    Path("METADATA").write_text(metadata.format("0.35.1", "2.14.0"))
    with zipfile.ZipFile("vllm.whl", "w") as wheel:
        wheel.writestr("vllm-0.99.0.dist-info/METADATA", metadata.format("0.99.0", "2.16.0"))
    script = SCRIPT.with_name("add_gpu_package.py")
    subprocess.run([sys.executable, script, "METADATA", "vllm.whl", "--output", "table.py"], check=True)
    added = '0.35.0 0.35.1"),\n        Row("==2.16.0", 13, "0.99.0"),'
    assert Path("table.py").read_text() == Path(packages.__file__).read_text().replace('0.35.0"),', added)
