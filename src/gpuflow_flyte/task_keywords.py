"""The keywords of `flytekit.task`, for type checkers. flytekit's signature accepts any keyword."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, Literal, TypedDict

import flytekit


class TaskKeywords(TypedDict, total=False):
    task_config: Any
    cache: bool | flytekit.Cache
    cache_version: str
    cache_serialize: bool
    cache_ignore_input_vars: tuple[str, ...]
    retries: int
    interruptible: bool | None
    deprecated: str
    timeout: timedelta | int
    container_image: str | flytekit.ImageSpec | None
    environment: dict[str, str] | None
    requests: flytekit.Resources | None
    limits: flytekit.Resources | None
    resources: flytekit.Resources | None
    secret_requests: list[flytekit.Secret] | None
    execution_mode: Any
    node_dependency_hints: Iterable[Any] | None
    task_resolver: Any
    docs: flytekit.Documentation | None
    disable_deck: bool | None
    enable_deck: bool | None
    deck_fields: tuple[Any, ...] | None
    pod_template: flytekit.PodTemplate | None
    pod_template_name: str | None
    accelerator: Any
    pickle_untyped: bool
    shared_memory: Literal[True] | str | None
    labels: dict[str, str] | None
    annotations: dict[str, str] | None
