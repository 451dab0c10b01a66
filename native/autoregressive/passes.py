"""The likelihood of one row, and its gradient.

A feature's logit is a class intercept, plus a direct link from each earlier feature that is set,
plus a read-out of rectified hidden units that sum the earlier features (as in NADE, Larochelle
and Murray, 2011). Links and hidden sums are touched only at a row's non-zeros.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samefold.data.schema import Floats, Ints
from samefold.native.counting.indicators import Layout, Words, set_positions
from samefold.native.kernels.elementary import exp, log
from samefold.native.kernels.jit import inline, vector_kernel

Singles = NDArray[np.float32]

LOGIT_BOUND = 30.0
_ZERO = np.float32(0)


class Weights(NamedTuple):
    """A network's parameters, or their gradients.

    Attributes:
        links: Direct effects, indexed [earlier feature, feature].
        inputs: Each feature's effect on the hidden units, then their offsets.
        outputs: Each feature's read-out of the hidden units.
        intercepts: Shape (classes, features).
        classes: The logits of the class weights, shape (1, classes).
    """

    links: Singles
    inputs: Singles
    outputs: Singles
    intercepts: Singles
    classes: Singles


class Scratch(NamedTuple):
    """One thread's space for one row."""

    present: NDArray[np.int32]
    hidden: Singles
    units: Singles
    logits: Singles
    odds: Floats
    totals: Floats
    by_class: Floats


def new_scratch(weights: Weights, layout: Layout) -> Scratch:
    """Scratch space. `units` holds the running sums, their gradients and the dropout mask."""
    (classes, features), width = weights.intercepts.shape, weights.inputs.shape[1]
    columns = len(layout.reference)
    return Scratch(
        np.empty(features, np.int32),
        np.empty((columns + 1, width), np.float32),
        np.ones((3, width), np.float32),
        np.empty(features, np.float32),
        np.empty((classes, features)),
        np.empty(columns),
        np.empty(classes),
    )


@inline
def _add(source: Singles, target: Singles) -> None:
    for index in range(len(source)):
        target[index] += source[index]


@inline
def _following(layout: Layout, present: NDArray[np.int32], index: int, count: int) -> int:
    """The first feature of the column after the `index`-th non-zero, within bounds."""
    if index < 0:
        return 0
    return layout.first[layout.owner[present[index]] + 1] if index < count else len(layout.owner)


@vector_kernel
def forward(layout: Layout, weights: Weights, row: Words, scratch: Scratch) -> tuple[float, int]:
    """A row's log-probability and number of non-zeros. Leaves probabilities in `scratch.odds`."""
    present, logits, totals = scratch.present, scratch.logits, scratch.totals
    count, sums, mask = set_positions(row, present), scratch.units[0], scratch.units[2]
    for feature in range(len(logits)):
        logits[feature] = 0
    for unit in range(len(sums)):
        sums[unit] = weights.inputs[-1, unit]
    for index in range(count + 1):
        start, stop = (
            _following(layout, present, index - 1, count),
            _following(layout, present, index, count),
        )
        hidden = scratch.hidden[index]
        for unit in range(len(sums)):
            hidden[unit] = max(sums[unit], _ZERO) * mask[unit]
        for feature in range(start, stop if len(sums) else start):
            reads, total = weights.outputs[feature], _ZERO
            for unit in range(len(sums)):
                total += reads[unit] * hidden[unit]
            logits[feature] += total
        if index < count:
            _add(weights.inputs[present[index]], sums)
            _add(weights.links[present[index], stop:], logits[stop:])

    top, normaliser = -np.inf, 0.0
    for own in range(len(scratch.by_class)):
        odds, intercepts = scratch.odds[own], weights.intercepts[own]
        score = np.float64(weights.classes[0, own])
        normaliser += np.exp(score)
        for feature in range(len(odds)):
            odds[feature] = min(
                LOGIT_BOUND, max(-LOGIT_BOUND, logits[feature] + intercepts[feature])
            )
        for index in range(count):
            score += odds[present[index]]
        for feature in range(len(odds)):
            odds[feature] = exp(odds[feature])
        if len(odds) == len(totals):
            for feature in range(len(odds)):
                score -= log(1.0 + odds[feature])
                odds[feature] /= 1.0 + odds[feature]
        else:
            for column in range(len(totals)):
                totals[column] = 1.0
            for feature in range(len(odds)):
                totals[layout.owner[feature]] += odds[feature]
            for column in range(len(totals)):
                score -= log(totals[column])
            for feature in range(len(odds)):
                odds[feature] /= totals[layout.owner[feature]]
        scratch.by_class[own], top = score, max(top, score)
    total_mass = 0.0
    for own in range(len(scratch.by_class)):
        scratch.by_class[own] = np.exp(scratch.by_class[own] - top)
        total_mass += scratch.by_class[own]
    for own in range(len(scratch.by_class)):
        scratch.by_class[own] /= total_mass
    return top + np.log(total_mass / normaliser), count


