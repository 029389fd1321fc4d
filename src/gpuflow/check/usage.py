"""What a Python task did with its GPUs. `gpuflow.usage` measures and evaluates it."""

from __future__ import annotations

from typing import NamedTuple

UNUSED, THROTTLED = "gpu-unused", "gpu-throttled"


class GpuUsage(NamedTuple):
    """The usage of a whole card, including other processes on it. A figure is None if NVML does not report it."""

    name: str
    uuid: str
    total_mib: int | None = None
    peak_mib: int | None = None
    mean_load: int | None = None  # percent of the time in which any kernel ran
    # At most 120 evenly spaced periods, with the peak memory and the mean load of each.
    memory_mib: tuple[int | None, ...] = ()
    load: tuple[int | None, ...] = ()


class Usage(NamedTuple):
    seconds: float
    gpus: tuple[GpuUsage, ...] = ()  # in CUDA's order
    note: str = ""  # why the figures are missing, or may include other processes

    def summary(self) -> str:
        figures = [f"GPU {index}: {describe_gpu_usage(gpu)}" for index, gpu in enumerate(self.gpus)]
        return "; ".join(filter(None, [duration(self.seconds), *figures, self.note]))


def describe_gpu_usage(gpu: GpuUsage) -> str:
    peak, total = gpu.peak_mib, gpu.total_mib
    memory = f"peak {gib(peak)} GiB of {gib(total)}" if peak is not None and total else "memory unknown"
    return f"{memory}, " + ("load unknown" if gpu.mean_load is None else f"mean load {gpu.mean_load}%")


def gib(mib: int) -> str:
    return f"{mib / 1024:.1f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return "{} h {} min".format(*divmod(minutes, 60))
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"
