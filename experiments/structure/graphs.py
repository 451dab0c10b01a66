"""Comparing networks by their graphs and their distributions, and the stability of edges."""

from collections import Counter
from collections.abc import Hashable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
import pandas as pd

from samefold import native
from samefold.data.dataset import Data, Dataset, as_dataset
from samefold.data.matching import encode
from samefold.data.schema import Floats
from samefold.distributions.bridging import Bridged
from samefold.distributions.gaussian_network import FittedGaussianNetwork
from samefold.distributions.tables import TableDistribution
from samefold.errors import InputError, LimitError
from samefold.experiments.metrics.statistics import Estimate, difference
from samefold.models import registry
from samefold.models.graphs import (
    Edge,
    Graph,
    GraphLike,
    graph_of,
    network_with_parameters,
    optional_gaussian_network,
    over_shared_nodes,
    real_nodes,
)
from samefold.models.learner import fit_with
from samefold.native.inference.engine import Engine
from samefold.native.networks import FittedNetwork, fit_graph
from samefold.networks.graph import family_scopes
from samefold.networks.network import Network, flat_tables
from samefold.protocol import Fitted, optional_network

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_SAMPLES = 100_000
"""A rule of thumb: more rows give a sampled KL a smaller error, and take longer to score."""


@dataclass(frozen=True)
class Cpdag:
    """The arrows that every equivalent graph shares, and the edges that go either way."""

    directed: frozenset[Edge]
    undirected: frozenset[frozenset[Hashable]]

    @property
    def marks(self) -> dict[frozenset[Hashable], Edge | None]:
        """Each adjacent pair's arrow, or None where it has none."""
        return {frozenset(edge): edge for edge in self.directed} | dict.fromkeys(self.undirected)


def cpdag(model: GraphLike) -> Cpdag:
    """The completed partially directed graph: what all graphs equivalent to a network's share.

    Two graphs are equivalent if they can express the same distributions, so that no amount of
    observed data tells them apart. In a Gaussian network no real column is a parent of a
    categorical one, which decides the arrows between the two kinds, and any that follow from those.

    Args:
        model: A network, a fitted model that is one, or any graph that `wrap` takes.

    Returns:
        A `Cpdag`. `directed` holds the (parent, child) arrows that every equivalent graph has, and
        `undirected` the pairs whose arrow can go either way.

    Example:
        >>> import samefold as sf
        >>> frame = sf.random_network(4).sample(100)
        >>> chain = sf.cpdag(sf.native.MarkovChain().fit(frame))  # It reads the same backwards.
        >>> len(chain.directed), len(chain.undirected)
        (0, 3)

    References:
        Chickering (1995), "A Transformational Characterization of Equivalent Bayesian Network
        Structures".
    """
    (network,) = over_shared_nodes(graph := _graph_of(model))
    return _equivalence_class(network, real_nodes(graph))


def _graph_of(given: GraphLike) -> Network | Graph:
    """A model with a `bins` setting has the graph that it learned over those bins."""
    return graph_of(given.binned if isinstance(given, Bridged) else given)


def _equivalence_class(network: Network, real: Set[Hashable]) -> Cpdag:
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
    # Where the known arrows all run from one tier to the next, Meek's first rule finds the rest.
    for child in network.order if real else ():
        parents = set(network.parents[child])
        for parent in parents:
            is_known = names[child] in real and names[parent] not in real
            if is_known or not compelled[parent] <= parents:
                compelled[child] = compelled[child] | {parent}
    directed = frozenset((names[p], names[child]) for child in compelled for p in compelled[child])
    return Cpdag(directed, frozenset(frozenset(e) for e in network.edges if e not in directed))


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
        from samefold.experiments.report.graphs import draw_graph

        styles = {
            "correct": (figures.GREY, "-"),
            "missing": (figures.BLUE, "--"),
            "reversed": (figures.ORANGE, "-"),
            "shortcut": (figures.PURPLE, "-."),
            "excess": (figures.RED, "-"),
        }
        kinds = {(parent, child): kind for parent, child, kind in self.edges.to_numpy()}
        return draw_graph(self.true.nodes, list(kinds), kinds, styles, self.true.edges)


