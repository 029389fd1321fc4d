"""Generic patterns, fixes that are specific to a line, and how the rest of a log changes a line's meaning."""

import json

import pytest

from gpuflow.check import Expectation, Facts, Report
from gpuflow.check.error_codes import CUDA
from gpuflow.check.facts import Framework, Gpu, Nvidia
from gpuflow.check.libraries import LIBRARIES, TORCH
from gpuflow.explain.diagnosis import explain_text
from gpuflow.explain.failed_task import explain_failure

CANNOT_OPEN = "cannot open shared object file: No such file or directory"
NO_DRIVER = f"W dso_loader.cc:64] Could not load dynamic library 'libcuda.so.1'; dlerror: libcuda.so.1: {CANNOT_OPEN}\n"
FALLBACK = "An NVIDIA GPU may be present on this machine, but a CUDA-enabled jaxlib is not installed."
PIP = "ERROR: Could not find a version that satisfies the requirement {0} (from versions: 1.0)\n"
PIP += "ERROR: No matching distribution found for {0}"
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


def codes(text):
    return [cause.finding.code for cause in explain_text(text)]


@pytest.mark.parametrize(
    ("log", "code", "blame", "advice"),
    [
        ("Cannot load libnvcuvid.so.1", "driver-capabilities-missing", "task", "=compute,utility,video "),
        (f"libnvoptix.so.1: {CANNOT_OPEN}", "driver-capabilities-missing", "task", "=compute,utility,graphics "),
        (f"libcudnn_ops_infer.so.8: {CANNOT_OPEN}", "cuda-library-missing", "task", "`nvidia-cudnn-cu12==8.*`"),
        (f"libcublasLt.so.11: {CANNOT_OPEN}", "cuda-library-missing", "task", "`nvidia-cublas-cu11` with pip"),
        (f"libcufft.so.12: {CANNOT_OPEN}", "cuda-library-missing", "task", "`nvidia-cufft` with pip, `libcufft`"),
        (f"libcudart.so.9.2: {CANNOT_OPEN}", "cuda-library-missing", "task", "toolkit that has libcudart.so.9.2"),
        (f"libamdhip64.so.6: {CANNOT_OPEN}", "cuda-library-missing", "task", "/opt/rocm/lib"),
        (PIP.format("torch==2.6.0+cu124"), "wheel-index-missing", "task", "download.pytorch.org/whl/cu124`"),
        (PIP.format("torchvision==0.21.0+rocm6.2.4"), "wheel-index-missing", "task", "/whl/rocm6.2.4`"),
        (PIP.format("torch-cluster==1.6.3+pt21cu118"), "wheel-index-missing", "task", "torch-2.1.0+cu118.html"),
        (PIP.format("jaxlib==0.4.23+cuda12.cudnn89"), "wheel-index-missing", "task", "jax_cuda_releases"),
        (PIP.format("natten==0.17.5+torch260cu124"), "wheel-index-missing", "task", "that natten publishes"),
        ("Because there is no version of torch==2.5.1+cu121 and you", "wheel-index-missing", "task", "/whl/cu121`"),
        (
            "Because a depends on torch (2.0.1+cu118) which doesn't match any versions",
            "wheel-index-missing",
            "task",
            "/cu118`",
        ),
        (PIP.format("torch==2.7.0.dev20250101+cu124"), "wheel-index-missing", "task", "/whl/nightly/cu124`"),
        (
            PIP.format("foo==9") + "\nstep" * 300 + PIP.format("torch==2.6.0+cu124"),
            "wheel-index-missing",
            "task",
            "cu124",
        ),
        (f"libnppicc.so.11: {CANNOT_OPEN}", "cuda-library-missing", "task", "`nvidia-npp-cu11`"),
        (f"libnvjpeg.so.13: {CANNOT_OPEN}", "cuda-library-missing", "task", "`nvidia-nvjpeg`"),
        (f"libcudnn.so.7: {CANNOT_OPEN}", "cuda-library-missing", "task", "(`cudnn=7` with conda)"),
        (f"OSError: libcuda_kernels.so: {CANNOT_OPEN}", "cuda-library-missing", "task", "LD_LIBRARY_PATH"),
        (
            "ld: cannot find -lcudnn\nclang: error: linker command failed",
            "cuda-toolkit-missing",
            "task",
            "of libcudnn. ",
        ),
        (
            f"error while loading shared libraries: libcuda.so.1: {CANNOT_OPEN}\nDone",
            "driver-not-injected",
            "task",
            "GPU",
        ),
        (PIP.format("torch==2.6.0"), "no-wheel-for-platform", "task", "Python"),
        (
            "fork/exec /opt/toolkit/nvidia-container-runtime: no such file or directory",
            "runtime-handler-not-configured",
            "node",
            "run nvidia-container-runtime, which is missing",
        ),
        ('could not select device driver "" with capabilities: [[gpu]]', "driver-not-injected", "node", "Toolkit"),
        ("cuInit returned 805", "mps-unreachable", "node", "nvidia-cuda-mps-control"),
        ("CUDA-capable device(s) is/are busy or unavailable", "gpu-occupied", "node", "set_device(LOCAL_RANK)"),
        ("The NVIDIA driver on your system is too old (found version 11080)", "driver-too-old", "task", "CUDA 11.8"),
        ("unsatisfied condition: cuda>=12.8, please", "driver-too-old", "task", "for CUDA 12.8"),
        (
            "Loaded runtime CuDNN library: 9.1.0 but source was compiled with: 9.3.0.",
            "cuda-library-too-old",
            "task",
            "cuDNN 9.3.0 or a later",
        ),
        ("Error: 4 GPUs were requested, but only 2 GPUs exist", "too-few-gpus", "task", "as many GPUs"),
        ("RuntimeError: Cannot load cudnn shared library", "cuda-library-missing", "task", "LD_LIBRARY_PATH"),
        ("NameError: name 'selective_scan_cuda' is not defined", "extension-mismatch", "task", "compiled GPU part"),
        ("sbatch: error: --gres=gpu:1 is no longer accepted", "slurm-request-rejected", "task", "as the message says"),
        ("Please rebuild with -DUSE_CUDA=1", "cpu-only-build", "task", "GPU build"),
        ("fatal: this binary was built without CUDA", "cpu-only-build", "task", "GPU build"),
        ("Exception: could not find any CUDA-capable devices", "no-gpu-found", "task", "ask for the GPU"),
    ],
)
def test_the_fix_fits_the_line(log, code, blame, advice):
    finding = explain_text(log)[0].finding
    assert (finding.code, finding.blame, advice in finding.fix, "{" in finding.fix) == (code, blame, True, False)


