"""Bayes classifiers: joint distributions that single out a class column.

`NaiveBayes` and `Tan` fit a `NetworkClassifier`, and `FullJoint` fits a `JointTable`. Both results
can `predict` a class, and `explain` a prediction term by term.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from samefold.data.dataset import Data, Dataset
from samefold.data.distinct import distinct_rows
from samefold.data.schema import Codes, Floats, Schema, Variable
from samefold.distributions.base import counted, shortened
from samefold.distributions.network import stored_network
from samefold.distributions.queries import Given, query_arguments, require_possible, state_index
from samefold.distributions.tables import TableDistribution
from samefold.errors import InputError
from samefold.models.learner import Learner, TableFit, target_position
from samefold.native.base import NativeLearner
from samefold.native.chow_liu import ROOT, column_information, spanning_tree
from samefold.native.networks import FittedNetwork, fit_graph
from samefold.networks.graph import Parents, star_parents
from samefold.numerics import log_sum_exp
from samefold.settings import Alpha, Target

_SHOWN_ROWS = 10
"""How many of its commonest rows a `JointTable` prints."""


class Classifies(TableDistribution):
    """A distribution with a class column.

    Attributes:
        target: The class column's name.
        class_counts: The number of training rows of each class.
    """

    target: Hashable
    class_counts: Floats

    def predict(self, data: Data) -> pd.Series:
        """The likeliest class of each row, shape (rows,)."""
        return self.predict_proba(data, self.target).idxmax(axis=1).rename(self.target)

    def explain(
        self,
        features: Given,
        *,
        prior: Mapping[Any, float] | None = None,
        counts: Mapping[Any, float] | None = None,
    ) -> pd.DataFrame:
        """Show how Bayes' theorem gives each class's probability, optionally with changed inputs.

        Args:
            features: Raw values by column. Columns that are left out are summed out.
            prior: Prior probabilities to use for some classes. The other classes divide what is
                left in proportion to their fitted priors.
            counts: For some classes, how many of their training rows to suppose had these
                features. The likelihood becomes that count over the size of the class.

        Returns:
            A row per class, with its `prior`, `likelihood`, `evidence` and `posterior`.
        """
        return explain(self, self.target, features, prior, counts, self.class_counts)


@dataclass(frozen=True, eq=False, repr=False)
class NetworkClassifier(FittedNetwork, Classifies, stored_as="classifier"):
    """A network in which the class is a parent of every feature."""

    target: Hashable
    class_counts: Floats

    def _heading(self) -> str:
        return f"{super()._heading()}, that classifies {self.target!r}"

    def _stored(self) -> dict[str, Any]:
        return super()._stored() | {"target": self.target, "counts": self.class_counts}

    @classmethod
    def _restored(cls, schema: Schema, stored: Mapping[str, Any]) -> "NetworkClassifier":
        return cls(stored_network(schema, stored), stored["target"], stored["counts"])


@dataclass(frozen=True, eq=False, repr=False)
class JointTable(Classifies, stored_as="joint"):
    """P(features | class) = (count + alpha) / (class size + alpha * feature vectors).

    Only the rows that occur are stored, so the table may have any number of cells.

    Attributes:
        rows: The codes of the distinct training rows, shape (columns, rows).
        counts: How often each occurs.
    """

    schema: Schema
    rows: Codes
    counts: np.ndarray
    target: Hashable
    alpha: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", Dataset(self.schema, self.rows).columns)

    def _heading(self) -> str:
        rows = counted(len(self.counts), "distinct row")
        return f"Full joint table of {rows}, that classifies {self.target!r}"

    def _tables(self) -> dict[str, pd.DataFrame]:
        commonest = np.argsort(-self.counts, kind="stable")[:_SHOWN_ROWS]
        rows = Dataset(self.schema, self.rows[:, commonest]).to_frame().map(shortened)
        return {"The commonest rows": rows.set_axis(pd.Index(self.counts[commonest], name="count"))}

    @cached_property
    def class_counts(self) -> Floats:  # type: ignore[override]
        """The number of training rows of each class."""
        classes = self.schema.cardinalities[self._position]
        return np.bincount(self.rows[self._position], self.counts, classes).astype(float)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, up to the largest that a float can hold."""
        return min(prod(self.schema.cardinalities.tolist()) - 1, 10**308)

    @property
    def _position(self) -> int:
        return self.schema.position(self.target)

    @cached_property
    def _log_sizes(self) -> Floats:
        """ln of each feature's number of states, and 0 for the class."""
        return np.log(self.schema.cardinalities) * (np.arange(len(self.schema)) != self._position)

    @cached_property
    def _log_masses(self) -> tuple[Floats, Floats]:
        """By class, the log of the probability that one count adds, and that `alpha` adds."""
        sizes, log_vectors = self.class_counts, self._log_sizes.sum()
        with np.errstate(divide="ignore"):
            log_prior = np.log((sizes + self.alpha) / (sizes + self.alpha).sum())
            # With no smoothing, a class with no rows is given size 1, which avoids 0 / 0.
            log_rows = np.log(np.where(sizes > 0, sizes, not self.alpha))
            log_per_count = log_prior - np.logaddexp(log_rows, np.log(self.alpha) + log_vectors)
            return log_per_count, log_per_count + np.log(self.alpha)

    def _log_prob(self, columns: Codes) -> Floats:
        """Rows with the same observed columns are matched with the stored rows together."""
        log_per_count, log_per_cell = self._log_masses
        out, position = np.empty(columns.shape[1]), self._position
        stored_classes, features = self.rows[position], np.arange(len(columns)) != position
        patterns = distinct_rows((columns >= 0).astype(np.int16))
        for number, observed in enumerate(patterns.columns.T > 0):
            asked = np.flatnonzero(patterns.which == number)
            both = np.hstack([self.rows, columns[:, asked]])[observed & features]
            stored, keys = np.split(distinct_rows(both).which, [len(self.counts)])
            matches = np.zeros((both.shape[1], len(log_per_count)))
            np.add.at(matches, (stored, stored_classes), self.counts)
            with np.errstate(divide="ignore"):
                smoothing = log_per_cell + self._log_sizes[~observed].sum()
                by_class = np.logaddexp(np.log(matches[keys]) + log_per_count, smoothing)
            of_given_class = by_class[np.arange(len(asked)), columns[position, asked]]
            out[asked] = of_given_class if observed[position] else log_sum_exp(by_class, axis=1)
        return out

    def _log_marginal(self, columns: Codes) -> Floats:
        return self._log_prob(columns)

    def _sample(self, n: int, rng: np.random.Generator) -> Codes:
        """Draw a stored row, or else a class whose features are then uniform: the smoothing."""
        log_per_count, log_per_cell = self._log_masses
        stored = self.counts * np.exp(log_per_count[self.rows[self._position]])
        masses = np.concatenate([stored, np.exp(log_per_cell + self._log_sizes.sum())])
        chosen = rng.choice(len(masses), n, p=masses / masses.sum())
        columns = rng.integers(self.schema.cardinalities[:, None], size=(len(self.schema), n))
        columns[self._position] = chosen - len(stored)
        columns[:, chosen < len(stored)] = self.rows[:, chosen[chosen < len(stored)]]
        return columns.astype(np.int16)

    def _most_probable(self, columns: Codes) -> Codes:
        """The best completion is a stored row, or else any unseen row of the best class."""
        # No completion may use the state that stands for a missing value.
        barred, classes = self.schema.missing_codes[:, None], np.arange(len(self.class_counts))
        classes = classes[classes != barred[self._position]]
        unseen = (barred == 0).astype(np.int16).repeat(len(classes), axis=1)
        unseen[self._position] = classes
        scores, out = self._log_prob(self.rows), columns.copy()
        for row in out.T:
            agrees = (self.rows[row >= 0] == row[row >= 0, None]).all(axis=0)
            agrees &= (self.rows[row < 0] != barred[row < 0]).all(axis=0)
            best = np.flatnonzero(agrees)[np.argsort(-scores[agrees], kind="stable")[:1]]
            stored = self.rows[:, best]
            candidates = np.where(row[:, None] >= 0, row[:, None], np.hstack([stored, unseen]))
            row[:] = candidates[:, self._log_prob(candidates).argmax()]
        return out


