"""TensorFlow. It opens CUDA's libraries by name, and lists no GPU if one of them is missing."""

from __future__ import annotations

import re
from typing import Sequence

from ...compatibility import numbers
from ...facts import Framework
from ...libraries import sonames
from .. import fatbin
from ..installed import Package
from ..library_versions import flag_old_cudnn
from ..loader import Loader

_DISTRIBUTIONS = r"(tensorflow|tf_nightly)(_gpu|_cpu|_rocm|_cpu_aws)?"
_OPENED = ("cudart", "cublas", "cublasLt", "cufft", "cusolver", "cusparse")
_FIRST_WITH_CUBLAS_LT = (2, 4)


def read(package: Package, mapped: Sequence[str]) -> list[Framework]:
    name, version = package.distribution(_DISTRIBUTIONS) or ("", "")
    found = Framework("tensorflow", version, package.directory, package.installer("tensorflow-base"))
    info = package.text("python", "platform", "build_info.py")
    flags = dict(re.findall(r"is_(cuda|rocm)_build\W{1,6}(True|False)", info))
    if flags.get("rocm") == "True":
        return [found._replace(backend="rocm")]
    if package.distribution("intel_extension_for_tensorflow"):  # a plug-in that works with any build
        return [found]
    if flags.get("cuda") != "True":
        return [found._replace(backend="cpu" if "cuda" in flags else None)]
    # Newer releases have no versions in that file, so the major versions come from their `and-cuda` extra.
    versions = dict(re.findall(r"(cuda|cudnn)_version\W{1,6}([\d.]+)", info))
    cuda, cudnn = (versions["cuda"], versions.get("cudnn", "")) if "cuda" in versions else package.cudnn_extra(name)
    cuda = ".".join(cuda.split(".")[:2])
    found = found._replace(backend="cuda", cuda=cuda or None, architectures=_architectures(package, info))
    callers = package.files("", r"libtensorflow_framework\.so\.\d+")
    if not callers or found.installer != "pip":  # conda's builds link CUDA differently
        return [found]
    opened = [library for library in _OPENED if library != "cublasLt" or numbers(version) >= _FIRST_WITH_CUBLAS_LT]
    libraries = Loader(mapped, falls_back_on_wheels=False).open_from(callers[0], sonames(opened, cuda, cudnn))
    return [found._replace(libraries=tuple(flag_old_cudnn(libraries, package, cuda, cudnn)))]


def _architectures(package: Package, info: str) -> tuple[str, ...]:
    targets = re.findall(r"(?:sm|compute)_\d+[af]?", info)
    if not targets:
        return next(map(fatbin.architectures, package.files("", r"libtensorflow_cc\.so\.\d+")), ())
    # In TensorFlow's build, compute_80 means machine code for 8.0 as well as PTX.
    return tuple(dict.fromkeys((*(target.replace("compute", "sm") for target in targets), *targets)))
