"""Faults in compiled packages, compilers, cards and NCCL, and the healthy setups that most resemble them."""

import shutil

from gpuflow import GpuSpec
from tests.check.scenarios import RANKS, SLURM_STEP, TORCH, S, conda, installed
from tests.support import frameworks as fw
from tests.support.compiler import compile_library
from tests.support.machine import A100, IN_POD, T4, TASK_PYTHON

OLD_ABI = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs"
JAX, ONNX = GpuSpec(framework="jax"), GpuSpec(framework="onnxruntime")
FLASH = "flash_attn_2_cuda.abi3.so"
TWO_NODES = {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 1, "MASTER_ADDR": "127.0.0.1"}
BOUND = {**SLURM_STEP, "SLURM_PROCID": 1, "SLURM_STEP_GPUS": 1, "SLURM_GPUS_ON_NODE": 2, "SLURM_TASKS_PER_NODE": 2}


def listing(*packages):
    return GpuSpec(torch="2.6.0", cuda="12.4", packages=packages)


def torch(machine, gpu=T4, **options):
    return fw.linked_torch(machine.driver(gpu), **options)


def flash(machine, **options):
    return fw.extension(torch(machine), "flash_attn", FLASH, **options)


def vllm(machine, gpu=T4, **options):
    return fw.extension(torch(machine, gpu).set(CC="cc"), "vllm", "vllm/_C.abi3.so", **options)


def bitsandbytes(machine, *versions):
    torch(machine)
    for version in versions:
        library = f"bitsandbytes/libbitsandbytes_cuda{version}.so"
        fw.extension(machine, "bitsandbytes", library, calls="", needs=f"libcudart.so.{str(version)[:2]}")
    return machine


def torchcodec(machine, calls):
    """torchcodec's libraries depend on each other, and on an FFmpeg that is not installed."""
    fw.extension(torch(machine), "torchcodec", "torchcodec/libtorchcodec_core7.so", calls, "libavutil.so.59")
    return fw.extension(
        machine, "torchcodec", "torchcodec/libtorchcodec_custom_ops7.so", needs="libtorchcodec_core7.so"
    )


def with_bundled_library(machine):
    library = compile_library(torch(machine).site_packages / "libown.so", fw.functions("torch_own"))
    fw.package(machine, "flash_attn", "flash_attn", "1.0")
    compile_library(
        machine.site_packages / FLASH, fw.functions("init", "torch_own"), needs=[library], runpath="$ORIGIN"
    )
    return machine


def with_renamed_runtime(machine):
    """Imitate the torch wheels that bundle the CUDA runtime under a different file name."""
    lib = flash(machine).site_packages / "torch/lib"
    shutil.move(machine.site_packages / "nvidia/cuda_runtime/lib/libcudart.so.12", lib / "libcudart-9335f6a2.so.12")
    needed = compile_library(machine.root / "build/libcudart-9335f6a2.so.12")
    compile_library(lib / "libtorch_global_deps.so", needs=[needed], rpath="$ORIGIN")
    return machine


def weak_symbol(machine):
    fw.package(torch(machine), "flash_attn", "flash_attn", "1.0")
    compile_library(machine.site_packages / FLASH, "__attribute__((weak)) " + fw.functions("init", OLD_ABI))
    return machine


def truncated(machine, path, size):
    file = machine.site_packages / path
    file.write_bytes(file.read_bytes()[:size])
    return machine


def removed(machine, path):
    shutil.rmtree(machine.site_packages / path) if "." not in path else (machine.site_packages / path).unlink()
    return machine


def preloaded(machine, name, symbols):
    library = compile_library(machine.root / "preloaded" / name, fw.functions(symbols))
    return machine.set(LD_PRELOAD=f"{machine.env['LD_PRELOAD']} {library}")


def cudnn(machine, *majors, version="9.1.0.70"):
    """Install cuDNN wheels for these CUDA major versions in order, so that each overwrites the previous one."""
    shutil.rmtree(torch(machine).site_packages / "nvidia_cudnn_cu12-9.1.0.70.dist-info")
    for major in majors:
        fw.nvidia_wheel(machine, "cudnn", "libcudnn.so.9", major=major, version=version)
    return machine


