"""`@gpu`.

A mutator alone cannot do the job. It runs before `--with kubernetes` is attached when the flow has
`@pypi_base`, and never learns the `--environment`. So it adds a step decorator, whose `step_init` sees both.
Argo attaches `@kubernetes` later still, and then runs `mutate` again.
"""

from __future__ import annotations

import dataclasses
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from metaflow import StepMutator, UserStepDecorator
from metaflow.decorators import StepDecorator
from metaflow.exception import MetaflowException
from metaflow.packaging_sys import ContentType

from gpuflow import GpuflowError, Site, SpecError, adapter

from . import checking, compute, internals, packages, variables


class _UsageError(MetaflowException):
    headline = "@gpu"


@contextmanager
def _without_traceback(step_name: str) -> Iterator[None]:
    try:
        yield
    except GpuflowError as error:
        raise _UsageError(f"Step `{step_name}`: {error}") from None


class gpu(StepMutator):  # noqa: N801  # a decorator, named like Metaflow's own
    """Give a step the spec's GPUs and packages wherever it runs, and check them before its body.

    `spec` is a `GpuSpec`, a request, a count, or a mapping from a `Config`. Without one, the step gets the GPUs that
    `@resources`, `@kubernetes` or `@batch` ask for, or else one. `on="kubernetes"` or `on="batch"` makes the step
    always remote.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # Metaflow asks the first argument whether it is a step, and a Config expression claims to have any attribute.
        if args and not (inspect.isfunction(args[0]) or isinstance(args[0], (StepMutator, UserStepDecorator))):
            spec, *rest = args
            if rest:
                raise TypeError("@gpu takes one positional argument, the spec. Pass `site=` and `on=` by keyword.")
            kwargs, args = {"spec": spec, **kwargs}, ()
        super().__init__(*args, **kwargs)
        self._origin = adapter.call_site()

    def init(
        self,
        *,
        spec: adapter.SpecLike | None = None,
        site: Site | str | None = None,
        on: str | None = None,
        **unknown: Any,
    ) -> None:
        if unknown:
            name = next(iter(unknown))
            raise _UsageError(
                f"`@gpu` has no keyword `{name}`. {adapter.did_you_mean(name, ('spec', 'site', 'on'))} Pass spec "
                "fields to `GpuSpec`."
            )
        self._spec, self._site, self._on = spec, site, on

    def pre_mutate(self, mutable_step: Any) -> None:
        with _without_traceback(internals.name_of(mutable_step)):
            if self._on not in (None, *compute.NAMES):
                raise SpecError(
                    f"`on={self._on!r}` is not supported. {adapter.did_you_mean(str(self._on), compute.NAMES)}"
                )
            if any(isinstance(other, _GpuStepDecorator) for other in internals.decorators_of(mutable_step)):
                raise SpecError("`@gpu` is applied twice. Remove one.")
        if self._on:
            mutable_step.add_decorator(self._on)
        self._decorator = internals.add_step_decorator(mutable_step, _GpuStepDecorator)
        self._decorator.definition = self

    def mutate(self, mutable_step: Any) -> None:
        if not hasattr(self, "_decorator"):  # Metaflow attaches `--with` decorators after `pre_mutate`
            raise _UsageError(
                "`@gpu` cannot be added with `--with`. Write it above the step. To choose the GPU on the command line, "
                'read it from a Config: `@gpu(config.gpu)`, and `--config-value config \'{"gpu": "T4"}\'`.'
            )
        if self._decorator.environment_type is not None:
            self._decorator.apply(internals.decorators_of(mutable_step))

    def add_to_package(self) -> Iterator[tuple[str, str, Any]]:
        return ((path, name, ContentType.CODE_CONTENT) for path, name in adapter.files_for_flow(Path(__file__).parent))


class _GpuStepDecorator(StepDecorator):
    name = "gpuflow"
    definition: gpu
    task: adapter.TaskPlan
    environment_type: str | None = None
    _error: _UsageError | None = None

    def step_init(
        self, flow: Any, graph: Any, step_name: str, decorators: list[Any], environment: Any, datastore: Any, *_: Any
    ) -> None:
        internals.leave_out_of_package(gpu.__module__, "gpuflow", "gpuflow_metaflow")
        internals.leave_out_of_merges(internals.ARTIFACT)  # this runs in every task of the flow, including joins
        if self.environment_type is None:  # plan only once, as the decorators later include the plan's settings
            with _without_traceback(step_name):
                self.task = self._plan(flow, step_name, decorators)
        self.step_name, self.environment_type, self._datastore = step_name, environment.TYPE, datastore
        self._packages = packages.Packages(flow, self.task, environment.TYPE)
        self.apply(decorators)
        if self._packages.are_isolated:
            with _without_traceback(step_name):
                packages.require_importable(flow)

    def _plan(self, flow: Any, step_name: str, decorators: list[Any]) -> adapter.TaskPlan:
        spec, site, origin = self.definition._spec, self.definition._site, self.definition._origin
        request = compute.user_request(decorators) if spec is None else None
        workload = dataclasses.replace(packages.workload_of(flow, decorators), request=request)
        return adapter.plan_task(
            f"step `{step_name}`", spec, site, workload, origin=origin, defined_in=origin.file or "."
        )

    def apply(self, decorators: list[Any]) -> None:
        """Edit the step's other decorators. This runs again whenever a decorator may have been added."""
        task, self._remote = self.task, compute.find(decorators)
        self._has_catch = any(decorator.name == "catch" for decorator in decorators)
        task.held_warnings = []
        if task.error:
            task.warn("local-run", f"{task.error} Continuing, because this run is local.")
            self._error = _UsageError(f"Step `{self.step_name}`: {task.error}") if self._remote else None
            # Fail now, because Metaflow would solve every step's environment before it calls `package_init`.
            if self._error and self._packages.are_isolated:
                raise self._error
            return
        task.issue_plan_warnings()
        with self._editing(decorators, *compute.NAMES, "resources"):
            compute.apply(decorators, task, self.step_name)
        with_packages = [decorator for decorator in decorators if decorator.attributes.get("packages")]
        with self._editing(with_packages, "conda", "pypi"):
            self._packages.apply(decorators, is_remote=self._remote is not None)
        with self._editing(decorators, "environment"):
            variables.apply(decorators, task, self._remote)

    @contextmanager
    def _editing(self, decorators: list[Any], *names: str) -> Iterator[None]:
        """Raise an error from editing the named decorators now, unless one of them came from `--with`.

        Metaflow passes the running step's edited `--with` decorators to its child processes, which put them on every
        step. A conflict with such a decorator is real only on submission, so `package_init` raises it.
        """
        try:
            yield
        except GpuflowError as error:
            self._error = _UsageError(f"Step `{self.step_name}`: {error}")
            if all(decorator.statically_defined for decorator in decorators if decorator.name in names):
                raise self._error from None

    def package_init(self, *_: Any) -> None:
        # Of all the processes that import the flow, only the one that submits or deploys it gets here.
        if self._error:
            raise self._error
        with _without_traceback(self.step_name):
            adapter.require_current_copy()
        location = f"{os.path.basename(self.task.origin.path)}:{self.task.origin.line}"
        for warning in self.task.held_warnings or ():
            print(f"gpuflow: warning: {self.task.name}: {location}: {warning}", file=sys.stderr)

    def task_decorate(
        self,
        step_func: Callable[..., Any],
        flow: Any,
        graph: Any,
        retry_count: int,
        max_user_code_retries: int,
        *_: Any,
    ) -> Callable[..., Any]:
        # An attempt after the last retry runs @catch's fallback instead of the step's body.
        if not self.task.plan.has_check or retry_count > max_user_code_retries:
            return step_func
        return checking.checked(
            step_func,
            flow,
            self.task.plan,
            self._datastore,
            is_remote=self._remote is not None,
            has_catch=self._has_catch,
        )
