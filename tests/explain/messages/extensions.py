"""Messages about compiled packages, and of kernels that need a newer GPU."""

FIRST = [
    ("extension-mismatch", "ImportError: /env/flash_attn_2_cuda.so: undefined symbol: _ZN3c104cuda9SetDeviceEi"),
    ("extension-mismatch", "/env/vllm/_C.abi3.so: undefined symbol: _ZNK3c106SymInt6sym_neERKS0_"),
    (
        "extension-mismatch",
        "    import vllm._C  # noqa\n"
        "ImportError: libcudart.so.12: cannot open shared object file: No such file or directory",
    ),
    (
        "extension-mismatch",
        "RuntimeError: PyTorch version mismatch! DeepSpeed ops were compiled and installed with a different version",
    ),
    (
        "extension-mismatch",
        "RuntimeError: Detected that PyTorch and torch_sparse were compiled with different CUDA versions.",
    ),
    ("extension-mismatch", "RuntimeError: flashinfer-cubin version (0.5.1) does not match flashinfer version (0.6.0)."),
    ("extension-mismatch", "RuntimeError: nms_impl: implementation for device cuda:0 not found."),
    ("extension-mismatch", "[sgl_kernel] CRITICAL: Could not load any common_ops library!"),
    (
        "extension-mismatch",
        "RuntimeError: Configured CUDA binary not found at /env/bitsandbytes/libbitsandbytes_cuda131.so",
    ),
    ("extension-mismatch", "RuntimeError: Could not load libtorchcodec. Likely causes:"),
    ("extension-mismatch", "AttributeError: '_OpNamespace' '_C' object has no attribute 'rms_norm'"),
    ("extension-mismatch", "ModuleNotFoundError: No module named 'vllm._C'"),
    ("extension-mismatch", "RuntimeError: Not compiled with GPU support"),
    (
        "companion-mismatch",
        "JAX plugin jax_cuda12_plugin version 0.5.3 is installed, but it is not compatible with the installed "
        "jaxlib version",
    ),
    ("extension-mismatch", "WARNING[XFORMERS]: xFormers can't load C++/CUDA extensions. xFormers was built for:"),
    (
        "extension-mismatch",
        "No compiled cutlass_scaled_sparse_mm for a compute capability less than CUDA device capability: 120",
    ),
    ("companion-mismatch", "RuntimeError: operator torchvision::nms does not exist"),
    (
        "companion-mismatch",
        "OSError: /env/torchaudio/lib/libtorchaudio.so: undefined symbol: _ZN2at4_ops9fft_irfft4callE",
    ),
    ("companion-mismatch", "ImportError: /env/torchvision/_C.so: undefined symbol: _ZN3c106detail14torchCheckFailEPKc"),
    ("companion-mismatch", "OSError: Could not load this library: /env/torchaudio/lib/_torchaudio.abi3.so"),
    ("unexpected-build", "ImportError: /env/torch/lib/libtorch_python.so: undefined symbol: _ZN4c10d4Work4waitEv"),
    ("cpu-only-build", "ImportError: libc10_cuda.so: cannot open shared object file: No such file or directory"),
    ("gpu-lacks-feature", "RuntimeError: FlashAttention only supports Ampere GPUs or newer."),
    (
        "gpu-lacks-feature",
        "RuntimeError: ('Quantization scheme is not supported for ', 'the current GPU. Min capability: 89. ')",
    ),
    (
        "gpu-lacks-feature",
        "ValueError(\"type fp8e4nv not supported in this architecture. The supported fp8 dtypes are ('fp8e5')\")",
    ),
    ("gpu-lacks-feature", "AssertionError: Device compute capability 8.9 or higher required for FP8 execution."),
    (
        "gpu-lacks-feature",
        "Found X which is too old to be supported by the triton GPU compiler, which is used as the backend.",
    ),
    (
        "gpu-lacks-feature",
        "ValueError: FP8 quantized models is only supported on GPUs with compute capability >= 8.9 (e.g 4090/H100)",
    ),
    (
        "gpu-lacks-feature",
        "Cannot use FA version 2 is not supported due to FA2 is only supported on devices with compute capability >= 8",
    ),
    ("gpu-lacks-feature", "RuntimeError: Assertion error (csrc/apis/gemm.hpp:88): Unsupported architecture"),
    ("gpu-lacks-feature", "RuntimeError: NVFP4 requires Blackwell (sm100+) block-scaled tensor cores; found sm89."),
    ("gpu-lacks-feature", "ValueError: Your setup doesn't support bf16/gpu."),
    ("gpu-lacks-feature", "RuntimeError: FlashInfer requires GPUs with sm75 or higher"),
    ("gpu-lacks-feature", "requires device with capability >= (8, 0) but your GPU has capability (7, 5) (too old)"),
    ("gpu-lacks-feature", "`cutlassF` is not supported because:\n    bf16 is only supported on A100+ GPUs"),
    (
        "gpu-too-new-for-build",
        "requires device with capability <= (9, 0) but your GPU has capability (12, 0) (too new)",
    ),
    ("wrong-gpu", "The engine plan file is generated on an incompatible device, expecting compute 7.5 got compute 8.6"),
]

HARMLESS = [
    "UserWarning: Failed to load image Python extension: /env/torchvision/image.so: undefined symbol: _ZN3c104warnEv",
    "UserWarning: Failed to load image Python extension: libc10_cuda.so: cannot open shared object file: No "
    "such file or directory",
    "WARNING Failed to import from vllm._C with ModuleNotFoundError(\"No module named 'vllm._C'\")",
    "ModuleNotFoundError: No module named 'vllm.core'",
    "AttributeError: '_OpNamespace' 'custom' object has no attribute 'add'",
    "ImportError: /env/fast.so: undefined symbol: _ZN4absl4CordC1Ev",
    "torchaudio 2.1.0 requires torch==2.1.0, but you have torch 2.3.0 which is incompatible.",
    "ERROR FA2 is only supported on devices with compute capability >= 8\nINFO Using TRITON_ATTN attention backend",
    "MXFP4 quantization is only supported on GPUs with compute capability >= 7.5. We will default to "
    "dequantizing the model to bf16.",
    "No prebuilt binary for CUDA 13.3, loading CUDA 13.2 instead.",
]
