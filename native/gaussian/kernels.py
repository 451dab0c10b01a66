"""The two passes over the rows that EM for normals needs: scoring them, and summing them.

Rows are given as `numbers` of shape (d, rows), and `weights` have shape (rows, k). Independent
columns skip a NaN, while full covariances need complete rows. For those, both passes are matrix
products over blocks of rows that stay in the cache, and skip the half that symmetry repeats.
"""

from collections.abc import Callable
from functools import cache
from math import sqrt

import numpy as np

from samefold.data.schema import Floats
from samefold.distributions.normals import LOG_TWO_PI, Normals
from samefold.native.gaussian.cholesky import dot
from samefold.native.kernels.elementary import log
from samefold.native.kernels.intrinsics import (
    TILE_LANES,
    TILE_LINES,
    multiply_tile,
    scale_difference,
)
from samefold.native.kernels.jit import int64, vector_kernel
from samefold.parallel import over_ranges, thread_map

_MOST_NARROW_COLUMNS = 12
"""Up to here tiles are mostly padding, and plain sums were timed as quicker, with AVX-512."""

# These are rules of thumb, not tuned by any recorded measurement.

_BLOCK = 128
"""Rows handled at once, a multiple of `TILE_LANES`. More would spill from the nearest cache."""

_ROWS_PER_PART, _MOST_PARTS = 1024, 8
"""How sums are split for threads. More parts use more cores, but each has its own totals."""

_NEGLIGIBLE = 1e-13
"""A row is left out of a scatter matrix if its weight is under this share of the mean weight."""


def log_densities(normals: Normals, numbers: Floats) -> Floats:
    """Of each row under each normal, shape (rows, k). Full whiteners must be lower triangular."""
    (k, columns), rows = normals.means.shape, numbers.shape[1]
    numbers, out, peaks = np.ascontiguousarray(numbers), np.empty((rows, k)), normals.log_peaks
    if normals.is_diagonal:
        means, scales = (np.ascontiguousarray(part) for part in (normals.means, normals.whiteners))

        def score(start: int, stop: int) -> None:
            _score_diagonal(numbers, start, stop, means, scales, peaks, np.empty(_BLOCK), out)

        over_ranges(score, rows, work=rows * k * (2 + columns / 2))
        return out

    # W (x - mean) = W (x - centre) + W (centre - mean). Centring keeps the two terms small.
    centre = normals.means[0].copy()
    factors = np.zeros((k, 1 + columns, _padded(columns, TILE_LINES)))
    factors[:, 0, :columns] = np.einsum("kij,kj->ki", normals.whiteners, centre - normals.means)
    factors[:, 1:, :columns] = normals.whiteners.mT

    def score_full(start: int, stop: int) -> None:
        # Lines whose length is a power of two would all compete for the same places in the cache.
        block, whitened = (_aligned(lines, _BLOCK + TILE_LANES) for lines in factors.shape[1:])
        block[0] = 1
        _score_full(numbers, start, stop, centre, factors, peaks, block, whitened, out)

    over_ranges(score_full, rows, work=rows * k * (4 + columns + columns**2 / 16))
    return out


def power_sums(numbers: Floats, weights: Floats, centres: Floats) -> Floats:
    """The weighted sums of x - centre and of its square, shape (2, k, d). `centres` is (k, d)."""

    def sum_part(start: int, stop: int) -> Floats:
        sums, by_component = np.zeros((2, *centres.shape)), np.empty(_BLOCK)
        _add_powers(numbers, start, stop, weights, centres, by_component, sums[0], sums[1])
        return sums

    return _sum_of_parts(sum_part, len(weights), work=weights.size * (2 + len(numbers) / 2))


