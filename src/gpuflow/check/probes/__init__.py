"""Probes collect facts. Evaluating those facts is left to the rules."""

from __future__ import annotations

import os
import threading
import time
from functools import partial
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from ..expectation import Expectation
from ..facts import Facts, Failure, Framework, Network, Target, Toolchain
from ..packages import NEED_NVCC, NEED_TRITON
from . import compat, host
from .files import mapped_libraries

# The driver probes enforce the deadline themselves, and need a moment after it to report which call hung.
_GRACE_SECONDS = 2.0


class Request(NamedTuple):
    expected: Expectation
    seconds: float
    deep: bool
    waits: bool  # whether to wait for a node that is still starting
    command: Sequence[str]
    mapped: Sequence[str] | None  # the libraries loaded by the job's process; None to inspect this process
    target: Target | None


def gather(request: Request, meanwhile: Callable[[], object]) -> Facts:
    """Run all probes, and call `meanwhile` while they run.

    The driver probe is the slowest, so it starts before the other probes are even imported.
    """
    expected, deadline = request.expected, time.monotonic() + request.seconds
    mapped = mapped_libraries() if request.mapped is None else request.mapped
    probes: dict[str, Callable[[], Any]] = {}
    if request.target is None:
        probes["nvidia" if expected.vendor == "nvidia" else "drm"] = _start_device_probe(request, mapped, deadline)
        probes["network"] = _network
    software_probes = {
        "host": lambda: host.probe(request.command),
        "frameworks": lambda: _frameworks(expected, mapped),
        "toolchain": _toolchain,
        "compat_libraries": compat.probe,
    }
    results, failures = _run_concurrently({**probes, **software_probes}, deadline + _GRACE_SECONDS, meanwhile)
    facts = Facts(**results, failures=failures, target=request.target)
    if request.deep:
        from . import operations

        facts = operations.add_to(facts, expected)
    return facts


def _start_device_probe(request: Request, mapped: Sequence[str], deadline: float) -> Callable[[], Any]:
    expected = request.expected
    if expected.vendor != "nvidia":
        from . import drm

        return lambda: drm.probe(expected.vendor)
    from . import nvidia

    try:
        return nvidia.start(expected, mapped, request.waits, deadline)
    except Exception as error:  # noqa: BLE001  # for example, the container is at its process limit
        return partial(_raise, error)


def _raise(error: Exception) -> None:
    raise error


def _frameworks(expected: Expectation, mapped: Sequence[str]) -> tuple[Framework, ...]:
    from . import frameworks

    return frameworks.probe(expected, mapped)


def _toolchain() -> Toolchain | None:
    from . import installed

    packages = list(filter(installed.locate, dict.fromkeys((*NEED_NVCC, *NEED_TRITON, "jax"))))
    if not packages:
        return None
    from . import toolchain

    return toolchain.probe(packages)


def _network() -> Network | None:
    if not any(map(os.environ.get, ("NCCL_SOCKET_IFNAME", "NCCL_IB_HCA"))):
        return None
    from . import network

    return network.probe()


def _run_concurrently(
    probes: Mapping[str, Callable[[], Any]], deadline: float, meanwhile: Callable[[], object]
) -> tuple[dict[str, Any], tuple[Failure, ...]]:
    """Run each probe in a daemon thread, because a read from a dead mount cannot be interrupted, only abandoned."""
    results: dict[str, Any] = {}
    errors: dict[str, str] = {}

    def attempt(name: str) -> None:
        try:
            results[name] = probes[name]()
        except Exception as error:  # noqa: BLE001  # a bug in a probe must not stop the task
            errors[name] = f"{type(error).__name__}: {error}"

    threads = []
    for name in probes:
        thread = threading.Thread(target=attempt, args=(name,), name=f"gpuflow-{name}", daemon=True)
        try:
            thread.start()
        except RuntimeError as error:  # the container is at its process limit
            errors[name] = str(error)
        else:
            threads.append(thread)
    meanwhile()
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
    finished = dict(results)
    unfinished = [name for name in probes if name not in finished]
    return finished, tuple(Failure(f"{name} probe", errors.get(name, "it ran out of time")) for name in unfinished)
