"""The names under which device plugins offer GPUs to Kubernetes."""

from __future__ import annotations

import re

from ..errors import SpecError

DEFAULT_KEYS = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu", "intel": "gpu.intel.com/i915"}

_DOMAINS = {"nvidia.com": "nvidia", "amd.com": "amd", "gpu.intel.com": "intel"}
_QUALIFIED = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
# The vendors' domains also contain keys for network cards, which must not match.
_GPU_KEY = re.compile(
    r"nvidia\.com/(p?gpu(\.shared)?|(mig-|[A-Za-z]{1,3}\d{1,4})[\w.+-]*)|amd\.com/(gpu|[a-z]px_nps\d)|gpu\.intel\.com/(i915|xe)"
)
_MISSPELT = re.compile(r"gpus?|(n[vida]{4,6}|amd)(\.com|\.io|\.org)?[/.-]gpus?", re.IGNORECASE)


def vendor_of(key: str) -> str | None:
    return _DOMAINS.get(key.partition("/")[0])


def is_gpu_key(key: str) -> bool:
    return (
        bool(_GPU_KEY.fullmatch(key))
        and not intended_key(key)
        and not re.match(r"nvidia\.com/(ib|cx|sf|vf|mlx)\d", key)
    )


def is_whole_gpu(key: str) -> bool:
    """False for slices, shares, and keys whose unit is unknown."""
    return is_gpu_key(key) and not re.search(r"/mig-|\.shared$|_nps\d", key)


def intended_key(key: str) -> str | None:
    """The correct key, if `key` is a well-known misspelling."""
    if key in DEFAULT_KEYS.values() or not _MISSPELT.fullmatch(key):
        return None
    return DEFAULT_KEYS["amd" if key.lower().startswith("amd") else "nvidia"]


def parse_resource_key(value: object) -> str:
    key = str(value)
    if meant := intended_key(key):
        raise SpecError(f"`{key}` is not a resource key. Did you mean `{meant}`?")
    if not re.fullmatch(_QUALIFIED, key, re.ASCII):
        raise SpecError(f"`{key}` is not a resource key. Write it like `nvidia.com/gpu`.")
    return key
