"""A directed acyclic graph under edit, and the user's constraints on its edges.

`Constraints` says which edges may and must be present. `ParentSets` holds a graph in arrays that
kernels can edit, and `Graph` adds each node's ancestors, so that a test for a cycle reads one bit.
"""

from collections.abc import Hashable, Sequence
from graphlib import CycleError, TopologicalSorter
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samefold.data.schema import Ints, Schema
from samefold.errors import InputError, LimitError, listing
from samefold.native.counting.indicators import ONE, Words
from samefold.native.kernels.jit import inline, inner_kernel, kernel
from samefold.native.search.cells import MAX_FAMILY_CELLS
from samefold.networks.graph import MAX_PARENTS

Edges = Sequence[tuple[Hashable, Hashable]]

NO_NODE = -1
"""Stands for a node where there is none."""

MAX_REGRESSORS, MAX_REGRESSIONS = 256, 2**14
"""The most parents that a search gives a real column, and the most configurations of those that
are categorical. Both bound each thread's scratch space, and are rules of thumb."""


class Constraints(NamedTuple):
    """Which edges may and must be present, each indexed [child, parent]."""

    allowed: NDArray[np.bool_]
    required: NDArray[np.bool_]
    max_parents: int


class ParentSets(NamedTuple):
    """A graph in which node c's parents are `parents[c, :counts[c]]`, in increasing order.

    `parents` has shape (nodes, max_parents + 1), and `counts` has shape (nodes,).
    """

    parents: Ints
    counts: Ints


class Graph(NamedTuple):
    """Parent sets, with the ancestors of each node.

    Attributes:
        sets: The parents.
        ancestors: Bit a of `ancestors[c]` is set if a path leads from a to c; shape (nodes, words).
        outdated: The nodes whose ancestors have to be found again; none, between edits.
    """

    sets: ParentSets
    ancestors: Words
    outdated: NDArray[np.bool_]


def build_constraints(
    schema: Schema,
    required: Edges,
    forbidden: Edges,
    tiers: Sequence[Sequence[Hashable]],
    max_parents: int | None,
    *,
    of_regressions: bool = False,
) -> Constraints:
    """Constraints over a schema's columns, or an error if they contradict each other.

    With `of_regressions`, they are for a search in which only the real columns have parents.
    """
    is_real = np.array([of_regressions and variable.kind == "real" for variable in schema])
    varies = (schema.cardinalities > 1) | is_real
    allowed = np.outer(is_real if of_regressions else varies, varies)
    np.fill_diagonal(allowed, False)
    banned = _named_edges(schema, forbidden) | _against_tiers(schema, tiers)
    needed = _named_edges(schema, required)
    if required:
        _check_required(schema, needed, banned, max_parents, is_real)
    # A parent with two states or more at least doubles a table, so the limit on cells also limits
    # the parents. Required parents may be constant, and are counted on top.
    most = min(len(schema), MAX_REGRESSORS) if of_regressions else MAX_FAMILY_CELLS.bit_length()
    most += int(needed.sum(axis=1).max())
    limit = most if max_parents is None else min(most, max_parents)
    needed &= is_real[:, None] | (not of_regressions)
    return Constraints(allowed & ~banned, needed, limit)


def _named_edges(schema: Schema, edges: Edges) -> NDArray[np.bool_]:
    """The [child, parent] matrix of (parent, child) pairs of column names."""
    matrix = np.zeros((len(schema), len(schema)), dtype=bool)
    for parent, child in edges:
        matrix[schema.position(child), schema.position(parent)] = True
    return matrix


def _against_tiers(schema: Schema, tiers: Sequence[Sequence[Hashable]]) -> NDArray[np.bool_]:
    """Edges from a later tier to an earlier one. Columns in no tier are free."""
    level = np.full(len(schema), np.nan)
    for number, tier in enumerate(tiers):
        for name in tier:
            if not np.isnan(level[schema.position(name)]):
                raise InputError(f"Column {name!r} is in the tiers twice.")
            level[schema.position(name)] = number
    return level[:, None] < level[None, :]


def _check_required(
    schema: Schema,
    needed: NDArray[np.bool_],
    banned: NDArray[np.bool_],
    max_parents: int | None,
    is_real: NDArray[np.bool_],
) -> None:
    """Raise an error if no graph within the limits can have all the `needed` edges."""
    names = schema.names
    for child, parent in np.argwhere(needed & banned):
        raise InputError(
            f"The edge {names[parent]!r} -> {names[child]!r} is required, "
            "but is forbidden or runs against the tiers."
        )
    for child, parent in np.argwhere(needed & ~is_real[:, None] & is_real):
        raise InputError(
            f"The edge {names[parent]!r} -> {names[child]!r} is required, but in a Gaussian "
            "network a categorical column has no real parent. Reverse it, or bin the parent."
        )
    sizes = np.where(is_real, 1, schema.cardinalities)
    graph = {child: np.flatnonzero(row).tolist() for child, row in enumerate(needed)}
    for child, parents in graph.items():
        if max_parents is not None and len(parents) > max_parents:
            raise InputError(
                f"{names[child]!r} has {len(parents)} required parents, "
                f"but max_parents is {max_parents}."
            )
        most_cells = MAX_REGRESSIONS if is_real[child] else MAX_FAMILY_CELLS
        if prod(sizes[[*parents, child]].tolist()) > most_cells:
            raise LimitError(
                f"The `required` parents of {names[child]!r} give a table of over "
                f"{most_cells:,} cells, the limit for one column."
            )
        if len(parents) > MAX_PARENTS and not is_real[child]:
            raise LimitError(
                f"{names[child]!r} has {len(parents)} `required` parents; the limit is "
                f"{MAX_PARENTS}. Leave out the constant ones, which change no probability."
            )
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = listing(names[position] for position in error.args[1])
        raise InputError(f"The required edges form a cycle: {cycle}.") from None


