"""Hill climbing and tabu search: each step adds, removes or reverses one edge.

To *toggle* an edge is to add it if it is absent, and to remove it if it is present. That changes
only the child's family, so the gain of every toggle is kept in a matrix, and a step recomputes
only the child's row of it. A reversal is two toggles, and its gain is the sum of theirs.

Both searches always take the legal move with the highest gain. Hill climbing stops when that gain
is not positive. Tabu search goes on downhill, and may not change a pair of nodes that it changed
recently, which keeps it from stepping straight back.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samefold.data.schema import Floats, Ints
from samefold.native.kernels.jit import inner_kernel, kernel
from samefold.native.search.cache import (
    ABSENT,
    Problem,
    Scorer,
    find,
    prefetch,
    reserve,
    score_neighbours,
)
from samefold.native.search.graph import (
    NO_NODE,
    Graph,
    ParentSets,
    can_reverse,
    copy_of,
    copy_sets,
    new_graph,
    reaches,
    toggle_edge,
)
from samefold.parallel import WORK_PER_THREAD, thread_count

_CURRENT, _RESCAN, _RESCORE = range(3)
"""The values of `_Moves.status`."""

_GUESSES_PER_THREAD = 4
"""How many likely next moves each thread scores ahead. More guesses mean fewer pauses, but more
work on moves that are never taken. A rule of thumb, not tuned by any recorded measurement."""

_PROGRESS = np.dtype(
    [("steps", "i8"), ("steps_since_best", "i8"), ("deficit", "f8"), ("best_score", "f8")]
)
"""The record that holds a climb's scalars from one call of the kernel to the next.

    steps: The moves made so far.
    steps_since_best: The moves made since the best graph so far.
    deficit: How far the current graph's score is below the best graph's.
    best_score: The best graph's score.
