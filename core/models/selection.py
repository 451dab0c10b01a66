"""Choosing any model's settings on rows that it did not train on."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.repeats import copy_groups
from samefold.data.rows import Observations
from samefold.data.schema import Schema
from samefold.data.sequences import Sequences
from samefold.data.splits import Rows, shuffled_folds, time_folds
from samefold.distributions.sequences import SequenceDistribution
from samefold.distributions.tables import TableDistribution
from samefold.models.learner import (
    Delegating,
    SequenceFit,
    TableFit,
    ValidatedLearner,
    fit_with,
    with_target,
)
from samefold.models.strategies import Strategy
from samefold.protocol import (
    Fitted,
    Identity,
    Model,
    Prepares,
    Selection,
    StopsEarly,
    Trial,
    selection_of,
    warnings_of,
)

FittedT = TypeVar("FittedT", bound=Fitted)
Packed = TypeVar("Packed")

INNER_FOLDS = 5
"""With no validation rows given, one training row in this many stands in for them."""

# Rules of thumb. Fewer validation rows make a noisy choice, and more cost time for little gain.
_ENOUGH_VALIDATION_ROWS, _MOST_VALIDATION_ROWS = 500, 5000
_MOST_INNER_FOLDS = 50


def inner_splits(data: Rows, seed: int, *, of_densities: bool = False) -> list[tuple[Rows, Rows]]:
    """Training and validation rows cut from training rows, by their groups and time order.

    Each holds out a fifth, or of a large table as little as a fiftieth. There are as many as hold
    out 500 observations or groups in all. In time order, they hold out the latest rows. With
    `of_densities`, copies of rows stay together too.
    """
    if (times := data.attributes.times) is not None and (moments := len(np.unique(times))) > 1:
        folds = time_folds(times, min(INNER_FOLDS, moments) - 1, data.counts)[:-3:-1]
        folds = folds[: -(-_ENOUGH_VALIDATION_ROWS * INNER_FOLDS // data.n_observations)]
        return [(data.take(fold.train), data.take(fold.test)) for fold in folds]
    if (
        of_densities
        and isinstance(data, Dataset)
        and data.schema.real_names
        and data.groups is None
    ):
        data = data.with_attributes(groups=copy_groups(data))
    units = data.n_observations if data.groups is None else len(np.unique(data.groups))
    if units < 2:
        # One group cannot be split by group, so its rows are.
        return [(data, data)] if data.groups is None else inner_splits(_ungrouped(data), seed)
    count = min(max(INNER_FOLDS, units // _MOST_VALIDATION_ROWS), units, _MOST_INNER_FOLDS)
    pieces, _, folds = shuffled_folds(data, count, seed=seed)
    wanted = -(-_ENOUGH_VALIDATION_ROWS * count // units)
    if data.n_observations > INNER_FOLDS * _MOST_VALIDATION_ROWS:
        wanted = min(wanted, 2)
    return [(pieces.take(fold.train), pieces.take(fold.test)) for fold in folds[:wanted]]


def _ungrouped(data: Rows) -> Rows:
    return data.with_attributes(groups=None)


def choose(
    fit: Callable[[dict[str, Any], Packed], FittedT],
    strategy: Strategy,
    splits: Sequence[tuple[Packed, Observations]],
    seed: int,
    handicap: Callable[[Mapping[str, Any]], float],
) -> tuple[Selection, list[FittedT]]:
    """The best proposal by validation log-likelihood, and its fit on each split.

    Args:
        fit: Makes one fit from a proposal's settings and a split's training rows.
        strategy: Makes the proposals. A repeated one is not fitted again.
        splits: Pairs of training rows, in the form that `fit` takes, and validation rows.
        seed: Seeds the strategy.
        handicap: The nats, over all validation rows together, that a proposal must make up.
    """
    size = sum(valid.effective_size for _, valid in splits)
    trials: dict[str, Trial] = {}
    best: list[tuple[Trial, list[FittedT]]] = []

    def merit(trial: Trial) -> float:
        return trial.score - handicap(trial.settings) / size

    def evaluate(settings: dict[str, Any]) -> float:
        key = repr(sorted(settings.items()))
        if key not in trials:
            fits = [fit(settings, train) for train, _ in splits]
            means = [
                valid.mean_of(np.asarray(fitted.log_prob(valid)))
                for fitted, (_, valid) in zip(fits, splits, strict=True)
            ]
            score = float(np.average(means, weights=[valid.effective_size for _, valid in splits]))
            trials[key] = Trial(dict(settings), -np.inf if np.isnan(score) else score)
            if not best or merit(trials[key]) > merit(best[0][0]):
                best[:] = [(trials[key], fits)]
        return merit(trials[key])

    strategy.explore(evaluate, seed)
    best_trial, best_fits = best[0]
    return Selection(best_trial.settings, tuple(trials.values())), best_fits


def with_selection(fitted: FittedT, selection: Selection, trials: Sequence[Fitted] = ()) -> FittedT:
    """A copy of a fitted model that shows how its settings were chosen.

    If it stops where some `trials` did, it shares the warning that most of them ran out of steps.
    """
    marked = copy(fitted)
    object.__setattr__(marked, "selection", selection)
    warned = list(filter(None, map(warnings_of, trials)))
    if 2 * len(warned) > len(trials):
        object.__setattr__(marked, "warnings", warned[0])
    return marked


@dataclass(frozen=True, kw_only=True)
class Selector(ValidatedLearner[TableFit, SequenceFit], Generic[Packed, TableFit, SequenceFit]):
    """The one driver that chooses settings, for grids, `tune` and the models that tune themselves.

    Given validation rows, it fits each proposal and keeps the best. Given none, it chooses on inner
    splits, and then fits the choice to all the rows, stopping where the best trials stopped.
    """

    @abstractmethod
    def _strategy(self, data: Any) -> Strategy | None:
        """How to propose the open settings; None if there is nothing to choose."""

    @abstractmethod
    def _pack(self, data: Any, valid: Any) -> Packed:
        """Training rows and any validation rows, in the form that every proposal shares."""

    @abstractmethod
    def _fit_packed(self, rows: Packed, seed: int) -> Any:
        """Fit with the settings as they stand."""

    def _with(self, settings: Mapping[str, Any]) -> Self:
        """This model under a proposal."""
        return replace(self, **settings)

    def _trial_model(self) -> Self:
        """The model on which proposals are tried, if a cheaper one will do."""
        return self

    def _handicap(self, settings: Mapping[str, Any]) -> float:
        """Nats that a proposal must gain on the validation rows, lest it win by their noise."""
        return 0.0

    def _stopping(self, data: Any, fits: Sequence[Any]) -> dict[str, Any]:
        """The settings that stop a fit where validation rows stopped these."""
        return {}

    def stopping_settings(self, data: Any, fits: Sequence[Any]) -> dict[str, Any]:
        """See `StopsEarly`. With settings still open, a fit finds its own place to stop."""
        return {} if self._strategy(self._training_rows(data)) else self._stopping(data, fits)

    def as_chosen(self, data: Any, fitted: Fitted) -> Self:
        """The model that repeats a validated fit's choices with no validation rows."""
        chosen = selection.chosen if (selection := selection_of(fitted)) else {}
        return self._with(chosen | self._with(chosen)._stopping(data, [fitted]))

    def refit(self, fitted: Any, data: Any, seed: int) -> Any:
        """Fit the chosen model to all the rows, given its validated fit to most of them."""
        return self._fit_packed(self._pack(data, None), seed)

    def _fit(self, data: Any, seed: int) -> Any:
        if (strategy := self._strategy(data)) is None:
            return self._fit_packed(self._pack(data, None), seed)
        parts = inner_splits(data, seed, of_densities=self.takes_real_columns)
        splits = [(self._pack(train, valid), valid) for train, valid in parts]
        selection, fits = self._choose(strategy, splits, seed, is_final=False)
        stopping = self._with(selection.chosen)._stopping(data, fits)
        fitted = self._with(selection.chosen | stopping).refit(fits[0], data, seed)
        return with_selection(
            fitted, replace(selection, stopping=stopping), fits if stopping else ()
        )

    def _fit_validated(self, data: Any, valid: Any, seed: int) -> Any:
        rows = self._pack(data, valid)
        if (strategy := self._strategy(data)) is None:
            return self._fit_packed(rows, seed)
        selection, (fitted,) = self._choose(strategy, [(rows, valid)], seed, is_final=True)
        chosen = self._with(selection.chosen)
        if self._trial_model() != self:
            fitted = chosen._fit_packed(rows, seed)
        return with_selection(fitted, replace(selection, stopping=chosen._stopping(data, [fitted])))

    def _choose(
        self, strategy: Strategy, splits: list[tuple[Packed, Any]], seed: int, *, is_final: bool
    ) -> tuple[Selection, list[Any]]:
        """The best settings, and their fit on each split. `is_final` says that no refit follows."""

        def fit(settings: dict[str, Any], rows: Packed) -> Any:
            return self._trial_model()._with(settings)._fit_packed(rows, seed)

        return choose(fit, strategy, splits, seed, self._handicap)


