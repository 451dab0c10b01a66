"""A quantity that native code, a library and the referee can each compute, and their verdict."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from importlib import import_module
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from samefold.data.dataset import Dataset
from samefold.data.schema import Floats
from samefold.experiments.checks.referee import Sample

EXACT, FLOAT32 = 1e-9, 2e-5
"""Relative tolerances for float64 and float32: rules of thumb, well above their rounding."""


class Verdict(StrEnum):
    """What a line of a check found."""

    AGREES = "agrees"
    EQUIVALENT = "equivalent"
    LIBRARY_DEVIATES = "the library deviates"
    NATIVE_WRONG = "native is wrong"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Reading:
    """One side's numbers.

    Attributes:
        values: They are compared with the referee's, one by one.
        witness: What gave them, such as a graph, where several are equally right.
        error: Their own Monte Carlo error, which widens the tolerance.
    """

    values: ArrayLike
    witness: object = None
    error: ArrayLike = 0.0


@dataclass(frozen=True)
class Quantity:
    """One cross-check.

    Attributes:
        name: Its name in the report.
        referee: The right values, given the rows in plain form and as a Dataset.
        native: Native code's reading.
        library: A library's reading, given the library's name.
        libraries: The tolerance of each library that computes it, relative to the larger of 1
            and the referee's value.
        restrict: The part of a table on which the referee is quick enough.
        takes_real_columns: Whether it is computed on the real columns' complete rows, not on codes.
    """

    name: str
    referee: Callable[[Sample, Dataset], ArrayLike]
    native: Callable[[Dataset], Reading]
    library: Callable[[str, Dataset], Reading]
    libraries: Mapping[str, float]
    restrict: Callable[[Dataset], Dataset] = lambda data: data
    takes_real_columns: bool = False


def probes(library: str) -> Any:
    """The module that gets a library's raw numbers."""
    return import_module(f"samefold.adapters.{library}.probes")


@lru_cache(maxsize=4)
def sample_of(data: Dataset) -> Sample:
    """The rows in the referee's form."""
    return Sample(data.codes.tolist(), data.schema.cardinalities.tolist())


def real_numbers(data: Dataset) -> Floats:
    """The real columns, shape (rows, real columns)."""
    return np.column_stack([data.measurements[name] for name in data.schema.real_names])


def leading(
    data: Dataset, columns: int, joint_states: float = np.inf, rows: int | None = None
) -> Dataset:
    """The first columns, within a number of joint states, and evenly spaced rows."""
    sizes = data.schema.cardinalities.tolist()
    counts = range(1, min(columns, len(sizes)) + 1)
    count = max((n for n in counts if prod(sizes[:n]) <= joint_states), default=1)
    data = data if count == len(sizes) else data.select(data.schema.names[:count])
    if rows is None or len(data) <= rows:
        return data
    return data.take(np.linspace(0, len(data) - 1, rows).astype(np.int64))
