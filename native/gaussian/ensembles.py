"""The Gaussian members of `Auto`: mixtures and networks, plain and transformed, and their averages.

The design was chosen on validation rows of the UCI white wine, abalone, housing, ionosphere and
seeds tables. There an average of oversized mixtures beat the best single one on all but the
smallest, and the best number of pieces ran from none to 40. Unrefined starts gave better
averages than k-means, and 24 fits gave about 0.1 nats or more over 8.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from samefold.data.dataset import Dataset
from samefold.distributions.density_mixture import DensityMixture
from samefold.models.learner import Learner
from samefold.models.registry import label_of
from samefold.native.gaussian.mixture import GaussianMixture
from samefold.native.gaussian.transforms import Transformed
from samefold.parallel import thread_map
from samefold.protocol import Fitted, selection_of

USUAL_PIECES = 16
"""The pieces of the curves on which settings are chosen."""

_PIECES = 4, USUAL_PIECES, 40
_OVERSIZES = 1.5, 4.0
"""Multiples of the best single `k`. Averaging removes variance, so it can afford more."""

# Rules of thumb. A member of an average need not converge, nor have components of a few rows.
_TOLERANCE, _FEWEST_ROWS_PER_COMPONENT, _MOST_COMPONENTS = 5e-3, 8, 128


@dataclass(frozen=True, kw_only=True)
class Averaged(Learner[DensityMixture]):
    """An equal mixture of one learner's fits under several seeds."""

    fits_unobserved_cells: ClassVar[bool] = True
    takes_real_columns: ClassVar[bool] = True
    takes_weights: ClassVar[bool] = True

    model: Learner[Any]
    fits: int

    @property
    def label(self) -> str:
        """Its name in a stack."""
        return f"{self.fits} x {label_of(self.model)}"

    def _fit(self, data: Dataset, seed: int) -> DensityMixture:
        seeds = np.random.SeedSequence(seed).generate_state(self.fits).tolist()
        fits = thread_map(lambda one: self.model.fit(data, seed=one), seeds)
        return DensityMixture(np.full(self.fits, 1 / self.fits), tuple(fits))


def averages(train: Dataset, plain: Fitted, transformed: Fitted, fits: int) -> Iterator[Averaged]:
    """Averages of mixtures that are larger than these two, whose settings validation rows chose."""
    most = min(int(train.effective_size) // _FEWEST_ROWS_PER_COMPONENT, _MOST_COMPONENTS)

    def enlarged(fitted: Fitted) -> list[GaussianMixture]:
        selection = selection_of(fitted)
        assert selection is not None
        chosen = GaussianMixture(**selection.chosen, restarts=1, tol=_TOLERANCE, start="seeds")
        sizes = {max(1, min(round(selection.chosen["k"] * factor), most)) for factor in _OVERSIZES}
        return [replace(chosen, k=k).within_budget(train) for k in sorted(sizes)]

    for mixture in enlarged(plain):
        yield Averaged(model=mixture, fits=fits)
    for mixture in enlarged(transformed):
        for pieces in _PIECES:
            yield Averaged(model=Transformed(model=mixture, pieces=pieces), fits=fits)
