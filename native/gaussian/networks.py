"""Conditional linear Gaussian networks: by the shared searches, or with the star of naive Bayes.

A categorical column has no real parent, so no cycle passes through both kinds of column. The graph
among the categorical columns, and the parents of the real ones, are therefore separate searches.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd

from samefold.data.cells import Cells, categorical_part
from samefold.data.dataset import Data, Dataset
from samefold.data.rounding import least_deviations
from samefold.data.schema import Floats, Ints, Schema
from samefold.distributions.gaussian_network import FittedGaussianNetwork, Regression
from samefold.errors import UnsupportedError
from samefold.models.graphs import named_parents
from samefold.models.learner import target_position
from samefold.native.base import NativeLearner, tiny_table
from samefold.native.classifiers import ClassifierLearner
from samefold.native.gaussian.imputation import imputed
from samefold.native.gaussian.rows import few_values, no_spread_warning
from samefold.native.networks import FittedNetwork, fit_graph
from samefold.native.search.cache import new_scorer, slot_of
from samefold.native.search.graph import ParentSets, build_constraints, parent_sets
from samefold.native.search.learners import (
    Edges,
    Exact,
    HillClimb,
    OrderSearch,
    ScoreSearch,
    Tabu,
    Tiers,
    family_scorer,
)
from samefold.native.search.regressions import (
    Moments,
    RegressionProblem,
    Space,
    fit_regressions,
    moments_of,
    new_space,
)
from samefold.networks.graph import Parents, parents_from_edges
from samefold.networks.network import Network
from samefold.settings import Alpha, Ess, GaussianScore, MaxParents, PositiveFloat

_SEARCHES: dict[str, type[ScoreSearch]] = {
    "hill_climb": HillClimb,
    "tabu": Tabu,
    "order_search": OrderSearch,
    "exact": Exact,
}

_LEAST_SHARE_OF_DEVIATION = 1e-6
"""A residual deviation below this share of its column's is lost in rounding."""


class _Layout(NamedTuple):
    """The numbering of the search for regressions: real columns, then categorical ones.

    The categorical ones keep their order, which is that of a regression's configurations.
    """

    real: list[int]
    categorical: list[int]

    @classmethod
    def of(cls, schema: Schema) -> "_Layout":
        is_real = [variable.kind == "real" for variable in schema]
        categorical = [position for position in range(len(schema)) if not is_real[position]]
        return cls([position for position in _tie_order(schema) if is_real[position]], categorical)

    @property
    def order(self) -> list[int]:
        return self.real + self.categorical


def _tie_order(schema: Schema) -> list[int]:
    """Names backwards, so that an edge that could point either way leaves the earlier name.

    Ties then ignore the order of the data's columns.
    """
    return sorted(range(len(schema)), key=lambda at: str(schema.names[at]), reverse=True)


