"""A density that only its `log_prob` shows, scored at numbers that no row has.

A recorded number stands for a cell of the real line; see `Rounding`. A density with a spike on a
repeated value would gain without limit there, so such a fit is scored by its mean over each cell.
"""

import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from samefold.data.cells import Cells
from samefold.data.dataset import Dataset
from samefold.data.encoding import bin_codes
from samefold.data.rounding import Rounding
from samefold.data.schema import UNOBSERVED, Floats, Ints
from samefold.distributions.bridging import Bridged, WithinBins
from samefold.distributions.densities import DensityDistribution
from samefold.distributions.density_mixture import DensityMixture
from samefold.errors import UnsupportedError, listing
from samefold.experiments.harness.entries import is_built_in
from samefold.numerics import log_sum_exp
from samefold.protocol import DiagnosesScores, HasPointMasses, Normalised

LogProb = Callable[[Dataset], Any]

# These are rules of thumb, which no recorded measurement tuned.
_POINTS_PER_CELL = 16
_SPIKE_NATS = 0.05
"""The most that a fit may gain per row on the mean of its cells. A smooth one gains about 0."""
_MOST_LOSS = 3.0
"""In nats. A row that lies between two spikes loses so much that it would hide their gains."""
_HIGHEST_ROWS, _OTHER_ROWS = 64, 192
_TRIED_ROWS, _FAR_SPREADS = 64, 1000.0
_ROWS_PER_CALL = 4096
"""Bounds the memory of a model that compares each row with every training row."""


def within_bin_scores(train: Dataset, test: Dataset, names: Iterable[Hashable]) -> Floats | None:
    """What turns a model's probability of these columns' bins into a density, in nats per row.

    None if none of the columns is real.
    """
    real = [name for name in names if name in train.schema.real_names]
    by_column = [WithinBins.of(train, name).log_density(test.measurements[name]) for name in real]
    return np.sum(by_column, axis=0) if real else None


def with_numbers(rows: Dataset, numbers: Mapping[Hashable, Floats]) -> Dataset:
    """The rows with other numbers in some real columns. Where one is NaN, the code is kept."""
    columns = rows.columns.copy()
    for name, values in numbers.items():
        codes = columns[rows.schema.position(name)]
        np.copyto(codes, bin_codes(rows.schema[name], values, UNOBSERVED), where=~np.isnan(values))
    return rows.with_fields(columns=columns, measurements={**rows.measurements, **numbers})


def spaced(size: int, most: int) -> Ints:
    """Up to `most` evenly spaced positions among `size`."""
    return np.linspace(0, size - 1, min(size, most)).astype(np.int64)


def require_finite(data: Dataset, names: Iterable[Hashable]) -> None:
    """Decline a density over these columns if one holds an infinite number."""
    for name in names:
        if name in data.schema.real_names and np.isinf(data.measurements[name]).any():
            Cells.of(data.select([name]))


def reads_numbers(log_prob: LogProb, train: Dataset, test: Dataset, names: Sequence[Any]) -> bool:
    """Whether a model's scores change when these real columns' numbers move within their bins."""
    rows, rng = test.take(spaced(len(test), _TRIED_ROWS)), np.random.default_rng(0)
    numbers = {
        name: WithinBins.of(train, name).draw(rows.columns[rows.schema.position(name)], rng)
        for name in names
    }
    scores = log_prob(rows)

    def change(other: Dataset) -> float:
        with np.errstate(all="ignore"):
            again = log_prob(other)
            return float(np.where(again == scores, 0, np.abs(again - scores)).mean())

    try:
        # A model that scores by Monte Carlo changes a little on the same rows too.
        if not change(with_numbers(rows, numbers)) <= 3 * change(rows):
            return True
        others = {name: values for name, values in rows.measurements.items() if name not in names}
        log_prob(rows.with_fields(measurements=others))
    except Exception:
        raise UnsupportedError(
            f"It reads the numbers of {listing(names)}. If it scores them by a density, set "
            "`takes_real_columns = True`. If it scores their bins, read `data.codes`."
        ) from None
    return False


