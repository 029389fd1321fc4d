"""The torch and CUDA versions that GPU packages' PyPI wheels need. `tools/add_gpu_package.py` adds a version.

A row's torch version is the one that the wheel declares, except that torchcodec's is from its README, and triton's is
the torch release that requires it. Most wheels do not declare their CUDA major, so the row uses that of the matching
torch build on PyPI. torchcodec's CUDA major was read from its libraries, and onnxruntime's before 1.21 is from its
install page.
"""

from .records import PackageRow as Row

# These packages are useless without torch, so listing one adds torch to a spec that has none.
BUILT_ON_TORCH = ("vllm", "sglang", "xformers", "torchcodec")
# Common packages that require some version of torch, from their metadata on PyPI (December 2026).
REQUIRE_TORCH = (
    *("accelerate", "peft", "trl", "optimum", "sentence-transformers", "unsloth", "liger-kernel", "bitsandbytes"),
    *("lightning", "pytorch-lightning", "pytorch-ignite", "fastai", "torchmetrics", "deepspeed", "torchdata"),
    *("timm", "kornia", "ultralytics", "open-clip-torch", "easyocr", "lpips", "monai", "segmentation-models-pytorch"),
    *("speechbrain", "pyannote-audio", "whisperx", "openai-whisper", "demucs", "flair", "stanza", "torchtext"),
    *("stable-baselines3", "torchrl", "tensordict", "botorch", "gpytorch", "pyro-ppl", "e3nn"),
    *("flash-attn", "mamba-ssm", "causal-conv1d"),
)
# Packages with a separate build on each PyTorch index.
ON_PYTORCH_INDEXES = ("xformers",)
MIN_CAPABILITY = {"vllm": 70}

# Pairings that are not in the table of torch releases: (the companion's versions, the torch versions they declare).
OTHER_COMPANIONS = {
    "torchvision": (("==0.15.0", "==2.0.0"), (">=0.29.1", ">=2.14.0")),
    "torchaudio": (("==2.0.0", "==2.0.0"), (">=2.11.0", ">=2.11.0")),
}

# Packages that PyPI has only as source -> the minimum compute capability in the project's README, or 0 for none.
SOURCE_ONLY = {
    "flash-attn": 80,
    **dict.fromkeys(("mamba-ssm", "causal-conv1d"), 0),
    **dict.fromkeys(("torch-scatter", "torch-sparse", "torch-cluster", "torch-spline-conv"), 0),
}
COMPILED_AT_RUN_TIME = ("deepspeed",)
# Conda packages that generate PTX at run time. A driver for an older CUDA minor than their toolkit's rejects that PTX.
GENERATE_PTX = ("openmm",)

# Packages that ship no CUDA libraries and use torch's: CUDA major -> first package version -> the cuDNN major it needs,
# if any. CTranslate2's entries were read from its wheels, and onnxruntime's are from its install page.
BORROWED_LIBRARIES: dict[str, dict[int, dict[str, int | None]]] = {
    "ctranslate2": {11: {"3": 8}, 12: {"4": 8, "4.5": 9, "4.6.3": None}},
    "onnxruntime-gpu": {11: {"1.11": 8}, 12: {"1.17": 8, "1.18.1": 9}},
}
FIRST_TORCH_WITH_CUDNN_9 = "2.4"
# A release whose RUNPATH covers only the CUDA runtime's wheel -> the release that fixes this.
TENSORFLOW_WITHOUT_RUNPATH = {"2.16.1": "2.16.2"}