@dataclass(frozen=True, kw_only=True)
class GaussianNetwork(NativeLearner[FittedGaussianNetwork]):
    """A Bayesian network in which each real column is a linear regression on its parents.

    A real column has one regression for each configuration of its categorical parents, and a
    categorical column has a table over categorical parents. `fit` searches for the graph, and
    returns a `FittedGaussianNetwork` of maximum likelihood. Blank cells are imputed for training,
    and summed out in scores and queries.

    Args:
        search: hill_climb, tabu, order_search or exact, as in the models of those names. None keeps
            only the required edges.
        score: Structure score: bic, aic or bge. With bge, categorical columns take BDeu.
        max_parents: Most parents per column; none sets no limit.
        ess: Equivalent sample size of the BDeu score.
        alpha: Pseudo-count per table cell; 0 gives maximum likelihood.
        required: (parent, child) edges that must be present.
        forbidden: (parent, child) edges that must be absent.
        tiers: Groups of columns; no edge runs to an earlier group.
        effort: Scales the work of order_search.

    Example:
        >>> import samefold as sf
        >>> import numpy as np
        >>> import pandas as pd
        >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
        >>> frame = pd.DataFrame({"a": a, "b": b, "c": a - b + noise})
        >>> sorted(sf.native.GaussianNetwork().fit(frame).edges)
        [('a', 'c'), ('b', 'c')]

    References:
        Geiger and Heckerman (1994). Learning Gaussian networks.

        Kuipers, Moffa and Heckerman (2014). Addendum on the scoring of Gaussian directed acyclic
        graphical models.
    """

    fits_unobserved_cells: ClassVar[bool] = True
    takes_real_columns: ClassVar[bool] = True

    search: Literal["hill_climb", "tabu", "order_search", "exact"] | None = "hill_climb"
    score: GaussianScore = "bic"
    max_parents: MaxParents = None
    ess: Ess = 10.0
    alpha: Alpha = 1.0
    required: Edges = ()
    forbidden: Edges = ()
    tiers: Tiers = ()
    effort: PositiveFloat = 1.0

    @property
    def is_deterministic(self) -> bool:  # type: ignore[override]
        """Whether its search ignores the seed."""
        return self.search is None or _SEARCHES[self.search].is_deterministic

    def prepare(self, schema: Schema) -> None:
        """Load the kernels that these columns need, by fitting and scoring a tiny table."""
        tiny = tiny_table(real=2)
        if len(schema.real_names) == len(schema):
            tiny = tiny.select(tiny.schema.real_names)
        for effort in (1e-9, 1.0) if self.search == "order_search" else (1.0,):
            GaussianNetwork(search=self.search, effort=effort).fit(tiny).log_prob(tiny)

    def required_score(self, data: Dataset) -> float:
        """The score of the graph that has only the required edges."""
        cells, layout = Cells.of(data), _Layout.of(data.schema)
        if _has_blanks(cells, layout):
            raise UnsupportedError("Structure scores need every cell observed.")
        problem = self._problem(data, cells, layout)
        scorer, sets = new_scorer(problem, 0), _required_sets(problem)
        total = sum(
            float(scorer.scores[slot_of(scorer, child, sets.parents[child, :count]), child])
            for child, count in enumerate(sets.counts)
        )
        if layout.categorical:
            table, search = _categorical_table(data, cells, layout), self._table_search(data.schema)
            score = family_scorer(table, search.score, self.ess)
            parents = named_parents(table.schema, search.required)
            total += sum(map(score, range(len(parents)), parents))
        return total

    def _fit(self, data: Dataset, seed: int) -> FittedGaussianNetwork:
        schema, layout = data.schema, _Layout.of(data.schema)
        remarks: tuple[str, ...] = ()
        observed = cells = Cells.of(data)
        floors = least_deviations(cells.numbers, data.counts, schema.real_names)
        if _has_blanks(cells, layout):
            data = data.expanded()
            observed, cells = Cells.of(data), imputed(data)
            remarks = ("It was trained on a seeded imputation of the blank cells.",)
        problem = self._problem(data, cells, layout, floors)
        sets = _required_sets(problem)
        if self.search and layout.real:
            sets = self._searcher().search(problem, sets, seed)

        space = problem.new_workspace()
        by_position = {
            layout.real[child]: _regression(problem.table, space, child, parents[:count], layout)
            for child, (parents, count) in enumerate(zip(*sets, strict=True))
            if child < len(layout.real)
        }
        regressions, collapsed = _in_order(schema, by_position)
        parents = self._table_parents(data, cells, layout, seed)
        tables = _fitted_tables(data, observed, parents, self.alpha)
        warnings = (*tables.warnings, *collapsed, *few_values(schema))
        return FittedGaussianNetwork(
            schema, tables, regressions, warnings=warnings, remarks=remarks
        )

    def _problem(
        self, data: Dataset, cells: Cells, layout: _Layout, floors: Floats | None = None
    ) -> RegressionProblem:
        schema = Schema(tuple(data.schema.variables[position] for position in layout.order))
        constraints = build_constraints(
            schema, self.required, self.forbidden, self.tiers, self.max_parents, of_regressions=True
        )
        lines = np.searchsorted(data.schema.real_positions, layout.real)
        floors = (
            least_deviations(cells.numbers, data.counts, data.schema.real_names)
            if floors is None
            else floors
        )
        states = data.schema.cardinalities[layout.categorical]
        numbers, codes = [cells.numbers[line] for line in lines], cells.codes[layout.categorical]
        moments = moments_of(numbers, codes, states, data.frequencies, floors[lines])
        return RegressionProblem.of(moments, self.score, constraints)

    def _searcher(self, **settings: Any) -> ScoreSearch:
        if self.search == "order_search":
            return OrderSearch(effort=self.effort, **settings)
        return _SEARCHES[self.search or "hill_climb"](**settings)

    def _table_search(self, schema: Schema) -> ScoreSearch:
        """The search among the categorical columns, with the constraints that name only those."""

        def is_categorical(name: Hashable) -> bool:
            return schema[name].kind != "real"

        return self._searcher(
            score="bdeu" if self.score == "bge" else self.score,
            max_parents=self.max_parents,
            ess=self.ess,
            required=[edge for edge in self.required if all(map(is_categorical, edge))],
            forbidden=[edge for edge in self.forbidden if all(map(is_categorical, edge))],
            tiers=[list(filter(is_categorical, tier)) for tier in self.tiers],
        )

    def _table_parents(self, data: Dataset, cells: Cells, layout: _Layout, seed: int) -> Parents:
        """The parents of the categorical columns, as positions in the whole schema."""
        parents: list[tuple[int, ...]] = [()] * len(data.schema)
        if len(layout.categorical) > 1:
            table, search = _categorical_table(data, cells, layout), self._table_search(data.schema)
            found = named_parents(table.schema, search.required)
            if self.search:
                found = search.parents_found(table, seed, np.array(_tie_order(table.schema)))
            for child, given in zip(layout.categorical, found, strict=True):
                parents[child] = tuple(layout.categorical[parent] for parent in given)
        return tuple(parents)


