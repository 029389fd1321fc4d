"""Detects a Slurm site's settings.

Administrators choose the names of GRES types, features and partitions freely, but usually include the GPU model.
"""

from __future__ import annotations

import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ...catalog import GpuModel, models_named
from ...catalog.labels import guess_models, name_of
from ...site.slurm_table import BY_MODEL, MIG_PREFIX, NAME
from ..common.scheduler import Detected
from .client import Slurm
from .nodes import Node
from .request import has_features

_PROFILE = re.compile(r"\d+g\.\d+gb")
_SIZE = re.compile(r"(?i)(?<![a-z\d])(?:gpu|vram|gmem|hbm)?(\d{2,3})(?:gb?)?(?![a-z\d])")
_GPU_MEMORY_FEATURE = re.compile(r"(?i)gpu|vram|gmem|hbm|^\d+gb?$")  # not `cores_40` or `mem_32gb`
_PREEMPTIBLE_OR_SHORT = re.compile("preempt|scav|requeue|debug|dev|test|short|interactive")


class _Offer(NamedTuple):
    """One type of GPU on one node."""

    node: Node
    gres_type: str | None
    name: str | None  # of the model, or of the MIG profile


def container_runtime(slurm: Slurm) -> str | None:
    if "--container-image" in slurm.run("sbatch", "--help").output:
        return "pyxis"
    return next(filter(shutil.which, ("apptainer", "singularity")), None)


def detect_slurm_site(nodes: Sequence[Node], runtime: str | None) -> Detected:
    offers = [_Offer(node, gres_type, _name(node, gres_type)) for node in nodes for gres_type in node.gpus]
    by_name: dict[str, list[_Offer]] = defaultdict(list)
    for offer in (offer for offer in offers if offer.name):
        by_name[str(offer.name)].append(offer)
    notes = [] if offers else ["No node lists a GPU as a GRES. That may be intended if jobs get whole nodes."]
    partition = _common_partition(offers)
    model_partitions = {name: _largest_partition(group) for name, group in by_name.items()}
    if _PREEMPTIBLE_OR_SHORT.search(partition or "") and set(model_partitions.values()) - {partition}:
        partition = None
    tables = {
        "gres_types": {name: _gres_type(name, group, notes) for name, group in by_name.items()},
        "features": {name: _feature(name, offers) for name in by_name},
        "partitions": {} if partition else model_partitions,
    }
    slurm: dict[str, Any] = {"partition": partition, "container_runtime": runtime}
    for key, table in tables.items():
        slurm[key] = {name: table[name] for name in sorted(table) if re.fullmatch(BY_MODEL[key][0], table[name] or "")}
    unnamed = {
        f"the type `{offer.gres_type}`" if offer.gres_type else "no type": offer for offer in offers if not offer.name
    }
    for what, offer in unnamed.items():
        gres = f"gpu:{offer.gres_type}:1" if offer.gres_type else "gpu:1"
        notes.append(
            f"Could not identify the model of the GPUs with {what}, for example on {offer.node.name}. Run "
            f"`srun --gres={gres} nvidia-smi -L` to see it, then add it to the site and list all models in `gpus`."
        )
    notes.append("Fill in `driver` from `nvidia-smi`, and the `account` if the cluster needs one.")
    # Omit an incomplete list: the planner would reject the missing model, and choose builds that cannot run on it.
    gpus = [] if unnamed else sorted(filter(None, {_model(offer.node, offer.gres_type) for offer in offers}))
    fields = {"preset": "slurm", "gpus": gpus, "slurm": {key: value for key, value in slurm.items() if value}}
    return Detected({key: value for key, value in fields.items() if value}, notes)


def _name(node: Node, gres_type: str | None) -> str | None:
    profile = _PROFILE.search(gres_type or "")
    return f"{MIG_PREFIX}{profile[0]}" if profile else _model(node, gres_type)


