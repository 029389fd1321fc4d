"""The messages of the driver's tools, shared memory, NCCL's ranks and MPI."""

from ...check.cause import NODE
from ..error_phrases import nvml_errors
from ..signature import CERTAIN, LIKELY, SUPPORTING, SYMPTOM, signature
from .advice import NO_DEVICE_FIX, NO_DRIVER_FIX

SIGNATURES = (
    signature(
        LIKELY,
        "driver-not-injected driver-not-on-library-path gpu-not-requested no-gpu-found",
        *nvml_errors(12),
        "could not load NVML library",
        "NVML * ERROR_LIBRARY_NOT_FOUND",
        "The NVIDIA Driver was not detected",
        "nvidia-smi: {command not found|not found|executable file not found|No such file or directory}",
        "No such file or directory: 'nvidia-smi'",
        fix=NO_DRIVER_FIX,
        is_no_gpu=True,
    ),
    signature(
        LIKELY,
        "driver-not-injected no-gpu-found device-plugin-not-running",
        "If this is a GPU node, did you {configure|set}",
        "Incompatible {strategy|platform} detected",
        "No devices found. Waiting indefinitely",
        blame=NODE,
        fix="The device plugin's pod cannot see the driver. Install the NVIDIA Container Toolkit on the node, and make "
        "`nvidia` containerd's default runtime (`nvidia-ctk runtime configure --runtime=containerd "
        "--set-as-default`), or give the plugin `runtimeClassName: nvidia`. On a node without a GPU, this line is "
        "normal.",
    ),
    # Apptainer also prints this for `--nv` in jobs that need no GPU.
    signature(SUPPORTING, "no-gpu-found gpu-not-requested", "Could not find any nv {files|libraries} on this host"),
    signature(LIKELY, "driver-capabilities-missing", "unsupported capabilities found in"),
    signature(CERTAIN, "driver-capabilities-missing", "Driver Version: # CUDA Version: N/A"),
    signature(
        CERTAIN,
        "driver-library-mismatch",
        *nvml_errors(18),
        "LIB_RM_VERSION_MISMATCH",
        "RM has detected an NVML/RM version mismatch",
        "NVRM: API mismatch: the client has the version",
        "does not match DSO version",
    ),
    signature(
        LIKELY,
        "driver-library-mismatch driver-error",
        "/run/nvidia-persistenced/socket: no such file or directory",
    ),
    signature(
        CERTAIN,
        "driver-error no-gpu-found",
        "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver",
        *nvml_errors(9),
        "NVRM: {No NVIDIA graphics adapter|The NVIDIA probe routine was not called|No NVIDIA GPU found}",
        "ROCk module is NOT loaded",
        "WSL environment detected but no adapters were found",
        "requires use of the NVIDIA open kernel modules",
        fix="The driver's kernel module is not loaded. Check that this machine has a GPU (`lspci`). Install the driver "
        "for the running kernel, with its headers and signed for Secure Boot, and reboot. `dmesg` says why a "
        "module did not load. Blackwell needs the open kernel modules, and Kepler needs a driver no newer than 470.",
        is_no_gpu=True,
    ),
    signature(
        CERTAIN,
        "driver-error driver-unresponsive",
        "Unable to open /dev/kfd read-write: {Invalid argument|Cannot allocate memory|Bad address}",
    ),
    signature(
        CERTAIN,
        "driver-unresponsive driver-error",
        "driver {rpc|} error: {timed out|failed to process request}",
        "{nvidia-smi|nvidia-modprobe} * blocked for more than",
    ),
    signature(
        CERTAIN,
        "nvidia-uvm-missing",
        "{FATAL: Module|could not insert|could not find module by name=} {nvidia-uvm|nvidia_#_uvm}",
        "/dev/nvidia-uvm{|-tools}{|, O_RDWR) = -1 ENOENT|, O_RDWR O_CLOEXEC) = -1 ENOENT}: no such file or directory",
    ),
    signature(
        CERTAIN,
        "device-access-denied",
        "/dev/{nvidiactl|kfd} {|read-write|O_RDWR) = -1 EPERM|O_RDWR O_CLOEXEC) = -1 EPERM} Operation not permitted",
        "bpf_prog_query(BPF_CGROUP_DEVICE) failed",
    ),
    signature(
        LIKELY,
        "device-access-denied driver-error device-permission",
        *nvml_errors(17, 999),
    ),
    signature(
        CERTAIN,
        "device-permission",
        "/dev/{nvidiactl|kfd|nvidia #|nvidia-uvm|dri/renderD #} {|read-write|O_RDWR) = -1 EACCES} Permission denied",
        "is not member of * group, the default DRM access group",
        *nvml_errors(4),
        "NvRmMemInitNvmap failed with Permission denied",
    ),
    signature(
        LIKELY,
        "no-gpu-found gpu-not-requested driver-not-injected",
        "kernel driver does not appear to be running on this host",
        "no NVIDIA GPU device is present",
        fix="Ask the scheduler for a GPU, or run on a machine that has one. If the machine has a GPU, install its "
        "driver, and start the container with the GPU.",
        is_no_gpu=True,
    ),
    signature(
        LIKELY,
        "no-gpu-found gpu-not-requested driver-not-injected",
        "Unable to open /dev/kfd read-write: No such file or directory",
        fix="Give the container /dev/kfd and /dev/dri, or ask the scheduler for an AMD GPU. If the host lacks them "
        "too, install the `amdgpu` driver.",
    ),
    signature(
        LIKELY,
        "assigned-gpu-hidden gpu-not-requested driver-error",
        "{nvidia-smi ...|_CONDOR_ ...|_VISIBLE_DEVICES ...} No devices were found",
        fix=NO_DEVICE_FIX,
    ),
    signature(SYMPTOM, "assigned-gpu-hidden gpu-not-requested driver-error", "No devices were found", is_no_gpu=True),
    signature(SUPPORTING, "assigned-gpu-hidden", "_CONDOR_AssignedGPUs=GPU-", 'AssignedGPUs = "GPU-'),
    signature(
        CERTAIN,
        "visible-devices-wrong assigned-gpu-hidden",
        "device error: unknown device id",
        "nvidia-container-cli{|.real}: device error: * unknown device",
    ),
    signature(
        CERTAIN,
        "gpu-not-requested",
        "{CUDA_VISIBLE_DEVICES|invalid literal for int() with base 10:} NoDevFiles",
        "{_CONDOR_AssignedGPUs|CUDA_VISIBLE_DEVICES}=10000",
    ),
    signature(
        CERTAIN,
        "shm-too-small",
        "Error while creating shared memory segment",
        "failed to extend /dev/shm/nccl",
        "NCCL WARN Call to posix_fallocate failed",
        "unable to allocate shared memory(shm) for file",
        "unable to {write to|resize} file </torch_",
        "{insufficient|workers are out of} shared memory {(shm)|Please try to raise}",
        "DataLoader worker (pid #) is killed by signal: Bus error",
        "No space left on device: '/dev/shm",
        "exceeds memory available in /dev/shm",
        "{Not enough|Insufficient} space in /dev/shm",
        "Please check that /dev/shm or the directory you specified has more available memory",  # UCX
    ),
    signature(
        LIKELY,
        "shm-too-small",
        "Caught signal 7 (Bus error",
        "Fatal Python error: Bus error",
        "Signal 7 (SIGBUS) received",
        "Error while attaching to shared memory segment",
        "failed to create shared memory file /dev/shm/nccl",
        "mm_iface failed to allocate receive FIFO",
        "UCX ERROR shmget(size=",
        "Not enough memory to write total of",
    ),
    signature(
        CERTAIN,
        "memlock-too-low",
        "ibv_{reg_mr|create_cq|create_qp} * failed {with error|} Cannot allocate memory",
        "libibverbs: Warning: RLIMIT_MEMLOCK is",
        "Please set max locked memory (ulimit -l) to",
        "memlock limits are set too low",
    ),
    signature(
        LIKELY,
        "memlock-too-low rdma-misconfigured",
        "Call to ibv_{reg_mr|reg_mr_iova2|create_cq|create_qp} failed",
        not_followed_by=["with error {Invalid argument|Bad address}"],
    ),
    signature(
        CERTAIN,
        "ranks-exceed-gpus visible-devices-wrong gpu-bound-per-task too-few-gpus",
        "Duplicate GPU detected : rank",
        "Multiple Ranks are using the same GPU",
        "local rank is larger than the number of available GPUs",
    ),
    signature(LIKELY, "ranks-exceed-gpus", "There are not enough slots available in the system"),
)
