"""From a command's options to its data, bins, scales and ranges.

The commands import this module as they start, so it loads the readers only when they are called.
"""

import re
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import samefold as sf
from samefold.errors import InputError
from samefold.experiments.cli.output import say

_COLLECTION_OPTIONS = {"prefix", "column", "top", "long", "day_first"}
_LINES = ["header", "separator", "quote", "encoding"]
_LAYOUT = [*_LINES, "header_rows", "decimal", "skip", "empty_rows", "sheet"]


def take_reading_options(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the reading options from a command's, and return those that were given."""
    from samefold.reading.options import ReadOptions

    names = [*(option.name for option in fields(ReadOptions)), "kind", *_COLLECTION_OPTIONS]
    taken = {name: options.pop(name, None) for name in names}
    given = {name: value for name, value in taken.items() if value is not None and value != ()}
    if "bins" in given:
        given["bins"] = _binning(given["bins"])
    if "order" in given:
        given["order"] = _scales(given["order"])
    return given


def read_input(
    file: str,
    reading: dict[str, Any],
    test: str | None = None,
    valid: str | None = None,
    unmodelled: Sequence[str] = (),
) -> Any:
    """A Dataset or Sequences, or with `test` a Split of them. Says what it understood.

    The `unmodelled` columns of a table are kept aside as they are.
    """
    reading = dict(reading)
    implied = "sets" if reading.keys() & {"prefix", "column"} else "table"
    kind = reading.pop("kind", "sequences" if "long" in reading else implied)
    if valid is not None and test is None:
        raise InputError("--valid belongs to a given split, so it needs --test too.")
    _require_applicable(reading, kind)
    data: Any
    if kind == "table":
        reading["drop"] = (*reading.get("drop", ()), *unmodelled)
        if test is None:
            data = sf.read(file, **reading)
        else:
            data = sf.read_split(file, test, valid, **reading)
    else:
        from samefold.reading.sequences import read_collections

        paths = [path for path in (file, valid, test) if path is not None]
        train, *rest = read_collections(paths, ordered=kind == "sequences", **reading)
        data = train if test is None else sf.Split(train, rest[0] if valid else None, rest[-1])
    for part in data if isinstance(data, sf.Split) else [data]:
        for note in () if part is None else part.notes:
            say(note)
    return data


def parse_range(text: str) -> tuple[str, "sf.Range | sf.Grid"]:
    """The setting that one `--space` names, and the values to try."""
    from samefold.models.registry import parse_value

    name, _, written = text.partition("=")
    if isinstance(grid := parse_value(written), sf.Grid):
        return name, grid
    ends = list(map(parse_value, written.removesuffix(":log").split(":")))
    if len(ends) != 2 or not all(isinstance(end, int | float) for end in ends):
        raise InputError(
            f"--space takes NAME=LOW:HIGH, NAME=LOW:HIGH:log or NAME=A|B; got {text!r}."
        )
    return name, sf.Range(ends[0], ends[1], written.endswith(":log"))


def _require_applicable(reading: dict[str, Any], kind: str) -> None:
    """Refuse an option that this kind of file would ignore."""
    columns = {"sets": ["prefix", "column"], "sequences": ["prefix", "long"]}.get(kind, [])
    layout = _LAYOUT if reading.keys() & set(columns) else _LINES
    allowed = (
        reading.keys() - _COLLECTION_OPTIONS if kind == "table" else {*columns, *layout, "top"}
    )
    allowed = {*allowed, "day_first"} if "long" in reading else allowed
    for name in reading.keys() - allowed:
        flag = "items" if name == "column" else name.replace("_", "-")
        raise InputError(f"--{flag} does not apply when this file is read as {kind}; see --as.")


def _scales(texts: tuple[str, ...]) -> Any:
    """Labels stand between bars, or else commas. An = after < or > belongs to its label."""
    scales = []
    for text in texts:
        column, labels = re.fullmatch(r"(?:([^|]*?[^<>|])=)?(.*)", text, re.DOTALL).groups()  # type: ignore[union-attr]
        parts = labels.split("|" if "|" in labels else ",")
        scales.append((column, [part.strip() for part in parts]))
    named = [column is not None for column, _ in scales]
    if any(named) and not all(named):
        raise InputError("Give --order either with a column's name each time, or never with one.")
    return dict(scales) if all(named) else [labels for _, labels in scales]


def _binning(texts: tuple[str, ...]) -> Any:
    from samefold.models.registry import parse_value

    named = {}
    for text in texts:
        column, _, how = text.rpartition("=")
        value = parse_value(how)
        value = (value,) if isinstance(value, float) else value
        is_edges = isinstance(value, tuple | list) and all(
            isinstance(v, int | float) for v in value
        )
        if not (is_edges or isinstance(value, int) or value in ("ceil", "real")):
            raise InputError(
                f"--bins takes a count, ceil, real, or edges such as 18,40,65; got {how!r}."
            )
        named[column] = value
    if "" in named and len(named) > 1:
        raise InputError("Give --bins either once for all measurements, or per column.")
    return named.get("", named)
