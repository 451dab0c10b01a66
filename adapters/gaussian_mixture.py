"""What the libraries' Gaussian mixtures share: settings, starts, and the guard against collapse."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from threadpoolctl import threadpool_limits

from samefold.adapters.base import LibraryLearner
from samefold.adapters.real_columns import (
    Units,
    independence_remarks,
    independent_scores,
    independent_tables,
    least_deviations,
    numbers_of,
)
from samefold.data.cells import Cells
from samefold.data.dataset import Data, Dataset, as_dataset
from samefold.data.schema import Floats, Ints
from samefold.distributions.gaussian_mixture import FittedGaussianMixture
from samefold.errors import InputError, UnsupportedError
from samefold.models.selection import Selector
from samefold.models.strategies import LadderSearch, Strategy
from samefold.protocol import ran_out_warning
from samefold.settings import Alpha, Components, Covariance, Grid, MaxIter, PositiveInt, Tolerance

# These are rules of thumb, not tuned by any recorded measurement.
_DEFAULT_RESTARTS, _DEFAULT_MAX_ITER, _DEFAULT_TOL = 5, 3000, 1e-6
_TRIAL_RESTARTS, _TRIAL_TOL = 1, 1e-3
"""A trial only has to rank its settings."""
_K_LADDER = (1, 2, 3, 4, 6, 8, 16, 32)
_FEWEST_THREADED_CELLS = 2**16
"""On a smaller table, a library's threads mostly wait for each other."""

_WIDENED = (
    "Without a regulariser a component collapsed from every start, so each variance was widened "
    "by the square of half its column's rounding."
)


class Parameters(NamedTuple):
    """k normals over d columns.

    Attributes:
        weights: Shape (k,).
        means: Shape (k, d).
        covariances: Shape (k, d, d), also where they are tied; or variances, shape (k, d).
    """

    weights: Floats
    means: Floats
    covariances: Floats

    @classmethod
    def of(
        cls, rows: Floats, responsibilities: Floats, covariance: Covariance, ridge: float = 0.0
    ) -> "Parameters":
        """Those that some responsibilities imply. A library takes its start only in this form."""
        totals = responsibilities.sum(axis=0)
        weights, means = totals / totals.sum(), responsibilities.T @ rows / totals[:, None]
        covariances = np.array(
            [
                (rows - mean).T * shares @ (rows - mean)
                for mean, shares in zip(means, (responsibilities / totals).T, strict=True)
            ]
        )
        covariances += ridge * np.eye(rows.shape[1])
        if covariance == "tied":
            covariances[:] = np.tensordot(weights, covariances, 1)
        is_diagonal = covariance == "diagonal"
        return cls(
            weights, means, np.einsum("kii->ki", covariances).copy() if is_diagonal else covariances
        )

    def in_units(self, units: Units) -> "Parameters":
        """The same normals, over rows in these units."""
        return Parameters(
            self.weights, units.of(self.means), self.covariances / self._products(units.scales)
        )

    def out_of(self, units: Units) -> "Parameters":
        """The inverse of `in_units`."""
        means = self.means * units.scales + units.centres
        return Parameters(self.weights, means, self.covariances * self._products(units.scales))

    def is_as_wide_as(self, deviations: Floats) -> bool:
        """Whether every normal is at least as wide, in every direction, as one with these."""
        relative = self.covariances / self._products(deviations)
        if not all(np.isfinite(part).all() for part in self):
            return False
        return bool((relative if relative.ndim == 2 else np.linalg.eigvalsh(relative)).min() >= 1)

    def _products(self, scales: Floats) -> Floats:
        return scales**2 if self.covariances.ndim == 2 else np.outer(scales, scales)


class Run(NamedTuple):
    """Where a library's EM ended, and whether its limit on steps ended it."""

    parameters: Parameters
    ran_out: bool


