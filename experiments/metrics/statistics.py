"""Means over held-out rows, with their standard errors."""

from typing import NamedTuple

import numpy as np

from samefold.data.schema import Floats, Ints

TIE_ERRORS = 2.0
TIE_NATS = 1e-5


class Estimate(NamedTuple):
    """A mean and its standard error, which is NaN where it cannot be told."""

    mean: float
    se: float

    @property
    def is_tie(self) -> bool:
        """For a difference: whether it is within two standard errors of 0, or within 1e-5."""
        return abs(self.mean) <= TIE_NATS or abs(self.mean) <= TIE_ERRORS * self.se


def estimate(values: Floats, groups: Ints | None = None) -> Estimate:
    """The mean over rows. With groups, the error is clustered: each group is one observation."""
    with np.errstate(invalid="ignore"):
        mean = float(values.mean())
    if not np.isfinite(mean):
        return Estimate(mean, np.nan)
    deviations = values - mean if groups is None else np.bincount(groups, values - mean)
    if (count := len(deviations)) < 2:
        return Estimate(mean, np.nan)
    spread = np.square(deviations).sum() * count / (count - 1)
    return Estimate(mean, float(np.sqrt(spread) / len(values)))


def difference(values: Floats, baseline: Floats, groups: Ints | None = None) -> Estimate:
    """The paired difference on the same rows."""
    with np.errstate(invalid="ignore"):
        return estimate(values - baseline, groups)