def _model(node: Node, gres_type: str | None) -> str | None:
    """A node's features and partitions identify the model only if the node has a single GPU type."""
    words = (node.features, tuple(partition.name for partition in node.partitions)) if len(node.gpus) == 1 else ((), ())
    return _model_in(_PROFILE.sub("", gres_type or ""), *words)


@lru_cache(maxsize=4096)
def _model_in(gres_type: str, features: tuple[str, ...], partitions: tuple[str, ...]) -> str | None:
    for words in ([gres_type], features, partitions):
        found = [gpu for word in words for gpu in _models_in(word)]
        if len({gpu.family for gpu in found}) == 1:
            sizes = {*map(int, _SIZE.findall(gres_type)), *(size for word in features for size in _sizes_in(word))}
            distinct = list(dict.fromkeys(found))
            return name_of([gpu for gpu in distinct if gpu.memory_gb in sizes] or distinct)
    return None


@lru_cache(maxsize=4096)
def _models_in(word: str) -> tuple[GpuModel, ...]:
    """GeForce cards often go by their number alone, such as `2080ti`."""
    spellings = (word, re.sub(r"(?i)^gpu", "", word), *(f"{brand}{word}" for brand in ("rtx", "gtx")))
    found = (
        models_named(spelling) or guess_models(spelling.replace(":", "_").replace("=", "_")) for spelling in spellings
    )
    return next(filter(None, found), ())


def _sizes_in(feature: str) -> list[int]:
    return [*map(int, _SIZE.findall(feature))] if _GPU_MEMORY_FEATURE.search(feature) or _models_in(feature) else []


def _gres_type(name: str, offers: Sequence[_Offer], notes: list[str]) -> str | None:
    (commonest, _), *others = Counter(offer.gres_type for offer in offers).most_common()
    if others and commonest:
        listed = ", ".join(gres_type or "none" for gres_type, _ in others)
        notes.append(f"A job can request only one GRES type, but the {name} also has these types: {listed}.")
    return commonest


def _feature(name: str, offers: Sequence[_Offer]) -> str | None:
    """The simplest constraint on model and memory features that matches exactly the nodes with this model."""
    matching = {offer.node.features for offer in offers if offer.name == name}
    others = {offer.node.features for offer in offers if offer.name != name}
    family = {gpu.family for gpu in models_named(name)}
    words = sorted({feature for features in matching for feature in features})
    models = [word for word in words if family & {gpu.family for gpu in _models_in(word)}]
    sizes = [word for word in words if {gpu.memory_gb for gpu in models_named(name)} == set(_sizes_in(word))]
    for constraint in filter(None, (*models, "|".join(models), *sizes, *(f"{a}&{b}" for a in models for b in sizes))):
        if all(has_features(features, constraint) for features in matching) and not any(
            has_features(features, constraint) for features in others
        ):
            return constraint
    return None


def _common_partition(offers: Sequence[_Offer]) -> str | None:
    """A partition that contains every kind of GPU, if there is one."""
    kinds: dict[str, set[tuple[str | None, str | None]]] = defaultdict(set)
    for offer in offers:
        for partition in offer.node.partitions:
            kinds[partition.name].add((offer.gres_type, offer.name))
    every_kind = {(offer.gres_type, offer.name) for offer in offers}
    return _largest_partition(offers, [name for name in kinds if kinds[name] == every_kind])


def _largest_partition(offers: Sequence[_Offer], among: Sequence[str] | None = None) -> str | None:
    """The default partition, or else the one with the most offers. Preemptible and short-job partitions rank last."""
    counts = Counter(
        partition for offer in offers for partition in offer.node.partitions if among is None or partition.name in among
    )
    ranked = sorted(
        (partition for partition in counts if re.fullmatch(NAME, partition.name)),
        key=lambda partition: (
            bool(_PREEMPTIBLE_OR_SHORT.search(partition.name)),
            not partition.is_default,
            -counts[partition],
        ),
    )
    return ranked[0].name if ranked else None
