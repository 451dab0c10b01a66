"""Users' densities, right and wrong, that show the harness nothing but `log_prob`."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

import samefold as sf


def compare(*args, **options):
    return sf.compare(*args, workers=0, progress=False, **options)


@dataclass(frozen=True)
class Scorer:
    score: object
    scored_columns: tuple

    def log_prob(self, data):
        return np.asarray(self.score(data.to_values()), dtype=float).reshape(len(data))


@dataclass(frozen=True)
class Formula:
    """Scores a DataFrame by a formula, and learns nothing."""

    score: object
    scored_columns: tuple | None = None
    takes_real_columns: bool = True
    is_deterministic = True

    def fit(self, data, *, seed=0):
        return Scorer(self.score, self.scored_columns or data.schema.names)


@dataclass(frozen=True)
class Normal:
    """A normal over the columns, their logarithms or their z-scores."""

    scale: str = "own"
    has_jacobian: bool = True
    takes_real_columns: bool = True
    is_deterministic = True

    def fit(self, data, *, seed=0):
        train = data.to_values().to_numpy(float)

        def scaled(x):
            if self.scale == "log":
                return np.log(x), -np.log(x).sum(axis=1)
            if self.scale == "z":
                return (x - train.mean(axis=0)) / train.std(axis=0), -np.log(
                    train.std(axis=0)
                ).sum()
            return x, 0.0

        z = scaled(train)[0]
        normal = stats.multivariate_normal(z.mean(axis=0), np.cov(z.T))

        def score(frame):
            z, log_jacobian = scaled(frame.to_numpy(float))
            return normal.logpdf(z) + self.has_jacobian * log_jacobian

        return Scorer(score, data.schema.names)


@dataclass(frozen=True)
class Kernels:
    """A share of narrow normals on the training rows, and the rest a normal over them all.

    With `by_column`, each column has its own kernels and the columns are independent.
    """

    width: float
    share: float = 1.0
    by_column: bool = False
    takes_real_columns = True
    is_deterministic = True

    def fit(self, data, *, seed=0):
        train = data.to_values().to_numpy(float)

        def mixed(x, train):
            squares = (((x[:, None] - train) / self.width) ** 2).sum(axis=2)
            narrow = np.logaddexp.reduce(-squares / 2, axis=1) - np.log(len(train))
            narrow -= x.shape[1] * np.log(self.width * np.sqrt(2 * np.pi))
            if self.share == 1:
                return narrow
            wide = stats.multivariate_normal(train.mean(axis=0), np.cov(train.T)).logpdf(x)
            return np.logaddexp(np.log(self.share) + narrow, np.log(1 - self.share) + wide)

        def score(frame):
            x = frame.to_numpy(float)
            if self.by_column:
                return sum(mixed(x[:, [at]], train[:, [at]]) for at in range(x.shape[1]))
            return mixed(x, train)

        return Scorer(score, data.schema.names)
