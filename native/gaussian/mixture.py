"""Gaussian mixtures by EM: the learner, its family of components, and its fast scorer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import log
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from samefold.data.cells import categorical_part
from samefold.data.dataset import Dataset
from samefold.data.schema import Floats, Schema
from samefold.distributions.gaussian_mixture import FittedGaussianMixture
from samefold.distributions.normals import Normals
from samefold.errors import require_cells
from samefold.models.strategies import LadderSearch, Strategy
from samefold.native.base import tiny_table
from samefold.native.gaussian import blanks, kernels
from samefold.native.gaussian.cholesky import normals_above
from samefold.native.gaussian.rows import MixedRows, few_values
from samefold.native.mixtures.base import EmMixture, Rows
from samefold.native.mixtures.classes import Classes
from samefold.native.mixtures.steps import Mixture, column_sums, e_step
from samefold.settings import Alpha, Covariance, Grid, NonNegativeFloat

# These are rules of thumb, not tuned by any recorded measurement.

_SHRINKAGES = Grid(0.0, 1.0, 4.0, 16.0, 64.0, 256.0)
"""The values of `shrinkage` that a search may try."""

_ROWS_PER_COEFFICIENT = 2
"""A component needs this many rows for each coefficient of its last column's regression on the
others. With fewer, maximum likelihood would shrink it around them."""

_LEAST_SHARE_OF_DEVIATION = 1e-6
"""No direction of a component is narrower than this share of its columns' deviations, which keeps
its covariance within what a float can invert."""

_SEEDING_ROWS, _SEED_CANDIDATES, _K_MEANS_STEPS = 2000, 4, 3
"""The work of a start. More finds tighter clusters, but makes the starts more alike."""

_TRIAL_TOLERANCE, _TRIAL_STARTS = 1e-3, 3
"""The `tol` and `restarts` of the fits that only compare settings. With one start, a poor optimum
often makes the right `k` lose to a larger one."""

_NATS_PER_LOG_K = 8.0
"""A spare component costs almost nothing, so by noise alone it would often be chosen. This asks
about 2 nats of a fourth component, and 5.5 of any doubling."""

_SAMPLED_ROWS, _SAMPLED_PER_COEFFICIENT, _STARTS_ON_A_SAMPLE = 4000, 10, 12
"""How a large table's start is found. A larger sample shows rarer components, and takes longer."""


class Gaussians(NamedTuple):
    """The components: normals, their covariances, and P(state | component) of shape (states, k)."""

    normals: Normals
    covariances: Floats
    profiles: Floats


