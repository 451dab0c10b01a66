"""pgmpy's linear Gaussian networks: search, regressions, and conversion in both directions."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from samefold.adapters.base import LibraryLearner, LibraryNetwork
from samefold.adapters.real_columns import Units, categorical_names, numbers_of
from samefold.data.dataset import Dataset
from samefold.data.schema import Floats, Schema
from samefold.distributions.gaussian_network import FittedGaussianNetwork, Regression
from samefold.distributions.network_building import linear_network, lone_nodes
from samefold.errors import InputError, UnsupportedError, listing
from samefold.networks.graph import Parents, edges_of, parents_from_edges
from samefold.settings import MaxParents

MODULES = ("pgmpy.causal_discovery", "pgmpy.models", "pgmpy.parameter_estimator")

_EXACT_FIT = 1e-7
"""A residual deviation below this share of a column's own is rounding error; a rule of thumb."""


@dataclass(frozen=True, kw_only=True)
class GaussianNetwork(LibraryLearner[FittedGaussianNetwork]):
    """A linear Gaussian network by pgmpy's HillClimbSearch, with maximum-likelihood variances.

    `fit` returns a `FittedGaussianNetwork`. Every column must be real and have no blanks, as pgmpy
    cannot fit a regression for each state of a categorical parent.

    Args:
        score: Structure score: bic or aic.
        max_parents: Most parents per column; none means no limit.

    Example:
        >>> import samefold as sf
        >>> import numpy as np
        >>> import pandas as pd
        >>> x, z, noise = np.random.default_rng(0).normal(size=(3, 500))
        >>> frame = pd.DataFrame({"x": x, "y": 2 * x + noise, "z": z})
        >>> fitted = sf.adapters.pgmpy.GaussianNetwork().fit(frame)
        >>> sorted(map(sorted, fitted.edges))  # the data cannot tell the edge's direction
        [['x', 'y']]
    """

    is_deterministic: ClassVar[bool] = True
    takes_real_columns: ClassVar[bool] = True
    extra: ClassVar[str] = "pgmpy"
    modules: ClassVar[tuple[str, ...]] = MODULES

    score: Literal["bic", "aic"] = "bic"
    max_parents: MaxParents = None

    def _fit(self, data: Dataset, seed: int) -> FittedGaussianNetwork:
        numbers = real_table(data)
        rows = Units.standard(numbers).of(numbers)
        _require_full_rank(rows, data.schema)
        parents = self._search(rows) if len(data.schema) > 1 else ((),)
        if self.max_parents is not None and max(map(len, parents)) > self.max_parents:
            raise UnsupportedError(
                f"pgmpy's graph does not keep to max_parents={self.max_parents}."
            )
        return fit_regressions(data, parents)

    def _search(self, rows: Floats) -> Parents:
        from pgmpy.causal_discovery import HillClimbSearch
        from pgmpy.structure_score import BaseStructureScore

        score = family_scorer(rows, self.score)

        class ByPosition(BaseStructureScore):
            """pgmpy's score needs names, but with names its ties follow PYTHONHASHSEED."""

            def local_score(self, variable: int, parents: tuple[int, ...]) -> float:
                return score(variable, tuple(sorted(parents)))

        frame = pd.DataFrame(rows)
        search = HillClimbSearch(
            scoring_method=ByPosition(frame),
            tabu_length=0,
            max_indegree=self.max_parents,
            return_type="dag",
            show_progress=False,
        )
        return parents_from_edges(rows.shape[1], list(search.fit(frame).causal_graph_.edges()))


def real_table(data: Dataset) -> Floats:
    """The numbers of a table that pgmpy's Gaussian networks can take, shape (rows, columns)."""
    numbers = numbers_of(data, "pgmpy")
    if others := categorical_names(data.schema):
        raise UnsupportedError(
            f"pgmpy fits no conditional Gaussian network, so it cannot take {listing(others)}. "
            "Compare it on the real columns alone."
        )
    return numbers


def _require_full_rank(rows: Floats, schema: Schema) -> None:
    """The search would take an exact fit, whose score is only rounding error."""
    if len(rows) <= len(schema):
        raise UnsupportedError("pgmpy's Gaussian search needs more rows than columns.")
    residuals = np.abs(np.diag(np.linalg.qr(rows, mode="r"))) / np.sqrt(len(rows))
    _require_noise(residuals, schema)


def _require_noise(residuals: Floats, schema: Schema) -> None:
    if exact := [schema.names[at] for at in np.flatnonzero(~(residuals > _EXACT_FIT))]:
        raise UnsupportedError(
            f"Column {exact[0]!r} is constant, or a linear function of others, so pgmpy would give "
            "it a variance of 0. Leave it out."
        )


