"""The structure searches as models, and the scorer of any one categorical family.

`ScoreSearch` prepares the rows and constraints, and fits the tables of the graph that is found.
`HillClimb`, `Tabu`, `OrderSearch` and `Exact` each supply a way to search.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.schema import Ints, Schema
from samefold.errors import LimitError, UnsupportedError
from samefold.native.base import NativeLearner
from samefold.native.counting.indicators import Indicators, layout_of, pack
from samefold.native.networks import FittedNetwork, fit_graph
from samefold.native.search.cache import Problem, new_scorer, slot_of
from samefold.native.search.cells import MAX_FAMILY_CELLS, new_table, state_totals
from samefold.native.search.climbing import Found, best_of, climb
from samefold.native.search.exact import MAX_EXACT_COLUMNS, MAX_EXACT_WORK, best_graph
from samefold.native.search.graph import (
    ParentSets,
    build_constraints,
    copy_of,
    edge_matrix,
    parent_sets,
    topological_order,
)
from samefold.native.search.neighbours import new_problem
from samefold.native.search.ordering import new_ordering, sweep
from samefold.networks.graph import Parents
from samefold.parallel import thread_map
from samefold.settings import (
    Alpha,
    ColumnName,
    Ess,
    MaxParents,
    NonNegativeInt,
    Patience,
    PositiveFloat,
    Score,
    ScoreName,
    Tenure,
)

if TYPE_CHECKING:
    Edges = Sequence[tuple[ColumnName, ColumnName]]
    Tiers = Sequence[Sequence[ColumnName]]
else:
    # Settings are converted to their types, so any lists that are given become tuples.
    Edges = tuple[tuple[ColumnName, ColumnName], ...]
    Tiers = tuple[tuple[ColumnName, ...], ...]

_REMEDY = "Choose fewer with the `columns` setting, or use order_search."

# The numbers in this module are rules of thumb, not tuned by any recorded measurement.
_CHAINS = 2
"""Independent runs of tabu or order search. Fixed, so that results do not depend on the cores."""
_FRACTION_CUT = 0.1
"""The fraction of nodes that lose their edges at a restart. More goes farther, but keeps less."""

# Order search. Larger budgets try more orders, and take longer.
_ROUNDS = 24
"""The most annealing rounds in a chain, at an effort of 1."""
_SWEEPS_PER_ROUND = 10
"""The temperatures in a round. A sweep moves every column once."""
_FAMILIES_PER_COLUMN = 120
"""At an effort of 1, a chain starts no new round once it has scored this many for each column."""
_START_TEMPERATURES = 1e-3, 5e-3, 2e-4, 2e-2
"""Rounds take these in turn. Hotter ones stray farther from the best order so far. They are in
nats per row, since the differences in score between orders grow with the rows."""
_END_TEMPERATURE = 0.5
"""In nats: at the end of a round, only positions that nearly tie with the best are likely."""
_ANNEALING_OVERHEAD = 5e6
"""What annealing costs outside its kernels, in the units of `MAX_EXACT_WORK`."""
_MOST_SHORTCUT_WORK = MAX_EXACT_WORK
"""Order search turns to exact search only up to this much work."""


@dataclass(frozen=True, kw_only=True)
class ScoreSearch(NativeLearner[FittedNetwork]):
    """Searches for a graph with a high score, then fits its tables."""

    score: Score = "bic"
    max_parents: MaxParents = None
    ess: Ess = 10.0
    alpha: Alpha = 1.0
    required: Edges = ()
    forbidden: Edges = ()
    tiers: Tiers = ()

    @abstractmethod
    def search(self, problem: Problem, start: ParentSets, seed: int) -> ParentSets:
        """The best graph found. `start` holds the required edges."""

    def _fit(self, data: Dataset, seed: int) -> FittedNetwork:
        return fit_graph(data, self.parents_found(data, seed), self.alpha)

    def parents_found(self, data: Dataset, seed: int, order: Ints | None = None) -> Parents:
        """The best graph found for complete rows. The columns' `order` settles ties."""
        indicators = pack(data.columns, data.schema.cardinalities)
        order = _canonical_order(data, indicators) if order is None else order
        schema = Schema(tuple(data.schema.variables[column] for column in order))
        constraints = build_constraints(
            schema, self.required, self.forbidden, self.tiers, self.max_parents
        )
        table = new_table(data, order, _reordered(indicators, order))
        problem = new_problem(table, self.score, self.ess, constraints)
        found = self.search(problem, parent_sets(constraints.required, constraints), seed)
        # Go back from the search's numbering of the columns to the data's.
        parents: list[tuple[int, ...]] = [()] * len(order)
        padded_parents = order[found.parents].tolist()
        for child, padded, count in zip(order, padded_parents, found.counts, strict=True):
            parents[child] = tuple(sorted(padded[:count]))
        return tuple(parents)


