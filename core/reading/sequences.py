"""Sequences: from lines, from a long table, or from sets ranked by intensity."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.sequences import Sequences
from samefold.errors import InputError
from samefold.reading.cells import Cells
from samefold.reading.columns import typed_column
from samefold.reading.delimited import read_lines
from samefold.reading.sets import read_items
from samefold.reading.tables import read_values


def read_sequences(
    path: str | Path,
    *,
    long: Sequence[str] | None = None,
    prefix: str | None = None,
    top: int | None = None,
    **options: Any,
) -> Sequences:
    """Sequences of any length.

    Args:
        path: The file. By default each line is a sequence, split at spaces, commas or tabs.
        long: The names of the id, position and symbol columns of a table with a row per event.
        prefix: Rank the wide item columns that start with this by their intensity.
        top: With `prefix`, keep only this many of the commonest items.
        options: The file's layout, as for `read`.
    """
    if prefix is not None:
        sets = read_items(path, prefix=prefix, **options)
        sequences, notes = sets.ranked(sets.commonest(top)), list(sets.notes)
    elif top is not None:
        raise InputError("`top` chooses among item columns, so it needs `prefix`.")
    elif long is not None:
        if isinstance(long, str) or len(long) != 3:
            raise InputError(f"`long` names the id, position and symbol columns; got {long!r}.")
        events = read_values(path, **{"header": True, **options}, columns=long)
        sequences, notes = _from_events(events, *long), [f"Read {path} as one event per row."]
    else:
        lines, note = read_lines(path, " ", **options)
        cells = Cells.of(np.fromiter(chain.from_iterable(lines), dtype=object))
        column = typed_column("symbols", cells, ".")
        symbols, notes = column.factors().categorical(), column.notes
        filled = ~cells.equal_to("")
        owners = np.repeat(np.arange(len(lines)), list(map(len, lines)))[filled]
        values = pd.Series(symbols[filled])
        if values.isna().any():
            values = values.cat.add_categories("?").fillna("?")
        sequences = Sequences.from_flat(values, np.bincount(owners, minlength=len(lines)))
        notes.insert(0, note)
    notes.append(f"{len(sequences):,} sequences over {len(sequences.symbols):,} symbols.")
    return replace(sequences, notes=tuple(notes))


def _from_events(events: pd.DataFrame, owner: str, position: str, symbol: str) -> Sequences:
    for name in (owner, position, symbol):
        if events[name].isna().any():
            raise InputError(f"Column {name!r} is blank in row {events[name].isna().argmax() + 1}.")
    places = events[position].astype(object)
    if events[position].cat.categories.dtype.kind not in "iuf":
        try:
            places = pd.to_datetime(places.astype(str), format="ISO8601", utc=True)
        except ValueError:
            raise InputError(f"Column {position!r} must hold numbers or ISO dates.") from None
    keys = pd.DataFrame({"owner": pd.factorize(events[owner])[0], "place": places})
    for row in np.flatnonzero(keys.duplicated())[:1]:
        name, place = events[[owner, position]].iloc[row]
        raise InputError(f"Sequence {name} has two events at position {place}.")
    order = keys.sort_values(["owner", "place"]).index
    return Sequences.from_flat(events[symbol].loc[order], np.bincount(keys["owner"]))
