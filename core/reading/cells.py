"""A table as text, before any meaning is given to it."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.spelling import trimmed
from samefold.errors import InputError, suggestion

_FEW_TEXTS = 32


def merged_texts(texts: Iterable[str]) -> tuple[list[str], np.ndarray]:
    """The distinct trimmed texts, and the place there of each given one, then of the empty text."""
    merged: dict[str, int] = {}
    places = [merged.setdefault(text, len(merged)) for text in [*map(trimmed, texts), ""]]
    return list(merged), np.array(places, dtype=np.min_scalar_type(-len(merged)))


@dataclass(frozen=True, eq=False)
class Cells:
    """One column: row i holds `texts[codes[i]]`. Declared states keep their order and spelling."""

    texts: list[str]
    codes: np.ndarray
    declared: tuple[Hashable, ...] | None = None

    @classmethod
    def of(cls, values: Any) -> "Cells":
        """The trimmed texts of any values, with NaN as the empty text."""
        categorical = pd.Categorical(values)
        texts, lookup = merged_texts(map(str, categorical.categories.tolist()))
        return cls(texts, lookup[categorical.codes])

    @classmethod
    def of_declared(cls, values: pd.Categorical) -> "Cells":
        """The cells of a categorical whose categories must stay as they are."""
        states = tuple(values.categories.tolist())
        codes = np.where(values.codes < 0, len(states), values.codes.astype(np.int32))
        return cls([*map(str, states), ""], codes, states)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> str:
        return str(self.texts[self.codes[row]])

    def take(self, rows: Any) -> "Cells":
        """The cells of some rows."""
        return Cells(self.texts, self.codes[rows], self.declared)

    @cached_property
    def counts(self) -> dict[str, int]:
        """How often each text occurs, for those that do."""
        # A comparison of bytes is dozens of times as quick as a pass of `bincount`.
        if len(self.texts) <= min(_FEW_TEXTS, len(self) // 1000):
            counts = [int(np.count_nonzero(self.codes == code)) for code in range(len(self.texts))]
        else:
            counts = np.bincount(self.codes, minlength=len(self.texts)).tolist()
        return {text: count for text, count in zip(self.texts, counts, strict=True) if count}

    def equal_to(self, text: str) -> np.ndarray:
        """Which rows hold a text."""
        if text not in self.texts:
            return np.zeros(len(self), dtype=bool)
        return self.codes == self.texts.index(text)


@dataclass
class RawTable:
    """Named columns of text, and what was decided to get them. The header left `unnamed` blank."""

    source_name: str
    columns: dict[str, Cells]
    has_header: bool = True
    separator: str = ","
    notes: list[str] = field(default_factory=list)
    unnamed: Collection[str] = ()

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def column(self, name: str) -> Cells:
        """The cells under a name."""
        if name not in self.columns:
            hint = suggestion(name, self.columns)
            raise InputError(f"{self.source_name} has no column {name!r}. {hint}")
        return self.columns[name]
