"""Phrases for the ways programs report a CUDA, NVML or NCCL error: by name, by text, or by call and number."""

from __future__ import annotations

from collections.abc import Iterator

from ..check.error_codes import CUDA, NCCL, NVML

BEFORE_A_CUDA_NUMBER = (
    "{cuInit: UNKNOWN ERROR|failed call to cuInit:|cuInit returned|cuInit(0) returned|cuInit(0) failed:"
    "|cuInit failed with error|cuInit failed with error code|cuda driver library init failure:"
    "|cudaGetDeviceCount returned|cudaGetDeviceCount failed with error|cuInit results in UNKNOWN_CUDA_ERROR"
    "|Unknown CUDA error|NCCL WARN Cuda failure|CUDA error: error code|cudadrv.driver.CudaAPIError:"
    "|cuda runtime error|CUDA driver API error|CUDA error with code|already set an error? Error}"
)
_BEFORE_AN_NVML_TEXT = "{initialize NVML|nvmlInit() failed|nvmlInit_v2() failed|nvml error|NVMLError:}"
_BEFORE_AN_NVML_NUMBER = "{nvmlInit_v2 err:|nvmlInit_v2 returned|nvmlInit returned|nvmlInit failed with error}"
_MIN_DISTINCTIVE_LENGTH = 25  # shorter NVML texts, such as "Unknown Error", match only after a mention of NVML


def cuda_errors(*numbers: int) -> Iterator[str]:
    """Case and underscores are ignored, so CUDA_ERROR_STUB_LIBRARY also matches cudaErrorStubLibrary."""
    for number in numbers:
        error = CUDA[number]
        yield from (f"CUDA_ERROR_{name}" for name in (error.name, error.runtime_name) if name)
        yield from (f"{BEFORE_A_CUDA_NUMBER} {number}", f"[{number}] Call to cuInit results in")
        yield from filter(None, [error.text])


def nvml_errors(*numbers: int) -> Iterator[str]:
    for number in numbers:
        error = NVML[number]
        yield f"NVML_ERROR_{error.name}"
        yield error.text if len(error.text) >= _MIN_DISTINCTIVE_LENGTH else f"{_BEFORE_AN_NVML_TEXT} {error.text}"
        if number >= 10:  # one digit may be the start of a longer number
            yield f"{_BEFORE_AN_NVML_NUMBER} {number}"


def nccl_errors(*numbers: int) -> Iterator[str]:
    for number in numbers:
        yield from (f"nccl{NCCL[number].name}", f"NCCL {{error|failure}} ... {NCCL[number].text}, NCCL version")
        yield f"NCCL {{error|failure}}: {NCCL[number].text}"
