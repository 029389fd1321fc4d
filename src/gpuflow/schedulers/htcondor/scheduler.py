"""The `Scheduler` implementation for HTCondor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ...plan import Workload
from ...site import Site
from ..common.scheduler import Scheduler, Target

if TYPE_CHECKING:
    from ..common.location import Location, SourceFile


class HTCondor(Scheduler):
    name = "HTCondor"
    file_kind = "a submit file"
    settings = frozenset(
        {
            *("count", "min_memory", "min_capability", "mig", "image", "env", "arch", "check_from"),
            # Accepted but not needed: HTCondor matches on GPU properties, and a retry always avoids the failed machine.
            *("preset", "labels", "label_values", "model_label", "mig_strategy", "avoid_failed_nodes"),
            "driver_library_dir",
        }
    )
    check_sources = ("inline", "image")
    suffixes = (".sub", ".submit", ".condor", ".htc", ".jdl")

    def workload(self) -> Workload:
        return Workload("none")

    def targets(self) -> Mapping[str, Target]:
        from .render import SUBMIT_FILE

        return {"htcondor": SUBMIT_FILE}

    def reads(self, file: SourceFile) -> bool:
        from .submit_file import looks_like_submit_file

        return self.may_read(file.path) or (file.was_named and not file.is_data and looks_like_submit_file(file.text))

    def lint(
        self, files: Iterable[SourceFile], site: Site, *_: object
    ) -> Iterator[tuple[SourceFile, Iterable[Location], Sequence[str]]]:
        from .lint import check_submit_file

        return ((file, check_submit_file(file.text, site), ["htcondor"]) for file in files)


HTCONDOR = HTCondor()
