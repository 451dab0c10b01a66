"""The cache of scores that every search reads, for tables and regressions alike.

A family's *neighbours* are the families with one parent added or removed. `score_neighbours`
scores them all at once, and one entry of the cache holds the whole result. An entry depends on its
family alone, so neither eviction nor the number of threads changes a score.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from samefold.data.schema import Floats, Ints
from samefold.native.counting.indicators import Words
from samefold.native.kernels.jit import in_kernels, inline, kernel
from samefold.native.search.neighbours import TableProblem, Workspace, score_tables
from samefold.native.search.regressions import RegressionProblem, Space, score_regressions
from samefold.parallel import thread_map, threads_for

Problem = TableProblem | RegressionProblem

ABSENT = -1
"""The slot of a family that is not in the cache."""
_ALREADY_CACHED = -2

_CACHE_BYTES = 2**28
"""The most memory for the scores in one cache, 256 MiB. A smaller cache has to score more families
again. A rule of thumb, not tuned by any recorded measurement."""


class Directory(NamedTuple):
    """Which family each slot of the cache holds. When all are taken, the oldest is overwritten.

    A family is known by a 64-bit key: the XOR of a random word for its child and one for each
    parent. Two families are taken to be the same if their keys are.

    Attributes:
        child_words: The random word of each column as a child.
        parent_words: The random word of each column as a parent.
        buckets: A hash table, indexed by a key's low bits, of the slot last given to such a key.
        keys: The key of the family in each slot.
        misses: How many families have been given a slot; shape (1,), so kernels can change it.
    """

    child_words: Words
    parent_words: Words
    buckets: np.ndarray
    keys: Words
    misses: Ints


class Scorer(NamedTuple):
    """A problem, with one thread's scratch space and cache for it.

    `scores[slot]` is what `score_neighbours` gave for the slot's family; shape (slots, columns).
    """

    problem: Problem
    space: Workspace | Space
    directory: Directory
    scores: Floats


def new_scorer(problem: Problem, entries_per_column: int) -> Scorer:
    """A scorer whose empty cache has this many slots per column, as far as memory allows."""
    columns = len(problem.constraints.allowed)
    slots = max(4 * columns, min(_CACHE_BYTES // (8 * columns), entries_per_column * columns))
    child_words, parent_words = np.random.PCG64(0).random_raw((2, columns))
    # With over 8 buckets per slot, few families are lost by sharing a bucket with a newer one.
    buckets = np.zeros(1 << (8 * slots).bit_length(), dtype=np.int32)
    keys, misses = np.zeros(slots, dtype=np.uint64), np.zeros(1, dtype=np.int64)
    directory = Directory(child_words, parent_words, buckets, keys, misses)
    return Scorer(problem, problem.new_workspace(), directory, np.empty((slots, columns)))


def score_neighbours(problem: Problem, space: Any, child: int, parents: Ints, out: Floats) -> None:
    """Fill `out`, of shape (columns,), with the scores of a family and its neighbours.

        out[child] = s(child, parents)
        out[x]     = s(child, parents without x)   if x is a parent
        out[x]     = s(child, parents with x)      otherwise

    A change that breaks a constraint, or makes the table too large, scores -inf. Whether it would
    make a cycle is for the caller to check.
    """
    _scoring_kernel(type(problem))(problem, space, child, parents, out)


@in_kernels(score_neighbours)
def _score_neighbours(problem: Any, space: Any, child: Any, parents: Any, out: Any) -> Any:
    """A kernel is compiled for one kind of problem, and holds only that kind's scoring."""
    return _scoring_kernel(problem.instance_class).py_func


def _scoring_kernel(kind: type) -> Any:
    return score_tables if kind is TableProblem else score_regressions


@kernel
def slot_of(scorer: Scorer, child: int, parents: Ints) -> int:
    """The slot of a family with sorted parents, which is scored now if the cache lacks it.

    The next call may give the slot to another family.
    """
    slot = find(scorer.directory, child, parents)
    if slot == ABSENT:
        slot = reserve(scorer.directory, child, parents)
        score_neighbours(scorer.problem, scorer.space, child, parents, scorer.scores[slot])
    return slot


def prefetch(scorer: Scorer, families: Sequence[tuple[int, Ints]]) -> None:
    """Score the (child, sorted parents) families that the cache lacks, on all threads."""
    reserved = [(reserve(scorer.directory, *family), family) for family in families]
    missing = [(slot, family) for slot, family in reserved if slot != _ALREADY_CACHED]
    threads = threads_for(len(missing) * scorer.problem.pass_cost())

    def score_part(thread: int) -> None:
        space = scorer.problem.new_workspace() if thread else scorer.space
        for slot, (child, parents) in missing[thread::threads]:
            score_neighbours(scorer.problem, space, child, parents, scorer.scores[slot])

    thread_map(score_part, range(threads))


@inline
def find(directory: Directory, child: int, parents: Ints) -> int:
    """The slot that holds a family, or `ABSENT`."""
    key = _key(directory, child, parents)
    slot = directory.buckets[key & np.uint64(len(directory.buckets) - 1)]
    return int(slot) if directory.keys[slot] == key else ABSENT


@kernel
def reserve(directory: Directory, child: int, parents: Ints) -> int:
    """A slot for the caller to fill with a family's scores, or else `_ALREADY_CACHED`."""
    if find(directory, child, parents) != ABSENT:
        return _ALREADY_CACHED
    key = _key(directory, child, parents)
    slot = directory.misses[0] % len(directory.keys)
    directory.misses[0] += 1
    directory.keys[slot] = key
    directory.buckets[key & np.uint64(len(directory.buckets) - 1)] = slot
    return int(slot)


@inline
def _key(directory: Directory, child: int, parents: Ints) -> np.uint64:
    key: np.uint64 = directory.child_words[child]
    for index in range(len(parents)):
        key ^= directory.parent_words[parents[index]]
    return key