def compare_graphs(learned: GraphLike, true: GraphLike) -> GraphDifference:
    """Compare two graphs over the same columns, each in any form that `wrap` takes.

    An arrow that the data cannot decide is never an error. A shortcut is an excess edge whose
    ends a directed path joins in the true graph. If either is a Gaussian network, an arrow from a
    categorical column to a real one is decided in both.

    Args:
        learned: The network to judge.
        true: The network to judge it against.

    Returns:
        A `GraphDifference`, with the structural Hamming distance `shd` between the two equivalence
        classes, precision and recall, and each edge's kind.

    Example:
        >>> import samefold as sf
        >>> truth = sf.random_network(6, edges=5)
        >>> empty = sf.native.Independent().fit(truth.sample(100))
        >>> difference = sf.compare_graphs(empty, truth)
        >>> difference.shd, difference.relation
        (5, 'subgraph')

    References:
        Tsamardinos, Brown and Aliferis (2006), "The max-min hill-climbing Bayesian network
        structure learning algorithm", for the structural Hamming distance.
    """
    graphs = _graph_of(learned), _graph_of(true)
    (learned, true), real = over_shared_nodes(*graphs), real_nodes(*graphs)
    true.schema.require_columns(learned.nodes, "The learned network")
    learned_class, true_class = _equivalence_class(learned, real), _equivalence_class(true, real)
    marks, true_marks, graph = learned_class.marks, true_class.marks, true.to_networkx()

    def kind(edge: Edge) -> str:
        if (pair := frozenset(edge)) in true_marks:
            return "correct" if marks[pair] == true_marks[pair] else "reversed"
        joined = nx.has_path(graph, *edge) or nx.has_path(graph, *edge[::-1])
        return "shortcut" if joined else "excess"

    lines = [(*edge, kind(edge)) for edge in learned.edges]
    lines += [(*edge, "missing") for edge in true.edges if frozenset(edge) not in marks]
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
        _share(marks.keys(), true_marks.keys()),
        _share(true_marks.keys(), marks.keys()),
        _share(learned_class.directed, true_class.directed),
        _share(true_class.directed, learned_class.directed),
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


def kl_divergence(true: GraphLike, fitted: Network | Fitted, *, seed: int = 0) -> Estimate:
    """KL(true || fitted) in nats per row, and its standard error.

    It is exact, with an error of 0, when `fitted` is a network over the same schema and the two
    graphs together are within the limit of exact inference, or when both are Gaussian networks of
    real columns. Otherwise it is a mean over 100,000 rows drawn from `true`.

    Args:
        true: A network, or a fitted model that is one.
        fitted: A network, or any fitted model of the same columns.
        seed: Seeds the rows that are drawn, if any are.

    Returns:
        An `Estimate`, which is the pair (`mean`, `se`).

    Example:
        >>> import samefold as sf
        >>> truth = sf.random_network(6)
        >>> frame = truth.sample(2000)
        >>> tree = sf.kl_divergence(truth, sf.native.ChowLiu().fit(frame))
        >>> no_edges = sf.kl_divergence(truth, sf.native.Independent().fit(frame))
        >>> 0 < tree.mean < no_edges.mean, tree.se
        (True, 0.0)
    """
    truth = network_with_parameters(true)
    fitted = optional_gaussian_network(fitted) or fitted
    if isinstance(truth, FittedGaussianNetwork):
        return _density_divergence(truth, fitted, seed)
    fitted = FittedNetwork(fitted) if isinstance(fitted, Network) else fitted
    if (learned := optional_network(fitted)) is not None:
        with suppress(LimitError):
            if learned.schema == truth.schema:
                return Estimate(_exact(truth, learned), 0.0)
        fitted = FittedNetwork(learned)
    source = FittedNetwork(truth)
    rows = Dataset.from_frame(source.sample(_SAMPLES, seed=seed))
    return difference(source.log_prob(rows), fitted.log_prob(rows))


