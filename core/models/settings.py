"""Settings as annotated dataclass fields, checked against their types."""

from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec
import numpy as np
from msgspec import Meta

from samefold.errors import InputError, suggestion

NonNegativeInt = Annotated[int, Meta(ge=0, le=2**62)]
PositiveInt = Annotated[int, Meta(ge=1, le=2**62)]
NonNegativeFloat = Annotated[float, Meta(ge=0, le=1e100)]
PositiveFloat = Annotated[float, Meta(gt=0, le=1e100)]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A frozen dataclass whose fields are checked against, and converted to, their types."""

    def __post_init__(self) -> None:
        for name, hint in _hints(type(self)).items():  # type: ignore[arg-type]
            object.__setattr__(self, name, _converted(name, getattr(self, name), hint))


def setting_help(cls: type, name: str) -> str:
    """The description in a setting's annotation."""
    texts = [note for note in get_args(_hints(cls).get(name))[1:] if isinstance(note, str)]
    return texts[-1] if texts else ""


def checked_seed(seed: int) -> int:
    """`seed` as a whole number that every backend accepts."""
    checked: int = _converted("seed", seed, NonNegativeInt)
    return checked


@cache
def _hints(cls: type) -> dict[str, Any]:
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in fields(cls)}


def _converted(name: str, value: Any, hint: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    bare = get_args(hint)[0] if get_origin(hint) is Annotated else hint
    choices = get_args(bare) if get_origin(bare) is Literal else ()
    if choices and isinstance(value, str):
        value = value.lower()
    try:
        return msgspec.convert(value, hint, strict=False)
    except msgspec.ValidationError as error:
        reason = suggestion(value, choices) if choices else f"{error}."
        raise InputError(f"Bad setting {name}={value!r}. {reason}") from None
