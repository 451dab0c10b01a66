"""A user's pomegranate model, rebuilt from its options for each fit."""

import inspect
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from pomegranate import distributions
from pomegranate.bayes_classifier import BayesClassifier
from pomegranate.bayesian_network import BayesianNetwork
from pomegranate.gmm import GeneralMixtureModel
from pomegranate.markov_chain import MarkovChain as LibraryChain

from samefold.adapters.base import LibraryNetwork, varying_columns
from samefold.adapters.pomegranate.models import (
    ChowLiu,
    Exact,
    MarkovChain,
    fit_tables,
    learned_structure,
    normalised,
)
from samefold.adapters.real_columns import (
    independence_remarks,
    independent_scores,
    independent_tables,
    real_part,
)
from samefold.data.dataset import Data, Dataset
from samefold.data.matching import encode
from samefold.data.schema import Floats, Schema
from samefold.errors import InputError, UnsupportedError
from samefold.latent_class.distribution import LatentClasses
from samefold.latent_class.draws import Point
from samefold.models.adapted import Wrapper, changed_options, describe_call, real_values
from samefold.models.graphs import named_parents
from samefold.models.learner import NEEDS_EVERY_CELL, target_position
from samefold.models.wrapping import cannot_wrap
from samefold.networks.graph import edges_of
from samefold.protocol import Model
from samefold.settings import Alpha, Target

_RESTARTS = 50
"""A rule of thumb: how many more starts a mixture gets while pomegranate fails from them."""

_DISCRETE = {"Categorical", "Bernoulli"}
_CONTINUOUS = {"Normal", "LogNormal", "HalfNormal", "StudentT", "Exponential", "Gamma", "Uniform"}


class _Recipe(NamedTuple):
    """A model's class and options.

    Parameters are left out unless they are frozen, since a start cannot be told from an earlier
    fit, which may have seen the held-out rows.
    """

    kind: type
    options: dict[str, Any]

    @classmethod
    def of(cls, model: Any) -> "_Recipe":
        options = {}
        for name, parameter in inspect.signature(type(model)).parameters.items():
            value = getattr(model, name, parameter.default)
            if name == "distributions":
                value = list(map(cls.of, value))
            elif isinstance(value, torch.Tensor):
                is_learned = value.ndim > 0 and parameter.default is None and not model.frozen
                value = None if is_learned else value.tolist()
            options[name] = value
        return cls(type(model), changed_options(type(model), options))

    @property
    def leaves(self) -> set[str]:
        """The names of its components' classes, or of its own."""
        parts = self.options.get("distributions")
        return {leaf for part in parts for leaf in part.leaves} if parts else {self.kind.__name__}

    def build(self, seed: int, states: int) -> Any:
        options = dict(self.options)
        if "distributions" in options:
            options["distributions"] = [p.build(seed, states) for p in options["distributions"]]
        if self.kind is distributions.Categorical:
            options["n_categories"] = states
        if "random_state" in inspect.signature(self.kind).parameters:
            options.setdefault("random_state", seed % 2**32)
        return self.kind(**options)

    def describe(self) -> str:
        options = dict(self.options)
        parts = [part.describe() for part in options.pop("distributions", ())]
        parts = [f"{len(parts)} {parts[0]}"] if len(set(parts)) == 1 else parts
        return describe_call(self.kind.__name__, options, *parts)


def wrap_model(model: Any) -> Model:
    """The learner for a network, a chain, a distribution, a mixture or a classifier."""
    if isinstance(model, LibraryChain):
        return MarkovChain(order=model.k)
    if isinstance(model, BayesianNetwork):
        return WrappedNetwork(adapted=_network_recipe(model))
    has_parts = isinstance(model, GeneralMixtureModel | BayesClassifier)
    kinds = {type(part).__name__ for part in (model.distributions if has_parts else [model])}
    if isinstance(model, BayesClassifier) and (kinds <= _DISCRETE or kinds <= _CONTINUOUS):
        return WrappedClassifier(adapted=_Recipe.of(model))
    if kinds <= _DISCRETE:
        return WrappedDiscrete(adapted=_Recipe.of(model))
    if kinds <= _CONTINUOUS:
        return WrappedContinuous(adapted=_Recipe.of(model))
    raise cannot_wrap(
        model,
        "Of pomegranate's models, pass a BayesianNetwork, a MarkovChain, a categorical or "
        "continuous distribution, or a GeneralMixtureModel or BayesClassifier of either kind.",
    )


