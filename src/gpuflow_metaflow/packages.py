"""Applies the planned environment to the step's `@pypi` or `@conda`."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpuflow import PlanError
from gpuflow.adapter import Environment, Installer, TaskPlan, Workload, conflict, parse_line, require_task_python

from . import internals

# The values of --environment that build an environment for each step.
_ISOLATED_ENVIRONMENTS = ("conda", "pypi", "fast-bakery")
_PYPI = Installer(
    "Metaflow's @pypi",
    "Let uv install the project: run the flow with `--environment=uv`.",
    for_credentials="pip can read the password from ~/.netrc, or the index URL with its password from pip.conf.",
    verifies_hashes=False,
)
_PIP_OPTIONS = ("--index-url", "--extra-index-url", "--find-links", "--no-index", "--trusted-host", "--pre")
# The Netflix extension passes its own `--index-url` to pip, and solves a flow's environments without @pypi's `extras`.
_NETFLIX_OPTIONS = ("--extra-index-url",)
_OVERRIDE = "CONDA_OVERRIDE_CUDA"
_USER_SET_OVERRIDE = _OVERRIDE in os.environ


def workload_of(flow: Any, decorators: list[Any]) -> Workload:
    """The packages in the step's `@pypi` and `@conda`, layered over the flow's `@pypi_base` and `@conda_base`."""
    lines: dict[str, list[str]] = {}
    options = [os.environ.get(name, "") for name in ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL")]
    for kind in ("pypi", "conda"):
        matching = [decorator for decorator in decorators if decorator.name == kind]
        for decorator in matching:
            decorator.external_init()  # resolves Config expressions
        levels = [internals.flow_attributes(flow, f"{kind}_base"), *(decorator.attributes for decorator in matching)]
        is_disabled = str(levels[-1].get("disabled")).lower() == "true"
        given = [level.get(key) or {} for level in levels for key in ("libraries", "packages") if not is_disabled]
        versions = {name: str(version) for packages in given for name, version in packages.items()}
        lines[kind] = [
            f"{name}=={version}" if version[:1].isdigit() else f"{name}{version}" for name, version in versions.items()
        ]
        options += [
            *(name for name in versions if name.startswith("-")),
            *(str(level.get("extra_indices")) for level in levels),
        ]
    return Workload(pip=lines["pypi"], conda=lines["conda"], pip_options=" ".join(options))


def require_importable(flow: Any) -> None:
    """Require a Python that can import gpuflow in every step, since all steps import the flow's file."""
    bases = [internals.flow_attributes(flow, f"{kind}_base") for kind in ("pypi", "conda")]
    for step in flow:
        overrides = [decorator.attributes for decorator in step.decorators if decorator.name in ("pypi", "conda")]
        if not any(str(level.get("disabled")).lower() == "true" for level in overrides or bases):
            pythons = [level["python"] for level in (*overrides, *bases) if isinstance(level.get("python"), str)]
            require_task_python(next(iter(pythons), None), step.name)


class Packages:
    def __init__(self, flow: Any, task: TaskPlan, environment_type: str) -> None:
        self._flow, self._task, self._planned, self._type = flow, task, task.plan.environment, environment_type
        self._user_packages: dict[str, str] | None = None  # as they were before the first edit
        self.are_isolated = environment_type in _ISOLATED_ENVIRONMENTS

    def apply(self, decorators: list[Any], *, is_remote: bool) -> None:
        """Merge the plan's packages with the user's."""
        planned = self._planned
        if not planned.installs and not (planned.python and self.are_isolated):
            return
        if not self.are_isolated:
            self._task.warn("not-installed", self._not_installed_message())
            return
        if planned.conda and planned.packages:
            raise PlanError(
                "Metaflow cannot mix conda and pip packages in one step. List them all in `conda`, or all in "
                "`packages`."
            )
        if not is_remote:
            planned = planned.on_this_machine()
        has_pypi = any(decorator.name == "pypi" for decorator in decorators)
        kind = "pypi" if planned.packages or (has_pypi and not planned.conda) else "conda"
        self._require_no_mixing(decorators, "conda" if kind == "pypi" else "pypi")
        decorator = internals.ensure_decorator(decorators, kind)
        if str(decorator.attributes.get("disabled")).lower() == "true":
            raise conflict("the step's environment", f"@{kind}(disabled=True)", "a list of packages")
        base = internals.flow_attributes(self._flow, f"{kind}_base")
        self._set_python(decorator, base, planned)
        # The Netflix extension accepts indexes, but not `--find-links` pages.
        if kind == "pypi" and planned.index_url and _is_netflix():
            options = [f"--extra-index-url {planned.index_url}", *planned.pip_options]
            planned = replace(planned, index_url=None, pip_options=options)
        planned = _PYPI.as_lines(planned, self._task.warn)
        planned_packages = (
            _conda_packages(planned) if kind == "conda" else _pypi_packages(decorator, planned, self._task)
        )
        if self._user_packages is None:
            self._user_packages = dict(decorator.attributes["packages"])
        internals.set_attribute(
            decorator,
            "packages",
            _PYPI.merge_versions(
                planned_packages, self._user_packages, base.get("packages", {}), is_conda=kind == "conda"
            ),
        )
        if kind == "conda":
            _set_channels(decorator, planned.conda_channels)

    def _require_no_mixing(self, decorators: list[Any], other: str) -> None:
        levels = [decorator.attributes for decorator in decorators if decorator.name == other and not _is_netflix()]
        if levels:
            levels.append(internals.flow_attributes(self._flow, f"{other}_base"))
        if self._planned.installs and any(level.get("packages") or level.get("libraries") for level in levels):
            field = "conda" if other == "conda" else "packages"
            raise PlanError(
                f"Metaflow cannot mix conda and pip packages, but the step has packages from @{other} or "
                f"@{other}_base. Move the spec's packages to `GpuSpec({field}=[...])`."
            )

    def _not_installed_message(self) -> str:
        lines = [*self._planned.requirements(), *self._planned.conda_specs()]
        wanted = ", ".join(lines[:8]) + (" and more" if len(lines) > 8 else "")
        if self._type == "uv":
            return (
                "With --environment=uv, pyproject.toml decides what is installed. Run `gpuflow plan --format uv` to "
                f"see what to add for {wanted}."
            )
        flag = "conda" if self._planned.conda else "pypi"
        return f"Without --environment={flag}, nothing installs {wanted}. The step uses what its machine or image has."

    def _set_python(self, decorator: Any, base: dict[str, Any], planned: Environment) -> None:
        step_python = decorator.attributes.get("python")
        is_set_on_step = (
            decorator.is_attribute_user_defined("python") and step_python != base.get("python")
            if hasattr(decorator, "is_attribute_user_defined")
            else bool(step_python)
        )
        step_python = step_python if is_set_on_step else None
        python = planned.python_to_install(step_python, inherited=base.get("python"))
        if python and not step_python and (planned.python or not base.get("python")):
            # Metaflow would read a bare 3.11 as 3.11.0.
            internals.set_attribute(decorator, "python", python if python.count(".") == 2 else f"{python}.*")


