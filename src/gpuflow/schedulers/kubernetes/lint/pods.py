"""Rules on a whole pod."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ....catalog import GpuModel, models_named
from ....catalog.instance_types import INSTANCE_TYPES
from ....catalog.labels import models_for_label
from ....catalog.platforms import INSTANCE_TYPE, MODEL_LABELS, PRESETS
from ....catalog.resource_keys import DEFAULT_KEYS, vendor_of
from ....check.cause import WARNING, Fault
from ....check.rules import allocation
from ....explain.causes import manifest as causes
from ....formats.quantity import parse_quantity
from ....formats.yaml_reader import Map
from ....plan.hardware import site_gpus
from ....site import Site
from ...common.images import check_image
from ...common.location import Location
from ..api.claims import GPU_CLASSES, Definitions, claims_of, names_used
from ..api.manifests import WORKLOADS, Pod, gpus_of, table, tables, walk
from ..api.scheduling import REQUIRED
from ..pod import SHM_PATH
from ..pod_check import INIT_PREFIX
from . import against_site, commands, variables
from .claims import check_claims

_ORDINARY_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_MOUNT_SHM = ("Ray", "LLMInferenceService", "DynamoGraphDeployment")  # kinds whose operator does
_LARGEST_NODE = 8  # but for a few, in GPUs


class Context(NamedTuple):
    """What a pod is read with."""

    site: Site
    config_maps: variables.ConfigMaps
    claims: Definitions
    is_patch: bool  # a kustomization lists its file as one


class _Selected(NamedTuple):
    key: str
    value: str
    line: int


def check_pod(pod: Pod, context: Context, has_bad_request: bool) -> Iterator[Location]:
    """`has_bad_request` says that a misplaced or misspelt key has been found, so a GPU is meant."""
    site, selected = context.site, _selected_labels(pod)
    on_gke = any(each.key == MODEL_LABELS["gke"] for each in selected)
    directory = site.driver_library_dir or (PRESETS["gke"]["driver_library_dir"] if on_gke else None)
    with_gpus = [(container, gpus) for container in pod.containers if (gpus := _gpus(pod, container, context))]
    for container in [container for container, _ in with_gpus] or (pod.containers if has_bad_request else []):
        yield from variables.check_library_path(variables.variables_of(container, context.config_maps), directory)
    models = _selected_models(selected, site)
    for container, gpus in with_gpus:
        yield from _check_container(pod, container, gpus, context, _takes_whole_node(selected, sum(gpus.values())))
        if "image" in container and "nvidia" in map(vendor_of, gpus):
            offered = site_gpus(site)
            meets = [gpu for gpu in models if gpu in offered] or models or offered
            yield from check_image(str(container["image"]), container.lines["image"], meets, site)
    if with_gpus and selected:
        yield from against_site.check_models(models, selected[0].line, site)
    if not _is_partial(pod, context):  # the rest is about what a pod lacks, and a patch's base may have it
        yield from check_claims(pod, context.claims)
        yield from _check_missing(pod, context, [gpus for _, gpus in with_gpus], has_bad_request)


def _check_missing(
    pod: Pod, context: Context, gpus: list[dict[str, float]], has_bad_request: bool
) -> Iterator[Location]:
    has_none = not gpus and not has_bad_request and not _may_get_gpus_otherwise(pod, context.config_maps)
    if gpus or has_none:
        yield from commands.check_ray_group(pod, sum(sum(each.values()) for each in gpus))
    if gpus:
        is_nvidia = (
            any(vendor_of(key) == "nvidia" for each in gpus for key in each) and "resourceClaims" not in pod.spec
        )
        yield from against_site.check_placement(pod, context.site, is_nvidia, _is_complete(pod))
    elif has_none and (selected := [each for each in _selected_labels(pod) if each.key != INSTANCE_TYPE]):
        key, value, line = selected[0]
        # A helper may run beside a GPU pod on purpose, and an operator may add the request.
        is_alone = _is_complete(pod) and "Launcher" not in pod.path
        fault = Fault(
            f"The pod selects nodes with {key}={value}, and requests no GPU.", severity=None if is_alone else WARNING
        )
        yield Location(line, causes.GPU_REQUEST_DROPPED, fault)


def _is_complete(pod: Pod) -> bool:
    """An operator may add to the pods of other kinds."""
    return pod.owner.get("kind") in WORKLOADS


def _is_partial(pod: Pod, context: Context) -> bool:
    """A patch, which a kustomization names or which leaves out the image."""
    return context.is_patch or (_is_complete(pod) and not all("image" in each for each in pod.containers))


def _gpus(pod: Pod, container: Map, context: Context) -> dict[str, float]:
    """With those of its claims, where the input defines them, under their vendor's usual key. A claim for all of
    a node's GPUs counts as infinite."""
    gpus = gpus_of(container)
    for claim in (each for each in claims_of(pod.spec, context.claims) if each.name in names_used(container)):
        for choices in claim.requests():
            if key := DEFAULT_KEYS.get(GPU_CLASSES.get(choices[0].device_class, "")):
                gpus[key] = gpus.get(key, 0) + max(each.count or math.inf for each in choices)
    return gpus