"""


class Found(NamedTuple):
    """A graph and its score."""

    sets: ParentSets
    score: float


class _Moves(NamedTuple):
    """What is known about the moves from the current graph.

    Attributes:
        gains: The change in score from toggling an edge, indexed [child, parent]. It is -inf
            where the constraints rule the toggle out. Cycles are checked separately.
        family_scores: The score of each child given its current parents; shape (nodes,).
        best_parent: For each child, the parent whose toggle is legal and gains most, or `NO_NODE`.
        status: For each child, `_RESCORE` if its parents changed, so that its gains are out of
            date; `_RESCAN` if only `best_parent` is out of date; and otherwise `_CURRENT`.
        is_tabu: The pairs of nodes whose edge may not change; symmetric, shape (nodes, nodes).
        tabu_parents: The parent of each recently changed edge, in a ring buffer; shape (tenure,).
        tabu_children: The children of those edges.
    """

    gains: Floats
    family_scores: Floats
    best_parent: Ints
    status: NDArray[np.int8]
    is_tabu: NDArray[np.bool_]
    tabu_parents: Ints
    tabu_children: Ints


def climb(scorer: Scorer, start: ParentSets, tenure: int = 0, patience: int = 0) -> Found:
    """The best graph met while always taking the best move. The defaults give hill climbing.

    Args:
        scorer: The problem and its cache of scores.
        start: The first graph.
        tenure: For how many steps a changed pair of nodes stays tabu.
        patience: How many steps may pass without a new best; 0 stops at a local optimum.
    """
    nodes, graph, best = len(start.counts), new_graph(start), copy_of(start)
    moves = _Moves(
        gains=np.empty((nodes, nodes)),
        family_scores=np.empty(nodes),
        best_parent=np.full(nodes, NO_NODE),
        status=np.full(nodes, _RESCORE, dtype=np.int8),
        is_tabu=np.zeros((nodes, nodes), dtype=bool),
        tabu_parents=np.full(tenure, NO_NODE),
        tabu_children=np.full(tenure, NO_NODE),
    )
    progress = np.zeros(1, dtype=(np.record, _PROGRESS))[0]
    tie, cost = scorer.problem.tolerance(), scorer.problem.pass_cost()

    # The kernel runs on one thread. Where scoring repays several, it pauses at each family that
    # the cache lacks, and all threads score that family and the likely next ones. The factors 3
    # and 4 are rules of thumb.
    pause_on_miss = thread_count() > 1 and cost * _GUESSES_PER_THREAD > 3 * WORK_PER_THREAD
    if thread_count() > 1 and cost * nodes > 4 * WORK_PER_THREAD:
        prefetch(scorer, _likely_families(graph, moves))
    while not _take_steps(scorer, graph, moves, best, progress, patience, tie, pause_on_miss):
        prefetch(scorer, _likely_families(graph, moves))
    return Found(best, float(progress.best_score))


def best_of(problem: Problem, candidates: list[Found]) -> Found:
    """The first candidate whose score ties with the highest."""
    highest = max(found.score for found in candidates)
    return next(found for found in candidates if found.score >= highest - problem.tolerance())


def _likely_families(graph: Graph, moves: _Moves) -> list[tuple[int, Ints]]:
    """The (child, parents) families needed now, then those that the next best moves would need."""
    parents = [padded[:count] for padded, count in zip(*graph.sets, strict=True)]
    families = [(int(child), parents[child]) for child in np.flatnonzero(moves.status == _RESCORE)]
    scored = np.flatnonzero((moves.status != _RESCORE) & (moves.best_parent != NO_NODE))
    gains = moves.gains[scored, moves.best_parent[scored]]
    by_gain = scored[gains > 0][np.argsort(-gains[gains > 0])]
    for child in by_gain[: _GUESSES_PER_THREAD * thread_count()]:
        families.append((int(child), np.setxor1d(parents[child], [moves.best_parent[child]])))
    return families


@kernel
def _take_steps(
    scorer: Scorer,
    graph: Graph,
    moves: _Moves,
    best: ParentSets,
    progress: np.record,
    patience: int,
    tie: float,
    pause_on_miss: bool,
) -> bool:
    """Make moves on `graph`, and leave the best graph met in `best`.

    With s(c, P) the score of child c given parents P, each step first restores

        gains[c, x] = s(c, parents of c with x toggled) - s(c, parents of c)

    and then makes the best move. `progress` has the fields of `_PROGRESS`.

    Returns:
        True when the search is over. False if `pause_on_miss` is set and a family is not in the
        cache; another call then goes on from the same point.
    """
    # A call's first step never pauses. Prefetched families can evict each other from the cache,
    # so waiting for them could go on for ever.
    may_pause = False
    while True:
        # Recompute the gains of each child whose parents changed.
        for child in range(len(moves.status)):
            if moves.status[child] == _RESCORE:
                parents = graph.sets.parents[child, : graph.sets.counts[child]]
                # This repeats `slot_of`, since Numba would compile the scoring code once more for
                # each level of calls above it.
                slot = find(scorer.directory, child, parents)
                if slot == ABSENT:
                    if may_pause:
                        return False
                    slot = reserve(scorer.directory, child, parents)
                    score_neighbours(
                        scorer.problem, scorer.space, child, parents, scorer.scores[slot]
                    )
                neighbour_scores, gains = scorer.scores[slot], moves.gains[child]
                family_score = moves.family_scores[child] = neighbour_scores[child]
                for column in range(len(gains)):
                    gains[column] = neighbour_scores[column] - family_score
                gains[child] = -np.inf
                moves.status[child] = _RESCAN

        # Choose a move. The best graph is copied only when the search is about to leave it for
        # one that is no better, which saves a copy at every step uphill.
        gain, parent, child, is_reversal = _best_move(graph, moves, tie)
        beats_best = gain > progress.deficit + tie
        if progress.steps_since_best == 0 and not beats_best:
            copy_sets(graph.sets, best)
            progress.best_score = 0.0
            for node in range(len(moves.status)):
                progress.best_score += moves.family_scores[node]
        if child == NO_NODE or (not beats_best and progress.steps_since_best >= patience):
            return True
        progress.deficit = 0.0 if beats_best else progress.deficit - gain
        progress.steps_since_best = 0 if beats_best else progress.steps_since_best + 1

        # Make the move, and mark what it puts out of date. `_RESCORE` implies a rescan, and is
        # written last so that no `_RESCAN` replaces it.
        was_added = toggle_edge(graph, parent, child)
        if not was_added:
            # An edge into the parent or one of its ancestors may no longer close a cycle.
            for node in range(len(moves.status)):
                if node == parent or reaches(graph, node, parent):
                    moves.status[node] = _RESCAN
        if len(moves.tabu_parents):
            _make_tabu(moves, progress.steps % len(moves.tabu_parents), parent, child)
        if is_reversal:
            toggle_edge(graph, child, parent)
            moves.status[parent] = _RESCORE
        moves.status[child] = _RESCORE
        progress.steps += 1
        may_pause = pause_on_miss


@inner_kernel
def _best_move(graph: Graph, moves: _Moves, tie: float) -> tuple[float, int, int, bool]:
    """The legal move of highest gain, as (gain, parent, child, whether it is a reversal).

    A move is legal if it makes no cycle and its pair is not tabu. Toggling p -> c gains
    gains[c, p], and reversing it gains gains[c, p] + gains[p, c]. The first move found wins a
    tie. If no move is legal, the parent and child are `NO_NODE`.
    """
    top_gain, top_parent, top_child, is_reversal = -np.inf, NO_NODE, NO_NODE, False
    for child in range(len(moves.status)):
        gains, parent = moves.gains[child], moves.best_parent[child]
        # Adding edges elsewhere only rules toggles out, so a child's best toggle stays its best
        # until it would close a cycle.
        if moves.status[child] == _RESCAN or (parent != NO_NODE and reaches(graph, child, parent)):
            parent, highest = NO_NODE, -np.inf
            for column in range(len(gains)):
                if gains[column] > highest + tie and not (
                    moves.is_tabu[child, column] or reaches(graph, child, column)
                ):
                    parent, highest = column, gains[column]
            moves.best_parent[child] = parent
            moves.status[child] = _CURRENT
        if parent != NO_NODE and gains[parent] > top_gain + tie:
            top_gain, top_parent, top_child, is_reversal = gains[parent], parent, child, False

        for index in range(graph.sets.counts[child]):
            parent = graph.sets.parents[child, index]
            gain = gains[parent] + moves.gains[parent, child]
            if (
                gain > top_gain + tie
                and not moves.is_tabu[child, parent]
                and can_reverse(graph, parent, child)
            ):
                top_gain, top_parent, top_child, is_reversal = gain, parent, child, True
    return top_gain, top_parent, top_child, is_reversal


@inner_kernel
def _make_tabu(moves: _Moves, place: int, parent: int, child: int) -> None:
    """Put a pair at `place` in the ring buffer, and release the pair that was there."""
    old_parent, old_child = moves.tabu_parents[place], moves.tabu_children[place]
    if old_parent != NO_NODE:
        moves.is_tabu[old_parent, old_child] = moves.is_tabu[old_child, old_parent] = False
        moves.status[old_parent] = moves.status[old_child] = _RESCAN
    moves.tabu_parents[place], moves.tabu_children[place] = parent, child
    moves.is_tabu[parent, child] = moves.is_tabu[child, parent] = True
    moves.status[parent] = moves.status[child] = _RESCAN
