"""Rows with weights, whose weighted sum of a model's probabilities is its total mass.

Few real columns get a grid. Anything else gets importance sampling from native models of the
training rows. The mass check adds the terms up, and the report's curves make histograms of them.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from math import log, prod
from typing import Any, NamedTuple

import numpy as np

from samefold import native
from samefold.data.cells import Cells, bin_count
from samefold.data.dataset import Dataset
from samefold.data.matching import encode
from samefold.data.rounding import Rounding
from samefold.data.schema import Floats
from samefold.data.sequences import Sequences
from samefold.distributions.bridging import Bridged
from samefold.errors import UnsupportedError
from samefold.experiments.harness.densities import Density, spaced, with_numbers
from samefold.experiments.harness.folding import Rows
from samefold.numerics import log_sum_exp

# These are rules of thumb, which no recorded measurement tuned. Larger sizes integrate more
# surely, and make the first fold slower.
_MOST_GRID_COLUMNS, _MOST_NODES = 2, 2**19
_CELLS_PER_AXIS = 42, 84, 168, 336, 1344
_REACH = 1e4
"""In spreads. It leaves out 0.01% of a Cauchy distribution."""
_SETTLED_NATS = 0.005
_NEAR_NATS, _MOST_FAR_ROWS, _SNAPPED_ROWS = 1.0, 0.05, 500
"""A grid is too coarse if over this share of the rows score that much above their nearest node."""
_ROWS_PER_BATCH, _MOST_BATCHES, _MOST_SAMPLED_CELLS = 4000, 10, 2**23
_PROPOSAL_ROWS, _ROWS_PER_TREE, _MOST_TREES = 20_000, 300, 32
_MOST_NORMALS, _PROPOSAL_STEPS = 6, 10


class Terms(NamedTuple):
    """Rows, and the log of each one's term in a sum."""

    rows: Dataset
    log_terms: Floats

    @property
    def log_total(self) -> float:
        """The log of the sum."""
        with np.errstate(invalid="ignore"):
            return float(log_sum_exp(self.log_terms, axis=0))


