"""Evaluating the collected cluster state to decide whether a workload fits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ....catalog.platforms import GFD_MIG, GKE_PARTITION
from ....catalog.resource_keys import DEFAULT_KEYS
from ....check.cause import ERROR, WARNING, Cause, Fault, Finding, errors_first, plural
from ....check.rules.models import wrong_gpu
from ....explain.causes import BY_CODE
from ....explain.causes import cluster as causes
from ....explain.diagnosis import explain_text
from ....plan import Plan
from ...common.job import Workers
from ...common.verdict import Group, Verdict, truncated
from ..api import nodes
from ..api.scheduling import Object, container_requests, required_terms, unmodelled_constraints
from . import gang
from .candidates import NodeSearch
from .claimed import with_claims_as_resources
from .cluster_state import ClusterReader, ClusterState
from .groups import group_nodes
from .queue import check_queue
from .quota import check_quotas
from .workload import Role, Workload, as_claim, from_plan


def judge(state: ClusterState, other_gpu_keys: Sequence[str] = ()) -> Verdict:
    """`other_gpu_keys` are resources that a spec calls GPUs, in addition to the ones that gpuflow knows."""
    state, claim_keys = with_claims_as_resources(state)
    workload, gpu_keys = state.workload, [*other_gpu_keys, *claim_keys]
    findings = [*_admission_findings(state), *check_queue(state)]
    groups: list[Group] = []
    fits_now = None
    if state.capacities is not None:
        searches = [(role, NodeSearch(role.pod["spec"], state.capacities, gpu_keys)) for role in workload.roles]
        for role, search in searches:
            prefix = f"{role.name}: " if len(searches) > 1 else ""
            findings += [
                finding._replace(message=prefix + finding.message) for finding in _node_findings(search, state)
            ]
        shown = [pair for pair in searches if pair[1].gpus or not pair[1].possible] or searches
        groups = [group for role, search in shown for group in group_nodes(role.name, search)]
        capacity_findings = (
            list(_capacity_findings(searches, workload.is_gang))
            if all(search.possible for _, search in searches)
            else None
        )
        findings += capacity_findings or ()
        fits_now = False if capacity_findings != [] else state.sees_all_pods or None
    findings += _event_findings(state, fits_now)
    findings += _visibility_gaps(state)
    if fits_now and (state.dry_run_error or _caveats(workload)):
        fits_now = None
    is_evaluated = not workload.unevaluated and state.capacities is not None
    verdict = Verdict(
        name=workload.name,
        findings=errors_first(dict.fromkeys(findings)),
        groups=groups,
        fits_now=fits_now,
        is_evaluated=is_evaluated,
    )
    return verdict if verdict.ok else verdict._replace(fits_now=False)


def evaluate_plan(reader: ClusterReader, plan: Plan, workers: Workers, mig: str | None) -> Verdict:
    """If only DRA offers the GPUs that the plan needs, evaluate an equivalent claim instead, and warn about that."""
    state = reader.of(from_plan(plan, workers))
    verdict = judge(state, list(plan.placement.resources))
    capacities = state.capacities or ()
    if verdict.ok or not plan.placement.gpu_count or not any(capacity.devices for capacity in capacities):
        return verdict
    claimed = judge(reader.of(as_claim(plan, workers, mig)))
    if not claimed.ok and any(capacity.total.get(str(plan.placement.gpu_key)) for capacity in capacities):
        return verdict
    message = (
        f"The cluster offers these GPUs through DRA, so a pod that asks for {plan.placement.gpu_key} stays pending."
    )
    fix = "Give the pod a ResourceClaim for them. gpuflow does not write claims, but `gpuflow patch` keeps yours."
    note = causes.RESOURCE_NAME_MISMATCH.finding(Fault(message, severity=WARNING))._replace(fix=fix)
    return claimed._replace(findings=(*claimed.findings, note)) if claimed.ok else claimed


def _admission_findings(state: ClusterState) -> Iterator[Finding]:
    """The dry run reports only the first rejection, so quotas and runtime classes are also checked directly."""
    workload = state.workload
    found = [*workload.findings, *check_quotas(state.quotas or (), workload.roles, workload.is_gang)]
    for name in filter(None, (role.pod["spec"].get("runtimeClassName") for role in workload.roles)):
        if state.runtime_classes is not None and name not in state.runtime_classes:
            evidence = [f"the cluster's runtime classes: {', '.join(truncated(list(state.runtime_classes))) or 'none'}"]
            found.append(
                causes.RUNTIME_CLASS_NOT_FOUND.finding(Fault(f"The cluster has no RuntimeClass `{name}`.", evidence))
            )
    for rejection in state.rejections:
        cause = next((BY_CODE[ranked.finding.code] for ranked in explain_text(rejection)), causes.POD_REJECTED)
        if not any(finding.code == cause.code and finding.severity == ERROR for finding in found):
            found = [finding for finding in found if finding.code != cause.code]
            found.append(cause.finding(Fault("The API server refuses the pod.", [rejection], severity=ERROR)))
    yield from found


def _node_findings(search: NodeSearch, state: ClusterState) -> Iterator[Finding]:
    if not search.possible:
        yield from search.blocking_causes()
        return
    yield from search.nodes_without_plugin(candidate for candidate in search.candidates if candidate.is_selected)
    if handler := _runtime_handler(search.spec, state):
        yield from _finding_on_nodes(
            search,
            [
                candidate.capacity.name
                for candidate in search.possible
                if nodes.is_missing_handler(candidate.capacity.node, handler)
            ],
            causes.RUNTIME_HANDLER_NOT_CONFIGURED,
            f"The container runtime has no handler `{handler}`",
        )
    if DEFAULT_KEYS["nvidia"] in search.gpus and not _selects_mig_slice(search.spec):
        yield from _finding_on_nodes(
            search,
            [
                candidate.capacity.name
                for candidate in search.possible
                if nodes.offers_slices_as_gpus(candidate.capacity.node)
            ],
            wrong_gpu,
            f"The pod does not ask for a MIG slice, but {DEFAULT_KEYS['nvidia']} is a slice",
            warning_only=True,
        )
    for key in search.gpus:
        if any(container_requests(container).get(key, 0) > 1 for container in search.spec["containers"]):
            # Time-slicing rejects such a pod only if it is configured to, and no label shows that setting.
            always_rejected = all(
                nodes.sharing(candidate.capacity.node, key) in ("mps", "time-sharing") for candidate in search.possible
            )
            yield from _finding_on_nodes(
                search,
                [
                    candidate.capacity.name
                    for candidate in search.possible
                    if nodes.sharing(candidate.capacity.node, key)
                ],
                causes.SHARED_GPU_REQUEST_OVER_ONE,
                f"The pod asks for more than one {key}, but that resource is only a share of a GPU",
                warning_only=not always_rejected,
            )


def _selects_mig_slice(spec: Object) -> bool:
    selection = str([spec.get("nodeSelector"), required_terms(spec)])
    return GKE_PARTITION in selection or GFD_MIG in selection


def _finding_on_nodes(
    search: NodeSearch, names: list[str], cause: Cause, message: str, warning_only: bool = False
) -> Iterator[Finding]:
    """Report a fault that the scheduler ignores, and that appears only once the pod is on one of these nodes."""
    if names:
        where = f"on {len(names)} of {plural(len(search.possible), 'eligible node')}"
        severity = WARNING if warning_only or len(names) < len(search.possible) else None
        yield cause.finding(Fault(f"{message} {where}.", [", ".join(truncated(names))], severity=severity))


def _runtime_handler(spec: Object, state: ClusterState) -> str | None:
    runtime_class = (state.runtime_classes or {}).get(spec.get("runtimeClassName") or "")
    return runtime_class["handler"] if runtime_class else None


def _capacity_findings(searches: list[tuple[Role, NodeSearch]], is_gang: bool) -> Iterator[Finding]:
    """Given that each pod fits on some node, check that they all fit together: on an idle cluster, and now."""
    roles = [(search, role.replicas) for role, search in searches]

    def shortfalls(counts: list[int]) -> list[str]:
        return [
            f"{role.name}: there is room for {count} of {plural(role.replicas, 'pod')}"
            for (role, _), count in zip(searches, counts, strict=True)
            if count < role.replicas
        ]

    if when_idle := shortfalls(gang.count_placed(roles, lambda capacity: capacity.total)):
        message = "The pods cannot all run at once, even on an idle cluster."
        yield causes.GANG_DOES_NOT_FIT.finding(Fault(message, when_idle, severity=None if is_gang else WARNING))
    elif now := shortfalls(gang.count_placed(roles, lambda capacity: capacity.free)):
        busy_resources = dict.fromkeys(
            key for _, search in searches for candidate in search.possible for key in candidate.exceeds_free
        )
        needed = " and ".join(busy_resources) or "capacity"
        message = f"The job has to wait, because other pods are using the {needed} it needs."
        yield causes.GPUS_BUSY.finding(Fault(message, now))


def _event_findings(state: ClusterState, fits_now: bool | None) -> Iterator[Finding]:
    """Report failures of other pods in the namespace. They are warnings, because this pod may not be affected."""
    handlers = {
        _runtime_handler(role.pod["spec"], state) or role.pod["spec"].get("runtimeClassName")
        for role in state.workload.roles
    }
    handler_events = [event for event in state.events if any(f'"{name}"' in event for name in handlers if name)]
    for cause, events in (
        (causes.RUNTIME_HANDLER_NOT_CONFIGURED, handler_events),
        (causes.CLOUD_GPU_QUOTA, () if fits_now else state.events),
    ):
        for ranked in explain_text("\n".join(events)):
            if ranked.finding.code == cause.code:
                yield cause.finding(
                    Fault("A recent event in the namespace reports this problem.", [ranked.text], severity=WARNING)
                )


def _visibility_gaps(state: ClusterState) -> Iterator[Finding]:
    gaps = {
        "you are not allowed to list nodes, so their GPUs, labels and taints are unknown": state.capacities is None,
        "you are not allowed to list pods in other namespaces, so busy GPUs may look free": (
            state.capacities is not None and not state.sees_all_pods
        ),
        "you are not allowed to list quotas, so they were checked for one pod at most": state.quotas is None,
        "you are not allowed to list runtime classes": state.runtime_classes is None and state.dry_run_error,
        f"no dry run was possible: {state.dry_run_error}": state.dry_run_error,
    }
    unseen = [gap for gap, applies in gaps.items() if applies]
    if evidence := unseen + _caveats(state.workload):
        finding = causes.CLUSTER_NOT_SEEN.finding(Fault("This verdict is partial.", evidence))
        yield finding if unseen else finding._replace(fix="Once the pods exist, run `gpuflow explain --pod` on them.")


def _caveats(workload: Workload) -> list[str]:
    features = dict.fromkeys(feature for role in workload.roles for feature in unmodelled_constraints(role.pod["spec"]))
    return [
        *workload.unevaluated,
        *([f"the pod's {', '.join(features)} may rule out further nodes"] if features else []),
        *([f"the job starts when Kueue admits it from the queue `{workload.queue}`"] if workload.queue else []),
        *(["the job is suspended"] if workload.is_suspended and not workload.queue else []),
    ]
