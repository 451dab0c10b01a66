"""Tuning any model's settings on inner folds."""

import inspect
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd

from samefold.adapters.bayesian_search import BayesianSearch
from samefold.data.dataset import Data, Dataset, as_dataset
from samefold.data.matching import encode
from samefold.data.schema import Ints
from samefold.distributions.densities import DensityDistribution
from samefold.distributions.tables import TableDistribution
from samefold.errors import InputError, suggestion
from samefold.experiments.harness import labels
from samefold.experiments.harness.copies import unexplained_copies
from samefold.experiments.harness.labels import PerRow
from samefold.experiments.report.document import Document, Picture, Showable, Table
from samefold.models import registry
from samefold.models.registry import format_settings, format_spec, name_and_settings, with_settings
from samefold.models.selection import Selected
from samefold.models.strategies import GridSearch, RandomSearch, Range, Space, Strategy, settings_at
from samefold.protocol import Identity, Model, Selection
from samefold.settings import Grid

if TYPE_CHECKING:
    from matplotlib.figure import Figure


Method = Literal["bayes", "random", "grid"]

# Rules of thumb, like the ranges below: more trials and a smaller gain buy a closer optimum with
# more fits. No recorded measurement tuned them.
_USUAL_BUDGET, _USUAL_MIN_GAIN = 30, 1e-4

USUAL_RANGES: Space = {
    "k": Range(1, 64, log=True),
    "alpha": Range(0.01, 10.0, log=True),
    "shrinkage": Range(0.3, 300.0, log=True),
    "order": Range(0, 4),
    "score": Grid("bic", "aic", "bdeu", "k2", "bge"),
    "max_parents": Range(1, 8),
    "l1": Range(0.1, 50.0, log=True),
    "decay": Range(0.1, 100.0, log=True),
}
"""With no space given, each of these that a model has and leaves open is tuned, over the
scores that it takes."""


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Showable):
    """The trials, and the model fitted with the best of them.

    Attributes:
        spec: The best model in text form, for `-m` or `samefold.model`.
        selection: The chosen settings and every trial.
        fitted: That model, fitted to the training rows.
    """

    spec: str
    selection: Selection
    fitted: TableDistribution | DensityDistribution

    @property
    def best(self) -> dict[str, Any]:
        """The chosen settings."""
        return self.selection.chosen

    @property
    def table(self) -> pd.DataFrame:
        """Each trial's settings and validation log-likelihood, with the best so far."""
        curve = self.selection.curve
        curve.index = pd.RangeIndex(1, len(curve) + 1, name="trial")
        return curve.assign(best_so_far=curve["log_likelihood"].cummax())

    @property
    def _measure(self) -> str:
        is_density = isinstance(self.fitted, DensityDistribution) and self.fitted.schema.real_names
        return "log density" if is_density else "log-likelihood"

    def plot(self) -> "Figure":
        """Each trial's score, and the best so far."""
        from samefold.experiments.report.figures import BLUE, GREY, new_figure

        figure, (axes,) = new_figure(3.4)
        table = self.table
        axes.plot(table["log_likelihood"], "o", color=GREY, ms=5, label="trial")
        axes.step(table.index, table["best_so_far"], where="post", color=BLUE, label="best so far")
        axes.set(xlabel="trial", ylabel=f"validation {self._measure}")
        axes.locator_params("x", integer=True)
        axes.legend(frameon=False)
        return figure

    def to_json(self) -> dict[str, Any]:
        """The trials, the best settings and the model's text form."""
        return {**super().to_json(), "best": self.best, "model": self.spec}

    def summary(self) -> Document:
        """The trials and their plot."""
        table = self.table
        verdict = (
            f"Best of {len(table)} trials: -m {self.spec}, with validation {self._measure} "
            f"{table['log_likelihood'].max():.4f}. That score chose it, so it is optimistic."
        )
        blocks = [Table(table, "", "trials"), Picture(self.plot, "Progress.", "progress")]
        return Document("Tuning", verdict, blocks)  # type: ignore[arg-type]


