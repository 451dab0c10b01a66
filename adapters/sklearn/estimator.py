"""Any samefold model as a scikit-learn classifier."""

from contextlib import suppress
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import softmax

from samefold.backends import require
from samefold.data.dataset import Dataset
from samefold.data.encoding import REAL, Binning
from samefold.data.frames import as_frame, as_series, is_plain_array
from samefold.data.matching import encode
from samefold.data.rows import MAX_OBSERVATIONS, RowAttributes
from samefold.data.schema import MISSING, Floats, Ints, Schema
from samefold.distributions.densities import DensityDistribution
from samefold.distributions.tables import TableDistribution, as_distribution
from samefold.errors import InputError, UnsupportedError
from samefold.models.learner import fit_with, with_target
from samefold.models.registry import as_model
from samefold.protocol import Model, traits_of
from samefold.settings import Settings

require("sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import check_array, check_consistent_length  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data  # noqa: E402

Bins = Binning | dict[Any, Binning] | None

_CLASS = "class"


class Classifier(ClassifierMixin, BaseEstimator):
    """Any model as a scikit-learn classifier.

    It fits the joint distribution of the features and the class, and predicts by Bayes' theorem.
    A value that training never showed is summed out, like a blank. A search can tune the model's
    settings as `model__alpha`, `model__k` and so on.

    Args:
        model: A model, or its name.
        bins: How to bin measurements, as for `Dataset.from_frame`. For a model that takes real
            columns, any other column with fractions is real, however few its values.
        seed: Passed to the model's `fit`.

    Attributes:
        classes_: The class labels, sorted.
        fitted_: The joint distribution. Its features are named by position, and its last column,
            "class", holds positions in `classes_`.

    Example:
        >>> import samefold as sf
        >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 10, ["same", "odd", "odd", "same"] * 10
        >>> classifier = sf.Classifier(sf.native.Tan()).fit(X, y)
        >>> classifier.predict([[0, 1], [1, 1]]).tolist()
        ['odd', 'same']
    """

    def __init__(
        self, model: Model | str = "native.naive_bayes", bins: Bins = None, seed: int = 0
    ) -> None:
        self.model, self.bins, self.seed = model, bins, seed

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The wrapper's parameters and, if `deep`, the model's settings."""
        params: dict[str, Any] = super().get_params(deep=False)
        # A wrong name has no settings, and scikit-learn wants it reported by `fit` alone.
        with suppress(InputError):
            if deep and isinstance(model := self._model(), Settings):
                names = (field.name for field in fields(model))
                params |= {f"model__{name}": getattr(model, name) for name in names}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters; those named `model__*` make a new model with that setting."""
        nested = {key: params.pop(key) for key in list(params) if key.startswith("model__")}
        super().set_params(**params)
        if nested:
            model = self._model()
            if unknown := nested.keys() - self.get_params():
                raise ValueError(f"{self!r} has no parameter {min(unknown)!r}.")
            settings = {key.removeprefix("model__"): value for key, value in nested.items()}
            self.model = replace(model, **settings)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the joint distribution of the features and the class.

        Args:
            X: The features, shape (rows, columns): a frame, an array, a sparse matrix or lists.
            y: One class per row.
            sample_weight: If all are whole numbers, each repeats its row that many times, as
                scikit-learn expects. Otherwise they are sampling weights, whose scale does not
                matter.

        Returns:
            This classifier, fitted.
        """
        y = column_or_1d(as_series(y), warn=True)
        check_classification_targets(y)
        frame = self._frame(X, reset=True)
        check_consistent_length(frame, y)
        attributes = None
        if sample_weight is not None:
            attributes, kept = _weighted_rows(sample_weight, frame.index)
            frame, y = frame.iloc[kept], y[kept]
        self.classes_, codes = np.unique(y, return_inverse=True)
        bins: Any = self.bins
        if isinstance(bins, dict) and hasattr(self, "feature_names_in_"):
            features = Schema.from_states(dict.fromkeys(self.feature_names_in_, (0,)))
            bins = {features.position(name): how for name, how in bins.items()}
        model = with_target(self._model(), _CLASS)
        takes_numbers = traits_of(model).takes_real_columns
        if takes_numbers and (bins is None or isinstance(bins, dict)):
            floats = frame.select_dtypes("floating")
            bins = dict.fromkeys(floats.columns[(floats % 1 > 0).any()], REAL) | (bins or {})
        frame = frame.assign(**{_CLASS: codes})
        data = Dataset.from_frame_as_is(frame, bins, attributes=attributes)
        if data.is_weighted and not traits_of(model).takes_weights:
            raise UnsupportedError("This model takes only whole numbers as `sample_weight`.")
        fitted = fit_with(model, data, None, self.seed)
        if not (
            isinstance(fitted, DensityDistribution) or (takes_numbers and data.schema.real_names)
        ):
            fitted = as_distribution(fitted, data.schema)
        self.fitted_, self._schema = fitted, data.schema
        return self

    def predict_proba(self, X: Any) -> Floats:
        """P(class | features), shape (rows, classes), in the order of `classes_`."""
        check_is_fitted(self)
        frame = self._frame(X, reset=False)
        for variable in self._schema.variables[:-1]:
            values = frame[variable.name].astype(object)
            values = values.where(values.notna(), MISSING)
            if variable.edges is None:
                values = values.where(values.isin(variable.states))
            frame[variable.name] = values
        if isinstance(self.fitted_, TableDistribution | DensityDistribution):
            return self.fitted_.predict_proba(frame, _CLASS).to_numpy()
        # A user's density has only `log_prob`, which cannot sum a cell out.
        by_class = [
            encode(frame.assign(**{_CLASS: c}), self._schema) for c in range(len(self.classes_))
        ]
        if not (by_class[0].is_complete or traits_of(self._model()).fits_unobserved_cells):
            raise UnsupportedError(
                "This model cannot sum out a blank, or a value that is new to it."
            )
        return softmax(np.column_stack([self.fitted_.log_prob(rows) for rows in by_class]), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _model(self) -> Any:
        return as_model(self.model)

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """Validated features, with columns named by position. `reset` records their names."""
        if is_plain_array(X) and np.ma.is_masked(X):
            # scikit-learn would drop the mask. Numbered columns are no feature names to it.
            X = as_frame(X, range(X.shape[1]))
        elif not is_plain_array(X):
            X = as_frame(X)
        # Made into one array, a frame would lose its declared categories, and a list of mixed
        # rows would turn its numbers into text.
        values: Any = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
        if not isinstance(X, pd.DataFrame) or X.empty:
            values = check_array(
                values, accept_sparse=True, dtype=None, ensure_all_finite=False, estimator=self
            )
        validate_data(self, X, reset=reset, skip_check_array=True)
        frame = pd.DataFrame(values.toarray() if issparse(values) else values).infer_objects()
        return frame.set_axis(range(frame.shape[1]), axis=1)


def _weighted_rows(sample_weight: Any, index: pd.Index) -> tuple[RowAttributes, Ints]:
    """The attributes and positions of the rows whose weight is above 0."""
    weights = check_array(
        as_series(sample_weight),
        ensure_2d=False,
        ensure_non_negative=True,
        dtype=np.float64,
        input_name="sample_weight",
    )
    if weights.shape != (len(index),):
        raise InputError(f"`sample_weight` has shape {weights.shape} for {len(index):,} rows.")
    if not len(kept := np.flatnonzero(weights)):
        raise InputError("Every `sample_weight` is zero.")
    if (weights % 1).any() or weights.sum() > MAX_OBSERVATIONS:
        return RowAttributes(index, weights=weights).take(kept), kept
    return RowAttributes(index, counts=weights.astype(np.int64)).take(kept), kept
