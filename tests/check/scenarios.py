"""Machines with a fault, and unusual but healthy machines. Each scenario runs a real process on a fake driver."""

import errno
import shutil
from typing import NamedTuple

from gpuflow import GpuSpec, Site
from tests.support import frameworks as fw
from tests.support.compiler import compile_library
from tests.support.machine import A100, B200, FIRST_UUID, IN_POD, L4, RTX3060, T4, V100

TORCH = GpuSpec(1, framework="torch")
CONDOR = {"_CONDOR_SLOT": "slot1_1", "_CONDOR_AssignedGPUs": "GPU-aaaaaaaa", "CUDA_VISIBLE_DEVICES": "GPU-aaaaaaaa"}
SLURM_STEP = {"SLURM_JOB_ID": 1, "SLURM_STEP_ID": 0, "SLURM_PROCID": 0, "CUDA_VISIBLE_DEVICES": 0}
H100, MIG = "NVIDIA H100 80GB HBM3,90,81559", "NVIDIA A100-SXM4-40GB MIG 1g.5gb,80,4864"
P100_12GB, ORIN = "Tesla P100-PCIE-12GB,60,12193", "Orin,87,62841"
RANKS = {"OMPI_COMM_WORLD_RANK": 1, "OMPI_COMM_WORLD_LOCAL_SIZE": 2}


class Scenario(NamedTuple):
    prepare: object
    found: str = ""  # the codes of all expected findings, in order
    exit: int = 0
    says: str = ""  # part of the first finding's message, evidence or fix
    spec: object = 1
    site: object = "generic"


def without(machine, path):
    (machine.site_packages / path).unlink()
    return machine


def moved(machine, directory, to, variable=None):
    target = machine.root / to
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(machine.site_packages / directory, target)
    return machine.set(**{variable[0]: f"{variable[1]}:{machine.root / variable[2]}"}) if variable else machine


def shadowed(machine, symbols):
    source = " ".join(f"void {symbol}() {{}}" for symbol in symbols.split())
    library = compile_library(machine.root / "toolkit/libnvJitLink.so.12", source)
    return machine.set(LD_LIBRARY_PATH=f"{library.parent}:{machine.env['LD_LIBRARY_PATH']}")


def conda(machine, *records):
    for record in records:
        fw.conda_record(machine, record)
    return machine


def installed(machine, module, distribution, version):
    fw.package(machine, module, distribution, version)
    return machine


def no_uvm(machine):
    (machine.root / "files/dev/nvidia-uvm").unlink()
    return machine


def nvidia_on_pci(machine):
    device = "/sys/bus/pci/devices/0000:01:00.0"
    return machine.file(f"{device}/vendor", "0x10de\n").file(f"{device}/class", "0x030200\n")


def case_1(machine):
    fw.torch(machine.driver(), "2.2.1+cu118", "11.8", cudart="libcudart.so.11.0")
    return without(machine, "nvidia/cuda_runtime/lib/libcudart.so.11.0").set(METAFLOW_CODE_URL="s3://x", **IN_POD)


def case_4(machine):
    return machine.driver().deny("/dev/nvidia0").set(NVIDIA_VISIBLE_DEVICES="none", **CONDOR)


def case_5(machine):
    code = ["sm_35", "sm_37", "sm_52", "sm_60", "sm_61", "compute_70"]
    return fw.tensorflow(machine.driver(RTX3060), "2.3.0", "10.1", "7", code).set(OMPI_COMM_WORLD_RANK=0, **IN_POD)


def cu130(machine, gpu, cuda=13000):
    return fw.torch(machine.driver(gpu).set(FAKE_CUDA=cuda), "2.14.1+cu130", "13.0", fw.CU130)


def rocm(machine, code):
    return fw.torch(machine, "2.6.0+rocm6.2.4", None, code, hip="6.2")


