"""Where a task runs: its resources, its runtime class, and the nodes that it may use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...catalog.platforms import ARCH_LABEL, GKE_PARTITION, MODEL_LABELS
from ...catalog.resource_keys import DEFAULT_KEYS, is_whole_gpu
from ...credentials import masked_repr
from ...errors import PlanError
from ...frozen import FrozenDict, freeze, unpickle
from ...site import Site
from ...spec import GpuSpec
from ..hardware import Hardware
from ..notes import Notes
from .library_path import LIBRARY_PATH, with_driver_dir
from .node_selection import NodeSelection


@dataclass(frozen=True)
class Placement:
    resources: Mapping[str, int] = field(default_factory=FrozenDict)  # empty for a CPU task
    runtime_class: str | None = None
    node_selector: Mapping[str, str] = field(default_factory=FrozenDict)
    node_terms: Sequence[Sequence[Mapping[str, Any]]] = ()  # a node must match all expressions of one term
    tolerations: Sequence[Mapping[str, Any]] = ()
    pod_labels: Mapping[str, str] = field(default_factory=FrozenDict)
    shm: str | None = None
    env: Mapping[str, str] = field(default_factory=FrozenDict)
    preferred_terms: Sequence[Mapping[str, Any]] = ()  # as in a pod's preferred node affinity
    queue: str | None = None  # the Kueue queue
    # If the user's pod already selects only among these models, gpuflow adds no model selection.
    models: Sequence[str] = field(default=(), compare=False)
    sbatch: Mapping[str, str] = field(default_factory=FrozenDict)  # on a Slurm site: options, by their long names
    avoid_failed_nodes: bool = False  # for Argo's retries
    accelerator: Mapping[str, str] = field(default_factory=FrozenDict)  # Flyte's `device` and `partition_size`

    __setstate__ = unpickle
    __repr__ = masked_repr

    def __post_init__(self) -> None:
        for name in self.__dataclass_fields__:
            object.__setattr__(self, name, freeze(getattr(self, name)))

    @property
    def gpu_count(self) -> int:
        """The number of GPUs, slices or shares per task. 0 for a CPU task."""
        return sum(self.resources.values())

    @property
    def gpu_key(self) -> str | None:
        """The Kubernetes resource name under which the GPUs are requested."""
        return next(iter(self.resources), None)

    @property
    def native_vendor(self) -> str | None:
        """The vendor, if `gpu_key` is that vendor's default key. Orchestrators natively support only those keys."""
        return next((vendor for vendor, key in DEFAULT_KEYS.items() if key == self.gpu_key), None)

    @property
    def gpu_request(self) -> str:
        """For messages: `nvidia.com/gpu: 2`, or `no GPU`."""
        return f"{self.gpu_key}: {self.gpu_count}" if self.gpu_count else "no GPU"


def place(spec: GpuSpec, site: Site, hardware: Hardware, selection: NodeSelection, notes: Notes) -> Placement:
    if spec.count == 0:
        notes.reasons.append("A count of 0 is a CPU task: no GPU key, runtime class, toleration or check.")
        return Placement(shm=spec.shm, env=spec.env)
    key = _resource_key(spec, site, hardware.vendor, notes)
    selector, terms = dict(site.node_selector), list(selection.terms)
    is_pinned = selector.keys() & MODEL_LABELS.values()
    if selection.accelerator and key != DEFAULT_KEYS["nvidia"]:
        raise PlanError(
            f'site `{site.name}` selects a model through Flyte\'s accelerator (`labels = "flyte"`), but Flyte applies '
            f"that only to {DEFAULT_KEYS['nvidia']}, not to `{key}`. Omit the model, or use another label scheme."
        )
    if len(terms) == 1:
        # GKE Autopilot provisions nodes from a nodeSelector, so a single value goes there and not in the affinity.
        for single in [match for match in terms[0] if match["operator"] == "In" and len(match["values"]) == 1]:
            if selector.setdefault(single["key"], single["values"][0]) != single["values"][0]:
                raise PlanError(
                    f"the spec needs nodes with {single['key']}={single['values'][0]}, but site `{site.name}` "
                    f"selects {selector[single['key']]}. Remove that label from the site's `node_selector`."
                )
            terms[0].remove(single)
    accelerator = {"device": selection.accelerator} if selection.accelerator else {}
    if spec.mig and site.mig_strategy == "gke" and site.labels == "flyte":
        accelerator |= {"partition_size": spec.mig} if accelerator else {}
    elif spec.mig and site.mig_strategy == "gke":
        selector[GKE_PARTITION] = spec.mig
    if hardware.arch == "aarch64":
        selector[ARCH_LABEL] = "arm64"
    return Placement(
        resources={key: spec.count},
        runtime_class=_runtime_class(spec, site, hardware.vendor, notes),
        node_selector=selector,
        node_terms=[term for term in terms if term],
        tolerations=_tolerations(site, hardware.vendor, key, notes),
        pod_labels=site.pod_labels,
        shm=spec.shm,
        env=_env(spec, site, hardware.vendor, notes),
        preferred_terms=[
            {"weight": weight, "preference": {"matchExpressions": term}} for weight, term in selection.preferred
        ],
        queue=site.queue,
        accelerator=accelerator,
        avoid_failed_nodes=site.avoid_failed_nodes,
        models=[] if is_pinned else [gpu.name for gpu in selection.models],
    )


