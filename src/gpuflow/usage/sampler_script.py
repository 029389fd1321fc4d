"""The sampler process. It calls only NVML, so it creates no CUDA context.

Its arguments are the task's process id and the GPUs' UUIDs. Its stdin is a socket. When the task shuts the socket down,
the sampler takes a last sample and writes the results to the socket with `marshal`. NVML is called in a thread, so that
the process can still reply and exit if a call hangs.
"""

import ctypes
import marshal
import os
import select
import sys
import threading
import time
from ctypes import byref, c_uint, c_ulonglong, c_void_p

INTERVAL_SECONDS = 1.0
LAST_SAMPLE_SECONDS, _LAST_XIDS_SECONDS = 0.6, 0.1
MAX_PERIODS = 120

# From nvml.h.
_INSUFFICIENT_SIZE, _FUNCTION_NOT_FOUND, _GPU_IS_LOST = 7, 13, 15
_XID_EVENTS = 0x8
SLOWDOWNS = 0x8 | 0x20 | 0x40 | 0x80  # idling (0x1) and the power cap (0x4) are normal
_MAX_EVENTS = 64  # for each sample


class _Event(ctypes.Structure):
    _fields_ = (("device", c_void_p), ("type", c_ulonglong), ("xid", c_ulonglong), ("instances", c_uint * 2))


class History:
    """A time series in bounded memory. When it reaches `MAX_PERIODS`, adjacent periods are merged in pairs."""

    def __init__(self) -> None:
        self._periods: list[tuple[int, int, int]] = []  # the count, sum and maximum of each period's known values
        self._samples, self._samples_per_period = 0, 1

    def add(self, value: "int | None") -> None:
        if self._samples == MAX_PERIODS * self._samples_per_period:
            self._periods = list(map(_merged, self._periods[::2], self._periods[1::2]))
            self._samples_per_period *= 2
        sample = (0, 0, 0) if value is None else (1, value, value)
        if self._samples % self._samples_per_period:
            self._periods[-1] = _merged(self._periods[-1], sample)
        else:
            self._periods.append(sample)
        self._samples += 1

    def periods(self) -> "list[tuple[int, int, int]]":
        return list(self._periods)


def _merged(first: "tuple[int, int, int]", second: "tuple[int, int, int]") -> "tuple[int, int, int]":
    return first[0] + second[0], first[1] + second[1], max(first[2], second[2])


class _Card:
    def __init__(self, nvml: ctypes.CDLL, uuid: str, events: c_void_p) -> None:
        self._nvml, self.handle = nvml, c_void_p()
        found = _call(nvml, "nvmlDeviceGetHandleByUUID", uuid.encode(), byref(self.handle))
        self._is_found, self._memory, self._load = not found, History(), History()
        self._total_mib: int | None = None
        self._min_mib: int | None = None
        self._samples = self._slowed_samples = self._slowdowns = 0
        self._is_lost, self._had_processes = found == _GPU_IS_LOST, False
        self.xids: set[int] = set()
        if self._is_found and events:
            _call(nvml, "nvmlDeviceRegisterEvents", self.handle, c_ulonglong(_XID_EVENTS), events)

    def _get(self, name: str, *arguments: object) -> int:
        result = _call(self._nvml, f"nvmlDeviceGet{name}", self.handle, *arguments)
        self._is_lost |= result == _GPU_IS_LOST
        return result

    def sample(self) -> None:
        if not self._is_found:
            return
        memory, rates, reasons, processes = (c_ulonglong * 3)(), (c_uint * 2)(), c_ulonglong(), c_uint()
        used = None if self._get("MemoryInfo", memory) else memory[2] >> 20  # total, free, used
        load = None if self._get("UtilizationRates", rates) else rates[0]
        if used is not None:
            self._total_mib = memory[0] >> 20
            self._min_mib = used if self._min_mib is None else min(used, self._min_mib)
        # A low clock does not matter on an idle GPU. The function was renamed in driver 535.
        names = ("CurrentClocksEventReasons", "CurrentClocksThrottleReasons")
        if load != 0 and any(not self._get(name, byref(reasons)) for name in names) and reasons.value & SLOWDOWNS:
            self._slowed_samples += 1
            self._slowdowns |= reasons.value & SLOWDOWNS
        if not self._had_processes:  # without a buffer, the call only reveals whether there are any processes
            result = self._get("ComputeRunningProcesses", byref(processes), None)
            self._had_processes = result == _INSUFFICIENT_SIZE or (not result and processes.value > 0)
        self._memory.add(used)
        self._load.add(load)
        self._samples += 1

    def result(self) -> "dict[str, object]":
        return {
            "samples": self._samples,
            "memory": self._memory.periods(),
            "load": self._load.periods(),
            "total_mib": self._total_mib,
            "min_mib": self._min_mib,
            "had_processes": self._had_processes,
            "slowed_samples": self._slowed_samples,
            "slowdowns": self._slowdowns,
            "is_lost": self._is_lost,
            "xids": sorted(self.xids),
        }


