"""Learners that run an object of the user's: their base, their labels, and plain functions."""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar, get_type_hints

import numpy as np
import pandas as pd

from samefold.data.dataset import Data, Dataset
from samefold.data.matching import encode
from samefold.data.schema import Floats, Schema
from samefold.distributions.gaussian_network import FittedGaussianNetwork
from samefold.distributions.network_building import over_columns
from samefold.distributions.tables import as_distribution
from samefold.errors import InputError, UnsupportedError, listing
from samefold.models.learner import NEEDS_EVERY_CELL, Learner
from samefold.models.wrapping import load_from_pymc
from samefold.networks.network import flat_tables
from samefold.protocol import Conditional, Fitted
from samefold.settings import checked_setting

_LONGEST_LABEL = 72
"""A rule of thumb: a longer label pushes a leaderboard's numbers off the screen."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Wrapper(Learner[Any]):
    """A learner that runs a user's object. Any further fields are samefold's own settings."""

    adapted: Any

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self), include_extras=True)
        for name in {field.name for field in fields(self)} & {"alpha", "target"}:
            object.__setattr__(self, name, checked_setting(name, getattr(self, name), hints[name]))

    @property
    def label(self) -> str:
        """The object's class or name, and the options that are not at their defaults."""
        values = ((f, getattr(self, f.name)) for f in fields(self) if f.name in ("alpha", "target"))
        changed = ",".join(f"{f.name}={value}" for f, value in values if value != f.default)
        return short_label(self._description()) + (f":{changed}" if changed else "")

    def _description(self) -> str:
        return describe(self.adapted)

    def __repr__(self) -> str:
        return f"wrap({self.label})"


def digest(text: str) -> str:
    """What stands for a long text in a label. It is as long as the digest in a stored run's key."""
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def short_label(text: str, summary: str | None = None) -> str:
    """A short text itself. A long one is cut or summarised, and a digest keeps it distinct."""
    if len(text) <= _LONGEST_LABEL:
        return text
    return f"{summary or text[: _LONGEST_LABEL - 16] + '...'}#{digest(text)}"


def describe(value: Any) -> str:
    """An object as text that is the same in every run: no addresses, and sets in order."""
    if isinstance(value, partial):
        return describe_call(describe(value.func), value.keywords, *value.args)
    if isinstance(value, type) or inspect.isroutine(value):
        return str(value.__name__).strip("<>")
    if isinstance(value, np.ndarray | np.generic):
        return describe(value.tolist())
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{describe(item)}" for key, item in value.items()) + "}"
    if isinstance(value, Set):
        return "{" + ",".join(sorted(map(describe, value))) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(describe, value)) + "]"
    if hasattr(value, "get_params"):
        options = changed_options(type(value), value.get_params(deep=False))
        if options.keys() == {"steps"}:
            return "+".join(describe(step) for _, step in options["steps"])
        return describe_call(type(value).__name__, options)
    if repr(value) == object.__repr__(value):
        return type(value).__name__
    text = value if isinstance(value, str) else repr(value)
    text = text.removesuffix(".0") if isinstance(value, float) else text
    return re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(text.split()))


def describe_call(name: str, options: Mapping[str, Any], *arguments: Any) -> str:
    """`name(option=value)`, or the name alone."""
    parts = [*map(describe, arguments), *(f"{k}={describe(v)}" for k, v in options.items())]
    return f"{name}({','.join(parts)})" if parts else name


