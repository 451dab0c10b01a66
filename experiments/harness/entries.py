"""The models of a run, each under its own label, and those that run when none are named.

A model's work is foretold from the table's shape alone, so that every machine runs the same set.
Its unit is about a second of one fit on two cores; the formulas were fitted to timings on random
networks of 700 to 160,000 rows, 8 to 2,000 columns and 2 to 300 states.
"""

import hashlib
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from samefold.catalog import MODELS
from samefold.data.distinct import distinct_rows
from samefold.data.sequences import Sequences
from samefold.errors import InputError
from samefold.experiments.harness.job import Job
from samefold.models import registry
from samefold.models.graphs import is_edge_list, libraries_of
from samefold.models.learner import with_target
from samefold.protocol import Adapts, Identity, Model, traits_of, with_wrapped

_LABELLED = re.compile(r"([^:=]+)=(.+)")

Models = str | Model | Sequence[object] | Mapping[str, object] | object | None
"""Names, models or objects that `wrap` takes: one, several, or a mapping from labels to them."""

# Rules of thumb, in units of work: larger budgets run more models, and keep the user waiting.
_NATIVE_BUDGET, _LIBRARY_BUDGET = 30.0, 15.0
_SLOW = 3.0
"""From this much work, a model waits until the libraries have had their turn."""

_SEQUENCE_MODELS = "native.markov_chain", "pomegranate.markov_chain"


@dataclass(frozen=True)
class Entry:
    """One row of a leaderboard.

    Attributes:
        label: Its name there.
        model: What is fitted.
        excuse: Why the default set does not run it on this table, if it does not.
        is_slow: Whether it should wait until the quick models have had their turn.
    """

    label: str
    model: Model
    excuse: str = ""
    is_slow: bool = False

    @property
    def is_deterministic(self) -> bool:
        """Whether the model says that it ignores the seed."""
        return traits_of(self.model).is_deterministic

    @cached_property
    def identity(self) -> Identity:
        """The model's name and settings."""
        return registry.identity_of(self.model)

    @cached_property
    def foreign_models(self) -> list[Model]:
        """Of the model and those that it wraps, the ones that are not samefold's own."""
        models = with_wrapped(self.model)
        return [model for model in models if isinstance(model, Adapts) or not is_built_in(model)]

    @cached_property
    def is_native(self) -> bool:
        """Whether native learners do all the work."""
        names = (registry.name_of(model) for model in with_wrapped(self.model))
        backends = {registry.backend_of(name) for name in names if name in MODELS}
        return backends == {"native"} and not self.foreign_models

    @cached_property
    def has_outside_density(self) -> bool:
        """Whether code other than ours may score real columns, be it a user's or a library's."""
        densities = (m for m in with_wrapped(self.model) if traits_of(m).takes_real_columns)
        names = (registry.name_of(model) for model in densities)
        backends = {registry.backend_of(name) for name in names if name in MODELS}
        return bool(self.foreign_models or backends - {"native"})

    @cached_property
    def key(self) -> str:
        """A file name that follows the label and the settings that the model shows."""
        usual_label = registry.label_of(self.model)
        digest = hashlib.sha256(repr([self.label, usual_label]).encode()).hexdigest()[:12]
        readable = re.sub(r"[^A-Za-z0-9_]+", "-", usual_label.partition(":")[0])
        return f"{readable[:40]}-{digest}"


def is_built_in(instance: object) -> bool:
    """Whether an object's class is samefold's own."""
    return type(instance).__module__.startswith("samefold.")


def make_entries(models: Any, target: Hashable | None = None) -> list[Entry]:
    """Label the models, unless written LABEL=SPEC. A classifier with no target gets the run's."""
    if _is_one_model(models):
        models = [models]
    pairs = models.items() if isinstance(models, Mapping) else ((None, one) for one in models)
    entries: dict[str, Entry] = {}
    for label, given in pairs:
        if isinstance(given, str) and label is None and (named := _LABELLED.fullmatch(given)):
            label, given = named.groups()
        model = registry.as_model(given)
        base = registry.label_of(model) if label is None else str(label)
        free = next(text for text in numbered(base) if text not in entries)
        entries[free] = Entry(free, model if target is None else with_target(model, target))
    if not entries:
        raise InputError("There are no models to compare.")
    return list(entries.values())


def _is_one_model(models: object) -> bool:
    """Graphs, edge lists and some estimators can be iterated, yet each is one model."""
    if isinstance(models, str | Model) or not isinstance(models, Iterable):
        return True
    return is_edge_list(models) or "networkx" in libraries_of(models)


def numbered(label: str) -> Iterator[str]:
    """A label, then the same with (2), (3) and so on."""
    yield label
    yield from (f"{label} ({number})" for number in count(2))


class _Shape(NamedTuple):
    """One fit's training rows. `states` counts all columns' states, and `real` the real columns."""

    rows: float
    distinct: float
    columns: int
    states: int
    real: int

    @property
    def sampled(self) -> float:
        """The rows that a sampler visits. Those that share their bins seldom share numbers."""
        return self.rows if self.real else self.distinct


