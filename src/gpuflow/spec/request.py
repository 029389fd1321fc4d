"""The request grammar: tokens separated by `:`, in any order, and recognized by their form.

2   T4   A100:2   A100-80GB:4   a100:80gb:4   L4,A10G   24GB+:2   amd:MI300X:8   mig-1g.5gb   @large
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ..catalog import VENDORS, ExtraModels, find_models, model_name
from ..catalog.gpus import DEFAULT_GPUS, GPUS
from ..catalog.resource_keys import parse_resource_key
from ..errors import SpecError, require_match
from ..site.site import ALIAS_NAME

MAX_COUNT = 128  # for one task; a larger number is probably a model number

_MIG = re.compile(r"(?:mig[-_ ]?)?((?:\d+c\.)?\d+g\.\d+gb(?:\+\w+)?)", re.IGNORECASE)
_MEMORY = re.compile(r"(\d{1,4}(?:\.\d+)?) ?g(?:i?b|i)?(\+?)", re.IGNORECASE | re.ASCII)
_KINDS = {"min_memory": "memory", "memory": "memory", "resource_key": "resource key", "mig": "MIG profile"}


def parse_request(text: str, extra_models: ExtraModels = tuple) -> dict[str, Any]:
    """The fields of a `GpuSpec` that a request sets."""
    parts: dict[str, Any] = {}
    spans: dict[str, tuple[int, int]] = {}
    for token, span in _split(text, ":", 0):
        field, value = _classify(token, span, text, extra_models)
        kind = _KINDS.get(field, field)
        if kind in spans:
            hint = "Put alternatives in one token: `L4,A10G`." if field == "models" else "Keep one."
            raise _error_at(text, span, f"the request gives the {kind} twice. {hint}")
        if field:
            parts[field], spans[kind] = value, span
    if "memory" in parts:
        try:
            parts["models"] = _models_with_size(
                parts.get("models", ()), parts.pop("memory"), parts.get("vendor"), extra_models
            )
        except SpecError as error:
            raise _error_at(text, spans["memory"], str(error)) from None
    return parts


def _split(text: str, separator: str, offset: int) -> Iterator[tuple[str, tuple[int, int]]]:
    for piece in text.split(separator):
        start = offset + len(piece) - len(piece.lstrip())
        yield piece.strip(), (start, start + len(piece.strip()))
        offset += len(piece) + 1


def _classify(token: str, span: tuple[int, int], text: str, extra_models: ExtraModels) -> tuple[str, Any]:
    try:
        field, value = _classify_by_shape(token)
    except SpecError as error:
        raise _error_at(text, span, str(error)) from None
    if field != "models":
        return field, value
    names = []
    for name, name_span in _split(token, ",", span[0]):
        try:
            names.append(model_name(name, extra_models))
        except SpecError as error:
            raise _error_at(text, name_span, str(error)) from None
    return field, tuple(dict.fromkeys(names))


def _classify_by_shape(token: str) -> tuple[str, Any]:
    if not token:
        raise SpecError("a part of the request is empty. Write a count, a model or both: `2`, `T4`, `A100:2`.")
    if token.startswith("@"):
        return "alias", alias_name(token)
    if token.lower() in ("gpu", "any"):
        return "", None
    if token.lower() in VENDORS:
        return "vendor", token.lower()
    if "/" in token and not re.fullmatch(r"\d+/\d+", token):
        return "resource_key", parse_resource_key(token)
    if profile := mig_profile(token):
        return "mig", profile
    if memory := _MEMORY.fullmatch(token):
        return "min_memory" if memory[2] else "memory", gigabytes(token)
    if re.fullmatch(r"[-+\d./]+", token):
        return "count", whole_count(token)
    return "models", None


def whole_count(value: object) -> int:
    text = str(value).strip().removesuffix(".0")
    if re.fullmatch(r"[0-9]{1,9}", text):
        if int(text) <= MAX_COUNT:
            return int(text)
        models = " or ".join(
            dict.fromkeys(f"`{model.family}`" for model in GPUS if text in re.findall(r"\d+", model.family))
        )
        hint = f"Did you mean {models}?" if models else "The count is for one task or worker."
        raise SpecError(f"`{text}` is too large for a count of GPUs. {hint}")
    if re.fullmatch(r"\d*\.\d+|\d+/\d+", text):
        raise SpecError(
            f"`{text}` is not a whole number of GPUs. For part of a GPU, request a MIG slice (`mig-1g.5gb`) or a "
            "shared key (`nvidia.com/gpu.shared`)."
        )
    raise SpecError(f"`{text}` is not a count of GPUs. Give one whole number, or 0 for a CPU task.")


def alias_name(value: object) -> str:
    return require_match(value, f"@?({ALIAS_NAME})", "an alias", "`@large`")[1]


def mig_profile(text: str) -> str | None:
    match = _MIG.fullmatch(text.strip())
    return match[1].lower() if match else None


def gigabytes(value: object) -> float:
    text = str(value).strip()
    match = _MEMORY.fullmatch(text) or _MEMORY.fullmatch(f"{text}GB")
    if match is None or not 0 < float(match[1]) <= 1024:
        raise SpecError(f"`{text}` is not an amount of GPU memory. Give it in gigabytes: `24GB`.")
    return float(match[1]) if "." in match[1] else int(match[1])


def exact_sizes(text: str) -> frozenset[float]:
    """The sizes in a request or in model names, other than minimums and MIG profiles."""
    return frozenset(map(float, re.findall(r"(?i)(?<![a-z\d.])(\d{1,4}) ?g(?:i?b|i)?\b(?![+.])", text, re.ASCII)))


def with_sizes(names: Sequence[str], sizes: Collection[float], extra_models: ExtraModels) -> tuple[str, ...]:
    """Append the memory size to each model name that lacks one, if that size is in `sizes`."""

    def written(name: str) -> str:
        found = find_models(name, extra_models)
        is_sized = len(found) == 1 and found[0].name == found[0].family and found[0].memory_gb in sizes
        return found[0].sized_name if is_sized else name

    return tuple(map(written, names) if sizes else names)


def _models_with_size(
    names: Sequence[str], size: float, vendor: str | None, extra_models: ExtraModels
) -> tuple[str, ...]:
    """The models with exactly this memory size, among the named models or, if none is named, all of the vendor's."""
    named = [model for name in names for model in find_models(name, extra_models)]
    pool = named or [model for model in DEFAULT_GPUS if model.vendor == (vendor or "nvidia")]
    found = tuple(model.name for model in pool if model.memory_gb == size or (named and model.memory_gb is None))
    if not found:
        sizes = sorted({model.memory_gb for model in named if model.memory_gb})
        available = f" It comes with {' or '.join(f'{gb:g}GB' for gb in sizes)}." if sizes else ""
        raise SpecError(
            f"no {' or '.join(names) or 'known GPU'} has exactly {size:g} GB.{available} "
            f"For a minimum, write `{size:g}GB+`."
        )
    return found


def _error_at(text: str, span: tuple[int, int], message: str) -> SpecError:
    start, end = span
    return SpecError(f"{message}\n    {text}\n    {' ' * start}{'^' * max(1, end - start)}")
