"""The errors of CUDA, HIP and their libraries, which every framework passes on by text, by name or by number."""

from ...check.error_codes import MPS_ERRORS
from ..error_phrases import cuda_errors
from ..library_readers import read_driver_version
from ..signature import CERTAIN, LIKELY, POSSIBLE, SYMPTOM, signature
from .advice import ARCH_MISMATCH_FIX, VISIBLE_DEVICES_FIX

ARCH_MISMATCH = "gpu-too-new-for-build gpu-too-old-for-build"
# A healthy NGC image quotes an error to say why it is not using forward compatibility:
# "but was unavailable: [[text (NAME) cuInit()=N]]".
_EXCEPT_NGC_NOTE = {"not_soon_after": ["container but was unavailable"], "not_followed_by": ["cuInit()={100|803|804}"]}
_AMD_FIX = (
    "Install a ROCm build that has this GPU's gfx target, which `rocminfo` shows. A Radeon of a supported generation "
    "often runs with HSA_OVERRIDE_GFX_VERSION set to 10.3.0 (RDNA 2) or 11.0.0 (RDNA 3)."
)

SIGNATURES = (
    signature(
        CERTAIN,
        "stub-libcuda",
        *cuda_errors(34),
        "You should always run with libnvidia-ml.so that is installed with your NVIDIA Display Driver",
        "libnvidia-ml.so in GDK package is a stub library",
    ),
    # Programs older than error 34 have no name for it.
    signature(
        LIKELY,
        "stub-libcuda driver-not-injected driver-not-on-library-path",
        "cuInit results in UNKNOWN_CUDA_ERROR",
        'Function "cuInit" not found',
    ),
    signature(
        CERTAIN,
        "compat-libcuda-mismatch driver-library-mismatch",
        *cuda_errors(803),
        **_EXCEPT_NGC_NOTE,
        fix="{fix} If there is no such directory, the driver was upgraded under a running kernel: reboot the node.",
    ),
    signature(
        CERTAIN,
        "forward-compat-unsupported driver-library-mismatch",
        *cuda_errors(804),
        **_EXCEPT_NGC_NOTE,
        fix="{fix} Or upgrade the host's driver. If it has just been upgraded, reboot.",
    ),
    signature(
        CERTAIN,
        "fabric-manager-not-ready",
        *cuda_errors(802),
        "{802:|error *|cudaGetDeviceCount ...|CUDA ...} system not yet initialized",
        "System not yet initialized (error 802)",
        "fabric manager NVIDIA GPU driver interface version # {don't|does not} match",
        "Failed to start NVIDIA fabric manager service",
    ),
    signature(CERTAIN, "mps-unreachable", *cuda_errors(*MPS_ERRORS)),
    signature(
        LIKELY,
        "driver-too-old driver-not-injected stub-libcuda driver-not-on-library-path",  # also without any driver
        *cuda_errors(35),
        fix="Upgrade the driver, or use a build or an image for the CUDA version that `nvidia-smi` shows. If "
        "`nvidia-smi` fails in the job, the job has no driver at all: ask for a GPU, and start the container with it.",
        is_no_gpu=True,
    ),
    signature(
        CERTAIN,
        "driver-too-old",
        *cuda_errors(36),
        "NVIDIA driver on your system is too old",
        "Please update your NVIDIA GPU Driver to support CUDA",
        reader=read_driver_version,
    ),
    signature(
        LIKELY,
        "driver-too-old stub-libcuda",
        "undefined symbol: "
        "cu{TensorMap|GetProcAddress|LaunchKernelEx|Library|GreenCtx|DeviceGetUuid|ModuleGet|MemPool}",
        "undefined symbol: cu{Multicast|CtxGetDevice_v2|KernelGet|FuncGetName|MemcpyBatch}",
        "undefined symbol: nvmlDevice",
        fix="The driver lacks a function that the package calls. Upgrade the driver, or install an older release of "
        "the package that the traceback names.",
    ),
    signature(
        LIKELY,
        "nvidia-uvm-missing driver-error visible-devices-wrong gpu-hardware-fault",
        *cuda_errors(999),
        "{Error|initialization|Warning}: CUDA unknown error",
        "this may be due to an incorrectly set up environment",
        "Unknown error (error 999)",
        "cudaGetDeviceCount returned 30",  # its number before CUDA 10.1
        "{failed to initialize CUDA|CUDA initialization}: unknown error",
        "{cuda runtime error (30)|CUDA failure 999|CUDA error 999}: unknown error",
        fix="Load the `nvidia_uvm` module on the node, with `nvidia-modprobe -u -c=0`, and start the container again. "
        "After a suspend or a driver upgrade, reload it (`rmmod nvidia_uvm; modprobe nvidia_uvm`), or reboot.",
    ),
    signature(
        LIKELY,
        "driver-error nvidia-uvm-missing device-access-denied",
        "CUDA driver initialization failed, you might not have a CUDA gpu",
        "cuInit * CUDA_ERROR_NOT_INITIALIZED",
        "cuda driver library init failure: 3",
        "Initialization error (error 3)",
        fix="If this process was forked from one that had used CUDA, start it with `spawn`. Otherwise reload the "
        "driver or reboot the node, and check that the container has /dev/nvidia-uvm.",
    ),
    signature(
        LIKELY,
        "driver-error nvidia-uvm-missing device-access-denied",
        *cuda_errors(304),
        fix="The system refused a call that the driver made. Upgrade the container runtime, or relax the seccomp "
        "profile or the sandbox that the job runs in. Outside a container or sandbox, reload the driver.",
    ),
    # An old container toolkit leaves out a part of WSL's driver.
    signature(
        LIKELY,
        "driver-not-injected driver-library-mismatch compat-libcuda-mismatch",
        "cudaGetDeviceCount ... Error 500: named symbol not found",
        "Named symbol not found (error 500)",
        fix="Upgrade the NVIDIA Container Toolkit, or Docker Desktop, which includes it. An old toolkit leaves out a "
        "part of a newer driver.",
    ),
    signature(
        POSSIBLE,
        f"driver-too-old {ARCH_MISMATCH}",
        *cuda_errors(500),
        fix="The code needs a newer driver, or has no kernel for this GPU. Upgrade the driver, or install a build for "
        "an older CUDA.",
    ),
    # torch prints this on ROCm too.
    signature(
        SYMPTOM,
        "visible-devices-wrong gpu-not-requested device-permission assigned-gpu-hidden no-gpu-found",
        "No CUDA GPUs are available",
        fix=VISIBLE_DEVICES_FIX,
        is_no_gpu=True,
    ),
    signature(
        SYMPTOM,
        "device-permission visible-devices-wrong no-gpu-found gpu-not-requested",
        "No HIP GPUs are available",
        "no ROCm-capable device is detected",
        "hipErrorNoDevice",
        "Could not initialize Tensile host: No devices found",
        fix="The job needs /dev/kfd and /dev/dri, and their groups, which are usually `render` and `video`. {fix} "
        "Also check that HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES name GPUs that exist.",
        is_no_gpu=True,
    ),
    signature(
        SYMPTOM,
        "visible-devices-wrong gpu-not-requested assigned-gpu-hidden no-gpu-found device-access-denied",
        *cuda_errors(100),
        **_EXCEPT_NGC_NOTE,
        fix=VISIBLE_DEVICES_FIX,
        is_no_gpu=True,
    ),
    signature(
        LIKELY,
        "ranks-exceed-gpus visible-devices-wrong gpu-bound-per-task too-few-gpus",
        *cuda_errors(101),
        "hipErrorInvalidDevice",
        not_followed_by=["Function", "Pointer"],
        not_soon_after=["cuDevicePrimaryCtxRetain"],
        fix="The program selects a GPU number that is not visible to this process. Ask for as many GPUs as there are "
        "ranks on the node, or start fewer ranks. The GPUs in CUDA_VISIBLE_DEVICES are numbered from 0. Under Slurm, "
        "use `--gpus-per-node`, because with `--gpus-per-task` each task sees only its own GPUs.",
    ),
    signature(CERTAIN, ARCH_MISMATCH, *cuda_errors(209), fix=ARCH_MISMATCH_FIX),
    signature(
        CERTAIN,
        ARCH_MISMATCH,
        "hipErrorNoBinaryForGpu",
        "Unable to find code object for all current devices",
        "HSA_STATUS_ERROR_INVALID_ISA",
        "No compatible code objects found for",
        "with AMDGPU version : * The supported AMDGPU versions are",  # TensorFlow
        "TensileLibrary.dat ... for GPU arch : gfx",
        "rocBLAS error: Cannot read ... TensileLibrary",
        fix=_AMD_FIX,
    ),
    signature(
        LIKELY,
        f"{ARCH_MISMATCH} ptx-newer-than-driver",
        "HIP error: invalid device function",
        "hipErrorInvalid{Image|KernelImage|DeviceFunction}",
        fix=_AMD_FIX,
    ),
    # Programs often continue without hipBLASLt, and the files may only be misplaced.
    signature(
        POSSIBLE,
        f"{ARCH_MISMATCH} cuda-library-missing",
        "rocblaslt error: {Cannot read|Could not load} ... TensileLibrary",
        "Could not initialize Tensile {host|library}",
        not_followed_by=["No devices found"],
        fix=_AMD_FIX,
    ),
    # Triton compiles for the GPU that is present, with its bundled ptxas.
    signature(
        CERTAIN,
        "driver-too-old ptx-newer-than-driver",
        "Triton Error [CUDA]: device kernel image is invalid",
        fix="Triton's bundled ptxas is for a newer CUDA version than the driver supports. Upgrade the driver, or set "
        "TRITON_PTXAS_PATH to the ptxas of a toolkit that the driver supports.",
    ),
    signature(
        LIKELY,
        f"{ARCH_MISMATCH} ptx-newer-than-driver",
        *cuda_errors(200, 218),
        "cudaErrorInvalidDeviceFunction",
        "{error:|failed:|Status:|(8):|(98):} invalid device function",
        "can't query kernel attributes",
        "CUBLAS_STATUS_ARCH_MISMATCH",
        "is not defined for option 'gpu-name'",
        "Unsupported gpu architecture 'compute",
        "invalid value for --gpu-architecture",
        "'sm_#' is not a recognized processor for this target",
        "Unknown CUDA arch # or GPU not supported",
        not_soon_after=["Triton Error", "HIP"],
        fix=ARCH_MISMATCH_FIX,
    ),
    signature(
        CERTAIN,
        "ptx-newer-than-driver",
        *cuda_errors(222),
        "Unsupported .version # current version is",
        fix="Upgrade the driver, or use a toolkit that is no newer than the CUDA version which `nvidia-smi` shows. "
        "With conda, pin `cuda-version` to that version.",
    ),
    signature(LIKELY, "driver-not-on-library-path cuda-library-missing", *cuda_errors(221)),
)