def onnxruntime(machine, *order):
    fw.package(machine.driver(), "onnxruntime", order[0], "1.22.0")
    for name in order:
        path = "onnxruntime/capi/onnxruntime_pybind11_state.so"
        fw.wheel_file(machine, f"{name}-1.22.0", path, f"char size[{len(name)}000] = {{1}};")
    return machine


def cuda_onnxruntime(machine, version="1.22.0", needs="libcudart.so.12"):
    directory = fw.package(machine.driver(), "onnxruntime", "onnxruntime_gpu", version)
    needed = [compile_library(machine.root / "build" / needs)]
    compile_library(directory / "capi/libonnxruntime_providers_cuda.so", fw.fatbin("sm_75"), needs=needed)
    return machine


def with_runtime_wheel(machine):
    fw.nvidia_wheel(machine, "cuda_runtime", "libcudart.so.12")
    return machine


def with_nvrtc(machine):
    fw.nvidia_wheel(machine, "cuda_nvrtc", "libnvrtc.so.12")
    return machine


def removed_record(machine, name):
    shutil.rmtree(next(machine.site_packages.glob(f"{name}-*.dist-info")))
    return machine


def cuda_jax(machine, **options):
    return fw.jax(machine.driver(), "jax_cuda12_plugin", **options)


def without_compilers(machine):
    programs = machine.root / "bin"
    programs.mkdir()
    (programs / "python").write_text(f'#!/bin/sh\nexec {TASK_PYTHON} "$@"\n')
    (programs / "python").chmod(0o755)
    (programs / "sh").symlink_to("/bin/sh")
    return machine.set(PATH=programs)


def deepspeed(machine, cuda=None):
    installed(without_compilers(torch(machine)), "deepspeed", "deepspeed", "0.17.0")
    return machine.set(CUDA_HOME=fw.toolkit(machine, "toolkit", cuda)) if cuda else machine


def nvcc_wheel(machine):
    fw.toolkit(machine, machine.site_packages / "nvidia/cu12", 12040)
    return machine


def nccl(machine, **variables):
    return machine.driver().interfaces("lo", "eth0", "ib0").set(**{**TWO_NODES, **variables})


def ib(machine, setting, **variables):
    return nccl(machine, NCCL_IB_HCA=setting, **variables).rdma("mlx5_0").rdma("mlx5_1", "1: DOWN").rdma("mlx5_10")


