"""The baseline with no edges."""

from dataclasses import dataclass

from samefold.data.dataset import Dataset
from samefold.native.counting.families import fit_tables
from samefold.native.fitted import FittedNetwork
from samefold.native.learner import NativeLearner
from samefold.network import chain_parents
from samefold.settings import Alpha


@dataclass(frozen=True, kw_only=True)
class Independent(NativeLearner[FittedNetwork]):
    """Every column on its own."""

    alpha: Alpha = 1.0

    def _fit(self, data: Dataset, seed: int) -> FittedNetwork:
        return FittedNetwork(fit_tables(data, chain_parents(len(data.schema), 0), self.alpha))
