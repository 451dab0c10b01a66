"""What the harness does for densities: bridging models of bins, and estimating a density's mass."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.schema import Floats
from samefold.distributions.bridging import WithinBins


def within_bin_scores(train: Dataset, test: Dataset, names: Iterable[Hashable]) -> Floats | None:
    """What turns a model's probability of these columns' bins into a density, in nats per row.

    None if none of the columns is real.
    """
    real = [name for name in names if name in train.schema.real_names]
    by_column = [WithinBins.of(train, name).log_density(test.measurements[name]) for name in real]
    return np.sum(by_column, axis=0) if real else None


class BinEstimator:
    """An unbiased estimate of the probability that a density gives each row of bins."""

    def __init__(self, fitted: Any, train: Dataset) -> None:
        self._fitted, self._rng = fitted, np.random.default_rng(0)
        self._columns = {name: WithinBins.of(train, name) for name in train.schema.real_names}

    def log_prob(self, rows: Dataset) -> Floats:
        """log p(x) - log p(x | its bins), for one x that is drawn in each row's bins."""
        values, log_proposal = {}, np.zeros(len(rows))
        for name, within in self._columns.items():
            values[name] = within.draw(rows.columns[rows.schema.position(name)], self._rng)
            log_proposal += within.log_density(values[name])
        return (
            np.asarray(self._fitted.log_prob(rows.with_fields(measurements=values))) - log_proposal
        )
