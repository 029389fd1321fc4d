"""The Kubernetes implementation of `Scheduler`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ...errors import InputError
from ...plan import Workload
from ...site import Site
from ..common.job import Job
from ..common.scheduler import Access, Detected, Scheduler, Target

if TYPE_CHECKING:
    from ..common.explanation import Explanation
    from ..common.location import Location, SourceFile
    from ..common.verdict import Verdict
    from .api.client import Cluster


class Kubernetes(Scheduler):
    name = "Kubernetes"
    file_kind = "a manifest"
    settings = frozenset(
        {
            *("count", "vendor", "min_memory", "min_capability", "mig", "resource_key", "runtime_class", "prefer"),
            *("image", "shm", "env", "namespace"),
            *("preset", "resource_keys", "mig_strategy", "labels", "label_values", "model_label", "node_selector"),
            *("tolerations", "pod_labels", "arch", "driver_library_dir", "check_from", "queue", "avoid_failed_nodes"),
        }
    )
    suffixes = (".yaml", ".yml", ".json")
    subjects = ("pod", "workload")
    detect_advice = ("This covers only the nodes that exist now. Add the GPUs of pools that are scaled to zero.",)

    def workload(self) -> Workload:
        return Workload("labels")

    def targets(self) -> Mapping[str, Target]:
        from . import render, torchrun

        return {
            "pod": render.POD,
            "job": render.JOB,
            "deployment": render.DEPLOYMENT,
            "mpijob": render.MPI_JOB,
            "torchrun": torchrun.TORCHRUN,
            "configmap": render.CONFIG_MAP,
        }

    def reads(self, file: SourceFile) -> bool:
        return file.was_named or file.is_data

    def lint(
        self, files: Iterable[SourceFile], site: Site, skip: Callable[[SourceFile, InputError], None], notes: list[str]
    ) -> Iterator[tuple[SourceFile, Iterable[Location], Sequence[str]]]:
        from .lint.files import check_manifests

        return check_manifests(files, site, skip, notes)

    def fit_job(self, job: Job, access: Access) -> list[Verdict]:
        from .fit.cluster_state import ClusterReader
        from .fit.verdict import evaluate_plan

        return [evaluate_plan(ClusterReader(_cluster(access)), job.plan, job.workers, job.spec.mig)]

    def fit_file(self, file: SourceFile, access: Access) -> list[Verdict]:
        from .fit.cluster_state import ClusterReader
        from .fit.verdict import judge
        from .fit.workload import from_manifests

        workloads, reader = from_manifests(file.text, file.name), ClusterReader(_cluster(access))
        return sorted((judge(reader.of(workload)) for workload in workloads), key=lambda verdict: verdict.is_evaluated)

    def explain(self, subject: str, name: str, access: Access) -> Explanation:
        from .explain.pod import explain_pod
        from .explain.workload import explain_workload

        if subject == "pod":
            return explain_pod(_cluster(access), name.removeprefix("pod/"))
        return explain_workload(_cluster(access), name)

    def detect(self, access: Access) -> Detected:
        from .detect.cluster import detect_cluster

        return detect_cluster(_cluster(access))

    def is_configured(self) -> bool:
        from .api.kubeconfig import is_configured

        return is_configured()


def _cluster(access: Access) -> Cluster:
    from .api.client import Cluster

    return Cluster(access.context, access.namespace, access.timeout)


KUBERNETES = Kubernetes()
