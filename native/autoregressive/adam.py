"""Adam, with a proximal L1 step and a running average of the weights."""

from typing import NamedTuple

import numpy as np

from samefold.data.schema import Floats, Ints
from samefold.native.autoregressive.passes import (
    Scratch,
    Singles,
    Weights,
    add_gradients,
    new_scratch,
)
from samefold.native.counting.indicators import Layout, Words
from samefold.native.kernels.jit import kernel, vector_kernel

_RATE = 0.01
_MOMENTUM, _SMOOTHING = np.float32(0.9), np.float32(0.999)
_AVERAGED_EPOCHS = 3


_MASK_OFFSETS = 4096


class _State(NamedTuple):
    """The weights and what Adam keeps of each. `starts` has each line's first live entry."""

    weights: Weights
    slopes: Weights
    means: Weights
    squares: Weights
    average: Weights
    starts: tuple[Ints, ...]
    penalties: Floats


class Adam:
    """Trains weights in place. `penalties` holds L1, L2 and a pace for each part of them."""

    def __init__(self, layout: Layout, weights: Weights, penalties: Floats, batches: int) -> None:
        self._layout, self._batches, self._steps = layout, batches, 0
        self._scratch, self.average = new_scratch(weights, layout), Weights(*map(np.copy, weights))
        slopes, means, squares = (Weights(*map(np.zeros_like, weights)) for _ in range(3))
        # A feature links only to later columns.
        starts = (
            layout.first[layout.owner + 1],
            *(np.zeros(len(own), np.int64) for own in weights[1:]),
        )
        self._state = _State(weights, slopes, means, squares, self.average, starts, penalties)

    def epoch(self, bits: Words, rows: Ints, dropout: float, rng: np.random.Generator) -> None:
        """Take a step for each batch of these lines of `bits`."""
        keep, units = 1 - dropout, self._state.weights.inputs.shape[1]
        masks = ((rng.random(units + _MASK_OFFSETS) < keep) / keep).astype(np.float32)
        offsets, number = rng.integers(_MASK_OFFSETS, size=len(rows)), np.arange(self._batches + 1)
        bounds = number * (len(rows) // self._batches) + np.minimum(
            number, len(rows) % self._batches
        )
        # Sorted within each batch, so that a repeated row is computed once.
        shifts = (number[1:] * len(bits)).repeat(np.diff(bounds))
        rows = np.sort(rows + shifts) - shifts
        steps, self._steps = self._steps + number[1:], self._steps + self._batches
        rates = _RATE * (1 - float(_SMOOTHING) ** steps) ** 0.5 * np.minimum(1.0, steps / 20)
        fresh = np.maximum(1 / (_AVERAGED_EPOCHS * self._batches), 4 / (steps + 3))
        inputs = bits, rows, bounds, masks, offsets
        _epoch(self._layout, self._state, *inputs, rates, fresh, self._scratch)


@kernel
def _epoch(
    layout: Layout,
    state: _State,
    bits: Words,
    rows: Ints,
    bounds: Ints,
    masks: Singles,
    offsets: Ints,
    rates: Floats,
    fresh: Floats,
    scratch: Scratch,
) -> None:
    weights, slopes, means, squares, average, starts, penalties = state
    for number in range(len(rates)):
        batch, own = rows[bounds[number] : bounds[number + 1]], offsets[bounds[number] :]
        add_gradients(layout, weights, bits, batch, masks, own, scratch, slopes)
        for part in range(len(penalties)):
            _step(
                weights[part],
                slopes[part],
                means[part],
                squares[part],
                average[part],
                starts[part],
                1 / len(batch),
                rates[number] * penalties[part, 2],
                penalties[part, 0],
                penalties[part, 1],
                fresh[number],
            )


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
