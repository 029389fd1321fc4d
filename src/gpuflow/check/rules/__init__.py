"""Rules judge and never look."""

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
    "A part of the check itself failed or ran out of time. That alone never stops a task.",
    "This says nothing about the GPU. If it recurs, report it with the output of `gpuflow check --json`.",
    severity=WARNING,
    blame=NODE,
)

# Why no GPU answers. The rules run only if the device probe finished.
_NO_GPU = (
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

# Chains are independent of each other. Within one, later causes would be consequences of an earlier one, so
# the first error ends it.
_BUILD_AND_GPU = (builds.gpu_too_old_for_build, builds.gpu_too_new_for_build, builds.ptx_newer_than_driver)
_OF_SOFTWARE = (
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
    _NO_GPU,
    (models.wrong_gpu, *_BUILD_AND_GPU),
    *_OF_SOFTWARE,
    (network.nccl_wrong_interface, network.rdma_misconfigured),
    (allocation.more_gpus_than_requested,),
    (allocation.shm_too_small,),
)
# A build may be too new for one of a target's models, and too old for another.
_FOR_A_TARGET = (*((cause,) for cause in _BUILD_AND_GPU), *_OF_SOFTWARE)
_CHAINED = (cause for chain in CHAINS for cause in chain if cause is not access.jax_kept_on_cpu)
CAUSES = (*_CHAINED, builds.operation_failed, CHECK_INCOMPLETE)
ERROR_CODES = {cause.code for cause in CAUSES if cause.severity == ERROR}


# At an import these would repeat the first report, or take the job's own ranks for neighbours.
_ONLY_AT_START = (health.gpu_occupied, allocation.more_gpus_than_requested, allocation.shm_too_small)


class Verdict(NamedTuple):
    findings: tuple[Finding, ...]
    provisional: Mapping[str, str]  # the errors that are warnings for now, by code, with when they would stop the job


def judge(facts: Facts, expected: Expectation, mode: str) -> Verdict:
    failures = list(facts.failures)
    findings: list[Finding] = []
    provisional: dict[str, str] = {}
    errors = []
    # Most rules read the host's variables, so without those none can be sure.
    is_sure = not any(failure.part == "host probe" for failure in facts.failures)

    def follow(chain: Sequence[Cause]) -> None:
        try:
            view = View(facts, expected)
            for finding, stops in _findings(chain, view) if chain is not _NO_GPU or view.saw_devices else ():
                if finding.severity != ERROR or (is_sure and stops_now(stops, view, mode)):
                    findings.append(finding)
                else:
                    findings.append(finding._replace(severity=WARNING))
                    provisional.update({} if stops == NEVER else {finding.code: stops})
                errors.append(finding.severity == ERROR)
        except Exception as error:  # noqa: BLE001  # a bug of ours must not stop the task
            failures.append(Failure(f"rules from {chain[0].code} on", f"{type(error).__name__}: {error}"))

    for chain in _FOR_A_TARGET if facts.target else CHAINS:
        follow(chain)
    if not any(errors):
        follow([builds.operation_failed])
    if failures:
        evidence = [f"{failure.part}: {failure.error}" for failure in failures]
        findings.append(CHECK_INCOMPLETE.finding(Fault("The check could not look at everything.", evidence)))
    return Verdict(errors_first(findings), provisional)


def _findings(chain: Sequence[Cause], view: View) -> Iterator[tuple[Finding, str]]:
    """Each finding, and when it stops a job."""
    is_import = view.facts.moment is not None and view.facts.moment.library is not None
    for cause in chain:
        assert cause.rule is not None
        fault = None if is_import and cause in _ONLY_AT_START else cause.rule(view)
        if fault is not None:
            # A target has no node to blame.
            finding = cause.finding(fault._replace(blame=TASK) if view.facts.target else fault, view.places)
            yield finding, fault.stops or cause.stops
            if finding.severity != WARNING:
                return


def not_checked(facts: Facts, expected: Expectation) -> tuple[str, ...]:
    """What a reader might take an "ok" to cover, and it does not."""
    view = View(facts, expected)
    gaps = []
    if facts.target:
        gaps += ["the machine itself", *([] if view.gpus else ["the GPU's model"])]
        gaps += ["the driver's version"] if expected.vendor == "nvidia" and not view.driver_cuda else []
        if not view.frameworks:
            gaps.append(f"any framework (none is installed in {facts.host.python or 'this Python'})")
    elif not view.saw_devices:
        gaps.append("the GPUs")
    elif expected.vendor != "nvidia":
        lacks_size = (expected.min_memory_gb or expected.models) and not all(gpu.memory_mib for gpu in view.gpus)
        gaps.append("the user-mode driver" + (" and GPU memory" if lacks_size else ""))
    for build in view.gpu_builds:
        unread = [] if build.architectures else ["architectures"]
        unread += [] if build.libraries else ["libraries"]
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
