"""The graph of highest score, by dynamic programming over subsets (Silander and Myllymäki, 2006).

There are three stages:

1. `_subset_terms` sums the score's terms over the table of each subset of columns. A family's
   score is the cell terms of its members less the margin terms of its parents and a penalty, so
   these sums serve every family.
2. `_best_within` finds each child's best score when its parents come from a given subset.
3. `_best_parents` finds each subset's best graph from those of the subsets one column smaller.

Regressions have no such terms, so for them the first two stages are `_score_parent_sets`.

A subset is a bit mask, in which bit c stands for column c.
"""

from collections.abc import Callable
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samefold.data.distinct import distinct_rows
from samefold.data.schema import Floats, Ints
from samefold.native.counting.indicators import Words
from samefold.native.kernels.jit import inline, int64, kernel
from samefold.native.search.cache import Problem, Scorer, new_scorer, slot_of
from samefold.native.search.cells import MAX_FAMILY_CELLS
from samefold.native.search.graph import ParentSets, parent_sets
from samefold.native.search.neighbours import TableProblem
from samefold.native.search.regressions import RegressionProblem
from samefold.native.search.scores import K2, Criterion, cell_term, margin_term
from samefold.parallel import WORK_PER_THREAD, thread_map

# These are rules of thumb, not tuned by any recorded measurement.
MAX_EXACT_COLUMNS = 22
"""Limits memory. Stage 2 keeps n * 2^(n - 1) scores for n columns, which is 369 MB at 22."""
MAX_EXACT_WORK = 3e10
"""Limits time. The unit of work is one visit to a cell of a table in stage 1."""
_WORK_PER_CHOICE = 2
"""The work of stages 2 and 3 for one column and one subset."""
_SPLIT_COLUMNS = 4
"""Stage 1 runs as 2^4 tasks. More would load threads evenly, but each starts from all the rows."""


_ScoreChild = Callable[[int, int, int, Floats], None]
"""Given a child, its needed parents and its barred ones, fills in the score of each parent set."""


class _Terms(NamedTuple):
    """The score's terms, summed over the table of each subset.

    Attributes:
        cell: The sums of `cell_term`; shape (subsets,).
        child_states: The distinct numbers of states among the columns, if the score is K2. Empty
            for the other scores, whose margin terms equal their cell terms.
        margin: The sums of `margin_term` for each of those; shape (child_states, subsets).
    """

    cell: Floats
    child_states: Ints
    margin: Floats


class _Stack(NamedTuple):
    """The tables on the current path of a depth-first walk over subsets, indexed by depth.

    A table lists only the cells that occur. A cell's key is the sum of a random word for each of
    its columns' states, so subtracting one word gives its key in the table without that column.

    Attributes:
        keys: The key of each cell; shape (depths, distinct rows), like the next two.
        counts: The count of each cell.
        rows: One row that falls in each cell, from which its states can be read.
        lengths: How many cells each table lists.
        subsets: The columns of each table.
        next_column: The next column to sum out of each table.
        buckets: Scratch space: a hash table from a key to its cell's place in the new table.
    """

    keys: Words
    counts: np.ndarray
    rows: NDArray[np.int32]
    lengths: Ints
    subsets: Ints
    next_column: Ints
    buckets: NDArray[np.int32]


