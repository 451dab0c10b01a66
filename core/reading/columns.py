"""Columns of text to variables: what each holds, which are modelled, and with what states."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.dataset import Dataset
from samefold.data.encoding import (
    MOST_LABELS_AMONG_NUMBERS,
    MOST_UNBINNED_INTEGERS,
    MOST_UNBINNED_VALUES,
    ColumnBinning,
    Factors,
    Measurements,
    is_measurement,
    looked_up,
    usual_binning,
)
from samefold.data.rows import frequency_attributes, refuse_aggregated
from samefold.data.schema import (
    MISSING,
    Floats,
    Ints,
    Schema,
    Variable,
    folded,
    is_case_free,
    ordered_states,
    plain,
)
from samefold.errors import MAX_STATES, InputError, listing
from samefold.parallel import column_work, thread_map
from samefold.reading.cells import (
    EXACT_IN_A_FLOAT,
    Cells,
    Number,
    RawTable,
    decimal_marks,
    infinity,
    means_not_available,
    parse_number,
)
from samefold.reading.options import ReadOptions, Scale
from samefold.reading.unlisted import UnlistedCells

# The numbers below are rules of thumb, checked against real files but not fitted to them.
_FEWEST_ROWS_TO_JUDGE = 20
_IDENTIFIER_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key)|^index)$|[a-z]I[dD]$|^Unnamed: 0$")
_VERSION = re.compile(r"\d+\.(0|[1-9]\d?)")
_TENTH_VERSION = re.compile(r"\d+\.[1-9]0")

_UNASKED = "not asked for"
_MOST_BIN_NOTES = 14


@dataclass(frozen=True, eq=False)
class Column:
    """A column of typed values.

    Attributes:
        cells: Its text.
        values: The distinct values, in order.
        lookup: The position among them of each of `cells.texts`; -1 for a blank.
        filled: The number of cells that are not blank.
        notes: What its spellings needed.
        is_declared: Whether the file or the user has said that the values are its states.
    """

    cells: Cells
    values: list[Any]
    lookup: list[int]
    filled: int
    notes: list[str]
    is_declared: bool = False

    @property
    def distinct(self) -> int:
        """The number of distinct values."""
        return len(self.values)

    def to_bin(self) -> Factors | Measurements:
        """The values by row, in the form that is quickest to bin."""
        return self.factors()

    def factors(self) -> Factors:
        """The values by row."""
        kind = np.promote_types(self.cells.codes.dtype, np.min_scalar_type(-len(self.values) - 1))
        lookup = np.array(self.lookup, dtype=kind)
        return Factors(
            looked_up(lookup, self.cells.codes), self.values, True, self.cells.is_ordered
        )

    def reason_to_leave_out(self, name: str | None, counts: Ints | None = None) -> str | None:
        """Why it is no variable, if it is not. With no `name`, its header is blank."""
        distinct, filled = self.distinct, self.filled
        numbers_the_rows = distinct == filled and set(map(type, self.values)) == {int}
        if counts is not None and not numbers_the_rows:
            # It is judged as it would be in the expanded table.
            filled = int(counts[self.factors().positions >= 0].sum())
        if filled < _FEWEST_ROWS_TO_JUDGE:
            return None
        if set(map(type, self.values)) == {int}:
            is_dense = self.values[-1] - self.values[0] < 2 * filled
            is_named = name and _IDENTIFIER_NAME.search(name) and distinct > MOST_UNBINNED_INTEGERS
            if is_named or (distinct == filled and (is_dense or name is None)):
                return "an identifier"
            if distinct <= MOST_UNBINNED_INTEGERS:
                return None
        is_few = distinct <= min(MAX_STATES, max(filled / 2, MOST_UNBINNED_VALUES))
        if is_few or is_measurement(self.values, name):
            return None
        return f"an identifier or free text, with {distinct:,} values in {filled:,} cells"

    def is_on(self, scale: Scale) -> bool:
        """Whether it has values, and all are among these labels."""
        return 0 < len(self.values) <= len(scale) and -1 not in self._places_on(scale)

    def ordered(self, name: str, scale: Scale) -> "Column":
        """The column whose states are these labels, in this order."""
        places = self._places_on(scale)
        if absent := [value for value, place in zip(self.values, places, strict=True) if place < 0]:
            raise InputError(f"The `order` of {name!r} must also list {listing(absent)}.")
        # A label from the command line is text, where the column may hold numbers.
        numbers = [parse_number(str(label), ".") for label in scale]
        states = [label if n is None else n for label, n in zip(scale, numbers, strict=True)]
        for value, place in zip(self.values, places, strict=True):
            states[place] = (
                value if isinstance(states[place], str) != isinstance(value, str) else states[place]
            )
        if len(set(states)) < len(states):
            raise InputError(f"The `order` of {name!r} lists a label twice: {listing(scale)}.")
        lookup = [-1 if position < 0 else places[position] for position in self.lookup]
        return replace(self, values=states, lookup=lookup, is_declared=True)

    def _places_on(self, scale: Scale) -> list[int]:
        labels = Variable("order", tuple(scale), lenient=True)
        return [-1 if (place := labels.find(value)) is None else place for value in self.values]


@dataclass(frozen=True, eq=False, kw_only=True)
class MeasuredColumn(Column):
    """A column that is judged by its sketch, so `values` has all its labels but few of its numbers.

    Attributes:
        numbers: The plain number in each row. Where it is NaN, the sketch has the row's value.
        in_full: Types the column again with all its values.
    """

    numbers: Floats
    in_full: Callable[[], Column]

    @cached_property
    def distinct(self) -> int:
        """The number of distinct values."""
        numbers = self._all_numbers()
        return len(np.unique(numbers[~np.isnan(numbers)])) + len(self._labels)

    def to_bin(self) -> Measurements:
        """The numbers by row, and any labels."""
        return Measurements(self._all_numbers(), labels=self._label_factors())

    def factors(self) -> Factors:
        """The values by row."""
        numbers = self._all_numbers()
        positions, distinct = pd.factorize(numbers, sort=True)
        if EXACT_IN_A_FLOAT in abs(distinct):
            # Only its text shows whether that number was rounded.
            return self.in_full().factors()
        values = distinct.tolist()
        if int in map(type, self.values):
            values = [
                int(n) if n.is_integer() and abs(n) <= EXACT_IN_A_FLOAT else n for n in values
            ]
        if (labels := self._label_factors()) is not None:
            is_label = labels.positions >= 0
            positions[is_label] = labels.positions[is_label].astype(np.int64) + len(values)
        return Factors(positions, values + self._labels)

    def reason_to_leave_out(self, name: str | None, counts: Ints | None = None) -> str | None:
        """Why it is no variable, if it is not. Only whole numbers can be identifiers or codes."""
        has_fractions = any(isinstance(n, float) and not n.is_integer() for n in self.values)
        return None if has_fractions else super().reason_to_leave_out(name, counts)

    def is_on(self, scale: Scale) -> bool:
        """Whether it has values, and all are among these labels."""
        return super().is_on(scale) and self.in_full().is_on(scale)

    def ordered(self, name: str, scale: Scale) -> Column:
        """The column whose states are these labels, in this order."""
        return self.in_full().ordered(name, scale)

    @property
    def _labels(self) -> list[str]:
        return [value for value in self.values if isinstance(value, str)]

    def _label_factors(self) -> Factors | None:
        if not (labels := self._labels):
            return None
        # The labels come after the numbers.
        positions = super().factors().positions - (len(self.values) - len(labels))
        return Factors(positions.clip(min=-1), labels)

    def _all_numbers(self) -> Floats:
        """`numbers`, with those that are not plain, such as 1,250.5 and inf."""
        rows = np.flatnonzero(np.isnan(self.numbers))
        values = np.array([np.nan if isinstance(v, str) else v for v in self.values] + [np.nan])
        others = values[np.array(self.lookup)[self.cells.codes[rows]]]
        if np.isnan(others).all():
            return self.numbers
        numbers = self.numbers.copy()
        numbers[rows] = others
        return numbers


def typed_column(
    name: str,
    cells: Cells,
    decimal: str | None,
    *,
    exact: bool = False,
    na_is_blank: bool = False,
    in_all_files: Sequence[Cells] = (),
) -> Column:
    """Numbers as numbers, and one state per word.

    With no `decimal` mark, numbers stay text. `exact` keeps every text as it is. Where several
    files share the column, its spellings are judged `in_all_files`, and the first one's are kept.
    """
    typed = partial(_typed_by_text, name, decimal=decimal, exact=exact, na_is_blank=na_is_blank)
    in_full, files = partial(typed, cells, in_all_files), in_all_files or [cells]
    if exact or decimal is None or not any(isinstance(one, UnlistedCells) for one in files):
        return in_full()
    sketches = [one.sketch(decimal) for one in files]
    # Rows whose count is 0 have left `cells`, but not `files`.
    sketch = sketches[files.index(cells)] if cells in files else cells.sketch(decimal)
    column = typed(sketch, sketches)
    training = column if sketch is sketches[0] else typed(sketches[0], sketches)
    # A sketch stands for a measurement only, and only where floats hold its numbers exactly.
    if (
        not is_measurement(training.values)
        or any(isinstance(n, int) and abs(n) >= EXACT_IN_A_FLOAT for n in column.values)
        or _may_be_versions(files, sketches, decimal)
    ):
        return in_full()
    if not isinstance(cells, UnlistedCells):
        return column
    return MeasuredColumn(**vars(column), numbers=cells.numbers(decimal), in_full=in_full)


def _typed_by_text(
    name: str,
    cells: Cells,
    in_all_files: Sequence[Cells],
    *,
    decimal: str | None,
    exact: bool,
    na_is_blank: bool,
) -> Column:
    if (declared := cells.declared) is not None:
        filled = int(np.count_nonzero(cells.codes < len(declared)))
        return Column(cells, list(declared), [*range(len(declared)), -1], filled, [], True)
    blanks, notes = {"", MISSING}, []
    first, *others = in_all_files or [cells]
    counts = {text: 0 for other in others for text in other.counts} | first.counts
    if na_is_blank and not exact and (marks := [t for t in counts if means_not_available(t)]):
        blanks.update(marks)
        notes.append(f"In {name!r}, {listing(marks)} is blank; `exact` keeps it as a state.")
    counts = {text: count for text, count in counts.items() if text not in blanks}
    numbers = {} if exact or decimal is None else _numbers(counts, decimal)
    words = {text: count for text, count in counts.items() if text not in numbers}
    labels, apart = ({text: text for text in words}, []) if exact else spellings(words)
    values: dict[str, Hashable] = {**numbers, **labels}
    value_counts = {text: count for text, count in cells.counts.items() if text in values}
    states = list(ordered_states(values[text] for text in value_counts))
    position = {state: code for code, state in enumerate(states)}
    lookup = [position[values[text]] if text in value_counts else -1 for text in cells.texts]
    if len(set(values.values())) < len(values) and not is_measurement(states):
        notes.append(f"In {name!r}, these are one state each: {_merged(values, counts)}.")
    if apart:
        notes.append(
            f"In {name!r}, letter case may carry meaning, so these stay apart: "
            f"{listing(map('/'.join, apart), 4)}."
        )
    return Column(cells, states, lookup, sum(value_counts.values()), notes)


def _numbers(texts: Mapping[str, int], decimal: str) -> dict[str, Number]:
    """The value of each text that is a number. With fractions among them, all are floats."""
    numbers = {text: n for text in texts if (n := parse_number(text, decimal)) is not None}
    words = [text for text in texts if text not in numbers]
    infinite = {text: n for text in words if (n := infinity(text)) is not None} if numbers else {}
    # Among mostly words, INF is one more of them.
    if len(words) - len(infinite) <= min(len(numbers), MOST_LABELS_AMONG_NUMBERS):
        numbers |= infinite
    if all(isinstance(number, int) for number in numbers.values()):
        return numbers
    if _are_versions(numbers):
        return {}
    if len(numbers) <= MOST_UNBINNED_VALUES:
        # As floats, two such whole numbers could become one state.
        numbers = {
            text: n for text, n in numbers.items() if abs(n) <= EXACT_IN_A_FLOAT or text in infinite
        }
    if len(numbers) < len(texts):
        return {text: n if abs(n) <= EXACT_IN_A_FLOAT else float(n) for text, n in numbers.items()}
    return {text: float(number) for text, number in numbers.items()}


def _are_versions(numbers: Mapping[str, Number]) -> bool:
    """Whether 3.1 and 3.10 both occur, among fractions that count up as versions and items do."""
    if not any(text + "0" in numbers for text in numbers if "." in text and text[-1] != "0"):
        return False
    minors = [_VERSION.fullmatch(text) for text in numbers if not text.isdecimal()]
    return all(minor and int(minor[1]) <= 10 + 2 * len(numbers) for minor in minors)


def _may_be_versions(files: Sequence[Cells], sketches: Sequence[Cells], decimal: str) -> bool:
    """Whether `_are_versions` could hold for a column, of which only sketches have been typed."""
    texts = {text for sketch in sketches for text in sketch.counts if not text.isdecimal()}
    numbers = {text: n for text in texts if (n := parse_number(text, decimal)) is not None}
    return (
        float in map(type, numbers.values())
        and all(map(_VERSION.fullmatch, numbers))
        and any(cells.has_match(_TENTH_VERSION) for cells in files)
    )


def spellings(counts: dict[str, int]) -> tuple[dict[str, str], list[list[str]]]:
    """Each text's state (a word's commonest spelling, or itself), and like ones that stay apart."""
    states = {text: text for text in counts}
    alike = list(_clashes({text: folded(text) for text in counts}, counts).values())
    apart = []
    if alike and not is_case_free(counts):
        apart = [texts for texts in alike if len(set(map(plain, texts))) > 1]
        alike = list(_clashes({text: plain(text) for text in counts}, counts).values())
    return states | {text: texts[0] for texts in alike for text in texts}, apart


def _merged(values: Mapping[str, Hashable], counts: dict[str, int]) -> str:
    return listing(map("/".join, _clashes(values, counts).values()), 4)


def _clashes(keys: Mapping[str, Hashable], counts: dict[str, int]) -> dict[Any, list[str]]:
    """The texts that share each key, commonest first, where several do."""
    if len(set(keys.values())) == len(keys):
        return {}
    groups = defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        groups[keys[text]].append(text)
    return {key: texts for key, texts in groups.items() if len(texts) > 1}


class TypedTable:
    """A file's columns as typed values.

    Args:
        raw: Its cells.
        options: What the user has said.
        all_files: The tables that must share its states, with the training table first.
        training: That first one, if this is another. Its decimal marks and scales serve here too.
    """

    def __init__(
        self,
        raw: RawTable,
        options: ReadOptions,
        all_files: Sequence[RawTable] = (),
        training: "TypedTable | None" = None,
    ) -> None:
        if options.weights is None and options.counts is None:
            options = replace(options, weights=raw.weights)
        self.raw, self._options, self._all_files = raw, options, all_files
        self._named_bins = options.bins if isinstance(options.bins, Mapping) else {}
        for name in chain(
            options.columns, options.drop, options.keep, options.exact, self._named_bins
        ):
            raw.column(name)
        self.marks = self._decimal_marks(training)
        self._attributes, kept, self._frequency_notes = frequency_attributes(
            lambda name: self._typed(name).factors().categorical(),
            options.counts,
            options.weights,
            raw.index,
        )
        if kept is not None:
            cells = {name: column.take(kept) for name, column in raw.columns.items()}
            self.raw = replace(raw, columns=cells)
        typed = thread_map(self._typed, raw.columns, column_work(len(raw), len(raw.columns)))
        self.columns = dict(zip(raw.columns, typed, strict=True))
        self.scales: dict[str, Scale] = self._scales() if training is None else training.scales
        for name, scale in self.scales.items():
            column = self.columns[name].ordered(name, scale)
            self.columns[name] = replace(column, cells=replace(column.cells, is_ordered=True))

    def _decimal_marks(self, training: "TypedTable | None") -> dict[str, str]:
        raw = self.raw
        if self._options.decimal:
            return dict.fromkeys(raw.columns, self._options.decimal)
        is_alike = training is not None and training.raw.separator == raw.separator
        usual = training.marks if training is not None and is_alike else {}
        return decimal_marks(raw.columns, raw.separator, raw.source_name, usual)

    def _typed(self, name: str) -> Column:
        return typed_column(
            name,
            self.raw.column(name),
            self.marks.get(name, "."),
            exact=name in self._options.exact,
            na_is_blank=self._options.missing == "marginalize",
            in_all_files=[
                table.columns[name] for table in self._all_files if name in table.columns
            ],
        )

    def _scales(self) -> dict[str, Scale]:
        """The labels of each column that `order` applies to."""
        order: Any = self._options.order
        is_named = isinstance(order, Mapping)
        given = list(order.values() if is_named else order)
        if not is_named and given and not isinstance(given[0], list | tuple):
            given = [order]
        if not all(isinstance(scale, list | tuple) and scale for scale in given):
            raise InputError(f"`order` takes lists of labels; got {order!r}.")
        if is_named:
            return {name: scale for name, scale in order.items() if self.raw.column(name)}
        scales: dict[str, Scale] = {}
        for scale in given:
            if not (
                names := [name for name, column in self.columns.items() if column.is_on(scale)]
            ):
                raise InputError(f"No column has all its labels among {listing(scale)}.")
            scales = dict.fromkeys(names, scale) | scales
        return scales

    def frame(self) -> pd.DataFrame:
        """Every column as a categorical, with blanks as NaN."""
        arrays = {name: column.factors().categorical() for name, column in self.columns.items()}
        return pd.DataFrame(arrays, copy=False)

    def dataset(self) -> Dataset:
        """The modelled columns, with notes on what was decided."""
        options, columns = self._options, self.columns
        left_out = {name: why for name in columns if (why := self._exclusion(name))}
        names = [name for name in options.columns or columns if name not in left_out]
        if not names:
            reasons = "; ".join(f"{name!r} is {why}" for name, why in left_out.items())
            raise InputError(
                f"{self.raw.source_name} has no column to model: {reasons}. Set `separator` if "
                "its cells were not split, or `keep` a column."
            )
        bins = {name: how for name in names if (how := self._binning(name)) is not None}
        modelled = [
            (name, columns[name].to_bin if name in bins else columns[name].factors)
            for name in names
        ]
        data = Dataset.from_factors(
            modelled, len(self.raw), bins, options.missing, self._attributes
        )
        strict = {name for name in names if columns[name].cells.declared or name in options.exact}
        if options.counts is None and options.weights is None:
            vouched = {*strict, *options.keep, *self._named_bins, *self.scales}
            refuse_aggregated(data.schema, data.columns, data.measurements, vouched.__contains__)
        schema = Schema(tuple(replace(v, lenient=v.name not in strict) for v in data.schema))

        notes = self.raw.notes + ["Numbers have a decimal comma."] * ("," in self.marks.values())
        notes += [f"{len(data):,} rows; {len(names):,} columns are modelled."]
        notes += self._frequency_notes
        notes += _left_out_notes(left_out)
        notes += [f"The order of the labels is given for {listing(self.scales)}."] * bool(
            self.scales
        )
        notes += [f"Binned {n!r}: {listing(schema[n].states, 12)}." for n in bins][:_MOST_BIN_NOTES]
        notes += [f"Binned {len(bins) - _MOST_BIN_NOTES} more."] * (len(bins) > _MOST_BIN_NOTES)
        notes += chain.from_iterable(columns[name].notes for name in names)
        if blanks := sum(len(data) - columns[name].filled for name in names):
            fate = f"are the state {MISSING!r}" if options.missing == "state" else "are summed out"
            notes.append(f"{blanks:,} empty or {MISSING!r} cells {fate}.")
        aside = {name: columns[name].factors().categorical() for name in left_out}
        return data.with_fields(schema=schema, notes=tuple(notes), aside=aside)

    def dataset_like(self, training: Schema) -> Dataset:
        """The columns that another file models, in its bins. Blanks are the state "?"."""
        columns = {variable: self.columns[str(variable.name)] for variable in training}
        # A column with no value at all in this file has nothing to bin.
        bins = {
            v.name: v.edges
            for v, column in columns.items()
            if v.edges is not None and column.values
        }
        modelled = [
            (v.name, column.to_bin if v.name in bins else column.factors)
            for v, column in columns.items()
        ]
        data = Dataset.from_factors(modelled, len(self.raw), bins, "state", self._attributes)
        left_out = (name for name in self.columns if name not in training)
        aside = {name: self.columns[name].factors().categorical() for name in left_out}
        return data.with_fields(notes=(*self.raw.notes, *self._frequency_notes), aside=aside)

    def _exclusion(self, name: str) -> str | None:
        options, column = self._options, self.columns[name]
        if name in (*options.drop, options.counts, options.weights):
            return _UNASKED
        if options.columns and name not in options.columns:
            return _UNASKED
        if name in (*options.columns, *options.keep, *self._named_bins):
            return None
        if name in self.raw.left_out or column.is_declared:
            return self.raw.left_out.get(name)
        header = None if name in self.raw.unnamed else name
        return column.reason_to_leave_out(header, self._attributes.counts)

    def _binning(self, name: str) -> ColumnBinning | None:
        bins, column = self._options.bins, self.columns[name]
        if name in self._named_bins:
            return self._named_bins[name]
        if name in self._options.keep or column.is_declared:
            return None
        return usual_binning(name, column.values, None if isinstance(bins, Mapping) else bins)


def _left_out_notes(reasons: Mapping[str, str]) -> list[str]:
    by_reason = defaultdict(list)
    for name, reason in reasons.items():
        by_reason[reason].append(name)
    by_reason.pop(_UNASKED, None)
    return [f"Left out {listing(names, 30)}: {reason}." for reason, names in by_reason.items()]
