"""Installs gpuflow's finder, then runs the `sitecustomize` that this file shadows. This must parse on any Python."""

import os
import sys

here = os.path.dirname(os.path.abspath(__file__))
try:
    if sys.version_info[:2] > (3, 6) and "_gpuflow_finder" not in sys.modules:
        __import__("_gpuflow_finder").install()
except Exception:  # noqa: BLE001  # an error here must not stop the job
    pass

# A trailing slash on this directory means that PYTHONPATH was unset. If the job has since extended it, as in
# `$PYTHONPATH:/x`, then without gpuflow this entry would have been empty, which means the working directory.
entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
replacement = [os.getcwd()] if len(entries) > 1 and here + os.sep in entries else []
for index in reversed(range(len(sys.path))):
    if os.path.abspath(sys.path[index]) == here:
        sys.path[index : index + 1] = replacement

# If there is no other sitecustomize, `site` ignores the ImportError, as it would have without this file.
this_module = sys.modules.pop("sitecustomize")  # without a reference, Python 2 would clear this module's globals
__import__("sitecustomize")
