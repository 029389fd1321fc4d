"""What the probes observed. Facts contain no verdict, so saved facts can be evaluated again on any machine."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple

from .records import from_plain, to_plain

COMPANIONS = ("torchvision", "torchaudio")  # each is built for one torch version, so they are probed with torch


class Host(NamedTuple):
    name: str = ""
    system: str = "linux"
    places: tuple[str, ...] = ()  # what the task runs under, the most specific first
    env: Mapping[str, str] = {}  # only the fixed list in probes/host.py
    uid: int | None = None
    shm_bytes: int | None = None
    python: str = ""
    is_task_interpreter: bool = True  # False if the task may use a different Python from the check
    may_set_library_path: bool = False  # only in stored reports of 1.0.0
    rank: int | None = None
    local_ranks: int | None = None
    may_change: tuple[str, ...] = ()  # only in stored reports of 1.0.0
    node: str = ""  # the pod's node, if the manifest passes its name in
    planned_count: int | None = None  # the count in GPUFLOW_EXPECT, which matches the job's GPU request


class DeviceNode(NamedTuple):
    path: str
    group: str = ""
    error: str | None = None  # the errno name from opening it; None if it opened or was not tried


class Gpu(NamedTuple):
    name: str
    capability: int | None = None  # NVIDIA; 8.6 is 86
    gfx: str | None = None  # AMD
    memory_mib: int | None = None
    uuid: str | None = None
    node: str | None = None  # AMD and Intel: its render node


class GpuHealth(NamedTuple):
    """What NVML reports about one card. A field is None if its query failed or the card does not support it."""

    uuid: str | None = None
    is_lost: bool = False
    uncorrected_errors: int | None = None  # ECC errors since the driver was loaded
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    total_mib: int | None = None
    free_mib: int | None = None
    compute_mode: int | None = None  # nvmlComputeMode_t
    has_processes: bool | None = None
    context_result: int | None = None  # the result of creating a CUDA context; tried only on a card with ECC errors
    is_in_mig_mode: bool | None = None


class Nvidia(NamedTuple):
    """What the user-mode driver reports, and any signs of the kernel driver."""

    gpus: tuple[Gpu, ...] = ()
    unmasked: tuple[Gpu, ...] | None = None  # without CUDA_VISIBLE_DEVICES; None if that was not tried
    nodes: tuple[DeviceNode, ...] = ()  # as they were before cuInit, which may create some
    load_error: str | None = None
    library: str | None = None  # the libcuda that was loaded, with links resolved
    library_path_entry: str | None = None  # the LD_LIBRARY_PATH entry that it was loaded from
    other_libraries: tuple[str, ...] = ()  # copies of libcuda.so.1 in known driver directories
    init: int | None = None  # cuInit's result
    cuda: int | None = None  # cuDriverGetVersion: 12.4 is 12040
    uvm_after_init: bool | None = None
    nvml_init: int | None = None  # None if NVML did not load
    kernel_version: str | None = None
    on_pci_bus: bool = False
    stopped_in: str | None = None  # the driver call that never returned
    stopped_by: str | None = None  # "timeout", or the name of a signal
    has_other_device: bool = False  # the GPU device of WSL or Jetson, which have no /dev/nvidia0
    has_second_library: bool = False  # another libcuda exists, so the loaded one may be a stray copy
    health: tuple[GpuHealth, ...] = ()  # for every card that NVML lists, regardless of CUDA_VISIBLE_DEVICES
    has_mps: bool = False
    is_open_in_job: bool = False  # a process of this user has a GPU open; checked only if a GPU is in use


class Drm(NamedTuple):
    """AMD's and Intel's GPUs, as the kernel lists them."""

    gpus: tuple[Gpu, ...] = ()
    nodes: tuple[DeviceNode, ...] = ()
    wsl: bool = False


class Library(NamedTuple):
    """A GPU library that a framework needs, and where the loader would find it."""

    name: str
    needed_by: str
    path: str | None = None
    found_via: str | None = None
    elsewhere: str | None = None  # if it is missing: a directory outside the search path that contains it
    hides: str | None = None  # the wheel's copy, if this copy on LD_LIBRARY_PATH shadows it
    is_older: bool = False  # whether it is older than the copy that it shadows
    missing_symbols: tuple[str, ...] = ()
    truncated: str | None = None  # if it is missing: the path of a truncated file with that name
    overwritten_by: str | None = None  # the wheel for another CUDA major that overwrote this file
    older_than_pin: str | None = None  # a message giving its wheel's version and the framework's pin


class Extension(NamedTuple):
    """A package compiled against torch or CUDA, and whether its main libraries would load with the installed torch."""

    name: str
    version: str = ""
    path: str = ""
    missing_symbols: tuple[str, ...] = ()  # the first few
    missing_libraries: tuple[Library, ...] = ()
    architectures: tuple[str, ...] = ()  # empty if unknown
    requires_torch: str | None = None  # its exact pin


class Framework(NamedTuple):
    name: str
    version: str = ""
    path: str = ""
    installer: str = "pip"
    backend: str | None = None  # "cuda", "rocm", "xpu" or "cpu"; None if its files do not say
    cuda: str | None = None  # "12.4", or "12" where only the major is known
    architectures: tuple[str, ...] = ()  # "sm_86", "compute_90", "gfx942"; empty if unknown
    libraries: tuple[Library, ...] = ()
    requires_torch: str | None = None  # a companion's exact pin
    extensions: tuple[Extension, ...] = ()  # only for torch
    # The version of each distribution, if the framework has several, such as jaxlib and a plug-in.
    parts: Mapping[str, str] = {}


class Toolchain(NamedTuple):
    """The compilers that the installed packages would find."""

    packages: tuple[str, ...] = ()  # the installed packages that compile code at run time
    nvcc: str | None = None
    nvcc_cuda: str | None = None  # "12.4"
    ptxas: str | None = None
    c_compiler: str | None = None
    python_header: str | None = None


class Network(NamedTuple):
    """The network devices that NCCL's variables can select."""

    spans_nodes: bool = False
    has_process_group: bool = False  # the job's processes are going to connect to each other
    interfaces: tuple[str, ...] = ()  # empty if unknown
    active_ports: tuple[str, ...] = ()  # RDMA ports, such as "mlx5_0:1"