class _Candidate(NamedTuple):
    """A model, its work on a table, and a cheaper one to try if that is past the budget."""

    spec: str
    work: Callable[[_Shape], float] = lambda table: 0.0
    cheaper: "_Candidate | None" = None


def _tree_step(table: _Shape) -> float:
    """The work of relearning one tree of a mixture, apart from its rows."""
    return 7e-9 * (table.states - table.columns) ** 2


def _tree_mixture(table: _Shape) -> float:
    steps = min(1000, 30 * (1 + table.rows * table.columns**2 / table.states**2))
    return steps * _tree_step(table) + 3e-6 * table.distinct * table.columns


def _gaussian_mixture(table: _Shape) -> float:
    """Most settings are tried on a sample, and a few on all the rows."""
    per_row = table.real**2 + 20 * table.columns
    return 1 + 2e-8 * per_row * (table.rows + 5 * min(table.rows, 2500))


# Each library model has a native twin with the same settings, so that like meets like.
_MODELS = (
    _Candidate("native.independent"),
    _Candidate("native.markov_chain"),
    _Candidate("native.chow_liu"),
    _Candidate("native.hill_climb"),
    _Candidate("native.latent_class", lambda t: 1.5e-6 * t.distinct * t.columns),
    _Candidate(
        "native.tree_mixture",
        _tree_mixture,
        _Candidate(
            "native.tree_mixture:k=1|2|4",
            lambda t: 120 * _tree_step(t) + 3e-7 * t.distinct * t.columns,
        ),
    ),
    _Candidate("native.bayesian_mixture:k=3", lambda t: (3e-3 + 2e-5 * t.sampled) * t.states),
    _Candidate("pyagrum.hill_climb", lambda t: (2e-5 + 4e-8 * t.rows) * t.columns**2),
    _Candidate("pomegranate.markov_chain", lambda t: (1.5e-3 + 2e-8 * t.rows) * t.columns),
    _Candidate("pgmpy.chow_liu", lambda t: (8e-4 + 4.5e-8 * t.rows) * t.columns**2),
    _Candidate(
        "pgmpy.hill_climb",
        lambda t: (4.5e-3 + 1.8e-7 * t.rows + 2e-5 * t.columns) * t.columns**2 + 4e-7 * t.states**2,
    ),
    _Candidate("pymc.mixture:k=3", lambda t: (2e-2 + 2e-4 * t.sampled) * t.states),
)
_CLASSIFIERS = (
    _Candidate("native.naive_bayes"),
    _Candidate("native.tan"),
    _Candidate("sklearn.naive_bayes", lambda t: 3e-8 * t.rows * t.columns),
)
_DENSITIES = (
    _Candidate("native.gaussian_network", lambda t: (2e-6 + 2e-9 * t.rows) * t.columns**2),
    _Candidate("native.gaussian_mixture", _gaussian_mixture),
    _Candidate("native.chow_liu:bins=3|5|8|12|20", lambda t: 2e-8 * t.rows * t.columns**2),
)
# The libraries model only real columns with no blanks. Their work is a rough guess.
_DENSITY_TWINS = (
    _Candidate("native.gaussian_mixture:k=3", lambda t: 2e-8 * t.rows * t.real * (t.real + 10)),
    _Candidate("sklearn.gaussian_mixture:k=3", lambda t: 2e-7 * t.rows * t.real * (t.real + 10)),
    _Candidate("pgmpy.gaussian_network", lambda t: (1e-2 + 1e-6 * t.rows) * t.real**2),
)
_DENSITY_CLASSIFIERS = (_Candidate("native.gaussian_naive_bayes"),)


def default_entries(job: Job, target: Hashable | None) -> list[Entry]:
    """The default set. With real columns it has densities, and with a single target classifiers."""
    if isinstance(data := job.data, Sequences):
        return make_entries(_SEQUENCE_MODELS)
    train = data.take(job.folds[-1].train)
    distinct = len(distinct_rows(train.columns).counts)
    states = int(data.schema.first_state[-1])
    real = data.schema.real_names
    table = _Shape(train.n_observations, distinct, len(data.schema), states, len(real))
    candidates = [*_MODELS, *(_DENSITIES if real else ())]
    if len(real) == len(data.schema) and not any(
        np.isnan(data.measurements[n]).any() for n in real
    ):
        candidates += _DENSITY_TWINS
    if target is not None:
        candidates += _CLASSIFIERS + (_DENSITY_CLASSIFIERS if real and target not in real else ())
    return [_entry(candidate, table, target) for candidate in candidates]


def _entry(candidate: _Candidate, table: _Shape, target: Hashable | None) -> Entry:
    (entry,) = make_entries({candidate.spec: candidate.spec}, target)
    work, budget = candidate.work(table), _NATIVE_BUDGET if entry.is_native else _LIBRARY_BUDGET
    if work <= budget:
        return replace(entry, is_slow=work > _SLOW)
    if candidate.cheaper and not (cheaper := _entry(candidate.cheaper, table, target)).excuse:
        return cheaper
    excuse = (
        f"This table needs {work / budget:,.1f} times the work that the default set allows a "
        "model. Name it with -m to run it anyway."
    )
    return replace(entry, excuse=excuse)