def best_graph(problem: Problem, start: ParentSets, most_work: float) -> ParentSets | None:
    """The graph of highest score, or None if that takes too many columns or over `most_work`.

    `start` holds the required edges, and is the answer when there is nothing to choose.
    """
    constraints = problem.constraints
    # A column that can have no edge changes no score, so it takes no part.
    linked = constraints.allowed | constraints.required
    if isinstance(problem, TableProblem):
        linked = linked | np.diag(problem.table.indicators.layout.cardinalities > 1)
    used = np.flatnonzero(linked.any(axis=0) | linked.any(axis=1))
    if len(used) < 2:
        return start
    most_work -= _WORK_PER_CHOICE * len(used) * 2.0 ** min(len(used), 64)
    if len(used) > MAX_EXACT_COLUMNS or most_work < 0:
        return None
    if isinstance(problem, TableProblem):
        score_child = _table_scorer(problem, used, most_work)
    else:
        score_child = _regression_scorer(problem, used, most_work)
    if score_child is None:
        return None
    bits, best = 1 << np.arange(len(used)), np.empty((len(used), 2 ** (len(used) - 1)))

    def fill_best(child: int) -> None:
        needed = int(bits @ constraints.required[used[child], used])
        barred = int(bits @ ~constraints.allowed[used[child], used]) & ~needed
        score_child(child, needed, barred, best[child])
        _best_within(best[child])

    thread_map(fill_best, range(len(used)), work=len(used) * best.size)
    graph_scores, sinks = np.empty(2 ** len(used)), np.empty(2 ** len(used), np.int8)
    parent_masks = np.zeros(len(used), dtype=np.int64)
    _best_parents(best, graph_scores, sinks, problem.tolerance(), parent_masks)
    edges = np.zeros_like(constraints.required)
    edges[np.ix_(used, used)] = parent_masks[:, None] & bits > 0
    return parent_sets(edges, constraints)


def _table_scorer(problem: TableProblem, used: Ints, most_work: float) -> _ScoreChild | None:
    """Stage 1 over these columns, unless it takes over `most_work`."""
    table, criterion, constraints = problem
    frequencies = table.frequencies if len(table.frequencies) else None
    rows = distinct_rows(table.columns[table.order[used]], frequencies)
    states = table.indicators.layout.cardinalities[used]
    cells = _subset_cells(states)
    if np.minimum(cells, len(rows.counts)).sum() > most_work:
        return None
    terms = _subset_terms(rows.columns, rows.counts, states, criterion, cells)
    margins_by_states = dict(zip(terms.child_states, terms.margin, strict=True))
    too_many = np.bitwise_count(np.arange(len(cells))) > constraints.max_parents

    def score_child(child: int, needed: int, barred: int, out: Floats) -> None:
        margins = margins_by_states.get(states[child], terms.cell)
        scoring = terms.cell, margins, cells, criterion.penalty
        _score_from_terms(child, *scoring, needed, barred, too_many, out)

    return score_child


def _regression_scorer(
    problem: RegressionProblem, used: Ints, most_work: float
) -> _ScoreChild | None:
    """What scores every set of a child's parents, unless that takes over `most_work`."""
    limit = problem.constraints.max_parents
    candidates = problem.constraints.allowed.sum(axis=1).tolist()
    families = sum(comb(max(one - 1, 0), size) for one in candidates for size in range(limit))
    if families * problem.pass_cost() > most_work:
        return None

    def score_child(child: int, needed: int, barred: int, out: Floats) -> None:
        scorer, parents = new_scorer(problem, entries_per_column=0), np.empty_like(used)
        _score_parent_sets(scorer, used, child, needed, barred, parents, out)

    return score_child


# Stage 1


def _subset_cells(states: Ints) -> Floats:
    """The number of cells in the table of each subset, whether they occur or not."""
    cells = np.ones(1)
    for column_states in states:
        cells = np.concatenate([cells, cells * column_states])
    return cells


def _subset_terms(
    columns: np.ndarray, counts: np.ndarray, states: Ints, criterion: Criterion, cells: Floats
) -> _Terms:
    """The terms of every subset, from distinct rows of shape (columns, rows) and their counts."""
    child_states = np.unique(states) if criterion.kind == K2 else states[:0]
    terms = _Terms(np.empty(len(cells)), child_states, np.empty((len(child_states), len(cells))))
    state_words = np.random.PCG64(0).random_raw((len(states), int(states.max())))
    words = np.take_along_axis(state_words, columns.astype(np.intp), axis=1)
    cycles = 10 * np.minimum(cells, len(counts)).sum()
    split = min(_SPLIT_COLUMNS, len(states)) if cycles > WORK_PER_THREAD else 0

    def run_task(low_bits: int) -> None:
        """Visit the subsets that hold exactly these of the first `split` columns."""
        subset, depths = len(cells) - 2**split + low_bits, len(states) + 2
        stack = _Stack(
            keys=np.empty((depths, len(counts)), np.uint64),
            counts=np.empty((depths, len(counts)), counts.dtype),
            rows=np.empty((depths, len(counts)), np.int32),
            lengths=np.zeros(depths, np.int64),
            subsets=np.zeros(depths, np.int64),
            next_column=np.zeros(depths, np.int64),
            buckets=np.empty(4 << len(counts).bit_length(), np.int32),
        )
        # Depth 0 lists every row as a cell, so several may have the same key.
        stack.keys[0] = words[[c for c in range(len(states)) if subset >> c & 1]].sum(axis=0)
        stack.counts[0], stack.rows[0] = counts, np.arange(len(counts))
        stack.lengths[0], stack.subsets[0], stack.next_column[0] = len(counts), subset, split
        _visit(words, criterion, cells, stack, terms)

    thread_map(run_task, reversed(range(2**split)), cycles)
    return terms


