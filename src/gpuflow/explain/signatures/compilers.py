"""Messages from compilers on the job's machine: nvcc, XLA's ptxas, and the C compiler that Triton calls."""

from ..signature import CERTAIN, LIKELY, POSSIBLE, SUPPORTING, SYMPTOM, signature

_NO_FILE = "No such file or directory"
_HEADER = (
    "{cuda|cuda_runtime|cuda_runtime_api|cuda_fp16|cuda_bf16|cuda_fp8|cublas_v2|cublasLt|cusparse|cusolverDn|curand"
    "|curand_kernel|nvrtc|crt/host_config|crt/host_defines}.h"
)
_XLA_FIX = (
    "Install `nvidia-cuda-nvcc-cu12` with pip, `cuda-nvcc` with conda, or the CUDA toolkit. Then set "
    "XLA_FLAGS=--xla_gpu_cuda_data_dir to the directory that contains nvvm/libdevice."
)

SIGNATURES = (
    signature(
        CERTAIN,
        "cuda-toolkit-missing",
        # torch, utils/cpp_extension.py
        "{CUDA|ROCM}_HOME environment variable is not set. Please set it",
        "OSError: CUDA_HOME environment variable is not set",
        "CUDA was not found on the system, please set the CUDA_HOME",
        "CUDA_HOME does not exist, unable to compile",  # DeepSpeed
        # FlashInfer, jit/cpp_ext.py
        "Could not find nvcc and default cuda_home",
        "Error: {nvcc was not found|nvcc not found|Could not find NVCC at}",
        f"{{{_NO_FILE}|Permission denied}}: 'nvcc'",
        f"{_NO_FILE}: '* /bin/nvcc'",
        f"[Errno 2] {_NO_FILE}: '... /bin/nvcc'",  # a longer path
        f"/bin/nvcc: {{not found|{_NO_FILE}}}",
        f"make: nvcc: {{Command not found|{_NO_FILE}}}",
        "No CMAKE_CUDA_COMPILER could be found",
        "Failed to find CUDA headers",  # CuPy
        "Failed to auto-detect {CUDA|ROCm} root directory",
        # XLA
        "No PTX compilation provider is available",
        "Error: FAILED_PRECONDITION: Couldn't get ptxas",
        "Couldn't find a suitable version of {ptxas|nvlink}",
    ),
    signature(
        LIKELY,
        "cuda-toolkit-missing",
        "was requested, but nvcc was not found",  # the set-up scripts of flash-attn, apex and mamba
        "/bin/sh: 1: nvcc: not found",
        "Compiler requires the CUDA toolkit",
        "CMake Error ... {Could not find nvcc|CUDA Toolkit not found|Failed to find nvcc}",
        "assert cuda_home is not None AssertionError",  # DeepGEMM
        "AssertionError: CUDA_HOME is not {set|None}",
        "Assertion error ... {not cuda_home.empty()|std::filesystem::exists(nvcc_path)}",
        "{Can't|Cannot|Could not} find ptxas binary",
        "Error: Cannot find ptxas",  # Triton
        not_followed_by=["in $CUDA_DIR/bin. Will back to"],
    ),
    # Scripts ask nvcc for its version in jobs that never need it.
    signature(SYMPTOM, "cuda-toolkit-missing", "nvcc: command not found", "Command 'nvcc' not found"),
    # These programs continue: XLA with the driver's compiler, CMake without CUDA, and CuPy with its wheels.
    signature(
        SUPPORTING,
        "cuda-toolkit-missing",
        "Couldn't {invoke ptxas|get ptxas version}",
        "Could not find nvcc, please set CUDAToolkit_ROOT",
        "CUDA path could not be detected",
    ),
    signature(
        LIKELY,
        "cuda-toolkit-missing cuda-library-missing",
        "libNVVM cannot be found",  # Numba
        "Missing libdevice file",
        f"{_HEADER}: {_NO_FILE}",
        f"fatal error: nv/target: {_NO_FILE}",
        'cannot open source file "{cuda_|vector_types.h}',  # NVRTC
    ),
    signature(LIKELY, "cuda-toolkit-missing cuda-library-missing", "libdevice not found at", fix=_XLA_FIX),
    signature(POSSIBLE, "cuda-toolkit-missing cuda-library-missing", "Can't find libdevice directory", fix=_XLA_FIX),
    signature(
        CERTAIN,
        "toolkit-mismatch unexpected-build",
        "The detected CUDA version # mismatches the version that was used to compile",  # torch
        "does not match the version torch was compiled with # unable to compile",  # DeepSpeed
        "CUDAMismatchException",
        "Cuda extensions are being compiled with a version of Cuda that does not match",  # apex
    ),
    # The same message, truncated before its verdict. DeepSpeed accepts a difference in the minor version.
    signature(
        POSSIBLE,
        "toolkit-mismatch",
        "does not match the version torch was compiled with",
        cleared_by=["but since the APIs are compatible", "Detected `DS_SKIP_CUDA_CHECK"],
    ),
    signature(
        CERTAIN,
        "toolkit-mismatch",
        # CUDA, crt/host_config.h
        "unsupported {GNU version|clang version|Microsoft Visual Studio version}",
        "than the {maximum|minimum} required version by CUDA",  # torch, about the host compiler
        fix="Install a host compiler in a version that the message allows, and point CC, CXX and CUDAHOSTCXX at it. Or "
        "use a newer CUDA toolkit.",
    ),
    signature(
        CERTAIN,
        "toolkit-mismatch",
        "CUDA compiler and CUDA toolkit headers are incompatible",  # CCCL
        # CUDA's headers against a newer glibc
        'exception specification is incompatible with that of previous function "{cospi|sinpi|rsqrt}',
    ),
    signature(
        CERTAIN,
        "toolkit-mismatch",
        "Unsupported gpu architecture '{compute|sm}",
        "nvcc fatal : Value * is not defined for option '{gpu-architecture|std}",
        "Error: * is only supported on CUDA # and above",  # flash-attn, mamba
        "Error: CUDA # or higher is required",  # SageAttention
        "NVCC version should be",  # DeepGEMM
        "Triton only support CUDA 10.0 or higher",  # sic; printed for a ptxas that is too new for it
        "XLA requires ptxas version",
        fix="The nvcc or ptxas in use is too old or too new for this GPU or this package. Point CUDA_HOME and "
        "PATH at a toolkit that supports it: 11.8 for Ada and Hopper, 12.8 for Blackwell, and at most 12.9 for Volta "
        "and older. Or remove that architecture from TORCH_CUDA_ARCH_LIST.",
    ),
    signature(
        LIKELY,
        "gpu-too-new-for-build toolkit-mismatch",
        "ptxas fatal : Value * is not defined for option 'gpu-name'",
    ),
    signature(
        LIKELY,
        "toolkit-mismatch gpu-too-new-for-build gpu-too-old-for-build",
        "RuntimeError: ... ptxas too old. Falling back",
        "Error: SM 12.x requires CUDA",
    ),
    signature(LIKELY, "toolkit-mismatch", "ptxas ... Unsupported .version # current version is"),
    signature(POSSIBLE, "toolkit-mismatch cuda-toolkit-missing", "NVCC compilation failed"),  # DeepGEMM
    signature(
        SUPPORTING,
        "toolkit-mismatch",
        "SM 12.x requires CUDA",  # FlashInfer
        "ptxas does not support CC",
        "has a minor version mismatch with the version",
    ),
    signature(
        CERTAIN,
        "jit-compiler-missing",
        "Failed to find C compiler. Please specify via CC",  # Triton, runtime/build.py
        "Error: Failed to find C compiler",
        "No working C++ compiler found",  # Inductor
        "Error: Compiler: cl is not found",
        f"Python.h: {_NO_FILE}",
        "'Python.h' file not found",
    ),
    # Triton's failed compiler command. The compiler's output may be missing from the log.
    signature(
        LIKELY,
        "jit-compiler-missing driver-not-on-library-path cuda-toolkit-missing",
        "Command '[ ... -shared', '-fPIC ... {cuda_utils|hip_utils|__triton_launcher}.cpython",
    ),
    signature(
        LIKELY, "jit-compiler-missing cuda-toolkit-missing", "ld: cannot find -lcuda", not_followed_by=["rt", "devrt"]
    ),
    signature(
        LIKELY,
        "jit-compiler-missing cuda-toolkit-missing",
        "Ninja is required to load C++ extensions",
        f"{_NO_FILE}: 'ninja'",
        "op due to ninja not being installed",  # DeepSpeed
        "Command '['which', 'c++']' returned non-zero",
        "cannot execute 'cc1plus'",
        "nvcc fatal : {Cannot find compiler|Failed to preprocess host compiler properties}",
    ),
    signature(LIKELY, "jit-compiler-missing cpu-only-build", "Cannot find a working triton installation"),
)