def tuned(
    model: str | Model,
    space: Mapping[str, Range | Grid | Iterable[object]] | None = None,
    *,
    method: Method = "bayes",
    budget: int | None = None,
    min_gain: float = _USUAL_MIN_GAIN,
) -> Selected:
    """A model that tunes itself inside whatever rows it is fitted to, for use in `compare`.

    Args:
        model: A name with any fixed settings, or an instance such as `sf.native.LatentClass(k=3)`.
            An instance fixes the settings that differ from their defaults.
        space: For each setting to tune, a `Range`, or a `Grid` or list of values. By default, each
            setting in `USUAL_RANGES` that the model has and does not fix.
        method: "bayes" needs the `tune` extra; "random" needs nothing; "grid" takes no `Range`.
        budget: The most trials: by default 30, or all of a grid.
        min_gain: "bayes" stops once it expects to gain fewer nats per row than this.

    Returns:
        A model whose `fit` chooses the settings on inner folds, and then fits them to all the rows.
        The fitted model's `selection` has the choice and every trial.

    Example:
        >>> import samefold as sf
        >>> frame = sf.random_network(6).sample(1000)
        >>> model = sf.tuned(sf.native.ChowLiu(), {"alpha": [1000, 1]}, method="grid")
        >>> model.fit(frame).selection.chosen
        {'alpha': 1}
    """
    name, fixed = name_and_settings(model)
    factory = registry.model_class(name) if isinstance(model, str) else type(model)
    known = inspect.signature(factory).parameters
    if space is None:
        space = {key: v for key, v in USUAL_RANGES.items() if key in known and key not in fixed}
        if "score" in space:
            space = {**space, "score": _scores_taken(model)}
    ranges = {key: v if isinstance(v, Range | Grid) else Grid(v) for key, v in space.items()}
    if not isinstance(model, str) and (unknown := [key for key in ranges if key not in known]):
        raise InputError(f"{name} has no setting {unknown[0]!r}. {suggestion(unknown[0], known)}")
    if not ranges or (budget is not None and budget < 1):
        raise InputError(f"Tuning {name} needs at least one setting in `space`, and one trial.")
    build = partial(with_settings, model)
    corners = [settings_at(ranges, np.full(len(ranges), unit)) for unit in np.linspace(0, 1, 9)]
    for corner in corners:
        build(**corner)
    search = f"(tuned: {method}, {budget or _USUAL_BUDGET} trials, {format_settings(ranges)})"
    return Selected(
        label=f"{model if isinstance(model, str) else format_spec(name, fixed)} {search}",
        identity=Identity(name, {registry.CHOICES: f"{format_settings(fixed)} {search}"}),
        build=build,
        strategy=_strategy(method, ranges, budget, min_gain),
        proposal=corners[0],
    )