def parent_sets(edges: NDArray[np.bool_], constraints: Constraints) -> ParentSets:
    """The parent sets of a [child, parent] matrix."""
    children, parents = np.nonzero(edges)
    counts = np.bincount(children, minlength=len(edges))
    padded = np.zeros((len(edges), constraints.max_parents + 1), dtype=np.int64)
    padded[np.arange(padded.shape[1]) < counts[:, None]] = parents
    return ParentSets(padded, counts)


def edge_matrix(sets: ParentSets) -> NDArray[np.bool_]:
    """The [child, parent] matrix of parent sets."""
    edges = np.zeros((len(sets.counts),) * 2, dtype=bool)
    children, places = np.nonzero(np.arange(sets.parents.shape[1]) < sets.counts[:, None])
    edges[children, sets.parents[children, places]] = True
    return edges


def topological_order(sets: ParentSets) -> Ints:
    """The nodes by their number of ancestors, which puts parents first."""
    return np.argsort(np.bitwise_count(new_graph(sets).ancestors).sum(axis=1), kind="stable")


def copy_of(sets: ParentSets) -> ParentSets:
    """A copy that shares no array with `sets`."""
    return ParentSets(sets.parents.copy(), sets.counts.copy())


def new_graph(sets: ParentSets) -> Graph:
    """An editable copy of acyclic parent sets."""
    nodes = len(sets.counts)
    ancestors = np.zeros((nodes, -(-nodes // 64)), dtype=np.uint64)
    graph = Graph(copy_of(sets), ancestors, np.ones(nodes, dtype=bool))
    _rebuild_outdated(graph)
    return graph


@inline
def copy_sets(source: ParentSets, target: ParentSets) -> None:
    """Overwrite one graph's parent sets with another's."""
    for child in range(len(source.counts)):
        target.counts[child] = source.counts[child]
        for index in range(source.counts[child]):
            target.parents[child, index] = source.parents[child, index]


@inline
def reaches(graph: Graph, source: int, target: int) -> bool:
    """Whether a directed path leads from `source` to `target`."""
    return bool(graph.ancestors[target, source >> 6] & (ONE << np.uint64(source & 63)))


@inline
def can_reverse(graph: Graph, parent: int, child: int) -> bool:
    """Whether reversing an edge makes no cycle, that is, no other path joins its ends."""
    other_paths = 0
    for index in range(graph.sets.counts[child]):
        other_paths += reaches(graph, parent, graph.sets.parents[child, index])
    return other_paths == 0


@inner_kernel
def toggle_edge(graph: Graph, parent: int, child: int) -> bool:
    """Remove an edge if it is present, and otherwise add it. Returns whether it was added.

    The caller must know that adding it makes no cycle. The ancestors of the child and of its
    descendants are brought up to date.
    """
    sets, ancestors = graph.sets, graph.ancestors
    old_count = sets.counts[child]
    sets.counts[child] = toggle(sets.parents[child], old_count, parent)
    added = sets.counts[child] > old_count
    for node in range(len(ancestors)):
        if node == child or reaches(graph, child, node):
            if added:
                _inherit(ancestors, parent, node)
            else:
                graph.outdated[node] = True
    if not added:
        _rebuild_outdated(graph)
    return bool(added)


@inline
def _inherit(ancestors: Words, parent: int, node: int) -> None:
    """Add `parent` and its ancestors to the ancestors of `node`."""
    for word in range(ancestors.shape[1]):
        ancestors[node, word] |= ancestors[parent, word]
    ancestors[node, parent >> 6] |= ONE << np.uint64(parent & 63)


@kernel
def _rebuild_outdated(graph: Graph) -> None:
    """Recompute ancestors[c] = union over c's parents p of ({p} and ancestors[p]), where outdated.

    A node waits until none of its parents is outdated, so this may take several passes.
    """
    sets, waiting = graph.sets, True
    while waiting:
        waiting = False
        for node in range(len(graph.outdated)):
            if not graph.outdated[node]:
                continue
            ready = True
            for index in range(sets.counts[node]):
                ready &= not graph.outdated[sets.parents[node, index]]
            if ready:
                for word in range(graph.ancestors.shape[1]):
                    graph.ancestors[node, word] = 0
                for index in range(sets.counts[node]):
                    _inherit(graph.ancestors, sets.parents[node, index], node)
            graph.outdated[node] = not ready
            waiting |= not ready


@inline
def toggle(parents: Ints, count: int, column: int) -> int:
    """Add a column to the first `count` sorted parents, or remove it. Returns the new count."""
    place = 0
    while place < count and parents[place] < column:
        place += 1
    if place < count and parents[place] == column:
        for index in range(place, count - 1):
            parents[index] = parents[index + 1]
        return count - 1
    for index in range(count, place, -1):
        parents[index] = parents[index - 1]
    parents[place] = column
    return count + 1