def _selected_labels(pod: Pod) -> list[_Selected]:
    """Each value of a label that names a GPU model or an instance type."""
    selector, keys = table(pod.spec, "nodeSelector"), (*MODEL_LABELS.values(), INSTANCE_TYPE)
    found = [_Selected(key, str(selector[key]), selector.lines[key]) for key in keys if key in selector]
    for each, _ in walk(table(pod.spec, "affinity", "nodeAffinity", REQUIRED)):
        if each.get("key") in keys and each.get("operator") == "In" and isinstance(each.get("values"), list):
            found += [_Selected(each["key"], str(value), each.line) for value in each["values"]]
    return found


def _selected_models(selected: list[_Selected], site: Site) -> list[GpuModel]:
    """Empty if a value is unknown, since that may be any."""
    own = {value: models_named(name, site.models) for name, values in site.label_values.items() for value in values}
    named = [own.get(each.value) or models_for_label(each.key, each.value) for each in selected]
    return list(dict.fromkeys(gpu for gpus in named for gpu in gpus)) if all(named) else []


def _takes_whole_node(selected: list[_Selected], count: float) -> bool:
    sizes = [INSTANCE_TYPES[each.value].gpus for each in selected if each.value in INSTANCE_TYPES]
    return count >= max(sizes, default=_LARGEST_NODE)


def _is_privileged(container: Map) -> bool:
    return table(container, "securityContext").get("privileged") is True


def _may_get_gpus_otherwise(pod: Pod, config_maps: variables.ConfigMaps) -> bool:
    """Node agents, dynamic resource claims, and the schedulers that share GPUs all do without the usual key."""
    marks = [*table(pod.metadata, "annotations"), *table(pod.metadata, "labels")]
    return (
        pod.owner.get("kind") == "DaemonSet"
        or bool(pod.spec.keys() & {"resourceClaims", "podSpecPatch"})
        or any(("/" in str(mark) and "gpu" in str(mark).lower()) or str(mark).startswith("gpu-") for mark in marks)
        or any(
            _is_privileged(container)
            or "NVIDIA_VISIBLE_DEVICES" in variables.variables_of(container, config_maps)
            or any(
                key not in _ORDINARY_RESOURCES and parse_quantity(count) != 0
                for key, count in table(container, "resources", "limits").items()
            )
            for container in pod.containers
        )
    )


def _check_container(
    pod: Pod, container: Map, gpus: dict[str, float], context: Context, takes_node: bool
) -> Iterator[Location]:
    count, found = sum(gpus.values()), variables.variables_of(container, context.config_maps)
    is_known = count < math.inf and all(
        parse_quantity(table(container, "resources", "limits").get(key, 1)) for key in gpus
    )
    locations: list[Location] = []
    if any(vendor_of(key) == "nvidia" for key in gpus):
        locations += variables.check_nvidia(found, count if is_known else float("inf"), _is_privileged(container))
    if _is_privileged(container):
        fault = Fault("A privileged container sees every GPU of its node.")
        line = table(container, "securityContext").lines["privileged"]
        locations.append(Location(line, allocation.more_gpus_than_requested, fault))
    yield from (each for each in locations if not takes_node or each.cause != allocation.more_gpus_than_requested)
    if is_known and not _is_privileged(container):
        yield from commands.check_command(pod, container, gpus, found)
    if not _is_partial(pod, context) and not str(container.get("name")).startswith(INIT_PREFIX):
        yield from _check_shm(pod, container, count)


def _check_shm(pod: Pod, container: Map, count: float) -> Iterator[Location]:
    mount = next(
        (each for each in tables(container, "volumeMounts") if str(each.get("mountPath")).rstrip("/") == SHM_PATH), None
    )
    gets_shm = pod.spec.get("hostIPC") is True or str(pod.owner.get("kind")).startswith(_MOUNT_SHM)
    if mount is None and 1 < count < math.inf and not gets_shm:
        message = f"{count:g} GPUs exchange data through {SHM_PATH}, which has 64 MB unless a volume is mounted there."
        yield Location(
            container.lines["resources"],
            allocation.shm_too_small,
            Fault(message, fix=f"Mount an `emptyDir` with `medium: Memory` at {SHM_PATH}."),
        )
    volume = next(
        (
            table(each, "emptyDir")
            for each in tables(pod.spec, "volumes")
            if mount and each.get("name") == mount.get("name")
        ),
        Map(),
    )
    size, memory = volume.get("sizeLimit"), table(container, "resources", "limits").get("memory")
    if len(pod.containers) == 1 and (parse_quantity(size) or 0) > (parse_quantity(memory) or float("inf")):
        message = f"{SHM_PATH} has a `sizeLimit` of {size}, but the kubelet caps it at the memory limit of {memory}."
        fix = f"Raise the container's memory limit above {size}, or lower the `sizeLimit`."
        yield Location(volume.lines["sizeLimit"], allocation.shm_too_small, Fault(message, fix=fix))