@dataclass(frozen=True, kw_only=True)
class GaussianNaiveBayes(
    ClassifierLearner["GaussianClassifier"], NativeLearner["GaussianClassifier"]
):
    """A classifier whose features are independent given the class, and normal where they are real.

    `fit` returns a `FittedGaussianNetwork` whose `predict` needs no target. Each column is fitted
    to the rows that have it and the class.

    Args:
        target: The class column; none means the last column.
        alpha: Pseudo-count per table cell; 0 gives maximum likelihood.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> pets = ["cat"] * 15 + ["dog"] * 45
        >>> frame = pd.DataFrame({"kg": [n / 2 for n in range(60)], "pet": pets})
        >>> fitted = sf.native.GaussianNaiveBayes(target="pet").fit(frame)
        >>> fitted.predict(pd.DataFrame({"kg": [3.2, 21.0]})).tolist()
        ['cat', 'dog']
    """

    fits_unobserved_cells: ClassVar[bool] = True
    takes_real_columns: ClassVar[bool] = True

    def prepare(self, schema: Schema) -> None:
        """Load the kernels by fitting and scoring a tiny table."""
        tiny = tiny_table(real=2)
        GaussianNaiveBayes(target=0).fit(tiny).log_prob(tiny)

    def _fit(self, data: Dataset, seed: int) -> "GaussianClassifier":
        schema, cells = data.schema, Cells.of(data)
        target = target_position(schema, self.target)
        if target in schema.real_positions:
            raise UnsupportedError(
                f"The class {schema.names[target]!r} is a real column. Name a categorical one as "
                "`target`, or give this one `bins`."
            )
        floors = least_deviations(cells.numbers, data.counts, schema.real_names)
        by_position = {}
        for line, position in enumerate(schema.real_positions):
            rows = np.flatnonzero(~np.isnan(cells.numbers[line]) & (cells.codes[target] >= 0))
            if not len(rows):
                raise UnsupportedError(f"No row has both {schema.names[position]!r} and the class.")
            numbers, codes = [cells.numbers[line, rows]], cells.codes[target, rows][None]
            frequencies = None if data.frequencies is None else data.frequencies[rows]
            states = schema.cardinalities[[target]]
            moments = moments_of(numbers, codes, states, frequencies, floors[[line]])
            layout, parents = _Layout([position], [target]), np.ones(1, dtype=np.int64)
            by_position[position] = _regression(moments, new_space(moments, 1), 0, parents, layout)
        regressions, collapsed = _in_order(schema, by_position)
        # Whether a real column is blank can tell of the class too.
        has_table = (categorical_part(schema).cardinalities > 1) | [
            v.kind != "real" for v in schema
        ]
        edges = [(target, child) for child in np.flatnonzero(has_table).tolist() if child != target]
        tables = _fitted_tables(data, cells, parents_from_edges(len(schema), edges), self.alpha)
        warnings = (*tables.warnings, *collapsed, *few_values(schema))
        return GaussianClassifier(
            schema, tables, regressions, warnings=warnings, target=schema.names[target]
        )


