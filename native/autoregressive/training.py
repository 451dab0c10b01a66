"""Fitting one network by Adam, with a proximal L1 step, averaged weights and early stopping."""

from dataclasses import dataclass

import numpy as np

from samefold.data.dataset import Dataset
from samefold.data.distinct import DistinctRows, distinct_rows
from samefold.data.schema import Ints
from samefold.errors import LimitError
from samefold.native.autoregressive.fitted import (
    AutoregressiveNetwork,
    log_probabilities,
    ordered_bits,
)
from samefold.native.autoregressive.passes import Singles, Weights, add_gradients, new_scratch
from samefold.native.counting.indicators import Layout, Words
from samefold.native.kernels.jit import vector_kernel

MAX_FEATURES = 3000

_RATE = 0.01
_MOMENTUM, _SMOOTHING = np.float32(0.9), np.float32(0.999)
_LEAST_BATCH, _MOST_BATCHES, _LEAST_BATCHES = 32, 200, 40
_MOST_ROWS_PER_EPOCH = 2**16
_AVERAGED_EPOCHS = 3
_PATIENCE = 5
_NEGLIGIBLE_LINK = 0.01
_NEGLIGIBLE_GAIN = 2e-5


@dataclass(frozen=True)
class Recipe:
    """A network's size and its penalties, which count against the total log-likelihood."""

    hidden: int
    classes: int
    l1: float
    decay: float
    dropout: float
    epochs: int


def train(
    data: Dataset, valid: Dataset | None, order: Ints, recipe: Recipe, rng: np.random.Generator
) -> AutoregressiveNetwork:
    """The running average of the weights: at its best on `valid`, or else at the end."""
    if (features := int((data.schema.cardinalities - 1).sum())) > MAX_FEATURES:
        raise LimitError(
            f"The columns have {features:,} states beyond their first; this model takes "
            f"{MAX_FEATURES:,}. Use fewer `bins` or `columns`."
        )
    rows = distinct_rows(data.columns)
    layout, bits = ordered_bits(rows.columns, data.schema, order, None)
    if valid is not None:
        held_out = distinct_rows(valid.columns)
        held_bits = ordered_bits(held_out.columns, data.schema, order, layout)[1]
    optimiser = _Adam(layout, _initial(rows, order, layout, recipe, rng), recipe, len(data))
    best, top, kept = optimiser.average, -np.inf, recipe.epochs
    for epoch in range(1, recipe.epochs + 1):
        optimiser.epoch(bits, rows.which, rng)
        if valid is not None:
            score = log_probabilities(layout, optimiser.average, held_bits)[held_out.which].mean()
            if score > top + _NEGLIGIBLE_GAIN * abs(score):
                best, top, kept = Weights(*map(np.copy, optimiser.average)), score, epoch
            elif epoch - kept >= _PATIENCE:
                break
    # Averaging leaves traces of links that the L1 step keeps putting back to 0.
    best.links[np.abs(best.links) < _NEGLIGIBLE_LINK] = 0
    return AutoregressiveNetwork(data.schema, order, layout, best, kept)


