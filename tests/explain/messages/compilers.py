"""Messages about compilers and installers."""

FIRST = [
    (
        "cuda-toolkit-missing",
        "OSError: CUDA_HOME environment variable is not set. Please set it to your CUDA install root.",
    ),
    ("cuda-toolkit-missing", "MissingCUDAException: CUDA_HOME does not exist, unable to compile CUDA op(s)"),
    ("cuda-toolkit-missing", "RuntimeError: Could not find nvcc and default cuda_home='/usr/local/cuda' doesn't exist"),
    (
        "cuda-toolkit-missing",
        "FileNotFoundError: [Errno 2] No such file or directory: "
        "'/home/someone/miniforge3/envs/a-long-name-of-a-project/bin/nvcc'",
    ),
    ("cuda-toolkit-missing", "/bin/sh: 1: /usr/local/cuda/bin/nvcc: not found"),
    ("cuda-toolkit-missing", "XlaRuntimeError: NOT_FOUND: Couldn't find a suitable version of ptxas."),
    ("cuda-toolkit-missing", "UserWarning: flash_attn was requested, but nvcc was not found."),
    ("cuda-toolkit-missing", "CMake Error at CMakeLists.txt:18 (message):\n  CUDA Toolkit not found"),
    ("cuda-toolkit-missing", "bash: nvcc: command not found"),
    ("cuda-toolkit-missing", "InternalError: libdevice not found at ./libdevice.10.bc"),
    ("cuda-toolkit-missing", "Can't find libdevice directory ${CUDA_DIR}/nvvm/libdevice."),
    ("cuda-toolkit-missing", "ops.cu:3:10: fatal error: cuda_runtime.h: No such file or directory"),
    ("cuda-toolkit-missing", "/usr/bin/ld: cannot find -lcudart"),
    (
        "toolkit-mismatch",
        "The detected CUDA version (13.0) mismatches the version that was used to compile\nPyTorch (12.8).",
    ),
    (
        "toolkit-mismatch",
        "Installed CUDA version 11.8 does not match the version torch was compiled with 12.4, unable to compile",
    ),
    ("toolkit-mismatch", "Installed CUDA version 11.8 does not match the version torch was compiled with 12.4"),
    ("toolkit-mismatch", "error: #error -- unsupported GNU version! gcc versions later than 12 are not supported!"),
    ("toolkit-mismatch", "nvcc fatal   : Unsupported gpu architecture 'compute_120'"),
    ("toolkit-mismatch", "RuntimeError: FlashAttention is only supported on CUDA 11.7 and above."),
    (
        "toolkit-mismatch",
        "XlaRuntimeError: UNIMPLEMENTED: /env/bin/ptxas ptxas too old. Falling back to the driver to compile.",
    ),
    (
        "toolkit-mismatch",
        "Failed to get device capability: SM 12.x requires CUDA >= 12.9.\nFlashInfer requires GPUs with sm75 or higher",
    ),
    ("toolkit-mismatch", 'RuntimeError: Assertion error (compiler.hpp:178): false and "NVCC compilation failed"'),
    ("gpu-too-new-for-build", "ptxas fatal   : Value 'sm_121a' is not defined for option 'gpu-name'"),
    ("jit-compiler-missing", "RuntimeError: Failed to find C compiler. Please specify via CC environment variable."),
    (
        "jit-compiler-missing",
        "InvalidCxxCompiler: No working C++ compiler found in torch._inductor.config.cpp.cxx: (None, 'g++')",
    ),
    ("jit-compiler-missing", "/tmp/a/main.c:5:10: fatal error: Python.h: No such file or directory"),
    (
        "jit-compiler-missing",
        "CalledProcessError: Command '['/usr/bin/gcc', '/tmp/a/main.c', '-O3', '-shared', '-fPIC', '-o', "
        "'/tmp/a/cuda_utils.cpython-312-x86_64-linux-gnu.so', '-lcuda']' returned non-zero exit status 1.",
    ),
    ("jit-compiler-missing", "/env/compiler_compat/ld: cannot find -lcuda"),
    ("jit-compiler-missing", "RuntimeError: Ninja is required to load C++ extensions"),
    ("jit-compiler-missing", "TritonMissing: Cannot find a working triton installation."),
    (
        "no-wheel-for-platform",
        "ERROR: flash_attn-2.8.3-cp312-cp312-linux_x86_64.whl is not a supported wheel on this platform.",
    ),
    ("no-wheel-for-platform", "Because torch==2.5.1 has no wheels with a matching Python ABI tag (e.g., `cp314`)"),
    (
        "no-wheel-for-platform",
        "Looking in indexes: https://example.org/simple\n"
        "ERROR: Could not find a version that satisfies the requirement torch (from versions: none)",
    ),
    ("no-wheel-for-platform", "Unable to find installation candidates for nvidia-nccl-cu12 (2.21.5)"),
    ("no-wheel-for-platform", "nothing provides __glibc >=2.28 needed by pytorch-2.7.0-cuda126_0"),
    (
        "no-wheel-for-platform",
        "ImportError: /lib64/libc.so.6: version `GLIBC_2.32' not found (required by /env/flash_attn_2_cuda.so)",
    ),
    (
        "no-wheel-for-platform",
        "ImportError: /lib64/libstdc++.so.6: version `GLIBCXX_3.4.29' not found (required by /env/ops.so)",
    ),
    ("cpu-only-build", "nothing provides __cuda needed by pytorch-2.7.0-cuda126_0"),
]

HARMLESS = [
    "The detected CUDA version (12.4) has a minor version mismatch with the version that was used to compile "
    "PyTorch (12.8). Most likely this shouldn't be a problem.",
    "Installed CUDA version 12.4 does not match the version torch was compiled with 12.1 but since the APIs "
    "are compatible, accepting this combination",
    "Can't find ptxas binary in ${CUDA_DIR}/bin.  Will back to the GPU driver for PTX -> sass compilation.",
    "W ptxas does not support CC 12.0\nW ptxas too old. Falling back to the driver to compile.",
    "-- Could not find nvcc, please set CUDAToolkit_ROOT.\n-- Configuring done",
    "Failed to get device capability: SM 12.x requires CUDA >= 12.9.",
    "/usr/bin/ld: cannot find -laio\n/usr/bin/ld: cannot find -lcufile",
    "ERROR: No matching distribution found for reqeusts",
    "Temporary failure in name resolution')': /simple/torch/\n"
    "ERROR: Could not find a version that satisfies the requirement torch (from versions: none)\n"
    "ERROR: No matching distribution found for torch",
]
