"""NVIDIA's driver, as the task will see it."""

from __future__ import annotations

import os
import re
import sys
import time
from contextlib import suppress
from typing import Any, Callable, Iterable, Mapping, Sequence

from ..error_codes import NOT_READY, STUB
from ..expectation import Expectation
from ..facts import DeviceNode, Gpu, GpuHealth, Nvidia
from . import child, driver_script, host
from .files import library_path, names_in, read_text, try_device

_LIBCUDA = "libcuda.so.1"
_MASK = "CUDA_VISIBLE_DEVICES"
_PCI_VENDOR = "0x10de"
_MPS_PIPES = "/tmp/nvidia-mps"
_NIX_DRIVER = "/run/opengl-driver/lib"
_PAUSE_SECONDS = 1.0
OTHER_DEVICES = ("/dev/dxg", "/dev/nvhost-gpu", "/dev/nvgpu")

# Directories where platforms put the host's driver without adding it to the library path.
_DRIVER_DIRS = (
    "/usr/local/nvidia/lib64",  # GKE
    "/usr/local/nvidia/lib",
    "/run/nvidia/driver/usr/lib/x86_64-linux-gnu",  # the GPU Operator's driver container
    _NIX_DRIVER,
    "/usr/lib/wsl/lib",
    "/.singularity.d/libs",
    "/usr/lib64-nvidia",  # Colab
    "/usr/lib64",  # injected from a Red Hat host into a Debian image, or the other way round
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
)


def start(expected: Expectation, mapped: Sequence[str], waits: bool, deadline: float) -> Callable[[], Nvidia]:
    """Start the child process that queries the driver, and return a function that finishes the probe."""
    # List the device nodes first, because as root, cuInit creates /dev/nvidiactl even where there is no driver.
    paths = [f"/dev/{name}" for name in names_in("/dev") if re.fullmatch(r"nvidia(\d+|ctl|-uvm)", name)]
    # Once a process has loaded a libcuda, from any path, later lookups by name return that copy.
    library = next((path for path in mapped if "/libcuda.so" in path and os.path.isfile(path)), _LIBCUDA)
    first = child.start(driver_script, [library])

    def finish() -> Nvidia:
        result, used_library = _parse_outcome(first.outcome(deadline)), library
        if result.load_error:
            used_library = _libcuda_in_runpath() or library
        result = _with_retries(result, used_library, deadline, is_new_library=used_library != library, waits=waits)
        return _add_details(result, used_library, paths, expected, deadline)

    return finish


def again(before: Nvidia, env: Mapping[str, str], deadline: float) -> Nvidia:
    """Query the driver again, through the libcuda that an earlier probe used."""
    library = before.library or _LIBCUDA
    result = _with_retries(
        _parse_outcome(child.start(driver_script, [library], env).outcome(deadline)), library, deadline, env=env
    )
    if result.gpus or result.stopped_by:
        return result
    return result._replace(nodes=tuple(try_device(node.path) for node in before.nodes if not node.path[-1].isdigit()))


def _with_retries(
    result: Nvidia,
    library: str,
    deadline: float,
    *,
    is_new_library: bool = False,
    waits: bool = False,
    env: Mapping[str, str] | None = None,
) -> Nvidia:
    """cuInit occasionally fails on a healthy node, and returns 802 until the node's fabric manager is ready."""
    should_retry = (
        is_new_library or result.init not in (None, 0, STUB) or (result.stopped_in == "cuInit" and result.init is None)
    )
    while should_retry and time.monotonic() < deadline:
        outcome = child.start(driver_script, [library], env).outcome(deadline)
        if outcome.stopped_by == child.TIMEOUT:
            break
        result = _parse_outcome(outcome)
        should_retry = waits and result.init == NOT_READY and time.monotonic() + _PAUSE_SECONDS < deadline
        time.sleep(_PAUSE_SECONDS if should_retry else 0)
    return result


def _libcuda_in_runpath() -> str | None:
    """A libcuda that the installed GPU libraries find through their RUNPATH, as all Nix packages do."""
    from ..packages import GPU_LIBRARIES, modules_of
    from .installed import locate
    from .loader import runpath_closure

    packages = filter(None, map(locate, modules_of(GPU_LIBRARIES)))
    directories = [os.path.join(package, name) for package in packages for name in ("", "lib")]
    files = [
        os.path.join(directory, name) for directory in directories for name in names_in(directory) if ".so" in name
    ]
    searched = [directory for found in runpath_closure(*files).values() for directory in found]
    is_nix = os.path.realpath(sys.executable or "").startswith("/nix/store/")
    return next(iter(_libcuda_copies_in([*searched, _NIX_DRIVER] if is_nix else searched)), None)


