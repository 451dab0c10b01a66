"""Drawing a directed graph in layers, with Matplotlib alone."""

import textwrap
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path

from samefold.experiments.report.figures import GREY, literal, new_figure
from samefold.experiments.report.graph_layout import Edge, Place, layered_layout

MOST_DRAWN_NODES = 120
_ROW_HEIGHT, _CLEARANCE = 0.9, 0.2
_INK = "#4a5868"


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
    labels = {node: textwrap.wrap(str(node), 15, max_lines=3) or [""] for node in nodes}
    widths = {node: 0.35 + 0.075 * max(map(len, lines)) for node, lines in labels.items()}
    layout = layered_layout(widths, edges, edges if layout_edges is None else layout_edges)
    across = [
        place.x for route in (layout.nodes.values(), *layout.routes.values()) for place in route
    ]
    width, rows = max(7.0, np.ptp(across) + 1.6), 1 + max(own.row for own in layout.nodes.values())
    margin = 0.4 * bool(kinds)
    figure, (axes,) = new_figure(_ROW_HEIGHT * rows + margin, width=width, layout=None)
    # One unit is one inch, so that the layout's widths hold.
    axes.set_position((0, 0, 1, 1))
    left = (min(across) + max(across) - width) / 2
    axes.set(xlim=(left, left + width), ylim=(_y(rows - 0.5) - margin, _y(-0.5)))
    axes.set_axis_off()
    box = {"boxstyle": "round,pad=0.3", "facecolor": "#edf4fb", "edgecolor": "#5b7fa3"}
    for node, place in layout.nodes.items():
        text = "\n".join(map(literal, labels[node]))
        axes.text(place.x, _y(place.row), text, ha="center", va="center", fontsize=8, bbox=box)
    for edge, route in layout.routes.items():
        colour, line = styles[kinds[edge]] if kinds and styles else (_INK, "-")
        ends = [(widths[node] / 2 - 0.17, 0.035 + 0.065 * len(labels[node])) for node in edge]
        arrow = FancyArrowPatch(
            path=_curve(route, *ends),
            arrowstyle="-|>",
            mutation_scale=9,
            color=colour,
            linestyle=line,
            linewidth=1.0 if colour in (GREY, _INK) else 1.6,
        )
        axes.add_artist(arrow)
    if kinds and styles:
        used = {kind: style for kind, style in styles.items() if kind in kinds.values()}
        keys = [Line2D([], [], color=colour, linestyle=line) for colour, line in used.values()]
        figure.legend(keys, list(used), loc="lower center", ncols=len(used), frameon=False)
    return figure


def _y(row: float) -> float:
    return -_ROW_HEIGHT * row


def _curve(route: list[Place], start: tuple[float, float], end: tuple[float, float]) -> Path:
    """From box to box, given their half sizes. It moves sideways only between the rows."""
    points, last = [], len(route) - 2
    for index, (one, other) in enumerate(pairwise(route)):
        # An edge within a row arches above it.
        leaving, entering = (
            (-1, 1) if other.row > one.row else (1, 1 if other.row == one.row else -1)
        )
        lean = np.tanh(other.x - one.x)
        own = start if index == 0 else (0.0, _CLEARANCE)
        theirs = end if index == last else (0.0, _CLEARANCE)
        x0, x1 = one.x + lean * own[0], other.x - lean * theirs[0]
        y0, y1 = _y(one.row), _y(other.row)
        bend = _ROW_HEIGHT * (0.6 if other.row == one.row else 0.5)
        points += [
            (x0, y0 + leaving * own[1]),
            (x0, y0 + leaving * bend),
            (x1, y1 + entering * bend),
            (x1, y1 + entering * theirs[1]),
        ]
    codes = [Path.LINETO, *[Path.CURVE4] * 3] * (last + 1)
    # Matplotlib points an arrowhead along a final quadratic piece.
    tip, before = points[-1], (points[-1][0], points[-1][1] + entering * 0.07)
    middle = (tip[0], (tip[1] + before[1]) / 2)
    return Path([*points[:-1], before, middle, tip], [Path.MOVETO, *codes[1:], *[Path.CURVE3] * 2])