@dataclass(frozen=True, eq=False, repr=False)
class GaussianClassifier(FittedGaussianNetwork, stored_as="gaussian_classifier"):
    """A Gaussian network in which the class is the only parent of every feature."""

    target: Hashable = field(kw_only=True)

    def predict(self, data: Data, target: Hashable = None) -> pd.Series:
        """The likeliest class of each row, unless another target is named."""
        return super().predict(data, self.target if target is None else target)

    def _heading(self) -> str:
        return f"{super()._heading()}, that classifies {self.target!r}"


def _has_blanks(cells: Cells, layout: _Layout) -> bool:
    return bool(np.isnan(cells.numbers).any() or (cells.codes[layout.categorical] < 0).any())


def _required_sets(problem: RegressionProblem) -> ParentSets:
    return parent_sets(problem.constraints.required, problem.constraints)


def _categorical_table(data: Dataset, cells: Cells, layout: _Layout) -> Dataset:
    schema = Schema(tuple(data.schema.variables[position] for position in layout.categorical))
    return Dataset.unchecked(schema, cells.codes[layout.categorical], attributes=data.attributes)


def _fitted_tables(data: Dataset, cells: Cells, parents: Parents, alpha: float) -> FittedNetwork:
    """The network of the categorical part."""
    schema = categorical_part(data.schema)
    if schema.first_state[-1] == len(schema) and not any(parents):
        return FittedNetwork(Network(schema, parents, (np.ones(1),) * len(schema)))
    # A column with one state is as good as observed, which spares EM.
    codes = cells.codes * (schema.cardinalities[:, None] > 1)
    fitted = fit_graph(Dataset.unchecked(schema, codes, attributes=data.attributes), parents, alpha)
    return replace(fitted, training=None)


def _regression(
    table: Moments, space: Space, child: int, parents: Ints, layout: _Layout
) -> tuple[Regression, bool]:
    """A child's regression in the columns' own units, and whether it has no residuals at all."""
    reals, given = len(layout.real), parents.tolist()
    real = [parent for parent in given if parent < reals]
    switches = [parent - reals for parent in given[len(real) :]]
    fits = fit_regressions(table, space, child, parents)
    slopes, variances = fits[:, 1:-1], fits[:, -1]
    lost = _LEAST_SHARE_OF_DEVIATION**2 * table.sums[0, 1 + child, 1 + child] / table.size
    regression = Regression(
        tuple(layout.categorical[switch] for switch in switches),
        tuple(layout.real[parent] for parent in real),
        fits[:, 0] + table.centres[child] - slopes @ table.centres[real],
        slopes,
        np.sqrt(np.maximum(variances, max(lost, table.floors[child]))),
    )
    return regression, bool(variances.max() <= lost)


def _in_order(
    schema: Schema, by_position: dict[int, tuple[Regression, bool]]
) -> tuple[tuple[Regression, ...], Sequence[str]]:
    """The regressions in the schema's order, and a warning if any has no residuals."""
    regressions = tuple(by_position[position][0] for position in schema.real_positions)
    names: list[object] = [schema.names[at] for at in schema.real_positions if by_position[at][1]]
    return regressions, [no_spread_warning(names)] if names else []
