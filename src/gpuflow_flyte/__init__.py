"""gpuflow for flytekit. `gpuflow_flyte.v2` is for the Flyte 2 SDK.

    @gpu_task("A100:2", retries=2)
    def train(epochs: int) -> float: ...

The public names are imported on first use, so that `v2` works without flytekit.
"""

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING, Any

from gpuflow import adapter as _adapter

if TYPE_CHECKING:
    from .checking import GpuNodeError, GpuTaskError
    from .container_task import GpuContainerTask
    from .images import image_spec
    from .pods import pod_template, preview_pod
    from .python_task import gpu_task, gpu_variant

__all__ = [
    "GpuContainerTask",
    "GpuNodeError",
    "GpuTaskError",
    "gpu_task",
    "gpu_variant",
    "image_spec",
    "pod_template",
    "preview_pod",
]

_MODULES = {
    "GpuContainerTask": "container_task",
    "GpuNodeError": "checking",
    "GpuTaskError": "checking",
    "gpu_task": "python_task",
    "gpu_variant": "python_task",
    "image_spec": "images",
    "pod_template": "pods",
    "preview_pod": "pods",
}


def _require_flytekit() -> None:
    if _find_spec("flytekit") is None:
        raise ModuleNotFoundError(
            f"gpuflow_flyte: {_adapter.missing_extra('flyte', 'flytekit')}. For the Flyte 2 SDK, use "
            "`gpuflow_flyte.v2`, with the `flyte2` extra.",
            name="flytekit",
        )


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _require_flytekit()
    _import_module(".internals", __name__).ship_in_archives()
    return getattr(_import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if _find_spec("flyte") is None:
    _require_flytekit()
