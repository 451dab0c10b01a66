"""Files to datasets. A file's first bytes tell its format."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow

from samefold.data.dataset import Dataset, MissingCells
from samefold.data.encoding import Binning
from samefold.data.matching import encode
from samefold.data.schema import Schema
from samefold.data.splits import Split
from samefold.errors import InputError
from samefold.reading import arff, columnar, labelled, records, spreadsheets
from samefold.reading.cells import RawTable
from samefold.reading.columns import TypedTable
from samefold.reading.delimited import read_delimited
from samefold.reading.options import FileLayout, ReadOptions, Scales, suggesting_options
from samefold.reading.source import Source
from samefold.reading.surveys import export_metadata
from samefold.reading.ticks import with_tick_boxes
from samefold.reading.units import without_units

_SIGNATURE_BYTES, _SIGNATURE_CHARACTERS = 512, 2**18

_IN_R = "In R, save the table with write.csv() or arrow::write_parquet()."
_IN_PYTHON = "Load the table in Python, and pass the DataFrame."
_AS_CSV = "Save its table as CSV or .xlsx."
_UNPACK = "Unpack it first."


@suggesting_options
def read(
    path: str | Path,
    *,
    header: bool | None = None,
    header_rows: int | None = None,
    separator: str | None = None,
    quote: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    empty_rows: bool | None = None,
    sheet: str | None = None,
    columns: Sequence[str] = (),
    drop: Collection[str] = (),
    keep: Collection[str] = (),
    exact: Collection[str] = (),
    ticks: Collection[str] = (),
    order: Scales = (),
    bins: Binning | Mapping[str, Binning] | None = None,
    missing: MissingCells = "state",
    counts: str | None = None,
    weights: str | None = None,
) -> Dataset:
    """A table from a file, whose first bytes give its format.

    The formats are delimited or aligned text, spreadsheets, SPSS, Stata, SAS, Parquet, Feather,
    JSON and ARFF. Whatever is not given is worked out from the file.

    Args:
        path: The file, compressed or not. "-" is standard input.
        header: Whether the first row holds column names.
        header_rows: How many rows the header has. The first names the columns, and the others
            tell apart the columns that share a name.
        separator: The character between cells.
        quote: The character around quoted cells, or "none". Giving it also vouches for cells that
            span lines, which are otherwise refused if they look like rows.
        decimal: "." or ",".
        encoding: A Python codec name.
        skip: How many rows of full width stand above the header. Giving it also vouches for the
            first and last rows, which are otherwise refused if they look like units or a footer.
        empty_rows: Whether rows whose every cell is empty are observations.
        sheet: The name of a spreadsheet's sheet.
        columns: Model only these, even if they look like identifiers.
        drop: Leave these out.
        keep: Model these with one state per value, neither binned nor left out.
        exact: Columns whose every spelling is a state of its own.
        ticks: Columns whose cells list several options, each of which gets a column.
        order: The labels of each named column in their order. One scale, or a list of them, orders
            every column whose labels are all on it.
        bins: A binning for all measurements, or one per named column.
        missing: Whether empty cells and "?" are a state, or are summed out.
        counts: The column that says how many identical observations each row stands for.
        weights: The column of sampling weights.

    Returns:
        The modelled columns. Its `notes` say what was decided.

    Example:
        >>> import samefold as sf
        >>> from pathlib import Path
        >>> lines = ["pet;home", "cat;flat", "cat;flat", "CAT;house", "dog;house"]
        >>> _ = Path("pets.csv").write_text("\\n".join(lines))
        >>> data = sf.read("pets.csv")
        >>> data
        Dataset(4 rows, 2 columns)
        >>> data.schema["pet"].states
        ('cat', 'dog')
    """
    settings = ReadOptions.of(locals())
    return _read_alike(path, (), settings)[0]


@suggesting_options
def read_split(
    train: str | Path,
    test: str | Path,
    valid: str | Path | None = None,
    *,
    header: bool | None = None,
    header_rows: int | None = None,
    separator: str | None = None,
    quote: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip: int | None = None,
    empty_rows: bool | None = None,
    sheet: str | None = None,
    columns: Sequence[str] = (),
    drop: Collection[str] = (),
    keep: Collection[str] = (),
    exact: Collection[str] = (),
    ticks: Collection[str] = (),
    order: Scales = (),
    bins: Binning | Mapping[str, Binning] | None = None,
    missing: MissingCells = "state",
    counts: str | None = None,
    weights: str | None = None,
) -> Split:
    """Training, test and optional validation files over one schema, matched by column name.

    Args:
        train: The training file. It decides which columns are modelled, and their bin edges.
        test: The held-out file.
        valid: The validation file, if there is one.
        header: As for `read`.
        header_rows: As for `read`.
        separator: As for `read`.
        quote: As for `read`.
        decimal: As for `read`.
        encoding: As for `read`.
        skip: As for `read`.
        empty_rows: As for `read`.
        sheet: As for `read`.
        columns: As for `read`.
        drop: As for `read`.
        keep: As for `read`.
        exact: As for `read`.
        ticks: As for `read`.
        order: As for `read`.
        bins: As for `read`.
        missing: As for `read`.
        counts: As for `read`.
        weights: As for `read`.

    Returns:
        A Dataset for each file, over the states of them all.

    Example:
        >>> import samefold as sf
        >>> from pathlib import Path
        >>> _ = Path("train.csv").write_text("pet,home\\ncat,flat\\ndog,house\\n")
        >>> _ = Path("test.csv").write_text("home,pet\\nflat,fish\\n")
        >>> split = sf.read_split("train.csv", "test.csv", header=True)
        >>> split.train.schema["pet"].states
        ('cat', 'dog', 'fish')
    """
    settings = ReadOptions.of(locals())
    parts = _read_alike(train, (test,) if valid is None else (test, valid), settings)
    # The spellings of all the files have been matched, so any label that differs now is new.
    strict = Schema(tuple(replace(variable, lenient=False) for variable in parts[0].schema))
    widened = reduce(Schema.widened, (part.schema for part in parts[1:]), strict)
    schema = Schema(tuple(replace(v, lenient=parts[0].schema[v.name].lenient) for v in widened))
    shared = [
        encode(part, schema).with_fields(notes=part.notes, aside=part.aside) for part in parts
    ]
    if settings.missing == "marginalize":
        shared = [part.with_missing("marginalize") for part in shared]
    return Split(shared[0], shared[2] if valid else None, shared[1])


def read_values(path: str | Path, **options: Any) -> tuple[pd.DataFrame, list[str]]:
    """Every column of a file as typed values, with blanks as NaN, and notes on its lines."""
    settings = ReadOptions.of(options)
    raw = read_raw(path, settings)
    return TypedTable(raw, settings).frame(), raw.notes


def _read_alike(
    train: str | Path, rest: Sequence[str | Path], options: ReadOptions
) -> list[Dataset]:
    """A Dataset for each file, with the columns and bins of the first."""
    raws = [read_raw(train, options)]
    raws += [_read_raw_like(path, raws[0], options) for path in rest]
    training, *others = _typed_alike(raws, options)
    parts = [training.dataset()]
    parts += [table.dataset_like(parts[0].schema) for table in others]
    # Arrow would keep the memory of the cells for itself, where no fit can use it.
    del raws, training, others
    pyarrow.default_memory_pool().release_unused()
    return parts


def _read_raw_like(path: str | Path, training: RawTable, options: ReadOptions) -> RawTable:
    raw = read_raw(path, replace(options, header=training.has_header))
    expected = Schema.from_states(dict.fromkeys(training.columns.keys() - {training.weights}, (0,)))
    expected.require_columns(raw.columns.keys() - {raw.weights}, raw.source_name)
    return raw


def _typed_alike(raws: list[RawTable], options: ReadOptions) -> list[TypedTable]:
    """Tables whose columns are all understood as those of the first."""
    first = raws[0]
    if export := export_metadata(first.columns):
        tool, names = export
        first.left_out |= dict.fromkeys(names, f"metadata, as in an export from {tool}")
        first.lists = list(first.columns)
    raws = without_units(with_tick_boxes(raws, options), options)
    if options.columns and options.ticks:
        boxes = [name for name in raws[0].columns if name not in first.columns]
        chosen = [name for name in options.columns if name not in options.ticks]
        options = replace(options, columns=[*chosen, *boxes])
    all_files = raws if raws[1:] else ()
    training = TypedTable(raws[0], options, all_files)
    return [training, *(TypedTable(raw, options, all_files, training) for raw in raws[1:])]


class _Format(NamedTuple):
    """A format's name, a pattern for how its files begin, and its reader or what to do instead."""

    name: str
    signature: str
    reader: Callable[[Source, FileLayout], RawTable] | str


