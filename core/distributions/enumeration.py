"""Exact answers from nothing but a row scorer, by listing the values of unobserved cells."""

from collections.abc import Callable, Iterator, Sequence
from math import prod

import numpy as np

from samefold.data.schema import Codes, Floats, Ints, Schema
from samefold.errors import InferenceLimitError

RowScorer = Callable[[Codes], Floats]

MAX_COMPLETIONS = 2**20
_CELLS_PER_BATCH = 2**23


def joint_states(sizes: Sequence[int] | Ints, start: int = 0, stop: int | None = None) -> Codes:
    """Combinations of codes, the last column varying fastest; shape (len(sizes), combinations)."""
    rest = np.arange(start, prod(map(int, sizes)) if stop is None else stop)
    codes = np.empty((len(sizes), len(rest)), dtype=np.int16)
    for position in reversed(range(len(sizes))):
        rest, codes[position] = np.divmod(rest, sizes[position])
    return codes


def log_sum_exp(values: Floats, axis: int) -> Floats:
    """The log of the summed exponentials, which is -inf where all the values are."""
    top = values.max(axis=axis, keepdims=True)
    top[top == -np.inf] = 0
    shifted = values - top
    with np.errstate(divide="ignore"):
        return np.log(np.exp(shifted, out=shifted).sum(axis=axis)) + top.squeeze(axis)


def log_joint(score: RowScorer, schema: Schema, columns: Codes, targets: Sequence[int]) -> Floats:
    """The score of each row with each joint state of the targets; (rows, joint states)."""
    sizes = schema.cardinalities[list(targets)]
    count, batch = prod(sizes.tolist()), max(1, _CELLS_PER_BATCH // len(schema))
    if len(targets) == columns.shape[1] == 1:
        # A single question is the usual one, and is too small to repay the batching.
        rows = columns.repeat(count, axis=1)
        rows[targets[0]] = range(count)
        return score(rows)[None]
    out = np.empty((columns.shape[1], count))
    for first_state in range(0, count, batch):
        states = joint_states(sizes, first_state, min(count, first_state + batch))
        width, step = states.shape[1], max(1, batch // states.shape[1])
        for start in range(0, len(out), step):
            rows = columns[:, start : start + step].repeat(width, axis=1)
            rows[list(targets)] = np.tile(states, rows.shape[1] // width)
            scores = score(rows).reshape(-1, width)
            out[start : start + step, first_state : first_state + width] = scores
    return out


def log_marginal(score: RowScorer, schema: Schema, columns: Codes) -> Floats:
    """The log of each row's summed completions."""
    out = np.empty(columns.shape[1])
    for rows, _, scores in _completions(score, schema, columns):
        out[rows] = log_sum_exp(scores, axis=1)
    return out


def most_probable(score: RowScorer, schema: Schema, columns: Codes) -> Codes:
    """Each row's completion of highest score, by states other than "?"."""
    out = columns.copy()
    for rows, hidden, scores in _completions(score, schema, columns):
        states = joint_states(schema.cardinalities[hidden])
        real = np.flatnonzero((states != schema.missing_codes[hidden, None]).all(axis=0))
        out[np.array(hidden, np.intp)[:, None], rows] = states[
            :, real[scores[:, real].argmax(axis=1)]
        ]
    return out


def _completions(
    score: RowScorer, schema: Schema, columns: Codes
) -> Iterator[tuple[Ints, list[int], Floats]]:
    """Batches of rows that lack the same columns, with those columns and the scores."""
    patterns, which = np.unique(columns < 0, axis=1, return_inverse=True)
    counts = [prod(schema.cardinalities[pattern].tolist()) for pattern in patterns.T]
    if max(counts) > MAX_COMPLETIONS:
        raise InferenceLimitError(
            f"This model sums over unobserved cells one value at a time, and a row has more than "
            f"{MAX_COMPLETIONS:,} completions."
        )
    groups = np.split(np.argsort(which, kind="stable"), np.bincount(which).cumsum()[:-1])
    for pattern, count, group in zip(patterns.T, counts, groups, strict=True):
        hidden, step = np.flatnonzero(pattern).tolist(), max(1, _CELLS_PER_BATCH // count)
        for start in range(0, len(group), step):
            rows = group[start : start + step]
            yield rows, hidden, log_joint(score, schema, columns[:, rows], hidden)
