"""Rules that check a GPU pod against its site: the GPU models, the runtime class and the taints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ....catalog import GpuModel
from ....check.cause import WARNING, Fault
from ....check.rules import injection
from ....explain.causes.cluster import MISSING_TOLERATION, SELECTOR_MATCHES_NO_NODE
from ....plan.hardware import site_gpus
from ....site import Site
from ...common.location import Location
from ..api.manifests import Pod, tables
from ..api.scheduling import taint_text, tolerates


def check_models(selected: Sequence[GpuModel], line: int, site: Site) -> Iterator[Location]:
    offered = {gpu.name for gpu in site_gpus(site)}
    if selected and offered and offered.isdisjoint(gpu.name for gpu in selected):
        wanted = " or ".join(dict.fromkeys(gpu.name for gpu in selected))
        message = f"The pod selects the {wanted}, but site `{site.name}` has only {', '.join(site.gpus)}."
        yield Location(line, SELECTOR_MATCHES_NO_NODE, Fault(message))


def check_placement(pod: Pod, site: Site, is_nvidia: bool, is_complete: bool) -> Iterator[Location]:
    if "runtimeClassName" in str(pod.spec.get("podSpecPatch")):
        is_nvidia = False
    if is_nvidia and site.runtime_class and not pod.spec.get("runtimeClassName"):
        # The GPU Operator can also make NVIDIA's runtime the default one.
        is_certain = site.preset != "gpu-operator" and is_complete
        message = (
            f"Site `{site.name}` needs `runtimeClassName: {site.runtime_class}` on GPU pods, but this pod has none."
        )
        fix = f"Add `runtimeClassName: {site.runtime_class}` to the pod's `spec`, or let `gpuflow patch` add it."
        fault = Fault(message, severity=None if is_certain else WARNING, fix=fix)
        yield Location(pod.spec.line, injection.driver_not_injected, fault)
    pod_tolerations: list[Any] = tables(pod.spec, "tolerations")
    for toleration in site.tolerations:
        taint = {"effect": "NoSchedule", **toleration}
        if (
            toleration.get("key")
            and not tolerates(pod_tolerations, taint)
            and not (
                toleration.get("operator") == "Exists"
                and any(existing.get("key") == taint["key"] for existing in pod_tolerations)
            )
        ):
            fault = Fault(
                f"The pod does not tolerate {taint_text(taint)}, a taint at site `{site.name}`.", severity=WARNING
            )
            yield Location(pod.spec.lines.get("tolerations", pod.spec.line), MISSING_TOLERATION, fault)
