"""The cross-checks that come with samefold.

There are four groups: mixtures (EM steps and posterior means), searches (structure scores and the
graphs that searches end on), tables (fitted tables and what is computed from them) and trees
(mutual information and the Chow-Liu tree). Each group's helpers come before its list.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from math import log, prod
from typing import Any

import numpy as np

from samefold import adapters, native
from samefold.data.dataset import Dataset
from samefold.data.schema import Schema
from samefold.distributions.tables import TableDistribution
from samefold.experiments.checks import referee
from samefold.experiments.checks.quantity import (
    EXACT,
    FLOAT32,
    Quantity,
    Reading,
    leading,
    probes,
    sample_of,
)
from samefold.experiments.checks.referee import Sample
from samefold.latent_class.draws import Point, prior_draws
from samefold.latent_class.posterior import MixtureSampler
from samefold.models.learner import Learner
from samefold.models.registry import model
from samefold.native.chow_liu import column_information
from samefold.native.networks import FittedNetwork
from samefold.native.search.learners import family_scorer
from samefold.networks.graph import (
    Parents,
    chain_parents,
    edges_of,
    parents_from_edges,
    star_parents,
    table_cells,
)
from samefold.networks.network import flat_tables
from samefold.posterior.diagnostics import r_hat_and_ess
from samefold.protocol import network_of
from samefold.settings import ScoreName

# The sizes in this module are rules of thumb: larger ones check more, and slow the referee.
_CLASSES, _STEPS = 2, 3
_MONTE_CARLO_ERRORS = 5

_ESS = 10.0
_MOST_FAMILY_CELLS = 50_000
# pgmpy stops at a gain under 1e-4, and pyAgrum's log-gamma is good to about 1e-6.
_CLIMBERS = {"pgmpy": 2e-4, "pyagrum": 2e-4}

_SEARCHED = partial(leading, columns=10)

_SCORED_ROWS = 20
_MOST_CHAIN_CELLS = 200_000
_NETWORK_LIBRARIES = {"pgmpy": EXACT, "pyagrum": EXACT, "pomegranate": FLOAT32}
# pomegranate compares weights in float32, so it may take a tree that is barely worse.
_TREES = {"pgmpy": EXACT, "pomegranate": 1e-6}

_Edges = Sequence[tuple[int, int]]


def _start(data: Dataset) -> Point:
    return prior_draws(data.schema, _CLASSES, 10.0, 2.0, 1, np.random.default_rng(0)).last(0)


def _scored(data: Dataset) -> Dataset:
    return leading(data, len(data.schema), rows=_SCORED_ROWS)


def _referee_em(sample: Sample, data: Dataset) -> list[float]:
    start, bounds = _start(data), data.schema.first_state[1:-1]
    weights = start.weights.tolist()
    profiles = [[table.tolist() for table in np.split(flat, bounds)] for flat in start.profiles]
    for _ in range(_STEPS):
        weights, profiles = referee.em_step(sample, weights, profiles, 1.0)
    rows = _scored(data).codes.tolist()
    return [log(sum(referee.class_probabilities(weights, profiles, row))) for row in rows]


def _em(backend: str, data: Dataset) -> Reading:
    learner = (
        native.LatentClass(k=_CLASSES, max_iter=_STEPS, tol=0, reseed=False)
        if backend == "native"
        else adapters.pomegranate.LatentClass(k=_CLASSES, max_iter=_STEPS, tol=0)
    )
    return Reading(learner.fit_from(data, _start(data)).log_prob(_scored(data)))


def _posterior_means(sampler: type[MixtureSampler], data: Dataset) -> Reading:
    """Each row's probability does not depend on how the classes are labelled."""
    # The referee's posterior is over states, so real columns count by their bins.
    binned = (replace(v, kind="ordered") if v.kind == "real" else v for v in data.schema)
    data = data.with_fields(schema=Schema(tuple(binned)))
    fitted = sampler(k=_CLASSES, scouts=0, tune=300).fit(data)
    values = np.exp(fitted.draws.log_likelihood(data.schema, data.columns))
    with np.errstate(invalid="ignore"):
        errors = np.nan_to_num(values.std(axis=(0, 1)) / np.sqrt(r_hat_and_ess(values)[1]))
    return Reading(values.mean(axis=(0, 1)), error=_MONTE_CARLO_ERRORS * errors)


_OF_MIXTURES = [
    Quantity(
        "EM steps",
        _referee_em,
        partial(_em, "native"),
        _em,
        {"pomegranate": 5 * FLOAT32},
        partial(leading, columns=12, rows=2000),
    ),
    Quantity(
        "posterior means",
        lambda sample, _: referee.posterior_predictive(sample, _CLASSES, 1.0, 1.0, sample.rows),
        partial(_posterior_means, native.BayesianMixture),
        lambda _library, data: _posterior_means(adapters.pymc.Mixture, data),
        {"pymc": 1e-9},
        partial(leading, columns=3, rows=8),
    ),
]