def changed_options(maker: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that differ from a constructor's defaults."""
    defaults = {name: p.default for name, p in inspect.signature(maker).parameters.items()}
    return {k: v for k, v in options.items() if describe(v) != describe(defaults.get(k))}


def real_values(data: Dataset, what: str) -> pd.DataFrame:
    """The numbers of a table for a density, which can score neither a category nor a blank."""
    if others := [name for name in data.schema.names if name not in data.schema.real_names]:
        raise UnsupportedError(
            f"{what} gives a density, which is no probability for a categorical column: "
            f"{listing(others)}. Compare it on the real columns alone."
        )
    if not all(name in data.measurements for name in data.schema.names):
        raise UnsupportedError(f"{what} needs the real columns' numbers, not their bins.")
    frame = data.to_values().astype(np.float64)
    if blank := frame.columns[frame.isna().any()].tolist():
        raise UnsupportedError(f"{what} needs a number in every cell of {listing(blank)}.")
    return frame


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FixedGaussianNetwork(Wrapper):
    """A Gaussian network with its own parameters. Fitting only matches its nodes to the columns."""

    is_deterministic: ClassVar[bool] = True
    fits_unobserved_cells: ClassVar[bool] = True
    takes_real_columns: ClassVar[bool] = True
    takes_weights: ClassVar[bool] = True

    adapted: FittedGaussianNetwork

    def _description(self) -> str:
        fitted = self.adapted
        tables = flat_tables(fitted.categorical.network.tables)
        content = describe([fitted.nodes, fitted.parents, fitted.regressions, tables])
        return f"gaussian_network:edges={len(fitted.edges)}#{digest(content)}"

    def _fit(self, data: Dataset, seed: int) -> FittedGaussianNetwork:
        self.adapted.schema.require_columns(data.schema.names, f"For {self.label}, the data")
        remark = (
            "It was not fitted here: its own parameters are scored, and may have seen these rows."
        )
        return replace(over_columns(self.adapted, data.schema), remarks=(remark,))


def call_on_rows(
    function: Callable[[pd.DataFrame], Any], data: Dataset
) -> tuple[Any, pd.DataFrame]:
    """A function's result on the rows, and the frame that it took.

    Columns set aside go only to a function that asks for one, lest it model them.
    """
    try:
        return function(data.to_values()), data.to_values()
    except (KeyError, AttributeError):
        if not data.aside:
            raise
    return function(data.to_values(aside=True)), data.to_values(aside=True)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FunctionModel(Wrapper):
    """A function from a DataFrame of training rows to a scorer, or to a PyMC model."""

    takes_real_columns: ClassVar[bool] = True
    # Only a PyMC model does, but a function's kind shows only once it is called.
    fits_unobserved_cells: ClassVar[bool] = True

    def _fit(self, data: Dataset, seed: int) -> Fitted:
        takes_seed = "seed" in inspect.signature(self.adapted).parameters
        is_bound = isinstance(self.adapted, partial) and "seed" in self.adapted.keywords
        learn = partial(self.adapted, seed=seed) if takes_seed and not is_bound else self.adapted
        result, frame = call_on_rows(learn, data)
        if "pymc" in sys.modules and isinstance(result, sys.modules["pymc"].Model):
            return load_from_pymc()(self.adapted).fit(data, seed=seed)
        if not data.is_complete:
            raise UnsupportedError(NEEDS_EVERY_CELL)
        scorer = result.log_prob if isinstance(result, Fitted) else result
        if not callable(scorer):
            raise InputError(
                f"{self.label} returned {type(result).__name__}. It must return a function from a "
                "DataFrame to one log-probability per row, an object with such a `log_prob`, or a "
                "PyMC model."
            )
        scored = result.scored_columns if isinstance(result, Conditional) else data.schema.names
        reads_aside = len(frame.columns) > len(data.schema)
        return FittedFunction(scorer, data.schema, reads_aside, tuple(scored))


@dataclass(frozen=True, eq=False)
class FittedFunction:
    """A user's scorer of DataFrames."""

    scorer: Callable[[pd.DataFrame], Any]
    schema: Schema
    reads_aside: bool
    scored_columns: Sequence[Hashable]

    def log_prob(self, data: Data) -> Floats:
        """The scorer's value for each row. Unobserved cells are summed out."""
        rows = encode(data, self.schema)
        if not rows.is_complete:
            is_joint = len(self.scored_columns) == len(self.schema)
            if self.schema.real_names or self.reads_aside or not is_joint:
                raise UnsupportedError(NEEDS_EVERY_CELL)
            return as_distribution(self, self.schema).log_prob(rows)
        return np.asarray(self.scorer(rows.to_values(aside=self.reads_aside)), dtype=np.float64)
