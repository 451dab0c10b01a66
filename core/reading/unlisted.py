"""Columns with too many numbers to make a Python string of each.

Such a column stays as its file's library holds it, and its plain numbers are read in bulk. The
rules that judge a column see a *sketch*, with every other text but only a few of those numbers.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from samefold.data.encoding import MOST_UNBINNED_INTEGERS
from samefold.data.schema import Floats, Ints
from samefold.reading.cells import EXACT_IN_A_FLOAT, Cells, merged_texts, parse_number

# Rules of thumb that change no result.
MOST_LISTED_TEXTS = 256
"""A column of numbers with more distinct texts than this is quicker to read unlisted."""
_SAMPLED_ROWS, _FIRST_LISTED_ROWS = 256, 64


class Scan(NamedTuple):
    """A column's plain numbers, with NaN in other rows, and those others, with "" at numbers."""

    numbers: Floats
    others: Cells


class NumericStore(ABC):
    """All the cells of a column that is mostly numbers, as its file's library holds them.

    Args:
        size: The number of cells.
        likely_decimal: The decimal mark to assume until the file's is known. Only speed depends
            on it.
    """

    def __init__(self, size: int, likely_decimal: str = ".") -> None:
        self.size, self.likely_decimal = size, likely_decimal
        self._scans: dict[str, Scan] = {}

    @abstractmethod
    def listed(self, rows: Ints) -> Cells:
        """The cells of some rows."""

    @abstractmethod
    def first_texts(self, most: int) -> list[str]:
        """The first texts that listing all the rows would give."""

    @abstractmethod
    def plain_numbers(self, decimal: str) -> Floats:
        """What `parse_number` would make of each cell, or NaN wherever it must be asked."""

    def text(self, row: int) -> str:
        """One cell."""
        return self.listed(np.array([row]))[0]

    @abstractmethod
    def has_match(self, pattern: re.Pattern[str]) -> bool:
        """Whether any cell matches a pattern in full."""

    def scan(self, decimal: str | None = None) -> Scan:
        """The numbers under a decimal mark, and the other cells."""
        decimal = decimal or self.likely_decimal
        if decimal not in self._scans:
            numbers = self.plain_numbers(decimal)
            others = self.listed(rows := np.flatnonzero(np.isnan(numbers)))
            codes = np.full(self.size, others.texts.index(""), others.codes.dtype)
            codes[rows] = others.codes
            self._scans[decimal] = Scan(numbers, Cells(others.texts, codes))
        return self._scans[decimal]


