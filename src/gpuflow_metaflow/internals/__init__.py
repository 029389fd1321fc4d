"""All of gpuflow's uses of Metaflow's private API. They raise an error on an incompatible Metaflow version."""

from .decorators import (
    add_step_decorator,
    decorators_of,
    default_gpu_vendor,
    defaults_of,
    ensure_decorator,
    flow_attributes,
    leave_out_of_merges,
    leave_out_of_package,
    name_of,
    set_attribute,
)
from .pods import ANNOTATION, place_pods_of
from .reports import ARTIFACT, save_report

__all__ = [
    "ANNOTATION",
    "ARTIFACT",
    "add_step_decorator",
    "decorators_of",
    "default_gpu_vendor",
    "defaults_of",
    "ensure_decorator",
    "flow_attributes",
    "leave_out_of_merges",
    "leave_out_of_package",
    "name_of",
    "place_pods_of",
    "save_report",
    "set_attribute",
]
