"""Multivariate normals in plain NumPy: densities, and the conditionals of unknown numbers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from samefold.data.distinct import distinct_rows
from samefold.data.schema import Floats, Ints

LOG_TWO_PI = float(np.log(2 * np.pi))

# 16 MiB of floats. It bounds memory, and changes no result.
_NUMBERS_PER_BLOCK = 2**21


class Completion(NamedTuple):
    """Rows that each lack m numbers, under each of k normals given the numbers that they have.

    Attributes:
        rows: Their positions, shape (rows,).
        log_densities: Of the known numbers, shape (k, rows).
        expected: The rows with each unknown number at its mean, shape (k, rows, columns).
        patterns: The distinct sets of unknown columns, shape (patterns, m).
        which: Each row's pattern.
        covariances: Of each pattern's unknown numbers, shape (k, patterns, m, m).
    """

    rows: Ints
    log_densities: Floats
    expected: Floats
    patterns: Ints
    which: Ints
    covariances: Floats


@dataclass(frozen=True, eq=False)
class Normals:
    """k normals over d columns. Rows are given as numbers of shape (d, rows), with NaN for unknown.

    Attributes:
        means: Shape (k, d).
        whiteners: For each, a matrix W that makes W (x - mean) standard normal; shape (k, d, d).
            For independent columns, only its diagonal; shape (k, d).
        log_determinants: ln |det W|, shape (k,).
    """

    means: Floats
    whiteners: Floats
    log_determinants: Floats

    @classmethod
    def of(cls, means: Floats, covariances: Floats) -> "Normals":
        """From covariances of shape (k, d, d), or variances of shape (k, d). W is triangular."""
        if covariances.ndim == 2:
            return cls(means, covariances**-0.5, -np.log(covariances).sum(axis=1) / 2)
        # Correlations are inverted, since columns may differ in scale by many powers of ten.
        scales = np.sqrt(np.einsum("kii->ki", covariances))
        factors = np.linalg.cholesky(covariances / scales[:, :, None] / scales[:, None, :])
        whiteners = np.tril(np.linalg.inv(factors)) / scales[:, None, :]
        return cls(means, whiteners, np.log(np.einsum("kii->ki", whiteners)).sum(axis=1))

    @property
    def is_diagonal(self) -> bool:
        """Whether the columns are independent."""
        return self.whiteners.ndim == 2

    @property
    def log_peaks(self) -> Floats:
        """The log density at each mean, shape (k,)."""
        return self.log_determinants - self.means.shape[1] / 2 * LOG_TWO_PI

    def log_densities(self, numbers: Floats) -> Floats:
        """Of each row's known numbers, shape (rows, k)."""
        out = np.empty((numbers.shape[1], len(self.means)))
        if self.is_diagonal:
            constants = (np.log(self.whiteners) - LOG_TWO_PI / 2)[:, None]
            for rows in self._blocks(np.arange(len(out)), 1):
                whitened = (numbers.T[rows] - self.means[:, None]) * self.whiteners[:, None]
                out[rows] = np.nansum(constants - whitened**2 / 2, axis=2).T
            return out
        for completion in self.completions(numbers):
            out[completion.rows] = completion.log_densities.T
        return out

    def conditionals(self, numbers: Floats, column: int) -> tuple[Floats, Floats]:
        """The mean and deviation of a column that no row has, each of shape (rows, k)."""
        means, deviations = np.empty((2, numbers.shape[1], len(self.means)))
        if self.is_diagonal:
            means[:], deviations[:] = self.means[:, column], 1 / self.whiteners[:, column]
            return means, deviations
        for part in self.completions(numbers):
            patterns, places = np.nonzero(part.patterns == column)
            variances = part.covariances[:, patterns, places, places]
            means[part.rows] = part.expected[:, :, column].T
            deviations[part.rows] = np.sqrt(variances[:, part.which]).T
        return means, deviations

    def draw(self, chosen: Ints, rng: np.random.Generator) -> Floats:
        """A row from each of the chosen normals, shape (d, rows)."""
        numbers = rng.standard_normal((self.means.shape[1], len(chosen)))
        if self.is_diagonal:
            return numbers / self.whiteners[chosen].T + self.means[chosen].T
        for index in np.unique(chosen):
            rows = chosen == index
            numbers[:, rows] = np.linalg.solve(self.whiteners[index], numbers[:, rows])
        return numbers + self.means[chosen].T

    def completions(self, numbers: Floats) -> Iterator[Completion]:
        """Every row, in blocks that lack equally many numbers. The whiteners must be matrices.

        With the precision P = W'W, the unknown columns u and the known ones o:

            x_u | x_o ~ N(mean_u - inv(P_uu) P_uo (x_o - mean_o), inv(P_uu))

        and p(x_o) is p(x) at that mean, over the peak of that conditional.
        """
        is_unknown = np.isnan(numbers)
        lacking = is_unknown.sum(axis=0)
        for count in np.unique(lacking).tolist():
            for rows in self._blocks(np.flatnonzero(lacking == count), count):
                masks, _, which = distinct_rows(is_unknown[:, rows].astype(np.int16))
                patterns = np.nonzero(masks.T)[1].reshape(masks.shape[1], count)
                covariances, log_peaks = self._given_the_rest(patterns)
                residuals = np.nan_to_num(numbers.T[rows] - self.means[:, None], copy=False)
                if count:
                    unknown = patterns[which][None]
                    pulls = np.take_along_axis(residuals @ self.precisions, unknown, axis=2)
                    shifts = -np.einsum("krij,krj->kri", covariances[:, which], pulls)
                    np.put_along_axis(residuals, unknown, shifts, axis=2)
                whitened = residuals @ self.whiteners.mT
                distances = np.einsum("krd,krd->kr", whitened, whitened)
                log_densities = self.log_peaks[:, None] - distances / 2 - log_peaks[:, which]
                expected = residuals + self.means[:, None]
                yield Completion(rows, log_densities, expected, patterns, which, covariances)

    @cached_property
    def precisions(self) -> Floats:
        """The inverse of each covariance, where the whiteners are matrices."""
        return self.whiteners.mT @ self.whiteners

    def _given_the_rest(self, patterns: Ints) -> tuple[Floats, Floats]:
        """The covariance of each pattern's columns given all the others, and its log peak."""
        precisions = self.precisions[:, patterns[:, :, None], patterns[:, None, :]]
        scales = np.sqrt(np.einsum("kpii->kpi", precisions))
        outer = scales[..., :, None] * scales[..., None, :]
        precisions /= outer
        log_determinants = np.linalg.slogdet(precisions)[1] / 2 + np.log(scales).sum(axis=2)
        log_peaks = log_determinants - patterns.shape[1] / 2 * LOG_TWO_PI
        return np.linalg.inv(precisions) / outer, log_peaks

    def _blocks(self, rows: Ints, unknown: int) -> Iterator[Ints]:
        size = 1 + _NUMBERS_PER_BLOCK // (len(self.means) * (self.means.shape[1] + unknown**2 + 1))
        return (rows[start : start + size] for start in range(0, len(rows), size))
