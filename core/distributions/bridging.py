"""The density within each bin, which puts a model of bins on the scale of a model of numbers.

p(x) = P(bin of x) p(x | its bin). The second factor is learned from the training rows and shared by
every model of bins, so it changes no difference between two of them.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from samefold.data.cells import Cells, bin_count
from samefold.data.dataset import Dataset
from samefold.data.encoding import binned_variable
from samefold.data.rounding import Rounding
from samefold.data.schema import Codes, Floats, Ints, Schema, frozen
from samefold.distributions.densities import DensityDistribution
from samefold.distributions.forecasts import choose
from samefold.distributions.tables import TableDistribution, as_distribution
from samefold.protocol import Fitted, selection_of, warnings_of


class WithinBins(NamedTuple):
    """A histogram of one column that is finer than its bins, with an exponential tail each side.

    Cell i covers (cuts[i - 1], cuts[i]], and the first and last cells are the tails. For a column
    of whole numbers it gives their probabilities, which are the densities of cells of width one.

    Attributes:
        cuts: They include the edges of the bins.
        bins: The bin of each cell.
        shares: P(cell | its bin).
        scale: The mean length of a tail.
        is_whole: Whether the training values were all whole numbers.
    """

    cuts: Floats
    bins: Ints
    shares: Floats
    scale: float
    is_whole: bool

    @classmethod
    def of(cls, train: Dataset, name: Hashable) -> "WithinBins":
        """The histogram of a real column's training values."""
        edges = np.array(train.schema[name].edges)
        rows = train.take(np.flatnonzero(np.isfinite(train.measurements[name])))
        values = rows.measurements[name]
        landmarks = np.unique(np.concatenate([values, edges, [0.0] * (not len(values))]))
        is_whole = not (landmarks % 1).any()
        spread = float(landmarks.std()) or 1.0
        rounding = Rounding.of(values, rows.counts)
        # Rice's rule for the number of cells.
        cells = int(np.ceil(2 * rows.n_observations ** (1 / 3)))
        quantiles = binned_variable(name, values, cells, rows.counts).edges if cells else ()
        fixed = np.array([landmarks[0] - rounding.resolution, landmarks[-1], *edges])
        cuts = _with_atoms(fixed, np.array(quantiles or ()), rounding)
        cuts = _with_tails(cuts, rounding)

        bins = np.searchsorted(edges, np.append(cuts, np.inf))
        widths = np.concatenate([[0], np.diff(cuts), [0]])
        # Each bin spreads one pseudo-count over its width, and each tail has one of its own.
        bin_widths = np.bincount(bins, widths)[bins]
        pseudo = np.divide(widths, bin_widths, out=np.ones(len(widths)), where=widths > 0)
        counts = np.bincount(np.searchsorted(cuts, values), rows.frequencies, len(bins)) + pseudo
        return cls(cuts, bins, counts / np.bincount(bins, counts)[bins], spread / 2, is_whole)

    def log_density(self, values: Floats) -> Floats:
        """log p(value | its bin), and 0 for a cell that holds no number."""
        cell, rate = np.searchsorted(self.cuts, values), 1 / self.scale
        # The tails of whole numbers are geometric.
        low, high = (-np.expm1(-rate), np.expm1(rate)) if self.is_whole else (rate, rate)
        heights = self.shares * np.concatenate([[low], 1 / np.diff(self.cuts), [high]])
        beyond = np.abs(values - values.clip(self.cuts[0], self.cuts[-1]))
        return np.where(np.isfinite(values), np.log(heights)[cell] - rate * beyond, 0.0)

    def cdf(self, values: Floats) -> Floats:
        """P(a number up to the value | its bin)."""
        cell = np.searchsorted(self.cuts, values)
        inside = np.interp(values, self.cuts, np.arange(len(self.cuts))) + 1 - cell
        tail = np.exp(-np.abs(values - values.clip(self.cuts[0], self.cuts[-1])) / self.scale)
        inside = np.where(cell == 0, tail, np.where(cell == len(self.cuts), 1 - tail, inside))
        return self.shares.cumsum()[cell] - self.bins[cell] - self.shares[cell] * (1 - inside)

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance within each bin."""
        tails = self.cuts[0] - self.scale, self.cuts[-1] + self.scale
        middles = np.concatenate([tails[:1], (self.cuts[:-1] + self.cuts[1:]) / 2, tails[1:]])
        # Rounding up to a whole number adds a half.
        middles += self.is_whole / 2
        variances = np.pad(np.diff(self.cuts) ** 2 / 12, 1, constant_values=self.scale**2)
        means = np.bincount(self.bins, self.shares * middles).astype(np.float64)
        spreads = variances + (middles - means[self.bins]) ** 2
        return means, np.bincount(self.bins, self.shares * spreads).astype(np.float64)

    def draw(self, codes: np.ndarray, rng: np.random.Generator) -> Floats:
        """A value in each of these bins; NaN for a code that is no bin."""
        is_bin = (codes >= 0) & (codes <= self.bins[-1])
        # Each bin's shares add up to 1, so bin b covers (b, b + 1) of their running sum.
        cell = np.searchsorted(self.shares.cumsum(), codes + rng.random(len(codes)))
        cell = cell.clip(0, len(self.cuts))
        bounds = np.concatenate([self.cuts[:1], self.cuts, self.cuts[-1:]])
        values = rng.uniform(bounds[cell], bounds[cell + 1])
        direction = (cell == len(self.cuts)).astype(np.float64) - (cell == 0)
        values += direction * rng.exponential(self.scale, len(codes))
        return np.where(is_bin, np.ceil(values) if self.is_whole else values, np.nan)


def _with_tails(cuts: Floats, rounding: Rounding) -> Floats:
    """The cuts, with more in the outermost cells where those are long.

    One even cell out to the largest value would overstate the mean of a skewed column.
    """
    if len(cuts) < 3:
        return cuts
    values, ranks = rounding.values, 4 ** np.arange(16)
    below, above = values[values < cuts[1]], values[values > cuts[-2]][::-1]
    for tail, cut in (below, cuts[1]), (above, cuts[-2]):
        for value in tail[ranks[ranks < len(tail)]][::-1]:
            if min(abs(value - cut), abs(value - tail[0])) > rounding.spread / 2:
                cuts, cut = np.union1d(cuts, value), value
    return cuts


def _with_atoms(fixed: Floats, quantiles: Floats, rounding: Rounding) -> Floats:
    """All the cuts. A value that would fill a cell by itself gets one as wide as the resolution.

    A wider one would hide it, and a narrower one would be a spike.
    """
    width, enough = rounding.resolution, max(2, rounding.counts.sum() / (len(quantiles) + 1))
    atoms = rounding.values[rounding.counts >= enough]
    fixed = np.union1d(fixed, rounding.spaced(atoms.tolist(), fixed.tolist()))
    cuts = np.union1d(fixed, rounding.spaced(quantiles.tolist(), fixed.tolist()))
    atoms = np.intersect1d(atoms, cuts)
    has_room = atoms - cuts[np.searchsorted(cuts, atoms) - 1] > 1.5 * width
    return np.union1d(cuts, atoms[has_room] - width)


@dataclass(frozen=True)
class BinForecast:
    """A forecast from each row's probabilities of a column's bins, shape (rows, bins)."""

    probabilities: Floats
    within: WithinBins

    def cdf(self, values: Floats, leeway: float | None = None) -> Floats:
        """Cells end at recorded values, so they need no leeway. A whole number is mid-cell."""
        values = values - (self.within.is_whole and leeway is None) / 2
        bins = self.within.bins[np.searchsorted(self.within.cuts, values)]
        rows = np.arange(len(values))
        above = self.probabilities[rows, bins] * (1 - self.within.cdf(values))
        return self.probabilities.cumsum(axis=1)[rows, bins] - above

    def moments(self) -> tuple[Floats, Floats]:
        means, variances = self.within.moments()
        overall = self.probabilities @ means
        spreads = variances + (means - overall[:, None]) ** 2
        return overall, (self.probabilities * spreads).sum(axis=1)

    def draw(self, rng: np.random.Generator) -> Floats:
        return self.within.draw(choose(self.probabilities.T, rng), rng)


@dataclass(frozen=True, eq=False, repr=False)
class Bridged(DensityDistribution, stored_as="bridged"):
    """A model of bins, times a density within the bins of each real column.

    Attributes:
        binned: That model. Its bins need not be those of `schema`.
        within: One for each real column.
    """

    schema: Schema
    binned: TableDistribution
    within: tuple[WithinBins, ...]

    @classmethod
    def of(cls, fitted: Fitted, train: Dataset, schema: Schema | None = None) -> "Bridged":
        """The density of a model that was fitted to the bins of `train`."""
        within = tuple(WithinBins.of(train, name) for name in train.schema.real_names)
        bridged = cls(schema or train.schema, as_distribution(fitted, train.schema), within)
        object.__setattr__(bridged, "selection", selection_of(fitted))
        return bridged

    @property
    def warnings(self) -> tuple[str, ...]:  # type: ignore[override]
        """Those of the model of bins."""
        return warnings_of(self.binned)

    def _heading(self) -> str:
        return f"{self.binned._heading()}, times a density within the bins"

    def _tables(self) -> dict[str, pd.DataFrame]:
        return self.binned._tables()

    @classmethod
    def _restored(cls, schema: Schema, stored: Mapping[str, Any]) -> "Bridged":
        return cls(schema, stored["binned"], tuple(WithinBins(*one) for one in stored["within"]))

    @property
    def _as_recorded(self) -> Schema:
        return self.schema

    def _log_density(self, cells: Cells) -> Floats:
        schema = self.binned.schema
        columns, scores = cells.binned(schema), self._log_within(cells)
        # A number that is not known lies in some bin, which rules out its column's labels.
        is_open = (columns < 0) & (cells.codes >= 0)
        is_open &= self._categorical.cardinalities[:, None] > 1
        return scores + self._log_of_bins(columns, is_open)

    def _log_of_bins(self, columns: Codes, is_open: np.ndarray) -> Floats:
        """The log-probability of the observed codes, and of any bin in each open cell."""
        if not is_open.any():
            return self.binned._log_any(columns)
        position = int(is_open.any(axis=1).argmax())
        bins = bin_count(self.binned.schema.variables[position])
        counts = np.where(is_open[position], bins, 1)
        columns, is_open = columns.repeat(counts, axis=1), is_open.repeat(counts, axis=1)
        columns[position, is_open[position]] = np.arange(is_open[position].sum()) % bins
        is_open[position] = False
        return np.logaddexp.reduceat(self._log_of_bins(columns, is_open), counts.cumsum() - counts)

    def _log_within(self, cells: Cells) -> Floats:
        pairs = zip(self.within, cells.numbers, strict=True)
        return sum((within.log_density(numbers) for within, numbers in pairs), np.zeros(cells.size))

    def _forecast(self, cells: Cells, position: int) -> BinForecast:
        schema = self.binned.schema
        log_joint = self.binned._log_joint(frozen(cells.binned(schema)), (position,))
        # A row that this model rules out has no weight in a stack, so any forecast will do.
        in_bins = np.maximum(log_joint[:, : bin_count(schema.variables[position])], -1e300)
        probabilities = np.exp(in_bins - in_bins.max(axis=1, keepdims=True))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return BinForecast(probabilities, self.within[self._real_index(position)])

    def _sample(self, n: int, rng: np.random.Generator) -> Cells:
        return self._with_numbers(self.binned._sample(n, rng), None, rng)

    def _draws_given(self, row: Cells, n: int, rng: np.random.Generator) -> Cells:
        columns = row.binned(self.binned.schema).repeat(n, axis=1)
        return self._with_numbers(self.binned._draw_rest(columns, rng), row, rng)

    def _weighted_draws(self, row: Cells, n: int, rng: np.random.Generator) -> tuple[Cells, Floats]:
        given = frozen(row.binned(self.binned.schema))
        columns, log_weights = self.binned._weighted_draws(given, n, rng)
        return self._with_numbers(columns, row, rng), log_weights + self._log_within(row)

    def _with_numbers(self, columns: Codes, row: Cells | None, rng: np.random.Generator) -> Cells:
        """The rows with a number in each bin: that of `row` if it has one, or else a random one."""
        schema, measurements = self.binned.schema, {}
        for line, (within, position) in enumerate(
            zip(self.within, schema.real_positions, strict=True)
        ):
            numbers = within.draw(columns[position], rng)
            if row is not None and not np.isnan(row.numbers[line, 0]):
                numbers[:] = row.numbers[line, 0]
            measurements[schema.names[position]] = numbers
        return Cells.of(Dataset.unchecked(schema, columns, measurements=measurements))
