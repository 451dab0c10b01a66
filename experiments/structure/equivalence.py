"""The equivalence class of a graph: which of its arrows the data could ever decide."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from samefold.protocol import network_of

Edge = tuple[Hashable, Hashable]


@dataclass(frozen=True)
class Cpdag:
    """The arrows that every equivalent graph shares, and the edges that go either way."""

    directed: frozenset[Edge]
    undirected: frozenset[frozenset[Hashable]]

    @property
    def marks(self) -> dict[frozenset[Hashable], Edge | None]:
        """Each adjacent pair's arrow, or None where it has none."""
        return {frozenset(edge): edge for edge in self.directed} | dict.fromkeys(self.undirected)


def cpdag(model: Any) -> Cpdag:
    """The completed partially directed graph of a network, by Chickering's (1995) labelling."""
    network = network_of(model)
    rank = {node: place for place, node in enumerate(network.order)}
    compelled: dict[int, set[int]] = {}
    for child in network.order:
        parents, compelled[child] = set(network.parents[child]), set()
        if parents:
            last = max(parents, key=rank.__getitem__)
            in_a_collider = not parents - {last} <= set(network.parents[last])
            all_compelled = in_a_collider or not compelled[last] <= parents
            compelled[child] = parents if all_compelled else compelled[last]
    names = network.nodes
    directed = frozenset((names[p], names[child]) for child, own in compelled.items() for p in own)
    return Cpdag(directed, frozenset(frozenset(e) for e in network.edges if e not in directed))