@pytest.mark.parametrize(
    "failure",
    [
        "ImportError: {}: " + CANNOT_OPEN,
        "./app: error while loading shared libraries: {}",
        "Couldn't dlopen the library {}",
        "Failed to find {}",
        "\t{} => not found",
        "Library {} is not found or cannot be loaded",
        "OSError: /env/lib/{}: file too short",
    ],
)
def test_any_library_with_any_failure(failure):
    assert [name for name in LIBRARIES if not codes(failure.format(f"lib{name}.so.12"))] == []
    assert codes(failure.format("libarm_compute.so.12")) == codes(failure.format("libnccl-net.so")) == []


def test_a_library_that_loads_is_not_a_failure():
    templates = ("Successfully opened dynamic library lib{}.so.12", "Loading library lib{}.so", "found lib{}.so.1")
    assert codes("\n".join(template.format(name) for template in templates for name in LIBRARIES)) == []


def test_a_missing_library_gets_its_own_fix():
    for name in (name for name, library in LIBRARIES.items() if library.kind != TORCH):
        fix = explain_text(f"OSError: lib{name}.so.1: {CANNOT_OPEN}")[0].finding.fix
        assert f"lib{name}.so.1" in fix or "--gpus all" in fix


def test_an_error_is_the_same_by_number_name_and_text():
    for number, error in CUDA.items():
        by_name = codes(f"failed with CUDA_ERROR_{error.name}")
        assert codes(f"cuInit returned {number}")[:1] == by_name[:1]
        assert not error.text or codes(f"RuntimeError: {error.text}")[:1] == by_name[:1] != []


@pytest.mark.parametrize(
    ("before", "first"),
    [
        ("", "cpu-only-build"),
        ("RuntimeError: Unable to load cuSPARSE. Is it installed?", "cuda-library-missing"),
        ("cuInit(0) failed: CUDA_ERROR_UNKNOWN", "nvidia-uvm-missing"),
    ],
)
def test_a_specific_error_outranks_a_later_fallback_line(before, first):
    assert codes(f"{before}\n{FALLBACK}")[0] == first


