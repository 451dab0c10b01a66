"""`Auto`: a stack of the native model families, each with settings chosen on validation rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.schema import Schema
from samefold.data.splits import Rows
from samefold.distributions.mixture import FittedMixture
from samefold.errors import LimitError, UnsupportedError
from samefold.models.learner import NEEDS_EVERY_CELL, fit_with
from samefold.models.registry import label_of, name_of
from samefold.models.selection import Selector
from samefold.native.autoregressive.learners import LogisticNetwork, NeuralNetwork
from samefold.native.base import NativeLearner
from samefold.native.chains import Independent
from samefold.native.gaussian.ensembles import USUAL_PIECES, Averaged, averages
from samefold.native.gaussian.mixture import GaussianMixture
from samefold.native.gaussian.networks import GaussianNetwork
from samefold.native.gaussian.transforms import Transformed
from samefold.native.mixtures.latent_class import LatentClass
from samefold.native.mixtures.trees import BaggedTrees, TreeMixture
from samefold.native.search.learners import OrderSearch
from samefold.native.stacking import Member, Stacked, Stacker
from samefold.protocol import Fitted, Model, warnings_of
from samefold.settings import PositiveFloat

_NEURAL_ORDERS, _LOGISTIC_ORDERS, _TREE_RESTARTS, _AVERAGED_MIXTURES = 16, 4, 8, 24
"""How many of each are fitted at `effort=1`. More average out more variance, and take longer.

