"""A table as a schema and integer codes, and the one place where frames become one."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from samefold.data.encoding import (
    MOST_UNBINNED_INTEGERS,
    Binning,
    ColumnBinning,
    Factors,
    Measurements,
    column_of,
    encode_column,
    infer_column,
    infer_integers,
    raw_values,
    small_integers,
)
from samefold.data.frames import TABLE_KINDS, Frame, as_frame, as_series, kind_of
from samefold.data.rows import (
    Observations,
    RowAttributes,
    frequency_attributes,
    one_per_row,
    refuse_aggregated,
)
from samefold.data.schema import MISSING, UNOBSERVED, Codes, Floats, Schema, Variable, is_blank
from samefold.errors import InputError, UnsupportedError, listing, suggestion
from samefold.parallel import column_work, over_ranges, thread_map

MissingCells = Literal["state", "marginalize"]

_NO_ATTRIBUTES = RowAttributes()


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Observations):
    """A table, as the codes of its columns' states and the numbers of its real columns.

    Attributes:
        schema: The columns and their states.
        columns: Read-only int16 codes, shape (columns, rows). -1 marks an unobserved cell.
        measurements: The numbers of each real or binned column by name, with NaN for no number.
        notes: What the reader decided about the file, one sentence each.
        aside: The raw values of columns that are not modelled, such as identifiers to group by.
        attributes: The rows' index, and any counts, weights, groups and times.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"pet": ["cat", "dog"] * 50, "kg": [n / 10 for n in range(100)]})
        >>> data = sf.Dataset.from_frame(frame)
        >>> [variable.kind for variable in data.schema]
        ['categorical', 'real']
        >>> data.codes[-1].tolist(), float(data.measurements["kg"][-1])
        ([1, 4], 9.9)
    """

    schema: Schema
    columns: Codes
    measurements: Mapping[Hashable, Floats] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    aside: Mapping[Hashable, Any] = field(default_factory=dict)
    attributes: RowAttributes = field(default_factory=RowAttributes)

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
        # A copy, so that the caller cannot change a code after that check.
        columns = np.array(given, dtype=np.int16, order="C")
        columns.flags.writeable = False
        object.__setattr__(self, "columns", columns)

    @classmethod
    def unchecked(cls, schema: Schema, columns: Codes, **rest: Any) -> "Dataset":
        """A Dataset that takes over a fresh array of valid codes, with no check and no copy."""
        columns, made = np.ascontiguousarray(columns), object.__new__(cls)
        columns.flags.writeable = False
        vars(made).update(measurements={}, notes=(), aside={}, attributes=_NO_ATTRIBUTES)
        vars(made).update(rest, schema=schema, columns=columns)
        return made

    def __reduce__(self) -> tuple[type["Dataset"], tuple[Any, ...]]:
        return Dataset, tuple(getattr(self, part.name) for part in fields(self))

    @classmethod
    def from_frame(
        cls,
        frame: Frame,
        *,
        bins: Binning | Mapping[Any, Binning] | None = None,
        order: Mapping[Any, Iterable[Hashable]] | None = None,
        missing: MissingCells = "state",
        counts: Any = None,
        weights: Any = None,
    ) -> "Dataset":
        """Encode a pandas, polars, Arrow or NumPy table, keeping its index and every column.

        Args:
            frame: A categorical's declared categories are its states. Other columns take the
                values that occur, except that a measurement is cut into 5 quantile bins: over 20
                distinct fractions, or over 50 distinct whole numbers. The columns of a plain
                2-D array are called x1, x2, ...
            bins: A binning for every measurement and column of fractions, or one per named column.
            order: For each named column, all its labels in order. They become its states, even
                those that no row has.
            missing: Whether blank cells are the state "?" or are left unobserved.
            counts: How many identical observations each row stands for: a column's name, or one
                value per row.
            weights: Sampling weights, given in the same way.
        """
        if not isinstance(table := as_frame(frame), pd.DataFrame):
            raise InputError(f"Expected {TABLE_KINDS}; got {kind_of(frame)}.")
        if order is not None:
            table = _with_order(table, order, bins)
        if counts is not None or weights is not None:
            table, attributes, notes = _without_frequencies(table, counts, weights)
            return cls.from_frame_as_is(table, bins, missing, attributes).with_fields(notes=notes)
        data = cls.from_frame_as_is(table, bins, missing)

        def is_vouched_for(name: Hashable) -> bool:
            is_binned = isinstance(bins, Mapping) and name in bins
            return is_binned or isinstance(table[name].dtype, pd.CategoricalDtype)

        refuse_aggregated(data.schema, data.columns, data.measurements, is_vouched_for)
        return data

    @classmethod
    def from_frame_as_is(
        cls,
        frame: pd.DataFrame,
        bins: Binning | Mapping[Any, Binning] | None = None,
        missing: MissingCells = "state",
        attributes: RowAttributes | None = None,
    ) -> "Dataset":
        """`from_frame` for a frame whose every column is known to be a variable."""
        _require_treatment(missing)
        if not len(frame):
            raise InputError("The table has no rows.")
        attributes = attributes or RowAttributes(frame.index)
        if bins is None and (integers := small_integers(frame)) is not None:
            variables = infer_integers(frame.columns.tolist(), integers)
            if all(len(variable.states) <= MOST_UNBINNED_INTEGERS for variable in variables):
                return cls.unchecked(Schema(tuple(variables)), integers, attributes=attributes)
        for name in bins if isinstance(bins, Mapping) else ():
            if name not in frame.columns:
                raise InputError(f"There is no column {name!r} to bin. {suggestion(name, frame)}")
        columns = [(name, partial(column_of, name, values)) for name, values in frame.items()]
        return cls.from_factors(columns, len(frame), bins, missing, attributes)

    @classmethod
    def from_factors(
        cls,
        columns: Sequence[tuple[Hashable, Callable[[], Factors | Measurements]]],
        rows: int,
        bins: Binning | Mapping[Any, ColumnBinning] | None,
        missing: MissingCells,
        attributes: RowAttributes = _NO_ATTRIBUTES,
    ) -> "Dataset":
        """Encode named columns. Each is made on demand, so that only a few are held at once."""
        _require_treatment(missing)
        codes = np.empty((len(columns), rows), dtype=np.int16)
        named, general = (bins, None) if isinstance(bins, Mapping) else ({}, bins)

        def infer(position: int) -> tuple[Variable, Floats | None]:
            name, factors = columns[position]
            variable, codes[position], numbers = infer_column(
                name, factors(), named.get(name), missing == "state", general, attributes.counts
            )
            return variable, numbers

        inferred = thread_map(infer, range(len(columns)), column_work(rows, len(columns)))
        measurements = {v.name: numbers for v, numbers in inferred if numbers is not None}
        schema = Schema(tuple(v for v, _ in inferred))
        return cls.unchecked(schema, codes, measurements=measurements, attributes=attributes)

    def __len__(self) -> int:
        return self.columns.shape[1]

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} rows, {len(self.schema):,} columns)"

    @property
    def codes(self) -> Codes:
        """The codes with one row per observation, shape (rows, columns)."""
        return self.columns.T

    @property
    def codes_per_row(self) -> float:
        """The number of columns."""
        return len(self.schema)

    @cached_property
    def is_complete(self) -> bool:
        """Whether every cell is observed."""
        return bool(self.columns.min(initial=0) >= 0)

    def take(self, rows: NDArray[np.integer]) -> "Dataset":
        """The rows at these positions, under the same schema."""
        rows = np.asarray(rows)
        if (
            rows.dtype.kind not in "iu"
            or rows.min(initial=0) < 0
            or rows.max(initial=0) >= len(self)
        ):
            rows = np.arange(len(self))[rows if rows.size else []]  # NumPy's rules and errors.
        measurements = {name: values[rows] for name, values in self.measurements.items()}
        aside = {name: values[rows] for name, values in self.aside.items()}
        columns = np.empty((len(self.schema), len(rows)), dtype=np.int16)
        over_ranges(
            lambda a, b: self.columns[a:b].take(rows, 1, columns[a:b], "wrap"),
            len(columns),
            work=2 * columns.size,
        )
        attributes = self.attributes.take(rows)
        return Dataset.unchecked(
            self.schema, columns, measurements=measurements, aside=aside, attributes=attributes
        )

    def select(self, names: Sequence[Hashable]) -> "Dataset":
        """These columns, in this order."""
        positions = [self.schema.position(name) for name in names]
        schema = Schema(tuple(self.schema.variables[position] for position in positions))
        kept = {name: values for name, values in self.measurements.items() if name in schema}
        return self.with_fields(schema=schema, columns=self.columns[positions], measurements=kept)

    def with_fields(self, **changes: Any) -> "Dataset":
        """The same rows with other fields, which must fit each other: nothing is checked."""
        kept = {part.name: getattr(self, part.name) for part in fields(self)}
        return Dataset.unchecked(**kept | changes)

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
        """A DataFrame of categoricals that declare every state, under the rows' index.

        Unobserved cells are NaN. Counts and weights are no columns of it.
        """
        # Equal tuples can differ in type, as (0, 1) and (False, True) do.
        keys = [repr(variable.states) for variable in self.schema]
        dtypes = {
            key: pd.CategoricalDtype(variable.index.rename(None))
            for key, variable in dict(zip(keys, self.schema, strict=True)).items()
        }
        # pandas keeps codes in bytes where it can, and would convert each column apart.
        columns = self.columns.astype(
            np.int8 if self.schema.cardinalities.max() < 127 else np.int16
        )
        arrays = {
            name: pd.Categorical.from_codes(codes, dtype=dtypes[key], validate=False)
            for name, codes, key in zip(self.schema.names, columns, keys, strict=True)
        }
        return pd.DataFrame(arrays, self.attributes.index, copy=False)

    def to_values(self, *, aside: bool = False) -> pd.DataFrame:
        """A DataFrame of the values as they were given, for code that knows nothing of states.

        Real columns hold their numbers, and blanks are NaN. A column that was given `bins` is a
        categorical of those. `aside` adds the columns that are not modelled, such as the groups.
        """
        columns = {
            variable.name: raw_values(variable, codes, self.measurements.get(variable.name))
            for variable, codes in zip(self.schema, self.columns, strict=True)
        }
        columns |= self.aside if aside else {}
        return pd.DataFrame(columns).set_axis(self.index)

    def fingerprint(self) -> str:
        """A SHA-256 of the schema, every cell and real number, and any counts and weights."""
        digest = hashlib.sha256(repr([(v.name, v.states, v.edges) for v in self.schema]).encode())
        digest.update(self.columns.astype("<i2", copy=False).data)
        digest.update(self._frequency_bytes())
        for name in self.schema.real_names:
            if (numbers := self.measurements.get(name)) is not None:
                # NaN has many bit patterns, and adding 0 turns -0.0 into 0.0.
                digest.update(np.where(np.isnan(numbers), np.nan, numbers + 0.0).astype("<f8").data)
        return digest.hexdigest()


Data: TypeAlias = Dataset | Frame


def as_dataset(data: Data) -> Dataset:
    """`data` itself, or a frame encoded by the states that it holds."""
    table = as_table(data)
    return table if isinstance(table, Dataset) else Dataset.from_frame(table)


def as_table(data: Data, names: Sequence[Hashable] | None = None) -> Dataset | pd.DataFrame:
    """A Dataset itself, or any other table as a DataFrame. `names` are as for `as_frame`."""
    table = data if isinstance(data, Dataset) else as_frame(data, names)
    if not isinstance(table, Dataset | pd.DataFrame):
        raise UnsupportedError(f"Expected a Dataset, {TABLE_KINDS}; got {kind_of(data)}.")
    return table


def _require_treatment(missing: str) -> None:
    if missing not in get_args(MissingCells):
        hint = suggestion(missing, get_args(MissingCells))
        raise InputError(f"Unknown missing={missing!r}. {hint}")


def _with_order(frame: pd.DataFrame, order: Any, bins: Any) -> pd.DataFrame:
    """The frame with each column that `order` names as a categorical of the listed labels."""
    if not isinstance(order, Mapping):
        raise InputError(f"`order` maps each column's name to its labels; got {order!r}.")
    frame = frame.copy(deep=False)
    for name, labels in order.items():
        if name not in frame.columns:
            raise InputError(f"There is no column {name!r} to order. {suggestion(name, frame)}")
        if isinstance(bins, Mapping) and name in bins:
            raise InputError(f"Column {name!r} is in both `order` and `bins`; choose one.")
        variable = Variable(name, _listed_states(name, labels))
        for position in frame.columns.get_indexer_for([name]):
            try:
                codes = encode_column(variable, frame.iloc[:, position], UNOBSERVED)
            except InputError as error:
                raise InputError(f"{error} `order` must list every value of the column.") from None
            labels = variable.index.rename(None)
            frame.isetitem(position, pd.Categorical.from_codes(codes, labels, ordered=True))
    return frame


def _listed_states(name: Hashable, labels: Any) -> tuple[Hashable, ...]:
    if isinstance(labels, str | set | frozenset) or not isinstance(labels, Iterable):
        raise InputError(f"`order` takes a list of labels for column {name!r}; got {labels!r}.")
    states = tuple(v.item() if isinstance(v, np.generic) else v for v in as_series(labels))
    if not states or any(not isinstance(v, Hashable) or is_blank(v) for v in states):
        raise InputError(f"`order` for column {name!r} needs labels, none blank; got {labels!r}.")
    if repeated := [label for label, count in Counter(states).items() if count > 1]:
        raise InputError(f"`order` for column {name!r} repeats {listing(repeated)}.")
    return states


def _without_frequencies(
    frame: pd.DataFrame, counts: Any, weights: Any
) -> tuple[pd.DataFrame, RowAttributes, tuple[str, ...]]:
    """The frame without its columns of counts and weights, its rows' attributes, and a note."""

    def values_of(given: Any) -> pd.Series:
        if not isinstance(given, Hashable):
            return one_per_row(given, frame.index, "counts" if given is counts else "weights")
        if given not in frame.columns:
            raise InputError(f"There is no column {given!r}. {suggestion(given, frame.columns)}")
        return frame[given]

    attributes, kept, notes = frequency_attributes(values_of, counts, weights, frame.index)
    names = [given for given in (counts, weights) if isinstance(given, Hashable)]
    modelled = frame.drop(columns=[name for name in names if name is not None])
    return modelled if kept is None else modelled.iloc[kept], attributes, notes