# fmt: off
PACKAGES: dict[str, tuple[Row, ...]] = {
    "onnxruntime-gpu": (
        Row("", 11, "1.11.0 1.11.1 1.12.0 1.12.1 1.13.1 1.14.0 1.14.1 1.15.0 1.15.1 1.16.0 1.16.3 1.17.0 1.17.1 "
                    "1.18.0 1.18.1"),
        Row("", 12, "1.19.0 1.19.2 1.20.0 1.20.2 1.21.0 1.21.1 1.22.0 1.23.0 1.23.2 1.24.1 1.24.4 1.25.0 1.25.1 "
                    "1.26.0"),
        Row("", 13, "1.27.0 1.28.0 1.29.0 1.30.0 1.31.0 1.31.1 1.32.0"),
    ),
    "sglang": (
        Row("==2.8.0", 12, "0.5.3 0.5.3.post1 0.5.3.post2 0.5.3.post3 0.5.4 0.5.4.post1 0.5.4.post2 0.5.4.post3 "
                           "0.5.5 0.5.5.post1 0.5.5.post2 0.5.5.post3"),
        Row("==2.9.1", 12, "0.5.6 0.5.6.post1 0.5.6.post2 0.5.7 0.5.8 0.5.8.post1 0.5.9 0.5.10 0.5.10.post1"),
        Row("==2.11.0", 13, "0.5.11 0.5.12 0.5.12.post1 0.5.13 0.5.13.post1 0.5.14 0.5.15 0.5.15.post1 0.5.16 "
                            "0.5.17"),
        Row("==2.13.0", 13, "0.5.18 0.5.19 0.5.20 0.5.21"),
        Row("==2.14.1", 13, "0.5.22 0.5.23"),
        Row("==2.15.0", 13, "1.0.1"),
    ),
    "torchcodec": (
        Row("==2.4.*", None, "0.0.3"),
        Row("==2.5.*", None, "0.1.0 0.1.1"),
        Row("==2.6.*", None, "0.2.0 0.2.1"),
        Row("==2.7.*", None, "0.3.0 0.4.0 0.5"),
        Row("==2.8.*", None, "0.6.0 0.7.0"),
        Row("==2.9.*", None, "0.8.0 0.8.1 0.9.0 0.9.1"),
        Row("==2.10.*", None, "0.10.0"),
        Row("==2.11.*", 13, "0.11.0"),
        Row("==2.11.*", None, "0.11.1"),
        Row(">=2.11", None, "0.12.0 0.13.0"),
        Row(">=2.11", 13, "0.14.0 0.15.0 0.16.0 0.17.0 1.0.0"),
    ),
    "triton": (
        Row("==2.0.*", None, "2.0.0"),
        Row("==2.1.*", None, "2.1.0"),
        Row("==2.2.*", None, "2.2.0"),
        Row("==2.3.0", None, "2.3.0"),
        Row("==2.3.1", None, "2.3.1"),
        Row("==2.4.*", None, "3.0.0"),
        Row("==2.5.*", None, "3.1.0"),
        Row("==2.6.0", None, "3.2.0"),
        Row("==2.7.0", None, "3.3.0"),
        Row("==2.7.1", None, "3.3.1"),
        Row("==2.8.0", None, "3.4.0"),
        Row("==2.9.0", None, "3.5.0"),
        Row("==2.9.1", None, "3.5.1"),
        Row(">=2.10,<2.12", None, "3.6.0"),
        Row("==2.12.0", None, "3.7.0"),
        Row(">=2.12.1,<2.14", None, "3.7.1"),
        Row("==2.14.*", None, "3.8.0"),
        Row(">=2.15", None, "3.9.0"),
    ),
    "vllm": (
        Row("==2.1.2", 12, "0.2.6 0.2.7 0.3.0 0.3.1 0.3.2 0.3.3 0.4.0 0.4.0.post1"),
        Row("==2.2.1", 12, "0.4.1"),
        Row("==2.3.0", 12, "0.4.2 0.4.3 0.5.0 0.5.0.post1 0.5.1"),
        Row("==2.3.1", 12, "0.5.2 0.5.3 0.5.3.post1"),
        Row("==2.4.0", 12, "0.5.4 0.5.5 0.6.0 0.6.1 0.6.1.post1 0.6.1.post2 0.6.2 0.6.3 0.6.3.post1"),
        Row("==2.5.1", 12, "0.6.4 0.6.4.post1 0.6.5 0.6.6 0.6.6.post1 0.7.0 0.7.1 0.7.2 0.7.3"),
        Row("==2.6.0", 12, "0.8.0 0.8.1 0.8.2 0.8.3 0.8.4 0.8.5 0.8.5.post1"),
        Row("==2.7.0", 12, "0.9.0 0.9.0.1 0.9.1 0.9.2"),
        Row("==2.7.1", 12, "0.10.0 0.10.1 0.10.1.1"),
        Row("==2.8.0", 12, "0.10.2 0.11.0"),
        Row("==2.9.0", 12, "0.11.1 0.11.2 0.12.0 0.13.0"),
        Row("==2.9.1", 12, "0.14.0 0.14.1 0.15.0 0.15.1 0.16.0"),
        Row("==2.10.0", 12, "0.17.0 0.17.1 0.18.0 0.18.1 0.19.0 0.19.1"),
        Row("==2.11.0", 13, "0.20.0 0.20.1 0.20.2 0.21.0 0.22.0 0.22.1 0.23.0 0.24.0 0.25.0 0.25.1 0.26.0"),
        Row("==2.13.0", 13, "0.27.0 0.27.1 0.28.0 0.29.0 0.30.0 0.31.0 0.32.0"),
        Row("==2.14.0", 13, "0.33.0 0.34.0 0.35.0"),
    ),
    "xformers": (
        Row("==1.13.1", 11, "0.0.16"),
        Row("==2.0.0", 11, "0.0.17 0.0.18 0.0.19"),
        Row("==2.0.1", 11, "0.0.20 0.0.21 0.0.22"),
        Row("==2.1.0", 12, "0.0.22.post7"),
        Row("==2.1.1", 12, "0.0.23"),
        Row("==2.1.2", 12, "0.0.23.post1"),
        Row("==2.2.0", 12, "0.0.24"),
        Row("==2.2.1", 12, "0.0.25"),
        Row("==2.2.2", 12, "0.0.25.post1"),
        Row("==2.3.0", 12, "0.0.26.post1"),
        Row("==2.3.1", 12, "0.0.27"),
        Row("==2.4.0", 12, "0.0.27.post1 0.0.27.post2"),
        Row("==2.4.1", 12, "0.0.28 0.0.28.post1"),
        Row("==2.5.0", 12, "0.0.28.post2"),
        Row("==2.5.1", 12, "0.0.28.post3 0.0.29 0.0.29.post1"),
        Row("==2.6.0", 12, "0.0.29.post2 0.0.29.post3"),
        Row("==2.7.0", 12, "0.0.30"),
        Row("==2.7.1", 12, "0.0.31 0.0.31.post1"),
        Row("==2.8.0", 12, "0.0.32.post1 0.0.32.post2"),
        Row("==2.9.0", 12, "0.0.33 0.0.33.post1"),
        Row("==2.9.1", 12, "0.0.33.post2"),
        Row("==2.10.0", 12, "0.0.34"),
        Row(">=2.10", None, "0.0.35 0.0.36"),
    ),
}
# fmt: on
