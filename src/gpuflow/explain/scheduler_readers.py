"""Readers (see `readers`) for scheduler messages that are worded the same whether or not the job requests a GPU."""

from __future__ import annotations

import re


def read_karpenter_request(text: str) -> tuple[str, ...] | None:
    """Karpenter sorts the pod's resources by name, so a GPU resource comes before `pods`."""
    listed = re.search(r"resources=?\{([^{]{0,300}?)pods", text)
    return () if listed and not re.search(r"gpu|nvidia", listed[1]) else None


def read_skypilot_request(text: str) -> tuple[str, ...] | None:
    """SkyPilot writes accelerators as `{'H100': 8}` or `gpus=H100:8`, and prints the same failure on every platform."""
    if not re.search(r"\{'[A-Z][\w-]{1,40}':\d|gpus=|[(,]GPUs?[,)]", text[:500]):
        return ()
    if text.startswith("Failed") and re.search(r"Kubernetes\(|incontext|SSHNodePool", text[:500]):
        return ("gpus-busy", "more-gpus-than-any-node", "insufficient-cpu-or-memory")
    return None


def read_ray_totals(text: str) -> tuple[str, ...] | None:
    """Ray Train and Tune print both the CPU and the GPU counts, whichever resource is short."""
    counts = re.search(r"and(\d{1,6}(?:\.\d{1,6})?)GPUs.{0,80}?and(\d{1,6}(?:\.\d{1,6})?)GPUs", text)
    if not counts or float(counts[1]) <= float(counts[2]):
        return ()
    return None if float(counts[2]) else ("no-gpu-nodes", "no-gpu-found", "gpu-not-requested")


def read_lightning_devices(text: str) -> tuple[str, ...] | None:
    """A Slurm task that is bound to a GPU sees only that GPU, as device 0."""
    return None if re.match(r"[^:]{0,40}:\[0\]", text) else ()


def read_nodes_without_gpus(text: str) -> tuple[str, ...] | None:
    """If every node is short of GPUs, a shortage of CPU or memory is irrelevant."""
    return () if re.search(r"0/(\d{1,6})nodesareavailable[^.]{0,300}?[:,]\1Insufficient(nvidia|amd)", text) else None
