"""Whether Slurm will run a batch script. `sbatch --test-only` gives the answer, and the node list explains it."""

from __future__ import annotations

import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ...check.cause import ERROR, WARNING, Cause, Fault, Finding, errors_first, plural
from ...explain.causes import BY_CODE
from ...explain.causes import cluster as causes
from ...explain.causes.slurm import worded_for_slurm
from ...explain.diagnosis import explain_text
from ...formats.text import decode
from ...site import Site
from ..common.verdict import FITS, Group, Verdict, truncated
from .client import Answer, Slurm
from .lint import check_script
from .nodes import Node, Partition, read_nodes
from .request import Request, has_features, minutes, read_request
from .sbatch import Option, read_script

_REJECTED = BY_CODE["slurm-request-rejected"]
_ACCEPTED = re.compile(r"to start at (\d+) .* in partition (\S+)")
_NO_SUCH_NODES = re.compile("node configuration is not available|Required node not available")
_NO_SUCH_NAME = re.compile("invalid (feature|preferred feature|generic|partition)", re.IGNORECASE)
_SOON_SECONDS = 60  # also allows for clock skew between this machine and the controller
_BUSY, _DOWN = "busy", "drained or down"
# Why a node can be unsuitable, in the order tested, and the cause to report if no node gets past that test.
_OBSTACLES = {
    "other partition": causes.SELECTOR_MATCHES_NO_NODE,
    "no GPU": causes.NO_GPU_NODES,
    "other type": causes.SELECTOR_MATCHES_NO_NODE,
    "other features": causes.SELECTOR_MATCHES_NO_NODE,
    "too few GPUs": causes.MORE_GPUS_THAN_ANY_NODE,
    "too few CPUs": causes.INSUFFICIENT_CPU_OR_MEMORY,
    "too little memory": causes.INSUFFICIENT_CPU_OR_MEMORY,
}
_STAGES = (*_OBSTACLES, _DOWN, _BUSY, FITS)


def evaluate_script(slurm: Slurm, name: str, content: bytes) -> Verdict:
    text = decode(content)
    requests = read_script(text).requests
    options = requests[0] if len(requests) == 1 else {}
    clusters = [str(options["clusters"])] if "clusters" in options else []
    nodes = read_nodes(slurm, "--all", *clusters)
    answer = slurm.run("sbatch", "--test-only", script=content)
    is_about_preference = "prefer" in options and "preferred feature" in " ".join(answer.messages)
    effective = {**options, "constraint": options["prefer"]} if is_about_preference else options
    verdict = evaluate_answer(name, effective, nodes, answer)
    found = [
        *verdict.findings,
        *(
            location.cause.finding(
                location.fault._replace(message=f"Line {location.line}: {location.fault.message}"), ["slurm"]
            )
            for location in check_script(content, text, Site())
            if location.cause.code == "gpu-request-dropped"
        ),
    ]
    if answer.ok and "prefer" in options:
        found += _preference(slurm, content, options, nodes)
    verdict = verdict._replace(findings=errors_first(found))
    return verdict if verdict.ok else verdict._replace(fits_now=False)


def evaluate_answer(name: str, options: Mapping[str, Option], nodes: Sequence[Node], answer: Answer) -> Verdict:
    request = read_request(options)
    accepted = _ACCEPTED.search("\n".join(answer.messages)) if answer.ok else None
    if accepted and accepted[2] not in request.partitions:  # chosen by a variable or by a site plug-in
        request = request._replace(partitions=[accepted[2]])
    verdicts = [_verdict(node, request) for node in nodes]
    groups = _groups(nodes, verdicts) if options else []
    findings = list(_time_limit(options, request, nodes))
    if not answer.ok:
        refusal = _refusal(request, nodes, verdicts, answer.messages)
        return Verdict(name, (refusal, *findings), [] if refusal.code == _REJECTED.code else groups, fits_now=False)
    if any(
        partition.state == "down"
        for partition in _partitions(request, nodes)
        if accepted and partition.name == accepted[2]
    ):
        fault = Fault("The job has to wait: its partition is down.")
        waiting = _finding(causes.GPUS_BUSY, fault)._replace(fix="Wait, or use another `--partition`.")
        return Verdict(name, (*findings, waiting), groups, fits_now=False)
    wait = int(accepted[1]) - time.time() if accepted else 0
    if wait > _SOON_SECONDS:
        when = f"{wait / 3600:.1f} hours" if wait > 7200 else plural(round(wait / 60), "minute")
        fault = Fault(f"The job has to wait: about {when}, if the jobs ahead of it run to their time limits.")
        findings.append(_finding(causes.GPUS_BUSY, fault))
    return Verdict(name, tuple(findings), groups, fits_now=wait <= _SOON_SECONDS if accepted else None)


def _finding(cause: Cause, fault: Fault) -> Finding:
    return worded_for_slurm(cause).finding(fault, ["slurm"])


def _partitions(request: Request, nodes: Sequence[Node]) -> set[Partition]:
    return {partition for node in nodes for partition in node.partitions if _may_use(request, partition)}


def _may_use(request: Request, partition: Partition) -> bool:
    return partition.name in request.partitions if request.partitions else partition.is_default


def _verdict(node: Node, request: Request) -> str:
    def has_too_few(gpus: Mapping[str | None, int]) -> bool:
        return any(count > (gpus.get(kind, 0) if kind else sum(gpus.values())) for kind, count in request.gpus.items())

    conditions = (
        not any(_may_use(request, partition) for partition in node.partitions),
        request.gpus and not node.gpus,
        any(kind and kind not in node.gpus for kind in request.gpus),
        not has_features(node.features, request.constraint),
        has_too_few(node.gpus),
        request.cpus > node.cpus,
        request.memory_mib > node.memory_mib,
        not node.is_up,
        has_too_few(_free(node)),
        True,
    )
    return next(stage for stage, applies in zip(_STAGES, conditions, strict=True) if applies)


