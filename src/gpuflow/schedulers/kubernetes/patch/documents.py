"""Patching the text of manifest files. Only gpuflow's additions are inserted, and the rest is kept as written."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ....credentials import without_credentials
from ....errors import InputError
from ....formats.yaml_editor import rewrite
from ....formats.yaml_reader import Map, copy_of, is_json, load_part, split_documents
from ....formats.yaml_writer import to_yaml
from ...common.location import SourceFile
from ..api import claims
from ..api.manifests import gpu_lines_outside, objects_in, pods_in, read_manifest, tables
from .config_maps import ConfigMaps, check_config_map_name, mounted_by, namespace_of
from .objects import ObjectPatcher
from .pods import PodPatcher
from .specs import Planner, is_gpu_container


@dataclass
class Document:
    line: int
    text: str
    value: Any  # the parsed input; None for an empty document
    patched: str = ""
    config_maps: Sequence[dict[str, Any]] = ()  # new ConfigMaps that this document is the first to need
    is_obsolete: bool = False  # a ConfigMap from an earlier run that its workloads no longer mount


class Manifest(NamedTuple):
    file: SourceFile
    documents: list[Document]

    @classmethod
    def parse(cls, file: SourceFile) -> Manifest:
        documents = []
        for line, part in split_documents(file.text if file.text[-1:] in "\n" else f"{file.text}\n"):
            values = read_manifest(part, file.name, partial(load_part, first_line=line))
            if len(values) > 1 or not all(isinstance(value, (Map, list)) for value in values):
                raise InputError(
                    f"{file.name}:{line}: this is not a Kubernetes manifest. Give objects separated by `---`."
                )
            documents.append(Document(line, part, values[0] if values else None))
        return cls(file, documents)

    def objects(self) -> Iterator[Map]:
        return (owner for document in self.documents for owner in objects_in(document.value))


def patch(manifests: Sequence[Manifest], planner: Planner, check_from: str | None, assumes_shell: bool) -> list[str]:
    """Fills in each document's result, and returns the warnings."""
    objects = [owner for manifest in manifests for owner in manifest.objects()]
    definitions = claims.definitions(objects)
    name = manifests[0].file.name if len(manifests) == 1 else "these files"
    pods = PodPatcher(
        planner=planner,
        definitions=definitions,
        assumes_shell=assumes_shell,
        has_sole_container=planner.has_request and _has_sole_container(objects, definitions, name),
    )
    patcher = ObjectPatcher(pods, ConfigMaps(objects), check_from)
    unmounted = {key for owner in objects for key in mounted_by(owner)}
    for file, documents in manifests:
        for document in documents:
            wanted = copy_of(document.value)
            document.config_maps = [new for owner in objects_in(wanted) if (new := patcher.patch(owner, file.name))]
            document.patched = rewrite(document.text, document.value, wanted, f"{file.name}:{document.line}")
            unmounted -= {
                key for owner in objects_in(copy_of(wanted) if unmounted else ()) for key in mounted_by(owner)
            }
    for _, documents in manifests:
        for document in documents:
            if isinstance(document.value, Map):
                document.is_obsolete = (
                    namespace_of(document.value),
                    check_config_map_name(document.value),
                ) in unmounted
    has_changes = any(document.patched != document.text for _, documents in manifests for document in documents)
    if not patcher.has_seen_gpus and not has_changes:
        pods.warnings.append(f"No container in {name} asks for a GPU, so nothing is changed.")
    return [*map(without_credentials, dict.fromkeys(pods.warnings))]


def as_stream(manifests: Sequence[Manifest]) -> Iterator[str]:
    """Each ConfigMap is printed before the first pod that mounts it, which would otherwise start unchecked."""
    for _, documents in manifests:
        for document in (document for document in documents if not document.is_obsolete and document.patched):
            stays_json = is_json(document.patched) and len(manifests) == 1
            for config_map in document.config_maps:
                yield f"{json.dumps(config_map)}\n" if stays_json else f"---\n{to_yaml(config_map)}"
            is_separate = stays_json or document.patched.startswith(("---", "%"))
            yield "---\n" if not is_separate and (document.config_maps or len(manifests) > 1) else ""
            yield document.patched


def _has_sole_container(objects: list[Map], definitions: claims.Definitions, name: str) -> bool:
    """Whether no container asks for a GPU, and exactly one could receive the `--gpu` request."""
    pods = [pod for owner in objects for pod in pods_in(owner)]
    if any(
        is_gpu_container(container, claims.claims_of(pod.spec, definitions))
        for pod in pods
        for container in pod.containers
    ):
        return False
    if any(any(gpu_lines_outside(owner, [])) for owner in objects):
        return False
    candidates = [
        container for pod in pods for container in pod.containers if container not in tables(pod.spec, "initContainers")
    ]
    if len(candidates) > 1:
        names = ", ".join(f"`{container.get('name')}`" for container in candidates[:6])
        raise InputError(
            f"no container in {name} asks for a GPU, and several could receive the request ({names}). Add a GPU "
            "under `resources.limits` to each container that needs one."
        )
    return bool(candidates)
