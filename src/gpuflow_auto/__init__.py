"""`GPUFLOW_AUTO=warn`: flytekit imports this as a plug-in, in every process, and catches none of its errors.

This package is separate from `gpuflow`, because an older `gpuflow` in a task's code archive would shadow it.
"""

import os
import sys

VARIABLE = "GPUFLOW_AUTO"

try:
    _setting = os.environ.get(VARIABLE, "").strip().lower()
    # With GPUFLOW_EXPECT, gpuflow planned this pod, so it already has a check.
    if _setting == "warn" and "GPUFLOW_EXPECT" not in os.environ:
        from . import flytekit_tasks

        flytekit_tasks.install()
    elif _setting not in ("", "off", "warn"):
        raise ValueError(f"{VARIABLE} is {_setting!r}. Set it to `warn` or `off`.")
except Exception as error:  # noqa: BLE001
    print(f"gpuflow: no tasks will be observed: {error}", file=sys.stderr)
