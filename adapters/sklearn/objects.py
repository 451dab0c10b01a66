"""A user's scikit-learn estimator as a model: a classifier, a regressor or a density."""

import inspect
from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.base import clone, is_classifier, is_outlier_detector, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.model_selection import GroupKFold
from sklearn.naive_bayes import CategoricalNB
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils.validation import has_fit_parameter

from samefold.adapters.real_columns import (
    independence_remarks,
    independent_scores,
    independent_tables,
    real_part,
)
from samefold.adapters.sklearn.estimator import Classifier
from samefold.data.dataset import Data, Dataset
from samefold.data.matching import encode
from samefold.data.schema import Floats, Schema, Variable
from samefold.errors import UnsupportedError, listing
from samefold.models.adapted import Wrapper, real_values
from samefold.models.graphs import libraries_of
from samefold.models.learner import NEEDS_EVERY_CELL, target_position
from samefold.models.wrapping import cannot_wrap
from samefold.settings import Alpha, Target

_FRAME_READERS = (
    *(ColumnTransformer, FunctionTransformer, Classifier),
    *(OneHotEncoder, OrdinalEncoder, TargetEncoder),
)
_DENSITIES = GaussianMixture, KernelDensity, PCA, FactorAnalysis
_DEFAULT_INNER_FOLDS = 5
"""scikit-learn's own default for `cv`."""


def wrap_estimator(estimator: Any) -> Wrapper:
    """The learner for an estimator. It holds a clone, so nothing fitted earlier comes along."""
    if not hasattr(estimator, "fit") or "hmmlearn" in libraries_of(estimator):
        raise cannot_wrap(estimator, "It does not learn from the rows of a table.")
    fresh = clone(estimator)
    final = _stages(fresh)[-1]
    if is_classifier(fresh):
        if not hasattr(fresh, "predict_proba"):
            raise cannot_wrap(final, "It gives no probabilities; try CalibratedClassifierCV.")
        return WrappedClassifier(adapted=fresh)
    if is_regressor(fresh):
        if "return_std" not in inspect.signature(final.predict).parameters:
            raise cannot_wrap(
                final,
                "It predicts a value and gives no density. A regressor whose `predict` takes "
                "`return_std`, such as BayesianRidge, gives one.",
            )
        return WrappedRegressor(adapted=fresh)
    if not hasattr(final, "score_samples") or is_outlier_detector(final):
        raise cannot_wrap(final, "It gives neither class probabilities nor a density.")
    return WrappedDensity(adapted=fresh)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _WrappedEstimator(Wrapper):
    takes_real_columns: ClassVar[bool] = True
    takes_weights: ClassVar[bool] = True

    def _usable_rows(self, data: Any) -> Any:
        # A forest or an inner split treats a row of weight 2 otherwise than two rows.
        return super()._usable_rows(data).expanded()

    def _seeded_clone(self, seed: int) -> Any:
        # `clone` shares frozen estimators with the original.
        estimator = deepcopy(clone(self.adapted))
        for part in _parts(estimator):
            if getattr(part, "random_state", 0) is None:
                part.random_state = seed % 2**32
        return estimator


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WrappedClassifier(_WrappedEstimator):
    """A classifier, scored by log p(target | the other columns)."""

    target: Target = None

    def _fit(self, data: Dataset, seed: int) -> "FittedClassifier":
        position = target_position(data.schema, self.target)
        target, codes = data.schema.variables[position], data.columns[position]
        if target.kind == "real":
            raise UnsupportedError(
                f"A classifier needs a categorical target, and {target.name!r} is real. Name "
                "another `target`, or give this one `bins`."
            )
        estimator = self._seeded_clone(seed)
        features = _Features.for_estimator(estimator, data.schema, target.name)
        if features.form == "codes" and (final := _stages(estimator)[-1]).min_categories is None:
            final.min_categories = [len(data.schema[name].states) for name in features.names]
        seen, labels = np.unique(codes), _class_labels(target)
        if len(seen) == 1:  # Most classifiers refuse a single class.
            estimator = DummyClassifier()
        _fit(estimator, data, features.of(data), labels[codes])
        absent = [state for code, state in enumerate(target.states) if code not in seen]
        warning = (
            f"A training fold had no row of class {listing(absent)}, which gets probability 0."
        )
        warnings = (warning,) if absent else ()
        return FittedClassifier(estimator, data.schema, features, (target.name,), warnings)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WrappedRegressor(_WrappedEstimator):
    """A regressor with a predictive standard deviation, scored by that normal density."""

    target: Target = None

    def _fit(self, data: Dataset, seed: int) -> "FittedRegressor":
        target = data.schema.names[target_position(data.schema, self.target)]
        values = real_values(data.select([target]), "A regressor")[target].to_numpy()
        estimator = self._seeded_clone(seed)
        features = _Features.for_estimator(estimator, data.schema, target)
        _fit(estimator, data, features.of(data), values)
        return FittedRegressor(estimator, data.schema, features, (target,))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WrappedDensity(_WrappedEstimator):
    """A density estimator, scored in the columns' own units.

    Categorical columns beside the real ones get independent tables, which `alpha` smooths.
    """

    alpha: Alpha = 1.0

    def _fit(self, data: Dataset, seed: int) -> "FittedDensity":
        estimator = self._seeded_clone(seed)
        if not (data.schema.real_names or _is_sklearns(_stages(estimator)[-1])):
            # A user's own estimator may give probabilities. The harness checks their sum.
            _fit(estimator, data, data.to_values())
            return FittedDensity(estimator, data.schema, estimator, None)
        frame = _numbers(data, type(_stages(estimator)[-1]).__name__)
        _fit(estimator, data, frame)
        *steps, density = _stages(estimator)
        remarks = independence_remarks(data.schema, type(density).__name__)
        if isinstance(density, BayesianGaussianMixture):
            density = _point_estimate(density)
            remarks += (
                "It is scored as the mixture with its fitted weights, means and covariances.",
            )
        affine, tables = _Affine.of(steps, frame), independent_tables(data, self.alpha)
        return FittedDensity(estimator, data.schema, density, affine, tables, remarks)


