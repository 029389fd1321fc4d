"""NVIDIA's driver loads and does not work."""

from __future__ import annotations

import re

from ..cause import AT_GPU_IMPORT, AT_START, NODE, WARNING, Fault, cause
from ..error_codes import CUDA, MPS_ERRORS, NO_DEVICE, NOT_READY, NVML_VERSION_MISMATCH, STUB
from .view import View

_CRASH_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE")

_DROP_COMPAT = "Take the `compat` directory off the library path, or remove the image's cuda-compat package"


def _is_compat(view: View) -> bool:
    return bool(re.search(r"compat[^/]*/", view.nvidia.library or ""))


def driver_evidence(view: View) -> list[str]:
    nvidia = view.nvidia
    if nvidia.init is None:
        return [nvidia.load_error or ""]
    name = CUDA[nvidia.init].name if nvidia.init in CUDA else None
    entry = nvidia.library_path_entry
    return [
        f"cuInit returned {nvidia.init}" + (f" (CUDA_ERROR_{name})" if name else ""),
        f"loaded {nvidia.library}" if nvidia.library else "",
        f"LD_LIBRARY_PATH brought it, through {entry}" if entry else "",
        f"the kernel driver is {nvidia.kernel_version}" if nvidia.kernel_version else "",
        *(f"{card.uuid} is in MIG mode" for card in nvidia.health if card.is_in_mig_mode and not nvidia.gpus),
    ]


def fix_for_mig_mode(view: View) -> str:
    """In MIG mode, CUDA can use only the card's instances."""
    if not any(card.is_in_mig_mode for card in view.nvidia.health):
        return ""
    return (
        "The GPU is in MIG mode, and this task has no MIG instance on it. Have an administrator create instances "
        "(`nvidia-smi mig -cgi PROFILE -C`) and offer them to jobs, or switch MIG off (`nvidia-smi -mig 0`)."
    )


@cause(
    "driver-unresponsive",
    "A call into the driver crashes or hangs.",
    "Have an administrator look for Xid errors in `dmesg`, then reset the GPU or reboot the node.",
    blame=NODE,
    laptop="Look for Xid errors in `dmesg`, and reboot.",
    how_to_confirm="`nvidia-smi` hangs on the host too.",
)
def driver_unresponsive(view: View) -> Fault | None:
    """The probe's process died in a driver call. A call that only runs out of time is a warning, since a
    healthy node without persistence mode can be that slow."""
    call, reason = view.nvidia.stopped_in, view.nvidia.stopped_by
    if reason is None or call == "nvmlInit":
        return None
    if reason == "timeout":
        hint = "If the node is only slow, raise GPUFLOW_CHECK_TIMEOUT (seconds)."
        return Fault(f"The driver did not answer `{call}` in time.", driver_evidence(view), hint, WARNING)
    # The task itself would make these calls. A later one, or a kill from outside, proves nothing.
    certain = reason in _CRASH_SIGNALS and call in ("dlopen", "cuInit")
    message = f"The probe ended with {reason} inside the driver's `{call}`."
    return Fault(message, driver_evidence(view), severity=None if certain else WARNING)


@cause(
    "stub-libcuda",
    "The CUDA toolkit's link-time stub is loaded in place of the driver.",
    "Take the `stubs` directory off LD_LIBRARY_PATH, and delete any libcuda.so.1 link to the stub: it is only "
    "for linking.",
    kubernetes="Take the `stubs` directory off LD_LIBRARY_PATH in the pod's `env`, its ConfigMap or the image, "
    "and delete any libcuda.so.1 link to the stub: it is only for linking.",
    how_to_confirm="LD_LIBRARY_PATH has a `stubs` directory with a libcuda.so.1 in it.",
    stops=AT_GPU_IMPORT,
)
def stub_libcuda(view: View) -> Fault | None:
    """`cuInit` returns 34. A stubs directory on the path is harmless as long as its file is not the one loaded."""
    if view.nvidia.init != STUB:
        return None
    evidence = driver_evidence(view)
    if not view.nodes:
        evidence.append("there is no /dev/nvidia* either, so check that the task is given a GPU at all")
    stops = AT_GPU_IMPORT if view.has_device or view.nvidia.has_second_library else AT_START
    return Fault("The libcuda that loads is the toolkit's stub, which cannot reach a GPU.", evidence, stops=stops)