@kernel
def _visit(words: Words, criterion: Criterion, cells: Floats, stack: _Stack, terms: _Terms) -> None:
    """Fill in `terms` for the subset at depth 0, and for all reached by dropping further columns.

    Columns are dropped in increasing order, so each subset is met once. Its table comes from that
    of the subset above it, which is usually far shorter than the rows. `words` holds the random
    word of each row's state in each column; shape (columns, rows).
    """
    # The first pass drops no column, and only merges the rows that share a cell.
    depth, column = 0, -1
    while True:
        _sum_out(words, column, stack, depth)
        subset = stack.subsets[depth] & ~(1 << column if column >= 0 else 0)
        next_column = column + 1 if column >= 0 else stack.next_column[0]
        depth += 1
        stack.subsets[depth], stack.next_column[depth] = subset, next_column

        counts, size = stack.counts[depth, : stack.lengths[depth]], int(min(cells[subset], 2.0**62))
        total = 0.0
        for index in range(len(counts)):
            total += cell_term(criterion, counts[index], size)
        terms.cell[subset] = total
        for kind in range(len(terms.child_states)):
            total = 0.0
            for index in range(len(counts)):
                total += margin_term(criterion, counts[index], size, terms.child_states[kind])
            terms.margin[kind, subset] = total

        # Go back up to the nearest table that still has a column to drop.
        while depth and stack.next_column[depth] == len(words):
            depth -= 1
        if not depth:
            return
        column = stack.next_column[depth]
        stack.next_column[depth] += 1


@inline
def _sum_out(words: Words, column: int, stack: _Stack, depth: int) -> None:
    """Write the table at `depth` to `depth + 1`, with `column` summed out, or none if it is -1.

    Cells whose keys become equal are merged, through a hash table with linear probing.
    """
    length, buckets = stack.lengths[depth], stack.buckets
    keys, counts, rows = stack.keys[depth], stack.counts[depth], stack.rows[depth]
    new_keys, new_counts = stack.keys[depth + 1], stack.counts[depth + 1]
    new_rows, dropped_words = stack.rows[depth + 1], words[max(column, 0)]
    capacity, new_length = 8, 0
    while capacity < 4 * length:
        capacity *= 2
    for index in range(capacity):
        buckets[index] = -1
    mask = np.uint64(capacity - 1)
    for index in range(length):
        key = keys[index] - dropped_words[np.uint32(rows[index])] if column >= 0 else keys[index]
        bucket = key & mask
        while buckets[bucket] >= 0 and new_keys[np.uint32(buckets[bucket])] != key:
            bucket = (bucket + np.uint64(1)) & mask
        if buckets[bucket] >= 0:
            new_counts[np.uint32(buckets[bucket])] += counts[index]
        else:
            buckets[bucket], cell = new_length, np.uint64(new_length)
            new_keys[cell], new_counts[cell], new_rows[cell] = key, counts[index], rows[index]
            new_length += 1
    stack.lengths[depth + 1] = new_length


# Stages 2 and 3
#
# A child cannot be a parent of itself, so its scores are indexed by subsets with its bit
# squeezed out, which halves their memory. With b the child's bit, `b - 1` selects the lower bits,
# and `-b` the rest:
#
#     index  = (subset & (b - 1)) | (subset >> 1 & -b)
#     subset = (index & (b - 1)) | (index & -b) << 1


