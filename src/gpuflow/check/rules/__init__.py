"""The rules, which evaluate the facts that the probes collected and never inspect the machine themselves."""

from __future__ import annotations

from typing import Iterator, Mapping, NamedTuple, Sequence

from ..cause import ERROR, NEVER, NODE, TASK, WARNING, Cause, Fault, Finding, errors_first
from ..expectation import Expectation
from ..facts import Facts, Failure
from . import (
    access,
    allocation,
    builds,
    compilers,
    driver,
    extensions,
    frameworks,
    health,
    injection,
    libraries,
    models,
    network,
)
from .stopping import stops_now
from .view import View

CHECK_INCOMPLETE = Cause(
    "check-incomplete",
    "Part of the check itself failed or timed out. This alone never stops a task.",
    "This says nothing about the GPU. If it recurs, report it with the output of `gpuflow check --json`.",
    severity=WARNING,
    blame=NODE,
)

# Reasons why GPUs are missing or unusable. These rules run only if the device probe finished.
_DEVICE_CHAIN = (
    injection.gpu_not_requested,
    driver.compat_libcuda_mismatch,
    driver.forward_compat_unsupported,
    driver.driver_library_mismatch,
    driver.fabric_manager_not_ready,
    driver.mps_unreachable,
    injection.driver_not_on_library_path,
    injection.driver_capabilities_missing,
    access.visible_devices_wrong,
    injection.driver_not_injected,
    access.device_access_denied,
    access.device_permission,
    injection.assigned_gpu_hidden,
    driver.nvidia_uvm_missing,
    health.gpu_hardware_fault,
    driver.driver_error,
    injection.no_gpu_found,
    allocation.several_mig_slices,
    allocation.too_few_gpus,
    allocation.ranks_exceed_gpus,
    allocation.gpu_bound_per_task,
    health.gpu_occupied,
)

# Chains are independent of each other. The first error ends a chain, because the causes after it would only be
# consequences of that error.
_BUILD_AND_GPU = (builds.gpu_too_old_for_build, builds.gpu_too_new_for_build, builds.ptx_newer_than_driver)
_SOFTWARE_CHAINS = (
    (builds.driver_too_old,),
    (
        frameworks.framework_missing,
        frameworks.cpu_only_build,
        frameworks.unexpected_build,
        extensions.extension_mismatch,
    ),
    (libraries.cuda_library_missing,),
    (libraries.library_shadowed, libraries.cuda_library_too_old),
    (frameworks.companion_mismatch,),
    (access.jax_kept_on_cpu,),
    (compilers.cuda_toolkit_missing, compilers.toolkit_mismatch, compilers.jit_compiler_missing),
)
CHAINS: tuple[tuple[Cause, ...], ...] = (
    (driver.driver_unresponsive, driver.stub_libcuda),
    _DEVICE_CHAIN,
    (models.wrong_gpu, *_BUILD_AND_GPU),
    *_SOFTWARE_CHAINS,
    (network.nccl_wrong_interface, network.rdma_misconfigured),
    (allocation.more_gpus_than_requested,),
    (allocation.shm_too_small,),
)
# These build rules are not chained, because a build may be too new for one target GPU and too old for another.
_TARGET_CHAINS = (*((cause,) for cause in _BUILD_AND_GPU), *_SOFTWARE_CHAINS)
_CHAINED = (cause for chain in CHAINS for cause in chain if cause is not access.jax_kept_on_cpu)
CAUSES = (*_CHAINED, builds.operation_failed, CHECK_INCOMPLETE)
ERROR_CODES = {cause.code for cause in CAUSES if cause.severity == ERROR}


# At import time, these rules would repeat the first report, or mistake the job's own ranks for other jobs.
_ONLY_AT_START = (health.gpu_occupied, allocation.more_gpus_than_requested, allocation.shm_too_small)


