"""Latent classes: EM steps, and the exact posterior of a tiny table."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from math import exp, lgamma, prod

from samefold.experiments.checks.referee.counting import Row, Sample

Profiles = list[list[list[float]]]
"""P(state | class), indexed [class][column][state]."""


def class_probabilities(weights: Sequence[float], profiles: Profiles, row: Row) -> list[float]:
    """P(class, row) for each class."""
    return [
        weight * prod(table[code] for table, code in zip(profile, row, strict=True))
        for weight, profile in zip(weights, profiles, strict=True)
    ]


def em_step(
    sample: Sample, weights: Sequence[float], profiles: Profiles, alpha: float
) -> tuple[list[float], Profiles]:
    """One step, with a pseudo-count in the tables and none in the weights."""
    masses = [0.0] * len(weights)
    counts = [[[alpha] * size for size in sample.sizes] for _ in weights]
    for row, repeats in Counter(sample.rows).items():
        joint = class_probabilities(weights, profiles, row)
        for own, value in enumerate(joint):
            masses[own] += (share := repeats * value / sum(joint))
            for column, code in enumerate(row):
                counts[own][column][code] += share
    tables = [[[cell / sum(table) for cell in table] for table in own] for own in counts]
    return [mass / len(sample.rows) for mass in masses], tables


def posterior_predictive(
    sample: Sample, k: int, alpha: float, concentration: float, rows: Sequence[Row]
) -> list[float]:
    """The posterior mean probability of some rows, over every assignment of rows to classes."""
    total, sums = 0.0, [0.0] * len(rows)
    for classes in product(range(k), repeat=len(sample.rows)):
        log_mass, weights, profiles = 0.0, [], []
        for own in range(k):
            members = [row for row, c in zip(sample.rows, classes, strict=True) if c == own]
            log_mass += lgamma(len(members) + concentration)
            weights.append((len(members) + concentration) / (len(classes) + k * concentration))
            tables = []
            for column, size in enumerate(sample.sizes):
                cells = [alpha + sum(row[column] == s for row in members) for s in range(size)]
                log_mass += sum(map(lgamma, cells)) - lgamma(sum(cells))
                tables.append([cell / sum(cells) for cell in cells])
            profiles.append(tables)
        total += (mass := exp(log_mass))
        for index, row in enumerate(rows):
            sums[index] += mass * sum(class_probabilities(weights, profiles, row))
    return [value / total for value in sums]