def tune(
    data: Data,
    model: str | Model,
    space: Mapping[str, Range | Grid | Iterable[object]] | None = None,
    *,
    valid: Data | None = None,
    groups: PerRow = None,
    counts: PerRow = None,
    weights: PerRow = None,
    seed: int = 0,
    method: Method = "bayes",
    budget: int | None = None,
    min_gain: float = _USUAL_MIN_GAIN,
) -> Tuning:
    """Choose a model's settings by their mean validation log-likelihood, in nats per row.

    Args:
        data: The training rows.
        model: A name with any fixed settings, or an instance, as for `tuned`.
        space: For each setting to tune, a `Range`, or a `Grid` or list of values. By default, each
            setting in `USUAL_RANGES` that the model has and does not fix.
        valid: The rows that score each trial. By default, inner folds of `data` do.
        groups: A column, or a label per row; rows with one label stay in one inner fold. With
            `valid`, this and the next two must name a column of both tables.
        counts: A column, or a number per row, of the identical observations that each stands for.
        weights: A column, or a number per row, of sampling weights.
        seed: Seeds the inner folds, the search and every fit.
        method: "bayes" needs the `tune` extra; "random" needs nothing; "grid" takes no `Range`.
        budget: The most trials: by default 30, or all of a grid.
        min_gain: "bayes" stops once it expects to gain fewer nats per row than this.

    Returns:
        A `Tuning`, with the `best` settings, a `table` of the trials, the model `fitted` to `data`
        with those settings, and its text form, `spec`.

    Example:
        >>> import samefold as sf
        >>> frame = sf.random_network(6).sample(1000)
        >>> result = sf.tune(frame, "native.chow_liu", {"alpha": [1000, 2]}, method="grid")
        >>> result.spec, len(result.table)
        ('native.chow_liu:alpha=2', 2)
    """
    learner = tuned(model, space, method=method, budget=budget, min_gain=min_gain)
    parts = labels.checked_parts(data, valid)
    if valid is not None:
        labels.require_names("`valid`", groups=groups, counts=counts, weights=weights)
    train, kept = labels.encoded_part(parts[0], [groups], counts, weights)
    train = as_dataset(train)
    if groups is not None:
        train = train.with_attributes(groups=_training_groups(parts, groups, kept))
    if valid is None:
        if train.counts is None and train.groups is None and (copies := unexplained_copies(train)):
            train = train.with_attributes(groups=copies.groups)
        fitted = learner.fit(train, seed=seed)
    else:
        held_out = _validation_rows(parts[1], train, counts, weights)
        fitted = learner.fit_validated(train, held_out, seed=seed)
    name, fixed = name_and_settings(model)
    selection = fitted.selection
    assert selection is not None
    spec = format_spec(name, fixed | selection.chosen | selection.stopping)
    return Tuning(spec, selection, fitted)


def _scores_taken(model: str | Model) -> Grid:
    """A network of categorical columns and a Gaussian one have different scores."""
    usual, taken = USUAL_RANGES["score"], []
    assert isinstance(usual, Grid)
    for score in usual.values:
        with suppress(InputError):
            with_settings(model, score=score)
            taken.append(score)
    # With none, some other setting is wrong, and building the model will say which.
    return Grid(*taken) if taken else usual


def _training_groups(parts: list[Any], groups: Any, kept: Ints | None) -> Ints:
    """A code per training row, for groups that can be held out whole."""
    values = [labels.values_per_row(part, groups, "groups") for part in parts]
    codes = labels.group_codes(pd.concat(values, ignore_index=True))
    train, valid = np.split(codes, [len(parts[0])])
    train = train if kept is None else train[kept]
    if np.isin(valid, train).any():
        raise InputError(
            "Some group has both training rows and validation rows. Keep each group on one side, "
            "or leave `groups` out."
        )
    if not (len(valid) or np.ptp(train)):
        raise InputError("`groups` needs at least two different labels.")
    return train


def _validation_rows(valid: Any, train: Dataset, counts: PerRow, weights: PerRow) -> Dataset:
    if counts is None and weights is None:
        return encode(valid, train.schema)
    attributes, kept, _ = labels.frequencies_in(valid, counts, weights)
    rows = encode(valid if kept is None else valid.take(kept), train.schema)
    return rows.with_attributes(**attributes.present())


def _strategy(method: str, space: Space, budget: int | None, min_gain: float) -> Strategy:
    if method == "bayes":
        return BayesianSearch(space, budget or _USUAL_BUDGET, min_gain)
    if method == "random":
        return RandomSearch(space, budget or _USUAL_BUDGET)
    if method != "grid":
        raise InputError(f"There is no method {method!r}. {suggestion(method, get_args(Method))}")
    grids = {name: values for name, values in space.items() if isinstance(values, Grid)}
    if len(grids) < len(space):
        raise InputError("Grid search needs a list of values for every setting, not a range.")
    if (count := prod(len(grid.values) for grid in grids.values())) > (budget or count):
        raise InputError(f"The grid has {count} combinations, more than the `budget` of {budget}.")
    return GridSearch(grids)
