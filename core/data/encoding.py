"""One column's raw values to integer codes: its states, and the bins of a measurement."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import compress, pairwise
from typing import Any, Final, Literal, NamedTuple

import numpy as np
import pandas as pd

from samefold.data.rounding import Rounding, sorted_finite
from samefold.data.schema import (
    MISSING,
    UNOBSERVED,
    Codes,
    ColumnKind,
    Floats,
    Ints,
    Variable,
    is_blank,
    ordered_states,
)
from samefold.errors import MAX_STATES, InputError, LimitError
from samefold.parallel import thread_map

# A rule of thumb: a block this long stays in the cache.
_ROWS_PER_BLOCK = 2**16

# Rules of thumb that change no result. A binary search is slower than a few comparisons.
_SAMPLE_SIZES, _MOST_EDGES_COMPARED = (28, 128, 2048), 12

Binning = int | Literal["ceil"] | Sequence[float]
"""A number of quantile bins, "ceil" to round up to whole numbers, or the inner edges."""

REAL: Final = "real"
"""In place of a `Binning`: the column stays real, and discrete models get the default bins."""
ColumnBinning = Binning | Literal["real"]

# These four are conventions. None was tuned on scores.
DEFAULT_BINS = 5
MOST_UNBINNED_VALUES = 20
"""A column of fractional numbers with more distinct values than this is a measurement."""
MOST_UNBINNED_INTEGERS = 50
MOST_LABELS_AMONG_NUMBERS = 5

_CODE_NAME = re.compile(
    r"(^|[\W_])(zip|postal|plz|fips|isbn)($|[\W_\d])|(zip|code|id|(^|[\W_])key)$", re.IGNORECASE
)
_WORD_IN_ID = re.compile(
    r"(paid|(^|[\W_])(aid|bid|mid|kid|grid)|acid|valid|lipid|fluid|liquid|solid|humid|covid|oid)$"
)

# The bound keeps a column's range within int16.
_SMALL = 2**13
# A rule of thumb: from this many rows, a thread per column repays taking the frame apart.
_TALL = 2**15


class Factors(NamedTuple):
    """A column by its distinct values.

    Attributes:
        positions: Row i holds `distinct[positions[i]]`, or is blank at -1.
        distinct: The values.
        declared: Whether they are the states, in order, even where no row has one.
        ordered: Whether that order is a ranking.
        dtype: The type of the frame's column, if they come from one.
    """

    positions: np.ndarray
    distinct: list[Any]
    declared: bool = True
    ordered: bool = False
    dtype: Any = None

    @classmethod
    def of(cls, name: Hashable, values: pd.Series) -> "Factors":
        """The factors of a frame's column."""
        if isinstance(values.dtype, pd.CategoricalDtype):
            categories = values.dtype.categories.tolist()
            return cls(values.array.codes, categories, True, values.cat.ordered, values.dtype)
        try:
            positions, distinct = pd.factorize(values.array)
        except TypeError as error:
            raise InputError(
                f"Column {name!r} holds values that are not labels: {error}."
            ) from None
        plain = [v.item() if isinstance(v, np.generic) else v for v in distinct.tolist()]
        return cls(positions, plain, declared=False, dtype=values.dtype)

    def categorical(self) -> pd.Categorical:
        """The values by row."""
        return pd.Categorical.from_codes(self.positions, self.distinct, validate=False)


class Measurements(NamedTuple):
    """A column that is plainly a measurement, by its numbers.

    Attributes:
        numbers: The number in each row, or NaN for a blank or a label.
        dtype: The type of the frame's column, if they come from one.
        labels: The labels among the numbers, such as "<0.5", with -1 in all other rows.
    """

    numbers: Floats
    dtype: Any = None
    labels: Factors | None = None