These and the members' other fixed settings are rules of thumb, not tuned by any recorded
measurement. docs/density.md has the results that they give.
"""

_TRIAL_SHARE = 4
"""An average that is fitted only to learn its weight has one in this many of its mixtures."""

_Add = Callable[[Model, int], Member | None]
"""Fits a model under a seed and makes it a member, unless it is past its size limit."""


@dataclass(frozen=True, kw_only=True)
class Auto(Stacker):
    """A stack of the native model families, each with settings chosen on validation rows.

    `fit` returns a `FittedMixture`, heaviest component first, whose `labels` name the members.
    Members of negligible weight are dropped. Its `warnings` name any family that was left out
    because the table is past that family's size limit.

    On a table with real columns it returns a `DensityMixture`. The members are then Gaussian
    mixtures and networks, with and without a learned transform of each column, and the families of
    bins too if several columns are categorical.

    Args:
        effort: Scales the number of networks, trees and restarts, and so the time.
        tractable: Use only trees, latent classes and Gaussian mixtures, whose marginal queries
            are always exact.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> rows = ["000", "011", "101", "110"] * 25  # c is a xor b
        >>> frame = pd.DataFrame(map(list, rows), columns=list("abc"))
        >>> fitted = sf.native.Auto(effort=0.1, tractable=True).fit(frame)
        >>> fitted.query("c", {"a": "0", "b": "1"}).idxmax()
        '1'
        >>> bool(fitted.log_prob(frame).mean() > -1.5)  # the truth is -1.39; one tree gets -2.08
        True

    References:
        Smyth and Wolpert (1999). Linearly combining density estimators via stacking.
    """

    takes_real_columns: ClassVar[bool] = True
    takes_weights: ClassVar[bool] = True
    least_weight: ClassVar[float] = 2e-3

    effort: PositiveFloat = 1.0
    tractable: bool = False

    def prepare(self, schema: Schema) -> None:
        """Load the kernels of every family that these columns need."""
        families: list[NativeLearner[Any]] = []
        if _needs_tables(schema):
            families += [TreeMixture(), BaggedTrees()]
            families += [NeuralNetwork(), OrderSearch()] * (not self.tractable)
        if schema.real_names:
            families += [GaussianMixture(), GaussianNetwork(search="tabu")]
        for family in families:
            family.prepare(schema)

    def _members(
        self, train: Dataset, valid: Dataset, seed: int, *, is_final: bool
    ) -> tuple[list[Member], list[str]]:
        """A family that is past its size limit, or needs every cell observed, is left out."""
        members: list[Member] = []
        left_out = []

        def add(model: Model, member_seed: int) -> Member | None:
            try:
                fitted = fit_with(model, train, valid, member_seed)
            except UnsupportedError as error:
                if not (isinstance(error, LimitError) or error.args == (NEEDS_EVERY_CELL,)):
                    raise
                left_out.append(f"Left out {_family_name(model)}: {error}")
                return None
            is_tuned = isinstance(model, Selector | Transformed)
            chosen = model.as_chosen(train, fitted) if is_tuned else model  # type: ignore[attr-defined]
            members.append(_TunedMember(chosen, member_seed, fitted, warnings_of(fitted)))
            return members[-1]

        if train.schema.real_names:
            self._add_gaussians(add, train, seed, is_final=is_final)
        add(Independent(), seed)
        if _needs_tables(train.schema):
            self._add_tables(add, train, seed)
        return members, left_out

    def _usable_rows(self, data: Rows) -> Rows:
        """With real columns it takes unobserved cells, as its Gaussian members do."""
        if isinstance(data, Dataset) and data.schema.real_names:
            return GaussianMixture()._usable_rows(data)
        return super()._usable_rows(data)

    def _scaled(self, count: int) -> int:
        return max(1, round(count * self.effort))

    def _add_tables(self, add: _Add, train: Dataset, seed: int) -> None:
        """The families of categorical columns, which see a real column's bins."""
        add(LatentClass(), seed)
        add(BaggedTrees(k=self._scaled(20)), seed)
        if not self.tractable:
            add(OrderSearch(effort=self.effort / 4, alpha=0.2), seed)
            add(LogisticNetwork(orders=self._scaled(_LOGISTIC_ORDERS), k=8), seed)
            add(NeuralNetwork(orders=self._scaled(_NEURAL_ORDERS), k=4), seed)
        trees = add(TreeMixture(), seed)
        if trees and isinstance(chosen := trees.model, TreeMixture) and chosen.k:
            # Averaging over restarts removes variance, so it can afford twice the trees.
            larger = replace(chosen, k=2 * chosen.k, stop_after=None).within_budget(train)
            for restart in range(1, self._scaled(_TREE_RESTARTS * (1 + 2 * self.tractable))):
                if not add(larger, seed + restart):
                    break

    def _add_gaussians(self, add: _Add, train: Dataset, seed: int, *, is_final: bool) -> None:
        """Mixtures and networks of the numbers, as they are and transformed."""
        if not self.tractable:
            add(network := GaussianNetwork(search="tabu"), seed)
            add(Transformed(model=network, pieces=USUAL_PIECES), seed)
        plain = add(GaussianMixture(restarts=2), seed)
        transformed = add(Transformed(model=GaussianMixture(restarts=2), pieces=USUAL_PIECES), seed)
        if plain and transformed:
            fits = self._scaled(_AVERAGED_MIXTURES // (1 if is_final else _TRIAL_SHARE))
            for number, model in enumerate(averages(train, plain.fitted, transformed.fitted, fits)):
                add(model, seed + number)

    def _arranged(self, mixture: Stacked) -> Stacked:
        """Put the heaviest part first, and rescale the weights after light parts were dropped."""
        order = np.argsort(-mixture.weights, kind="stable")
        components: Any = tuple(mixture.components[index] for index in order)
        return replace(
            mixture,
            weights=mixture.weights[order] / sum(mixture.weights[order]),
            components=components,
            labels=tuple(mixture.labels[index] for index in order),
        )


def _needs_tables(schema: Schema) -> bool:
    """Beside real columns, the families of bins earn their time only among categorical ones."""
    varying = sum(len(v.states) > 1 and v.kind != "real" for v in schema)
    return not schema.real_names or varying > 1


def _family_name(model: Model) -> str:
    return (
        _family_name(model.model) if isinstance(model, Averaged | Transformed) else name_of(model)
    )


@dataclass(frozen=True)
class _TunedMember(Member):
    """A member whose model has the settings that validation rows chose.

    Attributes:
        trial_warnings: The warnings of the validated fit. A refit only copies its number of steps,
            so it cannot tell whether training ran out of steps while still improving.
    """

    trial_warnings: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return _family_name(self.model)

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.trial_warnings

    @property
    def parts(self) -> dict[str, Fitted]:
        """Each order of an autoregressive model, or else the whole fit."""
        parts: Sequence[Fitted] = [self.fitted]
        if isinstance(self.model, LogisticNetwork | NeuralNetwork):
            parts = cast(FittedMixture, self.fitted).components
        label = label_of(self.model)
        return {f"{label} #{number}": part for number, part in enumerate(parts, self.seed)}

    def refitted(self, data: Dataset) -> Self:
        if isinstance(self.model, Selector):
            return replace(self, fitted=self.model.refit(self.fitted, data, self.seed))
        if isinstance(self.model, Averaged):
            return replace(
                self, model=replace(self.model, fits=self.model.fits * _TRIAL_SHARE)
            ).fitted_to(data)
        return self.fitted_to(data)
