"""A Bayesian network as plain data."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate, pairwise
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.schema import Floats, Schema
from samefold.errors import InputError, listing, require_cells
from samefold.networks.graph import Parents, edges_of, networkx_graph, table_cells, table_shapes


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A directed acyclic graph over a schema's columns, with one table per column.

    Attributes:
        schema: The nodes and their states.
        parents: For each column, the positions of its parents.
        tables: For each column, P(column | parents). The axes are the parents in the order
            given, then the column itself.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> pets = pd.DataFrame({"pet": ["cat", "cat", "dog"], "home": ["flat", "house", "house"]})
        >>> network = sf.native.ChowLiu(alpha=0).fit(pets).network
        >>> network.edges
        [('pet', 'home')]
        >>> network.table("home").to_numpy().tolist()
        [[0.5, 0.5], [0.0, 1.0]]
    """

    schema: Schema
    parents: Parents
    tables: tuple[Floats, ...]

    def __post_init__(self) -> None:
        shapes = table_shapes(self.schema, self.parents)
        for name, table, shape in zip(self.schema.names, self.tables, shapes, strict=True):
            if table.shape != shape:
                raise InputError(f"The table of {name!r} has shape {table.shape}, not {shape}.")
            table.flags.writeable = False

    def __repr__(self) -> str:
        return f"Network({len(self.schema)} nodes, {len(self.edges)} edges)"

    @property
    def nodes(self) -> tuple[Hashable, ...]:
        """Every column's name, connected or not."""
        return self.schema.names

    @property
    def edges(self) -> list[tuple[Hashable, Hashable]]:
        """The (parent, child) names."""
        names = self.schema.names
        return [(names[p], names[child]) for p, child in edges_of(self.parents)]

    @cached_property
    def order(self) -> tuple[int, ...]:
        """Column positions with every parent before its children."""
        try:
            return tuple(TopologicalSorter(dict(enumerate(self.parents))).static_order())
        except CycleError as error:
            cycle = listing(self.schema.names[position] for position in error.args[1])
            raise InputError(f"The graph has a cycle: {cycle}.") from None

    @property
    def n_parameters(self) -> int:
        """The number of free parameters in the tables."""
        return sum(table.size - table.size // table.shape[-1] for table in self.tables)

    def save(self, path: str | Path) -> None:
        """Write the network in the format that the suffix names, gzipped if .gz follows it.

        The suffixes are .bif, .bifxml (also .xml or .xmlbif), .net, .xdsl, .dsc, .uai and .dot.
        `read_network` restores names, states and bins from all but the last two: UAI holds only
        the graph and its tables, and DOT only the graph.
        """
        from samefold.networks.writing import write_network

        write_network(self, Path(path))

    def to_networkx(self) -> Any:
        """The graph as a `networkx.DiGraph`."""
        return networkx_graph(self.nodes, self.edges)

    def table(self, name: Hashable) -> pd.DataFrame:
        """P(name | parents), with a row per parent configuration and a column per state."""
        child = self.schema.position(name)
        given = [self.schema.variables[parent] for parent in self.parents[child]]
        states = self.schema.variables[child].index.view()
        index = None
        if given:
            # `from_product` would sort each level, and `unstack` follows the levels.
            codes = np.indices([len(v.states) for v in given]).reshape(len(given), -1)
            index = pd.MultiIndex([v.index for v in given], codes, names=[v.name for v in given])
        return pd.DataFrame(self.tables[child].reshape(-1, len(states)), index, states, copy=True)


def network_from_cells(schema: Schema, parents: Parents, cells: Floats) -> Network:
    """The network whose tables are given end to end, with the child varying fastest."""
    shapes = table_shapes(schema, parents)
    bounds = pairwise([0, *accumulate(map(prod, shapes))])
    tables = (cells[a:b].reshape(shape) for (a, b), shape in zip(bounds, shapes, strict=True))
    return Network(schema, parents, tuple(tables))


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


def flat_tables(tables: Sequence[Floats]) -> Floats:
    """Tables end to end, as `Families.first_cell` expects them."""
    return np.concatenate([table.ravel() for table in tables], dtype=np.float64)
