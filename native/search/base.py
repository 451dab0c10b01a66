"""The settings and steps that every score-based search shares."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Annotated, Any

import numpy as np

from samefold.data.dataset import Data, Dataset, encode
from samefold.data.schema import Ints, Schema
from samefold.errors import LimitError, UnsupportedError
from samefold.native.counting.indicators import Indicators, layout_of, pack, row_bits
from samefold.native.fitted import FittedNetwork
from samefold.native.learner import NativeLearner
from samefold.native.learners.fixed_graph import fit_graph
from samefold.native.search.cache import new_scorer, slot_of
from samefold.native.search.cells import MAX_FAMILY_CELLS, Table
from samefold.native.search.constraints import build_constraints
from samefold.native.search.graph import ParentSets, parent_sets
from samefold.native.search.neighbours import Problem
from samefold.native.search.scores import criterion
from samefold.network import Network
from samefold.settings import Alpha, ColumnName, Ess, MaxParents, Score, ScoreName, Settings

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
        return fit_graph(data, tuple(parents), self.alpha)


def network_score(model: Any, data: Data, score: ScoreName = "bic", ess: float = 10.0) -> float:
    """The structure score in nats of a network's graph, or a fitted model's, on complete rows."""
    network: Network = getattr(model, "network", model)
    scorer = family_scorer(encode(data, network.schema), score, ess)
    return sum(scorer(child, own) for child, own in enumerate(network.parents))


def family_scorer(
    data: Dataset, score: ScoreName, ess: float
) -> Callable[[int, tuple[int, ...]], float]:
    """The score of any child given any parents, from the kernels that the searches use."""
    checked = _ScoreSettings(score=score, ess=ess)
    if not data.is_complete:
        raise UnsupportedError("Structure scores need every cell observed.")
    sizes, indicators = data.schema.cardinalities, pack(data.columns, data.schema.cardinalities)
    table = Table(data.columns, np.arange(len(sizes)), indicators, row_bits(indicators))
    constants = criterion(checked.score, checked.ess, len(data), int(sizes.max()))
    scorer = new_scorer(
        Problem(table, constants, build_constraints(data.schema, (), (), (), None)), 8
    )

    def family(child: int, parents: tuple[int, ...]) -> float:
        varying = np.array(
            sorted(parent for parent in parents if sizes[parent] > 1), dtype=np.int64
        )
        if prod(sizes[[*varying, child]].tolist()) > MAX_FAMILY_CELLS:
            raise LimitError(f"A table of over {MAX_FAMILY_CELLS:,} cells cannot be scored.")
        return float(scorer.values[slot_of(scorer, int(child), varying), child])

    return family


@dataclass(frozen=True, kw_only=True)
class _ScoreSettings(Settings):
    score: Score
    ess: Ess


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
    layout = layout_of(old.cardinalities[order], old.reference[order])
    lines = np.concatenate([features, len(features) + order])
    return Indicators(layout, indicators.bits[lines], indicators.totals[lines], indicators.rows)