def _resource_key(spec: GpuSpec, site: Site, vendor: str, notes: Notes) -> str:
    if spec.mig and spec.resource_key and site.mig_strategy == "mixed" and is_whole_gpu(spec.resource_key):
        raise PlanError(
            f"`{spec.resource_key}` is a whole GPU on site `{site.name}`, not the slice `{spec.mig}`. Omit the "
            "resource key, or set the site's `mig_strategy`."
        )
    if spec.resource_key:
        key, why = spec.resource_key, "the spec names it"
    elif spec.mig and site.mig_strategy == "mixed":
        key, why = f"nvidia.com/mig-{spec.mig.replace('+', '.')}", "the site has a key for each MIG profile"
        if "mig_strategy" in site.assumed:
            notes.warn(
                "mig-strategy-assumed",
                f"No node offers {key} under the GPU Operator's default MIG strategy, which is `single`. Set the "
                "site's `mig_strategy` to the cluster's, as `gpuflow site detect` does.",
            )
    elif vendor in site.resource_keys:
        key, why = site.resource_keys[vendor], f"site `{site.name}` names it"
    else:
        key, why = DEFAULT_KEYS[vendor], "that is the vendor's usual key"
    notes.reasons.append(f"Asks for {key}: {spec.count}, since {why}.")
    return key


def _runtime_class(spec: GpuSpec, site: Site, vendor: str, notes: Notes) -> str | None:
    if spec.runtime_class is not None:
        name, why = spec.runtime_class, "the spec says so"
    elif vendor != "nvidia" and (site.runtime_class or "").startswith("nvidia"):
        name, why = "", f"the site's runtime class is for NVIDIA GPUs, but these are {vendor}"
    else:
        name = site.runtime_class or ""
        why = f"site `{site.name}` " + ("needs it" if name else "names none")
    notes.reasons.append(f"{f'Runtime class `{name}`' if name else 'No runtime class'}, since {why}.")
    return name or None


def _tolerations(site: Site, vendor: str, key: str, notes: Notes) -> list[Mapping[str, Any]]:
    # Nodes are tainted with the vendor's default key, even if they offer slices or shares under another key.
    keys = dict.fromkeys((DEFAULT_KEYS[vendor], key))
    tolerations: list[Mapping[str, Any]] = [
        {"key": taint_key, "operator": "Exists", "effect": "NoSchedule"} for taint_key in keys
    ]
    tolerations += [toleration for toleration in site.tolerations if toleration not in tolerations]
    names = ", ".join(dict.fromkeys(toleration.get("key", "every taint") for toleration in tolerations))
    notes.reasons.append(f"Tolerates {names}, since GPU nodes are tainted to keep other pods off.")
    return tolerations


def _env(spec: GpuSpec, site: Site, vendor: str, notes: Notes) -> dict[str, str]:
    env = dict(spec.env)
    if vendor == "nvidia" and LIBRARY_PATH in env:
        repaired = with_driver_dir(env[LIBRARY_PATH], site.driver_library_dir)
        if repaired != env[LIBRARY_PATH]:
            notes.reasons.append(
                f"Appends {site.driver_library_dir} to {LIBRARY_PATH}, which would otherwise hide the driver."
            )
        env[LIBRARY_PATH] = repaired
    return env
