"""Scoring a real column's regression on its parents, together with all those one parent away.

The real columns are numbered first, and the categorical ones after them. A family has one linear
regression for each configuration of its categorical parents. Take one with p real parents, n rows,
and the residual sum of squares rss. With v = max(rss / n, the child's floor), it scores

    BIC, AIC   -n (ln(2 pi v) + 1) / 2, less the penalty for p + 2 parameters
    BGe        ln G((n + p + 3) / 2) - ln G((p + 3) / 2) + (p + 3/2) ln t - (n / 2) ln pi
                   - (ln det R) / 2 - (n + p + 3) / 2 ln rss

For BGe, the moments of the constant gain 1 and those of each column t = 1/2, and R holds those of
the constant and the parents. That is the score of Kuipers, Moffa and Heckerman (2014), with the
column means as prior mean, a weight of 1 on it, and d + 2 degrees of freedom.

BIC and AIC count the rows of a configuration with too few for a regression of its own at the mean
log-likelihood of the regression that is pooled over all rows.
"""

from collections.abc import Sequence
from math import lgamma, log, pi, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samefold.data.schema import Codes, Floats, Ints
from samefold.native.kernels.jit import inline, inner_kernel, int64, kernel
from samefold.native.search.graph import MAX_REGRESSIONS, Constraints, toggle
from samefold.settings import GaussianScore

_BGE_SCALE = 0.5

# These are rules of thumb, not tuned by any recorded measurement.
_ROWS_PER_PARAMETER = 2
"""With fewer, a regression's variance could be near 0 by chance."""
_MOST_STORED_MOMENTS = 2**24
"""128 MiB. Past it, the moments by state are summed from the rows each time."""

_LEAST_SHARE = 1e-8
"""A residual under this share of a column's variance counts as none. Derived: the moments carry 16
digits, so a variance of this size keeps 8, and a score's error stays under `_TIE_PER_ROW`."""
_TIE_PER_ROW = 1e-7


class Moments(NamedTuple):
    """Complete training rows. Line 0 is the constant 1, and line 1 + c is real column c, centred.

    Attributes:
        sums: The weighted sums of products of two lines: over all rows, then over those of each
            state of each categorical column; shape (1 + states, lines, lines).
        first_state: Where each categorical column starts in `sums`. Empty if none is stored.
        values: The lines of each row, shape (rows, lines). Empty with no categorical columns.
        frequencies: What each row adds to a sum.
        codes: Shape (categorical columns, rows).
        states: The number of states of each categorical column.
        centres: The mean of each real column.
        floors: The least variance of each real column's residuals.
        size: The count of all rows.
    """

    sums: Floats
    first_state: Ints
    values: Floats
    frequencies: Floats
    codes: Codes
    states: Ints
    centres: Floats
    floors: Floats
    size: float


class Space(NamedTuple):
    """One thread's scratch space. The *members* are the constant, the real parents and the child.

    Attributes:
        lines: The members' lines, then that of every real column.
        block: One configuration's sums of a member's line times each of `lines`.
        diagonal: Its sum of squares of each of `lines`.
        row: One row's values in `lines`.
        switches: Categorical parents, as positions among the categorical columns.
        configuration: That of each row.
        sorted_rows: The rows, sorted by configuration.
        ends: Configuration j has `sorted_rows[ends[j]:ends[j + 1]]`.
        scores: The family's score with each real column toggled.
        pooled: The same for all rows together, per row.
    """

    lines: Ints
    block: Floats
    diagonal: Floats
    row: Floats
    switches: Ints
    configuration: NDArray[np.int32]
    sorted_rows: NDArray[np.int32]
    ends: Ints
    scores: Floats
    pooled: Floats


class GaussianCriterion(NamedTuple):
    """Whether the score is BGe, and otherwise the cost of one free parameter."""

    is_bge: bool
    penalty: float


