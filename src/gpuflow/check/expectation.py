"""What the plan expects the task to find. It is passed as JSON in `GPUFLOW_EXPECT`."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from .records import SCHEMA, from_plain, require_schema, to_plain

VARIABLE = "GPUFLOW_EXPECT"
CHECKED_VARIABLE = "GPUFLOW_CHECKED"  # set inside a checked job, to the GPU count that was checked
FRAMEWORKS = ("torch", "tensorflow", "jax", "cupy", "rapids", "onnxruntime")
STOPPING_MODES = ("strict", "pedantic")
MODES = ("strict", "warn", "off", "pedantic")


class Model(NamedTuple):
    """The fields of a catalog entry that the check needs to recognise the GPU."""

    name: str
    family: str
    capability: int | None = None  # 8.6 is 86
    gfx: str | None = None
    memory_gb: float | None = None


class Expectation(NamedTuple):
    """The default is "at least one working NVIDIA GPU"."""

    count: int | None = None  # type: ignore[assignment]  # None means at least one
    vendor: str = "nvidia"
    models: tuple[Model, ...] = ()  # any of these is acceptable
    min_memory_gb: float | None = None
    min_capability: int | None = None
    partial: bool = False  # MIG slices or shared GPUs, which the driver counts and sizes differently
    framework: str | None = None  # the task's framework
    torch: str | None = None  # the planned version, with its local part if that is known
    cuda: str | None = None  # as the spec gave it
    companions: tuple[str, ...] = ()  # torchvision and torchaudio, if the spec lists them
    shm_bytes: int | None = None
    mode: str = "strict"
    # What the site declares. If a build does not run on a node that differs from this, the node is blamed.
    site_cuda_major: int | None = None
    site_capabilities: tuple[int, ...] = ()
    driver_library_dir: str | None = None
    platform: str | None = None  # a platform that cannot be detected from inside a container, such as "gke"
    packages: tuple[str, ...] = ()  # the modules from packages.py that the spec or its dependency files list
    names_framework: bool = True  # False if the framework was only inferred from the task's packages

    @property
    def needed(self) -> int:
        return 1 if self.count is None else self.count

    def to_dict(self) -> dict[str, Any]:
        non_default = {name: value for name, value in self._asdict().items() if value != self._field_defaults[name]}
        return {"schema": SCHEMA, "count": self.count, "vendor": self.vendor, **to_plain(non_default)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), separators=(",", ":"))

    @classmethod
    def from_dict(cls, data: Any) -> Expectation:
        require_schema(data, "expectation")
        if not isinstance(data.get("count") or 0, int) or data.get("mode", "off") not in MODES:
            raise ValueError(f"invalid `count` or `mode` in: {data!r:.200}")
        return from_plain(cls, data, {"models": Model})