def _pypi_packages(decorator: Any, planned: Environment, task: TaskPlan) -> dict[str, str]:
    """Metaflow passes each key to pip as an argument, so a key can also be a whole requirement line or an option."""
    packages: dict[str, str] = {}
    for (name, version), line in zip(planned.packages.items(), planned.requirements(), strict=True):
        packages |= {line: ""} if parse_line(line).marker else {name: version}
    if planned.built_after_torch:
        names = ", ".join(planned.built_after_torch)
        task.warn(
            "source-build",
            f"Metaflow's @pypi installs only wheels, but PyPI has no wheel for {names}. List a wheel as `name @ URL`.",
        )
    options = _PYPI.pip_options(planned, _NETFLIX_OPTIONS if _is_netflix() else _PIP_OPTIONS, task.warn)
    lines = [*planned.pip_options, *planned.requirements()]
    _PYPI.require_no_credentials(lines)
    if text := next((text for text in lines if "${" in text), None):  # pip would skip that index, and use the others
        raise PlanError(f"{_PYPI.name} does not expand the variable in `{text}`. Remove it. {_PYPI.for_credentials}")
    for name, value in options:
        if not _is_netflix():
            # Unlike PIP_EXTRA_INDEX_URL, this applies to one step only, and is part of its environment's ID.
            packages[f"{name}={value}" if value else name] = ""
        else:
            _append(decorator, "extra_indices", [value])
    return packages


def _is_netflix() -> bool:
    return "extra_indices" in internals.defaults_of("pypi")


def _append(decorator: Any, attribute: str, values: Sequence[str]) -> None:
    internals.set_attribute(decorator, attribute, [*dict.fromkeys([*(decorator.attributes[attribute] or []), *values])])


def _set_channels(decorator: Any, channels: Sequence[str]) -> None:
    """Stock Metaflow has one list of channels for all steps, so gpuflow can only check that it matches the plan."""
    if tuple(channels) in ((), ("conda-forge",)):  # Metaflow's default
        return
    if _is_netflix():
        _append(decorator, "channels", [channel for channel in channels if channel != "nodefaults"])
        return
    wanted = ",".join(channels)
    is_built = "METAFLOW_CODE_URL" in os.environ  # this is the remote task
    if not is_built and os.environ.get("CONDA_CHANNELS", "").replace(" ", "") != wanted:
        raise PlanError(
            "Metaflow cannot set conda channels for a single step, and other channels could supply someone else's "
            "package of the same name. Set the channels for the whole run: "
            f"`export CONDA_CHANNELS={shlex.quote(wanted)}`."
        )


def _conda_packages(planned: Environment) -> dict[str, str]:
    wanted = planned.conda_override_cuda
    if wanted and not _USER_SET_OVERRIDE:
        # All steps are solved with one value, so use the highest. Each step's cuda-version then selects its builds.
        os.environ[_OVERRIDE] = max(wanted, os.environ.get(_OVERRIDE, wanted), key=float)
    # Metaflow joins name and version with `==`, unless the version starts with an operator. A leading `=` therefore
    # keeps conda's prefix matching.
    return {
        name: version.removeprefix("==") if version[:1] in ("<", ">", "!", "~", "=") else f"={version or '*'}"
        for name, version in planned.conda.items()
    }
