"""Reading files that may be absent, forbidden, huge, or not files at all."""

from __future__ import annotations

import errno
import os
import stat

from ..facts import DeviceNode
from ..libraries import component


def open_regular(path: str) -> int:
    """A descriptor for a regular file. Anything else raises OSError, and a FIFO does not block."""
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file", path)
    return descriptor


def read_bytes(path: str, limit: int = 1 << 20) -> bytes:
    try:
        with open(open_regular(path), "rb") as file:
            return file.read(limit)
    except (OSError, ValueError):
        return b""


def read_text(path: str) -> str:
    return read_bytes(path).decode("utf-8", "replace")


def names_in(directory: str) -> list[str]:
    try:
        return sorted(os.listdir(directory or "."))
    except (OSError, ValueError):
        return []


def initial_variable(name: str) -> str | None:
    """A variable's value when this process started, or its current value if `setproctitle` or the like erased that."""
    entries = [os.fsdecode(entry).partition("=") for entry in read_bytes("/proc/self/environ", 4 << 20).split(b"\0")]
    initial = {key: value for key, equals, value in entries if equals and key.isidentifier()}
    return (initial or os.environ).get(name)


def mapped_libraries() -> list[str]:
    """NVIDIA's libraries that this process has already loaded, through LD_PRELOAD or an earlier import."""
    lines = read_bytes("/proc/self/maps", 16 << 20).splitlines()
    paths = {os.fsdecode(line[line.index(b"/") :]) for line in lines if b"/lib" in line}
    return sorted(path for path in paths if component(os.path.basename(path)) or "/libcuda.so" in path)


def library_path() -> list[str]:
    """LD_LIBRARY_PATH as the loader reads it: `;` is also a separator, and an empty entry is the working directory."""
    value = os.environ.get("LD_LIBRARY_PATH")
    return [entry or "." for entry in value.replace(";", ":").split(":")] if value else []


def try_device(path: str) -> DeviceNode:
    """Open a device node and close it again. Only opening it shows whether a device cgroup blocks it."""
    try:
        os.close(os.open(path, os.O_RDWR | os.O_NONBLOCK))
    except OSError as error:
        return DeviceNode(path, _group_of(path), errno.errorcode.get(error.errno or 0, str(error.errno)))
    return DeviceNode(path)


def _group_of(path: str) -> str:
    import grp

    try:
        gid = os.stat(path).st_gid
    except OSError:
        return ""
    try:
        return f"{grp.getgrgid(gid).gr_name} (gid {gid})"
    except KeyError:  # a container seldom knows the host's groups by name
        return f"gid {gid}"
