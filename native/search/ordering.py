"""The moves of order search, which looks for a good order of the columns.

Each column takes its parents from the columns before it, so no graph has a cycle. A move takes
one column, the *mover*, and walks it to each end of the order to learn the score at every
position. It then draws the mover's new position, favouring high scores.

A step of a walk swaps the mover with one other column, so only those two can change parents. They
are rescored only if one loses the other as a parent, or would gain by taking it.

A list of parents is held as a padded array and a count: `parents[:count]`, in increasing order.
"""

from typing import NamedTuple

import numpy as np

from samefold.data.schema import Floats, Ints
from samefold.native.kernels.jit import inline, inner_kernel, int64, kernel
from samefold.native.search.cache import Scorer, slot_of
from samefold.native.search.graph import NO_NODE, ParentSets, copy_of, copy_sets, toggle


class Ordering(NamedTuple):
    """An order with its graph, and scratch space for one move.

    Attributes:
        order: The columns, first to last.
        position: Each column's place in `order`.
        sets: Each column's parents.
        family_scores: Each column's score given them.
        offers: The most that a child would gain by taking a further column as a parent, either
            added or in place of one parent; indexed [child, column].
        replaced: The parent that each offer replaces, or `NO_NODE` if it only adds one.
        passed_sets: The parents that each column would have once the mover has passed it.
        mover_sets: The parents that the mover would have, indexed by its position.
        gains: The change in the graph's score, indexed by the mover's position.
        mover_parents: The mover's parents during a walk.
        fewer_parents: A child's parents less one, while `_settle` tries replacements.
    """

    order: Ints
    position: Ints
    sets: ParentSets
    family_scores: Floats
    offers: Floats
    replaced: np.ndarray
    passed_sets: ParentSets
    mover_sets: ParentSets
    gains: Floats
    mover_parents: Ints
    fewer_parents: Ints


def new_ordering(scorer: Scorer, order: Ints, sets: ParentSets, tie: float) -> Ordering:
    """The state for an order, with parents improved from `sets`, which must respect the order."""
    nodes, width = sets.parents.shape
    state = Ordering(
        order=order.copy(),
        position=np.argsort(order),
        sets=copy_of(sets),
        family_scores=np.empty(nodes),
        offers=np.empty((nodes, nodes)),
        replaced=np.empty((nodes, nodes), dtype=np.int16),
        passed_sets=copy_of(sets),
        mover_sets=copy_of(sets),
        gains=np.empty(nodes),
        mover_parents=np.empty(width, dtype=np.int64),
        fewer_parents=np.empty(width, dtype=np.int64),
    )
    for child in range(nodes):
        _settle(scorer, state, child, tie)
    return state


@kernel
def sweep(
    scorer: Scorer,
    state: Ordering,
    movers: Ints,
    uniforms: Floats,
    temperature: float,
    tie: float,
    best: ParentSets,
    best_score: float,
) -> float:
    """Move each of `movers` in turn. Keep the best graph so far in `best`, and return its score.

    Adjacent positions of equal gain form a *plateau*. A move draws a plateau, with

        P(plateau) proportional to exp(gain / temperature)

    however wide it is, and then a position on it uniformly. `uniforms` holds the random numbers
    for those two draws; shape (movers, 2).
    """
    for turn in range(len(movers)):
        mover, gains = movers[turn], state.gains
        plateau_draw, position_draw = uniforms[turn, 0], uniforms[turn, 1]
        gains[state.position[mover]] = 0.0
        first = _walk(scorer, state, mover, int64(-1), tie)
        last = _walk(scorer, state, mover, int64(1), tie)

        top_gain, total_weight = 0.0, 0.0
        for place in range(first, last + 1):
            top_gain = max(top_gain, gains[place])
        for place in range(first, last + 1):
            if place == first or gains[place] != gains[place - 1]:
                total_weight += np.exp((gains[place] - top_gain) / temperature)
        # The plateau that uses up the drawn weight is chosen. It runs from `begin` to `end`.
        weight_left, begin, end = plateau_draw * total_weight, first, first
        for place in range(first, last + 1):
            if place == first or gains[place] != gains[place - 1]:
                if weight_left < 0:
                    break
                weight_left -= np.exp((gains[place] - top_gain) / temperature)
                begin = place
            end = place
        _move(scorer, state, mover, begin + int(position_draw * (end + 1 - begin)), tie)

        score = 0.0
        for child in range(len(state.family_scores)):
            score += state.family_scores[child]
        if score > best_score + tie:
            best_score = score
            copy_sets(state.sets, best)
    return best_score


