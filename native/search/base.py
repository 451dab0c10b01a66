"""The settings and steps that every score-based search shares."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.schema import Ints, Schema
from samefold.native.counting.families import fit_tables
from samefold.native.counting.indicators import Indicators, Layout, pack, row_bits
from samefold.native.fitted import FittedNetwork
from samefold.native.learner import NativeLearner
from samefold.native.search.cache import new_scorer
from samefold.native.search.cells import Table
from samefold.native.search.climbing import graph_score
from samefold.native.search.constraints import build_constraints
from samefold.native.search.graph import ParentSets, parent_sets
from samefold.native.search.neighbours import Problem
from samefold.native.search.scores import criterion
from samefold.network import Parents
from samefold.settings import Alpha, ColumnName, Ess, MaxParents, Score, ScoreName

_Edges = tuple[tuple[ColumnName, ColumnName], ...]


@dataclass(frozen=True, kw_only=True)
class ScoreSearch(NativeLearner[FittedNetwork]):
    """Searches for a graph with a high score, then fits its tables."""

    score: Score = "bic"
    max_parents: MaxParents = None
    ess: Ess = 10.0
    alpha: Alpha = 1.0
    required: Annotated[_Edges, "(parent, child) edges that must be present."] = ()
    forbidden: Annotated[_Edges, "(parent, child) edges that must be absent."] = ()
    tiers: Annotated[
        tuple[tuple[ColumnName, ...], ...], "Groups of columns; no edge runs to an earlier group."
    ] = ()

    @abstractmethod
    def _search(self, problem: Problem, start: ParentSets, seed: int) -> ParentSets:
        """The best graph found. `start` holds the required edges."""

    def _fit(self, data: Dataset, seed: int) -> FittedNetwork:
        indicators = pack(data.columns, data.schema.cardinalities)
        order = _canonical_order(data.schema, indicators)
        schema = Schema(tuple(data.schema.variables[column] for column in order))
        constraints = build_constraints(
            schema, self.required, self.forbidden, self.tiers, self.max_parents
        )
        indicators = _reordered(indicators, order)
        table = Table(data.columns, order, indicators, row_bits(indicators))
        constants = criterion(self.score, self.ess, len(data), int(schema.cardinalities.max()))
        start = parent_sets(constraints.required, constraints)
        found = self._search(Problem(table, constants, constraints), start, seed)

        parents: list[tuple[int, ...]] = [()] * len(order)
        for child, own, count in zip(
            order, order[found.parents].tolist(), found.counts, strict=True
        ):
            parents[child] = tuple(sorted(own[:count]))
        return FittedNetwork(fit_tables(data, tuple(parents), self.alpha))


def network_score(
    data: Dataset, parents: Parents, score: ScoreName = "bic", ess: float = 10.0
) -> float:
    """The score of a graph on complete data, in nats."""
    names = data.schema.names
    edges = [(names[parent], names[child]) for child, own in enumerate(parents) for parent in own]
    constraints = build_constraints(data.schema, edges, (), (), None)
    indicators = pack(data.columns, data.schema.cardinalities)
    table = Table(data.columns, np.arange(len(names)), indicators, row_bits(indicators))
    constants = criterion(score, ess, len(data), int(data.schema.cardinalities.max()))
    scorer = new_scorer(Problem(table, constants, constraints), entries_per_column=1)
    return graph_score(scorer, parent_sets(constraints.required, constraints))


def _canonical_order(schema: Schema, indicators: Indicators) -> Ints:
    """Columns by falling entropy, then by name, so that ties ignore the order they came in."""
    layout, totals = indicators.layout, indicators.totals
    owners = np.concatenate([layout.owner, np.arange(len(schema))])
    # Whole numbers add up exactly, in whatever order the states come.
    terms = np.round(1024 * totals * np.log(np.maximum(totals, 1)))
    return np.lexsort((np.array(list(map(str, schema.names))), np.bincount(owners, terms)))


def _reordered(indicators: Indicators, order: Ints) -> Indicators:
    old = indicators.layout
    features = np.argsort(np.argsort(order)[old.owner], kind="stable")
    sizes = np.diff(old.first)[order]
    layout = Layout(
        np.concatenate([[0], np.cumsum(sizes)]),
        np.repeat(np.arange(len(order)), sizes),
        old.state[features],
        old.reference[order],
        old.cardinalities[order],
    )
    lines = np.concatenate([features, len(features) + order])
    return Indicators(layout, indicators.bits[lines], indicators.totals[lines], indicators.rows)
