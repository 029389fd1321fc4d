"""What a cluster offers, and the files on the submitting machine that a plan reads.

`Site` is imported lazily, so that the check can use `discovery` to find out that there is no site without loading it.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .site import Site

__all__ = ["Site"]


def __getattr__(name: str) -> Any:
    if name != "Site":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .site import Site

    return Site