def _call(nvml: ctypes.CDLL, name: str, *arguments: object) -> int:
    return int(getattr(nvml, name)(*arguments)) if hasattr(nvml, name) else _FUNCTION_NOT_FOUND


class _Sampling:
    def __init__(self) -> None:
        self.cards: list[_Card] = []
        self.is_ending, self.has_ended = threading.Event(), False
        self._events = c_void_p()

    def run(self, uuids: "list[str]") -> None:
        self._nvml = nvml = ctypes.CDLL("libnvidia-ml.so.1")
        if _call(nvml, "nvmlInit_v2"):
            return
        if _call(nvml, "nvmlEventSetCreate", byref(self._events)):
            self._events = c_void_p()
        self.cards = [_Card(nvml, uuid, self._events) for uuid in uuids]
        while not self.has_ended:
            is_last, due = self.is_ending.is_set(), time.monotonic() + INTERVAL_SECONDS
            for card in self.cards:
                card.sample()
            self.read_xids()
            self.has_ended = is_last
            self.is_ending.wait(max(due - time.monotonic(), INTERVAL_SECONDS / 2))

    def read_xids(self) -> None:
        event = _Event()
        for _ in range(_MAX_EVENTS if self._events else 0):
            if _call(self._nvml, "nvmlEventSetWait_v2", self._events, byref(event), 0):
                break
            for card in self.cards:
                if card.handle.value == event.device:
                    card.xids.add(event.xid)


def _is_awaited(task: int) -> bool:
    """Whether the task is blocked waiting for a child, and the sampler is its only child."""
    try:
        if _read(f"/proc/{task}/wchan") != b"do_wait":
            return False
        lists = [_read(f"/proc/{task}/task/{thread}/children") for thread in os.listdir(f"/proc/{task}/task")]
    except OSError:
        return False
    return b"".join(lists).split() == [b"%d" % os.getpid()]


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def main(task: int, uuids: "list[str]") -> None:
    sampling = _Sampling()
    thread = threading.Thread(target=sampling.run, args=(uuids,), daemon=True)
    thread.start()
    awaited = 0  # a body that calls `os.wait()` until no child is left would wait for ever
    while awaited < 2 and not select.select([0], [], [], INTERVAL_SECONDS)[0]:
        if os.getppid() != task:  # a forked worker can keep the socket open after the task is killed
            return
        awaited = awaited + 1 if _is_awaited(task) else 0
    sampling.is_ending.set()
    thread.join(LAST_SAMPLE_SECONDS)
    if hung := thread.is_alive():  # an Xid may explain the hang
        thread = threading.Thread(target=sampling.read_xids, daemon=True)
        thread.start()
        thread.join(_LAST_XIDS_SECONDS)
    cards = [card.result() for card in sampling.cards]
    with open(0, "wb") as socket:
        socket.write(marshal.dumps({"cards": cards, "is_complete": sampling.has_ended and awaited < 2, "hung": hung}))


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), sys.argv[2:])
    finally:
        os._exit(0)  # the driver's exit handlers are slow, and can hang too
