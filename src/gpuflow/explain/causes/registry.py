"""All causes, grouped by where they are detected."""

from ...check import rules
from ...usage import rules as usage
from . import cluster, logs, manifest

GROUPS = {
    "Inside the task": rules.CAUSES,
    "After a Python task's body": usage.CAUSES,
    "In a file": manifest.CAUSES,
    "In the cluster": cluster.CAUSES,
    "Only in logs": logs.CAUSES,
}
BY_CODE = {cause.code: cause for group in GROUPS.values() for cause in group}
