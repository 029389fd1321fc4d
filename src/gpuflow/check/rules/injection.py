"""The driver or the GPU was never made available to the task."""

from __future__ import annotations

import os
from typing import Any

from ..cause import AT_GPU_IMPORT, AT_START, NODE, Fault, cause
from ..error_codes import NO_DEVICE, STUB
from .driver import driver_evidence, fix_for_mig_mode
from .view import VENDOR_NAMES, View

_ASK_FOR_A_GPU: dict[str, Any] = {
    "flyte": "Declare the task with `gpu_task` or `GpuContainerTask`, and do not override its pod template.",
    "metaflow": "Put `@gpu(...)` on the step.",
    "batch": "Ask for a GPU in the job definition, and use a queue with GPU instances.",
    "htcondor": "Put `request_gpus = 1` in the submit file (note the final `s`).",
    "slurm": "Ask for a GPU with `--gpus=1` or `--gres=gpu:1`, in a partition that has GPUs.",
    "mpi": "Ask for GPUs on the workers, and start this program through `mpirun`, not on the launcher.",
    "kubernetes": "Put the GPU's resource key under the container's `resources.limits`. `gpuflow lint` finds "
    "a misplaced one.",
    "docker": "Start the container with `--gpus all` (AMD: `--device /dev/kfd --device /dev/dri`).",
    "apptainer": "Start the container with `--nv` (AMD: `--rocm`).",
}
_RUNTIME_CLASS = 'Set `runtime_class="nvidia"` in the spec or the site (`kubectl get runtimeclass` lists them).'


