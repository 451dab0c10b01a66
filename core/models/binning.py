"""The number of bins as a setting of any model of bins."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from samefold.data.cells import Cells, bin_count
from samefold.data.dataset import Dataset
from samefold.data.encoding import binned_variable
from samefold.data.rounding import Rounding
from samefold.data.schema import Schema, Variable
from samefold.distributions.bridging import Bridged
from samefold.errors import InputError, UnsupportedError
from samefold.models.learner import Delegating, ValidatedLearner, fit_with, with_target
from samefold.protocol import Identity, Model, Prepares, traits_of


@dataclass(frozen=True, kw_only=True, repr=False)
class Binned(Delegating, ValidatedLearner[Any]):
    """A model of bins that cuts the real columns itself, at quantiles of its training rows.

    Its fit is a density, so that different numbers of bins can be compared.

    Attributes:
        label: Its name in a leaderboard.
        identity: The name of the model behind it, and all its settings.
        model: That model.
        bins: The number of bins of each real column.
        target: The class column, if that model is a classifier that names none.
    """

    takes_real_columns: ClassVar[bool] = True

    label: str
    identity: Identity
    model: Model
    bins: int
    target: Hashable = None

    def __post_init__(self) -> None:
        if traits_of(self.model).takes_real_columns:
            raise InputError(f"{self.identity.name} reads numbers, so it has no setting 'bins'.")

    def __repr__(self) -> str:
        return f"Binned({self.label!r})"

    @property
    def is_deterministic(self) -> bool:  # type: ignore[override]
        """Whether the model behind it is."""
        return traits_of(self.model).is_deterministic

    @property
    def wrapped_models(self) -> Sequence[Model]:
        """The model behind it."""
        return [self.model if self.target is None else with_target(self.model, self.target)]

    def prepare(self, schema: Schema) -> None:
        """Do the shared work of the model behind it."""
        if isinstance(self.model, Prepares):
            self.model.prepare(schema)

    def _fit(self, data: Dataset, seed: int) -> Any:
        return self._fit_validated(data, None, seed)

    def _fit_validated(self, data: Dataset, valid: Dataset | None, seed: int) -> Any:
        (model,) = self.wrapped_models
        if not data.schema.real_names:
            return fit_with(model, data, valid, seed)
        schema = rebinned_schema(data, self.bins)
        train, valid = rebinned(data, schema), valid and rebinned(valid, schema)
        return Bridged.of(fit_with(model, train, valid, seed), train, data.schema)


def rebinned_schema(data: Dataset, bins: int) -> Schema:
    """The schema with each real column cut at these rows' quantiles."""

    def recut(variable: Variable) -> Variable:
        codes = data.columns[data.schema.position(variable.name)]
        if variable.kind != "real":
            return variable
        if not ((codes >= 0) & (codes < bin_count(variable))).any():
            raise UnsupportedError(f"Column {variable.name!r} has no number in the training rows.")
        values = data.measurements[variable.name]
        edges = binned_variable(variable.name, values, bins, data.counts).edges or ()
        cut = binned_variable(variable.name, values, Rounding.of(values, data.counts).spaced(edges))
        labels = variable.states[bin_count(variable) :]
        return replace(variable, states=cut.states + labels, edges=cut.edges, leeways=())

    return Schema(tuple(map(recut, data.schema)))


def rebinned(data: Dataset, schema: Schema) -> Dataset:
    """The rows under a schema that differs only in its real columns' bins."""
    return data.with_fields(schema=schema, columns=Cells.of(data).binned(schema))
