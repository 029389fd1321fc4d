"""Messages about compiled packages that do not match the installed torch, and kernels that need another GPU."""

from ..signature import CERTAIN, LIKELY, POSSIBLE, SUPPORTING, signature

# The mangled names of torch's C++ namespaces, and the prefixes of its stable C interface.
_TORCH_SYMBOL = (
    "{_ZN3c10|_ZNK3c10|_ZN2at|_ZNK2at|_ZN5torch|_ZNK5torch|_ZN4c10d|_ZN6caffe2|_ZTIN3c10|_ZTVN5torch|aoti_torch|torch_}"
)
_TORCH_LIBRARY = "{libtorch_python|libtorch_cuda|libtorch_cpu|libc10_cuda|libshm}.so"
# torchvision continues without its image decoders, and vLLM on other accelerators has no such module.
_OPTIONAL = ["load image Python extension", "Failed to import from vllm"]

SIGNATURES = (
    signature(
        LIKELY,
        "extension-mismatch unexpected-build companion-mismatch",
        f"undefined symbol: {_TORCH_SYMBOL}",
        not_soon_after=["torchvision", "torchaudio", _TORCH_LIBRARY],
        reads_back=150,
        captures=r"(?:site|dist)-packages/(?P<package>\w{1,40})[^:]{0,150}:undefinedsymbol",
        fix="`{package}` was compiled for another torch build. {fix}",
    ),
    # Parts of two torch installations are loaded.
    signature(
        LIKELY,
        "unexpected-build library-shadowed",
        f"{_TORCH_LIBRARY}: undefined symbol: {{_ZN3c10|_ZN4c10d|_ZN2at|_ZN5torch}}",
    ),
    signature(
        CERTAIN,
        "companion-mismatch",
        "PyTorch and {torchvision|TorchAudio} were compiled with different CUDA",
        "operator torchvision::nms does not exist",
        "Couldn't load custom C++ ops",
        "Could not run 'torchvision::* with arguments from the 'CUDA' backend",
        "{libtorchaudio|_torchaudio|_torchaudio.abi3}.so: undefined symbol",
        "torchvision/_C * undefined symbol",
    ),
    signature(
        LIKELY,
        "companion-mismatch unexpected-build",
        "{ImportError|OSError}: ... {torchvision/image.so|torchaudio/lib} * undefined symbol",
        "OSError: Could not load this library: ... torchaudio",
        "partially initialized module 'torchvision' has no attribute 'extension'",
    ),
    signature(SUPPORTING, "companion-mismatch", "Failed to load image Python extension"),
    signature(
        CERTAIN,
        "extension-mismatch",
        "version mismatch! DeepSpeed ops were compiled and installed",
        "xFormers wasn't build with CUDA support",  # sic
        "Transformer Engine package version mismatch",
        "Found empty `transformer-engine` meta package installed",
        "Could not find shared object file for Transformer Engine",
        "does not match {flashinfer|flashinfer-jit-cache} version",
        "MMCV== * is used but incompatible",
        "implementation for device cuda # not found",  # mmcv
    ),
    # PyG's packages and others copy torchvision's check.
    signature(
        CERTAIN,
        "extension-mismatch",
        "Detected that PyTorch and {torch_s|torch_c|Extension|pyg} * were compiled with different CUDA",
    ),
    # The traceback's frame shows which package needs another CUDA version.
    signature(
        CERTAIN,
        "extension-mismatch",
        "import {vllm._C|flash_attn_2_cuda|selective_scan_cuda|causal_conv1d_cuda} * ImportError: libcudart.so",
    ),
    signature(
        LIKELY,
        "extension-mismatch cuda-library-missing",
        "ImportError: libcudart.so",
        "Could not load any common_ops library",  # sgl-kernel
        # bitsandbytes, cextension.py
        "Could not find the bitsandbytes CUDA binary at",
        "Could not load bitsandbytes native library",
        "bitsandbytes library load error",
        "Configured {CUDA|ROCm} binary not found at",
        "Attempted to use bitsandbytes native library functionality but it's not available",
        "libbitsandbytes_cpu.so: undefined symbol",
        fix="The package was built for a different CUDA major version from the installed one. Install its build for "
        "torch's CUDA version, or a torch build for the CUDA version that the package needs.",
    ),
    signature(
        LIKELY,
        "extension-mismatch",
        "Could not load libtorchcodec",
        "OSError: Could not load this library: ... libtorchcodec",
        "'_OpNamespace' '{_C|_C_cache_ops|_moe_C|_rocm_C|_vllm_fa2_C|sgl_kernel|xformers}' object has no attribute",
        "Error: No module named '{vllm._C|vllm._moe_C|flash_attn_2_cuda|flash_attn_3_cuda|mmcv._ext|amp_C"
        "|fused_layer_norm_cuda|fused_weight_gradient_mlp_cuda|selective_scan_cuda|causal_conv1d_cuda}",
        "DLL load failed while importing flash_attn",
        not_followed_by=["{onfig|ore|ompilation|onnections|ollect}"],  # vllm.config and the like
        not_soon_after=_OPTIONAL,
    ),
    # Only torch 1 had these parts.
    signature(
        LIKELY,
        "extension-mismatch companion-mismatch",
        "libtorch_cuda_{cu|cpp}.so: cannot open shared",
        not_soon_after=_OPTIONAL,
    ),
    # An extension that was built where there was no GPU or nvcc: PyG, mmcv, PyTorch3D, Detectron2.
    signature(
        LIKELY, "extension-mismatch cpu-only-build cuda-toolkit-missing", "Error: Not compiled with {GPU|CUDA} support"
    ),
    signature(
        LIKELY,
        "companion-mismatch extension-mismatch cpu-only-build",
        "is not compatible with the installed jaxlib version",
        "is newer than and incompatible with jax version",
        "jaxlib is version * but this version of jax requires",
        "AttributeError: module '{jaxlib|jax_cuda|jax._src.lib} * has no attribute",
        fix="Install the same version of jax, jaxlib and the CUDA plug-in, with `pip install --upgrade 'jax[cuda12]'`. "
        "Uninstall plug-ins of other versions first.",
    ),
    # The package continues without its kernels, and the job fails only if it needs them.
    signature(
        POSSIBLE,
        "extension-mismatch",
        "xFormers can't load C++/CUDA extensions",
        "An issue occurred while importing '{pyg-lib|torch-scatter|torch-sparse|torch-cluster|torch-spline-conv}'",
    ),
    signature(SUPPORTING, "extension-mismatch", "Failed to import from vllm._C"),
    signature(SUPPORTING, "extension-mismatch companion-mismatch", "requires torch * but you have torch"),
    signature(
        CERTAIN,
        "gpu-lacks-feature wrong-gpu gpu-too-old-for-build",
        "only supported on GPUs with compute capability of at least",  # vLLM's bfloat16
        "is not supported for the current GPU. {Minimum|Min|Required} capability",  # vLLM's and SGLang's quantization
        "only supports Ampere GPUs or newer",  # FlashAttention
        "requires .target sm_# or higher",  # ptxas
        "Current CUDA Device does not support bfloat16",
        "tf32 requires Ampere or a newer GPU arch",
        "is only supported on CUDA devices with compute capability",  # torch's FP8 and grouped products
        "type fp8e4 # not supported in this architecture",  # Triton
        "fp8e4nv data type is not supported on CUDA arch",
        "Device compute capability # or higher required for * execution",  # Transformer Engine
        "SGLang only supports sm75 and above",
        "backend is only supported on Blackwell GPUs",
    ),
    signature(
        CERTAIN,
        "gpu-lacks-feature gpu-too-old-for-build",
        "too old to be supported by the triton GPU compiler",
        "Triton only supports devices of CUDA Capability",
    ),
    # transformers prints the same message when it falls back to bfloat16 weights.
    signature(
        LIKELY,
        "gpu-lacks-feature wrong-gpu",
        "{quantized models|quantization} is only supported on GPUs with compute capability",
        cleared_by=["default to dequantizing the model"],
    ),
    # vLLM logs this as an error, and then picks another backend.
    signature(
        POSSIBLE,
        "gpu-lacks-feature",
        "{FA2|FA3} is only supported on devices with compute capability",
        cleared_by=[
            "Using {TRITON_ATTN|FLASHINFER|XFormers backend|FlexAttention|FLEX_ATTENTION|AttentionBackendEnum}"
        ],
    ),
    signature(
        LIKELY,
        "gpu-lacks-feature wrong-gpu gpu-too-new-for-build",
        "Error: * requires {compute capability|a GPU with compute capability|exact compute capability}",
        "Error: * {requires a Blackwell|requires Blackwell|requires a Hopper|requires Hopper (SM90)}",
        "Error: * does not support compute capability",
        "Error: * requires an ... compilation target",  # FlashInfer
        "Error: Unsupported compute capability",
        "Assertion error ... Unsupported architecture",  # DeepGEMM
        "{Instruction|Feature} * not supported on .target 'sm",
    ),
    # These are also printed when there is no GPU at all.
    signature(
        LIKELY,
        "gpu-lacks-feature cpu-only-build no-gpu-found",
        "Your setup doesn't support bf16/gpu",
        "bf16 mixed precision requires {PyTorch|a supported device}",
        "the target device or backend do not support efficient",  # CTranslate2
        cleared_by=["weights have been automatically converted"],
        fix="Compute in another type, such as float32 or int8. {fix} On a GPU that has the feature, check that the "
        "program uses the GPU, because this message is also printed for the CPU.",
    ),
    # FlashInfer also prints this for a new GPU that nvcc does not support.
    signature(
        LIKELY,
        "gpu-lacks-feature toolkit-mismatch gpu-too-new-for-build",
        "FlashInfer requires {GPUs with sm75 or higher|sm75+}",
        "No supported CUDA architectures found for major versions",
    ),
    signature(
        LIKELY,
        "extension-mismatch gpu-lacks-feature gpu-too-new-for-build",
        "No compiled cutlass_ * for ... CUDA device capability",  # vLLM
        "kernel is not available. Make sure you GPUs with compute capability",  # SageAttention, sic
    ),
    # xformers lists why it rejected each of its kernels.
    signature(LIKELY, "gpu-too-new-for-build extension-mismatch", "but your GPU has capability # (too new)"),
    signature(POSSIBLE, "gpu-lacks-feature gpu-too-old-for-build", "but your GPU has capability # (too old)"),
    signature(LIKELY, "gpu-lacks-feature", "bf16 is only supported on A100+ GPUs"),
    signature(CERTAIN, "wrong-gpu", "The engine plan file is generated on an incompatible device"),  # TensorRT
)
