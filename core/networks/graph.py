"""Directed graphs over columns, and the cost of exact inference in one."""

import heapq
from collections.abc import Hashable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, Protocol

from samefold.data.schema import Floats, Schema
from samefold.errors import InferenceLimitError

Parents = tuple[tuple[int, ...], ...]
"""For each column, the positions of its parents."""

MAX_PARENTS = 32
"""A table has an axis per parent, and NumPy allows 64. The limit on a table's cells comes first,
unless some of the parents are constant."""

# 128 MiB of probabilities.
MAX_INFERENCE_CELLS = 2**24
"""Exact inference holds a table over each clique; these are the most cells in all of them."""

Scopes = tuple[tuple[int, ...], ...]
"""The columns of each table in a product."""


class NetworkLike(Protocol):
    """What writing a file needs of a `Network`, whose `save` calls the writers."""

    @property
    def schema(self) -> Schema: ...
    @property
    def parents(self) -> Parents: ...
    @property
    def tables(self) -> tuple[Floats, ...]: ...
    @property
    def order(self) -> tuple[int, ...]: ...


def table_shapes(schema: Schema, parents: Sequence[Sequence[int]]) -> list[tuple[int, ...]]:
    """The shape of each column's table: its parents' state counts, then its own."""
    sizes = schema.cardinalities.tolist()
    return [(*(sizes[p] for p in given), sizes[child]) for child, given in enumerate(parents)]


def table_cells(schema: Schema, parents: Sequence[Sequence[int]]) -> int:
    """The number of cells in all the tables of a graph."""
    return sum(map(prod, table_shapes(schema, parents)))


def parents_from_edges(columns: int, edges: Sequence[tuple[int, int]]) -> Parents:
    """A graph over every column, including those that no edge touches."""
    parents: list[list[int]] = [[] for _ in range(columns)]
    for parent, child in sorted(edges):
        parents[child].append(int(parent))
    return tuple(map(tuple, parents))


def edges_of(parents: Sequence[Sequence[int]]) -> list[tuple[int, int]]:
    """A graph's (parent, child) positions."""
    return [(int(parent), child) for child, given in enumerate(parents) for parent in given]


def networkx_graph(nodes: Sequence[Hashable], edges: Sequence[tuple[Hashable, Hashable]]) -> Any:
    """A `networkx.DiGraph` that keeps the nodes that no edge touches."""
    import networkx

    graph = networkx.DiGraph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(edges)
    return graph


def chain_parents(columns: int, order: int) -> Parents:
    """The graph in which each column depends on the `order` before it."""
    return tuple(tuple(range(max(0, child - order), child)) for child in range(columns))


def star_parents(columns: int, centre: int) -> Parents:
    """The graph of naive Bayes: one column is the only parent of all the others."""
    return tuple(() if child == centre else (centre,) for child in range(columns))


def column_chain(schema: Schema, order: int) -> Parents:
    """The graph of a Markov chain along the columns.

    A column with over `MAX_PARENTS` parents loses the constant ones, which changes no probability.
    """
    varies = (schema.cardinalities > 1).tolist()
    return tuple(
        parents if len(parents) <= MAX_PARENTS else tuple(p for p in parents if varies[p])
        for parents in chain_parents(len(schema), order)
    )


def family_scopes(parents: Parents) -> Scopes:
    """The scopes of a network's tables."""
    return tuple((*given, child) for child, given in enumerate(parents))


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
