"""Placing all of a job's pods at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..api.scheduling import Amounts, add
from .candidates import NodeSearch
from .capacity import NodeCapacity


def count_placed(roles: Sequence[tuple[NodeSearch, int]], available: Callable[[NodeCapacity], Amounts]) -> list[int]:
    """Return how many pods of each role can be placed, in the order of `roles`.

    The result is exact for one role. With several, it is a first-fit packing that starts with the role that has
    the fewest eligible nodes, so a better packing may exist.
    """
    remaining: dict[str, Amounts] = {}
    counts = [0] * len(roles)
    order = sorted(range(len(roles)), key=lambda n: (len(roles[n][0].possible), -sum(roles[n][0].gpus.values())))
    for index in order:
        search, replicas = roles[index]
        for candidate in search.possible:
            capacity = remaining.setdefault(candidate.capacity.name, dict(available(candidate.capacity)))
            max_pods = min(
                int(round(capacity.get(key, 0) / amount, 9)) for key, amount in search.wanted.items() if amount > 0
            )
            count = max(0, min(max_pods, replicas - counts[index]))
            add(capacity, search.wanted, -count)
            counts[index] += count
            if counts[index] == replicas:
                break
    return counts
