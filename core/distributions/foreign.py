"""Queries for a fitted model that has only `log_prob`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.matching import encode
from samefold.data.schema import Codes, Floats, Schema
from samefold.distributions.base import Distribution
from samefold.errors import UnsupportedError
from samefold.protocol import Samples


def as_distribution(fitted: Any, schema: Schema) -> Distribution:
    """A fitted model with `query`, `predict_proba` and `impute`, by enumeration if need be."""
    return fitted if isinstance(fitted, Distribution) else _Foreign(fitted, schema)


@dataclass(frozen=True, eq=False)
class _Foreign(Distribution):
    fitted: Any
    space: Schema

    @property
    def schema(self) -> Schema:
        return self.space

    def _log_prob(self, columns: Codes) -> Floats:
        return np.asarray(self.fitted.log_prob(Dataset(self.space, columns)), dtype=np.float64)

    def _sample(self, n: int, rng: np.random.Generator) -> Codes:
        if not isinstance(self.fitted, Samples):
            raise UnsupportedError("This model has no `sample` method.")
        return encode(self.fitted.sample(n, seed=int(rng.integers(2**31))), self.space).columns