class RegressionProblem(NamedTuple):
    """The rows, the score and the constraints of a search for the real columns' parents."""

    table: Moments
    criterion: GaussianCriterion
    constraints: Constraints

    @classmethod
    def of(
        cls, table: Moments, score: GaussianScore, constraints: Constraints
    ) -> "RegressionProblem":
        """The problem of maximising a named score."""
        penalty = {"bic": log(table.size) / 2, "aic": 1.0, "bge": 0.0}[score]
        return cls(table, GaussianCriterion(score == "bge", penalty), constraints)

    def tolerance(self) -> float:
        """Scores closer than this are tied."""
        return _TIE_PER_ROW * self.table.size

    def pass_cost(self, rows: float | None = None) -> float:
        """Roughly the cycles that `score_regressions` takes for a small family."""
        table = self.table
        summing = (
            10.0 * len(table.values) * max(len(table.states) - bool(len(table.first_state)), 0)
        )
        return 200.0 * len(table.centres) * (1 + len(table.states)) + summing

    def new_workspace(self) -> Space:
        """Scratch space for one thread."""
        return new_space(self.table, self.constraints.max_parents)


def moments_of(
    numbers: Sequence[Floats],
    codes: Codes,
    states: Ints,
    frequencies: Floats | None,
    least_deviations: Floats,
) -> Moments:
    """The moments of complete rows, given the numbers of each real column."""
    weights = np.ones(codes.shape[1]) if frequencies is None else frequencies
    centres, lines = np.empty(len(numbers)), np.empty((1 + len(numbers), len(weights)))
    lines[0], size = 1, float(weights.sum())
    for column, values in enumerate(numbers):
        centres[column] = (values if frequencies is None else values * weights).sum() / size
        np.subtract(values, centres[column], out=lines[1 + column])

    def products(rows: Ints | slice) -> Floats:
        chosen = lines[:, rows] if frequencies is None else lines[:, rows] * np.sqrt(weights[rows])
        return chosen @ chosen.T

    sums, first_state = [products(slice(None))], np.empty(0, dtype=np.int64)
    if states.sum() * len(lines) ** 2 <= _MOST_STORED_MOMENTS:
        first_state = 1 + states.cumsum() - states
        for by_row, count in zip(codes, states, strict=True):
            ends = np.bincount(by_row, minlength=count).cumsum()
            sums += map(products, np.split(np.argsort(by_row, kind="stable"), ends[:-1]))
    values = np.ascontiguousarray(lines.T if len(states) else lines.T[:0])
    arrays = np.array(sums), first_state, values, weights, np.array(codes, order="C"), states
    return Moments(*arrays, centres, least_deviations**2, size)


def new_space(table: Moments, max_parents: int) -> Space:
    """Scratch space for families of up to this many parents."""
    columns, members = len(table.centres), max_parents + 2
    rows = len(table.values)
    return Space(
        lines=np.empty(members + columns, dtype=np.int64),
        block=np.empty((members, members + columns)),
        diagonal=np.empty(members + columns),
        row=np.empty(members + columns),
        switches=np.empty(members, dtype=np.int64),
        configuration=np.empty(rows, dtype=np.int32),
        sorted_rows=np.empty(rows, dtype=np.int32),
        ends=np.empty(MAX_REGRESSIONS + 2, dtype=np.int64),
        scores=np.empty(columns),
        pooled=np.empty(columns),
    )


