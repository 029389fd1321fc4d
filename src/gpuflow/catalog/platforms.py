"""Well-known kinds of cluster: the presets that a site starts from, and their node labels."""

from typing import Any

_GKE = {"labels": "gke", "mig_strategy": "gke", "driver_library_dir": "/usr/local/nvidia/lib64"}
_AKS_TAINT = {"key": "sku", "operator": "Equal", "value": "gpu", "effect": "NoSchedule"}

PRESETS: dict[str, dict[str, Any]] = {
    # No runtime class: a cluster without that handler would refuse every GPU pod.
    "generic": {"labels": "any"},
    "gke": _GKE,
    "gke-autopilot": _GKE,
    "eks": {"labels": "eks"},
    "eks-auto": {"labels": "eks-auto"},
    "karpenter": {"labels": "karpenter"},
    "aks": {"labels": "gfd", "tolerations": [_AKS_TAINT]},
    "aks-auto": {"labels": "aks-auto", "tolerations": [_AKS_TAINT]},
    "k3s": {"labels": "gfd", "runtime_class": "nvidia"},
    "gpu-operator": {"labels": "gfd", "runtime_class": "nvidia"},
    "slurm": {"labels": "none"},
}
GKE_PRESETS = ("gke", "gke-autopilot")
KARPENTER_PRESETS = ("karpenter", "eks-auto", "aks-auto")  # each is also the name of its label scheme

# Scheme -> the node label that names the GPU's model. "gfd" is NVIDIA's GPU Feature Discovery.
MODEL_LABELS = {
    "gke": "cloud.google.com/gke-accelerator",
    "eks": "k8s.amazonaws.com/accelerator",
    "karpenter": "karpenter.k8s.aws/instance-gpu-name",
    "gfd": "nvidia.com/gpu.product",
    "eks-auto": "eks.amazonaws.com/instance-gpu-name",
    "aks-auto": "karpenter.azure.com/sku-gpu-name",
}
LABEL_SCHEMES = (*MODEL_LABELS, "flyte", "any", "none")
# CoreWeave's labels. They contain a model's name in some spelling, and a site can use one as its `model_label`.
OTHER_MODEL_LABELS = ("gpu.nvidia.com/class", "gpu.nvidia.com/model")
# Device names in `flytekit.extras.accelerators` and the Flyte 2 SDK that differ from GKE's and EKS's label values.
FLYTE_ACCELERATORS = {
    "H100": "nvidia-h100",
    "H200": "nvidia-h200",
    "A10": "nvidia-a10",
    "RTX-PRO-4500": "nvidia-rtx-pro-4500",
}

_NEEDS_GFD = "GPU Feature Discovery (off by default in the device plugin's chart)"
# Preset -> what has to set the model label, on platforms that do not set it automatically.
OPTIONAL_LABELS = {"eks": "an administrator who adds it by hand", "aks": _NEEDS_GFD, "k3s": _NEEDS_GFD}

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
GKE_PARTITION = "cloud.google.com/gke-gpu-partition-size"
GKE_COMPUTE_CLASS = "cloud.google.com/compute-class"
GFD_MIG = "-MIG-"  # in the product label, before the profile
GFD_SHARED = "-SHARED"  # ends the product label if time-slicing does not rename the resource
GFD_MEMORY = "nvidia.com/gpu.memory"
GFD_MAJOR, GFD_MINOR = "nvidia.com/gpu.compute.major", "nvidia.com/gpu.compute.minor"
# Labels with the GPU's memory in MiB, for schemes that give all sizes of a model the same name.
MEMORY_LABELS = {
    "karpenter": "karpenter.k8s.aws/instance-gpu-memory",
    "eks-auto": "eks.amazonaws.com/instance-gpu-memory",
}
AMD_PRODUCT = "amd.com/gpu.product-name"
ARCH_LABEL = "kubernetes.io/arch"
HOSTNAME_LABEL = "kubernetes.io/hostname"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"

# Patterns for label keys. Pool labels pin a pod to one kind of node. Neutral labels say nothing about a node's GPU
# model. That includes Karpenter's pool label, because one Karpenter pool launches many instance types.
POOL_LABELS = r"(?i)pool|node-?group|hostname"
NEUTRAL_LABELS = (
    r"(?i)/(arch|os|zone|region|gpu)$|spot|preemptible|capacity-?type|scalesetpriority|^karpenter\.sh/|\.present$"
    r"|gpu-(manufacturer|count|driver|sharing)"
)

# "mixed": a resource key for each profile. "single": the usual key, and the profile in the product label.
# "gke": the usual key, and the profile in a separate label.
MIG_STRATEGIES = ("mixed", "single", "gke")

# Where a command's check comes from: the command line, a mounted ConfigMap, or gpuflow installed in the image.
CHECK_SOURCES = ("inline", "configmap", "image")

CONTAINER_RUNTIMES = ("apptainer", "singularity", "pyxis")  # on Slurm

# `label=value` prefixes that identify a platform. The first match wins, because Karpenter also runs on AKS and EKS.
PLATFORM_LABELS = {
    "gke-autopilot": (f"{HOSTNAME_LABEL}=gk3-",),
    "gke": ("cloud.google.com/gke-nodepool", MODEL_LABELS["gke"]),
    "aks-auto": ("karpenter.azure.com/",),
    "aks": ("kubernetes.azure.com/cluster", "kubernetes.azure.com/agentpool"),
    "eks-auto": ("eks.amazonaws.com/compute-type=auto", MODEL_LABELS["eks-auto"]),
    "karpenter": ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name", MODEL_LABELS["karpenter"]),
    "eks": ("eks.amazonaws.com/nodegroup", "alpha.eksctl.io/cluster-name", MODEL_LABELS["eks"]),
    "k3s": (f"{INSTANCE_TYPE}=k3s", "k3s.io/hostname"),
    "gpu-operator": ("nvidia.com/gpu.deploy.device-plugin", "nvidia.com/gpu.deploy.operator-validator"),
}
