"""Any samefold model as a scikit-learn classifier."""

from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from samefold.backends import require
from samefold.data.dataset import Dataset
from samefold.data.schema import MISSING, Floats
from samefold.distributions.foreign import as_distribution
from samefold.models.registry import model as named_model
from samefold.models.settings import Settings
from samefold.models.shared_settings import aimed_at

require("sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data  # noqa: E402

_CLASS = "class"


class Classifier(ClassifierMixin, BaseEstimator):
    """Fits the joint distribution of the features and the class, and predicts by Bayes' theorem.

    A value that training never showed is summed out, like a blank. A search can tune the model's
    settings as `model__alpha`, `model__k` and so on.

    Args:
        model: A model, or its name.
        bins: How to bin columns of fractional numbers, as for `Dataset.from_frame`.
        seed: Passed to the model's `fit`.
    """

    def __init__(self, model: Any = "native.naive_bayes", bins: Any = None, seed: int = 0) -> None:
        self.model, self.bins, self.seed = model, bins, seed

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The wrapper's parameters and, if `deep`, the model's settings."""
        own: dict[str, Any] = super().get_params(deep=False)
        if deep and isinstance(model := self._model(), Settings):
            own |= {f"model__{field.name}": getattr(model, field.name) for field in fields(model)}
        return own

    def set_params(self, **params: Any) -> Self:
        """Set parameters; those named `model__*` make a new model with that setting."""
        nested = {key: params.pop(key) for key in list(params) if key.startswith("model__")}
        super().set_params(**params)
        if unknown := nested.keys() - self.get_params():
            raise ValueError(f"{self!r} has no parameter {min(unknown)!r}.")
        if nested:
            settings = {key.removeprefix("model__"): value for key, value in nested.items()}
            self.model = replace(self._model(), **settings)
        return self

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to features of shape (rows, columns) and one class per row."""
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        frame = self._frame(X, reset=True)
        bins = self.bins
        if isinstance(bins, dict) and hasattr(self, "feature_names_in_"):
            bins = {list(self.feature_names_in_).index(name): how for name, how in bins.items()}
        data = Dataset.from_frame(frame.assign(**{_CLASS: codes}), bins=bins)
        fitted = aimed_at(self._model(), _CLASS).fit(data, seed=self.seed)
        self.fitted_ = as_distribution(fitted, data.schema)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """P(class | features), shape (rows, classes), in the order of `classes_`."""
        check_is_fitted(self)
        frame = self._frame(X, reset=False)
        for variable in self.fitted_.schema.variables[:-1]:
            values = frame[variable.name].astype(object)
            values = values.where(values.notna(), MISSING)
            frame[variable.name] = (
                values if variable.edges is not None else values.where(values.isin(variable.states))
            )
        return self.fitted_.predict_proba(frame, _CLASS).to_numpy()

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    def _model(self) -> Any:
        return named_model(self.model) if isinstance(self.model, str) else self.model

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        validate_data(self, X, reset=reset, skip_check_array=True)
        frame = pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X).infer_objects()
        return frame.set_axis(range(frame.shape[1]), axis=1)
