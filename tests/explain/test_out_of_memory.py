"""The same error gets different advice, depending on who holds the memory."""

import pytest

from gpuflow.explain.diagnosis import explain_text

FULL, RANKS, NEIGHBOUR = "batch size", "set_device", "Another process holds"


def torch_error(*held, allocated, prefix="", gpu=0):
    processes = "".join(f"Process {41 + n} has {size:.2f} GiB memory in use. " for n, size in enumerate(held))
    return (
        f"{prefix}torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.00 GiB. GPU {gpu} has a total "
        f"capacity of 79.15 GiB of which 200.00 MiB is free. {processes}Of the allocated memory {allocated:.2f} GiB "
        "is allocated by PyTorch, and 90.00 MiB is reserved by PyTorch but unallocated."
    )


@pytest.mark.parametrize(
    ("log", "codes", "advice"),
    [
        (torch_error(78.9, allocated=78), "gpu-out-of-memory", FULL),
        (torch_error(78.9, allocated=8), "gpu-out-of-memory", "is not allocated by torch"),
        (torch_error(allocated=19, prefix="[rank2]: "), "gpu-out-of-memory", RANKS),
        ("\n".join(torch_error(allocated=19, prefix=f"[rank{n}]: ") for n in range(4)), "gpu-out-of-memory", RANKS),
        (torch_error(30, 48.9, allocated=29, prefix="[rank1]: "), "gpu-out-of-memory", RANKS),
        (torch_error(allocated=78, prefix="[rank2]: "), "gpu-out-of-memory", FULL),
        (torch_error(allocated=19, prefix="[rank0]: "), "gpu-occupied gpu-out-of-memory", NEIGHBOUR),
        (
            torch_error(4, allocated=3).replace("Process 41", "this process"),
            "gpu-occupied gpu-out-of-memory",
            NEIGHBOUR,
        ),
        (torch_error(70, 8.9, allocated=8).replace("1.00 GiB", "200.00 GiB"), "gpu-out-of-memory", FULL),
        (torch_error(78.9, allocated=78, prefix="[rank3]: "), "gpu-out-of-memory", FULL),
        (torch_error(78.4, 0.5, allocated=77.5), "gpu-out-of-memory", FULL),
        (torch_error(19.7, 19.7, 19.9, 19.6, allocated=19), "gpu-out-of-memory", RANKS),
        (torch_error(39.4, 39.5, allocated=38.5), "gpu-out-of-memory", RANKS),
        (torch_error(64, 5, 5, 4.9, allocated=63), "gpu-out-of-memory", RANKS),
        (torch_error(14, 25, 19, 20.9, allocated=13, prefix="[rank1]: "), "gpu-out-of-memory", RANKS),
        (torch_error(70, 4.5, 4.4, allocated=4), "gpu-occupied gpu-out-of-memory", NEIGHBOUR),
        (torch_error(70, 8.9, allocated=8), "gpu-occupied gpu-out-of-memory", NEIGHBOUR),
        (torch_error(70, 8.9, allocated=8, prefix="[rank1]: ", gpu=1), "gpu-occupied gpu-out-of-memory", NEIGHBOUR),
        (torch_error(30, 48.9, allocated=48), "gpu-out-of-memory gpu-occupied", NEIGHBOUR),
        ("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 42 bytes.", "gpu-out-of-memory", "PREALLOCATE"),
        ("No available memory for the cache blocks.", "gpu-out-of-memory", "max_model_len"),
    ],
)
def test_the_advice_fits_the_figures(log, codes, advice):
    fixes = {cause.finding.code: cause.finding.fix for cause in explain_text(log)}
    assert (" ".join(fixes), advice in fixes["gpu-out-of-memory"]) == (codes, True)
