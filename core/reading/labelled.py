"""SPSS, Stata and SAS files through pyreadstat, with their value labels and missing values."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from samefold.data.encoding import is_measurement
from samefold.errors import InputError, listing
from samefold.reading.cells import RawTable
from samefold.reading.frames import table_of_frame
from samefold.reading.options import FileLayout
from samefold.reading.source import Source

_TRANSPORT_RECORD_BYTES = 80


def read_sav(source: Source, layout: FileLayout) -> RawTable:
    """The table in an SPSS file."""
    return _read(source, "SPSS", "read_sav", encoding=layout.encoding, user_missing=True)


def read_por(source: Source, _layout: FileLayout) -> RawTable:
    """The table in an SPSS portable file."""
    return _read(source, "SPSS", "read_por")


def read_dta(source: Source, layout: FileLayout) -> RawTable:
    """The table in a Stata file."""
    return _read(source, "Stata", "read_dta", encoding=layout.encoding)


def read_xport(source: Source, layout: FileLayout) -> RawTable:
    """The table in a SAS transport file."""
    # It does not say how many rows it has, so only its length shows that some are lost.
    if len(source.content().getbuffer()) % _TRANSPORT_RECORD_BYTES:
        raise InputError(f"{source.name} is cut short: it ends within a record.")
    return _read(source, "SAS", "read_xport", encoding=layout.encoding)


def read_sas7bdat(source: Source, layout: FileLayout) -> RawTable:
    """The table in a SAS file, with the labels of a catalogue beside it."""
    path = source.path.expanduser()
    beside = [path.parent / f"{stem}.sas7bcat" for stem in (path.name.partition(".")[0], "formats")]
    catalogue = next(filter(Path.is_file, beside), None)
    return _read(source, "SAS", "read_sas7bdat", catalogue, encoding=layout.encoding)


def _read(
    source: Source, form: str, function: str, catalogue: Path | None = None, **options: Any
) -> RawTable:
    import pyreadstat

    content, read, notes = source.content(), getattr(pyreadstat, function), []
    try:
        try:
            frame, metadata = read(content, **options)
        except OverflowError:
            frame, metadata = read(source.content(), disable_datetime_conversion=True, **options)
            notes.append(
                "A date is past the year 9999, so all dates and times are read as numbers."
            )
        labels = metadata.variable_value_labels
        if catalogue is not None:
            formats = pyreadstat.read_sas7bcat(catalogue, **options)[1].value_labels
            labels = {
                name: formats.get(format_name, {})
                for name, format_name in metadata.variable_to_label.items()
            }
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        ValueError,
        OverflowError,
    ) as error:
        is_text = isinstance(error, UnicodeError) or "encoding" in str(error)
        remedy = " Set `encoding`." if is_text else ""
        raise InputError(f"Cannot read {source.name} as {form}: {error}.{remedy}") from None

    columns, missing = {}, Counter[str]()
    for name, values in frame.items():
        value_labels, ranges = labels.get(name, {}), metadata.missing_ranges.get(name, ())
        is_missing = _within(values, ranges)
        missing.update(value_labels.get(code, _plain(code)) for code in values[is_missing])
        # Stata and SAS label their value_labels missing values, .a to .z, by a letter.
        is_text = metadata.readstat_variable_types[name] == "string"
        codes = pd.Series(
            [code for code in value_labels if isinstance(code, str) == is_text], dtype=object
        )
        answers = {code: value_labels[code] for code in codes[~_within(codes, ranges)].dropna()}
        columns[name] = _labelled(values.mask(is_missing), answers)
    table = table_of_frame(source.name, pd.DataFrame(columns), form)
    table.notes += notes
    if catalogue is not None:
        table.notes.append(f"The value labels are from {catalogue.name}.")
    if missing:
        table.notes.append(
            f"{missing.total():,} cells hold a declared missing value ({listing(missing)}), and "
            "are blank."
        )
    return table


def _within(values: pd.Series, ranges: Any) -> pd.Series:
    is_within = pd.Series(False, values.index)
    # A date with a declared missing value comes as a date, and its range as numbers.
    if pd.api.types.infer_dtype(values) not in ("date", "datetime", "datetime64", "time"):
        for bounds in ranges:
            is_within |= values.between(bounds["lo"], bounds["hi"])
    return is_within


def _labelled(values: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """Labels in the place of codes, as states in the codes' order. Other codes stay themselves."""
    if not labels or values.dtype.kind not in "fiuO":
        return values
    # Two codes with one label are still two answers.
    uses = Counter(label.strip() for label in labels.values())
    names = {
        code: text if uses[text] == 1 else f"{text} ({_plain(code)})"
        for code, label in labels.items()
        if (text := label.strip())
    }
    occurring = [code for code in values.dropna().unique().tolist() if code != ""]
    if not all(isinstance(code, str | int | float) for code in occurring):
        return values
    codes = sorted({*names, *occurring})
    states = {code: names.get(code, _plain(code)) for code in codes}
    labelled = values.astype(object).map(pd.Series(states, dtype=object))
    if is_measurement([code for code in occurring if code not in names]):
        return labelled
    return labelled.astype(pd.CategoricalDtype(pd.Index(dict.fromkeys(states.values()), object)))


def _plain(code: Any) -> Any:
    return int(code) if isinstance(code, float) and code.is_integer() else code