def _families(data: Dataset) -> list[tuple[int, tuple[int, ...]]]:
    """Each column alone, and given the one and the two before it."""
    sizes = data.schema.cardinalities.tolist()
    return [
        (child, tuple(range(child - count, child)))
        for child in range(len(sizes))
        for count in range(min(child, 2) + 1)
        if prod(sizes[child - count : child + 1]) <= _MOST_FAMILY_CELLS
    ]


def _refereed(sample: Sample, score: str = "bic") -> referee.FamilyScore:
    return partial(referee.family_score, sample, score, _ESS)


def _score(name: str, score: ScoreName) -> Quantity:
    def each(data: Dataset, scorer: referee.FamilyScore) -> list[float]:
        return [scorer(*family) for family in _families(data)]

    return Quantity(
        name,
        lambda sample, data: each(data, _refereed(sample, score)),
        lambda data: Reading(each(data, family_scorer(data, score, _ESS))),
        lambda library, data: Reading(each(data, probes(library).family_scorer(data, score, _ESS))),
        {"pgmpy": EXACT, "pyagrum": 1e-5},
    )


def _graph(name: str, data: Dataset) -> Parents:
    return network_of(model(name).fit(data)).parents


def _gain_at_native_optimum(data: Dataset, scorer: referee.FamilyScore) -> Reading:
    return Reading(referee.best_move_gain(_graph("native.hill_climb", data), scorer))


def _optimum(backend: str, data: Dataset) -> Reading:
    """What one more move would gain by the referee's score."""
    graph = _graph(f"{backend}.hill_climb", data)
    return Reading(referee.best_move_gain(graph, _refereed(sample_of(data))), graph)


def _best(find: Callable[[Dataset], Parents], data: Dataset) -> Reading:
    graph = find(data)
    return Reading(sum(_refereed(sample_of(data))(*family) for family in enumerate(graph)), graph)


_OF_SEARCHES = [
    _score("BIC", "bic"),
    _score("AIC", "aic"),
    _score("BDeu", "bdeu"),
    _score("K2", "k2"),
    Quantity(
        "gain left by hill climbing",
        lambda sample, data: 0.0,
        partial(_optimum, "native"),
        _optimum,
        _CLIMBERS,
        _SEARCHED,
    ),
    Quantity(
        "gain at the native optimum, by each score",
        lambda sample, data: _gain_at_native_optimum(data, _refereed(sample)).values,
        lambda data: _gain_at_native_optimum(data, family_scorer(data, "bic", _ESS)),
        lambda library, data: _gain_at_native_optimum(
            data, probes(library).family_scorer(data, "bic", _ESS)
        ),
        _CLIMBERS,
        _SEARCHED,
    ),
    Quantity(
        "exact search",
        lambda sample, _: referee.best_graph_score(len(sample.sizes), _refereed(sample)),
        partial(_best, partial(_graph, "native.exact")),
        lambda library, data: _best(partial(probes(library).graph, algorithm="exact"), data),
        {"pomegranate": 1e-6},
        partial(leading, columns=5, joint_states=_MOST_FAMILY_CELLS),
    ),
]


def _chain(data: Dataset, order: int) -> Parents:
    """The chain of this order, or of a lower one if its tables would be too many to check."""
    graphs = (chain_parents(len(data.schema), lower) for lower in range(order, 0, -1))
    small = (graph for graph in graphs if table_cells(data.schema, graph) <= _MOST_CHAIN_CELLS)
    return next(small, chain_parents(len(data.schema), 0))


def _native_chain(data: Dataset, order: int, alpha: float = 1.0) -> FittedNetwork:
    return native.MarkovChain(order=max(map(len, _chain(data, order))), alpha=alpha).fit(data)


def _tables(name: str, order: int, alpha: float) -> Quantity:
    return Quantity(
        name,
        lambda sample, data: sample.tables(_chain(data, order), alpha),
        lambda data: Reading(flat_tables(_native_chain(data, order, alpha).network.tables)),
        lambda library, data: Reading(
            flat_tables(probes(library).network(data, _chain(data, order), alpha).tables)
        ),
        _NETWORK_LIBRARIES,
    )


def _row_scores(sample: Sample, data: Dataset) -> list[float]:
    rows = _scored(data).codes.tolist()
    return [log(sample.probability(_chain(data, 2), row, 1.0)) for row in rows]


def _query(fitted: Any, data: Dataset) -> Reading:
    first, *_, last = *data.schema, data.schema.variables[-1]
    given = {last.name: last.states[data.columns[-1, 0]]} if len(data.schema) > 1 else {}
    return Reading(fitted.query([first.name], given).to_numpy())


def _referee_query(sample: Sample, data: Dataset) -> list[float]:
    last = len(sample.sizes) - 1
    return sample.query(_chain(data, 2), 0, {last: sample.rows[0][last]} if last else {}, 1.0)


