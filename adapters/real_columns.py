"""What the adapters of densities share: the numbers that a library gets, and the other columns."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from samefold.data import rounding
from samefold.data.cells import Cells, bin_count
from samefold.data.dataset import Dataset
from samefold.data.schema import Codes, Floats, Schema
from samefold.errors import UnsupportedError, listing

_LEAST_DEVIATION = 1e-5
"""As a share of a column's own. A rule of thumb: Cholesky's method still resolves its square."""


def numbers_of(data: Dataset, library: str) -> Floats:
    """The real columns, shape (rows, real columns), or the reason why a library cannot fit them."""
    schema = data.schema
    if not schema.real_names:
        raise UnsupportedError("This model is for real columns, and the table has none.")
    # The schema decides, so that every fold is declined alike.
    real = (schema[name] for name in schema.real_names)
    if labelled := [v.name for v in real if len(v.states) > bin_count(v)]:
        raise UnsupportedError(
            f"{library} needs a number in every cell of {listing(labelled)}. The native models "
            "take blanks."
        )
    return np.ascontiguousarray(Cells.of(data).numbers.T)


class Units(NamedTuple):
    """A centre and a scale for each real column.

    Libraries get columns in such units, since their tolerances and regularisers are absolute.
    """

    centres: Floats
    scales: Floats

    @classmethod
    def standard(cls, numbers: Floats) -> "Units":
        """Those that give mean 0 and variance 1. A constant column keeps its scale."""
        varies = np.ptp(numbers, axis=0) > 0
        return cls(numbers.mean(axis=0), np.where(varies, numbers.std(axis=0), 1.0))

    def of(self, numbers: Floats) -> Floats:
        """Rows in these units."""
        return (numbers - self.centres) / self.scales

    @property
    def log_jacobian(self) -> float:
        """What turns a log density in these units into one in the columns' own."""
        return -float(np.log(self.scales).sum())


def least_deviations(numbers: Floats, counts: np.ndarray | None = None) -> Floats:
    """For each column, the deviation below which a normal is narrower than its rounding."""
    resolved = _LEAST_DEVIATION * Units.standard(numbers).scales
    return np.maximum(rounding.least_deviations(numbers.T, counts), resolved)


def categorical_names(schema: Schema) -> list[Hashable]:
    """The columns that are not real."""
    return [variable.name for variable in schema if variable.kind != "real"]


def independent_tables(data: Dataset, alpha: float) -> list[Floats]:
    """Each column's smoothed frequencies. A real column has one state, "a number"."""
    tables = []
    for variable, codes in zip(data.schema, data.columns, strict=True):
        counts = np.bincount(codes, data.frequencies, len(variable.states)) + alpha
        tables.append(np.ones(1) if variable.kind == "real" else counts / counts.sum())
    return tables


def independent_scores(tables: Sequence[Floats], codes: Codes) -> Floats:
    """The log-probability of rows under `independent_tables`; the code -1 is summed out."""
    scores = np.zeros(codes.shape[1])
    with np.errstate(divide="ignore"):
        for table, column in zip(tables, codes, strict=True):
            if len(table) > 1:
                scores += np.append(np.log(table), 0.0)[column]
    return scores


def real_part(data: Dataset) -> Dataset:
    """The real columns. A table with none stays whole, for a density to decline."""
    return data.select(data.schema.real_names) if data.schema.real_names else data


def independence_remarks(schema: Schema, library: str) -> tuple[str, ...]:
    """What a reader must know if `independent_tables` stand beside a library's density."""
    if not (names := categorical_names(schema)):
        return ()
    return (f"{library} models only the real columns; {listing(names)} got independent tables.",)
