"""pgmpy's structure searches and inference, and the conversion of data and networks for it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, overload

import numpy as np
import pandas as pd

from samefold.adapters.base import (
    InferringNetwork,
    LibraryLearner,
    load,
    require_narrow,
    require_small_tables,
)
from samefold.adapters.pgmpy.gaussian import to_linear_gaussian
from samefold.data.dataset import Dataset
from samefold.data.schema import Floats, Schema
from samefold.distributions.gaussian_network import FittedGaussianNetwork
from samefold.errors import require_cells
from samefold.models.learner import target_position
from samefold.networks.graph import edges_of, family_scopes, parents_from_edges
from samefold.networks.network import Network
from samefold.protocol import HasNetwork, network_of
from samefold.settings import Alpha, Ess, MaxParents, Score, Target

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork


class PgmpyNetwork(InferringNetwork):
    """A network that answers queries by pgmpy's variable elimination."""

    @cached_property
    def _engine(self) -> Any:
        model = to_pgmpy(self.network, coded=True)
        from pgmpy.inference import VariableElimination

        return VariableElimination(model)

    def _joint(self, evidence: dict[int, int], targets: tuple[int, ...]) -> Floats:
        # pgmpy gives only conditionals, so P(evidence) comes from the chain rule.
        probability, known = 1.0, dict[int, int]()
        for position, code in evidence.items():
            if probability:
                probability *= self._conditional((position,), known)[code]
            known[position] = code
        if not (targets and probability):
            return np.full(self.schema.cardinalities[list(targets)], probability)
        return probability * self._conditional(targets, evidence)

    def _conditional(self, targets: tuple[int, ...], evidence: dict[int, int]) -> Floats:
        return table_by_axes(
            self._engine.query(list(targets), evidence, show_progress=False), targets
        )

    def _explanation(self, evidence: dict[int, int], hidden: list[int]) -> list[int]:
        # pgmpy builds the joint table of everything that it is asked for.
        require_cells(prod(self.schema.cardinalities[hidden].tolist()), "Leave fewer cells blank.")
        best = self._engine.map_query(hidden, evidence, show_progress=False)
        return [best[position] for position in hidden]


@dataclass(frozen=True, kw_only=True)
class PgmpyLearner(LibraryLearner[PgmpyNetwork]):
    """A model that pgmpy learns."""

    is_deterministic: ClassVar[bool] = True
    extra: ClassVar[str] = "pgmpy"
    modules: ClassVar[tuple[str, ...]] = (
        "pgmpy.causal_discovery",
        "pgmpy.estimators",
        "pgmpy.models",
        "pgmpy.parameter_estimator",
    )


@dataclass(frozen=True, kw_only=True)
class ChowLiu(PgmpyLearner):
    """The Chow-Liu tree by pgmpy's TreeSearch, rooted at the first column.

    `fit` returns a network that answers queries by pgmpy's variable elimination.

    Args:
        alpha: Pseudo-count per table cell; 0 gives maximum likelihood.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> rows = ["000", "111"] * 40 + ["001", "011", "100", "110"] * 5  # a chain a - b - c
        >>> frame = pd.DataFrame(map(list, rows), columns=list("abc"))
        >>> sf.adapters.pgmpy.ChowLiu().fit(frame).edges
        [('a', 'b'), ('b', 'c')]

    References:
        Chow and Liu (1968). Approximating discrete probability distributions with dependence trees.
    """

    has_one_optimum: ClassVar[bool] = True

    alpha: Alpha = 1.0

    def _fit(self, data: Dataset, seed: int) -> PgmpyNetwork:
        return fit_tables(data, _tree_edges(data, root=0), self.alpha)


