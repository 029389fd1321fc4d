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
_KINDS_WITH_SHM = ("Ray", "LLMInferenceService", "DynamoGraphDeployment")  # kinds whose operator mounts /dev/shm
_MAX_GPUS_PER_NODE = 8  # few node types have more


class Context(NamedTuple):
    """What the rules need to know besides the pod itself."""

    site: Site
    config_maps: variables.ConfigMaps
    claims: Definitions
    is_patch: bool  # a kustomization lists the pod's file as a patch


class _SelectedLabel(NamedTuple):
    key: str
    value: str
    line: int


def check_pod(pod: Pod, context: Context, has_bad_request: bool) -> Iterator[Location]:
    """`has_bad_request` means that a misplaced or misspelt GPU key was found, so the author intended a GPU."""
    site, selected = context.site, _selected_labels(pod)
    on_gke = any(label.key == MODEL_LABELS["gke"] for label in selected)
    driver_dir = site.driver_library_dir or (PRESETS["gke"]["driver_library_dir"] if on_gke else None)
    with_gpus = [(container, gpus) for container in pod.containers if (gpus := _gpus(pod, container, context))]
    for container in [container for container, _ in with_gpus] or (pod.containers if has_bad_request else []):
        yield from variables.check_library_path(variables.variables_of(container, context.config_maps), driver_dir)
    models = _selected_models(selected, site)
    for container, gpus in with_gpus:
        yield from _check_container(pod, container, gpus, context, _takes_whole_node(selected, sum(gpus.values())))
        if "image" in container and "nvidia" in map(vendor_of, gpus):
            offered = site_gpus(site)
            candidates = [gpu for gpu in models if gpu in offered] or models or offered
            yield from check_image(str(container["image"]), container.lines["image"], candidates, site)
    if with_gpus and selected:
        yield from against_site.check_models(models, selected[0].line, site)
    if not _is_partial(pod, context):  # these rules report missing fields, which a patch's base may supply
        yield from check_claims(pod, context.claims)
        yield from _check_missing(pod, context, [gpus for _, gpus in with_gpus], has_bad_request)


def _check_missing(
    pod: Pod, context: Context, gpus: list[dict[str, float]], has_bad_request: bool
) -> Iterator[Location]:
    has_no_gpu = not gpus and not has_bad_request and not _may_get_gpus_otherwise(pod, context.config_maps)
    if gpus or has_no_gpu:
        yield from commands.check_ray_group(pod, sum(sum(counts.values()) for counts in gpus))
    if gpus:
        is_nvidia = (
            any(vendor_of(key) == "nvidia" for counts in gpus for key in counts) and "resourceClaims" not in pod.spec
        )
        yield from against_site.check_placement(pod, context.site, is_nvidia, _is_complete(pod))
    elif has_no_gpu and (selected := [label for label in _selected_labels(pod) if label.key != INSTANCE_TYPE]):
        key, value, line = selected[0]
        # A helper pod may run on a GPU node on purpose, and an operator may add the request.
        is_certain = _is_complete(pod) and "Launcher" not in pod.path
        fault = Fault(
            f"The pod selects nodes with {key}={value}, but requests no GPU.", severity=None if is_certain else WARNING
        )
        yield Location(line, causes.GPU_REQUEST_DROPPED, fault)


def _is_complete(pod: Pod) -> bool:
    """Whether the pod runs as written. For other kinds, an operator may add fields."""
    return pod.owner.get("kind") in WORKLOADS


def _is_partial(pod: Pod, context: Context) -> bool:
    """Whether the pod is a patch: a kustomization lists it as one, or a container has no image."""
    return context.is_patch or (_is_complete(pod) and not all("image" in container for container in pod.containers))


def _gpus(pod: Pod, container: Map, context: Context) -> dict[str, float]:
    """The container's GPU counts by resource key, including the claims that the input defines.

    A claim is counted under its vendor's default key. A claim for all of a node's GPUs counts as infinite.
    """
    gpus = gpus_of(container)
    for claim in (claim for claim in claims_of(pod.spec, context.claims) if claim.name in names_used(container)):
        for choices in claim.requests():
            if key := DEFAULT_KEYS.get(GPU_CLASSES.get(choices[0].device_class, "")):
                gpus[key] = gpus.get(key, 0) + max(choice.count or math.inf for choice in choices)
    return gpus


