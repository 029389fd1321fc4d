"""Each framework's pip requirement for each CUDA major. The planner installs these, and the check suggests them."""

from __future__ import annotations

from typing import NamedTuple


class GpuBuild(NamedTuple):
    name: str  # with its extra
    versions: str = ""  # the versions built for this CUDA major, if the name does not select them
    first: str = "0"  # the first version that has this build

    @property
    def requirement(self) -> str:
        operator = "==" if self.versions[:1].isdigit() else ""
        return f"{self.name}{operator}{self.versions}"


GPU_BUILDS = {
    "jax": {12: GpuBuild("jax[cuda12]", first="0.4.26"), 13: GpuBuild("jax[cuda13]", first="0.7.1")},
    "tensorflow": {
        11: GpuBuild("tensorflow[and-cuda]", "2.14.*", "2.14"),
        12: GpuBuild("tensorflow[and-cuda]", ">=2.15", "2.15"),
    },
    "cupy": {major: GpuBuild(f"cupy-cuda{major}x") for major in (11, 12, 13)},
    "onnxruntime": {
        11: GpuBuild("onnxruntime-gpu", "<1.19"),
        12: GpuBuild("onnxruntime-gpu[cuda,cudnn]", ">=1.21,<1.27", "1.21"),
        13: GpuBuild("onnxruntime-gpu[cuda,cudnn]", ">=1.27", "1.27"),
    },
}
# Before this release, jaxlib did not compare its plug-in's version with its own.
FIRST_JAXLIB_WITH_PLUGIN_CHECK = (0, 5, 3)
