"""Densities as a user might write them: right ones, and each with one fault planted in it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from outside import OnlyScores
from scipy.special import logsumexp, softmax


def numbers(data):
    return np.column_stack([data.measurements[name] for name in data.schema.names])


@dataclass
class Normals:
    names: tuple
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def constant(self):
        return len(self.names) * np.log(2 * np.pi)

    def terms(self, rows):
        residuals = rows[:, None] - self.means
        distances = np.einsum(
            "rki,kij,rkj->rk", residuals, np.linalg.inv(self.covariances), residuals
        )
        log_determinants = np.linalg.slogdet(self.covariances)[1]
        return np.log(self.weights) - (self.constant() + log_determinants + distances) / 2

    def log_prob(self, data):
        return logsumexp(self.terms(numbers(data)), axis=1)

    def factors(self):
        return np.linalg.cholesky(self.covariances)

    def sample(self, n, *, seed=0):
        rng = np.random.default_rng(seed)
        chosen = rng.choice(len(self.weights), n, p=self.weights)
        noise = np.einsum(
            "rij,rj->ri", self.factors()[chosen], rng.normal(size=(n, len(self.names)))
        )
        return pd.DataFrame(self.means[chosen] + noise, columns=list(self.names))


@dataclass(frozen=True)
class Mixture:
    """EM from rows that are cut by their rank in the last column."""

    k: int = 2
    steps: int = 60
    ridge: float = 1e-3

    takes_real_columns = is_deterministic = True
    fit_type = Normals

    def fit(self, data, *, seed=0):
        rows = numbers(data)
        shares = np.eye(self.k)[rows[:, -1].argsort().argsort() * self.k // len(rows)]
        for _ in range(self.steps):
            means = shares.T @ rows / shares.sum(axis=0)[:, None]
            covariances = [
                self.covariance(rows, *pair) for pair in zip(shares.T, means, strict=True)
            ]
            covariances += self.ridge * np.diag(rows.var(axis=0))
            fitted = self.fit_type(data.schema.names, self.weights(shares), means, covariances)
            shares = softmax(fitted.terms(rows), axis=1)
        return fitted

    def weights(self, shares):
        return shares.mean(axis=0)

    def covariance(self, rows, shares, mean):
        return (rows - mean).T * shares @ (rows - mean) / shares.sum()


class DiagonalMixture(Mixture):
    def covariance(self, rows, shares, mean):
        return np.diag(shares @ (rows - mean) ** 2 / shares.sum())


class Transformed:
    """A normal over a function of each column."""

    takes_real_columns = True

    def curve(self, rows, train):
        """The function's values, and the log of its slope."""
        return np.log(rows), -np.log(rows)

    def fit(self, data, *, seed=0):
        train = numbers(data)
        values = self.curve(train, train)[0]
        normal = Normals(
            data.schema.names, np.ones(1), values.mean(axis=0)[None], np.cov(values.T)[None]
        )

        def log_prob(rows):
            values, log_slopes = self.curve(numbers(rows), train)
            return normal.terms(values)[:, 0] + log_slopes.sum(axis=1)

        return OnlyScores(log_prob)


class Kernels:
    """A bandwidth in the columns' own units is right, though it depends on them."""

    takes_real_columns = True

    def fit(self, data, *, seed=0):
        centres = numbers(data)[:100]
        spreads = np.tile(np.diag([0.3, 3.0]) ** 2, (len(centres), 1, 1))
        return OnlyScores(
            Normals(
                data.schema.names, np.full(len(centres), 1 / len(centres)), centres, spreads
            ).log_prob
        )


class Independent:
    """A normal for each real column, and a table for each other one. It takes counts and blanks."""

    takes_real_columns = takes_weights = fits_unobserved_cells = is_deterministic = True

    def moments(self, values, weights):
        mean = np.average(values, weights=weights)
        return mean, np.average((values - mean) ** 2, weights=weights)

    def of_blank(self, variance):
        return 0.0

    def fit(self, data, *, seed=0):
        names = data.schema.real_names
        normals = {name: self.moments(data.measurements[name], data.frequencies) for name in names}
        tables = {
            at: np.bincount(data.columns[at], data.frequencies, len(variable.states)) + 1
            for at, variable in enumerate(data.schema)
            if variable.kind != "real"
        }

        def log_prob(rows):
            total = np.zeros(len(rows))
            for at, counts in tables.items():
                total += np.append(np.log(counts / counts.sum()), 0)[rows.columns[at]]
            for name, (mean, variance) in normals.items():
                squares = (rows.measurements[name] - mean) ** 2 / variance
                scores = -(squares + np.log(2 * np.pi * variance)) / 2
                total += np.where(np.isnan(scores), self.of_blank(variance), scores)
            return total

        return OnlyScores(log_prob)


def hidden(model):
    """The same model, whose fit shows nothing but `log_prob`."""

    class Hidden:
        takes_real_columns = is_deterministic = True

        def fit(self, data, *, seed=0):
            return OnlyScores(model.fit(data, seed=seed).log_prob)

    return Hidden()


# The faults.


class ForgetsTheLogsJacobian(Transformed):
    def curve(self, rows, train):
        return np.log(rows), np.zeros_like(rows)


class ForgetsTheScalersJacobian(Transformed):
    def curve(self, rows, train):
        return (rows - train.mean(axis=0)) / train.std(axis=0), np.zeros_like(rows)


class NoTwoPi(Mixture):
    class fit_type(Normals):
        def constant(self):
            return 0.0


class OneTwoPi(Mixture):
    class fit_type(Normals):
        def constant(self):
            return np.log(2 * np.pi)


class SamplesWithoutCorrelations(Mixture):
    class fit_type(Normals):
        def factors(self):
            return np.sqrt(self.covariances * np.eye(len(self.names)))


class SamplesWithVariances(DiagonalMixture):
    class fit_type(Normals):
        def factors(self):
            return self.covariances


class DividesByAllRows(Mixture):
    def covariance(self, rows, shares, mean):
        return (rows - mean).T * shares @ (rows - mean) / len(rows)


class IgnoresResponsibilities(Mixture):
    def covariance(self, rows, shares, mean):
        return np.cov(rows.T)


class StoresDeviations(DiagonalMixture):
    def covariance(self, rows, shares, mean):
        return np.sqrt(super().covariance(rows, shares, mean))


class CentresOnTheGrandMean(Mixture):
    def covariance(self, rows, shares, mean):
        return super().covariance(rows, shares, rows.mean(axis=0))


class FrozenWeights(Mixture):
    def weights(self, shares):
        return np.full(self.k, 1 / self.k)


class CountsOnlyInTheMean(Independent):
    def moments(self, values, weights):
        return np.average(values, weights=weights), values.var()


class FillsBlanksWithTheMean(Independent):
    def of_blank(self, variance):
        return -np.log(2 * np.pi * variance) / 2


class CentresInPlace(Mixture):
    def fit(self, data, *, seed=0):
        fitted = super().fit(data)
        for values in data.measurements.values():
            values -= values.mean()
        return fitted
