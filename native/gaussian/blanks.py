"""The E-step of full normals on rows that lack some numbers.

It computes what `Normals.completions` does, a row at a time. Rows that lack the same columns
should be adjacent, since they then share one factorisation.
"""

from typing import NamedTuple

import numpy as np

from samefold.data.schema import Floats, Ints
from samefold.distributions.normals import LOG_TWO_PI, Normals
from samefold.native.gaussian.cholesky import dot, factorise, invert
from samefold.native.kernels.jit import vector_kernel
from samefold.parallel import over_ranges

# A rule of thumb: a row with less weight than this adds nothing that a float would keep.
_NEGLIGIBLE = 1e-16


class _Space(NamedTuple):
    """Scratch for one row, which lacks m of its d numbers.

    Attributes:
        unknown: Their columns u, in the first m places; shape (d,).
        root: R, lower triangular with R'R = inv(P_uu), in the first m lines and columns.
        residuals: x - mean, with each unknown number at its conditional mean; shape (d,).
        pulls: Room for a vector over u.
    """

    unknown: Ints
    root: Floats
    residuals: Floats
    pulls: Floats


def log_densities(normals: Normals, numbers: Floats) -> Floats:
    """Of each row's known numbers under each normal, shape (rows, k)."""
    scores = np.empty((numbers.shape[1], len(normals.means)))
    _visit(normals, numbers, scores, np.empty((0, 0)), np.empty((0, 0, 0)))
    return scores


def expected_sums(normals: Normals, numbers: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted sums of E[e] and E[e e'], where e = x - mean; shapes (k, d) and (k, d, d)."""
    sums, scatters = np.zeros(normals.means.shape), np.zeros(normals.whiteners.shape)
    _visit(normals, numbers, np.ascontiguousarray(weights), sums, scatters)
    return sums, scatters


def _visit(
    normals: Normals, numbers: Floats, by_row: Floats, sums: Floats, scatters: Floats
) -> None:
    rows, (k, columns) = np.ascontiguousarray(numbers.T), normals.means.shape
    means, whiteners = np.ascontiguousarray(normals.means), np.ascontiguousarray(normals.whiteners)
    model = means, whiteners, normals.precisions, normals.log_peaks

    def visit(start: int, stop: int) -> None:
        space = _Space(
            np.empty(columns, np.int64), np.empty((columns, columns)), *np.empty((2, columns))
        )
        _visit_rows(rows, *model, start, stop, space, by_row, sums, scatters)

    over_ranges(visit, k, work=k * len(rows) * (50 + columns**2))


@vector_kernel
def _visit_rows(
    rows: Floats,
    means: Floats,
    whiteners: Floats,
    precisions: Floats,
    peaks: Floats,
    start: int,
    stop: int,
    space: _Space,
    by_row: Floats,
    sums: Floats,
    scatters: Floats,
) -> None:
    """Score or sum the rows, of shape (rows, d), under the normals from `start` to `stop`.

    With e a row's residuals, 0 where unknown and then e_u = -R'R (P e)_u:

        by_row[r, j] = peaks[j] - |W e|^2 / 2 + ln det R + m ln(2 pi) / 2     if `sums` is empty
        sums[j] += w e     scatters[j] += w e e'     scatters[j]_uu += w R'R  with w = by_row[r, j]
    """
    unknown, root, residuals, pulls = space
    for component in range(start, stop):
        precision, count, log_volume = precisions[component], 0, 0.0
        for row in range(len(rows)):
            weight = by_row[row, component]
            if len(sums) and weight < _NEGLIGIBLE:
                continue
            found, is_new = 0, False
            for column in range(len(residuals)):
                residuals[column] = rows[row, column] - means[component, column]
                if np.isnan(rows[row, column]):
                    is_new |= found >= count or unknown[found] != column
                    unknown[found], residuals[column] = column, 0.0
                    found += 1
            if is_new or found != count:
                count = found
                for place in range(count):
                    for other in range(place + 1):
                        root[place, other] = precision[unknown[place], unknown[other]]
                factorise(root, count)
                log_volume = invert(root, count) + count * LOG_TWO_PI / 2

            for place in range(count):
                pulls[place] = dot(precision[unknown[place]], residuals, len(residuals))
            for place in range(count):
                whitened = dot(root[place], pulls, place + 1)
                for other in range(place + 1):
                    residuals[unknown[other]] -= root[place, other] * whitened

            if not len(sums):
                distance = 0.0
                for column in range(len(residuals)):
                    distance += dot(whiteners[component, column], residuals, column + 1) ** 2
                by_row[row, component] = peaks[component] - distance / 2 + log_volume
                continue
            for column in range(len(residuals)):
                weighted, line = weight * residuals[column], scatters[component, column]
                sums[component, column] += weighted
                for other in range(len(residuals)):
                    line[other] += weighted * residuals[other]
            for place in range(count):
                for one in range(place + 1):
                    weighted, line = weight * root[place, one], scatters[component, unknown[one]]
                    for other in range(place + 1):
                        line[unknown[other]] += weighted * root[place, other]
