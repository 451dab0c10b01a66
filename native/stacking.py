"""Stacking: a mixture of any fitted models, with weights learned on rows that they did not see.

`stack` mixes models that are already fitted. `Stack` is a learner that fits them first, and
`Stacker` is the base that it shares with `Auto`.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import ClassVar, Self

import numpy as np

from samefold.data.dataset import Data, Dataset, as_dataset
from samefold.data.matching import encode
from samefold.data.schema import Floats, Schema
from samefold.distributions.mixture import FittedMixture
from samefold.distributions.tables import as_distribution
from samefold.errors import InputError, MissingBackendError, UnsupportedError, listing
from samefold.models import registry
from samefold.models.learner import Delegating, ValidatedLearner, fit_with
from samefold.models.selection import inner_splits
from samefold.native.mixtures.steps import stacking_weights
from samefold.protocol import (
    Fitted,
    HasSchema,
    Model,
    Prepares,
    conditional_columns,
    traits_of,
    warnings_of,
)


def stack(fitted: Sequence[Fitted], valid: Data, labels: Sequence[str] = ()) -> FittedMixture:
    """Mix fitted models with the weights that give held-out rows the greatest likelihood.

    Args:
        fitted: Fitted models over the same columns and states.
        valid: The held-out rows. None of the models may have been trained on them.
        labels: A name for each model, shown when the result is printed and in its warnings.

    Returns:
        A mixture with one weight per model, in the order given. No weight is exactly 0.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> rows = ["000", "111"] * 40 + ["001", "011", "100", "110"] * 5  # a chain a - b - c
        >>> frame = pd.DataFrame(map(list, rows), columns=list("abc"))
        >>> train, valid = frame[::3], frame.drop(frame.index[::3])
        >>> fits = [sf.native.Independent().fit(train), sf.native.MarkovChain().fit(train)]
        >>> sf.stack(fits, valid).weights.round(1).tolist()
        [0.0, 1.0]

    References:
        Smyth and Wolpert (1999). Linearly combining density estimators via stacking.
    """
    if not fitted:
        raise InputError("There are no models to stack.")
    declared = [member.schema for member in fitted if isinstance(member, HasSchema)]
    schemas = [schema for schema in declared if isinstance(schema, Schema)]
    if any(schema != schemas[0] for schema in schemas):
        raise InputError("The models have different columns or states; fit them to one Dataset.")
    rows = encode(valid, schemas[0]) if schemas else as_dataset(valid)
    for member in fitted:
        _require_joint(member, rows.schema)
    warnings = tuple(
        f"{label}: {warning}"
        for label, member in zip(labels or range(1, len(fitted) + 1), fitted, strict=True)
        for warning in warnings_of(member)
    )
    components = tuple(as_distribution(member, rows.schema) for member in fitted)
    weights = _held_out_weights([(fitted, rows)])
    return FittedMixture(weights, components, labels=tuple(labels), warnings=warnings)


@dataclass(frozen=True)
class Member:
    """One fit in a stack, with the model and seed that repeat it on other rows."""

    model: Model
    seed: int
    fitted: Fitted

    @property
    def name(self) -> str:
        """The name that is put before its warnings."""
        return registry.label_of(self.model)

    @property
    def parts(self) -> dict[str, Fitted]:
        """The fitted models that each get a weight, by label."""
        return {self.name: self.fitted}

    @property
    def warnings(self) -> tuple[str, ...]:
        """The warnings of its fit."""
        return warnings_of(self.fitted)

    def fitted_to(self, data: Dataset) -> Self:
        """The same member, fitted to other rows."""
        return replace(self, fitted=fit_with(self.model, data, None, self.seed))

    def refitted(self, data: Dataset) -> Self:
        """The same member, fitted to its training and validation rows together."""
        return self.fitted_to(data)


@dataclass(frozen=True, kw_only=True)
class Stacker(ValidatedLearner[FittedMixture]):
    """A learner that fits several members and stacks them. A subclass says which members.

    Given validation rows, it learns the weights on them. Given none, it learns them on inner
    splits, and then fits the members to all the rows.
    """

    least_weight: ClassVar[float] = 0.0
    """A part with less weight than this is left out, unless it is the heaviest."""

    @abstractmethod
    def _members(
        self, train: Dataset, valid: Dataset, seed: int, *, is_final: bool
    ) -> tuple[list[Member], list[str]]:
        """The members fitted to `train`, and a warning for any that was left out.

        `is_final` says that no refit follows.
        """

    def _fit(self, data: Dataset, seed: int) -> FittedMixture:
        (train, valid), *others = inner_splits(data, seed)
        members, warnings = self._members(train, valid, seed, is_final=False)
        # A generator, so that the fits of all the further splits are not held in memory at once.
        further = ((_parts(one.fitted_to(rows) for one in members), rest) for rows, rest in others)
        weights = _held_out_weights(chain([(_parts(members), valid)], further))
        return self._mixture(members, weights, warnings, data, needs_refit=True)

    def _fit_validated(self, data: Dataset, valid: Dataset, seed: int) -> FittedMixture:
        members, warnings = self._members(data, valid, seed, is_final=True)
        weights = _held_out_weights([(_parts(members), valid)])
        return self._mixture(members, weights, warnings, data, needs_refit=False)

    def _mixture(
        self,
        members: list[Member],
        weights: Floats,
        warnings: list[str],
        data: Dataset,
        *,
        needs_refit: bool,
    ) -> FittedMixture:
        """The mixture of the parts that have enough weight. Only their members are refitted."""
        is_kept = weights >= min(self.least_weight, weights.max())
        bounds = np.cumsum([len(member.parts) for member in members])[:-1]
        parts: list[tuple[str, Fitted]] = []
        for member, kept in zip(members, np.split(is_kept, bounds), strict=True):
            if kept.any():
                final = member.refitted(data) if needs_refit else member
                parts += compress(final.parts.items(), kept)
                warnings += [f"{member.name}: {text}" for text in final.warnings]
        mixture = FittedMixture(
            weights[is_kept],
            tuple(as_distribution(part, data.schema) for _, part in parts),
            labels=tuple(label for label, _ in parts),
            warnings=tuple(dict.fromkeys(warnings)),
        )
        return self._arranged(mixture)

    def _arranged(self, mixture: FittedMixture) -> FittedMixture:
        """The result in its final form. By default, the parts stay in their members' order."""
        return mixture


