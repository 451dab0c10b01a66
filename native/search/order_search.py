"""Simulated annealing over variable orders."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from samefold.models.settings import PositiveFloat
from samefold.native.search.base import ScoreSearch
from samefold.native.search.cache import new_scorer, pass_cost
from samefold.native.search.climbing import Found, best_of, climb, tolerance
from samefold.native.search.graph import ParentSets, copy_of, topological_order
from samefold.native.search.neighbours import Problem
from samefold.native.search.ordering import new_ordering, sweep
from samefold.parallel import thread_map

_CHAINS = 2
_SWEEPS_PER_ROUND = 10
_ROUNDS = 24
_FAMILIES_PER_COLUMN = 120
# Starting temperatures in nats per row, since the barriers between orders grow with the rows.
_HEATS = 1e-3, 5e-3, 2e-4, 2e-2
_COLD = 0.5


@dataclass(frozen=True, kw_only=True)
class OrderSearch(ScoreSearch):
    """Anneals the order of the columns, each with its best parents among those before it."""

    effort: Annotated[PositiveFloat, "Scales the budget of annealing rounds and new families."] = (
        1.0
    )

    def _search(self, problem: Problem, start: ParentSets, seed: int) -> ParentSets:
        nodes, tie, rows = len(start.counts), tolerance(problem), problem.table.indicators.rows
        greedy = climb(new_scorer(problem, 8), start)
        # Wide tables make every sweep dear, and small ones make every family cheap.
        rounds = max(1, round(self.effort * _ROUNDS * min(1.0, 80 / nodes) ** 1.5))
        budget = self.effort * _FAMILIES_PER_COLUMN * nodes

        def chain(number: int) -> Found:
            scorer, rng = new_scorer(problem, 2000), np.random.default_rng([seed, number])
            record, score = copy_of(greedy.sets), greedy.score
            for turn in range(rounds):
                state = new_ordering(scorer, topological_order(record), record, tie)
                heat = max(_COLD, _HEATS[turn % len(_HEATS)] * rows)
                for temperature in np.geomspace(heat, _COLD, _SWEEPS_PER_ROUND):
                    movers, uniforms = rng.permutation(nodes), rng.random((nodes, 2))
                    score = sweep(scorer, state, movers, uniforms, temperature, tie, record, score)
                if scorer.misses[0] > budget:
                    break
            return climb(scorer, record)

        return best_of(problem, thread_map(chain, range(_CHAINS), budget * pass_cost(problem))).sets
