"""Spreading work over cores.

Kernels, NumPy and Arrow release the GIL, so plain threads serve. Numba's own thread pools are
avoided because they abort the process after a fork, or when two threads call them at once.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from threading import Lock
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
    return stream_map(function, items, min(len(items), threads_for(work)))


def stream_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> list[Result]:
    """`thread_map` over items that are made one at a time, as a thread falls free."""
    if threads <= 1:
        return [function(item) for item in items]
    share, waiting, lock = max(1, thread_count() // threads), enumerate(items), Lock()
    results: dict[int, Result] = {}
    stopped = False

    def claim() -> tuple[int, Item] | None:
        with lock:
            return None if stopped else next(waiting, None)

    def work_through() -> None:
        nonlocal stopped
        try:
            with thread_limit(share):
                while (claimed := claim()) is not None:
                    results[claimed[0]] = function(claimed[1])
        finally:
            # After an error or an interrupt, the other threads start nothing more.
            stopped = True

    helpers = [_pool().submit(work_through) for _ in range(threads - 1)]
    work_through()
    for helper in helpers:
        helper.result()
    return [results[place] for place in range(len(results))]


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
