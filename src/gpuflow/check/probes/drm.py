"""AMD's and Intel's GPUs, from sysfs and their device nodes. Their user-mode libraries are not loaded."""

from __future__ import annotations

import os

from ..facts import Drm, Gpu
from .files import names_in, read_text, try_device

_TOPOLOGY = "/sys/class/kfd/kfd/topology/nodes"
_PCI_VENDORS = {"amd": "0x1002", "intel": "0x8086"}


def probe(vendor: str) -> Drm:
    gpus = _amd_gpus() if vendor == "amd" else []
    gpus = gpus or _render_gpus(vendor)
    paths = ["/dev/kfd"] if vendor == "amd" else []
    paths += [gpu.node for gpu in gpus if gpu.node]
    nodes = tuple(try_device(path) for path in paths if os.path.exists(path))
    return Drm(gpus=tuple(gpus), nodes=nodes, wsl=os.path.exists("/dev/dxg"))


def _amd_gpus() -> list[Gpu]:
    gpus = []
    for node in sorted(filter(str.isdecimal, names_in(_TOPOLOGY)), key=int):
        properties = _properties(f"{_TOPOLOGY}/{node}/properties")
        if not properties.get("simd_count"):  # a CPU, or a GPU that the device cgroup hides
            continue
        # 90010 is major 9, minor 0, stepping 10: gfx90a.
        version = properties.get("gfx_target_version", 0)
        gfx = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}" if version else None
        render = f"/dev/dri/renderD{properties.get('drm_render_minor')}"
        memory = _properties(f"{_TOPOLOGY}/{node}/mem_banks/0/properties").get("size_in_bytes", 0)
        gpus.append(Gpu(f"AMD {gfx or 'GPU'}", gfx=gfx, memory_mib=memory >> 20 or None, node=render))
    return gpus


def _properties(path: str) -> dict[str, int]:
    pairs = (line.split() for line in read_text(path).splitlines())
    return {pair[0]: int(pair[1]) for pair in pairs if len(pair) == 2 and pair[1].isdecimal()}


def _render_gpus(vendor: str) -> list[Gpu]:
    """The vendor's render nodes. A node whose vendor cannot be read is included."""
    names = {name for name in names_in("/sys/class/drm") + names_in("/dev/dri") if name.startswith("renderD")}
    return [
        Gpu("AMD GPU" if vendor == "amd" else "Intel GPU", node=f"/dev/dri/{name}")
        for name in sorted(names)
        if read_text(f"/sys/class/drm/{name}/device/vendor").strip() in (_PCI_VENDORS[vendor], "")
    ]
