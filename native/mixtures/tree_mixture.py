"""A mixture of trees (Meila and Jordan, 2000)."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from samefold.data.dataset import Dataset
from samefold.data.schema import Floats
from samefold.models.settings import NonNegativeFloat
from samefold.models.shared_settings import Alpha
from samefold.native.mixtures.base import EmMixture, Rows, k_ladder
from samefold.native.mixtures.classes import Classes
from samefold.native.mixtures.em import Schedule, run_em
from samefold.native.mixtures.trees import Tree, Trees
from samefold.selection.strategies import Grid, LadderSearch, Strategy

_SHRINKAGES = Grid(1.0, 3.0, 10.0, 30.0, 100.0, 300.0)
_USUAL_SHRINKAGE = 30.0
_CLASS_STEPS = 10
_CLASS_ALPHA = 0.1


@dataclass(frozen=True, kw_only=True)
class TreeMixture(EmMixture[list[Tree]]):
    """k Chow-Liu trees, whose structures and tables EM relearns at every step."""

    alpha: Alpha = 0.05
    shrinkage: Annotated[
        NonNegativeFloat | None,
        "Rows' worth of the whole data's pair counts per tree; none is chosen with k, or 30.",
    ] = None
    skip: Annotated[
        float, Meta(ge=0, le=0.005), "A tree ignores rows with less responsibility than this."
    ] = 1e-3

    def _proposals(self, data: Dataset) -> Strategy:
        ladder, start = k_ladder(data, 8)
        if self.shrinkage is not None:
            return LadderSearch({"k": start}, (("k", ladder),))
        ladders = ("k", ladder), ("shrinkage", _SHRINKAGES), ("k", ladder)
        return LadderSearch({"k": start, "shrinkage": _USUAL_SHRINKAGE}, ladders)

    def _random_start(self, rows: Rows, k: int, rng: np.random.Generator) -> Floats:
        """Trees fitted to random shares would each explain all the rows, so classes go first."""
        classes = Classes(rows.data.schema, rows.train, _CLASS_ALPHA)
        schedule = Schedule(_CLASS_STEPS, 0.0, self.reseed)
        run = run_em(classes, rows.train, None, classes.random_shares(k, rng), schedule)
        return classes.shares(run.weights, run.parameters)

    def _family(self, rows: Rows) -> Trees:
        shrinkage = _USUAL_SHRINKAGE if self.shrinkage is None else self.shrinkage
        return Trees(rows.data.schema, rows.train, self.alpha, shrinkage, self.skip)

    def _components(self, rows: Rows, family: Any, parameters: list[Tree]) -> tuple[Any, ...]:
        return tuple(map(family.network, parameters))
