"""Generated tables, each with a feature that implementations get wrong."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from samefold.data.dataset import Dataset
from samefold.data.encoding import REAL, bin_codes, binned_variable
from samefold.data.schema import UNOBSERVED, Floats, Ints, Schema
from samefold.data.sequences import Sequences
from samefold.latent_class.draws import draw_rows, prior_draws
from samefold.native.networks import random_network
from samefold.numerics import joint_states


def drawn(sizes: tuple[int, ...], rows: int, seed: int = 0) -> Dataset:
    """Rows with these state counts, in which each column leans on two earlier ones."""
    rng, columns = np.random.default_rng(seed), np.zeros((len(sizes), rows), dtype=np.int16)
    for child, size in enumerate(sizes):
        parents = rng.permutation(child)[:2]
        follows = columns[parents[0]] % size if child else rng.integers(size, size=rows)
        nudged = (follows + columns[parents[-1]]) % size if child else follows
        noise = rng.choice(size, rows, p=rng.dirichlet(np.full(size, 2.0)))
        source = rng.choice(3, rows, p=[0.55, 0.15, 0.3])
        columns[child] = np.choose(source, [follows, nudged, noise])
    return Dataset(_schema(sizes), columns)


def close_calls(sizes: tuple[int, ...], seed: int = 0) -> Dataset:
    """Columns that only chance links, so that any other measure of a link picks other links.

    Each row comes several times, which makes the cost of that choice outweigh the smoothing.
    """
    schema, rng = _schema(sizes), np.random.default_rng(seed)
    margins = prior_draws(schema, 1, 5.0, 3.0, 1, rng).last(0)
    return Dataset(schema, draw_rows(schema, margins, 400, rng).repeat(15, axis=1))


def zigzag(sizes: tuple[int, ...], rows: int, seed: int = 0) -> Dataset:
    """A strong chain that goes first column, last, second, and so on.

    Whichever of four or more columns is taken as its root, some parent comes after its child.
    """
    rng, columns = np.random.default_rng(seed), np.zeros((len(sizes), rows), dtype=np.int16)
    order = sorted(range(len(sizes)), key=lambda column: min(column, len(sizes) - 0.5 - column))
    columns[0] = rng.integers(sizes[0], size=rows)
    for parent, child in pairwise(order):
        noise = rng.integers(sizes[child], size=rows)
        columns[child] = np.where(rng.random(rows) < 0.75, columns[parent] % sizes[child], noise)
    return Dataset(_schema(sizes), columns)


def clustered(
    sizes: tuple[int, ...],
    weights: Sequence[float],
    rows: int,
    seed: int = 0,
    noisy: float | Sequence[float] = 0.35,
    linked: float = 0.0,
) -> Dataset:
    """Noisy copies of one typical row per cluster.

    A cell is drawn uniformly with probability `noisy`, which may differ by cluster. With
    probability `linked` it follows its parent instead, in a tree of its cluster's own.
    """
    rng, states = np.random.default_rng(seed), np.array(sizes)[:, None]
    cluster = rng.choice(len(weights), rows, p=weights)
    typical = rng.integers(states, size=(len(sizes), len(weights)))
    typical[:, 1] = (typical[:, 0] + 1) % states[:, 0]
    noise = rng.integers(states, size=(len(sizes), rows))
    is_noise = rng.random(noise.shape) < np.broadcast_to(noisy, len(weights))[cluster]
    columns = np.where(is_noise, noise, typical[:, cluster])
    for index, row in enumerate(typical.T):
        for parent, child in pairwise(rng.permutation(len(sizes))):
            follows = (cluster == index) & (rng.random(rows) < linked)
            shifted = columns[parent, follows] - row[parent] + row[child]
            columns[child, follows] = shifted % sizes[child]
    return Dataset(_schema(sizes), columns)


def tangled(sizes: tuple[int, ...], rows: int, rng: np.random.Generator) -> Dataset:
    """Rows of a network in a random order, with colliders, and links from faint to strong."""
    columns, order = np.zeros((len(sizes), rows), dtype=np.int16), rng.permutation(len(sizes))
    for place, child in enumerate(order):
        logits = np.zeros((rows, sizes[child]))
        for parent in rng.permutation(order[:place])[: rng.integers(2, 4) * (place > 1)]:
            effects = rng.normal(size=(sizes[parent], sizes[child]))
            effects -= effects.mean(axis=0)
            effects -= effects.mean(axis=1, keepdims=True)
            strength = rng.choice([0.1, 0.2, 0.6, 1.0, 1.3])
            logits += (strength * effects / effects.std())[columns[parent]]
        columns[child] = _one_draw_each(softmax(logits, axis=1), rng)
    return Dataset(_schema(sizes), columns)


def collider(sizes: Sequence[int], rows: int, rng: np.random.Generator) -> Ints:
    """Codes of a -> b <- c, shape (3, rows), where b leans more on c than on a."""
    first, last = (rng.integers(size, size=rows) for size in (sizes[0], sizes[2]))
    strength = rng.uniform(0.2, 0.8)
    logits = np.zeros((rows, sizes[1]))
    logits[:, 0] = strength * (np.where(first % 2, 1, -1) + np.where(last % 2, 1.8, -1.8))
    return np.array([first, _one_draw_each(softmax(logits, axis=1), rng), last])


def with_a_proxy(data: Dataset, places: Sequence[int], rng: np.random.Generator) -> Dataset:
    """The same table, where the last two of four columns are noisy votes of the first two.

    A greedy search links the votes first, and must remove that edge once it has their parents.
    """
    columns, voters, votes = data.columns.copy(), list(places[:2]), list(places[2:])
    columns[voters] = rng.integers(data.schema.cardinalities[voters, None], size=(2, len(data)))
    is_flipped = rng.random((2, len(data))) < np.array([[0.04], [0.1]])
    columns[votes] = (columns[voters] == 0).any(axis=0) ^ is_flipped
    return Dataset(data.schema, columns)


def short_sequences(symbols: int, count: int, seed: int = 0) -> Sequences:
    """Sequences of a chain that tends to step to the next symbol, and to start at the first.

    Half of them end at each step, so that nearly all of a model's mass can be listed.
    """
    rng = np.random.default_rng(seed)
    lengths = rng.geometric(0.5, count)
    table = np.roll(np.diag(rng.uniform(2, 6, symbols)), 1, axis=1) + 1
    table /= table.sum(axis=1, keepdims=True)
    codes = np.full((count, lengths.max() + 1), symbols - 1)
    for step in range(lengths.max()):
        codes[:, step + 1] = _one_draw_each(table[codes[:, step]], rng)
    kept = np.arange(lengths.max()) < lengths[:, None]
    return Sequences.from_codes(alphabet(symbols), codes[:, 1:][kept], lengths)


def alphabet(symbols: int) -> Schema:
    """The schema of sequences of the first few letters."""
    return Schema.from_states({"symbol": [chr(ord("a") + code) for code in range(symbols)]})


def _one_draw_each(probabilities: Floats, rng: np.random.Generator) -> Ints:
    return (probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(probabilities), 1))).sum(axis=1)


def with_unseen_states(data: Dataset) -> Dataset:
    """The same rows, where every other column declares one more state than occurs."""
    sizes = data.schema.cardinalities + np.arange(1, len(data.schema) + 1) % 2
    return Dataset(_schema(tuple(sizes.tolist())), data.columns)


def built_in_cases(seed: int = 0) -> dict[str, Dataset]:
    """The tables that `check` uses when it is given none."""
    pairs = joint_states([2, 2]).repeat(3, axis=1)
    network = random_network(6, states=(2, 4), seed=seed)
    return {
        "mixed state counts": Dataset.from_frame(network.sample(300, seed=seed)),
        "binary": drawn((2,) * 6, 400, seed),
        "empty cells": drawn((3, 3, 3, 3), 14, seed),
        "unseen states": with_unseen_states(drawn((2, 3, 2, 2), 40, seed)),
        "independent pairs": Dataset(_schema((2,) * 4), pairs.repeat(2, axis=0)),
        "constant column": drawn((2, 1, 3, 2), 60, seed),
    }


def measured(
    seed: int = 0, *, rows: int = 400, gap: float = 3.0, with_class: bool = False
) -> Dataset:
    """Two real columns in two clusters of unlike size and shape, and perhaps then a class.

    The numbers are positive and their scales far from 1, so that a missing Jacobian shows. `gap`
    is the distance between the clusters, in deviations of the larger.
    """
    rng = np.random.default_rng(seed)
    is_small = rng.random(rows) < 0.25
    first, noise = rng.normal(size=(2, rows))
    second = np.where(is_small, gap + 0.2 * first + 0.5 * noise, 0.85 * first + 0.5 * noise)
    first = np.where(is_small, 1.5 + 0.6 * first, first)
    frame = pd.DataFrame({"x1": 5 + 0.4 * first, "x2": 80 + 7 * second})
    if with_class:
        frame["x3"] = np.where(rng.random(rows) < 0.7, is_small, rng.integers(3, size=rows))
    return Dataset.from_frame(frame)


def with_numbers(
    data: Dataset, numbers: Mapping[Hashable, Floats], *, rebin: bool = False
) -> Dataset:
    """The same rows with other numbers in some real columns, where NaN is unobserved."""
    variables, columns = list(data.schema), data.columns.copy()
    for name, values in numbers.items():
        position = data.schema.position(name)
        variables[position] = binned_variable(name, values, REAL) if rebin else variables[position]
        columns[position] = bin_codes(variables[position], values, UNOBSERVED)
    measurements = {**data.measurements, **numbers}
    return data.with_fields(
        schema=Schema(tuple(variables)), columns=columns, measurements=measurements
    )


def real_table(numbers: Floats) -> Dataset:
    """Rows whose columns are all real, however few they are."""
    frame = pd.DataFrame(numbers).rename(columns=lambda at: f"x{at + 1}")
    bins: Any = dict.fromkeys(frame, REAL)
    return Dataset.from_frame(frame, bins=bins)


def built_in_real_cases(seed: int = 0) -> dict[str, Dataset]:
    """The tables of real columns that `check` uses when it is given none."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(80, 4)) @ (np.eye(4) + np.triu(rng.uniform(-0.7, 0.7, (4, 4)), 1))
    numbers[:30] += 2
    return {
        "correlated numbers": real_table(numbers),
        "unlike scales": real_table(numbers * [1e-3, 1e3, 1, 1e-2]),
        "far from zero": real_table(numbers + 1000),
    }


def _schema(sizes: tuple[int, ...]) -> Schema:
    return Schema.from_states({f"x{i + 1}": range(size) for i, size in enumerate(sizes)})
