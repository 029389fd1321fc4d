"""Runs the check on real TensorFlow, JAX, CuPy and onnxruntime wheels, and confirms its findings by running them."""

import json
import os
import shutil
import subprocess

import pytest

from gpuflow import GpuSpec
from tests.support.interpreters import python_without_cache
from tests.support.machine import B200, V100, codes
from tests.testbed import tools

pytestmark = pytest.mark.wheels

FRAMEWORKS = {"tensorflow", "jax", "cupy", "onnxruntime"}
LISTS_GPUS = "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"
# JAX never gets a device from the fake driver, so it runs only as far as its check of the libraries.
STARTS_JAX = "import jax; jax.devices()"
COMPILES = "from cupy_backends.cuda.libs import nvrtc; print(nvrtc.getVersion())"
MAKES_SESSION = (
    "import onnxruntime as ort; from gpuflow.check.probes.operation_script import _ONNX_MODEL as model; {}; "
    "ort.InferenceSession(model, providers=['CUDAExecutionProvider', 'CPUExecutionProvider'])"
)


class Install:
    """Hard links to some of the real wheels. With symbolic links, `$ORIGIN` would resolve to the full installation."""

    def __init__(self, machine, directory):
        self.machine, self.directory = machine, directory

    def add(self, source, *names):
        subprocess.run(["cp", "-alf", *(source / name for name in names), self.directory], check=True)
        return self

    def of(self, framework, source=None):
        """The framework and its dependencies, but none of NVIDIA's libraries."""
        source = source or tools.other_frameworks()
        self.spec = GpuSpec(framework=framework)
        return self.add(source, *set(os.listdir(source)) - (FRAMEWORKS - {framework}) - {"nvidia"})

    def with_cuda(self, source=None, without=()):
        self.add(source or tools.other_frameworks(), "nvidia")
        for name in without:
            shutil.rmtree(self.directory / "nvidia" / name)
        return self

    def check(self):
        return self.machine.check(self.spec)

    def run(self, script):
        """Run a script without the fake machine's `dlopen`, which would hide the caller's RUNPATH."""
        env = {**self.machine.environment(), "LD_PRELOAD": ""}
        return subprocess.run([*python_without_cache(), "-c", script], env=env, capture_output=True, text=True)


@pytest.fixture
def install(machine):
    directory = tools.CACHE / f"frameworks-{os.getpid()}"
    directory.mkdir(parents=True)
    yield Install(machine.driver().nvml().set(PYTHONPATH=directory), directory)
    shutil.rmtree(directory)


def only_error(report, code):
    assert (codes(report, "error"), report["exit"]) == ([code], 78)
    return report["findings"][0]


def test_a_healthy_tensorflow(install):
    report = install.of("tensorflow").with_cuda().check()
    assert (codes(report), report["not_checked"]) == ([], [])
    listed, maps = install.run(f"{LISTS_GPUS}; print(open('/proc/self/maps').read())").stdout.split("\n", 1)
    assert listed == "1"
    assert all(library["path"] in maps for library in report["facts"]["frameworks"][0]["libraries"])
    finding = only_error(install.machine.set(FAKE_CUDA=11080).check(install.spec), "driver-too-old")
    assert "`tensorflow[and-cuda]==2.14.*`" in finding["fix"]


def test_tensorflow_without_one_library(install):
    finding = only_error(install.of("tensorflow").with_cuda(without=["cusolver"]).check(), "cuda-library-missing")
    assert "libcusolver.so.11" in finding["message"]
    assert "`tensorflow[and-cuda]==2.22.1`, which includes nvidia-cusolver-cu12." in finding["fix"]
    output = install.run(LISTS_GPUS)
    assert (output.stdout, "Cannot dlopen some GPU libraries" in output.stderr) == ("0\n", True)


def test_tensorflow_without_nvml(install):
    (install.machine.root / "driver/libnvidia-ml.so.1").unlink()
    (finding,) = install.of("tensorflow").with_cuda().check()["findings"]
    assert ("libnvidia-ml.so.1" in finding["message"], install.run(LISTS_GPUS).stdout) == (True, "0\n")


def test_tensorflow_2_16_finds_nvidias_wheels_only_on_the_library_path(install):
    install.of("tensorflow", tools.tensorflow_2_16()).with_cuda().with_cuda(tools.tensorflow_2_16())
    fix = only_error(install.check(), "cuda-library-missing")["fix"]
    assert "Cannot dlopen some GPU libraries" in install.run(LISTS_GPUS).stderr
    install.machine.env["LD_LIBRARY_PATH"] += ":" + fix.removeprefix("Add ").removesuffix(" to LD_LIBRARY_PATH.")
    assert (codes(install.check()), install.run(LISTS_GPUS).stdout) == ([], "1\n")


def test_a_healthy_jax(install):
    assert codes(install.of("jax").with_cuda().check()) == []
    output = install.run(STARTS_JAX).stderr
    assert ("Is it installed?" in output, "not compatible" in output) == (False, False)


