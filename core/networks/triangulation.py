"""The order in which exact inference sums out columns, and what that would cost."""

import heapq
from functools import lru_cache
from math import prod

from samefold.data.schema import Schema
from samefold.errors import InferenceLimitError
from samefold.networks.network import Parents

MAX_INFERENCE_CELLS = 2**24
"""Exact inference holds a table over each clique; these are the most cells in all of them."""


Scopes = tuple[tuple[int, ...], ...]
"""The columns of each table in a product."""


def family_scopes(parents: Parents) -> Scopes:
    """The scopes of a network's tables."""
    return tuple((*own, child) for child, own in enumerate(parents))


def elimination_cliques(sizes: tuple[int, ...], scopes: Scopes) -> Scopes:
    """In elimination order, each column followed by its neighbours at the time.

    The order is the cheaper of two greedy ones: fewest added edges, and smallest table.
    """
    cliques = _cheapest(sizes, scopes)
    if cliques is None:
        raise InferenceLimitError(
            f"Exact inference in this network needs over {MAX_INFERENCE_CELLS:,} table cells, "
            "the limit."
        )
    return cliques


def require_tractable(schema: Schema, parents: Parents) -> None:
    """Refuse at once a network whose exact inference would pass the memory limit."""
    elimination_cliques(tuple(schema.cardinalities.tolist()), family_scopes(parents))


@lru_cache(maxsize=8)
def _cheapest(sizes: tuple[int, ...], scopes: Scopes) -> Scopes | None:
    only_pairs = all(len(scope) <= 2 for scope in scopes)
    plans = [_eliminate(sizes, scopes, by_fill) for by_fill in (True, False)[: 2 - only_pairs]]
    found = [plan for plan in plans if plan is not None]
    return min(found)[1] if found else None


def _eliminate(sizes: tuple[int, ...], scopes: Scopes, by_fill: bool) -> tuple[int, Scopes] | None:
    neighbours: list[set[int]] = [set() for _ in sizes]
    for scope in scopes:
        for member in scope:
            neighbours[member] |= set(scope) - {member}

    def cost(node: int) -> tuple[float, ...]:
        around = neighbours[node]
        if len(around) > 2 * MAX_INFERENCE_CELLS.bit_length():
            return float("inf"), len(around), node
        cells = sizes[node] * prod(sizes[other] for other in around)
        fill = sum(len(around - neighbours[other]) - 1 for other in around) if by_fill else 0
        return fill, cells, node

    costs = {node: cost(node) for node in range(len(sizes))}
    heap, cliques, total = sorted(costs.values()), [], 0
    while costs:
        entry = heapq.heappop(heap)
        if costs.get(node := int(entry[-1])) != entry:
            continue
        del costs[node]
        around = neighbours[node]
        cliques.append((node, *sorted(around)))
        total += prod(sizes[member] for member in cliques[-1])
        if total > MAX_INFERENCE_CELLS:
            return None
        for other in around:
            neighbours[other] |= around - {other}
            neighbours[other].remove(node)
        for other in around:
            costs[other] = cost(other)
            heapq.heappush(heap, costs[other])
    return total, tuple(cliques)
