"""Ways to turn a measurement into states."""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from samefold.data.schema import Floats, Variable
from samefold.errors import InputError, LimitError
from samefold.limits import MAX_STATES

Binning = int | Literal["ceil"] | Sequence[float]
"""A number of quantile bins, "ceil" to round up to whole numbers, or the inner edges."""

DEFAULT_BINS = 5
MOST_UNBINNED_VALUES = 20
"""A column of fractional numbers with more distinct values than this is a measurement."""


def binned_variable(name: Hashable, values: Floats, binning: Binning) -> Variable:
    """The variable whose states are bins of `values`. NaN is ignored."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        raise InputError(f"Column {name!r} has no numbers to bin.")
    if isinstance(binning, str):
        if binning != "ceil":
            raise InputError(f"Bins are a count, 'ceil' or a list of edges; got {binning!r}.")
        return _rounded_up(name, finite)
    if isinstance(binning, int | np.integer):
        return _with_edges(name, _quantile_edges(name, finite, int(binning)))
    edges = [float(edge) for edge in binning]
    if not np.isfinite(edges).all() or any(low >= high for low, high in pairwise(edges)):
        raise InputError(f"The bin edges of {name!r} must be finite and increase; got {edges}.")
    return _with_edges(name, edges)


def _rounded_up(name: Hashable, values: Floats) -> Variable:
    low, high = int(np.ceil(values.min())), int(np.ceil(values.max()))
    if high - low >= MAX_STATES:
        raise LimitError(
            f"Rounding {name!r} up gives {high - low + 1:,} states; the limit is "
            f"{MAX_STATES:,}. Set `bins` to a number of quantile bins."
        )
    return Variable(name, tuple(range(low, high + 1)), tuple(map(float, range(low, high))))


def _quantile_edges(name: Hashable, values: Floats, count: int) -> list[float]:
    if not 1 <= count <= MAX_STATES:
        raise InputError(f"Column {name!r} needs 1 to {MAX_STATES:,} bins; got {count}.")
    edges = np.quantile(values, np.arange(1, count) / count, method="inverted_cdf")
    # An edge at the maximum would leave an empty last bin, so it moves to the value below.
    below_top = values[values < values.max()]
    return np.unique(np.minimum(edges, below_top.max())).tolist() if below_top.size else []


def _with_edges(name: Hashable, edges: list[float]) -> Variable:
    texts = [np.format_float_positional(edge, trim="-") for edge in edges]
    short = [f"{edge:.6g}" for edge in edges]
    bounds = ["-inf", *(short if len(set(short)) == len(short) else texts)]
    labels = [f"({low}, {high}]" for low, high in pairwise(bounds)] + [f"({bounds[-1]}, inf)"]
    return Variable(name, tuple(labels), tuple(edges))