@dataclass(frozen=True, eq=False, repr=False)
class LibraryMixture(FittedGaussianMixture):
    """Normals that a library learned. It scores the rows that have all their numbers."""

    remarks: tuple[str, ...] = field(default=(), kw_only=True)

    @staticmethod
    @abstractmethod
    def library_scores(parameters: Parameters, rows: Floats) -> Floats:
        """The library's log density of complete rows, shape (rows,)."""

    @property
    def n_parameters(self) -> int:
        """The number of free parameters. All components share the categorical columns' tables."""
        in_tables = self.probabilities.shape[1] - len(self.schema)
        return super().n_parameters - (len(self.weights) - 1) * in_tables

    @cached_property
    def _units(self) -> Units:
        """Libraries expand (x - mean)^2, which loses digits far from 0."""
        is_diagonal = self.covariances.ndim == 2
        variances = self.covariances if is_diagonal else np.einsum("kii->ki", self.covariances)
        return Units(self.weights @ self.means, np.sqrt(self.weights @ variances))

    def _log_density(self, cells: Cells) -> Floats:
        is_whole = ~np.isnan(cells.numbers).any(axis=0)
        scores = np.empty(cells.size)
        scores[~is_whole] = super()._log_density(cells.take(np.flatnonzero(~is_whole)))
        if is_whole.any():
            whole, units = cells.take(np.flatnonzero(is_whole)), self._units
            parameters = Parameters(self.weights, self.means, self.covariances).in_units(units)
            tables = np.split(self.probabilities[0], self._categorical.first_state[1:-1])
            scores[is_whole] = (
                self.library_scores(parameters, units.of(whole.numbers.T))
                + units.log_jacobian
                + independent_scores(tables, whole.codes)
            )
        return scores


