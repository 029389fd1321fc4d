"""Messages about container runtimes, NVIDIA's container toolkit and NGC's images."""

FIRST = [
    ("cdi-spec-missing", "CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=all"),
    ("cdi-spec-missing", "failed to discover GPU vendor from CDI: no known GPU vendor found"),
    ("cdi-spec-missing", 'failed to generate CDI spec for mode "auto": failed to get driver version'),
    ("cdi-spec-missing", "crun: cannot stat `/usr/lib64/libEGL_nvidia.so.570.1.02`: No such file or directory"),
    (
        "cdi-spec-missing",
        "failed to fulfil mount request: open /usr/lib/x86_64-linux-gnu/libcuda.so.570.1.02: no such file or directory",
    ),
    (
        "device-access-denied",
        "nvidia-container-cli: mount error: failed to add device rules: load program: invalid argument",
    ),
    (
        "driver-library-mismatch",
        "nvidia-container-cli: mount error: file creation failed: /merged/usr/lib/libnvidia-ml.so.1: file exists",
    ),
    ("driver-not-injected", "ImportError: /usr/lib/libcuda.so.1: file too short"),
    ("driver-not-injected", "nvidia-container-cli: ldcache error: process /sbin/ldconfig failed with error code: 1"),
    (
        "gpu-too-new-for-build",
        "WARNING: Detected NVIDIA GeForce RTX 5090 GPU, which is not yet supported in this version of the "
        "container\n"
        "ERROR: No supported GPU(s) detected to run this container",
    ),
    ("gpu-too-new-for-build", "ERROR: No supported GPU(s) detected to run this container"),
    (
        "gpu-too-old-for-build",
        "WARNING: Detected Tesla P100-SXM2-16GB GPU, which is not yet supported in this version of the container\n"
        "ERROR: No supported GPU(s) detected to run this container",
    ),
    (
        "gpu-too-old-for-build",
        "ERROR: Detected Tesla K80 GPU, which is not supported by this container\n"
        "ERROR: No supported GPU(s) detected to run this container",
    ),
    (
        "driver-too-old",
        "ERROR: This container was built for NVIDIA Driver Release 570.86 or later, but\n"
        "version 470.57.02 was detected and compatibility mode is UNAVAILABLE.",
    ),
    (
        "driver-error",
        "ERROR: The NVIDIA Driver is present, but CUDA failed to initialize.\n[[ Initialization error (error 3) ]]",
    ),
]

HARMLESS = [
    "WARNING: Detected NVIDIA L40S GPU, which may not yet be supported in this version of the container",
    "CUDA Forward Compatibility is preferred over Minor Version Compatibility for use\n"
    "with this container but was unavailable:\n"
    "[[System has unsupported display driver / cuda driver combination (CUDA_ERROR_SYSTEM_DRIVER_MISMATCH) "
    "cuInit()=803]]",
    "CUDA Forward Compatibility is preferred over Minor Version Compatibility for use\n"
    "with this container but was unavailable:\n"
    "[[Forward compatibility was attempted on non supported HW (CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE) "
    "cuInit()=804]]",
    "CUDA Forward Compatibility is preferred over Minor Version Compatibility for use\n"
    "with this container but was unavailable:\n"
    "[[No CUDA-capable device is detected (CUDA_ERROR_NO_DEVICE) cuInit()=100]]",
    "failed to fulfil mount request: open /data/input: no such file or directory",
]
