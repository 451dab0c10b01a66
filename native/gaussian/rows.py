"""The training rows of a Gaussian learner, and what is doubtful about their columns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from samefold.data.cells import Cells, categorical_part
from samefold.data.dataset import Dataset
from samefold.data.distinct import distinct_rows
from samefold.data.encoding import MOST_UNBINNED_VALUES
from samefold.data.repeats import identical_rows
from samefold.data.rounding import least_deviations
from samefold.data.schema import MISSING, Floats, Ints, Schema
from samefold.errors import listing
from samefold.native.gaussian.kernels import power_sums
from samefold.native.mixtures.steps import SparseRows, sparse_rows, thinning

# Rules of thumb. A column whose residual is this small a share of its deviation is collinear.
_COLLINEAR = 1e-6
_ROWS_EXAMINED = 4096


@dataclass(frozen=True, eq=False)
class MixedRows:
    """The distinct rows of a table with real columns.

    Those with no unknown number come first, and the rest are grouped by the numbers that they lack.

    Attributes:
        schema: The table's columns.
        numbers: Shape (real columns, distinct rows), with NaN for unknown.
        classes: The same rows' categorical part, unless no column of it has two states.
        counts: The total frequency of each distinct row.
        which: For each row of the table, the position of its distinct row.
        floors: The least deviation that a normal may have in each real column.
    """

    schema: Schema
    numbers: Floats
    classes: SparseRows | None
    counts: Floats
    which: Ints
    floors: Floats

    @classmethod
    def of(cls, data: Dataset) -> "MixedRows":
        """Collapse a table's repeated rows."""
        cells, categorical = Cells.of(data), categorical_part(data.schema)
        floors = least_deviations(cells.numbers, data.counts, data.schema.real_names)
        first, which = _distinct(data, cells)
        counts = np.bincount(which, data.frequencies).astype(np.float64)
        if not np.array_equal(first, np.arange(cells.size)):
            cells = cells.take(first)
        classes = None
        if categorical.first_state[-1] > len(categorical):
            patterns, _ = sparse_rows(Dataset.unchecked(categorical, cells.codes))
            classes = patterns._replace(bits=patterns.bits[patterns.which], counts=counts)
        return cls(data.schema, cells.numbers, classes, counts, which, floors)

    @property
    def width(self) -> int:
        """The numbers and features of a row."""
        return len(self.numbers) + (0 if self.classes is None else self.classes.width)

    @cached_property
    def complete(self) -> Floats:
        """The numbers of the rows that have them all."""
        size = np.count_nonzero(~np.isnan(self.numbers).any(axis=0))
        return np.ascontiguousarray(self.numbers[:, :size])

    @property
    def partial(self) -> Floats:
        """The numbers of the other rows."""
        return self.numbers[:, self.complete.shape[1] :]

    @cached_property
    def margins(self) -> tuple[Floats, Floats]:
        """The mean and the variance of each column's known numbers."""
        counts, means = self.counts[:, None], np.zeros((1, len(self.numbers)))
        unknown = np.isnan(self.partial) @ self.counts[self.complete.shape[1] :]
        known = np.maximum(self.counts.sum() - unknown, 1e-9)
        means += power_sums(self.numbers, counts, means)[0] / known
        variances = power_sums(self.numbers, counts, means)[1, 0] / known
        return means[0], np.maximum(variances, self.floors**2)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """What `doubts` says of them."""
        return doubts(self.schema, self.complete)

    def thinned(self, size: int, rng: np.random.Generator) -> "MixedRows":
        """A random sample whose counts sum to about `size`. Its `which` is empty."""
        kept, counts = thinning(self.counts, size, rng)
        classes = self.classes and self.classes._replace(
            bits=self.classes.bits[kept], counts=counts
        )
        numbers = self.numbers.take(kept, axis=1)
        return replace(self, numbers=numbers, classes=classes, counts=counts, which=kept[:0])


def _distinct(data: Dataset, cells: Cells) -> tuple[Ints, Ints]:
    """One position of each distinct row, and each row's place among those."""
    which = identical_rows(data)
    first = np.empty(which.max() + 1, dtype=np.int64)
    first[which] = np.arange(len(which))
    is_unknown = np.isnan(cells.numbers)
    if not is_unknown.any():
        return first, which
    patterns = distinct_rows(is_unknown.astype(np.int16)).which
    order = np.lexsort((patterns[first], is_unknown.sum(axis=0)[first]))
    return first[order], np.argsort(order)[which]


def doubts(schema: Schema, numbers: Floats) -> tuple[str, ...]:
    """A warning for real columns that have no spread of their own, given complete rows."""
    sample = numbers[:, :: 1 + numbers.shape[1] // _ROWS_EXAMINED]
    if not 2 * len(sample) < sample.shape[1]:
        return ()
    centred = sample - sample.mean(axis=1, keepdims=True)
    centred[np.ptp(sample, axis=1) == 0] = 0
    # The diagonal of R is the size of each column's residual on those before it.
    residuals = np.abs(np.diagonal(np.linalg.qr(centred.T, mode="r")))
    is_collinear = residuals <= _COLLINEAR * np.linalg.norm(centred, axis=1)
    is_collinear &= centred.any(axis=1) | (np.ptp(numbers, axis=1) == 0)
    names = [name for name, found in zip(schema.real_names, is_collinear, strict=True) if found]
    return (no_spread_warning(names),) if names else ()


def no_spread_warning(names: list[object]) -> str:
    """What a fit says of columns that are constant, or linear in other columns."""
    return (
        f"The other columns leave {listing(names)} no spread, so the height of the density rests "
        "on a floor. Leave out columns that are constant or computed from others."
    )


def few_values(schema: Schema) -> tuple[str, ...]:
    """A warning if columns of fractions are categorical only because the table is small."""

    def is_fractional(states: tuple[object, ...]) -> bool:
        numbers = [state for state in states if state != MISSING]
        is_numeric = all(isinstance(number, float) for number in numbers)
        return len(numbers) > 2 and is_numeric and any(number % 1 for number in numbers)  # type: ignore[operator]

    names = [v.name for v in schema if v.kind == "categorical" and is_fractional(v.states)]
    if not names:
        return ()
    return (
        f"With {MOST_UNBINNED_VALUES} distinct numbers or fewer, {listing(names)} counted as "
        f"categorical. bins={{{names[0]!r}: 'real'}} makes a column real.",
    )