@dataclass(frozen=True, kw_only=True)
class GaussianMixture(EmMixture[FittedGaussianMixture, Gaussians]):
    """A mixture of k normals over the real columns, with categorical columns independent in each.

    `fit` runs EM and returns a `FittedGaussianMixture`. Blank numbers are summed out. With `k`
    given, the fit is of maximum likelihood within two guards: no deviation falls below half the
    step in which its column was recorded, and a component with under twice as many rows as columns
    borrows the covariance that the components share.

    Args:
        k: Number of components; none chooses it on validation rows.
        restarts: Number of random starts, of which the best is kept; none takes up to 64, and
            on a large table tries 12 on a sample.
        max_iter: Most EM steps; none allows enough to converge.
        tol: EM stops when it expects to gain under this many nats per row; 0 takes `max_iter`
            steps without acceleration.
        stop_after: Stop early on purpose, after this many steps without acceleration.
        reseed: Whether a component that becomes empty takes over half of the largest.
        covariance: full, diagonal, or tied for one that all components share. None is full, unless
            `k` is chosen: then this is too.
        shrinkage: Pseudo-rows that pull each covariance toward the shared one. None is 0, unless
            `k` is chosen: then this is too.
        start: k_means, or seeds to group the rows around random ones that lie apart. That is
            quicker, and makes the starts differ more. None takes each for about half of the starts.
        alpha: Pseudo-count per table cell of a categorical column; 0 gives maximum likelihood.

    Example:
        >>> import samefold as sf
        >>> import numpy as np
        >>> import pandas as pd
        >>> centres = np.repeat([[0, 0], [8, 0], [0, 8]], [300, 200, 100], axis=0)
        >>> frame = pd.DataFrame(np.random.default_rng(0).normal(centres), columns=["x", "y"])
        >>> fitted = sf.native.GaussianMixture().fit(frame)
        >>> fitted.weights.round(2).tolist()
        [0.5, 0.33, 0.17]

    References:
        Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM
        algorithm.
    """

    fits_unobserved_cells: ClassVar[bool] = True
    takes_real_columns: ClassVar[bool] = True
    default_tol: ClassVar[float] = 1e-6
    step_budget: ClassVar[int] = 1024
    k_ladder: ClassVar[tuple[int, ...]] = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 48, 64)

    covariance: Covariance | None = None
    shrinkage: NonNegativeFloat | None = None
    start: Literal["k_means", "seeds"] | None = None
    alpha: Alpha = 1.0

    def prepare(self, schema: Schema) -> None:
        """Load the kernels by fitting and scoring a tiny table."""
        # Wide tables have a kernel of their own.
        tiny = tiny_table(real=min(len(schema.real_names), 16))
        fitted = GaussianMixture(k=2, restarts=1, stop_after=1).fit(tiny)
        if any(schema[name].missing_code >= 0 for name in schema.real_names):
            fitted.log_evidence(tiny.select(tiny.schema.real_names[:1]))

    def _proposals(self, data: Dataset) -> Strategy:
        start: dict[str, Any] = {"k": 1}
        ladders = [("k", self._k_ladder(data))]
        if self.shrinkage is None:
            start["shrinkage"] = 1.0
            ladders.append(("shrinkage", _SHRINKAGES))
        if self.covariance is None:
            start["covariance"] = "full"
            ladders.append(("covariance", Grid("diagonal", "full", "tied")))
        return LadderSearch(start, (*ladders, ladders[0]), patience=3)

    def _trial_model(self) -> "GaussianMixture":
        tol = _TRIAL_TOLERANCE if self.tol is None else self.tol
        return replace(self, restarts=self.restarts or _TRIAL_STARTS, tol=tol)

    def _handicap(self, settings: Mapping[str, Any]) -> float:
        return _NATS_PER_LOG_K * log(settings["k"])

    def _stopping(self, data: Dataset, fits: Sequence[Any]) -> dict[str, Any]:
        return {}

    def _pack(self, data: Dataset, valid: Dataset | None) -> Rows:
        """EM never stops on validation rows, since `shrinkage` does that job."""
        return Rows(data, MixedRows.of(data), None)

    def _cells(self, schema: Schema) -> int:
        return int(categorical_part(schema).first_state[-1]) + len(schema.real_names)

    def _step_work(self, rows: Rows, k: int) -> float:
        columns, partial = rows.train.partial.shape
        per_row = 30 + 2 * rows.train.width + columns**2 / 8 * (self.covariance != "diagonal")
        return float(3e5 + k * (len(rows.train.counts) * per_row + partial * (100 + columns**2)))

    def _family(self, rows: Rows) -> "GaussianFamily":
        return GaussianFamily(
            rows.train, self.covariance or "full", self.shrinkage or 0, self.alpha
        )

    def _random_start(self, rows: Rows, k: int, rng: np.random.Generator) -> Floats:
        """Clusters of the numbers or, as often as columns are categorical, random classes."""
        train, categorical = rows.train, categorical_part(rows.data.schema)
        in_classes = len(categorical) - len(train.numbers)
        if train.classes is not None and rng.random() * len(categorical) < in_classes:
            return Classes(categorical, train.classes, 1.0).random_soft_counts(k, rng)
        soft_counts = np.zeros((len(train.counts), k))
        start = self.start or ("k_means" if self.restarts == 1 or rng.random() < 0.5 else "seeds")
        clusters = _clusters(train, k, rng, is_refined=start == "k_means")
        soft_counts[np.arange(len(clusters)), clusters] = train.counts
        return soft_counts

    def _fit_packed(self, rows: Rows, seed: int) -> FittedGaussianMixture:
        if self.k and self.covariance != "diagonal":
            remedy = 'Lower `k`, or use covariance="diagonal".'
            require_cells(self.k * len(rows.train.numbers) ** 2, remedy)
        size = _SAMPLED_ROWS + _SAMPLED_PER_COEFFICIENT * (self.k or 1) * len(rows.train.numbers)
        if self.k == 1 or self.restarts or not self._seeks_optimum(rows) or rows.size < 2 * size:
            return super()._fit_packed(rows, seed)
        # Many starts on a sample find a better optimum than the few that all the rows can afford.
        sample = replace(rows, train=rows.train.thinned(size, np.random.default_rng(seed)))
        scout = replace(self, restarts=_STARTS_ON_A_SAMPLE, tol=_TRIAL_TOLERANCE, max_iter=None)
        found = scout._fit_packed(sample, seed)
        components = Gaussians(found._normals, found.covariances, found.probabilities.T)
        scores = self._family(rows).scores(components, rows.train)
        return self._best_run(rows, [e_step(scores, found.weights, rows.train.counts).soft_counts])

    def _best_run(self, rows: Rows, starts: Iterable[Floats]) -> FittedGaussianMixture:
        fitted = super()._best_run(rows, starts)
        # Only a fit that is held up by its floors can have a column with no spread.
        if fitted.covariance == "diagonal":
            is_floored = bool((fitted.covariances <= rows.train.floors**2).any())
        else:
            units = 2 * _units(fitted.covariances, rows.train.floors)
            is_floored = normals_above(fitted.means, fitted.covariances, units) is None
        doubts = rows.train.warnings if is_floored else ()
        return replace(fitted, warnings=(*fitted.warnings, *doubts, *few_values(fitted.schema)))

    def _distribution(self, schema: Schema, mixture: Mixture[Gaussians]) -> FittedGaussianMixture:
        """The heaviest component comes first."""
        order = np.argsort(-mixture.weights, kind="stable")
        normals, covariances, profiles = mixture.components
        return NativeGaussianMixture(
            schema,
            mixture.weights[order],
            normals.means[order],
            covariances[order],
            profiles.T[order],
            self.covariance or "full",
        )


