"""Each real column's density under a fit, beside the histogram of the rows that it learned from."""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import islice
from math import prod
from typing import Any

import numpy as np

from samefold.data.cells import NUMBER, Cells, bin_count
from samefold.data.dataset import Dataset
from samefold.data.matching import encode
from samefold.data.rounding import Rounding
from samefold.data.schema import UNOBSERVED, Floats
from samefold.distributions.bridging import BinForecast, WithinBins
from samefold.distributions.densities import DensityDistribution
from samefold.distributions.forecasts import Forecast
from samefold.distributions.tables import as_distribution
from samefold.errors import UnsupportedError
from samefold.experiments.harness.densities import Density
from samefold.experiments.harness.integration import (
    Axis,
    Proposal,
    grid_terms,
    sampled_terms,
    settled_axes,
)
from samefold.experiments.harness.outcome import Marginal
from samefold.native.networks import FittedNetwork
from samefold.protocol import Samples, optional_network

MOST_DRAWN_COLUMNS = 12

# These are rules of thumb, which affect only the picture and the time that it takes.
_FEWEST_BARS, _MOST_BARS, _POINTS = 16, 50, 160
_SHOWN_SPREADS = 6.0
"""Values further than this from the median are left out, lest they squeeze the rest into a bar."""
_DRAWS, _WEIGHTED_BATCHES, _FEWEST_EFFECTIVE_DRAWS = 20_000, 5, 300
_MOST_ENUMERATED = 2**14

Curve = Callable[[Hashable, Floats, Floats], Floats]
"""From a column's name, some points and the edges of its bars to the density at those points."""


def marginals_of(fitted: Any, train: Dataset, density: Density | None) -> tuple[Marginal, ...]:
    """Those of a joint model's first real columns; none if there is no way to find them."""
    ways: list[Callable[[], Curve]]
    if density is None:
        ways = [partial(_queried_bins, fitted, train), partial(_sampled_bins, fitted, train)]
    else:
        ways = [partial(way, density) for way in (_exact, _on_a_grid, _sampled, _weighted)]
    for way in ways:
        try:
            curve = way()
            names = train.schema.real_names[:MOST_DRAWN_COLUMNS]
            return tuple(_marginal(train, name, curve) for name in names)
        except Exception:
            # A picture must not cost a model its row. The report names those that have no curve.
            continue
    return ()


def _marginal(train: Dataset, name: Hashable, curve: Curve) -> Marginal:
    values, position = train.measurements[name], train.schema.position(name)
    edges = _bar_edges(Rounding.of(values, train.counts))
    weights = np.ones(len(train)) if train.frequencies is None else train.frequencies
    bars = _heights(values, weights * (train.columns[position] >= 0), edges)
    heights = curve(name, np.linspace(edges[0], edges[-1], _POINTS), edges)
    return Marginal(position, float(edges[0]), float(edges[-1]), bars.tolist(), heights.tolist())


