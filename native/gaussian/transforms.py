"""Learned increasing curves that bring each real column close to a standard normal.

A Gaussian model of the transformed columns, times the curves' slopes, is a density of the columns
themselves. It can follow skew, bounds and heaps of repeated values that would take many normals.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from samefold.data.cells import Cells
from samefold.data.dataset import Dataset
from samefold.data.rounding import Rounding
from samefold.data.schema import Floats, Schema
from samefold.distributions.densities import DensityDistribution
from samefold.distributions.forecasts import NormalMixtures
from samefold.models.learner import ValidatedLearner, fit_with
from samefold.models.registry import label_of
from samefold.models.selection import Selector, with_selection
from samefold.protocol import Model, selection_of

_JITTER = 0.7
"""How far a training number is moved either way, in widths of its cell. Derived: a normal that is
fitted to one value so spread peaks at 1 / (1.4 sqrt(2 pi / 12)), just under one per cell."""

# These are rules of thumb, not tuned by any recorded measurement.
_ROWS_IN_A_TAIL = 4
"""The outer knots leave this many rows beyond them. Fewer make the outer slopes noisier."""
_SPREADS_PER_SCALE = 2.0
"""Where asinh turns from linear to logarithmic, which gives the density heavy tails."""


class PiecewiseCurve(NamedTuple):
    """z = f(asinh((x - centre) / scale)), where f is linear between knots and beyond the ends.

    Attributes:
        knots: Increasing values of the asinh; at least two.
        scores: f at each knot.
    """

    centre: float
    scale: float
    knots: Floats
    scores: Floats

    @classmethod
    def of(
        cls, values: Floats, weights: Floats | None, pieces: int, rng: np.random.Generator
    ) -> "PiecewiseCurve":
        """The curve that takes some quantiles of distinct values to those of the standard normal.

        The quantiles are evenly spaced on the normal's scale, from a random offset, so that the
        errors of several curves average out.
        """
        if len(values) < 2:
            return cls(float(values.sum()), 1.0, np.array([-1.0, 1.0]), np.array([-1.0, 1.0]))
        normal = NormalDist()
        reach = -normal.inv_cdf(min(_ROWS_IN_A_TAIL / len(values), 0.25))
        inner = (np.arange(1, pieces) + rng.uniform(-0.5, 0.5)) / pieces
        scores = reach * (2 * np.concatenate([[0], inner, [1]]) - 1)
        levels = [0.25, 0.5, 0.75, *map(normal.cdf, scores)]
        order = np.argsort(values)
        masses = np.ones(len(values)) if weights is None else weights[order]
        ranks = (masses.cumsum() - masses / 2) / masses.sum()
        low, centre, high, *quantiles = np.interp(levels, ranks, values[order])
        scale = _SPREADS_PER_SCALE * (high - low) / (2 * normal.inv_cdf(0.75))
        return cls(centre, scale, np.arcsinh((np.array(quantiles) - centre) / scale), scores)

    def forward(self, values: Floats) -> Floats:
        """From the column's own units to the normal's."""
        return _along(np.arcsinh((values - self.centre) / self.scale), self.knots, self.scores)[0]

    def inverse(self, values: Floats) -> Floats:
        """Back to the column's own units."""
        # Only draws of vanishing probability are cut off, which would overflow their squares.
        inner = _along(values, self.scores, self.knots)[0].clip(-100, 100)
        return self.centre + self.scale * np.sinh(inner)

    def log_slopes(self, values: Floats) -> Floats:
        """ln dz/dx, and 0 for NaN."""
        offsets = values - self.centre
        slopes = _along(np.arcsinh(offsets / self.scale), self.knots, self.scores)[1]
        return np.nan_to_num(np.log(slopes / np.hypot(self.scale, offsets)))


def _along(points: Floats, knots: Floats, heights: Floats) -> tuple[Floats, Floats]:
    """The height and slope at some points of the line through the knots, and on past them."""
    pieces = np.searchsorted(knots[1:-1], points)
    slopes = (np.diff(heights) / np.diff(knots))[pieces]
    return heights[pieces] + slopes * (points - knots[pieces]), slopes