@kernel
def score_regressions(
    problem: RegressionProblem, space: Space, child: int, parents: Ints, out: Floats
) -> None:
    """Fill `out` as `score_neighbours` describes. A categorical child always scores 0."""
    table, criterion, constraints = problem.table, problem.criterion, problem.constraints
    reals = len(table.centres)
    if child >= reals:
        for column in range(len(out)):
            out[column] = 0.0 if column == child else -np.inf
        return
    slopes, switches = _lay_out(space, reals, child, parents)

    # Toggling a real column: first over all rows together, which small configurations need.
    _sum_scores(problem, space, child, slopes, int64(0), int64(reals))
    for column in range(reals):
        space.pooled[column] = space.scores[column] / table.size
    if switches:
        _sum_scores(problem, space, child, slopes, switches, int64(reals))
    per_slope = criterion.penalty * _configurations(table, space, switches)
    has_room, place = len(parents) < constraints.max_parents, 1
    for column in range(reals):
        out[column] = space.scores[column] - per_slope * (slopes + 2)
        if place <= slopes and space.lines[place] == 1 + column:
            out[column] += per_slope
            place += 1
        elif column != child:
            is_legal = has_room and constraints.allowed[child, column]
            is_legal &= _has_enough(table.size, slopes + 1)
            out[column] = out[column] - per_slope if is_legal else -np.inf

    # Toggling a categorical column divides the rows anew.
    for column in range(reals, len(out)):
        count = toggle(space.switches, switches, column - reals)
        configurations = _configurations(table, space, count)
        is_legal = count < switches or (has_room and constraints.allowed[child, column])
        out[column] = -np.inf
        if is_legal and configurations <= MAX_REGRESSIONS:
            _sum_scores(problem, space, child, slopes, count, int64(0))
            out[column] = space.scores[child] - criterion.penalty * configurations * (slopes + 2)
        toggle(space.switches, count, column - reals)
    for parent in parents:
        if constraints.required[child, parent]:
            out[parent] = -np.inf


def fit_regressions(table: Moments, space: Space, child: int, parents: Ints) -> Floats:
    """Each configuration's intercept, slopes and residual variance, in centred units.

    One with too few rows keeps its own intercept, as in an analysis of covariance: its slopes and
    variance are those that all configurations share. One with no rows is the pooled regression.
    """
    real = parents[: parents.searchsorted(len(table.centres))]
    switches = parents[len(real) :] - len(table.centres)
    fits = np.empty((prod(table.states[switches].tolist()), len(real) + 2))
    if not _least_squares_fits(table, space, child, parents, fits):
        return fits
    owners = np.ravel_multi_index(tuple(table.codes[switches]), table.states[switches])
    weights, values = table.frequencies, table.values[:, 1 + np.append(real, child)]
    sizes = np.bincount(owners, weights, len(fits))
    sums = np.column_stack([np.bincount(owners, weights * line, len(fits)) for line in values.T])
    means = sums / np.maximum(sizes, 1e-300)[:, None]
    small = np.flatnonzero((sizes > 0) & (sizes < _ROWS_PER_PARAMETER * (len(real) + 2)))
    freedom = table.size - np.count_nonzero(sizes) - len(real)
    if freedom >= _ROWS_PER_PARAMETER:
        within = (values - means[owners]) * np.sqrt(weights)[:, None]
        scales = np.maximum(np.linalg.norm(within[:, :-1], axis=0), 1e-300)
        slopes = (
            np.linalg.lstsq(within[:, :-1] / scales, within[:, -1], _LEAST_SHARE**0.5)[0] / scales
        )
        fits[small, 1:-1] = slopes
        fits[small, -1] = np.square(within[:, -1] - within[:, :-1] @ slopes).sum() / freedom
    fits[small, 0] = means[small, -1] - (fits[small, 1:-1] * means[small, :-1]).sum(axis=1)
    # An intercept from n rows adds its own variance, 1 / n of theirs.
    fits[small, -1] *= 1 + 1 / np.maximum(sizes[small], 1)
    return fits


@kernel
def _least_squares_fits(
    table: Moments, space: Space, child: int, parents: Ints, out: Floats
) -> int:
    """Least squares for a child with sorted parents, in centred units.

    Each line of `out`, of shape (configurations, real parents + 2), gets the intercept, the slopes
    and the mean squared residual. A configuration with too few rows gets the pooled ones.

    Returns:
        How many configurations have some rows, but too few.
    """
    slopes, switches = _lay_out(space, len(table.centres), child, parents)
    small = 0
    for is_pooled in (True, False):
        count, configurations = (0, 1) if is_pooled else (switches, len(out))
        _sort_rows(table, space, int64(count), configurations)
        for configuration in range(configurations):
            size = _gather(table, space, int64(count), configuration, slopes + 2, int64(0))
            if is_pooled or (switches and _has_enough(size, slopes)):
                _sweep(table, space, slopes + 2, slopes + 2)
                lines = range(len(out)) if is_pooled else range(configuration, configuration + 1)
                for line in lines:
                    for member in range(slopes + 2):
                        out[line, member] = space.block[member, slopes + 1]
                    out[line, slopes + 1] /= size
            elif switches and size > 0:
                small += 1
    return small


