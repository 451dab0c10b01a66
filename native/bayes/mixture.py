"""The Bayesian latent-class model, sampled from scratch."""

from dataclasses import dataclass

import numpy as np

from samefold.data.distinct import DistinctRows, distinct_rows
from samefold.data.schema import Schema
from samefold.native.bayes.chain import Sampler
from samefold.posterior.draws import Point
from samefold.posterior.sampler import MixtureSampler, RunChain


@dataclass(frozen=True, kw_only=True)
class BayesianMixture(MixtureSampler):
    """The model and priors of pymc.mixture, by Gibbs sweeps and Hamiltonian trajectories."""

    def prepare(self, schema: Schema) -> None:
        """Load the kernels by running a tiny chain."""
        rows = distinct_rows(np.array([[0, 1]], dtype=np.int16))
        run = self.chain_runner(Schema.from_states({0: (0, 1)}), rows)
        run(Point(np.full(2, 0.5), np.full((2, 2), 0.5)), 20, 2, 0)

    def chain_runner(self, schema: Schema, rows: DistinctRows) -> RunChain:
        return Sampler(schema, rows, self.alpha, self.concentration).run
