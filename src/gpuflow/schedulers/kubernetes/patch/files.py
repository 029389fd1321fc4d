"""The files that `patch` reads and writes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ....errors import InputError, TemplateError
from ....formats.directories import files_in
from ....formats.text import decode, encode_like, read_bytes
from ....formats.yaml_writer import to_yaml
from ...common.location import SourceFile
from ..kustomize import KUSTOMIZATIONS, patch_files
from .config_maps import check_config_map_name
from .documents import Manifest

_MAX_BYTES = 256 << 20  # large enough for patch's output with the check inline in every container
_HAS_KIND = re.compile(r'(?m)^(- |  )?kind *:|"kind" *:|[{,] *kind:')


def read_manifests(paths: Sequence[str], notes: list[str]) -> list[Manifest]:
    """In a directory, skips files that are not manifests, as well as kustomize patches and unrendered templates."""
    found = dict(files_in(paths, lambda path: path.lower().endswith((".yaml", ".yml", ".json"))))
    patches = patch_files(path for path, was_named in found.items() if not was_named)
    manifests = []
    for path in {os.path.realpath(path): path for path in found}.values():
        content = read_bytes(path, _MAX_BYTES)
        file = SourceFile(path, content, decode(content), found[path])
        if not file.was_named and (os.path.basename(path) in KUSTOMIZATIONS or not _HAS_KIND.search(file.text)):
            continue
        if not file.was_named and os.path.abspath(path) in patches:
            notes.append(f"{path} is a kustomize patch, so it is skipped. Patch the output of `kubectl kustomize`.")
            continue
        try:
            manifests.append(Manifest.parse(file))
        except TemplateError as error:
            if file.was_named:
                raise
            notes.append(str(error))
    if not manifests:
        raise InputError(" ".join([f"there is no manifest to patch in {', '.join(paths)}.", *notes]))
    return manifests


def new_files(manifests: Sequence[Manifest]) -> dict[str, bytes]:
    """A file for each new ConfigMap, next to the first manifest that needs it."""
    files = {}
    for file, documents in manifests:
        for config_map in (added for document in documents for added in document.config_maps):
            name = re.sub(r"[^\w.-]", "_", ".".join(config_map["metadata"].values()))
            files[str(Path(file.path).with_name(f"{name}.yaml"))] = to_yaml(config_map).encode()
    return files


def changed_files(manifests: Sequence[Manifest]) -> dict[str, bytes]:
    return {
        file.path: encode_like(file.content, "".join(document.patched for document in documents))
        for file, documents in manifests
        if any(document.patched != document.text for document in documents)
    }


def config_map_notes(manifests: Sequence[Manifest], is_written: bool) -> Iterator[str]:
    for path in new_files(manifests):
        how = f"is in {path}" if is_written else f"is not shown. `--in-place` puts it in {path}"
        has_kustomization = any(Path(path).with_name(name).exists() for name in KUSTOMIZATIONS)
        yield (
            f"The ConfigMap with the check {how}. "
            + ("List that file under `resources` in the kustomization" if has_kustomization else "Apply that file too")
            + ", or the pods will run unchecked."
        )
    for file, documents in manifests:
        for document in (document for document in documents if document.is_obsolete):
            yield (
                f"{file.name}: these files no longer use the ConfigMap {check_config_map_name(document.value)}. "
                "Delete it unless other workloads use it."
            )