@pytest.mark.parametrize(
    ("log", "is_failure"),
    [
        (NO_DRIVER, True),
        (NO_DRIVER + "Training finished.", False),
        (NO_DRIVER + "Epoch 5/5\n938/938 [======] - 3s - loss: 0.03", False),
        (NO_DRIVER + "Traceback (most recent call last):\nRuntimeError: HHblits failed", False),
        ("python run.py --device cpu\n" + NO_DRIVER, False),
        (NO_DRIVER + "RuntimeError: this model needs /GPU:0\nJob finished.", True),
        (NO_DRIVER + "Job finished: error", True),
        ("Download finished.\n" + NO_DRIVER, True),
        ("RuntimeError: No CUDA GPUs are available\nJob finished.", True),
        ("srun --cpu-bind=cores ./app\n" + NO_DRIVER, True),
        (NO_DRIVER + "Job completed with exit code 1", True),
        (NO_DRIVER + "Task did not complete", True),
        (NO_DRIVER + "RuntimeError: Command failed with return code 1", True),
        (NO_DRIVER + "    grow(gpus[0])\n         ~~~~^^^\nIndexError: list index out of range", True),
        ("CUDA error: no CUDA-capable device is detected\nJob finished at Tue 10:00", True),
        ("Exception: no CUDA-capable device is detected\nJob finished", True),
        ("NCCL INFO TUNER/Plugin: Could not find: libnccl-ofi-tuner.so. Using internal tuner plugin.\nDone", False),
        ("step 9\nPeak memory: 3 GB, using only 1 GPU", False),
        ("step 9\nSKIPPED [3] test.py:10: requires compute capability 8.0", False),
        ("step 9\nThis model needs Ampere or newer for bf16; using fp16", False),
        ("INFO:    Could not find any nv files on this host!", False),
    ],
)
def test_a_no_gpu_line_counts_only_if_the_run_did_not_continue(log, is_failure):
    assert bool(codes(log)) == is_failure


def test_where_nothing_fits_the_likeliest_line_is_quoted(cli):
    line = "RuntimeError: CUDA error: an illegal memory access was encountered (HF_TOKEN=abcdef123456)"
    log = f"step 1\n{line}\nCUDA kernel errors might be asynchronously reported\nerrors.ChildFailedError: \n"
    done = cli("explain", input=log)
    assert (done.exit_code, "line 2: RuntimeError: CUDA error" in done.stdout, "abcdef" in done.stdout) == (
        1,
        True,
        False,
    )
    assert json.loads(cli("explain", "--json", input=log).stdout)["likeliest_line"]["line"] == 2
    assert "likeliest" not in cli("explain", input="step 1, no error\n").stdout


def in_a_task(message, capability=75):
    """The causes, in a task whose check saw one working GPU and a CUDA build of torch."""
    nvidia = Nvidia(gpus=(Gpu("NVIDIA X", capability),), init=0, cuda=12040)
    facts = Facts(nvidia=nvidia, frameworks=(Framework("torch", backend="cuda"),))
    report = explain_failure(RuntimeError(message), Report((), facts, Expectation()), ())
    return [finding.code for finding in report.likely_causes] if report else []


def test_in_a_task_the_facts_rule_causes_out(monkeypatch):
    assert (in_a_task(NO_KERNEL, 61), in_a_task(NO_KERNEL, 120)) == (
        ["gpu-too-old-for-build"],
        ["gpu-too-new-for-build"],
    )
    assert in_a_task("XGBoost version not compiled with GPU support") == ["cpu-only-build"]
    assert in_a_task("Cannot load libnvcuvid.so.1") == ["driver-capabilities-missing"]
    assert in_a_task("No CUDA GPUs are available") == []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    assert in_a_task("No CUDA GPUs are available") == ["visible-devices-wrong"]


@pytest.mark.parametrize(
    ("message", "is_quoted"),
    [("CUDA driver initialization failed, you might not have a CUDA gpu.", True), ("a bug of the program", False)],
)
def test_in_a_task_nothing_is_blamed_on_a_driver_that_works(message, is_quoted, capfd):
    assert in_a_task(message) == []
    assert (
        f"No known cause matches. Most relevant line: RuntimeError: {message}" in "".join(capfd.readouterr())
    ) == is_quoted