S = Scenario
# fmt: off
FAULTS = {
    "case 1: a wheel without its runtime": S(case_1, "cuda-library-missing", 78, "nvidia-cuda-runtime-cu11", GpuSpec(1, torch="2.2.1", cuda="11.8")),
    "case 2: stubs on the path": S(lambda m: m.stub().set(NVIDIA_VISIBLE_DEVICES="all", **IN_POD), "stub-libcuda", 78, "cuda/lib64/stubs", site="gke"),
    "case 3: no runtime class": S(lambda m: m.set(NVIDIA_VISIBLE_DEVICES=FIRST_UUID, **IN_POD), "driver-not-injected", 78, "runtimeClassName: nvidia"),
    "case 4: hidden by the starter": S(case_4, "assigned-gpu-hidden", 75, "EPERM"),
    "case 5: TensorFlow 2.3 on Ampere": S(case_5, "gpu-too-new-for-build", 78, "predates", GpuSpec(1, framework="tensorflow")),

    "nothing at all": S(lambda m: m, "no-gpu-found", 78),
    "a CUDA image on a CPU node": S(lambda m: m.set(NVIDIA_VISIBLE_DEVICES="all", **IN_POD), "no-gpu-found", 78, "resources.limits"),
    "HTCondor, none requested": S(lambda m: m.driver().set(_CONDOR_AssignedGPUs=10000, CUDA_VISIBLE_DEVICES=10000), "gpu-not-requested", 78),
    "Slurm, none requested": S(lambda m: m.driver().set(SLURM_JOB_ID=1, CUDA_VISIBLE_DEVICES="NoDevFiles"), "gpu-not-requested", 78),
    "Apptainer without --nv": S(lambda m: m.nodes().set(APPTAINER_CONTAINER="x.sif", **CONDOR), "driver-not-injected", 78),
    "libcuda from the image, with no driver injected": S(lambda m: m.library("compat").set(FAKE_GPUS="", NVIDIA_VISIBLE_DEVICES=FIRST_UUID, **IN_POD), "driver-not-injected", 78),
    "GKE's directory off the path": S(lambda m: m.nodes().file("/usr/local/nvidia/lib64/libcuda.so.1", "x").set(LD_LIBRARY_PATH="/tmp/none", **IN_POD), "driver-not-on-library-path", 78, "Add /usr/local/nvidia/lib64"),
    "utility only": S(lambda m: m.nodes().nvml().set(NVIDIA_DRIVER_CAPABILITIES="utility", NVIDIA_VISIBLE_DEVICES=FIRST_UUID, **IN_POD), "driver-capabilities-missing", 78),
    "a stub before a good driver": S(lambda m: m.driver().stub(), "stub-libcuda", 78, "found through the LD_LIBRARY_PATH entry"),
    "compat libcuda": S(lambda m: m.driver(directory="cuda/compat").set(FAKE_INIT=803), "compat-libcuda-mismatch", 78),
    "forward compatibility": S(lambda m: m.driver().set(FAKE_INIT=804), "forward-compat-unsupported", 78),
    "an upgraded driver": S(lambda m: m.driver().set(FAKE_INIT=803), "driver-library-mismatch", 75, "550.54.15"),
    "an upgraded driver, reported by NVML": S(lambda m: m.driver().nvml(18).set(FAKE_INIT=999), "driver-library-mismatch", 75),
    "fabric manager": S(lambda m: m.driver().set(FAKE_INIT=802, GPUFLOW_CHECK_TIMEOUT=3), "fabric-manager-not-ready", 75),
    "no uvm": S(lambda m: no_uvm(m.driver()).set(FAKE_INIT=999), "nvidia-uvm-missing", 75),
    "999 with uvm": S(lambda m: m.driver().set(FAKE_INIT=999), "driver-error", 75, "CUDA_ERROR_UNKNOWN"),
    "a code without a name": S(lambda m: m.driver().set(FAKE_INIT=777), "driver-error", 75, "777"),
    "no kernel module": S(nvidia_on_pci, "driver-error", 75, "not loaded"),
    "a crash": S(lambda m: m.driver().set(FAKE_INIT="crash"), "driver-unresponsive", 75, "SIGSEGV"),
    "a hang": S(lambda m: m.driver().set(FAKE_INIT="hang", GPUFLOW_CHECK_TIMEOUT=2), "driver-unresponsive", 0, "cuInit"),
    "a lost device cgroup": S(lambda m: m.driver().deny("/dev/nvidiactl").set(NVIDIA_VISIBLE_DEVICES=FIRST_UUID, **IN_POD), "device-access-denied", 75),
    "not in the video group": S(lambda m: m.driver().deny("/dev/nvidia0", errno.EACCES), "device-permission", 78, "gid"),
    "an empty mask": S(lambda m: m.driver().set(CUDA_VISIBLE_DEVICES=""), "visible-devices-wrong", 78, "is empty"),
    "the host's ordinal in a pod": S(lambda m: m.driver(nodes=False).set(CUDA_VISIBLE_DEVICES=3, NVIDIA_VISIBLE_DEVICES=FIRST_UUID, **IN_POD), "visible-devices-wrong", 78),
    "a mask with an invalid second entry": S(lambda m: m.driver(T4, T4).set(CUDA_VISIBLE_DEVICES="0,5"), "visible-devices-wrong", 78, spec=2),
    "a mask with one GPU when two are requested": S(lambda m: m.driver(T4, T4).set(CUDA_VISIBLE_DEVICES=0), "too-few-gpus", 78, "would see 2", 2),
    "one Slurm task, too few": S(lambda m: m.driver().set(SLURM_PROCID=0, SLURM_NTASKS=1, CUDA_VISIBLE_DEVICES=0), "too-few-gpus", 78, spec=4),
    "a Slurm task on a node with too few": S(lambda m: m.driver().set(SLURM_PROCID=0, SLURM_GPUS_ON_NODE=1, CUDA_VISIBLE_DEVICES=0), "too-few-gpus", 78, spec=4),
    "Slurm's first node has more": S(lambda m: m.driver().set(**SLURM_STEP, SLURM_JOB_GPUS="0,1", SLURM_STEP_GPUS=1), "too-few-gpus", 78, spec=2),
    "the only Slurm task of its node, masked": S(lambda m: m.driver(T4, T4).set(**SLURM_STEP, SLURM_GPUS_ON_NODE=2, SLURM_TASKS_PER_NODE="2(x2),1", SLURM_NODEID=2), "too-few-gpus", 78, spec=2),
    "a Slurm step without its job's GPUs": S(lambda m: m.driver().deny("/dev/nvidia0").set(SLURM_JOB_ID=1, SLURM_STEP_ID=0, SLURM_JOB_GPUS=0), "gpu-not-requested", 78, "srun"),
    "two Slurm tasks, one GPU": S(lambda m: m.driver().set(**SLURM_STEP, SLURM_STEP_GPUS=0, SLURM_GPUS_ON_NODE=1, SLURM_TASKS_PER_NODE=2), "ranks-exceed-gpus", 0),
    "a rank for each pod": S(lambda m: m.driver(T4, T4).set(RANK=0, WORLD_SIZE=4, CUDA_VISIBLE_DEVICES=0, **IN_POD), "too-few-gpus", 78, spec=2),
    "only LOCAL_RANK is set": S(lambda m: m.driver(T4, T4).set(LOCAL_RANK=0, CUDA_VISIBLE_DEVICES=0), "too-few-gpus", 78, spec=2),
    "masked ranks with too few together": S(lambda m: m.driver(T4, T4).set(CUDA_VISIBLE_DEVICES=1, **RANKS), "too-few-gpus", 78, spec=4),
    "a rank in a pod without the driver": S(lambda m: m.file("/dev/termination-log").set(OMPI_COMM_WORLD_RANK=0), "no-gpu-found", 78, "runtimeClassName: nvidia"),
    "804 from an upgraded driver": S(lambda m: m.driver().nvml(18).set(FAKE_INIT=804), "driver-library-mismatch", 75),
    "a size that the user wrote": S(lambda m: m.driver(P100_12GB), "wrong-gpu", 75, "P100-16GB", "P100:16GB"),
    "a size in the model's name, after replace()": S(lambda m: m.driver(P100_12GB), "wrong-gpu", 75, spec=GpuSpec(models=["p100_16g"]).replace(check="strict")),
    "a smaller card of the same chip": S(lambda m: m.driver("NVIDIA H100 80GB HBM3,90,81559"), "wrong-gpu", 75, spec="H200"),
    "a slice where the card was asked for": S(lambda m: m.driver("NVIDIA A100-SXM4-40GB MIG 1g.5gb,80,4864"), "wrong-gpu", 0, "a MIG slice", "A100"),
    "a slice where the card's size was asked for": S(lambda m: m.driver(MIG), "wrong-gpu", 75, spec="A100-40GB"),
    "a vGPU": S(lambda m: m.driver("NVIDIA A10-12Q,86,12288"), "wrong-gpu", 0, "a vGPU share", "A10"),
    "a laptop chip": S(lambda m: m.driver("NVIDIA GeForce RTX 3060 Laptop GPU,86,5937"), "wrong-gpu", 0, "a laptop chip", "RTX3060"),
    "90 GB on a card with 80": S(lambda m: m.driver(H100), "wrong-gpu", 75, "90 GB or more", "90GB+"),
    "AMD, a partition": S(lambda m: m.amd(90402, memory_gib=48), "wrong-gpu", 0, "a partition", "MI300X"),
    "AMD, too little memory": S(lambda m: m.amd(90010, memory_gib=64), "wrong-gpu", 75, "65536 MiB", "amd:100GB+"),
    "a device node under CDI, but no device": S(lambda m: m.driver().set(FAKE_INIT=100, NVIDIA_VISIBLE_DEVICES="void", **IN_POD), "driver-error", 75, "/dev/nvidia0 opens"),
    "a GPU that only NVML lists": S(lambda m: m.driver(nodes=False).nvml().set(FAKE_INIT=100, CUDA_VISIBLE_DEVICES=0), "driver-error", 75, "NVML lists GPU-aaaaaaaa"),
    "MIG mode without an instance": S(lambda m: m.driver(A100).health("mig").set(FAKE_INIT=100, **IN_POD), "driver-error", 75, "nvidia-smi mig"),
    "an assigned card in MIG mode": S(lambda m: m.driver(A100).health("mig").set(FAKE_INIT=100, NVIDIA_VISIBLE_DEVICES=FIRST_UUID, **IN_POD), "assigned-gpu-hidden", 75, "nvidia-smi mig"),
    "a Slurm job without a GPU, on a node with some": S(lambda m: m.driver().deny("/dev/nvidia0").set(SLURM_JOB_ID=1), "no-gpu-found", 78, "--gpus=1"),
    "no MPS daemon": S(lambda m: m.driver().set(FAKE_INIT=805, CUDA_MPS_PIPE_DIRECTORY="/mps"), "mps-unreachable", 75, "CUDA_MPS_PIPE_DIRECTORY=/mps"),
    "Colab's directory off the path": S(lambda m: m.nodes().file("/usr/lib64-nvidia/libcuda.so.1", "x").file("/.dockerenv"), "driver-not-on-library-path", 78, "Add /usr/lib64-nvidia"),
    "an NGC image on an older driver": S(lambda m: cu130(m, T4, 12040).file("/usr/local/cuda/compat/lib.real/libcuda.so.580.65.06"), "driver-too-old", 78, "installed in /usr/local/cuda/compat/lib.real", TORCH),
    "a compat libcuda that is too old as well": S(lambda m: cu130(m, T4, 12040).file("/usr/local/cuda/compat/libcuda.so.570.26"), "driver-too-old", 78, "580 or newer. Use a build", TORCH),
    "Orin with a server wheel": S(lambda m: cu130(m, ORIN), "gpu-too-new-for-build", 78, "JetPack", TORCH),
    "Thor with code for the B200": S(lambda m: fw.torch(m.driver("Thor,101,125000"), code="sm_90 sm_100"), "gpu-too-new-for-build", 78, spec=TORCH),
    "AMD, a generic target of a later family": S(lambda m: rocm(m.amd(100300), "gfx11-generic;gfx12-generic"), "gpu-too-old-for-build", 78, spec=TORCH.replace("amd")),
    "clamped by Flyte": S(lambda m: m.driver().set(FLYTE_INTERNAL_EXECUTION_ID="x", **IN_POD), "too-few-gpus", 78, "task_resources", 4),
    "two MIG slices, one shown": S(lambda m: m.driver("NVIDIA A100-SXM4-40GB MIG 1g.5gb,80,4864"), "several-mig-slices", 0, spec="mig-1g.5gb:2"),
    "a privileged pod": S(lambda m: m.driver(T4, T4).set(**IN_POD), "more-gpus-than-requested", 0),
    "a better model": S(lambda m: m.driver(H100), "wrong-gpu", 0, "H100", "A100"),
    "a newer model with less memory": S(lambda m: m.driver(L4), "wrong-gpu", 75, spec="A100"),
    "a better model that the build predates": S(lambda m: fw.torch(m.driver(B200).set(FAKE_CUDA=12080)), "gpu-too-new-for-build wrong-gpu", 75, spec=TORCH.replace("A100")),
    "AMD, a later target": S(lambda m: m.amd(90402), "wrong-gpu", 0, spec="MI250"),
    "two time slices of one card": S(lambda m: m.driver().set(NVIDIA_VISIBLE_DEVICES=FIRST_UUID, **IN_POD), "too-few-gpus", 0, "time slices", 2),
    "two time slices under CDI": S(lambda m: m.driver().set(NVIDIA_VISIBLE_DEVICES="void", **IN_POD), "too-few-gpus", 0, spec=2),
    "two time slices under Flyte, each listed": S(lambda m: m.driver().set(NVIDIA_VISIBLE_DEVICES=f"{FIRST_UUID},{FIRST_UUID}", FLYTE_INTERNAL_EXECUTION_ID="x", **IN_POD), "too-few-gpus", 0, spec=2),
    "two MIG slices as nvidia.com/gpu": S(lambda m: m.driver(MIG).nodes(2).set(NVIDIA_VISIBLE_DEVICES="MIG-a,MIG-b", FLYTE_INTERNAL_EXECUTION_ID="x", **IN_POD), "several-mig-slices", 0, spec=2),
    "two cards assigned, but only one visible": S(lambda m: m.driver().set(NVIDIA_VISIBLE_DEVICES=f"{FIRST_UUID},GPU-bbbbbbbb", **IN_POD), "too-few-gpus", 78, spec=2),
    "two device nodes, but only one GPU visible": S(lambda m: m.driver().nodes(2).set(**IN_POD), "too-few-gpus", 78, spec=2),
    "another model": S(lambda m: m.driver(T4), "wrong-gpu", 75, "Tesla T4", "A100"),
    "the smaller A100": S(lambda m: m.driver("NVIDIA A100-SXM4-40GB,80,40440"), "wrong-gpu", 75, spec="A100-80GB"),
    "too little memory": S(lambda m: m.driver(T4), "wrong-gpu", 75, "24 GB", "24GB+"),
    "too low a capability": S(lambda m: m.driver(T4), "wrong-gpu", 75, spec=GpuSpec(min_capability="8.0")),
    "the same chip under another name": S(lambda m: m.driver("NVIDIA A10G,86,22500"), "wrong-gpu", 0, spec="A10"),
    "two ranks, one GPU": S(lambda m: m.driver().set(**RANKS), "ranks-exceed-gpus", 0),
    "the default shm": S(lambda m: m.driver().set(FAKE_SHM=64 << 20), "shm-too-small", 0, "64 MiB"),
    "shm capped": S(lambda m: m.driver().set(FAKE_SHM=1 << 30), "shm-too-small", 0, "6144 MiB", GpuSpec(shm="6Gi")),

    "no torch": S(lambda m: m.driver(), "framework-missing", 78, spec=TORCH),
    "CPU torch": S(lambda m: fw.cpu_torch(m.driver()), "cpu-only-build", 78, spec=GpuSpec(torch="2.6.0")),
    "CPU torch from conda": S(lambda m: conda(fw.cpu_torch(m.driver()), "pytorch-2.6.0-cpu_mkl_py311_100"), "cpu-only-build", 78, "CONDA_OVERRIDE_CUDA", TORCH),
    "CPU torch installed with RAPIDS": S(lambda m: installed(fw.cpu_torch(m.driver()), "cudf", "cudf_cu12", "25.4.0"), "cpu-only-build", 0, spec=GpuSpec(framework="rapids")),
    "ROCm torch on NVIDIA": S(lambda m: rocm(m.driver(), "gfx90a;gfx942"), "cpu-only-build", 78, "ROCM", TORCH),
    "CPU TensorFlow": S(lambda m: fw.tensorflow(m.driver(), "2.16.1", None, None, []), "cpu-only-build", 78, "and-cuda", GpuSpec(framework="tensorflow")),
    "JAX without its plug-in": S(lambda m: fw.jax(m.driver()), "cpu-only-build", 78, "jax[cuda12]", GpuSpec(framework="jax")),
    "another build": S(lambda m: fw.torch(m.driver()), "unexpected-build", 0, "2.6.0+cu118", GpuSpec(torch="2.6.0", cuda="11.8")),
    "a library in the toolkit's directory": S(lambda m: moved(fw.torch(m.driver()), "nvidia/cuda_runtime/lib", "files/usr/local/cuda/lib64"), "cuda-library-missing", 78, "libcudart.so.12", TORCH),
    "a shadowing library without a needed symbol": S(lambda m: shadowed(fw.torch(m.driver()), "link_12_0"), "library-shadowed", 78, "link_12_4", TORCH),
    "a shadowing library that is only older": S(lambda m: shadowed(fw.torch(m.driver()), "link_12_0 link_12_4"), "library-shadowed", 0, spec=TORCH),
    "torchvision for CUDA 11": S(lambda m: fw.companion(fw.torch(m.driver()), "torchvision", "0.21.0+cu118", "2.6.0"), "companion-mismatch", 78, "CUDA 11.8", GpuSpec(torch="2.6.0", packages=["torchvision"])),
    "torchaudio for another torch, unlisted": S(lambda m: fw.companion(fw.torch(m.driver()), "torchaudio", "2.5.1+cu124", "2.5.1"), "companion-mismatch", 0, "torch 2.5.1", TORCH),
    "CUDA 13 on a V100": S(lambda m: cu130(m, V100), "gpu-too-old-for-build", 78, "older build", TORCH),
    "a V100 below the spec's capability": S(lambda m: cu130(m, V100), "wrong-gpu", 75, spec=TORCH.replace(min_capability="8.0")),
    "a V100 that the site did not list": S(lambda m: cu130(m, V100), "gpu-too-old-for-build", 75, spec=TORCH, site=Site(gpus=["T4"])),
    "CUDA 12.4 on a B200": S(lambda m: fw.torch(m.driver(B200).set(FAKE_CUDA=12080)), "gpu-too-new-for-build", 78, "newer build", TORCH),
    "the wrong GPU, not its consequence": S(lambda m: cu130(m, V100), "wrong-gpu", 75, spec=TORCH.replace("A100")),
    "PTX from a newer toolkit": S(lambda m: fw.torch(m.driver(B200).set(FAKE_CUDA=12020), code="sm_80 sm_90 compute_90"), "ptx-newer-than-driver", 78, spec=TORCH),
    "CUDA 13 on driver 550": S(lambda m: cu130(m, T4, 12040), "driver-too-old", 78, "580", TORCH),
    "a driver older than the site's": S(lambda m: cu130(m, T4, 12040), "driver-too-old", 75, spec=TORCH, site=Site(driver="580")),
    "the spec's CUDA, with no framework": S(lambda m: m.driver(), "driver-too-old", 78, spec=GpuSpec(cuda="13.0")),
    "JAX for CUDA 13": S(lambda m: fw.jax(m.driver(), "jax_cuda13_plugin"), "driver-too-old", 78, spec=GpuSpec(framework="jax")),
    "CuPy for CUDA 13 on a V100": S(lambda m: installed(m.driver(V100).set(FAKE_CUDA=13000), "cupy", "cupy_cuda13x", "13.6.0"), "gpu-too-old-for-build cuda-library-missing", 78, spec=GpuSpec(framework="cupy")),
    "RAPIDS from conda": S(lambda m: conda(installed(m.driver(), "cudf", "cudf", "25.10.0"), "cudf-25.10.00-cuda13_py312_0", "cuda-version-13.0-h0_3"), "driver-too-old", 78, "conda", GpuSpec(framework="rapids")),
    "two independent faults": S(lambda m: fw.cpu_torch(m.driver().set(FAKE_INIT=802, GPUFLOW_CHECK_TIMEOUT=3, FAKE_SHM=64 << 20)), "fabric-manager-not-ready cpu-only-build shm-too-small", 78, spec=TORCH),

    "AMD, no kfd": S(lambda m: m, "no-gpu-found", 78, "/dev/kfd", "amd"),
    "AMD, not in the render group": S(lambda m: m.amd(90402).deny("/dev/dri/renderD128", errno.EACCES), "device-permission", 78, "renderD128", "amd"),
    "AMD, kfd forbidden": S(lambda m: m.amd(90402).deny("/dev/kfd", errno.EACCES), "device-permission", 78, "/dev/kfd", "amd"),
    "AMD, a wrong ROCR mask": S(lambda m: m.amd(90402).set(ROCR_VISIBLE_DEVICES=4), "visible-devices-wrong", 78, spec="amd"),
    "AMD, HIP's mask after ROCR's": S(lambda m: m.amd(90402, 90402).set(ROCR_VISIBLE_DEVICES=0, HIP_VISIBLE_DEVICES=1), "visible-devices-wrong", 78, spec="amd"),
    "AMD, too few": S(lambda m: m.amd(90402), "too-few-gpus", 78, spec="amd:2"),
    "AMD, another target": S(lambda m: m.amd(90010), "wrong-gpu", 75, "gfx90a", "MI300X"),
    "AMD, a build without the target": S(lambda m: rocm(m.amd(90500), "gfx90a;gfx942"), "gpu-too-new-for-build", 78, spec=TORCH.replace("amd")),
    "Intel, only another vendor's node": S(lambda m: m.render_node(128, "0x1002"), "no-gpu-found", 78, spec="intel"),
    "Intel, no permission": S(lambda m: m.render_node(128, "0x8086").deny("/dev/dri/renderD128", errno.EACCES), "device-permission", 78, spec="intel"),

    "a probe that hangs": S(lambda m: m.amd(90402).deny("/dev/kfd", 0).set(GPUFLOW_CHECK_TIMEOUT=0.1), "check-incomplete", 0, "out of time", "amd"),
    "a probe that raises an unexpected exception": S(lambda m: m.set(LD_LIBRARY_PATH=compile_library(m.root / "odd/libcuda.so.1", "int cuInit() { return 0; }").parent), "check-incomplete", 0, "AttributeError"),
}

