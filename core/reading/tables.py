"""Files to datasets: which columns are modelled, and with what states."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.binning import DEFAULT_BINS, Binning
from samefold.data.dataset import Dataset, MissingCells, encode
from samefold.data.schema import MISSING, Schema
from samefold.errors import InputError, listing, suggestion
from samefold.reading.cells import RawTable
from samefold.reading.columns import is_measurement, reason_to_leave_out, typed_column
from samefold.reading.formats import FileLayout, read_raw
from samefold.reading.numbers import decimal_marks
from samefold.splits import Split

_UNASKED = "not asked for"


@dataclass(frozen=True, kw_only=True)
class ReadOptions(FileLayout):
    """A file's layout, and how its columns become variables.

    Attributes:
        columns: Model only these, even if they look like identifiers.
        drop: Leave these out.
        keep: Model these with one state per value, neither binned nor left out.
        exact: Columns whose every spelling is a state of its own.
        bins: A binning for all measurements, or one per named column.
        missing: Whether empty cells and "?" are a state, or are summed out.
    """

    columns: Sequence[str] = ()
    drop: Collection[str] = ()
    keep: Collection[str] = ()
    exact: Collection[str] = ()
    bins: Binning | Mapping[str, Binning] | None = None
    missing: MissingCells = "state"

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "ReadOptions":
        """Options from keywords, with a suggestion for a mistyped one."""
        known = [option.name for option in fields(cls)]
        for name in options.keys() - known:
            raise InputError(f"There is no reading option {name!r}. {suggestion(name, known)}")
        if options.get("decimal") not in (None, ".", ","):
            raise InputError(f'`decimal` is "." or ","; got {options["decimal"]!r}.')
        lists = options.keys() & {"columns", "drop", "keep", "exact"}
        wrapped = {name: [options[name]] for name in lists if isinstance(options[name], str)}
        return cls(**{**options, **wrapped})


def read(path: str | Path, **options: Any) -> Dataset:
    """A table from delimited text, Parquet, a spreadsheet or ARFF; "-" is standard input.

    The result's `notes` say what was decided. `options` override any of it: `header`,
    `separator`, `decimal`, `encoding`, `skip`, `sheet`, `columns`, `drop`, `keep`, `exact`,
    `bins` and `missing`.
    """
    settings = ReadOptions.of(options)
    return _TypedTable.of(read_raw(path, settings), settings).dataset(settings)


def read_split(
    train: str | Path, test: str | Path, valid: str | Path | None = None, **options: Any
) -> Split:
    """Training, test and optional validation files over one schema, matched by column name.

    The training file decides which columns are modelled, and their bin edges.
    """
    settings = ReadOptions.of(options)
    raw = read_raw(train, settings)
    first = _TypedTable.of(raw, settings).dataset(settings)
    expected = Schema.from_states(dict.fromkeys(raw.columns, (0,)))
    binned = {v.name: v.edges for v in first.schema if v.edges is not None}
    parts = [first]
    for path in (test,) if valid is None else (test, valid):
        other = read_raw(path, replace(settings, header=raw.has_header))
        expected.require_columns(other.columns, other.source_name)
        frame = _TypedTable.of(other, settings).frame[list(first.schema.names)]
        # A column with no number at all in this file has nothing to bin.
        bins = {name: edges for name, edges in binned.items() if len(frame[name].cat.categories)}
        parts.append(Dataset.from_frame(frame, bins=bins, missing=settings.missing))
    schema = first.schema
    for part in parts[1:]:
        schema = schema.widened(part.schema)
    shared = [encode(part, schema) for part in parts]
    return Split(replace(shared[0], notes=first.notes), shared[2] if valid else None, shared[1])


def read_values(path: str | Path, **options: Any) -> pd.DataFrame:
    """Every column of a file as typed values, with blanks as NaN, for a fitted model to encode."""
    settings = ReadOptions.of(options)
    return _TypedTable.of(read_raw(path, settings), settings).frame


@dataclass
class _TypedTable:
    raw: RawTable
    frame: pd.DataFrame
    notes: list[str]
    spelling_notes: dict[Hashable, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, raw: RawTable, options: ReadOptions) -> "_TypedTable":
        bins = options.bins if isinstance(options.bins, Mapping) else ()
        for name in chain(options.columns, options.drop, options.keep, options.exact, bins):
            raw.column(name)
        texts = {name: cells.texts for name, cells in raw.columns.items()}
        marks = (
            dict.fromkeys(texts, options.decimal)
            if options.decimal
            else decimal_marks(texts, raw.separator, raw.source_name)
        )
        columns = {
            name: typed_column(name, cells, marks[name], exact=name in options.exact)
            for name, cells in raw.columns.items()
        }
        frame = pd.DataFrame({name: column.values for name, column in columns.items()}, copy=False)
        notes = raw.notes + ["Numbers have a decimal comma."] * ("," in marks.values())
        return cls(raw, frame, notes, {name: column.notes for name, column in columns.items()})

    def dataset(self, options: ReadOptions) -> Dataset:
        left_out = {name: why for name in self.frame if (why := self._exclusion(name, options))}
        names = [name for name in options.columns or self.frame if name not in left_out]
        if not names:
            reasons = "; ".join(f"{name!r} is {why}" for name, why in left_out.items())
            raise InputError(
                f"{self.raw.source_name} has no column to model: {reasons}. Set `separator` if "
                "its cells were not split, or `keep` a column."
            )
        bins = {name: how for name in names if (how := self._binning(name, options)) is not None}
        data = Dataset.from_frame(self.frame[names], bins=bins, missing=options.missing)
        strict = {
            name for name in names if self.raw.columns[name].declared or name in options.exact
        }
        schema = Schema(tuple(replace(v, lenient=v.name not in strict) for v in data.schema))

        notes = [*self.notes, f"{len(data):,} rows; {len(names):,} columns are modelled."]
        notes += [f"Left out {n!r}: {why}." for n, why in left_out.items() if why != _UNASKED]
        notes += [f"Binned {n!r}: {listing(schema[n].states, 12)}." for n in bins]
        notes += chain.from_iterable(self.spelling_notes[name] for name in names)
        if blanks := sum(int(np.sum(self.frame[name].array.codes < 0)) for name in names):
            fate = f"are the state {MISSING!r}" if options.missing == "state" else "are summed out"
            notes.append(f"{blanks:,} empty or {MISSING!r} cells {fate}.")
        aside = {name: self.frame[name].array for name in left_out}
        return replace(data, schema=schema, notes=tuple(notes), aside=aside)

    def _exclusion(self, name: str, options: ReadOptions) -> str | None:
        if name in options.drop or (options.columns and name not in options.columns):
            return _UNASKED
        named_bins = options.bins if isinstance(options.bins, Mapping) else ()
        if (
            name in (*options.columns, *options.keep, *named_bins)
            or self.raw.columns[name].declared
        ):
            return None
        return reason_to_leave_out(name, self.frame[name].array)

    def _binning(self, name: str, options: ReadOptions) -> Binning | None:
        if isinstance(options.bins, Mapping) and name in options.bins:
            return options.bins[name]
        if name in options.keep or self.raw.columns[name].declared:
            return None
        values = self.frame[name].array
        if options.bins is None or isinstance(options.bins, Mapping):
            return DEFAULT_BINS if is_measurement(values) else None
        return (
            options.bins if is_measurement(values) or values.categories.dtype.kind == "f" else None
        )
