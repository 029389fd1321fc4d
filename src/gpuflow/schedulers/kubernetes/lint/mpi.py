"""Rules on an MPIJob's launcher and its ranks."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ....check.cause import ERROR, Fault, plural
from ....check.rules.allocation import ranks_exceed_gpus
from ....explain.causes import manifest as causes
from ....formats.yaml_reader import Map
from ...common.launchers import mpi_ranks
from ...common.location import Location
from ..api.manifests import Pod, gpus_of, table
from .commands import command_line


def _gpus(pod: Pod) -> int:
    return int(sum(count for container in pod.containers for count in gpus_of(container).values()))


def check_mpijob(owner: Map, pods: list[Pod]) -> Iterator[Location]:
    launcher, workers = (next((pod for pod in pods if role in pod.path), None) for role in ("Launcher", "Worker"))
    if owner.get("kind") != "MPIJob" or launcher is None or workers is None:
        return
    spec, container = table(owner, "spec"), launcher.containers[0]
    launcher_is_worker = spec.get("runLauncherAsWorker") is True
    if gpus_of(container) and not launcher_is_worker:
        yield Location(
            container.lines["resources"],
            causes.LAUNCHER_HOLDS_GPU,
            Fault("The launcher requests a GPU that no rank will use."),
        )
    command, line = command_line(container)
    ranks = mpi_ranks(command)
    gpus = workers.replicas * _gpus(workers) + (_gpus(launcher) if launcher_is_worker else 0)
    if not ranks or not gpus or ranks <= gpus:
        return
    slots = spec.get("slotsPerWorker", 1)
    # Ranks may share a GPU. But with more ranks than slots, Open MPI refuses to start.
    refuses_to_start = (
        isinstance(slots, int)
        and ranks > slots * (workers.replicas + launcher_is_worker)
        and spec.get("mpiImplementation", "OpenMPI") == "OpenMPI"
        and not re.search(r"(?i)oversubscribe|\s--?(H|host|hostfile)\s|ppr:", command)
    )
    fault = Fault(f"{ranks} ranks are started on {plural(gpus, 'GPU')}.", severity=ERROR if refuses_to_start else None)
    yield Location(line, ranks_exceed_gpus, fault)
