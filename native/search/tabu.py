"""Tabu search with restarts."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from samefold.models.settings import NonNegativeInt
from samefold.models.shared_settings import Patience, Tenure
from samefold.native.search.base import ScoreSearch
from samefold.native.search.cache import new_scorer, pass_cost
from samefold.native.search.climbing import Found, best_of, climb
from samefold.native.search.graph import ParentSets, edge_matrix, parent_sets
from samefold.native.search.neighbours import Problem
from samefold.parallel import thread_map

_CHAINS = 2
_SHARE_OF_NODES_CUT = 0.1


@dataclass(frozen=True, kw_only=True)
class Tabu(ScoreSearch):
    """Climbs past local optima by freezing recent edges, then restarts from a shaken graph."""

    tenure: Tenure = 30
    patience: Patience = 100
    restarts: Annotated[NonNegativeInt, "Further searches from the best graph, shaken."] = 20

    def _search(self, problem: Problem, start: ParentSets, seed: int) -> ParentSets:
        nodes = len(start.counts)
        # A longer list would freeze every pair of a small graph and end the search.
        tenure = min(self.tenure, nodes * (nodes - 1) // 4)

        def chain(number: int) -> Found:
            scorer, rng = new_scorer(problem, 200), np.random.default_rng([seed, number])
            best = climb(scorer, start, tenure, self.patience)
            for _ in range(number, self.restarts, _CHAINS):
                shaken = _shaken(best.sets, problem, rng)
                best = best_of(problem, [best, climb(scorer, shaken, tenure, self.patience)])
            return climb(scorer, best.sets)

        chains = range(min(_CHAINS, self.restarts + 1))
        return best_of(problem, thread_map(chain, chains, 100 * nodes * pass_cost(problem))).sets


def _shaken(sets: ParentSets, problem: Problem, rng: np.random.Generator) -> ParentSets:
    """The graph without the optional edges of a few random nodes and of one's neighbours."""
    edges = edge_matrix(sets)
    cut, centre = rng.random(len(edges)) < _SHARE_OF_NODES_CUT, rng.integers(len(edges))
    cut |= (edges[centre] | edges[:, centre]) & (rng.random(len(edges)) < 0.5)
    cut[centre] = True
    kept = edges & ~(cut[:, None] | cut) | problem.constraints.required
    return parent_sets(kept, problem.constraints)