@dataclass(frozen=True)
class Stack(Delegating, Stacker):  # type: ignore[override]
    """A learner that fits several models and mixes them by weights learned on held-out rows.

    `fit` learns the weights on inner folds, then fits each model to all the rows. `fit_validated`
    learns them on the validation rows. Both return a `FittedMixture` with a component per model.

    Args:
        models: The models to fit, or their names.
        skip_unsupported: Leave out a model that is not installed or declines the data, instead of
            raising its error.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> rows = ["000", "111"] * 40 + ["001", "011", "100", "110"] * 5  # a chain a - b - c
        >>> frame = pd.DataFrame(map(list, rows), columns=list("abc"))
        >>> fitted = sf.Stack([sf.native.Independent(), "native.chow_liu"]).fit(frame)
        >>> dict(zip(fitted.labels, fitted.weights.round(1).tolist()))
        {'native.independent': 0.0, 'native.chow_liu': 1.0}

    References:
        Smyth and Wolpert (1999). Linearly combining density estimators via stacking.
    """

    models: Sequence[Model | str]
    skip_unsupported: bool = False

    def __post_init__(self) -> None:
        # A library's object is wrapped once, since some cannot be sent to a worker as they are.
        models = [one if isinstance(one, str) else registry.as_model(one) for one in self.models]
        object.__setattr__(self, "models", tuple(models))

    @property
    def label(self) -> str:
        """Its name in a leaderboard."""
        return f"stack({'; '.join(map(registry.label_of, self.wrapped_models))})"

    @property
    def wrapped_models(self) -> list[Model]:
        """The models, with names resolved."""
        return list(map(registry.as_model, self.models))

    def prepare(self, schema: Schema) -> None:
        """Do the shared work of every member."""
        for model in self.wrapped_models:
            if isinstance(model, Prepares):
                with suppress(MissingBackendError):
                    model.prepare(schema)

    def _members(
        self, train: Dataset, valid: Dataset, seed: int, *, is_final: bool
    ) -> tuple[list[Member], list[str]]:
        # If a refit follows, it will have no validation rows. The fits that decide its weight
        # should be like it, so they get none either.
        validation = valid if is_final else None
        skipped = (UnsupportedError, MissingBackendError) if self.skip_unsupported else ()
        members = []
        for model in self.wrapped_models:
            with suppress(*skipped):
                if traits_of(model).takes_real_columns and train.schema.real_names:
                    raise UnsupportedError(
                        f"A stack cannot mix the density {registry.label_of(model)}."
                    )
                fitted = fit_with(model, train, validation, seed)
                _require_joint(fitted, train.schema)
                members.append(Member(model, seed, fitted))
        if not members:
            raise UnsupportedError("No member of the stack can take this data.")
        return members, []


def _require_joint(fitted: Fitted, schema: Schema) -> None:
    if scored := conditional_columns(fitted, schema):
        raise UnsupportedError(
            f"A stack mixes models of whole rows; one scores only {listing(scored)}."
        )


def _parts(members: Iterable[Member]) -> list[Fitted]:
    return [part for member in members for part in member.parts.values()]


def _held_out_weights(splits: Iterable[tuple[Sequence[Fitted], Dataset]]) -> Floats:
    """The weights of greatest likelihood, given each split's fits and its validation rows."""
    scores, frequencies = [], []
    for fits, valid in splits:
        by_fit = [as_distribution(fit, valid.schema).log_prob(valid) for fit in fits]
        scores.append(np.column_stack(by_fit))
        frequencies.append(np.ones(len(valid)) if valid.frequencies is None else valid.frequencies)
    return stacking_weights(np.vstack(scores), np.concatenate(frequencies))
