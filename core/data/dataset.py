"""A table as a schema and integer codes, and the one place where frames become one."""

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from samefold.data import encoding
from samefold.data.binning import Binning
from samefold.data.schema import MISSING, UNOBSERVED, Codes, Floats, Schema, Variable
from samefold.errors import InputError, UnsupportedError, suggestion

MissingCells = Literal["state", "marginalize"]


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Rows of discrete data.

    Attributes:
        schema: The columns and their states.
        columns: Read-only int16 codes, shape (columns, rows). -1 marks an unobserved cell.
        measurements: The raw numbers of binned columns, so that other edges can be applied.
        notes: What the reader decided about the file, one sentence each.
        aside: The raw values of columns that are not modelled, such as identifiers to group by.
    """

    schema: Schema
    columns: Codes
    measurements: Mapping[Hashable, Floats] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    aside: Mapping[Hashable, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        given = np.asarray(self.columns)
        if given.ndim != 2 or len(given) != len(self.schema) or given.dtype.kind not in "iu":
            raise InputError(
                f"Expected integer codes of shape ({len(self.schema)}, rows); "
                f"got {given.dtype} of shape {given.shape}."
            )
        # Kernels index tables by these codes without bounds checks.
        if given.size and (
            given.min() < UNOBSERVED or (given.max(axis=1) >= self.schema.cardinalities).any()
        ):
            raise InputError("A code lies outside its column's states.")
        columns = np.ascontiguousarray(given, dtype=np.int16).view()
        columns.flags.writeable = False
        object.__setattr__(self, "columns", columns)

    def __reduce__(self) -> tuple[type["Dataset"], tuple[Any, ...]]:
        return Dataset, (self.schema, self.columns, self.measurements, self.notes, self.aside)

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        bins: Binning | Mapping[Any, Binning] | None = None,
        missing: MissingCells = "state",
    ) -> "Dataset":
        """Encode a DataFrame, keeping every column.

        Args:
            frame: A categorical's declared categories are its states. Other columns take the
                values that occur, except that one with over 20 distinct fractional numbers is
                cut into 5 quantile bins.
            bins: A binning for every column of fractional numbers, or one per named column.
            missing: Whether blank cells are the state "?" or are left unobserved.
        """
        _require_treatment(missing)
        if not len(frame):
            raise InputError("The table has no rows.")
        names: list[Hashable] = frame.columns.tolist()
        if bins is None and (integers := encoding.small_integers(frame)) is not None:
            return cls(Schema(tuple(encoding.infer_integers(names, integers))), integers)

        variables, measurements = [], {}
        columns = np.empty(frame.shape[::-1], dtype=np.int16)
        binnings = _binning_by_column(frame, bins)
        for position, (name, values) in enumerate(frame.items()):
            variable, columns[position], numbers = encoding.infer_column(
                names[position], values, binnings.get(name), missing == "state"
            )
            variables.append(variable)
            if numbers is not None:
                measurements[name] = numbers
        return cls(Schema(tuple(variables)), columns, measurements)

    @classmethod
    def concat(cls, parts: Sequence["Dataset"]) -> "Dataset":
        """Stack tables, matched by column name, over all their states and the first's bins."""
        for part in parts[1:]:
            parts[0].schema.require_columns(part.schema.names)
        schema = parts[0].schema
        for part in parts[1:]:
            schema = schema.widened(part._schema_unbinned_like(schema))
        columns = np.hstack([encode(part, schema).columns for part in parts])
        return cls(schema, columns, notes=parts[0].notes)

    def _schema_unbinned_like(self, other: Schema) -> Schema:
        """This schema, with raw numbers as states wherever `other` does not bin a column."""

        def unbinned(variable: Variable) -> Variable:
            if variable.edges is None or other[variable.name].edges is not None:
                return variable
            numbers = pd.Series(self.measurements.get(variable.name, [])).dropna().unique().tolist()
            labels = variable.states[len(variable.edges) + 1 :]
            return Variable(variable.name, (*sorted(numbers), *labels) or variable.states)

        return Schema(tuple(map(unbinned, self.schema)))

    def __len__(self) -> int:
        return self.columns.shape[1]

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} rows, {len(self.schema):,} columns)"

    @property
    def codes(self) -> Codes:
        """The codes with one row per observation, shape (rows, columns)."""
        return self.columns.T

    @cached_property
    def is_complete(self) -> bool:
        """Whether every cell is observed."""
        return bool(self.columns.min(initial=0) >= 0)

    def take(self, rows: NDArray[np.integer]) -> "Dataset":
        """The rows at these positions, under the same schema."""
        measurements = {name: values[rows] for name, values in self.measurements.items()}
        aside = {name: values[rows] for name, values in self.aside.items()}
        return Dataset(self.schema, self.columns.take(rows, axis=1), measurements, aside=aside)

    def select(self, names: Sequence[Hashable]) -> "Dataset":
        """These columns, in this order."""
        positions = [self.schema.position(name) for name in names]
        schema = Schema(tuple(self.schema.variables[position] for position in positions))
        kept = {name: values for name, values in self.measurements.items() if name in schema}
        return Dataset(schema, self.columns[positions], kept, self.notes, self.aside)

    def noting(self, note: str) -> "Dataset":
        """The same rows with one more note."""
        return replace(self, notes=(*self.notes, note))

    def with_missing(self, missing: MissingCells) -> "Dataset":
        """The same rows, with blank cells as the state "?" or as unobserved."""
        _require_treatment(missing)
        variables, columns = list(self.schema), self.columns.copy()
        for position, (variable, codes) in enumerate(zip(self.schema, columns, strict=True)):
            states, blank = variable.states, variable.missing_code
            if missing == "state" and codes.min(initial=0) < 0:
                states = states if blank >= 0 else (*states, MISSING)
                codes[codes < 0] = states.index(MISSING)
            elif missing == "marginalize" and blank >= 0 and len(states) > 1:
                states = states[:blank] + states[blank + 1 :]
                codes[:] = np.where(codes == blank, UNOBSERVED, codes - (codes > blank))
            variables[position] = replace(variable, states=states)
        return replace(self, schema=Schema(tuple(variables)), columns=columns)

    def to_frame(self) -> pd.DataFrame:
        """A DataFrame of categoricals that declare every state. Unobserved cells are NaN."""
        # Equal tuples can differ in type, as (0, 1) and (False, True) do.
        keys = [repr(variable.states) for variable in self.schema]
        dtypes = {
            key: pd.CategoricalDtype(pd.Index(list(variable.states), tupleize_cols=False))
            for key, variable in dict(zip(keys, self.schema, strict=True)).items()
        }
        arrays = {
            name: pd.Categorical.from_codes(codes.copy(), dtype=dtypes[key], validate=False)
            for name, codes, key in zip(self.schema.names, self.columns, keys, strict=True)
        }
        return pd.DataFrame(arrays, copy=False)

    def fingerprint(self) -> str:
        """A SHA-256 of the schema and every cell."""
        digest = hashlib.sha256(repr([(v.name, v.states, v.edges) for v in self.schema]).encode())
        digest.update(self.columns.astype("<i2", copy=False).data)
        return digest.hexdigest()