@cause(
    "compat-libcuda-mismatch",
    "The image's forward-compatibility libcuda hides the host's, and does not fit the kernel driver.",
    f"{_DROP_COMPAT}, so that the host's libcuda loads.",
    how_to_confirm="`nvidia-smi` works, and `ldconfig -p` or LD_LIBRARY_PATH has a `compat` directory.",
    stops=AT_GPU_IMPORT,
)
def compat_libcuda_mismatch(view: View) -> Fault | None:
    """`cuInit` returns 803, and the libcuda that was loaded is under a `compat` directory."""
    if view.nvidia.init != 803 or not _is_compat(view):
        return None
    return Fault("The image's compat libcuda does not fit this node's kernel driver.", driver_evidence(view))


@cause(
    "forward-compat-unsupported",
    "A forward-compatibility libcuda is loaded on a GPU that does not support it.",
    f"{_DROP_COMPAT}, and use a CUDA version that the host's driver supports.",
    laptop="If the driver was just upgraded, reboot. Otherwise remove the cuda-compat package.",
    how_to_confirm="The GPU is no data-centre model, and the image's CUDA is newer than the driver's.",
    stops=AT_GPU_IMPORT,
)
def forward_compat_unsupported(view: View) -> Fault | None:
    """`cuInit` returns 804. Forward compatibility is for data-centre GPUs. A driver that was upgraded without a reboot
    gives the same code, and then NVML fails too."""
    if view.nvidia.init != 804 or (view.nvidia.nvml_init == NVML_VERSION_MISMATCH and not _is_compat(view)):
        return None
    return Fault("libcuda is newer than the kernel driver, which this GPU does not allow.", driver_evidence(view))


@cause(
    "driver-library-mismatch",
    "The node's driver libraries and its running kernel module are different versions.",
    "The driver was upgraded under a running kernel. Have an administrator reboot the node.",
    blame=NODE,
    laptop="The driver was upgraded under a running kernel. Reboot.",
    how_to_confirm="`nvidia-smi` fails on the host too, and a driver was upgraded since the last boot.",
    stops=AT_GPU_IMPORT,
)
def driver_library_mismatch(view: View) -> Fault | None:
    """`cuInit` returns 803 with the host's own libcuda, or it fails and NVML returns 18."""
    nvml_mismatch = view.nvidia.nvml_init == NVML_VERSION_MISMATCH
    if view.nvidia.init in (None, 0, STUB) or not (view.nvidia.init == 803 or nvml_mismatch):
        return None
    evidence = [
        *driver_evidence(view),
        "NVML reports a driver/library version mismatch" if nvml_mismatch else "",
    ]
    # If NVML works, the node is sound, and the libcuda that loaded is a stray copy.
    stops = AT_GPU_IMPORT if view.nvidia.nvml_init == 0 else AT_START if nvml_mismatch else view.stops_for_driver_path
    return Fault("The driver's libraries do not match the kernel module that is running.", evidence, stops=stops)


@cause(
    "fabric-manager-not-ready",
    "The NVSwitch fabric manager is not running.",
    "Have an administrator start nvidia-fabricmanager, in the same version as the driver.",
    blame=NODE,
    how_to_confirm="The node has NVSwitches, and `systemctl status nvidia-fabricmanager` is not active.",
)
def fabric_manager_not_ready(view: View) -> Fault | None:
    """`cuInit` returns 802, and in front of a job still does so at the end of the time limit. `nvidia-smi` works all
    the while."""
    if view.nvidia.init != NOT_READY:
        return None
    return Fault("The driver is waiting for the node's fabric manager.", driver_evidence(view))


