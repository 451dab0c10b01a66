"""A continuous child of discrete columns: conjugate Bayesian linear regression."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from samefold.data.schema import Floats

_PRECISIONS = np.geomspace(1e-2, 1e5, 29)


@dataclass(frozen=True, eq=False)
class LinearPosterior:
    """y ~ Normal(intercept + (x - centre) · effects, noise), with the noise integrated out.

    Attributes:
        intercept: The posterior mean of y at `centre`.
        centre: The mean of the training inputs.
        effects: The posterior mean of each input's effect.
        covariance: The effects' posterior scale matrix.
        noise: The estimate of the noise variance.
        rows: The number of training rows.
    """

    intercept: float
    centre: Floats
    effects: Floats
    covariance: Floats
    noise: float
    rows: int

    def mean(self, inputs: Floats) -> Floats:
        """The expected y of each row."""
        return self.intercept + (inputs - self.centre) @ self.effects

    def half_width(self, inputs: Floats, level: float = 0.95, *, new_row: bool = False) -> Floats:
        """Half the credible interval of the expected y or, with `new_row`, of one observed y."""
        shifted = inputs - self.centre
        variance = ((shifted @ self.covariance) * shifted).sum(axis=1)
        variance += self.noise * (1 / self.rows + new_row)
        return stdtrit(self.rows - 1, (1 + level) / 2) * np.sqrt(variance)


def fit_regression(inputs: Floats, values: Floats) -> LinearPosterior:
    """Effects ~ Normal(0, noise / precision), with the precision of greatest marginal likelihood.

    Inputs have shape (rows, inputs) and values (rows,). The intercept has a flat prior, and the
    noise Jeffreys's.
    """
    centre, intercept, freedom = inputs.mean(axis=0), float(values.mean()), len(values) - 1
    shifted, residuals = inputs - centre, values - intercept
    strengths, directions = np.linalg.eigh(shifted.T @ shifted)
    projected = directions.T @ (shifted.T @ residuals)
    totals = strengths.clip(min=0) + _PRECISIONS[:, None]
    errors = np.maximum(residuals @ residuals - (projected**2 / totals).sum(axis=1), 1e-300)
    best = (np.log(totals / _PRECISIONS[:, None]).sum(axis=1) + freedom * np.log(errors)).argmin()
    inverse, noise = (directions / totals[best]) @ directions.T, errors[best] / freedom
    effects = directions @ (projected / totals[best])
    return LinearPosterior(intercept, centre, effects, noise * inverse, noise, len(values))