_BINARY_FORMATS = (
    _Format("a Parquet file", r"PAR1[\x00-\x1f]", columnar.read_parquet),
    _Format("a Feather file", r"ARROW1\0", columnar.read_feather),
    _Format("a spreadsheet", r"PK\x03\x04|\xd0\xcf\x11\xe0", spreadsheets.read_spreadsheet),
    _Format("an SPSS file", r"\$FL[23]@", labelled.read_sav),
    _Format("an SPSS portable file", r".{40}ASCII SPSS PORT FILE", labelled.read_por),
    _Format("a Stata file", r"<stata_dta>|[\x66-\x73][\x01\x02]\x01", labelled.read_dta),
    _Format("a SAS file", r"\0{12}\xc2\xea\x81\x60", labelled.read_sas7bdat),
    _Format("a SAS transport file", r"HEADER RECORD\*{7}LIB", labelled.read_xport),
    _Format("a SAS catalogue", r"\0{12}\xc2\xea\x81\x63", "Give the .sas7bdat file beside it."),
    _Format("a SAS CPORT file", r"\*\*COMPRESSED\*\*", "In SAS, restore it with PROC CIMPORT."),
    _Format("an R data file", r"RD[ABX][23]\n|[BX]\n\0\0\0[\x02\x03]", _IN_R),
    _Format("an SQLite database", r"SQLite format 3\0", _IN_PYTHON),
    _Format("an Access database", r"\0\x01\0\0Standard (Jet|ACE) DB", _AS_CSV),
    _Format("an HDF5 or NetCDF file", r"\x89HDF|CDF[\x01\x02\x05]", _IN_PYTHON),
    _Format("a MATLAB file", r"MATLAB \d\.\d MAT-file", "In MATLAB, save it with writetable()."),
    _Format("a NumPy file", r"\x93NUMPY", "Load it with numpy.load(), and pass the array."),
    _Format("a Python pickle", r"\x80[\x02-\x05][\x95c(\]}]", _IN_PYTHON),
    _Format("an Avro or ORC file", r"Obj\x01|ORC[\x00-\x08\x11]", _IN_PYTHON),
    _Format("a PDF document", r"%PDF-", _AS_CSV),
    _Format("an RTF document", r"\{\\rtf", _AS_CSV),
    _Format("a picture", r"\x89PNG|\xff\xd8\xff|GIF8[79]a", _AS_CSV),
    _Format("a 7-Zip or RAR archive", r"7z\xbc\xaf|Rar!\x1a", _UNPACK),
)
_TEXT_FORMATS = (
    _Format("an ARFF file", r"(?:\s++|%[^\n]*+)*+(?i:@relation)\s", arff.read_arff),
    _Format("a JSON file", r'\s*(?:\[\s*[\[{]|\{\s*"(?:[^"\\]|\\.)*+"\s*:)', records.read_json),
    _Format("an HTML or XML file", r"\s*<(?i:\?xml|!doctype|html|table|meta)\b", _AS_CSV),
    _Format(
        "a Git LFS pointer",
        r"version https://git-lfs",
        "Fetch the file itself with `git lfs pull`.",
    ),
)