def column_of(name: Hashable, values: pd.Series) -> Factors | Measurements:
    """A frame's column. If a sample shows it to be a measurement, its values are never listed."""
    if values.dtype.kind in "iuf" and len(values) > MOST_UNBINNED_VALUES:
        numbers = values.to_numpy(np.float64, na_value=np.nan, copy=True)
        for size in _SAMPLE_SIZES:
            sample = numbers[:: 1 + len(numbers) // size]
            if is_measurement(list(set(sample[sample == sample].tolist())), name):
                return Measurements(numbers, values.dtype)
    return Factors.of(name, values)


def infer_column(
    name: Hashable,
    factors: Factors | Measurements,
    binning: ColumnBinning | None,
    blanks_are_a_state: bool,
    general: Binning | None = None,
    counts: Ints | None = None,
) -> tuple[Variable, np.ndarray, Floats | None]:
    """A column's variable, its codes and, where it is binned, its measurements.

    `binning` was given for this column, and `general` for all. Quantiles follow `counts`.
    """
    if isinstance(factors, Measurements):
        binning = (REAL if general is None else general) if binning is None else binning
        return _infer_measurements(name, factors, binning, blanks_are_a_state, counts)

    positions, distinct, declared, ordered, dtype = factors
    blank = [is_blank(value) or value == MISSING for value in distinct]
    present = [value for value, skip in zip(distinct, blank, strict=True) if not skip]
    if binning is None and not declared:
        binning = usual_binning(name, present, general)

    measurements = None
    if binning is not None:
        numbers = _as_numbers(distinct)
        measurements = numbers[positions]
        variable = binned_variable(name, measurements, binning, counts)
        labels = ordered_states(set(present) & set(compress(distinct, np.isnan(numbers))))
        variable = replace(variable, states=(*variable.states, *labels))
    elif declared and blanks_are_a_state:
        variable = Variable(name, tuple(distinct) or (MISSING,))
    else:
        states = tuple(present) if declared else ordered_states(_whole_if_all_are(present))
        variable = Variable(name, states or (MISSING,) * blanks_are_a_state)

    variable = replace(variable, kind="ordered" if ordered else variable.kind, dtype=dtype)
    has_blanks = (any(blank) and not (declared and binning is None)) or positions.min() < 0
    if blanks_are_a_state and has_blanks and MISSING not in variable.states:
        variable = replace(variable, states=(*variable.states, MISSING))
    return variable, _coded(variable, factors, variable.missing_code), measurements


def _infer_measurements(
    name: Hashable,
    column: Measurements,
    binning: ColumnBinning,
    blanks_are_a_state: bool,
    counts: Ints | None,
) -> tuple[Variable, np.ndarray, Floats]:
    numbers, dtype, labels = column
    states: tuple[Hashable, ...] = ()
    is_blank_row = np.isnan(numbers)
    if labels is not None:
        is_blank_row &= labels.positions < 0
        # In a binned column, even a label such as 007 is the number that it spells.
        spelt = _as_numbers(labels.distinct)
        states = ordered_states(compress(labels.distinct, np.isnan(spelt)))
        if len(states) < len(labels.distinct):
            numbers = np.where(labels.positions < 0, numbers, spelt[labels.positions])
    states += (MISSING,) * (blanks_are_a_state and bool(is_blank_row.any()))
    variable = binned_variable(name, numbers, binning, counts)
    variable = replace(variable, states=variable.states + states, dtype=dtype)
    codes = bin_codes(variable, numbers, variable.missing_code)
    if labels is not None:
        np.copyto(codes, _coded(variable, labels, UNOBSERVED), where=labels.positions >= 0)
    return variable, codes, numbers


def _as_numbers(distinct: list[Any]) -> Floats:
    """The number of each value or else NaN, then the NaN that position -1 selects."""
    return pd.to_numeric(pd.Series([*distinct, None], dtype=object), "coerce").to_numpy(np.float64)


def encode_column(variable: Variable, values: pd.Series, blank_code: int) -> np.ndarray:
    """The codes of raw values under a known variable."""
    if variable.edges is not None and values.dtype.kind in "iuf":
        return bin_codes(variable, values.to_numpy(np.float64, na_value=np.nan), blank_code)
    factors = Factors.of(variable.name, values)
    try:
        return _coded(variable, factors, blank_code)
    except InputError:
        if not factors.declared:
            raise
    # A category that no row has need not be a state.
    used = Factors.of(variable.name, values.cat.remove_unused_categories())
    return _coded(variable, used, blank_code)


def raw_values(variable: Variable, codes: Codes, numbers: Floats | None) -> Any:
    """The values behind a column's codes, in the type that a frame gave or else the plainest."""
    dtype = variable.dtype
    if variable.kind == "real" and numbers is not None:
        is_whole = dtype.kind in "iu" if dtype is not None else True
        is_whole = is_whole and bool(np.isfinite(numbers).all()) and not (numbers % 1).any()
        return numbers.astype(np.int64 if is_whole else np.float64)
    labels = [state for state in variable.states if state != MISSING]
    positions = np.where(codes == variable.missing_code, UNOBSERVED, codes)
    if variable.missing_code >= 0:
        positions -= positions > variable.missing_code
    categories = pd.Index(labels, tupleize_cols=False)
    values = pd.Categorical.from_codes(positions, categories, variable.kind == "ordered")
    if variable.kind != "categorical" or isinstance(dtype, pd.CategoricalDtype):
        return values
    plain = pd.Series(np.asarray(values))
    return plain.astype(
        np.float64 if dtype is not None and dtype.kind == "f" else plain.dtype
    ).array


def looked_up(table: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """`table[positions]`. NumPy widens positions to 64 bits first, so it gets a block at a time."""
    out = np.empty(len(positions), table.dtype)
    for start in range(0, len(out), _ROWS_PER_BLOCK):
        block = slice(start, start + _ROWS_PER_BLOCK)
        table.take(positions[block], out=out[block], mode="wrap")
    return out


def _coded(variable: Variable, factors: Factors, blank_code: int) -> np.ndarray:
    if blank_code == UNOBSERVED and tuple(factors.distinct) == variable.states:
        return factors.positions
    return looked_up(_lookup(variable, factors.distinct, blank_code), factors.positions)


def bin_codes(variable: Variable, measurements: Floats, blank_code: int) -> Codes:
    """The bin of each measurement."""
    if len(edges := variable.edges or ()) > _MOST_EDGES_COMPARED:
        codes = np.searchsorted(edges, measurements).astype(np.int16)
    else:
        codes = np.zeros(len(measurements), dtype=np.int16)
        for edge in edges:
            codes += measurements > edge
    codes[np.isnan(measurements)] = blank_code
    return codes


def _lookup(variable: Variable, distinct: list[Any], blank_code: int) -> Codes:
    """Codes of the distinct values, then the blank code, which position -1 selects."""

    def code(value: Any) -> int:
        if value == MISSING and variable.missing_code == UNOBSERVED:
            return UNOBSERVED
        declared = isinstance(value, str) and value == "" and value in variable.states
        return blank_code if is_blank(value) and not declared else variable.code(value)

    if variable.edges is None:
        return np.array([*map(code, distinct), blank_code], dtype=np.int16)
    numbers = _as_numbers(distinct)
    codes = bin_codes(variable, numbers, blank_code)
    for position in np.flatnonzero(np.isnan(numbers[:-1])):
        codes[position] = code(distinct[position])
    return codes


def _whole_if_all_are(distinct: list[Any]) -> list[Any]:
    # pandas turns a column of integers into floats as soon as one cell is blank.
    if all(isinstance(value, float) and value.is_integer() for value in distinct):
        return [int(value) for value in distinct]
    return distinct


def is_measurement(distinct: Sequence[Any], name: Hashable = None) -> bool:
    """Whether a column with these distinct values has too many numbers to make each a state.

    Whole numbers are codes, such as zip codes, if the column's name or a leading zero says so.
    """
    if len(distinct) <= MOST_UNBINNED_VALUES:
        return False
    numbers = _numbers_among(distinct)
    if len(distinct) - len(numbers) > MOST_LABELS_AMONG_NUMBERS:
        return False
    if not all(isinstance(number, int) or number.is_integer() for number in numbers):
        return len(numbers) > MOST_UNBINNED_VALUES
    padded = (text for text in distinct if isinstance(text, str) and re.fullmatch(r"0\d{3,}", text))
    is_code = any(padded) or (isinstance(name, str) and _names_codes(name))
    return len(numbers) > MOST_UNBINNED_INTEGERS and not is_code


def _names_codes(name: str) -> bool:
    """`zip` and `schid` do, while `paid` does not."""
    return bool(_CODE_NAME.search(name)) and not _WORD_IN_ID.search(name.lower())


def usual_binning(
    name: Hashable, distinct: Sequence[Any], general: Binning | None
) -> ColumnBinning | None:
    """The one rule for a column of a file or a frame that the user has not named in `bins`.

    `general` is the binning that the user gave for all columns. It takes fractions too.
    """
    if is_measurement(distinct, name):
        return REAL if general is None else general
    if general is None:
        return None
    numbers = _numbers_among(distinct)
    has_fractions = any(isinstance(number, float) and not number.is_integer() for number in numbers)
    return general if has_fractions and len(numbers) == len(distinct) else None


def _numbers_among(values: Sequence[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, int | float)]


def binned_variable(
    name: Hashable, values: Floats, binning: ColumnBinning, counts: Ints | None = None
) -> Variable:
    """The variable whose states are bins of `values`, each `counts` times over. NaN is ignored."""
    finite, counts = sorted_finite(values, counts)
    if not finite.size:
        raise InputError(f"Column {name!r} has no numbers to bin.")
    if isinstance(binning, str):
        if binning == REAL:
            return _real_variable(name, finite, counts)
        if binning != "ceil":
            raise InputError(f"Bins are a count, 'ceil' or a list of edges; got {binning!r}.")
        return _rounded_up(name, finite)
    if isinstance(binning, int | np.integer):
        return _with_edges(name, _quantile_edges(name, finite, int(binning), counts))
    edges = [float(edge) for edge in binning]
    if not np.isfinite(edges).all() or any(low >= high for low, high in pairwise(edges)):
        raise InputError(f"The bin edges of {name!r} must be finite and increase; got {edges}.")
    return _with_edges(name, edges)


def _real_variable(name: Hashable, values: Floats, counts: Ints | None) -> Variable:
    """The real column of these sorted values."""
    edges = _quantile_edges(name, values, DEFAULT_BINS, counts)
    variable = _with_edges(name, edges, "real")
    ends = values.searchsorted(edges, "right") - 1
    is_repeated = (values[ends - 1] == values[ends]) | (counts is not None and counts[ends] > 1)
    if not is_repeated.any():
        return variable
    return replace(
        variable, leeways=tuple(Rounding.of(values, counts).leeways(values[ends]).tolist())
    )


def _rounded_up(name: Hashable, values: Floats) -> Variable:
    low, high = int(np.ceil(values.min())), int(np.ceil(values.max()))
    if high - low >= MAX_STATES:
        raise LimitError(
            f"Rounding {name!r} up gives {high - low + 1:,} states; the limit is "
            f"{MAX_STATES:,}. Set `bins` to a number of quantile bins."
        )
    edges = tuple(map(float, range(low, high)))
    return Variable(name, tuple(range(low, high + 1)), edges, kind="ordered")


def _quantile_edges(name: Hashable, values: Floats, bins: int, counts: Ints | None) -> list[float]:
    """The inner edges of equally full bins of sorted values."""
    if not 1 <= bins <= MAX_STATES:
        raise InputError(f"Column {name!r} needs 1 to {MAX_STATES:,} bins; got {bins}.")
    # An edge is the least value that has its share of the rows at or below it.
    levels = np.arange(1, bins) / bins
    if counts is None:
        places = np.ceil(levels * len(values)).astype(np.int64) - 1
    else:
        places = np.searchsorted(counts.cumsum(), levels * counts.sum())
    # An edge at the maximum would leave an empty last bin, so it moves to the value below.
    below_top = values.searchsorted(values[-1]) - 1
    return sorted(set(values[np.minimum(places, below_top)].tolist())) if below_top >= 0 else []


def _with_edges(name: Hashable, edges: list[float], kind: ColumnKind = "ordered") -> Variable:
    texts = [f"{edge:.6g}" for edge in edges]
    if len(set(texts)) < len(texts):
        texts = [np.format_float_positional(edge, trim="-") for edge in edges]
    bounds = ["-inf", *texts]
    labels = [f"({low}, {high}]" for low, high in pairwise(bounds)] + [f"({bounds[-1]}, inf)"]
    return Variable(name, tuple(labels), tuple(edges), kind=kind)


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
