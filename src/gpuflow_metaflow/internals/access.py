"""Looks up private Metaflow names, and raises a clear error if this version does not have them."""

from __future__ import annotations

import functools
from importlib import import_module
from typing import Any

import metaflow

from gpuflow import PlanError


def private(owner: Any, path: str) -> Any:
    try:
        found = import_module(f"metaflow.{owner}") if isinstance(owner, str) else owner
        return functools.reduce(getattr, path.split("."), found)
    except (ImportError, AttributeError) as error:
        raise incompatibility(str(error)) from None


def incompatibility(what: str) -> PlanError:
    return PlanError(
        f"gpuflow is not compatible with Metaflow {metaflow.__version__} ({what}), so it will not submit a pod that "
        "might not get its GPU. Upgrade gpuflow, or use Metaflow 2.19.34 or a later 2.19."
    )
