"""Options that several commands share, and an experiment's options in a TOML file."""

import os
import tomllib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from samefold.errors import InputError, suggestion
from samefold.experiments.cli.output import reserved_stdout

Decorator = Callable[[Any], Any]

COUNT = click.IntRange(min=1)
COUNT.name = "whole number"
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Seeds every step."
)
models_option = click.option(
    "-m",
    "--model",
    "models",
    multiple=True,
    metavar="SPEC",
    help="A model, such as native.tree_mixture:k=8,alpha=0.5; a network file; or my_module:name "
    "for a class, an estimator, a graph or a function. Repeatable.",
)
network_encoding_option = click.option(
    "--encoding", help="The text encoding of a network file, such as gbk."
)
benchmarks_option = click.option(
    "--benchmarks",
    type=click.Path(path_type=Path),
    help="A folder with the twenty benchmark sets. [default: $SAMEFOLD_BENCHMARKS, or download]",
)

_PATHS = ("file", "test", "valid", "out")


def together(*options: Decorator) -> Decorator:
    """Several options as one decorator, listed in the order given."""

    def apply(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


class ListOf(click.ParamType):
    """Comma-separated values of one type."""

    name = "list"

    def __init__(self, kind: click.ParamType) -> None:
        self.kind = kind

    def convert(self, value: Any, param: Any, ctx: Any) -> list[Any]:
        parts = map(str.strip, value.split(",")) if isinstance(value, str) else value
        return [self.kind.convert(part, param, ctx) for part in parts]


def _keep_stdout(ctx: click.Context, _option: click.Parameter, as_json: bool) -> bool:
    """With --json, whatever a model prints must stay out of the document."""
    if as_json:
        ctx.meta["stdout"] = ctx.with_resource(reserved_stdout())
    return as_json


json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_keep_stdout, help="Print one JSON document."
)


def out_option(meaning: str) -> Decorator:
    """`--out`, with this help text."""
    return click.option("--out", type=click.Path(path_type=Path), help=meaning)


report_options = together(out_option("A folder for the report, figures and tables."), json_option)
layout_options = together(
    click.option("--header/--no-header", default=None, help="Whether row 1 names the columns."),
    click.option("--header-rows", type=click.IntRange(min=0), help="How many rows are the header."),
    click.option("--separator", help="The character between cells."),
    click.option(
        "--quote", type=click.Choice(['"', "'", "none"]), help="The character around quoted cells."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--encoding", help="The text encoding, such as cp1251."),
    click.option("--skip", type=click.IntRange(min=0), help="Full-width rows above the header."),
    click.option(
        "--empty-rows/--no-empty-rows", default=None, help="Whether rows of empty cells are data."
    ),
    click.option("--sheet", help="The sheet of a spreadsheet."),
)
table_options = together(
    layout_options,
    click.option("--columns", type=ListOf(click.STRING), help="Model only these columns."),
    click.option("--drop", multiple=True, metavar="COLUMN", help="Leave a column out."),
    click.option("--keep", multiple=True, metavar="COLUMN", help="Neither bin nor drop a column."),
    click.option("--exact", multiple=True, metavar="COLUMN", help="Keep every spelling apart."),
    click.option("--ticks", multiple=True, metavar="COLUMN", help="A column that lists options."),
    click.option(
        "--order",
        multiple=True,
        metavar="[COLUMN=]LABELS",
        help="A scale such as 'Never|Sometimes|Often', for one column or for all that use it.",
    ),
    click.option(
        "--bins",
        multiple=True,
        metavar="[COLUMN=]HOW",
        help="Bin measurements, or one column: a count, ceil, or edges such as 18,40,65. "
        "COLUMN=real makes a column of few numbers a measurement.",
    ),
    click.option(
        "--missing",
        type=click.Choice(["state", "marginalize"]),
        help="Model blank cells as the state '?' (default), or sum them out.",
    ),
    click.option("--counts", metavar="COLUMN", help="How many observations each row stands for."),
    click.option("--weights", metavar="COLUMN", help="Each row's sampling weight."),
)
item_options = together(
    click.option("--prefix", help="Item columns start with this; a number means present."),
    click.option("--items", "column", metavar="COLUMN", help="A column that lists items."),
    click.option("--top", type=COUNT, help="Keep the N commonest items."),
)
input_options = together(
    table_options,
    click.option(
        "--as",
        "kind",
        type=click.Choice(["table", "sets", "sequences"]),
        help="What the file holds. [default: table, or as --prefix, --items and --long imply]",
    ),
    item_options,
    click.option(
        "--long",
        type=ListOf(click.STRING),
        metavar="ID,POSITION,SYMBOL",
        help="Read sequences from a table with one event per row.",
    ),
    click.option(
        "--day-first/--month-first", default=None, help="How --long reads a date like 01/02/2024."
    ),
)
resource_options = together(
    click.option("--workers", type=click.IntRange(min=0), help="Worker processes; 0 for none."),
    click.option(
        "--timeout", type=float, help="Seconds per fit in a worker. [default: 3600; 120 without -m]"
    ),
    click.option("--memory-limit", type=float, help="Gigabytes that one fit may allocate."),
    click.option("--scheduler", metavar="ADDRESS", help="Run the fits on a Dask cluster."),
)


def apply_config(ctx: click.Context, _option: click.Parameter, path: Path | None) -> None:
    """Make the file's values the defaults, so that the command line still overrides them."""
    if path is None:
        return
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    options = {
        flag.lstrip("-").replace("-", "_"): option
        for option in ctx.command.params
        for flag in (*option.opts, str(option.name))
        if len(flag) > 2 and option.expose_value
    }
    defaults: dict[str, Any] = {}
    for key, value in values.items():
        if (option := options.get(key.replace("-", "_"))) is None:
            raise InputError(f"{path} has an unknown key {key!r}. {suggestion(key, options)}")
        if option.name in _PATHS and value != "-":
            value = os.path.join(path.parent, str(value))
        if option.multiple:
            value = [_text(key, one) for one in (value if isinstance(value, list) else [value])]
        defaults[str(option.name)] = value
    ctx.default_map = defaults


def _text(key: str, value: Any) -> str:
    """A model may be a table, with its `name` beside its settings."""
    from samefold.models.registry import format_spec

    if not isinstance(value, dict):
        return str(value)
    if "name" not in value:
        raise InputError(f"Each table under {key!r} needs a `name`; got {value!r}.")
    return format_spec(value["name"], {k: v for k, v in value.items() if k != "name"})


class StrictGroup(click.Group):
    """A group whose subcommands take each option once."""

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        """Refuse a repeated option, of which Click would keep only the last value."""
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            probe = click.Context(command, ctx, name, resilient_parsing=True)
            _, _, given = command.make_parser(probe).parse_args(list(rest))
            for option, count in Counter(given).items():
                is_plain_flag = getattr(option, "is_flag", False) and not option.secondary_opts
                if count > 1 and not (option.multiple or is_plain_flag):
                    hint = " Separate its values by commas." * (option.type.name == "list")
                    flag = "/".join([option.opts[-1], *option.secondary_opts])
                    raise click.UsageError(f"{flag} is given more than once.{hint}", probe)
        return name, command, rest
