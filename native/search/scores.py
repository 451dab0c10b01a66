"""Decomposable scores, in nats, higher is better.

A family's score is the sum of `cell_term` over its table's cells, less the sum of `margin_term`
over its parent configurations, less a penalty per free parameter. Empty cells add nothing.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np

from samefold.data.schema import Floats, Ints
from samefold.models.shared_settings import ScoreName
from samefold.native.kernels.jit import inline, inner_kernel

LIKELIHOOD, K2, BDEU = range(3)


class Criterion(NamedTuple):
    """A score's constants.

    Attributes:
        kind: `LIKELIHOOD` for BIC and AIC, `K2` or `BDEU`.
        penalty: The cost of one free parameter.
        ess: BDeu's equivalent sample size.
        lookup: n ln n, or for K2 ln n!, at every count n.
    """

    kind: int
    penalty: float
    ess: float
    lookup: Floats


def criterion_of(score: ScoreName, ess: float, rows: int, most_states: int) -> Criterion:
    """The constants of a named score for a table of this size."""
    counts = np.arange(rows + most_states + 1, dtype=np.float64)
    logs = np.log(np.maximum(counts, 1))
    if score == "k2":
        return Criterion(K2, 0.0, ess, np.cumsum(logs, dtype=np.longdouble).astype(np.float64))
    penalty = {"bic": float(np.log(rows)) / 2, "aic": 1.0, "bdeu": 0.0}[score]
    return Criterion(BDEU if score == "bdeu" else LIKELIHOOD, penalty, ess, counts * logs)


@inline
def cell_term(criterion: Criterion, count: int, cells: int) -> float:
    """The term of one cell in a table of `cells` cells."""
    if criterion.kind != BDEU:
        return float(criterion.lookup[count])
    return lgamma(count + criterion.ess / cells) - lgamma(criterion.ess / cells) if count else 0.0


@inline
def margin_term(criterion: Criterion, count: int, configurations: int, states: int) -> float:
    """The term of one parent configuration, for a child with `states` states."""
    if criterion.kind == K2:
        return float(criterion.lookup[count + states - 1] - criterion.lookup[states - 1])
    return cell_term(criterion, count, configurations)


@inner_kernel
def table_score(criterion: Criterion, sizes: Ints, states: int, stride: int, merged: int) -> float:
    """The score of a flat count table with the child last, after summing one parent out.

    That parent has `merged` states, `stride` cells apart. With `merged` 1, none is summed out.
    """
    cells = len(sizes) // merged
    score = -criterion.penalty * (cells // states) * (states - 1)
    for outer in range(0, len(sizes), stride * merged):
        for start in range(outer, outer + stride, states):
            margin = 0
            for cell in range(start, start + states):
                count = 0
                for state in range(merged):
                    count += sizes[cell + state * stride]
                margin += count
                score += cell_term(criterion, count, cells)
            score -= margin_term(criterion, margin, cells // states, states)
    return score
