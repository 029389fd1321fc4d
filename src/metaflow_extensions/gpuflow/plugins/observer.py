"""`--with gpuflow`: observe each step that asks for a GPU.

Every flow imports this module, and it is shipped to every pod, whatever its Python version. So it is small, uses
Python 3.6 syntax, and imports gpuflow only for a step with a GPU.
"""

import functools
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

from metaflow import current, flowspec
from metaflow.decorators import StepDecorator

# The copy in the code package has a different name, so that it cannot shadow the image's or the user's gpuflow.
_COPY = "_gpuflow_observer"
_COPIED = (
    *("__init__.py", "moved_classes.py", "exit_report.py", "errors.py", "credentials.py", "frozen.py"),
    *("observed_task.py", "checked_task.py", "catalog", "check", "explain", "usage"),
)
_GPU_DOMAINS = ("nvidia.com/", "amd.com/", "gpu.intel.com/")

# Reports differ between branches, so a join must skip them, even in a run that is resumed without the observer.
if hasattr(flowspec, "INTERNAL_ARTIFACTS_SET"):
    flowspec.INTERNAL_ARTIFACTS_SET.add("_gpuflow_report")


class Observer(StepDecorator):
    name = "gpuflow"  # `@gpu` adds a decorator with the same name, so Metaflow skips this one on such a step
    _siblings: List[Any] = []  # noqa: RUF012  # replaced, never mutated

    def step_init(
        self, flow: Any, graph: Any, step: str, decorators: List[Any], _: Any, datastore: Any, *__: Any
    ) -> None:
        self._siblings, self._datastore = decorators, datastore  # not a copy, since Argo appends to it later

    def _request(self) -> Optional[Dict[str, Any]]:
        """The GPU's resource key and its count. Metaflow has already merged `@resources` into the other decorators."""
        try:
            found = {sibling.name: sibling.attributes for sibling in self._siblings}
            extended = found.get("kubernetes", {}).get("extended_resources") or {}
            request = {key: count for key, count in extended.items() if key.startswith(_GPU_DOMAINS) and int(count)}
            for attributes in filter(None, map(found.get, ("kubernetes", "batch", "resources"))):
                if not request and int(attributes.get("gpu") or 0):
                    request = {"{}.com/gpu".format(attributes.get("gpu_vendor") or "nvidia").lower(): attributes["gpu"]}
        except (AttributeError, TypeError, ValueError):  # Metaflow reports a bad value itself
            return None
        return request or None

    def add_to_package(self) -> Iterator[Tuple[str, str]]:
        if not self._request():
            return
        shipped = find_spec(_COPY)  # a task that submits tasks has only the copy
        installed = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))
        root = os.path.dirname(shipped.origin) if shipped and shipped.origin else os.path.join(installed, "gpuflow")
        for directory, _, names in os.walk(root):
            for path in sorted(os.path.join(directory, name) for name in names if name.endswith(".py")):
                relative = os.path.relpath(path, root)
                if shipped or relative.split(os.sep)[0] in _COPIED:
                    yield path, os.path.join(_COPY, relative)
        reports = os.path.join(installed, "gpuflow_metaflow", "internals", "reports.py")
        if not shipped and os.path.isfile(reports):
            yield reports, os.path.join(_COPY, "reports.py")

    def task_decorate(
        self, step: Callable[..., Any], flow: Any, graph: Any, attempt: int, last_attempt: int, *_: Any
    ) -> Callable[..., Any]:
        request = self._request()
        if not request or attempt > last_attempt:  # an attempt after the last one runs @catch's fallback
            return step

        @functools.wraps(step)
        def observed(*args: Any, **kwargs: Any) -> Any:
            try:
                observation = self._observation(flow, request)
            except Exception as error:  # noqa: BLE001  # observing never fails a step
                print(f"gpuflow: this step is not observed: {error!r}", file=sys.stderr)
                observation = None
            if observation is None:
                return step(*args, **kwargs)
            with observation:
                return step(*args, **kwargs)

        return observed

    def _observation(self, flow: Any, request: Dict[str, Any]) -> Any:
        is_copy = find_spec(_COPY) is not None
        core = import_module((_COPY if is_copy else "gpuflow") + ".observed_task")
        reports = import_module(_COPY + ".reports" if is_copy else "gpuflow_metaflow.internals.reports")
        expectation = core.expectation_for(request)
        # `card get` fetches nothing if a step has two cards.
        has_card = any(sibling.name == "card" for sibling in self._siblings)
        return expectation and core.ObservedTask(
            current.pathspec,
            expectation,
            on_cluster=any(sibling.name in ("kubernetes", "batch") for sibling in self._siblings),
            save=functools.partial(reports.save_report, flow=flow, datastore=self._datastore, as_card=not has_card),
        )
