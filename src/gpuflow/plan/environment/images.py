"""What an image's tag says about its contents. gpuflow only reads tags; it never generates one."""

from __future__ import annotations

import re
from typing import NamedTuple

# The CUDA version of tensorflow/tensorflow:<release>-gpu, from TensorFlow's table of tested builds.
_TENSORFLOW_CUDA = {
    0: "10.0",
    1: "10.1",
    2: "10.1",
    3: "10.1",
    4: "11.0",
    **dict.fromkeys(range(5, 12), "11.2"),
}
_WITH_TORCH = (
    r"(nvidia|pytorch|rocm)/(l4t-)?pytorch|nvidia/(nemo|vllm|sglang)|vllm/vllm-openai|lmsysorg/sglang"
    r"|pytorch-(training|inference)"
)


class ImageTag(NamedTuple):
    cuda: str | None = None
    torch: str | None = None  # only for PyTorch's official images, which contain its official builds


def read_tag(image: str) -> ImageTag:
    name, _, tag = image.partition("@")[0].rpartition("/")[2].partition(":")
    repository = "/".join([*image.split("/")[-2:-1], name])
    if repository in ("nvidia/cuda", "nvidia/cudagl"):
        match = re.match(r"(1\d\.\d)(?!\d)", tag)
        return ImageTag(match[1] if match else None)
    if repository == "tensorflow/tensorflow" and (match := re.match(r"2\.(\d+)\.\d+-gpu", tag)):
        return ImageTag(_TENSORFLOW_CUDA.get(int(match[1])))
    cuda = re.search(r"(?<![a-z])(?:cuda[-_]?(1\d)(?:\.(\d))?|cu(?:da)?(1\d)(\d))(?!\d)", tag)
    torch = re.match(r"(\d+\.\d+\.\d+)-", tag) if repository == "pytorch/pytorch" else None
    return ImageTag(".".join(filter(None, cuda.groups())) if cuda else None, torch[1] if torch else None)


def includes_torch(image: str) -> bool:
    repository = re.split(r"[:@](?!.*/)", image)[0]
    return bool(re.search(rf"(^|/)({_WITH_TORCH})$", repository))
