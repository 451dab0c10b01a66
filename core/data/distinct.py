"""A table's distinct rows, which is all that a likelihood needs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from samefold.data.schema import Codes, Floats, Ints, Schema


class DistinctRows(NamedTuple):
    """Distinct rows in order of first appearance.

    Attributes:
        columns: Their codes, shape (columns, distinct rows).
        counts: How often each occurs.
        which: For each original row, its position here.
    """

    columns: Codes
    counts: Ints
    which: Ints


def distinct_rows(columns: Codes) -> DistinctRows:
    """Collapse repeated rows."""
    key, span = np.zeros(columns.shape[1], dtype=np.int64), 1
    for codes, size in zip(columns, (columns.max(axis=1, initial=0) + 2).tolist(), strict=True):
        if span * size >= 2**62:
            key, seen = pd.factorize(key)
            span = len(seen)
            if span == len(key):
                break
        key *= size
        key += codes
        span *= size
    which, seen = pd.factorize(key)
    first = np.empty(len(seen), dtype=np.int64)
    first[which] = np.arange(len(which))
    kept = columns.take(first, axis=1)
    kept.flags.writeable = False
    return DistinctRows(kept, np.bincount(which), which)


def one_hot(schema: Schema, columns: Codes) -> Floats:
    """An indicator per state, shape (rows, all states). An unobserved cell sets none."""
    indicators = np.zeros((columns.shape[1], schema.first_state[-1]))
    positions, rows = np.nonzero(columns >= 0)
    indicators[rows, schema.first_state[positions] + columns[positions, rows]] = 1
    return indicators