def epoch_plan(rows: int) -> tuple[int, int]:
    """The rows that an epoch visits, and its number of batches."""
    visited = max(min(rows, _MOST_ROWS_PER_EPOCH), _LEAST_BATCH * _LEAST_BATCHES)
    return visited, min(_MOST_BATCHES, visited // _LEAST_BATCH)


def _initial(
    rows: DistinctRows, order: Ints, layout: Layout, recipe: Recipe, rng: np.random.Generator
) -> Weights:
    """The independent model, with a little noise to tell the units and classes apart."""
    features, logits = len(layout.owner), []
    for column, size, reference in zip(order, layout.cardinalities, layout.reference, strict=True):
        logs = np.log(np.bincount(rows.columns[column], rows.counts, size) + 0.5)
        logits.append(np.delete(logs - logs[reference], reference))
    inputs = rng.normal(0, 0.1, (features + 1, recipe.hidden))
    intercepts = np.concatenate(logits) + rng.normal(
        0, 0.3 * (recipe.classes > 1), (recipe.classes, features)
    )
    links, outputs = np.zeros((features, features), np.float32), np.zeros((features, recipe.hidden))
    parts = links, inputs, outputs, intercepts, np.zeros((1, recipe.classes))
    return Weights(*(part.astype(np.float32, copy=False) for part in parts))


def _visited(which: Ints, count: int, rng: np.random.Generator) -> Ints:
    """An epoch's rows. A small table is passed over several times, and a huge one is sampled."""
    if len(which) > 8 * count:
        return which[rng.integers(len(which), size=count)]
    return np.concatenate([rng.permutation(which) for _ in range(-(-count // len(which)))])[:count]


class _Adam:
    def __init__(self, layout: Layout, weights: Weights, recipe: Recipe, rows: int) -> None:
        self._layout, self._weights, self._recipe, self._steps = layout, weights, recipe, 0
        self.average = Weights(*map(np.copy, weights))
        self._slopes, self._means, self._squares = (
            Weights(*map(np.zeros_like, weights)) for _ in range(3)
        )
        self._scratch = new_scratch(weights, layout)
        self._epoch_rows, self._batches = epoch_plan(rows)
        faint, whole = 0.1 / rows, [np.zeros(len(part), np.int64) for part in weights]
        # Each part's first live entry by line, its L1 and L2 penalties per row, and its pace.
        self._parts = (
            (layout.first[layout.owner + 1], recipe.l1 / rows, 3 * faint, 1.0),
            (whole[1], 0.0, recipe.decay / rows, 0.5),
            (
                whole[2],
                0.0,
                recipe.decay / rows,
                0.5 * min(1.0, (64 / max(recipe.hidden, 1)) ** 0.5),
            ),
            (whole[3], 0.0, faint / recipe.classes, 2.0),
            (whole[4], 0.0, faint, 1.0),
        )

    def epoch(self, bits: Words, which: Ints, rng: np.random.Generator) -> None:
        """Take a step for each batch."""
        rows = _visited(which, self._epoch_rows, rng)
        keep = 1 - self._recipe.dropout
        masks = ((rng.random(self._recipe.hidden + 4096) < keep) / keep).astype(np.float32)
        offsets = rng.integers(4096, size=len(rows))
        for batch, own in zip(
            np.array_split(rows, self._batches), np.array_split(offsets, self._batches), strict=True
        ):
            batch.sort()
            add_gradients(
                self._layout, self._weights, bits, batch, masks, own, self._scratch, self._slopes
            )
            self._steps += 1
            rate = (
                _RATE * (1 - float(_SMOOTHING) ** self._steps) ** 0.5 * min(1.0, self._steps / 20)
            )
            fresh = max(1 / (_AVERAGED_EPOCHS * self._batches), 4 / (self._steps + 3))
            states = zip(
                self._weights, self._slopes, self._means, self._squares, self.average, strict=True
            )
            for arrays, (starts, l1, l2, pace) in zip(states, self._parts, strict=True):
                _step(*arrays, starts, 1 / len(batch), rate * pace, l1, l2, fresh)


@vector_kernel
def _step(
    weights: Singles,
    slopes: Singles,
    means: Singles,
    squares: Singles,
    average: Singles,
    starts: Ints,
    scale: float,
    rate: float,
    l1: float,
    l2: float,
    fresh: float,
) -> None:
    zero, one, tiny = np.float32(0), np.float32(1), np.float32(1e-12)
    for line in range(len(weights)):
        start = starts[line]
        values, own_slopes, own_means = (
            weights[line, start:],
            slopes[line, start:],
            means[line, start:],
        )
        own_squares, own_average = squares[line, start:], average[line, start:]
        for index in range(len(values)):
            value = values[index]
            # `tiny` and the cut-offs keep every value clear of subnormals, which are very slow.
            slope = own_slopes[index] * np.float32(scale) + np.float32(l2) * value + tiny
            mean = _MOMENTUM * own_means[index] + (one - _MOMENTUM) * slope
            square = _SMOOTHING * own_squares[index] + (one - _SMOOTHING) * slope * slope
            pace = np.float32(rate) / (np.sqrt(square) + np.float32(1e-6))
            value -= pace * mean
            size = abs(value) - pace * np.float32(l1)
            value = np.copysign(size, value) if size > tiny else zero
            mixed = own_average[index] + np.float32(fresh) * (value - own_average[index])
            values[index], own_means[index], own_squares[index] = value, mean, square
            own_slopes[index], own_average[index] = zero, mixed if abs(mixed) > tiny else zero
