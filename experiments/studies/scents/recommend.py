"""The plausible item sets with the highest expected rating."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.dataset import Dataset
from samefold.data.schema import Codes, Floats
from samefold.distributions.base import Distribution
from samefold.distributions.evidence import given_row, require_possible
from samefold.errors import InputError
from samefold.native.bayes.regression import LinearPosterior


@dataclass(frozen=True)
class Preferences:
    """What a user wants.

    Attributes:
        have: Items that a set must have.
        avoid: Items that it must not have.
        like: Soft priors between 0 and 1. A prior p multiplies the odds of the item by
            p / (1 - p), so 0.5 changes nothing.
    """

    have: tuple[Hashable, ...] = ()
    avoid: tuple[Hashable, ...] = ()
    like: Mapping[Any, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for item in set(self.have) & set(self.avoid):
            raise InputError(f"{item!r} is both wanted and avoided.")
        for item, prior in self.like.items():
            if not 0 < prior < 1:
                raise InputError(f"The soft prior of {item!r} lies between 0 and 1; got {prior}.")

    @property
    def items(self) -> list[Hashable]:
        """Every item that is mentioned."""
        return [*self.have, *self.avoid, *self.like]


def recommend(
    fitted: Distribution,
    ratings: LinearPosterior,
    preferences: Preferences,
    *,
    count: int = 5,
    plausibility: float = 0.02,
) -> pd.DataFrame:
    """The `count` best-rated sets among the plausible ones, with 95% intervals.

    A set is plausible if, under the model and the preferences, it is at least `plausibility`
    times as probable as the most probable set. The search is exact.
    """
    schema = fitted.schema
    wishes = dict.fromkeys(preferences.have, 1) | dict.fromkeys(preferences.avoid, 0)
    row, odds = given_row(schema, wishes), np.zeros(len(schema))
    require_possible(schema, row, fitted.log_evidence(Dataset(schema, row)))
    for item, prior in preferences.like.items():
        odds[schema.position(item)] = np.log(prior / (1 - prior))
    sets, scores = _plausible_sets(fitted, row, odds, np.log(plausibility))
    expected = ratings.mean(sets.T * 1.0)
    best = np.argsort(-expected, kind="stable")[:count]
    chosen, names = sets.T[best] * 1.0, np.array(schema.names, dtype=object)
    margin, spread = ratings.half_width(chosen), ratings.half_width(chosen, new_row=True)
    table = {
        "items": [", ".join(map(str, names[own > 0])) or "(none)" for own in chosen],
        "rating": expected[best],
        "lower": expected[best] - margin,
        "upper": expected[best] + margin,
        "one_lower": expected[best] - spread,
        "one_upper": expected[best] + spread,
        "plausibility": np.exp(scores[best] - scores.max()),
    }
    return pd.DataFrame(table)


def _plausible_sets(
    fitted: Distribution, row: Codes, odds: Floats, log_ratio: float
) -> tuple[Codes, Floats]:
    """Fix one item at a time. A partial set's probability bounds that of all its completions."""

    def bounds(sets: Codes) -> Floats:
        tilt = np.where(sets < 0, odds.clip(min=0)[:, None], odds[:, None] * sets).sum(axis=0)
        return fitted.log_evidence(Dataset(fitted.schema, sets)) + tilt

    guess = Dataset.from_frame(fitted.impute(Dataset(fitted.schema, row))).columns
    floor, sets = bounds(guess)[0] + log_ratio, row
    for position in np.flatnonzero(row[:, 0] < 0):
        sets = sets.repeat(2, axis=1)
        sets[position] = np.arange(sets.shape[1]) % 2
        sets = sets[:, bounds(sets) >= floor]
    scores = bounds(sets)
    kept = scores >= scores.max() + log_ratio
    return sets[:, kept], scores[kept]