@dataclass(frozen=True, kw_only=True)
class Tan(PgmpyLearner):
    """pgmpy's tree-augmented naive Bayes, rooted at the first feature.

    `fit` returns a network that answers queries by pgmpy's variable elimination.

    Args:
        target: The class column; none means the last column.
        alpha: Pseudo-count per table cell; 0 gives maximum likelihood.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> rows = ["000", "011", "101", "110"] * 25  # c is a xor b
        >>> frame = pd.DataFrame(map(list, rows), columns=list("abc"))
        >>> fitted = sf.adapters.pgmpy.Tan(target="c").fit(frame)
        >>> sorted(fitted.edges)
        [('a', 'b'), ('c', 'a'), ('c', 'b')]

    References:
        Friedman, Geiger and Goldszmidt (1997). Bayesian network classifiers.
    """

    has_one_optimum: ClassVar[bool] = True

    target: Target = None
    alpha: Alpha = 1.0

    def _fit(self, data: Dataset, seed: int) -> PgmpyNetwork:
        target = target_position(data.schema, self.target)
        first_feature = int(target == 0)
        edges = _tree_edges(data, first_feature, estimator_type="tan", class_node=target)
        return fit_tables(data, edges, self.alpha)


@dataclass(frozen=True, kw_only=True)
class HillClimb(PgmpyLearner):
    """pgmpy's HillClimbSearch as plain greedy search, with no tabu list.

    `fit` returns a network that answers queries by pgmpy's variable elimination.

    Args:
        score: Structure score: bic, aic, bdeu or k2.
        max_parents: Most parents per column; none means no limit.
        ess: Equivalent sample size of the BDeu score.
        alpha: Pseudo-count per table cell; 0 gives maximum likelihood.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> rows = ["000", "111"] * 40 + ["001", "011", "100", "110"] * 5  # a chain a - b - c
        >>> frame = pd.DataFrame(map(list, rows), columns=list("abc"))
        >>> fitted = sf.adapters.pgmpy.HillClimb().fit(frame)
        >>> sorted(map(sorted, fitted.edges))  # the data cannot tell the edges' directions
        [['a', 'b'], ['b', 'c']]
    """

    score: Score = "bic"
    max_parents: MaxParents = None
    ess: Ess = 10.0
    alpha: Alpha = 1.0

    def _fit(self, data: Dataset, seed: int) -> PgmpyNetwork:
        from pgmpy.causal_discovery import HillClimbSearch

        require_narrow(data.schema, 1000, "pgmpy's search")
        edges = []
        if len(data.schema) > 1 and len(data) > 1:
            search = HillClimbSearch(
                scoring_method=structure_score(data, self.score, self.ess),
                tabu_length=0,
                max_indegree=self.max_parents,
                return_type="dag",
                show_progress=False,
            )
            edges = list(search.fit(coded_frame(data)).causal_graph_.edges())
        return fit_tables(data, edges, self.alpha)


@overload
def to_pgmpy(
    network: FittedGaussianNetwork, *, coded: bool = False
) -> "LinearGaussianBayesianNetwork": ...
@overload
def to_pgmpy(
    network: Network | HasNetwork, *, coded: bool = False
) -> "DiscreteBayesianNetwork": ...
def to_pgmpy(
    network: Network | HasNetwork | FittedGaussianNetwork, *, coded: bool = False
) -> "DiscreteBayesianNetwork | LinearGaussianBayesianNetwork":
    """Convert a network to pgmpy's `DiscreteBayesianNetwork` or `LinearGaussianBayesianNetwork`.

    Args:
        network: A `Network`, a fitted model that is one, or a Gaussian network of real columns.
        coded: Label columns by position and states by code, instead of by their names.

    Returns:
        A new model with the same graph, and the same tables or regressions.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"sky": ["grey"] * 3 + ["blue"] * 3, "rain": [1, 1, 0, 0, 0, 0]})
        >>> model = sf.to_pgmpy(sf.native.ChowLiu(alpha=0).fit(frame))
        >>> list(model.edges())
        [('sky', 'rain')]
        >>> round(float(model.get_cpds("rain").get_value(rain=1, sky="grey")), 2)
        0.67
    """
    load("pgmpy", "pgmpy.models")
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    if isinstance(network, FittedGaussianNetwork):
        return to_linear_gaussian(network, coded=coded)
    network = network_of(network)
    schema = network.schema
    states: dict[Any, list[Any]] = (
        declared_states(schema) if coded else {v.name: list(v.states) for v in schema}
    )
    names: list[Hashable] = list(states)
    model = DiscreteBayesianNetwork()
    model.add_nodes_from(names)
    for name, parents, table in zip(names, network.parents, network.tables, strict=True):
        given = [names[parent] for parent in parents]
        model.add_edges_from((parent, name) for parent in given)
        values = table.reshape(-1, table.shape[-1]).T.copy()
        labels = {member: states[member] for member in (name, *given)}
        model.add_cpds(TabularCPD(name, len(values), values, given, table.shape[:-1], labels))
    return model


