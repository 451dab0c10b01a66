"""Bayes' theorem for one prediction, step by step."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.dataset import Data
from samefold.data.schema import Floats, Variable
from samefold.distributions.base import Distribution, query_arguments
from samefold.distributions.enumeration import log_sum_exp
from samefold.distributions.evidence import Given, require_possible, state_index
from samefold.errors import InputError


class Classifies(Distribution):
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
        """Each class's `prior`, `likelihood`, `evidence` and `posterior` given some features.

        Args:
            features: Raw values by column. Columns that are left out are summed out.
            prior: What if these classes had these priors? The others share what is left.
            counts: What if this many of a class's training rows had these features?
        """
        return explain(self, self.target, features, prior, counts, self.class_counts)


def explain(
    fitted: Distribution,
    target: Hashable,
    features: Given,
    prior: Mapping[Any, float] | None = None,
    counts: Mapping[Any, float] | None = None,
    class_counts: Floats | None = None,
) -> pd.DataFrame:
    """`Classifies.explain` for any distribution. `counts` needs each class's number of rows."""
    targets, row = query_arguments(fitted.schema, [target], features)
    variable, priors = fitted.schema[target], fitted.query([target]).to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.where(priors > 0, fitted._log_joint(row, targets)[0] - np.log(priors), -np.inf)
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
            logs[code] = np.log(count / size)
        priors = _changed(variable, priors, prior) if prior else priors
        log_joint = logs + np.log(priors)
    log_evidence = log_sum_exp(log_joint[None], axis=1)
    require_possible(fitted.schema, row, log_evidence)
    steps = {
        "prior": priors,
        "likelihood": np.exp(logs),
        "evidence": np.exp(log_evidence[0]),
        "posterior": np.exp(log_joint - log_evidence),
    }
    return pd.DataFrame(steps, state_index(fitted.schema, targets))


def _changed(variable: Variable, priors: Floats, changes: Mapping[Any, float]) -> Floats:
    codes, values = list(map(variable.code, changes)), np.array(list(changes.values()), float)
    rest = priors.copy()
    rest[codes] = 0
    left = 1 - values.sum()
    if not ((values >= 0).all() and left > -1e-9) or (left > 1e-9 and not rest.any()):
        raise InputError(f"Priors are non-negative and sum to 1 over all classes; got {changes}.")
    rest *= max(left, 0) / (rest.sum() or 1)
    rest[codes] = values
    return rest
