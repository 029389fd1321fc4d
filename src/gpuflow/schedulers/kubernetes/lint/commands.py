"""Rules that compare a container's GPU request with its command and with its operator's settings."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ....check.cause import WARNING, Fault, plural
from ....delivery.prestep import unwrapped
from ....explain.causes import manifest as causes
from ....formats.quantity import parse_quantity
from ....formats.yaml_reader import Map
from ...common.job_record import TOO_FEW, Command, JobRecord, check_job
from ...common.launchers import without_comments
from ...common.location import Location
from ..api.manifests import Pod, pods_in, table
from ..pod_check import INIT_PREFIX
from .variables import Variable

# Kinds whose pods work independently.
_SINGLE_NODE_KINDS = ("Pod", "Job", "CronJob", "Deployment", "ReplicaSet", "Service")
_GANG_KINDS = ("Job", "JobSet", "PyTorchJob")  # kinds whose pods may train together


def command_line(container: Map) -> tuple[str, int]:
    """The command and arguments as one string, and the line number of `args`, or of `command` if there are none."""
    parts = [field for field in ("command", "args") if isinstance(container.get(field), list)]
    words = (without_comments(str(word)) for field in parts for word in unwrapped(container[field]))
    # A rendered MPIJob has the check after mpirun's options.
    text = " ".join(word for word in words if "_gf_" not in word and "GPU check" not in word and len(word) < 1 << 16)
    return text, container.lines[parts[-1]] if parts else 0


def check_command(
    pod: Pod, container: Map, gpus: Mapping[str, float], variables: dict[str, Variable]
) -> Iterator[Location]:
    if str(container.get("name")).startswith(INIT_PREFIX):
        return
    text, line = command_line(container)
    kind = pod.owner.get("kind")
    peers = sum(peer.replicas for peer in pods_in(pod.owner)) if kind in _GANG_KINDS and "--nnodes" in text else 0
    is_elastic = "elasticPolicy" in table(pod.owner, "spec")  # more nodes may join later
    record = JobRecord(
        commands=[Command(line, text, nodes=0 if is_elastic else peers), *_default_processes(pod, text, variables)],
        gpus=int(sum(gpus.values())),
        nodes=peers
        or int(kind in _SINGLE_NODE_KINDS and not (kind == "Job" and pod.replicas > 1 and "accelerate" in text)),
        request="`resources.limits`",
        variables={name: variable.value or "" for name, variable in variables.items()},
        image=str(container.get("image")),
        mig_line=container.lines["resources"] if all("/mig-" in key for key in gpus) else 0,
    )
    yield from check_job(record)


def _default_processes(pod: Pod, text: str, variables: dict[str, Variable]) -> Iterator[Command]:
    """Without an option, torchrun reads PET_NPROC_PER_NODE, which a PyTorchJob sets from `nprocPerNode`."""
    spec = table(pod.owner, "spec")
    given = variables.get("PET_NPROC_PER_NODE") or Variable(
        str(spec.get("nprocPerNode")), spec.lines.get("nprocPerNode", 0)
    )
    if not re.search("--nproc|--num_gpus", text):
        yield Command(given.line, f"--nproc_per_node={given.value}")


def check_ray_group(pod: Pod, count: float) -> Iterator[Location]:
    """Ray trusts `num-gpus`, so it sends GPU tasks even to a pod that has no GPU."""
    group = pod.owner
    for key in pod.path[:-2]:
        group = group[key]
    parameters = table(group, "rayStartParams")
    declared = parse_quantity(parameters.get("num-gpus")) or 0
    if declared > count:
        line = parameters.lines["num-gpus"]
        message = f"Ray's `num-gpus` declares {plural(int(declared), 'GPU')}, but the pod requests"
        if count:  # people overstate it on purpose, to share a GPU
            yield Location(line, TOO_FEW, Fault(f"{message} {count:g}.", severity=WARNING))
        else:
            yield Location(line, causes.GPU_REQUEST_DROPPED, Fault(f"{message} none."))