@dataclass(frozen=True)
class _Features:
    """The columns that an estimator reads, as a "frame", as "codes", or as "numbers"."""

    names: tuple[Hashable, ...]
    form: str

    @classmethod
    def for_estimator(cls, estimator: Any, schema: Schema, target: Hashable) -> "_Features":
        if not (names := tuple(name for name in schema.names if name != target)):
            raise UnsupportedError(f"There is no column to predict {target!r} from.")
        if any(map(_reads_frames, _parts(estimator))):
            return cls(names, "frame")
        return cls(names, "codes" if type(_stages(estimator)[0]) is CategoricalNB else "numbers")

    def of(self, data: Dataset) -> Any:
        if not data.is_complete:
            raise UnsupportedError(NEEDS_EVERY_CELL)
        data = data.select(self.names)
        if self.form == "codes":
            return data.codes
        if not all(name in data.measurements for name in data.schema.real_names):
            raise UnsupportedError("This model needs the real columns' numbers, not their bins.")
        frame = data.to_values()
        if self.form == "frame":
            return frame
        blocks = [
            frame[variable.name].to_numpy(np.float64)[:, None]
            if _is_numeric(variable)
            else codes[:, None] == np.arange(len(variable.states))
            for variable, codes in zip(data.schema, data.columns, strict=True)
        ]
        return np.hstack(blocks, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class _FittedPredictor:
    estimator: Any
    schema: Schema
    features: _Features
    scored_columns: tuple[Hashable]
    warnings: tuple[str, ...] = ()


class FittedClassifier(_FittedPredictor):
    """A classifier's fit. `estimator` is the fitted clone."""

    @property
    def is_normalised(self) -> bool:
        """Whether the probabilities are scikit-learn's own."""
        return _is_sklearns(_stages(self.estimator)[-1])

    def log_prob(self, data: Data) -> Floats:
        """log p(target | the other columns) for each row."""
        rows = encode(data, self.schema)
        position = self.schema.position(self.scored_columns[0])
        labels, features = _class_labels(self.schema.variables[position]), self.features.of(rows)
        with np.errstate(divide="ignore"):
            # Where it exists, it keeps a tiny probability from rounding to 0.
            if hasattr(self.estimator, "predict_log_proba"):
                by_class = self.estimator.predict_log_proba(features)
            else:
                by_class = np.log(self.estimator.predict_proba(features))
        by_state = np.full((len(rows), len(labels)), -np.inf)
        by_state[:, pd.Index(labels).get_indexer(self.estimator.classes_)] = by_class
        return by_state[np.arange(len(rows)), rows.columns[position]]


class FittedRegressor(_FittedPredictor):
    """A regressor's fit. `estimator` is the fitted clone."""

    is_normalised = True

    def log_prob(self, data: Data) -> Floats:
        """The log density of the target given the other columns, for each row."""
        rows = encode(data, self.schema)
        values = real_values(rows.select(self.scored_columns), "A regressor").to_numpy()[:, 0]
        *steps, regressor = _stages(self.estimator)
        mean, sd = regressor.predict(_transformed(steps, self.features.of(rows)), return_std=True)
        return np.asarray(norm.logpdf(values, mean, sd), dtype=np.float64)


@dataclass(frozen=True, eq=False)
class _Affine:
    """A pipeline's transformers as z = image + (x - centre) @ matrix, so p(x) = p(z) |det|."""

    steps: list[Any]
    centre: Floats
    image: Floats
    matrix: Floats

    @classmethod
    def of(cls, steps: list[Any], frame: pd.DataFrame) -> "_Affine":
        centre, spread = frame.mean().to_numpy(), frame.std(ddof=0).replace(0, 1).to_numpy()
        probes = pd.DataFrame(np.vstack([centre, centre + np.diag(spread)]), columns=frame.columns)
        images = np.asarray(_transformed(steps, probes))
        if images.shape != probes.shape or not np.isfinite(images).all():
            raise _no_jacobian(steps)
        moves = images[1:] - images[0]
        if np.linalg.matrix_rank(moves / (np.abs(moves).max(axis=0) + 1e-300)) < len(moves):
            raise _no_jacobian(steps)
        affine = cls(steps, centre, images[0], moves / spread[:, None])
        affine.apply(frame)
        return affine

    @property
    def log_jacobian(self) -> float:
        return float(np.linalg.slogdet(self.matrix)[1])

    def apply(self, frame: pd.DataFrame) -> Any:
        """The transformed rows. Each batch is checked, since a scaler may clip only new rows."""
        result = _transformed(self.steps, frame)
        expected = self.image + (frame.to_numpy() - self.centre) @ self.matrix
        if (
            np.abs(np.asarray(result) - expected) > 1e-6 * np.abs(expected).max(axis=0) + 1e-9
        ).any():
            raise _no_jacobian(self.steps)
        return result


@dataclass(frozen=True, eq=False)
class FittedDensity:
    """A density estimator's fit. `estimator` is the fitted clone."""

    estimator: Any
    schema: Schema
    density: Any
    affine: _Affine | None
    tables: Sequence[Floats] = ()
    remarks: tuple[str, ...] = ()

    @property
    def is_normalised(self) -> bool:
        """Whether it is a known density. A kernel's constant holds only for Euclidean distance."""
        is_euclidean = getattr(self.density, "metric", "euclidean") == "euclidean"
        return type(self.density) in _DENSITIES and is_euclidean

    def log_prob(self, data: Data) -> Floats:
        """The log density of each row, in the columns' own units."""
        rows = encode(data, self.schema)
        if self.affine is None:
            return np.asarray(self.density.score_samples(rows.to_values()), dtype=np.float64)
        values = self.affine.apply(_numbers(rows, type(self.density).__name__))
        scores = np.asarray(self.density.score_samples(values), np.float64)
        return scores + self.affine.log_jacobian + independent_scores(self.tables, rows.columns)


def _no_jacobian(steps: list[Any]) -> UnsupportedError:
    names = ", ".join(type(step).__name__ for step in steps)
    return UnsupportedError(
        f"The steps before the density ({names}) are not an invertible linear map, so its scores "
        "cannot be put in the columns' own units. Use a scaler or a full PCA, or transform the "
        "table for every model."
    )


def _numbers(data: Dataset, what: str) -> pd.DataFrame:
    frame = real_values(real_part(data), what)
    # scikit-learn refuses a mix of text and other column names.
    is_mixed = len({isinstance(name, str) for name in frame.columns}) > 1
    return frame.rename(columns=str) if is_mixed else frame


def _point_estimate(fitted: BayesianGaussianMixture) -> GaussianMixture:
    """Its own `score_samples` is a variational bound, which integrates to less than one."""
    mixture = GaussianMixture(fitted.n_components, covariance_type=fitted.covariance_type)
    learned = "weights_", "means_", "precisions_cholesky_", "n_features_in_", "feature_names_in_"
    vars(mixture).update({name: value for name, value in vars(fitted).items() if name in learned})
    return mixture


def _fit(estimator: Any, data: Dataset, *arguments: Any) -> None:
    """Fit in place, with the rows' weights. A search's inner folds keep groups whole."""
    options: dict[str, Any] = {}
    if data.is_weighted:
        options = dict.fromkeys(_weight_parameters(estimator), data.frequencies)
        if not options:
            name = type(_stages(estimator)[-1]).__name__
            raise UnsupportedError(f"{name} takes no sampling weights.")
    if _is_search(estimator) and (groups := data.attributes.groups) is not None:
        if estimator.cv is None or isinstance(estimator.cv, int):
            folds = min(estimator.cv or _DEFAULT_INNER_FOLDS, len(pd.unique(groups)))
            estimator.cv = GroupKFold(folds)
        if "Group" in type(estimator.cv).__name__:
            options["groups"] = groups
    estimator.fit(*arguments, **options)


def _weight_parameters(estimator: Any) -> list[str]:
    """The arguments of `fit` that weight each step that can be; none if the last cannot."""
    if _is_search(estimator):
        return _weight_parameters(estimator.estimator)
    if isinstance(estimator, Pipeline):
        by_step = [[f"{n}__{p}" for p in _weight_parameters(s)] for n, s in estimator.steps]
        return [name for names in by_step for name in names] if by_step[-1] else []
    takes = hasattr(estimator, "fit") and has_fit_parameter(estimator, "sample_weight")
    return ["sample_weight"] if takes else []


def _is_search(estimator: Any) -> bool:
    return hasattr(estimator, "refit") and hasattr(estimator, "estimator")


def _is_sklearns(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("sklearn.")


def _stages(estimator: Any) -> list[Any]:
    """The transformers that rows pass through, then the final estimator."""
    if _is_search(estimator):
        return _stages(getattr(estimator, "best_estimator_", estimator.estimator))
    if isinstance(estimator, Pipeline):
        steps = (step for _, step in estimator.steps if step not in (None, "passthrough"))
        return [stage for step in steps for stage in _stages(step)]
    return [estimator]


def _transformed(steps: list[Any], rows: Any) -> Any:
    for step in steps:
        rows = step.transform(rows)
    return rows


def _parts(value: Any) -> Iterator[Any]:
    """An estimator and all that its options hold, such as splitters and a grid's candidates."""
    if isinstance(value, type):
        return
    yield value
    inner = value.get_params(deep=False) if hasattr(value, "get_params") else value
    inner = list(inner.values()) if isinstance(inner, Mapping) else inner
    for item in inner if isinstance(inner, list | tuple) else ():
        yield from _parts(item)


def _reads_frames(part: Any) -> bool:
    """Whether it picks or encodes columns itself, as a user's own transformer may."""
    names_columns = isinstance(getattr(part, "categorical_features", None), list | tuple)
    is_own = hasattr(part, "transform") and not _is_sklearns(part)
    return isinstance(part, _FRAME_READERS) or names_columns or is_own


def _is_numeric(variable: Variable) -> bool:
    """Decided by the schema, so that every fold has the same features."""
    is_declared = variable.kind == "ordered" or isinstance(variable.dtype, pd.CategoricalDtype)
    are_numbers = all(isinstance(state, Real) for state in variable.states)
    return variable.kind == "real" or (are_numbers and not is_declared)


def _class_labels(target: Variable) -> np.ndarray:
    """The user's labels, which `class_weight` names, or codes where scikit-learn refuses those."""
    are_text = all(isinstance(state, str) for state in target.states)
    are_whole = all(isinstance(state, Real) and state % 1 == 0 for state in target.states)
    return np.array(target.states) if are_text or are_whole else np.arange(len(target.states))