class NativeGaussianMixture(FittedGaussianMixture, stored_as="gaussian_mixture"):
    """A Gaussian mixture that scores complete rows on the kernels."""

    def _normal_scores(self, numbers: Floats) -> Floats:
        return _scores(self._normals, numbers, np.flatnonzero(np.isnan(numbers).any(axis=0)))


def _scores(normals: Normals, numbers: Floats, partial: np.ndarray) -> Floats:
    """log p(known numbers | component), given the positions of the rows that lack some."""
    if not len(numbers):
        return np.zeros((numbers.shape[1], len(normals.means)))
    scores = kernels.log_densities(normals, numbers)
    if len(partial) and not normals.is_diagonal:
        scores[partial] = blanks.log_densities(normals, numbers[:, partial])
    return scores


class GaussianFamily:
    """The family of Gaussian components, bound to the training rows and to one run of EM.

    Unknown numbers are expected under the normals of the step before, which it therefore keeps.
    """

    def __init__(
        self, rows: MixedRows, covariance: Covariance, shrinkage: float, alpha: float
    ) -> None:
        self._rows, self._covariance, self._shrinkage = rows, covariance, shrinkage
        categorical = categorical_part(rows.schema)
        self._classes = rows.classes and Classes(categorical, rows.classes, alpha)
        self._partial = np.arange(rows.complete.shape[1], len(rows.counts))
        self._size = float(rows.counts.sum())
        self._latest: Normals | None = None

    def maximise(self, soft_counts: Floats) -> Gaussians:
        sizes = np.maximum(column_sums(soft_counts), 1e-300)
        if self._covariance == "diagonal":
            means, covariances = self._diagonal(soft_counts, sizes)
            self._latest = Normals.of(means, covariances)
        else:
            self._latest, covariances = _floored(*self._full(soft_counts, sizes), self._rows.floors)
        if self._classes is None:
            profiles: Floats = np.ones((len(self._rows.schema), len(sizes)))
        else:
            profiles = self._classes.maximise(soft_counts)
        return Gaussians(self._latest, covariances, profiles)

    def scores(self, parameters: Gaussians, rows: MixedRows) -> Floats:
        scores = _scores(parameters.normals, rows.numbers, self._partial)
        if self._classes is not None and rows.classes is not None:
            scores += self._classes.scores(parameters.profiles, rows.classes)
        return scores

    def log_prior(self, parameters: Gaussians, scores: Floats) -> float:
        return self._classes.log_prior(parameters.profiles, scores) if self._classes else 0.0

    def _diagonal(self, soft_counts: Floats, sizes: Floats) -> tuple[Floats, Floats]:
        """Each column's mean and variance come from the rows that have it."""
        rows, (overall, spreads) = self._rows, self._rows.margins
        unknown = soft_counts[rows.complete.shape[1] :].T @ np.isnan(rows.partial.T)
        known = np.maximum(sizes[:, None] - unknown, 1e-9)

        # The second pass is centred on the means of the first, so that no digits cancel.
        means = overall[None].repeat(len(sizes), axis=0)
        for _ in range(2):
            sums, squares = kernels.power_sums(rows.numbers, soft_counts, means)
            means += sums / known
            scatters = squares - sums**2 / known
            if (scatters > 1e-4 * squares).all():
                break
        pooled = (scatters.sum(axis=0) + 1e-9 * spreads) / (known.sum(axis=0) + 1e-9)
        borrowed = self._borrowed_rows(known, coefficients=2)
        variances = (scatters + borrowed * pooled) / (known + borrowed)
        return means, np.maximum(variances, rows.floors**2)

    def _full(self, soft_counts: Floats, sizes: Floats) -> tuple[Floats, Floats]:
        means, scatters = self._means_and_scatters(soft_counts, sizes)
        columns, pooled = means.shape[1], scatters.sum(axis=0) / self._size
        # The shared covariance in turn borrows from its own diagonal.
        if borrowed := self._borrowed_rows(self._size, columns + 1):
            share = borrowed / (self._size + borrowed)
            pooled = (1 - share) * pooled + share * np.diag(pooled.diagonal())
        if self._covariance == "tied":
            return means, pooled[None].repeat(len(sizes), axis=0)
        sizes = sizes[:, None, None]
        borrowed = self._borrowed_rows(sizes, columns + 1)
        return means, (scatters + borrowed * pooled) / (sizes + borrowed)

    def _borrowed_rows(self, sizes: Any, coefficients: int) -> Any:
        return np.maximum(self._shrinkage, _ROWS_PER_COEFFICIENT * coefficients - sizes)

    def _means_and_scatters(self, soft_counts: Floats, sizes: Floats) -> tuple[Floats, Floats]:
        """Each component's mean, and the expected sum of (x - mean)(x - mean)' over its rows."""
        rows, complete = self._rows, self._rows.complete.shape[1]
        # The sums are taken around the latest means, which are close, so that few digits cancel.
        if (latest := self._latest) is None:
            means, variances = self._diagonal(soft_counts, sizes)
            latest = Normals.of(means, variances)
            latest = replace(
                latest, whiteners=latest.whiteners[:, :, None] * np.eye(len(rows.numbers))
            )
        sums, scatters = kernels.moments(rows.complete, soft_counts[:complete], latest.means, sizes)
        if len(self._partial):
            of_partial = blanks.expected_sums(latest, rows.partial, soft_counts[complete:])
            sums, scatters = sums + of_partial[0], scatters + of_partial[1]
        shifts = sums / sizes[:, None]
        return latest.means + shifts, scatters - sums[:, :, None] * shifts[:, None, :]


