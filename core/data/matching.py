"""Putting rows under a schema that is already known, with columns matched by name."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np
import pandas as pd

from samefold.data.dataset import Data, Dataset, as_table
from samefold.data.encoding import encode_column, small_integers
from samefold.data.frames import is_plain_array
from samefold.data.rows import RowAttributes, joined_attributes
from samefold.data.schema import UNOBSERVED, Floats, Schema, Variable
from samefold.errors import InputError, suggestion
from samefold.parallel import column_work, thread_map


def encode(data: Data, schema: Schema) -> Dataset:
    """`data`, which must have every column of a schema, under that schema.

    Extra columns are ignored, and a plain array is matched by position. A frame's blank cell is
    the state "?" where its column has one, else unobserved.
    """
    if isinstance(data, Dataset) and _has_schema(data, schema):
        return data
    table = as_table(data, schema.names)
    names = _names(table, schema)
    if names != schema.names and _lacks_columns(names, schema):
        schema.require_columns(names)
    return _matched(table, names, schema, blanks_are_a_state=True)


def encode_evidence(data: Data, schema: Schema, ignored: Collection[Hashable] = ()) -> Dataset:
    """`data` under a schema, where NaN, absent columns and `ignored` ones are unobserved.

    The state "?" is observed like any other. Extra columns are ignored, unless one could be a
    misspelling of a column that is absent. A plain array holds every column in the schema's
    order, or else every column but the `ignored` ones.
    """
    if isinstance(data, Dataset) and not ignored and _has_schema(data, schema):
        return data
    expected = schema.names
    if is_plain_array(data) and data.shape[1] == len(schema) - len(ignored):
        left_out = set(map(schema.position, ignored))
        expected = tuple(name for at, name in enumerate(expected) if at not in left_out)
    table = as_table(data, expected)
    names = _names(table, schema)
    for name in names if _lacks_columns((*names, *ignored), schema) else ():
        if name not in schema:
            raise InputError(f"The model has no column {name!r}. {suggestion(name, schema.names)}")
    return _matched(table, names, schema, blanks_are_a_state=False, ignored=ignored)


def stacked(parts: Sequence[Dataset]) -> Dataset:
    """Tables one below the other, over all their states and the first one's bins."""
    schema = parts[0].schema
    for part in parts[1:]:
        schema.require_columns(part.schema.names)
        schema = schema.widened(_unbinned_like(part, schema))
    matched = [encode(part, schema) for part in parts]
    return Dataset.unchecked(
        schema,
        np.hstack([part.columns for part in matched]),
        measurements={
            name: np.concatenate([_numbers(part, name) for part in matched])
            for name in schema.real_names
        },
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        aside={
            name: pd.concat([pd.Series(part.aside[name]) for part in parts]).array
            for name in parts[0].aside
            if all(name in part.aside for part in parts)
        },
        attributes=joined_attributes(parts),
    )


def _has_schema(data: Dataset, schema: Schema) -> bool:
    """Schemas with the same bins are equal, whether or not those columns are real."""
    is_same = data.schema is schema or data.schema == schema
    return is_same and data.schema.real_positions == schema.real_positions


def _numbers(data: Dataset | pd.DataFrame, name: Hashable) -> Floats:
    """A real column's numbers, with NaN wherever it holds a label or a blank."""
    if isinstance(data, Dataset):
        if name in data.measurements:
            return data.measurements[name]
        data = data.select([name]).to_frame()
    return pd.to_numeric(data[name], "coerce").to_numpy(np.float64, na_value=np.nan, copy=True)


def _names(data: Dataset | pd.DataFrame, schema: Schema) -> tuple[Hashable, ...]:
    if isinstance(data, Dataset):
        return data.schema.names
    for name in data.columns[data.columns.duplicated()] if data.columns.has_duplicates else ():
        if name in schema:
            raise InputError(f"More than one column is named {name!r}.")
    return tuple(data.columns.tolist())


def _lacks_columns(names: Sequence[Hashable], schema: Schema) -> bool:
    return len({schema.position(name) for name in names if name in schema}) < len(schema)


def _matched(
    data: Dataset | pd.DataFrame,
    names: tuple[Hashable, ...],
    schema: Schema,
    *,
    blanks_are_a_state: bool,
    ignored: Collection[Hashable] = (),
) -> Dataset:
    places = np.array([schema.position(name) if name in schema else -1 for name in names])
    for name in ignored:
        places[places == schema.position(name)] = -1
    waiting = places >= 0
    attributes = data.attributes if isinstance(data, Dataset) else RowAttributes(data.index)
    integers = small_integers(data) if isinstance(data, pd.DataFrame) else None
    if integers is not None:
        # Seen as unsigned, a negative number is past every state.
        ready = waiting & (integers.view(np.uint16).max(axis=1) < schema.direct_codes[places])
        if names == schema.names and ready.all():
            return Dataset.unchecked(schema, integers, attributes=attributes)
    columns = np.full((len(schema), len(data)), UNOBSERVED, dtype=np.int16)
    if integers is not None:
        columns[places[ready]], waiting = integers[ready], waiting & ~ready

    def fill(source: int) -> None:
        variable = schema.variables[places[source]]
        if isinstance(data, Dataset):
            columns[places[source]] = _recoded(data, source, variable)
        else:
            blank_code = variable.missing_code if blanks_are_a_state else UNOBSERVED
            columns[places[source]] = encode_column(variable, series[source], blank_code)

    series = [] if isinstance(data, Dataset) or not waiting.any() else [s for _, s in data.items()]
    thread_map(fill, np.flatnonzero(waiting).tolist(), column_work(len(data), len(names)))
    measurements = {
        schema.names[place]: _numbers(data, name)
        for name, place in (zip(names, places, strict=True) if schema.real_names else ())
        if place >= 0 and schema.variables[place].kind == "real"
    }
    return Dataset.unchecked(schema, columns, measurements=measurements, attributes=attributes)


def _recoded(data: Dataset, position: int, target: Variable) -> np.ndarray:
    source, codes = data.schema.variables[position], data.columns[position]
    if source == target:
        return codes
    states = pd.Index(list(source.states), tupleize_cols=False)
    values = pd.Series(pd.Categorical.from_codes(codes, states))
    if (numbers := data.measurements.get(source.name)) is not None:
        values = pd.Series(numbers, dtype=object).where(~np.isnan(numbers), values.astype(object))
    recoded = encode_column(target, values, target.missing_code)
    return np.where(codes == UNOBSERVED, UNOBSERVED, recoded)


def _unbinned_like(data: Dataset, other: Schema) -> Schema:
    """The data's schema, with raw numbers as states wherever `other` does not bin a column."""

    def unbinned(variable: Variable) -> Variable:
        if variable.edges is None or other[variable.name].edges is not None:
            return variable
        numbers = pd.Series(data.measurements.get(variable.name, [])).dropna().unique().tolist()
        labels = variable.states[len(variable.edges) + 1 :]
        return Variable(variable.name, (*sorted(numbers), *labels) or variable.states)

    return Schema(tuple(map(unbinned, data.schema)))