@inline
def _has_enough(size: float, slopes: int) -> bool:
    return size >= _ROWS_PER_PARAMETER * (slopes + 2)


@inner_kernel
def _lay_out(space: Space, reals: int, child: int, parents: Ints) -> tuple[int, int]:
    """Fill `lines` and `switches`, and return the numbers of real and categorical parents."""
    slopes = switches = 0
    space.lines[0] = 0
    for parent in parents:
        if parent < reals:
            slopes += 1
            space.lines[slopes] = 1 + parent
        else:
            space.switches[switches] = parent - reals
            switches += 1
    space.lines[slopes + 1] = 1 + child
    for column in range(reals):
        space.lines[slopes + 2 + column] = 1 + column
    return slopes, switches


@inline
def _configurations(table: Moments, space: Space, switches: int) -> int:
    product = 1
    for index in range(switches):
        product *= table.states[space.switches[index]]
    return product


@inline
def _is_stored(table: Moments, switches: int) -> bool:
    return switches == 0 or (switches == 1 and len(table.first_state) > 0)


@inner_kernel
def _sort_rows(table: Moments, space: Space, switches: int, configurations: int) -> None:
    """A counting sort of the rows by configuration, unless those moments are stored."""
    if _is_stored(table, switches):
        return
    configuration, ends = space.configuration, space.ends
    for row in range(len(configuration)):
        configuration[row] = 0
    for index in range(switches):
        codes, states = table.codes[space.switches[index]], table.states[space.switches[index]]
        for row in range(len(configuration)):
            configuration[row] = configuration[row] * states + codes[row]
    for index in range(configurations + 2):
        ends[index] = 0
    for row in range(len(configuration)):
        ends[configuration[row] + 2] += 1
    for index in range(configurations):
        ends[index + 2] += ends[index + 1]
    for row in range(len(configuration)):
        space.sorted_rows[ends[configuration[row] + 1]] = row
        ends[configuration[row] + 1] += 1


@inner_kernel
def _gather(
    table: Moments, space: Space, switches: int, configuration: int, members: int, others: int
) -> float:
    """Fill `block` and `diagonal` for one configuration, and return its count of rows.

    They cover the members and `others` real columns, which is all of them or none.
    """
    lines, block, diagonal = space.lines, space.block, space.diagonal
    width = members + others
    if _is_stored(table, switches):
        sums = table.sums[table.first_state[space.switches[0]] + configuration if switches else 0]
        for place in range(width):
            diagonal[place] = sums[lines[place], lines[place]]
        for member in range(members):
            for place in range(width):
                block[member, place] = sums[lines[member], lines[place]]
        return float(block[0, 0])

    for place in range(width):
        diagonal[place] = 0.0
        for member in range(members):
            block[member, place] = 0.0
    values = space.row
    for row in space.sorted_rows[space.ends[configuration] : space.ends[configuration + 1]]:
        frequency = table.frequencies[row]
        for place in range(width):
            values[place] = table.values[row, lines[place]]
            diagonal[place] += frequency * values[place] * values[place]
        for member in range(members):
            weighted, sums = frequency * values[member], block[member]
            for place in range(width):
                sums[place] += weighted * values[place]
    return float(block[0, 0])