@dataclass(frozen=True, kw_only=True)
class ClassifierLearner(Learner[TableFit]):
    """The settings and flags that the native classifiers share."""

    has_one_optimum: ClassVar[bool] = True
    is_deterministic: ClassVar[bool] = True
    takes_weights: ClassVar[bool] = True

    target: Target = None
    alpha: Alpha = 1.0


@dataclass(frozen=True, kw_only=True)
class NaiveBayes(ClassifierLearner[NetworkClassifier], NativeLearner[NetworkClassifier]):
    """A classifier whose features are independent given the class.

    `fit` returns a `FittedNetwork` that also has `predict` and `explain`.

    Args:
        target: The class column; none means the last column.
        alpha: Pseudo-count per table cell; 0 gives maximum likelihood.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"sky": ["grey"] * 3 + ["blue"] * 3, "rain": [1, 1, 0, 0, 0, 0]})
        >>> fitted = sf.native.NaiveBayes(target="rain").fit(frame)
        >>> fitted.predict(pd.DataFrame({"sky": ["blue", "grey"]})).tolist()
        [0, 1]
        >>> fitted.explain({"sky": "grey"})["likelihood"].round(2).tolist()  # 2/6 and 3/4
        [0.33, 0.75]
    """

    fits_unobserved_cells: ClassVar[bool] = True

    def _fit(self, data: Dataset, seed: int) -> NetworkClassifier:
        target = target_position(data.schema, self.target)
        return _classifier(data, target, star_parents(len(data.schema), target), self.alpha)