def _network_recipe(model: Any) -> _Recipe:
    names = "algorithm", "max_parents", "include_parents", "exclude_parents", "pseudocount"
    if model.algorithm is not None:
        options = {name: getattr(model, name) for name in names}
    elif model.structure is not None:
        options = {"structure": tuple(map(tuple, model.structure))}
    elif nodes := list(model.distributions):
        parents = ([nodes.index(p) for p, child in model.edges if child is n] for n in nodes)
        options = {"structure": tuple(map(tuple, parents))}
    else:
        raise InputError("This BayesianNetwork needs an `algorithm` or a `structure`.")
    return _Recipe(BayesianNetwork, changed_options(BayesianNetwork, options))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _WrappedModel(Wrapper):
    adapted: _Recipe

    def _description(self) -> str:
        return self.adapted.describe()

    def _fitted(self, rows: np.ndarray, seed: int, states: int = 0) -> Any:
        def attempt(seed: int) -> Any:
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(seed)
                model = self.adapted.build(seed, states)
                model = model.double() if rows.dtype == np.float64 else model
                return model.fit(torch.from_numpy(rows))

        if self.adapted.kind is not GeneralMixtureModel:
            return attempt(seed)
        # The k-means start crashes on an empty cluster, and EM gives NaN from a probability of 0.
        restarts = 0 if "random_state" in self.adapted.options else _RESTARTS
        reason = ""
        for start in (seed, *np.random.default_rng(seed).integers(2**32, size=restarts).tolist()):
            try:
                if (mixture := attempt(start)).priors.isfinite().all():
                    return mixture
                reason = "EM gave NaN. For discrete columns, use Categorical with a `pseudocount`."
            except (IndexError, RuntimeError) as error:
                reason = f"It raised {type(error).__name__}: {error}"
        raise UnsupportedError(f"pomegranate could not fit this mixture from any start. {reason}")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WrappedNetwork(_WrappedModel):
    """A network whose nodes are the table's columns in order. `alpha` smooths its tables."""

    alpha: Alpha = 1.0

    def _fit(self, data: Dataset, seed: int) -> LibraryNetwork:
        options, schema = self.adapted.options, data.schema
        if (structure := options.get("structure")) is not None:
            if len(structure) != len(schema):
                raise InputError(
                    f"The network has {len(structure)} nodes for {len(schema)} columns."
                )
            edges = [(schema.names[p], schema.names[child]) for p, child in edges_of(structure)]
            return fit_tables(data, named_parents(schema, edges), self.alpha)
        names_columns = options.keys() & {"include_parents", "exclude_parents"}
        if names_columns and len(varying_columns(schema)) < len(schema):
            raise UnsupportedError("pomegranate's search cannot be given a constant column.")
        (ChowLiu if options["algorithm"] == "chow-liu" else Exact).require_searchable(schema)
        return fit_tables(data, learned_structure(data, **options), self.alpha)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WrappedDiscrete(_WrappedModel):
    """Categorical or Bernoulli columns, or a mixture of them, as latent classes."""

    def _fit(self, data: Dataset, seed: int) -> LatentClasses:
        sizes = data.schema.cardinalities
        if "Bernoulli" in self.adapted.leaves and sizes.max() > 2:
            raise UnsupportedError("Bernoulli takes columns of two states; use Categorical.")
        states = max(2, int(sizes.max()))
        model = self._fitted(data.codes.astype(np.int64), seed, states)
        is_mixture = isinstance(model, GeneralMixtureModel)
        # pomegranate gives every column the same states, and smooths those that do not exist.
        is_state, profiles = np.arange(states) < sizes[:, None], []
        for part in model.distributions if is_mixture else [model]:
            probs = (
                part.probs if part.probs.ndim == 2 else torch.stack([1 - part.probs, part.probs], 1)
            )
            profiles.append(normalised(probs.clamp(min=0) * torch.from_numpy(is_state))[is_state])
        weights = normalised(model.priors) if is_mixture else np.ones(1)
        return LatentClasses.at(data.schema, Point(weights, np.array(profiles)))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WrappedContinuous(_WrappedModel):
    """A density over real columns, or a mixture of them.

    Categorical columns beside the real ones get independent tables, which `alpha` smooths.
    """

    takes_real_columns: ClassVar[bool] = True

    alpha: Alpha = 1.0

    def _fit(self, data: Dataset, seed: int) -> "FittedDensity":
        is_normal, tables = self.adapted.leaves == {"Normal"}, independent_tables(data, self.alpha)
        rows = _numbers(real_part(data), is_double=is_normal)
        try:
            model = self._fitted(rows, seed)
        except RuntimeError as error:  # torch's LinAlgError is one.
            raise UnsupportedError(
                f"pomegranate could not fit it; is a column constant, or a linear function of "
                f"others? {error}"
            ) from None
        remarks = independence_remarks(data.schema, "pomegranate")
        return FittedDensity(model, data.schema, is_normal, tables, remarks)


