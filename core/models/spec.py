"""A model written as text: `native.hill_climb:score=bdeu,max_parents=3`."""

import re
from ast import literal_eval
from collections.abc import Mapping
from typing import Any

from samefold.errors import InputError
from samefold.models.catalog import MODELS
from samefold.selection.strategies import Grid

_WORDS = {"none": None, "true": True, "false": False}
_SETTINGS_START = re.compile(r":(?=\s*\w+\s*=)")
_BEFORE_A_SETTING = re.compile(r",(?=\s*\w+\s*=)")


def parse_spec(text: str) -> tuple[str, dict[str, Any]]:
    """The name and settings in a model's text form."""
    name, *rest = _SETTINGS_START.split(text.strip(), maxsplit=1)
    if ":" in name and name.partition(":")[0] in MODELS:
        raise InputError(f"Write settings as NAME:setting=value; got {text!r}.")
    settings = {}
    for pair in _BEFORE_A_SETTING.split(rest[0]) if rest else ():
        key, _, value = map(str.strip, pair.partition("="))
        if key in settings:
            raise InputError(f"The setting {key!r} is given twice in {text!r}.")
        settings[key] = parse_value(value)
    return name, settings


def parse_value(text: str) -> Any:
    """A Python literal, a grid such as `2|4|8`, or else the text itself."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return literal_eval(text)
    except (ValueError, SyntaxError):
        return (
            Grid([parse_value(part.strip()) for part in text.split("|")]) if "|" in text else text
        )


def format_spec(name: str, settings: Mapping[str, Any]) -> str:
    """The text form that `parse_spec` reads back."""
    return f"{name}:{format_settings(settings)}" if settings else name


def format_settings(settings: Mapping[str, Any]) -> str:
    """Settings as `key=value,key=value`."""
    return ",".join(f"{key}={_format_value(value)}" for key, value in settings.items())


def _format_value(value: Any) -> str:
    if isinstance(value, str) and parse_value(value) == value:
        return value
    return repr(value).removesuffix(".0") if isinstance(value, float) else repr(value)
