"""Settings as annotated dataclass fields, and those that every backend shares."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cache
from inspect import getdoc
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec
import numpy as np
from msgspec import Meta

from samefold.errors import InputError, suggestion

NonNegativeInt = Annotated[int, Meta(ge=0, le=2**62)]
PositiveInt = Annotated[int, Meta(ge=1, le=2**62)]
NonNegativeFloat = Annotated[float, Meta(ge=0, le=1e100)]
PositiveFloat = Annotated[float, Meta(gt=0, le=1e100)]

# These have one name and one meaning in every backend.
ColumnName = str | int
ScoreName = Literal["bic", "aic", "bdeu", "k2"]
GaussianScore = Literal["bic", "aic", "bge"]
Covariance = Literal["full", "diagonal", "tied"]
Alpha = NonNegativeFloat
Order = NonNegativeInt
Score = ScoreName
Ess = PositiveFloat
MaxParents = NonNegativeInt | None
Components = PositiveInt | None
MaxIter = PositiveInt | None
Tolerance = NonNegativeFloat | None
Tenure = NonNegativeInt
Patience = NonNegativeInt
Target = ColumnName | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Settings:
    """A frozen dataclass whose fields are checked against, and converted to, their types."""

    def __post_init__(self) -> None:
        for name, hint in _hints(type(self)).items():  # type: ignore[arg-type]
            object.__setattr__(self, name, checked_setting(name, getattr(self, name), hint))


def setting_help(model_class: object, name: str) -> str:
    """What a class's docstring says of one setting, under "Args"."""
    entry = re.search(rf"^    {name}: (.*(?:\n        .*)*)", getdoc(model_class) or "", re.M)
    return " ".join(entry[1].split()) if entry else ""


def checked_seed(seed: int) -> int:
    """`seed` as a whole number that every backend accepts."""
    checked: int = checked_setting("seed", seed, NonNegativeInt)
    return checked


@cache
def _hints(cls: type) -> dict[str, Any]:
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in fields(cls)}


def checked_setting(name: str, value: Any, hint: Any) -> Any:
    """A setting's value, checked against its type and converted to it."""
    if isinstance(value, Grid):
        raise InputError(
            f"A class takes one value of {name}. For a grid, give the model's name, such as "
            '"native.latent_class", to `samefold.model`.'
        )
    if isinstance(value, np.generic):
        value = value.item()
    bare = get_args(hint)[0] if get_origin(hint) is Annotated else hint
    if any(hasattr(option, "fit") for option in (bare, *get_args(bare))):
        return value  # A model has checked its own settings.
    literals = [option for option in (bare, *get_args(bare)) if get_origin(option) is Literal]
    choices = [choice for literal in literals for choice in get_args(literal)]
    if choices and isinstance(value, str):
        value = None if value.lower() == "none" and NoneType in get_args(bare) else value.lower()
    try:
        return msgspec.convert(value, hint, strict=False)
    except msgspec.ValidationError as error:
        reason = suggestion(value, choices) if choices else f"{error}."
        raise InputError(f"Bad setting {name}={value!r}. {reason}") from None


@dataclass(frozen=True, init=False, repr=False)
class Grid:
    """Values of one setting, among which `model` or `tune` chooses on validation rows.

    Args:
        values: The values, or one list of them.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> copies = pd.DataFrame({"a": [0, 1] * 50, "b": [0, 1] * 50})
        >>> sf.model("native.markov_chain", order=sf.Grid(0, 1)).fit(copies).selection.chosen
        {'order': 1}
    """

    values: tuple[Any, ...]

    def __init__(self, *values: Any) -> None:
        if len(values) == 1 and isinstance(values[0], Iterable) and not isinstance(values[0], str):
            values = tuple(values[0])
        if not values:
            raise InputError("A grid needs at least one value.")
        object.__setattr__(self, "values", values)

    def __repr__(self) -> str:
        return "|".join(map(str, self.values))
