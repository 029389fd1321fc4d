"""The calls into NVIDIA's driver. This module runs as a script in a separate process.

`cuInit` can hang or crash, and once it has run, CUDA is broken in every child that the process forks. Each
call is announced before it is made, so that the parent can tell which one never returned.
"""

import marshal
import os
import sys

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute in cuda.h
_PR_SET_PDEATHSIG, _SIGKILL = 1, 9
_INSUFFICIENT_SIZE, _GPU_IS_LOST = 7, 15  # nvmlReturn_t in nvml.h
_UNCORRECTED, _VOLATILE = 1, 0  # nvmlMemoryErrorType_t, nvmlEccCounterType_t
_UUID_BYTES = 96
_NVML_SECONDS = 5  # the time limit for NVML once CUDA has found GPUs


def _send(**message: object) -> None:
    os.write(int(sys.argv[1]), marshal.dumps(message))


def end_with_parent() -> None:
    """Have Linux kill this process when its parent dies, because a killed parent cannot forward a signal."""
    try:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, _SIGKILL)
    except (ImportError, OSError, AttributeError):
        pass


def _mapped_file(address: int) -> "str | None":
    """The file that is mapped at this address in the current process."""
    try:
        with open("/proc/self/maps", "rb") as maps:
            for line in maps:
                fields = line.rstrip(b"\n").split(None, 5)
                start, end = (int(edge, 16) for edge in fields[0].split(b"-"))
                if start <= address < end and len(fields) == 6:
                    return os.fsdecode(fields[5])
    except OSError:
        pass
    return None


def _query_cuda() -> "list[dict[str, object]]":
    """Query the CUDA driver, and return the visible GPUs."""
    import ctypes

    _send(call="dlopen")
    try:
        cuda = ctypes.CDLL(sys.argv[2])
        address = ctypes.cast(cuda.cuInit, ctypes.c_void_p).value
    except (OSError, AttributeError) as error:
        _send(load_error=str(error))
        return []
    _send(library=_mapped_file(address or 0), call="cuDriverGetVersion")
    number = ctypes.c_int()
    _send(cuda=None if cuda.cuDriverGetVersion(ctypes.byref(number)) else number.value, call="cuInit")
    result = cuda.cuInit(0)
    _send(init=result, uvm_after_init=os.path.exists("/dev/nvidia-uvm"), call="cuDeviceGetCount")
    if result:
        return []
    result = cuda.cuDeviceGetCount(ctypes.byref(number))
    if result:
        raise RuntimeError(f"cuDeviceGetCount returned {result}")
    gpus: list[dict[str, object]] = []
    for ordinal in range(number.value):
        _send(call="cuDeviceGet")
        device, major, minor, memory = ctypes.c_int(), ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
        name, uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        if not cuda.cuDeviceGet(ctypes.byref(device), ordinal):
            # A query that fails leaves zeros behind, and those are reported as unknown.
            cuda.cuDeviceGetName(name, len(name) - 1, device)
            cuda.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
            cuda.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
            cuda.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
            if hasattr(cuda, "cuDeviceGetUuid"):
                cuda.cuDeviceGetUuid(uuid, device)
        groups = [uuid.raw[start:end].hex() for start, end in ((0, 4), (4, 6), (6, 8), (8, 10), (10, 16))]
        gpus.append(
            {
                "name": name.value.decode("utf-8", "replace") or "unnamed GPU",
                "capability": major.value * 10 + minor.value if major.value else None,
                "memory_mib": memory.value >> 20 or None,
                "uuid": "GPU-" + "-".join(groups) if any(uuid.raw) else None,
            }
        )
    _send(gpus=gpus)
    return gpus