def _floored(means: Floats, covariances: Floats, floors: Floats) -> tuple[Normals, Floats]:
    """The likeliest normals and covariances with no eigenvalue under 1, in units of the floors."""
    units = _units(covariances, floors)
    if (normals := normals_above(means, covariances, units)) is not None:
        return normals, covariances
    outer = units[:, :, None] * units[:, None, :]
    values, vectors = np.linalg.eigh(covariances / outer)
    covariances = covariances + (vectors * np.maximum(1 - values, 0)[:, None]) @ vectors.mT * outer
    normals = normals_above(means, covariances, units / 2)
    assert normals is not None
    return normals, covariances


def _units(covariances: Floats, floors: Floats) -> Floats:
    """The least deviation of each component in each column, shape (k, d)."""
    deviations = np.sqrt(np.abs(covariances.diagonal(axis1=1, axis2=2)))
    return np.maximum(floors, _LEAST_SHARE_OF_DEVIATION * deviations)


def _clusters(rows: MixedRows, k: int, rng: np.random.Generator, *, is_refined: bool) -> np.ndarray:
    """Each row's nearest of k centres, in standard deviations.

    They are rows of a sample, spread by k-means++ (Arthur and Vassilvitskii, 2007). If
    `is_refined`, each is the best of a few, and they then take some steps of k-means.
    """
    if not len(rows.numbers):
        return rng.integers(k, size=len(rows.counts))
    means, variances = rows.margins
    sample, counts = rows.numbers, rows.counts
    if len(counts) > _SEEDING_ROWS:
        sample = sample[:, rng.choice(len(counts), _SEEDING_ROWS, p=counts / counts.sum())]
        counts = np.ones(_SEEDING_ROWS)
    sample = np.ascontiguousarray(np.where(np.isnan(sample), means[:, None], sample))

    def around(centres: Floats) -> Normals:
        return Normals.of(centres, np.tile(variances, (len(centres), 1)))

    def distances(centres: Floats) -> Floats:
        normals = around(centres)
        return np.maximum(normals.log_peaks - kernels.log_densities(normals, sample), 1e-300)

    centres, nearest = np.empty((k, len(means))), np.full(len(counts), 1e300)
    for index in range(k):
        chances = counts * (nearest / nearest.max())
        size = _SEED_CANDIDATES if index and is_refined else 1
        candidates = sample.T[rng.choice(len(counts), size, p=chances / chances.sum())]
        closer = np.minimum(distances(candidates), nearest[:, None])
        best = (counts[:, None] * closer).sum(axis=0).argmin()
        centres[index], nearest = candidates[best], closer[:, best]
    for _ in range(_K_MEANS_STEPS * is_refined):
        members = np.eye(k)[distances(centres).argmin(axis=1)] * counts[:, None]
        sizes = np.maximum(members.sum(axis=0), 1e-300)
        centres += kernels.power_sums(sample, members, centres)[0] / sizes[:, None]
    clusters: np.ndarray = kernels.log_densities(around(centres), rows.numbers).argmax(axis=1)
    return clusters
