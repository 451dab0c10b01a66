"""The baseline with no edges."""

from dataclasses import dataclass
from typing import ClassVar

from samefold.data.dataset import Dataset
from samefold.native.fitted import FittedNetwork
from samefold.native.learner import NativeLearner
from samefold.native.learners.fixed_graph import fit_graph
from samefold.network import chain_parents
from samefold.settings import Alpha


@dataclass(frozen=True, kw_only=True)
class Independent(NativeLearner[FittedNetwork]):
    """Every column on its own."""

    fits_unobserved_cells: ClassVar[bool] = True

    alpha: Alpha = 1.0

    def _fit(self, data: Dataset, seed: int) -> FittedNetwork:
        return fit_graph(data, chain_parents(len(data.schema), 0), self.alpha)
