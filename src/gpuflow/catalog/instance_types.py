"""Cloud GPU instance types, keyed by their value in the `node.kubernetes.io/instance-type` label.

EC2's are from the instance type reference of aws/karpenter-provider-aws. Azure's names are from
Azure/karpenter-provider-azure, their models from those names and dstackai/gpuhunt, and their counts from each
series' ratio of cores to GPUs.
"""

from typing import NamedTuple


class InstanceType(NamedTuple):
    model: str
    gpus: float  # below 1 for a fractional GPU


def _series(model: str, pattern: str, sizes: dict[str, float]) -> dict[str, InstanceType]:
    return {pattern.format(size): InstanceType(model, gpus) for size, gpus in sizes.items()}


_G5: dict[str, float] = {"": 1, "2": 1, "4": 1, "8": 1, "12": 4, "16": 1, "24": 4, "48": 8}
_G7: dict[str, float] = {"2": 1, "4": 1, "8": 1, "12": 2, "24": 4, "48": 8}

EC2 = {
    **_series("T4", "g4dn.{}xlarge", {"": 1, "2": 1, "4": 1, "8": 1, "12": 4, "16": 1}),
    "g4dn.metal": InstanceType("T4", 8),
    **_series("T4G", "g5g.{}xlarge", {"": 1, "2": 1, "4": 1, "8": 1, "16": 2}),
    "g5g.metal": InstanceType("T4G", 2),
    **_series("A10G", "g5.{}xlarge", _G5),
    **_series("L4", "g6.{}xlarge", _G5),
    **_series("L4", "gr6.{}xlarge", {"4": 1, "8": 1}),
    **_series("L40S", "g6e.{}xlarge", _G5),
    **_series("RTX-PRO-4500", "g7.{}xlarge", _G7),
    **_series("RTX-PRO-6000", "g7e.{}xlarge", _G7),
    **_series("V100-16GB", "p3.{}xlarge", {"2": 1, "8": 4, "16": 8}),
    "p3dn.24xlarge": InstanceType("V100-32GB", 8),
    "p4d.24xlarge": InstanceType("A100-40GB", 8),
    "p4de.24xlarge": InstanceType("A100-80GB", 8),
    **_series("H100", "p5.{}xlarge", {"4": 1, "48": 8}),
    **_series("H200", "{}.48xlarge", {"p5e": 8, "p5en": 8}),
    "p6-b200.48xlarge": InstanceType("B200", 8),
    "p6-b300.48xlarge": InstanceType("B300", 8),
    "p6e-gb200.36xlarge": InstanceType("GB200", 4),
}
# The families that SageMaker HyperPod offers. It prefixes their names with `ml.`.
_HYPERPOD = ("g5.", "g6.", "g6e.", "gr6.", "g7e.", "p4", "p5", "p6")
EC2 |= {f"ml.{name}": machine for name, machine in EC2.items() if name.startswith(_HYPERPOD)}

AZURE = {
    **_series("T4", "Standard_NC{}as_T4_v3", {"4": 1, "8": 1, "16": 1, "64": 4}),
    **_series("V100-16GB", "Standard_NC{}s_v3", {"6": 1, "12": 2, "24": 4, "24r": 4}),
    "Standard_ND40rs_v2": InstanceType("V100-32GB", 8),
    **_series("A10", "Standard_NV{}s_A10_v5", {"6ad": 1 / 6, "12ad": 1 / 3, "18ad": 1 / 2}),
    **_series("A10", "Standard_NV{}s_A10_v5", {"36ad": 1, "36adm": 1, "72ad": 2}),
    **_series("A10", "Standard_NC{}ads_A10_v4", {"8": 1 / 2, "16": 1, "32": 2}),
    "Standard_ND96asr_v4": InstanceType("A100-40GB", 8),
    **_series("A100-80GB", "Standard_NC{}ads_A100_v4", {"24": 1, "48": 2, "96": 4}),
    **_series("A100-80GB", "Standard_ND96{}_A100_v4", {"amsr": 8, "ams": 8}),
    **_series("H100-NVL", "Standard_NC{}s_H100_v5", {"40ad": 1, "80adi": 2}),
    **_series("H100", "Standard_ND96{}_H100_v5", {"isr": 8, "is": 8}),
    **_series("H200", "Standard_ND96{}_H200_v5", {"isr": 8, "is": 8}),
    "Standard_ND128isr_NDR_GB200_v6": InstanceType("GB200", 4),
    "Standard_ND128isr_GB300_v6": InstanceType("GB300", 4),
    **_series("RTX-PRO-6000", "Standard_NC{}ds_xl_RTXPRO6000BSE_v6", {"144": 1, "144l": 1, "288": 2, "288l": 2}),
}

INSTANCE_TYPES = EC2 | AZURE