@pytest.mark.parametrize(
    ("without", "named", "component"),
    [("cuda_runtime", "libcudart.so.12", "CUDA"), ("cudnn", "libcudnn.so.9", "cuDNN")],
)
def test_jax_without_one_library(without, named, component, install):
    finding = only_error(install.of("jax").with_cuda(without=[without]).check(), "cuda-library-missing")
    assert (named in finding["message"], "`jax[cuda12]==0.10.2`" in finding["fix"]) == (True, True)
    assert f"Unable to load {component}. Is it installed?" in install.run(STARTS_JAX).stderr


def test_jax_with_the_cudnn_that_an_older_torch_pins(install):
    install.of("jax").with_cuda()
    next(install.directory.glob("nvidia_cudnn_cu12-*")).rename(
        install.directory / "nvidia_cudnn_cu12-9.1.0.70.dist-info"
    )
    (finding,) = install.check()["findings"]
    assert (finding["code"], "asks for 9.8" in str(finding["evidence"])) == ("cuda-library-too-old", True)


def test_jax_with_the_plugin_of_another_release(install):
    install.of("jax").with_cuda()
    for name in ("jax_cuda12_plugin", "jax_cuda12_plugin-0.10.2.dist-info"):
        shutil.rmtree(install.directory / name)
    older = tools.wheel_alone("jax-cuda12-plugin==0.6.2")
    finding = only_error(install.add(older, *os.listdir(older)).check(), "companion-mismatch")
    assert ("0.6.2" in finding["message"], "0.10.2" in finding["message"]) == (True, True)
    assert "not compatible with the installed jaxlib version 0.10.2" in install.run(STARTS_JAX).stderr


def test_cupy_needs_nvrtc(install):
    finding = only_error(install.of("cupy").check(), "cuda-library-missing")
    assert "`cupy-cuda12x[ctk]==14.3.0`" in finding["fix"]
    assert 'Failure finding "libnvrtc.so' in install.run(COMPILES).stderr
    install.machine.set(CUDA_HOME=tools.other_frameworks() / "nvidia/cuda_nvrtc")
    assert (codes(install.check()), install.run(COMPILES).returncode) == ([], 0)
    install.with_cuda().machine.unset("CUDA_HOME")
    as_site_packages = f"import site; site.getsitepackages = lambda: [{str(install.directory)!r}]; "
    assert (codes(install.check()), install.run(as_site_packages + COMPILES).returncode) == ([], 0)


def test_onnxruntime_without_cuda_runs_on_the_cpu(install):
    install.of("onnxruntime").machine.set(FAKE_CUDA=13000)
    finding = only_error(install.machine.check(GpuSpec("T4", packages=["onnxruntime-gpu"])), "cuda-library-missing")
    assert "`onnxruntime-gpu[cuda,cudnn]==1.32.0`" in finding["fix"]
    output = install.run(MAKES_SESSION.format("pass"))
    assert (output.returncode, "libcublasLt.so.13: cannot open" in output.stderr) == (0, True)
    deep = json.loads(install.machine.cli("--framework", "onnxruntime", "--deep", "--json").stdout)
    assert "runs on the CPU" in deep["facts"]["operations"][0]["error"]


def test_onnxruntime_finds_nvidias_wheels_only_if_the_job_preloads_them(install):
    install.of("onnxruntime").with_cuda(tools.torch_cuda()).machine.set(FAKE_CUDA=13000)
    (finding,) = install.check()["findings"]
    assert (finding["severity"], "preload_dlls()" in finding["fix"]) == ("warning", True)
    assert "cannot open shared object" in install.run(MAKES_SESSION.format("pass")).stderr
    assert "cannot open shared object" not in install.run(MAKES_SESSION.format("ort.preload_dlls()")).stderr
    install.machine.env["LD_LIBRARY_PATH"] += f":{install.directory}/nvidia/cu13/lib"
    assert codes(install.check()) == []
    assert "cannot open shared object" not in install.run(MAKES_SESSION.format("pass")).stderr


@pytest.mark.parametrize(
    ("variables", "code", "advice"),
    [
        ({"FAKE_CUDA": 12040}, "driver-too-old", "`onnxruntime-gpu[cuda,cudnn]>=1.21,<1.27`"),
        ({"FAKE_GPUS": V100}, "gpu-too-old-for-build", "`onnxruntime-gpu[cuda,cudnn]>=1.21,<1.27`"),
        ({"FAKE_GPUS": B200}, "gpu-too-new-for-build", "a build of onnxruntime that has code"),
    ],
)
def test_onnxruntime_on_other_gpus_and_drivers(variables, code, advice, install):
    install.of("onnxruntime").with_cuda(tools.torch_cuda()).machine.set(**{"FAKE_CUDA": 13000, **variables})
    fix = only_error(install.check(), code)["fix"]
    assert (advice in fix, "torch" in fix) == (True, False)
