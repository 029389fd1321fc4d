"""Decides which GPU nodes a task selects or avoids, and records the reasons and warnings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...catalog import GpuModel, models_named
from ...catalog.labels import CLOUDS
from ...catalog.platforms import GFD_MIG, GFD_SHARED, OPTIONAL_LABELS
from ...errors import PlanError
from ...site import Site
from ...spec import GpuSpec
from ..hardware import Hardware, describe, site_gpus
from ..notes import Notes, PlanWarning
from . import autopilot, flyte_accelerator, node_affinity
from .node_affinity import CUSTOM_SCHEME, Term, label_key, label_values, site_label_values

# Preference weights are far apart, because the scheduler's other scores would outweigh small differences.
_FIRST_WEIGHT = 100


class NodeSelection(NamedTuple):
    terms: Sequence[Term] = ()
    preferred: Sequence[tuple[int, Term]] = ()  # (weight, term)
    models: Sequence[GpuModel] = ()  # the models that `terms` select, if a user's selector for one can replace `terms`
    accelerator: str | None = None  # Flyte's name for the model, in place of terms


def select_nodes(
    spec: GpuSpec, site: Site, hardware: Hardware, usable: Sequence[GpuModel], notes: Notes, has_queue: bool
) -> NodeSelection:
    """`usable` is the subset of `hardware.gpus` that the chosen build runs on."""
    if autopilot.needs_selector(site, hardware):
        return NodeSelection([autopilot.select_one(spec, site, hardware, usable, notes)], models=usable)
    has_minimums = bool(spec.min_memory or spec.min_capability)
    offered = [gpu for gpu in site_gpus(site) if gpu.vendor == hardware.vendor]
    usable_names = {gpu.name for gpu in usable}
    unusable = [gpu for gpu in hardware.gpus if gpu.name not in usable_names]
    if hardware.named_by == "site":
        needs_selection = len(usable) < len(offered) and (has_minimums or bool(unusable))
    else:
        needs_selection = bool(spec.models) or has_minimums
    all_offered_are_usable = bool(offered) and len(usable) == len(offered)
    uses_accelerator = site.labels == "flyte" and hardware.vendor == "nvidia" and (needs_selection or spec.mig)
    if uses_accelerator and (device := flyte_accelerator.select_one(spec, site, hardware, usable, notes)):
        return NodeSelection(accelerator=device)
    schemes = _schemes(spec, site, hardware.vendor)
    if has_queue and needs_selection and len(schemes) > 1:
        schemes = _scheme_for_kueue(schemes, site, usable, notes)
    terms: list[Term] = []
    if needs_selection or _selects_by_mig_profile(spec, site):
        for scheme in schemes:
            if scheme == "gfd" and hardware.named_by == "catalog" and not _selects_by_mig_profile(spec, site):
                terms += node_affinity.terms_for_minimums(spec)
            else:
                terms += node_affinity.terms_for_models(usable, scheme, site, _suffixes(spec, site))
        _explain(terms, schemes, site, hardware, usable, all_offered_are_usable=all_offered_are_usable, notes=notes)
        if spec.models and not offered and "azure" in schemes:
            notes.warnings += _variants_left_out(usable)
    elif spec.min_memory and site.mig_strategy == "single" and site.labels == "gfd":
        terms = node_affinity.terms_for_minimums(spec)
        notes.reasons.append("Selects nodes by GPU memory, since the site offers MIG slices under the same key.")
        notes.warnings += _optional_label_warnings(usable, ["gfd"], site, hardware)
    is_replaceable = terms and not (site.mig_strategy == "single" and (spec.mig or spec.min_memory))
    if hardware.named_by == "catalog" and unusable and site.labels != "any":
        avoided = [
            expression for scheme in schemes for expression in node_affinity.exclusion(unusable, usable, scheme, site)
        ]
        if avoided and (not terms or "gfd" in schemes):
            notes.reasons.append("Avoids nodes whose labels name a GPU that the build cannot use.")
            terms = [[*term, *avoided] for term in terms or [[]]]
    return NodeSelection(
        terms=terms, preferred=_preferences(spec, site, usable, schemes, notes), models=usable if is_replaceable else ()
    )


def _scheme_for_kueue(schemes: list[str], site: Site, usable: Sequence[GpuModel], notes: Notes) -> list[str]:
    """Choose a single scheme for Kueue.

    Kueue drops from a term any label that its flavors do not have, and a term that ends up empty matches every flavor.
    """
    if site.labels == "any" and not site.model_label:
        raise PlanError(
            f"the job is in a Kueue queue, but site `{site.name}` does not say which node label identifies the "
            "GPU. With several labels, Kueue could admit the job to another GPU's quota, where it never starts. Set "
            "the site's `labels` or `model_label` to the one in the ResourceFlavors, as `gpuflow site detect` does."
        )
    # If the site's labels are only assumed, prefer the instance type, which every node has.
    ranked = schemes[::-1] if "labels" in site.assumed else schemes
    chosen = next((scheme for scheme in ranked if any(label_values(gpu, scheme, site) for gpu in usable)), ranked[0])
    notes.reasons.append(f"Selects only by `{label_key(chosen, site)}`, so Kueue's flavors must have that label.")
    return [chosen]


def _selects_by_mig_profile(spec: GpuSpec, site: Site) -> bool:
    return bool(spec.mig) and site.mig_strategy == "single"


def _suffixes(spec: GpuSpec, site: Site) -> list[str]:
    """Only a single-GPU request may use time-sliced nodes, because two shares may be on the same GPU."""
    profile = f"{GFD_MIG}{spec.mig}".replace("+", ".") if _selects_by_mig_profile(spec, site) else ""
    return [profile, profile + GFD_SHARED] if spec.count == 1 else [profile]


def _schemes(spec: GpuSpec, site: Site, vendor: str) -> list[str]:
    """The built-in schemes cover only NVIDIA's models, so other vendors can use only the site's `model_label`."""
    if _selects_by_mig_profile(spec, site):
        return ["gfd"]
    return [scheme for scheme in node_affinity.schemes_of(site) if vendor == "nvidia" or scheme == CUSTOM_SCHEME]


def _preferences(
    spec: GpuSpec, site: Site, usable: Sequence[GpuModel], schemes: list[str], notes: Notes
) -> list[tuple[int, Term]]:
    ranked = {}
    for name in spec.prefer:
        gpus = [gpu for gpu in models_named(name, site.models) if gpu in usable]
        terms = [
            term
            for scheme in schemes
            for term in node_affinity.terms_for_models(gpus, scheme, site, _suffixes(spec, site))
        ]
        if terms:
            ranked[name] = terms
        else:
            why = "no known node label selects it" if gpus else "the site, the minimums or the build rule it out"
            notes.warn("preference-ignored", f"The preference for the {name} has no effect: {why}.")
    if ranked:
        notes.reasons.append(f"Prefers {', then '.join(ranked)}, which the scheduler weighs against its other scores.")
        preferred = [gpu for name in ranked for gpu in models_named(name, site.models) if gpu in usable]
        if not spec.models:
            notes.warnings += _optional_label_warnings(preferred, schemes, site, None)
    steps = max(2, len(ranked) - 1)
    weights = [round(_FIRST_WEIGHT ** (1 - rank / steps)) for rank in range(len(ranked))]
    return [(weight, term) for weight, terms in zip(weights, ranked.values(), strict=True) for term in terms]


def _explain(
    terms: list[Term],
    schemes: list[str],
    site: Site,
    hardware: Hardware,
    usable: Sequence[GpuModel],
    *,
    all_offered_are_usable: bool,
    notes: Notes,
) -> None:
    is_named = hardware.named_by != "catalog"
    unlabeled = [gpu for gpu in usable if is_named and not any(label_values(gpu, scheme, site) for scheme in schemes)]
    named = [gpu for gpu in usable if not terms or gpu not in unlabeled] if is_named else usable
    wanted = " or ".join(gpu.name for gpu in named) if is_named else "a GPU that meets the spec's minimums"
    labels = site.model_label or site.labels
    if not terms and all_offered_are_usable:
        notes.reasons.append(f"Needs no node selection: site `{site.name}` has only {wanted}.")
    elif not terms and schemes:
        alternative = "remove its `model_label`" if site.model_label else 'set `labels = "none"`'
        raise PlanError(
            f"the `{labels}` node labels of site `{site.name}` have no known value for {wanted}. Add one to "
            f"the site's `label_values`, or {alternative} so that only the check verifies the model."
        )
    elif not terms:
        notes.warn(
            "gpu-not-selected",
            f"No node label selects {wanted} here, so the pod may land on another GPU, and the check then stops "
            "it. Set the site's `model_label` to such a label, or pin the nodes with its `node_selector`.",
        )
    elif site.labels == "any":
        notes.reasons.append(
            f"Selects {wanted} by any known label scheme (the clouds' labels and instance types, GPU Feature "
            "Discovery), since the site names none. A cluster with none of those labels leaves the pod pending: see "
            "`gpuflow site detect`."
        )
    else:
        by_type = ", or by instance type" if schemes[-1] in CLOUDS else ""
        how = "instance type" if schemes[0] in CLOUDS else f"the site's `{labels}` node labels{by_type}"
        notes.reasons.append(f"Selects {wanted} by {how}.")
    if terms and unlabeled:
        names = " or ".join(gpu.name for gpu in unlabeled)
        notes.warn(
            "gpus-left-out",
            f"No known node label selects the {names}, so the pod is limited to the other models. To allow more, add "
            "their labels to the site's `label_values`.",
        )
    if terms and hardware.named_by == "site" and len(usable) < len(hardware.gpus):
        left_out = [gpu for gpu in hardware.gpus if gpu not in usable]
        notes.reasons.append(f"Leaves out the site's {describe(left_out)}, which the build cannot use.")
    if terms:
        notes.warnings += _optional_label_warnings(named, schemes, site, hardware)


def _variants_left_out(usable: Sequence[GpuModel]) -> list[PlanWarning]:
    """Warn of variants that a model's name excludes. For example, some of Azure's "H100" machines have an H100 NVL."""
    names = [gpu.name for gpu in usable]
    azure_models = sorted({instance.model for instance in CLOUDS["azure"].values()})
    return [
        PlanWarning(
            "gpus-left-out",
            f"The {name} does not include the {variant}, which some of Azure's {name} machines have. To allow those, "
            f"ask for `{name},{variant}`.",
        )
        for name in names
        for variant in azure_models
        if variant.startswith(f"{name}-") and variant not in names
    ]


def _optional_label_warnings(
    gpus: Sequence[GpuModel], schemes: list[str], site: Site, hardware: Hardware | None
) -> list[PlanWarning]:
    """Warn of GPUs that can be selected only by a label that the platform does not set by default.

    A site that sets `labels`, or a model's `label_values`, is assumed to have the label.
    """
    if site.preset not in OPTIONAL_LABELS or "labels" not in site.assumed or schemes[0] in CLOUDS:
        return []
    affected = [
        gpu
        for gpu in gpus
        if not site_label_values(gpu, schemes[0], site)
        and not any(label_values(gpu, scheme, site) for scheme in schemes[1:])
    ]
    by_minimums = hardware is not None and hardware.named_by == "catalog"
    if not affected or (by_minimums and len(affected) < len(gpus)):
        return []
    wanted = "a GPU" if by_minimums else f"the {' or '.join(gpu.name for gpu in affected)}"
    key = "`nvidia.com/gpu.*`" if by_minimums and schemes[0] == "gfd" else f"`{label_key(schemes[0], site)}`"
    return [
        PlanWarning(
            "label-may-be-missing",
            f"Selecting {wanted} requires the node label {key}, which needs {OPTIONAL_LABELS[site.preset]}. No node "
            f'matches without it. If the nodes have it, set `labels = "{site.labels}"` in the site, as '
            "`gpuflow site detect` does.",
        )
    ]
