"""A latent-class posterior, which predicts by averaging over its draws."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.dataset import Data, Dataset, encode
from samefold.data.distinct import distinct_rows
from samefold.data.schema import Codes, Floats, Schema
from samefold.distribution import Distribution, query_arguments
from samefold.enumeration import joint_states, log_sum_exp
from samefold.evidence import Given, state_index
from samefold.posterior.diagnostics import Diagnostics, diagnose
from samefold.posterior.draws import MixtureDraws, Point, draw_rows
from samefold.posterior.export import mixture_groups
from samefold.posterior.intervals import interval_table
from samefold.posterior.stacks import to_container


@dataclass(frozen=True, eq=False, repr=False)
class MixturePosterior(Distribution):
    """The posterior predictive: the log of the mean likelihood over draws.

    Attributes:
        data: The rows that it was fitted to.
        draws: The aligned draws.
        concentration: The prior on the weights.
        alpha: The prior on the tables.
    """

    data: Dataset
    draws: MixtureDraws
    concentration: float
    alpha: float

    def __repr__(self) -> str:
        chains, draws, k = self.draws.weights.shape
        return f"MixturePosterior(k={k}, {chains} chains of {draws} draws)"

    @property
    def schema(self) -> Schema:
        return self.data.schema

    @property
    def n_parameters(self) -> int:
        """The number of free parameters in one draw."""
        k, states = self.draws.profiles.shape[2:]
        return k - 1 + k * (states - len(self.schema))

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """R-hat, effective sample size, divergences and modes."""
        return diagnose(self.draws)

    @property
    def warnings(self) -> list[str]:
        """Empty if the chains converged."""
        problems = self.diagnostics.problems
        return [f"Not converged: {'; '.join(problems)}."] if problems else []

    def to_arviz(self, *, seed: int = 0) -> Any:
        """The installed ArviZ's own container. `seed` drives the prior and predictive groups."""
        rng = np.random.default_rng(seed)
        groups = mixture_groups(self.data, self.draws, self.concentration, self.alpha, rng)
        return to_container(groups)

    def responsibilities(self, data: Data) -> pd.DataFrame:
        """P(class | row) under the posterior predictive, shape (rows, k)."""
        blocks = self.draws.class_scores(self.schema, encode(data, self.schema).columns)
        scores = np.concatenate([log_sum_exp(block, axis=2) for block in blocks])
        shares = np.exp(scores - log_sum_exp(scores, axis=1)[:, None])
        index = data.index if isinstance(data, pd.DataFrame) else None
        return pd.DataFrame(shares, index).rename_axis(columns="component")

    def query_interval(
        self, columns: Hashable | Sequence[Hashable], given: Given = None, *, level: float = 0.95
    ) -> pd.DataFrame:
        """A query's posterior mean and equal-tailed credible interval, by state."""
        targets, row = query_arguments(self.schema, columns, given)
        states = joint_states(self.schema.cardinalities[list(targets)])
        rows = row.repeat(states.shape[1], axis=1)
        rows[list(targets)] = states
        scores = self.draws.log_likelihood(self.schema, rows).reshape(-1, rows.shape[1])
        answers = np.exp(scores - log_sum_exp(scores, axis=1)[:, None])
        return interval_table(answers, state_index(self.schema, targets), level, "k")

    def _log_prob(self, columns: Codes) -> Floats:
        rows = distinct_rows(columns)
        blocks = self.draws.class_scores(self.schema, rows.columns)
        totals = np.concatenate([log_sum_exp(b.reshape(len(b), -1), axis=1) for b in blocks])
        return totals[rows.which] - np.log(self.draws.weights[..., 0].size)

    def _log_marginal(self, columns: Codes) -> Floats:
        return self._log_prob(columns)

    def _sample(self, n: int, rng: np.random.Generator) -> Codes:
        profiles = self.draws.profiles.reshape(self.draws.weights.size, -1)
        return draw_rows(self.schema, Point(self.draws.weights.ravel(), profiles), n, rng)