def moments(
    numbers: Floats, weights: Floats, centres: Floats, sizes: Floats
) -> tuple[Floats, Floats]:
    """The weighted sums of e = x - centre and of e e', shapes (k, d) and (k, d, d).

    `sizes` sums `weights`. The kernels put the constant 1 after e, so one product gives both.
    """
    (k, columns), least = centres.shape, sizes * (_NEGLIGIBLE / max(len(weights), 1))
    lines, lanes = _padded(columns + 1, TILE_LINES), _padded(columns + 1, TILE_LANES)
    padded = np.zeros((k, lanes))
    padded[:, :columns] = centres

    def sum_part(start: int, stop: int) -> Floats:
        sums = np.zeros((k, lines, lanes))
        if columns <= _MOST_NARROW_COLUMNS:
            residuals, weighted = np.ones((2, columns + 1, _BLOCK))
            _add_narrow(numbers, start, stop, weights, padded, residuals, weighted, sums)
        else:
            block, scaled = _aligned(_BLOCK, lanes), _aligned(_BLOCK, _padded(lines, TILE_LANES))
            block[:, columns] = 1
            _add_wide(numbers, start, stop, weights, padded, least, block, scaled, sums)
        return sums

    sums = _sum_of_parts(
        sum_part, len(weights), work=weights.size * (4 + columns + columns**2 / 16)
    )
    lower = sums[:, :columns, :columns]
    return sums[:, columns, :columns], np.where(_lower_triangle(columns), lower, lower.mT)


@cache
def _lower_triangle(size: int) -> np.ndarray:
    return np.tri(size, dtype=bool)


