"""Measurements that are written with their unit, as in `71.3 kg` and `$1,250.00`."""

import re
from dataclasses import replace

from samefold.data.encoding import MOST_LABELS_AMONG_NUMBERS, MOST_UNBINNED_VALUES
from samefold.errors import InputError
from samefold.reading.cells import Cells, RawTable, is_number, merged_texts
from samefold.reading.options import ReadOptions

_QUANTITY = re.compile(
    r"(?P<sign>[-+\u2212]?)(?P<currency>(?:[A-Z]{1,2}(?=\$))?[$€£¥₹₩₽]|(?:USD|EUR|GBP|CHF) |)\s?"
    r"(?P<number>[-+\u2212]?[\d.,][\d.,'\s]{0,30}?)\s?"
    r"(?P<unit>(?:[^\W\d]|[%°$€£¥₽])(?:[^\W\d]|[/²³. ]|(?<=m)[23]){0,11}|)"
)
_THOUSANDS_COMMA = re.compile(r",(?=\d{3}(?:[,.]|$))")


def without_units(tables: list[RawTable], options: ReadOptions) -> list[RawTable]:
    """The tables with bare numbers wherever a column of the first has many, all in one unit."""
    units = {
        name: unit
        for name, cells in tables[0].columns.items()
        if len(cells.possible_words()) > MOST_UNBINNED_VALUES
        and cells.declared is None
        and name not in (*options.keep, *options.exact)
        and (unit := _shared_unit(cells))
    }
    if not units:
        return tables
    bare: list[RawTable] = []
    for table in tables:
        for name, unit in units.items() if bare else ():
            _require_unit(table, name, unit)
        columns = {name: _bare(table.column(name), unit) for name, unit in units.items()}
        bare.append(replace(table, columns=table.columns | columns, notes=list(table.notes)))
    bare[0].notes += [f"Read {name!r} as numbers in {unit!r}." for name, unit in units.items()]
    return bare


def _quantity(text: str) -> tuple[str, str] | None:
    """The number and the unit of a text. Letter case tells only milli from mega."""
    if (parts := _QUANTITY.fullmatch(text)) is None:
        return None
    number, unit = parts["sign"] + parts["number"], parts["currency"].strip() + parts["unit"]
    if parts["currency"] in ("$", "£"):
        number = _THOUSANDS_COMMA.sub("", number)
    unit = unit[0] + unit[1:].lower() if unit[:1] == "M" else unit.lower()
    return (number, unit) if is_number(number) else None


def _shared_unit(cells: Cells) -> str | None:
    units, labels, with_unit = set(), 0, 0
    for text in cells.counts:
        if text.isdecimal():
            continue
        if (quantity := _quantity(text)) is None:
            labels += bool(text)
        elif quantity[1]:
            units.add(quantity[1])
            with_unit += 1
        if labels > MOST_LABELS_AMONG_NUMBERS or len(units) > 1:
            return None
    return units.pop() if with_unit > MOST_UNBINNED_VALUES else None


def _require_unit(table: RawTable, name: str, unit: str) -> None:
    for text in table.column(name).counts:
        if (quantity := _quantity(text)) and quantity[1] not in ("", unit):
            raise InputError(
                f"Column {name!r} is in {unit!r} in the training file, but {table.source_name} "
                f"has {text!r}. Convert them to one unit."
            )


def _bare(cells: Cells, unit: str) -> Cells:
    quantities = [_quantity(text) or (text, unit) for text in cells.texts]
    pairs = zip(cells.texts, quantities, strict=True)
    texts, lookup = merged_texts(
        number if written_unit == unit else text for text, (number, written_unit) in pairs
    )
    return Cells(texts, lookup[cells.codes])
