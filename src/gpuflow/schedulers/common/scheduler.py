"""The interface that each scheduler implements. The CLI commands use a scheduler only through it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ...catalog.platforms import CHECK_SOURCES
from ...errors import InputError
from ...plan import Workload
from ...site import Site
from .job import Job

if TYPE_CHECKING:
    from .explanation import Explanation
    from .location import Location, SourceFile
    from .verdict import Verdict


class Target(NamedTuple):
    """A kind of file that `render` writes."""

    write: Callable[[Job], str]
    warnings: Callable[[Job], list[str]] = lambda _: []  # possible problems with this job
    runs_command: bool = True


class Access(NamedTuple):
    """How to reach a cluster."""

    timeout: float
    context: str | None = None
    namespace: str | None = None


class Detected(NamedTuple):
    fields: dict[str, Any]  # as in gpuflow.toml, omitting values that the preset already sets
    notes: list[str]


class Scheduler:
    """Methods import their modules lazily, so that planning does not load any parser or cluster client."""

    name: str  # for messages
    file_kind: str  # what `render` writes, as in "a batch script"
    # The spec, site and job fields that this scheduler supports or can safely ignore. Fields that only the planner
    # reads are not listed. Setting any other field causes a warning.
    settings: frozenset[str]
    check_sources: Sequence[str] = CHECK_SOURCES
    suffixes: tuple[str, ...]  # the extensions of its job files
    subjects: tuple[str, ...] = ()  # what `explain` can look up, such as "pod"
    detect_advice: tuple[str, ...] = ()  # shown to the user with a detected site

    def workload(self) -> Workload:
        """The workload that tells the planner how to place jobs on this scheduler."""
        raise NotImplementedError

    def targets(self) -> Mapping[str, Target]:
        raise NotImplementedError

    def may_read(self, path: str) -> bool:
        """Whether `lint` should open this file when it scans a directory."""
        return path.lower().endswith(self.suffixes)

    def reads(self, file: SourceFile) -> bool:
        raise NotImplementedError

    def lint(
        self, files: Iterable[SourceFile], site: Site, skip: Callable[[SourceFile, InputError], None], notes: list[str]
    ) -> Iterator[tuple[SourceFile, Iterable[Location], Sequence[str]]]:
        """Yield each readable file, its faults, and the platforms (such as "slurm") whose specific fixes apply."""
        raise NotImplementedError

    def fit_job(self, job: Job, access: Access) -> list[Verdict]:
        raise self._cannot("fit")

    def fit_file(self, file: SourceFile, access: Access) -> list[Verdict]:
        raise self._cannot("fit")

    def explain(self, subject: str, name: str, access: Access) -> Explanation:
        raise self._cannot("explain")

    def detect(self, access: Access) -> Detected:
        raise self._cannot("site detect")

    def is_configured(self) -> bool:
        """Whether this machine is set up to reach such a cluster."""
        return False

    def _cannot(self, command: str) -> InputError:
        return InputError(
            f"`gpuflow {command}` does not support {self.name} clusters. Use `gpuflow lint` to check the job files."
        )