@cause(
    "mps-unreachable",
    "CUDA is set up to go through an MPS daemon, which does not answer.",
    "Start the daemon as the job's user (`nvidia-cuda-mps-control -d`), with the same CUDA_MPS_PIPE_DIRECTORY as the "
    "job. To do without MPS, point that variable at an empty directory, since old pipes may lie in /tmp/nvidia-mps.",
    blame=NODE,
    kubernetes="Have an administrator check the node's MPS control daemon. The pod needs the daemon's pipe directory, "
    "its /dev/shm or `hostIPC`, and its user id. To do without MPS, point CUDA_MPS_PIPE_DIRECTORY at an empty "
    "directory.",
    how_to_confirm="`echo get_server_list | nvidia-cuda-mps-control` fails in the job, or another user runs MPS.",
    stops=AT_GPU_IMPORT,  # a script may start the daemon, or choose another through the variable
)
def mps_unreachable(view: View) -> Fault | None:
    """`cuInit` returns 805, 806 or 807."""
    if view.nvidia.init not in MPS_ERRORS:
        return None
    evidence = [*driver_evidence(view), view.variable("CUDA_MPS_PIPE_DIRECTORY")]
    return Fault("CUDA cannot reach the MPS daemon.", evidence)


@cause(
    "nvidia-uvm-missing",
    "The nvidia-uvm kernel module or its device node is missing.",
    "Have an administrator run `nvidia-modprobe -u -c=0` on the node at boot, before containers start.",
    blame=NODE,
    laptop="Run `sudo nvidia-modprobe -u -c=0`.",
    how_to_confirm="`nvidia-smi` works, and /dev/nvidia-uvm does not exist.",
)
def nvidia_uvm_missing(view: View) -> Fault | None:
    """`cuInit` returns 999, and `/dev/nvidia-uvm` is absent even after it."""
    if view.nvidia.init != 999 or view.nvidia.uvm_after_init is not False:
        return None
    return Fault("CUDA needs /dev/nvidia-uvm, which does not exist.", driver_evidence(view))


@cause(
    "driver-error",
    "The driver fails in another way, or its kernel module is not loaded.",
    "Have an administrator run `nvidia-smi` and read `dmesg` on the node, then reload or reinstall the driver.",
    blame=NODE,
    laptop="Run `nvidia-smi` and read `dmesg`, then reload or reinstall the driver.",
    how_to_confirm="`nvidia-smi` fails on the host too, or `dmesg` has NVRM or Xid lines.",
    stops=AT_GPU_IMPORT,
)
def driver_error(view: View) -> Fault | None:
    """Any other result of `cuInit`, twice in a row. That includes "no device", if a GPU's device node opens or NVML
    lists a GPU, as with a card in MIG mode that has no instance. Outside a container, also an NVIDIA card on the PCI
    bus with no kernel module, or a kernel module with no libcuda."""
    nvidia = view.nvidia
    if nvidia.init not in (None, 0, STUB, NO_DEVICE):
        return Fault("The driver does not start.", driver_evidence(view), stops=view.stops_for_driver_path)
    signs = _signs_of_a_gpu(view) if nvidia.init in (0, NO_DEVICE) and not view.gpus else []
    if signs:
        message, evidence = "There is a GPU here, and CUDA cannot use it.", [*driver_evidence(view), *signs]
        return Fault(message, evidence, stops=view.stops_for_driver_path, fix=fix_for_mig_mode(view))
    if view.gpus or view.in_container or nvidia.init == STUB:
        return None
    if nvidia.on_pci_bus and not nvidia.kernel_version and not view.gpu_nodes:
        evidence = [*driver_evidence(view), "/proc/driver/nvidia/version does not exist"]
        return Fault("There is an NVIDIA card, and its kernel driver is not loaded.", evidence, stops=AT_START)
    if nvidia.load_error and nvidia.kernel_version:
        message = "The kernel driver is loaded, and its libcuda is not installed."
        return Fault(message, driver_evidence(view))
    return None


def _signs_of_a_gpu(view: View) -> list[str]:
    """Of one that is this task's. A scheduler keeps other jobs' GPUs from opening, and from NVML's list."""
    if view.masks and view.unmasked != ():  # the mask may be all that hides it
        return []
    listed = [f"NVML lists {card.uuid}" for card in view.nvidia.health if card.uuid]
    return [f"{node.path} opens" for node in view.gpu_nodes if node.error is None][:1] + listed[:1]