Data: TypeAlias = Dataset | pd.DataFrame


def as_dataset(data: Data) -> Dataset:
    """`data` itself, or a frame encoded by the states that it holds."""
    if isinstance(data, pd.DataFrame):
        return Dataset.from_frame(data)
    if not isinstance(data, Dataset):
        raise UnsupportedError(f"Expected a Dataset or a DataFrame; got {type(data).__name__}.")
    return data


def encode(data: Data, schema: Schema, *, as_evidence: bool = False) -> Dataset:
    """`data` under a known schema, with columns matched by name.

    A frame's blank cell is the missing state where its column has one, else unobserved. With
    `as_evidence`, blanks and absent columns are always unobserved.
    """
    if isinstance(data, pd.DataFrame):
        names: Sequence[Hashable] = data.columns.tolist()
        if data.columns.has_duplicates:
            repeated = data.columns[data.columns.duplicated()][0]
            raise InputError(f"More than one column is named {repeated!r}.")
    else:
        data = as_dataset(data)
        if data.schema is schema or data.schema == schema:
            return data
        names = data.schema.names
    if not as_evidence:
        schema.require_columns(names)

    columns = np.full((len(schema), len(data)), UNOBSERVED, dtype=np.int16)
    integers = encoding.small_integers(data) if isinstance(data, pd.DataFrame) else None
    for source, name in enumerate(names):
        position = schema.position(name)
        variable = schema.variables[position]
        blank_code = UNOBSERVED if as_evidence else variable.missing_code
        if isinstance(data, Dataset):
            columns[position] = _recode(data, source, variable)
        elif integers is not None and _are_own_codes(integers[source], variable):
            columns[position] = integers[source]
        else:
            columns[position] = encoding.encode_column(variable, data.iloc[:, source], blank_code)
    return Dataset(schema, columns)


def _require_treatment(missing: str) -> None:
    if missing not in get_args(MissingCells):
        hint = suggestion(missing, get_args(MissingCells))
        raise InputError(f"Unknown missing={missing!r}. {hint}")


def _are_own_codes(values: Codes, variable: Variable) -> bool:
    count = len(variable.states)
    counts_from_zero = variable.edges is None and variable.states == tuple(range(count))
    return counts_from_zero and bool(values.view(np.uint16).max() < count)


def _recode(data: Dataset, position: int, target: Variable) -> Codes:
    source, codes = data.schema.variables[position], data.columns[position]
    if source == target:
        return codes
    states = pd.Index(list(source.states), tupleize_cols=False)
    values = pd.Series(pd.Categorical.from_codes(codes, states))
    if (numbers := data.measurements.get(source.name)) is not None:
        values = pd.Series(numbers, dtype=object).where(~np.isnan(numbers), values.astype(object))
    recoded = encoding.encode_column(target, values, target.missing_code)
    recoded[codes == UNOBSERVED] = UNOBSERVED
    return recoded


def _binning_by_column(
    frame: pd.DataFrame, bins: Binning | Mapping[Any, Binning] | None
) -> Mapping[Hashable, Binning]:
    if bins is None:
        return {}
    if not isinstance(bins, Mapping):
        floats = frame.select_dtypes("floating")
        return {name: bins for name, values in floats.items() if (values.dropna() % 1).any()}
    for name in bins:
        if name not in frame.columns:
            raise InputError(f"There is no column {name!r} to bin. {suggestion(name, frame)}")
    return bins
