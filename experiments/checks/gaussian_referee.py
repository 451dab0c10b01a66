"""The referee's answers for real columns: textbook formulas in pure Python.

A row is a sequence of numbers, with NaN for a blank. A matrix is a list of its lines.
"""

from collections.abc import Sequence
from math import exp, fsum, isnan, lgamma, log, pi, sqrt
from typing import NamedTuple

Vector = Sequence[float]
Matrix = Sequence[Vector]


def block(matrix: Matrix, lines: Sequence[int], columns: Sequence[int]) -> list[list[float]]:
    """Some lines and columns of a matrix."""
    return [[matrix[line][column] for column in columns] for line in lines]


def dot(one: Vector, other: Vector) -> float:
    """The sum of products."""
    return fsum(a * b for a, b in zip(one, other, strict=True))


def eliminated(matrix: Matrix, right: Vector) -> list[list[float]]:
    """[matrix | right] after Gauss-Jordan elimination, which a covariance survives unpivoted."""
    lines = [[*line, value] for line, value in zip(matrix, right, strict=True)]
    for place in range(len(lines)):
        pivot = lines[place]
        for other in range(len(lines)):
            if other != place:
                factor = lines[other][place] / pivot[place]
                lines[other] = [a - factor * b for a, b in zip(lines[other], pivot, strict=True)]
    return lines


def solve(matrix: Matrix, right: Vector) -> list[float]:
    """The x for which matrix x = right."""
    return [line[-1] / line[place] for place, line in enumerate(eliminated(matrix, right))]


def log_determinant(matrix: Matrix) -> float:
    """Of a positive definite matrix."""
    lines = eliminated(matrix, [0.0] * len(matrix))
    return fsum(log(line[place]) for place, line in enumerate(lines))


class Normal(NamedTuple):
    """A normal distribution over some columns."""

    mean: Vector
    covariance: Matrix

    @classmethod
    def fitted(cls, rows: Matrix, weights: Vector | None = None) -> "Normal":
        """By maximum likelihood."""
        weights = [1.0] * len(rows) if weights is None else weights
        total, columns = fsum(weights), list(zip(*rows, strict=True))
        mean = [dot(weights, column) / total for column in columns]
        centred = [
            [x - centre for x in column] for column, centre in zip(columns, mean, strict=True)
        ]
        weighted = [[w * x for w, x in zip(weights, column, strict=True)] for column in centred]
        return cls(mean, [[dot(one, other) / total for other in centred] for one in weighted])

    def log_density(self, row: Vector) -> float:
        """Of the row's numbers. A blank's line and column are struck from the covariance."""
        known = [column for column, value in enumerate(row) if not isnan(value)]
        covariance = block(self.covariance, known, known)
        residual = [row[column] - self.mean[column] for column in known]
        distance = dot(residual, solve(covariance, residual))
        return -(len(known) * log(2 * pi) + log_determinant(covariance) + distance) / 2

    def regression(self, child: int, parents: Sequence[int]) -> tuple[float, list[float], float]:
        """A column given others: the intercept, the slopes and the residual variance."""
        cross = [self.covariance[parent][child] for parent in parents]
        slopes = solve(block(self.covariance, parents, parents), cross)
        intercept = self.mean[child] - dot(slopes, [self.mean[parent] for parent in parents])
        return intercept, slopes, self.covariance[child][child] - dot(slopes, cross)

    def conditional(self, child: int, row: Vector) -> tuple[float, float]:
        """A column's mean and deviation, given the row's other numbers."""
        known = [column for column, value in enumerate(row) if column != child and not isnan(value)]
        intercept, slopes, variance = self.regression(child, known)
        return intercept + dot(slopes, [row[column] for column in known]), sqrt(variance)

    def diagonal(self) -> "Normal":
        """The same margins, with no correlation."""
        lines = enumerate(self.covariance)
        return Normal(self.mean, [[x * (i == j) for j, x in enumerate(line)] for i, line in lines])


def network_normal(rows: Matrix, graph: Sequence[Sequence[int]]) -> Normal:
    """The joint of a graph's fitted regressions. Every parent must come before its child."""
    fitted, size = Normal.fitted(rows), len(graph)
    covariance = [[0.0] * size for _ in graph]
    for child, parents in enumerate(graph):
        _, slopes, variance = fitted.regression(child, parents)
        for other in range(child + 1):
            shared = dot(slopes, [covariance[parent][other] for parent in parents])
            covariance[child][other] = covariance[other][child] = shared
        covariance[child][child] += variance
    return Normal(fitted.mean, covariance)


class Mixture(NamedTuple):
    """Weighted normals."""

    weights: Vector
    normals: Sequence[Normal]

    @classmethod
    def maximised(cls, rows: Matrix, responsibilities: Matrix, covariance: str) -> "Mixture":
        """The M-step, for a "full", "diagonal" or "tied" covariance."""
        by_component = list(zip(*responsibilities, strict=True))
        weights = [fsum(shares) / len(rows) for shares in by_component]
        normals = [Normal.fitted(rows, shares) for shares in by_component]
        if covariance == "diagonal":
            normals = [normal.diagonal() for normal in normals]
        if covariance == "tied":
            columns = range(len(rows[0]))
            pooled = [
                [dot(weights, [one.covariance[i][j] for one in normals]) for j in columns]
                for i in columns
            ]
            normals = [Normal(normal.mean, pooled) for normal in normals]
        return cls(weights, normals)

    def _log_terms(self, row: Vector) -> list[float]:
        return [log(weight) + normal.log_density(row) for weight, normal in zip(*self, strict=True)]

    def log_density(self, row: Vector) -> float:
        """Of the row's numbers."""
        top = max(terms := self._log_terms(row))
        return top + log(fsum(exp(term - top) for term in terms))

    def responsibilities(self, row: Vector) -> list[float]:
        """The E-step for one row."""
        total = self.log_density(row)
        return [exp(term - total) for term in self._log_terms(row)]


def log_likelihood(rows: Matrix, child: int, parents: Sequence[int]) -> float:
    """A regression's maximum log-likelihood."""
    variance = Normal.fitted(rows).regression(child, parents)[2]
    return -len(rows) * (log(2 * pi * variance) + 1) / 2


def family_score(rows: Matrix, score: str, child: int, parents: Sequence[int]) -> float:
    """BIC, AIC or BGe in nats."""
    if score == "bge":
        return _log_evidence(rows, [*parents, child]) - _log_evidence(rows, parents)
    cost = log(len(rows)) / 2 if score == "bic" else 1.0
    return log_likelihood(rows, child, parents) - cost * (len(parents) + 2)


def _log_evidence(rows: Matrix, columns: Sequence[int]) -> float:
    """The marginal likelihood of some columns under the normal-Wishart prior of BGe.

    The prior has the sample mean, with a weight of one row; d + 2 degrees of freedom; and the scale
    matrix t I, where t = weight (freedom - d - 1) / (weight + 1).
    """
    n, d, size = len(rows), len(rows[0]), len(columns)
    weight, freedom = 1.0, d + 2.0
    t, own = weight * (freedom - d - 1) / (weight + 1), freedom - d + size
    covariance = Normal.fitted(rows).covariance
    posterior = [[n * covariance[i][j] + t * (i == j) for j in columns] for i in columns]
    gammas = fsum(lgamma((n + own - i) / 2) - lgamma((own - i) / 2) for i in range(size))
    constants = size * (log(weight / (n + weight)) - n * log(pi) + own * log(t)) / 2
    return constants + gammas - (n + own) * log_determinant(posterior) / 2
