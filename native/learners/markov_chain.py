"""A Markov chain along the columns."""

from dataclasses import dataclass

from samefold.data.dataset import Dataset
from samefold.native.counting.families import fit_tables
from samefold.native.fitted import FittedNetwork
from samefold.native.learner import NativeLearner
from samefold.network import chain_parents
from samefold.settings import Alpha, Order


@dataclass(frozen=True, kw_only=True)
class MarkovChain(NativeLearner[FittedNetwork]):
    """Each column given the few before it, with one table per position."""

    order: Order = 1
    alpha: Alpha = 1.0

    def _fit(self, data: Dataset, seed: int) -> FittedNetwork:
        parents = chain_parents(len(data.schema), self.order)
        return FittedNetwork(fit_tables(data, parents, self.alpha))
