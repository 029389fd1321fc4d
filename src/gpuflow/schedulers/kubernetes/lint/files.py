"""Linting manifests together, since a ConfigMap or a claim may be in a different file from its pod."""

from __future__ import annotations

import os
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence

from ....catalog.platforms import GKE_PRESETS
from ....errors import InputError
from ....explain.causes import manifest as causes
from ....formats.yaml_reader import Map
from ....plan.placement.library_path import LIBRARY_PATH
from ....site import Site
from ...common.location import Location, SourceFile
from ..api.claims import definitions
from ..api.manifests import gpus_of, load_objects, pods_in, table
from ..kustomize import patch_files
from . import mpi, pods, resources, variables

_BAD_REQUEST_CAUSES = (causes.GPU_KEY_MISPLACED, causes.INVALID_RESOURCE_NAME, causes.GPU_REQUEST_DROPPED)


def check_manifests(
    files: Iterable[SourceFile], site: Site, skip: Callable[[SourceFile, InputError], None], notes: list[str]
) -> Iterator[tuple[SourceFile, Iterable[Location], Sequence[str]]]:
    manifests = []
    for file in files:
        try:
            manifests.append((file, _objects(file)))
        except InputError as error:
            skip(file, error)
    all_objects = [owner for _, objects in manifests for owner in objects]
    in_any_file, claims = _config_maps(all_objects), definitions(all_objects)
    patches = patch_files(file.name for file, _ in manifests)
    places = ["gke", "kubernetes"] if site.preset in GKE_PRESETS else ["kubernetes"]
    for file, objects in manifests:
        in_this_file = _config_maps(objects)

        def config_maps(wanted: object, in_this_file: dict[str, Map] = in_this_file) -> Map:
            return in_this_file.get(str(wanted)) or in_any_file.get(str(wanted)) or Map()

        is_patch = os.path.abspath(file.name) in patches
        context = pods.Context(
            site=site, config_maps=config_maps, claims=ChainMap(definitions(objects), claims), is_patch=is_patch
        )
        yield (
            file,
            [location for owner in objects for location in _check_object(owner, context, file.name, notes)],
            places,
        )


def _objects(file: SourceFile) -> list[Map]:
    objects = load_objects(file.text, file.name)
    if file.was_named and not objects and not file.is_data and re.search(r"(?m)^[^#\s-]", file.text):
        raise InputError(f"{file.name} is not a Kubernetes manifest, a submit file or a batch script.")
    return objects


def _config_maps(objects: list[Map]) -> dict[str, Map]:
    """Each ConfigMap's data by name. It is empty if different ConfigMaps share the name, since either may apply."""
    found: dict[str, Map] = {}
    for owner in objects:
        if owner.get("kind") == "ConfigMap":
            name, data = str(table(owner, "metadata").get("name")), table(owner, "data")
            found[name] = data if found.get(name, data) == data else Map()
    return found


def _check_object(owner: Map, context: pods.Context, file: str, notes: list[str]) -> Iterator[Location]:
    owner_pods = list(pods_in(owner))
    locations = list(resources.check_object(owner, owner_pods, context.is_patch))
    yield from locations
    yield from mpi.check_mpijob(owner, owner_pods)
    has_bad_request = any(location.cause in _BAD_REQUEST_CAUSES for location in locations)
    for pod in owner_pods:
        yield from pods.check_pod(pod, context, has_bad_request)
        for container in (container for container in pod.containers if has_bad_request or gpus_of(container)):
            path = variables.variables_of(container, context.config_maps).get(LIBRARY_PATH)
            if path and path.value is None and path.origin:
                notes.append(
                    f"{file}:{path.line}: {LIBRARY_PATH} comes {path.origin}, which is not in the input. "
                    "Pass its file to lint too."
                )