class Operation(NamedTuple):
    """The outcome of `--deep` on one GPU."""

    framework: str
    gpu: int | None = None  # None if the framework failed before it reached a GPU
    error: str | None = None


class Failure(NamedTuple):
    """A part of gpuflow itself that did not finish."""

    part: str
    error: str


class Moment(NamedTuple):
    """When in a job the check ran."""

    library: str | None = None  # the module that is being imported; None before the job starts
    had_access_fault: bool = False  # the initial check could not reach CUDA
    has_own_mask: bool = False  # the job has changed which GPUs are visible since then
    excuse: str = ""  # why the hook must not stop this process; empty if it may
    is_in_task: bool = False  # a Python task's body runs next, in this process


class Target(NamedTuple):
    """The machine that `--for` checks the installed software against. The user describes it, so it is not probed."""

    gpus: tuple[Gpu, ...] = ()  # the job may get any one of them; empty if no model is named
    driver: str | None = None
    cuda: int | None = None  # the CUDA version of that driver: 12.4 is 12040
    has_geforce: bool = False  # a forward-compatibility libcuda does not work on GeForce cards


class Facts(NamedTuple):
    """A field is None when its probe did not run or did not finish."""

    host: Host = Host()
    nvidia: Nvidia | None = None
    drm: Drm | None = None
    frameworks: tuple[Framework, ...] | None = None
    operations: tuple[Operation, ...] | None = None
    failures: tuple[Failure, ...] = ()
    toolchain: Toolchain | None = None
    network: Network | None = None
    moment: Moment | None = None  # None if no job runs after the check
    compat_libraries: tuple[str, ...] = ()  # NVIDIA's forward-compatibility libcuda, such as .../libcuda.so.580.65.06
    target: Target | None = None  # if set, the devices and the driver were not probed

    def framework(self, name: str | None) -> Framework | None:
        return next((framework for framework in self.frameworks or () if framework.name == name), None)

    def to_dict(self) -> dict[str, Any]:
        return dict(to_plain(self))

    @classmethod
    def from_dict(cls, data: Any) -> Facts:
        return from_plain(cls, data, _NESTED)


_NESTED = {
    "host": Host,
    "nvidia": Nvidia,
    "drm": Drm,
    "gpus": Gpu,
    "unmasked": Gpu,
    "nodes": DeviceNode,
    "frameworks": Framework,
    "libraries": Library,
    "extensions": Extension,
    "missing_libraries": Library,
    "health": GpuHealth,
    "toolchain": Toolchain,
    "network": Network,
    "operations": Operation,
    "failures": Failure,
    "moment": Moment,
    "target": Target,
}
