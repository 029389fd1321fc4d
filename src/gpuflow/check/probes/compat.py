"""NVIDIA's forward-compatibility driver, which lets an image use a newer CUDA than the node's driver supports."""

from __future__ import annotations

import os
import sys

from .files import library_path, names_in


def probe() -> tuple[str, ...]:
    """The paths of the compatibility libcuda files. Each name ends with the driver version."""
    toolkits = [f"/usr/local/{name}" for name in ("cuda", *names_in("/usr/local")) if name.startswith("cuda")]
    # NGC's images keep it in lib.real, and link that directory as lib after testing that it works.
    directories = [f"{toolkit}/compat{part}" for toolkit in dict.fromkeys(toolkits) for part in ("", "/lib.real")]
    directories += [os.path.join(sys.prefix, "cuda-compat"), *(entry for entry in library_path() if "compat" in entry)]
    return tuple(
        os.path.join(directory, name)
        for directory in dict.fromkeys(directories)
        for name in names_in(directory)
        if name.startswith("libcuda.so.") and name != "libcuda.so.1"
    )