class Density:
    """A fitted density over some real columns, to be scored wherever the harness needs it.

    Attributes:
        fitted: The model.
        train: The rows that it learned from.
        names: The real columns that it scores.
        is_averaged: Whether `log_prob` gives the mean density of each row's cell.
    """

    def __init__(self, fitted: Any, train: Dataset, test: Dataset, names: Sequence[Any]) -> None:
        self.fitted, self.train, self.names, self._test = fitted, train, names, test
        self.is_averaged = False
        self._limits: list[dict[Hashable, tuple[float, float]]] | None = None

    @cached_property
    def roundings(self) -> dict[Hashable, Rounding]:
        """Those of the training rows."""
        train = self.train
        return {name: Rounding.of(train.measurements[name], train.counts) for name in self.names}

    @cached_property
    def ranges(self) -> dict[Hashable, tuple[float, float]]:
        """The least and the greatest number of each column, held-out rows included."""
        ranges = {}
        for name in self.names:
            values = np.append(self.roundings[name].values, self._test.measurements[name])
            ranges[name] = float(np.nanmin(values)), float(np.nanmax(values))
        return ranges

    @cached_property
    def whole(self) -> list[Hashable]:
        """The columns of whole numbers."""
        names = (name for name in self.names if self.roundings[name].is_whole)
        return [name for name in names if not (self._test.measurements[name] % 1 > 0).any()]

    @cached_property
    def counted(self) -> list[Hashable]:
        """The columns whose whole numbers get probabilities, with no density between them."""
        return list(filter(self._is_counted, self.whole))

    @cached_property
    def atoms(self) -> dict[Hashable, Floats]:
        """The values whose probability an adapter has already spread over the resolution."""
        if not (is_built_in(self.fitted) and isinstance(self.fitted, HasPointMasses)):
            return {}
        parts = self._test, self.train.take(spaced(len(self.train), _ROWS_PER_CALL))
        first, second = map(self.fitted.point_masses, parts)
        return {name: np.union1d(first[name], second[name]) for name in first}

    @property
    def is_confined(self) -> bool:
        """Whether the model has refused some numbers, which then count as impossible."""
        return self._limits is not None

    def log_prob(self, rows: Dataset) -> Floats:
        """The scores that the fit is ranked by."""
        return self.cell_means(rows) if self.is_averaged else self.at_points(rows)

    def at_points(self, rows: Dataset) -> Floats:
        """The model's own scores, with -inf for NaN.

        A model may raise on numbers that its column cannot hold, as when it takes a logarithm. It
        is then asked only within ever narrower limits.
        """
        while True:
            is_inside = np.ones(len(rows), dtype=bool)
            for name in self._only_positive:
                is_inside &= ~(rows.measurements[name] < 0)
            for name, (low, high) in self._limits[0].items() if self._limits else ():
                is_inside &= ~((rows.measurements[name] < low) | (rows.measurements[name] > high))
            scores, inside = np.full(len(rows), -np.inf), np.flatnonzero(is_inside)
            # A sampled model may compile its likelihood on every call.
            size = len(rows) + 1 if isinstance(self.fitted, DiagnosesScores) else _ROWS_PER_CALL
            try:
                for start in range(0, len(inside), size):
                    batch = inside[start : start + size]
                    scores[batch] = self._own_scores(rows.take(batch))
            except MemoryError:
                raise
            except Exception as error:
                self._narrow(error)
            else:
                return np.where(np.isnan(scores), -np.inf, scores)

    def cell_means(self, rows: Dataset) -> Floats:
        """The log of the mean density over each row's cell."""
        means, size = np.empty(len(rows)), _ROWS_PER_CALL
        for start in range(0, len(rows), size):
            batch = np.arange(start, min(start + size, len(rows)))
            copies = rows.take(batch.repeat(_POINTS_PER_CELL))
            numbers = {
                name: self._moved(name, copies.measurements[name], np.tile(offsets, len(batch)))
                for name, offsets in zip(self.names, _offsets(len(self.names)), strict=True)
            }
            scores = self.at_points(with_numbers(copies, numbers)).reshape(len(batch), -1)
            with np.errstate(invalid="ignore"):
                means[batch] = log_sum_exp(scores, axis=1) - np.log(_POINTS_PER_CELL)
        return means

    def has_spikes(self, scores: Floats) -> bool:
        """Whether these, its own scores of the held-out rows, are clearly above the cell means.

        The density within bins is ours and has a floor, though its steps lie on recorded values.
        """
        fitted, test = self.fitted, self._test
        if type(fitted) is Bridged or not self._gain(scores) > _SPIKE_NATS:
            return False
        if type(fitted) is not DensityMixture:
            return True
        parts = (Density(part, self.train, test, self.names) for part in fitted.components)
        return any(part.has_spikes(part.at_points(test)) for part in parts)

    def _gain(self, scores: Floats) -> float:
        """The nats per held-out row by which these scores exceed the cell means.

        A rare spike is among the highest scores, so those are all probed, and a sample of the rest.
        """
        test = self._test
        if np.isposinf(scores).any():
            return np.inf
        if all(self.roundings[name].step == 1 and name in self.counted for name in self.names):
            return 0.0
        highest, others = np.split(np.argsort(-scores, kind="stable"), [_HIGHEST_ROWS])
        sample = others[spaced(len(others), _OTHER_ROWS)]
        probed = np.append(highest, sample)
        weights = np.ones(len(probed)) if test.frequencies is None else test.frequencies[probed]
        weights[len(highest) :] *= len(others) / max(len(sample), 1)
        with np.errstate(invalid="ignore"):
            gains = np.maximum(scores[probed] - self.cell_means(test.take(probed)), -_MOST_LOSS)
        counts = np.isfinite(scores[probed]) & (weights > 0)
        return float(np.average(gains[counts], weights=weights[counts])) if counts.any() else 0.0

    @cached_property
    def _only_positive(self) -> list[Hashable]:
        """Columns with no negative number, where a formula such as the exponential's blows up."""
        if is_built_in(self.fitted) and isinstance(self.fitted, Normalised | DensityDistribution):
            return []
        rows, names = self._test.take(spaced(len(self._test), _TRIED_ROWS)), []
        scores = self._own_scores(rows)
        for name in (name for name, (low, _) in self.ranges.items() if low >= 0):
            far = -rows.measurements[name] - _FAR_SPREADS * self.roundings[name].spread
            with suppress(Exception):
                is_higher = self._own_scores(with_numbers(rows, {name: far})) > scores
                names += [name] * bool(is_higher.mean() > 0.5)
        return names

    def _own_scores(self, rows: Dataset) -> Floats:
        # A model's warnings about numbers of the harness's making would only puzzle its user.
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return np.asarray(self.fitted.log_prob(rows), dtype=np.float64)

    def _is_counted(self, name: Hashable) -> bool:
        observed = np.flatnonzero(np.isfinite(self._test.measurements[name]))
        rows = self._test.take(observed[spaced(len(observed), _TRIED_ROWS)])
        with suppress(Exception):
            moved = with_numbers(rows, {name: rows.measurements[name] + 0.25})
            # The bins are kept, since a model may read those too.
            between = self._own_scores(moved.with_fields(columns=rows.columns))
            if np.isfinite(between).any():
                return np.array_equal(between, self._own_scores(rows))
        return True

    def _moved(self, name: Hashable, values: Floats, offsets: Floats) -> Floats:
        """A point in each value's cell. The cell of a count holds whole numbers, usually one."""
        rounding = self.roundings[name]
        if name in self.counted:
            return values + np.round(offsets * rounding.step)
        is_atom = np.isin(values, self.atoms.get(name, ()))
        return values + np.where(is_atom, 0, offsets * rounding.widths(values))

    def _narrow(self, error: Exception) -> None:
        """Go on to positive numbers, then to shares, and then to the range of the rows."""
        if self._limits is None:
            ranges, tiny = self.ranges, float(np.finfo(np.float64).tiny)
            positive = {n: (min(low, tiny), np.inf) for n, (low, _) in ranges.items() if low >= 0}
            shares = {
                name: (low, max(ranges[name][1], 1 - 1e-12) if ranges[name][1] <= 1 else high)
                for name, (low, high) in positive.items()
            }
            self._limits = [positive] * bool(positive) + [shares] * (shares != positive) + [ranges]
        elif len(self._limits) > 1:
            self._limits.pop(0)
        else:
            raise UnsupportedError(
                "It cannot score numbers between the recorded ones, as a density must "
                f"({type(error).__name__}: {str(error)[:200]})."
            ) from None


def _offsets(columns: int) -> Floats:
    """A Latin hypercube in a cell of width 1 about 0, in opposite pairs; shape (columns, points).

    The pairs cancel a smooth density's slope, and no point lies on the recorded number.
    """
    rng, pairs = np.random.default_rng(0), _POINTS_PER_CELL // 2
    distances = np.tile((np.arange(pairs) + 0.5) / _POINTS_PER_CELL, (columns, 1))
    signs = np.tile([1, -1], (columns, pairs // 2))
    half = rng.permuted(distances, axis=1) * rng.permuted(signs, axis=1)
    return np.hstack([half, -half])
