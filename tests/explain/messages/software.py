"""Messages about frameworks and the libraries on top of them."""

_TORCH_WARNING = (
    "NVIDIA X with CUDA capability sm_{} is not compatible with the current PyTorch installation.\n"
    "The current PyTorch install supports CUDA capabilities sm_70 sm_75 sm_80 sm_86."
)
_NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
_DLERROR = (
    "W dso_loader.cc:64] Could not load dynamic library '{0}'; dlerror: {0}: cannot open shared object file: "
    "No such file or directory"
)
_NO_CUDART = _DLERROR.format("libcudart.so.11.0")
_IN_A_CUDA_IMAGE = "; LD_LIBRARY_PATH: /usr/local/cuda/lib64"
_IGNORE = "\nI cudart_stub.cc:29] Ignore above cudart dlerror if you do not have a GPU set up on your machine."
_NO_GPU_FOR_VLLM = "DEBUG CUDA platform is not available because no GPU is found."

FIRST = [
    ("wheel-index-missing", "ERROR: No matching distribution found for torch==2.6.0+cu124"),
    ("visible-devices-uuid-not-parsed", "ValueError: invalid literal for int() with base 10: 'MIG-0a1b2c3d'"),
    ("too-few-gpus", "You requested gpu: [0, 1]\n But your machine only has: [0]"),
    ("framework-missing", "ModuleNotFoundError: No module named 'torch'"),
    ("cpu-only-build", "AssertionError: Torch not compiled with CUDA enabled"),
    ("cuda-library-missing", "OSError: libcudart.so.11.0: cannot open shared object file: No such file or directory"),
    ("library-shadowed", "libcusparse.so.12: undefined symbol: __nvJitLinkComplete_12_4, version libnvJitLink.so.12"),
    ("gpu-too-old-for-build", _TORCH_WARNING.format(61) + "\nno kernel image is available for execution on the device"),
    ("gpu-too-new-for-build", _TORCH_WARNING.format(120)),
    (
        "gpu-too-old-for-build",
        "Found GPU0 Tesla P100 which is of cuda capability 6.0.\n"
        "Minimum and Maximum cuda capability supported by this version of PyTorch is (7.0) - (12.0)",
    ),
    ("gpu-too-new-for-build", "initialization on GPU:0 failed. Status: device kernel image is invalid"),
    ("ptx-newer-than-driver", "CUDA error: the provided PTX was compiled with an unsupported toolchain."),
    ("gpu-too-old-for-build", f"Using Tesla P100-PCIE-16GB\n{_NO_KERNEL}"),
    ("gpu-too-old-for-build", f"Using NVIDIA GeForce GTX 1080 Ti\n{_NO_KERNEL}"),
    ("gpu-too-new-for-build", f"Using NVIDIA GeForce RTX 5090\n{_NO_KERNEL}"),
    ("gpu-too-old-for-build", "Target GPU SM 61 is not supported by this TensorRT release."),
    ("gpu-too-new-for-build", "Target GPU SM 120 is not supported by this TensorRT release."),
    ("gpu-too-old-for-build", "NvvmSupportError: GPU compute capability 3.5 is not supported"),
    (
        "gpu-too-new-for-build",
        "rocBLAS error: Cannot read /opt/rocm/lib/rocblas/library/TensileLibrary.dat: Illegal seek",
    ),
    (
        "gpu-too-new-for-build",
        "WARNING: Detected NVIDIA X GPU, which is not yet supported in this version of the container",
    ),
    (
        "gpu-too-old-for-build",
        "ERROR: Detected NVIDIA X GPU, which is not supported by this container\n"
        "ERROR: No supported GPU(s) detected to run this container",
    ),
    ("cpu-only-build", "LightGBMError: CUDA Tree Learner was not enabled in this build."),
    ("cpu-only-build", "ValueError: This CTranslate2 package was not compiled with CUDA support"),
    ("cpu-only-build", "warning: not compiled with GPU offload support, --gpu-layers option will be ignored"),
    ("cpu-only-build", "NotImplementedError: Unsloth cannot find any torch accelerator? You need a GPU."),
    ("cpu-only-build", "CUDA used to build PyTorch: None\nRuntimeError: Failed to infer device type"),
    ("cpu-only-build", "CUDA platform is not available because vLLM is built with CPU.\nFailed to infer device type"),
    ("gpu-not-requested", _NO_GPU_FOR_VLLM),
    ("driver-not-injected", "RuntimeError: No accelerator (CUDA, XPU, HPU) is available."),
    ("cuda-library-missing", _NO_CUDART + _IN_A_CUDA_IMAGE),
    ("cuda-library-missing", f"{_NO_CUDART}{_IGNORE}\n{_DLERROR.format('libcublas.so.11')}"),
    ("cuda-library-missing", "CUDA SETUP ERROR: Missing dependency: libnvJitLink.so.13"),
    ("cuda-library-missing", 'DynamicLibNotFoundError: Failure finding "libnvrtc.so": No such file'),
]

HARMLESS = [
    "",
    "Could not load dynamic library 'libnvinfer.so.7'; dlerror: libnvinfer.so.7: cannot open shared object file",
    "Successfully opened dynamic library libcudart.so.11.0\nlibnvinfer.so.7: cannot open shared object file",
    "Unable to register cuDNN factory: Attempting to register factory for plugin cuDNN when one has been registered",
    "Could not find cuda drivers on your machine, GPU will not be used.",
    "Could not load dynamic library 'libcupti.so.11.2'\nCreated device /job:localhost/replica:0/task:0/device:GPU:0",
    "TensorFlow was not built with CUDA kernel binaries compatible with compute capability 9.0.",
    "Unable to initialize backend 'rocm': module 'jaxlib.xla_extension' has no attribute 'GpuAllocatorConfig'",
    "Found GPU0 NVIDIA GB10 which is of cuda capability 12.1.\n"
    "Minimum and Maximum cuda capability supported by this version of PyTorch is (8.0) - (12.0)",
    "ModuleNotFoundError: No module named 'torch_geometric'",
    "WARNING: the optional exporter is off: No module named 'tensorflow'",
    '│  284 │   raise AssertionError("Torch not compiled with CUDA enabled")\nKeyError: 3',
    "Created device /job:localhost/replica:0/task:0/device:GPU:0\n"
    "Could not load dynamic library 'libcupti.so.11.2'; dlerror: libcupti.so.11.2: cannot open shared object file",
    _NO_CUDART,
    _NO_CUDART + _IGNORE,
    _NO_CUDART + _IN_A_CUDA_IMAGE + _IGNORE,
    "Could not load dynamic library 'cudart64_110.dll'; dlerror: cudart64_110.dll not found" + _IGNORE,
    "Could not load dynamic library 'libnvinfer.so.7'; dlerror: libcublas.so.11: cannot open shared object file",
    _NO_GPU_FOR_VLLM + "\nINFO Automatically detected platform rocm.",
    "GPU 0: Tesla V100-SXM2-32GB\nGPU 1: NVIDIA GeForce RTX 5090",
    "Available providers: ['AzureExecutionProvider', 'CPUExecutionProvider']",
    "NotImplementedError: Could not run 'aten::empty_strided' with arguments from the 'QuantizedCPU' backend.",
]
