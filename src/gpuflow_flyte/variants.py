"""Loads a variant in its container, where only the original task has a name in the user's module."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

import cloudpickle
from flytekit.configuration import SerializationSettings
from flytekit.core.base_task import TaskResolverMixin
from flytekit.core.python_auto_container import default_task_resolver
from flytekit.core.tracker import TrackedInstance

# The keywords that change how a task runs inside its container. The others take effect through the pod.
_IN_CONTAINER = ("task_config", "enable_deck", "disable_deck", "deck_fields")
_ARGUMENT = "gpuflow-variant"


class VariantResolver(TrackedInstance, TaskResolverMixin):
    """Passes a variant's keywords in the command, because a dynamic workflow may create the variant at run time."""

    def name(self) -> str:
        return "VariantResolver"

    def loader_args(self, settings: SerializationSettings, t: Any) -> list[str]:
        encoded_keywords = base64.b64encode(cloudpickle.dumps(t.gpu_own_keywords)).decode()
        return [*default_task_resolver.loader_args(settings, t), _ARGUMENT, encoded_keywords]

    def load_task(self, loader_args: list[str]) -> Any:
        *original_args, _, encoded_keywords = loader_args
        return default_task_resolver.load_task(original_args).gpu_definition.in_container(
            cloudpickle.loads(base64.b64decode(encoded_keywords))
        )

    def get_all_tasks(self) -> list[Any]:
        raise NotImplementedError


variant_resolver = VariantResolver()


def in_container_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: keywords[name] for name in _IN_CONTAINER if name in keywords}