@dataclass(frozen=True, kw_only=True, repr=False)
class Selected(Delegating, Selector[tuple[Any, Any], TableDistribution, SequenceDistribution]):  # type: ignore[override]
    """A model that chooses another's settings, then is that model.

    Attributes:
        label: Its name in a leaderboard.
        identity: The name of the model behind it, and what it chooses among.
        build: Makes that model from a proposal's settings.
        strategy: Makes the proposals.
        proposal: The settings in force. Before any choice, they are a valid example.
        target: The class column of classifiers that name none.
    """

    label: str
    identity: Identity
    build: Callable[..., Model]
    strategy: Strategy
    proposal: Mapping[str, Any]
    target: Hashable = None

    def __repr__(self) -> str:
        return f"Selected({self.label!r})"

    @property
    def wrapped_models(self) -> Sequence[Model]:
        """The model under the proposal in force."""
        model = self.build(**self.proposal)
        return [model if self.target is None else with_target(model, self.target)]

    def prepare(self, schema: Schema) -> None:
        """Do the shared work of the model behind it."""
        if isinstance(model := self.wrapped_models[0], Prepares):
            model.prepare(schema)

    def _strategy(self, data: Any) -> Strategy:
        return self.strategy

    def _pack(self, data: Any, valid: Any) -> tuple[Any, Any]:
        return data, valid

    def _with(self, settings: Mapping[str, Any]) -> Self:
        return replace(self, proposal=settings)

    def _fit_packed(self, rows: tuple[Any, Any], seed: int) -> Any:
        return fit_with(self.wrapped_models[0], *rows, seed)

    def _stopping(self, data: Any, fits: Sequence[Any]) -> dict[str, Any]:
        model = self.wrapped_models[0]
        return model.stopping_settings(data, fits) if isinstance(model, StopsEarly) else {}

    def _fit_sequences(self, data: Sequences, seed: int) -> Any:
        return self._fit(data, seed)