class Verdict(NamedTuple):
    findings: tuple[Finding, ...]
    provisional: Mapping[str, str]  # errors downgraded to warnings for now: code -> when it would stop the job


def judge(facts: Facts, expected: Expectation, mode: str) -> Verdict:
    failures = list(facts.failures)
    findings: list[Finding] = []
    provisional: dict[str, str] = {}
    errors = []
    # Most rules read the host's variables, so no error is certain if the host probe failed.
    has_host_facts = not any(failure.part == "host probe" for failure in facts.failures)

    def run_chain(chain: Sequence[Cause]) -> None:
        try:
            view = View(facts, expected)
            for finding, stops in (
                _findings(chain, view) if chain is not _DEVICE_CHAIN or view.device_probe_finished else ()
            ):
                if finding.severity != ERROR or (has_host_facts and stops_now(stops, view, mode)):
                    findings.append(finding)
                else:
                    findings.append(finding._replace(severity=WARNING))
                    if stops != NEVER:
                        provisional[finding.code] = stops
                errors.append(finding.severity == ERROR)
        except Exception as error:  # noqa: BLE001  # a bug in gpuflow must not stop the task
            failures.append(Failure(f"rules from {chain[0].code} on", f"{type(error).__name__}: {error}"))

    for chain in _TARGET_CHAINS if facts.target else CHAINS:
        run_chain(chain)
    if not any(errors):
        run_chain([builds.operation_failed])
    if failures:
        evidence = [f"{failure.part}: {failure.error}" for failure in failures]
        findings.append(CHECK_INCOMPLETE.finding(Fault("Part of the check did not finish.", evidence)))
    return Verdict(errors_first(findings), provisional)


def _findings(chain: Sequence[Cause], view: View) -> Iterator[tuple[Finding, str]]:
    """Yield each finding of a chain, together with the point at which it stops a job."""
    is_import = view.facts.moment is not None and view.facts.moment.library is not None
    for cause in chain:
        assert cause.rule is not None
        fault = None if is_import and cause in _ONLY_AT_START else cause.rule(view)
        if fault is not None:
            # With `--for`, there is no node to blame.
            finding = cause.finding(fault._replace(blame=TASK) if view.facts.target else fault, view.places)
            yield finding, fault.stops or cause.stops
            if finding.severity != WARNING:
                return


def not_checked(facts: Facts, expected: Expectation) -> tuple[str, ...]:
    """List what the check did not cover, so that a reader does not assume that "ok" includes it."""
    view = View(facts, expected)
    gaps: list[str] = []
    if facts.target:
        gaps += _not_checked_for_target(view)
    elif not view.device_probe_finished:
        gaps.append("the GPUs")
    elif expected.vendor != "nvidia":
        is_memory_unknown = (expected.min_memory_gb or expected.models) and not all(gpu.memory_mib for gpu in view.gpus)
        gaps.append("the user-mode driver" + (" and GPU memory" if is_memory_unknown else ""))
    for build in view.gpu_builds:
        unread = [] if build.architectures else ["architectures"]
        if not build.libraries:
            unread.append("libraries")
        if unread:
            gaps.append(f"{build.name}'s {' and '.join(unread)}")
    gaps += [f"{found.name}'s GPU support" for found in view.frameworks if found.backend is None]
    if facts.operations == ():
        gaps.append("an operation on the GPU")
    if facts.moment and facts.moment.library is None:
        if not view.frameworks:
            gaps.append("the job's GPU libraries")
        elif not facts.host.is_task_interpreter:
            gaps.append(f"any Python but {facts.host.python}")
    return tuple(gaps)


def _not_checked_for_target(view: View) -> Iterator[str]:
    yield "the machine itself"
    if not view.gpus:
        yield "the GPU's model"
    if view.expected.vendor == "nvidia" and not view.driver_cuda:
        yield "the driver's version"
    if not view.frameworks:
        yield f"any framework (none is installed in {view.facts.host.python or 'this Python'})"