@dataclass(frozen=True, kw_only=True)
class Tan(ClassifierLearner[NetworkClassifier], NativeLearner[NetworkClassifier]):
    """Tree-augmented naive Bayes: each feature depends on the class and at most one other feature.

    The features form the tree of greatest mutual information given the class. `fit` returns a
    `FittedNetwork` that also has `predict` and `explain`.

    Args:
        target: The class column; none means the last column.
        alpha: Pseudo-count per table cell; 0 gives maximum likelihood.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> rows = ["000", "011", "101", "110"] * 25  # c is a xor b
        >>> frame = pd.DataFrame(map(list, rows), columns=list("abc"))
        >>> fitted = sf.native.Tan(target="c").fit(frame)
        >>> sorted(fitted.edges)
        [('a', 'b'), ('c', 'a'), ('c', 'b')]
        >>> fitted.predict(frame[:4]).tolist()
        ['0', '1', '1', '0']

    References:
        Friedman, Geiger and Goldszmidt (1997). Bayesian network classifiers.
    """

    def _fit(self, data: Dataset, seed: int) -> NetworkClassifier:
        target = target_position(data.schema, self.target)
        parents = list(star_parents(len(data.schema), target))
        features = np.delete(np.arange(len(parents)), target)
        if len(features) > 1:
            information = np.zeros((len(parents), len(parents)))
            priors = class_counts(data, target) / data.effective_size
            for code in np.flatnonzero(priors):
                rows = np.flatnonzero(data.columns[target] == code)
                information += column_information(data.take(rows)) * priors[code]
            tree = spanning_tree(np.ascontiguousarray(information[np.ix_(features, features)]))
            for child, parent in zip(features, tree, strict=True):
                if parent != ROOT:
                    parents[child] = tuple(sorted((target, int(features[parent]))))
        return _classifier(data, target, tuple(parents), self.alpha)


