"""Metaflow exports each decorator by its name, so `from metaflow import *` would replace a flow's `import gpuflow`."""

import sys
from types import ModuleType


class _Empty(ModuleType):
    def __bool__(self) -> bool:
        """Metaflow skips a falsy module, so it does not add this one to the version that tags every run."""
        return False


vars(sys.modules["metaflow"]).pop("gpuflow", None)
sys.modules[__name__].__class__ = _Empty