HEALTHY = {
    "plain": S(lambda m: fw.torch(m.driver(A100, A100)), spec=GpuSpec("A100:2", torch="2.6.0")),
    "CDI's void": S(lambda m: m.driver().set(NVIDIA_VISIBLE_DEVICES="void", **IN_POD)),
    "HTCondor's none and a short id": S(lambda m: m.driver().set(NVIDIA_VISIBLE_DEVICES="none", **CONDOR)),
    "EPERM on other jobs' GPUs": S(lambda m: m.driver(T4, T4).deny("/dev/nvidia1").set(**CONDOR)),
    "sm_89 on sm_86 code": S(lambda m: fw.torch(m.driver(L4)), spec=GpuSpec("L4", torch="2.6.0")),
    "an older driver minor": S(lambda m: fw.torch(m.driver().set(FAKE_CUDA=12000)), spec=GpuSpec(torch="2.6.0", cuda="12.4")),
    "stubs on the path, not loaded": S(lambda m: m.driver().stub(first=False)),
    "no device nodes, as on WSL and Jetson": S(lambda m: m.driver(nodes=False)),
    "a broken NVML": S(lambda m: m.driver().nvml(18)),
    "a compat libcuda that works": S(lambda m: m.driver(directory="cuda/compat")),
    "less memory than advertised": S(lambda m: m.driver("Tesla T4,75,14930"), spec="16GB+"),
    "more memory than asked for": S(lambda m: m.driver(A100), spec="A100-40GB"),
    "a name of several words": S(lambda m: m.driver("NVIDIA RTX 4000 Ada Generation,89,20044"), spec="RTX 4000 Ada"),
    "a MIG slice of the named model": S(lambda m: m.driver("NVIDIA A100-SXM4-40GB MIG 1g.5gb,80,4864"), spec="A100:mig-1g.5gb"),
    "a mask for each rank": S(lambda m: m.driver(T4, T4).set(CUDA_VISIBLE_DEVICES=1, **RANKS), spec=2),
    "Slurm's GPU for each task": S(lambda m: m.driver().set(SLURM_JOB_ID=1, SLURM_PROCID=1, SLURM_GPUS_ON_NODE=2, CUDA_VISIBLE_DEVICES=0), spec=2),
    "Slurm's tasks, counted for this node": S(lambda m: m.driver().set(**SLURM_STEP, SLURM_STEP_GPUS=0, SLURM_GPUS_ON_NODE=2, SLURM_TASKS_PER_NODE="1,2(x3)", SLURM_NODEID=3), spec=2),
    "Slurm's batch script, with a task for each CPU": S(lambda m: m.driver().set(SLURM_JOB_ID=1, SLURM_PROCID=0, SLURM_JOB_GPUS=0, SLURM_GPUS_ON_NODE=1, SLURM_TASKS_PER_NODE=64, CUDA_VISIBLE_DEVICES=0)),
    "a cgroup for each rank": S(lambda m: m.driver(T4, T4).deny("/dev/nvidia0").set(CUDA_VISIBLE_DEVICES=0, **RANKS), spec=2),
    "a mask for each local rank, with an unknown number of ranks": S(lambda m: m.driver(T4, T4).set(LOCAL_RANK=1, CUDA_VISIBLE_DEVICES=1), spec=2),
    "ranks that a batch script starts itself": S(lambda m: m.driver(T4, T4).set(SLURM_JOB_ID=1, SLURM_JOB_GPUS="0,1", SLURM_GPUS_ON_NODE=2, SLURM_TASKS_PER_NODE=1, SLURM_NTASKS=1, RANK=0, LOCAL_RANK=0, WORLD_SIZE=2, CUDA_VISIBLE_DEVICES=0), spec=2),
    "ranks that a script starts on a workstation": S(lambda m: m.driver(T4, T4).set(RANK=1, WORLD_SIZE=2, CUDA_VISIBLE_DEVICES=1), spec=2),
    "a size that the catalog lacks": S(lambda m: m.driver(P100_12GB), spec="P100"),
    "a vGPU named after its board": S(lambda m: m.driver("GRID V100DX-32Q,70,32768"), spec="V100"),
    "AMD, one die of a card": S(lambda m: m.amd(90010, memory_gib=64), spec="MI250X:128GB"),
    "AMD, with its memory": S(lambda m: m.amd(90402, memory_gib=192), spec="MI300X:192GB+"),
    "a size that the site does not list": S(lambda m: m.driver("NVIDIA A100-SXM4-40GB,80,40440"), spec="A100", site=Site(gpus=["A100-80GB"])),
    "Thor under its new name": S(lambda m: fw.torch(m.driver("Thor,110,125000"), code="sm_90 sm_101"), spec=TORCH),
    "Orin with its own code": S(lambda m: fw.torch(m.driver(ORIN), code="sm_72 sm_87"), spec=TORCH),
    "Orin from CUDA 13.2 on": S(lambda m: fw.torch(m.driver(ORIN).set(FAKE_CUDA=13020), "2.14.1+cu132", "13.2", fw.CU130), spec=TORCH),
    "AMD, targets with features": S(lambda m: rocm(m.amd(90010), "gfx90a:sramecc+:xnack-;gfx90a:xnack+;gfx942;gfx1100"), spec=TORCH.replace("amd")),
    "AMD, a generic target": S(lambda m: rocm(m.amd(110501), "gfx11-generic;gfx90a;gfx942"), spec=TORCH.replace("amd")),
    "AMD, SPIR-V": S(lambda m: rocm(m.amd(120001), "amdgcnspirv;gfx90a;gfx942"), spec=TORCH.replace("amd")),
    "more GPUs on a workstation": S(lambda m: m.driver(T4, A100), spec="A100"),
    "PTX that the driver can compile": S(lambda m: fw.torch(m.driver(B200).set(FAKE_CUDA=12080), code="sm_80 sm_90 compute_90"), spec=TORCH),
    "NVIDIA's wheels in another path entry": S(lambda m: moved(fw.torch(m.driver()), "nvidia", "other/nvidia", ("PYTHONPATH", m.site_packages, "other")), spec=TORCH),
    "a library from LD_LIBRARY_PATH": S(lambda m: moved(fw.torch(m.driver()), "nvidia/cuda_runtime/lib", "cuda", ("LD_LIBRARY_PATH", m.env["LD_LIBRARY_PATH"], "cuda")), spec=TORCH),
    "a newer shadowing library": S(lambda m: shadowed(fw.torch(m.driver()), "link_12_0 link_12_4 extra link_12_9"), spec=TORCH),
    "torchvision for another minor": S(lambda m: fw.companion(fw.torch(m.driver()), "torchvision", "0.21.0+cu126", "2.6.0"), spec=TORCH),
    "JAX with its plug-in": S(lambda m: fw.jax(m.driver(), "jax_cuda12_plugin"), spec=GpuSpec(framework="jax")),
    "JAX from conda": S(lambda m: conda(fw.jax(m.driver()), "jaxlib-0.6.0-cuda126py311_200"), spec=GpuSpec(framework="jax")),
    "an unreadable /proc": S(lambda m: fw.torch(m.driver()).set(FAKE_FORBIDDEN="/proc"), spec=TORCH),
    "AMD": S(lambda m: rocm(m.amd(90402, 90402), "gfx90a;gfx942"), spec=TORCH.replace("MI300X:2")),
    "AMD under Slurm": S(lambda m: m.amd(90402, 90402).set(ROCR_VISIBLE_DEVICES=1, CUDA_VISIBLE_DEVICES=1), spec="amd"),
    "AMD with an overridden target": S(lambda m: rocm(m.amd(100301), "gfx90a;gfx1030").set(HSA_OVERRIDE_GFX_VERSION="10.3.0"), spec=TORCH.replace("amd")),
    "AMD with a stub libcuda installed": S(lambda m: m.amd(90402).stub(), spec="amd"),
    "Intel with TensorFlow's plug-in": S(lambda m: installed(fw.tensorflow(m.render_node(128, "0x8086"), "2.15.0", "12.2", "8", []), "itex", "intel_extension_for_tensorflow", "2.15.0"), spec=GpuSpec("intel", framework="tensorflow")),
    "AMD on WSL": S(lambda m: m.file("/dev/dxg"), spec="amd"),
    "Intel": S(lambda m: m.render_node(128, "0x8086"), spec="intel"),
}
# fmt: on
