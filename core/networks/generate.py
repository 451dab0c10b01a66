"""Seeded random networks."""

import numpy as np

from samefold.data.schema import Schema
from samefold.errors import InputError
from samefold.limits import require_cells
from samefold.networks.network import Network, table_cells, table_shapes


def generate_network(
    nodes: int, edges: int | None, states: int | tuple[int, int], max_parents: int, seed: int
) -> Network:
    """A network over x1, x2, ... whose column order says nothing about its graph."""
    fewest, most = (states, states) if isinstance(states, int) else states
    room = sum(min(rank, max_parents) for rank in range(nodes))
    edges = min(room, nodes * 3 // 2) if edges is None else edges
    if nodes < 1 or not 2 <= fewest <= most:
        raise InputError("A network needs at least one node, and each node at least two states.")
    if not 0 <= edges <= room:
        raise InputError(f"{nodes} nodes with {max_parents} parents each hold 0 to {room} edges.")
    rng = np.random.default_rng(seed)
    sizes, order = rng.integers(fewest, most + 1, nodes), rng.permutation(nodes)
    schema = Schema.from_states({f"x{i + 1}": range(size) for i, size in enumerate(sizes)})
    places = np.repeat(np.arange(nodes), np.minimum(np.arange(nodes), max_parents))
    counts = np.bincount(rng.choice(places, edges, replace=False), minlength=nodes)
    parents: list[tuple[int, ...]] = [()] * nodes
    for rank in np.flatnonzero(counts):
        parents[order[rank]] = tuple(sorted(rng.choice(order[:rank], counts[rank], False).tolist()))
    require_cells(table_cells(schema, parents), "Lower `max_parents` or `states`.")
    # Rows that are far from uniform make each edge matter; the floor keeps every state possible.
    tables = (
        0.96 * rng.dirichlet(np.full(shape[-1], 0.5), shape[:-1]) + 0.04 / shape[-1]
        for shape in table_shapes(schema, parents)
    )
    return Network(schema, tuple(parents), tuple(tables))
