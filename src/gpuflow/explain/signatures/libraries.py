"""Messages about a GPU library that does not load or link. The libraries come from the check's table."""

from ...check.cause import NODE
from ...check.libraries import ADD_ON, DRIVER, LIBRARIES, ROCM, TOOLKIT, TORCH
from ..library_failures import DAMAGED, LACKS_SYMBOL, failure_of
from ..library_readers import read_missing_library
from ..signature import CERTAIN, LIKELY, POSSIBLE, SUPPORTING, signature
from .advice import NO_DRIVER_FIX


def _libraries_of_kind(*kinds: str) -> set[str]:
    return {name for name, library in LIBRARIES.items() if library.kind in kinds}


def _libraries_for_capability(*capabilities: str) -> set[str]:
    return {name for name in _libraries_of_kind(DRIVER) if LIBRARIES[name].package in capabilities}


_TENSORRT = {"nvinfer", "nvonnxparser"}
# TensorFlow warns of these in runs that never need them.
_OPTIONAL_IN_TENSORFLOW = {"cudart", "cupti", *_TENSORRT}
_TENSORFLOW_WARNING = ["{dynamic library|dlerror:|dlopen library}"]
_PROBED = {"cufile"}  # DeepSpeed tries to link it at each start
_IMAGE_DECODERS = "load image Python extension"  # torchvision continues without them
TENSORFLOW_HAS_A_GPU = ["Created {TensorFlow|} device /{job:localhost/replica:0/task:0/|}device:GPU"]
# Open MPI says this on a launcher, which needs no GPU.
_ON_A_LAUNCHER = ["The library attempted to open the following supporting CUDA libraries"]
_MOUNTS = ["{cannot stat|mount request|error mounting}"]  # these indicate a stale CDI specification
_MISSING = "cuda-library-missing extension-mismatch companion-mismatch"
_OLDER_LIBRARY_FIX = (
    "The loaded CUDA library is older than the one that the framework was built for. Unset LD_LIBRARY_PATH, or remove "
    "the CUDA toolkit's directory from it, so that the wheels' copies load. If it still fails, reinstall the "
    "framework with its dependencies, so that the `nvidia-*` wheels have the versions that it asks for."
)

# Reversed, so that a name is tried before its prefixes.
_LINKED = sorted({*_libraries_of_kind(TOOLKIT, ADD_ON), "cudadevrt"} - _PROBED, reverse=True)

