"""The distribution of one real column, for each of several rows given that row's other cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from samefold.data.schema import Floats, Ints

# A quantile's search ends when every row is this close on the normal's scale, in ten steps or so.
_PROBIT_TOLERANCE, _MOST_STEPS = 1e-9, 100
# Exact for polynomials up to degree 63, and close for a curve with small kinks.
_HERMITE_NODES = 32


class Forecast(Protocol):
    """A distribution over the real line for each row. Every array has shape (rows,)."""

    def cdf(self, values: Floats, leeway: float | None = None) -> Floats:
        """Each row's probability of a number up to its value.

        Given a `leeway`, it is that of a number that is *recorded* as the value or less.
        """

    def moments(self) -> tuple[Floats, Floats]:
        """The means and the variances."""

    def draw(self, rng: np.random.Generator) -> Floats:
        """One number for each row."""


class Curve(Protocol):
    """An increasing map of the real line onto itself."""

    def forward(self, values: Floats) -> Floats:
        """From the column's own units."""

    def inverse(self, values: Floats) -> Floats:
        """Back to the column's own units."""


def quantile(forecast: Forecast, level: float, means: Floats, variances: Floats) -> Floats:
    """Each row's quantile, given the forecast's moments, which bound it by Chebyshev's inequality.

    The search is by false position with the Illinois rule. It runs on the probit of the cdf, which
    is nearly a straight line.
    """
    from scipy.special import ndtri

    def miss(values: Floats) -> Floats:
        probits: Floats = ndtri(forecast.cdf(values).clip(1e-16, 1 - 1e-16)) - ndtri(level)
        return probits

    reach = np.sqrt(variances / min(level, 1 - level))
    far, near = means - reach, means + reach
    far_miss, near_miss = miss(far), miss(near)
    for _ in range(_MOST_STEPS):
        if (is_done := (np.abs(near_miss) < _PROBIT_TOLERANCE) | (far == near)).all():
            break
        step = (far - near) * near_miss / np.where(is_done, np.inf, near_miss - far_miss)
        new_miss = miss(near + step)
        has_crossed = new_miss * near_miss < 0
        far, far_miss = np.where(has_crossed, (near, near_miss), (far, far_miss / 2))
        near, near_miss = near + step, new_miss
    return near


@dataclass(frozen=True)
class NormalMixtures:
    """A mixture of normals for each row, on the scale of `curve` if there is one.

    Each array has one item per normal, and those of a row are adjacent.

    Attributes:
        owners: The row of each normal, in increasing order. Every row has one or more.
        weights: They sum to 1 within each row.
    """

    owners: Ints
    weights: Floats
    means: Floats
    deviations: Floats
    curve: Curve | None = None

    def cdf(self, values: Floats, leeway: float | None = None) -> Floats:
        from scipy.special import ndtr

        values = values + (leeway or 0.0)
        values = values if self.curve is None else self.curve.forward(values)
        return self._by_row(ndtr((values[self.owners] - self.means) / self.deviations))

    def moments(self) -> tuple[Floats, Floats]:
        """In closed form or, through a curve, by Gauss-Hermite quadrature."""
        means, variances = self.means, self.deviations**2
        if self.curve is not None:
            centres = self.curve.inverse(self.means)
            shifts, squares = np.zeros((2, len(centres)))
            nodes, weights = np.polynomial.hermite_e.hermegauss(_HERMITE_NODES)
            for node, weight in zip(nodes, weights / weights.sum(), strict=True):
                offsets = self.curve.inverse(self.means + node * self.deviations) - centres
                shifts += weight * offsets
                squares += weight * offsets**2
            means, variances = centres + shifts, squares - shifts**2
        overall = self._by_row(means)
        return overall, self._by_row(variances + (means - overall[self.owners]) ** 2)

    def draw(self, rng: np.random.Generator) -> Floats:
        # Each row's weights add up to 1, so row r covers (r, r + 1) of their running sum.
        rows = np.arange(self.owners[-1] + 1)
        chosen = np.searchsorted(self.weights.cumsum(), rows + rng.random(len(rows)))
        first, last = (np.searchsorted(self.owners, rows, side) for side in ("left", "right"))
        chosen = chosen.clip(first, last - 1)
        values = rng.normal(self.means[chosen], self.deviations[chosen])
        return values if self.curve is None else self.curve.inverse(values)

    def _by_row(self, values: Floats) -> Floats:
        return np.bincount(self.owners, self.weights * values).astype(np.float64)


@dataclass(frozen=True)
class Blend:
    """A mixture of forecasts, whose `weights` have shape (forecasts, rows)."""

    weights: Floats
    forecasts: Sequence[Forecast]

    def cdf(self, values: Floats, leeway: float | None = None) -> Floats:
        return (self.weights * [one.cdf(values, leeway) for one in self.forecasts]).sum(axis=0)

    def moments(self) -> tuple[Floats, Floats]:
        means, variances = np.swapaxes([forecast.moments() for forecast in self.forecasts], 0, 1)
        overall = (self.weights * means).sum(axis=0)
        return overall, (self.weights * (variances + (means - overall) ** 2)).sum(axis=0)

    def draw(self, rng: np.random.Generator) -> Floats:
        chosen = choose(self.weights, rng)
        return np.array([one.draw(rng) for one in self.forecasts])[chosen, np.arange(len(chosen))]


def choose(probabilities: Floats, rng: np.random.Generator) -> Ints:
    """An option for each row, from probabilities of shape (options, rows)."""
    running = probabilities.cumsum(axis=0)
    chosen: Ints = (running[:-1] <= rng.random(running.shape[1]) * running[-1]).sum(axis=0)
    return chosen
