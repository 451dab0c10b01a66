"""The models of a run, each under its own label."""

import hashlib
import inspect
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from samefold.data.dataset import Dataset
from samefold.data.sequences import Sequences
from samefold.errors import InputError
from samefold.models import registry
from samefold.models.catalog import (
    DEFAULT_MODELS,
    DEFAULT_SEQUENCE_MODELS,
    DEFAULT_TARGET_MODELS,
    LARGE_TABLE_SPECS,
    MODELS,
)
from samefold.models.shared_settings import aimed_at
from samefold.protocol import Model

_LARGE_TABLE = 25_000
"""Rows times states."""

Models = str | Model | Sequence[str | Model] | Mapping[str, str | Model] | None
"""Names or models, or a mapping from labels to them."""


@dataclass(frozen=True)
class Entry:
    """One row of a leaderboard."""

    label: str
    model: Model

    @cached_property
    def name(self) -> str:
        """The model's registered name, or its class's."""
        return registry.label_of(self.model).partition(":")[0]

    @property
    def is_built_in(self) -> bool:
        """Whether the model is one of samefold's own."""
        return self.name in MODELS and type(self.model).__module__.startswith("samefold.")

    @cached_property
    def key(self) -> str:
        """A file name that changes whenever the model's settings, or a user's code, do."""
        identity = [self.label, registry.label_of(self.model)]
        if not self.is_built_in:
            import joblib

            identity += [_code_of(self.model), joblib.hash(getattr(self.model, "__dict__", None))]
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
        return f"{re.sub(r'[^A-Za-z0-9_]+', '-', self.name)[:40]}-{digest}"


def default_models(data: Dataset | Sequences, has_target: bool) -> list[str]:
    """The models that run when none are named, cheapest first."""
    if isinstance(data, Sequences):
        return list(DEFAULT_SEQUENCE_MODELS)
    names = {*DEFAULT_MODELS, *(DEFAULT_TARGET_MODELS if has_target else ())}
    is_large = len(data) * int(data.schema.first_state[-1]) > _LARGE_TABLE
    return [
        LARGE_TABLE_SPECS.get(name, name) if is_large else name for name in MODELS if name in names
    ]


def make_entries(models: Any, target: Hashable | None = None) -> list[Entry]:
    """Label the models. A classifier that names no target gets the run's."""
    if isinstance(models, str | Model):
        models = [models]
    pairs = models.items() if isinstance(models, Mapping) else ((None, one) for one in models)
    entries: dict[str, Entry] = {}
    for label, given in pairs:
        model = registry.model(given) if isinstance(given, str) else given
        if isinstance(model, type) or not isinstance(model, Model):
            raise InputError(
                f"{given!r} is not a model. Pass a name, or an instance with a `fit` method."
            )
        base = registry.label_of(model) if label is None else str(label)
        free = next(
            text for n in range(1, len(entries) + 2) if (text := _numbered(base, n)) not in entries
        )
        entries[free] = Entry(free, model if target is None else aimed_at(model, target))
    if not entries:
        raise InputError("There are no models to compare.")
    return list(entries.values())


def _numbered(label: str, number: int) -> str:
    return label if number == 1 else f"{label} ({number})"


def _code_of(model: Model) -> str:
    try:
        return inspect.getsource(inspect.getmodule(model) or type(model))
    except (OSError, TypeError):
        return type(model).__qualname__
