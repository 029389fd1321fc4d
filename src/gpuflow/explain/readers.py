"""Readers: functions that use the values in a message to decide which cause it indicates, if any.

A reader gets the text from the match onwards, with spaces and line breaks removed. It returns the codes (empty if the
message is harmless), a `Reading`, or None to keep the signature's codes.
"""

from __future__ import annotations

import re

from ..catalog.resource_keys import intended_key
from ..check.compatibility import GPU_TOO_NEW, GPU_TOO_OLD, support
from .signature import Reading

_CODES = {GPU_TOO_OLD: ("gpu-too-old-for-build",), GPU_TOO_NEW: ("gpu-too-new-for-build",)}
_TURING, _BLACKWELL = 75, 100


def _capabilities(pattern: str, text: str) -> list[int]:
    return [int(number.replace(".", "")) for number in re.findall(pattern, text)]


def read_capabilities(text: str) -> Reading | None:
    """torch prints the GPU's capability, then the build's capabilities as `sm_` names, as rows or as a range."""
    gpu = _capabilities(r"capability(?:sm_|\(CC\))?(\d{1,2}\.\d|\d{2,3})", text)
    listed = _capabilities(r"sm_(\d{2,3})", text.partition("capabilities")[2].partition(".")[0])
    listed = listed or _capabilities(r"-(\d{1,2}\.\d)whichsupports", text)
    if not listed and len(bounds := _capabilities(r"\((\d{1,2}\.\d)\)", text)) >= 2:
        listed = list(range(bounds[0], bounds[1] + 1))
    if not gpu or not listed:  # the line is truncated, so decide by the GPU's age
        is_old = gpu and gpu[0] < _TURING
        return Reading(_CODES[GPU_TOO_OLD]) if is_old else None
    # torch also warns about some GPUs that its code does run on, such as a 12.1 with code for 12.0.
    verdict = support([f"sm_{capability}" for capability in listed], gpu[0]) or ""
    index = "cu128 or later" if gpu[0] >= _BLACKWELL else "cu126, or cu118 for Kepler" if gpu[0] < _TURING else ""
    source = f", from the index {index}" if index else ""
    fix = f"Install a torch build that has code for sm_{gpu[0]}{source}. {{fix}}"
    return Reading(_CODES.get(verdict, ()), fix=fix)


def read_unsupported_capability(text: str) -> tuple[str, ...] | None:
    """The message omits the build's range, but no build in use predates Volta, and none has dropped Turing."""
    gpu = _capabilities(r"(?:SM|capability)(\d{1,2}\.\d|\d{2,3})", text[:40])
    return _CODES[GPU_TOO_OLD if gpu[0] < _TURING else GPU_TOO_NEW] if gpu else None


def read_resource(text: str) -> tuple[str, ...] | None:
    """The scheduler also reports "Insufficient" for a resource name that no node has."""
    key = re.match(r"Insufficient([\w.]{1,30}/[\w-]{1,60})", text)
    if key and intended_key(key[1]):
        return ("invalid-resource-name",)
    if re.search(r"/mig-|\.shared", text[:40]):
        return ("resource-name-mismatch", "gpus-busy", "device-plugin-not-running", "more-gpus-than-any-node")
    return None if "/" in text[:30] else ()


def read_module(text: str) -> tuple[str, ...] | None:
    """Require the whole module name, so that `torch_geometric` is not mistaken for torch."""
    return None if re.match(r"(?i).{0,30}?named['\"](torch|tensorflow|jax|jaxlib|cupy|cudf|cuml)['\"]", text) else ()


def read_device_id(text: str) -> tuple[str, ...] | None:
    return None if re.search(r"(GPU|MIG)-[0-9a-fG]", text[:200]) else ()
