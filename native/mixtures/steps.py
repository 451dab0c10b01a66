"""One EM step of a mixture, the sparse rows that it works on, and EM for the weights alone.

A `Family` supplies what depends on the kind of component: the M-step, the scores and the prior.
Two terms are used throughout this package:

    scores[row, j]      = log P(row | component j)
    soft_counts[row, j] = count of the row * P(component j | row)

So soft counts are responsibilities, weighted by how often each distinct row occurs.
"""

from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.distinct import distinct_rows
from samefold.data.schema import Floats, Ints
from samefold.native.counting.indicators import Layout, Words, pack, row_bits
from samefold.native.em import Step, run_to_optimum
from samefold.native.kernels.elementary import exp, log
from samefold.native.kernels.jit import vector_kernel
from samefold.parallel import over_ranges

Components = TypeVar("Components")

# These are rules of thumb, not tuned by any recorded measurement.

_EMPTY_ROWS = 0.01
"""A component with fewer rows counts as empty. A higher value could reseed a real, rare class."""

_STACKING_STEPS, _STACKING_TOLERANCE = 2000, 1e-6
"""EM's `max_iter` and `tol` for stacking weights, which trade their precision against time."""


class SparseRows(NamedTuple):
    """The distinct rows of a table, each stored as the set of its features.

    A feature is any state of a column but its commonest, the reference state; see `Layout`.

    Attributes:
        layout: The features. A column with unobserved cells has one more state for them.
        bits: One bit per feature, shape (distinct rows, words).
        counts: The total frequency of each distinct row.
        which: For each row of the table, the position of its distinct row.
    """

    layout: Layout
    bits: Words
    counts: Floats
    which: Ints

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.layout.owner)

    def thinned(self, size: int, rng: np.random.Generator) -> "SparseRows":
        """A random sample whose counts sum to about `size`. Its `which` is empty."""
        kept, counts = thinning(self.counts, size, rng)
        return SparseRows(self.layout, self.bits[kept], counts, kept[:0])