def _add_details(result: Nvidia, library: str, paths: list[str], expected: Expectation, deadline: float) -> Nvidia:
    version = re.search(r"NVRM version:.*?\s(\d+\.\d+(\.\d+)?)\s", read_text("/proc/driver/nvidia/version"))
    result = result._replace(
        nodes=tuple(map(DeviceNode, paths)),
        kernel_version=version.group(1) if version else None,
        library_path_entry=_path_entry_of(result.library),
    )
    if result.stopped_by and result.stopped_in != "nvmlInit":
        return result
    if (
        result.init is not None
        and _MASK in os.environ
        and len(result.gpus) < max(expected.needed, host.local_ranks() or 0)
    ):
        env = {name: value for name, value in os.environ.items() if name != _MASK}
        unmasked = _parse_outcome(child.start(driver_script, [library], env).outcome(deadline))
        result = result._replace(unmasked=unmasked.gpus if unmasked.gpus or not unmasked.stopped_by else None)
    if any(map(_is_in_use, result.health)):
        has_mps = "CUDA_MPS_PIPE_DIRECTORY" in os.environ or os.path.exists(_MPS_PIPES)
        result = result._replace(has_mps=has_mps, is_open_in_job=_is_open_in_job())
    if result.gpus:
        return result
    # Opening a node wakes its GPU, which takes seconds, so do that only when no GPU was found.
    directories = dict.fromkeys(filter(None, (expected.driver_library_dir, *_DRIVER_DIRS)))
    copies = _libcuda_copies_in(directories)
    distinct = set(map(os.path.realpath, (*copies, *_libcuda_copies_in(library_path()))))
    return result._replace(
        nodes=tuple(map(try_device, paths)),
        other_libraries=copies,
        has_second_library=bool(result.library and distinct - {result.library}),
        on_pci_bus=_on_pci_bus(),
        has_other_device=any(map(os.path.exists, OTHER_DEVICES)),
    )


def _libcuda_copies_in(directories: Iterable[str]) -> tuple[str, ...]:
    paths = (os.path.join(directory, _LIBCUDA) for directory in directories)
    return tuple(path for path in paths if os.path.isfile(path) and os.path.getsize(path))


def _parse_outcome(outcome: child.Outcome) -> Nvidia:
    fields: dict[str, Any] = {}
    for message in outcome.messages:
        fields.update(message)
    if "bug" in fields or "call" not in fields:
        raise RuntimeError(fields.get("bug") or f"the child process did not start ({outcome.stopped_by})")
    fields["gpus"] = tuple(Gpu(**gpu) for gpu in fields.get("gpus", ()))
    fields["health"] = tuple(GpuHealth(**card) for card in fields.get("health", ()))
    if outcome.stopped_by:
        fields.update(stopped_in=fields["call"], stopped_by=outcome.stopped_by)
    return Nvidia(**{name: fields[name] for name in Nvidia._fields if name in fields})


def _is_in_use(card: GpuHealth) -> bool:
    return bool(card.compute_mode or card.has_processes) or (card.free_mib or 0) * 2 < (card.total_mib or 0)


def _is_open_in_job() -> bool:
    """Whether this user has a GPU open. NVML reports host PIDs, so it cannot identify a container's processes."""
    for process in (f"/proc/{name}" for name in names_in("/proc") if name.isdecimal()):
        for descriptor in (f"{process}/fd/{name}" for name in names_in(f"{process}/fd")):
            with suppress(OSError):
                node = re.search(r"/dev/nvidia\d+$", os.readlink(descriptor))
                if node and os.path.samefile(descriptor, node[0]) and os.stat(process).st_uid == os.getuid():
                    return True
    return False


def _path_entry_of(library: str | None) -> str | None:
    entries = (entry for entry in library_path() if os.path.realpath(os.path.join(entry, _LIBCUDA)) == library)
    return next(entries, None)


def _on_pci_bus() -> bool:
    devices = [f"/sys/bus/pci/devices/{name}" for name in names_in("/sys/bus/pci/devices")]
    return any(
        read_text(f"{device}/vendor").strip() == _PCI_VENDOR and read_text(f"{device}/class").startswith("0x03")
        for device in devices
    )
