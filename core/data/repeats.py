"""Rows whose numbers are repeated exactly, although chance could not have repeated them.

The harness has a finer test, for any table. This one serves a direct `fit`, where a density would
otherwise choose the settings that memorise such copies.
"""

import numpy as np
import pandas as pd

from samefold.data.dataset import Dataset
from samefold.data.distinct import distinct_rows
from samefold.data.rounding import Rounding
from samefold.data.schema import Ints

# These are rules of thumb, not tuned by any recorded measurement.
_MOST_EXPECTED = 0.1
"""A repeat is a copy if independent columns would give its row fewer twins than this."""
_FEWEST_COPIED_ROWS, _LEAST_SHARE = 5, 0.05
"""Fewer copies sway no choice of settings."""
_HEAP = 4
"""A row with this many times the usual number of copies is a heap, such as exact zeros."""


def identical_rows(data: Dataset) -> Ints:
    """A code per row, which rows share if their states and numbers are all equal.

    The codes count up from 0, in order of first appearance.
    """
    pattern = distinct_rows(data.columns).which
    for name in data.schema.real_names:
        if pattern.max(initial=0) + 1 < len(data) and name in data.measurements:
            codes = pd.factorize(data.measurements[name])[0]
            pattern = pd.factorize(pattern * (len(data) + 1) + codes + 1)[0]
    return pattern


def copy_groups(data: Dataset) -> Ints | None:
    """A code per row that copies share; None if a table with real columns has hardly any."""
    pattern, total = identical_rows(data), data.n_observations
    sizes = np.bincount(pattern, data.counts)[pattern]
    if not (rows := np.flatnonzero(sizes > 1)).size or (sizes == total).all():
        return None
    log_expected = np.log(total - sizes[rows])
    for variable, codes in zip(data.schema, data.columns, strict=True):
        # A value's chance is its share of the other rows, and a little more in case it has none.
        cells, unseen = codes + 1, 1 / total
        if variable.kind == "real" and (values := data.measurements.get(variable.name)) is not None:
            rounding = Rounding.of(values, data.counts)
            cells, unseen = pd.factorize(values)[0] + 1, rounding.step / rounding.spread / 4
        others = np.bincount(cells, data.counts)[cells[rows]] - sizes[rows]
        log_expected += np.log(others / total + unseen)
    copies = rows[log_expected < np.log(_MOST_EXPECTED)]
    _, first = np.unique(pattern[copies], return_index=True)
    multiples = sizes[copies[first]]
    if len(multiples) < _FEWEST_COPIED_ROWS:
        return None
    most = _HEAP * np.median(multiples)
    if (multiples[multiples <= most] - 1).sum() < _LEAST_SHARE * total:
        return None
    groups = len(data) + np.arange(len(data))
    copies = copies[sizes[copies] <= most]
    groups[copies] = pattern[copies]
    return pd.factorize(groups)[0]
