"""Models by name: the built-in ones, those of installed packages, and `module:Class`."""

import inspect
import re
from ast import literal_eval
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields, is_dataclass, replace
from functools import partial
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from samefold import backends
from samefold.catalog import MODELS
from samefold.errors import InputError, suggestion
from samefold.models.binning import Binned
from samefold.models.graphs import is_network_file
from samefold.models.selection import Selected
from samefold.models.strategies import GridSearch
from samefold.models.wrapping import load_from_pymc, wrap
from samefold.protocol import Identity, Labelled, Model
from samefold.settings import Grid, PositiveInt, Settings, checked_setting

ENTRY_POINT_GROUP = "samefold.models"
CHOICES = "choices"
"""The one setting in the identity of a model that chooses: what it chooses among, as text."""

_WORDS = {"none": None, "true": True, "false": False}
_SETTINGS_START = re.compile(r":(?=\s*\w+\s*=)")
_BEFORE_A_SETTING = re.compile(r",(?=\s*\w+\s*=)")


def model(name: str, /, **settings: object) -> Model:
    """The model of this name with these settings.

    An editor cannot tell which model a name stands for. To have it complete the settings and the
    fit's methods, use the class, such as `samefold.native.HillClimb`.

    Args:
        name: A name that `samefold models` lists, a network file, or `module:name` for a class,
            a function or any object that `wrap` takes. Settings may follow as on the command line:
            "native.hill_climb:score=bdeu,max_parents=3".
        settings: Values for the model's settings. A `Grid` of values is chosen among on
            validation rows. Every built-in model of bins also takes `bins`, the number of bins of
            each real column; its fit is then a density.

    Returns:
        The model, not yet fitted.

    Example:
        >>> import samefold as sf
        >>> sf.model("native.hill_climb:score=bdeu") == sf.native.HillClimb(score="bdeu")
        True
    """
    if not isinstance(name, str):
        raise InputError(f'`model` takes a name, such as "native.chow_liu"; got {name!r}.')
    name, written = parse_spec(name)
    settings = written | settings
    found: Any = name if is_network_file(name) else model_class(name)
    if "bins" in settings and name in MODELS:
        factory = _binned_factory(name, found, settings)
    else:
        factory = _factory(name, found, settings)
    if grids := {key: value for key, value in settings.items() if isinstance(value, Grid)}:
        build = partial(factory, **{key: settings[key] for key in settings if key not in grids})
        example = {key: grid.values[0] for key, grid in grids.items()}
        for key, grid in grids.items():
            for value in grid.values:
                build(**example | {key: value})
        return Selected(
            label=format_spec(name, settings),
            identity=Identity(name, {CHOICES: format_settings(settings)}),
            build=build,
            strategy=GridSearch(grids),
            proposal=example,
        )
    return factory(**settings)


def _factory(name: str, found: Any, settings: Mapping[str, Any]) -> Callable[..., Model]:
    """What makes a model from these settings, given the object that a name stands for."""
    if not (isinstance(found, type | partial) or inspect.isroutine(found)):
        _require_settings(name, partial(wrap, found), settings)
        return partial(wrap, found)
    first = next(iter(inspect.signature(found).parameters.values()), None)
    if not isinstance(found, type) and first is not None and first.name not in settings:
        is_positional = first.kind in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD)
        if is_positional and first.default is first.empty:
            return partial(_function_model, name, found)
    _require_settings(name, found, settings)
    return found if name in MODELS else partial(_made_and_wrapped, found)


def _binned_factory(name: str, found: Any, settings: Mapping[str, Any]) -> Callable[..., Model]:
    _require_settings(name, found, {key: settings[key] for key in settings if key != "bins"})
    return partial(_binned, name, found)


def _binned(name: str, factory: Callable[..., Model], /, bins: int, **settings: object) -> Model:
    inner, bins = factory(**settings), checked_setting("bins", bins, PositiveInt)
    return Binned(
        label=format_spec(name, _changed_settings(inner) | {"bins": bins}),
        identity=Identity(name, {**identity_of(inner).settings, "bins": bins}),
        model=inner,
        bins=bins,
    )


def _require_settings(name: str, factory: Callable[..., Any], settings: Mapping[str, Any]) -> None:
    parameters = inspect.signature(factory).parameters
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in settings:
            if key not in parameters:
                raise InputError(f"{name} has no setting {key!r}. {suggestion(key, parameters)}")
    try:
        inspect.signature(factory).bind(**settings)
    except TypeError as error:
        raise InputError(f"{name} is {error}.") from None


