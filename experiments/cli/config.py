"""An experiment described in a TOML file, whose keys are the command's options."""

import os
import tomllib
from pathlib import Path
from typing import Any

import click

from samefold.errors import InputError, suggestion

_PATHS = ("file", "test", "valid", "out")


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
    from samefold.models.spec import format_spec

    if not isinstance(value, dict):
        return str(value)
    if "name" not in value:
        raise InputError(f"Each table under {key!r} needs a `name`; got {value!r}.")
    return format_spec(value["name"], {k: v for k, v in value.items() if k != "name"})