def _bar_edges(rounding: Rounding) -> Floats:
    """Rice's rule. Each bar spans whole steps of the rounding, or the bars would alternate."""
    values, reach = rounding.values, _SHOWN_SPREADS * rounding.spread
    shown = values[np.abs(values - np.median(values)) <= reach]
    bars = np.clip(2 * rounding.counts.sum() ** (1 / 3), _FEWEST_BARS, _MOST_BARS)
    width = rounding.step * max(1, round(np.ptp(shown) / bars / rounding.step))
    # One empty bar on each side shows the curves' tails.
    count = int((np.ptp(shown) + rounding.step / 2) // width) + 1
    return shown[0] - rounding.step / 2 + width * np.arange(-1, count + 2)


def _heights(values: Floats, weights: Floats, edges: Floats) -> Floats:
    is_number = np.isfinite(values)
    totals = np.histogram(values[is_number], edges, weights=weights[is_number])[0]
    return totals / weights.sum() / np.diff(edges)


def _bridged(shares: Callable[[Hashable], Floats], train: Dataset) -> Curve:
    """The curve of a model of bins, from its probability of each of a column's states."""

    def curve(name: Hashable, points: Floats, edges: Floats) -> Floats:
        of_bins = shares(name)[: bin_count(train.schema[name])]
        by_point = np.tile(of_bins, (len(points) + 1, 1))
        return _mean_heights(BinForecast(by_point, WithinBins.of(train, name)), points)

    return curve


def _mean_heights(forecast: Forecast, points: Floats) -> Floats:
    """The mean density around each point, so that a peak between two points is not lost."""
    step = points[1] - points[0]
    return np.diff(forecast.cdf(np.append(points, points[-1] + step) - step / 2)) / step


def _table_model(fitted: Any, train: Dataset) -> Any:
    """A library's network is asked through our own engine, which knows its limits."""
    network = optional_network(fitted)
    return as_distribution(fitted, train.schema) if network is None else FittedNetwork(network)


def _queried_bins(fitted: Any, train: Dataset) -> Curve:
    model = _table_model(fitted, train)
    if model.sums_by_enumeration and prod(train.schema.cardinalities.tolist()) > _MOST_ENUMERATED:
        raise UnsupportedError("There are too many possible rows.")
    return _bridged(lambda name: model.query([name]).to_numpy(), train)


def _sampled_bins(fitted: Any, train: Dataset) -> Curve:
    rows, schema = encode(_table_model(fitted, train).sample(_DRAWS), train.schema), train.schema

    def shares(name: Hashable) -> Floats:
        codes = rows.columns[schema.position(name)]
        return np.bincount(codes, minlength=len(schema[name].states)) / _DRAWS

    return _bridged(shares, train)


def _exact(density: Density) -> Curve:
    fitted, schema = density.fitted, density.train.schema
    if not isinstance(fitted, DensityDistribution):
        raise UnsupportedError("It cannot sum columns out.")

    def curve(name: Hashable, points: Floats, edges: Floats) -> Floats:
        blank = Cells.of(Dataset(schema, np.full((len(schema), len(points) + 1), UNOBSERVED)))
        cells = blank.with_code(schema.position(name), NUMBER)
        forecast = fitted._forecast(cells, schema.position(name))
        return np.exp(fitted._log_density(cells.take(np.arange(1)))) * _mean_heights(
            forecast, points
        )

    return curve


def _on_a_grid(density: Density) -> Curve:
    if (settled := settled_axes(density, density.counted)) is None:
        raise UnsupportedError("No grid integrates it.")

    def curve(name: Hashable, points: Floats, edges: Floats) -> Floats:
        nodes, which = np.unique(
            points.round() if name in density.counted else points, return_inverse=True
        )
        terms = grid_terms(density, settled[0] | {name: Axis(nodes, np.ones(len(nodes)))})
        if terms is None:
            raise UnsupportedError("The grid is too large.")
        # NaN, which is a label, sorts after every node.
        places = np.searchsorted(nodes, terms.rows.measurements[name])
        return np.bincount(places, np.exp(terms.log_terms))[which].astype(np.float64)

    return curve


def _sampled(density: Density) -> Curve:
    if not isinstance(density.fitted, Samples):
        raise UnsupportedError("It has no `sample`.")
    drawn: Any = density.fitted.sample(_DRAWS, seed=0)
    return _histogram([encode(drawn, density.train.schema)], np.ones(_DRAWS))


def _weighted(density: Density) -> Curve:
    batches = sampled_terms(density, Proposal.of_numbers(density), density.counted)
    terms = list(islice(batches, _WEIGHTED_BATCHES))
    log_weights = np.concatenate([batch.log_terms for batch in terms])
    with np.errstate(invalid="ignore"):
        weights = np.exp(log_weights - log_weights.max())
    if not weights.sum() ** 2 / (weights @ weights) >= _FEWEST_EFFECTIVE_DRAWS:
        raise UnsupportedError("Too few draws carry the weight.")
    return _histogram([batch.rows for batch in terms], weights)


def _histogram(parts: list[Dataset], weights: Floats) -> Curve:
    """The line through the bars of weighted draws."""

    def curve(name: Hashable, points: Floats, edges: Floats) -> Floats:
        values = np.concatenate([part.measurements[name] for part in parts])
        return np.interp(points, (edges[1:] + edges[:-1]) / 2, _heights(values, weights, edges))

    return curve