# fmt: off
FAULTS = {
    "flash-attn for the old C++ ABI": S(lambda m: flash(m, calls=OLD_ABI), "extension-mismatch", 78, OLD_ABI, listing("flash-attn")),
    "flash-attn for another torch, unlisted": S(lambda m: flash(m, calls=OLD_ABI), "extension-mismatch", 0, "built for a torch other than", TORCH),
    "flash-attn without code for the GPU": S(lambda m: flash(m, code="sm_80 sm_90"), "extension-mismatch", 0, "no code for the Tesla T4", listing("flash-attn")),
    "vllm for CUDA 13": S(lambda m: vllm(m, needs="libcudart.so.13"), "extension-mismatch", 78, "libcudart.so.13", listing("vllm")),
    "vllm for a torch with other libraries": S(lambda m: vllm(m, needs="libtorch_hip.so"), "extension-mismatch", 78, "libtorch_hip.so", listing("vllm")),
    "vllm without code for the GPU": S(lambda m: vllm(m, code="sm_80 compute_90"), "extension-mismatch", 78, "sm_80 compute_90", listing("vllm")),
    "vllm with another pin and every symbol": S(lambda m: vllm(m, torch_pin="2.5.1"), "extension-mismatch", 0, "2.5.1", listing("vllm")),
    "a truncated vllm": S(lambda m: truncated(vllm(m), "vllm/_C.abi3.so", 5000), "extension-mismatch", 78, "truncated", listing("vllm")),
    "torchcodec for another torch": S(lambda m: torchcodec(m, OLD_ABI), "extension-mismatch", 78, spec=listing("torchcodec")),
    "bitsandbytes without this CUDA major": S(lambda m: bitsandbytes(m, 118, 130), "extension-mismatch", 78, "libbitsandbytes_cuda124.so", listing("bitsandbytes")),
    "bitsandbytes configured for another CUDA": S(lambda m: bitsandbytes(m, 124, 130).set(BNB_CUDA_VERSION=130), "extension-mismatch", 78, "BNB_CUDA_VERSION=130", listing("bitsandbytes")),
    "torchvision without a pin, for another torch": S(lambda m: fw.extension(torch(m), "torchvision", "torchvision/_C.so", OLD_ABI), "companion-mismatch", 78, OLD_ABI, listing("torchvision")),
    "a CPU torch, not its consequence for vllm": S(lambda m: fw.extension(fw.cpu_torch(m.driver()), "vllm", "vllm/_C.abi3.so", torch_pin="2.5.1"), "cpu-only-build", 78, spec=listing("vllm")),
    "onnxruntime over onnxruntime-gpu": S(lambda m: onnxruntime(m, "onnxruntime_gpu", "onnxruntime"), "cpu-only-build", 78, "Uninstall both", GpuSpec(packages=["onnxruntime-gpu==1.22.0"])),
    "onnxruntime over onnxruntime-gpu, beside torch": S(lambda m: fw.torch(onnxruntime(m, "onnxruntime_gpu", "onnxruntime")), "cpu-only-build", 78, spec=listing("onnxruntime-gpu==1.22.0")),
    "onnxruntime over onnxruntime-gpu, unlisted": S(lambda m: onnxruntime(m, "onnxruntime_gpu", "onnxruntime"), "cpu-only-build", 0),
    "onnxruntime for the CPU as the framework": S(lambda m: onnxruntime(m, "onnxruntime"), "cpu-only-build", 78, "`onnxruntime-gpu`", ONNX),
    "onnxruntime without CUDA": S(cuda_onnxruntime, "cuda-library-missing", 78, "onnxruntime-gpu[cuda,cudnn]==1.22.0", ONNX),
    "onnxruntime that can preload CUDA": S(lambda m: with_runtime_wheel(cuda_onnxruntime(m)), "cuda-library-missing", 0, "preload_dlls()", ONNX),
    "onnxruntime that cannot preload CUDA": S(lambda m: with_runtime_wheel(cuda_onnxruntime(m, "1.20.0")), "cuda-library-missing", 78, "cuda_runtime/lib to LD_LIBRARY_PATH", ONNX),
    "onnxruntime with torch's CUDA": S(lambda m: fw.torch(cuda_onnxruntime(m, "1.20.0")), "cuda-library-missing", 0, "first imports torch", ONNX),
    "JAX with another release's plug-in": S(lambda m: cuda_jax(m, plugin_version="0.5.3"), "companion-mismatch", 78, "`jax[cuda12]==0.6.0`", JAX),
    "JAX with half of its plug-in": S(lambda m: removed_record(cuda_jax(m), "jax_cuda12_pjrt"), "companion-mismatch", 0, "jax-cuda12-pjrt is not installed", JAX),
    "JAX with the CPU as its first platform": S(lambda m: cuda_jax(m).set(JAX_PLATFORMS="cpu,cuda"), "visible-devices-wrong", 0, "by default", JAX),
    "an older CuPy, which the job may load NVRTC for": S(lambda m: with_nvrtc(installed(m.driver(), "cupy", "cupy_cuda12x", "13.6.0")), "cuda-library-missing", 0, "first loads that file", GpuSpec(framework="cupy")),
    "JAX told to use the CPU": S(lambda m: cuda_jax(m).set(JAX_PLATFORMS="cpu"), "visible-devices-wrong", 78, "JAX_PLATFORMS=cpu", JAX),
    "JAX on the CPU by default, and no framework named": S(lambda m: cuda_jax(m).set(JAX_PLATFORM_NAME="cpu"), "visible-devices-wrong", 0, "JAX_PLATFORM_NAME=cpu"),
    "conda's torch without its runtime": S(lambda m: conda(removed(torch(m), "nvidia/cuda_runtime"), "pytorch-2.6.0-cuda124_0"), "cuda-library-missing", 78, "cuda-cudart with conda", TORCH),

    "an empty libtorch_cuda.so": S(lambda m: truncated(torch(m), "torch/lib/libtorch_cuda.so", 0), "cuda-library-missing", 78, "libtorch_cuda.so, whose file is truncated", TORCH),
    "a truncated NCCL": S(lambda m: truncated(torch(m), "nvidia/nccl/lib/libnccl.so.2", 20000), "cuda-library-missing", 78, "truncated", TORCH),
    "an older NCCL in the wheel's place": S(lambda m: torch(m, nccl="ncclInit"), "cuda-library-too-old", 78, "libtorch_cuda.so needs ncclRegister", TORCH),
    "an older NCCL preloaded": S(lambda m: preloaded(torch(m), "libnccl.so.2", "ncclInit"), "library-shadowed", 78, "LD_PRELOAD", TORCH),
    "cuDNN for CUDA 13 over that for 12": S(lambda m: cudnn(m, 12, 13), "cuda-library-too-old", 0, "nvidia-cudnn-cu13 has overwritten", TORCH),
    "cuDNN below torch's pin": S(lambda m: cudnn(m, 12, version="9.0.0.312"), "cuda-library-too-old", 0, "asks for 9.1.0.70", TORCH),

    "DeepSpeed without nvcc": S(deepspeed, "cuda-toolkit-missing", 0, "deepspeed", TORCH),
    "JAX without ptxas": S(lambda m: removed(fw.jax(without_compilers(m.driver()), "jax_cuda12_plugin"), "nvidia"), "cuda-toolkit-missing", 0, "ptxas", GpuSpec(framework="jax")),
    "DeepSpeed with CUDA 11's nvcc": S(lambda m: deepspeed(m, 11080), "toolkit-mismatch", 0, "CUDA 11.8", TORCH),
    "vllm without a C compiler": S(lambda m: without_compilers(vllm(m)).set(CC=""), "jit-compiler-missing", 0, "C compiler", listing("vllm")),

    "ECC errors on a card that cannot create a context": S(lambda m: m.driver().health("ecc").set(FAKE_CONTEXT=214), "gpu-hardware-fault", 75, "2 uncorrected ECC errors, and creating a CUDA context on it returns 214"),
    "an old ECC count": S(lambda m: m.driver().health("ecc"), "gpu-hardware-fault", 0, "2 uncorrected ECC errors"),
    "an ECC count, and no memory for a context": S(lambda m: m.driver().health("ecc").set(FAKE_CONTEXT=2), "gpu-hardware-fault", 0),
    "a GB200's page cache": S(lambda m: m.driver("NVIDIA GB200,100,189471").health("cache=99").set(**IN_POD), "gpu-occupied", 0),
    "an ECC error that the card has contained": S(lambda m: m.driver(A100).health("ecc remap-pending"), "gpu-hardware-fault", 0),
    "a failed row remap": S(lambda m: m.driver(A100, A100).health("", "remap-failed"), "gpu-hardware-fault", 75, "GPU-bbbbbbbb", 2),
    "a faulty GPU, with enough healthy ones left": S(lambda m: m.driver(T4, T4).health("", "remap-failed"), "gpu-hardware-fault", 0),
    "a lost GPU, not the shortage": S(lambda m: m.driver().health("", "lost"), "gpu-hardware-fault", 75, "1 of 2", 2),
    "the only GPU lost": S(lambda m: m.driver().health("lost").set(FAKE_INIT=999), "gpu-hardware-fault", 75, "fallen off"),
    "a GPU lost after CUDA saw it": S(lambda m: m.driver().health("lost-later"), "gpu-hardware-fault", 75, "fallen off"),
    "another job's GPU lost": S(lambda m: m.driver().health("", "lost"), "gpu-hardware-fault", 0),
    "too few even with the lost GPU": S(lambda m: m.driver().health("", "lost"), "too-few-gpus gpu-hardware-fault", 78, spec=4),
    "a full GPU in a pod": S(lambda m: m.driver().health("used=97").set(**IN_POD), "gpu-occupied", 75, "480 of 16000 MiB"),
    "a full GPU, whose NVML only counts its processes": S(lambda m: m.driver().health("used=97 only-counts").set(**IN_POD), "gpu-occupied", 75),
    "a GPU held in exclusive mode": S(lambda m: m.driver().health("exclusive used=5").set(**IN_POD), "gpu-occupied", 75, "compute mode"),
    "a GPU in prohibited mode": S(lambda m: m.driver().health("prohibited").set(**IN_POD), "gpu-occupied", 75),
    "a GPU with room left": S(lambda m: m.driver().health("used=60").set(**IN_POD), "gpu-occupied", 0),
    "a full GPU on a workstation": S(lambda m: m.driver().health("used=97"), "gpu-occupied", 0),
    "GPUs that the job's other ranks may have filled": S(lambda m: m.driver(T4, T4).health("used=97", "").set(**IN_POD, **RANKS), "gpu-occupied", 0, spec=2),

    "a GPU for each Slurm task, and a local rank": S(lambda m: m.driver().set(**BOUND, LOCAL_RANK=1), "gpu-bound-per-task", 0, "LOCAL_RANK is 1", 2),
    "an interface that is not there": S(lambda m: nccl(m, NCCL_SOCKET_IFNAME="ens,bond0"), "nccl-wrong-interface", 78, "lo, eth0, ib0"),
    "a prefix where a whole name is asked for": S(lambda m: nccl(m, NCCL_SOCKET_IFNAME="=eth"), "nccl-wrong-interface", 78),
    "a wrong interface in a PyTorchJob": S(lambda m: nccl(m, NCCL_SOCKET_IFNAME="ens", LOCAL_WORLD_SIZE="", **IN_POD), "nccl-wrong-interface", 78, "eth0"),
    "all but loopback excluded": S(lambda m: nccl(m, NCCL_SOCKET_IFNAME="^eth,ib"), "nccl-wrong-interface", 0, "loopback"),
    "a wrong interface for tasks that may never connect": S(lambda m: nccl(m, NCCL_SOCKET_IFNAME="ens", MASTER_ADDR="", SLURM_JOB_NUM_NODES=2), "nccl-wrong-interface", 0),
    "an RDMA port that is down": S(lambda m: ib(m, "=mlx5_1"), "rdma-misconfigured", 0, "mlx5_0:1, mlx5_10:1"),
    "a port that is not there, and no other transport": S(lambda m: ib(m, "mlx5_0:2", NCCL_NET="IB"), "rdma-misconfigured", 75),
}