def _class_posteriors(learner: Learner[TableDistribution], data: Dataset) -> Reading:
    fitted = learner.fit(data)
    return Reading(fitted.predict_proba(_scored(data), data.schema.names[-1]).to_numpy())


def _referee_posteriors(sample: Sample, data: Dataset) -> list[list[float]]:
    last = len(sample.sizes) - 1
    graph, rows = star_parents(last + 1, last), _scored(data).codes.tolist()
    return [sample.query(graph, last, dict(enumerate(row[:-1])), 1.0) for row in rows]


def _sklearn_posteriors(_library: str, data: Dataset) -> Reading:
    learner = adapters.sklearn.NaiveBayes()
    if len(data.schema) == 1:
        return _class_posteriors(learner, data)
    return Reading(learner.estimator(data).predict_proba(_scored(data).codes[:, :-1]))


def _markov(backend: str, data: Dataset) -> Reading:
    fitted = model(f"{backend}.markov_chain", order=max(map(len, _chain(data, 2)))).fit(data)
    return Reading(flat_tables(network_of(fitted).tables))


_OF_TABLES = [
    _tables("marginals", order=0, alpha=0.0),
    _tables("fitted tables", order=2, alpha=1.0),
    Quantity(
        "Markov chain tables",
        lambda sample, data: sample.tables(_chain(data, 2), 1.0),
        partial(_markov, "native"),
        _markov,
        {"pomegranate": FLOAT32},
    ),
    Quantity(
        "row log-probability",
        _row_scores,
        lambda data: Reading(_native_chain(data, 2).log_prob(_scored(data))),
        lambda library, data: Reading(
            probes(library).log_probabilities(_native_chain(data, 2).network, _scored(data))
        ),
        _NETWORK_LIBRARIES,
    ),
    Quantity(
        "query",
        _referee_query,
        lambda data: _query(_native_chain(data, 2), data),
        lambda library, data: _query(
            probes(library).Inferring(_native_chain(data, 2).network), data
        ),
        {"pgmpy": EXACT, "pyagrum": EXACT},
        partial(leading, columns=10, joint_states=2000),
    ),
    Quantity(
        "classifier posteriors",
        _referee_posteriors,
        partial(_class_posteriors, native.NaiveBayes()),
        _sklearn_posteriors,
        {"sklearn": EXACT},
    ),
]


def _upper(matrix: np.ndarray) -> Reading:
    return Reading(matrix[np.triu_indices(len(matrix), 1)])


def _native_tree(data: Dataset) -> tuple[FittedNetwork, _Edges]:
    fitted = native.ChowLiu(alpha=0).fit(data)
    return fitted, edges_of(fitted.network.parents)


def _skeleton(edges: _Edges) -> frozenset[frozenset[int]]:
    return frozenset(map(frozenset, edges))


def _weight(data: Dataset, nodes: int, edges: _Edges) -> Reading:
    weight = sum(sample_of(data).mutual_information(*edge) for edge in edges)
    return Reading([weight, nodes], _skeleton(edges))


def _native_weight(data: Dataset) -> Reading:
    fitted, edges = _native_tree(data)
    return _weight(data, len(fitted.network.nodes), edges)


def _library_weight(library: str, data: Dataset) -> Reading:
    nodes, edges = probes(library).tree(data)
    return _weight(data, len(nodes), edges)


def _best_likelihood(sample: Sample, _data: Dataset) -> float:
    alone = sum(sample.log_likelihood(column, ()) for column in range(len(sample.sizes)))
    return alone / len(sample.rows) + sample.best_tree_weight()


def _native_likelihood(data: Dataset) -> Reading:
    fitted, edges = _native_tree(data)
    return Reading(fitted.log_prob(data).mean(), _skeleton(edges))


def _library_likelihood(library: str, data: Dataset) -> Reading:
    """A column that the library dropped is not scored, as it would not be by a user."""
    nodes, edges = probes(library).tree(data)
    parents = parents_from_edges(len(data.schema), edges)
    total = sum(sample_of(data).log_likelihood(node, parents[node]) for node in nodes)
    return Reading(total / len(data), _skeleton(edges))


_OF_TREES = [
    Quantity(
        "mutual information",
        lambda sample, _: [
            sample.mutual_information(*pair) for pair in combinations(range(len(sample.sizes)), 2)
        ],
        lambda data: _upper(column_information(data)),
        lambda library, data: _upper(probes(library).mutual_information(data)),
        {"pgmpy": EXACT},
    ),
    Quantity(
        "Chow-Liu weight and nodes",
        lambda sample, _: [sample.best_tree_weight(), len(sample.sizes)],
        _native_weight,
        _library_weight,
        _TREES,
    ),
    Quantity(
        "Chow-Liu likelihood", _best_likelihood, _native_likelihood, _library_likelihood, _TREES
    ),
]


QUANTITIES = [*_OF_MIXTURES, *_OF_SEARCHES, *_OF_TABLES, *_OF_TREES]