@dataclass(frozen=True, kw_only=True)
class HillClimb(ScoreSearch):
    """Adds, removes or reverses the best edge until no move raises the score.

    It starts from the graph that has only the required edges, and stops at the first local
    optimum. `fit` returns a `FittedNetwork`.

    Args:
        score: Structure score: bic, aic, bdeu or k2.
        max_parents: Most parents per column; none sets no limit.
        ess: Equivalent sample size of the BDeu score.
        alpha: Pseudo-count per table cell; 0 gives maximum likelihood.
        required: (parent, child) edges that must be present.
        forbidden: (parent, child) edges that must be absent.
        tiers: Groups of columns; no edge runs to an earlier group.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"rain": [0, 0, 1, 1] * 25, "hose": [0, 1, 0, 1] * 25})
        >>> frame["wet"] = frame["rain"] | frame["hose"]
        >>> fitted = sf.native.HillClimb(tiers=[["rain", "hose"], ["wet"]]).fit(frame)
        >>> sorted(fitted.edges)
        [('hose', 'wet'), ('rain', 'wet')]

    References:
        Heckerman, Geiger and Chickering (1995). Learning Bayesian networks: the combination of
        knowledge and statistical data.
    """

    is_deterministic: ClassVar[bool] = True

    def search(self, problem: Problem, start: ParentSets, seed: int) -> ParentSets:
        return climb(new_scorer(problem, entries_per_column=8), start).sets