@kernel
def _score_from_terms(
    child: int,
    cell_terms: Floats,
    margin_terms: Floats,
    cells: Floats,
    penalty: float,
    needed: int,
    barred: int,
    too_many: np.ndarray,
    out: Floats,
) -> None:
    """Fill `out` with the child's score given each set P of parents, or -inf if P is illegal.

        out[P] = cell_terms[P + child] - margin_terms[P] - penalty * (cells[P + child] - cells[P])

    P is legal if it holds all of `needed` and none of `barred`, is not `too_many`, and keeps the
    table within its limit. `out` has shape (subsets / 2,), and the other arrays (subsets,).
    """
    child_bit = 1 << child
    for index in range(len(out)):
        parents = (index & (child_bit - 1)) | (index & -child_bit) << 1
        family = parents | child_bit
        legal = parents & needed == needed and not (parents & barred or too_many[parents])
        parameters = cells[family] - cells[parents]
        score = cell_terms[family] - margin_terms[parents] - penalty * parameters
        out[index] = score if legal and cells[family] <= MAX_FAMILY_CELLS else -np.inf


@kernel
def _score_parent_sets(
    scorer: Scorer, used: Ints, child: int, needed: int, barred: int, parents: Ints, out: Floats
) -> None:
    """Fill `out` as `_score_from_terms` does, but by scoring families. `parents` is scratch.

    Each legal set gives the scores of those that add one optional column above all of its own.
    """
    child_bit = 1 << child
    for index in range(len(out)):
        out[index] = -np.inf
    for index in range(len(out)):
        subset = (index & (child_bit - 1)) | (index & -child_bit) << 1
        optional = subset & ~needed
        if subset != needed and (out[index] == -np.inf or optional >> (len(used) - 1)):
            continue
        count = 0
        for column in range(len(used)):
            if subset >> column & 1:
                parents[count] = used[column]
                count += 1
        scores = scorer.scores[slot_of(scorer, used[child], parents[:count])]
        out[index] = scores[used[child]]
        for column in range(len(used)):
            if 1 << column > optional and not (needed | barred) >> column & 1:
                out[index | 1 << (column - (column > child))] = scores[used[column]]


@kernel
def _best_within(out: Floats) -> None:
    """Replace each subset's score by the highest of any subset of it."""
    # For one bit after another, each subset with the bit inherits from the subset without it.
    bit = 1
    while bit < len(out):
        for start in range(0, len(out), 2 * bit):
            without, including = out[start : start + bit], out[start + bit :]
            for index in range(bit):
                including[index] = max(including[index], without[index])
        bit *= 2


@kernel
def _best_parents(best: Floats, scores: Floats, sinks: np.ndarray, tie: float, out: Ints) -> None:
    """Fill `out` with each column's parents in the best graph, as bit masks.

    Every acyclic graph has a sink, a column with no children. So the best graph on S scores

        scores[S] = max over c in S of scores[S - c] + best[c, S - c]

    and `sinks[S]` is the c that attains it. Both are scratch space of shape (subsets,). `best`
    comes from `_best_within`; shape (columns, subsets / 2).
    """
    scores[0] = 0.0
    for subset in range(1, len(scores)):
        top_score = -np.inf
        for sink in range(len(best)):
            sink_bit = 1 << sink
            if subset & sink_bit:
                rest = subset ^ sink_bit
                score = scores[rest] + best[sink, (rest & (sink_bit - 1)) | (rest >> 1 & -sink_bit)]
                if score > top_score + tie:
                    top_score, sinks[subset] = score, sink
        scores[subset] = top_score

    # Peel off one sink at a time. Its parents are what is left of the other columns after
    # dropping each one that its best score does not need.
    subset = len(scores) - 1
    while subset:
        sink = int64(sinks[subset])
        sink_bit = 1 << sink
        subset ^= sink_bit
        index = (subset & (sink_bit - 1)) | (subset >> 1 & -sink_bit)
        goal = best[sink, index] - tie
        for bit in range(len(best) - 2, -1, -1):
            if best[sink, index & ~(1 << bit)] >= goal:
                index &= ~(1 << bit)
        out[sink] = (index & (sink_bit - 1)) | (index & -sink_bit) << 1
