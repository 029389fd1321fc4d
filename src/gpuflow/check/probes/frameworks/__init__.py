"""The installed frameworks, read from their files. None is ever imported."""

from __future__ import annotations

from importlib import import_module
from typing import Sequence

from ...expectation import FRAMEWORKS, Expectation
from ...facts import Framework
from ...packages import ONNXRUNTIME, modules_of
from .. import installed

_READERS = {"torch": "pytorch", "rapids": "cupy"}  # every other reader module is named after its framework


def probe(expected: Expectation, mapped: Sequence[str]) -> tuple[Framework, ...]:
    found: list[Framework] = []
    for name in FRAMEWORKS:
        package = next(filter(None, map(installed.find, modules_of([name]))), None)
        if package:  # each import counts towards the check's start-up time
            found += import_module(f".{_READERS.get(name, name)}", __name__).read(package, mapped)
    expects_onnxruntime = ONNXRUNTIME in (expected.framework, *expected.packages)
    return tuple(framework for framework in found if expects_onnxruntime or not _is_cpu_onnxruntime(framework))


def _is_cpu_onnxruntime(found: Framework) -> bool:
    """Many packages depend on the plain onnxruntime, and intend it to run on the CPU."""
    return found.name == ONNXRUNTIME and found.backend in ("cpu", None) and "onnxruntime-gpu" not in found.parts
