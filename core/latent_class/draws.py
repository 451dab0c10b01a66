"""Draws of a latent-class model's parameters, and undoing label switching among them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samefold.data.cells import NUMBER, Cells, categorical_part
from samefold.data.dataset import Dataset
from samefold.data.distinct import DistinctRows, distinct_rows, one_hot
from samefold.data.schema import Codes, Floats, Ints, Schema
from samefold.distributions.normals import LOG_TWO_PI
from samefold.latent_class.real_columns import RealColumns
from samefold.numerics import dirichlet, log_sum_exp, safe_log

# Rules of thumb: a block of scores takes 8 MiB, and alignment is cut off after this many rounds.
_VALUES_PER_BLOCK = 2**20

_MOST_ROUNDS = 20
# In standard deviations; the usual rule of thumb for a gap that chance does not explain.
_MODE_DISTANCE = 3.0
# Probabilities that differ by less than this differ only by rounding.
_ROUNDING = 1e-12

_NO_NUMBERS: Floats = np.empty((0, 0))


class Point(NamedTuple):
    """One value of the parameters.

    Attributes:
        weights: Shape (k,).
        profiles: Shape (k, all states).
        means: Shape (k, real columns), or empty.
        deviations: The same shape.
    """

    weights: Floats
    profiles: Floats
    means: Floats = _NO_NUMBERS
    deviations: Floats = _NO_NUMBERS


@dataclass(frozen=True, eq=False)
class MixtureDraws:
    """Chains of draws.

    Attributes:
        weights: Class weights, shape (chains, draws, k).
        profiles: P(state | class) with every column's states end to end, shape
            (chains, draws, k, all states). A real column's states are "a number" and its labels.
        stats: The sampler's statistics, each of shape (chains, draws).
        means: Of each real column within each class, shape (chains, draws, k, real columns).
        deviations: The standard deviations, in the same shape.
    """

    weights: Floats
    profiles: Floats
    stats: Mapping[str, np.ndarray]
    means: Floats = field(default_factory=_NO_NUMBERS.copy)
    deviations: Floats = field(default_factory=_NO_NUMBERS.copy)

    def __post_init__(self) -> None:
        for name in ("means", "deviations") if not self.has_real_columns else ():
            object.__setattr__(self, name, np.empty((*self.weights.shape, 0)))

    @classmethod
    def joined(cls, runs: Sequence["MixtureDraws"]) -> "MixtureDraws":
        """Several runs' chains side by side."""
        stats = {name: np.concatenate([run.stats[name] for run in runs]) for name in runs[0].stats}
        arrays = {name: np.concatenate([vars(run)[name] for run in runs]) for name in Point._fields}
        return cls(stats=stats, **arrays)

    @property
    def has_real_columns(self) -> bool:
        """Whether the classes have normals. If not, a real column is modelled by its bins."""
        return bool(self.means.size)

    def mapped(self, change: Callable[[Floats], Floats]) -> dict[str, Any]:
        """The weights, profiles, means and deviations by name, each after the same change."""
        return {name: change(vars(self)[name]) for name in Point._fields}

    def thinned(self, step: int) -> "MixtureDraws":
        """Every `step`-th draw of each chain."""
        stats = {name: values[:, ::step] for name, values in self.stats.items()}
        return MixtureDraws(stats=stats, **self.mapped(lambda values: values[:, ::step]))

    def at(self, chain: int, draw: int) -> Point:
        """One draw."""
        return Point(**self.mapped(lambda values: values[chain, draw]))

    def last(self, chain: int) -> Point:
        """Where a chain ended."""
        return self.at(chain, -1)

    def mean(self) -> Point:
        """The posterior mean, which tells something only once the classes are aligned."""
        return Point(**self.mapped(lambda values: values.mean(axis=(0, 1))))

    def pooled(self) -> Point:
        """Every class of every draw as one mixture, whose weights sum to the number of draws."""
        classes = self.weights.size
        return Point(**self.mapped(lambda values: values.reshape(classes, *values.shape[3:])))

    def parameters(self) -> Floats:
        """Weights, profiles, means and then deviations; shape (chains, draws, parameters)."""
        flat = self.mapped(lambda values: values.reshape(*values.shape[:2], -1))
        return np.concatenate(list(flat.values()), axis=2)

    def tolerances(self) -> Floats:
        """For each of `parameters`, the change that is mere rounding. A number's may be tiny."""
        probabilities = self.weights[0, 0].size + self.profiles[0, 0].size
        return np.repeat([_ROUNDING, 0.0], [probabilities, 2 * self.means[0, 0].size])

    def in_units_of(self, real: RealColumns) -> "MixtureDraws":
        """Draws in standard units, in the columns' own."""
        means = real.centres + real.spreads * self.means
        return replace(self, means=means, deviations=real.spreads * self.deviations)

    def states_of(self, schema: Schema) -> Schema:
        """The part of a table's schema whose states the profiles have."""
        return categorical_part(schema) if self.has_real_columns else schema

    def cells_of(self, data: Dataset) -> Cells:
        """Rows as these draws read them: codes under `states_of` their schema, and numbers."""
        if self.has_real_columns:
            return Cells.of(data)
        return Cells(data.columns, np.empty((0, len(data))))

    def log_prior(self, concentration: float, alpha: float, real: RealColumns) -> Floats:
        """The prior's log density over log-ratios, up to a constant; shape (chains, draws).

        The draws must be in standard units.
        """
        weights, profiles = safe_log(self.weights), safe_log(self.profiles)
        of_tables = concentration * weights.sum(axis=2) + alpha * profiles.sum(axis=(2, 3))
        return of_tables + real.log_prior(self.means, self.deviations).sum(axis=(2, 3))

    def class_scores(
        self, schema: Schema, columns: Codes, numbers: Floats = _NO_NUMBERS
    ) -> Iterator[Floats]:
        """log p(row, class | draw) for blocks of rows, each of shape (rows, k, all draws).

        The arguments are `states_of` a table's schema, and the two parts of `cells_of` its rows.
        """
        k, states = self.profiles.shape[2:]
        log_profiles = safe_log(self.profiles.reshape(-1, k, states).transpose(2, 1, 0))
        log_profiles = log_profiles.reshape(states, -1)
        log_weights = safe_log(self.weights.reshape(-1, k).T)
        means, deviations = (
            values.transpose(3, 2, 0, 1).reshape(-1, log_weights.size)
            for values in (self.means, self.deviations)
        )
        log_peaks, scales = -np.log(deviations) - LOG_TWO_PI / 2, np.sqrt(0.5) / deviations
        step = max(16, _VALUES_PER_BLOCK // max(log_weights.size, states))
        for start in range(0, columns.shape[1], step):
            block = slice(start, start + step)
            scores = one_hot(schema, columns[:, block]) @ log_profiles
            for line, *normals in zip(numbers[:, block], means, scales, log_peaks, strict=True):
                _add_normal_scores(scores, line, *normals)
            scores = scores.reshape(-1, *log_weights.shape)
            yield np.add(scores, log_weights, out=scores)

    def log_likelihood(
        self, schema: Schema, columns: Codes, numbers: Floats = _NO_NUMBERS
    ) -> Floats:
        """log p(row | draw) with the class summed out, shape (chains, draws, rows)."""
        scores = self.class_scores(schema, columns, numbers)
        blocks = [log_sum_exp(block, axis=1) for block in scores]
        return np.concatenate(blocks).T.reshape(*self.weights.shape[:2], -1)


def _add_normal_scores(
    scores: Floats, numbers: Floats, means: Floats, scales: Floats, log_peaks: Floats
) -> None:
    """Add log_peak - (scale * (number - mean))^2 to the rows that have a number."""
    terms = numbers[:, None] - means
    terms *= scales
    np.subtract(log_peaks, np.square(terms, out=terms), out=terms)
    terms[np.isnan(numbers)] = 0
    scores += terms


def distinct_cells(cells: Cells, frequencies: Floats | None = None) -> tuple[DistinctRows, Floats]:
    """The rows that differ in a code or a number, and their numbers."""
    if not len(cells.numbers):
        rows = distinct_rows(cells.codes, frequencies)
        return rows, np.empty((0, len(rows.counts)))
    # Each byte of a number serves as one more code.
    digits = cells.numbers.T.copy().view(np.uint8).T
    _, counts, which = distinct_rows(np.vstack([cells.codes, digits]), frequencies)
    distinct = cells.take(np.unique(which, return_index=True)[1])
    return DistinctRows(distinct.codes, counts, which), distinct.numbers


def profiled_columns(schema: Schema, states: Schema) -> NDArray[np.bool_]:
    """Which columns have a profile to show: all but the real ones that hold only numbers."""
    return (states.cardinalities > 1) | [variable.kind != "real" for variable in schema]


def prior_draws(
    schema: Schema, k: int, concentration: float, alpha: float, draws: int, rng: np.random.Generator
) -> MixtureDraws:
    """One chain of independent draws from the prior of the weights and profiles."""
    weights = dirichlet(np.full((1, draws, k), concentration), np.array([0, k]), rng)
    first = schema.first_state
    return MixtureDraws(
        weights, dirichlet(np.full((1, draws, k, first[-1]), alpha), first, rng), {}
    )


def draw_rows(schema: Schema, point: Point, rows: int, rng: np.random.Generator) -> Codes:
    """Rows from the mixture with these weights and profiles, shape (columns, rows)."""
    return _draw_codes(schema, point, _draw_classes(point, rows, rng), rng)


def draw_cells(schema: Schema, point: Point, rows: int, rng: np.random.Generator) -> Cells:
    """Rows of a table's own schema, with numbers if the point has means."""
    if not point.means.size:
        return Cells(draw_rows(schema, point, rows, rng), np.empty((0, rows)))
    classes = _draw_classes(point, rows, rng)
    codes = _draw_codes(categorical_part(schema), point, classes, rng)
    numbers = rng.normal(point.means[classes].T, point.deviations[classes].T)
    return Cells(codes, np.where(codes[list(schema.real_positions)] == NUMBER, numbers, np.nan))


def _draw_classes(point: Point, rows: int, rng: np.random.Generator) -> Ints:
    return rng.choice(len(point.weights), rows, p=point.weights / point.weights.sum())


def _draw_codes(schema: Schema, point: Point, classes: Ints, rng: np.random.Generator) -> Codes:
    rows = len(classes)
    columns = np.zeros((len(schema), rows), dtype=np.int16)
    for codes, start, size in zip(columns, schema.first_state, schema.cardinalities, strict=False):
        left = rng.random(rows)
        for state in range(start, start + size - 1):
            left -= point.profiles[classes, state]
            codes += left >= 0
    return columns


def aligned(draws: MixtureDraws, reference: MixtureDraws | None = None) -> MixtureDraws:
    """The same draws, with each one's classes matched to a common set of profiles.

    Each draw takes the assignment that brings its weights, profiles and normals closest, in
    Hellinger distance, to the mean of the aligned draws; the two steps alternate until nothing
    moves. Classes are then numbered by falling mean weight, or as in an aligned `reference`.
    """
    classes = _Classes.of(draws)
    if reference is None:
        centre = _Classes(*(values[-1] for values in classes))
    else:
        centre = _Classes(*(values.mean(axis=0) for values in _Classes.of(reference)))
    labels = _assign(classes, centre)
    for _ in range(_MOST_ROUNDS if reference is None else 0):
        matched = np.arange(len(labels))[:, None], labels
        centre = _Classes(*(values[matched].mean(axis=0) for values in classes))
        previous, labels = labels, _assign(classes, centre)
        if (labels == previous).all():
            break
    labels = labels.reshape(draws.weights.shape)
    if reference is None:
        mean_weights = np.take_along_axis(draws.weights, labels, axis=2).mean(axis=(0, 1))
        labels = labels[..., np.argsort(-mean_weights, kind="stable")]
    chain, draw = np.indices(labels.shape[:2])[..., None]
    return replace(draws, **draws.mapped(lambda values: values[chain, draw, labels]))


def chain_modes(draws: MixtureDraws) -> list[list[int]]:
    """Aligned chains grouped by mode.

    Two chains are in different modes if some parameter's means lie more than three of their
    pooled within-chain standard deviations apart.
    """
    parameters = draws.parameters()
    means, variances = parameters.mean(axis=1), parameters.var(axis=1)
    modes: list[list[int]] = []
    for chain in range(len(parameters)):
        for mode in modes:
            spread = np.sqrt((variances[chain] + variances[mode[0]]) / 2)
            allowed = _MODE_DISTANCE * spread + draws.tolerances()
            if (np.abs(means[chain] - means[mode[0]]) <= allowed).all():
                mode.append(chain)
                break
        else:
            modes.append([chain])
    return modes


class _Classes(NamedTuple):
    """Classes as alignment compares and averages them: (all draws, k, ...), or a centre (k, ...).

    Attributes:
        roots: The square roots of each class's weight and profile.
    """

    roots: Floats
    means: Floats
    log_deviations: Floats

    @classmethod
    def of(cls, draws: MixtureDraws) -> "_Classes":
        joined = np.concatenate([draws.weights[..., None], draws.profiles], axis=3)
        parts = np.sqrt(joined, out=joined), draws.means, np.log(draws.deviations)
        return cls(*(part.reshape(draws.weights[..., 0].size, *part.shape[2:]) for part in parts))


def _assign(classes: _Classes, centre: _Classes) -> Ints:
    """For each draw and each of the centre's classes, the draw's class that matches it.

    The affinity of two classes sums the Bhattacharyya coefficients of their columns.
    """
    affinity = centre.roots @ classes.roots.transpose(0, 2, 1)
    for column in range(centre.means.shape[1]):
        ours = np.exp(classes.log_deviations[:, None, :, column])
        theirs = np.exp(centre.log_deviations[:, None, column])
        gaps = classes.means[:, None, :, column] - centre.means[:, None, column]
        both = np.hypot(ours, theirs)
        affinity += np.sqrt(2 * (ours / both) * (theirs / both)) * np.exp(-((gaps / both) ** 2) / 4)
    labels = affinity.argmax(axis=2)
    # Where every class has its own favourite, that is the best assignment already.
    for draw in np.flatnonzero((np.sort(labels, axis=1) != np.arange(labels.shape[1])).any(axis=1)):
        from scipy.optimize import linear_sum_assignment

        labels[draw] = linear_sum_assignment(affinity[draw], maximize=True)[1]
    return labels
