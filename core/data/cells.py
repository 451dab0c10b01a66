"""Rows as a density reads them: the numbers of real columns, and a code for everything else.

A real column may hold labels beside its numbers, such as the blank "?". Whether a cell is a number,
and if not which label, is a categorical variable of its own. `categorical_part` is the schema with
that variable in each real column's place.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from samefold.data.dataset import Dataset
from samefold.data.encoding import bin_codes
from samefold.data.schema import MISSING, UNOBSERVED, Codes, Floats, Schema, Variable, frozen
from samefold.errors import InputError, UnsupportedError

NUMBER = 0
"""The code of a real column's cell that is a number."""


def bin_count(variable: Variable) -> int:
    """How many of a real column's states are bins. Its labels follow them."""
    return len(variable.edges or ()) + 1


def categorical_part(schema: Schema) -> Schema:
    """The schema in which a real column's states are "a number", and then its labels."""
    return Schema(
        tuple(
            Variable(v.name, ("a number", *v.states[bin_count(v) :])) if v.kind == "real" else v
            for v in schema
        )
    )


class Cells(NamedTuple):
    """Rows of a schema.

    Attributes:
        codes: Under the schema's `categorical_part`, with -1 for unobserved; shape (columns, rows).
        numbers: Shape (real columns, rows). NaN is a cell that is no number, or an unknown one.
    """

    codes: Codes
    numbers: Floats

    @classmethod
    def of(cls, data: Dataset) -> "Cells":
        """The cells of a table, or an error if a real column's are not all usable."""
        schema, codes = data.schema, data.columns.copy()
        numbers = np.empty((len(schema.real_names), len(data)))
        for line, name in zip(numbers, schema.real_names, strict=True):
            line[:] = data.measurements.get(name, np.nan)
        is_finite = np.ravel(np.isfinite(numbers).all(axis=1))
        lowest, highest = codes.min(axis=1, initial=0), codes.max(axis=1, initial=0)
        for line, position, is_full in zip(numbers, schema.real_positions, is_finite, strict=True):
            variable, column = schema.variables[position], codes[position]
            last_bin = bin_count(variable) - 1
            if is_full and lowest[position] >= 0 and highest[position] <= last_bin:
                column[:] = NUMBER
                continue
            is_number = (column >= 0) & (column <= last_bin)
            line[~is_number] = np.nan
            column[:] = np.where(column < 0, UNOBSERVED, np.maximum(column - last_bin, NUMBER))
            if not np.array_equal(np.isfinite(line), is_number):
                _refuse(variable, line)
        return cls(frozen(codes), numbers)

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        """Rows one after the other."""
        codes = np.hstack([part.codes for part in parts])
        return cls(codes, np.hstack([part.numbers for part in parts]))

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.codes.shape[1]

    def take(self, rows: np.ndarray) -> "Cells":
        """A copy of the rows at these positions."""
        return Cells(self.codes.take(rows, axis=1), self.numbers.take(rows, axis=1))

    def repeat(self, times: int) -> "Cells":
        """Each row this many times over."""
        return Cells(self.codes.repeat(times, axis=1), self.numbers.repeat(times, axis=1))

    def with_code(self, position: int, code: int | np.ndarray) -> "Cells":
        """The same rows with other codes in one column."""
        codes = self.codes.copy()
        codes[position] = code
        return Cells(codes, self.numbers)

    def binned(self, schema: Schema) -> Codes:
        """The codes under the schema itself, where a number has its bin and an unknown one -1."""
        columns = self.codes.copy()
        for numbers, position in zip(self.numbers, schema.real_positions, strict=True):
            variable, codes = schema.variables[position], self.codes[position]
            bins = bin_codes(variable, numbers, UNOBSERVED)
            columns[position] = np.where(codes > NUMBER, codes + bin_count(variable) - 1, bins)
        return columns

    def to_dataset(self, schema: Schema) -> Dataset:
        """The table of these cells."""
        measurements = dict(zip(schema.real_names, self.numbers, strict=True))
        return Dataset.unchecked(schema, self.binned(schema), measurements=measurements)

    def to_frame(self, schema: Schema) -> pd.DataFrame:
        """A DataFrame of categoricals and floats. A real column's blank is NaN."""
        frame = Dataset.unchecked(categorical_part(schema), self.codes.copy()).to_frame()
        for numbers, position in zip(self.numbers, schema.real_positions, strict=True):
            labels = frame.iloc[:, position]
            is_label = (self.codes[position] > NUMBER) & (labels.astype(object) != MISSING)
            values = (
                np.where(is_label, labels.astype(object), numbers) if is_label.any() else numbers
            )
            frame.isetitem(position, values)
        return frame


def _refuse(variable: Variable, numbers: Floats) -> None:
    if np.isinf(numbers).any():
        raise UnsupportedError(
            f"Column {variable.name!r} is infinite in some rows, and no density reaches infinity. "
            "Make those cells blank, or name the column in `bins`."
        )
    raise InputError(f"Column {variable.name!r} is real, so it needs numbers; got only bins.")
