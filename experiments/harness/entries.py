"""The models of a run, each under its own label."""

import hashlib
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

from samefold.data.dataset import Dataset
from samefold.data.sequences import Sequences
from samefold.errors import InputError
from samefold.experiments.harness.user_code import code_of, state_of
from samefold.models import registry
from samefold.models.catalog import (
    DEFAULT_MODELS,
    DEFAULT_SEQUENCE_MODELS,
    DEFAULT_TARGET_MODELS,
    LARGE_TABLE_SPECS,
    MODELS,
)
from samefold.models.shared_settings import aimed_at
from samefold.protocol import Model, with_wrapped

_LABELLED = re.compile(r"([^:=]+)=(.+)")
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

    @cached_property
    def foreign_models(self) -> list[Model]:
        """Of the model and those that it wraps, the ones that are not samefold's own."""
        models = with_wrapped(self.model)
        return [own for own in models if not type(own).__module__.startswith("samefold.")]

    @cached_property
    def is_native(self) -> bool:
        """Whether native learners do all the work."""
        names = (registry.name_of(own) for own in with_wrapped(self.model))
        backends = {registry.backend_of(name) for name in names if name in MODELS}
        return backends == {"native"} and not self.foreign_models

    @cached_property
    def key(self) -> str:
        """A file name that changes whenever the model's settings, or a user's code, do."""
        identity = [self.label, registry.label_of(self.model)]
        for model in self.foreign_models:
            identity += [code_of(model), state_of(model)]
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
    """Label the models, unless written LABEL=SPEC. A classifier with no target gets the run's."""
    if isinstance(models, str | Model):
        models = [models]
    pairs = models.items() if isinstance(models, Mapping) else ((None, one) for one in models)
    entries: dict[str, Entry] = {}
    for label, given in pairs:
        if isinstance(given, str) and label is None and (named := _LABELLED.fullmatch(given)):
            label, given = named.groups()
        model = registry.model(given) if isinstance(given, str) else given
        if isinstance(model, type):
            raise InputError(f"{model.__name__} is a class. Pass an instance: {model.__name__}().")
        if not isinstance(model, Model):
            raise InputError(
                f"{given!r} is not a model. Pass a name, or an instance with a `fit` method."
            )
        base = registry.label_of(model) if label is None else str(label)
        free = next(text for text in numbered(base) if text not in entries)
        entries[free] = Entry(free, model if target is None else aimed_at(model, target))
    if not entries:
        raise InputError("There are no models to compare.")
    return list(entries.values())


def numbered(label: str) -> Iterator[str]:
    """A label, then the same with (2), (3) and so on."""
    yield label
    yield from (f"{label} ({number})" for number in count(2))
