"""flytekit's Dockerfile for a planned image, built with a real buildah, and its task run inside."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from flyteidl.core.literals_pb2 import LiteralMap
from flytekit.image_spec.default_builder import create_docker_context

from gpuflow import GpuSpec, Site
from gpuflow_flyte import image_spec
from tests.support.compiler import built
from tests.support.machine import SOURCE_ROOT, T4
from tests.testbed.builder import builder

pytestmark = pytest.mark.image

# The smallest real build for CUDA that needs no other index: CuPy and its NVRTC.
SPEC = GpuSpec("T4", framework="cupy", cuda="12", packages=["nvidia-cuda-nvrtc-cu12"])
TASK = """
from gpuflow import GpuSpec
from gpuflow_flyte import gpu_task

@gpu_task(GpuSpec("T4", framework="cupy"))
def train() -> int:
    import cupy
    return 42
"""
EXECUTE = (
    "pyflyte-execute --inputs inputs.pb --output-prefix {} --raw-output-data-prefix raw "
    "--resolver flytekit.core.python_auto_container.default_task_resolver -- task-module tasks task-name train"
)


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """A builder that has the image `planned`, with this gpuflow installed in it."""
    context = tmp_path_factory.mktemp("context")
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "build", "--wheel", "-o", context / "dist", SOURCE_ROOT.parent], check=True)
    (wheel,) = (context / "dist").glob("*.whl")
    image = image_spec(
        SPEC,
        site=Site(labels="gfd"),
        env={"UV_COMPILE_BYTECODE": "0"},
        commands=[f"uv pip install /wheels/{wheel.name} && gpuflow check --for T4,A100 --driver 550.54.15"],
    )
    create_docker_context(image, context)
    with builder() as running:
        done = running.build(context, "planned", "--volume", f"{wheel.parent}:/wheels:ro")
        assert done.returncode == 0, done.stdout[-3000:]
        assert "gpuflow: ok for T4 or A100 with driver 550.54.15: cupy" in done.stdout
        yield running


def test_the_task_runs_as_the_images_user_and_is_checked(buildah, tmp_path):
    work, driver = Path.cwd(), tmp_path / "driver"
    driver.mkdir()
    shutil.copy(built("libcuda.so.1", "libcuda.c"), driver)
    (work / "tasks.py").write_text(TASK)
    (work / "inputs.pb").write_bytes(b"")
    work.chmod(0o777)
    variables = [f"FLYTE_INTERNAL_EXECUTION_{name}=a" for name in ("PROJECT", "DOMAIN", "ID")]
    options = [f"--env={variable}" for variable in (*variables, f"FAKE_GPUS={T4}", "PYTHONPATH=/work", "HOME=/tmp")]
    options += ["--workingdir=/work", f"--volume={work}:/work"]

    with_driver = f"--volume={driver}:/usr/local/nvidia/lib64:ro"
    output = buildah.run("planned", [*options, with_driver], "sh", "-c", f"id -un; {EXECUTE.format('sound')}").stdout
    assert (output.split()[0], "gpuflow: ok" in output) == ("flytekit", True), output
    assert LiteralMap.FromString((work / "sound/outputs.pb").read_bytes()).literals["o0"].scalar.primitive.integer == 42

    buildah.run("planned", options, *EXECUTE.format("without").split())
    assert b"error[no-gpu-found]" in (work / "without/error.pb").read_bytes()


def test_for_fails_a_build(buildah):
    Path("Dockerfile").write_text("FROM planned\nRUN gpuflow check --for T4 --driver 470.141.03\n")
    done = buildah.build(Path.cwd(), "for-an-old-driver")
    assert done.returncode
    assert ("error[driver-too-old]: cupy" in done.stdout, "exit status 78" in done.stdout) == (True, True)
