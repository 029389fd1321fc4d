"""Combines the facts with the expectation, and derives the values that several rules need."""

from __future__ import annotations

from typing import Sequence

from ..cause import AT_FRAMEWORK_IMPORT, AT_GPU_IMPORT, AT_START, ERROR, NEVER, NODE, TASK, WARNING
from ..expectation import FRAMEWORKS, Expectation
from ..facts import COMPANIONS, DeviceNode, Facts, Framework, Gpu, Nvidia

BACKENDS = {"nvidia": "cuda", "amd": "rocm", "intel": "xpu"}
VENDOR_NAMES = {"nvidia": "NVIDIA", "amd": "AMD", "intel": "Intel"}

_SCHEDULERS = {"kubernetes", "htcondor", "slurm", "batch"}
_CONTAINERS = {"kubernetes", "docker", "apptainer", "batch"}


class View:
    def __init__(self, facts: Facts, expected: Expectation) -> None:
        self.facts = facts
        self.expected = expected
        self.env = facts.host.env
        self.nvidia = facts.nvidia or Nvidia()
        places = facts.host.places
        self.places = (expected.platform, *places) if expected.platform and "kubernetes" in places else places
        self.is_scheduled = bool(_SCHEDULERS.intersection(places))
        self.in_container = bool(_CONTAINERS.intersection(places))

    def variable(self, name: str) -> str:
        """Format an environment variable as a line of evidence."""
        return (
            f"{name}={self.env[name]}"
            if self.env.get(name)
            else f"{name} is {'empty' if name in self.env else 'not set'}"
        )

    # When a fault stops the job, which depends on whether the job could still fix it

    @property
    def stops_for_driver_path(self) -> str:
        """When to stop the job for a fault that a different libcuda could fix, if there is a device to open."""
        nvidia = self.nvidia
        return AT_GPU_IMPORT if (nvidia.load_error or nvidia.has_second_library) and self.has_device else AT_START

    @property
    def stops_for_mask(self) -> str:
        """When to stop the job for a fault that different GPUs could fix, if a mask is hiding some."""
        if self.unmasked is not None:
            hides = len(self.unmasked) > len(self.gpus)
        else:  # not probed, because the count is right. A job is not expected to undo a scheduler's mask.
            hides = self.assignment in (None, "NVIDIA_VISIBLE_DEVICES") and len(self.gpu_nodes) != len(self.gpus)
        return AT_GPU_IMPORT if self.masks and hides else AT_START

    def stops_for(self, name: str) -> str:
        """When to stop the job for a fault in the named framework or package."""
        return AT_FRAMEWORK_IMPORT if name == self.expected.framework else NEVER

    # Devices

    @property
    def device_probe_finished(self) -> bool:
        """Whether a probe got far enough to say how many GPUs there are, even if that is none."""
        if self.expected.vendor == "nvidia":
            return self.facts.nvidia is not None and self.nvidia.stopped_in in (None, "nvmlInit")
        drm = self.facts.drm
        return drm is not None and not (drm.wsl and not self.unmasked)

    @property
    def has_device(self) -> bool:
        nvidia = self.nvidia
        return bool(self.gpu_nodes or nvidia.has_other_device or (nvidia.kernel_version and not self.in_container))

    @property
    def nodes(self) -> tuple[DeviceNode, ...]:
        return self.facts.drm.nodes if self.facts.drm else self.nvidia.nodes

    @property
    def gpu_nodes(self) -> list[DeviceNode]:
        """The device nodes that each represent one GPU, unlike /dev/nvidiactl or /dev/kfd."""
        return [node for node in self.nodes if node.path[-1].isdigit()]

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        """The GPUs that the task can use."""
        if self.facts.target:
            return self.facts.target.gpus
        if self.facts.drm is None:
            return self.nvidia.gpus
        gpus = self.unmasked or ()
        for mask in self.masks:
            gpus = _amd_masked(gpus, self.env[mask])
        return gpus

    def has_enough_without(self, failing: Sequence[Gpu]) -> bool:
        """Whether the task has enough GPUs without the failing ones, such as a display card.

        This is never true with `--for`, because the job may get any of the target's models.
        """
        return not self.facts.target and len(self.gpus) - len(failing) >= self.expected.needed

    @property
    def unmasked(self) -> tuple[Gpu, ...] | None:
        if self.facts.drm is None:
            return self.nvidia.unmasked
        opened = {node.path for node in self.nodes if node.error is None}
        if self.expected.vendor == "amd" and "/dev/kfd" not in opened:
            return ()
        return tuple(gpu for gpu in self.facts.drm.gpus if gpu.node in opened)

    @property
    def masks(self) -> list[str]:
        """The variables that hide GPUs from this vendor's runtime, in the order in which they apply."""
        if self.expected.vendor == "nvidia":
            return [name for name in ["CUDA_VISIBLE_DEVICES"] if name in self.env]
        if self.expected.vendor != "amd":
            return []
        # HIP reads CUDA_VISIBLE_DEVICES only if HIP_VISIBLE_DEVICES is unset. Empty values are skipped, because
        # releases interpret them differently.
        hip = [name for name in ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES") if self.env.get(name)][:1]
        if "ROCR_VISIBLE_DEVICES" not in self.env:
            return hip
        # Slurm sets both to the same host ordinals, and launchers then drop one of the two.
        return [
            "ROCR_VISIBLE_DEVICES",
            *(name for name in hip if self.env[name] != self.env["ROCR_VISIBLE_DEVICES"]),
        ]

    @property
    def gpus_on_node(self) -> int:
        """How many GPUs the job's ranks on this node have together."""
        on_node, in_step = self.env.get("SLURM_GPUS_ON_NODE", ""), self.env.get("SLURM_STEP_GPUS")
        if on_node.isdecimal() or in_step:  # not SLURM_JOB_GPUS, which lists the first node's GPUs on every node
            return max(len(self.gpus), int(on_node) if on_node.isdecimal() else len(str(in_step).split(",")))
        # A per-rank cgroup hides the other ranks' GPUs from the driver, but their device nodes remain visible.
        confined = min(len(self.gpus) * (self.facts.host.local_ranks or 1), len(self.gpu_nodes))
        return max(len(self.gpus), len(self.unmasked or ()), confined)

    @property
    def shares_cards(self) -> bool:
        """Whether the task is meant to have only a part of a card."""
        return self.expected.partial or self.nvidia.has_mps or "SLURM_SHARDS_ON_NODE" in self.env

    @property
    def has_peers(self) -> bool:
        """Whether other ranks of the job may run on this node."""
        host = self.facts.host
        return host.local_ranks > 1 if host.local_ranks else host.rank is not None

    @property
    def is_masked_to_rank_share(self) -> bool:
        """Whether this is one of several ranks that each see only their share of a node with enough GPUs."""
        host = self.facts.host
        is_slurm_task = host.rank is not None and any(map(self.env.get, ("SLURM_GPUS_ON_NODE", "SLURM_STEP_GPUS")))
        # A rank alone does not imply other ranks on this node. In a pod, neither does WORLD_SIZE, because
        # PyTorchJob sets both in every pod.
        has_peers = self.env.get("WORLD_SIZE", "1") != "1" and (
            "LOCAL_RANK" in self.env or "kubernetes" not in host.places
        )
        several = host.local_ranks > 1 if host.local_ranks else is_slurm_task or has_peers
        several = several or self.env.get("LOCAL_RANK", "0") != "0"
        return bool(several and self.masks and self.gpus) and self.gpus_on_node >= self.expected.needed

    @property
    def assignment(self) -> str | None:
        """The variable that shows that a scheduler assigned a GPU to this task, if there is one."""
        if self.env.get("_CONDOR_AssignedGPUs", "") not in ("", "10000"):
            return "_CONDOR_AssignedGPUs"
        # A step inherits the job's variable, even if it has no GPU itself.
        for name in ["SLURM_STEP_GPUS"] if "SLURM_STEP_ID" in self.env else ["SLURM_STEP_GPUS", "SLURM_JOB_GPUS"]:
            if self.env.get(name):
                return name
        # CUDA images set `all` by default, CDI sets `void`, and HTCondor sets `none`.
        named = self.env.get("NVIDIA_VISIBLE_DEVICES", "") not in ("", "all", "void", "none")
        return "NVIDIA_VISIBLE_DEVICES" if named and self.expected.vendor == "nvidia" else None

    @property
    def driver_cuda(self) -> tuple[int, int] | None:
        version = (self.facts.target or self.nvidia).cuda
        return (version // 1000, version % 1000 // 10) if version else None

    # Frameworks

    @property
    def frameworks(self) -> list[Framework]:
        """The installed frameworks, with the task's framework first. Excludes torchvision and torchaudio."""
        found = [framework for framework in self.facts.frameworks or () if framework.name not in COMPANIONS]
        return sorted(found, key=lambda framework: framework.name != self.expected.framework)

    @property
    def gpu_builds(self) -> list[Framework]:
        return [found for found in self.frameworks if found.backend == BACKENDS.get(self.expected.vendor)]

    def severity_for(self, name: str | None) -> str:
        """A fault is an error only if it is in the task's framework or in a package that the task lists.

        With `--for` and no framework named, every installed framework counts as the task's.
        """
        if self.facts.target and not self.expected.framework and name in FRAMEWORKS:
            return ERROR
        named = name == self.expected.framework or name in (*self.expected.companions, *self.expected.packages)
        return ERROR if named else WARNING

    def blame_for(self, gpu: Gpu) -> str:
        """Blame the node if the plan expected a different GPU, and the task otherwise."""
        planned = [model.capability for model in self.expected.models] or self.expected.site_capabilities
        return NODE if planned and gpu.capability not in planned else TASK


def _amd_masked(gpus: tuple[Gpu, ...], mask: str) -> tuple[Gpu, ...]:
    kept: list[Gpu] = []
    for position, entry in enumerate(mask.replace(" ", "").split(",")):
        if entry.startswith("GPU-") and position < len(gpus):  # UUIDs are not probed, so assume a match
            kept.append(gpus[position])
        elif entry.isdecimal() and int(entry) < len(gpus):
            kept.append(gpus[int(entry)])
        else:
            break
    return tuple(kept)
