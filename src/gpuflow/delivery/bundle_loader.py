"""The bundle's entry point, which imports the check from memory and runs it. This must run on Python 3.7."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PACKAGE = "_gpuflow_check"  # a separate name, so that it cannot conflict with another gpuflow in the image


class MemoryImporter:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.sources:
            return None
        loader: Any = self  # not a subclass of importlib.abc.Loader, which is slow to import
        return ModuleSpec(name, loader, is_package=any(other.startswith(f"{name}.") for other in self.sources))

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources[module.__name__], module.__name__, "exec", dont_inherit=True), vars(module))

    def get_source(self, name: str) -> str:
        return self.sources[name]


def main(sources: dict[str, str], arguments: list[str]) -> None:
    sys.meta_path.insert(0, MemoryImporter(sources))
    import_module(f"{PACKAGE}.prestep_main").main(arguments)
