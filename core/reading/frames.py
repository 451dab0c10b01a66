"""The cells of a table that a library has read, as for Parquet and SPSS files."""

import re

import numpy as np
import pandas as pd

from samefold.data.encoding import MOST_UNBINNED_INTEGERS
from samefold.data.schema import Floats, Ints
from samefold.reading.cells import Cells, RawTable, numbered
from samefold.reading.unlisted import MOST_LISTED_TEXTS, NumericStore, UnlistedCells

# A rule of thumb that changes no result.
_SAMPLED_ROWS = 4096

_LONG_EXPONENT = 1e100
"""From here on, `parse_number` does not take a float's text for a number."""


def table_of_frame(source_name: str, frame: pd.DataFrame, form: str) -> RawTable:
    """The table that a library has read from a file in the format `form`."""
    names, notes = numbered(list(map(str, frame.columns)))
    pairs = zip(names, frame.items(), strict=True)
    columns = {name: _cells(values) for name, (_, values) in pairs}
    return RawTable(source_name, columns, notes=[f"Read {source_name} as {form}.", *notes])


def _cells(values: pd.Series) -> Cells:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return Cells.of_declared(values.array)
    if values.dtype.kind in "iuf" and len(values) > MOST_LISTED_TEXTS:
        sample = values.iloc[:: 1 + len(values) // _SAMPLED_ROWS]
        if sample.nunique() > MOST_UNBINNED_INTEGERS:
            return UnlistedCells(_NumberStore(values))
    return Cells.of(values.map(str, na_action="ignore") if values.dtype == object else values)


class _NumberStore(NumericStore):
    """A column that a binary format stores as numbers."""

    def __init__(self, values: pd.Series) -> None:
        super().__init__(len(values))
        self._values = values

    def listed(self, rows: Ints) -> Cells:
        return Cells.of(self._values.iloc[rows])

    def first_texts(self, most: int) -> list[str]:
        return list(map(str, np.unique(self._values.dropna().to_numpy())[:most].tolist()))

    def plain_numbers(self, decimal: str) -> Floats:
        if decimal == "," and self._values.dtype.kind == "f":
            return np.full(self.size, np.nan)
        # Adding zero makes a copy, and turns -0.0 into 0.0.
        numbers = self._values.to_numpy(np.float64, na_value=np.nan) + 0.0
        numbers[(numbers >= _LONG_EXPONENT) | (numbers <= -_LONG_EXPONENT)] = np.nan
        return numbers

    def has_match(self, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.fullmatch, self.first_texts(self.size)))
