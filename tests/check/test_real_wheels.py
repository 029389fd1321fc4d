"""Runs the check on real wheels and NVIDIA's real libraries, and confirms its findings with a real `import`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpuflow import GpuSpec
from gpuflow.check.compatibility import numbers, support
from tests.support.compiler import built, compile_library
from tests.support.interpreters import python_without_cache
from tests.support.machine import B200, FIRST_UUID, IN_POD, RTX3060, T4, V100, codes
from tests.testbed import tools

pytestmark = pytest.mark.wheels

TORCH = GpuSpec(torch=tools.TORCH_CUDA, cuda="13.0", packages=["torchvision"])


@pytest.fixture
def cuda_torch(machine):
    return machine.driver().set(PYTHONPATH=tools.torch_cuda(), FAKE_CUDA=13000)


def import_error(machine, module="torch"):
    """The last line of the error from a real import, or an empty string if the import works."""
    done = machine.run(*python_without_cache(), "-c", f"import {module}")
    return done.stderr.strip().splitlines()[-1] if done.returncode else ""


def hard_linked_copy(machine, without=()):
    """Copy torch with hard links, because the loader resolves symbolic links when it expands `$ORIGIN`."""
    copy = tools.CACHE / f"scratch-{os.getpid()}"
    subprocess.run(["cp", "-al", tools.torch_cuda(), copy], check=True)
    for path in without:
        (copy / path).unlink()
    machine.set(PYTHONPATH=copy)
    return copy


@pytest.fixture(autouse=True)
def _remove_scratch_copy():
    yield
    subprocess.run(["rm", "-rf", tools.CACHE / f"scratch-{os.getpid()}"], check=True)


def test_the_facts_about_the_cuda_wheel_match_what_torch_reports(cuda_torch):
    report = cuda_torch.check(TORCH)
    torch, vision = report["facts"]["frameworks"]
    script = (
        "import torch; print(torch.__version__, torch.version.cuda, torch._C._cuda_getArchFlags()); "
        "print(open('/proc/self/maps').read())"
    )
    printed, _, maps = cuda_torch.run(sys.executable, "-c", script).stdout.partition("\n")
    assert [torch["version"], torch["cuda"], *torch["architectures"]] == printed.split()
    assert (codes(report), report["not_checked"], vision["cuda"], len(torch["libraries"]) > 8) == ([], [], "13.0", True)
    assert all(library["path"] in maps for library in torch["libraries"])


@pytest.mark.parametrize(
    ("gpu", "cuda", "found"),
    [(V100, 13000, ["gpu-too-old-for-build"]), (B200, 13000, []), (T4, 12040, ["driver-too-old"])],
)
def test_the_cuda_wheel_on_other_gpus_and_drivers(gpu, cuda, found, cuda_torch):
    assert codes(cuda_torch.set(FAKE_GPUS=gpu, FAKE_CUDA=cuda).check(TORCH)) == found


@pytest.mark.parametrize(
    ("path", "wheel"),
    [
        ("cu13/lib/libcudart.so.13", "nvidia-cuda-runtime"),
        ("cudnn/lib/libcudnn.so.9", "nvidia-cudnn-cu13"),
        ("cu13/lib/libnvJitLink.so.13", "nvidia-nvjitlink"),
    ],
)
def test_case_1_a_missing_library_is_the_one_that_import_misses(path, wheel, cuda_torch):
    hard_linked_copy(cuda_torch, [f"nvidia/{path}"])
    (finding,) = cuda_torch.check(TORCH)["findings"]
    name = os.path.basename(path)
    assert (finding["code"], name in finding["message"], f"Install {wheel}." in finding["fix"]) == (
        "cuda-library-missing",
        True,
        True,
    )
    assert name.partition(".")[0] in import_error(cuda_torch)


def test_a_library_that_nothing_links_may_be_missing(cuda_torch):
    hard_linked_copy(cuda_torch, ["nvidia/cu13/lib/libcusolverMg.so.12"])
    assert (codes(cuda_torch.check(TORCH)), import_error(cuda_torch)) == ([], "")


def test_nvidias_wheels_in_another_path_entry_are_found(cuda_torch):
    copy = hard_linked_copy(cuda_torch)
    (copy / "elsewhere").mkdir()
    (copy / "nvidia").rename(copy / "elsewhere/nvidia")
    cuda_torch.set(PYTHONPATH=f"{copy}:{copy}/elsewhere")
    assert (codes(cuda_torch.check(TORCH)), import_error(cuda_torch, "torchvision")) == ([], "")


def test_an_old_library_on_the_path_is_harmless_to_a_torch_that_preloads_its_own(cuda_torch):
    old = compile_library(cuda_torch.root / "toolkit/libnvJitLink.so.13")
    cuda_torch.set(LD_LIBRARY_PATH=f"{old.parent}:{cuda_torch.env['LD_LIBRARY_PATH']}")
    assert (codes(cuda_torch.check(TORCH)), import_error(cuda_torch)) == ([], "")


def test_an_old_library_on_the_path_breaks_a_torch_that_does_not_preload(cuda_torch):
    """Before 2.6, torch did not preload its libraries. This test imitates that by disabling preloading in a real
    torch."""
    init = hard_linked_copy(cuda_torch) / "torch/__init__.py"
    source = init.read_text()
    init.unlink()  # it is a hard link into the cache
    init.write_text(source.replace("/proc/self/maps", "/dev/null"))
    old = compile_library(cuda_torch.root / "toolkit/libnvJitLink.so.13")
    cuda_torch.set(LD_LIBRARY_PATH=f"{old.parent}:{cuda_torch.env['LD_LIBRARY_PATH']}")
    assert codes(cuda_torch.check(TORCH), "error") == ["library-shadowed"]
    assert "nvJitLink" in import_error(cuda_torch)


@pytest.mark.parametrize(
    ("path", "content", "found"),
    [
        ("torch/lib/libtorch_cuda.so", "empty", "cuda-library-missing"),
        ("nvidia/nccl/lib/libnccl.so.2", "half", "cuda-library-missing"),
        ("nvidia/nccl/lib/libnccl.so.2", "older", "cuda-library-too-old"),
        ("nvidia/nccl/lib/libnccl.so.2", "preloaded", "library-shadowed"),
    ],
)
def test_a_truncated_or_older_library_fails_both_the_check_and_the_import(path, content, found, cuda_torch):
    library = hard_linked_copy(cuda_torch, [] if content == "preloaded" else [path]) / path
    older = compile_library(cuda_torch.root / "older/libnccl.so.2", "void ncclGetVersion() {}")
    if content == "preloaded":
        cuda_torch.set(LD_PRELOAD=f"{cuda_torch.env['LD_PRELOAD']} {older}")
    else:
        with (older if content == "older" else tools.torch_cuda() / path).open("rb") as source:
            library.write_bytes(source.read(0 if content == "empty" else 1 << 20))
    assert codes(cuda_torch.check(TORCH), "error") == [found]
    assert cuda_torch.run(sys.executable, "-c", "import torch").returncode


@pytest.mark.parametrize(
    ("pin", "library", "found"),
    [
        ("torchvision==0.21.0", "_C.so", ["companion-mismatch"]),
        ("torchcodec==0.7.0", "libtorchcodec_core7.so", ["extension-mismatch"]),
        ("xformers==0.0.29.post3", "_C.so", ["extension-mismatch"]),
        ("torchcodec==1.0.0", "libtorchcodec_image.so", []),
        ("bitsandbytes==0.50.2", "libbitsandbytes_cuda130.so", []),
    ],
)
def test_a_real_extension_is_reported_only_if_it_cannot_load(pin, library, found, cuda_torch):
    name, wheel = pin.partition("=")[0], tools.wheel_alone(pin)
    # Empty libraries replace FFmpeg and CUDA 12, so that only torch's symbols can be at fault.
    listing = subprocess.check_output(["readelf", "-d", wheel / name / library], text=True)
    for needed in re.findall(r"\[(lib(?:av[cdfu]|sw)\w+\.so\.\d+|libcudart\.so\.12)\]", listing):
        compile_library(cuda_torch.root / "driver" / needed)
    report = cuda_torch.set(PYTHONPATH=f"{wheel}:{tools.torch_cuda()}").check(
        GpuSpec(torch=tools.TORCH_CUDA, cuda="13.0", packages=[name])
    )
    assert (codes(report), report["exit"]) == (found, 78 if found else 0)
    assert bool(import_error(cuda_torch, f"torch, ctypes; ctypes.CDLL('{wheel / name / library}')")) == bool(found)
    assert (name != "xformers" and bool(found)) <= bool(import_error(cuda_torch, name))  # xformers imports anyway

    (extension,) = [entry for entry in report["facts"]["frameworks"][0]["extensions"] if entry["name"] == name]
    cuda_torch.env["LD_LIBRARY_PATH"] += f":{tools.torch_cuda()}/torch/lib"
    unbound = re.findall(r"undefined symbol: (\w+)", cuda_torch.run("ldd", "-r", wheel / name / library).stdout)
    assert bool(set(extension["missing_symbols"]) & set(unbound)) == bool(found)


def test_the_architectures_in_a_fat_binary_are_those_that_torch_was_built_for(cuda_torch):
    torch = cuda_torch.check(TORCH)["facts"]["frameworks"][0]
    (vision,) = torch["extensions"]
    assert {name for name in vision["architectures"] if "sm" in name} == {
        name for name in torch["architectures"] if "sm" in name
    }


def test_the_fake_nvml_matches_nvidias_header_and_library(machine):
    root = tools.nvidia_libraries() / "targets/x86_64-linux"
    flags = ["-DREAL_HEADER", f"-I{root}/include"]
    exported = [
        {
            line.split()[-1]
            for line in subprocess.check_output(["nm", "-D", path], text=True).splitlines()
            if " T nvml" in line
        }
        for path in (built("libnvidia-ml.so.1", "nvml.c", *flags), root / "lib/stubs/libnvidia-ml.so")
    ]
    assert set() < exported[0] < exported[1]
    cards = [
        "ecc",
        "old-ecc corrected remap-pending",
        "remap-failed",
        "exclusive used=50",
        "prohibited",
        "unsupported",
        "lost-later",
        "lost",
    ]
    with_fake_header = machine.driver().health(*cards).check()["facts"]["nvidia"]["health"]
    machine.library("real", "libnvidia-ml.so.1", *flags, first=True)
    assert machine.check()["facts"]["nvidia"]["health"] == with_fake_header
    assert [
        (card["uncorrected_errors"], card["remap_failed"], card["compute_mode"], card["is_lost"])
        for card in with_fake_header
    ] == [
        (2, False, 0, False),
        (0, False, 0, False),
        (0, True, 0, False),
        (0, False, 3, False),
        (0, False, 2, False),
        (None, None, None, False),
        (None, None, None, True),
        (None, None, None, True),
    ]


@pytest.mark.parametrize(("order", "found"), [(["-gpu", ""], "cpu-only-build"), (["", "-gpu"], "cuda-library-missing")])
def test_onnxruntime_wheels_that_overwrite_each_other(order, found, machine):
    for ending in order:
        shutil.copytree(tools.wheel_alone(f"onnxruntime{ending}==1.22.0"), machine.site_packages, dirs_exist_ok=True)
    machine.driver().set(PYTHONPATH=f"{machine.site_packages}:{tools.torch_cuda()}", FAKE_CUDA=13000)  # for numpy
    assert codes(machine.check(GpuSpec(packages=["onnxruntime-gpu==1.22.0"])), "error") == [found]
    providers = machine.run(sys.executable, "-c", "import onnxruntime; print(onnxruntime.get_available_providers())")
    assert (providers.returncode, "CUDA" in providers.stdout) == (0, found != "cpu-only-build")


def test_the_cpu_wheel(machine):
    machine.driver().set(PYTHONPATH=tools.torch_cpu())
    assert codes(machine.check(GpuSpec(framework="torch"))) == ["cpu-only-build"]
    assert (
        machine.run(
            sys.executable, "-c", "import torch; print(torch._C._cuda_getArchFlags() if torch.version.cuda else None)"
        ).stdout
        == "None\n"
    )


def test_deep_reports_what_the_real_torch_says_of_a_fake_driver(cuda_torch):
    report = json.loads(cuda_torch.cli("--framework", "torch", "--deep", "--json").stdout)
    assert codes(report) == ["operation-failed"]
    assert "cuda" in report["findings"][0]["evidence"][0].lower()


def test_case_5_real_tensorflow_2_3_on_python_3_7_predates_the_gpu(machine):
    python, spec = tools.tensorflow_2_3(), GpuSpec(framework="tensorflow")
    report = machine.driver(RTX3060).check(spec, python=python)
    assert (codes(report), report["exit"]) == (["gpu-too-new-for-build", "cuda-library-missing"], 78)
    assert "libcudart.so.10.1" in report["findings"][1]["message"]
    assert "Could not load dynamic library 'libcudart.so.10.1'" in machine.run(python, "-c", "import tensorflow").stderr
    bundled = machine.prestep(str(python), "-c", "import tensorflow", spec=spec)
    assert (bundled.returncode, "tensorflow 2.3.0 predates the NVIDIA GeForce RTX 3060" in bundled.stderr) == (78, True)
    assert "gpu-too-new-for-build" not in codes(machine.set(FAKE_GPUS=T4).check(spec, python=python))


def test_case_2_nvidias_own_stub(machine, tmp_path):
    stubs = tools.nvidia_libraries() / "targets/x86_64-linux/lib/stubs"
    for name in ("libcuda.so", "libnvidia-ml.so"):
        (tmp_path / f"{name}.1").symlink_to(stubs / name)
    report = machine.set(LD_LIBRARY_PATH=tmp_path).check()  # this also shows that NVML's banner stays off stdout
    assert codes(report) == ["stub-libcuda"]
    assert f"loaded {(stubs / 'libcuda.so').resolve()}" in report["findings"][0]["evidence"]


@pytest.mark.parametrize(
    ("variables", "found"), [({}, "no-gpu-found"), ({"NVIDIA_VISIBLE_DEVICES": FIRST_UUID}, "driver-not-injected")]
)
@pytest.mark.parametrize(
    ("directory", "cuda", "nvml"),
    [(lambda: tools.nvidia_libraries() / "cuda-compat", 13020, None), (tools.debian_driver, 12020, 9)],
    ids=["the compat library", "Debian's driver"],
)
def test_nvidias_real_driver_without_a_gpu(directory, cuda, nvml, variables, found, machine):
    if machine.run("unshare", "--mount", "true").returncode:
        pytest.skip("needs a mount namespace: as root, the real libcuda creates device nodes")
    machine.env = {
        "LD_LIBRARY_PATH": str(directory()),
        "CUDA_MPS_PIPE_DIRECTORY": "/nonexistent",
        **IN_POD,
        **variables,
    }
    private_dev = 'mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3; mknod -m 666 /dev/urandom c 1 9; exec "$@"'
    done = machine.run(
        "unshare", "--mount", "sh", "-ec", private_dev, "sh", sys.executable, "-m", "gpuflow.check", "--json"
    )
    report = json.loads(done.stdout)
    nvidia = report["facts"]["nvidia"]
    assert (codes(report), nvidia["init"], nvidia["nodes"], report["facts"]["failures"]) == ([found], 100, [], [])
    assert (nvidia["cuda"], nvidia["nvml_init"]) == (cuda, nvml)


def test_debians_driver_has_every_function_that_the_fakes_have():
    def exported(path):
        return set(re.findall(r" T ((?:cu[A-Z]|nvml)\w+)", subprocess.check_output(["nm", "-D", path], text=True)))

    for name, source in (("libcuda.so.1", "libcuda.c"), ("libnvidia-ml.so.1", "nvml.c")):
        assert set() < exported(built(name, source)) < exported(tools.debian_driver() / name)


def test_the_rule_for_machine_code_matches_torchs(cuda_torch):
    script = """if True:
        import json, torch
        known, answers = list(torch.cuda.DEVICE_REQUIREMENT), {}
        for torch.version.cuda in ("12.6", "13.2"):
            runs = torch.cuda._code_compatible_with_device
            answers[torch.version.cuda] = [(code, gpu, runs(gpu, code)) for code in known for gpu in known]
        print(json.dumps(answers))"""
    for cuda, pairs in json.loads(cuda_torch.run(sys.executable, "-c", script).stdout).items():
        assert [[code, gpu, support([f"sm_{code}"], gpu, numbers(cuda)) == "native"] for code, gpu, _ in pairs] == pairs


@pytest.mark.parametrize(
    ("torch", "variables", "code"),
    [
        (tools.torch_cuda, {"FAKE_CUDA": 13000}, None),
        (tools.torch_cuda, {"FAKE_CUDA": 12040}, "driver-too-old"),
        (tools.torch_cpu, {}, "cpu-only-build"),
    ],
    ids=["healthy", "too new", "a CPU build"],
)
def test_the_real_torchrun_in_an_environment_that_the_job_chooses(torch, variables, code, machine):
    Path("train.py").write_text("import torch; print('ran')")
    script = (
        f"PYTHONPATH=$PYTHONPATH:{torch()} python -m torch.distributed.run --standalone --nproc-per-node 2 train.py"
    )
    done = machine.driver(T4, T4).set(**variables).prestep("bash", "-c", script, spec=GpuSpec(2, framework="torch"))
    assert (done.returncode, done.stdout.count("ran")) == ((78, 0) if code else (0, 2)), done.stderr
    assert re.findall(r"(?m)^gpuflow: (.*) on \S+ at `import torch`", done.stderr) == ["check failed" if code else "ok"]
    assert re.findall(r"error\[(.*?)\]", done.stderr) == ([code] if code else [])
