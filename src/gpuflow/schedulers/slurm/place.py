"""Places a task on Slurm by choosing the GRES type, features and partitions that select its GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...catalog import GpuModel, models_named
from ...catalog.resource_keys import DEFAULT_KEYS
from ...errors import PlanError
from ...plan.hardware import Hardware, site_gpus
from ...plan.notes import Notes
from ...plan.placement.placement import Placement
from ...site import Site
from ...site.slurm_table import BY_MODEL, MIG_PREFIX, is_slice
from ...spec import GpuSpec

_TABLES = "`slurm.gres_types`, `slurm.features` or `slurm.partitions`"


class _Selection(NamedTuple):
    """The site's names for a set of GPUs. A job can list alternative features and partitions, but only one type."""

    gres_type: str | None = None
    features: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()

    def admits(self, other: _Selection) -> bool:
        return self.gres_type in (None, other.gres_type) and all(
            not ours or not set(ours).isdisjoint(theirs) for ours, theirs in zip(self[1:], other[1:], strict=True)
        )


def place_on_slurm(
    spec: GpuSpec, site: Site, hardware: Hardware, usable: Sequence[GpuModel], notes: Notes
) -> Placement:
    """`usable` is the subset of the hardware's GPUs on which the chosen build runs."""
    common = {name: site.slurm[name] for name in ("account", "qos", "time") if name in site.slurm}
    if spec.count == 0:
        notes.reasons.append("A count of 0 means a CPU task, so there is no GRES, GPU partition or check.")
        return Placement(shm=spec.shm, env=spec.env, sbatch=common)
    wanted, selection = (
        ([], _select_slice(spec, site, notes)) if spec.mig else _select_models(spec, site, hardware, usable, notes)
    )
    options = {
        "gres": ":".join(filter(None, ("gpu", selection.gres_type, str(spec.count)))),
        "constraint": _any_of(selection.features),
        "prefer": _preference(spec, site, wanted, notes),
        "partition": ",".join(selection.partitions) or site.slurm.get("partition"),
    }
    return Placement(
        resources={DEFAULT_KEYS[hardware.vendor]: spec.count},
        shm=spec.shm,
        env=spec.env,
        sbatch={name: value for name, value in (options | common).items() if value},
    )


def _configured_names(site: Site) -> list[str]:
    return list(dict.fromkeys(name for table in BY_MODEL for name in site.slurm.get(table, ())))


def _selection(site: Site, names: Sequence[Sequence[str]]) -> _Selection:
    """A selection that matches any of several GPUs. `names` has a list of names for each GPU, most specific first."""

    def values(table: str) -> tuple[str, ...]:
        known = site.slurm.get(table, {})
        found = [next((known[name] for name in gpu_names if name in known), "") for gpu_names in names]
        return tuple(dict.fromkeys(found)) if all(found) else ()

    types, features, partitions = map(values, BY_MODEL)
    listed = tuple(dict.fromkeys(name for entry in partitions for name in entry.split(",")))
    return _Selection(types[0] if len(types) == 1 else None, features, listed)


def _for_gpus(site: Site, gpus: Sequence[GpuModel]) -> _Selection:
    return _selection(site, [(gpu.name, gpu.family) for gpu in gpus])


def _select_slice(spec: GpuSpec, site: Site, notes: Notes) -> _Selection:
    name = f"{MIG_PREFIX}{spec.mig}"
    selection = _selection(site, [[name]])
    if any(selection):
        notes.reasons.append(f"Selects the slice {spec.mig} by its name on site `{site.name}`.")
    else:
        _report_unselectable(name, site, is_listed=False, notes=notes)
    return selection


