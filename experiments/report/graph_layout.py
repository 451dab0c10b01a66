"""Placing a directed graph in rows, with a lane through each row that an edge passes."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression

Edge = tuple[Hashable, Hashable]

_SWEEPS = 24
_WIDEST_LAYER = 9
_LANE_WIDTH = 0.09


class Place(NamedTuple):
    """A point: inches across, and a row counted from the top."""

    x: float
    row: int


class GraphLayout(NamedTuple):
    """Each node's place, and each edge's places from its parent to its child."""

    nodes: dict[Hashable, Place]
    routes: dict[Edge, list[Place]]


class _Lane(NamedTuple):
    edge: Edge
    row: int


def layered_layout(
    widths: Mapping[Hashable, float], edges: Sequence[Edge], acyclic: Sequence[Edge]
) -> GraphLayout:
    """Nodes of these widths in inches. The `acyclic` edges all point down."""
    rows = _rows(list(widths), acyclic)
    row_of = {node: number for number, row in enumerate(rows) for node in row}
    chains, neighbours = {}, defaultdict(list)
    for parent, child in edges:
        step = 1 if row_of[child] > row_of[parent] else -1
        lanes = [_Lane((parent, child), row) for row in range(row_of[parent], row_of[child], step)]
        for lane in lanes[1:]:
            rows[lane.row].append(lane)
            row_of[lane] = lane.row
        chains[parent, child] = [parent, *lanes[1:], child]
        for one, other in pairwise(chains[parent, child]):
            neighbours[one].append(other)
            neighbours[other].append(one)

    x: dict[Hashable, float] = {}
    for sweep in range(_SWEEPS):
        for row in rows[:: -1 if sweep % 2 else 1]:
            near = {item: [x[own] for own in neighbours[item] if own in x] for item in row}
            # The tenth pulls toward the middle, which keeps loose parts close.
            pulls = {item: sum(own) / (len(own) + 0.1) for item, own in near.items()}
            row.sort(key=pulls.__getitem__)
            # The nearest places to those pulls at which nothing overlaps.
            sizes = np.array([widths.get(item, _LANE_WIDTH) for item in row])
            packed = sizes.cumsum() - sizes / 2
            gaps = isotonic_regression([pulls[item] for item in row] - packed).x
            x |= zip(row, (gaps + packed).tolist(), strict=True)
    places = {item: Place(x[item], row) for item, row in row_of.items()}
    routes = {edge: [places[item] for item in chain] for edge, chain in chains.items()}
    return GraphLayout({node: places[node] for node in widths}, routes)


def _rows(nodes: list[Hashable], edges: Sequence[Edge]) -> list[list[Hashable]]:
    """Nodes by depth. A very wide layer is folded into several rows."""
    graph = nx.DiGraph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(edges)
    depth = {n: d for d, layer in enumerate(nx.topological_generations(graph)) for n in layer}
    for node in reversed(list(depth)):
        if graph.out_degree(node) > graph.in_degree(node):
            depth[node] = min(depth[child] for child in graph.successors(node)) - 1
    layers = [[n for n in nodes if depth[n] == level] for level in sorted(set(depth.values()))]
    folds = [-(-len(layer) // _WIDEST_LAYER) for layer in layers]
    return [layer[i::n] for layer, n in zip(layers, folds, strict=True) for i in range(n)]