@dataclass(frozen=True, kw_only=True)
class FullJoint(ClassifierLearner[JointTable]):
    """A classifier with one table over whole feature vectors per class, assuming no independence.

    `fit` returns a `TableDistribution` that also has `predict` and `explain`. It stores only the
    rows that occur, so the table may have any number of cells.

    Args:
        target: The class column; none means the last column.
        alpha: Pseudo-count per table cell; 0 gives maximum likelihood.

    Example:
        >>> import samefold as sf
        >>> import pandas as pd
        >>> rows = ["000", "011", "101", "110"] * 25  # c is a xor b
        >>> frame = pd.DataFrame(map(list, rows), columns=list("abc"))
        >>> fitted = sf.native.FullJoint(target="c").fit(frame)
        >>> terms = fitted.explain({"a": "0", "b": "1"})
        >>> terms["likelihood"].round(3).tolist()  # (0 + 1) / (50 + 4) and (25 + 1) / (50 + 4)
        [0.019, 0.481]
    """

    def _fit(self, data: Dataset, seed: int) -> JointTable:
        rows = distinct_rows(data.columns, data.frequencies)
        target = target_position(data.schema, self.target)
        name = data.schema.names[target]
        return JointTable(data.schema, rows.columns, rows.counts, name, self.alpha)


def explain(
    fitted: TableDistribution,
    target: Hashable,
    features: Given,
    prior: Mapping[Any, float] | None = None,
    counts: Mapping[Any, float] | None = None,
    class_counts: Floats | None = None,
) -> pd.DataFrame:
    """`Classifies.explain` for any distribution. `counts` needs each class's number of rows."""
    targets, row = query_arguments(fitted.schema, [target], features)
    variable = fitted.schema[target]
    priors = fitted.query([target]).to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        log_joint = fitted._log_joint(row, targets)[0]
        log_likelihoods = np.where(priors > 0, log_joint - np.log(priors), -np.inf)
        for label, count in (counts or {}).items():
            if class_counts is None:
                raise InputError(
                    "Changing a count needs a classifier, which knows its class sizes."
                )
            size = class_counts[code := variable.code(label)]
            if not (0 <= count <= size and size):
                raise InputError(
                    f"Class {label!r} has {size:g} rows, so its count is 0 to {size:g}."
                )
            log_likelihoods[code] = np.log(count / size)
        priors = _with_priors(variable, priors, prior) if prior else priors
        log_joint = log_likelihoods + np.log(priors)
    log_evidence = log_sum_exp(log_joint[None], axis=1)
    require_possible(fitted.schema, row, log_evidence)
    terms = {
        "prior": priors,
        "likelihood": np.exp(log_likelihoods),
        "evidence": np.exp(log_evidence[0]),
        "posterior": np.exp(log_joint - log_evidence),
    }
    return pd.DataFrame(terms, state_index(fitted.schema, targets))


def class_counts(data: Dataset, target: int) -> Floats:
    """The number of rows observed in each class."""
    classes = data.schema.cardinalities[target]
    # The shift puts rows with an unobserved class, code -1, in a first bin that is dropped.
    return np.bincount(data.columns[target] + 1, data.frequencies, classes + 1)[1:] * 1.0


def _classifier(data: Dataset, target: int, parents: Parents, alpha: float) -> NetworkClassifier:
    """Fit the tables of a graph, and mark its class column."""
    fitted = fit_graph(data, parents, alpha)
    name, counts = data.schema.names[target], class_counts(data, target)
    return NetworkClassifier(
        fitted.network, name, counts, training=fitted.training, warnings=fitted.warnings
    )


def _with_priors(variable: Variable, priors: Floats, changes: Mapping[Any, float]) -> Floats:
    """The priors with some replaced, and the others rescaled so that all sum to 1."""
    codes, values = list(map(variable.code, changes)), np.array(list(changes.values()), float)
    rest = priors.copy()
    rest[codes] = 0
    left = 1 - values.sum()
    if not ((values >= 0).all() and left > -1e-9) or (left > 1e-9 and not rest.any()):
        raise InputError(f"Priors are non-negative and sum to 1 over all classes; got {changes}.")
    rest *= max(left, 0) / (rest.sum() or 1)
    rest[codes] = values
    return rest
