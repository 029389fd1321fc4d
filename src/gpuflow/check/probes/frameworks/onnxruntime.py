"""onnxruntime. Its CUDA provider is a separate library, and a session runs on the CPU if that fails to load."""

from __future__ import annotations

import re
from typing import Sequence

from ...facts import Framework
from ...packages import ONNXRUNTIME
from .. import fatbin
from ..installed import Package, quoted
from ..loader import Loader

_GPU_WHEEL = "onnxruntime_gpu"


def read(package: Package, mapped: Sequence[str]) -> list[Framework]:
    wheels = [name for name in package.distributions if re.fullmatch(r"onnxruntime(_gpu|_rocm|_migraphx)?", name)]
    parts = {name.replace("_", "-"): package.version(name) for name in wheels}
    found = Framework(ONNXRUNTIME, "", package.directory, package.installer(ONNXRUNTIME), parts=parts)
    if _is_overwritten(package):
        return [found._replace(version=parts[ONNXRUNTIME], backend="cpu")]
    found = found._replace(version=package.version(_GPU_WHEEL) or package.version(r"onnxruntime(_\w+)?"))
    providers = package.files("capi", r"libonnxruntime_providers_cuda\.so")
    if not providers:
        is_for_amd = package.files("capi", r"libonnxruntime_providers_(rocm|migraphx)\.so")
        return [found._replace(backend="rocm" if is_for_amd else "cpu" if wheels == [ONNXRUNTIME] else None)]
    libraries = Loader(mapped, falls_back_on_wheels=False).load(providers)
    runtime = re.search(r"libcudart\.so\.(\d+)", " ".join(library.name for library in libraries))
    cuda = quoted(package.text("capi", "build_and_package_info.py"), "cuda_version") or (runtime and runtime[1])
    architectures = fatbin.architectures(providers[0])
    return [found._replace(backend="cuda", cuda=cuda, architectures=architectures, libraries=tuple(libraries))]


def _is_overwritten(package: Package) -> bool:
    """Whether the CPU wheel has overwritten the GPU wheel. They install the same files, so the last one wins."""
    return {ONNXRUNTIME, _GPU_WHEEL} <= set(package.distributions) and any(
        package.differs_from_record(_GPU_WHEEL, path) and not package.differs_from_record(ONNXRUNTIME, path)
        for path in package.files("capi", r"onnxruntime_pybind11_state.*\.so")
    )