def _select_models(
    spec: GpuSpec, site: Site, hardware: Hardware, usable: Sequence[GpuModel], notes: Notes
) -> tuple[list[GpuModel], _Selection]:
    listed = site_gpus(site)
    mapped = [gpu for name in _configured_names(site) if not is_slice(name) for gpu in models_named(name, site.models)]
    offered = list(listed or dict.fromkeys(mapped))
    wanted = [gpu for gpu in usable if gpu in offered]
    unwanted = [gpu for gpu in offered if gpu not in wanted]
    is_constrained = bool(spec.models or spec.min_memory or spec.min_capability)
    selection = _for_gpus(site, wanted)
    if not unwanted and (listed or not is_constrained):
        if is_constrained and len(wanted) > 1:
            notes.reasons.append(f"Requests no GRES type, because site `{site.name}` has only {_either(wanted)}.")
        # Some sites require a type, or have no partition that contains all of their GPUs.
        needs_partition = is_constrained or "partition" not in site.slurm
        return wanted, _Selection(
            gres_type=selection.gres_type, partitions=selection.partitions if needs_partition else ()
        )
    if not any(selection) or any(selection.admits(_for_gpus(site, [gpu])) for gpu in unwanted):
        wanted, selection = _narrowed(spec, site, wanted, unwanted, notes)
    if not any(selection):
        what = _either(wanted) or " or ".join(spec.models) or "a GPU that satisfies the spec"
        _report_unselectable(what, site, is_listed=bool(listed) or not is_constrained, notes=notes)
        return wanted, selection
    notes.reasons.append(f"Selects {_either(wanted)} by its name on site `{site.name}`.")
    if also := [gpu for gpu in unwanted if selection.admits(_for_gpus(site, [gpu]))]:
        notes.warn(
            "gpu-not-selected",
            f"The site uses the same names for the {_either(also)}, so the job may land on that GPU and be stopped by "
            f"the check. To distinguish the models, give each a separate entry in {_TABLES}.",
        )
    return wanted, selection


def _narrowed(
    spec: GpuSpec, site: Site, wanted: list[GpuModel], unwanted: list[GpuModel], notes: Notes
) -> tuple[list[GpuModel], _Selection]:
    """No single request selects exactly the wanted GPUs, so fall back to the best-ranked one that can be selected."""
    order = [gpu for name in (*spec.prefer, *spec.models) for gpu in models_named(name, site.models)]
    ranked = sorted(wanted, key=lambda gpu: (order.index(gpu) if gpu in order else len(order), gpu.memory_gb or 0))
    selections = {gpu: selection for gpu in ranked if any(selection := _for_gpus(site, [gpu]))}
    exact = [
        candidate
        for candidate in selections.values()
        if not any(candidate.admits(_for_gpus(site, [gpu])) for gpu in unwanted)
    ]
    chosen = next(iter(exact or selections.values()), None)
    if chosen is None:
        return wanted, _Selection()
    kept = [gpu for gpu in selections if selections[gpu] == chosen]
    if left_out := [gpu for gpu in wanted if gpu not in kept]:
        notes.warn(
            "gpus-left-out",
            f"A job can name only one GRES type, so it requests the {_either(kept)} but not the "
            f"{_either(left_out)}. To allow all of them, give each an entry in `slurm.features` or `slurm.partitions`.",
        )
    return kept, chosen


def _report_unselectable(what: str, site: Site, is_listed: bool, notes: Notes) -> None:
    if _configured_names(site) and not is_listed:
        raise PlanError(
            f"site `{site.name}` has no GRES type, feature or partition for {what}. Request a GPU that the site lists "
            f"({', '.join(_configured_names(site))}), or add this GPU to its {_TABLES}."
        )
    notes.warn(
        "gpu-not-selected",
        f"Nothing in site `{site.name}` selects {what}, so the job may land on another GPU and be stopped by the "
        f"check. Add the GPU to the site's {_TABLES}, as `gpuflow site detect` does.",
    )


def _preference(spec: GpuSpec, site: Site, wanted: Sequence[GpuModel], notes: Notes) -> str | None:
    """The value for `--prefer`, which takes a single preference, expressed in features."""
    chosen = None
    for name in spec.prefer:
        gpus = [gpu for gpu in models_named(name, site.models) if gpu in wanted]
        features = _for_gpus(site, gpus).features
        if gpus and len(gpus) == len(wanted):
            break
        if features and not chosen:
            chosen = _any_of(features)
            notes.reasons.append(f"Prefers the {name}, unless its nodes are busy.")
        else:
            if chosen:
                why = "Slurm accepts only one preference"
            elif gpus:
                why = "it has no entry in `slurm.features`"
            else:
                why = "it is not among the GPUs that the job can get"
            notes.warn("preference-ignored", f"The preference for the {name} has no effect: {why}.")
    return chosen


def _any_of(features: Sequence[str]) -> str:
    return "|".join(f"({feature})" if len(features) > 1 and "&" in feature else feature for feature in features)


def _either(gpus: Sequence[GpuModel]) -> str:
    return " or ".join(gpu.name for gpu in gpus)
