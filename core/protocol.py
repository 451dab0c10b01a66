"""The contract: what a model must do, what it may say of itself, and every further ability.

The harness and the checks look for nothing that is not declared here. docs/extending.md has the
same list for users.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import pandas as pd

from samefold.data.schema import Floats, Schema
from samefold.data.sequences import Sequences
from samefold.errors import InputError
from samefold.networks.network import Network

if TYPE_CHECKING:
    from samefold.posterior.diagnostics import Diagnostics


# What is required.


@runtime_checkable
class Fitted(Protocol):
    """An immutable distribution over rows. Any object with `log_prob` is one.

    Example:
        >>> import samefold as sf
        >>> import numpy as np
        >>> class Flat:
        ...     def log_prob(self, data):
        ...         return np.full(len(data), -np.log(data.schema.cardinalities).sum())
        >>> isinstance(Flat(), sf.Fitted)
        True
    """

    def log_prob(self, data: Any) -> Floats:
        """Log-probability of each row in nats: float64, shape (rows,)."""


@runtime_checkable
class Model(Protocol):
    """Immutable settings that can be fitted. Any object with `fit` is one.

    The harness passes it a `Dataset`, or `Sequences`.

    Example:
        >>> import samefold as sf
        >>> import numpy as np
        >>> class Flat:
        ...     def log_prob(self, data):
        ...         return np.full(len(data), -np.log(data.schema.cardinalities).sum())
        >>> class Uniform:
        ...     def fit(self, data, *, seed=0):
        ...         return Flat()
        >>> coins = sf.random_network(3, states=2).sample(100)
        >>> sf.compare(coins, Uniform(), workers=0).verdict
        'Uniform scores -2.0794 nats per row.'
    """

    def fit(self, data: Any, *, seed: int = 0) -> Fitted:
        """Learn from `data`. The same seed gives the same result."""


# What a model may say of itself.


class Traits(NamedTuple):
    """The flags that a model may set as attributes. Each is false unless it is set.

    Attributes:
        fits_unobserved_cells: It takes the code -1 as a cell to sum out.
        takes_real_columns: It reads the numbers of a real column, and scores one by a density in
            its own units. Other models see and score the bins.
        takes_weights: It counts each row by `data.frequencies`.
        is_deterministic: It ignores the seed.
        has_one_optimum: Any right implementation reaches the same training likelihood.
    """

    fits_unobserved_cells: bool
    takes_real_columns: bool
    takes_weights: bool
    is_deterministic: bool
    has_one_optimum: bool


def traits_of(model: Model) -> Traits:
    """The flags that a model has set."""
    return Traits(*(bool(getattr(model, name, False)) for name in Traits._fields))


class Identity(NamedTuple):
    """Which model this is: its registered name or else its class's, and its settings."""

    name: str
    settings: Mapping[str, Any]


# What a model may do.


@runtime_checkable
class Labelled(Protocol):
    """A model that words its own label."""

    @property
    def label(self) -> str:
        """Its name in a leaderboard."""


@runtime_checkable
class HasTarget(Protocol):
    """A classifier."""

    @property
    def target(self) -> Hashable:
        """Its class column, or None if it names none."""


@runtime_checkable
class Smooths(Protocol):
    """A model with a pseudo-count per table cell."""

    @property
    def alpha(self) -> float:
        """That pseudo-count. At 0, a state that training never showed may be impossible."""


@runtime_checkable
class Prepares(Protocol):
    """A model with imports or compilation that should be timed apart from its fits."""

    def prepare(self, schema: Schema) -> None:
        """Do the work that every fit over `schema` shares."""


@runtime_checkable
class UsesValidation(Protocol):
    """A model that selects settings, stops or weights by rows that it does not train on."""

    def fit_validated(self, data: Any, valid: Any, *, seed: int = 0) -> Fitted:
        """Learn from `data`, using `valid` only to choose."""


@runtime_checkable
class StopsEarly(Protocol):
    """A model whose training is cut short by validation rows."""

    def stopping_settings(self, data: Any, fits: Sequence[Any]) -> dict[str, Any]:
        """The settings that stop a fit to `data` where validation rows stopped these fits."""


@runtime_checkable
class Wraps(Protocol):
    """A model that fits other models, as a grid or a stack does."""

    @property
    def wrapped_models(self) -> Sequence[Model]:
        """Those models, or one of each kind."""


def with_wrapped(model: Model) -> list[Model]:
    """A model, then all those that it wraps, at any depth."""
    members = model.wrapped_models if isinstance(model, Wraps) else ()
    return [model, *(inner for member in members for inner in with_wrapped(member))]


