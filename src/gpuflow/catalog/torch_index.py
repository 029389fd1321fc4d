"""The projects on PyTorch's indexes. The names are from `s3_management` in pytorch/test-infra (August 2026)."""

import re

PYTORCH_INDEX = "https://download.pytorch.org/whl"
_INDEX_URL = re.compile(r".*/whl/((?:nightly/|test/)?(?:cu\d+|rocm[\d.]+|xpu|cpu))/?")

# PyTorch builds these for each index. Everything else there is a copy, often an old one, of a package on PyPI.
PROJECTS = (
    *("torch", "torchvision", "torchaudio", "torchtext", "torchdata", "torchcodec", "torchao", "torchrec"),
    *("torch-tensorrt", "fbgemm-gpu", "fbgemm-gpu-genai", "executorch", "xformers"),
    *("pytorch-triton", "pytorch-triton-rocm", "pytorch-triton-xpu", "triton-rocm", "triton-xpu"),
)

# The Triton package, not on PyPI, that a build requires: (its name before torch 2.10, its name from 2.10 on).
TRITON_RENAMED = (2, 10)
TRITON = {
    "rocm": ("pytorch-triton-rocm", "triton-rocm"),
    "xpu": ("pytorch-triton-xpu", "triton-xpu"),
    "nightly": ("pytorch-triton", "triton"),  # for CUDA
}

_GFX = "908 90a 942 950 1010 1011 1012 1030 1031 1032 1033 1034 1035 1036 1100 1101 1102 1103 1150 1151 1152 1153"
# From this version on, ROCm's libraries are separate packages, which are not on PyPI either.
ROCM_SDK_SINCE = (7, 14)
ROCM_SDK = (
    *("rocm", "rocm-sdk-core", "rocm-sdk-libraries"),
    *(f"rocm-sdk-device-gfx{target}" for target in (*_GFX.split(), "1200", "1201", "1250")),
)

# Common packages that require a companion of torch, from their metadata on PyPI.
REQUIRED_BY = {
    "torchvision": (
        *("vllm", "sglang", "timm", "ultralytics", "open-clip-torch", "fastai", "easyocr", "lpips", "unsloth"),
        *("whisperx", "segmentation-models-pytorch"),
    ),
    "torchaudio": ("vllm", "sglang", "speechbrain", "pyannote-audio", "whisperx"),
}


def torch_index_name(url: str) -> str | None:
    """The index name, such as `cu124` or `nightly/cu128`, if the URL is a PyTorch index or a mirror of one."""
    match = _INDEX_URL.fullmatch(url)
    return match[1] if match else None
