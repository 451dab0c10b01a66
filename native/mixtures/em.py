"""The one EM loop. A family supplies the components' M-step and their scores."""

from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from samefold.data.schema import Floats
from samefold.native.kernels.elementary import exp, log
from samefold.native.kernels.jit import vector_kernel
from samefold.parallel import over_ranges

Parameters = TypeVar("Parameters")

_EMPTY_ROWS = 0.01
_PATIENCE = 4


class Family(Protocol[Parameters]):
    """The components of a mixture, over training rows that it holds."""

    def maximise(self, shares: Floats) -> Parameters:
        """The components that best fit weighted rows, given with shape (rows, k)."""

    def scores(self, parameters: Parameters, rows: Any) -> Floats:
        """log P(row | component) as a fresh array, shape (rows, k)."""


@dataclass(frozen=True)
class Schedule:
    """When EM stops, and whether it restarts an emptied component."""

    max_iter: int
    tol: float
    reseed: bool = False


@dataclass(frozen=True, eq=False)
class Run(Generic[Parameters]):
    """The step that EM ended on, or with validation rows its best step.

    Attributes:
        weights: The mixing weights.
        parameters: The components.
        trace: The mean training log-likelihood after each step up to this one.
        score: The mean log-likelihood of the validation rows, or else of the training rows.
        converged: Whether it stopped before the step limit.
    """

    weights: Floats
    parameters: Parameters
    trace: tuple[float, ...]
    score: float
    converged: bool


def run_em(
    family: Family[Parameters], rows: Any, valid: Any, shares: Floats, schedule: Schedule
) -> Run[Parameters]:
    """Alternate M- and E-steps.

    Args:
        family: The components.
        rows: The training rows, which have `counts`.
        valid: Validation rows, or None. EM stops once their score has stopped rising.
        shares: The start: each row's count divided among the components, shape (rows, k).
        schedule: The stopping rules.
    """
    trace: list[float] = []
    reseeds_left, converged = shares.shape[1] * schedule.reseed, False
    best: Run[Parameters] | None = None
    while len(trace) < schedule.max_iter and not converged:
        parameters, masses = family.maximise(shares), column_sums(shares)
        weights = masses / masses.sum()
        shares = family.scores(parameters, rows)
        totals = expect(shares, weights, rows.counts)
        trace.append(_mean(totals, rows.counts))
        score = trace[-1]
        if valid is not None:
            score = _mean(
                expect(family.scores(parameters, valid), weights, valid.counts), valid.counts
            )
        if best is None or valid is None or score > best.score:
            best = Run(weights, parameters, tuple(trace), score, converged=False)
        settled = len(trace) > 1 and abs(trace[-1] - trace[-2]) < schedule.tol
        converged = settled or len(trace) - len(best.trace) >= _PATIENCE
        for empty in np.flatnonzero(masses < _EMPTY_ROWS)[:reseeds_left]:
            _reseed(shares, totals, empty)
            reseeds_left, converged = reseeds_left - 1, False
    assert best is not None
    return replace(best, converged=converged)


def expect(scores: Floats, weights: Floats, counts: Floats) -> Floats:
    """Turn component scores into each row's count times its responsibilities, in place.

    Returns each row's log-probability under the mixture.
    """
    totals, log_weights = np.empty(len(scores)), np.log(np.maximum(weights, 1e-300))
    over_ranges(
        lambda a, b: _expect(scores[a:b], log_weights, counts[a:b], totals[a:b]),
        len(scores),
        work=6 * scores.size + 50 * len(scores),
    )
    return totals


def column_sums(shares: Floats) -> Floats:
    """Each component's total weight."""
    # Folding many rows into one line gives NumPy a loop long enough to vectorise.
    whole, k = len(shares) // 64 * 64, shares.shape[1]
    folded = shares[:whole].reshape(-1, 64 * k).sum(axis=0).reshape(64, k)
    return folded.sum(axis=0) + shares[whole:].sum(axis=0)


def _mean(totals: Floats, counts: Floats) -> float:
    return float((totals * counts).sum() / counts.sum())


def _reseed(shares: Floats, totals: Floats, empty: int) -> None:
    """Give an emptied component the worse-explained half of the heaviest one's rows."""
    heaviest, order = column_sums(shares).argmax(), np.argsort(totals, kind="stable")
    running = shares[order, heaviest].cumsum()
    moved = order[: max(1, int(np.searchsorted(running, running[-1] / 2)))]
    shares[moved, empty] += shares[moved, heaviest]
    shares[moved, heaviest] = 0


@vector_kernel
def _expect(scores: Floats, log_weights: Floats, counts: Floats, totals: Floats) -> None:
    """Exponentials run over whole blocks of rows, so that they vectorise however small k is."""
    k = len(log_weights)
    for start in range(0, len(scores), 256):
        block, tops = scores[start : start + 256], totals[start : start + 256]
        for row in range(len(block)):
            top = -1e300
            for index in range(k):
                block[row, index] += log_weights[index]
                top = max(top, block[row, index])
            for index in range(k):
                block[row, index] -= top
            tops[row] = top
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
            tops[row] += log(total)