def family_scorer(rows: Floats, score: str) -> Callable[[int, tuple[int, ...]], float]:
    """pgmpy's Gaussian score of a column given parents.

    pgmpy pastes column names into a formula and evaluates it, so it never sees the user's.
    """
    from pgmpy.structure_score import AICGauss, BICGauss

    scorer = {"bic": BICGauss, "aic": AICGauss}[score](pd.DataFrame(rows).add_prefix("x"))
    return lambda child, parents: float(
        scorer.local_score(f"x{child}", tuple(f"x{parent}" for parent in parents))
    )


def estimated_regressions(rows: Floats, parents: Parents) -> list[Regression]:
    """pgmpy's regressions for a graph. Its default variances would be the unbiased ones."""
    from pgmpy.models import LinearGaussianBayesianNetwork
    from pgmpy.parameter_estimator import LinearGaussianMLE

    model, nodes = LinearGaussianBayesianNetwork(), range(len(parents))
    model.add_nodes_from(nodes)
    model.add_edges_from(edges_of(parents))
    return _regressions(model.fit(pd.DataFrame(rows), LinearGaussianMLE("mle")), nodes)


def fit_regressions(data: Dataset, parents: Parents) -> FittedGaussianNetwork:
    """The network with this graph, and the regressions that pgmpy estimates in standard units."""
    numbers = real_table(data)
    centres, scales = units = Units.standard(numbers)
    standard = estimated_regressions(units.of(numbers), parents)
    _require_noise(np.concatenate([one.deviations for one in standard]), data.schema)
    regressions = []
    for child, one in enumerate(standard):
        given = list(one.real_parents)
        slopes = one.slopes * scales[child] / scales[given]
        intercepts = centres[child] + one.intercepts * scales[child] - slopes @ centres[given]
        regressions.append(
            Regression((), one.real_parents, intercepts, slopes, one.deviations * scales[child])
        )
    categorical = lone_nodes(data.schema, LibraryNetwork)
    return FittedGaussianNetwork(data.schema, categorical, tuple(regressions))


def _regressions(model: Any, nodes: Sequence[Hashable]) -> list[Regression]:
    positions = {node: position for position, node in enumerate(nodes)}
    regressions = []
    for cpd in map(model.get_cpds, nodes):
        beta = np.array(cpd.beta, dtype=np.float64)
        parents = tuple(positions[parent] for parent in cpd.evidence)
        deviations = np.array([cpd.std], dtype=np.float64)
        regressions.append(Regression((), parents, beta[:1], beta[None, 1:], deviations))
    return regressions


def from_linear_gaussian(model: Any) -> FittedGaussianNetwork | None:
    """A LinearGaussianBayesianNetwork that has its regressions. Anything else is None."""
    if not (is_linear_gaussian(model) and model.cpds):
        return None
    nodes = tuple(model.nodes)
    for node in nodes:
        if (cpd := model.get_cpds(node)) is None:
            raise InputError(f"This network has no LinearGaussianCPD for {node!r}.")
        is_shaped = np.shape(cpd.beta) == (len(cpd.evidence) + 1,)
        if not (is_shaped and np.isfinite(cpd.beta).all() and 0 < cpd.std < np.inf):
            raise InputError(
                f"The LinearGaussianCPD of {node!r} needs a finite intercept, a slope for each "
                "parent, and a `std` above 0."
            )
    try:
        model.check_model()
    except ValueError as error:
        raise InputError(f"pgmpy reports of this network: {error}") from None
    return linear_network(nodes, _regressions(model, nodes), LibraryNetwork)


def is_linear_gaussian(model: object) -> bool:
    """Whether an object of pgmpy's is a LinearGaussianBayesianNetwork."""
    from pgmpy.models import LinearGaussianBayesianNetwork

    return isinstance(model, LinearGaussianBayesianNetwork)


def to_linear_gaussian(fitted: FittedGaussianNetwork, *, coded: bool = False) -> Any:
    """A network of real columns as a LinearGaussianBayesianNetwork."""
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.models import LinearGaussianBayesianNetwork

    schema = fitted.schema
    others = [v.name for v in fitted.categorical.schema if len(v.states) > 1]
    if others := others or categorical_names(schema):
        raise UnsupportedError(
            "pgmpy's Gaussian networks hold only numbers, and this one has categories or blanks in "
            f"{listing(others)}."
        )
    names: Sequence[Hashable] = range(len(schema)) if coded else schema.names
    model = LinearGaussianBayesianNetwork()
    model.add_nodes_from(names)
    for name, regression in zip(names, fitted.regressions, strict=True):
        given = [names[parent] for parent in regression.real_parents]
        model.add_edges_from((parent, name) for parent in given)
        beta = np.append(regression.intercepts, regression.slopes)
        model.add_cpds(LinearGaussianCPD(name, beta, float(regression.deviations[0]), given))
    return model
