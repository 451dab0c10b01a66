"""Raw pandas values to integer codes, with or without a known schema."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.binning import DEFAULT_BINS, MOST_UNBINNED_VALUES, Binning, binned_variable
from samefold.data.schema import (
    MISSING,
    UNOBSERVED,
    Codes,
    Floats,
    Variable,
    is_blank,
    ordered_states,
)
from samefold.errors import InputError

# Small whole numbers are encoded a table at a time; the bound keeps their range within int16.
_SMALL_INTEGER = 2**13


def infer_column(
    name: Hashable, values: pd.Series, binning: Binning | None, blanks_are_a_state: bool
) -> tuple[Variable, Codes, Floats | None]:
    """A column's variable, its codes and, where it is binned, its measurements."""
    positions, distinct = _factorize(name, values)
    blank = [is_blank(value) or value == MISSING for value in distinct]
    present = [value for value, skip in zip(distinct, blank, strict=True) if not skip]
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    if binning is None and not declared and _is_measurement(present):
        binning = DEFAULT_BINS

    measurements = None
    if binning is not None:
        numbers = pd.to_numeric(pd.Series([*distinct, None], dtype=object), "coerce")
        measurements = numbers.to_numpy(np.float64)[positions]
        variable = binned_variable(name, measurements, binning)
        labels = ordered_states(set(present) & set(compress(distinct, numbers.isna())))
        variable = replace(variable, states=(*variable.states, *labels))
    elif declared and blanks_are_a_state:
        variable = Variable(name, tuple(distinct) or (MISSING,))
    else:
        states = tuple(present) if declared else ordered_states(_whole_if_all_are(present))
        variable = Variable(name, states or (MISSING,) * blanks_are_a_state)

    has_blanks = (any(blank) and not (declared and binning is None)) or (positions < 0).any()
    if blanks_are_a_state and has_blanks and MISSING not in variable.states:
        variable = replace(variable, states=(*variable.states, MISSING))
    return variable, _lookup(variable, distinct, variable.missing_code)[positions], measurements


def encode_column(variable: Variable, values: pd.Series, blank_code: int) -> Codes:
    """The codes of raw values under a known variable."""
    if variable.edges is not None and values.dtype.kind in "iuf":
        return bin_codes(variable, values.to_numpy(np.float64, na_value=np.nan), blank_code)
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.remove_unused_categories()
    positions, distinct = _factorize(variable.name, values)
    return _lookup(variable, distinct, blank_code)[positions]


def bin_codes(variable: Variable, measurements: Floats, blank_code: int) -> Codes:
    """The bin of each measurement."""
    codes = np.searchsorted(variable.edges or (), measurements).astype(np.int16)
    codes[np.isnan(measurements)] = blank_code
    return codes


def small_integers(frame: pd.DataFrame) -> Codes | None:
    """A frame of small whole numbers as one fresh array, shape (columns, rows); else None."""
    if not all(isinstance(kind, np.dtype) and kind.kind in "iu" for kind in set(frame.dtypes)):
        return None
    values = frame.to_numpy()
    if values.dtype.kind not in "iu" or not values.size:
        return None
    # One pass settles the usual case, in which nothing is negative.
    if not 0 <= np.bitwise_or.reduce(values, axis=None) < _SMALL_INTEGER and (
        values.min() < -_SMALL_INTEGER or values.max() > _SMALL_INTEGER
    ):
        return None
    return np.ascontiguousarray(values.astype(np.int16).T)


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


def _factorize(name: Hashable, values: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the distinct values, with -1 for NaN."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.codes.to_numpy(), values.cat.categories.tolist()
    try:
        positions, distinct = pd.factorize(values)
    except TypeError as error:
        raise InputError(f"Column {name!r} holds values that are not labels: {error}.") from None
    return positions, [v.item() if isinstance(v, np.generic) else v for v in distinct.tolist()]


def _lookup(variable: Variable, distinct: list[Any], blank_code: int) -> Codes:
    """Codes of the distinct values, then the blank code, which position -1 selects."""

    def code(value: Any) -> int:
        if value == MISSING and variable.missing_code == UNOBSERVED:
            return UNOBSERVED
        declared = isinstance(value, str) and value == "" and value in variable.states
        return blank_code if is_blank(value) and not declared else variable.code(value)

    if variable.edges is None:
        return np.array([*map(code, distinct), blank_code], dtype=np.int16)
    numbers = pd.to_numeric(pd.Series([*distinct, None], dtype=object), "coerce")
    codes = bin_codes(variable, numbers.to_numpy(np.float64), blank_code)
    for position in np.flatnonzero(numbers.isna().to_numpy()[:-1]):
        codes[position] = code(distinct[position])
    return codes


def _is_measurement(distinct: list[Any]) -> bool:
    return (
        len(distinct) > MOST_UNBINNED_VALUES
        and all(isinstance(value, int | float) for value in distinct)
        and not all(float(value).is_integer() for value in distinct)
    )


def _whole_if_all_are(distinct: list[Any]) -> list[Any]:
    # pandas turns a column of integers into floats as soon as one cell is blank.
    if all(isinstance(value, float) and value.is_integer() for value in distinct):
        return [int(value) for value in distinct]
    return distinct