class UnlistedCells(Cells):
    """Some rows of a column with too many numbers to make a Python string of each.

    They behave as any cells do. Asking for `texts`, `codes` or `counts` lists them after all.
    """

    def __init__(self, store: NumericStore, rows: range | Ints | None = None) -> None:
        self._store, self._rows = store, range(store.size) if rows is None else rows

    @cached_property
    def listed(self) -> Cells:
        """The same cells by their distinct texts."""
        return self._store.listed(self._positions())

    @property
    def texts(self) -> list[str]:
        """The distinct texts."""
        return self.listed.texts

    @property
    def codes(self) -> np.ndarray:
        """The position among `texts` of each row's."""
        return self.listed.codes

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: int) -> str:
        return self._store.text(int(self._rows[row]))

    def take(self, rows: Any) -> "UnlistedCells":
        """The cells of some rows."""
        if isinstance(rows, slice):
            return UnlistedCells(self._store, self._rows[rows])
        kept = self._positions()[rows]
        # A range needs no memory, and lets the numbers be used without a copy.
        is_range = len(kept) and (np.diff(kept) == 1).all()
        return UnlistedCells(
            self._store, range(int(kept[0]), int(kept[-1]) + 1) if is_range else kept
        )

    def equal_to(self, text: str) -> np.ndarray:
        """Which rows hold a text."""
        store = self._store
        numbers, others = store.scan()
        matches = others.equal_to(text) & np.isnan(numbers)
        if (number := parse_number(text, store.likely_decimal)) is not None:
            rows = np.flatnonzero(numbers == float(number))
            matches[rows] = store.listed(rows).equal_to(text)
        return self._among_rows(matches)

    def count(self, text: str) -> int:
        """How many rows hold a text."""
        return int(np.count_nonzero(self.equal_to(text)))

    def occurring(self) -> Iterator[str]:
        """The texts that occur, listed a few rows at a time."""
        seen: set[str] = set()
        start = 0
        while start < len(self):
            stop = 2 * start + _FIRST_LISTED_ROWS
            texts = self.take(slice(start, stop)).counts
            yield from (text for text in texts if text not in seen)
            seen.update(texts)
            start = stop

    def first_texts(self, most: int) -> list[str]:
        """The first texts of the column, in any of its rows."""
        return self._store.first_texts(most)

    def possible_words(self) -> Collection[str]:
        """The texts that occur, apart from plain numbers."""
        numbers, others = self._store.scan()
        codes = self._among_rows(others.codes)[np.isnan(self._among_rows(numbers))]
        return Cells(others.texts, codes).possible_words()

    def may_show_a_comma(self) -> bool:
        """False if no row of the column holds a comma."""
        return self._store.likely_decimal == "," or "," in "".join(self._store.scan().others.texts)

    def has_match(self, pattern: re.Pattern[str]) -> bool:
        """Whether a text in any row of the column matches a pattern in full."""
        return self._store.has_match(pattern)

    def numbers(self, decimal: str) -> Floats:
        """The plain number in each row, or NaN."""
        return self._among_rows(self._store.scan(decimal).numbers)

    def sketch(self, decimal: str) -> Cells:
        """The cells with a few telling numbers in the place of all the plain ones."""
        numbers, others = self.numbers(decimal), self._store.scan(decimal).others
        examples = self.take(rows := _telling_rows(numbers))
        texts, lookup = merged_texts([*others.texts, *examples.texts])
        example_codes = lookup[len(others.texts) :][examples.codes]
        codes = np.full(len(self), example_codes[0] if len(rows) else 0, lookup.dtype)
        codes[rows] = example_codes
        rest = np.flatnonzero(np.isnan(numbers))
        codes[rest] = lookup[self._among_rows(others.codes)[rest]]
        return Cells(texts, codes)

    def _positions(self) -> Ints:
        if not isinstance(rows := self._rows, range):
            return rows
        kind = np.promote_types(np.int32, np.min_scalar_type(-self._store.size))
        return np.arange(rows.start, rows.stop, rows.step, dtype=kind)

    def _among_rows(self, values: np.ndarray) -> np.ndarray:
        rows = self._rows
        return (
            values[rows.start : rows.stop : rows.step] if isinstance(rows, range) else values[rows]
        )


def _telling_rows(numbers: Floats) -> Ints:
    """Rows with the extremes, a fraction, a whole number, and enough values for a measurement."""
    if not (is_number := ~np.isnan(numbers)).any():
        return np.empty(0, np.int64)
    is_whole = numbers == np.floor(numbers)
    kinds = [
        numbers == np.fmin.reduce(numbers),
        numbers == np.fmax.reduce(numbers),
        is_number & ~is_whole,
        is_whole & (numbers > -EXACT_IN_A_FLOAT) & (numbers < EXACT_IN_A_FLOAT),
    ]
    for step in (1 + len(numbers) // _SAMPLED_ROWS, 1):
        sample = np.flatnonzero(is_number[::step]) * step
        distinct = sample[np.unique(numbers[sample], return_index=True)[1]]
        if len(distinct) > MOST_UNBINNED_INTEGERS:
            break
    firsts = [is_of_kind.argmax() for is_of_kind in kinds if is_of_kind.any()]
    return np.union1d(firsts, distinct[: MOST_UNBINNED_INTEGERS + 1])