@inner_kernel
def _walk(scorer: Scorer, state: Ordering, mover: int, step: int, tie: float) -> int:
    """Try the mover at each earlier (`step` -1) or later (+1) position, and return the farthest.

    It stops at the end of the order, or at a column joined to the mover by a required edge. At
    each position p it fills in `mover_sets`, `passed_sets` and

        gains[p] = change in the mover's score + sum of the changes in the passed columns' scores

    The order and its graph are left as they were.
    """
    sets, position, required = state.sets, state.position, scorer.problem.constraints.required
    origin = place = position[mover]
    parents, score = state.mover_parents, state.family_scores[mover]
    count = _copy(sets.parents[mover], sets.counts[mover], parents)
    passed_gain, offers_are_stale = 0.0, False
    while 0 <= place + step < len(position):
        other = state.order[place + step]
        if required[mover, other] or required[other, mover]:
            break
        place += step
        position[mover], position[other] = place, place - step
        other_parents, other_score = state.passed_sets.parents[other], state.family_scores[other]
        other_count = _copy(sets.parents[other], sets.counts[other], other_parents)
        if step < 0:
            # The mover now comes first: it must give up `other` as a parent, which may take it.
            if _has(parents, count, other):
                count = toggle(parents, count, other)
                count, score = _improve(scorer, position, mover, parents, count, tie)
            if state.offers[other, mover] > tie:
                other_count = _accept_offer(state, other, mover, other_parents, other_count)
                other_count, other_score = _improve(
                    scorer, position, other, other_parents, other_count, tie
                )
        else:
            # The mover now comes second: `other` must give it up as a parent, and it may take
            # `other`. The mover's offers hold only until its parents first change.
            if _has(other_parents, other_count, mover):
                other_count = toggle(other_parents, other_count, mover)
                other_count, other_score = _improve(
                    scorer, position, other, other_parents, other_count, tie
                )
            if offers_are_stale:
                helps = scorer.scores[slot_of(scorer, mover, parents[:count]), other] > score + tie
            else:
                helps = state.offers[mover, other] > tie
                count = _accept_offer(state, mover, other, parents, count) if helps else count
            if helps:
                count, score = _improve(scorer, position, mover, parents, count, tie)
                offers_are_stale = True
        state.passed_sets.counts[other] = other_count
        state.mover_sets.counts[place] = _copy(parents, count, state.mover_sets.parents[place])
        passed_gain += other_score - state.family_scores[other]
        state.gains[place] = passed_gain + (score - state.family_scores[mover])
    for index in range(min(origin, place), max(origin, place) + 1):
        position[state.order[index]] = index
    return place


@inner_kernel
def _move(scorer: Scorer, state: Ordering, mover: int, target: int, tie: float) -> None:
    """Put the mover at a position that its walk reached, and adopt the parents found on the way."""
    origin, order = state.position[mover], state.order
    if target == origin:
        return
    step = 1 if target > origin else -1
    for place in range(origin, target, step):
        order[place] = order[place + step]
        state.position[order[place]] = place
    order[target], state.position[mover] = mover, target
    for place in range(origin, target + step, step):
        child = order[place]
        found, entry = (state.mover_sets, target) if child == mover else (state.passed_sets, child)
        count, parents = found.counts[entry], state.sets.parents[child]
        unchanged = count == state.sets.counts[child]
        for index in range(count):
            unchanged &= parents[index] == found.parents[entry, index]
        if not unchanged:
            state.sets.counts[child] = _copy(found.parents[entry], count, parents)
            _settle(scorer, state, child, tie)


@inner_kernel
def _improve(
    scorer: Scorer, position: Ints, child: int, parents: Ints, count: int, tie: float
) -> tuple[int, float]:
    """Add or remove the earlier column that gains most, until none gains. Edits `parents`.

    Returns the new number of parents and the family's score.
    """
    while True:
        scores = scorer.scores[slot_of(scorer, child, parents[:count])]
        best_column, best_score = NO_NODE, scores[child]
        for column in range(len(scores)):
            if scores[column] > best_score + tie and position[column] < position[child]:
                best_column, best_score = column, scores[column]
        if best_column == NO_NODE:
            return count, best_score
        count = toggle(parents, count, best_column)


@kernel
def _settle(scorer: Scorer, state: Ordering, child: int, tie: float) -> None:
    """Improve a child's parents until no addition, removal or replacement gains.

    This leaves the child's score and offers up to date. With s(P) its score given parents P:

        offers[child, x] = max(s(P + x), s(P - p + x) for each optional parent p) - s(P)
    """
    parents, count = state.sets.parents[child], state.sets.counts[child]
    offers, replaced = state.offers[child], state.replaced[child]
    fewer, position = state.fewer_parents, state.position
    while True:
        count, score = _improve(scorer, position, child, parents, count, tie)
        scores = scorer.scores[slot_of(scorer, child, parents[:count])]
        for column in range(len(offers)):
            offers[column], replaced[column] = scores[column] - score, NO_NODE
        for index in range(count):
            if not scorer.problem.constraints.required[child, parents[index]]:
                fewer_count = toggle(fewer, _copy(parents, count, fewer), parents[index])
                scores = scorer.scores[slot_of(scorer, child, fewer[:fewer_count])]
                for column in range(len(offers)):
                    if scores[column] - score > offers[column]:
                        offers[column], replaced[column] = scores[column] - score, parents[index]
        offers[child] = -np.inf
        for index in range(count):
            offers[parents[index]] = -np.inf

        best_column, best_offer = NO_NODE, 0.0
        for column in range(len(offers)):
            if offers[column] > best_offer + tie and position[column] < position[child]:
                best_column, best_offer = column, offers[column]
        if best_column == NO_NODE:
            state.sets.counts[child], state.family_scores[child] = count, score
            return
        count = _accept_offer(state, child, best_column, parents, count)


@inline
def _accept_offer(state: Ordering, child: int, column: int, parents: Ints, count: int) -> int:
    """Add `column` to `parents`, less any parent that its offer replaces. Returns the new count."""
    if state.replaced[child, column] != NO_NODE:
        count = toggle(parents, count, int64(state.replaced[child, column]))
    return toggle(parents, count, column)


@inline
def _copy(source: Ints, count: int, target: Ints) -> int:
    """Copy the first `count` items, and return `count`."""
    for index in range(count):
        target[index] = source[index]
    return count


@inline
def _has(parents: Ints, count: int, column: int) -> bool:
    found = False
    for index in range(count):
        found |= parents[index] == column
    return found
