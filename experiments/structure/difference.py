"""A learned graph against the true one."""

from collections.abc import Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import networkx as nx
import pandas as pd

from samefold.experiments.structure.equivalence import Edge, cpdag
from samefold.networks.network import Network
from samefold.protocol import network_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class GraphDifference:
    """How two graphs differ, counted between their equivalence classes.

    Attributes:
        shd: The pairs whose edge is missing, in excess or differently marked.
        skeleton_precision: The share of learned adjacencies that are true.
        skeleton_recall: The share of true adjacencies that were learned.
        arrow_precision: The share of the learned class's arrows that the true class has.
        arrow_recall: The share of the true class's arrows that were learned.
        relation: "equivalent", "subgraph", "supergraph" or "none".
        edges: Every adjacent pair as `parent`, `child` and `kind`: "correct", "missing",
            "reversed", "shortcut" or "excess".
        true: The true network.
    """

    shd: int
    skeleton_precision: float
    skeleton_recall: float
    arrow_precision: float
    arrow_recall: float
    relation: str
    edges: pd.DataFrame
    true: Network

    @property
    def differences(self) -> pd.DataFrame:
        """The lines of `edges` that are not correct. There are `shd` of them."""
        return self.edges[self.edges["kind"] != "correct"].reset_index(drop=True)

    def plot(self) -> "Figure":
        """The learned edges over the true graph's layout, coloured by kind."""
        from samefold.experiments.report import figures
        from samefold.experiments.report.graph_plots import draw_graph

        styles = {
            "correct": (figures.GREY, "-"),
            "missing": (figures.BLUE, "--"),
            "reversed": (figures.ORANGE, "-"),
            "shortcut": (figures.PURPLE, "-."),
            "excess": (figures.RED, "-"),
        }
        kinds = {(parent, child): kind for parent, child, kind in self.edges.to_numpy()}
        return draw_graph(self.true.nodes, list(kinds), kinds, styles, self.true.edges)


def compare_graphs(learned: Any, true: Any) -> GraphDifference:
    """Compare two networks, or fitted models that have one, over the same columns.

    An arrow that the data cannot decide is never an error. A shortcut is an excess edge whose
    ends a directed path joins in the true graph.
    """
    learned, true = network_of(learned), network_of(true)
    true.schema.require_columns(learned.nodes, "The learned network")
    ours, theirs = cpdag(learned), cpdag(true)
    our_marks, true_marks, graph = ours.marks, theirs.marks, true.to_networkx()

    def kind(edge: Edge) -> str:
        if (pair := frozenset(edge)) in true_marks:
            return "correct" if our_marks[pair] == true_marks[pair] else "reversed"
        joined = nx.has_path(graph, *edge) or nx.has_path(graph, *edge[::-1])
        return "shortcut" if joined else "excess"

    lines = [(*edge, kind(edge)) for edge in learned.edges]
    lines += [(*edge, "missing") for edge in true.edges if frozenset(edge) not in our_marks]
    shd = sum(line[2] != "correct" for line in lines)
    relation = "none"
    if not shd:
        relation = "equivalent"
    elif _lies_within(learned, true):
        relation = "subgraph"
    elif _lies_within(true, learned):
        relation = "supergraph"
    return GraphDifference(
        shd,
        _share(our_marks.keys(), true_marks.keys()),
        _share(true_marks.keys(), our_marks.keys()),
        _share(ours.directed, theirs.directed),
        _share(theirs.directed, ours.directed),
        relation,
        pd.DataFrame(lines, columns=["parent", "child", "kind"], dtype=object),
        true,
    )


def _share(these: Set[Any], those: Set[Any]) -> float:
    return len(these & those) / len(these) if these else 1.0


def _lies_within(small: Network, large: Network) -> bool:
    """Whether `large` has all of `small`'s adjacencies, and can express all its distributions."""
    if not set(map(frozenset, small.edges)) <= set(map(frozenset, large.edges)):
        return False
    graph, earlier = small.to_networkx(), set[Any]()
    for child in large.order:
        name, parents = large.nodes[child], {large.nodes[p] for p in large.parents[child]}
        if earlier - parents and not nx.is_d_separator(graph, {name}, earlier - parents, parents):
            return False
        earlier.add(name)
    return True
