"""Frames of small whole numbers, which are encoded without looking any value up."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from samefold.data.schema import Codes, Variable
from samefold.parallel import thread_map

# The bound keeps a column's range within int16.
_SMALL = 2**13
_TALL = 2**15
_ROWS_PER_BLOCK = 2**17


def small_integers(frame: pd.DataFrame) -> Codes | None:
    """A frame of small whole numbers as one fresh array, shape (columns, rows); else None."""
    if not all(isinstance(kind, np.dtype) and kind.kind in "iu" for kind in set(frame.dtypes)):
        return None
    out = np.empty(frame.shape[::-1], dtype=np.int16)
    if len(frame) < _TALL:
        return out if _narrowed(frame.to_numpy().T, out) else None

    def narrow(pair: tuple[np.ndarray, Codes]) -> bool:
        """A block is still in the cache when it is read the second time."""
        blocks = (slice(at, at + _ROWS_PER_BLOCK) for at in range(0, len(frame), _ROWS_PER_BLOCK))
        return all(_narrowed(pair[0][block], pair[1][block]) for block in blocks)

    columns = (values.to_numpy() for _, values in frame.items())
    return out if all(thread_map(narrow, zip(columns, out, strict=True), out.size // 4)) else None


def infer_integers(names: list[Hashable], columns: Codes) -> list[Variable]:
    """The variables of `small_integers`' result, which is turned into codes in place."""
    variables = []
    lows, highs = columns.min(axis=1).tolist(), columns.max(axis=1).tolist()
    for name, column, low, high in zip(names, columns, lows, highs, strict=True):
        if low:
            column -= low
        states = list(range(low, high + 1))
        surely_all = len(states) <= 2 or np.bincount(column[:2048], minlength=len(states)).all()
        if not (surely_all or (seen := np.bincount(column) > 0).all()):
            states = (np.flatnonzero(seen) + low).tolist()
            column[:] = (np.cumsum(seen) - 1)[column]
        variables.append(Variable(name, tuple(states)))
    return variables


def _narrowed(values: np.ndarray, out: Codes) -> bool:
    """Copy the values to `out` if they are small, and say whether they were."""
    if values.dtype.kind not in "iu" or not values.size:
        return False
    # One pass settles the usual case, in which nothing is negative.
    if not 0 <= np.bitwise_or.reduce(values, axis=None) < _SMALL and (
        values.min() < -_SMALL or values.max() > _SMALL
    ):
        return False
    out[...] = values
    return True