@dataclass(frozen=True, eq=False)
class FittedDensity:
    """A fitted pomegranate density, which is `model`."""

    model: Any
    schema: Schema
    is_normalised: bool
    tables: Sequence[Floats]
    remarks: tuple[str, ...]

    def log_prob(self, data: Data) -> Floats:
        """The log density of each row, in the columns' own units."""
        rows = encode(data, self.schema)
        numbers = _numbers(real_part(rows), is_double=self.model.dtype == torch.float64)
        scores = self.model.log_probability(torch.from_numpy(numbers))
        return scores.detach().numpy() + independent_scores(self.tables, rows.columns)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WrappedClassifier(_WrappedModel):
    """A `BayesClassifier` with a distribution per state of the target, in the states' order."""

    takes_real_columns: ClassVar[bool] = True

    target: Target = None

    def _fit(self, data: Dataset, seed: int) -> "FittedClassifier":
        position = target_position(data.schema, self.target)
        target, parts = data.schema.variables[position], self.adapted.options["distributions"]
        if target.kind == "real" or len(parts) != len(target.states):
            raise UnsupportedError(
                f"It has {len(parts)} distributions, so it needs a categorical target with that "
                f"many states, which {target.name!r} is not."
            )
        # A class with no rows would get NaN parameters.
        classes, y = np.unique(data.columns[position], return_inverse=True)
        options = self.adapted.options | {"distributions": [parts[code] for code in classes]}
        states = int(np.delete(data.schema.cardinalities, position).max(initial=2))
        model = _Recipe(BayesClassifier, options).build(seed, states)
        fitted = FittedClassifier(
            model, data.schema, (target.name,), classes, self.adapted.leaves <= _DISCRETE
        )
        model.fit(fitted.features(data), torch.from_numpy(y))
        return fitted


@dataclass(frozen=True, eq=False)
class FittedClassifier:
    """A fitted `BayesClassifier`, which is `model`, over the target's codes in `classes`."""

    model: Any
    schema: Schema
    scored_columns: tuple[Hashable]
    classes: np.ndarray
    reads_codes: bool

    def features(self, data: Dataset) -> Any:
        """The other columns, as a tensor."""
        if not data.is_complete:
            raise UnsupportedError(NEEDS_EVERY_CELL)
        rest = data.select([name for name in self.schema.names if name not in self.scored_columns])
        return torch.from_numpy(rest.codes.astype(np.int64) if self.reads_codes else _numbers(rest))

    def log_prob(self, data: Data) -> Floats:
        """log p(target | the other columns) for each row."""
        rows, position = encode(data, self.schema), self.schema.position(self.scored_columns[0])
        by_state = np.full((len(rows), self.schema.cardinalities[position]), -np.inf)
        by_state[:, self.classes] = (
            self.model.predict_log_proba(self.features(rows)).detach().numpy()
        )
        return by_state[np.arange(len(rows)), rows.columns[position]]


def _numbers(data: Dataset, *, is_double: bool = False) -> np.ndarray:
    """A Normal needs double precision: it takes a variance as E[x^2] - E[x]^2."""
    frame = real_values(data, "This pomegranate model")
    return frame.to_numpy(np.float64 if is_double else np.float32, copy=True)
