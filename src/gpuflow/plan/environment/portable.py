"""Installers that receive only requirement lines and none of the project's files, such as Flyte's and Metaflow's."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from ...credentials import has_credentials
from ...dependencies.requirements import entry, parse_line, project_name, requirement
from ...errors import PlanError
from . import merging
from .record import Environment
from .sources import InstallerRules, find_links

Warn = Callable[[str, str], None]  # takes a code and a text

_DOCKER_PLATFORMS = {"x86_64": "linux/amd64", "aarch64": "linux/arm64"}
_BUILD_TOOLS = ["setuptools", "wheel", "packaging", "ninja", "psutil"]  # imported by source builds, such as flash-attn
_SOURCE_OPTIONS = ("--index-url", "--extra-index-url", "--find-links", "--no-index")


@dataclass(frozen=True)
class Installer(InstallerRules):
    for_credentials: str = ""  # how the user can give it a password without storing it

    merge_requirements = staticmethod(merging.merge_requirements)
    merge_versions = staticmethod(merging.merge_versions)
    project_name = staticmethod(project_name)

    def as_lines(self, environment: Environment, warn: Warn) -> Environment:
        """Reduce the environment to what this installer supports, with all indexes as options. Warns about the rest."""
        self.require_no_credentials([environment.index_url or ""])
        options = [
            *find_links(environment, self),
            *(text for text in environment.pip_options if not text.startswith("-c ")),
        ]
        packages: dict[str, str] = {}
        for name, version in environment.packages.items():
            line = parse_line(requirement(name, version))
            if line.is_local and not line.head:
                warn(
                    "dependency-left-out",
                    f"{self.name} cannot install the local path `{line.text}`, so it is left out. Give it as the URL "
                    "of a wheel or a repository, unless it is already part of the task's code.",
                )
            elif "--editable" in dict(line.options):  # a repository is installed as a copy
                packages.update([entry(parse_line(line.location))])
            else:
                packages[name] = version
        if environment.constraints:
            names = ", ".join(environment.constraints[:5]) + (" and more" if len(environment.constraints) > 5 else "")
            warn(
                "dependency-left-out",
                f"{self.name} does not support constraints, so those on unlisted packages are not applied: "
                f"{names}. List the ones that matter as requirements.",
            )
        cleared = replace(environment, index_url=None, sources={}, has_index_order=False, constraints=())
        return replace(cleared, packages=packages, pip_options=options)

    def require_no_credentials(self, texts: Iterable[str]) -> None:
        """Reject credentials in text that the installer would store, such as a line of a Dockerfile."""
        if text := next(filter(has_credentials, texts), None):
            raise PlanError(
                f"`{text}` has a password or a token, which {self.name} would store with the environment that it "
                f"builds. Remove it from the URL. {self.for_credentials}"
            )

    def pip_options(self, environment: Environment, known: Collection[str], warn: Warn) -> list[tuple[str, str]]:
        """The `known` options, for an installer that takes arguments instead of a file. Warns about the others."""
        options = [parse_line(text).options[0] for text in environment.pip_options]
        for name, value in (option for option in options if option[0] not in known):
            if name in _SOURCE_OPTIONS:
                raise PlanError(
                    f"{self.name} cannot take pip's `{f'{name} {value}'.strip()}`, and without it a package "
                    "could come from another index. Move that option to pip's own configuration."
                )
            warn("dependency-left-out", f"{self.name} cannot take pip's `{name}`, so it is left out.")
        return [option for option in options if option[0] in known]

    @staticmethod
    def install_order(environment: Environment, lines: Sequence[str]) -> tuple[list[str], list[str]]:
        """What to install first, and what to build after it without isolation."""
        later = [line for line in environment.requirements() if project_name(line) in environment.built_after_torch]
        first = [line for line in lines if project_name(line) not in environment.built_after_torch]
        return first + (_BUILD_TOOLS if later else []), later

    @staticmethod
    def docker_platform(environment: Environment) -> str:
        return _DOCKER_PLATFORMS[environment.arch]
