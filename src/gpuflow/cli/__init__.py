"""The `gpuflow` command. Results go to stdout, and messages to stderr.

`main` is imported lazily, because `python -m gpuflow.check` takes its spec flags from this package, and importing
click takes longer than the whole check.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .group import main

__all__ = ["main"]


def __getattr__(name: str) -> Any:
    if name != "main":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .group import main

    return main