def _query_nvml(gpus: "list[dict[str, object]]") -> None:
    import ctypes

    if gpus:
        ctypes.CDLL(None).alarm(_NVML_SECONDS)
    _send(call="nvmlInit")  # one announcement covers all NVML calls, because the task needs none of them
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        result = nvml.nvmlInit_v2()
    except (OSError, AttributeError):
        return
    _send(nvml_init=result)
    count = ctypes.c_uint()
    if not result and not _call(nvml, "nvmlDeviceGetCount_v2", ctypes.byref(count)):
        cards = [_query_health(nvml, index) for index in range(count.value)]
        _send(health=cards)
        ordinals = {gpu["uuid"]: ordinal for ordinal, gpu in enumerate(gpus) if gpu["uuid"]}
        for card in cards:
            # In any other compute mode, a context would lock out another rank of the job.
            if card.get("uncorrected_errors") and card.get("compute_mode") == 0 and card.get("uuid") in ordinals:
                card["context_result"] = _make_context(ordinals[card["uuid"]])
                _send(health=cards)


def _make_context(ordinal: int) -> "int | None":
    """An ECC count lasts until the driver is reloaded, so only creating a context shows if the GPU still works."""
    import ctypes

    ctypes.CDLL(None).alarm(_NVML_SECONDS)
    cuda, device, context = ctypes.CDLL(sys.argv[2]), ctypes.c_int(), ctypes.c_void_p()
    if cuda.cuDeviceGet(ctypes.byref(device), ordinal) or not hasattr(cuda, "cuDevicePrimaryCtxRetain"):
        return None
    return int(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device))  # released as this process ends


def _call(nvml: object, name: str, *arguments: object) -> int:
    """Call an NVML function. Returns -1 if the driver is too old to have it."""
    return int(getattr(nvml, name)(*arguments)) if hasattr(nvml, name) else -1


def _query_health(nvml: object, index: int) -> "dict[str, object]":
    from ctypes import byref, c_uint, c_ulonglong, c_void_p, create_string_buffer

    card, results = c_void_p(), []
    status = _call(nvml, "nvmlDeviceGetHandleByIndex_v2", index, byref(card))
    if status:
        return {"is_lost": status == _GPU_IS_LOST}

    def query(name: str, *arguments: object) -> bool:
        results.append(_call(nvml, f"nvmlDeviceGet{name}", card, *arguments))
        return not results[-1]

    health: dict[str, object] = {}
    uuid, errors, memory = create_string_buffer(_UUID_BYTES), c_ulonglong(), (c_ulonglong * 3)()
    corrected, uncorrected, pending, failed, mode, processes, mig = (c_uint() for _ in range(7))
    if query("UUID", uuid, _UUID_BYTES):
        health["uuid"] = uuid.value.decode("utf-8", "replace")
    if query("TotalEccErrors", _UNCORRECTED, _VOLATILE, byref(errors)):
        health["uncorrected_errors"] = errors.value
    if query("RemappedRows", byref(corrected), byref(uncorrected), byref(pending), byref(failed)):
        health.update(remap_pending=bool(pending.value), remap_failed=bool(failed.value))
    if query("MemoryInfo", memory):  # nvmlMemory_t: total, free, used
        health.update(total_mib=memory[0] >> 20, free_mib=memory[1] >> 20)
    if query("ComputeMode", byref(mode)):
        health["compute_mode"] = mode.value
    if query("MigMode", byref(mig), byref(pending)):
        health["is_in_mig_mode"] = bool(mig.value)
    # Without a buffer for the list, this call only reports whether any process is running.
    if query("ComputeRunningProcesses", byref(processes), None) or results[-1] == _INSUFFICIENT_SIZE:
        health["has_processes"] = bool(results[-1] or processes.value)
    return {**health, "is_lost": _GPU_IS_LOST in results}


if __name__ == "__main__":
    end_with_parent()
    try:
        _query_nvml(_query_cuda())
    except Exception as error:  # noqa: BLE001  # the parent reports it as a failure of the probe
        _send(bug=f"{type(error).__name__}: {error}")
    _send(done=True)
    os._exit(0)  # the driver's exit handlers are slow, and can hang too
