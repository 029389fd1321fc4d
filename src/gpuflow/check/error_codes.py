"""The errors of CUDA, NVML and NCCL that a job's set-up can cause, from cuda.h, driver_types.h, nvml.h and nccl.h.

The check looks up their names here, because a stub or a broken driver cannot provide them. `explain` matches them by
number, name and text.
"""

from __future__ import annotations

from typing import NamedTuple


class ErrorCode(NamedTuple):
    name: str  # without its prefix, such as CUDA_ERROR_
    text: str = ""  # the library's message, if it is unique to this error
    runtime_name: str = ""  # the runtime's name, without `cudaError`, if it differs from the driver's


CUDA = {
    3: ErrorCode("NOT_INITIALIZED"),
    34: ErrorCode("STUB_LIBRARY", "CUDA driver is a stub library"),
    35: ErrorCode("INSUFFICIENT_DRIVER", "CUDA driver version is insufficient for CUDA runtime version"),
    36: ErrorCode("CALL_REQUIRES_NEWER_DRIVER", "API call is not supported in the installed CUDA driver"),
    46: ErrorCode("DEVICE_UNAVAILABLE", "CUDA-capable device(s) is/are busy or unavailable", "DevicesUnavailable"),
    100: ErrorCode("NO_DEVICE", "no CUDA-capable device is detected"),
    101: ErrorCode("INVALID_DEVICE", "invalid device ordinal"),
    200: ErrorCode("INVALID_IMAGE", "device kernel image is invalid", "InvalidKernelImage"),
    209: ErrorCode("NO_BINARY_FOR_GPU", "no kernel image is available for execution", "NoKernelImageForDevice"),
    214: ErrorCode("ECC_UNCORRECTABLE", "uncorrectable ECC error encountered"),
    216: ErrorCode("CONTEXT_ALREADY_IN_USE", "exclusive-thread device already in use", "DeviceAlreadyInUse"),
    218: ErrorCode("INVALID_PTX", "a PTX JIT compilation failed"),
    220: ErrorCode("NVLINK_UNCORRECTABLE", "uncorrectable NVLink error detected"),
    221: ErrorCode("JIT_COMPILER_NOT_FOUND", "PTX JIT compiler library not found"),
    222: ErrorCode("UNSUPPORTED_PTX_VERSION", "PTX was compiled with an unsupported toolchain"),
    226: ErrorCode("CONTAINED", "Invalid access of peer GPU memory over nvlink or a hardware error"),
    304: ErrorCode("OPERATING_SYSTEM", "OS call failed or operation not supported on this OS"),
    500: ErrorCode("NOT_FOUND", "named symbol not found", "SymbolNotFound"),
    801: ErrorCode("NOT_SUPPORTED"),
    802: ErrorCode("SYSTEM_NOT_READY"),
    803: ErrorCode("SYSTEM_DRIVER_MISMATCH", "system has unsupported display driver / cuda driver combination"),
    804: ErrorCode("COMPAT_NOT_SUPPORTED_ON_DEVICE", "forward compatibility was attempted on non supported HW"),
    805: ErrorCode("MPS_CONNECTION_FAILED", "MPS client failed to connect to the MPS control daemon"),
    806: ErrorCode("MPS_RPC_FAILURE", "remote procedural call between the MPS server and the MPS client failed"),
    807: ErrorCode("MPS_SERVER_NOT_READY", "MPS server is not ready to accept new MPS client requests"),
    999: ErrorCode("UNKNOWN"),
}
NVML = {
    4: ErrorCode("NO_PERMISSION", "Insufficient Permissions"),
    9: ErrorCode("DRIVER_NOT_LOADED", "Driver Not Loaded"),
    12: ErrorCode("LIBRARY_NOT_FOUND", "NVML Shared Library Not Found"),
    15: ErrorCode("GPU_IS_LOST", "GPU is lost"),
    16: ErrorCode("RESET_REQUIRED", "GPU requires restart"),
    17: ErrorCode("OPERATING_SYSTEM", "GPU access blocked by the operating system"),
    18: ErrorCode("LIB_RM_VERSION_MISMATCH", "Driver/library version mismatch"),
    999: ErrorCode("UNKNOWN", "Unknown Error"),
}
NCCL = {2: ErrorCode("SystemError", "unhandled system error"), 5: ErrorCode("InvalidUsage", "invalid usage")}

STUB, NO_DEVICE, NOT_READY = 34, 100, 802
MPS_ERRORS = (805, 806, 807)
NVML_VERSION_MISMATCH = 18
