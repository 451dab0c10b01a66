"""The sample space: every column's name and states, and the spellings that find a state."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from samefold.errors import MAX_COLUMNS, MAX_STATES, InputError, LimitError, listing, suggestion

_INVISIBLE = dict.fromkeys(map(ord, "\u200b\ufeff"))
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_PLAIN = {**_INVISIBLE, **_FULL_WIDTH}
_REPEATED_LETTERS = re.compile(r"(?:(\w)\1++[\W\d]*+)++")
_ROMAN_NUMERAL = re.compile(r"[ivx]+[\W\d]*")
_LETTERS = re.compile(r"[^\W\d_]+")
# A rule of thumb: a longer text is a word, and no symbol such as MPa whose case has a meaning.
_LONGEST_SYMBOL = 8
_SHORT_WORDS = frozenset({"no", "si", "sí", "ja", "ok", "on", "na", "n/a", "dk"})
_ANSWER_LETTERS = ({"y", "n"}, {"t", "f"}, {"m", "f"})
_ANSWER_WORDS = {"y": "yes", "n": "no", "t": "true", "m": "male", "f": "female false"}

Codes = NDArray[np.int16]
Floats = NDArray[np.floating[Any]]
"""Always float64; NumPy's own annotations lose the width in arithmetic."""
Ints = NDArray[np.int64]

ColumnKind = Literal["categorical", "ordered", "real"]

MISSING = "?"
"""Label of the state that stands for a blank cell."""

UNOBSERVED = -1
"""Code of a cell that is summed out rather than scored."""


def trimmed(text: str) -> str:
    """Text without surrounding spaces or invisible marks, in ordinary composed characters."""
    if text.isascii():
        return text.strip().strip("\0")
    return unicodedata.normalize("NFC", text.translate(_PLAIN).strip())


def plain(text: str) -> str:
    """Text with single spaces and no final full stop, neither of which ever tells labels apart."""
    text = " ".join(text.split())
    return text[:-1] if text.endswith(".") and text[-2:-1] not in ("", ".") else text


def folded(text: str) -> str:
    """What all the spellings of a word share."""
    return plain(text).casefold()


def is_case_free(texts: Collection[str]) -> bool:
    """Whether letter case carries no meaning anywhere in a column with these texts."""
    spellings = defaultdict(set)
    for text in texts:
        spellings[folded(text)].add(plain(text))
    return all(are_one_word(alike, spellings.keys()) for alike in spellings.values())


def are_one_word(spellings: Set[str], forms: Set[str]) -> bool:
    """Whether plain texts that differ only in letter case are one label.

    They are if they spell a word of three letters or more, a short answer such as `no`, or a letter
    that stands for one. Codes such as `Aa`, `AaBb`, `vii` and `MPa` beside `mPa` are not. `forms`
    are the folded texts of their column.
    """
    if len(spellings) == 1:
        return True
    form = next(iter(spellings)).casefold()
    if len(form) <= _LONGEST_SYMBOL and sum(map(_has_deliberate_case, spellings)) > 1:
        return False
    if form in _ANSWER_WORDS:
        is_spelt_out = any(word in forms for word in _ANSWER_WORDS[form].split())
        return is_spelt_out or (len(forms) < 6 and forms - {"?", "na", "n/a"} in _ANSWER_LETTERS)
    is_code = _REPEATED_LETTERS.fullmatch(form) or _ROMAN_NUMERAL.fullmatch(form)
    return form in _SHORT_WORDS or (sum(map(str.isalpha, form)) >= 3 and not is_code)


def _has_deliberate_case(text: str) -> bool:
    """Whether a word in it is not simply in lower case, in capitals, or capitalised."""
    return any(w not in (w.lower(), w.upper(), w.capitalize()) for w in _LETTERS.findall(text))


def frozen(columns: Codes) -> Codes:
    """Codes as a Dataset holds them, contiguous and read-only, so that kernels compile once."""
    view = np.ascontiguousarray(columns).view()
    view.flags.writeable = False
    return view


def is_blank(value: Any) -> bool:
    """Whether a raw value is NaN, None or an empty string."""
    if isinstance(value, str | int):
        return value == ""
    return pd.isna(value) is True


