"""The base that samefold's own models share. Other models need only the protocol."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Never, overload

import numpy as np
from typing_extensions import TypeVar

from samefold.data.dataset import Data, Dataset, as_dataset
from samefold.data.matching import encode
from samefold.data.rows import Observations
from samefold.data.schema import Schema
from samefold.data.sequences import Sequences, encode_sequences
from samefold.data.splits import Rows
from samefold.errors import InputError, UnsupportedError
from samefold.protocol import Fitted, HasTarget, Model, UsesValidation, Wraps, traits_of
from samefold.settings import (
    ColumnName,
    Settings,
    checked_seed,
)

NEEDS_EVERY_CELL = 'This model needs every cell observed; use missing="state".'
_TAKES_TABLES = "This model takes tables; for sequences, use a markov_chain."

TableFit = TypeVar("TableFit", bound=Fitted, covariant=True, default=Never)
SequenceFit = TypeVar("SequenceFit", bound=Fitted, covariant=True, default=Never)


@dataclass(frozen=True, kw_only=True, eq=False)
class Learner(Settings, Generic[TableFit, SequenceFit]):
    """The base of models: checked settings, and a `fit` that checks and encodes the data.

    A subclass is a frozen dataclass whose fields are its settings. It writes `_fit` for tables,
    `_fit_sequences` for sequences, or both; its type arguments are what those return. It declines
    data that it has no method for, or that its flags rule out.

    Attributes:
        fits_unobserved_cells: Whether it takes the code -1 as a cell to sum out.
        takes_real_columns: Whether it reads a real column's numbers, and scores them by a density.
        takes_weights: Whether it counts each row by `data.frequencies`. If not, counts are
            expanded and weights are declined.
        has_one_optimum: Whether any right implementation reaches the same training likelihood.
        is_deterministic: Whether it ignores the seed.

    Example:
        >>> import samefold as sf
        >>> from dataclasses import dataclass
        >>> @dataclass(frozen=True, kw_only=True)
        ... class Cautious(sf.Learner[sf.FittedNetwork]):
        ...     caution: float = 10.0
        ...
        ...     def _fit(self, data, seed):
        ...         return sf.native.Independent(alpha=self.caution).fit(data)
        >>> Cautious().fit(sf.random_network(3).sample(50)).edges
        []
        >>> Cautious(caution="much")
        Traceback (most recent call last):
        samefold.errors.InputError: Bad setting caution='much'...
    """

    fits_unobserved_cells: ClassVar[bool] = False
    takes_real_columns: ClassVar[bool] = False
    takes_weights: ClassVar[bool] = False
    has_one_optimum: ClassVar[bool] = False
    is_deterministic: ClassVar[bool] = False

    @overload
    def fit(self, data: Sequences, *, seed: int = 0) -> SequenceFit: ...
    @overload
    def fit(self, data: Data, *, seed: int = 0) -> TableFit: ...
    def fit(self, data: Data | Sequences, *, seed: int = 0) -> TableFit | SequenceFit:
        """Learn from a table or from sequences.

        Args:
            data: A pandas, polars, Arrow or NumPy table, a Dataset, or Sequences.
            seed: The same seed gives the same result.

        Returns:
            The fitted model. The learner itself does not change.
        """
        rows, seed = self._training_rows(data), checked_seed(seed)
        if isinstance(rows, Sequences):
            return self._fit_sequences(rows, seed)
        return self._fit(rows, seed)

    def _fit(self, data: Dataset, seed: int) -> TableFit:
        """Learn from a table that the flags allow."""
        raise UnsupportedError("This model takes sequences, and this data is a table.")

    def _fit_sequences(self, data: Sequences, seed: int) -> SequenceFit:
        """Learn from sequences that the flags allow."""
        raise UnsupportedError(_TAKES_TABLES)

    def _training_rows(self, data: Data | Sequences) -> Dataset | Sequences:
        if not isinstance(data, Sequences):
            return self._usable_rows(as_dataset(data))
        if type(self)._fit_sequences is Learner._fit_sequences:
            raise UnsupportedError(_TAKES_TABLES)
        return self._usable_rows(data)

    def _usable_rows(self, data: Rows) -> Rows:
        """The rows as the flags promise them to `_fit`, less those of weight 0."""
        if not len(data):
            raise InputError("The table has no rows.")
        if not (self.fits_unobserved_cells or data.is_complete):
            raise UnsupportedError(NEEDS_EVERY_CELL)
        if data.weights is not None and not data.weights.all():
            if not data.weights.any():
                raise InputError("Every row has weight 0.")
            data = data.take(np.flatnonzero(data.weights))
        if self.takes_weights:
            return data
        if data.is_weighted:
            raise UnsupportedError("This model takes no sampling weights.")
        return data.expanded()


@dataclass(frozen=True, kw_only=True)
class ValidatedLearner(Learner[TableFit, SequenceFit]):
    """A learner that can use validation rows. Given none, its `_fit` cuts its own."""

    @overload
    def fit_validated(self, data: Sequences, valid: Sequences, *, seed: int = 0) -> SequenceFit: ...
    @overload
    def fit_validated(self, data: Data, valid: Data, *, seed: int = 0) -> TableFit: ...
    def fit_validated(self, data: Any, valid: Any, *, seed: int = 0) -> TableFit | SequenceFit:
        """Learn from `data`; `valid` only chooses settings, stops training or weights members."""
        train = self._training_rows(data)
        match = encode_sequences if isinstance(train, Sequences) else encode
        held_out = self._usable_rows(match(valid, train.schema))
        return self._fit_validated(train, held_out, checked_seed(seed))

    @abstractmethod
    def _fit_validated(self, data: Any, valid: Any, seed: int) -> Any:
        """Learn from checked rows, given checked validation rows over the same schema."""


class Delegating:
    """A learner that leaves the rows as they are, for the models that it wraps to check."""

    fits_unobserved_cells: ClassVar[bool] = True
    takes_weights: ClassVar[bool] = True

    @property
    def takes_real_columns(self) -> bool:
        """Whether any of those models does."""
        wrapped = self.wrapped_models if isinstance(self, Wraps) else ()
        return any(traits_of(model).takes_real_columns for model in wrapped)

    def __post_init__(self) -> None:
        """Its fields hold models, which have checked their own settings."""

    def _usable_rows(self, data: Rows) -> Rows:
        return data


def fit_with(model: Model, data: Any, valid: Any, seed: int) -> Any:
    """Fit any model, passing it validation rows if there are any and it uses them."""
    if not isinstance(model, Learner):
        data, valid = (_usable_by(model, rows) for rows in (data, valid))
    if valid is not None and isinstance(model, UsesValidation):
        return model.fit_validated(data, valid, seed=seed)
    return model.fit(data, seed=seed)


def _usable_by(model: Model, rows: Any) -> Any:
    """Rows as a model that is no `Learner` can take them."""
    if not isinstance(rows, Observations):
        return rows
    traits = traits_of(model)
    # It would index its tables by -1, and so read a blank as the last state.
    if not (traits.fits_unobserved_cells or rows.is_complete):
        raise UnsupportedError(NEEDS_EVERY_CELL)
    return rows if traits.takes_weights else rows.expanded()


def target_position(schema: Schema, target: ColumnName | None) -> int:
    """The column that a classifier's `target` setting names."""
    return len(schema) - 1 if target is None else schema.position(target)


def with_target(model: Model, target: Hashable) -> Model:
    """The model with this target, if it is a classifier that names none."""
    names_none = isinstance(model, HasTarget) and model.target is None
    if names_none and isinstance(model, Learner):
        return replace(model, target=target)  # type: ignore[call-arg]
    return model
