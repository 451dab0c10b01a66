"""Running a strategy against validation rows."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from samefold.data.dataset import Dataset, as_dataset
from samefold.data.schema import Schema
from samefold.data.sequences import Sequences
from samefold.errors import UnsupportedError
from samefold.models.learner import NEEDS_EVERY_CELL, Learner
from samefold.models.shared_settings import aimed_at
from samefold.protocol import Fitted, Model, Prepares, StopsEarly, UsesValidation
from samefold.selection.record import Selection, Trial
from samefold.selection.strategies import Strategy
from samefold.splits import k_fold

FittedT = TypeVar("FittedT", bound=Fitted)
Rows = TypeVar("Rows", Dataset, Sequences)

INNER_FOLDS = 5
"""With no validation rows given, one training row in this many stands in for them."""

_ENOUGH_VALIDATION_ROWS = 500


def fit_with(model: Model, data: Any, valid: Any, seed: int) -> Any:
    """Fit a model, passing it validation rows if there are any and it uses them."""
    # A stranger's model would index its tables by -1, and so read a blank as the last state.
    if not (isinstance(model, Learner) or getattr(model, "fits_unobserved_cells", False)):
        for rows in (data, valid):
            if isinstance(rows, Dataset) and not rows.is_complete:
                raise UnsupportedError(NEEDS_EVERY_CELL)
    if valid is not None and isinstance(model, UsesValidation):
        return model.fit_validated(data, valid, seed=seed)
    return model.fit(data, seed=seed)


def inner_splits(data: Rows, seed: int) -> list[tuple[Rows, Rows]]:
    """Training and validation rows cut from training rows: as many folds as hold 500 rows."""
    if len(data) < 2:
        return [(data, data)]
    folds = k_fold(len(data), min(INNER_FOLDS, len(data)), seed=seed)
    wanted = -(-_ENOUGH_VALIDATION_ROWS * len(folds) // len(data))
    return [(data.take(fold.train), data.take(fold.test)) for fold in folds[:wanted]]


def choose(
    fit: Callable[[dict[str, Any], Any, Any], FittedT],
    strategy: Strategy,
    splits: Sequence[tuple[Any, Any]],
    seed: int,
) -> tuple[Selection, list[FittedT]]:
    """The best proposal by validation log-likelihood, and its fit on each split.

    `fit(settings, train, valid)` makes one fit. A repeated proposal is not fitted again.
    """
    trials: dict[str, Trial] = {}
    best: list[tuple[Trial, list[FittedT]]] = []

    def evaluate(settings: dict[str, Any]) -> float:
        key = repr(sorted(settings.items()))
        if key not in trials:
            fits = [fit(settings, train, valid) for train, valid in splits]
            scores = [one.log_prob(valid) for one, (_, valid) in zip(fits, splits, strict=True)]
            score = float(np.concatenate(scores).mean())
            trials[key] = Trial(dict(settings), -np.inf if np.isnan(score) else score)
            if not best or trials[key].score > best[0][0].score:
                best[:] = [(trials[key], fits)]
        return trials[key].score

    strategy.explore(evaluate, seed)
    return Selection(best[0][0].settings, tuple(trials.values())), best[0][1]


def with_selection(fitted: FittedT, selection: Selection) -> FittedT:
    """A copy of a fitted model that shows how its settings were chosen."""
    marked = copy(fitted)
    object.__setattr__(marked, "selection", selection)
    return marked


@dataclass(frozen=True)
class Selected(Generic[FittedT]):
    """A model that chooses another's settings, then is that model.

    Attributes:
        label: Its name in a leaderboard.
        build: Makes the model from a proposal's settings.
        strategy: Makes the proposals.
        example: One valid proposal, used to prepare.
        target: The class column of classifiers that name none.
    """

    fits_unobserved_cells: ClassVar[bool] = True

    label: str
    build: Callable[..., Model]
    strategy: Strategy
    example: Mapping[str, Any]
    target: Hashable = None

    @property
    def wrapped_models(self) -> Sequence[Model]:
        """One of the models that it chooses among."""
        return [self._model(self.example)]

    def prepare(self, schema: Schema) -> None:
        """Do the shared work of the model behind it."""
        if isinstance(model := self.wrapped_models[0], Prepares):
            model.prepare(schema)

    def aimed_at(self, target: Hashable) -> "Selected[FittedT]":
        """The same selection over classifiers that take this target where they name none."""
        return replace(self, target=target)

    def fit(self, data: Any, *, seed: int = 0) -> FittedT:
        """Choose on inner folds of `data`, then fit the choice to all of it."""
        data = data if isinstance(data, Sequences) else as_dataset(data)
        selection, _ = self._choose(data, inner_splits(data, seed), seed)
        final = self._model(selection.chosen | selection.stopping)
        return with_selection(fit_with(final, data, None, seed), selection)

    def fit_validated(self, data: Any, valid: Any, *, seed: int = 0) -> FittedT:
        """Fit each proposal to `data`, and keep the best on `valid`."""
        selection, fits = self._choose(data, [(data, valid)], seed)
        return with_selection(fits[0], selection)

    def _model(self, settings: Mapping[str, Any]) -> Model:
        model = self.build(**settings)
        return model if self.target is None else aimed_at(model, self.target)

    def _choose(
        self, data: Any, splits: Sequence[tuple[Any, Any]], seed: int
    ) -> tuple[Selection, list[Any]]:
        def fit(settings: dict[str, Any], train: Any, valid: Any) -> Any:
            return fit_with(self._model(settings), train, valid, seed)

        selection, fits = choose(fit, self.strategy, splits, seed)
        if isinstance(best := self._model(selection.chosen), StopsEarly):
            selection = replace(selection, stopping=best.stopping_settings(data, fits))
        return selection, fits