def _selected_labels(pod: Pod) -> list[_SelectedLabel]:
    """The GPU model and instance type labels in the pod's node selector and required affinity."""
    selector, keys = table(pod.spec, "nodeSelector"), (*MODEL_LABELS.values(), INSTANCE_TYPE)
    found = [_SelectedLabel(key, str(selector[key]), selector.lines[key]) for key in keys if key in selector]
    for expression, _ in walk(table(pod.spec, "affinity", "nodeAffinity", REQUIRED)):
        if (
            expression.get("key") in keys
            and expression.get("operator") == "In"
            and isinstance(expression.get("values"), list)
        ):
            found += [_SelectedLabel(expression["key"], str(value), expression.line) for value in expression["values"]]
    return found


def _selected_models(selected: list[_SelectedLabel], site: Site) -> list[GpuModel]:
    """Empty if any label value is unknown, because that value could mean any model."""
    site_models = {
        value: models_named(name, site.models) for name, values in site.label_values.items() for value in values
    }
    named = [site_models.get(label.value) or models_for_label(label.key, label.value) for label in selected]
    return list(dict.fromkeys(gpu for gpus in named for gpu in gpus)) if all(named) else []


def _takes_whole_node(selected: list[_SelectedLabel], count: float) -> bool:
    sizes = [INSTANCE_TYPES[label.value].gpus for label in selected if label.value in INSTANCE_TYPES]
    return count >= max(sizes, default=_MAX_GPUS_PER_NODE)


def _is_privileged(container: Map) -> bool:
    return table(container, "securityContext").get("privileged") is True


def _may_get_gpus_otherwise(pod: Pod, config_maps: variables.ConfigMaps) -> bool:
    """Node agents, dynamic resource claims and GPU-sharing schedulers all get GPUs without the usual resource key."""
    metadata_keys = [*table(pod.metadata, "annotations"), *table(pod.metadata, "labels")]
    return (
        pod.owner.get("kind") == "DaemonSet"
        or bool(pod.spec.keys() & {"resourceClaims", "podSpecPatch"})
        or any(
            ("/" in str(name) and "gpu" in str(name).lower()) or str(name).startswith("gpu-") for name in metadata_keys
        )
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
    count, env = sum(gpus.values()), variables.variables_of(container, context.config_maps)
    is_count_known = count < math.inf and all(
        parse_quantity(table(container, "resources", "limits").get(key, 1)) for key in gpus
    )
    locations: list[Location] = []
    if any(vendor_of(key) == "nvidia" for key in gpus):
        locations += variables.check_nvidia(env, count if is_count_known else float("inf"), _is_privileged(container))
    if _is_privileged(container):
        fault = Fault("A privileged container sees every GPU on its node.")
        line = table(container, "securityContext").lines["privileged"]
        locations.append(Location(line, allocation.more_gpus_than_requested, fault))
    yield from (
        location for location in locations if not takes_node or location.cause != allocation.more_gpus_than_requested
    )
    if is_count_known and not _is_privileged(container):
        yield from commands.check_command(pod, container, gpus, env)
    if not _is_partial(pod, context) and not str(container.get("name")).startswith(INIT_PREFIX):
        yield from _check_shm(pod, container, count)


def _check_shm(pod: Pod, container: Map, count: float) -> Iterator[Location]:
    mount = next(
        (entry for entry in tables(container, "volumeMounts") if str(entry.get("mountPath")).rstrip("/") == SHM_PATH),
        None,
    )
    gets_shm = pod.spec.get("hostIPC") is True or str(pod.owner.get("kind")).startswith(_KINDS_WITH_SHM)
    if mount is None and 1 < count < math.inf and not gets_shm:
        message = f"{count:g} GPUs exchange data through {SHM_PATH}, which has 64 MB unless a volume is mounted there."
        yield Location(
            container.lines["resources"],
            allocation.shm_too_small,
            Fault(message, fix=f"Mount an `emptyDir` with `medium: Memory` at {SHM_PATH}."),
        )
    volume = next(
        (
            table(entry, "emptyDir")
            for entry in tables(pod.spec, "volumes")
            if mount and entry.get("name") == mount.get("name")
        ),
        Map(),
    )
    size, memory = volume.get("sizeLimit"), table(container, "resources", "limits").get("memory")
    if len(pod.containers) == 1 and (parse_quantity(size) or 0) > (parse_quantity(memory) or float("inf")):
        message = f"{SHM_PATH} has a `sizeLimit` of {size}, but the kubelet caps it at the memory limit of {memory}."
        fix = f"Raise the container's memory limit above {size}, or lower the `sizeLimit`."
        yield Location(volume.lines["sizeLimit"], allocation.shm_too_small, Fault(message, fix=fix))
