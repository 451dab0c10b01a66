"""Spreading work over cores.

Kernels, NumPy and Arrow release the GIL, so plain threads serve. Numba's own thread pools are
avoided because they abort the process after a fork, or when two threads call them at once.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

from samefold.threads import thread_count, thread_limit

Item = TypeVar("Item")
Result = TypeVar("Result")

WORK_PER_THREAD = 500_000
"""Roughly the processor cycles that repay starting a thread."""


def threads_for(work: float) -> int:
    """How many threads are worth starting for about this many cycles."""
    return 1 if work < 2 * WORK_PER_THREAD else int(min(thread_count(), work / WORK_PER_THREAD))


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], work: float = float("inf")
) -> list[Result]:
    """`function` of each item, in order. Calls made inside it share out the threads left."""
    items = list(items)
    threads = min(len(items), threads_for(work))
    if threads <= 1:
        return [function(item) for item in items]
    share, waiting, results = max(1, thread_count() // threads), enumerate(items), {}

    def work_through() -> None:
        try:
            with thread_limit(share):
                for place, item in waiting:
                    results[place] = function(item)
        finally:
            # After an error or an interrupt, the other threads start nothing more.
            deque(waiting, maxlen=0)

    helpers = [_pool().submit(work_through) for _ in range(threads - 1)]
    work_through()
    for helper in helpers:
        helper.result()
    return [results[place] for place in range(len(items))]


@cache
def _pool() -> ThreadPoolExecutor:
    """Threads are made on demand and kept. The cap is never met, so nested calls cannot starve."""
    return ThreadPoolExecutor(4096, "samefold")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def over_ranges(function: Callable[[int, int], object], size: int, work: float) -> None:
    """Call `function(start, stop)` on one slice of `range(size)` per thread."""
    if (threads := threads_for(work)) == 1:
        function(0, size)
        return
    bounds = [size * part // threads for part in range(threads + 1)]
    thread_map(lambda bound: function(*bound), pairwise(bounds))


def column_work(rows: int, columns: int) -> float:
    """The work of a few NumPy passes over each column. Short ones are all Python, so count 0."""
    return 8.0 * columns * max(0, rows - 30_000)