def fit_tables(data: Dataset, edges: Sequence[tuple[int, int]], alpha: float) -> PgmpyNetwork:
    """The network with this graph, and the tables that pgmpy estimates for it."""
    from pgmpy.models import DiscreteBayesianNetwork
    from pgmpy.parameter_estimator import DiscreteBayesianEstimator, DiscreteMLE

    parents, states = parents_from_edges(len(data.schema), edges), declared_states(data.schema)
    require_small_tables(data.schema, parents)
    model = DiscreteBayesianNetwork()
    model.add_nodes_from(states)
    model.add_edges_from(edges_of(parents))
    estimator = (
        DiscreteBayesianEstimator(state_names=states, prior_type="dirichlet", pseudo_counts=alpha)
        if alpha
        else DiscreteMLE(state_names=states)
    )
    model.fit(coded_frame(data), estimator=estimator)
    tables = (
        table_by_axes(model.get_cpds(family[-1]), family) for family in family_scopes(parents)
    )
    return PgmpyNetwork(Network(data.schema, parents, tuple(tables)), training=(data, alpha))


def structure_score(data: Dataset, score: str, ess: float) -> Any:
    """pgmpy's scorer as an object, since a score named by a string cannot be given the states."""
    from pgmpy.structure_score import AIC, BIC, K2, BDeu

    frame, states = coded_frame(data), declared_states(data.schema)
    if score == "bdeu":
        return BDeu(frame, equivalent_sample_size=ess, state_names=states)
    return {"bic": BIC, "aic": AIC, "k2": K2}[score](frame, state_names=states)


def coded_frame(data: Dataset) -> pd.DataFrame:
    """The codes, with integers as column labels. With strings, ties follow PYTHONHASHSEED."""
    return pd.DataFrame(data.codes.astype(np.int64)).astype("category")


def declared_states(schema: Schema) -> dict[int, list[int]]:
    """pgmpy ignores unused categories, so every call names the states."""
    return {position: list(range(size)) for position, size in enumerate(schema.cardinalities)}


def _tree_edges(data: Dataset, root: int, **options: Any) -> list[tuple[int, int]]:
    """The edges that `TreeSearch` finds. `options` go to its `estimate`."""
    from pgmpy.estimators import TreeSearch
    from sklearn.metrics import mutual_info_score

    if len(data.schema) == 1:
        return []

    # pgmpy reads a weight of 0 as no edge and then loses columns. A shift leaves the same tree.
    def weight(one: Any, other: Any) -> float:
        return 1.0 + (mutual_info_score(one, other) if len(one) else 0.0)

    search = TreeSearch(coded_frame(data), root_node=root, n_jobs=1)
    return list(search.estimate(edge_weights_fn=weight, show_progress=False, **options).edges())


def table_by_axes(factor: Any, order: Sequence[Hashable]) -> Floats:
    """A copy of a pgmpy table with its axes in this order of variables."""
    axes = [factor.variables.index(variable) for variable in order]
    return np.array(factor.values, dtype=np.float64).transpose(axes).copy()
