"""Converting between GPU models and their values in each platform's node labels."""

from __future__ import annotations

import re
from functools import lru_cache

from .gpus import GPUS
from .instance_types import AZURE, EC2, INSTANCE_TYPES
from .lookups import model_for_device, name_key
from .platforms import GFD_MIG, GFD_SHARED, INSTANCE_TYPE, MODEL_LABELS
from .records import GpuModel

# The schemes that select by instance type.
CLOUDS = {"ec2": EC2, "azure": AZURE, "instance-type": INSTANCE_TYPES}


@lru_cache(maxsize=2048)
def default_label_values(gpu: GpuModel, scheme: str) -> tuple[str, ...]:
    if scheme in CLOUDS:
        return tuple(
            name for name, machine in CLOUDS[scheme].items() if machine.model == gpu.name and machine.gpus >= 1
        )
    if scheme == "gfd":
        return tuple(re.sub(r"[^\w. -]", "", name).replace(" ", "-") for name in gpu.device_names)
    if scheme == "aks-auto":
        return tuple(dict.fromkeys(filter(None, map(sku_gpu_name, default_label_values(gpu, "azure")))))
    named = {"gke": gpu.gke, "eks": [gpu.eks], "karpenter": [gpu.karpenter], "eks-auto": [gpu.karpenter]}
    return tuple(filter(None, named.get(scheme, ())))


def sku_gpu_name(vm_size: str) -> str | None:
    """The GPU name that Azure's node auto-provisioning extracts from a VM size. Older series do not include one."""
    match = re.search(r"_([A-Z]\d+)_v\d$", vm_size)
    return match[1] if match else None


def base_product_name(value: str) -> str:
    """GFD's product label without its MIG or sharing suffix."""
    return re.sub(rf"{GFD_MIG}.*|{GFD_SHARED}$", "", value)


@lru_cache(maxsize=1024)
def models_for_label(key: str, value: str) -> tuple[GpuModel, ...]:
    """The models that a node's label may refer to."""
    if key == MODEL_LABELS["gfd"]:
        return model_for_device(base_product_name(value))
    schemes = [scheme for scheme, label in {**MODEL_LABELS, "instance-type": INSTANCE_TYPE}.items() if label == key]
    if schemes == ["eks"]:  # this label is set by hand, so it may use Karpenter's spelling too
        schemes.append("karpenter")
    return tuple(gpu for gpu in GPUS if any(value in default_label_values(gpu, scheme) for scheme in schemes))


@lru_cache(maxsize=1024)
def guess_models(value: str, capability: str | None = None) -> tuple[GpuModel, ...]:
    """Match an unknown spelling by whole words: `A100_PCIE_40GB` is an A100, but `A10G` is not an A10."""
    words = re.split(r"[-_. ]", value)
    runs = {name_key("".join(words[start : start + size])) for size in (1, 2, 3) for start in range(len(words))}
    found = [gpu for gpu in GPUS if name_key(gpu.family) in runs and capability in (None, gpu.capability)]
    longest = max((len(gpu.family) for gpu in found), default=0)
    found = [gpu for gpu in found if len(gpu.family) == longest]
    return tuple([gpu for gpu in found if gpu.memory_gb and f"{gpu.memory_gb:g}gb" in runs] or found)


def name_of(sizes: list[GpuModel]) -> str:
    """One name for these memory sizes of a model: the family's name if there are several."""
    return sizes[0].name if len(sizes) == 1 else sizes[0].family
