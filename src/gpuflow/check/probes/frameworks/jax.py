"""JAX. Its GPU support is a plug-in, which falls back to the CPU unless it can query each CUDA library's version."""

from __future__ import annotations

import os
import re
from importlib.util import find_spec
from typing import Sequence

from ...compatibility import numbers
from ...facts import Framework, Library
from ...libraries import sonames
from .. import installed
from ..files import read_text
from ..installed import Package
from ..library_versions import flag_old_cudnn
from ..loader import Loader

_PLUGINS = r"jax_\w+_(pjrt|plugin)|intel_extension_for_openxla"
_VERSION_CHECKED = ("cudart", "cufft", "cupti", "cublas", "cusparse")


def read(package: Package, mapped: Sequence[str]) -> list[Framework]:
    found = Framework("jax", package.version("jax"), package.directory, package.installer("jaxlib"))
    jaxlib = installed.find("jaxlib")
    if jaxlib is None:
        return [found]
    plugins = [name for name in jaxlib.distributions if re.fullmatch(_PLUGINS, name)]
    found = found._replace(parts={name.replace("_", "-"): jaxlib.version(name) for name in ("jaxlib", *plugins)})
    # Old releases have no plug-in. They name the backend in jaxlib's local version or conda build string.
    labels = " ".join((*plugins, jaxlib.version("jaxlib"), jaxlib.conda.get("jaxlib", ("", ""))[1]))
    majors = sorted(set(re.findall(r"cuda(\d\d)", labels)))
    if majors:
        # With plug-ins for two CUDA major versions, either may be used, so the libraries are not checked.
        libraries = _libraries(majors[0], mapped) if len(majors) == 1 and found.installer == "pip" else []
        return [found._replace(backend="cuda", cuda=majors[0], libraries=tuple(libraries))]
    if "rocm" in labels or "intel" in labels:
        return [found._replace(backend="rocm" if "rocm" in labels else "xpu")]
    from_source = jaxlib.files("", "cuda|rocm") and numbers(found.version) < (0, 4, 20)
    return [found._replace(backend=None if from_source or find_spec("jax_plugins") else "cpu")]


def _libraries(major: str, mapped: Sequence[str]) -> list[Library]:
    name = f"jax_cuda{major}_plugin"
    plugin = installed.find(name)
    callers = plugin.files("", r"_versions\.so") if plugin else []
    if not plugin or not callers or os.environ.get("JAX_SKIP_CUDA_CONSTRAINTS_CHECK"):
        return []
    init_source = read_text(os.path.join(plugin.directory, "..", "jax_plugins", f"xla_cuda{major}", "__init__.py"))
    cudnn, loader = plugin.cudnn_extra(name)[1], Loader(mapped, falls_back_on_wheels=False)
    names = sonames(_VERSION_CHECKED, major, cudnn)
    libraries = loader.open_from(callers[0], names, preloads="_load_nvidia_libraries" in init_source)
    return flag_old_cudnn(libraries, plugin, major, cudnn)
