"""A table as text, before any meaning is given to it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from samefold.data.spelling import trimmed
from samefold.errors import InputError, suggestion


class Cells(NamedTuple):
    """One column: row i holds `texts[codes[i]]`. Declared states keep their order and spelling."""

    texts: list[str]
    codes: np.ndarray
    declared: tuple[Hashable, ...] | None = None

    @classmethod
    def of(cls, values: Any) -> "Cells":
        """The trimmed texts of any values, with NaN as the empty text."""
        categorical = pd.Categorical(values)
        merged: dict[str, int] = {}
        texts = [trimmed(str(value)) for value in categorical.categories.tolist()]
        positions = [merged.setdefault(text, len(merged)) for text in [*texts, ""]]
        lookup = np.array(positions, dtype=np.min_scalar_type(-len(merged)))
        return cls(list(merged), lookup[categorical.codes])

    @classmethod
    def of_declared(cls, values: pd.Categorical) -> "Cells":
        """The cells of a categorical whose categories must stay as they are."""
        states = tuple(values.categories.tolist())
        codes = np.where(values.codes < 0, len(states), values.codes.astype(np.int32))
        return cls([*map(str, states), ""], codes, states)

    def take(self, rows: Any) -> "Cells":
        """The cells of some rows."""
        return self._replace(codes=self.codes[rows])

    def counts(self) -> dict[str, int]:
        """How often each text occurs, for those that do."""
        counts = np.bincount(self.codes, minlength=len(self.texts)).tolist()
        return {text: count for text, count in zip(self.texts, counts, strict=True) if count}

    def equal_to(self, text: str) -> np.ndarray:
        """Which rows hold a text."""
        if text not in self.texts:
            return np.zeros(len(self.codes), dtype=bool)
        return self.codes == self.texts.index(text)

    def series(self) -> pd.Series:
        """The texts by row."""
        return pd.Series(pd.Categorical.from_codes(self.codes, self.texts))


@dataclass
class RawTable:
    """Named columns of text, and what was decided to get them."""

    source_name: str
    columns: dict[str, Cells]
    has_header: bool = True
    separator: str = ","
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())).codes)

    def column(self, name: str) -> Cells:
        """The cells under a name."""
        if name not in self.columns:
            hint = suggestion(name, self.columns)
            raise InputError(f"{self.source_name} has no column {name!r}. {hint}")
        return self.columns[name]
