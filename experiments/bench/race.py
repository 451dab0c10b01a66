"""One timed comparison."""

import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from samefold import backends

_ENOUGH_SECONDS, _MOST_REPEATS, _LONG_SECONDS = 0.5, 15, 8.0


@dataclass(frozen=True)
class Race:
    """Our code against a peer's on the same input.

    Attributes:
        operation: What is timed.
        input: On what.
        peer: The peer's name.
        ours: Our run.
        theirs: The peer's run.
        agree: Given both results, whether they are the same answer, and a word on it.
        needs: The extra that the peer needs.
        yields: For samplers, the effective draws in a result; the ratio is then of their rates.
    """

    operation: str
    input: str
    peer: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    agree: Callable[[Any, Any], tuple[bool, str]]
    needs: str = ""
    yields: Callable[[Any], float] = lambda result: 1.0

    def run(self) -> dict[str, Any]:
        """A line of the table."""
        line: dict[str, Any] = {"operation": self.operation, "input": self.input, "peer": self.peer}
        if not backends.is_installed(self.needs):
            return line | {"check": f"skipped: {self.needs} is not installed"}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ours, our_seconds = timed(self.ours)
            theirs, their_seconds = timed(self.theirs, once_if_long=True)
            same, word = self.agree(ours, theirs)
            ratio = their_seconds / our_seconds * self.yields(ours) / self.yields(theirs)
            peak = getattr(ours, "peak_bytes", None) or _peak_bytes(self.ours)
        measured = {"ours_s": our_seconds, "peer_s": their_seconds, "ratio": ratio}
        return (
            line
            | measured
            | {"peak_mb": peak / 2**20, "check": word if same else f"DIFFERS: {word}"}
        )


def timed(run: Callable[[], Any], *, once_if_long: bool = False) -> tuple[Any, float]:
    """A result, and the median time of the runs after the first."""
    times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) < _ENOUGH_SECONDS and len(times) < _MOST_REPEATS):
        start = perf_counter()
        result = run()
        times.append(perf_counter() - start)
        if once_if_long and times[0] > _LONG_SECONDS:
            return result, times[0]
    return result, float(np.median(times[1:]))


def close(
    tolerance: float, read: Callable[[Any], Any] = np.asarray
) -> Callable[[Any, Any], tuple[bool, str]]:
    """The check that our numbers, as `read` gives them, equal the peer's."""

    def agree(ours: Any, theirs: Any) -> tuple[bool, str]:
        gap = float(np.abs(np.ravel(read(ours)) - np.ravel(theirs)).max())
        return gap <= tolerance, f"equal to {tolerance:g}" if gap <= tolerance else f"by {gap:.2g}"

    return agree


def _peak_bytes(run: Callable[[], Any]) -> int:
    """The most that Python and NumPy had reserved at once. Kernels allocate nothing of size."""
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
