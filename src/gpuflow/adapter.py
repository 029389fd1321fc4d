"""The interface for adapters, in addition to the names in `gpuflow` and `gpuflow.check`.

An adapter describes its task in a `Workload` and translates the resulting plan. The planner makes all decisions.
"""

from typing import TYPE_CHECKING, Any

from .check.text import error_message
from .checked_task import checked_task
from .delivery.archive import CodeArchive, require_task_python
from .delivery.vendoring import files_for_flow, require_current_copy
from .dependencies.requirements import parse_line
from .errors import conflict, count_conflict, did_you_mean, missing_extra
from .formats.quantity import parse_quantity
from .plan import GpuRequest, Workload
from .plan.accelerators import Accelerator
from .plan.environment import Environment
from .plan.environment.portable import Installer
from .plan.placement import Placement
from .schedulers.kubernetes.pod import apply_placement
from .site.inputs import call_site, in_flyte_task
from .spec import SpecLike
from .task import TaskPlan, plan_task

if TYPE_CHECKING:
    from .delivery.prestep import wrap_command

__all__ = [
    "Accelerator",
    "CodeArchive",
    "Environment",
    "GpuRequest",
    "Installer",
    "Placement",
    "SpecLike",
    "TaskPlan",
    "Workload",
    "apply_placement",
    "call_site",
    "checked_task",
    "conflict",
    "count_conflict",
    "did_you_mean",
    "error_message",
    "files_for_flow",
    "in_flyte_task",
    "missing_extra",
    "parse_line",
    "parse_quantity",
    "plan_task",
    "require_current_copy",
    "require_task_python",
    "wrap_command",
]


def __getattr__(name: str) -> Any:
    if name != "wrap_command":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .delivery.prestep import wrap_command  # slow to import, and a Python task never needs it

    return wrap_command
