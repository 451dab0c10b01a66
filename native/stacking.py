"""Stacking: a mixture of any fitted models, with weights learned on rows that they did not see.

`stack` mixes models that are already fitted. `Stack` is a learner that fits them first, and
`Stacker` is the base that it shares with `Auto`.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any, ClassVar, Self

import numpy as np

from samefold.data.dataset import Data, Dataset, as_dataset
from samefold.data.matching import encode
from samefold.data.schema import Floats, Schema
from samefold.distributions.bridging import Bridged
from samefold.distributions.densities import DensityDistribution
from samefold.distributions.density_mixture import DensityMixture, as_density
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

Stacked = FittedMixture | DensityMixture
"""A stack is a density if any member is."""


def stack(fitted: Sequence[Fitted], valid: Data, labels: Sequence[str] = ()) -> Stacked:
    """Mix fitted models with the weights that give held-out rows the greatest likelihood.

    Args:
        fitted: Fitted models over the same columns and states.
        valid: The held-out rows. None of the models may have been trained on them.
        labels: A name for each model, shown when the result is printed and in its warnings.

    Returns:
        A mixture with one weight per model, in the order given. No weight is exactly 0. If any of
        the models is a `DensityDistribution`, so is the mixture, and the held-out rows also give
        the models of bins their density within the bins.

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
    if any(isinstance(member, DensityDistribution) for member in fitted):
        fitted = [
            one if isinstance(one, DensityDistribution) else Bridged.of(one, rows) for one in fitted
        ]
    return _mixed(_held_out_weights([(fitted, rows)]), fitted, rows.schema, labels, warnings)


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

    def parts_on(self, train: Dataset, *, as_densities: bool) -> dict[str, Fitted]:
        """Its parts, as densities if they are to be mixed with any. It was fitted to `train`."""
        if not as_densities:
            return self.parts
        if traits_of(self.model).takes_real_columns:
            return {label: as_density(part, train.schema) for label, part in self.parts.items()}
        return {label: Bridged.of(part, train) for label, part in self.parts.items()}

    def refitted(self, data: Dataset) -> Self:
        """The same member, fitted to its training and validation rows together."""
        return self.fitted_to(data)


@dataclass(frozen=True, kw_only=True)
class Stacker(ValidatedLearner[Stacked]):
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

    def _fit(self, data: Dataset, seed: int) -> Stacked:
        (train, valid), *others = inner_splits(data, seed, of_densities=self.takes_real_columns)
        members, warnings = self._members(train, valid, seed, is_final=False)
        # A generator, so that the fits of all the further splits are not held in memory at once.
        further = (
            (self._parts((one.fitted_to(rows) for one in members), rows), rest)
            for rows, rest in others
        )
        weights = _held_out_weights(chain([(self._parts(members, train), valid)], further))
        return self._mixture(members, weights, warnings, data, needs_refit=True)

    def _fit_validated(self, data: Dataset, valid: Dataset, seed: int) -> Stacked:
        members, warnings = self._members(data, valid, seed, is_final=True)
        weights = _held_out_weights([(self._parts(members, data), valid)])
        return self._mixture(members, weights, warnings, data, needs_refit=False)

    def _is_density(self, schema: Schema) -> bool:
        return bool(self.takes_real_columns and schema.real_names)

    def _parts(self, members: Iterable[Member], train: Dataset) -> list[Fitted]:
        is_density = self._is_density(train.schema)
        by_member = (member.parts_on(train, as_densities=is_density) for member in members)
        return [part for parts in by_member for part in parts.values()]

    def _mixture(
        self,
        members: list[Member],
        weights: Floats,
        warnings: list[str],
        data: Dataset,
        *,
        needs_refit: bool,
    ) -> Stacked:
        """The mixture of the parts that have enough weight. Only their members are refitted."""
        is_kept = weights >= min(self.least_weight, weights.max())
        bounds = np.cumsum([len(member.parts) for member in members])[:-1]
        parts: list[tuple[str, Fitted]] = []
        for member, kept in zip(members, np.split(is_kept, bounds), strict=True):
            if kept.any():
                final = member.refitted(data) if needs_refit else member
                labelled = final.parts_on(data, as_densities=self._is_density(data.schema))
                parts += compress(labelled.items(), kept)
                warnings += [f"{member.name}: {text}" for text in final.warnings]
        labels, fits = zip(*parts, strict=True)
        return self._arranged(_mixed(weights[is_kept], fits, data.schema, labels, warnings))

    def _arranged(self, mixture: Stacked) -> Stacked:
        """The result in its final form. By default, the parts stay in their members' order."""
        return mixture


@dataclass(frozen=True)
class Stack(Delegating, Stacker):  # type: ignore[override]
    """A learner that fits several models and mixes them by weights learned on held-out rows.

    `fit` learns the weights on inner folds, then fits each model to all the rows. `fit_validated`
    learns them on the validation rows. Both return a `FittedMixture` with a component per model. If
    any model reads real columns it is a `DensityMixture`, in which the models of bins are bridged.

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


def _mixed(
    weights: Floats,
    parts: Sequence[Any],
    schema: Schema,
    labels: Sequence[str],
    warnings: Sequence[str],
) -> Stacked:
    """The mixture of parts that are all densities, or none."""
    record = {"labels": tuple(labels), "warnings": tuple(dict.fromkeys(warnings))}
    if isinstance(parts[0], DensityDistribution):
        return DensityMixture(weights, tuple(parts), **record)
    return FittedMixture(weights, tuple(as_distribution(part, schema) for part in parts), **record)  # type: ignore[arg-type]


def _held_out_weights(splits: Iterable[tuple[Sequence[Fitted], Dataset]]) -> Floats:
    """The weights of greatest likelihood, given each split's fits and its validation rows."""
    scores, frequencies = [], []
    for fits, valid in splits:
        is_density = isinstance(fits[0], DensityDistribution)
        scorers = fits if is_density else [as_distribution(fit, valid.schema) for fit in fits]
        by_fit = [scorer.log_prob(valid) for scorer in scorers]
        scores.append(np.column_stack(by_fit))
        frequencies.append(np.ones(len(valid)) if valid.frequencies is None else valid.frequencies)
    return stacking_weights(np.vstack(scores), np.concatenate(frequencies))