@vector_kernel
def _backward(
    layout: Layout, weights: Weights, count: int, repeats: int, scratch: Scratch, out: Weights
) -> None:
    """After `forward`, add the gradient of the row's negative log-probability, `repeats` times."""
    present, errors, normaliser = scratch.present, scratch.logits, 0.0
    for feature in range(len(errors)):
        errors[feature] = 0
    for own in range(len(scratch.by_class)):
        normaliser += np.exp(weights.classes[0, own])
    for own in range(len(scratch.by_class)):
        share, misses, slopes = (
            repeats * scratch.by_class[own],
            scratch.odds[own],
            out.intercepts[own],
        )
        out.classes[0, own] += repeats * np.exp(weights.classes[0, own]) / normaliser - share
        for index in range(count):
            misses[present[index]] -= 1.0
        for feature in range(len(errors) if share > 1e-6 else 0):
            error = np.float32(share * misses[feature])
            slopes[feature] += error
            errors[feature] += error

    later, segment, mask = scratch.units[0], scratch.units[1], scratch.units[2]
    for unit in range(len(later)):
        later[unit] = 0
    for index in range(count, -1, -1):
        start, stop = (
            _following(layout, present, index - 1, count),
            _following(layout, present, index, count),
        )
        hidden = scratch.hidden[index]
        for unit in range(len(later)):
            segment[unit] = 0
        for feature in range(start, stop if len(later) else start):
            reads, slopes, error = weights.outputs[feature], out.outputs[feature], errors[feature]
            for unit in range(len(later)):
                slopes[unit] += error * hidden[unit]
                segment[unit] += error * reads[unit]
        for unit in range(len(later)):
            later[unit] += segment[unit] * mask[unit] if hidden[unit] > 0 else _ZERO
        _add(later, out.inputs[present[index - 1] if index else len(errors)])
        if index:
            _add(errors[start:], out.links[present[index - 1], start:])


@vector_kernel
def add_gradients(
    layout: Layout,
    weights: Weights,
    bits: Words,
    batch: Ints,
    masks: Singles,
    offsets: Ints,
    scratch: Scratch,
    out: Weights,
) -> None:
    """Add the gradients of a sorted batch, in which a repeated row is computed once.

    Row i's dropout mask starts at `masks[offsets[i]]`.
    """
    repeats = 0
    for place in range(len(batch)):
        repeats += 1
        if place + 1 < len(batch) and batch[place + 1] == batch[place]:
            continue
        mask, chosen = scratch.units[2], masks[offsets[place] :]
        for unit in range(len(mask)):
            mask[unit] = chosen[unit]
        count = forward(layout, weights, bits[batch[place]], scratch)[1]
        _backward(layout, weights, count, repeats, scratch, out)
        repeats = 0


@vector_kernel
def score_rows(
    layout: Layout, weights: Weights, bits: Words, scratch: Scratch, out: Floats
) -> None:
    """Each row's log-probability."""
    for row in range(len(bits)):
        out[row] = forward(layout, weights, bits[row], scratch)[0]
