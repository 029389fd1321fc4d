"""NVIDIA's driver loads but does not work."""

from __future__ import annotations

import re

from ..cause import AT_GPU_IMPORT, AT_START, NODE, WARNING, Fault, cause
from ..error_codes import CUDA, MPS_ERRORS, NO_DEVICE, NOT_READY, NVML_VERSION_MISMATCH, STUB
from .view import View

_CRASH_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE")

_REMOVE_COMPAT = "Remove the `compat` directory from the library path, or uninstall the image's cuda-compat package"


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
        f"found through the LD_LIBRARY_PATH entry {entry}" if entry else "",
        f"the kernel driver is {nvidia.kernel_version}" if nvidia.kernel_version else "",
        *(f"{card.uuid} is in MIG mode" for card in nvidia.health if card.is_in_mig_mode and not nvidia.gpus),
    ]


def fix_for_mig_mode(view: View) -> str:
    """The fix if a card is in MIG mode, in which CUDA can use only its MIG instances. Otherwise an empty string."""
    if not any(card.is_in_mig_mode for card in view.nvidia.health):
        return ""
    return (
        "The GPU is in MIG mode, but this task has no MIG instance on it. Have an administrator create instances "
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
    """The probe's process died in a driver call. A call that only times out is a warning, because a healthy node
    without persistence mode can be that slow."""
    call, reason = view.nvidia.stopped_in, view.nvidia.stopped_by
    if reason is None or call == "nvmlInit":
        return None
    if reason == "timeout":
        hint = "If the node is only slow, raise GPUFLOW_CHECK_TIMEOUT (seconds)."
        return Fault(f"The driver call `{call}` timed out.", driver_evidence(view), hint, severity=WARNING)
    # The task would make these same calls. A crash in a later call, or a kill by another process, proves nothing.
    certain = reason in _CRASH_SIGNALS and call in ("dlopen", "cuInit")
    message = f"The probe ended with {reason} inside the driver's `{call}`."
    return Fault(message, driver_evidence(view), severity=None if certain else WARNING)


@cause(
    "stub-libcuda",
    "The CUDA toolkit's link-time stub is loaded in place of the driver.",
    "Remove the `stubs` directory from LD_LIBRARY_PATH, and delete any libcuda.so.1 link to the stub, which is "
    "only for linking.",
    kubernetes="Remove the `stubs` directory from LD_LIBRARY_PATH in the pod's `env`, its ConfigMap or the image, "
    "and delete any libcuda.so.1 link to the stub, which is only for linking.",
    how_to_confirm="LD_LIBRARY_PATH has a `stubs` directory with a libcuda.so.1 in it.",
    stops=AT_GPU_IMPORT,
)
def stub_libcuda(view: View) -> Fault | None:
    """`cuInit` returns 34. A `stubs` directory on the library path is harmless as long as the stub is not the libcuda
    that loads."""
    if view.nvidia.init != STUB:
        return None
    evidence = driver_evidence(view)
    if not view.nodes:
        evidence.append("there is no /dev/nvidia* either, so check that the task is given a GPU at all")
    stops = AT_GPU_IMPORT if view.has_device or view.nvidia.has_second_library else AT_START
    return Fault("The libcuda that loads is the toolkit's stub, which cannot reach a GPU.", evidence, stops=stops)


@cause(
    "compat-libcuda-mismatch",
    "The image's forward-compatibility libcuda shadows the host's, but does not match the kernel driver.",
    f"{_REMOVE_COMPAT}, so that the host's libcuda loads.",
    how_to_confirm="`nvidia-smi` works, and `ldconfig -p` or LD_LIBRARY_PATH has a `compat` directory.",
    stops=AT_GPU_IMPORT,
)
def compat_libcuda_mismatch(view: View) -> Fault | None:
    """`cuInit` returns 803, and the libcuda that was loaded is under a `compat` directory."""
    if view.nvidia.init != 803 or not _is_compat(view):
        return None
    return Fault("The image's compat libcuda does not match this node's kernel driver.", driver_evidence(view))


@cause(
    "forward-compat-unsupported",
    "A forward-compatibility libcuda is loaded on a GPU that does not support it.",
    f"{_REMOVE_COMPAT}, and use a CUDA version that the host's driver supports.",
    laptop="If the driver was just upgraded, reboot. Otherwise remove the cuda-compat package.",
    how_to_confirm="The GPU is not a data-centre model, and the image's CUDA is newer than the driver's.",
    stops=AT_GPU_IMPORT,
)
def forward_compat_unsupported(view: View) -> Fault | None:
    """`cuInit` returns 804. Only data-centre GPUs support forward compatibility. A driver that was upgraded without a
    reboot returns the same code, but in that case NVML fails too."""
    if view.nvidia.init != 804 or (view.nvidia.nvml_init == NVML_VERSION_MISMATCH and not _is_compat(view)):
        return None
    return Fault(
        "libcuda is newer than the kernel driver, but this GPU does not support forward compatibility.",
        driver_evidence(view),
    )


@cause(
    "driver-library-mismatch",
    "The node's driver libraries and its running kernel module are different versions.",
    "The driver was upgraded without a reboot. Have an administrator reboot the node.",
    blame=NODE,
    laptop="The driver was upgraded without a reboot. Reboot.",
    how_to_confirm="`nvidia-smi` fails on the host too, and a driver was upgraded since the last boot.",
    stops=AT_GPU_IMPORT,
)
def driver_library_mismatch(view: View) -> Fault | None:
    """`cuInit` returns 803 with the host's libcuda, or `cuInit` fails and NVML returns 18 (version mismatch)."""
    nvml_mismatch = view.nvidia.nvml_init == NVML_VERSION_MISMATCH
    if view.nvidia.init in (None, 0, STUB) or not (view.nvidia.init == 803 or nvml_mismatch):
        return None
    evidence = [
        *driver_evidence(view),
        "NVML reports a driver/library version mismatch" if nvml_mismatch else "",
    ]
    # If NVML works, the node is healthy, and the libcuda that loaded is a stray copy.
    stops = AT_GPU_IMPORT if view.nvidia.nvml_init == 0 else AT_START if nvml_mismatch else view.stops_for_driver_path
    return Fault("The driver's libraries do not match the kernel module that is running.", evidence, stops=stops)


@cause(
    "fabric-manager-not-ready",
    "The NVSwitch fabric manager is not running.",
    "Have an administrator start nvidia-fabricmanager, with the same version as the driver.",
    blame=NODE,
    how_to_confirm="The node has NVSwitches, and `systemctl status nvidia-fabricmanager` is not active.",
)
def fabric_manager_not_ready(view: View) -> Fault | None:
    """`cuInit` returns 802. Before a job, the check retries until its time limit. `nvidia-smi` works despite this
    fault."""
    if view.nvidia.init != NOT_READY:
        return None
    return Fault("The driver is waiting for the node's fabric manager.", driver_evidence(view))


@cause(
    "mps-unreachable",
    "CUDA is configured to use an MPS daemon, but the daemon does not respond.",
    "Start the daemon as the job's user (`nvidia-cuda-mps-control -d`), with the same CUDA_MPS_PIPE_DIRECTORY as the "
    "job. To run without MPS, point that variable at an empty directory, because /tmp/nvidia-mps may have "
    "stale pipes.",
    blame=NODE,
    kubernetes="Have an administrator check the node's MPS control daemon. The pod needs the daemon's pipe directory, "
    "its /dev/shm or `hostIPC`, and its user id. To run without MPS, point CUDA_MPS_PIPE_DIRECTORY at an empty "
    "directory.",
    how_to_confirm="`echo get_server_list | nvidia-cuda-mps-control` fails in the job, or another user runs MPS.",
    stops=AT_GPU_IMPORT,  # a script may start the daemon, or point the variable at another daemon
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
    how_to_confirm="`nvidia-smi` works, but /dev/nvidia-uvm does not exist.",
)
def nvidia_uvm_missing(view: View) -> Fault | None:
    """`cuInit` returns 999, and `/dev/nvidia-uvm` is still missing after the call."""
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
    """`cuInit` returns any other error twice in a row. That includes "no device" if a GPU's device node can be opened
    or NVML lists a GPU, as happens with a card in MIG mode that has no instance. Outside a container, this also covers
    an NVIDIA card on the PCI bus with no kernel module, and a kernel module with no libcuda."""
    nvidia = view.nvidia
    if nvidia.init not in (None, 0, STUB, NO_DEVICE):
        return Fault("The driver failed to initialise.", driver_evidence(view), stops=view.stops_for_driver_path)
    signs = _signs_of_a_gpu(view) if nvidia.init in (0, NO_DEVICE) and not view.gpus else []
    if signs:
        message, evidence = "A GPU is present, but CUDA cannot use it.", [*driver_evidence(view), *signs]
        return Fault(message, evidence, stops=view.stops_for_driver_path, fix=fix_for_mig_mode(view))
    if view.gpus or view.in_container or nvidia.init == STUB:
        return None
    if nvidia.on_pci_bus and not nvidia.kernel_version and not view.gpu_nodes:
        evidence = [*driver_evidence(view), "/proc/driver/nvidia/version does not exist"]
        return Fault("An NVIDIA card is present, but its kernel driver is not loaded.", evidence, stops=AT_START)
    if nvidia.load_error and nvidia.kernel_version:
        message = "The kernel driver is loaded, but its libcuda is not installed."
        return Fault(message, driver_evidence(view))
    return None


def _signs_of_a_gpu(view: View) -> list[str]:
    """Evidence that this task has a GPU. A scheduler stops other jobs' GPUs from opening and hides them from NVML."""
    if view.masks and view.unmasked != ():  # the mask alone may be hiding the GPU
        return []
    listed = [f"NVML lists {card.uuid}" for card in view.nvidia.health if card.uuid]
    return [f"{node.path} opens" for node in view.gpu_nodes if node.error is None][:1] + listed[:1]
