"""Drawing a directed graph in layers, with Matplotlib alone."""

import textwrap
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from samefold.experiments.report.figures import GREY, literal, new_figure

Edge = tuple[Hashable, Hashable]

MOST_DRAWN_NODES = 120
_SWEEPS = 12
_WIDEST_LAYER = 9


def draw_graph(
    nodes: Sequence[Hashable],
    edges: Sequence[Edge],
    kinds: Mapping[Edge, str] | None = None,
    styles: Mapping[str, tuple[str, Any]] | None = None,
    layout_edges: Sequence[Edge] | None = None,
) -> Figure:
    """A graph with parents above children.

    Args:
        nodes: Every node.
        edges: The (parent, child) pairs to draw.
        kinds: A kind per edge, which the legend names.
        styles: The colour and line style of each kind.
        layout_edges: Acyclic edges that place the nodes, if not `edges`.
    """
    layers = _layers(nodes, edges if layout_edges is None else layout_edges)
    widest = max(map(len, layers))
    figure, (axes,) = new_figure(0.7 + 0.8 * len(layers), width=max(7.0, 1.25 * widest))
    box = {"boxstyle": "round,pad=0.3", "facecolor": "#edf4fb", "edgecolor": "#5b7fa3"}
    texts: dict[Hashable, Any] = {}
    for depth, layer in enumerate(layers):
        for place, node in enumerate(layer):
            # A slight stagger keeps edges that skip a layer off the nodes between.
            x = (place + 0.5 + 0.18 * (depth % 3 - 1)) / len(layer)
            label = "\n".join(map(literal, textwrap.wrap(str(node), 15, max_lines=3)))
            texts[node] = axes.text(
                x, -depth, label, ha="center", va="center", fontsize=8, bbox=box
            )
    for edge in edges:
        colour, line = styles[kinds[edge]] if kinds and styles else ("#4a5868", "-")
        start, end = texts[edge[0]], texts[edge[1]]
        skipped = abs(start.get_position()[1] - end.get_position()[1]) != 1
        arrow = FancyArrowPatch(
            start.get_position(),
            end.get_position(),
            patchA=start.get_bbox_patch(),
            patchB=end.get_bbox_patch(),
            arrowstyle="-|>",
            mutation_scale=11,
            connectionstyle=f"arc3,rad={0.15 * skipped}",
            color=colour,
            linestyle=line,
            linewidth=1.0 if colour in (GREY, "#4a5868") else 1.6,
        )
        arrow.set_in_layout(False)
        axes.add_patch(arrow)
    axes.set(xlim=(-0.03, 1.03), ylim=(0.5 - len(layers), 0.5))
    axes.set_axis_off()
    if kinds and styles:
        used = {kind: style for kind, style in styles.items() if kind in kinds.values()}
        keys = [Line2D([], [], color=colour, linestyle=line) for colour, line in used.values()]
        figure.legend(keys, list(used), loc="outside lower center", ncols=len(used), frameon=False)
    return figure


def _layers(nodes: Sequence[Hashable], edges: Sequence[Edge]) -> list[list[Hashable]]:
    """Nodes by depth, each layer ordered so that neighbours sit near each other."""
    graph = nx.DiGraph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(edges)
    depth = {n: d for d, layer in enumerate(nx.topological_generations(graph)) for n in layer}
    for node in reversed(list(depth)):
        if graph.out_degree(node) > graph.in_degree(node):
            depth[node] = min(depth[child] for child in graph.successors(node)) - 1
    layers = [[n for n in nodes if depth[n] == level] for level in sorted(set(depth.values()))]
    place = {n: (i + 0.5) / len(layer) for layer in layers for i, n in enumerate(layer)}
    for sweep in range(_SWEEPS):
        for layer in layers[:: 1 if sweep % 2 else -1]:
            pulls = {n: [place[o] for o in nx.all_neighbors(graph, n)] or [1.0] for n in layer}
            layer.sort(key=lambda node: np.mean(pulls[node]))
            place |= {node: (i + 0.5) / len(layer) for i, node in enumerate(layer)}
    folds = [-(-len(layer) // _WIDEST_LAYER) for layer in layers]
    return [layer[i::n] for layer, n in zip(layers, folds, strict=True) for i in range(n)]
