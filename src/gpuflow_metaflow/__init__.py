"""gpuflow for Metaflow.

@gpu("A100:2")
@step
def train(self): ...
"""

from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING

from gpuflow.adapter import missing_extra as _missing_extra

if _find_spec("metaflow") is None:
    raise ModuleNotFoundError(f"gpuflow_metaflow: {_missing_extra('metaflow', 'Metaflow')}", name="metaflow")

from .checking import GpuCheckFailedError, report_of

if TYPE_CHECKING:
    from ._signature import gpu
else:
    from .decorator import gpu

__all__ = ["GpuCheckFailedError", "gpu", "report_of"]

METAFLOW_PACKAGE_POLICY = "include"  # ship this package even with a flow that imports it but has no `@gpu`