@cause(
    "gpu-not-requested",
    "The job did not ask its scheduler for a GPU.",
    "Ask the scheduler for a GPU.",
    htcondor=_ASK_FOR_A_GPU["htcondor"],
    slurm=_ASK_FOR_A_GPU["slurm"],
    how_to_confirm="The job's description requests no GPU, and the scheduler assigned none.",
    stops=AT_GPU_IMPORT,
)
def gpu_not_requested(view: View) -> Fault | None:
    """The scheduler reports that it assigned no GPU. HTCondor sets `_CONDOR_AssignedGPUs=10000`. Slurm sets
    `CUDA_VISIBLE_DEVICES=NoDevFiles`, or gives the step none of its job's GPUs."""
    for name, value in (("_CONDOR_AssignedGPUs", "10000"), ("CUDA_VISIBLE_DEVICES", "NoDevFiles")):
        if not view.gpus and view.env.get(name) == value:
            return Fault("The scheduler assigned no GPU to this job.", [view.variable(name)], stops=view.stops_for_mask)
    if not view.gpus and view.env.get("SLURM_JOB_GPUS") and not view.assignment:
        evidence = list(map(view.variable, ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS")))
        return Fault(
            "The job has GPUs, but Slurm assigned none to this step.",
            evidence,
            hint="Check the flags passed to `srun`.",
            stops=AT_START,
        )
    return None


@cause(
    "driver-not-on-library-path",
    "The driver is in the container, but its directory is not on the library path.",
    "Keep the driver's directory on LD_LIBRARY_PATH: append to that variable, do not replace it.",
    gke="GKE mounts the driver at /usr/local/nvidia/lib64 but does not add it to the library path. Keep that directory "
    "on LD_LIBRARY_PATH in the pod's `env`.",
    metaflow="Keep the driver's directory in any LD_LIBRARY_PATH that `@environment` sets, or set "
    "`driver_library_dir` in the site.",
    mpi="Keep the driver's directory on LD_LIBRARY_PATH, and forward it with `mpirun -x LD_LIBRARY_PATH`.",
    how_to_confirm="`find / -name libcuda.so.1` finds it, but `ldconfig -p` does not.",
    stops=AT_GPU_IMPORT,
)
def driver_not_on_library_path(view: View) -> Fault | None:
    """`libcuda.so.1` cannot be loaded by name, but it exists in a directory where platforms install the driver."""
    if not view.nvidia.load_error or not view.nvidia.other_libraries:
        return None
    path = view.nvidia.other_libraries[0]
    evidence = [*driver_evidence(view), f"{path} exists", view.variable("LD_LIBRARY_PATH")]
    hint = f"Add {os.path.dirname(path)} to LD_LIBRARY_PATH."
    return Fault("libcuda.so.1 is installed, but is not on the library path.", evidence, hint)


@cause(
    "driver-capabilities-missing",
    "The container asks NVIDIA's runtime for the driver's tools, but not for CUDA.",
    "Set NVIDIA_DRIVER_CAPABILITIES=compute,utility in the image or the container's environment.",
    how_to_confirm="`nvidia-smi` works, but shows N/A as its CUDA version.",
    stops=AT_GPU_IMPORT,
)
def driver_capabilities_missing(view: View) -> Fault | None:
    """libcuda is missing although NVML or the device nodes are present, and `NVIDIA_DRIVER_CAPABILITIES` does not
    include `compute`. If the variable is unset, its default includes `compute`."""
    capabilities = view.env.get("NVIDIA_DRIVER_CAPABILITIES", "")
    injected = view.nvidia.nvml_init is not None or view.gpu_nodes
    if not (view.nvidia.load_error and injected and capabilities) or {"compute", "all"} & set(capabilities.split(",")):
        return None
    evidence = [*driver_evidence(view), view.variable("NVIDIA_DRIVER_CAPABILITIES")]
    return Fault("libcuda was not mounted: NVIDIA_DRIVER_CAPABILITIES lacks `compute`.", evidence)


@cause(
    "driver-not-injected",
    "A GPU is allocated, but the container runtime did not mount the driver into the container.",
    "Start the container through NVIDIA's container runtime: `--gpus all` for Docker, `--nv` for Apptainer, or the "
    "`nvidia` runtime class for a pod.",
    gke="Have GKE install the driver on this node pool (`gpu-driver-version=default`).",
    flyte=_RUNTIME_CLASS,
    metaflow=_RUNTIME_CLASS,
    batch="Use a GPU-optimised AMI in the compute environment.",
    apptainer="Start the container with `--nv`.",
    htcondor="Have the pool's administrator start containers with the driver (Apptainer's `--nv`).",
    slurm="Give Apptainer `--nv`. For Pyxis, export NVIDIA_VISIBLE_DEVICES=all and NVIDIA_DRIVER_CAPABILITIES=all.",
    kubernetes=f"The pod needs `runtimeClassName: nvidia`. {_RUNTIME_CLASS}",
    docker="Start the container with `--gpus all`, with the NVIDIA Container Toolkit installed.",
    how_to_confirm="NVIDIA_VISIBLE_DEVICES names a GPU, but the container has no /dev/nvidia0 or `nvidia-smi`.",
    stops=AT_GPU_IMPORT,
)
def driver_not_injected(view: View) -> Fault | None:
    """`NVIDIA_VISIBLE_DEVICES` names devices, but there is no working libcuda and no `/dev/nvidia0`. The value `all`
    does not count, because CUDA images set it by default. This is also reported if a container has a GPU's device node
    or a GPU assigned by the scheduler, but no libcuda."""
    nvidia = view.nvidia
    allocated = view.assignment == "NVIDIA_VISIBLE_DEVICES" and not view.gpu_nodes
    # An image may include a libcuda, which loads but finds no device.
    nothing_injected = allocated and (nvidia.load_error or (nvidia.init == NO_DEVICE and nvidia.nvml_init != 0))
    only_driver_missing = view.in_container and nvidia.load_error and (view.gpu_nodes or view.assignment)
    if not (nothing_injected or only_driver_missing):
        return None
    evidence = [
        view.variable(view.assignment) if view.assignment else "",
        *driver_evidence(view),
        f"{view.gpu_nodes[0].path} exists" if view.gpu_nodes else "there is no /dev/nvidia* for a GPU",
    ]
    message = "This task was given a GPU, but the NVIDIA driver is not in its container."
    # Apptainer shows the host's device nodes with or without `--nv`, so they do not imply a driver.
    return Fault(message, evidence, stops=AT_START if "apptainer" in view.places else view.stops_for_driver_path)


@cause(
    "assigned-gpu-hidden",
    "The scheduler assigned a GPU, but the node hides it from the job.",
    "Have an administrator check the node's device isolation, and that the GPU is still on the bus.",
    blame=NODE,
    htcondor="Have the pool's administrator drop `-not-nested` from GPU_DISCOVERY_EXTRA (and keep "
    "`-properties`), or set `STARTER_HIDE_GPU_DEVICES = false`.",
    slurm="Have an administrator check that gres.conf names the right device files for ConstrainDevices.",
    kubernetes="Have an administrator check the GPU with `nvidia-smi`, and restart the node's device plugin.",
    how_to_confirm="The scheduler's variables name a GPU, but `nvidia-smi` says that no devices were found.",
    stops=AT_GPU_IMPORT,
)
def assigned_gpu_hidden(view: View) -> Fault | None:
    """The scheduler assigned a GPU, but the driver sees none, with or without CUDA_VISIBLE_DEVICES. Under HTCondor,
    opening any `/dev/nvidiaN` then fails with EPERM. `NVIDIA_VISIBLE_DEVICES=none` alone proves nothing, because
    working jobs have it too."""
    blocked = [node for node in view.gpu_nodes if node.error == "EPERM"]
    all_blocked = blocked and len(blocked) == len(view.gpu_nodes)
    sees_none = view.nvidia.init in (0, NO_DEVICE)
    if view.gpus or not view.assignment or not (sees_none or all_blocked):
        return None
    evidence = [view.variable(view.assignment), *driver_evidence(view)]
    evidence += [f"opening {node.path} gives EPERM" for node in blocked]
    message = "The scheduler assigned a GPU to this job, but the job cannot see it."
    stops = AT_START if all_blocked else view.stops_for_driver_path
    return Fault(message, evidence, stops=stops, fix=fix_for_mig_mode(view))


@cause(
    "no-gpu-found",
    "There is no GPU here, and no sign that one was allocated.",
    "Run this on a machine with a GPU and its driver.",
    **_ASK_FOR_A_GPU,
    how_to_confirm="`lspci` on the machine lists no GPU, and no scheduler variable names one.",
    stops=AT_GPU_IMPORT,
)
def no_gpu_found(view: View) -> Fault | None:
    """No GPU is visible, and no more specific cause explains why."""
    if view.gpus or view.nvidia.init == STUB:
        return None
    evidence = driver_evidence(view)
    if view.facts.host.system != "linux":
        evidence = [f"this machine runs {view.facts.host.system}, not Linux"]
    elif view.expected.vendor == "amd" and not any(node.path == "/dev/kfd" for node in view.nodes):
        evidence.append("there is no /dev/kfd")
    elif not view.gpu_nodes:
        evidence.append("there is no device node for a GPU")
    # ssh drops NVIDIA_VISIBLE_DEVICES, so a rank cannot tell whether its pod was given a GPU.
    may_be_allocated = view.nvidia.load_error and {"mpi", "kubernetes"} <= set(view.places)
    hint = f"If this worker has a GPU limit, it needs `runtimeClassName: nvidia`. {_RUNTIME_CLASS} Otherwise:"
    message = f"No {VENDOR_NAMES.get(view.expected.vendor, 'such')} GPU was found."
    return Fault(message, evidence, hint if may_be_allocated else "", stops=view.stops_for_driver_path)
