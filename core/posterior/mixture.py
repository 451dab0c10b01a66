"""A latent-class posterior, which predicts by averaging over its draws."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from samefold.data.dataset import Dataset
from samefold.distributions.evidence import Given
from samefold.posterior.arviz_versions import to_container
from samefold.posterior.diagnostics import Diagnostics, diagnose
from samefold.posterior.export import mixture_groups
from samefold.posterior.intervals import query_interval
from samefold.posterior.predictive import ClassMixture


@dataclass(frozen=True, eq=False, repr=False)
class MixturePosterior(ClassMixture):
    """Aligned posterior draws, with the rows and priors behind them.

    Attributes:
        data: The rows that it was fitted to.
        concentration: The prior on the weights.
        alpha: The prior on the tables.
    """

    data: Dataset
    concentration: float
    alpha: float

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

    def query_interval(
        self, columns: Hashable | Sequence[Hashable], given: Given = None, *, level: float = 0.95
    ) -> pd.DataFrame:
        """A query's posterior mean and equal-tailed credible interval, by state."""
        scores = partial(self.draws.log_likelihood, self.schema)
        return query_interval(scores, self.schema, columns, given, level, "k")
