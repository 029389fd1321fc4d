"""The messages of a GPU that is broken, or that another process holds."""

from ..error_phrases import cuda_errors, nvml_errors
from ..host_readers import HARDWARE_XIDS, read_xids
from ..signature import CERTAIN, LIKELY, POSSIBLE, signature
from .advice import SHARED_GPU_FIX

_FAULT = "gpu-hardware-fault driver-error"
_OCCUPIED = "gpu-occupied more-gpus-than-requested ranks-exceed-gpus"
_NOT_ZERO = "{1|2|3|4|5|6|7|8|9}"
# Requiring a digit before "Fatal" excludes "Non-fatal".
_FATAL_SXID = "nvidia-nvswitch{0|1|2|3}: SXid (PCI:*{0|1|2|3|4|5|6|7|8|9}, Fatal"

SIGNATURES = (
    # The kernel module, and internal/rm/health.go of NVIDIA's device plugin.
    signature(CERTAIN, _FAULT, "NVRM: Xid (PCI:", "XidCriticalError: Xid=", reader=read_xids),
    # A reader sees only the first lines, which may all be application Xids, so also match the hardware Xids by number.
    signature(CERTAIN, _FAULT, *(f"NVRM: Xid (PCI:#): {xid}, pid" for xid in HARDWARE_XIDS), reader=read_xids),
    signature(
        CERTAIN,
        _FAULT,
        "fallen off the bus",
        "An uncorrectable double bit error",
        "GPU recovery action changed from 0x0 (None) to",
    ),
    signature(LIKELY, "gpu-hardware-fault fabric-manager-not-ready", _FATAL_SXID),
    # NVML's errors, by text and by name, as nvidia-smi, the device plugin, container runtimes and NCCL pass them on.
    signature(
        CERTAIN,
        f"{_FAULT} driver-unresponsive",
        "Unable to determine the device handle for GPU",
        *nvml_errors(15, 16),
        "failed: GPU_IS_LOST",
        "GPU is lost{. Reboot the system|, which is unexpected}",
        "error getting device handle for index ... {GPU is lost|Unknown Error|ERROR_UNKNOWN}",
        "nvmlDeviceGetHandleBy * failed: Unknown Error",
        "detection error: nvml error: unknown error",
        "GPU requires reset",
    ),
    # `nvidia-smi -q`. Aggregate counts cover the GPU's lifetime, so only the volatile count before them matters.
    signature(
        CERTAIN,
        "gpu-hardware-fault",
        "{Remapping Failure Occurred|Pending Page Blacklist|SRAM Threshold Exceeded} : Yes",
        "{Channel Repair Pending|TPC Repair Pending|Unrepairable Memory} : Yes",
        "Pending : Yes Remapping Failure Occurred",
        "GPU Recovery Action : {Reset|Reboot|Drain}",
    ),
    signature(LIKELY, "gpu-hardware-fault", f"DRAM Uncorrectable : {_NOT_ZERO} # Aggregate"),
    signature(
        CERTAIN,
        _FAULT,
        *cuda_errors(214, 220),
        "uncorrectable ECC error detected",
        "hipErrorECCNotCorrectable",
    ),
    signature(
        LIKELY,
        "gpu-hardware-fault fabric-manager-not-ready nvls-multicast-broken",
        *cuda_errors(226),
        "P2P is disabled between NVLINK connected GPUs",
    ),
    signature(
        CERTAIN,
        "gpu-hardware-fault driver-unresponsive driver-error",
        "Timeout waiting for RPC from GSP",
        "Timeout after # of waiting for RPC response from GPU",
    ),
    signature(CERTAIN, "driver-error gpu-hardware-fault driver-unresponsive", "RmInitAdapter failed"),
    # Linux's amdgpu, which also reports a count of 0.
    signature(
        CERTAIN,
        _FAULT,
        "device lost from bus",
        f"{_NOT_ZERO} {{|new}} uncorrectable hardware errors detected in",
    ),
    # ROCm's runtime. A kernel that runs too long also causes this.
    signature(POSSIBLE, "driver-error gpu-hardware-fault", "HW Exception by GPU node"),
    # In exclusive mode a second process gets this, and so does every process on a GPU that needs a reset.
    signature(
        LIKELY,
        "gpu-occupied gpu-hardware-fault driver-error ranks-exceed-gpus more-gpus-than-requested",
        "CUDA-capable devices are busy or unavailable",
        *cuda_errors(46),
        fix="In exclusive mode a GPU allows only one process. `nvidia-smi -c DEFAULT` turns that mode off. "
        f"{SHARED_GPU_FIX} If no process is using the GPU, it needs a reset.",
    ),
    signature(
        LIKELY,
        "gpu-occupied ranks-exceed-gpus more-gpus-than-requested",
        *cuda_errors(216),
        "cuDevicePrimaryCtxRetain * CUDA_ERROR_INVALID_DEVICE",  # the device was found, but refuses a context
        fix=f"In exclusive mode a GPU allows only one process, unless MPS is running. {SHARED_GPU_FIX}",
    ),
    # vLLM and SGLang measure free memory before they load a model.
    signature(
        CERTAIN,
        _OCCUPIED,
        "on startup is less than desired GPU memory utilization",
        "memory capacity is unbalanced. Some GPUs may be occupied by other processes",
        fix="Lower `gpu_memory_utilization` (SGLang: `--mem-fraction-static`) to what is free. Or stop the other "
        "process that `nvidia-smi` shows, which may be left over from an earlier run, or give this job a GPU of its "
        "own.",
    ),
    signature(LIKELY, _OCCUPIED, "Error in memory profiling. {Initial|This happens when}"),
    # These calls only create the context, so the program has not allocated any memory yet.
    signature(
        LIKELY,
        _OCCUPIED,
        "cuDevicePrimaryCtxRetain * CUDA_ERROR_OUT_OF_MEMORY",
        "{_cuda_setDevice|cudaMemGetInfo}(device) * CUDA error: out of memory",
        fix=SHARED_GPU_FIX,
    ),
)
