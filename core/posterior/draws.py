"""Draws of a latent-class model's parameters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samefold.data.distinct import one_hot
from samefold.data.schema import Codes, Floats, Schema
from samefold.distributions.enumeration import log_sum_exp

_VALUES_PER_BLOCK = 2**20
_SMALLEST = 1e-300


class Point(NamedTuple):
    """One value of the parameters: weights (k,) and profiles (k, all states)."""

    weights: Floats
    profiles: Floats


@dataclass(frozen=True, eq=False)
class MixtureDraws:
    """Chains of draws.

    Attributes:
        weights: Class weights, shape (chains, draws, k).
        profiles: P(state | class) with every column's states end to end, shape
            (chains, draws, k, all states).
        stats: The sampler's statistics, each of shape (chains, draws).
    """

    weights: Floats
    profiles: Floats
    stats: Mapping[str, np.ndarray]

    @classmethod
    def joined(cls, runs: Sequence["MixtureDraws"]) -> "MixtureDraws":
        """Several runs' chains side by side."""
        stats = {name: np.concatenate([run.stats[name] for run in runs]) for name in runs[0].stats}
        weights = np.concatenate([run.weights for run in runs])
        return cls(weights, np.concatenate([run.profiles for run in runs]), stats)

    def thinned(self, step: int) -> "MixtureDraws":
        """Every `step`-th draw of each chain."""
        stats = {name: values[:, ::step] for name, values in self.stats.items()}
        return MixtureDraws(self.weights[:, ::step], self.profiles[:, ::step], stats)

    def last(self, chain: int) -> Point:
        """Where a chain ended."""
        return Point(self.weights[chain, -1], self.profiles[chain, -1])

    def parameters(self) -> Floats:
        """Weights, then profiles, shape (chains, draws, parameters)."""
        return np.concatenate([self.weights, self.profiles.reshape(*self.weights.shape[:2], -1)], 2)

    def log_prior(self, concentration: float, alpha: float) -> Floats:
        """The prior's log density over log-ratios, up to a constant; shape (chains, draws)."""
        weights, profiles = safe_log(self.weights), safe_log(self.profiles)
        return concentration * weights.sum(axis=2) + alpha * profiles.sum(axis=(2, 3))

    def class_scores(self, schema: Schema, columns: Codes) -> Iterator[Floats]:
        """log P(row, class | draw) for blocks of rows, each of shape (rows, k, all draws)."""
        k, states = self.profiles.shape[2:]
        log_profiles = safe_log(self.profiles.reshape(-1, k, states).transpose(2, 1, 0))
        log_profiles = log_profiles.reshape(states, -1)
        log_weights = safe_log(self.weights.reshape(-1, k).T)
        step = max(16, _VALUES_PER_BLOCK // max(log_weights.size, states))
        for start in range(0, columns.shape[1], step):
            scores = one_hot(schema, columns[:, start : start + step]) @ log_profiles
            scores = scores.reshape(-1, *log_weights.shape)
            yield np.add(scores, log_weights, out=scores)

    def log_likelihood(self, schema: Schema, columns: Codes) -> Floats:
        """log P(row | draw) with the class summed out, shape (chains, draws, rows)."""
        blocks = [log_sum_exp(block, axis=1) for block in self.class_scores(schema, columns)]
        return np.concatenate(blocks).T.reshape(*self.weights.shape[:2], -1)


def safe_log(probabilities: Floats) -> Floats:
    """The logarithm of draws, which may have underflowed to 0."""
    return np.log(np.maximum(probabilities, _SMALLEST))


def dirichlet(concentrations: Floats, first: np.ndarray, rng: np.random.Generator) -> Floats:
    """Dirichlet draws over the stretches `first[i]:first[i + 1]` of the last axis."""
    # Gamma(a) is Gamma(a + 1) U^(1/a); in logarithms a tiny a cannot give 0 / 0.
    logs = np.log(rng.standard_gamma(concentrations + 1))
    logs -= rng.standard_exponential(logs.shape) / concentrations
    return softmax_within(logs, first)


def softmax_within(logs: Floats, first: np.ndarray) -> Floats:
    """Exponentials that sum to 1 over each stretch `first[i]:first[i + 1]` of the last axis."""
    sizes, values = np.diff(first), np.empty(logs.shape)
    for size in np.unique(sizes):
        places = first[:-1][sizes == size] + np.arange(size)[:, None]
        own = logs[..., places]
        own = np.exp(own - own.max(axis=-2, keepdims=True))
        values[..., places] = own / own.sum(axis=-2, keepdims=True)
    return values


def prior_draws(
    schema: Schema, k: int, concentration: float, alpha: float, draws: int, rng: np.random.Generator
) -> MixtureDraws:
    """One chain of independent draws from the prior."""
    weights = dirichlet(np.full((1, draws, k), concentration), np.array([0, k]), rng)
    first = schema.first_state
    return MixtureDraws(
        weights, dirichlet(np.full((1, draws, k, first[-1]), alpha), first, rng), {}
    )


def draw_rows(schema: Schema, point: Point, rows: int, rng: np.random.Generator) -> Codes:
    """Rows from the mixture with these weights and profiles, shape (columns, rows)."""
    classes = rng.choice(len(point.weights), rows, p=point.weights / point.weights.sum())
    columns = np.zeros((len(schema), rows), dtype=np.int16)
    for codes, start, size in zip(columns, schema.first_state, schema.cardinalities, strict=False):
        left = rng.random(rows)
        for state in range(start, start + size - 1):
            left -= point.profiles[classes, state]
            codes += left >= 0
    return columns
