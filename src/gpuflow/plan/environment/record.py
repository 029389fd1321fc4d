"""The part of a plan that says what is installed."""

from __future__ import annotations

import platform
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from ...catalog.torch_index import torch_index_name
from ...check.compatibility import numbers
from ...credentials import masked_repr
from ...dependencies.requirements import requirement
from ...errors import ConflictError, conflict
from ...frozen import FrozenDict, freeze, unpickle
from ...site.inputs import current_inputs
from .sources import PIP, find_links

if TYPE_CHECKING:
    from ...catalog import GpuModel
    from ...spec import GpuSpec
    from .needs import Need

_GPU_BUILD = r"(\[(cuda\d+|and-cuda)\]|-gpu\[cuda,cudnn\])$"  # the end of a name that the planner adds


@dataclass(frozen=True)
class Environment:
    image: str | None = None  # the whole environment, or the base if there is something to install
    arch: str = "x86_64"
    python: str | None = None  # as the spec gave it
    pythons: Sequence[str] = ()  # the versions that the torch build and the packages support; empty for any
    index_url: str | None = None  # the index of torch and its companions, and of nothing else
    # A line that is more than a name and a version, such as `-e .`, is stored whole as the key.
    packages: Mapping[str, str] = field(default_factory=FrozenDict)
    conda: Mapping[str, str] = field(default_factory=FrozenDict)
    conda_channels: Sequence[str] = ()
    conda_override_cuda: str | None = None  # CONDA_OVERRIDE_CUDA for the solve
    torch: str | None = None  # what the task should find; None if the installer chooses the version
    cuda: str | None = None
    min_driver: str | None = None
    architectures: Sequence[str] = ()  # what the torch build is compiled for; empty if unknown
    pip_options: Sequence[str] = ()  # lines of a requirements file, such as `--find-links URL`
    constraints: Sequence[str] = ()  # on packages that are only indirect dependencies
    hashes: Mapping[str, Sequence[str]] = field(default_factory=FrozenDict)  # keyed by a line of `requirements()`
    built_after_torch: Sequence[str] = ()  # the names of packages whose build imports torch
    # For each package, the only index that it may come from, as a table of `tool.uv.index`.
    sources: Mapping[str, Mapping[str, Any]] = field(default_factory=FrozenDict)
    has_index_order: bool = False  # as with uv, a package comes from the first index that has its name

    __setstate__ = unpickle
    __repr__ = masked_repr

    def __post_init__(self) -> None:
        for name in self.__dataclass_fields__:
            if not isinstance(value := getattr(self, name), (str, FrozenDict)) and value not in (None, ()):
                object.__setattr__(self, name, freeze(value))

    @property
    def installs(self) -> bool:
        return bool(self.packages or self.conda)

    def requirements(self) -> list[str]:
        return [requirement(name, version) for name, version in self.packages.items()]

    def requirements_file(self) -> list[str]:
        """The lines of a requirements file for this environment, with its indexes, options and hashes.

        Raises `PlanError` if pip could take a package from an index that the project does not allow.
        """
        hashed = [" --hash=".join([line, *self.hashes.get(line, ())]) for line in self.requirements()]
        return [*find_links(self, PIP), *self.pip_options, *hashed]

    def conda_specs(self) -> list[str]:
        return [requirement(name, version, "=") for name, version in self.conda.items()]

    def python_to_install(self, explicit: str | None = None, inherited: str | None = None) -> str | None:
        """The Python version to request from an installer. None means the submitting machine's version.

        In order of precedence: the user's `explicit` version, the spec's, one `inherited` from the whole flow, and the
        nearest one that the torch build supports. Raises `ConflictError` if the plan cannot use the user's version.
        """
        if given := explicit or (None if self.python else inherited):
            allowed = [self.python] if self.python else self.pythons
            minor = re.search(r"\d+\.\d+", str(given))
            if minor and allowed and numbers(minor[0]) not in [numbers(python)[:2] for python in allowed]:
                raise self._python_conflict(given)
            return str(given)
        return self.python if self.python or not self.pythons else current_inputs().python_to_pin(self.pythons)

    def _python_conflict(self, given: str) -> ConflictError:
        in_settings = f"Python is `{given}` in your own settings"
        if not self.python:
            supported = " or ".join(self.pythons)
            return ConflictError(
                f"{in_settings}, but the planned packages support only `{supported}`. Use one of those."
            )
        if self.conda:  # the version may come from an environment.yml
            return ConflictError(f"{in_settings}, but `{self.python}` in `python` or the conda packages. Keep one.")
        return conflict("Python", given, self.python)

    def on_this_machine(self) -> Environment:
        """What a local run can install."""
        return self if (sys.platform, platform.machine()) == ("linux", self.arch) else self.plain()

    def plain(self) -> Environment:
        """The same packages for a machine that has no CUDA builds, such as a Mac."""
        packages = {
            re.sub(_GPU_BUILD, "", name): re.sub(r"\+(cu\d+|rocm[\d.]+|xpu|cpu)$", "", version)
            for name, version in self.packages.items()
            if not name.startswith("cupy-cuda")
        }
        conda = {
            name: re.sub(r"^\*$", "", re.sub(r"=((cuda|\*cu\*)\d+|\*cuda)\*$", "", version))
            for name, version in self.conda.items()
            if name != "cuda-version"
        }
        return Environment(
            python=self.python,
            pythons=self.pythons,
            packages=packages,
            pip_options=self.pip_options,
            constraints=self.constraints,
            hashes=self.hashes,
            sources={name: index for name, index in self.sources.items() if not torch_index_name(index["url"])},
            has_index_order=self.has_index_order,
            conda=conda,
            conda_channels=self.conda_channels,
        )


class Choice(NamedTuple):
    environment: Environment
    usable: Sequence[GpuModel]  # the hardware's GPUs that the environment can use
    spec: GpuSpec  # with what its dependency files and its packages imply
    needs: Sequence[Need] = ()
    user_torch: str | None = None  # the version that the task's own packages pin
    user_lines: Sequence[str] = ()  # the task's own packages whose markers match the target