@dataclass(frozen=True, kw_only=True)
class Tabu(ScoreSearch):
    """Hill climbing that goes on past local optima, and may not undo its recent moves.

    Each restart cuts the edges of a few nodes from the best graph so far, and searches again from
    there. The result is a local optimum. `fit` returns a `FittedNetwork`.

    Args:
        score: Structure score: bic, aic, bdeu or k2.
        max_parents: Most parents per column; none sets no limit.
        ess: Equivalent sample size of the BDeu score.
        alpha: Pseudo-count per table cell; 0 gives maximum likelihood.
        required: (parent, child) edges that must be present.
        forbidden: (parent, child) edges that must be absent.
        tiers: Groups of columns; no edge runs to an earlier group.
        tenure: For how many steps a changed edge may not change again.
        patience: How many steps may pass without a new best graph before a search stops.
        restarts: Further searches, each from the best graph with some edges cut.

    Example:
        >>> import samefold as sf
        >>> frame = sf.random_network(14, edges=28, seed=1).sample(5000)
        >>> greedy = sf.native.HillClimb().fit(frame)
        >>> fitted = sf.native.Tabu().fit(frame)
        >>> sf.network_score(fitted, frame) > sf.network_score(greedy, frame) + 1
        True

    References:
        Glover (1989). Tabu search, part I.
    """

    tenure: Tenure = 30
    patience: Patience = 100
    restarts: NonNegativeInt = 20

    def search(self, problem: Problem, start: ParentSets, seed: int) -> ParentSets:
        nodes = len(start.counts)
        # At most half of all pairs may be tabu, or a small graph would run out of moves.
        tenure = min(self.tenure, nodes * (nodes - 1) // 4)

        def chain(number: int) -> Found:
            scorer = new_scorer(problem, entries_per_column=200)
            rng = np.random.default_rng([seed, number])
            best = climb(scorer, start, tenure, self.patience)
            # The chains divide the restarts between them.
            for _ in range(number, self.restarts, _CHAINS):
                perturbed = _perturbed(best.sets, problem, rng)
                best = best_of(problem, [best, climb(scorer, perturbed, tenure, self.patience)])
            # A move that was tabu may still improve the best graph.
            return climb(scorer, best.sets)

        chains = range(min(_CHAINS, self.restarts + 1))
        return best_of(problem, thread_map(chain, chains, 100 * nodes * problem.pass_cost())).sets


@dataclass(frozen=True, kw_only=True)
class OrderSearch(ScoreSearch):
    """Anneals the order of the columns, where each takes its parents from those before it.

    It starts from the graph that hill climbing finds, and can only improve on it. Where exact
    search would take less time, it does that instead. `fit` returns a `FittedNetwork`.

    Args:
        score: Structure score: bic, aic, bdeu or k2.
        max_parents: Most parents per column; none sets no limit.
        ess: Equivalent sample size of the BDeu score.
        alpha: Pseudo-count per table cell; 0 gives maximum likelihood.
        required: (parent, child) edges that must be present.
        forbidden: (parent, child) edges that must be absent.
        tiers: Groups of columns; no edge runs to an earlier group.
        effort: Scales the number of annealing rounds, and of families that may be scored.

    Example:
        >>> import samefold as sf
        >>> frame = sf.random_network(14, edges=28, seed=1).sample(5000)
        >>> greedy = sf.native.HillClimb().fit(frame)
        >>> fitted = sf.native.OrderSearch().fit(frame)
        >>> sf.network_score(fitted, frame) > sf.network_score(greedy, frame) + 1
        True

    References:
        Teyssier and Koller (2005). Ordering-based search: a simple and effective algorithm for
        learning Bayesian networks.
    """

    effort: PositiveFloat = 1.0

    def prepare(self, schema: Schema) -> None:
        """Load the annealing kernels, and those of exact search if it could be chosen."""
        super().prepare(schema)
        if len(schema) <= MAX_EXACT_COLUMNS:
            Exact().prepare(schema)

    def _warm_up_model(self) -> Self:
        """An effort so small that it anneals even a tiny table, and so loads those kernels."""
        return type(self)(effort=1e-9)

    def search(self, problem: Problem, start: ParentSets, seed: int) -> ParentSets:
        nodes, tie, rows = len(start.counts), problem.tolerance(), problem.table.size
        # The cost of a sweep grows fast with the columns, so past 80 there are fewer rounds.
        rounds = max(1, round(self.effort * _ROUNDS * min(1.0, 80 / nodes) ** 1.5))
        budget = self.effort * _FAMILIES_PER_COLUMN * nodes
        annealing_work = 3 * budget * problem.pass_cost(rows) + self.effort * _ANNEALING_OVERHEAD
        optimum = best_graph(problem, start, min(annealing_work, _MOST_SHORTCUT_WORK))
        if optimum is not None:
            return optimum
        greedy = climb(new_scorer(problem, entries_per_column=8), start)

        def chain(number: int) -> Found:
            scorer = new_scorer(problem, entries_per_column=2000)
            rng = np.random.default_rng([seed, number])
            best, score = copy_of(greedy.sets), greedy.score
            # Each round starts from the best graph so far, and cools from a new temperature.
            for turn in range(rounds):
                state = new_ordering(scorer, topological_order(best), best, tie)
                per_row = _START_TEMPERATURES[turn % len(_START_TEMPERATURES)]
                hottest = max(_END_TEMPERATURE, per_row * rows)
                for temperature in np.geomspace(hottest, _END_TEMPERATURE, _SWEEPS_PER_ROUND):
                    movers, uniforms = rng.permutation(nodes), rng.random((nodes, 2))
                    score = sweep(scorer, state, movers, uniforms, temperature, tie, best, score)
                if scorer.directory.misses[0] > budget:
                    break
            return climb(scorer, best)

        return best_of(
            problem, thread_map(chain, range(_CHAINS), budget * problem.pass_cost())
        ).sets


@dataclass(frozen=True, kw_only=True)
class Exact(ScoreSearch):
    """The graph of highest score, for up to 22 columns.

    Time and memory double with each column. `fit` returns a `FittedNetwork`, or raises
    `LimitError` if the search would be too large.

    Args:
        score: Structure score: bic, aic, bdeu or k2.
        max_parents: Most parents per column; none sets no limit.
        ess: Equivalent sample size of the BDeu score.
        alpha: Pseudo-count per table cell; 0 gives maximum likelihood.
        required: (parent, child) edges that must be present.
        forbidden: (parent, child) edges that must be absent.
        tiers: Groups of columns; no edge runs to an earlier group.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"a": [0, 0, 1, 1] * 25, "b": [0, 1, 0, 1] * 25})
        >>> frame["c"] = frame["a"] ^ frame["b"]  # Neither column alone says anything about c.
        >>> len(sf.native.HillClimb().fit(frame).edges), len(sf.native.Exact().fit(frame).edges)
        (0, 2)

    References:
        Silander and Myllymäki (2006). A simple approach for finding the globally optimal Bayesian
        network structure.
    """

    has_one_optimum: ClassVar[bool] = True
    is_deterministic: ClassVar[bool] = True

    def _fit(self, data: Dataset, seed: int) -> FittedNetwork:
        _require_few_columns(int((data.schema.cardinalities > 1).sum()))
        return super()._fit(data, seed)

    def search(self, problem: Problem, start: ParentSets, seed: int) -> ParentSets:
        if (found := best_graph(problem, start, MAX_EXACT_WORK)) is None:
            _require_few_columns(int(problem.constraints.allowed.any(axis=0).sum()))
            raise LimitError(
                f"Exact search over these columns would visit over {MAX_EXACT_WORK:.0e} table "
                f"cells, the limit. {_REMEDY}"
            )
        return found


def _require_few_columns(varying: int) -> None:
    if varying > MAX_EXACT_COLUMNS:
        raise LimitError(
            f"Exact search takes at most {MAX_EXACT_COLUMNS} columns; got {varying}. {_REMEDY}"
        )


def family_scorer(
    data: Dataset, score: ScoreName, ess: float
) -> Callable[[int, tuple[int, ...]], float]:
    """A function that scores any child given any parents, with the kernels that searches use."""
    # A search's settings check and convert the two arguments.
    settings = HillClimb(score=score, ess=ess)
    if not data.is_complete:
        raise UnsupportedError("Structure scores need every cell observed.")
    sizes, indicators = data.schema.cardinalities, pack(data.columns, data.schema.cardinalities)
    table = new_table(data, np.arange(len(sizes)), indicators)
    unconstrained = build_constraints(data.schema, (), (), (), None)
    scorer = new_scorer(new_problem(table, settings.score, settings.ess, unconstrained), 8)

    def family(child: int, parents: tuple[int, ...]) -> float:
        varying = np.array(sorted(parent for parent in parents if sizes[parent] > 1), np.int64)
        if prod(sizes[[*varying, child]].tolist()) > MAX_FAMILY_CELLS:
            raise LimitError(f"A table of over {MAX_FAMILY_CELLS:,} cells cannot be scored.")
        return float(scorer.scores[slot_of(scorer, int(child), varying), child])

    return family


def _canonical_order(data: Dataset, indicators: Indicators) -> Ints:
    """The columns by falling entropy, then by name, so that ties ignore the data's column order."""
    schema, layout = data.schema, indicators.layout
    totals = state_totals(data, np.arange(len(schema)), indicators)
    owners = np.concatenate([layout.owner, np.arange(len(schema))])
    # The sum of n ln n rises as entropy falls. Its terms are scaled and rounded to whole numbers,
    # which add up exactly in whatever order the states come.
    terms = np.round(1024 * totals * np.log(np.maximum(totals, 1)))
    return np.lexsort((np.array(list(map(str, schema.names))), np.bincount(owners, terms)))


def _reordered(indicators: Indicators, order: Ints) -> Indicators:
    """The same indicators, with the old column `order[c]` as column c."""
    old = indicators.layout
    features = np.argsort(np.argsort(order)[old.owner], kind="stable")
    layout = layout_of(old.cardinalities[order], old.reference[order])
    lines = np.concatenate([features, len(features) + order])
    return Indicators(layout, indicators.bits[lines], indicators.totals[lines], indicators.rows)


def _perturbed(sets: ParentSets, problem: Problem, rng: np.random.Generator) -> ParentSets:
    """The graph with the optional edges of some nodes cut, as the start of a new search.

    Those nodes are a random few, one random centre, and about half of the nodes next to the centre.
    """
    edges = edge_matrix(sets)
    cut, centre = rng.random(len(edges)) < _FRACTION_CUT, rng.integers(len(edges))
    cut |= (edges[centre] | edges[:, centre]) & (rng.random(len(edges)) < 0.5)
    cut[centre] = True
    kept = edges & ~(cut[:, None] | cut) | problem.constraints.required
    return parent_sets(kept, problem.constraints)