def _free(node: Node) -> dict[str | None, int]:
    return {kind: max(0, count - node.used.get(kind, 0)) for kind, count in node.gpus.items()}


def _offers(node: Node) -> dict[str, int]:
    return {f"gpu:{kind}" if kind else "gpu": count for kind, count in node.gpus.items()}


def _groups(nodes: Sequence[Node], verdicts: Sequence[str]) -> list[Group]:
    equivalent: dict[tuple[str, tuple[tuple[str, int], ...]], list[Node]] = defaultdict(list)
    for node, verdict in zip(nodes, verdicts, strict=True):
        equivalent[verdict, tuple(_offers(node).items())].append(node)
    groups = [
        Group(
            role="worker",
            model=None,
            offers=dict(offers),
            verdict=verdict,
            nodes=[node.name for node in members],
            free_gpus=sum(sum(_free(node).values()) for node in members if node.is_up),
        )
        for (verdict, offers), members in equivalent.items()
    ]
    return sorted(groups, key=lambda group: (not group.offers, -_STAGES.index(group.verdict), -len(group.nodes)))


def _refusal(request: Request, nodes: Sequence[Node], verdicts: Sequence[str], messages: Sequence[str]) -> Finding:
    evidence = [f"Slurm says: {line}" for line in messages[-3:]]
    most = max((sum(node.gpus.values()) for node in nodes), default=0) or math.inf
    counts, needed = Counter(verdicts), max(1, request.nodes, math.ceil(request.total_gpus / most))
    up = counts[FITS] + counts[_BUSY]
    best = max(verdicts, key=_STAGES.index, default=FITS)
    is_about_nodes = _NO_SUCH_NODES.search(" ".join(messages))
    if is_about_nodes and up < needed <= up + counts[_DOWN]:  # a real submission would be queued
        fault = Fault(f"The job has to wait: {counts[_DOWN]} of the suitable nodes are drained or down.")
        return _finding(causes.GPUS_BUSY, fault)._replace(fix="Run `sinfo --list-reasons` to see why.")
    if is_about_nodes and 0 < up + counts[_DOWN] < needed:
        fault = Fault(f"The job needs {needed} nodes, but only {up + counts[_DOWN]} can run it.", evidence)
        return _finding(causes.GANG_DOES_NOT_FIT, fault)
    if best in _OBSTACLES and (is_about_nodes or _NO_SUCH_NAME.search(" ".join(messages))):
        nearest = [node for node, verdict in zip(nodes, verdicts, strict=True) if verdict == best]
        return _finding(_OBSTACLES[best], _nearest_miss(best, request, nearest, evidence))
    matched_causes = (BY_CODE[cause.finding.code] for cause in explain_text("\n".join(messages)))
    fallback = _REJECTED if is_about_nodes else _REJECTED._replace(fix="Correct the problem that Slurm reports.")
    return _finding(next(matched_causes, fallback), Fault("Slurm refuses the job.", evidence, severity=ERROR))


def _nearest_miss(obstacle: str, request: Request, nodes: Sequence[Node], evidence: Sequence[str]) -> Fault:
    asked = ",".join(":".join(filter(None, ("gpu", kind, str(count)))) for kind, count in request.gpus.items())
    offered = {f"{key}:{count}" for node in nodes for key, count in _offers(node).items()}
    wanted, present = {
        "other partition": (
            "the partition " + ",".join(request.partitions),
            {p.name for n in nodes for p in n.partitions},
        ),
        "other features": (
            f"the features {request.constraint}",
            {feature for node in nodes for feature in node.features},
        ),
        "too few CPUs": (f"{request.cpus} CPUs", {f"{max(node.cpus for node in nodes)} at most"}),
        "too little memory": (f"{request.memory_mib} MiB", {f"{max(node.memory_mib for node in nodes)} at most"}),
    }.get(obstacle, (asked, offered))
    closest = f"the closest matching nodes have {', '.join(truncated(sorted(present))) or 'none'}"
    return Fault(f"No node that the job may use has {wanted}.", [closest, *evidence])


def _time_limit(options: Mapping[str, Option], request: Request, nodes: Sequence[Node]) -> Iterator[Finding]:
    """`--test-only` accepts a job that exceeds the partition's time limit, but the job then stays pending forever."""
    asked = options.get("time-min") or options.get("time")
    limits = {partition.time_limit for partition in _partitions(request, nodes)}
    if asked and limits and all((minutes(asked.value) or 0) > (minutes(limit) or float("inf")) for limit in limits):
        message = f"`{asked}` exceeds the partition's limit of {' or '.join(sorted(limits))}, so the job never starts."
        fault = Fault(message, severity=WARNING if "qos" in options else None)  # a QOS may lift the limit
        yield _REJECTED.finding(fault)._replace(fix="Use a shorter `--time`, or another partition.")


def _preference(
    slurm: Slurm, content: bytes, options: Mapping[str, Option], nodes: Sequence[Node]
) -> Iterator[Finding]:
    """`--test-only` ignores `--prefer`, but a real submission is refused if no nodes can ever satisfy it."""
    prefer = options["prefer"]
    answer = slurm.run("sbatch", "--test-only", f"--constraint={prefer.value}", script=content)
    as_constraint = {**options, "constraint": prefer}
    for finding in () if answer.ok else evaluate_answer("", as_constraint, nodes, answer).findings:
        if finding.severity == ERROR:
            yield finding._replace(message=f"sbatch refuses `{prefer}`. {finding.message}", fix="Remove that option.")