@dataclass(frozen=True, kw_only=True)
class LibraryGaussianMixture(LibraryLearner[LibraryMixture], Selector[Dataset, LibraryMixture]):
    """A Gaussian mixture by a library's k-means and EM.

    EM has no regulariser, and a start from which a component becomes narrower than the columns'
    rounding is discarded. If every start is, EM runs again with that rounding as its ridge.

    Attributes:
        library: Its name in messages.
        covariances: The kinds that the library can fit.
        fit_type: The class of its fits.
    """

    takes_real_columns: ClassVar[bool] = True
    library: ClassVar[str]
    covariances: ClassVar[tuple[Covariance, ...]]
    fit_type: ClassVar[type[LibraryMixture]]

    k: Components = None
    covariance: Covariance | None = None
    alpha: Alpha = 1.0
    restarts: PositiveInt | None = None
    max_iter: MaxIter = None
    tol: Tolerance = None

    @abstractmethod
    def _clusters(self, rows: Floats, k: int, seed: int) -> Ints:
        """Each row's cluster by the library's k-means."""

    @abstractmethod
    def _em(
        self, rows: Floats, start: Parameters, ridge: float, steps: int, tol: float
    ) -> Run | None:
        """The library's EM, with `ridge` added to each variance. None if it breaks down."""

    def fit_from(self, data: Data, start: Floats) -> LibraryMixture:
        """Run EM from a given start, which also gives `k`.

        Args:
            data: The training rows.
            start: Responsibilities of shape (rows, k). Turning them into parameters is the first
                of the `max_iter` steps.

        Returns:
            The fitted mixture, as from `fit`.
        """
        data, given = as_dataset(data), np.asarray(start, dtype=np.float64)
        is_table = given.ndim == 2 and len(given) == len(data)
        if not (is_table and (given >= 0).all() and np.allclose(given.sum(axis=1), 1)):
            raise InputError(f"Expected {len(data):,} rows of responsibilities that sum to 1.")
        if not given.any(axis=0).all():
            raise InputError("A component of the start has no rows.")
        rows = self._usable_rows(data)
        given = given if data.counts is None else given.repeat(data.counts, axis=0)
        return self._best_run(rows, self._numbers(rows), [given])

    def _strategy(self, data: Dataset) -> Strategy | None:
        if self.k is not None:
            return None
        # A component needs more rows than columns, and validation takes a fifth of the rows.
        most = len(data) // (2 * (self._numbers(data).shape[1] + 1))
        ks = Grid([k for k in _K_LADDER if k <= max(1, most)])
        if self.covariance is not None:
            return LadderSearch({"k": 1}, (("k", ks),), patience=2)
        ladders = ("k", ks), ("covariance", Grid(self.covariances)), ("k", ks)
        return LadderSearch({"k": 1, "covariance": "full"}, ladders, patience=2)

    def _trial_model(self) -> Self:
        tol = _TRIAL_TOL if self.tol is None else self.tol
        return replace(self, restarts=self.restarts or _TRIAL_RESTARTS, tol=tol)

    def _pack(self, data: Dataset, valid: Any) -> Dataset:
        return data

    def _fit_packed(self, rows: Dataset, seed: int) -> LibraryMixture:
        with threadpool_limits(1 if rows.columns.size < _FEWEST_THREADED_CELLS else None):
            return self._fit_from_clusters(rows, seed)

    def _fit_from_clusters(self, rows: Dataset, seed: int) -> LibraryMixture:
        assert self.k is not None
        numbers = self._numbers(rows)
        if self.k == 1:
            return self._best_run(rows, numbers, [np.ones((len(rows), 1))])
        if (distinct := len(np.unique(numbers, axis=0))) < self.k:
            raise UnsupportedError(
                f"{self.library} needs a distinct row for each of {self.k:,} components; got "
                f"{distinct:,}."
            )
        standard = Units.standard(numbers).of(numbers)
        seeds = np.random.default_rng(seed).integers(2**31, size=self.restarts or _DEFAULT_RESTARTS)
        clusterings = [self._clusters(standard, self.k, one) for one in seeds.tolist()]
        starts = [np.eye(self.k)[c] for c in clusterings if len(np.unique(c)) == self.k]
        return self._best_run(rows, numbers, starts)

    def _numbers(self, data: Dataset) -> Floats:
        if (self.covariance or "full") not in self.covariances:
            raise UnsupportedError(f"{self.library} has no {self.covariance} covariance.")
        numbers = numbers_of(data, self.library)
        if len(numbers) < 2:
            raise UnsupportedError(f"{self.library} needs at least two rows.")
        return numbers

    def _best_run(self, data: Dataset, numbers: Floats, starts: Sequence[Floats]) -> LibraryMixture:
        units, least = Units.standard(numbers), least_deviations(numbers)
        warnings: tuple[str, ...] = ()
        runs = self._runs(numbers, units, starts, 0.0, least)
        if not runs:
            # A library's ridge is one number, so each column is measured in its least deviation.
            runs = self._runs(numbers, units._replace(scales=least), starts, 1.0, least / 2)
            warnings = (_WIDENED,)
        if not runs:
            raise UnsupportedError(f"{self.library} lost a component from every start. Lower `k`.")
        tables = np.concatenate(independent_tables(data, self.alpha))
        fits = [
            self.fit_type(
                data.schema,
                *run.parameters,
                np.tile(tables, (len(run.parameters.weights), 1)),
                self.covariance or "full",
                converged=not run.ran_out,
                warnings=warnings + (ran_out_warning(self._most_steps),) * run.ran_out,
                remarks=independence_remarks(data.schema, self.library),
            )
            for run in runs
        ]
        return fits[0] if len(fits) == 1 else max(fits, key=lambda fit: fit.log_prob(data).sum())

    @property
    def _most_steps(self) -> int:
        return self.max_iter or _DEFAULT_MAX_ITER

    def _runs(
        self, numbers: Floats, units: Units, starts: Sequence[Floats], ridge: float, least: Floats
    ) -> list[Run]:
        """EM in these units from each start, less the runs that end narrower than `least`."""
        rows, runs = units.of(numbers), []
        tol = _DEFAULT_TOL if self.tol is None else self.tol
        for responsibilities in starts:
            start = Parameters.of(rows, responsibilities, self.covariance or "full", ridge)
            if self._most_steps == 1:
                run: Run | None = Run(start, ran_out=len(start.weights) > 1)
            else:
                run = self._em(rows, start, ridge, self._most_steps - 1, tol)
            if run and (parameters := run.parameters.out_of(units)).is_as_wide_as(least):
                runs.append(Run(parameters, run.ran_out))
        return runs