class Axis(NamedTuple):
    """One column's nodes in increasing order, and the width that each stands for."""

    nodes: Floats
    widths: Floats

    @classmethod
    def of(cls, rounding: Rounding, cells: int, *, is_counted: bool) -> "Axis":
        """Two Gauss-Legendre nodes in each of about this many cells.

        A third of the cuts are quantiles, and a third are even over the data's range. The others
        are at m + s sinh(u) for evenly spaced u, which follows the tails. A density often jumps at
        0, so that is a cut too.
        """
        values, spread, shares = rounding.values, rounding.spread, np.linspace(0, 1, cells // 3)
        reach = np.arcsinh(max(_REACH, 10 * float(np.ptp(values)) / spread))
        tails = np.median(values) + spread * np.sinh(np.linspace(-reach, reach, len(shares)))
        even = values[0] + np.ptp(values) * shares[1:-1]
        cuts = np.unique(np.concatenate([np.quantile(values, shares), even, tails, [0.0]]))
        middles, widths = (cuts[1:] + cuts[:-1]) / 2, np.diff(cuts)
        nodes = (middles[:, None] + widths[:, None] * np.array([-1, 1]) / np.sqrt(12)).ravel()
        if not is_counted:
            return cls(nodes, widths.repeat(2) / 2)
        # With its neighbours as nodes, a value that the model favours counts exactly once.
        seen = values[np.argsort(-rounding.counts, kind="stable")[: 8 * cells]]
        nodes = np.unique(np.concatenate([nodes.round(), seen - 1, seen, seen + 1, [-1, 0]]))
        return cls(nodes, np.gradient(nodes))

    def nearest(self, values: Floats) -> Floats:
        """The node nearest to each value. NaN stays."""
        places = np.searchsorted((self.nodes[1:] + self.nodes[:-1]) / 2, values)
        return np.where(np.isnan(values), np.nan, self.nodes[places])


def settled_axes(
    density: Density, counted: Collection[Hashable]
) -> tuple[dict[Hashable, Axis], Terms] | None:
    """The first grid that agrees with the one before it, and its terms; None if none does."""
    has_peaks = density.is_averaged or any(map(len, density.atoms.values()))
    if has_peaks or len(density.names) > _MOST_GRID_COLUMNS:
        return None
    previous = np.nan
    for cells in _CELLS_PER_AXIS:
        axes = {
            name: Axis.of(rounding, cells, is_counted=name in counted)
            for name, rounding in density.roundings.items()
        }
        if (terms := grid_terms(density, axes)) is None:
            return None
        if abs(terms.log_total - previous) < _SETTLED_NATS and _is_resolved(density, axes):
            return axes, terms
        previous = terms.log_total
    return None


def grid_terms(density: Density, axes: dict[Hashable, Axis]) -> Terms | None:
    """The terms at every joint node, state and label; None if there are too many."""
    schema, sizes = density.train.schema, []
    for variable in schema:
        axis = axes.get(variable.name)
        sizes.append(len(variable.states) + (len(axis.nodes) - bin_count(variable) if axis else 0))
    if prod(sizes) > _MOST_NODES or prod(sizes) * len(sizes) > _MOST_SAMPLED_CELLS:
        return None
    places: np.ndarray = np.empty((len(sizes), prod(sizes)), np.int64)
    rest = np.arange(prod(sizes))
    for position, size in enumerate(sizes):
        rest, places[position] = np.divmod(rest, size)
    numbers, log_widths = {}, np.zeros(places.shape[1])
    for name, (nodes, widths) in axes.items():
        # The places after a column's nodes are its labels.
        place, variable = places[schema.position(name)], schema[name]
        numbers[name] = np.append(nodes, np.nan).take(place, mode="clip")
        log_widths += np.append(np.log(widths), 0).take(place, mode="clip")
        place[:] = np.maximum(place - len(nodes) + bin_count(variable), 0)
    rows = with_numbers(Dataset(schema, places), numbers)
    return Terms(rows, density.at_points(rows) + log_widths)


def _is_resolved(density: Density, axes: dict[Hashable, Axis]) -> bool:
    """Two grids agree as well if both miss a narrow peak, but the rows on that peak show it."""
    rows = density.train.take(spaced(len(density.train), _SNAPPED_ROWS))
    nearest = {name: axis.nearest(rows.measurements[name]) for name, axis in axes.items()}
    is_far = density.at_points(rows) > density.at_points(with_numbers(rows, nearest)) + _NEAR_NATS
    return bool(is_far.mean() <= _MOST_FAR_ROWS)


class Proposal:
    """An equal mixture of native models of the training rows, for importance sampling.

    Rich models find where the mass is, and plain ones keep the importance weights bounded.
    """

    def __init__(self, train: Rows, members: Sequence[Any]) -> None:
        self._train, self._members = train, members

    @classmethod
    def of_states(cls, train: Rows) -> "Proposal":
        """Trees over a table's states and bins, or Markov chains over sequences."""
        train = train.take(spaced(len(train), _PROPOSAL_ROWS))
        learners: list[Any] = [native.MarkovChain(order=n, alpha=0.5 / 10**n) for n in range(3)]
        if isinstance(train, Dataset):
            trees = min(_MOST_TREES, len(train) // _ROWS_PER_TREE + 1)
            sizes = trees, trees // 4 + 1
            mixtures = [native.TreeMixture(k=k, stop_after=_PROPOSAL_STEPS) for k in sizes]
            learners = [native.Independent(), native.ChowLiu(), *mixtures]
        return cls(train, _fits(learners, train))

    @classmethod
    def of_numbers(cls, density: Density) -> "Proposal":
        """Those trees, and Gaussian mixtures, which suit correlated columns where bins do not.

        Each number is first moved to a random point of its cell, so that all are densities over
        the real line, even for whole numbers.
        """
        train = density.train.take(spaced(len(density.train), _PROPOSAL_ROWS))
        rng, numbers = np.random.default_rng(0), {}
        for name, rounding in density.roundings.items():
            offsets = rng.uniform(-0.5, 0.5, len(train))
            numbers[name] = train.measurements[name] + offsets * rounding.step
        train = with_numbers(train, numbers)
        members: list[Any] = [Bridged.of(tree, train) for tree in cls.of_states(train)._members]
        most = min(_MOST_NORMALS, len(train) // (10 * len(numbers)) + 1)
        normals = [native.GaussianMixture(k=k, stop_after=_PROPOSAL_STEPS) for k in {1, most}]
        scale = _LogLikeScale(train)
        members += _fits(normals, train)
        members += [_Rescaled(fit, scale) for fit in _fits(normals, scale.forward(train))]
        return cls(train, members)

    def log_prob(self, rows: Rows) -> Floats:
        """The log-probability, or log density, of each row."""
        by_member = np.array([member.log_prob(rows) for member in self._members])
        return log_sum_exp(by_member, axis=0) - log(len(self._members))

    def batches(self) -> Iterator[Any]:
        """Independent rows, in as many batches as the budget allows."""
        cells = self._train.codes_per_row
        size = int(min(_ROWS_PER_BATCH, max(100, _MOST_SAMPLED_CELLS / 4 / cells)))
        for seed in range(min(_MOST_BATCHES, max(1, int(_MOST_SAMPLED_CELLS / (size * cells))))):
            rng = np.random.default_rng(seed)
            sizes = rng.multinomial(size, np.full(len(self._members), 1 / len(self._members)))
            yield self._drawn(sizes.tolist(), rng)

    def _drawn(self, sizes: list[int], rng: np.random.Generator) -> Rows:
        """This many rows from each member."""
        schema, shares = self._train.schema, zip(self._members, sizes, strict=True)
        if isinstance(self._members[0], Bridged):
            parts = [member._sample(size, rng) for member, size in shares]
            return Cells.joined(parts).to_dataset(schema)
        parts = [member.sample(size, seed=int(rng.integers(2**31))) for member, size in shares]
        if isinstance(self._train, Sequences):
            return Sequences.concat(parts)
        return Dataset(schema, np.hstack([encode(part, schema).columns for part in parts]))


def sampled_terms(
    density: Density, proposal: Proposal, counted: Collection[Hashable]
) -> Iterator[Terms]:
    """Batches of draws with their log importance weights, whose mean is the total mass.

    The integral of p(the nearest whole number) is the sum of p over whole numbers.
    """
    for drawn in proposal.batches():
        rows = with_numbers(drawn, {name: drawn.measurements[name].round() for name in counted})
        yield Terms(rows, density.at_points(rows) - proposal.log_prob(drawn))


def _fits(learners: Sequence[Any], train: Rows) -> list[Any]:
    fits = []
    for learner in learners:
        with suppress(UnsupportedError):
            fits.append(learner.fit(train))
    return fits


class _LogLikeScale:
    """z = asinh((x - centre) / width) for each real column.

    That is nearly the logarithm of a positive column, and draws in both tails of any other. Unlike
    the logarithm it reaches every number.
    """

    def __init__(self, train: Dataset) -> None:
        self._maps: dict[Hashable, tuple[float, float]] = {}
        for name in train.schema.real_names:
            rounding = Rounding.of(train.measurements[name])
            least, median = rounding.values[0], float(np.median(rounding.values))
            self._maps[name] = (0.0, least / 4) if least > 0 else (median, rounding.spread)

    def forward(self, rows: Dataset) -> Dataset:
        numbers = {
            name: np.arcsinh((rows.measurements[name] - centre) / width)
            for name, (centre, width) in self._maps.items()
        }
        return with_numbers(rows, numbers)

    def inverse(self, rows: Dataset) -> Dataset:
        numbers = {
            name: centre + width * np.sinh(rows.measurements[name])
            for name, (centre, width) in self._maps.items()
        }
        return with_numbers(rows, numbers)

    def log_jacobian(self, rows: Dataset) -> Floats:
        """log dz/dx, summed over each row's numbers."""
        slopes = [1 / np.hypot(rows.measurements[n] - c, w) for n, (c, w) in self._maps.items()]
        return np.nansum(np.log(slopes), axis=0)


class _Rescaled(NamedTuple):
    """A density that was fitted on another scale, in the columns' own units."""

    fitted: Any
    scale: _LogLikeScale

    def log_prob(self, rows: Dataset) -> Floats:
        return self.fitted.log_prob(self.scale.forward(rows)) + self.scale.log_jacobian(rows)

    def _sample(self, n: int, rng: np.random.Generator) -> Cells:
        rows = self.fitted._sample(n, rng).to_dataset(self.fitted.schema)
        return Cells.of(self.scale.inverse(rows))