def _density_divergence(
    true: FittedGaussianNetwork, fitted: Network | Fitted, seed: int
) -> Estimate:
    if isinstance(fitted, Network | TableDistribution):
        raise InputError(
            "The truth is a density, and this model gives probabilities of bins. Give it a `bins` "
            'setting, as in "native.hill_climb:bins=5", to make it a density.'
        )
    if isinstance(fitted, FittedGaussianNetwork) and _is_normal(true) and _is_normal(fitted):
        true.schema.require_columns(fitted.nodes, "The fitted network")
        return Estimate(_exact_gaussian(true, fitted), 0.0)
    rows = encode(true.sample(_SAMPLES, seed=seed), true.schema)
    return difference(true.log_prob(rows), fitted.log_prob(rows))


def _is_normal(network: FittedGaussianNetwork) -> bool:
    """Whether its every cell is a number, so that it is one normal distribution."""
    is_real = len(network.regressions) == len(network.nodes)
    return is_real and network.categorical.schema.cardinalities.max() == 1


def _exact_gaussian(true: FittedGaussianNetwork, fitted: FittedGaussianNetwork) -> float:
    """With the true residuals e, the fitted ones are M e + m, where M = W' inv(W), m = M c - c'.

    KL is then (|M|^2 + |m|^2 - d) / 2 - ln |det M|.
    """
    whitener, offsets = _residual_map(true, true.nodes)
    fitted_whitener, fitted_offsets = _residual_map(fitted, true.nodes)
    matrix = np.linalg.solve(whitener.T, fitted_whitener.T).T
    squares = (matrix**2).sum() + ((matrix @ offsets - fitted_offsets) ** 2).sum()
    log_determinant = np.log(np.diag(fitted_whitener) / np.diag(whitener)).sum()
    return max(0.0, float((squares - len(matrix)) / 2 - log_determinant))


def _residual_map(
    network: FittedGaussianNetwork, names: Sequence[Hashable]
) -> tuple[Floats, Floats]:
    """W and c that make W x - c standard normal, for rows x of these columns."""
    whitener, offsets = np.eye(len(names)), np.empty(len(names))
    for child, regression in enumerate(network.regressions):
        whitener[child, list(regression.real_parents)] = -regression.slopes[0]
        whitener[child] /= regression.deviations[0]
        offsets[child] = regression.intercepts[0] / regression.deviations[0]
    order = list(map(network.schema.position, names))
    return whitener[np.ix_(order, order)], offsets[order]


def _exact(true: Network, learned: Network) -> float:
    """Tables of ones over the learned families make the engine report their true marginals."""
    scopes = family_scopes(true.parents) + family_scopes(learned.parents)
    tables = [*true.tables, *map(np.ones_like, learned.tables)]
    engine = Engine(true.schema.cardinalities.tolist(), scopes, tables)
    blank = np.full((len(true.schema), 1), -1, dtype=np.int16)
    marginals, cells = engine.expected_counts(blank, np.ones(1))[0], flat_tables(true.tables)
    signs = np.where(np.arange(len(marginals)) < len(cells), 1.0, -1.0)
    cells, seen = np.concatenate([cells, flat_tables(learned.tables)]), marginals > 0
    with np.errstate(divide="ignore"):
        return max(0.0, float((signs * marginals)[seen] @ np.log(cells[seen])))