@runtime_checkable
class Adapts(Protocol):
    """A model of samefold's that runs an object of the user's, and so is checked as theirs is."""

    @property
    def adapted(self) -> object:
        """That estimator, search or function."""


def module_of(model: Model) -> str:
    """The name of the module that holds a model's code, or that of the object that it adapts."""
    source = model.adapted if isinstance(model, Adapts) else model
    while isinstance(source, partial):
        source = source.func
    return source.__module__ if isinstance(source, FunctionType) else type(source).__module__


# What a fitted model may do.


@runtime_checkable
class HasSchema(Protocol):
    """A fitted model that knows its sample space."""

    @property
    def schema(self) -> Schema:
        """The columns and states that its probabilities sum over."""


@runtime_checkable
class Conditional(Protocol):
    """A fitted model whose `log_prob` is that of some columns given the others."""

    @property
    def scored_columns(self) -> Sequence[Hashable]:
        """Those columns' names."""


def conditional_columns(fitted: object, schema: Schema) -> tuple[Hashable, ...]:
    """The columns that a conditional model scores, in the schema's order. A joint one has none."""
    if not isinstance(fitted, Conditional):
        return ()
    scored = sorted({schema.position(name) for name in fitted.scored_columns})
    return tuple(schema.names[at] for at in scored) if len(scored) < len(schema) else ()


@runtime_checkable
class Normalised(Protocol):
    """An adapter's fit that can sum to one by construction. No other model is taken at its word."""

    @property
    def is_normalised(self) -> bool:
        """Whether this one does."""


@runtime_checkable
class HasPointMasses(Protocol):
    """An adapter's density that spreads the probability of some exact values over the resolution.

    Those are no spikes, though they look like them. No other model is taken at its word.
    """

    def point_masses(self, data: Any) -> Mapping[Hashable, Floats]:
        """The values of each real column that it scores in that way in these rows."""


@runtime_checkable
class Remarks(Protocol):
    """A fitted model with something that a reader of its scores should know."""

    @property
    def remarks(self) -> Sequence[str]:
        """One short sentence each, for its row of the leaderboard."""


@runtime_checkable
class Samples(Protocol):
    """A fitted model that draws rows, or sequences."""

    def sample(self, n: int, *, seed: int = 0) -> pd.DataFrame | Sequences:
        """`n` independent observations."""


@runtime_checkable
class Queries(Protocol):
    """A fitted model that gives conditional distributions."""

    def query(self, columns: Any, given: Any = None) -> pd.Series:
        """The joint distribution of some columns given values of others, indexed by state."""


@runtime_checkable
class Predicts(Protocol):
    """A fitted model that predicts one column from the others."""

    def predict_proba(self, data: Any, target: Hashable) -> pd.DataFrame:
        """P(target | each row's other cells), with a column per state."""


@runtime_checkable
class HasNetwork(Protocol):
    """A fitted model that is one Bayesian network."""

    @property
    def network(self) -> Network:
        """Its graph and tables."""


def network_of(model: Network | Fitted | HasNetwork) -> Network:
    """A network itself, or a fitted model's."""
    if (network := model if isinstance(model, Network) else optional_network(model)) is None:
        raise InputError(f"Expected a network or a fitted one; got {type(model).__name__}.")
    return network


def optional_network(fitted: object) -> Network | None:
    """A fitted model's network, if it has one of samefold's."""
    network = fitted.network if isinstance(fitted, HasNetwork) else None
    return network if isinstance(network, Network) else None


@runtime_checkable
class CountsParameters(Protocol):
    """A fitted model that knows its size."""

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""


@runtime_checkable
class Warns(Protocol):
    """A fitted model that can doubt its own fit. The leaderboard shows what it says."""

    @property
    def warnings(self) -> Sequence[str]:
        """One short sentence per doubt, such as chains that did not converge."""


def warnings_of(fitted: Fitted) -> tuple[str, ...]:
    """A fitted model's warnings, if it has any."""
    return tuple(map(str, fitted.warnings)) if isinstance(fitted, Warns) else ()


def ran_out_warning(max_iter: int) -> str:
    """What a fit of any backend says when its step limit ended EM."""
    return f"EM ran out of steps while still improving; its limit was {max_iter:,}."


@runtime_checkable
class Convergence(Protocol):
    """The worst figures of a sampler's chains."""

    @property
    def r_hat(self) -> float:
        """The largest r-hat."""

    @property
    def ess(self) -> float:
        """The smallest effective sample size."""

    @property
    def divergences(self) -> int:
        """The number of divergent draws."""