HEALTHY = {
    "flash-attn for this torch": S(flash, spec=listing("flash-attn")),
    "a symbol from the package's own library": S(with_bundled_library, spec=listing("flash-attn")),
    "flash-attn with torch's renamed CUDA runtime": S(with_renamed_runtime, spec=listing("flash-attn")),
    "a stale library that Python skips": S(lambda m: fw.extension(flash(m), "flash_attn", "flash_attn_2_cuda.so", OLD_ABI), spec=listing("flash-attn")),
    "a weak symbol that torch lacks": S(weak_symbol, spec=listing("flash-attn")),
    "flash-attn for another Python left behind": S(lambda m: fw.extension(flash(m), "flash_attn", "flash_attn_2_cuda.cpython-36m-x86_64-linux-gnu.so", OLD_ABI), spec=listing("flash-attn")),
    "a torch whose libraries are elsewhere": S(lambda m: removed(flash(m), "torch/lib/libtorch_cpu.so"), spec=listing("flash-attn")),
    "vllm with PTX for the GPU": S(lambda m: vllm(m, A100, code="sm_70 compute_70", torch_pin="2.6.0"), spec=listing("vllm")),
    "vllm with optional kernels that cannot load": S(lambda m: fw.extension(vllm(m), "vllm", "vllm/_flashmla_C.abi3.so", OLD_ABI, code="sm_90"), spec=listing("vllm")),
    "vllm with conda's torch": S(lambda m: conda(vllm(m, needs="libtorch_nvshmem.so"), "pytorch-2.6.0-cuda124_0"), spec=listing("vllm")),
    "torchcodec without FFmpeg": S(lambda m: torchcodec(m, fw.AT), spec=listing("torchcodec")),
    "bitsandbytes with a library for each CUDA": S(lambda m: bitsandbytes(m, 118, 124, 130), spec=listing("bitsandbytes")),
    "bitsandbytes with another minor": S(lambda m: bitsandbytes(m, 118, 126, 130), spec=listing("bitsandbytes")),
    "onnxruntime-gpu over onnxruntime": S(lambda m: onnxruntime(m, "onnxruntime", "onnxruntime_gpu"), spec=GpuSpec(packages=["onnxruntime-gpu==1.22.0"])),
    "onnxruntime for the CPU alone": S(lambda m: onnxruntime(m, "onnxruntime")),
    "JAX with the GPU among its platforms": S(lambda m: cuda_jax(m).set(JAX_PLATFORMS="cuda,cpu"), spec=JAX),
    "a MIG slice of the size that is asked for": S(lambda m: m.driver("NVIDIA H200 MIG 1g.18gb,90,16384"), spec=GpuSpec(min_memory=18)),
    "JAX kept on the CPU in a torch task": S(lambda m: fw.torch(cuda_jax(m)).set(JAX_PLATFORMS="cpu"), spec=TORCH),
    "a newer NCCL preloaded": S(lambda m: preloaded(torch(m), "libnccl.so.2", "ncclInit ncclRegister ncclNew"), spec=TORCH),
    "an older NCCL, with symbols bound lazily": S(lambda m: torch(m, nccl="ncclInit").set(TORCH_USE_RTLD_GLOBAL=1), spec=TORCH),
    "cuDNN for CUDA 12 over that for 13": S(lambda m: cudnn(m, 13, 12), spec=TORCH),
    "cuDNN above torch's pin": S(lambda m: cudnn(m, 12, version="9.8.0.87"), spec=TORCH),

    "DeepSpeed with another minor's nvcc": S(lambda m: deepspeed(m, 12010), spec=TORCH),
    "DeepSpeed with nvcc from a wheel": S(lambda m: nvcc_wheel(deepspeed(m)), spec=TORCH),
    "Triton alone without a C compiler": S(lambda m: installed(without_compilers(torch(m)), "triton", "triton", "3.2.0"), spec=TORCH),

    "NVML supports nothing": S(lambda m: m.driver().health("unsupported").set(**IN_POD)),
    "errors that were corrected, or are from before a reset": S(lambda m: m.driver().health("corrected old-ecc remap-pending")),
    "ECC errors on another job's GPU": S(lambda m: m.driver(T4, T4).health("ecc used=99", "").set(CUDA_VISIBLE_DEVICES=1, **IN_POD)),
    "NVML crashes": S(lambda m: m.driver().health("crash")),
    "exclusive mode on a free GPU": S(lambda m: m.driver().health("exclusive").set(**IN_POD)),
    "exclusive mode under MPS": S(lambda m: m.driver().health("exclusive used=95").set(CUDA_MPS_PIPE_DIRECTORY="/mps", **IN_POD)),
    "a full GPU that is shared": S(lambda m: m.driver().health("used=97").set(**IN_POD), spec=GpuSpec(resource_key="nvidia.com/gpu.shared")),
    "a full GPU in Slurm's shards": S(lambda m: m.driver().health("used=97").set(SLURM_JOB_ID=1, SLURM_SHARDS_ON_NODE=1)),
    "a MIG slice of a full card": S(lambda m: m.driver("NVIDIA A100-SXM4-40GB MIG 1g.5gb,80,4864").health("used=97").set(**IN_POD)),
    "a desktop's share of the memory": S(lambda m: m.driver().health("used=20")),
    "one full GPU and one free GPU": S(lambda m: m.driver(T4, T4).health("used=97", "")),

    "a GPU for each Slurm task, each using device 0": S(lambda m: m.driver().set(**BOUND, LOCAL_RANK=0), spec=2),
    "an interface by its prefix, among absent ones": S(lambda m: nccl(m, NCCL_SOCKET_IFNAME="ens,eth")),
    "interfaces excluded by whole names": S(lambda m: nccl(m, NCCL_SOCKET_IFNAME="^=eth,lo,ib0")),
    "a wrong interface on one node": S(lambda m: nccl(m, NCCL_SOCKET_IFNAME="ens", LOCAL_WORLD_SIZE="", SLURM_JOB_NUM_NODES=1)),
    "interfaces that cannot be listed": S(lambda m: m.driver().set(NCCL_SOCKET_IFNAME="ens", **TWO_NODES)),
    "an RDMA prefix that also matches an active port": S(lambda m: ib(m, "mlx5_1:1")),
    "RDMA switched off": S(lambda m: ib(m, "absent", NCCL_IB_DISABLE=1)),
    "a plug-in in place of InfiniBand": S(lambda m: ib(m, "absent", NCCL_NET="AWS Libfabric")),
}
# fmt: on