def ordered_states(values: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """Numbers by value, then text, then the missing state: the same for any order of rows."""

    def rank(value: Hashable) -> tuple[int, Any]:
        if isinstance(value, Real):
            return 0, value
        return (2 if value == MISSING else 1), str(value)

    return tuple(sorted(set(values), key=rank))


def _as_stored(name: Hashable) -> Hashable:
    """A saved model has the text of a name such as a date, and must still find that column."""
    return name if isinstance(name, str | Real) else str(name)


def _spelling(value: Hashable) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


@dataclass(frozen=True)
class Variable:
    """One column: categorical, perhaps with its states in order, or real.

    A real column has states too, which are bins. Discrete models see those, and a `Dataset` keeps
    the numbers beside them.

    Attributes:
        name: The column's label.
        states: Its values. A value's code is its position here.
        edges: For a binned measurement, the inner cut points. State i covers
            (edges[i - 1], edges[i]], and the outer bins are open. Any further states are labels.
        lenient: Whether its states were read from text, so that spaces around a value and the
            letter case of a word do not matter.
        kind: "real" for a measurement that was given no `bins`. "ordered" for one that was, and
            for a column whose labels were given an order. Otherwise "categorical".
        dtype: The pandas type of the frame's column that it came from, if it came from one.
        leeways: For a real column whose edges are values that repeat, how far above each edge a
            number can lie and still be recorded as the edge.

    Example:
        >>> import samefold as sf
        >>> age = sf.Variable("age", ("child", "adult"), edges=(17,), kind="ordered")
        >>> age.code(12), age.code("adult")
        (0, 1)
    """

    name: Hashable
    states: tuple[Hashable, ...]
    edges: tuple[float, ...] | None = None
    lenient: bool = field(default=False, compare=False)
    kind: ColumnKind = field(default="categorical", compare=False)
    dtype: Any = field(default=None, compare=False, repr=False)
    leeways: tuple[float, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        if not self.states:
            raise InputError(f"Column {self.name!r} has no values.")
        if len(self.states) > MAX_STATES:
            raise LimitError(
                f"Column {self.name!r} has {len(self.states):,} distinct values; the limit is "
                f"{MAX_STATES:,}. Bin it with the `bins` setting, or leave it out."
            )

    @cached_property
    def index(self) -> pd.Index:
        """Its states, under its name."""
        return pd.Index(list(self.states), name=self.name, tupleize_cols=False)

    @cached_property
    def _codes(self) -> dict[Hashable, int]:
        # Text and numbers stand for each other, so "2" typed in a shell finds the state 2.
        spelled: dict[Hashable, int] = {
            _spelling(state): code for code, state in enumerate(self.states)
        }
        return {**spelled, **{state: code for code, state in enumerate(self.states)}}

    @cached_property
    def _codes_by_word(self) -> dict[str, dict[str, int]]:
        """The code of each plain spelling, under its folded form."""
        words: dict[str, dict[str, int]] = {}
        for code, state in enumerate(self.states):
            if isinstance(state, str):
                words.setdefault(folded(state), {})[plain(state)] = code
        return words

    @cached_property
    def _tells_case_apart(self) -> bool:
        return any(len(spellings) > 1 for spellings in self._codes_by_word.values())

    def find(self, value: Any) -> int | None:
        """The code of a state, or None if there is no such state."""
        # A network file's states are text, so the number 1.0 must find both "1" and "1.0".
        forms = (self._codes.get(form) for form in (value, _spelling(value), str(value)))
        code = next((code for code in forms if code is not None), None)
        if code is not None or not (self.lenient and isinstance(value, str)):
            return code
        text, words = plain(trimmed(value)), self._codes_by_word
        alike = words.get(folded(text), {})
        if text in alike or not alike or self._tells_case_apart:
            return alike.get(text, self._codes.get(text))
        return next(iter(alike.values())) if are_one_word({*alike, text}, words.keys()) else None

    @property
    def missing_code(self) -> int:
        """Code of the missing state, or `UNOBSERVED` where the column has none."""
        return self._codes.get(MISSING, UNOBSERVED)

    def code(self, value: Any) -> int:
        """The code of a state, or of the bin that holds a measurement."""
        if self.edges is None and type(value) in (str, int) and value in self._codes:
            return self._codes[value]
        if not isinstance(value, Hashable):
            raise InputError(f"Column {self.name!r} takes one value at a time; got {value!r}.")
        if self.edges is not None and np.isfinite(number := pd.to_numeric(value, "coerce")):
            return int(np.searchsorted(self.edges, number))
        if (code := self.find(value)) is None:
            raise InputError(
                f"Column {self.name!r} has no state {value!r}; its states are "
                f"{listing(self.states)}."
            )
        return code


@dataclass(frozen=True)
class Schema:
    """The columns of a table, in order. Every model sums to one over their joint states.

    Attributes:
        variables: One per column.

    Example:
        >>> import samefold as sf
        >>> schema = sf.Schema.from_states({"pet": ["cat", "dog"], "floor": [0, 1, 2]})
        >>> schema.names, schema.cardinalities.tolist()
        (('pet', 'floor'), [2, 3])
    """

    variables: tuple[Variable, ...]

    def __post_init__(self) -> None:
        if not self.variables:
            raise InputError("The table has no columns.")
        if len(self) > MAX_COLUMNS:
            raise LimitError(
                f"The table has {len(self):,} columns; the limit is {MAX_COLUMNS:,}. "
                "Choose some with the `columns` setting."
            )
        if len(self._positions) < len(self):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise InputError(f"More than one column is named {listing(repeated)}.")

    @classmethod
    def from_states(cls, states: Mapping[Any, Iterable[Hashable]]) -> "Schema":
        """A schema from each column's name and states."""
        return cls(tuple(Variable(name, tuple(values)) for name, values in states.items()))

    def __len__(self) -> int:
        return len(self.variables)

    def __iter__(self) -> Iterator[Variable]:
        return iter(self.variables)

    def __getitem__(self, name: Hashable) -> Variable:
        return self.variables[self.position(name)]

    def __contains__(self, name: Hashable) -> bool:
        return name in self._positions or _as_stored(name) in self._positions

    @cached_property
    def names(self) -> tuple[Hashable, ...]:
        """The column labels."""
        return tuple(variable.name for variable in self.variables)

    @cached_property
    def real_names(self) -> tuple[Hashable, ...]:
        """The labels of the real columns."""
        return tuple(variable.name for variable in self.variables if variable.kind == "real")

    @cached_property
    def real_positions(self) -> tuple[int, ...]:
        """The positions of the real columns."""
        return tuple(map(self.position, self.real_names))

    @cached_property
    def cardinalities(self) -> Ints:
        """The number of states of each column, shape (columns,)."""
        return np.array([len(variable.states) for variable in self.variables], dtype=np.int64)

    @cached_property
    def first_state(self) -> Ints:
        """Where each column starts, then the end, when all states are laid end to end."""
        return np.concatenate([[0], np.cumsum(self.cardinalities)])

    @cached_property
    def direct_codes(self) -> Ints:
        """For each column, its number of states if they are 0, 1, 2, ..., and otherwise 0."""
        counting = [v.edges is None and v.states == tuple(range(len(v.states))) for v in self]
        return self.cardinalities * counting

    @cached_property
    def missing_codes(self) -> Ints:
        """For each column, the code of "?", or -1 if it has no such state or no other."""
        return np.array([v.missing_code if v.states[1:] else UNOBSERVED for v in self], np.int64)

    @cached_property
    def state_labels(self) -> pd.MultiIndex:
        """(column, state) for all states end to end."""
        pairs = [(variable.name, state) for variable in self for state in variable.states]
        return pd.MultiIndex.from_tuples(pairs, names=["column", "state"])

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self.names)}

    def position(self, name: Hashable) -> int:
        """The index of a column."""
        position = self._positions.get(name, self._positions.get(_as_stored(name)))
        if position is None:
            raise InputError(f"There is no column {name!r}. {suggestion(name, self.names)}")
        return position

    def require_columns(self, names: Iterable[Hashable], what: str = "The data") -> None:
        """Refuse a table whose columns are not these, in any order."""
        given = dict.fromkeys(names)
        faults = []
        found = {self.position(name) for name in given if name in self}
        if absent := [name for position, name in enumerate(self.names) if position not in found]:
            faults.append(f"it lacks {listing(absent)}")
        if extra := [name for name in given if name not in self]:
            faults.append(f"it adds {listing(extra)}")
        if faults:
            raise InputError(f"{what} has other columns than expected: {' and '.join(faults)}.")

    def widened(self, other: "Schema") -> "Schema":
        """This schema with the states that only `other` has. Bin edges stay as they are."""

        def widen(variable: Variable) -> Variable:
            theirs = other[variable.name]
            states = (
                theirs.states if theirs.edges is None else theirs.states[len(theirs.edges) + 1 :]
            )
            if variable.edges is not None:
                states = tuple(state for state in states if not isinstance(state, Real))
            new = [state for state in states if variable.find(state) is None]
            return replace(variable, states=(*variable.states, *new)) if new else variable

        return Schema(tuple(map(widen, self.variables)))