@runtime_checkable
class Diagnoses(Protocol):
    """A sampled model that knows whether its parameters have converged."""

    @property
    def diagnostics(self) -> Convergence:
        """The figures over all its parameters."""


@runtime_checkable
class HasDraws(Protocol):
    """A sampled model that exports its draws. Without `diagnostics`, these are diagnosed."""

    def to_arviz(self) -> Any:
        """An ArviZ container with a `posterior` group."""


@runtime_checkable
class DiagnosesScores(Protocol):
    """A sampled model that can tell whether its mean score of some rows has converged."""

    def score_diagnostics(self, data: Any) -> "Diagnostics":
        """That score's `r_hat`, `ess`, `divergences`, `mc_error` and `warnings`."""


@dataclass(frozen=True)
class Trial:
    """Settings, and their mean validation log-likelihood per row."""

    settings: dict[str, Any]
    score: float


@dataclass(frozen=True)
class Selection:
    """The chosen settings, every trial in order, and the settings that stop where the best did."""

    chosen: dict[str, Any]
    trials: tuple[Trial, ...]
    stopping: dict[str, Any] = field(default_factory=dict)

    @property
    def curve(self) -> pd.DataFrame:
        """The validation curve: one row per trial, with its settings and `log_likelihood`."""
        return pd.DataFrame([{**t.settings, "log_likelihood": t.score} for t in self.trials])


@runtime_checkable
class HasSelection(Protocol):
    """A fitted model whose settings may have been chosen on validation rows."""

    @property
    def selection(self) -> Selection | None:
        """What was tried and chosen, if anything was."""


def selection_of(fitted: Fitted) -> Selection | None:
    """A fitted model's selection, if it has one of samefold's."""
    selection = fitted.selection if isinstance(fitted, HasSelection) else None
    return selection if isinstance(selection, Selection) else None


# What the checks read to tell whether a model has done what its kind of learner should.


@runtime_checkable
class SearchesByScore(Protocol):
    """A model that searches for a graph with a high score."""

    @property
    def score(self) -> object:
        """One of "bic", "aic", "bdeu" and "k2". Anything else, such as a method, states none."""


@runtime_checkable
class HasPriorSize(Protocol):
    """A search that can use the BDeu score."""

    @property
    def ess(self) -> float:
        """That score's equivalent sample size."""


@runtime_checkable
class LimitsParents(Protocol):
    """A search with a limit on each column's parents."""

    @property
    def max_parents(self) -> int | None:
        """That limit, or None for no limit."""


@runtime_checkable
class ConstrainsEdges(Protocol):
    """A search that can be told which edges to keep or avoid."""

    @property
    def required(self) -> Sequence[Any]:
        """The edges that it must keep."""

    @property
    def forbidden(self) -> Sequence[Any]:
        """The edges that it must not add."""

    @property
    def tiers(self) -> Sequence[Any]:
        """Groups of columns, where no edge may lead to an earlier group."""


@runtime_checkable
class CutsEmShort(Protocol):
    """A mixture whose EM can be stopped before its optimum on purpose."""

    @property
    def stop_after(self) -> int | None:
        """The number of steps, or None to run to the optimum."""


@runtime_checkable
class HasEdges(Protocol):
    """A fitted network that lists its edges."""

    @property
    def edges(self) -> Any:
        """(parent, child) pairs, of names or of positions."""


@runtime_checkable
class HasParents(Protocol):
    """A fitted network that lists each column's parents."""

    @property
    def parents(self) -> Any:
        """A list or mapping by column, of collections or of single parents, with -1 for none."""


@runtime_checkable
class HasWeights(Protocol):
    """A fitted mixture."""

    @property
    def weights(self) -> Any:
        """The probability of each component."""


@runtime_checkable
class HasComponents(Protocol):
    """A fitted mixture that shows its components."""

    @property
    def components(self) -> Any:
        """An object with `log_prob` for each, or else class tables as in `HasClassTables`."""


@runtime_checkable
class HasClassTables(Protocol):
    """A fitted mixture within whose classes the columns are independent."""

    @property
    def tables(self) -> Any:
        """P(state | class) by class and column, in either order. A number is P(code 1 | class)."""


@runtime_checkable
class HasNormals(Protocol):
    """A fitted mixture of normals, which also has `weights`."""

    @property
    def means(self) -> Any:
        """Shape (k, real columns)."""

    @property
    def covariances(self) -> Any:
        """A matrix for each component, one that all share, or each one's variances."""
