"""pgmpy's own numbers, with none of the adapters' workarounds, for cross-checks."""

from collections.abc import Callable
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
from scipy.stats import Covariance, multivariate_normal

from samefold.adapters.base import load
from samefold.adapters.pgmpy import gaussian
from samefold.adapters.pgmpy.models import (
    PgmpyLearner,
    PgmpyNetwork,
    coded_frame,
    fit_tables,
    structure_score,
    to_pgmpy,
)
from samefold.data.dataset import Dataset
from samefold.data.schema import Floats, Ints
from samefold.distributions.gaussian_network import FittedGaussianNetwork
from samefold.errors import UnsupportedError
from samefold.networks.graph import Parents, edges_of
from samefold.networks.network import Network

load("pgmpy", *PgmpyLearner.modules)

Inferring = PgmpyNetwork
regressions = gaussian.estimated_regressions


def family_scorer(data: Dataset, score: str, ess: float) -> Callable[[int, tuple[int, ...]], float]:
    """The score of a child given parents, in nats."""
    scorer = structure_score(data, score, ess)
    return lambda child, parents: float(scorer.local_score(child, parents))


def network(data: Dataset, parents: Parents, alpha: float) -> Network:
    """The tables that pgmpy fits to a graph."""
    return fit_tables(data, edges_of(parents), alpha).network


def mutual_information(data: Dataset) -> Floats:
    """The weights that `TreeSearch` uses, which are scikit-learn's; shape (columns, columns)."""
    from sklearn.metrics import mutual_info_score

    weights = np.zeros((len(data.schema), len(data.schema)))
    for one, other in combinations(range(len(data.schema)), 2):
        weights[one, other] = mutual_info_score(data.columns[one], data.columns[other])
    return weights + weights.T


def tree(data: Dataset) -> tuple[list[int], list[tuple[int, int]]]:
    """The nodes and edges of `TreeSearch` with its default weights."""
    from pgmpy.estimators import TreeSearch

    graph = TreeSearch(coded_frame(data), root_node=0, n_jobs=1).estimate(show_progress=False)
    return list(graph.nodes()), list(graph.edges())


def log_probabilities(network: Network, rows: Dataset) -> Floats:
    """Rows scored by `get_state_probability`."""
    model = to_pgmpy(network, coded=True)
    return np.log(
        [model.get_state_probability(dict(enumerate(row))) for row in rows.codes.tolist()]
    )


def gaussian_scorer(rows: Floats, score: str) -> Callable[[int, tuple[int, ...]], float]:
    """The score of a real column given parents, in nats."""
    if score == "bge":
        raise UnsupportedError("pgmpy has no BGe score.")
    return gaussian.family_scorer(rows, score)


def naive_bayes_bic(rows: Floats, classes: Ints) -> float:
    """Its conditional Gaussian BIC, where a class is the only parent of every real column."""
    from pgmpy.structure_score import BICCondGauss

    frame = pd.DataFrame(rows).add_prefix("x")
    scorer = BICCondGauss(frame.assign(label=pd.Categorical(classes)))
    of_numbers = sum(scorer.local_score(name, ("label",)) for name in frame)
    return float(scorer.local_score("label", ()) + of_numbers)


def gaussian_marginals(network: FittedGaussianNetwork, rows: Floats) -> list[float]:
    """The log density of each row's numbers under `to_joint_gaussian`. NaN is a blank."""
    model, scores = to_pgmpy(network, coded=True), []
    order, (mean, covariance) = list(nx.topological_sort(model)), model.to_joint_gaussian()
    for row in rows[:, order]:
        known = np.flatnonzero(~np.isnan(row))
        factor = Covariance.from_cholesky(np.linalg.cholesky(covariance[np.ix_(known, known)]))
        scores.append(float(multivariate_normal(mean[known], factor).logpdf(row[known])))
    return scores


def gaussian_conditionals(
    network: FittedGaussianNetwork, rows: Floats, column: int
) -> list[tuple[float, float]]:
    """A column's mean and deviation given each row's other numbers, by `predict_probability`."""
    model, forecasts = to_pgmpy(network, coded=True), []
    for row in rows:
        given = pd.DataFrame([row]).drop(columns=column).dropna(axis=1)
        unknown, means, covariance = model.predict_probability(given)
        at = unknown.index(column)
        forecasts.append((means[0, at], np.sqrt(covariance[at, at])))
    return forecasts