def read_raw(path: str | Path, layout: FileLayout) -> RawTable:
    """The named text columns of a file in any format."""
    source = Source(path, layout.encoding)
    found = _format_of(source, layout.separator is not None)
    reader = read_delimited if found is None else found.reader
    if isinstance(reader, str):
        assert found is not None
        raise InputError(f"{source.name} is {found.name}, which samefold does not read. {reader}")
    table = reader(source, layout)
    if not table.columns or not len(table):
        raise InputError(f"{source.name} has no rows of data.")
    return table


def require_plain_text(source: Source) -> None:
    """Refuse to split the lines of a file that has a format of its own."""
    if found := _format_of(source, is_delimited=False):
        raise InputError(
            f"{source.name} is {found.name}, and not a text with one list on each line. For a "
            "table, name its columns with `prefix`, `column` (--items) or `long`."
        )


def _format_of(source: Source, is_delimited: bool) -> _Format | None:
    with source.open() as file:
        start = file.read(_SIGNATURE_BYTES).decode("latin-1")
    if found := _first_match(_BINARY_FORMATS, start):
        return found
    return None if is_delimited else _first_match(_TEXT_FORMATS, source.text(_SIGNATURE_CHARACTERS))


def _first_match(formats: tuple[_Format, ...], start: str) -> _Format | None:
    return next((known for known in formats if re.match(known.signature, start, re.DOTALL)), None)
