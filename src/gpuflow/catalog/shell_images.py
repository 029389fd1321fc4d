"""Images that are known to have `/bin/sh`. Most are built on Ubuntu or Debian, and have `/bin/bash` too."""

from __future__ import annotations

import re

# These repositories match in any registry or mirror.
_REPOSITORIES = (
    r"nvidia/(cuda|pytorch|tensorflow|jax|nemo|tritonserver|tensorrt|tensorrt-llm/release|vllm|cuopt|cuopt/cuopt)",
    r"pytorch/(pytorch|pytorch-nightly|torchserve)",
    r"tensorflow/tensorflow",
    r"vllm/vllm-openai",
    r"lmsysorg/sglang",
    r"rayproject/ray(-ml|-llm)?",
    r"rapidsai/(base|notebooks)",
    r"huggingface/text-(generation|embeddings)-inference",
    r"ollama/ollama",
    r"rocm/(pytorch|tensorflow|jax|vllm|dev-ubuntu-[\d.]+)",
)
# Other registries publish images without a shell under these names, so only Docker's official images match.
_OFFICIAL = ("python", "ubuntu", "debian", "alpine", "busybox")
_WITH_SHELL = re.compile(
    rf"((.*/)?({'|'.join(_REPOSITORIES)})|(docker\.io/)?(library/)?({'|'.join(_OFFICIAL)}))([:@][^/]*)?"
)
_WITHOUT_SHELL = re.compile(r"distroless(?!.*:debug)|(^|/)pause(-\w+)?([:@]|$)")  # a debug tag has BusyBox


def lacks_shell(image: str) -> bool:
    return bool(_WITHOUT_SHELL.search(image))


def has_shell(image: str) -> bool:
    return bool(_WITH_SHELL.fullmatch(image)) and not lacks_shell(image)


def has_bash(image: str) -> bool:
    return has_shell(image) and not re.search("alpine|busybox", image)
