"""A table as text, before any meaning is given to it, and the numbers that text can spell."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.schema import trimmed
from samefold.errors import InputError, listing, suggestion

# The numbers below are rules of thumb, checked against real files but not fitted to them.
_FEW_TEXTS = 32
_NOT_AVAILABLE = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null"})
_INFINITY = re.compile(r"[-+\u2212]?inf(inity)?", re.IGNORECASE | re.ASCII)

Number = int | float
EXACT_IN_A_FLOAT = 2**53

_TEXTS_PER_COLUMN = 1000
_HUNDREDS = re.compile(r"[1-9]\d\d")


def means_not_available(text: str) -> bool:
    """Whether a text is how some program writes a missing value, such as R's NA."""
    return text.lower() in _NOT_AVAILABLE


def infinity(text: str) -> float | None:
    """The value of a text such as inf, -Inf or Infinity; else None."""
    return float(text.replace("\u2212", "-")) if _INFINITY.fullmatch(text) else None


def merged_texts(texts: Iterable[str]) -> tuple[list[str], np.ndarray]:
    """The distinct trimmed texts, and the place there of each given one, then of the empty text."""
    merged: dict[str, int] = {}
    places = [merged.setdefault(text, len(merged)) for text in [*map(trimmed, texts), ""]]
    return list(merged), np.array(places, dtype=np.min_scalar_type(-len(merged)))


def numbered(names: list[str]) -> tuple[list[str], list[str]]:
    """Names with a number after each repeat, and a note if there was any."""
    if len(taken := set(names)) == len(names):
        return names, []
    uses, distinct = Counter[str](), []
    for name in names:
        uses[name] += 1
        while uses[name] > 1 and f"{name} ({uses[name]})" in taken:
            uses[name] += 1
        distinct.append(f"{name} ({uses[name]})" if uses[name] > 1 else name)
    renamed = [new for new, old in zip(distinct, names, strict=True) if new != old]
    return distinct, [f"Numbered the columns whose names repeat: {listing(renamed)}."]


@dataclass(frozen=True, eq=False)
class Cells:
    """One column: row i holds `texts[codes[i]]`. Declared states keep their order and spelling."""

    texts: list[str]
    codes: np.ndarray
    declared: tuple[Hashable, ...] | None = None
    is_ordered: bool = False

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
        return cls([*map(str, states), ""], codes, states, bool(values.ordered))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> str:
        return str(self.texts[self.codes[row]])

    def take(self, rows: Any) -> "Cells":
        """The cells of some rows."""
        return replace(self, codes=self.codes[rows])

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

    # `UnlistedCells` answer the questions below without listing their texts.

    def count(self, text: str) -> int:
        """How many rows hold a text."""
        return self.counts.get(text, 0)

    def occurring(self) -> Iterator[str]:
        """The texts that occur, for a caller that may stop early."""
        return iter(self.counts)

    def first_texts(self, most: int) -> list[str]:
        """The start of `texts`."""
        return self.texts[:most]

    def possible_words(self) -> Collection[str]:
        """The texts that occur, apart from any that are known to be numbers."""
        return self.counts.keys()

    def may_show_a_comma(self) -> bool:
        """False if no text that has a say in the decimal mark holds a comma."""
        return "," in "".join(self.texts[:_TEXTS_PER_COLUMN])

    def has_match(self, pattern: re.Pattern[str]) -> bool:
        """Whether any of the texts matches a pattern in full."""
        return any(map(pattern.fullmatch, self.texts))

    def sketch(self, decimal: str) -> "Cells":
        """The cells, with few enough distinct numbers to judge each in Python."""
        return self


@dataclass
class RawTable:
    """Named columns of text, and what was decided to get them.

    Attributes:
        unnamed: The columns whose header is blank.
        left_out: The columns that the format itself marks as no variables, each with the reason.
        lists: The columns whose cells may list several answers.
        index: The rows' names, if the file has any.
        weights: The column of the rows' weights, if the format has one.
    """

    source_name: str
    columns: dict[str, Cells]
    has_header: bool = True
    separator: str = ","
    notes: list[str] = field(default_factory=list)
    unnamed: Collection[str] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    lists: Collection[str] = ()
    index: pd.Index | None = None
    weights: str | None = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def column(self, name: str) -> Cells:
        """The cells under a name."""
        if name not in self.columns:
            hint = suggestion(name, self.columns)
            raise InputError(f"{self.source_name} has no column {name!r}. {hint}")
        return self.columns[name]


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    # A leading zero marks a code such as 007, which stays text.
    whole = rf"(?:0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{thousands} \u00a0\u202f']\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return re.compile(rf"[-+\u2212]?{digits}(?:[eE](?:\+?\d{{1,2}}|-\d{{1,3}}))?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_number(text: str) -> bool:
    """Whether a text is a number under either decimal mark."""
    return any(pattern.fullmatch(text) for pattern in _PATTERNS.values())


def parse_number(text: str, decimal: str) -> Number | None:
    """The number that a text stands for, as an int if it is whole; else None."""
    if not _PATTERNS[decimal].fullmatch(text):
        return None
    if text.isdecimal() and len(text) < 100:
        return int(text)
    plain = re.sub(rf"[^-\deE{decimal}]", "", text.replace("\u2212", "-")).replace(",", ".")
    if plain.lstrip("-").isdecimal() and len(plain) < 100:
        return int(plain)
    if not isfinite(value := float(plain)):
        return None
    return int(value) if value.is_integer() else value


def decimal_marks(
    columns: Mapping[str, Cells], separator: str, source_name: str, usual: Mapping[str, str]
) -> dict[str, str]:
    """Each column's decimal mark: as its own numbers show, or the file's, or else the `usual`."""
    is_plain = separator != ";" and "," not in usual.values()
    if is_plain and not any(cells.may_show_a_comma() for cells in columns.values()):
        return dict.fromkeys(columns, ".")
    votes, doubtful = {name: Counter[str]() for name in columns}, {}
    for name, cells in columns.items():
        for text in cells.first_texts(_TEXTS_PER_COLUMN):
            if "." in text or "," in text:
                fits = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(text)]
                if len(fits) == 1 and (fits[0] == "." or "," in text):
                    votes[name][fits[0]] += 1
                elif len(fits) == 2 and ("," in text or separator == ";"):
                    doubtful[name] = text
    overall = sum(votes.values(), Counter[str]())
    if usual and not overall:
        return dict(usual)
    marks = {
        name: max(_PATTERNS, key=(tally or overall).__getitem__) for name, tally in votes.items()
    }
    for name, text in doubtful.items():
        # Beside 750, 1,500 is hardly one and a half, whatever other columns show.
        is_odd = not votes[name] and marks[name] in text and columns[name].has_match(_HUNDREDS)
        if not overall or is_odd:
            raise InputError(
                f"In column {name!r} of {source_name}, {text!r} could have a decimal mark or a "
                'thousands mark. Set `decimal` to "." or ",".'
            )
    return marks