SIGNATURES = (
    signature(
        LIKELY,
        "driver-not-injected driver-not-on-library-path driver-capabilities-missing no-gpu-found gpu-not-requested",
        "CUDA driver library cannot be found",
        "{failed call to cuInit: UNKNOWN ERROR|Unknown CUDA error} {303|(-1)}",
        "unable to find libcuda.so DSO loaded into this program",
        libraries=failure_of(_libraries_for_capability("compute")),
        not_soon_after=_MOUNTS,
        cleared_by=_ON_A_LAUNCHER,
        fix=NO_DRIVER_FIX,
        is_no_gpu=True,
    ),
    signature(
        LIKELY,
        "driver-not-injected driver-not-on-library-path gpu-not-requested no-gpu-found",
        libraries=failure_of(_libraries_for_capability("utility")),
        not_soon_after=["load library failed", *_MOUNTS],
        fix=NO_DRIVER_FIX,
        is_no_gpu=True,
    ),
    signature(
        CERTAIN,
        "driver-not-injected driver-error",
        "initialization error: load library failed: libnvidia-ml",
        blame=NODE,
        fix="The container toolkit finds no driver on the node itself. Install the NVIDIA driver there. On Linux, use "
        "Docker Engine, because Docker Desktop and the snap cannot reach the driver.",
    ),
    signature(
        CERTAIN,
        "driver-capabilities-missing",
        libraries=failure_of(_libraries_for_capability("video", "graphics")),
        not_soon_after=_MOUNTS,
        reader=read_missing_library,
    ),
    # An image that was saved from a GPU container keeps empty files in place of the driver's libraries.
    signature(
        LIKELY,
        "driver-not-injected stub-libcuda cuda-library-missing",
        libraries=failure_of(_libraries_of_kind(DRIVER), DAMAGED),
        fix="The image has empty copies of the driver's libraries, which happens when it is built or committed with a "
        "GPU attached. Delete those from the image. {fix}",
    ),
    signature(
        CERTAIN,
        _MISSING,
        "Unable to load any of libcudnn",
        "cudaGetErrorString symbol not found",  # from XLA's stub for a runtime that did not load
        "{cudart|cublas|cublasLt|cudnn}64_#.dll is not found or cannot be loaded",
        "{Could not load dynamic library|Could not locate} '{cublas64|cudnn}",
        libraries=failure_of(_libraries_of_kind(TOOLKIT, ADD_ON, ROCM) - _OPTIONAL_IN_TENSORFLOW),
        not_soon_after=[_IMAGE_DECODERS, "dynamic library '{libcudart|libnvinfer}"],
        cleared_by=TENSORFLOW_HAS_A_GPU,
        reader=read_missing_library,
    ),
    signature(
        CERTAIN,
        _MISSING,
        libraries=failure_of(_OPTIONAL_IN_TENSORFLOW - _TENSORRT),
        not_soon_after=[*_TENSORFLOW_WARNING, _IMAGE_DECODERS],
        not_followed_by=["in any environmental path"],  # bitsandbytes then looks elsewhere
        reader=read_missing_library,
    ),
    # onnxruntime falls back to its CUDA provider.
    signature(
        POSSIBLE,
        "cuda-library-missing",
        libraries=failure_of(_TENSORRT),
        not_soon_after=_TENSORFLOW_WARNING,
        reader=read_missing_library,
    ),
    # TensorFlow loads the runtime at import, with or without a GPU. It names other libraries only once it needs one.
    signature(SUPPORTING, "cuda-library-missing", "Could not load dynamic library '{libcudart.so|cudart64}"),
    signature(
        POSSIBLE,
        "cuda-library-missing",
        "Could not load dynamic library 'libcudart.so ... LD_LIBRARY_PATH: /usr/local/cuda",
        cleared_by=["Ignore above cudart dlerror", *TENSORFLOW_HAS_A_GPU],
    ),
    signature(
        LIKELY,
        "cpu-only-build extension-mismatch companion-mismatch",
        libraries=failure_of(_libraries_of_kind(TORCH)),
        not_soon_after=[_IMAGE_DECODERS],
        fix="A package needs a CUDA build of torch, but a different build is installed, most often the CPU one. "
        "Install torch's CUDA build, in the version that the package asks for, and keep later installs from replacing "
        "it.",
    ),
    signature(
        CERTAIN,
        "cuda-library-missing",
        libraries=failure_of(_libraries_of_kind(TOOLKIT, ADD_ON, ROCM, TORCH), DAMAGED),
        fix="The library's file is truncated or is for another CPU, for example after a full disk or an interrupted "
        "install. Reinstall its package with `--force-reinstall --no-cache-dir`.",
    ),
    # torch's and JAX's wheels bring their own copies, so the usual cause is another copy that loads first.
    signature(
        CERTAIN,
        "library-shadowed cuda-library-too-old",
        *(
            f"undefined symbol: {library.symbols}"
            for name, library in LIBRARIES.items()
            if library.symbols and name not in ("cudart", "nccl")
        ),
        "undefined symbol: {_ZN5cudnn|_ZTIN5cudnn|cudaGetDriverEntryPoint|cudaGraph|cudaLaunchKernelEx|cudaLibrary}",
        "version {libcublas|libcudnn|libcudart|libnvJitLink|libcupti} * not defined in file",
        "cuDNN version incompatibility: PyTorch was compiled against",
        "but JAX was built against version",
        "Outdated {CUDA|cuDNN|cuFFT|cuPTI|cuBLAS|cuSPARSE|cuSOLVER} installation found",
        fix=_OLDER_LIBRARY_FIX,
    ),
    signature(
        LIKELY,
        "cuda-library-too-old library-shadowed",
        libraries=failure_of(_libraries_of_kind(TOOLKIT, ADD_ON, ROCM), LACKS_SYMBOL),
        fix=_OLDER_LIBRARY_FIX,
    ),
    # The only copy may be too old, or an old one may come first. NCCL wheels for two CUDA majors overwrite each other.
    signature(
        CERTAIN,
        "cuda-library-too-old library-shadowed",
        "undefined symbol: nccl",
        not_followed_by=["{Net|CollNet|Tuner|Gin|Env}Plugin", "Profiler"],  # NCCL probes its plug-ins for these
        fix="The loaded NCCL is older than the one that the framework was built for. Reinstall the `nvidia-nccl` "
        "wheel that the framework asks for, and keep the wheels of only one CUDA major version. Remove any other "
        "libnccl from LD_LIBRARY_PATH and LD_PRELOAD.",
    ),
    signature(
        CERTAIN,
        "cuda-library-too-old library-shadowed",
        "Loaded runtime CuDNN library: * but source was compiled with",
        captures=r"library:(?P<loaded>[\d.]{1,12}).{0,60}?compiledwith:?(?P<wanted>\d[\d.]{0,10}\d)",
        fix="Install cuDNN {wanted} or a later release of that major version. If you already have, remove the "
        "directory of cuDNN {loaded} from LD_LIBRARY_PATH, or delete that copy.",
    ),
    signature(
        LIKELY,
        "cuda-library-missing cuda-library-too-old library-shadowed",
        "Cannot load symbol {cudnn|cublas}",
        fix="Put the `lib` directories of the wheels `nvidia-cudnn` and `nvidia-cublas` on LD_LIBRARY_PATH, in the "
        "major versions that the program was built for.",
    ),
    signature(
        LIKELY,
        "cuda-toolkit-missing cuda-library-missing",
        *(f"ld: cannot find -l{name}" for name in _LINKED),
        captures=f"-l(?P<name>{'|'.join(_LINKED)})",
        fix="The linker needs the development files of lib{name}. {fix} If they are installed, add their directory to "
        "LIBRARY_PATH.",
    ),
    # Triton, and other programs that link against the driver.
    signature(
        LIKELY,
        "driver-not-on-library-path driver-not-injected driver-capabilities-missing",
        "libcuda.so cannot found",  # sic
        "/usr/bin/ld: cannot find -lcuda",
        not_followed_by=["rt", "devrt"],
        fix="The linker needs a file named libcuda.so. Run `ldconfig` on the driver's directory, or add the toolkit's "
        "`lib64/stubs` to LIBRARY_PATH (not to LD_LIBRARY_PATH). For Triton, set TRITON_LIBCUDA_PATH.",
    ),
    # torch prints this for any cuDNN call that finds no kernel.
    signature(
        POSSIBLE,
        "library-shadowed cuda-library-too-old gpu-out-of-memory",
        "was unable to find an engine to execute",
        fix="{fix} If that changes nothing, the GPU's memory may be full.",
    ),
    # TensorRT only warns.
    signature(SUPPORTING, "cuda-library-too-old", "TensorRT was linked against {cuDNN|cuBLAS} * but loaded"),
)