@dataclass(frozen=True, eq=False)
class EdgeStrength:
    """Edges over bootstrap samples.

    Attributes:
        table: Strongest first, each pair's `parent` and `child` in the likelier direction;
            `strength`, the share of samples in which they are adjacent; and `direction`, the
            share of those with this arrow. An arrow that the data cannot decide counts half.
        data: The rows.
        leaning: How often each arrow was drawn at all, which orients the undecidable ones.
        is_gaussian: Whether the model learned Gaussian networks.
    """

    table: pd.DataFrame
    data: Dataset
    leaning: Counter[Edge]
    is_gaussian: bool = False

    def averaged(
        self, threshold: float = 0.5, *, alpha: float = 1.0
    ) -> FittedNetwork | FittedGaussianNetwork:
        """The network of edges at or above a strength, of the model's kind, fitted to all the rows.

        Edges go in strongest first. One that would close a cycle goes in reversed.
        """
        schema, graph = self.data.schema, nx.DiGraph()
        graph.add_nodes_from(schema.names)
        for parent, child, strength, direction in self.table.itertuples(index=False):
            if direction == 0.5 and self.leaning[child, parent] > self.leaning[parent, child]:
                parent, child = child, parent
            if strength >= threshold:
                closes_a_cycle = nx.has_path(graph, child, parent)
                graph.add_edge(*((child, parent) if closes_a_cycle else (parent, child)))
        if self.is_gaussian:
            edges = list(graph.edges)
            return native.GaussianNetwork(search=None, required=edges, alpha=alpha).fit(self.data)
        parents = (sorted(map(schema.position, graph.pred[name])) for name in schema.names)
        return fit_graph(self.data, tuple(map(tuple, parents)), alpha)


def bootstrap_edges(
    data: Data, model: object = "native.tabu", *, samples: int = 100, seed: int = 0
) -> EdgeStrength:
    """Learn a graph from each of many resamples of the rows, with any model that learns one.

    Args:
        data: The rows.
        model: A model whose fit is one network: a name, an instance, or a library's search.
        samples: The number of resamples.
        seed: Seeds the resamples and every fit.

    Returns:
        An `EdgeStrength`. Its `table` has a line per pair of columns that was ever adjacent, with
        the share of the samples in which it was. `averaged` fits the network of the strong edges.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"a": [0, 1] * 50, "b": [0, 1] * 50, "c": [0, 0, 1, 1] * 25})
        >>> edges = sf.bootstrap_edges(frame, sf.native.ChowLiu(), samples=10)
        >>> edges.table.iloc[0].to_dict()  # The data cannot decide the arrow.
        {'parent': 'a', 'child': 'b', 'strength': 1.0, 'direction': 0.5}

    References:
        Friedman, Goldszmidt and Wyner (1999), "Data Analysis with Bayesian Networks: A Bootstrap
        Approach".
    """
    if samples < 1:
        raise InputError(f"`samples` must be at least 1; got {samples}.")
    dataset, rng = as_dataset(data), np.random.default_rng(seed)
    learner = registry.as_model(model)
    votes, leaning = Counter[Edge](), Counter[Edge]()
    for _ in range(samples):
        graph = _graph_of(fit_with(learner, _resampled(dataset, rng), None, seed))
        directed = cpdag(graph).directed
        for edge in graph.edges:
            votes.update([edge, edge if edge in directed else edge[::-1]])
            leaning[edge] += 1
    position, lines = dataset.schema.position, []
    for parent, child in sorted(votes, key=lambda edge: (position(edge[0]), position(edge[1]))):
        this, other = votes[parent, child], votes[child, parent]
        if (this, position(child)) > (other, position(parent)):
            lines.append((parent, child, (this + other) / (2 * samples), this / (this + other)))
    table = pd.DataFrame(lines, columns=["parent", "child", "strength", "direction"])
    table = table.sort_values("strength", ascending=False, kind="stable", ignore_index=True)
    return EdgeStrength(table, dataset, leaning, is_gaussian=bool(real_nodes(graph)))


def _resampled(data: Dataset, rng: np.random.Generator) -> Dataset:
    """As many observations, drawn with replacement. Each keeps its weight."""
    if data.counts is None:
        return data.take(rng.integers(len(data), size=len(data)))
    counts = rng.multinomial(data.n_observations, data.counts / data.n_observations)
    return data.with_attributes(counts=counts).take(np.flatnonzero(counts))
