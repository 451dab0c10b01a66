"""pyAgrum's structure learners."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from samefold.adapters.base import LibraryLearner
from samefold.adapters.network import (
    parents_from_edges,
    require_narrow,
    require_small_tables,
    varying_columns,
)
from samefold.adapters.pyagrum.bridge import PyagrumNetwork, learners, node_name, table_by_axes
from samefold.data.dataset import Dataset
from samefold.errors import UnsupportedError
from samefold.network import Network
from samefold.settings import Alpha, Ess, MaxParents, Patience, Score, Tenure

_BUILT_IN_ESS = 1.0
# With no prior at all, pyAgrum raises on a parent configuration that it has not seen.
_NEGLIGIBLE_PRIOR = 1e-100


@dataclass(frozen=True, kw_only=True)
class _Search(LibraryLearner[PyagrumNetwork]):
    extra: ClassVar[str] = "pyagrum"
    modules: ClassVar[tuple[str, ...]] = ("pyagrum",)

    max_parents: MaxParents = None
    alpha: Alpha = 1.0

    @abstractmethod
    def configure(self, learner: Any) -> None:
        """Choose the algorithm and its score on a `BNLearner`."""

    def _fit(self, data: Dataset, seed: int) -> PyagrumNetwork:
        schema, positions = data.schema, varying_columns(data.schema)
        require_narrow(schema, 1000, "pyAgrum")
        parents, tables = parents_from_edges(len(schema), []), [np.ones(1)] * len(schema)
        if positions:
            # The smoothing prior would enter the structure score too, hence two learners.
            search, estimator = learners(data, 2)
            self.configure(search)
            if self.max_parents is not None:
                search.setMaxIndegree(self.max_parents)
            graph = search.learnDAG()
            edges = [(positions[parent], positions[child]) for parent, child in graph.arcs()]
            parents = parents_from_edges(len(schema), edges)
            require_small_tables(schema, parents)
            estimator.useSmoothingPrior(self.alpha or _NEGLIGIBLE_PRIOR)
            net = estimator.learnParameters(graph, False)
            for child in positions:
                names = list(map(node_name, (*parents[child], child)))
                table = table_by_axes(net.cpt(names[-1]), names)
                tables[child] = table if self.alpha else np.where(table < 1e-50, 0.0, table)
        return PyagrumNetwork(Network(schema, parents, tuple(tables)))


def use_score(learner: Any, score: str, ess: float) -> None:
    """Select a structure score on a `BNLearner`."""
    method = {"bic": "BIC", "aic": "AIC", "bdeu": "BDeu", "k2": "K2"}[score]
    getattr(learner, f"useScore{method}")()
    if score == "bdeu" and ess < _BUILT_IN_ESS:
        raise UnsupportedError("pyAgrum's BDeu cannot take an `ess` below 1.")
    if score == "bdeu" and ess > _BUILT_IN_ESS:
        learner.useBDeuPrior(ess - _BUILT_IN_ESS)


@dataclass(frozen=True, kw_only=True)
class HillClimb(_Search):
    """pyAgrum's greedy hill climbing."""

    score: Score = "bic"
    ess: Ess = 10.0

    def configure(self, learner: Any) -> None:
        learner.useGreedyHillClimbing()
        use_score(learner, self.score, self.ess)


@dataclass(frozen=True, kw_only=True)
class Tabu(_Search):
    """pyAgrum's local search with a tabu list."""

    score: Score = "bic"
    ess: Ess = 10.0
    tenure: Tenure = 100
    patience: Patience = 2

    def configure(self, learner: Any) -> None:
        learner.useLocalSearchWithTabuList(self.tenure, self.patience)
        use_score(learner, self.score, self.ess)


@dataclass(frozen=True, kw_only=True)
class Miic(_Search):
    """pyAgrum's MIIC, which orients a skeleton found by information tests."""

    def configure(self, learner: Any) -> None:
        learner.useMIIC()