def _aligned(lines: int, lanes: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    memory = np.zeros(lines * lanes + TILE_LANES)
    start = -memory.ctypes.data // memory.itemsize % TILE_LANES
    return memory[start : start + lines * lanes].reshape(lines, lanes)


def _sum_of_parts(sum_part: Callable[[int, int], Floats], rows: int, work: float) -> Floats:
    """The parts depend on the rows alone, so the total rounds alike on any number of threads."""
    parts = min(_MOST_PARTS, 1 << (rows // _ROWS_PER_PART // 2).bit_length())
    if parts == 1:
        return sum_part(0, rows)
    bounds = [(rows * part // parts, rows * (part + 1) // parts) for part in range(parts)]
    total: Floats = np.sum(thread_map(lambda bound: sum_part(*bound), bounds, work), axis=0)
    return total


def _padded(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


@vector_kernel
def _score_diagonal(
    numbers: Floats,
    start: int,
    stop: int,
    means: Floats,
    scales: Floats,
    peaks: Floats,
    distances: Floats,
    out: Floats,
) -> None:
    """For the rows from `start` to `stop`, with `distances` as scratch of shape (block,):

    out[r, j] = peaks[j] - sum over c of ((numbers[c, r] - means[j, c]) scales[j, c])^2 / 2

    A NaN instead takes its column's own peak out of peaks[j].
    """
    for first in range(start, stop, _BLOCK):
        size = min(_BLOCK, stop - first)
        for component in range(len(peaks)):
            for row in range(size):
                distances[row] = 0.0
            for column in range(len(numbers)):
                values = numbers[column, first : first + size]
                mean, scale = means[component, column], scales[component, column]
                if_unknown = 2 * log(scale) - LOG_TWO_PI
                for row in range(size):
                    whitened = (values[row] - mean) * scale
                    distances[row] += if_unknown if np.isnan(whitened) else whitened * whitened
            for row in range(size):
                out[first + row, component] = peaks[component] - distances[row] / 2


@vector_kernel
def _score_full(
    numbers: Floats,
    start: int,
    stop: int,
    centre: Floats,
    factors: Floats,
    peaks: Floats,
    block: Floats,
    whitened: Floats,
    out: Floats,
) -> None:
    """For the rows from `start` to `stop`, with z = (1, numbers[:, r] - centre):

        out[r, j] = peaks[j] - |factors[j]' z|^2 / 2

    `factors` has shape (k, 1 + d, padded d), and its column i is 0 below line i + 1. `block` is
    scratch for z, shape (1 + d, block), whose first line holds ones. `whitened` is scratch for the
    products, shape (padded d, block).
    """
    columns = len(numbers)
    for first in range(start, stop, _BLOCK):
        size = min(_BLOCK, stop - first)
        for column in range(columns):
            values, centred = numbers[column, first : first + size], block[1 + column]
            for row in range(size):
                centred[row] = values[row] - centre[column]
        for component in range(len(peaks)):
            for lane in range(0, size, TILE_LANES):
                for line in range(0, columns, TILE_LINES):
                    depth = 1 + min(line + TILE_LINES, columns)
                    multiply_tile(factors[component], line, block, lane, depth, whitened, False)
            # The first line gathers the squares.
            distances = whitened[0]
            for row in range(size):
                distances[row] *= distances[row]
            for column in range(1, columns):
                values = whitened[column]
                for row in range(size):
                    distances[row] += values[row] * values[row]
            for row in range(size):
                out[first + row, component] = peaks[component] - distances[row] / 2


@vector_kernel
def _add_powers(
    numbers: Floats,
    start: int,
    stop: int,
    weights: Floats,
    centres: Floats,
    by_component: Floats,
    sums: Floats,
    squares: Floats,
) -> None:
    """Over the rows from `start` to `stop`, with e = numbers[c, r] - centres[j, c]:

        sums[j, c] += weights[r, j] e        squares[j, c] += weights[r, j] e^2

    `by_component` is scratch for one component's weights, shape (block,).
    """
    for first in range(start, stop, _BLOCK):
        size = min(_BLOCK, stop - first)
        for component in range(len(centres)):
            for row in range(size):
                by_component[row] = weights[first + row, component]
            for column in range(len(numbers)):
                values, centre = numbers[column, first : first + size], centres[component, column]
                total, square = 0.0, 0.0
                for row in range(size):
                    residual = 0.0 if np.isnan(values[row]) else values[row] - centre
                    total += by_component[row] * residual
                    square += by_component[row] * residual * residual
                sums[component, column] += total
                squares[component, column] += square


@vector_kernel
def _add_narrow(
    numbers: Floats,
    start: int,
    stop: int,
    weights: Floats,
    centres: Floats,
    residuals: Floats,
    weighted: Floats,
    sums: Floats,
) -> None:
    """Over the rows from `start` to `stop`, with z = (numbers[:, r] - centres[j], 1):

        sums[j] += weights[r, j] z z'     in its lower triangle

    `residuals` is scratch for z, shape (d + 1, block), whose last line holds ones. `weighted` is
    scratch for z times the weights.
    """
    columns = len(numbers)
    for first in range(start, stop, _BLOCK):
        size = min(_BLOCK, stop - first)
        for component in range(len(centres)):
            by_row = weighted[columns]
            for row in range(size):
                by_row[row] = weights[first + row, component]
            for column in range(columns):
                values, centre = numbers[column, first : first + size], centres[component, column]
                for row in range(size):
                    residuals[column, row] = values[row] - centre
                    weighted[column, row] = by_row[row] * (values[row] - centre)
            for line in range(columns + 1):
                for column in range(min(line + 1, columns)):
                    sums[component, line, column] += dot(weighted[line], residuals[column], size)


@vector_kernel
def _add_wide(
    numbers: Floats,
    start: int,
    stop: int,
    weights: Floats,
    centres: Floats,
    least: Floats,
    block: Floats,
    scaled: Floats,
    sums: Floats,
) -> None:
    """`_add_narrow` by tiles, for many columns. It skips rows whose weight is up to least[j].

    `block` is scratch for the rows, shape (block, padded d + 1), with ones in column d. `scaled` is
    scratch for z times the weight's square root.
    """
    columns = len(numbers)
    for first in range(start, stop, _BLOCK):
        size = min(_BLOCK, stop - first)
        for column in range(columns):
            for row in range(size):
                block[row, column] = numbers[column, first + row]
        for component in range(len(centres)):
            centre, kept = centres[component], int64(0)
            for row in range(size):
                if weights[first + row, component] > least[component]:
                    root, values, z = (
                        sqrt(weights[first + row, component]),
                        block[row],
                        scaled[kept],
                    )
                    for lane in range(0, columns + 1, TILE_LANES):
                        scale_difference(root, values, centre, lane, z)
                    kept += 1
            for line in range(0, columns + 1, TILE_LINES):
                for lane in range(0, min(line + TILE_LINES, columns), TILE_LANES):
                    multiply_tile(scaled, line, scaled, lane, kept, sums[component], True)
