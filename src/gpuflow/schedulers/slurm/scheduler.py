"""The `Scheduler` implementation for Slurm."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ...plan import Workload
from ...site import Site
from ..common.job import Job
from ..common.scheduler import Access, Detected, Scheduler, Target

if TYPE_CHECKING:
    from ..common.explanation import Explanation
    from ..common.location import Location, SourceFile
    from ..common.verdict import Verdict

_MAYBE_SCRIPTS = ("", ".sh", ".bash", ".sl", ".job", ".batch", ".sb", ".srun", ".pbs", ".run", ".cmd")
_SNIFFED_BYTES = 1 << 16


class SlurmScheduler(Scheduler):
    name = "Slurm"
    file_kind = "a batch script"
    settings = frozenset(
        {
            *("count", "vendor", "min_memory", "min_capability", "mig", "prefer", "image", "env", "arch"),
            *("slurm", "check_from", "avoid_failed_nodes"),
            # These only affect node selection on Kubernetes. The planner warns if the `slurm` table selects no GPU.
            *("labels", "label_values", "model_label", "mig_strategy"),
        }
    )
    check_sources = ("inline", "image")
    suffixes = (".sbatch", ".slurm", ".slrm")
    subjects = ("job",)

    def workload(self) -> Workload:
        from .place import place_on_slurm

        return Workload(place=place_on_slurm)

    def targets(self) -> Mapping[str, Target]:
        from .render import BATCH_SCRIPT

        return {"slurm": BATCH_SCRIPT}

    def may_read(self, path: str) -> bool:
        suffix = os.path.splitext(path)[1].lower()
        if suffix not in _MAYBE_SCRIPTS:
            return suffix in self.suffixes
        try:
            with open(path, "rb") as file:
                start = file.read(_SNIFFED_BYTES)
        except OSError:
            return False
        return b"sbatch" in start.lower() and b"\0" not in start and (bool(suffix) or start.startswith(b"#!"))

    def reads(self, file: SourceFile) -> bool:
        """Whether the file is a batch script, or a shell script that may call sbatch."""
        from .sbatch import has_directives

        if file.is_data:
            return False
        if file.path.lower().endswith((*self.suffixes, ".sh", ".bash")) or re.match(r"#!.*sh\b", file.text):
            return True
        return has_directives(file.text) and not re.search(r"(?m)^(apiVersion|kind):", file.text)

    def lint(
        self, files: Iterable[SourceFile], site: Site, *_: object
    ) -> Iterator[tuple[SourceFile, Iterable[Location], Sequence[str]]]:
        from .lint import check_script

        return ((file, check_script(file.content, file.text, site), ["slurm"]) for file in files)

    def fit_job(self, job: Job, access: Access) -> list[Verdict]:
        from .client import Slurm
        from .fit import evaluate_script
        from .render import header

        return [evaluate_script(Slurm(access.timeout), "The job", "\n".join([*header(job), "true\n"]).encode())]

    def fit_file(self, file: SourceFile, access: Access) -> list[Verdict]:
        from .client import Slurm
        from .fit import evaluate_script

        return [evaluate_script(Slurm(access.timeout), file.name, file.content)]

    def explain(self, subject: str, name: str, access: Access) -> Explanation:
        from .client import Slurm
        from .explain import explain_slurm_job

        return explain_slurm_job(Slurm(access.timeout), name)

    def detect(self, access: Access) -> Detected:
        from .client import Slurm
        from .detect import container_runtime, detect_slurm_site
        from .nodes import read_nodes

        slurm = Slurm(access.timeout)
        return detect_slurm_site(read_nodes(slurm), container_runtime(slurm))

    def is_configured(self) -> bool:
        from .client import is_installed

        return is_installed()


SLURM = SlurmScheduler()