@inner_kernel
def _sweep(table: Moments, space: Space, members: int, width: int) -> float:
    """Regress every line on the constant and the parents, by Gauss-Jordan elimination in place.

    With A their sums among themselves, and B those with any other line x:

        block[:members - 1, :members - 1] = inv(A)      block[:members - 1, x] = inv(A) B

    and `block[members - 1, x]` and `diagonal[x]` become sums of the residuals' products. A parent
    that those before it determine gets a line of zeros. Returns ln det A over the others.
    """
    block, log_determinant, size = space.block, 0.0, space.block[0, 0]
    for pivot in range(members - 1):
        line, residual = block[pivot], block[pivot, pivot]
        is_informative = residual > _least_squares(table, space.lines[pivot], size)
        inverse = 1 / residual if is_informative else 0.0
        log_determinant += log(residual) if is_informative else 0.0
        line[pivot] = 1.0
        for place in range(width):
            space.diagonal[place] -= line[place] * line[place] * inverse
            line[place] *= inverse
        for member in range(members):
            if member != pivot:
                other, factor = block[member], block[member, pivot]
                other[pivot] = 0.0
                for place in range(width):
                    other[place] -= factor * line[place]
    return log_determinant


@inline
def _least_squares(table: Moments, line: int, size: float) -> float:
    """The sum of squares over this many rows that counts as none."""
    return float(_LEAST_SHARE * table.sums[0, line, line] * size / table.size)


@inner_kernel
def _sum_scores(
    problem: RegressionProblem, space: Space, child: int, slopes: int, switches: int, others: int
) -> None:
    """Fill `scores`, before any penalty: the child's, and those of toggling `others` columns."""
    table, configurations = problem.table, _configurations(problem.table, space, switches)
    for column in range(len(space.scores)):
        space.scores[column] = 0.0
    _sort_rows(table, space, switches, configurations)
    for configuration in range(configurations):
        if _gather(table, space, switches, configuration, slopes + 2, others) > 0:
            _add_scores(table, problem.criterion, space, child, slopes, others, switches == 0)


@inline
def _add_scores(
    table: Moments,
    criterion: GaussianCriterion,
    space: Space,
    child: int,
    slopes: int,
    others: int,
    is_pooled: bool,
) -> None:
    """Add the scores of the configuration whose sums are in `block`.

    With the child's residuals e, a column's residuals r, and a parent's slope b:

        adding the column     rss - (e'r)^2 / r'r      ln det + ln r'r
        removing the parent   rss + b^2 / inv(A)_pp    ln det + ln inv(A)_pp
    """
    block, diagonal, members, size = space.block, space.diagonal, slopes + 2, space.block[0, 0]
    width = members + others
    if criterion.is_bge:
        for place in range(width):
            diagonal[place] += _BGE_SCALE
            if place < members:
                block[place, place] += _BGE_SCALE if place else 1.0
    log_determinant = _sweep(table, space, members, width)
    own_squares = block[members - 1, members - 1]
    least = max(size * table.floors[child], _least_squares(table, 1 + child, size))

    place = 1
    for column in range(len(space.scores)) if others else range(child, child + 1):
        count, squares, factor = slopes, own_squares, 1.0
        if others and place <= slopes and space.lines[place] == 1 + column:
            count -= 1
            if block[place, place] > 0:
                factor = block[place, place]
                squares += block[place, members - 1] ** 2 / factor
            place += 1
        elif column != child:
            count += 1
            if diagonal[members + column] > _least_squares(table, 1 + column, size):
                factor = diagonal[members + column]
                squares -= block[members - 1, members + column] ** 2 / factor
        squares = max(squares, least)
        if criterion.is_bge:
            shape = (size + count + 3) / 2
            prior = (count + 1.5) * log(_BGE_SCALE) - lgamma((count + 3) / 2) - size / 2 * log(pi)
            fit = lgamma(shape) - shape * log(squares) - (log_determinant + log(factor)) / 2
            space.scores[column] += prior + fit
        elif is_pooled or _has_enough(size, count):
            space.scores[column] -= size / 2 * (log(2 * pi * squares / size) + 1)
        else:
            space.scores[column] += size * space.pooled[column]
