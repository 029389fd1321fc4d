"""The messages of torch, TensorFlow, JAX and the libraries on top of them."""

from ..readers import read_capabilities, read_device_id, read_module, read_unsupported_capability
from ..signature import CERTAIN, LIKELY, SUPPORTING, SYMPTOM, signature
from .advice import ARCH_MISMATCH_FIX, NO_DEVICE_FIX, NO_DRIVER_FIX, NOT_AVAILABLE_FIX, TOO_FEW_FIX
from .cuda import ARCH_MISMATCH
from .libraries import TENSORFLOW_HAS_A_GPU

_NO_MODULE = "No module named '{torch|tensorflow|jax|jaxlib|cupy|cudf|cuml}'"
_GPU_ID = "{GPU|MIG}-"

SIGNATURES = (
    signature(
        LIKELY,
        "driver-not-injected driver-not-on-library-path no-gpu-found driver-capabilities-missing gpu-not-requested",
        "Found no NVIDIA driver on your system",
        fix=NO_DRIVER_FIX,
        is_no_gpu=True,
    ),
    signature(
        SYMPTOM,
        "cpu-only-build driver-not-injected gpu-not-requested visible-devices-wrong no-gpu-found",
        "torch.cuda.is_available() {is|returned} False",
        "ProcessGroupNCCL is only supported with GPUs",
        "No GPU/TPU found, falling back to CPU",
        "no platforms that are instances of gpu are present",
        "No supported gpu backend found",
        "CUDAAccelerator can not run on your system",
        "0 active drivers ([]). There should only be one",
        "Torch is not able to use GPU",
        "Unsloth cannot find any torch accelerator",
        "Unsloth currently only works on NVIDIA",
        "No GPU {or|or Intel} XPU found",
        "no usable GPU found, --gpu-layers option will be ignored",  # llama.cpp
        "No visible GPU is found, setting device to CPU",  # XGBoost
        "Device is changed from GPU to CPU as we couldn't find any available GPU",
        fix=NOT_AVAILABLE_FIX,
        is_no_gpu=True,
    ),
    signature(
        SYMPTOM,
        "no-gpu-found gpu-not-requested driver-not-injected visible-devices-wrong",
        "No visible GPU devices",
        "No CUDA runtime is found, using CUDA_HOME",
        "No NVIDIA GPU {detected|found}",
        "No GPU {device|devices} {found|detected|available}",
        "no compatible GPUs were discovered",
        "Couldn't find any CUDA devices",
        "Cannot use GPU because there is no GPU detected",  # Paddle
        fix=NO_DEVICE_FIX,
        is_no_gpu=True,
    ),
    signature(
        SYMPTOM,
        "driver-not-injected driver-not-on-library-path gpu-not-requested cpu-only-build",
        "{Error|Exception|FAILED|fatal} * CUDA {unavailable|is unavailable|not available|is not available}",
        "AssertionError ... CUDA is not available",
        "Failed to infer device type",
        "vLLM is running on UnspecifiedPlatform",
        "Device string must not be empty",
        "No accelerator (CUDA, XPU * is available",  # SGLang
        fix="{fix} Ask the scheduler for a GPU too. If the driver is already in the container, as under "
        "/usr/local/nvidia/lib64 on GKE, add that directory to LD_LIBRARY_PATH. If `nvidia-smi` works in the job, "
        "install the framework's GPU build.",
        is_no_gpu=True,
    ),
    # vLLM tries every platform in turn.
    signature(
        SYMPTOM,
        "gpu-not-requested visible-devices-wrong no-gpu-found driver-not-injected",
        "CUDA platform is not available because no GPU is found",
        cleared_by=["Automatically detected platform"],
        fix=NO_DEVICE_FIX,
        is_no_gpu=True,
    ),
    signature(LIKELY, "gpus-busy gpu-not-requested no-gpu-found", "Current node has no GPU available"),  # vLLM on Ray
    signature(SUPPORTING, "cpu-only-build", "CUDA platform is not available because vLLM is built with CPU"),
    signature(
        LIKELY,
        "visible-devices-wrong visible-devices-uuid-not-parsed gpu-not-requested",  # CUDA works, but the count is 0
        "but torch.cuda.device_count() is 0",
    ),
    # TensorFlow prints this at import on machines whose GPU it then uses, and in jobs that never use it.
    signature(
        SUPPORTING, "driver-not-injected driver-not-on-library-path", "Could not find cuda drivers on your machine"
    ),
    signature(
        CERTAIN,
        "visible-devices-wrong",
        "CUDA_VISIBLE_DEVICES is set to {empty string|an empty string|-1 - this hides}",
        "HIP_VISIBLE_DEVICES contains more devices than ROCR_VISIBLE_DEVICES",
    ),
    signature(
        LIKELY,
        "visible-devices-wrong too-few-gpus ranks-exceed-gpus gpu-bound-per-task",
        "device >= 0 && device < num_gpus",
        "AssertionError: Invalid device id",
        fix="Set CUDA_VISIBLE_DEVICES before the process imports torch, and list only GPUs that exist. The program "
        "has to number those GPUs from 0, and use no more than there are.",
    ),
    signature(
        CERTAIN,
        "visible-devices-uuid-not-parsed",
        f"invalid literal for int() with base 10: '{_GPU_ID}",
        f"{{strconv.Atoi: parsing|could not convert string to float:}} '{_GPU_ID}",
        f"{_GPU_ID} * SyntaxError: invalid decimal literal",
        reader=read_device_id,
    ),
    signature(SUPPORTING, "visible-devices-uuid-not-parsed", f"CUDA_VISIBLE_DEVICES={_GPU_ID}"),
    signature(
        LIKELY,
        "too-few-gpus visible-devices-wrong ranks-exceed-gpus",
        "is larger than the number of available GPUs",
        "You requested {gpu|GPUs} ... But your machine only has",
        "number of required GPUs exceeds the total number of available GPUs",
        "Total available GPUs # is less than total desired GPUs",
        "than max local gpu count",
        "must be less than or equal to the number of visible devices",
        "deserialize object on CUDA device # but torch.cuda.device_count() is {1|2|3|4|5|6|7|8}",
        "Invalid CUDA device {index|'device=} ... {visible CUDA devices|requested}",
        "'visible_device_list' listed an invalid {GPU|Device} id",
        "{only|but} # XLA devices are available",
        fix=TOO_FEW_FIX,
    ),
    signature(CERTAIN, "framework-missing", f"Error: {_NO_MODULE}", reader=read_module),
    # Libraries warn like this about frameworks that they can do without.
    signature(CERTAIN, "framework-missing", _NO_MODULE, not_soon_after=["{warning|Error}"], reader=read_module),
    signature(
        CERTAIN,
        "cpu-only-build",
        "Torch not compiled with {CUDA|XPU} enabled",
        "PyTorch is not linked with support for {cuda|xpu|hip} devices",
        "Cannot initialize CUDA without ATen_cuda library",
        "Distributed package doesn't have NCCL built in",
        "module 'torch._C' has no attribute '_cuda_",
        "Could not run 'aten::empty{_strided|.memory_format}' with arguments from the 'CUDA' backend",
        fix="Uninstall this torch, and install a GPU build from PyTorch's index: `gpuflow plan GPU --torch latest` "
        "shows one. With conda, set CONDA_OVERRIDE_CUDA when you solve on a machine without a GPU. On a machine "
        "that has no such GPU, tell the program to use the CPU.",
    ),
    signature(
        CERTAIN,
        "cpu-only-build",
        "XGBoost version not compiled with GPU support",
        "XGBoost is not compiled with CUDA support",
        "Tree Learner was not enabled in this build",  # LightGBM
        "This CTranslate2 package was not compiled with CUDA support",
        "not compiled with GPU offload support",  # llama.cpp
        "Cannot use GPU because you have installed CPU version",  # Paddle
        "module 'faiss' has no attribute '{StandardGpuResources|GpuMultipleClonerOptions|index_gpu_to_cpu}",
        fix="Install this library's GPU build, such as `faiss-gpu` or `paddlepaddle-gpu`, or compile it with CUDA "
        "turned on, as with `CMAKE_ARGS=-DGGML_CUDA=on` for llama.cpp and `-DUSE_CUDA=1` for LightGBM.",
    ),
    # Environment reports print these for a CPU build, which may be intended.
    signature(
        SUPPORTING,
        "cpu-only-build",
        "CUDA used to build PyTorch: None",
        "['AzureExecutionProvider', 'CPUExecutionProvider']",
    ),
    # JAX and onnxruntime also print these after their GPU plug-in has failed to load.
    signature(
        LIKELY,
        "cpu-only-build cuda-library-missing library-shadowed",
        "a CUDA-enabled jaxlib is not installed",
        "Backend 'cuda' is not in the list of known backends",
        "RuntimeError: Unable to initialize backend 'rocm': Backend 'rocm' is not in the list",
        fix="Install `jax[cuda12]` or `jax[cuda13]`, in the same version as jax. If it is already installed, its "
        "plug-in did not load: unset LD_LIBRARY_PATH, which may hide the wheels' CUDA libraries.",
        is_fallback=True,
    ),
    signature(
        LIKELY,
        "cpu-only-build cuda-library-missing library-shadowed",
        "'CUDAExecutionProvider' is not in available provider names",
        "CUDAExecutionProvider {not|is not} available",
        "Asked to use CUDAExecutionProvider ... but the available execution providers are",
        fix="Uninstall both `onnxruntime` and `onnxruntime-gpu`, and install `onnxruntime-gpu` alone. They have the "
        "same files, and the one installed last wins.",
        is_fallback=True,
    ),
    signature(
        LIKELY,
        "cpu-only-build cuda-library-missing library-shadowed",
        "bitsandbytes was compiled without GPU support",
        "not available in CPU-only version of bitsandbytes",
        fix="bitsandbytes chooses its library by torch's CUDA. Install a CUDA build of torch and a current "
        "bitsandbytes, and check that the job has a GPU.",
        is_fallback=True,
    ),
    signature(
        LIKELY,
        "cuda-library-missing driver-not-on-library-path library-shadowed",
        "Cannot dlopen some GPU libraries",
        fix="Install `tensorflow[and-cuda]`, or the CUDA and cuDNN versions that this TensorFlow was built for, and "
        "put their directories on LD_LIBRARY_PATH. `TF_CPP_VMODULE=dso_loader=3` names the library that is "
        "missing.",
        cleared_by=TENSORFLOW_HAS_A_GPU,
        is_fallback=True,
    ),
    signature(
        LIKELY,
        "cuda-library-missing cuda-library-too-old library-shadowed",
        "Failed to create CUDAExecutionProvider",
        "Error loading onnxruntime_providers_cuda",
        "Failed to load library ... libonnxruntime_providers_cuda.so with error",
        fix="Install the CUDA and cuDNN major versions that this onnxruntime-gpu was built for, and put them on "
        "LD_LIBRARY_PATH. From 1.21 on, install `onnxruntime-gpu[cuda,cudnn]` and call "
        "`onnxruntime.preload_dlls()`. Or choose its release for the CUDA version that you have.",
        is_fallback=True,
    ),
    signature(
        LIKELY,
        "cuda-library-missing library-shadowed cuda-library-too-old",
        "Unable to load {CUDA|cuDNN|cuFFT|cuPTI|cuBLAS|cuSPARSE|cuSOLVER}. Is it installed?",
        "failed: The {cuDNN|cuFFT|CUPTI|cuBLAS|cuSPARSE|cuSOLVER} library was not found",
        "Jax plugin configuration error: Exception when calling jax_plugins.xla_cuda",
        fix="JAX's plug-in cannot load a CUDA library. Unset LD_LIBRARY_PATH, because a toolkit on it may hide the "
        "wheels' libraries. If that does not help, reinstall `jax[cuda12]`, which installs the versions that it "
        "needs, including cuDNN.",
    ),
    signature(
        LIKELY,
        "library-shadowed cuda-library-missing",
        "CUDNN_STATUS_SUBLIBRARY_{VERSION_MISMATCH|LOADING_FAILED}",
    ),
    signature(
        LIKELY,
        "cuda-library-missing extension-mismatch driver-not-on-library-path",
        "CUDA Setup failed despite GPU being available",  # bitsandbytes
        "CUDA SETUP ERROR: Missing dependency",
        "{Failed to import CuPy|CuPy failed to load}",
        fix="Install the package's build for the CUDA version that you have, or upgrade it, and put that version's "
        "CUDA libraries on LD_LIBRARY_PATH.",
        is_fallback=True,
    ),
    signature(
        CERTAIN,
        ARCH_MISMATCH,
        "with CUDA capability sm_# is not compatible with the current PyTorch installation",
        "which is of {cuda capability|compute capability (CC)}",
        reader=read_capabilities,
    ),
    signature(
        SYMPTOM,
        ARCH_MISMATCH,
        "The current PyTorch install supports CUDA capabilities",
        fix=ARCH_MISMATCH_FIX,
    ),
    signature(
        CERTAIN,
        "gpu-too-old-for-build",
        "PyTorch no longer supports this GPU because it is too old",
        "The minimum required Cuda capability is",
        "(Compute Capability #) or newer architecture is required",
    ),
    signature(
        LIKELY,
        ARCH_MISMATCH,
        "Target GPU SM # is not supported by this TensorRT release",
        "GPU compute capability # is not supported",  # Numba
        reader=read_unsupported_capability,
        fix=ARCH_MISMATCH_FIX,
    ),
    # A GPU's name shows whether it is too new or too old for a build.
    signature(
        SUPPORTING,
        "gpu-too-new-for-build",
        "TensorFlow was not built with CUDA kernel binaries compatible with",
        "NVIDIA GeForce RTX 50",
        "Blackwell {Workstation|Server Edition|Max-Q Workstation}",
    ),
    signature(
        SUPPORTING,
        "gpu-too-old-for-build",
        "NVIDIA GeForce GTX {7|9|10|TITAN}",
        "Tesla {P100|V100|V100S}-{PCIE|SXM2}-{16|32}GB",
    ),
)
