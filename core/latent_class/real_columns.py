"""The real columns of the Bayesian latent-class model, and their prior, for every backend.

Within a class, each real column is normal and independent of the other columns. Samplers work in
*standard units*, (number - centre) / spread, so a column's own units cannot affect them. There,
independently for each class and column,

    mean         ~ Normal(0, reach^2)
    1 / variance ~ Gamma(PRECISION_SHAPE, rate PRECISION_RATE), cut off at 1 / floor^2

The mean's prior spans the data, as in Richardson and Green (1997), "On Bayesian Analysis of
Mixtures with an Unknown Number of Components". The variance's is scaled by a spread that ignores
outliers, so that one wild number does not widen every class.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammainc, gammaincinv

from samefold.data.rounding import Rounding, least_deviations
from samefold.data.schema import Floats, Ints
from samefold.numerics import safe_log

# A rule of thumb: the prior is worth two rows that lie a tenth of the spread from their mean.
PRECISION_SHAPE, PRECISION_RATE = 1.0, 0.01


class RealColumns(NamedTuple):
    """Training rows' numbers, and the prior that they scale. The scales have shape (columns,).

    Attributes:
        numbers: In standard units, with NaN for no number; shape (columns, rows).
        centres: The median of each column's distinct values, in its own units.
        spreads: `Rounding.spread`, in its own units.
        reaches: The distance from the centre to the furthest value, in standard units; at least 1.
        floors: The `least_deviations` that the columns' rounding supports, in standard units.
    """

    numbers: Floats
    centres: Floats
    spreads: Floats
    reaches: Floats
    floors: Floats

    @classmethod
    def of(
        cls, numbers: Floats, counts: Ints | None = None, names: Sequence[Hashable] = ()
    ) -> "RealColumns":
        """From numbers in their own units, of rows that each occur `counts` times."""
        floors = least_deviations(numbers, counts, names)
        roundings = [Rounding.of(line, counts) for line in numbers]
        centres = np.array([np.median(rounding.values) for rounding in roundings])
        spreads = np.array([rounding.spread for rounding in roundings])
        standard = (numbers - centres[:, None]) / spreads[:, None]
        reaches = np.nanmax(np.abs(standard), axis=1, initial=1.0)
        return cls(standard, centres, spreads, reaches, floors / spreads)

    def prior_draws(self, size: tuple[int, ...], rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Means and deviations in standard units, each of shape (*size, columns)."""
        size = (*size, len(self.floors))
        below_cut = gammainc(PRECISION_SHAPE, PRECISION_RATE / self.floors**2)
        precisions = gammaincinv(PRECISION_SHAPE, rng.random(size) * below_cut) / PRECISION_RATE
        return rng.normal(0, self.reaches, size), precisions**-0.5

    def log_prior(self, means: Floats, deviations: Floats) -> Floats:
        """Each term of the prior's log density, up to a constant, in standard units.

        The density is over the means and the logs of variance - floor^2, which have no bounds.
        """
        variances = deviations**2
        log_excess = safe_log(variances - self.floors**2)
        of_variances = -(PRECISION_SHAPE + 1) * np.log(variances) - PRECISION_RATE / variances
        return of_variances + log_excess - (means / self.reaches) ** 2 / 2


NO_REAL_COLUMNS = RealColumns.of(np.empty((0, 0)))