def thinning(counts: Floats, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """The positions and new counts of a random sample of rows, whose counts sum to about `size`."""
    expected = counts * (size / counts.sum())
    kept = np.flatnonzero(rng.random(len(expected)) < expected)
    return kept, np.maximum(expected[kept], 1)


def sparse_rows(
    train: Dataset, valid: Dataset | None = None
) -> tuple[SparseRows, SparseRows | None]:
    """Training rows and any validation rows, under one layout."""
    tables = [train] if valid is None else [train, valid]
    sizes = train.schema.cardinalities
    has_gaps = np.any([table.columns.min(axis=1) < 0 for table in tables], axis=0)

    def packed(table: Dataset, layout: Layout | None) -> SparseRows:
        columns, counts, which = distinct_rows(table.columns, table.frequencies)
        if has_gaps.any():
            columns = np.where(columns < 0, sizes[:, None].astype(np.int16), columns)
            columns.flags.writeable = False
        indicators = pack(columns, sizes + has_gaps, layout)
        return SparseRows(indicators.layout, row_bits(indicators), counts * 1.0, which)

    training = packed(train, None)
    return training, None if valid is None else packed(valid, training.layout)


class Family(Protocol[Components]):
    """A kind of mixture component, bound to the training rows."""

    def maximise(self, soft_counts: Floats) -> Components:
        """The M-step: the components that best fit soft counts of shape (rows, k)."""

    def scores(self, parameters: Components, rows: Any) -> Floats:
        """log P(row | component) as a fresh array, shape (rows, k)."""

    def log_prior(self, parameters: Components, scores: Floats) -> float:
        """The term that smoothing adds to what the M-step maximises, given the training scores."""


class Mixture(NamedTuple, Generic[Components]):
    """Mixing weights of shape (k,), and their components."""

    weights: Floats
    components: Components


class Expectation(NamedTuple):
    """Soft counts of shape (rows, k), and each row's log-probability under the mixture."""

    soft_counts: Floats
    log_probs: Floats


class MixtureSteps(Generic[Components]):
    """The step function of one EM run. Its statistics are soft counts, shape (rows, k).

    Args:
        family: The kind of component.
        rows: The training rows, which have `counts`.
        reseeds: How many times in all an empty component may take over half of the largest.
        with_prior: Whether the objective includes the log prior. Only runs to the optimum need it.
    """

    def __init__(
        self, family: Family[Components], rows: Any, reseeds: int = 0, *, with_prior: bool = True
    ) -> None:
        self._family, self._rows, self._size = family, rows, float(rows.counts.sum())
        self._reseeds_left, self._with_prior = reseeds, with_prior

    def __call__(self, soft_counts: Floats) -> Step[Mixture[Components]]:
        components = self._family.maximise(soft_counts)
        sizes = column_sums(soft_counts)
        mixture = Mixture(sizes / sizes.sum(), components)
        scores = self._family.scores(components, self._rows)
        log_prior = self._family.log_prior(components, scores) if self._with_prior else 0.0
        soft_counts, log_probs = e_step(scores, mixture.weights, self._rows.counts)
        emptied = np.flatnonzero(sizes < _EMPTY_ROWS)[: self._reseeds_left]
        for component in emptied:
            _reseed(soft_counts, log_probs, component)
        self._reseeds_left -= len(emptied)
        mean = _mean(log_probs, self._rows.counts)
        return Step(mixture, soft_counts, mean, mean + log_prior / self._size, bool(len(emptied)))

    def score(self, mixture: Mixture[Components], rows: Any) -> float:
        """The mean log-likelihood of other rows."""
        scores = self._family.scores(mixture.components, rows)
        return _mean(e_step(scores, mixture.weights, rows.counts).log_probs, rows.counts)


def e_step(scores: Floats, weights: Floats, counts: Floats) -> Expectation:
    """The E-step. It overwrites `scores`, whose memory then holds the soft counts."""
    log_probs, log_weights = np.empty(len(scores)), np.log(np.maximum(weights, 1e-300))

    def update(start: int, stop: int) -> None:
        _e_step(scores[start:stop], log_weights, counts[start:stop], log_probs[start:stop])

    over_ranges(update, len(scores), work=6 * scores.size + 50 * len(scores))
    return Expectation(scores, log_probs)


def column_sums(soft_counts: Floats) -> Floats:
    """The expected number of rows in each component, shape (k,)."""
    # Summing 64 rows side by side gives NumPy a loop long enough to vectorise.
    whole, k = len(soft_counts) // 64 * 64, soft_counts.shape[1]
    folded = soft_counts[:whole].reshape(-1, 64 * k).sum(axis=0).reshape(64, k)
    return folded.sum(axis=0) + soft_counts[whole:].sum(axis=0)


def stacking_weights(scores: Floats, counts: Floats) -> Floats:
    """The maximum-likelihood weights of fixed components, given their scores, shape (rows, k).

    `counts` says how often each row occurs. One extra row is divided equally among the components,
    so that no weight is 0 and a row that any component allows stays possible.
    """
    k = scores.shape[1]
    rows = _Scored(np.ascontiguousarray(np.maximum(scores, -1e200)), counts)
    soft_counts = e_step(rows.scores.copy(), np.full(k, 1 / k), counts).soft_counts
    start = MixtureSteps(_Fixed(), rows), soft_counts
    weights = run_to_optimum([start], _STACKING_STEPS, _STACKING_TOLERANCE).parameters.weights
    return (weights * counts.sum() + 1 / k) / (counts.sum() + 1)


class _Scored(NamedTuple):
    """Rows whose scores, shape (rows, k), are already known."""

    scores: Floats
    counts: Floats


class _Fixed:
    """Components that are already fitted, so that EM learns only their weights."""

    def maximise(self, soft_counts: Floats) -> None:
        return None

    def scores(self, parameters: None, rows: _Scored) -> Floats:
        return rows.scores.copy()

    def log_prior(self, parameters: None, scores: Floats) -> float:
        return 0.0


def _mean(log_probs: Floats, counts: Floats) -> float:
    return float((log_probs * counts).sum() / counts.sum())


def _reseed(soft_counts: Floats, log_probs: Floats, empty: int) -> None:
    """Give an empty component the less probable half of the largest component's rows."""
    largest, order = column_sums(soft_counts).argmax(), np.argsort(log_probs, kind="stable")
    running = soft_counts[order, largest].cumsum()
    moved = order[: max(1, int(np.searchsorted(running, running[-1] / 2)))]
    soft_counts[moved, empty] += soft_counts[moved, largest]
    soft_counts[moved, largest] = 0


@vector_kernel
def _e_step(scores: Floats, log_weights: Floats, counts: Floats, log_probs: Floats) -> None:
    """Replace scores by soft counts in place, and write each row's log-probability.

        joint[r, j]  = scores[r, j] + log_weights[j]
        log_probs[r] = ln sum_j exp(joint[r, j])
        scores[r, j] = counts[r] * exp(joint[r, j] - log_probs[r])

    `scores` has shape (rows, k), `log_weights` (k,), and the others (rows,). Each row's largest
    term is subtracted first, against underflow. The exponentials are taken over a block of rows at
    once, so that they vectorise however small k is.
    """
    k = len(log_weights)
    for start in range(0, len(scores), 256):
        block, block_log_probs = scores[start : start + 256], log_probs[start : start + 256]
        for row in range(len(block)):
            largest = -1e300
            for index in range(k):
                block[row, index] += log_weights[index]
                largest = max(largest, block[row, index])
            for index in range(k):
                block[row, index] -= largest
            block_log_probs[row] = largest
        flat: Any = block.flat
        for index in range(block.size):
            flat[index] = exp(flat[index])
        for row in range(len(block)):
            total = 1e-300
            for index in range(k):
                total += block[row, index]
            scale = counts[start + row] / total
            for index in range(k):
                block[row, index] *= scale
            block_log_probs[row] += log(total)
