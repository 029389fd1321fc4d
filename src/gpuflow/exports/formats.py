"""A planned environment as the files that pip, uv and conda read."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping

from ..errors import PlanError
from ..plan.environment.record import Environment
from .uv_project import uv_project


def requirements(environment: Environment) -> str:
    _require_wheels(environment)
    return "\n".join([*_unapplied_constraints(environment), *environment.requirements_file()]) + "\n"


def _unapplied_constraints(environment: Environment) -> list[str]:
    """A comment that lists the constraints, unless a `-c` line already applies them."""
    if not environment.constraints or any(option.startswith("-c ") for option in environment.pip_options):
        return []
    constraints = " ".join(environment.constraints)
    return [f"# A requirements file cannot contain constraints. Put these in a file for `-c`: {constraints}"]


def uv(environment: Environment) -> str:
    _require_wheels(environment)
    return uv_project(environment)


def conda_environment(environment: Environment) -> str:
    """An environment.yml. Wheels go into its pip section."""
    _require_packages(environment)
    lines = []
    if environment.conda_override_cuda:
        lines.append(f"# Where there is no GPU, solve with CONDA_OVERRIDE_CUDA={environment.conda_override_cuda} set.")
    lines += [
        "name: gpu-task",
        "channels:",
        *(f"  - {json.dumps(name)}" for name in environment.conda_channels or ["conda-forge"]),
    ]
    specs = environment.conda_specs()
    python = environment.python or _python_for_wheels(environment)
    specs += [f"python={python}"] if python and not environment.conda.get("python") else []
    specs += ["pip"] if environment.packages and "pip" not in environment.conda else []
    lines += ["dependencies:", *(f"  - {json.dumps(spec)}" for spec in specs)]
    if environment.packages:
        lines += ["  - pip:", *(f"      - {json.dumps(line)}" for line in environment.requirements_file())]
        lines += _unapplied_constraints(environment)
    return "\n".join(lines) + "\n"


def _python_for_wheels(environment: Environment) -> str | None:
    """The newest supported Python, or the oldest if torch is unpinned, as the installer may need an older release."""
    if not environment.pythons:
        return None
    return environment.pythons[0 if environment.index_url and not environment.torch else -1]


def conda_variables(env: Mapping[str, str]) -> str:
    """The `variables:` section of an environment.yml, or "" if there are none."""
    if not env:
        return ""
    return "variables:\n" + "".join(f"  {json.dumps(name)}: {json.dumps(text)}\n" for name, text in env.items())


def _require_packages(environment: Environment) -> None:
    if not environment.installs:
        reason = f"the image `{environment.image}` is used as it is" if environment.image else "no packages are listed"
        raise PlanError(f"there is nothing to install, since {reason}. Give `--torch`, `--packages` or `--conda`.")


def _require_wheels(environment: Environment) -> None:
    _require_packages(environment)
    if environment.conda:
        raise PlanError("the environment has conda packages, which only `--format conda` can express.")


FORMATS: dict[str, Callable[[Environment], str]] = {
    "requirements": requirements,
    "uv": uv,
    "conda": conda_environment,
}
