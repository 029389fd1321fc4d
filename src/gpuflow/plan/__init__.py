"""Turns a spec, a site and a workload into a plan. All decisions are made here; adapters only translate them."""

from .planner import make_plan
from .record import Plan
from .workload import GpuRequest, Workload

__all__ = ["GpuRequest", "Plan", "Workload", "make_plan"]