def _made_and_wrapped(factory: Callable[..., Any], /, **settings: object) -> Model:
    return wrap(factory(**settings))


def _function_model(name: str, function: Callable[..., Any], /, **settings: object) -> Model:
    """A function of the training rows. Settings that are not its own are PyMC's."""
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    own = {key: value for key, value in settings.items() if takes_any or key in parameters}
    function = partial(function, **own) if own else function
    if not (rest := {key: value for key, value in settings.items() if key not in own}):
        return wrap(function)
    known = [*list(parameters)[1:], *list(inspect.signature(load_from_pymc()).parameters)[1:]]
    for key in rest.keys() - known:
        raise InputError(f"{name} has no setting {key!r}. {suggestion(key, known)}")
    return load_from_pymc()(function, **rest)


def as_model(given: object) -> Model:
    """The model of a name, or of any object that `wrap` takes."""
    return model(given) if isinstance(given, str) else wrap(given)


def model_names() -> dict[str, str]:
    """Every registered name, with the `module:Class` that it stands for."""
    plugged = {entry.name: entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}
    return MODELS | {name: plugged[name] for name in sorted(plugged) if name not in MODELS}


def model_class(name: str) -> Callable[..., Model]:
    """The class behind a name. Loading it imports no optional library."""
    path = name if ":" in name else MODELS.get(name) or model_names().get(name)
    if path is None:
        names = model_names()
        same_model = [known for known in names if known.partition(".")[2] == name]
        hint = suggestion(same_model[0] if same_model else name, names)
        raise InputError(f"There is no model {name!r}. {hint}")
    try:
        found: Callable[..., Model] = resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot load the model {name!r}: {error}.") from error
    return found


def name_of(instance: object) -> str:
    """A model's registered name, or else its class's."""
    path = f"{type(instance).__module__}:{type(instance).__qualname__}"
    return next((name for name, known in MODELS.items() if known == path), type(instance).__name__)


def label_of(instance: object) -> str:
    """A model's name, followed by each setting that is not at its default."""
    if isinstance(instance, Labelled) and isinstance(instance.label, str):
        return instance.label
    # An address would make the label differ from run to run.
    return re.sub(
        r" at 0x[0-9a-f]+", "", format_spec(name_of(instance), _changed_settings(instance))
    )


def _changed_settings(instance: object) -> dict[str, Any]:
    """A dataclass's shown fields that are not at their defaults."""
    shown = (f for f in (fields(instance) if is_dataclass(instance) else ()) if f.repr and f.init)
    values = ((field, getattr(instance, field.name)) for field in shown)
    return {field.name: value for field, value in values if repr(value) != repr(field.default)}


def identity_of(instance: Model) -> Identity:
    """A model's name, with all the settings of a built-in one. Any other has its label instead."""
    if isinstance(instance, Selected | Binned):
        return instance.identity
    if isinstance(instance, Settings) and not isinstance(instance, Labelled):
        return Identity(name_of(instance), asdict(instance))
    return Identity(name_of(instance), {"label": label_of(instance)})


def backend_of(name: str) -> str:
    """The part of a model's name before the dot."""
    return name.partition(".")[0]


def is_available(name: str) -> bool:
    """Whether the library behind a model is installed."""
    return backends.is_installed(backend_of(name))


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


def name_and_settings(model: str | Model) -> tuple[str, dict[str, Any]]:
    """A model's name, and the settings that it fixes. An instance fixes those that it changes."""
    if isinstance(model, str):
        return parse_spec(model)
    if not is_dataclass(model) or isinstance(model, type | Selected | Binned):
        raise InputError(
            f"Cannot vary the settings of {model!r}. Pass a model's name, or an instance of a "
            "dataclass such as sf.native.LatentClass()."
        )
    if (name := name_of(model)) not in MODELS:
        name = f"{type(model).__module__}:{type(model).__qualname__}"
    return name, _changed_settings(model)


def with_settings(original: Any, /, **settings: object) -> Model:
    """The model of this name, or a copy of this dataclass, with these settings changed."""
    build: Callable[..., Model] = model if isinstance(original, str) else replace
    return build(original, **settings)