@dataclass(frozen=True, eq=False, repr=False)
class TransformedDensity(DensityDistribution, stored_as="transformed"):
    """p(x) = inner(z(x)) times the product of dz/dx over the known numbers.

    Attributes:
        inner: A Gaussian mixture or network of the transformed columns.
        curves: One for each real column.
    """

    schema: Schema
    inner: DensityDistribution
    curves: tuple[PiecewiseCurve, ...]

    @property
    def warnings(self) -> tuple[str, ...]:  # type: ignore[override]
        """Those of the inner model."""
        return tuple(self.inner.warnings)

    def _heading(self) -> str:
        return f"{self.inner._heading()}, after a learned transform of each real column"

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = self.inner._tables()
        return {f"{caption}, on the transformed scale": table for caption, table in tables.items()}

    @classmethod
    def _restored(cls, schema: Schema, stored: Mapping[str, Any]) -> Self:
        return cls(schema, stored["inner"], tuple(PiecewiseCurve(*one) for one in stored["curves"]))

    def _log_density(self, cells: Cells) -> Floats:
        return self.inner._log_density(_forward(self.curves, cells)) + self._log_jacobian(cells)

    def _forecast(self, cells: Cells, position: int) -> NormalMixtures:
        normals = self.inner._forecast(_forward(self.curves, cells), position)
        assert isinstance(normals, NormalMixtures)
        return replace(normals, curve=self.curves[self._real_index(position)])

    def _sample(self, n: int, rng: np.random.Generator) -> Cells:
        return self._inverse(self.inner._sample(n, rng))

    def _draws_given(self, row: Cells, n: int, rng: np.random.Generator) -> Cells:
        return self._inverse(self.inner._draws_given(_forward(self.curves, row), n, rng), row)

    def _weighted_draws(self, row: Cells, n: int, rng: np.random.Generator) -> tuple[Cells, Floats]:
        cells, log_weights = self.inner._weighted_draws(_forward(self.curves, row), n, rng)
        return self._inverse(cells, row), log_weights + self._log_jacobian(row)

    def _log_jacobian(self, cells: Cells) -> Floats:
        pairs = zip(self.curves, cells.numbers, strict=True)
        return sum((curve.log_slopes(values) for curve, values in pairs), np.zeros(cells.size))

    def _inverse(self, cells: Cells, row: Cells | None = None) -> Cells:
        """The numbers that `row` has are put back exactly, and not by a round trip."""
        numbers = np.array([c.inverse(z) for c, z in zip(self.curves, cells.numbers, strict=True)])
        if row is not None:
            numbers = np.where(np.isnan(row.numbers), numbers, row.numbers)
        return Cells(cells.codes, numbers)


def _forward(curves: tuple[PiecewiseCurve, ...], cells: Cells) -> Cells:
    numbers = [curve.forward(values) for curve, values in zip(curves, cells.numbers, strict=True)]
    return Cells(cells.codes, np.array(numbers))


@dataclass(frozen=True, kw_only=True)
class Transformed(ValidatedLearner[TransformedDensity]):
    """A Gaussian learner that is fitted to transformed columns.

    Each training number is first moved at random around its cell. A curve through the repeated
    values themselves would be a spike.

    Attributes:
        model: The learner.
        pieces: How many linear pieces each curve has.
    """

    fits_unobserved_cells: ClassVar[bool] = True
    takes_real_columns: ClassVar[bool] = True
    takes_weights: ClassVar[bool] = True

    model: Model
    pieces: int

    @property
    def label(self) -> str:
        """Its name in a stack."""
        return f"{label_of(self.model)}, transformed in {self.pieces} pieces"

    def as_chosen(self, data: Dataset, fitted: TransformedDensity) -> Self:
        """The model that repeats a validated fit's choices with no validation rows."""
        if not isinstance(self.model, Selector):
            return self
        return replace(self, model=self.model.as_chosen(data, fitted.inner))

    def _fit(self, data: Dataset, seed: int) -> TransformedDensity:
        return self._fit_validated(data, None, seed)

    def _fit_validated(self, data: Dataset, valid: Dataset | None, seed: int) -> TransformedDensity:
        data, rng = data.expanded(), np.random.default_rng([seed, self.pieces])
        cells, found = Cells.of(data), []
        for values in cells.numbers:
            offsets = rng.uniform(-_JITTER, _JITTER, len(values))
            values += offsets * Rounding.of(values).widths(values)
            is_known = ~np.isnan(values)
            weights = None if data.frequencies is None else data.frequencies[is_known]
            found.append(PiecewiseCurve.of(values[is_known], weights, self.pieces, rng))
        curves = tuple(found)

        def transformed(rows: Dataset, cells: Cells) -> Dataset:
            numbers = _forward(curves, cells).numbers
            return rows.with_fields(
                measurements=dict(zip(rows.schema.real_names, numbers, strict=True))
            )

        held_out = None if valid is None else transformed(valid, Cells.of(valid))
        inner = fit_with(self.model, transformed(data, cells), held_out, seed)
        fitted = TransformedDensity(data.schema, inner, curves)
        return with_selection(fitted, chosen) if (chosen := selection_of(inner)) else fitted
